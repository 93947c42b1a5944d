//! Moves a run's result onto a newer state of the project.
//!
//! The new base is a commit without parents, like any snapshot. The moved result has it among its
//! first parents, which is how [`Repo::origin`] finds it. Its second parent is the old result, so
//! each line is still traced to the step that wrote it.

use super::{MergeOutcome, TreeMerge};
use crate::turn::{Commit, MergeSide, RebaseTarget};
use crate::workspace::apply::history::ApplyRecord;
use crate::workspace::error::{Error, Result, format_file_list};
use crate::workspace::git;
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
        let (files, withheld) = self.withhold_secrets(&checkout.tree, Some(&applied.tree))?;
        if !withheld.is_empty() {
            let merge = self.merge_into(&applied.tree, &checkout.tree, &result.0)?;
            let files = git::display_paths(&withheld & &merge.conflicting_paths());
            if !files.is_empty() {
                return Err(Error::Refused(format!(
                    "the run conflicts with your {}, which the host may not see. Move yours aside, \
                     apply the run, and merge the two by hand",
                    format_file_list(&files)
                )));
            }
        }
        let is_same =
            |one: &str, other: &str| self.changed_paths(one, other).map(|paths| paths.is_empty());
        let old_head = self.origin(base)?.head;
        if head == old_head && is_same(&applied.tree, &files)? {
            return Ok(None);
        }

        let message = "Uncommitted work when the run was rebased";
        if is_same(&base.0, &applied.tree)? {
            let snapshot = self.first_commit(&files, message, head, &ref_prefix)?;
            let merge_base = base.clone();
            return Ok(Some(RebaseTarget { base: snapshot.clone(), snapshot, merge_base }));
        }
        let tree = self.separate_applied(&files, base, &applied.tree, result, &ref_prefix)?;
        if head == old_head && is_same(&applied.tree, &tree.with_change)? {
            return Ok(None);
        }
        let new_base = self.first_commit(&tree.without_change, message, head, &ref_prefix)?;
        let message = "What was applied from the run";
        let snapshot = self.commit(&tree.with_change, &[&new_base.0], message, &ref_prefix)?;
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

    /// Separates the change from `base` to `applied` from the rest of the user's `files`, except
    /// where they have committed it. Uncommitted, it must stay the run's work, or a commit of the run
    /// would leave it out.
    ///
    /// The user's edits on or next to the applied lines can't be part of a base that lacks those
    /// lines, and must not become the run's work unnoticed. So they stay out, unless the run's newer
    /// `result` conflicts with them, which the rebase then resolves.
    fn separate_applied(
        &self,
        files: &str,
        base: &Commit,
        applied: &str,
        result: &Commit,
        ref_prefix: &str,
    ) -> Result<SeparatedFiles> {
        let head = self.snapshot_head(ref_prefix)?;
        let on_head = self.merge_into(&base.0, &head.0, applied)?;
        let lacking = &self.changed_paths(&head.0, &on_head.tree)? | &on_head.conflicting_paths();
        let uncommitted = &lacking & &self.changed_paths(&head.0, files)?;
        let reversal = TreeMerge::three_way(&self.git, applied, files, &base.0)?;
        let reversed = self.resolve_conflicts(&reversal, MergeSide::Theirs)?;
        let without_change = self.take_paths(files, &reversed, &uncommitted)?;

        let to_resolve = self.merge_into(applied, files, &result.0)?.conflicting_paths();
        let edited = &(&reversal.conflicting_paths() & &uncommitted) - &to_resolve;
        let repeated = TreeMerge::three_way(&self.git, &base.0, &without_change, applied)?;
        let repeated = self.resolve_conflicts(&repeated, MergeSide::Theirs)?;
        Ok(SeparatedFiles {
            with_change: self.take_paths(files, &repeated, &edited)?,
            without_change,
        })
    }
}

/// The trees of the user's files with and without what they have applied from a run.
struct SeparatedFiles {
    with_change: String,
    without_change: String,
}
