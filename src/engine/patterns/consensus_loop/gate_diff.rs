//! What a gate finds in the tree that it checks.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Iteration, Validator};
use crate::engine::{StoredText, bears_on_check};
use crate::turn::Commit;

/// The changes that a gate captured, which a loop's validators or a race's judge then read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GateDiff<T = StoredText> {
    pub commit: Commit,
    /// The id of the commit's tree, which is equal for any two commits with the same files.
    pub tree: String,
    /// Every file that the run has changed. A renamed file is listed under both its names.
    pub files: BTreeSet<String>,
    pub diff: T,
    /// How many lines the diff adds and removes.
    #[serde(default)]
    pub added: u64,
    #[serde(default)]
    pub removed: u64,
    /// What has changed since each of the commits that a validator last voted on.
    pub since: BTreeMap<Commit, T>,
}

impl<T> GateDiff<T> {
    pub(in crate::engine) fn map<U>(self, mut store: impl FnMut(T) -> U) -> GateDiff<U> {
        let Self { commit, tree, files, diff, added, removed, since } = self;
        let diff = store(diff);
        let since = since.into_iter().map(|(commit, diff)| (commit, store(diff))).collect();
        GateDiff { commit, tree, files, diff, added, removed, since }
    }
}

impl<'a> Iteration<'a> {
    /// The changed tests and check files, through which the work could have weakened its own check.
    pub fn touched_checks(self) -> Vec<&'a str> {
        let validators = self.config.validators.iter().filter_map(Validator::command);
        let commands: Vec<_> = self.check().into_iter().chain(validators).collect();
        let files = self.gate_diff().into_iter().flat_map(|gate_diff| &gate_diff.files);
        files.map(String::as_str).filter(|file| bears_on_check(file, &commands)).collect()
    }
}
