//! Reads and edits trees of the private repository, file by file, without a worktree.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use super::Repo;
use crate::text;
use crate::turn::Commit;
use crate::workspace::error::{PathContext, Result};
use crate::workspace::git::path_diff::FileMode;
use crate::workspace::git::{self, Git};

/// Git's default for `merge.renameLimit`, so that a diff finds the same renames as a merge.
const RENAME_LIMIT: &str = "-l7000";

/// One version of a file or symlink.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TreeEntry {
    pub mode: FileMode,
    pub blob: String,
}

/// New versions for some paths of a tree. `None` removes the path.
pub type TreeEdits = BTreeMap<PathBuf, Option<TreeEntry>>;

/// An entry, and the path at which a tree has it.
#[derive(Clone, Debug)]
pub struct TreeFile {
    pub path: PathBuf,
    pub entry: TreeEntry,
}

/// What happened to one file between two trees. Unlike a `PathDiff`, it follows a rename.
#[derive(Clone, Debug)]
pub struct FileDiff {
    pub old: Option<TreeFile>,
    pub new: Option<TreeFile>,
}

impl FileDiff {
    pub fn between(git: &Git, from: &str, to: &str) -> Result<Vec<Self>> {
        let diff = ["diff-tree", "-r", "-z", "--find-renames", RENAME_LIMIT, from, to, "--"];
        let raw = git.command(diff).bytes()?;
        let mut fields = git::fields(&raw);
        let diffs = std::iter::from_fn(|| {
            let header = text::decode(fields.next()?.strip_prefix(b":")?);
            let [old_mode, new_mode, old_blob, new_blob, status] =
                header.split(' ').collect::<Vec<_>>().try_into().ok()?;
            let old_path = fields.next()?;
            let new_path = if status.starts_with('R') { fields.next()? } else { old_path };
            let file = |path, mode: &str, blob: &str| {
                let entry =
                    TreeEntry { mode: FileMode::parse(mode.as_bytes())?, blob: blob.to_owned() };
                Some(TreeFile { path: git::path(path), entry })
            };
            Some(Self {
                old: file(old_path, old_mode, old_blob),
                new: file(new_path, new_mode, new_blob),
            })
        });
        Ok(diffs.collect())
    }

    /// The file's path before and after, where it has one.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.old.iter().chain(&self.new).map(|file| file.path.as_path())
    }

    /// The edits that make this change in a tree.
    pub fn edits(&self) -> impl Iterator<Item = (PathBuf, Option<TreeEntry>)> {
        let removal = self.old.iter().map(|file| (file.path.clone(), None));
        removal.chain(self.new.iter().map(|file| (file.path.clone(), Some(file.entry.clone()))))
    }
}

/// The user's changes since a merge base, indexed to find their version of a file that a run
/// changed.
pub struct UserChanges {
    by_old_path: BTreeMap<PathBuf, TreeFile>,
    by_new_path: BTreeMap<PathBuf, TreeFile>,
}

impl UserChanges {
    pub fn between(git: &Git, base: &str, ours: &str) -> Result<Self> {
        let mut by_old_path = BTreeMap::new();
        let mut by_new_path = BTreeMap::new();
        for FileDiff { old, new } in FileDiff::between(git, base, ours)? {
            let Some(new) = new else { continue };
            by_old_path.extend(old.map(|old| (old.path, new.clone())));
            by_new_path.insert(new.path.clone(), new);
        }
        Ok(Self { by_old_path, by_new_path })
    }

    /// The user's version of the file, unless they deleted it or left it as it is in the base.
    pub fn version_of(&self, diff: &FileDiff) -> Option<&TreeFile> {
        let followed = diff.old.as_ref().and_then(|old| self.by_old_path.get(&old.path));
        followed.or_else(|| self.by_new_path.get(&diff.new.as_ref()?.path))
    }
}

impl Repo {
    /// The start of a shell command with which the operator can run git on the private repository.
    pub fn git_command(&self) -> String {
        let git_dir = self.dir.join("git").display().to_string();
        format!("git --git-dir {}", shlex::try_quote(&git_dir).unwrap_or_default())
    }

    /// Every file and symlink in a tree or commit.
    pub(in crate::workspace) fn entries(&self, tree: &str) -> Result<BTreeMap<PathBuf, TreeEntry>> {
        let empty = self.git.empty_tree()?;
        let added = FileDiff::between(&self.git, &empty, tree)?.into_iter();
        Ok(added.filter_map(|diff| diff.new).map(|file| (file.path, file.entry)).collect())
    }

    /// The file or symlink that a commit has at `path`, if it has one.
    pub(in crate::workspace) fn entry(
        &self,
        commit: &Commit,
        path: &Path,
    ) -> Result<Option<TreeEntry>> {
        let list = self.git.command(["ls-tree", "-z", &commit.0, "--"]);
        let listed = list.args([git::literal(path)]).text()?;
        let parse = || {
            let (header, _) = listed.split_once('\t')?;
            let [mode, _, blob] = header.split(' ').collect::<Vec<_>>().try_into().ok()?;
            Some(TreeEntry { mode: FileMode::parse(mode.as_bytes())?, blob: blob.to_owned() })
        };
        Ok(parse())
    }

