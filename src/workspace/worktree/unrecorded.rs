//! Finds the work that a run holds outside its result, which would be lost with the run.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::slot::Slot;
use super::try_edits::try_owner;
use crate::turn::Commit;
use crate::workspace::error::Result;
use crate::workspace::git;
use crate::workspace::repo::tree::FileDiff;
use crate::workspace::repo::{Repo, refs_of};

/// Work in a run's worktrees that no step has recorded, and that the user's files lack.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnrecordedWork {
    pub kind: UnrecordedKind,
    pub files: Vec<String>,
}

/// Where unrecorded work came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum UnrecordedKind {
    /// An agent stashed the work, or committed it outside the history of its final HEAD.
    /// `git_show` is a command that prints it as a patch.
    Aside { subject: String, git_show: String },
    /// The operator made the edits in a `try`, and they never reached the run.
    TryEdits,
    /// The operator made the edits in the worktree that is reserved for resolving a conflict.
    Reserved { folder: PathBuf },
    /// A worktree that can't be committed, so nobody knows what work it holds.
    /// The list of files then holds only the worktree's folder.
    Unsaved { cause: String },
}

impl Repo {
    /// Returns the paths at which the user's files lack one of `changes`. Each change is a commit
    /// before and a commit after.
    ///
    /// A change that is in the history of `result` is skipped, since the result stands for it.
    pub fn missing_files(
        &self,
        changes: &[(Commit, Commit)],
        result: Option<&Commit>,
    ) -> Result<BTreeSet<String>> {
        let _objects_lock = self.lock_objects()?;
        let graph = self.commit_graph(result)?;
        let in_result = graph.ancestors(result);
        let mut changes = changes.to_vec();
        changes.retain(|(_, after)| !in_result.contains(after));
        Ok(self.missing_in_each(&changes)?.iter().flat_map(names).collect())
    }

    /// Returns the work that no step of the run has recorded. To find it, this first commits the
    /// worktrees that the run last used.
    pub fn unrecorded_work(
        &self,
        run: &str,
        result: Option<&Commit>,
    ) -> Result<Vec<UnrecordedWork>> {
        let _objects_lock = self.lock_objects()?;
        let mut found = Vec::new();
        for number in self.slots()? {
            found.extend(self.with_slot(number, |slot| slot.save_for(run))?);
        }

        let edits = self.try_edits(&try_owner(run))?;
        let files: BTreeSet<_> = self.missing_in_each(&edits)?.iter().flat_map(names).collect();
        found.push(UnrecordedWork {
            kind: UnrecordedKind::TryEdits,
            files: files.into_iter().collect(),
        });

        let (changes, subjects): (Vec<_>, Vec<_>) = self.rescued_commits(run)?.into_iter().unzip();
        let missing = self.missing_in_each(&changes)?;
        let in_result = match result.filter(|_| !changes.is_empty()) {
            Some(result) => self.entries(&result.0)?,
            None => Default::default(),
        };
        let mut named = BTreeSet::new();
        for (((_, commit), subject), diffs) in changes.iter().zip(subjects).zip(missing) {
            // Deletions are skipped. They are no work to lose, and a stash's commit of untracked
            // files seems to delete every other file.
            let files = diffs.into_iter().filter_map(|diff| diff.new).filter(|file| {
                in_result.get(&file.path) != Some(&file.entry)
                    && named.insert((file.path.clone(), file.entry.blob.clone()))
            });
            let files = git::display_paths(files.map(|file| file.path));
            let git_show = format!("{} show --binary --diff-filter=d {commit}", self.git_command());
            found.push(UnrecordedWork { kind: UnrecordedKind::Aside { subject, git_show }, files });
        }
        found.retain(|work| !work.files.is_empty());
        Ok(found)
    }

    /// For each change, the part that the user's files lack. The project is read once for all.
    fn missing_in_each(&self, changes: &[(Commit, Commit)]) -> Result<Vec<Vec<FileDiff>>> {
        if changes.is_empty() {
            return Ok(Vec::new());
        }
        let _project_lock = self.lock_project()?;
        let pairs: Vec<_> = changes.iter().map(|(before, after)| (before, after)).collect();
        let checkout = self.read_checkout(&pairs, &[])?;
        let missing = |(before, after): &(Commit, Commit)| {
            Ok(self.change_status(&checkout, &before.0, &after.0, None)?.missing)
        };
        changes.iter().map(missing).collect()
    }

    /// Each commit that was rescued from an agent's `.git`, as its parent and itself, with its
    /// subject.
    fn rescued_commits(&self, run: &str) -> Result<Vec<((Commit, Commit), String)>> {
        let format = "--format=%(parent) %(objectname) %(subject)";
        let pattern = format!("{}/*/aside/*", refs_of(run));
        let lines = self.git.command(["for-each-ref", format, &pattern]).text()?;
        let parse = |line: &str| {
            let mut parts = line.splitn(3, ' ').map(str::to_owned);
            let change = (Commit(parts.next()?), Commit(parts.next()?));
            Some((change, parts.next().unwrap_or_default()))
        };
        Ok(lines.lines().filter_map(parse).collect())
    }
}

impl Slot {
    /// Commits what `run` left in this slot. A reserved slot stays reserved, and its edits are
    /// returned.
    fn save_for(mut self, run: &str) -> Result<Option<UnrecordedWork>> {
        let is_runs = |owner: &str| owner.split('/').next() == Some(run);
        let Some(lease) = self.record.lease.clone().filter(|lease| is_runs(&lease.owner)) else {
            return Ok(None);
        };
        if !lease.is_reserved {
            return Ok(self.end_lease().err().map(|cause| UnrecordedWork {
                kind: UnrecordedKind::Unsaved { cause: cause.to_string() },
                files: git::display_paths([&self.index.folder]),
            }));
        }
        if !self.index.folder.exists() {
            return Ok(None);
        }
        let files =
            self.commit_changes(&lease.head, "Edits in a parked worktree", &lease.owner)?.files;
        Ok(Some(UnrecordedWork {
            kind: UnrecordedKind::Reserved { folder: self.index.folder },
            files,
        }))
    }
}

fn names<'a>(diffs: impl IntoIterator<Item = &'a FileDiff>) -> Vec<String> {
    git::display_paths(diffs.into_iter().filter_map(|diff| diff.paths().last()))
}
