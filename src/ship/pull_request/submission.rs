//! Pushes a run's branch, and opens or updates its pull request.

use super::branch::{branch_name, find_open_request, refuse_rewritten};
use super::description::{link_to_issue, with_verification};
use super::record::Record;
use super::{Error, RequestText, Result};
use crate::engine::Run;
use crate::forge::{
    self, CommitSummary, Destination, LocalRepository, NewPullRequest, PrePushHook, PullRequest,
};
use crate::project::{Changes, Project, issues_of_task};
use crate::ship::commit::{self, LastCommit, Options, Push, SHORT_ID_DIGITS, Target};
use crate::ship::draft::{self, Drafted};
use crate::store::{self, PullRequestChecks, PullRequestRecord, PullRequestReview, RunId};
use crate::text::{count, list};

/// The branches that the operator has named.
#[derive(Clone, Debug, Default)]
pub struct BranchChoices {
    /// The branch to push.
    pub branch: Option<String>,
    /// The branch to merge the request into.
    pub base: Option<String>,
}

/// A run on its way to a code host, with the state of that host when it was opened.
#[derive(Clone)]
pub struct Submission {
    project: Project,
    id: RunId,
    local: LocalRepository,
    destination: Destination,
    branch: String,
    base_tip: String,
    /// The tip of the branch on the remote, if it exists there.
    remote_tip: Option<String>,
    /// The branch's open pull request.
    existing: Option<PullRequest>,
}

/// What publishing would push and open.
#[derive(Clone, Debug)]
pub struct Preview {
    /// Every commit that the push adds to the request, oldest first.
    pub commits: Vec<CommitSummary>,
    /// How many of those the run didn't make, such as the user's own unpushed commits.
    pub other_commits: usize,
    /// The changes of those commits.
    pub patch: String,
    /// The text of the request, if a new one will be opened.
    pub text: Option<RequestText>,
    /// The files in which the branch conflicts with its base.
    conflicts: Vec<String>,
    tip: String,
    last_commit: LastCommit,
}

/// How publishing came out.
#[derive(Clone, Debug)]
pub struct Published {
    /// What was done, as a sentence without the address.
    pub summary: String,
    /// The request's address, or on other code hosts the address that git reported.
    pub url: Option<String>,
    pub notes: Vec<String>,
}

impl Submission {
    /// Works out where the run's branch goes, and looks it up there. A missing `gh`, login or
    /// remote shows here, before anything is spent or committed.
    pub fn open(project: &Project, id: &RunId, run: &Run, choices: BranchChoices) -> Result<Self> {
        let local = project.local_repository();
        let record = Record::load(project, id)?;
        let current = local.current_branch();
        let earlier = project.layout.pull_request(id)?.map(|record| record.branch);
        let made = commit::run_branch(project, id, run)?.map(|commit| commit.branch);
        let chosen = choices.branch.or(earlier.clone()).or(made);
        let based_on = current.as_deref().filter(|current| chosen.as_deref() != Some(current));
        let mut destination = local.destination(based_on)?;
        if let Some(base) = choices.base.or(record.base_branch) {
            destination.base_branch = base;
        }

        let branch = match (chosen, commit::last_commit(project, id, run)?) {
            (Some(branch), _) => branch,
            // A branch that the remote has already may be one that others work on, such as `main`.
            (None, Some(LastCommit { branch, .. }))
                if Some(&branch) == current.as_ref()
                    && branch != destination.base_branch
                    && local.fetch_branch(&destination.push, &branch)?.is_none() =>
            {
                branch
            }
            (None, _) => branch_name(run, id),
        };
        let existing = find_open_request(&destination, &branch)?;
        if let Some(request) = &existing {
            destination.base_branch.clone_from(&request.base_branch);
        }
        let Destination { push, base, base_branch } = &destination;
        if push == base && branch == *base_branch {
            return Err(Error::SameAsBase { branch });
        }
        let base_tip = local.fetch_branch(base, base_branch)?.ok_or_else(|| {
            Error::NoBaseBranch { remote: base.name.clone(), branch: base_branch.clone() }
        })?;
        let remote_tip = local.fetch_branch(push, &branch)?;
        if let (Some(pushed), Some(remote_tip)) = (record.pushed.last(), &remote_tip)
            && earlier.as_ref() == Some(&branch)
        {
            refuse_rewritten(&local, &branch, pushed, remote_tip)?;
        }
        let (project, id) = (project.clone(), id.clone());
        Ok(Self { project, id, local, destination, branch, base_tip, remote_tip, existing })
    }

    /// Where the run has to be committed before it is published.
    pub fn commit_target(&self) -> Target {
        if self.local.current_branch().as_ref() == Some(&self.branch) {
            return Target::CurrentBranch;
        }
        Target::Branch { name: self.branch.clone(), remote_tip: self.remote_tip.clone() }
    }

