//! The file in a task folder that holds the verdict on every commit that has been examined.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::rejection::Rejection;
use super::replace_file;
use crate::project::{Error, Result};
use crate::text::decode;

pub const LOG_FILE: &str = "mining.toml";

/// The verdict on one commit.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExaminedCommit {
    pub hash: String,
    pub subject: String,
    /// Whether the commit got as far as running its tests. Other verdicts are cheap, and are made
    /// anew each time.
    pub was_tested: bool,
    /// Why the commit is no task, or `None` if it became one.
    pub rejected: Option<String>,
}

/// The verdicts on all commits that have been examined for one task folder.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MiningLog {
    #[serde(default, rename = "commit")]
    commits: Vec<ExaminedCommit>,
    /// The place of each hash in `commits`.
    #[serde(skip)]
    positions: HashMap<String, usize>,
}

impl MiningLog {
    pub(super) fn load(folder: &Path) -> Result<Self> {
        let file = folder.join(LOG_FILE);
        let stored: Self = match fs::read(&file) {
            Ok(bytes) => toml::from_str(&decode(&bytes)).map_err(|cause| invalid(&file, &cause))?,
            Err(cause) if cause.kind() == ErrorKind::NotFound => Self::default(),
            Err(cause) => return Err(invalid(&file, &cause)),
        };
        let mut log = Self::default();
        stored.commits.into_iter().for_each(|commit| log.record(commit));
        Ok(log)
    }

    pub(super) fn save(&self, folder: &Path) -> Result<()> {
        let text =
            toml::to_string(self).map_err(|cause| invalid(&folder.join(LOG_FILE), &cause))?;
        replace_file(folder, LOG_FILE, &text)
    }

    pub(super) fn verdict_on(&self, hash: &str) -> Option<&ExaminedCommit> {
        self.commits.get(*self.positions.get(hash)?)
    }

    /// Adds a verdict, or replaces the earlier one on the same commit.
    pub(super) fn record(&mut self, commit: ExaminedCommit) {
        let position = *self.positions.entry(commit.hash.clone()).or_insert(self.commits.len());
        match self.commits.get_mut(position) {
            Some(earlier) => *earlier = commit,
            None => self.commits.push(commit),
        }
    }

    pub fn commits(&self) -> &[ExaminedCommit] {
        &self.commits
    }

    /// Whether most of the tested commits were rejected because the set-up or the check failed on
    /// them. That points at the project's settings, and not at the commits.
    pub fn mostly_fails_to_run(&self) -> bool {
        let causes = [Rejection::SetupFails, Rejection::SetupFailsOnParent, Rejection::CheckFails]
            .map(|cause| Some(cause.to_string()));
        let failed = self.commits.iter().filter(|commit| causes.contains(&commit.rejected)).count();
        2 * failed > self.commits.iter().filter(|commit| commit.was_tested).count()
    }

    /// Each reason for a rejection with its number of commits, the most common first.
    pub fn reasons(&self) -> Vec<(&str, usize)> {
        let mut counts = BTreeMap::<&str, usize>::new();
        for reason in self.commits.iter().filter_map(|commit| commit.rejected.as_deref()) {
            *counts.entry(reason).or_default() += 1;
        }
        let mut reasons = Vec::from_iter(counts);
        reasons.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        reasons
    }
}

fn invalid(file: &Path, cause: &dyn Display) -> Error {
    Error::Usage(format!(
        "{}: {}. Correct the file, or delete it to examine the rejected commits again",
        file.display(),
        cause.to_string().trim_end()
    ))
}
