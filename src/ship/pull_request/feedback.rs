//! Follows a pull request, and turns its failing checks and comments into a message for the agent.

use std::collections::HashMap;

use super::record::Record;
use super::{Error, Result};
use crate::forge::outside_text::{self, mark};
use crate::forge::{
    self, Author, CheckOutcome, ChecksState, Comment, GitHub, PullRequestStatus, Reference,
    ReviewDecision, ReviewThread,
};
use crate::markdown::{Sections, quote};
use crate::project::Project;
use crate::store::{PullRequestChecks, PullRequestReview, PullRequestState, RunId};
use crate::text::count;

/// One message holds at most this many logs and this many discussions. The rest go into the next.
const MAX_LOGS: usize = 5;
const MAX_DISCUSSIONS: usize = 30;

const MAX_LOG_BYTES: usize = 17_000;
const MAX_DISCUSSION_BYTES: usize = 6_000;

/// Whose comments the agent is sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Authors {
    /// Anyone's, because the operator reads the message first.
    Anyone,
    /// Only those of people who may push to the repository.
    WithWriteAccess,
}

/// A run's pull request on GitHub.
#[derive(Clone)]
pub struct Tracker {
    project: Project,
    id: RunId,
    github: GitHub,
    pub number: u32,
}

/// The failing checks and the comments that the agent hasn't been sent yet.
#[derive(Clone, Debug)]
pub struct Feedback {
    /// What it holds, such as "1 failing check and 2 comments".
    pub summary: String,
    /// The logs and the comments. They are redacted, and marked as outside text.
    pub quotes: String,
    instructions: String,
    ids: Vec<String>,
}

/// Comments that belong together: a review thread, or one comment on the request as a whole.
struct Discussion<'a> {
    thread: Option<&'a ReviewThread>,
    comments: Vec<&'a Comment>,
    /// The authors of those comments who aren't known to have write access.
    outsiders: Vec<&'a Author>,
}

impl Tracker {
    pub fn open(project: &Project, id: &RunId) -> Result<Self> {
        let record = project.layout.pull_request(id)?.filter(|record| record.number.is_some());
        let reference = record.and_then(|record| Reference::from_url(&record.url?));
        let Some(Reference { repository, number }) =
            reference.filter(|reference| reference.repository.is_on_github())
        else {
            return Err(Error::NoPullRequest(id.clone()));
        };
        let github = GitHub::new(repository);
        Ok(Self { project: project.clone(), id: id.clone(), github, number })
    }

    /// Reads the request's state, and tells the board.
    pub fn refresh(&self) -> Result<PullRequestStatus> {
        let mut status = self.github.status(self.number)?;
        let record = Record::load(&self.project, &self.id)?;
        if record.is_outdated(&status.head_commit) {
            status.checks.iter_mut().for_each(|check| check.outcome = CheckOutcome::Pending);
        }
        let is_new = |thread: &&ReviewThread| {
            thread.comments.iter().any(|comment| !record.sent.contains(&comment.id))
        };
        let in_threads = status.unresolved_threads.iter().flat_map(|thread| &thread.comments);
        let latest = in_threads.chain(&status.reviews).max_by_key(|comment| comment.created_at);
        let is_review_sent = latest.is_some_and(|comment| record.sent.contains(&comment.id));
        self.project.layout.update_pull_request(&self.id, |stored| {
            let Some(stored) = stored else { return };
            stored.state = match status.state {
                forge::PullRequestState::Open => PullRequestState::Open,
                forge::PullRequestState::Merged => PullRequestState::Merged,
                forge::PullRequestState::Closed => PullRequestState::Closed,
            };
            stored.checks = match status.checks_state() {
                ChecksState::None => PullRequestChecks::None,
                ChecksState::Pending => PullRequestChecks::Pending,
                ChecksState::Passed => PullRequestChecks::Passed,
                ChecksState::Failed { names } => PullRequestChecks::Failed { names },
            };
            stored.review = match status.review_decision {
                None | Some(ReviewDecision::ReviewRequired) => PullRequestReview::None,
                Some(ReviewDecision::Approved) => PullRequestReview::Approved,
                // Once the agent has been sent the review, it is the reviewer's turn again.
                Some(ReviewDecision::ChangesRequested) if is_review_sent => PullRequestReview::None,
                Some(ReviewDecision::ChangesRequested) => PullRequestReview::ChangesRequested,
            };
            stored.unresolved_comments = status.unresolved_threads.iter().filter(is_new).count();
        })?;
        Ok(status)
    }