    /// Says where the branch goes, and lists every commit that goes with it.
    pub fn describe_push(&self, preview: &Preview) -> String {
        let mut lines = vec![format!("To push: {}", self.route())];
        lines.extend(preview.commits.iter().map(|CommitSummary { id, author, subject }| {
            format!("  {id:.SHORT_ID_DIGITS$} {subject}  ({author})")
        }));
        if preview.other_commits > 0 {
            let commits = count(preview.other_commits, "commit");
            lines.push(format!("That includes {commits} that the run didn't make."));
        }
        if !preview.conflicts.is_empty() {
            let Destination { base, base_branch, .. } = &self.destination;
            let files = list(&preview.conflicts);
            lines.push(format!(
                "It conflicts with {base_branch} of {} in {files}. Pull that, and rebase the run.",
                base.name
            ));
        }
        lines.join("\n")
    }

    fn route(&self) -> String {
        let Destination { push, base, base_branch } = &self.destination;
        let pushing = format!("{} to {}", self.branch, push.name);
        match (&self.existing, &base.repository) {
            (Some(request), _) => format!("{pushing}, for pull request #{}", request.number),
            (None, Some(repository)) => {
                format!("{pushing}, to be merged into {base_branch} of {repository}")
            }
            (None, None) => pushing,
        }
    }

    /// Whether the branch has a request already, or has been pushed to another code host.
    pub fn is_published(&self) -> bool {
        self.remote_tip.is_some() && !self.opens_request()
    }

    fn opens_request(&self) -> bool {
        self.existing.is_none() && self.destination.base.repository.is_some()
    }

    /// If a request's text has yet to be drafted, returns the repository's template for it, which
    /// may be empty. As on GitHub, the template is that of the base branch.
    pub fn template_to_fill(&self) -> Result<Option<String>> {
        if !self.opens_request() || Record::load(&self.project, &self.id)?.text.is_some() {
            return Ok(None);
        }
        Ok(Some(self.local.pull_request_template(&self.base_tip)?.unwrap_or_default()))
    }

    /// What to ask a model for, if the run is committed and its request still has no text.
    pub fn missing_draft(&self, run: &Run) -> Result<Option<draft::Request>> {
        let Some(template) = self.template_to_fill()? else { return Ok(None) };
        let changes = Changes::of_run(&self.project, &self.id, run)?;
        let request = changes.map(|changes| draft::Request::of_pull_request(&changes, template));
        Ok(request.transpose()?.filter(|request| !request.files.is_empty()))
    }

    /// Keeps a draft as the request's text.
    pub fn save_draft(&self, run: &Run, draft: &Drafted) -> Result<()> {
        let task = self.project.journal()?.text(&run.task)?;
        let Some(here) = &self.destination.base.repository else { return Ok(()) };
        let issues = issues_of_task(&task).into_iter();
        let links: Vec<_> = issues.map(|issue| link_to_issue(&task, &issue, here)).collect();
        self.save_text(RequestText::new(draft.title.clone(), &draft.description, &links))
    }

    /// Keeps the request's text, so that the operator's edits survive a failure to publish.
    pub fn save_text(&self, text: RequestText) -> Result<()> {
        Record::update(&self.project, &self.id, |record| record.text = Some(text))
    }

    /// Works out what publishing the branch would do. The run must have been committed to it.
    pub fn preview(&self, run: &Run) -> Result<Preview> {
        let Self { project, id, local, .. } = self;
        let last_commit = commit::last_commit_on(project, id, run, &self.branch)?;
        let (Some(last_commit), Some(tip)) = (last_commit, local.branch_tip(&self.branch)) else {
            return Err(Error::NotCommitted(id.clone()));
        };
        let mut published = vec![self.base_tip.as_str()];
        if self.existing.is_none() && local.commits_to_push(&tip, &published)?.is_empty() {
            return Err(Error::AlreadyInBase(self.destination.base_branch.clone()));
        }
        published.extend(self.remote_tip.as_deref());
        let commits = local.commits_to_push(&tip, &published)?;
        let records = project.repo()?.commit_records(id.as_str())?;
        let is_other = |commit: &&CommitSummary| {
            records.iter().all(|record| !record.commits.contains(&commit.id))
        };
        let is_unpushed = !commits.is_empty();
        project
            .layout
            .update_annotations(id, |annotations| annotations.is_unpushed = is_unpushed)?;
        let text = Record::load(project, id)?.text.filter(|_| self.opens_request());
        Ok(Preview {
            other_commits: commits.iter().filter(is_other).count(),
            patch: local.patch_to_push(&tip, &published)?,
            conflicts: local.conflicts(&self.base_tip, &tip)?,
            commits,
            text: text.map(|RequestText { title, description }| RequestText {
                title,
                description: self.describe(&description, run, &last_commit, &tip),
            }),
            tip,
            last_commit,
        })
    }

