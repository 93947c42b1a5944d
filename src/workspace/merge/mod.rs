//! Merges commits and trees without a worktree.
//!
//! The `checkout` and `line_endings` modules add what a merge into the user's own files needs.
//! `rebase` moves a result onto a newer state of the project.

pub(super) mod checkout;
pub(super) mod line_endings;
mod overlap;
mod rebase;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};

use super::error::{Error, PathContext, Result};
use super::git::path_diff::FileMode;
use super::git::{self, Git};
use super::repo::Repo;
use crate::text;
use crate::turn::{Commit, MergeSide};

/// Git treats a file as binary if it finds a zero among this many bytes at its start.
const BINARY_PROBE_BYTES: usize = 8000;

/// The commit that a merge made, and whether it has conflicts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MergeOutcome {
    Clean(Commit),
    /// `files` conflict, and `commit` has conflict markers in those that are text. A binary file,
    /// or one that a side deleted, is listed but has no markers.
    Conflict {
        commit: Commit,
        files: Vec<String>,
    },
}

impl MergeOutcome {
    pub fn new(commit: Commit, conflicts: impl IntoIterator<Item = String>) -> Self {
        let sorted: BTreeSet<_> = conflicts.into_iter().collect();
        let files: Vec<_> = sorted.into_iter().collect();
        if files.is_empty() { Self::Clean(commit) } else { Self::Conflict { commit, files } }
    }

    /// The commit, and the files that conflict in it.
    pub fn into_parts(self) -> (Commit, Vec<String>) {
        match self {
            Self::Clean(commit) => (commit, Vec::new()),
            Self::Conflict { commit, files } => (commit, files),
        }
    }
}

/// One side's version of a conflicting path.
#[derive(Clone)]
struct ConflictVersion {
    mode: FileMode,
    blob: String,
}

/// The versions of a path in the merge base, on our side and on their side, in that order. A
/// version is `None` where the path doesn't exist.
type ConflictVersions = [Option<ConflictVersion>; 3];

/// The tree that `git merge-tree` made of two commits, with the details of its conflicts.
pub(super) struct TreeMerge {
    pub tree: String,
    conflicts: BTreeMap<PathBuf, ConflictVersions>,
    /// The ids of our commit and of theirs.
    sides: [String; 2],
}

impl TreeMerge {
    fn of(git: &Git, ours: &str, theirs: &str) -> Result<Self> {
        let call = git.command([
            "merge-tree",
            "--write-tree",
            "-z",
            "--no-messages",
            "--allow-unrelated-histories",
        ]);
        let (_, output) = call.args([ours, theirs]).yes_or_no()?;
        let mut fields = git::fields(&output);
        let tree = text::decode(fields.next().unwrap_or_default()).into_owned();
        let mut conflicts = BTreeMap::<_, ConflictVersions>::new();
        for (path, stage, version) in fields.filter_map(parse_stage) {
            conflicts.entry(path).or_default()[stage] = Some(version);
        }
        Ok(Self { tree, conflicts, sides: [ours.to_owned(), theirs.to_owned()] })
    }

    /// Makes the change from `base` to `theirs` in `ours`, however the three trees or commits are
    /// related.
    pub fn three_way(git: &Git, base: &str, ours: &str, theirs: &str) -> Result<Self> {
        // Git 2.39 can't be told the base, so it gets a history that implies it.
        let base = git.commit(base, &[], "base")?;
        Self::of(
            git,
            &git.commit(ours, &[&base], "ours")?,
            &git.commit(theirs, &[&base], "theirs")?,
        )
    }

    /// Returns the paths that conflict, for display.
    pub fn conflicts(&self) -> Vec<String> {
        git::display_paths(self.conflicting_paths())
    }

    pub fn conflicting_paths(&self) -> BTreeSet<PathBuf> {
        self.conflicts.keys().map(|path| self.original_path(path)).collect()
    }

    /// Returns the original path of a conflict. Where a file conflicts with a folder or a symlink,
    /// git moves it to `path~commit`.
    fn original_path(&self, path: &Path) -> PathBuf {
        let bytes = path.as_os_str().as_bytes();
        git::path(
            self.sides
                .iter()
                .find_map(|side| bytes.strip_suffix(side.as_bytes())?.strip_suffix(b"~"))
                .unwrap_or(bytes),
        )
    }
}

