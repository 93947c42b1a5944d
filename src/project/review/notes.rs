//! What the operator has noted during a review. It is stored beside the run's commits, so it
//! outlasts the app and is removed when the run is discarded.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{FilePath, FindingId, PlacedFinding, ReviewDiff, ReviewFile};
use crate::project::Changes;
use crate::project::Result;
use crate::store::RunId;
use crate::turn::Commit;
use crate::workspace::{LineRange, Repo};

const RECORD_NAME: &str = "review.json";

/// The part of a file that a comment or a finding is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Extent {
    WholeFile,
    Lines(LineRange),
    /// Lines that the change removes, numbered as they were before it.
    RemovedLines(LineRange),
}

impl Extent {
    /// Names this part of the file at `path`, as in `src/a.rs, lines 3-5`.
    pub fn describe_in(self, path: &str) -> String {
        match self {
            Self::WholeFile => path.to_owned(),
            Self::Lines(_) | Self::RemovedLines(_) => format!("{path}, {self}"),
        }
    }
}

impl fmt::Display for Extent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (adjective, LineRange { first, last }) = match *self {
            Self::WholeFile => return f.write_str("the whole file"),
            Self::Lines(lines) => ("", lines),
            Self::RemovedLines(lines) => ("removed ", lines),
        };
        if first == last {
            write!(f, "{adjective}line {first}")
        } else {
            write!(f, "{adjective}lines {first}-{last}")
        }
    }
}

/// A place in one version of a file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Location {
    pub path: FilePath,
    /// The commit in which the lines have these numbers.
    pub commit: Commit,
    pub extent: Extent,
}

/// Identifies a comment among those of its run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommentId(u64);

/// A comment of the operator's that no agent has been sent yet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Comment {
    pub id: CommentId,
    pub location: Location,
    /// The lines of the diff that were selected. It is `None` for an accepted finding.
    pub quote: Option<String>,
    pub text: String,
}

/// The state of the operator's review of one run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Notes {
    pub comments: Vec<Comment>,
    /// The state of the run's files that the diff of the whole run showed last.
    pub last_look: Option<Commit>,
    last_comment: CommentId,
    /// The files that are marked as viewed, each with the version that was viewed.
    viewed: Vec<(FilePath, String)>,
    /// The findings that were accepted or dismissed.
    closed_findings: Vec<FindingId>,
}

impl Notes {
    pub fn add_comment(&mut self, location: Location, quote: Option<String>, text: String) {
        self.last_comment.0 = self.last_comment.0.wrapping_add(1);
        self.comments.push(Comment { id: self.last_comment, location, quote, text });
    }

    /// Stores a new text for a comment. If the comment was sent meanwhile, it is added again.
    pub fn edit_comment(&mut self, comment: Comment, text: String) {
        match self.comments.iter_mut().find(|known| known.id == comment.id) {
            Some(known) => known.text = text,
            None => self.add_comment(comment.location, comment.quote, text),
        }
    }

    pub fn remove_comments(&mut self, ids: &[CommentId]) {
        self.comments.retain(|comment| !ids.contains(&comment.id));
    }

    /// Whether the file is marked as viewed, and hasn't changed since.
    pub fn is_viewed(&self, file: &ReviewFile) -> bool {
        self.viewed.iter().any(|(path, version)| *path == file.path && *version == file.version)
    }

    pub fn toggle_viewed(&mut self, file: &ReviewFile) {
        let was_viewed = self.is_viewed(file);
        self.viewed.retain(|(path, _)| *path != file.path);
        if !was_viewed {
            self.viewed.push((file.path.clone(), file.version.clone()));
        }
    }

    /// Whether the finding has been neither accepted nor dismissed.
    pub fn is_open(&self, finding: &PlacedFinding) -> bool {
        !self.closed_findings.contains(&finding.id)
    }

    /// Replaces a finding with a comment that says the same.
    pub fn accept_finding(&mut self, finding: &PlacedFinding) {
        self.dismiss_finding(finding);
        self.add_comment(finding.location.clone(), None, finding.text.clone());
    }

    pub fn dismiss_finding(&mut self, finding: &PlacedFinding) {
        self.closed_findings.push(finding.id);
    }
}

/// The file that holds a run's [`Notes`]. Reading and writing it does not run git.
#[derive(Clone)]
pub struct NotesFile {
    repo: Repo,
    run: RunId,
}

impl NotesFile {
    pub fn of(diff: &ReviewDiff) -> Self {
        Self { repo: diff.repo.clone(), run: diff.run.clone() }
    }

    pub fn of_changes(changes: &Changes) -> Self {
        Self { repo: changes.repo.clone(), run: changes.run.clone() }
    }

    pub fn load(&self) -> Result<Notes> {
        Ok(self.repo.load_record(self.run.as_str(), RECORD_NAME)?)
    }

    /// Changes the stored notes, and returns them. They are read again first, because another app
    /// may have the same run open.
    pub fn update(&self, change: impl FnOnce(&mut Notes)) -> Result<Notes> {
        let mut notes = self.load()?;
        change(&mut notes);
        self.repo.save_record(self.run.as_str(), RECORD_NAME, &notes)?;
        Ok(notes)
    }
}