    fn describe(&self, description: &str, run: &Run, commit: &LastCommit, tip: &str) -> String {
        self.project.redact(with_verification(description, run, commit, tip))
    }

    /// Pushes the preview's commits, and opens its request or updates the open one.
    pub fn publish(
        &self,
        run: &Run,
        preview: &Preview,
        is_draft: bool,
        options: Options<'_>,
    ) -> Result<Published> {
        let address = if preview.commits.is_empty() { None } else { self.push(preview, options)? };
        let Destination { push, base, base_branch } = &self.destination;
        let mut notes = Vec::new();
        let (summary, request) = match (&self.existing, &preview.text, &push.repository) {
            (Some(request), ..) => {
                if let Err(cause) = self.update_description(request.number, run, preview) {
                    notes.push(format!("the description still has the earlier results: {cause}"));
                }
                let state =
                    if preview.commits.is_empty() { "is up to date" } else { "was updated" };
                (format!("Pull request #{} {state}.", request.number), Some(request.clone()))
            }
            (None, Some(RequestText { title, description }), Some(head_repository)) => {
                let request = base.github()?.create_pull_request(NewPullRequest {
                    head_repository,
                    head_branch: &self.branch,
                    base_branch,
                    title,
                    body: description,
                    is_draft,
                })?;
                (format!("Opened pull request #{}.", request.number), Some(request))
            }
            (None, ..) => {
                let summary = format!(
                    "The branch {} is on {}. Open its pull request on that remote's website.",
                    self.branch, push.name
                );
                (summary, None)
            }
        };
        let url = self.record(request, address, !preview.commits.is_empty())?;
        Ok(Published { summary, url, notes })
    }

    /// Runs the `pre-push` hook, pushes, and returns the address that the server printed.
    fn push(&self, preview: &Preview, options: Options<'_>) -> Result<Option<String>> {
        let remote = &self.destination.push;
        let push = Push {
            remote: &remote.name,
            url: &self.local.push_url(remote)?,
            branch: &self.branch,
            remote_tip: self.remote_tip.as_deref(),
        };
        commit::run_pre_push_hook(&self.project, &self.id, push, options)?;
        if options.cancel.is_cancelled() {
            return Err(Error::Cancelled);
        }
        let pushed = self.local.push(remote, &preview.tip, &self.branch, PrePushHook::Skip)?;
        Record::update(&self.project, &self.id, |record| {
            record.pushed.push(preview.tip.clone());
            record.base_branch = Some(self.destination.base_branch.clone());
        })?;
        self.project.repo()?.mark_pushed(self.id.as_str(), &self.branch)?;
        Ok(pushed.address)
    }

    /// Rewrites what the description says was verified, and keeps all other edits to it.
    fn update_description(&self, number: u32, run: &Run, preview: &Preview) -> forge::Result<()> {
        let github = self.destination.base.github()?;
        let PullRequest { title, body, .. } = github.pull_request(number)?;
        let updated = self.describe(&body, run, &preview.last_commit, &preview.tip);
        if updated != body {
            github.update_pull_request(number, &title, &updated)?;
        }
        Ok(())
    }

    /// Tells the board about the request, and returns its address.
    fn record(
        &self,
        request: Option<PullRequest>,
        address: Option<String>,
        has_pushed: bool,
    ) -> Result<Option<String>> {
        let number = request.as_ref().map(|request| request.number.into());
        let mut url = request.map(|request| request.url).or(address);
        self.project.layout.update_pull_request(&self.id, |stored| {
            let earlier =
                stored.take().filter(|known| known.number == number && known.branch == self.branch);
            let mut record = earlier.unwrap_or_else(|| PullRequestRecord {
                number,
                url: None,
                remote: self.destination.push.name.clone(),
                branch: self.branch.clone(),
                state: store::PullRequestState::Open,
                checks: PullRequestChecks::None,
                review: PullRequestReview::None,
                unresolved_comments: 0,
            });
            if has_pushed && record.checks != PullRequestChecks::None {
                record.checks = PullRequestChecks::Pending;
            }
            url = url.take().or(record.url.take());
            record.url.clone_from(&url);
            *stored = Some(record);
        })?;
        self.project
            .layout
            .update_annotations(&self.id, |annotations| annotations.is_unpushed = false)?;
        Record::update(&self.project, &self.id, |record| record.text = None)?;
        Ok(url)
    }
}