/// Reads `MODE BLOB STAGE\tPATH`.
fn parse_stage(entry: &[u8]) -> Option<(PathBuf, usize, ConflictVersion)> {
    let mut parts = entry.splitn(4, |&byte| byte == b' ' || byte == b'\t');
    let version = ConflictVersion {
        mode: FileMode::parse(parts.next()?)?,
        blob: text::decode(parts.next()?).into_owned(),
    };
    let stage = parts
        .next()
        .and_then(|stage| [b"1", b"2", b"3"].iter().position(|known| *known == stage))?;
    Some((git::path(parts.next()?), stage, version))
}

impl Repo {
    /// Merges commits in order. With a `side`, every conflict is resolved: [`Side::Ours`] lets the
    /// earlier commit win.
    ///
    /// A commit that another one descends from is skipped. A single commit is returned without
    /// running git.
    pub fn merge(
        &self,
        commits: &[Commit],
        side: Option<MergeSide>,
        ref_prefix: &str,
    ) -> Result<MergeOutcome> {
        if commits.iter().all(|commit| Some(commit) == commits.first()) {
            return self.merge_without_ref(commits, side);
        }
        let _objects_lock = self.lock_objects()?;
        let (commit, files) = self.merge_without_ref(commits, side)?.into_parts();
        self.pin(&commit, ref_prefix)?;
        Ok(MergeOutcome::new(commit, files))
    }

    /// Like [`Repo::merge`], but no ref points to the new commit. The caller must
    /// [pin](Repo::pin) it in order to keep it.
    pub fn merge_without_ref(
        &self,
        commits: &[Commit],
        side: Option<MergeSide>,
    ) -> Result<MergeOutcome> {
        let Some(first) = commits.first() else {
            return Err(Error::Refused("there are no commits to merge".to_owned()));
        };
        if commits.iter().all(|commit| commit == first) {
            return Ok(MergeOutcome::Clean(first.clone()));
        }
        let _objects_lock = self.lock_objects()?;
        let ids = commits.iter().map(|commit| commit.0.as_str());
        let tips = self.git.command(["merge-base", "--independent"]).args(ids.clone()).text()?;
        let mut tips: BTreeSet<_> = tips.lines().collect();
        let mut tips = ids.filter(|id| tips.remove(id));
        let mut merged = tips.next().unwrap_or(&first.0).to_owned();
        let mut files = BTreeSet::new();
        for tip in tips {
            let merge = TreeMerge::of(&self.git, &merged, tip)?;
            let tree = if let Some(side) = side {
                self.resolve_conflicts(&merge, side)?
            } else {
                files.extend(git::display_paths(merge.conflicts.keys()));
                merge.tree
            };
            merged = self.git.commit(&tree, &[&merged, tip], "Merge parallel steps")?;
        }
        Ok(MergeOutcome::new(Commit(merged), files))
    }

    /// Commits the change from `before` to `after` on top of `onto`, without the rest of their
    /// history.
    pub fn cherry_pick(
        &self,
        onto: &Commit,
        before: &Commit,
        after: &Commit,
        side: Option<MergeSide>,
        ref_prefix: &str,
    ) -> Result<MergeOutcome> {
        let _objects_lock = self.lock_objects()?;
        let merge = TreeMerge::three_way(&self.git, &before.0, &onto.0, &after.0)?;
        self.commit_merge(merge, side, &[&onto.0], "operator: edits by hand", ref_prefix)
    }

    /// Commits a merged tree. With a `side`, its conflicts are resolved first.
    fn commit_merge(
        &self,
        merge: TreeMerge,
        side: Option<MergeSide>,
        parents: &[&str],
        message: &str,
        ref_prefix: &str,
    ) -> Result<MergeOutcome> {
        let (tree, files) = match side {
            Some(side) => (self.resolve_conflicts(&merge, side)?, Vec::new()),
            None => (merge.tree, git::display_paths(merge.conflicts.keys())),
        };
        Ok(MergeOutcome::new(self.commit(&tree, parents, message, ref_prefix)?, files))
    }

    /// Returns the paths in `files` that still hold conflict markers in `commit`.
    pub fn files_with_markers(&self, commit: &Commit, files: &[String]) -> Result<Vec<String>> {
        let prefix = format!("{commit}:");
        let mut marked = Vec::new();
        for files in files.chunks(git::PATHS_PER_COMMAND) {
            let grep = self.git.command([
                "grep",
                "-l",
                "-z",
                "-I",
                "-E",
                "^(<{7,8}|>{7,8}) ",
                &commit.0,
                "--",
            ]);
            let (_, found) = grep.args(files.iter().map(git::literal)).yes_or_no()?;
            marked.extend(git::display_paths(
                git::fields(&found)
                    .filter_map(|hit| hit.strip_prefix(prefix.as_bytes()))
                    .map(git::path),
            ));
        }
        Ok(marked)
    }

