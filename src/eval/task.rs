//! A task for an evaluation, as it is kept in a task folder.
//!
//! ```text
//! DIR/ID/statement.md   what the team is asked to do; the user may edit it
//! DIR/ID/task.toml      the two commits, the hidden tests, and the results that solve the task
//! ```
//!
//! The files of both commits stay in the user's repository.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::project::{Error, Result};
use crate::text::decode;

const TASK_FILE: &str = "task.toml";
pub(super) const STATEMENT_FILE: &str = "statement.md";

/// A past commit of the project, as a task that hidden tests can grade.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Task {
    /// The name of the task's folder. It holds the start of the solution's hash, so an attempt must
    /// not see it.
    #[serde(skip)]
    pub id: String,
    /// The commit of the user's repository that an attempt starts from.
    pub parent: String,
    /// The commit of the user's repository that solved the task.
    pub solution: String,
    /// What the team is asked to do.
    #[serde(skip)]
    pub statement: String,
    /// The test files that the solution changed, relative to the top of the repository.
    pub hidden_tests: Vec<String>,
    pub expected: ExpectedResults,
}

/// What the project's check must report for a task to be solved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "evidence", rename_all = "snake_case", deny_unknown_fields)]
pub enum ExpectedResults {
    /// The test runner names each test that passes.
    Names {
        /// Whether the check exits with 0 on the solution. It doesn't if unrelated tests fail.
        check_passes: bool,
        /// The tests that pass on the solution and not on the parent.
        fail_to_pass: BTreeSet<String>,
        /// The tests that pass on both.
        pass_to_pass: BTreeSet<String>,
    },
    /// The test runner only counts its tests. The check must also exit with 0.
    Counts { passed: u64, skipped: u64 },
}

impl Task {
    /// Reads every task in `folder`, in the order of their ids. It is an error if there is none.
    pub fn load_all(folder: &Path) -> Result<Vec<Self>> {
        let tasks = Self::load_existing(folder)?;
        if tasks.is_empty() {
            let folder = folder.display();
            return Err(Error::Usage(format!(
                "{folder} holds no tasks. Make some with `harness-tui eval mine --output {folder}`"
            )));
        }
        Ok(tasks)
    }

    /// Like [`Task::load_all`], but accepts a folder without tasks. Hidden folders, and folders with
    /// neither of a task's files, are passed over.
    pub(super) fn load_existing(folder: &Path) -> Result<Vec<Self>> {
        let unreadable = |cause| {
            Error::Usage(format!(
                "can't read the task folder {}: {cause}. Name a folder that `harness-tui eval mine` has written",
                folder.display()
            ))
        };
        let mut tasks = Vec::new();
        for entry in fs::read_dir(folder).map_err(unreadable)? {
            let entry = entry.map_err(unreadable)?;
            let id = entry.file_name().to_string_lossy().into_owned();
            let has_file = |name: &&str| entry.path().join(name).exists();
            if !id.starts_with('.') && [TASK_FILE, STATEMENT_FILE].iter().any(has_file) {
                tasks.push(Self::load(&entry.path(), id)?);
            }
        }
        tasks.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(tasks)
    }

    /// Reads the task whose own folder is `folder`.
    pub(super) fn load(folder: &Path, id: String) -> Result<Self> {
        let invalid = |name: &str, cause: &dyn Display| {
            Error::Usage(format!(
                "{}: {}. Correct the file, or delete the task's folder",
                folder.join(name).display(),
                cause.to_string().trim_end()
            ))
        };
        let read = |name: &str| {
            let bytes = fs::read(folder.join(name)).map_err(|cause| invalid(name, &cause))?;
            Ok::<_, Error>(decode(&bytes).replace("\r\n", "\n"))
        };
        let task: Self =
            toml::from_str(&read(TASK_FILE)?).map_err(|cause| invalid(TASK_FILE, &cause))?;
        if let Some(problem) = task.problem() {
            return Err(invalid(TASK_FILE, &problem));
        }
        let statement = read(STATEMENT_FILE)?.trim().to_owned();
        if statement.is_empty() {
            return Err(invalid(STATEMENT_FILE, &"the statement is empty"));
        }
        Ok(Self { id, statement, ..task })
    }

    /// Returns what makes the values in the task's file unusable, if anything.
    fn problem(&self) -> Option<&'static str> {
        let is_hash = |text: &str| {
            matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
        };
        if !is_hash(&self.parent) || !is_hash(&self.solution) {
            return Some("`parent` and `solution` must be full commit hashes");
        }
        match &self.expected {
            ExpectedResults::Names { fail_to_pass, .. } if fail_to_pass.is_empty() => {
                Some("`fail_to_pass` must name at least one test")
            }
            ExpectedResults::Counts { passed: 0, .. } => Some("`passed` must be at least 1"),
            ExpectedResults::Names { .. } | ExpectedResults::Counts { .. } => None,
        }
    }

    /// Writes the task as a new folder in `folder`. The folder appears complete or not at all, and
    /// an existing task is never replaced.
    pub(super) fn create_in(&self, folder: &Path) -> std::io::Result<()> {
        let draft = tempfile::Builder::new().prefix(".draft-").tempdir_in(folder)?;
        let settings = toml::to_string_pretty(self).map_err(std::io::Error::other)?;
        fs::write(draft.path().join(TASK_FILE), settings)?;
        fs::write(draft.path().join(STATEMENT_FILE), format!("{}\n", self.statement))?;
        fs::rename(draft.path(), folder.join(&self.id))
    }
}
