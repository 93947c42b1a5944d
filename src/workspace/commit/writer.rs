//! Builds the commits of a plan one by one, signs them, and puts them on their branch.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use super::plan::{CommitPlan, PlannedMerge};
use super::record::CommitRecord;
use super::scratch_store::ScratchStore;
use super::{CommitError, CommitResult, ConflictSource};
use crate::turn::{Commit, MergeSide};
use crate::workspace::apply::ApplyNote;
use crate::workspace::error::{CommitRefusal, Error, PathContext, Result};
use crate::workspace::git::path_diff::{FileMode, PathDiff};
use crate::workspace::git::{self, Git, TerminalAccess};
use crate::workspace::repo::Repo;
use crate::workspace::repo::diff::FileChange;

/// A commit that has its files and its message, and that hooks may still change.
#[derive(Clone, Debug)]
pub struct StagedCommit {
    /// Its files in the private repository.
    pub files: Commit,
    pub message: String,
    /// Its tree and its first parent, as the user's git stores them.
    pub(super) tree: String,
    pub(super) parent: Option<String>,
    /// The second parent of a merge commit.
    pub(super) merged: Option<String>,
}

impl StagedCommit {
    pub fn is_merge(&self) -> bool {
        self.merged.is_some()
    }
}

/// The commits of a plan that have been built so far. Nothing of the user's changes before
/// [`CommitWriter::finish`].
pub struct CommitWriter<'a> {
    pub(super) repo: &'a Repo,
    pub(super) plan: &'a CommitPlan,
    pub(super) store: ScratchStore,
    /// Git on the store, with the user's identity.
    as_user: Git,
    /// The id and the contents of each commit, oldest first.
    commits: Vec<(String, StagedCommit)>,
    /// The files that have been staged so far, without what hooks changed.
    planned: Commit,
}

impl<'a> CommitWriter<'a> {
    /// Begins the commits of `plan`. It fails if the user has no identity, or if the plan changes
    /// files that belong to another repository.
    pub fn new(repo: &'a Repo, plan: &'a CommitPlan) -> Result<Self> {
        let store = ScratchStore::new(repo)?;
        let as_user = store.as_user().ok_or(CommitRefusal::NoIdentity)?.clone();
        let planned = plan.before.clone();
        let writer = Self { repo, plan, store, as_user, commits: Vec::new(), planned };
        let changed = repo.changed_paths(&plan.before.0, &plan.after.0)?;
        let nested = writer.store.repositories_around(&writer.tip_or_empty_tree()?, &changed)?;
        if !nested.is_empty() {
            return Err(CommitRefusal::NestedRepositories(git::display_paths(nested)).into());
        }
        Ok(writer)
    }

    /// Whether the user signs their commits.
    pub fn signs(&self) -> Result<bool> {
        self.store.user.signs_commits()
    }

    /// The id and the contents of each commit so far, oldest first. Signing changes the ids.
    pub fn commits(&self) -> &[(String, StagedCommit)] {
        &self.commits
    }

    /// The files of the latest commit, in the private repository.
    pub fn files(&self) -> &Commit {
        self.commits.last().map_or(&self.plan.parent_files, |(_, commit)| &commit.files)
    }

