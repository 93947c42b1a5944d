//! What an evaluation remembers of each attempt, and the file in the task folder that holds it.

use std::io::{self, Write as _};
use std::path::{Path, PathBuf};
use std::{fs, mem};

use serde::{Deserialize, Serialize};

use crate::text::decode;

/// The name of the file in a task folder that holds its [`Results`].
const RESULTS_FILE: &str = "results.json";

/// One of the choices that an evaluation compares. `None` stands for the project's default.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Contender {
    pub team: String,
    pub backend: Option<String>,
    pub model: Option<String>,
}

/// One finished attempt of a contender at a task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AttemptRecord {
    /// The id of the task.
    pub task: String,
    pub contender: Contender,
    /// Which of the contender's attempts at this task it is, counted from 1.
    pub repeat: usize,
    /// The id of the attempt's run, if one was started.
    pub run: Option<String>,
    pub outcome: AttemptOutcome,
    /// `None` if any part of the cost has no known price.
    pub cost_usd: Option<f64>,
    /// How long the run took, without the grading.
    pub seconds: f64,
}

/// How an attempt ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "result", rename_all = "snake_case")]
pub enum AttemptOutcome {
    /// The hidden tests pass on the attempt's result.
    Solved,
    /// The team did not solve the task.
    Unsolved {
        reason: String,
        /// Whether the run nevertheless completed with a verdict that lets it be applied.
        claimed_success: bool,
    },
    /// The attempt says nothing about the team, for example because the backend was down.
    InfrastructureFailure { reason: String },
}

/// An [`AttemptRecord`] with the key under which an evaluation looks it up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredAttempt {
    /// A hash of the task, the contender, the budget and the number of the repeat. It changes when
    /// any of them does, so a result is never taken for that of another attempt.
    #[serde(default)]
    pub key: String,
    #[serde(flatten)]
    pub record: AttemptRecord,
}

/// The contents of a task folder's `results.json`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Results {
    /// A random name for the place in the state folder that holds the attempts' runs.
    pub id: String,
    /// The finished attempts of the latest evaluation, which can all be compared with each other.
    pub attempts: Vec<StoredAttempt>,
    /// The attempts that only earlier evaluations asked for. They are in no report, and are used
    /// again if an evaluation asks for the same attempt.
    pub earlier: Vec<StoredAttempt>,
}

/// Why `results.json` can't be used.
#[derive(Debug, thiserror::Error)]
pub enum ResultsError {
    #[error("can't read {}: {cause}; repair the file, or move it away to start again", file.display())]
    Read { file: PathBuf, cause: io::Error },
    #[error("can't write {}: {cause}; check the folder's permissions and free space", file.display())]
    Write { file: PathBuf, cause: io::Error },
}

/// Loads the finished attempts of the latest evaluation of the tasks in `task_folder`. There are
/// none if no evaluation has run there.
pub fn load_records(task_folder: &Path) -> Result<Vec<AttemptRecord>, ResultsError> {
    Ok(Results::load(task_folder)?.records())
}

impl Results {
    /// Reads the results of a task folder. They are empty if it has none.
    pub fn load(task_folder: &Path) -> Result<Self, ResultsError> {
        let file = task_folder.join(RESULTS_FILE);
        match fs::read(&file).and_then(|bytes| Ok(serde_json::from_str(&decode(&bytes))?)) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            read => read.map_err(|cause| ResultsError::Read { file, cause }),
        }
    }

    /// Replaces the file in one step, so that a crash leaves either the old or the new results.
    pub fn save(&self, task_folder: &Path) -> Result<(), ResultsError> {
        let file = task_folder.join(RESULTS_FILE);
        let replace = || {
            let mut new = tempfile::NamedTempFile::new_in(task_folder)?;
            new.write_all(&serde_json::to_vec_pretty(self)?)?;
            new.as_file().sync_all()?;
            new.persist(&file)?;
            Ok(())
        };
        replace().map_err(|cause| ResultsError::Write { file, cause })
    }

    /// The records of the latest evaluation.
    pub fn records(&self) -> Vec<AttemptRecord> {
        self.attempts.iter().map(|attempt| attempt.record.clone()).collect()
    }

    /// Makes the attempts with these keys the latest evaluation, in this order, and sets all others
    /// aside.
    pub fn select<'a>(&mut self, keys: impl IntoIterator<Item = &'a str>) {
        self.earlier.extend(mem::take(&mut self.attempts));
        for key in keys {
            if let Some(index) = self.earlier.iter().position(|attempt| attempt.key == key) {
                self.attempts.push(self.earlier.remove(index));
            }
        }
    }

    /// The record with this key in the latest evaluation.
    pub fn get(&self, key: &str) -> Option<&AttemptRecord> {
        self.attempts.iter().find(|attempt| attempt.key == key).map(|attempt| &attempt.record)
    }

    /// Adds an attempt to the latest evaluation, in the place of any with the same key.
    pub fn insert(&mut self, new: StoredAttempt) {
        match self.attempts.iter_mut().find(|attempt| attempt.key == new.key) {
            Some(old) => *old = new,
            None => self.attempts.push(new),
        }
    }
}

impl From<ResultsError> for crate::project::Error {
    fn from(error: ResultsError) -> Self {
        Self::Usage(error.to_string())
    }
}