    /// Collects what the agent hasn't been sent yet, or returns `None` if there is nothing.
    pub fn feedback(
        &self,
        status: &PullRequestStatus,
        authors: Authors,
    ) -> Result<Option<Feedback>> {
        let record = Record::load(&self.project, &self.id)?;
        let failed = status.checks.iter().filter(|check| check.outcome == CheckOutcome::Failed);
        let failed: Vec<_> =
            failed.filter(|check| !record.sent.contains(&check.id)).take(MAX_LOGS).collect();
        let discussions = self.new_discussions(status, &record, authors)?;
        let comments = discussions.iter().flat_map(|discussion| &discussion.comments);
        let new_comments: Vec<_> =
            comments.filter(|comment| !record.sent.contains(&comment.id)).collect();
        let counts = [(failed.len(), "failing check"), (new_comments.len(), "comment")];
        let counts = counts.iter().filter(|(number, _)| *number > 0);
        let summary: Vec<_> = counts.map(|(number, noun)| count(*number, noun)).collect();
        if summary.is_empty() {
            return Ok(None);
        }
        let mut summary = summary.join(" and ");
        let is_outsiders = |comment: &&&&Comment| {
            discussions.iter().any(|discussion| discussion.outsiders.contains(&&comment.author))
        };
        if let outside @ 1.. = new_comments.iter().filter(is_outsiders).count() {
            summary += &format!(" ({outside} by people without write access)");
        }

        let mut text = Sections::default();
        text.plain(&format!("Address {summary} on pull request #{}.", self.number));
        text.plain(
            "Fix the failures that your work has caused. Weigh each comment, and make the change if it is right \
             and about this work. Otherwise leave it, and say why. Don't weaken, skip or delete a test, or change \
             how CI runs, to make it pass. Don't commit or push.",
        );
        if record.pushed.last() != Some(&status.head_commit) {
            text.plain("Others have added commits to the branch, which your workspace lacks.");
        }
        text.plain(outside_text::WARNING);
        let instructions = std::mem::take(&mut text).0;
        for check in &failed {
            let log = format!("{}\n\n{}", check.name, self.github.failure_log(check)?);
            text.under("A failing check, with its name and log:", &mark(&log, MAX_LOG_BYTES));
        }
        for discussion in &discussions {
            text.under("Comments:", &mark(&discussion.to_text(), MAX_DISCUSSION_BYTES));
        }
        let check_ids = failed.iter().map(|check| check.id.clone());
        let ids = check_ids.chain(new_comments.iter().map(|comment| comment.id.clone())).collect();
        Ok(Some(Feedback { summary, quotes: self.project.redact(text.0), instructions, ids }))
    }

    /// The discussions that have a comment by one of `authors` which the agent hasn't been sent.
    /// They hold no comment by anyone else.
    fn new_discussions<'a>(
        &self,
        status: &'a PullRequestStatus,
        record: &Record,
        authors: Authors,
    ) -> Result<Vec<Discussion<'a>>> {
        let threads = status.unresolved_threads.iter().map(|thread| Discussion {
            thread: Some(thread),
            comments: thread.comments.iter().collect(),
            outsiders: Vec::new(),
        });
        // The text of an approval asks for nothing, and apps mostly post reports.
        let is_approved = status.review_decision == Some(ReviewDecision::Approved);
        let reviews = status.reviews.iter().filter(|_| !is_approved);
        let general = reviews.chain(&status.comments).filter(|comment| comment.author.is_user);
        let general = general.map(|comment| Discussion {
            thread: None,
            comments: vec![comment],
            outsiders: Vec::new(),
        });

        let mut access: HashMap<&Author, bool> = HashMap::new();
        let mut discussions = Vec::new();
        let is_new = |discussion: &Discussion| {
            discussion.comments.iter().any(|comment| !record.sent.contains(&comment.id))
        };
        for mut discussion in threads.chain(general).filter(is_new) {
            for Comment { author, .. } in &discussion.comments {
                if !access.contains_key(author) {
                    access.insert(author, self.has_write_access(author)?);
                }
                discussion.outsiders.extend(Some(author).filter(|author| !access[author]));
            }
            if authors == Authors::WithWriteAccess {
                discussion.comments.retain(|comment| access[&comment.author]);
            }
            if is_new(&discussion) {
                discussions.push(discussion);
            }
            if discussions.len() == MAX_DISCUSSIONS {
                break;
            }
        }
        Ok(discussions)
    }

    /// GitHub tells only those who may push who else can. So on a request from a fork, nobody is
    /// known to have write access.
    fn has_write_access(&self, author: &Author) -> Result<bool> {
        match self.github.has_write_access(author) {
            Err(forge::Error::Forbidden { .. }) => Ok(false),
            access => Ok(access?),
        }
    }

    /// Notes that the agent has been sent this feedback, so that it isn't sent again.
    pub fn mark_sent(&self, feedback: &Feedback) -> Result<()> {
        Record::update(&self.project, &self.id, |record| record.sent.extend(feedback.ids.clone()))
    }
}

impl Feedback {
    /// The message for the agent.
    pub fn message(&self) -> String {
        format!("{}\n\n{}", self.instructions, self.quotes)
    }
}

impl Discussion<'_> {
    fn to_text(&self) -> String {
        let mut text = Sections::default();
        if let Some(ReviewThread { path, line, is_outdated, is_on_old_side, .. }) = self.thread {
            let version = match (is_on_old_side, is_outdated) {
                (true, _) => " before the change",
                (false, true) => " in an earlier commit",
                (false, false) => "",
            };
            let line = line.map(|line| format!(", line {line}{version}")).unwrap_or_default();
            text.plain(&format!("On {path}{line}"));
        }
        for Comment { author, text: body, .. } in &self.comments {
            let standing = if self.outsiders.contains(&author) { " (no write access)" } else { "" };
            text.plain(&format!("{}{standing} wrote:\n{}", author.login, quote(body)));
        }
        text.0
    }
}
