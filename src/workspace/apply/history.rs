//! Records each run's applies, and finds the earlier ones that affect the next apply of a result.
//!
//! The record says only which results may be in the user's files. The `status` module judges from
//! the files whether they still are.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::paths::readable_entries;
use crate::turn::{Commit, MergeSide};
use crate::workspace::disk;
use crate::workspace::error::Result;
use crate::workspace::repo::Repo;

/// The file that holds a run's applies, oldest first.
pub const APPLY_HISTORY_FILE: &str = "applied.json";

/// The record of one apply that hasn't been undone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApplyRecord {
    pub result: Commit,
    /// The user's files just before and just after. They are equal if the apply changed nothing.
    pub before: Commit,
    pub after: Commit,
    /// The time of the apply. If a stored record lacks it, the modification time of its file is
    /// used.
    #[serde(default)]
    pub at: Timestamp,
}

impl ApplyRecord {
    /// The record of a result that the user's files were found to hold.
    pub fn already_present(result: &Commit) -> Self {
        let [result, before, after] = [result; 3].map(Commit::clone);
        Self { result, before, after, at: Timestamp::now() }
    }

    pub fn change(&self) -> (&Commit, &Commit) {
        (&self.before, &self.after)
    }
}

/// Work that an earlier apply brought, and that the result to be applied may build on or replace.
pub struct EarlierApply {
    /// The result that was applied.
    pub result: Commit,
    /// For another run's result, the work that it has in common with the result to be applied.
    pub shared: Option<Commit>,
    pub at: Timestamp,
}

impl Repo {
    pub(in crate::workspace) fn apply_history(&self, run: &str) -> Result<Vec<ApplyRecord>> {
        load(&self.record_path(run, APPLY_HISTORY_FILE))
    }

    pub(in crate::workspace) fn save_apply_history(
        &self,
        run: &str,
        history: &[ApplyRecord],
    ) -> Result<()> {
        disk::save(&self.record_path(run, APPLY_HISTORY_FILE), &history)
    }

    /// The applies of this run and of the runs that share work with it, older work first.
    pub(in crate::workspace) fn earlier_applies(
        &self,
        run: &str,
        base: &Commit,
        result: &Commit,
    ) -> Result<Vec<EarlierApply>> {
        let mut own = self.apply_history(run)?;
        own.dedup_by(|later, earlier| later.result == earlier.result);
        let mut others = Vec::new();
        for folder in readable_entries(self.dir.join("runs")) {
            let record = folder.path().join(APPLY_HISTORY_FILE);
            // A damaged record of another run must not stop this one. At worst, it costs a
            // conflict.
            if record != self.record_path(run, APPLY_HISTORY_FILE) {
                others.extend(load(&record).unwrap_or_default());
            }
        }
        others.sort_by_key(|application| application.at);

        let tips = own.iter().chain(&others).map(|application| &application.result);
        let graph = self.commit_graph(tips.chain([base, result]))?;
        // A result from the other side of a rebase also differs from `base` by the project's changes.
        let snapshot = graph.snapshot_of(base);
        own.retain(|apply| graph.snapshot_of(&apply.result) == snapshot);
        others.retain(|apply| graph.snapshot_of(&apply.result) == snapshot);
        let before_run = graph.ancestors([base]);
        let work = &graph.ancestors([result]) - &before_run;
        // Of several applies that share the same work, the latest says most about the files.
        let mut related = BTreeMap::new();
        for other in others {
            let common = &graph.ancestors([&other.result]) & &work;
            if !common.is_empty() {
                related.insert((common.len(), graph.tips_of(&common)), other);
            }
        }

        let applied_by_run = graph.ancestors(own.iter().map(|application| &application.result));
        let mut older = Vec::new();
        let mut newer = Vec::new();
        for ((_, tips), ApplyRecord { result, at, .. }) in related {
            let is_older = tips.iter().all(|tip| applied_by_run.contains(tip));
            let (shared, _) =
                self.merge(&tips, Some(MergeSide::Ours), &format!("{run}/apply"))?.into_parts();
            let list = if is_older { &mut older } else { &mut newer };
            list.push(EarlierApply { result, shared: Some(shared), at });
        }
        let own = own.into_iter().map(|apply| EarlierApply {
            result: apply.result,
            shared: None,
            at: apply.at,
        });
        Ok(older.into_iter().chain(own).chain(newer).collect())
    }

    /// The history of these commits, read with one git process. Pruned commits are left out.
    pub(in crate::workspace) fn commit_graph<'a>(
        &self,
        tips: impl IntoIterator<Item = &'a Commit>,
    ) -> Result<CommitGraph> {
        let tips: String = tips.into_iter().map(|commit| format!("{commit}\n")).collect();
        let list = self.git.command(["rev-list", "--parents", "--ignore-missing", "--stdin"]);
        let lines = list.input(tips).text()?;
        let parents = lines.lines().filter_map(|line| {
            let mut commits = line.split(' ').map(|id| Commit(id.to_owned()));
            Some((commits.next()?, commits.collect()))
        });
        Ok(CommitGraph { parents: parents.collect() })
    }
}

fn load(record: &Path) -> Result<Vec<ApplyRecord>> {
    let mut history: Vec<ApplyRecord> = disk::load(record)?;
    for undated in history.iter_mut().filter(|apply| apply.at == Timestamp::default()) {
        let written = record.metadata().and_then(|found| found.modified()).ok();
        undated.at = written.and_then(|time| time.try_into().ok()).unwrap_or_else(Timestamp::now);
    }
    Ok(history)
}

/// A part of the private repository's commit graph.
pub struct CommitGraph {
    parents: BTreeMap<Commit, Vec<Commit>>,
}

impl CommitGraph {
    /// Returns the commits `tips` and all their ancestors.
    pub fn ancestors<'a>(&self, tips: impl IntoIterator<Item = &'a Commit>) -> BTreeSet<&Commit> {
        let mut found = BTreeSet::new();
        let mut open: Vec<_> = tips.into_iter().collect();
        while let Some(next) = open.pop() {
            if let Some((commit, parents)) = self.parents.get_key_value(next)
                && found.insert(commit)
            {
                open.extend(parents);
            }
        }
        found
    }

    /// The snapshot that the commit's changes count from, which is the last of its first parents.
    fn snapshot_of<'a>(&'a self, mut commit: &'a Commit) -> &'a Commit {
        while let Some(parent) = self.parents.get(commit).and_then(|parents| parents.first()) {
            commit = parent;
        }
        commit
    }

    /// Those of `commits` that are not the parent of another.
    fn tips_of(&self, commits: &BTreeSet<&Commit>) -> Vec<Commit> {
        let parents = commits.iter().filter_map(|commit| self.parents.get(commit)).flatten();
        commits.difference(&parents.collect()).map(|&commit| commit.clone()).collect()
    }
}
