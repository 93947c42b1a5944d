//! Provides the commits and patches for a review of the user's own changes.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt as _;
use std::path::Path;

use tempfile::TempDir;

use super::Repo;
use super::tree::{FileDiff, TreeEdits, TreeEntry};
use crate::turn::Commit;
use crate::workspace::error::{Error, PathContext, Result};
use crate::workspace::git;
use crate::workspace::git::path_diff::{FileMode, PathDiff};
use crate::workspace::merge::line_endings::LineEnding;

/// The files and folders, at any depth, from which agent programs read instructions or settings.
/// The names are compared without regard to case.
const INSTRUCTIONS: &[&str] = &[
    "agents.md",
    "agents.override.md",
    "claude.md",
    "claude.local.md",
    "gemini.md",
    "qwen.md",
    "opencode.json",
    "opencode.jsonc",
    "copilot-instructions.md",
    ".cursorrules",
    ".mcp.json",
    ".claude",
    ".codex",
    ".cursor",
    ".gemini",
    ".opencode",
    ".qwen",
];

impl Repo {
    /// Returns `change` with the instruction files of agent programs restored to their state in
    /// `base`.
    pub fn with_instructions_of(
        &self,
        base: &Commit,
        change: &Commit,
        ref_prefix: &str,
    ) -> Result<Commit> {
        let instructs =
            |part: &OsStr| INSTRUCTIONS.iter().any(|name| part.eq_ignore_ascii_case(name));
        let changed =
            PathDiff::between(&self.git, &base.0, &change.0)?.into_iter().map(|diff| diff.path);
        let files: Vec<_> = changed.filter(|file| file.iter().any(instructs)).collect();
        if files.is_empty() {
            Ok(change.clone())
        } else {
            self.commit_only_files(change, base, &files, ref_prefix)
        }
    }

    /// Returns the empty tree in the place of a commit, for a diff that starts from no files.
    pub fn empty_tree(&self) -> Result<Commit> {
        self.git.empty_tree().map(Commit)
    }

    /// Takes a snapshot of the user's HEAD. Without one, it returns the empty tree.
    pub fn snapshot_head(&self, ref_prefix: &str) -> Result<Commit> {
        self.project
            .head()
            .map_or_else(|| self.empty_tree(), |head| self.snapshot_ref(&head, ref_prefix))
    }

    /// Takes a snapshot of the merge base of the user's HEAD and their ref `base`.
    pub fn snapshot_fork_point(&self, base: &str, ref_prefix: &str) -> Result<Commit> {
        let fork = self
            .project
            .git()
            .and_then(|git| git.command(["merge-base", base, "HEAD"]).text().ok());
        let fork = fork.ok_or_else(|| {
            Error::Refused(format!(
                "HEAD shares no history with {base}. In a shallow clone, fetch more of it"
            ))
        })?;
        self.snapshot_ref(&fork, ref_prefix)
    }

    /// Checks out one of the user's commits in a temporary folder. Returns the folder and the
    /// commit's id.
    pub fn export_to_temp_dir(&self, user_ref: &str) -> Result<(TempDir, String)> {
        let commit = self.resolve_user_ref(user_ref)?;
        let _objects_lock = self.lock_objects()?;
        let copy = TempDir::new().at(&std::env::temp_dir())?;
        self.export(Path::new(""), &commit, copy.path())?;
        // An empty `.git` marks the root, for code that searches upwards from a folder inside.
        fs::create_dir_all(copy.path().join(".git")).at(copy.path())?;
        Ok((copy, commit))
    }

    pub fn files(&self, commit: &Commit) -> Result<Vec<String>> {
        self.paths_in(commit).map(git::display_paths)
    }

    /// Returns the id of a commit's tree, which is equal for any two commits with the same files.
    pub fn tree_of(&self, commit: &Commit) -> Result<String> {
        self.git.command(["rev-parse", "--verify", &format!("{commit}^{{tree}}")]).text()
    }

    /// Returns a patch from which no text can be hidden. It omits the contents only of files that
    /// really are binary.
    pub fn text_patch(&self, from: &Commit, to: &Commit, path: Option<&str>) -> Result<Vec<u8>> {
        let diff = ["diff-tree", "-r", "--find-renames", "--patch", &from.0, &to.0, "--"];
        let mut patch = self.git.command(diff).args(path.map(git::literal)).bytes()?;

        // One NUL byte is enough for git to call a source file binary.
        let counts = ["diff-tree", "-r", "-z", "--numstat", &from.0, &to.0, "--"];
        let counts = self.git.command(counts).args(path.map(git::literal)).bytes()?;
        for file in git::fields(&counts).filter_map(|count| count.strip_prefix(b"-\t-\t")) {
            let diff = ["diff-tree", "-r", "--text", "--patch", &from.0, &to.0, "--"];
            let forced =
                self.git.command(diff).args([git::literal(OsStr::from_bytes(file))]).bytes()?;
            if is_mostly_text(&forced) {
                patch.extend(forced);
            }
        }
        Ok(patch)
    }

