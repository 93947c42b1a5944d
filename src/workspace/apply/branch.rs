//! Turns a run into a branch of the user's repository.
//!
//! Private commits hold raw bytes and the user's uncommitted work, and the user's commits must hold
//! neither. So the changed files go through the user's own git, with its line endings and filters,
//! and are merged onto the user's commit. All that happens in a scratch object store, and only the
//! finished commits are moved into the user's repository.

use std::collections::{BTreeMap, BTreeSet};

use crate::text;
use crate::turn::{Commit, MergeSide};
use crate::workspace::commit::scratch_store::ScratchStore;
use crate::workspace::disk;
use crate::workspace::error::{Error, Result};
use crate::workspace::git;
use crate::workspace::git::path_diff::PathDiff;
use crate::workspace::merge::TreeMerge;
use crate::workspace::repo::Repo;

/// How much of a list of files an error quotes.
const FILE_LIST_BYTES: usize = 1000;

const LAST_MESSAGE: &str = "Combine the steps";

/// The file that maps the tip of each branch that was made of a run to the tree of its result.
const BRANCHES: &str = "branches.json";

impl Repo {
    /// Creates a branch on the user's commit that `base` was taken on, and returns the number of
    /// commits that it adds.
    ///
    /// Each step is given as its start commit, its end commit and a message. A step that changes
    /// nothing gets no commit, and one that only makes sense on top of uncommitted work is folded
    /// into the next. The tip has exactly the changes of `result`.
    pub fn create_branch(
        &self,
        name: &str,
        base: &Commit,
        steps: &[(Commit, Commit, String)],
        result: &Commit,
    ) -> Result<usize> {
        if self.project.git().is_none() {
            return Err(refusal(&format!(
                "{} is not a git repository, so it can't have a branch",
                self.top().display()
            )));
        }
        let store = ScratchStore::new(self)?;
        let user = &store.user;
        user.require_valid_name(name)?;
        if user.tip_of(name).is_some() || user.head_branch().as_deref() == Some(name) {
            return Err(Error::Refused(format!(
                "there is a branch `{name}` already. Choose another name"
            )));
        }
        let head = self.origin(base)?.head;
        if let Some(head) = head.as_ref().filter(|head| user.require_commit(head).is_err()) {
            return Err(refusal(&format!(
                "the commit that the run began on, {head}, is no longer in the repository"
            )));
        }
        let git = store.as_user().unwrap_or(&store.git);
        let start = head.clone().map_or_else(|| git.empty_tree(), Ok)?;

        let trees = self.replay_steps(base, steps, result)?;
        let mut changed = BTreeSet::new();
        for (tree, _) in &trees {
            changed.extend(
                PathDiff::between(&self.git, &base.0, tree)?.into_iter().map(|diff| diff.path),
            );
        }
        let nested = store.repositories_around(&start, &changed)?;
        if !nested.is_empty() {
            return Err(refusal(&format!(
                "the run changed files in {}, a repository of its own",
                git::display_paths(nested).join(" and in ")
            )));
        }
        let translated_base = store.convert(&start, &base.0, &changed)?;

        let mut tip = head.clone();
        let mut count = 0;
        let mut pending_messages = Vec::new();
        let mut conflicts = Vec::new();
        for (tree, message) in trees {
            let merge = TreeMerge::three_way(
                git,
                &translated_base,
                &start,
                &store.convert(&start, &tree, &changed)?,
            )?;
            pending_messages.push(message);
            conflicts = merge.conflicts();
            if conflicts.is_empty() {
                if !PathDiff::between(git, tip.as_ref().unwrap_or(&start), &merge.tree)?.is_empty()
                {
                    tip = Some(git.commit(
                        &merge.tree,
                        tip.as_deref().as_slice(),
                        &pending_messages.join("\n\n"),
                    )?);
                    count += 1;
                }
                pending_messages.clear();
            }
        }
        if !conflicts.is_empty() {
            let files = conflicts.join(", ");
            let files = text::cut_middle(&files, FILE_LIST_BYTES);
            return Err(refusal(&format!(
                "the run builds on your uncommitted work in {files}, which a branch would leave out"
            )));
        }
        let Some(tip) = tip.filter(|_| count > 0) else {
            return Err(Error::Refused(
                "the run changed nothing that is committed, so there is no branch to make".into(),
            ));
        };
        store.publish(&[&tip], head.as_deref().as_slice())?;
        user.move_branch(name, None, &tip, "harness-tui apply --branch")?;
        Ok(count)
    }

    /// Notes that the branch `name` now holds the run's `result`.
    pub fn remember_branch(&self, run: &str, name: &str, result: &Commit) -> Result<()> {
        let _objects_lock = self.lock_objects()?;
        let record = self.record_path(run, BRANCHES);
        let mut branches: BTreeMap<String, String> = disk::load(&record)?;
        branches
            .insert(self.resolve_user_ref(&format!("refs/heads/{name}"))?, self.tree_of(result)?);
        disk::save(&record, &branches)
    }

    /// Whether a ref of the user's still leads to a branch that was made of exactly this result.
    pub fn is_on_a_branch(&self, run: &str, result: &Commit) -> Result<bool> {
        let Some(user_git) = self.project.git() else { return Ok(false) };
        let branches: BTreeMap<String, String> = disk::load(&self.record_path(run, BRANCHES))?;
        let tree = self.tree_of(result)?;
        Ok(branches.iter().filter(|(_, made_of)| **made_of == tree).any(|(tip, _)| {
            let refs =
                user_git.command(["for-each-ref", "--count=1", &format!("--contains={tip}")]);
            refs.text().is_ok_and(|found| !found.is_empty())
        }))
    }

    /// Replays the steps one after another, and returns the tree and the message of each. The last
    /// entry is the tree of `result`.
    fn replay_steps<'a>(
        &self,
        base: &Commit,
        steps: &'a [(Commit, Commit, String)],
        result: &Commit,
    ) -> Result<Vec<(String, &'a str)>> {
        let mut trees = Vec::new();
        let mut tree = base.0.clone();
        for (start, end, message) in steps.iter().filter(|(start, end, _)| start != end) {
            // A conflict here was resolved later in the run, so a later tree will correct this
            // guess.
            tree = self.resolve_conflicts(
                &TreeMerge::three_way(&self.git, &start.0, &tree, &end.0)?,
                MergeSide::Theirs,
            )?;
            trees.push((tree.clone(), message.as_str()));
        }
        trees.push((result.0.clone(), LAST_MESSAGE));
        Ok(trees)
    }
}

fn refusal(cause: &str) -> Error {
    Error::Refused(format!("{cause}. Apply without --branch, and commit the result yourself"))
}
