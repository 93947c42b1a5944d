//! Works out the files that a commit of a run will have, and the merges that must come before it.
//!
//! The commit gets the change from the part of the run that the branch already has to the run's
//! result. Every merge here is of private trees, so the user's repository is only read.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::branches::UserRepository;
use super::record::CommitRecord;
use super::{CommitError, CommitResult, CommitTarget, ConflictSource};
use crate::turn::{Commit, MergeSide};
use crate::workspace::error::{CommitRefusal, Result};
use crate::workspace::git;
use crate::workspace::git::path_diff::PathDiff;
use crate::workspace::merge::TreeMerge;
use crate::workspace::repo::Repo;

/// The change that a run has made.
#[derive(Clone, Debug)]
pub struct RunChange {
    pub run: String,
    pub base: Commit,
    pub result: Commit,
    /// Whether the change was made in the user's files, which therefore have it already.
    pub is_in_place: bool,
}

/// What committing a run will add to a branch.
#[derive(Clone, Debug)]
pub struct CommitPlan {
    pub change: RunChange,
    pub branch: String,
    /// The merge commits that come first.
    pub merges: Vec<PlannedMerge>,
    /// The branch's files after those merges, and with the run's changes.
    pub before: Commit,
    pub after: Commit,
    /// The run's changed files that stay out, because git ignores them.
    pub ignored: Vec<String>,
    pub(super) is_checked_out: bool,
    /// The commit that the branch points to now, if it exists.
    pub(super) old_tip: Option<String>,
    /// The first parent of the first new commit, and its files.
    pub(super) parent: Option<String>,
    pub(super) parent_files: Commit,
}

/// A merge of one of the user's commits into the branch.
#[derive(Clone, Debug)]
pub struct PlannedMerge {
    /// The commit that is merged, and its files.
    pub(super) other: String,
    pub(super) other_files: Commit,
    pub(super) merge_base: Option<String>,
    pub(super) merged_files: Commit,
    pub(super) message: String,
}

/// The state of a plan while it is worked out.
struct Planner<'a> {
    repo: &'a Repo,
    user: UserRepository,
    change: &'a RunChange,
    records: Vec<CommitRecord>,
    /// The user's commit that the run's base was taken on.
    base_head: Option<String>,
    /// The commits that the new ones must descend from. None of them descends from another.
    tips: Vec<String>,
}

impl Repo {
    /// Works out what committing `change` to `target` will add. It changes nothing of the user's.
    pub fn plan_commit(
        &self,
        change: &RunChange,
        target: &CommitTarget,
    ) -> CommitResult<CommitPlan> {
        let _objects_lock = self.lock_objects()?;
        let mut planner = Planner {
            repo: self,
            user: self.user_repository()?,
            change,
            records: self.commit_records(&change.run)?,
            base_head: self.origin(&change.base)?.head,
            tips: Vec::new(),
        };
        let mut plan = planner.start(target)?;
        planner.add_changes(&mut plan)?;
        Ok(plan)
    }

    /// Pins a tree under the run, as a child of `parent`.
    pub(super) fn keep_files(&self, run: &str, tree: &str, parent: &Commit) -> Result<Commit> {
        let kept = self.commit_if_changed(tree, parent, "The files to commit", &ref_prefix(run));
        Ok(kept?.commit)
    }

    /// Returns the files of the user's commit on which the run's base was taken. If that commit has
    /// been pruned, it returns the base itself.
    pub fn committed_files_of_base(&self, change: &RunChange) -> Result<Commit> {
        match self.origin(&change.base)?.head {
            Some(head) if self.user_repository()?.require_commit(&head).is_err() => {
                Ok(change.base.clone())
            }
            head => self.files_of(&change.run, head.as_deref()),
        }
    }

    /// Returns the private commit with the files of one of the user's commits, or with no files.
    pub(super) fn files_of(&self, run: &str, commit: Option<&str>) -> Result<Commit> {
        match commit {
            Some(commit) => self.snapshot_ref(commit, &ref_prefix(run)),
            None => self.commit(&self.git.empty_tree()?, &[], "No files", &ref_prefix(run)),
        }
    }
}

