//! What a gate finds in the tree that it checks.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Iteration, Validator};
use crate::engine::{StoredText, bears_on_check};
use crate::turn::Commit;

/// The changes that a gate captured, which the validators then judge.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GateDiff<T = StoredText> {
    pub commit: Commit,
    /// The id of the commit's tree, which is equal for any two commits with the same files.
    pub tree: String,
    /// Every file that the run has changed. A renamed file is listed under both its names.
    pub files: BTreeSet<String>,
    pub diff: T,
    /// What has changed since each of the commits that a validator last voted on.
    pub since: BTreeMap<Commit, T>,
}

impl<T> GateDiff<T> {
    pub(in crate::engine) fn map<U>(self, mut store: impl FnMut(T) -> U) -> GateDiff<U> {
        let Self { commit, tree, files, diff, since } = self;
        let diff = store(diff);
        let since = since.into_iter().map(|(commit, diff)| (commit, store(diff))).collect();
        GateDiff { commit, tree, files, diff, since }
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