    /// Like [`Repo::text_patch`], but compares the files as the user's git would. It also includes
    /// the user's changes to tracked runtime files in `.agents` and `.harness`.
    pub fn readable_patch(
        &self,
        from: &Commit,
        to: &Commit,
        path: Option<&str>,
    ) -> Result<Vec<u8>> {
        let _objects_lock = self.lock_objects()?;
        let since = if *from == self.empty_tree()? { None } else { Some(self.origin(from)?) };
        let mut tip = to.0.clone();
        // With two origins, `from` is one of the user's commits and `to` a snapshot of their disk.
        if let Some(since) = &since
            && since.snapshot != self.origin(to)?.snapshot
        {
            tip = self.as_git_would_commit(&from.0, &tip)?;
        }
        let (old, new) = self.with_normalized_line_endings(&from.0, &tip)?;
        let mut patch = self.text_patch(&Commit(old), &Commit(new), path)?;
        let is_wanted = |file: &Path| path.is_none_or(|path| file.starts_with(path));
        // No private commit holds the runtime files, but the user's commits can.
        if let (Some(user_git), Some(head)) =
            (self.project.git(), since.and_then(|origin| origin.head))
        {
            let folders =
                [".agents", ".harness"].map(|name| git::literal(self.project.prefix.join(name)));
            let mut files = user_git
                .command(["diff-index", "--name-only", "-z", &head, "--"])
                .args(folders)
                .paths()?;
            files.retain(|file| self.project.is_runtime_file(file) && is_wanted(file));
            for files in files.chunks(git::PATHS_PER_COMMAND) {
                let diff = user_git.command(["diff-index", "--text", "--patch", &head, "--"]);
                patch.extend(diff.args(files.iter().map(git::literal)).bytes()?);
            }
        }
        Ok(patch)
    }

    /// Returns `snapshot` with the index's version of each file whose state on disk doesn't count.
    ///
    /// Those are the files that git assumes unchanged, and the ones that the snapshot couldn't
    /// read. Under `core.fileMode=false`, every file also gets its mode from the index.
    fn as_git_would_commit(&self, base: &str, snapshot: &str) -> Result<String> {
        let index = self.project.user_index()?;
        let mut missing = PathDiff::between(&self.git, base, snapshot)?;
        missing.retain(|diff| diff.after.is_none());
        let missing: BTreeSet<_> = missing.into_iter().map(|diff| diff.path).collect();
        let is_unread = |path: &Path| {
            missing.contains(path)
                && fs::File::open(self.top().join(path))
                    .is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
        };
        let from_index: Vec<_> = index
            .iter()
            .filter(|(path, file)| file.is_assumed || is_unread(path))
            .map(|(path, _)| path.as_path())
            .filter(|path| !self.project.is_runtime_file(path))
            .collect();
        let mut edits = self.import_tracked(&index, &from_index)?;
        if !self.project.trusts_file_modes() {
            let mut files = self.entries(snapshot)?;
            files.retain(|path, entry| entry.mode.is_regular() && !edits.contains_key(path));
            for (path, entry) in files {
                let tracked = index.get(&path).map(|file| file.entry.mode);
                let mode = tracked.filter(|mode| mode.is_regular()).unwrap_or(FileMode::File);
                if mode != entry.mode {
                    edits.insert(path, Some(TreeEntry { mode, ..entry }));
                }
            }
        }
        self.edit_tree(snapshot, &edits)
    }

    /// Both trees, with LF in each changed file whose line endings the user's git normalizes.
    fn with_normalized_line_endings(&self, from: &str, to: &str) -> Result<(String, String)> {
        let diffs = FileDiff::between(&self.git, from, to)?;
        let paths: Vec<_> = diffs.iter().flat_map(FileDiff::paths).collect();
        let normalized = self.project.with_normalized_line_endings(&paths)?;
        let mut old = TreeEdits::new();
        let mut new = TreeEdits::new();
        for diff in diffs {
            for (edits, file) in [(&mut old, diff.old), (&mut new, diff.new)] {
                let file = file.filter(|file| normalized.contains(&file.path));
                edits.extend(file.map(|file| (file.path, Some(file.entry))));
            }
        }
        let entries = old.values_mut().chain(new.values_mut()).flatten();
        self.convert_line_endings(entries.map(|entry| (entry, LineEnding::Lf)).collect())?;
        Ok((self.edit_tree(from, &old)?, self.edit_tree(to, &new)?))
    }
}

fn is_mostly_text(bytes: &[u8]) -> bool {
    let is_odd =
        |c: &char| *c == char::REPLACEMENT_CHARACTER || (c.is_control() && !c.is_whitespace());
    // The bytes count as text if fewer than a tenth of them are invalid or control characters.
    String::from_utf8_lossy(bytes).chars().filter(is_odd).count() * 10 < bytes.len()
}
