//! What the mock of GitHub stores.

use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{HOST, REPOSITORY, Response, git};

type Ci = Box<dyn Fn(&Path, &str) -> Vec<Job> + Send>;

#[derive(Default)]
pub(super) struct State {
    folder: PathBuf,
    /// The issues and pull requests. Their numbers count from 1.
    pub issues: Vec<Issue>,
    /// Each commit's jobs, with their ids.
    pub checks: BTreeMap<String, Vec<(u64, Job)>>,
    pub ci: Option<Ci>,
    pub page_size: usize,
    pub planned_responses: VecDeque<Response>,
    pub loses_creation_response: bool,
    pub posted_reviews: Vec<Value>,
    pub requests: Vec<String>,
    last_id: u64,
}

/// An issue, or a pull request if it has `branches`.
#[derive(Default)]
pub(super) struct Issue {
    pub author: String,
    pub title: String,
    pub body: String,
    pub is_closed: bool,
    pub comments: Vec<Comment>,
    pub reviews: Vec<Comment>,
    pub threads: Vec<Thread>,
    pub branches: Option<Branches>,
}

#[derive(Clone, Debug)]
pub(super) struct Branches {
    head_repository: String,
    head: String,
    head_commit: String,
    base: String,
    base_commit: String,
    is_draft: bool,
    is_merged: bool,
}

/// A pull request, as a test inspects it.
#[derive(Clone, Debug)]
pub struct PullRequest {
    pub number: u32,
    pub url: String,
    /// `OPEN`, `MERGED` or `CLOSED`.
    pub state: &'static str,
    pub is_draft: bool,
    pub title: String,
    pub body: String,
    pub head_repository: String,
    pub head_branch: String,
    pub head_commit: String,
    pub base_branch: String,
    pub base_commit: String,
}

pub(super) struct Comment {
    pub id: u64,
    pub author: String,
    pub text: String,
    pub state: String,
}

pub(super) struct Thread {
    pub id: String,
    pub path: String,
    pub line: u32,
    pub is_resolved: bool,
    pub comments: Vec<Comment>,
}

/// A job of the GitHub Actions workflow `CI`, or a commit status.
#[derive(Clone, Debug)]
pub struct Job {
    pub(super) name: String,
    pub(super) conclusion: Option<&'static str>,
    /// The job's log, or the status's description.
    pub(super) output: String,
    pub(super) is_status: bool,
    /// Which run of the workflow it belongs to.
    pub(super) suite: u32,
}

impl Job {
    pub fn pending(name: &str) -> Self {
        let name = name.to_owned();
        Self { name, conclusion: None, output: String::new(), is_status: false, suite: 1 }
    }

    pub fn passed(name: &str) -> Self {
        Self { conclusion: Some("SUCCESS"), ..Self::pending(name) }
    }

    /// A job whose failing step printed `output`. Its log has other steps, timestamps and colours.
    pub fn failed(name: &str, output: &str) -> Self {
        Self { conclusion: Some("FAILURE"), output: output.to_owned(), ..Self::pending(name) }
    }

    /// Makes it a commit status, as services outside GitHub report.
    pub fn into_status(self) -> Self {
        Self { is_status: true, ..self }
    }

    /// Puts it in a second run of the workflow for the same commit.
    pub fn in_second_run(self) -> Self {
        Self { suite: 2, ..self }
    }
}

impl Issue {
    pub fn new(author: &str, title: &str, body: &str) -> Self {
        Self { author: author.into(), title: title.into(), body: body.into(), ..Self::default() }
    }
}

