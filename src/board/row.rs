//! One run as the board shows it.

use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;

use crate::engine::RunStatus;
use crate::store::{DiffSize, OpenAsk, PullRequestRecord, RunId, VerdictKind};
use crate::turn::Usage;

/// Identifies a run among those of all projects.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RunKey {
    /// The project's id, as [`Layout::id`](crate::store::Layout::id) gives it.
    pub project: String,
    pub run: RunId,
}

/// The project that a row belongs to.
#[derive(Clone, Debug, PartialEq)]
pub struct ProjectLabel {
    /// The last part of the folder's path.
    pub name: String,
    /// Where the project was last seen. It may no longer be there.
    pub folder: PathBuf,
}

/// A section of the board. The variants are in the order in which the board lists them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Group {
    /// The run has an open ask, is paused, was cut off or has failed, or its pull request needs work.
    NeedsYou,
    Working,
    /// The run waits until fewer than `limits.runs` runs are working.
    Queued,
    /// The run has stopped with changes that are neither applied nor in a pull request.
    ReadyToReview,
    Done,
}

impl Group {
    /// The group's name in lower case, such as "needs you".
    pub fn name(self) -> &'static str {
        match self {
            Self::NeedsYou => "needs you",
            Self::Working => "working",
            Self::Queued => "queued",
            Self::ReadyToReview => "ready to review",
            Self::Done => "done",
        }
    }
}

/// What has become of a run's changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeStatus {
    /// The run has changed no file, or that isn't known yet.
    NoChanges,
    Unapplied,
    /// The run's present result is in the project's files.
    Applied,
    /// The run's present result is on a branch.
    Committed,
    Discarded,
}

/// Says that another unapplied run changes some of the same lines.
#[derive(Clone, Debug, PartialEq)]
pub struct Overlap {
    /// The other run, which is in the same project.
    pub run: RunId,
    pub title: String,
    pub files: Vec<String>,
}

/// One run as the board shows it. Keys are redacted from its texts, but they come from users and
/// agents, so their control characters must be escaped for display.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub key: RunKey,
    pub project: Arc<ProjectLabel>,
    /// One line: the title that the operator gave the run, or else the task's headline.
    pub title: String,
    pub team: String,
    pub group: Group,
    pub status: RunStatus,
    /// Whether a hub has the run.
    pub is_live: bool,
    /// One line that says what is happening now, or how the run came out. Examples are
    /// "developer: Bash npm test", "wants to reach api.stripe.com", "check passed: 312 passed" and
    /// "CI failed on #212: lint".
    pub headline: String,
    /// The agent that `preview` is from.
    pub agent: Option<String>,
    /// The last few lines that an agent has written, oldest first.
    pub preview: Vec<String>,
    /// The open asks, oldest first.
    pub asks: Vec<OpenAsk>,
    /// The verdict, once the run has completed.
    pub verdict: Option<VerdictKind>,
    /// Whether the check passed in a way that deserves a second look.
    pub has_caveats: bool,
    /// The size of the result so far. It is `None` until it has been measured, and for a run that
    /// keeps no changes.
    pub diff: Option<DiffSize>,
    pub changes: ChangeStatus,
    pub overlaps: Vec<Overlap>,
    pub pull_request: Option<PullRequestRecord>,
    /// The run's tokens and cost. Its `Display` gives the cost.
    pub usage: Usage,
    /// The backend's name, "mixed" if the run has used several, or "on HOST" for a run on a host. It
    /// is empty if it isn't known.
    pub backend: String,
    /// Whether the operator has put the run away. A run that works or has an open ask never counts
    /// as archived.
    pub is_archived: bool,
    pub started: Timestamp,
    pub updated: Timestamp,
}

impl Row {
    /// Whether each word of `filter` occurs, in any letter case, in the row's title, id, project,
    /// team, backend, group or headline. An empty filter matches every row.
    pub fn matches(&self, filter: &str) -> bool {
        let fields = [
            self.title.as_str(),
            self.key.run.as_str(),
            &self.project.name,
            &self.team,
            &self.backend,
            self.group.name(),
            &self.headline,
        ];
        let text = fields.join("\n").to_lowercase();
        filter.to_lowercase().split_whitespace().all(|word| text.contains(word))
    }
}
