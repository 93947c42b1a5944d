//! What a run's hub publishes for boards, so that they needn't replay its journal.
//!
//! Each run has one file, `board/RUN.progress`, which its hub replaces atomically. The file is
//! neither signed nor synced to disk, because everything in it can be derived from the journal. It
//! is only ever shown, and decides nothing about the run.

use std::fs;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use jiff::civil::Date;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::engine::{AskId, AskKind, StepId};
use crate::paths::readable_entries;
use crate::store::{Error, Layout, Result, RunId, RunSummary};
use crate::turn::{Commit, Usage};

const BOARD: &str = "board";
const PROGRESS: &str = "progress";
pub(super) const ANNOTATIONS: &str = "annotations";
pub(super) const REMOTE: &str = "remote";

/// A run's state, as far as a board shows it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunProgress {
    pub summary: RunSummary,
    /// The backends that the run has used, or the one that it will use if no agent has started.
    pub backends: Vec<String>,
    /// One line on what the run is doing, or on how it has ended. It doesn't mention asks.
    pub headline: String,
    /// The agent that `preview` is from.
    pub agent: Option<String>,
    /// The last few lines that an agent has written.
    pub preview: Vec<String>,
    /// The open asks, oldest first.
    pub asks: Vec<OpenAsk>,
    /// The running steps. If the hub dies, their asks are withdrawn.
    pub running: Vec<StepId>,
    /// `None` if the run took no snapshot.
    pub commits: Option<RunCommits>,
    /// The edits of the running steps' file tools, which are in no commit yet.
    pub uncommitted: DiffSize,
    pub spending: Option<DailySpending>,
}

/// An ask that waits for the operator.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenAsk {
    pub id: AskId,
    pub opened: Timestamp,
    /// The step that the ask is about. `None` if it is about the whole run.
    pub step: Option<StepId>,
    /// The name of the step, or "the run". The text of `kind` completes the sentence.
    pub subject: String,
    pub kind: AskKind,
}

/// The commits between which a run's changes lie.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RunCommits {
    pub base: Commit,
    /// The commits whose merge is the run's result so far.
    pub heads: Vec<Commit>,
    pub is_in_place: bool,
}

/// How many files and lines a change touches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DiffSize {
    pub files: usize,
    pub added: usize,
    pub removed: usize,
}

impl std::ops::Add for DiffSize {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            files: self.files.saturating_add(other.files),
            added: self.added.saturating_add(other.added),
            removed: self.removed.saturating_add(other.removed),
        }
    }
}

/// What a run spent on the last day, in local time, on which it spent anything.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct DailySpending {
    pub day: Date,
    pub usage: Usage,
}

impl Layout {
    /// The folder of the files that boards read and watch.
    pub fn board_folder(&self) -> PathBuf {
        self.folder().join(BOARD)
    }

    /// The board folder of every project, in order. They need not exist yet.
    pub fn all_board_folders(&self) -> Vec<PathBuf> {
        let projects = readable_entries(self.projects_folder());
        let mut folders: Vec<_> = projects.map(|project| project.path().join(BOARD)).collect();
        folders.sort();
        folders
    }

    /// The run that a file in [`Self::board_folder`] is about. A temporary file gives `None`.
    pub fn run_of_board_file(file: &Path) -> Option<RunId> {
        let (run, kind) = file.file_name()?.to_str()?.split_once('.')?;
        RunId::from_stored(run.to_owned())
            .filter(|_| [PROGRESS, ANNOTATIONS, REMOTE].contains(&kind))
    }

    /// What a hub has last published about the run. `None` if that is missing or unreadable.
    pub fn progress(&self, run: &RunId) -> Option<RunProgress> {
        read_json(&self.board_folder().join(format!("{run}.{PROGRESS}")))
    }

    /// Publishes the run's progress. The caller must hold the run's lock.
    pub fn publish_progress(&self, run: &RunId, progress: &RunProgress) -> Result<()> {
        self.write_json(self.board_folder(), &format!("{run}.{PROGRESS}"), progress)
    }

    /// Reads what [`Self::write_board_cache`] has stored. `None` if that is missing or unreadable.
    pub fn board_cache<T: DeserializeOwned>(&self, run: &RunId) -> Option<T> {
        read_json(&self.board_cache_folder().join(run.as_str()))
    }

    /// Stores what a board has computed about a run, so that the next board needn't compute it.
    pub fn write_board_cache(&self, run: &RunId, cache: &impl Serialize) -> Result<()> {
        self.write_json(self.board_cache_folder(), run.as_str(), cache)
    }

    fn board_cache_folder(&self) -> PathBuf {
        self.folder().join("board-cache")
    }

    fn write_json(&self, folder: PathBuf, name: &str, value: &impl Serialize) -> Result<()> {
        let json = serde_json::to_string(value).map_err(std::io::Error::from);
        let json = json.map_err(Error::file(folder.join(name)))?;
        self.open_in_state(folder)?.replace(name, &json)
    }
}

fn read_json<T: DeserializeOwned>(file: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(file).ok()?).ok()
}
