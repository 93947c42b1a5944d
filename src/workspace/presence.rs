//! Judges from the user's files how much of a change they already have.
//!
//! A file's change is present if merging it into the user's files would change nothing. The merge
//! base of an apply starts as the run's base, and advances file by file over each earlier result
//! that is present. So the merge brings back whatever has gone missing since an earlier apply, and
//! still takes out what a newer result has reverted.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::checkout::Checkout;
use super::error::Result;
use super::history::{Application, EarlierApply};
use super::repo::Repo;
use super::tree::{FileDelta, UserChanges};
use crate::turn::Commit;

/// The files of one change, sorted by whether the user's files have them.
#[derive(Default)]
pub struct Presence {
    pub present: Vec<FileDelta>,
    /// These were applied, and the user has since edited the same lines.
    pub edited: Vec<FileDelta>,
    pub missing: Vec<FileDelta>,
}

/// The base for merging a run's result into the user's files.
pub struct MergeBase {
    pub tree: String,
    /// The files that count as applied only because the user has edited the applied lines since.
    pub edited: BTreeSet<PathBuf>,
}

impl Repo {
    /// Reads the project, and finds the base for merging `result` into it.
    ///
    /// The caller must hold the project's lock.
    pub(super) fn merge_base(
        &self,
        run: &str,
        base: &Commit,
        result: &Commit,
    ) -> Result<(Checkout, MergeBase)> {
        let earlier = self.earlier_applies(run, base, result)?;
        let commits = earlier.iter().flat_map(|it| it.shared.iter().chain([&it.result]));
        let changes: Vec<_> = commits.chain([result]).map(|commit| (base, commit)).collect();
        let history = self.applications(run)?;
        let made: Vec<_> = history.iter().map(Application::change).collect();
        let checkout = self.read_checkout(&changes, &made)?;
        let mut merge_base = MergeBase { tree: base.0.clone(), edited: BTreeSet::new() };
        for apply in &earlier {
            let Presence { present, edited, .. } =
                self.presence_of_earlier(&checkout, &merge_base.tree, apply)?;
            for path in present.iter().flat_map(FileDelta::paths) {
                merge_base.edited.remove(path);
            }
            let last_paths = edited.iter().filter_map(|delta| delta.paths().last());
            merge_base.edited.extend(last_paths.map(Path::to_owned));
            let edits = present.iter().chain(&edited).flat_map(FileDelta::edits).collect();
            merge_base.tree = self.edit_tree(&merge_base.tree, &edits)?;
        }
        Ok((checkout, merge_base))
    }

    fn presence_of_earlier(
        &self,
        checkout: &Checkout,
        base: &str,
        apply: &EarlierApply,
    ) -> Result<Presence> {
        let whole = self.presence(checkout, base, &apply.result.0, Some(apply.at))?;
        let Some(shared) = apply.shared.as_ref().filter(|shared| **shared != apply.result) else {
            return Ok(whole);
        };
        // If all of the other run's result is there, so is the work that it built on, even the
        // parts that it rewrote or removed.
        if whole.missing.is_empty() && !whole.present.is_empty() {
            let present = FileDelta::between(&self.git, base, &shared.0)?;
            return Ok(Presence { present, ..Presence::default() });
        }
        self.presence(checkout, base, &shared.0, Some(apply.at))
    }

    /// Sorts the files that differ between `from` and `to` by whether the checkout has the change.
    ///
    /// A file that conflicts is missing, unless the change was applied at `applied_at` and the
    /// user's version is newer than that.
    pub(super) fn presence(
        &self,
        checkout: &Checkout,
        from: &str,
        to: &str,
        applied_at: Option<Timestamp>,
    ) -> Result<Presence> {
        let deltas = FileDelta::between(&self.git, from, to)?;
        let mut presence = Presence::default();
        if deltas.is_empty() {
            return Ok(presence);
        }
        let merge = self.merge_into(from, &checkout.tree, to)?;
        let conflicts = merge.conflicting_paths();
        let differing = &self.changed_paths(&checkout.tree, &merge.tree)? - &conflicts;
        let newer = match applied_at.filter(|_| !conflicts.is_empty()) {
            Some(time) => {
                let paths: Vec<_> = conflicts.iter().map(PathBuf::as_path).collect();
                self.project.changed_since(time, &paths)?
            }
            None => BTreeSet::new(),
        };
        let users = UserChanges::between(&self.git, from, &checkout.tree)?;
        for delta in deltas {
            let own = users.version_of(&delta).map(|file| file.path.as_path());
            let paths: Vec<_> = delta.paths().chain(own).collect();
            let is_in = |set: &BTreeSet<PathBuf>| paths.iter().any(|&path| set.contains(path));
            let is_unreadable = paths.iter().any(|path| checkout.reading.is_unreadable(path));
            let list = if is_unreadable || is_in(&differing) {
                &mut presence.missing
            } else if !is_in(&conflicts) {
                &mut presence.present
            } else if is_in(&newer) {
                &mut presence.edited
            } else {
                &mut presence.missing
            };
            list.push(delta);
        }
        Ok(presence)
    }
}