impl Planner<'_> {
    /// Returns a plan that has the branch and its tips, and none of the run's changes yet.
    fn start(&mut self, target: &CommitTarget) -> CommitResult<CommitPlan> {
        let (branch, remote_tip) = match target {
            CommitTarget::CurrentBranch => (self.user.current_branch()?, None),
            CommitTarget::Branch { name, remote_tip } => {
                self.user.require_valid_name(name)?;
                self.user.refuse_checked_out(name)?;
                let remote_tip = remote_tip.as_ref().map(|tip| self.user.require_commit(tip));
                (name.clone(), remote_tip.transpose()?)
            }
        };
        let is_checked_out = *target == CommitTarget::CurrentBranch;
        let old_tip = self.user.tip_of(&branch);
        self.tips.extend(old_tip.clone());
        if let Some(remote) = remote_tip.filter(|tip| !self.user.is_in_history(tip, &self.tips)) {
            self.tips
                .retain(|local| !self.user.is_in_history(local, std::slice::from_ref(&remote)));
            self.tips.push(remote);
        }
        let is_own = |record: &CommitRecord| record.is_own_branch && record.branch == branch;
        let parent = match self.tips.first() {
            Some(_) if !is_checked_out && !self.records.iter().any(is_own) => {
                return Err(CommitRefusal::ForeignBranch(branch).into());
            }
            Some(tip) => Some(tip.clone()),
            None if is_checked_out => None,
            None => self.base_head.as_ref().map(|id| self.user.require_commit(id)).transpose()?,
        };
        let parent_files = self.files_of(parent.as_deref())?;
        let mut plan = CommitPlan {
            change: self.change.clone(),
            branch,
            merges: Vec::new(),
            before: parent_files.clone(),
            after: parent_files.clone(),
            ignored: Vec::new(),
            is_checked_out,
            old_tip,
            parent,
            parent_files,
        };
        if let [local, remote] = self.tips.as_slice() {
            let merge_base = self.user.merge_base(remote, std::slice::from_ref(local))?;
            let common = self.files_of(merge_base.as_deref())?;
            let other_files = self.files_of(Some(remote))?;
            let tree = clean(self.repo.merge_into(&common.0, &plan.before.0, &other_files.0)?)?;
            plan.before = self.keep(&tree, &plan.before)?;
            plan.merges.push(PlannedMerge {
                other: remote.clone(),
                other_files,
                merge_base,
                merged_files: plan.before.clone(),
                message: format!("Merge the remote's commits into {}", plan.branch),
            });
        }
        Ok(plan)
    }

    fn add_changes(&self, plan: &mut CommitPlan) -> CommitResult<()> {
        let RunChange { base, result, .. } = self.change;
        let (result, ignored) = self.without_ignored(base, result, &plan.before)?;
        plan.ignored = git::display_paths(ignored);
        let tree = match self.latest_record_on_branch(plan)? {
            None if !plan.is_checked_out && !self.tips.is_empty() => {
                return Err(CommitRefusal::ForeignBranch(plan.branch.clone()).into());
            }
            None => self.first_changes(plan, &result)?,
            Some(record) => self.later_changes(plan, record, &result)?,
        };
        plan.after = self.keep(&tree, &plan.before)?;
        Ok(())
    }

    /// Returns the branch's files with the changes of a run that has no commit there yet.
    fn first_changes(&self, plan: &CommitPlan, result: &str) -> CommitResult<String> {
        let applied = self.committed_by_hand(plan)?;
        let from = applied.as_ref().unwrap_or(&self.change.base.0);
        let merge = self.repo.merge_into(from, &plan.before.0, result)?;
        let conflicts = merge.conflicting_paths();
        if conflicts.is_empty() {
            return Ok(merge.tree);
        }
        let files = merge.conflicts();
        let head_files = self.repo.committed_files_of_base(self.change)?;
        if self.repo.changed_paths(&head_files.0, &plan.before.0)?.is_disjoint(&conflicts) {
            return Err(CommitError::BuildsOnUncommittedWork(files));
        }
        Err(CommitError::Conflict { with: ConflictSource::Commits, files })
    }

    /// Returns the branch's files with what the run has done since `record`. If the run has been
    /// rebased onto commits that the branch lacks, this adds their merge to the plan.
    fn later_changes(
        &self,
        plan: &mut CommitPlan,
        record: &CommitRecord,
        result: &str,
    ) -> CommitResult<String> {
        let base = &self.change.base;
        if record.base == *base {
            let (committed, _) = self.without_ignored(base, &record.result, &plan.before)?;
            let by_hand = self.committed_by_hand(plan)?;
            return match (self.merge_onto_branch(&committed, &plan.before, result), by_hand) {
                (Err(CommitError::Conflict { .. }), Some(newer)) => {
                    self.merge_onto_branch(&newer, &plan.before, result)
                }
                (merged, _) => merged,
            };
        }
        self.check_new_base(plan, record, result)?;
        let is_missing =
            |head: &&String| !plan.is_checked_out && !self.user.is_in_history(head, &self.tips);
        match self.base_head.as_ref().filter(is_missing) {
            Some(head) => self.merge_new_base(plan, record, head, result),
            None => {
                let committed = self.replay(record, self.base_head.as_ref(), base)?;
                let committed = self.repo.resolve_conflicts(&committed, MergeSide::Theirs)?;
                self.merge_onto_branch(&committed, &plan.before, result)
            }
        }
    }

    /// Refuses a base that has changed since `record` in a way that would put more than the run's
    /// work into the commit.
    fn check_new_base(
        &self,
        plan: &CommitPlan,
        record: &CommitRecord,
        result: &str,
    ) -> CommitResult<()> {
        // After a rewind past a rebase, the commit would take the project's newer changes out again.
        if let (Some(now), Some(then)) = (&self.base_head, self.repo.origin(&record.base)?.head)
            && *now != then
            && self.user.is_in_history(now, &[then])
        {
            return Err(CommitRefusal::OlderBase(plan.branch.clone()).into());
        }
        let committed = self.repo.committed_files_of_base(self.change)?;
        match self.repo.merge_into(&self.change.base.0, &committed.0, result)?.conflicts() {
            files if files.is_empty() => Ok(()),
            files => Err(CommitError::BuildsOnUncommittedWork(files)),
        }
    }

    /// Adds a merge of `head` to the plan, with its conflicts resolved as the run has resolved
    /// them. Returns the branch's files with that merge and with the run's newer work.
    fn merge_new_base(
        &self,
        plan: &mut CommitPlan,
        record: &CommitRecord,
        head: &str,
        result: &str,
    ) -> CommitResult<String> {
        let repo = self.repo;
        let other_files = self.files_of(Some(&self.user.require_commit(head)?))?;
        let rebased = repo.merge_into(&self.change.base.0, &other_files.0, result)?;
        let merge_base = self.user.merge_base(head, &self.tips)?;
        let common = self.files_of(merge_base.as_deref())?;
        let committed = self.replay(record, merge_base.as_ref(), &common)?;
        let committed = repo.resolve_conflicts(&committed, MergeSide::Theirs)?;
        let finished = self.merge_onto_branch(&committed, &plan.before, &rebased.tree)?;

        // The merge commit leaves out the run's newer work, except in the files that conflict.
        let plain = repo.merge_into(&common.0, &plan.before.0, &other_files.0)?;
        let resolved = repo.resolve_conflicts(&plain, MergeSide::Ours)?;
        let merged = repo.take_paths(&resolved, &finished, &plain.conflicting_paths())?;
        plan.before = self.keep(&merged, &plan.before)?;
        let name = self.user.git.command(["rev-parse", "--short", head]).text()?;
        plan.merges.push(PlannedMerge {
            other: head.to_owned(),
            other_files,
            merge_base,
            merged_files: plan.before.clone(),
            message: format!("Merge commit '{name}' into {}", plan.branch),
        });
        Ok(finished)
    }

    /// Makes the change that `record` committed in `files`, which are based on the user's commit
    /// `head`. If that commit has the change in its history, the files stay as they are.
    fn replay(
        &self,
        record: &CommitRecord,
        head: Option<&String>,
        files: &Commit,
    ) -> Result<TreeMerge> {
        let history = head.map(std::slice::from_ref).unwrap_or_default();
        let committed = if self.user.is_in_history(&record.tip, history) {
            record.base.0.clone()
        } else {
            self.without_ignored(&record.base, &record.result, &record.before)?.0
        };
        self.repo.merge_into(&record.base.0, &files.0, &committed)
    }

    /// Makes the change from `from` to `to` in the files of a branch that has earlier commits of
    /// the run.
    ///
    /// The run never saw what hooks changed in those commits. Where that causes a conflict, the
    /// hooks' changes are taken out first, since the hooks will make them again.
    fn merge_onto_branch(&self, from: &str, files: &Commit, to: &str) -> CommitResult<String> {
        let repo = self.repo;
        let merge = repo.merge_into(from, &files.0, to)?;
        let conflicts = merge.conflicting_paths();
        if conflicts.is_empty() {
            return Ok(merge.tree);
        }
        let mut tree = files.0.clone();
        for CommitRecord { before_hooks, after_hooks, .. } in self.records.iter().rev() {
            let reverted = repo.merge_into(&after_hooks.0, &tree, &before_hooks.0)?;
            let reverted = repo.resolve_conflicts(&reverted, MergeSide::Ours)?;
            tree = repo.take_paths(&tree, &reverted, &conflicts)?;
        }
        clean(repo.merge_into(from, &tree, to)?)
    }

    /// Finds the latest record whose commit is on the branch, as it is or amended, rebased or
    /// squashed.
    ///
    /// On the current branch, a commit that was reverted doesn't count, so its changes come back as
    /// they do with `apply`. On the run's own branch, a reviewer's revert must stay, and so
    /// must whatever was dropped from a pushed commit or amended in the latest.
    fn latest_record_on_branch(&self, plan: &CommitPlan) -> Result<Option<&CommitRecord>> {
        if self.tips.is_empty() {
            return Ok(None);
        }
        let is_own_branch = self.is_still_own_branch(plan)?;
        let is_own = |record: &&CommitRecord| is_own_branch && record.branch == plan.branch;
        for record in self.records.iter().rev() {
            let (before, after) = (&record.before.0, &record.after_hooks.0);
            let is_on_branch = if self.user.is_in_history(&record.tip, &self.tips) {
                !(plan.is_checked_out && self.has_change(&plan.before, after, before)?)
            } else {
                self.has_change(&plan.before, before, after)?
            };
            if is_on_branch || (record.is_pushed && is_own(&record)) {
                return Ok(Some(record));
            }
        }
        Ok(self.records.iter().rfind(is_own))
    }

    /// Whether the branch has the run's first commit on it, even in part. If not, it only shares the
    /// name of a branch that the run once made.
    fn is_still_own_branch(&self, plan: &CommitPlan) -> Result<bool> {
        let first = self.records.iter().find(|record| record.branch == plan.branch);
        let Some(record) = first.filter(|_| !plan.is_checked_out) else { return Ok(false) };
        let (before, after) = (&record.before.0, &record.after_hooks.0);
        let merge = self.repo.merge_into(before, &plan.before.0, after)?;
        let missing =
            &self.repo.changed_paths(&plan.before.0, &merge.tree)? - &merge.conflicting_paths();
        Ok(!self.repo.changed_paths(before, after)?.is_subset(&missing))
    }

    /// Finds the latest part of the run's work that was applied, and that the branch has.
    fn committed_by_hand(&self, plan: &CommitPlan) -> Result<Option<String>> {
        let RunChange { run, base, result, .. } = self.change;
        for apply in self.repo.earlier_applies(run, base, result)?.into_iter().rev() {
            let applied = apply.shared.unwrap_or(apply.result);
            let (applied, _) = self.without_ignored(base, &applied, &plan.before)?;
            if self.has_change(&plan.before, &base.0, &applied)? {
                return Ok(Some(applied));
            }
        }
        Ok(None)
    }

    /// Whether `from` and `to` differ, and `files` have all of that change.
    fn has_change(&self, files: &Commit, from: &str, to: &str) -> Result<bool> {
        let merge = self.repo.merge_into(from, &files.0, to)?;
        Ok(merge.conflicts().is_empty()
            && self.repo.changed_paths(&files.0, &merge.tree)?.is_empty()
            && !self.repo.changed_paths(from, to)?.is_empty())
    }

    /// Returns `result` without its changes to the files that git ignores and `tracked` lacks, and
    /// the paths of those files. `git add` would leave them out, and they may hold secrets.
    fn without_ignored(
        &self,
        base: &Commit,
        result: &Commit,
        tracked: &Commit,
    ) -> Result<(String, BTreeSet<PathBuf>)> {
        let repo = self.repo;
        let mut written = PathDiff::between(&repo.git, &base.0, &result.0)?;
        written.retain(|diff| diff.after.is_some());
        let mut ignored = repo.ignored_by(&result.0, written.iter().map(|diff| &diff.path))?;
        if !ignored.is_empty() {
            let tracked = repo.entries(&tracked.0)?;
            ignored.retain(|path| !tracked.contains_key(path));
        }
        Ok((repo.take_paths(&result.0, &base.0, &ignored)?, ignored))
    }

    fn files_of(&self, commit: Option<&str>) -> Result<Commit> {
        self.repo.files_of(&self.change.run, commit)
    }

    fn keep(&self, tree: &str, parent: &Commit) -> Result<Commit> {
        self.repo.keep_files(&self.change.run, tree, parent)
    }
}

/// Returns the tree of a merge onto a branch, unless it conflicts.
fn clean(merge: TreeMerge) -> CommitResult<String> {
    match merge.conflicts() {
        files if files.is_empty() => Ok(merge.tree),
        files => Err(CommitError::Conflict { with: ConflictSource::Commits, files }),
    }
}

fn ref_prefix(run: &str) -> String {
    format!("{run}/commit")
}