    /// Stages one of the plan's merges. They must all be added before any other commit.
    ///
    /// A file that only the other side changed is taken from there as it is stored. So are
    /// submodules and runtime files, which the private repository doesn't know.
    pub fn stage_merge(&self, merge: &PlannedMerge) -> CommitResult<StagedCommit> {
        let Self { repo, store, .. } = self;
        let tip = self.tip_or_empty_tree()?;
        let common = merge.merge_base.clone().map_or_else(|| store.git.empty_tree(), Ok)?;
        let ours = PathDiff::between(&store.git, &common, &tip)?.into_iter();
        let ours: BTreeMap<_, _> = ours.map(|diff| (diff.path, diff.blob)).collect();
        let mut incoming = PathDiff::between(&store.git, &common, &merge.other)?;
        let unmergeable = incoming.iter().filter(|diff| {
            ours.get(&diff.path).is_some_and(|blob| *blob != diff.blob)
                && (diff.before == Some(FileMode::Submodule)
                    || diff.after == Some(FileMode::Submodule)
                    || repo.project.is_runtime_file(&diff.path))
        });
        let files = git::display_paths(unmergeable.map(|diff| &diff.path));
        if !files.is_empty() {
            return Err(CommitError::Conflict { with: ConflictSource::Commits, files });
        }
        let differing = repo.changed_paths(&merge.other_files.0, &merge.merged_files.0)?;
        incoming.retain(|diff| !ours.contains_key(&diff.path) && !differing.contains(&diff.path));
        let (_scratch, index) = repo.scratch_index(&store.git)?;
        index.read_tree(&tip)?;
        index.set_changes(&incoming)?;
        let start = index.write_tree_of_partial_clone()?;

        let mut rest = repo.changed_paths(&self.files().0, &merge.merged_files.0)?;
        for diff in &incoming {
            rest.remove(&diff.path);
        }
        let nested = store.repositories_around(&start, &rest)?;
        rest.retain(|path| !nested.iter().any(|folder| path.starts_with(folder)));
        Ok(StagedCommit {
            tree: store.convert(&start, &merge.merged_files.0, &rest)?,
            files: merge.merged_files.clone(),
            message: merge.message.clone(),
            parent: self.tip().map(str::to_owned),
            merged: Some(merge.other.clone()),
        })
    }

    /// Stages the plan's changes to these files, on top of what hooks have changed so far.
    pub fn stage(&mut self, changes: &[&FileChange], message: &str) -> Result<StagedCommit> {
        let repo = self.repo;
        let paths = changes.iter().flat_map(|change| &change.real_paths);
        let paths = paths.map(|path| git::path(path)).collect();
        let planned = repo.take_paths(&self.planned.0, &self.plan.after.0, &paths)?;
        let merge = repo.merge_into(&self.planned.0, &self.files().0, &planned)?;
        let tree = repo.resolve_conflicts(&merge, MergeSide::Theirs)?;
        self.planned = self.keep(&planned)?;
        self.stage_tree(&tree, message)
    }

    /// Returns `staged` with its changed files as they are in `edited`, a later state of the same
    /// worktree. It returns `None` if they are the same there.
    pub fn restage(&self, staged: &StagedCommit, edited: &Commit) -> Result<Option<StagedCommit>> {
        let repo = self.repo;
        let own = repo.changed_paths(&self.files().0, &staged.files.0)?;
        let paths = &own & &repo.changed_paths(&staged.files.0, &edited.0)?;
        if paths.is_empty() {
            return Ok(None);
        }
        let tree = repo.take_paths(&staged.files.0, &edited.0, &paths)?;
        self.stage_tree(&tree, &staged.message).map(Some)
    }

    /// Stages a commit with exactly the files of the private `tree`.
    pub(super) fn stage_tree(&self, tree: &str, message: &str) -> Result<StagedCommit> {
        let changed: BTreeSet<PathBuf> = self.repo.changed_paths(&self.files().0, tree)?;
        Ok(StagedCommit {
            tree: self.store.convert(&self.tip_or_empty_tree()?, tree, &changed)?,
            files: self.keep(tree)?,
            message: self.clean_message(message)?,
            parent: self.tip().map(str::to_owned),
            merged: None,
        })
    }

    /// Returns a message without surplus white space, as `git commit -m` stores it.
    pub fn clean_message(&self, message: &str) -> Result<String> {
        self.store.git.command(["stripspace"]).input(message.replace('\0', "")).text()
    }

