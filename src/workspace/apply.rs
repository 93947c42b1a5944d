//! Carries a change into the user's files, or back out of them, three ways.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::delta::Delta;
use super::diff::FileChange;
use super::disk;
use super::error::{At, Result};
use super::git;
use super::merge::Merge;
use super::repo::Repo;
use super::snapshot::Reading;
use crate::turn::{Commit, Side};

/// A run's record of its applies.
pub(super) const APPLIED: &str = "applied.json";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Applied {
    Done {
        files: Vec<String>,
    },
    /// The files were already as they should be.
    Nothing,
    /// No file was changed.
    Conflict {
        files: Vec<String>,
    },
}

/// One apply that hasn't been undone.
#[derive(Serialize, Deserialize)]
struct Application {
    result: Commit,
    /// The user's files just before and just after.
    before: Commit,
    after: Commit,
}

impl Repo {
    /// Brings into the user's files what `result` has changed since the run's last apply, or else since `base`.
    pub fn apply(&self, run: &str, base: &Commit, result: &Commit) -> Result<Applied> {
        let _writing = self.writing()?;
        let _turn = self.project_turn()?;
        let mut history = self.applications(run)?;
        let from = &self.last_applied(run, base, result)?;
        if self.changed_files(&from.0, &result.0)?.is_empty() {
            return Ok(Applied::Nothing);
        }
        let now = self.read_project(Some(from))?;
        let merge = Merge::three_way(&self.git, &from.0, &now.tree, &result.0)?;
        if let files @ [_, ..] = &merge.conflicts()[..] {
            return Ok(Applied::Conflict { files: files.to_vec() });
        }
        let keep = format!("{run}/apply");
        self.hold(result, &keep)?;
        let before = self.commit(&now.tree, &[], "The project before apply", &keep)?;
        let after = self.save(&merge.tree, &before, "The project after apply", &keep)?.commit;
        let applied = outcome(self.land(&now, &merge.tree)?);
        if !matches!(applied, Applied::Conflict { .. }) {
            history.push(Application { result: result.clone(), before, after });
            disk::save(&self.record(run, APPLIED), &history)?;
        }
        Ok(applied)
    }

    /// Takes back the run's latest apply that changed anything, and keeps the user's edits since.
    pub fn undo_apply(&self, run: &str) -> Result<Applied> {
        let _writing = self.writing()?;
        let _turn = self.project_turn()?;
        let mut history = self.applications(run)?;
        let Some(Application { before, after, .. }) =
            std::iter::from_fn(|| history.pop()).find(|past| past.before != past.after)
        else {
            return Ok(Applied::Nothing);
        };
        let undone = self.carry(&self.read_project(Some(&after))?, &after, &before, None)?;
        if !matches!(undone, Applied::Conflict { .. }) {
            disk::save(&self.record(run, APPLIED), &history)?;
        }
        Ok(undone)
    }

    /// What `apply` has yet to bring.
    pub fn unapplied(&self, run: &str, base: &Commit, result: &Commit) -> Result<Vec<FileChange>> {
        self.changes(&self.last_applied(run, base, result)?, result)
    }

    /// The result that this run applied last; or else the latest of an earlier run's that it builds on.
    fn last_applied(&self, run: &str, base: &Commit, result: &Commit) -> Result<Commit> {
        if let Some(own) = self.applications(run)?.pop() {
            return Ok(own.result);
        }
        let mut applied = BTreeSet::new();
        for other in fs::read_dir(self.home.join("runs")).into_iter().flatten().flatten() {
            let mut history: Vec<Application> = disk::load(&other.path().join(APPLIED))?;
            applied.extend(history.pop().map(|last| last.result.0));
        }
        // A later run that builds on this result has brought it along.
        let brought = self.git.call(["rev-list", "--ignore-missing", "--stdin"]);
        let brought = brought
            .input(applied.iter().map(|commit| format!("{commit}\n")).collect::<String>())
            .line()?;
        if brought.lines().any(|commit| commit == result.0) {
            return Ok(result.clone());
        }
        let history = self.git.call(["rev-list", "--topo-order", &result.0, "--"]).line()?;
        let found = history.lines().find(|commit| applied.contains(*commit));
        Ok(found.map_or_else(|| base.clone(), |commit| Commit(commit.to_owned())))
    }

    /// Makes the change from `from` to `to` in the project's own folder, and keeps the user's other edits.
    pub fn restore_in_place(
        &self,
        from: &Commit,
        to: &Commit,
        side: Option<Side>,
    ) -> Result<Applied> {
        let _writing = self.writing()?;
        let _turn = self.project_turn()?;
        self.carry(&self.read_project(Some(from))?, &self.without_uncovered(from, to)?, to, side)
    }

    /// Takes the change from `before` to `after` back out of a plain folder, and keeps other edits.
    ///
    /// Where they clash, `Ours` keeps what the folder has now and `Theirs` goes back to `before`.
    pub fn revert_folder(
        &self,
        dir: &Path,
        before: &Commit,
        after: &Commit,
        side: Option<Side>,
    ) -> Result<Applied> {
        let _writing = self.writing()?;
        let _turn = self.project_turn()?;
        fs::create_dir_all(dir).at(dir)?;
        let scratch = self.scratch()?;
        self.carry(&self.read_folder(dir, scratch.path())?, after, before, side)
    }

    /// `from`, less the files that it has only because it ignores less than `to`. They may well be older than both.
    fn without_uncovered(&self, from: &Commit, to: &Commit) -> Result<Commit> {
        let deltas = Delta::between(&self.git, &to.0, &from.0)?;
        if !deltas.iter().any(|delta| delta.path.ends_with(".gitignore")) {
            return Ok(from.clone());
        }
        let (_scratch, index) = self.scratch_index(&self.git)?;
        index.read(&to.0)?;
        index.export(index.paths()?.iter().filter(|path| path.ends_with(".gitignore")))?;
        let added = deltas
            .iter()
            .filter(|delta| delta.before.is_none())
            .map(|delta| Path::new(".").join(&delta.path));
        let (_, ignored) = index
            .git
            .call(["check-ignore", "--no-index", "-z", "--stdin"])
            .input_paths(added)
            .answer()?;
        index.read(&from.0)?;
        index.remove(&Vec::from_iter(git::fields(&ignored).map(git::path)))?;
        self.git.commit(&index.tree()?, &[], "Without ignored files").map(Commit)
    }

    fn carry(
        &self,
        now: &Reading,
        from: &Commit,
        to: &Commit,
        side: Option<Side>,
    ) -> Result<Applied> {
        let merge = Merge::three_way(&self.git, &from.0, &now.tree, &to.0)?;
        let tree = match (side, merge.conflicts()) {
            (Some(side), _) => self.settle(&merge, side)?,
            (None, files) if files.is_empty() => merge.tree,
            (None, files) => return Ok(Applied::Conflict { files }),
        };
        self.land(now, &tree).map(outcome)
    }

    fn applications(&self, run: &str) -> Result<Vec<Application>> {
        disk::load(&self.record(run, APPLIED))
    }
}

fn outcome(landed: Result<Vec<String>, Vec<String>>) -> Applied {
    match landed {
        Ok(files) if files.is_empty() => Applied::Nothing,
        Ok(files) => Applied::Done { files },
        Err(files) => Applied::Conflict { files },
    }
}
