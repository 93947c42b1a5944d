//! Lists the changed files between two commits, and produces their patches.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt as _, OsStringExt};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::Repo;
use crate::text;
use crate::turn::Commit;
use crate::workspace::error::Result;
use crate::workspace::git::path_diff::{FileMode, PathDiff};
use crate::workspace::git::{self, GitCommand};

/// The most bytes of one file's diff that are shown.
const MAX_SHOWN: usize = 512 << 10;
/// A larger file is treated as binary when counting and showing lines.
const MAX_COMPARED: &str = "16m";

/// A summary of how one file differs between two commits.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct FileChange {
    pub path: String,
    /// Where a renamed file was before.
    pub old_path: Option<String>,
    pub kind: ChangeKind,
    /// The number of added lines. No lines are counted in a binary file.
    pub added: u64,
    pub removed: u64,
    pub binary: bool,
    /// The exact bytes of the paths. `path` and `old_path` are for display, and may have lost
    /// invalid bytes or a redacted key.
    #[serde(skip)]
    pub real_paths: Vec<Vec<u8>>,
}

impl FileChange {
    /// The exact path of the file after the change, or of the file that was deleted.
    pub fn real_path(&self) -> PathBuf {
        self.real_paths.last().map(|path| git::path(path)).unwrap_or_default()
    }

    /// The exact path of the file before the change. Only a rename makes it differ.
    pub(in crate::workspace) fn real_old_path(&self) -> PathBuf {
        self.real_paths.first().map(|path| git::path(path)).unwrap_or_default()
    }
}

/// What happened to a changed file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    Added,
    /// The file's contents, mode or type changed.
    Modified,
    Deleted,
    Renamed,
}

impl Repo {
    /// The changed files, in path order.
    pub fn changes(&self, from: &Commit, to: &Commit) -> Result<Vec<FileChange>> {
        let git = (*self.git).clone().with_config("core.bigFileThreshold", MAX_COMPARED);
        let output = diff(&git, from, to, &["-z", "--raw", "--numstat"]).bytes()?;
        let mut fields = git::fields(&output).peekable();
        let mut changes = Vec::new();
        while let Some(header) = fields.next_if(|field| field.starts_with(b":")) {
            let kind = match header.rsplit(|&byte| byte == b' ').next().and_then(<[u8]>::first) {
                Some(b'A') => ChangeKind::Added,
                Some(b'D') => ChangeKind::Deleted,
                Some(b'R') => ChangeKind::Renamed,
                _ => ChangeKind::Modified,
            };
            let old = fields.next_if(|_| kind == ChangeKind::Renamed);
            let new = fields.next().unwrap_or_default();
            changes.push(FileChange {
                path: String::from_utf8_lossy(new).into(),
                old_path: old.map(|old| String::from_utf8_lossy(old).into()),
                kind,
                added: 0,
                removed: 0,
                binary: false,
                real_paths: old.into_iter().chain([new]).map(Vec::from).collect(),
            });
        }
        // The counts follow in the same order, those of a rename with both its paths after them.
        for change in &mut changes {
            let counts = String::from_utf8_lossy(fields.next().unwrap_or_default());
            let mut counts = counts.split('\t').map(str::parse);
            match (counts.next(), counts.next()) {
                (Some(Ok(added)), Some(Ok(removed))) => {
                    change.added = added;
                    change.removed = removed;
                }
                _ => change.binary = true,
            }
            if change.kind == ChangeKind::Renamed {
                fields.nth(1);
            }
        }
        Ok(changes)
    }

    /// For each path on which two commits differ, a text that identifies its mode and contents in
    /// `to`.
    pub fn file_versions(&self, from: &Commit, to: &Commit) -> Result<BTreeMap<PathBuf, String>> {
        let version = |PathDiff { path, after, blob, .. }| {
            (path, format!("{} {blob}", after.map_or("deleted", FileMode::octal)))
        };
        Ok(PathDiff::between(&self.git, &from.0, &to.0)?.into_iter().map(version).collect())
    }

    /// A patch that `git apply` takes.
    pub fn patch(&self, from: &Commit, to: &Commit) -> Result<Vec<u8>> {
        diff(&self.git, from, to, &["--patch", "--binary"]).bytes()
    }

    /// Returns one file's unified hunks, from the first `@@` on. They are empty for a binary file,
    /// a plain rename or a change of mode.
    ///
    /// A long diff is cut at a line, and a last line that starts with `\` says so. The text is not
    /// made safe to print.
    pub fn file_diff(&self, from: &Commit, to: &Commit, change: &FileChange) -> Result<String> {
        if change.binary {
            return Ok(String::new());
        }
        let paths = change.real_paths.iter().flat_map(|path| only_file(&git::path(path)));
        let patch = diff(&self.git, from, to, &["--patch"]).args(paths).bytes()?;
        let mut lines = patch.split_inclusive(|&byte| byte == b'\n');
        let mut shown = String::new();
        let mut in_hunks = false;
        while let Some(line) = lines.next() {
            // A change of type is two patches, each with a header.
            in_hunks = line.starts_with(b"@@") || (in_hunks && !line.starts_with(b"diff "));
            if shown.len() + line.len() > MAX_SHOWN {
                shown
                    .push_str(&format!("\\ {} left out\n", text::count(lines.count() + 1, "line")));
                break;
            } else if in_hunks {
                shown.push_str(&text::decode(line));
            }
        }
        Ok(shown)
    }
}

fn diff<'a>(git: &'a git::Git, from: &Commit, to: &Commit, format: &[&str]) -> GitCommand<'a> {
    git.command(["diff-tree", "-r", "--find-renames"]).args(format).args([&from.0, &to.0, "--"])
}

/// The pathspecs for exactly one file. With its name alone, a file that took the place of a folder
/// would bring the folder's files along.
pub(super) fn only_file(path: &Path) -> [OsString; 2] {
    [git::literal(path), nothing_under(path.as_os_str().as_bytes())]
}

/// A pathspec that leaves out what a folder of this name holds.
fn nothing_under(path: &[u8]) -> OsString {
    let mut spec = b":(exclude,glob)".to_vec();
    for byte in path {
        if br"*?[\".contains(byte) {
            spec.push(b'\\');
        }
        spec.push(*byte);
    }
    spec.extend(b"/**");
    OsString::from_vec(spec)
}