    /// Whether a staged commit would change nothing, as the user's git compares files.
    pub fn is_empty(&self, staged: &StagedCommit) -> Result<bool> {
        let diffs = PathDiff::between(&self.store.git, &self.tip_or_empty_tree()?, &staged.tree)?;
        Ok(diffs.is_empty() && !staged.is_merge())
    }

    /// Makes the staged commit the latest one. It is not signed yet.
    pub fn add(&mut self, staged: StagedCommit) -> Result<()> {
        let id = self.write(&self.as_user, &staged, "--no-gpg-sign")?;
        self.commits.push((id, staged));
        Ok(())
    }

    /// Replaces every commit by a signed one.
    pub fn sign(&mut self, terminal: TerminalAccess) -> Result<()> {
        let git = self.as_user.clone().with_terminal(terminal);
        for (_, mut staged) in std::mem::take(&mut self.commits) {
            staged.parent = self.tip().map(str::to_owned);
            let id = self.write(&git, &staged, "--gpg-sign").map_err(|error| {
                let Error::Git { message, .. } = error else { return error };
                CommitRefusal::SigningFailed(message).into()
            })?;
            self.commits.push((id, staged));
        }
        Ok(())
    }

    /// Puts the commits on the branch. If that is checked out, the user's files and index get the
    /// changes too. After an error, all three are as they were.
    pub fn finish(&self) -> CommitResult<Vec<ApplyNote>> {
        let Self { repo, plan, store, .. } = self;
        let Some((tip, last)) = self.commits.last() else { return Ok(Vec::new()) };
        let record = CommitRecord {
            branch: plan.branch.clone(),
            is_own_branch: !plan.is_checked_out,
            tip: tip.clone(),
            commits: self.commits.iter().map(|(id, _)| id.clone()).collect(),
            is_pushed: false,
            base: plan.change.base.clone(),
            result: plan.change.result.clone(),
            before: plan.before.clone(),
            before_hooks: plan.after.clone(),
            after_hooks: last.files.clone(),
        };
        let merged = plan.merges.iter().map(|merge| merge.other.as_str());
        let known: Vec<_> = merged.chain(plan.parent.as_deref()).collect();
        let reason = format!("commit: {}", last.message.lines().next().unwrap_or_default());
        let move_branch = || {
            store.publish(&[tip], &known)?;
            repo.with_commit_record(&plan.change.run, record, || {
                store.user.move_branch(&plan.branch, plan.old_tip.as_deref(), tip, &reason)
            })
        };
        if plan.is_checked_out {
            return self.update_checkout(last, move_branch);
        }
        store.user.refuse_checked_out(&plan.branch)?;
        move_branch()?;
        // Ignored files are only in the run, so `discard` must still ask about them. Without this
        // note, it only asks when it needn't.
        if plan.ignored.is_empty() {
            let _ = repo.remember_branch(&plan.change.run, &plan.branch, &plan.change.result);
        }
        Ok(Vec::new())
    }

    fn write(&self, git: &Git, staged: &StagedCommit, signing: &str) -> Result<String> {
        // The message is in a file, because a signing program may need the standard input.
        let scratch = self.repo.scratch()?;
        let file = scratch.path().join("message");
        fs::write(&file, format!("{}\n", staged.message)).at(&file)?;
        let parents = staged.parent.iter().chain(&staged.merged).flat_map(|id| ["-p", id]);
        git.command(["commit-tree", signing, &staged.tree, "-F"]).args([file]).args(parents).text()
    }

    fn tip(&self) -> Option<&str> {
        self.commits.last().map(|(id, _)| id).or(self.plan.parent.as_ref()).map(String::as_str)
    }

    fn tip_or_empty_tree(&self) -> Result<String> {
        self.tip().map_or_else(|| self.store.git.empty_tree(), |tip| Ok(tip.to_owned()))
    }

    fn keep(&self, tree: &str) -> Result<Commit> {
        self.repo.keep_files(&self.plan.change.run, tree, self.files())
    }
}