    /// Returns the paths in `files` whose conflict has no markers, and that are the same in `after`
    /// as in the merge commit `conflicted`. Such a file is binary or was deleted by one side, so
    /// nothing in it shows that anyone has resolved the conflict.
    pub fn untouched_conflicts(
        &self,
        conflicted: &Commit,
        after: &Commit,
        files: &[String],
    ) -> Result<Vec<String>> {
        let marked = self.files_with_markers(conflicted, files)?;
        let touched = self.changed_files(&conflicted.0, &after.0)?;
        let is_untouched = |file: &&String| !marked.contains(file) && !touched.contains(file);
        Ok(files.iter().filter(is_untouched).cloned().collect())
    }

    /// Returns the merged tree, with every conflict resolved in favour of `side`.
    pub(super) fn resolve_conflicts(&self, merge: &TreeMerge, side: MergeSide) -> Result<String> {
        if merge.conflicts.is_empty() {
            return Ok(merge.tree.clone());
        }
        let (scratch, index) = self.scratch_index(&self.git)?;
        let mut winners = Vec::new();
        for (path, versions) in &merge.conflicts {
            let path = merge.original_path(path);
            let [base, ours, theirs] = versions.clone();
            let ours = ours
                .map(|version| self.without_markers(version, &merge.sides[0], &path))
                .transpose()?;
            let theirs = theirs
                .map(|version| self.without_markers(version, &merge.sides[1], &path))
                .transpose()?;
            let (winner, loser) =
                if side == MergeSide::Ours { (ours, theirs) } else { (theirs, ours) };
            match (winner, loser) {
                (Some(winner), Some(loser)) => {
                    winners.push((path, self.merge_file(base, winner, loser, scratch.path())?))
                }
                (Some(winner), None) => winners.push((path, winner)),
                (None, _) => {}
            }
        }
        index.read_tree(&merge.tree)?;
        index.remove(&merge.conflicts.keys().collect::<Vec<_>>())?;
        index.set_entries(
            winners
                .iter()
                .map(|(path, version)| (path.as_path(), Some(version.mode), version.blob.as_str())),
        )?;
        index.write_tree()
    }

    /// Returns a side's version without conflict markers. Where renames collide, git offers a
    /// version that is already merged and may have markers, so the file is read from the side's
    /// commit instead.
    fn without_markers(
        &self,
        version: ConflictVersion,
        side: &str,
        path: &Path,
    ) -> Result<ConflictVersion> {
        if !text::decode(&self.blob(&version)?).contains(side) {
            return Ok(version);
        }
        let own = self
            .git
            .command(["ls-tree", "--object-only", side, "--"])
            .args([git::literal(path)])
            .text()?;
        Ok(if own.is_empty() { version } else { ConflictVersion { blob: own, ..version } })
    }

    /// Returns the winner's version of a file, with those of the loser's changes that don't
    /// conflict.
    fn merge_file(
        &self,
        base: Option<ConflictVersion>,
        winner: ConflictVersion,
        loser: ConflictVersion,
        scratch: &Path,
    ) -> Result<ConflictVersion> {
        let Some(base) = base
            .filter(|base| [base, &winner, &loser].iter().all(|version| version.mode.is_regular()))
        else {
            return Ok(winner);
        };
        let mode = if winner.mode == base.mode { loser.mode } else { winner.mode };
        let files = ["winner", "base", "loser"].map(|name| scratch.join(name));
        for (file, version) in files.iter().zip([&winner, &base, &loser]) {
            let contents = self.blob(version)?;
            if contents.iter().take(BINARY_PROBE_BYTES).any(|&byte| byte == 0) {
                return Ok(ConflictVersion { mode, blob: winner.blob.clone() });
            }
            fs::write(file, contents).at(file)?;
        }
        let blended = self.git.command(["merge-file", "--stdout", "--ours"]).args(files).bytes()?;
        Ok(ConflictVersion {
            mode,
            blob: self.git.command(["hash-object", "-w", "--stdin"]).input(blended).text()?,
        })
    }

    fn blob(&self, version: &ConflictVersion) -> Result<Vec<u8>> {
        self.git.command(["cat-file", "blob", &version.blob]).bytes()
    }
}
