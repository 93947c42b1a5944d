//! Finds, creates and edits pull requests.

use reqwest::Url;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{GitHub, PAGE_SIZE};
use crate::forge::{Error, Repository, Result};

/// A pull request, without its checks and comments.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PullRequest {
    pub number: u32,
    pub url: String,
    pub state: PullRequestState,
    pub is_draft: bool,
    pub title: String,
    pub body: String,
    pub head_branch: String,
    pub head_commit: String,
    pub base_branch: String,
    /// The base branch's commit when the request was last updated. The branch may have moved since.
    pub base_commit: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PullRequestState {
    #[serde(alias = "OPEN")]
    Open,
    #[serde(alias = "MERGED")]
    Merged,
    /// The request was closed without being merged.
    #[serde(alias = "CLOSED")]
    Closed,
}

/// A pull request to open. Its branch must have been pushed.
#[derive(Clone, Copy, Debug)]
pub struct NewPullRequest<'a> {
    /// The repository that holds the branch, which may be a fork.
    pub head_repository: &'a Repository,
    pub head_branch: &'a str,
    pub base_branch: &'a str,
    pub title: &'a str,
    pub body: &'a str,
    pub is_draft: bool,
}

#[derive(Deserialize)]
struct RestPullRequest {
    number: u32,
    html_url: String,
    state: PullRequestState,
    merged_at: Option<String>,
    #[serde(default)]
    draft: bool,
    title: String,
    body: Option<String>,
    head: RestBranch,
    base: RestBranch,
}

#[derive(Deserialize)]
struct RestBranch {
    #[serde(rename = "ref")]
    name: String,
    sha: String,
    /// It is missing once a fork has been deleted.
    repo: Option<RestRepository>,
}

#[derive(Deserialize)]
struct RestRepository {
    full_name: String,
}

impl RestRepository {
    fn owner(&self) -> &str {
        self.full_name.split('/').next().unwrap_or_default()
    }
}

impl From<RestPullRequest> for PullRequest {
    fn from(rest: RestPullRequest) -> Self {
        Self {
            number: rest.number,
            url: rest.html_url,
            state: if rest.merged_at.is_some() { PullRequestState::Merged } else { rest.state },
            is_draft: rest.draft,
            title: rest.title,
            body: rest.body.unwrap_or_default(),
            head_branch: rest.head.name,
            head_commit: rest.head.sha,
            base_branch: rest.base.name,
            base_commit: rest.base.sha,
        }
    }
}

impl GitHub {
    pub fn pull_request(&self, number: u32) -> Result<PullRequest> {
        let what = self.describe_pull_request(number);
        self.rest::<RestPullRequest>("GET", &format!("/pulls/{number}"), None, &what)
            .map(Into::into)
    }

    /// Finds the request whose head is `branch` of `head_repository`. An open one comes first, and
    /// then the latest that was merged or closed.
    pub fn find_pull_request(
        &self,
        head_repository: &Repository,
        branch: &str,
    ) -> Result<Option<PullRequest>> {
        self.find_by_head(&current_name(head_repository)?, branch)
    }

    fn find_by_head(&self, head: &RestRepository, branch: &str) -> Result<Option<PullRequest>> {
        let filter = query_string("head", &format!("{}:{branch}", head.owner()));
        let path = format!("/pulls?state=all&per_page={PAGE_SIZE}&{filter}");
        let what = format!("the pull requests of {}", self.repository);
        let listed: Vec<RestPullRequest> = self.rest("GET", &path, None, &what)?;
        let is_of_branch = |found: &RestPullRequest| {
            found.head.name == branch
                && found.head.repo.as_ref().is_some_and(|repo| repo.full_name == head.full_name)
        };
        let found = listed.into_iter().filter(is_of_branch).map(PullRequest::from);
        Ok(found.max_by_key(|found| (found.state == PullRequestState::Open, found.number)))
    }

    /// Opens a pull request. If the branch has an open one, that is returned unchanged instead.
    /// Use [`Self::find_pull_request`] first to learn of one that was merged or closed.
    pub fn create_pull_request(&self, new: NewPullRequest<'_>) -> Result<PullRequest> {
        let head = current_name(new.head_repository)?;
        let find_open = || -> Result<_> {
            let found = self.find_by_head(&head, new.head_branch)?;
            Ok(found.filter(|found| found.state == PullRequestState::Open))
        };
        // GitHub itself would accept a second request for the branch, if it had another base.
        if let Some(open) = find_open()? {
            return Ok(open);
        }
        let mut body = json!({
            "title": new.title,
            "body": new.body,
            "head": format!("{}:{}", head.owner(), new.head_branch),
            "base": new.base_branch,
            "draft": new.is_draft,
        });
        let is_fork = !new.head_repository.is_same(&self.repository);
        if is_fork && new.head_repository.owner.eq_ignore_ascii_case(&self.repository.owner) {
            body["head_repo"] = json!(head.full_name);
        }
        let what = format!("a new pull request in {}", self.repository);
        match self.rest::<RestPullRequest>("POST", "/pulls", Some(body), &what) {
            Ok(created) => Ok(created.into()),
            // Another process may have been faster, or only the answer may have been lost.
            Err(error) if error.is_temporary() || matches!(error, Error::Refused { .. }) => {
                find_open().ok().flatten().ok_or(error)
            }
            Err(error) => Err(error),
        }
    }

    /// Replaces a request's title and description.
    pub fn update_pull_request(&self, number: u32, title: &str, body: &str) -> Result<PullRequest> {
        let fields = Some(json!({"title": title, "body": body}));
        let what = self.describe_pull_request(number);
        self.rest::<RestPullRequest>("PATCH", &format!("/pulls/{number}"), fields, &what)
            .map(Into::into)
    }
}

/// Looks up a repository's name. A remote's URL keeps working after a repository has been renamed
/// or transferred, but a search for its branches needs the new name.
fn current_name(repository: &Repository) -> Result<RestRepository> {
    GitHub::new(repository.clone()).rest("GET", "", None, &format!("the repository {repository}"))
}

fn query_string(key: &str, value: &str) -> String {
    let url = Url::parse_with_params("query:", [(key, value)]).ok();
    url.as_ref().and_then(Url::query).unwrap_or_default().to_owned()
}
