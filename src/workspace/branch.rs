//! Turns a run into a branch of the user's repository.
//!
//! Private commits hold raw bytes and the user's uncommitted work, and the user's commits must hold
//! neither. So the changed files go through the user's own git, with its line endings and filters,
//! and are merged onto the user's commit. All that happens in a scratch object store, and only the
//! finished commits are moved into the user's repository.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::delta::Delta;
use super::disk;
use super::error::{Error, Result};
use super::git::{self, Git};
use super::index::Index;
use super::merge::Merge;
use super::repo::Repo;
use super::snapshot::submodules;
use crate::text;
use crate::turn::{Commit, Side};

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
    pub fn branch(
        &self,
        name: &str,
        base: &Commit,
        steps: &[(Commit, Commit, String)],
        result: &Commit,
    ) -> Result<usize> {
        let users = self.project.git().ok_or_else(|| {
            refusal(&format!(
                "{} is not a git repository, so it can't have a branch",
                self.top().display()
            ))
        })?;
        let branch = new_branch(&users, name)?;
        let _writing = self.writing()?;
        let head = self.origin(base)?.head;
        if let Some(head) =
            head.as_ref().filter(|head| users.call(["cat-file", "-e", head]).run().is_err())
        {
            return Err(refusal(&format!(
                "the commit that the run began on, {head}, is no longer in the repository"
            )));
        }
        let scratch = self.scratch()?;
        let git = self.quarantine(&users, scratch.path())?;
        let start = head.clone().map_or_else(|| git.empty_tree(), Ok)?;

        let trees = self.line_up(base, steps, result)?;
        let mut changed = BTreeSet::new();
        for (tree, _) in &trees {
            changed.extend(
                Delta::between(&self.git, &base.0, tree)?.into_iter().map(|delta| delta.path),
            );
        }
        self.refuse_submodules(&git, &start, &changed)?;
        let translated_base = self.translate(&git, &start, &base.0, &changed)?;

        let mut tip = head.clone();
        let mut count = 0;
        let mut pending_messages = Vec::new();
        let mut conflicts = Vec::new();
        for (tree, message) in trees {
            let merge = Merge::three_way(
                &git,
                &translated_base,
                &start,
                &self.translate(&git, &start, &tree, &changed)?,
            )?;
            pending_messages.push(message);
            conflicts = merge.conflicts();
            if conflicts.is_empty() {
                if !Delta::between(&git, tip.as_ref().unwrap_or(&start), &merge.tree)?.is_empty() {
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
            let files = text::cut_middle(&files, 1000);
            return Err(refusal(&format!(
                "the run builds on your uncommitted work in {files}, which a branch would leave out"
            )));
        }
        let Some(tip) = tip.filter(|_| count > 0) else {
            return Err(Error::Refused(
                "the run changed nothing that is committed, so there is no branch to make".into(),
            ));
        };
        let wanted =
            format!("{tip}\n{}", head.map(|head| format!("^{head}\n")).unwrap_or_default());
        let pack = git
            .call(["pack-objects", "--revs", "--local", "--stdout", "--quiet"])
            .input(wanted)
            .bytes()?;
        users.call(["unpack-objects", "-q"]).input(pack).run()?;
        users.call(["update-ref", "-m", "harness-tui apply --branch", &branch, &tip, ""]).run()?;
        Ok(count)
    }

    /// Notes that the branch `name` now holds the run's `result`.
    pub fn remember_branch(&self, run: &str, name: &str, result: &Commit) -> Result<()> {
        let _writing = self.writing()?;
        let record = self.record(run, BRANCHES);
        let mut branches: BTreeMap<String, String> = disk::load(&record)?;
        branches.insert(self.users_commit(&format!("refs/heads/{name}"))?, self.tree_of(result)?);
        disk::save(&record, &branches)
    }

    /// Whether a ref of the user's still leads to a branch that was made of exactly this result.
    pub fn is_on_a_branch(&self, run: &str, result: &Commit) -> Result<bool> {
        let Some(users) = self.project.git() else { return Ok(false) };
        let branches: BTreeMap<String, String> = disk::load(&self.record(run, BRANCHES))?;
        let tree = self.tree_of(result)?;
        Ok(branches.iter().filter(|(_, made_of)| **made_of == tree).any(|(tip, _)| {
            let refs = users.call(["for-each-ref", "--count=1", &format!("--contains={tip}")]);
            refs.line().is_ok_and(|found| !found.is_empty())
        }))
    }

    /// Replays the steps one after another, and returns the tree and the message of each. The last
    /// entry is the tree of `result`.
    fn line_up<'a>(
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
            tree =
                self.settle(&Merge::three_way(&self.git, &start.0, &tree, &end.0)?, Side::Theirs)?;
            trees.push((tree.clone(), message.as_str()));
        }
        trees.push((result.0.clone(), LAST_MESSAGE));
        Ok(trees)
    }

    /// Returns the user's git, changed to write its objects under `scratch`. It commits with the
    /// user's identity if they have one.
    fn quarantine(&self, users: &Git, scratch: &Path) -> Result<Git> {
        let objects = scratch.join("objects");
        let theirs =
            users.call(["rev-parse", "--path-format=absolute", "--git-path", "objects"]).bytes()?;
        disk::replace(&objects.join("info/alternates"), &theirs)?;
        let git_dir = users.call(["rev-parse", "--absolute-git-dir"]).path()?;
        let git = users
            .clone()
            .with("GIT_DIR", git_dir)
            .with("GIT_OBJECT_DIRECTORY", objects)
            .set("core.fsync", "none");
        let git = git.set("user.useConfigOnly", "true");
        let has_identity = ["GIT_AUTHOR_IDENT", "GIT_COMMITTER_IDENT"]
            .iter()
            .all(|who| git.call(["var", who]).run().is_ok());
        Ok(if has_identity { git } else { git.with_our_identity() })
    }

    /// Returns the user's tree `start` with `paths` taken from the private `tree`, converted as the
    /// user's `git add` would store them.
    fn translate(
        &self,
        users: &Git,
        start: &str,
        tree: &str,
        paths: &BTreeSet<PathBuf>,
    ) -> Result<String> {
        let (scratch, ours) = self.scratch_index(&self.git)?;
        ours.read(tree)?;
        let all = ours.paths()?;
        ours.export(
            all.iter().filter(|path| paths.contains(*path) || path.ends_with(".gitattributes")),
        )?;

        let theirs = Index::new(users, scratch.path().join("theirs"), &ours.folder);
        theirs.read(start)?;
        theirs.remove(&paths.difference(&all).collect::<Vec<_>>())?;
        theirs.add(&paths.intersection(&all).collect::<Vec<_>>())?;
        // In a partial clone, git would otherwise fetch every blob to see that it exists.
        theirs.git.call(["write-tree", "--missing-ok"]).line()
    }

    fn refuse_submodules(&self, git: &Git, start: &str, changed: &BTreeSet<PathBuf>) -> Result<()> {
        let submodules: BTreeSet<_> =
            submodules(git, start)?.into_iter().map(|(path, _)| path).collect();
        let is_repository = |folder: &&Path| {
            submodules.contains(*folder) || self.top().join(folder).join(".git").exists()
        };
        let inside: BTreeSet<_> =
            changed.iter().filter_map(|path| disk::parents(path).find(is_repository)).collect();
        if inside.is_empty() {
            return Ok(());
        }
        Err(refusal(&format!(
            "the run changed files in {}, a repository of its own",
            git::names(inside).join(" and in ")
        )))
    }
}

/// Returns the full ref for a new branch. It fails if `name` is invalid or already taken.
fn new_branch(users: &Git, name: &str) -> Result<String> {
    let branch = format!("refs/heads/{name}");
    if name.starts_with('-')
        || name == "HEAD"
        || users.call(["check-ref-format", &branch]).run().is_err()
    {
        return Err(Error::Refused(format!(
            "git doesn't allow `{name}` as a branch name. Try one like `fix/login`"
        )));
    }
    // Before the first commit, the current branch has no ref yet.
    let is_current = users
        .call(["symbolic-ref", "--quiet", "HEAD"])
        .line()
        .is_ok_and(|current| current == branch);
    if is_current || users.call(["show-ref", "--quiet", "--verify", &branch]).answer()?.0 {
        return Err(Error::Refused(format!(
            "there is a branch `{name}` already. Choose another name"
        )));
    }
    Ok(branch)
}

fn refusal(cause: &str) -> Error {
    Error::Refused(format!("{cause}. Apply without --branch, and commit the result yourself"))
}