    /// Whether a commit has a file at `path` that is not a symlink.
    pub fn has_regular_file(&self, commit: &Commit, path: &Path) -> Result<bool> {
        Ok(self.entry(commit, path)?.is_some_and(|entry| entry.mode.is_regular()))
    }

    /// The paths on which two trees or commits differ.
    pub(in crate::workspace) fn changed_paths(
        &self,
        from: &str,
        to: &str,
    ) -> Result<BTreeSet<PathBuf>> {
        let diff = ["diff-tree", "-r", "-z", "--name-only", "--no-renames", from, to, "--"];
        self.git.command(diff).paths().map(BTreeSet::from_iter)
    }

    /// Makes `edits` in a tree or commit. A new entry replaces a file or folder that is in its way.
    ///
    /// With no edits, `tree` itself is returned.
    pub(in crate::workspace) fn edit_tree(&self, tree: &str, edits: &TreeEdits) -> Result<String> {
        if edits.is_empty() {
            return Ok(tree.to_owned());
        }
        let (_scratch, index) = self.scratch_index(&self.git)?;
        index.read_tree(tree)?;
        let removed = edits.iter().filter(|(_, entry)| entry.is_none());
        index.remove(&removed.map(|(path, _)| path).collect::<Vec<_>>())?;
        index.set_entries(edits.iter().filter_map(|(path, entry)| {
            entry.as_ref().map(|entry| (path.as_path(), Some(entry.mode), entry.blob.as_str()))
        }))?;
        index.write_tree()
    }

    /// Returns `tree` with these paths as they are in `source`. A path that `source` lacks is
    /// removed.
    pub(in crate::workspace) fn take_paths(
        &self,
        tree: &str,
        source: &str,
        paths: &BTreeSet<PathBuf>,
    ) -> Result<String> {
        if paths.is_empty() {
            return Ok(tree.to_owned());
        }
        let entries = self.entries(source)?;
        let edits = paths.iter().map(|path| (path.clone(), entries.get(path).cloned()));
        self.edit_tree(tree, &edits.collect())
    }

    /// Those of `paths` that the user's ignore rules, or those in `tree`, cover.
    pub(in crate::workspace) fn ignored_by(
        &self,
        tree: &str,
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> Result<BTreeSet<PathBuf>> {
        let (_scratch, index) = self.scratch_index(&self.git)?;
        index.read_tree(tree)?;
        index.export(index.paths()?.iter().filter(|path| path.ends_with(".gitignore")))?;
        // With `./` before it, a name that starts with a colon isn't read as a pathspec.
        let paths = paths.into_iter().map(|path| Path::new(".").join(path));
        let check = index.git.command(["check-ignore", "--no-index", "-z", "--stdin"]);
        let (_, ignored) = check.input_paths(paths).yes_or_no()?;
        Ok(git::fields(&ignored)
            .filter_map(|path| path.strip_prefix(b"./"))
            .map(git::path)
            .collect())
    }

    /// The contents of these blobs, in order, read with one git process.
    pub(in crate::workspace) fn read_blobs(&self, blobs: &[&str]) -> Result<Vec<Vec<u8>>> {
        if blobs.is_empty() {
            return Ok(Vec::new());
        }
        let ids: String = blobs.iter().map(|blob| format!("{blob}\n")).collect();
        let output = self.git.command(["cat-file", "--batch=%(objectsize)"]).input(ids).bytes()?;
        let mut rest = output.as_slice();
        let mut next = || {
            let (size, body) = rest.split_at(rest.iter().position(|&byte| byte == b'\n')?);
            let (contents, after) = body[1..].split_at_checked(text::decode(size).parse().ok()?)?;
            rest = after.get(1..)?;
            Some(contents.to_vec())
        };
        let missing = |blob| std::io::Error::other(format!("the object {blob} is missing"));
        blobs.iter().map(|blob| next().ok_or_else(|| missing(blob)).at(&self.dir)).collect()
    }

    /// Stores these contents with one git process, and returns their blob ids in order.
    pub(in crate::workspace) fn write_blobs(&self, contents: &[Vec<u8>]) -> Result<Vec<String>> {
        if contents.is_empty() {
            return Ok(Vec::new());
        }
        let (_scratch, index) = self.scratch_index(&self.git)?;
        let mut names = String::new();
        for (number, contents) in contents.iter().enumerate() {
            let file = index.folder.join(number.to_string());
            fs::write(&file, contents).at(&file)?;
            names.push_str(&format!("{number}\n"));
        }
        let store = index.git.command(["hash-object", "-w", "--no-filters", "--stdin-paths"]);
        Ok(store.input(names).text()?.lines().map(str::to_owned).collect())
    }
}
