//! Moves a run's result onto a newer state of the project.
//!
//! The new base is a commit without parents, like any snapshot. The moved result has it among its
//! first parents, which is how [`Repo::origin`] finds it. Its second parent is the old result, so
//! each line is still traced to the step that wrote it.

use super::{MergeOutcome, TreeMerge};
use crate::turn::{Commit, MergeSide, RebaseTarget};
use crate::workspace::apply::history::ApplyRecord;
use crate::workspace::error::Result;
use crate::workspace::repo::Repo;

impl Repo {
    /// Takes a snapshot of the project to move `result` onto. Returns `None` if the project has
    /// changed only by what was applied from the run.
    pub fn rebase_target(
        &self,
        run: &str,
        base: &Commit,
        result: &Commit,
    ) -> Result<Option<RebaseTarget>> {
        let ref_prefix = format!("{run}/rebase");
        let _objects_lock = self.lock_objects()?;
        let project_lock = self.lock_project()?;
        let head = self.project.head();
        let (checkout, applied) = self.merge_base(run, base, result)?;
        drop(project_lock);
        checkout.require_readable()?;
        let is_same =
            |one: &str, other: &str| self.changed_paths(one, other).map(|paths| paths.is_empty());
        if head == self.origin(base)?.head && is_same(&applied.tree, &checkout.tree)? {
            return Ok(None);
        }

        let message = "Uncommitted work when the run was rebased";
        if is_same(&base.0, &applied.tree)? {
            let snapshot = self.first_commit(&checkout.tree, message, head, &ref_prefix)?;
            let merge_base = base.clone();
            return Ok(Some(RebaseTarget { base: snapshot.clone(), snapshot, merge_base }));
        }
        let tree = self.without_uncommitted(&checkout.tree, base, &applied.tree, &ref_prefix)?;
        let new_base = self.first_commit(&tree, message, head, &ref_prefix)?;
        let message = "What was applied from the run";
        let snapshot = self.commit(&checkout.tree, &[&new_base.0], message, &ref_prefix)?;
        let merge_base = self.commit(&applied.tree, &[], message, &ref_prefix)?;
        // The next apply has to know that the user's files already hold this much of the result.
        let _project_lock = self.lock_project()?;
        let mut history = self.apply_history(run)?;
        history.push(ApplyRecord::already_present(&snapshot));
        self.save_apply_history(run, &history)?;
        Ok(Some(RebaseTarget { snapshot, base: new_base, merge_base }))
    }

    /// Like [`Repo::rebase_target`], for a branch, tag or commit in the user's repository.
    pub fn rebase_target_at(
        &self,
        run: &str,
        base: &Commit,
        user_ref: &str,
    ) -> Result<Option<RebaseTarget>> {
        let snapshot = self.snapshot_ref(user_ref, &format!("{run}/rebase"))?;
        let is_there = self.origin(&snapshot)?.head == self.origin(base)?.head
            && self.changed_paths(&base.0, &snapshot.0)?.is_empty();
        let merge_base = base.clone();
        Ok((!is_there).then(|| RebaseTarget { base: snapshot.clone(), snapshot, merge_base }))
    }

    /// Merges `result` into the target's snapshot. The project is "ours", as in a rebase by git.
    pub fn rebase(
        &self,
        result: &Commit,
        target: &RebaseTarget,
        side: Option<MergeSide>,
        ref_prefix: &str,
    ) -> Result<MergeOutcome> {
        let _objects_lock = self.lock_objects()?;
        let RebaseTarget { snapshot, merge_base, .. } = target;
        let merge = self.merge_into(&merge_base.0, &snapshot.0, &result.0)?;
        let message = "Catch up with the project";
        self.commit_merge(merge, side, &[&snapshot.0, &result.0], message, ref_prefix)
    }

    /// Returns the user's `files` without the change from `base` to `applied`, except where they
    /// have committed it. Uncommitted, it must stay the run's work, or a commit of the run would
    /// leave it out. The user's edits to the applied lines count as the run's work too.
    fn without_uncommitted(
        &self,
        files: &str,
        base: &Commit,
        applied: &str,
        ref_prefix: &str,
    ) -> Result<String> {
        let head = self.snapshot_head(ref_prefix)?;
        let with_change = self.merge_into(&base.0, &head.0, applied)?;
        let lacking =
            &self.changed_paths(&head.0, &with_change.tree)? | &with_change.conflicting_paths();
        let uncommitted = &lacking & &self.changed_paths(&head.0, files)?;
        let reversal = TreeMerge::three_way(&self.git, applied, files, &base.0)?;
        let reversed = self.entries(&self.resolve_conflicts(&reversal, MergeSide::Theirs)?)?;
        let edits = uncommitted.into_iter().map(|path| {
            let entry = reversed.get(&path).cloned();
            (path, entry)
        });
        self.edit_tree(files, &edits.collect())
    }
}