impl State {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), page_size: 100, ..Self::default() }
    }

    pub fn bare_repository(&self, repository: &str) -> PathBuf {
        self.folder.join(format!("{repository}.git"))
    }

    pub fn git(&self, args: &[&str]) -> String {
        git(&self.bare_repository(REPOSITORY), args)
    }

    pub fn tip(&self, repository: &str, branch: &str) -> Option<String> {
        let list = ["for-each-ref", "--format=%(objectname)", &format!("refs/heads/{branch}")];
        Some(git(&self.bare_repository(repository), &list)).filter(|tip| !tip.is_empty())
    }

    pub fn add(&mut self, issue: Issue) -> u32 {
        self.issues.push(issue);
        self.issues.len() as u32
    }

    pub fn find(&self, number: u32) -> Option<&Issue> {
        self.issues.get((number as usize).checked_sub(1)?)
    }

    pub fn issue(&mut self, number: u32) -> &mut Issue {
        &mut self.issues[number as usize - 1]
    }

    pub fn thread(&mut self, id: &str) -> &mut Thread {
        let mut threads = self.issues.iter_mut().flat_map(|issue| &mut issue.threads);
        threads.find(|thread| thread.id == id).unwrap()
    }

    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub fn new_comment(&mut self, author: &str, text: &str) -> Comment {
        let (author, text) = (author.to_owned(), text.to_owned());
        Comment { id: self.next_id(), author, text, state: "SUBMITTED".to_owned() }
    }

    pub fn add_thread(&mut self, number: u32, author: &str, at: (&str, u32), text: &str) -> String {
        let id = format!("PRRT_{}", self.next_id());
        let comments = vec![self.new_comment(author, text)];
        let (path, line) = (at.0.to_owned(), at.1);
        let thread = Thread { id: id.clone(), path, line, is_resolved: false, comments };
        self.issue(number).threads.push(thread);
        id
    }

    pub fn set_checks(&mut self, commit: &str, jobs: &[Job]) {
        // Real ids don't fit into 32 bits.
        let jobs = jobs.iter().map(|job| ((1 << 35) + self.next_id(), job.clone())).collect();
        self.checks.insert(commit.to_owned(), jobs);
    }

    pub fn pull_request(&self, number: u32) -> Option<PullRequest> {
        let issue = self.find(number)?;
        let branches = issue.branches.clone()?;
        Some(PullRequest {
            number,
            url: format!("https://{HOST}/{REPOSITORY}/pull/{number}"),
            state: match (branches.is_merged, issue.is_closed) {
                (true, _) => "MERGED",
                (false, true) => "CLOSED",
                (false, false) => "OPEN",
            },
            is_draft: branches.is_draft,
            title: issue.title.clone(),
            body: issue.body.clone(),
            head_repository: branches.head_repository,
            head_branch: branches.head,
            head_commit: branches.head_commit,
            base_branch: branches.base,
            base_commit: branches.base_commit,
        })
    }

    /// Opens a request from the fields of the REST call, or says why GitHub would refuse it.
    pub fn open_pull_request(&mut self, author: &str, fields: &Value) -> Result<u32, String> {
        let text = |key: &str| fields[key].as_str().unwrap_or_default();
        let (own_owner, name) = REPOSITORY.split_once('/').unwrap();
        let (owner, head) = text("head").split_once(':').unwrap_or((own_owner, text("head")));
        let (head_repository, base) = (format!("{owner}/{name}"), text("base"));
        let head_commit = self.tip(&head_repository, head).ok_or("The head is invalid")?;
        let base_commit = self.tip(REPOSITORY, base).ok_or("The base is invalid")?;
        let open = self.issues.iter().filter(|issue| !issue.is_closed);
        if open.filter_map(|issue| issue.branches.as_ref()).any(|other| {
            other.head_repository == head_repository && other.head == head && other.base == base
        }) {
            return Err(format!("A pull request already exists for {owner}:{head}."));
        }
        if head_commit == base_commit {
            return Err(format!("No commits between {base} and {head}"));
        }
        let branches = Some(Branches {
            head_repository,
            head: head.to_owned(),
            head_commit: String::new(),
            base: base.to_owned(),
            base_commit,
            is_draft: fields["draft"] == true,
            is_merged: false,
        });
        let number =
            self.add(Issue { branches, ..Issue::new(author, text("title"), text("body")) });
        self.follow_branches();
        Ok(number)
    }

    /// Moves each open request, and its `refs/pull/N/head`, to the tip of its branch.
    pub fn follow_branches(&mut self) {
        for number in 1..=self.issues.len() as u32 {
            let Some(open) = self.pull_request(number).filter(|it| it.state == "OPEN") else {
                continue;
            };
            let Some(tip) = self.tip(&open.head_repository, &open.head_branch) else { continue };
            if tip != open.head_commit {
                let source = self.bare_repository(&open.head_repository);
                let refspec = format!("+{tip}:refs/pull/{number}/head");
                self.git(&["fetch", "-q", source.to_str().unwrap(), &refspec]);
                self.issue(number).branches.as_mut().unwrap().head_commit = tip.clone();
            }
            if let Some(ci) = self.ci.as_ref().filter(|_| !self.checks.contains_key(&tip)) {
                let jobs = ci(&self.bare_repository(REPOSITORY), &tip);
                self.set_checks(&tip, &jobs);
            }
        }
    }

    pub fn merge(&mut self, number: u32) {
        self.follow_branches();
        let PullRequest { head_commit, base_branch, .. } = self.pull_request(number).unwrap();
        self.git(&["fetch", "-q", ".", &format!("{head_commit}:refs/heads/{base_branch}")]);
        let issue = self.issue(number);
        issue.is_closed = true;
        issue.branches.as_mut().unwrap().is_merged = true;
    }
}
