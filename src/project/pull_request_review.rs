//! Fetches the pull request that a reviewing team is given. The user's checkout isn't touched.

use std::path::Path;

use super::issues::{self, Mention, TaskWithIssues};
use super::redact::Secrets;
use super::{Error, Project, Result};
use crate::engine::ReviewedPullRequest;
use crate::forge::{self, GitHub, Issue, PullRequestState, Reference};

/// A pull request whose commits are in the user's repository.
pub(crate) struct FetchedPullRequest {
    description: Issue,
    /// What the task says after the reference: a focus for the review, or a path.
    pub focus: String,
    /// The commit of the base branch that the review's config comes from.
    pub base: String,
    /// The commit at which the request's branch left the base branch.
    pub fork_point: String,
    pub head: String,
}

/// A pull request that a task names, before anything is fetched.
pub(crate) struct NamedPullRequest {
    reference: Reference,
    description: Issue,
    focus: String,
}

/// Returns the pull request that the first word of `task` names, if `team` is a reviewing team.
pub(crate) fn find(project: &Project, team: &str, task: &str) -> Result<Option<NamedPullRequest>> {
    let (word, focus) = task.trim().split_once(char::is_whitespace).unwrap_or((task.trim(), ""));
    let reviews = project.catalog.team(team).is_ok_and(|file| file.team.reviews);
    let is_sentence = !focus.is_empty();
    // A bare number may begin a sentence or name a folder, and `#123456` may be a colour.
    let is_plain_word = if word.contains(['#', '/']) {
        is_sentence && issues::may_be_colour(word, "")
    } else {
        is_sentence || Path::new(word).exists()
    };
    let Some(mention) = Mention::parse(word).filter(|_| reviews && !is_plain_word) else {
        return Ok(None);
    };
    let unreadable = |cause| Error::Issue { reference: word.to_owned(), cause };
    let reference = match mention.resolve(project) {
        Err(forge::Error::NoRemote { .. } | forge::Error::NotGitHub { .. }) if is_sentence => {
            return Ok(None);
        }
        resolved => resolved.map_err(unreadable)?,
    };
    let description =
        GitHub::new(reference.repository.clone()).issue(reference.number).map_err(unreadable)?;
    let focus = focus.trim().to_owned();
    Ok(description.is_pull_request.then_some(NamedPullRequest { reference, description, focus }))
}

impl NamedPullRequest {
    pub fn fetch(self, project: &Project) -> Result<FetchedPullRequest> {
        let Self { reference: Reference { repository, number }, description, focus } = self;
        let local = project.local_repository();
        let Some(remote) = local.remote_of(&repository)? else {
            return Err(Error::Usage(format!(
                "no remote of this project is {repository}; review the request in a clone of it, \
                 or add it with `git remote add`"
            )));
        };
        let request = GitHub::new(repository).pull_request(number)?;
        let head = local.fetch_pull_request(&remote, number)?;
        let base = match request.state {
            PullRequestState::Open => {
                let what = format!("the branch {} of {}", request.base_branch, remote.name);
                let tip = local.fetch_branch(&remote, &request.base_branch)?;
                tip.ok_or(forge::Error::NotFound { what })?
            }
            // The base branch may be gone by now, or may contain the request's own commits.
            PullRequestState::Merged | PullRequestState::Closed => {
                local.fetch_commit(&remote, &request.base_commit)?;
                request.base_commit
            }
        };
        let Some(fork_point) = local.merge_base(&base, &head)? else {
            return Err(Error::Usage(format!(
                "#{number} shares no history with {} here; in a shallow clone, run `git fetch --unshallow`",
                request.base_branch
            )));
        };
        Ok(FetchedPullRequest { description, focus, base, fork_point, head })
    }
}

impl FetchedPullRequest {
    /// The review's task, with the request's description and comments as outside text.
    pub fn task(&self, secrets: &Secrets) -> TaskWithIssues {
        let task =
            issues::titled(secrets, &self.description, "Review this pull request.", &self.focus);
        issues::with_issues(secrets, task, std::slice::from_ref(&self.description), Vec::new())
    }

    /// What the run records about the request.
    pub fn record(&self) -> ReviewedPullRequest {
        ReviewedPullRequest { url: self.description.url.clone(), head: self.head.clone() }
    }
}
