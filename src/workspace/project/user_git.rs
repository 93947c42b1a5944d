//! Queries the user's own repository: what its index holds, and how it compares files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::Project;
use crate::text;
use crate::workspace::disk;
use crate::workspace::error::{Error, Result};
use crate::workspace::git::index::Index;
use crate::workspace::git::path_diff::FileMode;
use crate::workspace::git::{self, Git};
use crate::workspace::repo::Repo;
use crate::workspace::repo::tree::{TreeEdits, TreeEntry};

/// A file in the user's index.
pub struct TrackedFile {
    /// The file's mode and blob. The blob is in the user's repository, not in the private one.
    pub entry: TreeEntry,
    /// Git takes the index's word for this file and doesn't look at the disk, because the file is
    /// outside the sparse checkout or is marked skip-worktree or assume-unchanged.
    pub is_assumed: bool,
}

/// The files in the user's index, by path.
pub type UserIndex = BTreeMap<PathBuf, TrackedFile>;

impl Project {
    /// The files in the user's index, without submodules. It is empty if there is no repository.
    pub fn user_index(&self) -> Result<UserIndex> {
        let Some(git) = self.git() else { return Ok(UserIndex::new()) };
        let listing =
            git.with_sparse_checkout().command(["ls-files", "-z", "-v", "--stage"]).bytes()?;
        // Each record is `TAG MODE BLOB STAGE\tPATH`.
        let parse = |record: &[u8]| {
            let mut parts = record.splitn(5, |&byte| byte == b' ' || byte == b'\t');
            let tag = *parts.next()?.first()?;
            let mode =
                FileMode::parse(parts.next()?).filter(|&mode| mode != FileMode::Submodule)?;
            let entry = TreeEntry { mode, blob: text::decode(parts.next()?).into_owned() };
            let is_assumed = tag == b'S' || tag.is_ascii_lowercase();
            Some((git::path(parts.nth(1)?), TrackedFile { entry, is_assumed }))
        };
        Ok(git::fields(&listing).filter_map(parse).collect())
    }

    /// The user's branches, tags and remote-tracking refs, in the format of `packed-refs`.
    pub fn packed_refs(&self) -> Result<Vec<u8>> {
        let Some(git) = self.git() else { return Ok(Vec::new()) };
        let list = git.command(["for-each-ref", "--format=%(objectname) %(refname)"]);
        list.args(["refs/heads", "refs/tags", "refs/remotes"]).bytes()
    }

    /// Whether the user's git notices a change of the executable bit (`core.fileMode`).
    pub fn trusts_file_modes(&self) -> bool {
        self.setting("core.fileMode").is_none_or(|value| value != "false")
    }

    /// Those of `paths` whose line endings the user's git normalizes before it compares them.
    pub fn with_normalized_line_endings(&self, paths: &[&Path]) -> Result<BTreeSet<PathBuf>> {
        let Some(git) = self.git().filter(|_| !paths.is_empty()) else {
            return Ok(BTreeSet::new());
        };
        let autocrlf = self.setting("core.autocrlf").is_some_and(|value| value != "false");
        let check = git.command(["check-attr", "-z", "--stdin", "text", "crlf", "eol"]);
        let output =
            check.input_paths(paths.iter().map(|path| Path::new(".").join(path))).bytes()?;
        // Each path gets a record of path, attribute and value for each of the three attributes.
        let fields: Vec<_> = output.split(|&byte| byte == 0).collect();
        let is_normalized = |record: &[&[u8]]| {
            let text = record[2];
            let crlf = record[5];
            let eol = record[8];
            match if text == b"unspecified" { crlf } else { text } {
                b"unset" => false,
                b"unspecified" => autocrlf || eol == b"lf" || eol == b"crlf",
                _ => true,
            }
        };
        let records = paths.iter().zip(fields.chunks_exact(9));
        Ok(records
            .filter(|(_, record)| is_normalized(record))
            .map(|(path, _)| path.into())
            .collect())
    }

    /// Those of `paths` whose current version the user may have made at `time` or later.
    ///
    /// That is all of them but the ones that match HEAD and that no commit since then has touched.
    pub fn changed_since(&self, time: Timestamp, paths: &[&Path]) -> Result<BTreeSet<PathBuf>> {
        let all = paths.iter().map(|&path| path.to_owned());
        let (Some(git), Some(head)) = (self.git(), self.head()) else { return Ok(all.collect()) };
        let git = git.with_sparse_checkout();
        let status = ["status", "--porcelain", "-z", "--no-renames", "--untracked-files=no"];
        let status = git.command(status).bytes()?;
        // Each record has two status letters and a space before its path.
        let mut changed: BTreeSet<_> = git::fields(&status)
            .filter_map(|line| line.get("XY ".len()..))
            .map(git::path)
            .collect();
        let commits =
            git.command(["rev-list", &format!("--max-age={}", time.as_second()), &head, "--"]);
        let diff =
            ["diff-tree", "--stdin", "-r", "-c", "-z", "--root", "--no-commit-id", "--name-only"];
        changed.extend(git.command(diff).input(commits.bytes()?).paths()?);
        let index = self.user_index()?;
        let is_untracked = |path: &Path| {
            !index.contains_key(path) && disk::metadata_no_follow(&self.top, path).is_some()
        };
        Ok(all.filter(|path| changed.contains(path) || is_untracked(path)).collect())
    }

    /// A setting of the user's repository, with every spelling of a boolean as `true` or `false`.
    fn setting(&self, key: &str) -> Option<String> {
        self.git()?.command(["config", "--type=bool-or-str", key]).text().ok()
    }
}

impl Repo {
    /// Stores these files of the user's index in the private repository, as their git would check
    /// them out, and returns the edits that put them in a tree.
    pub(in crate::workspace) fn import_tracked(
        &self,
        index: &UserIndex,
        paths: &[&Path],
    ) -> Result<TreeEdits> {
        let Some(user_git) = self.project.git().filter(|_| !paths.is_empty()) else {
            return Ok(TreeEdits::new());
        };
        let wanted: BTreeSet<_> = paths.iter().map(|&path| path.to_owned()).collect();
        let needed: Vec<_> = index
            .iter()
            .filter(|(path, _)| wanted.contains(*path) || path.ends_with(".gitattributes"))
            .map(|(path, file)| (path.as_path(), Some(file.entry.mode), file.entry.blob.as_str()))
            .collect();
        if let Some(head) = self.project.head() {
            let blobs: BTreeSet<_> = needed.iter().map(|(_, _, blob)| *blob).collect();
            fetch_missing_blobs(&user_git, &head, |blob| blobs.contains(blob))?;
        }
        let (scratch, ours) = self.scratch_index(&self.git)?;
        let user_git = user_git.with_env("GIT_DIR", self.top().join(".git"));
        let theirs = Index::new(&user_git, scratch.path().join("theirs"), &ours.folder);
        theirs.set_entries(needed)?;
        theirs.export(paths)?;
        ours.add(paths)?;
        let entries = self.entries(&ours.write_tree()?)?;
        Ok(entries.into_iter().map(|(path, entry)| (path, Some(entry))).collect())
    }
}

/// In a partial clone, fetches in one request the wanted blobs of `commit` that are not there yet.
///
/// Without this, `git checkout-index` would make a request for each.
pub fn fetch_missing_blobs(
    git: &Git,
    commit: &str,
    is_wanted: impl Fn(&str) -> bool,
) -> Result<()> {
    let pattern = r"^(remote\..*\.promisor|extensions\.partialclone)$";
    let (_, settings) =
        git.command(["config", "--type=bool-or-str", "--get-regexp", pattern]).yes_or_no()?;
    let settings = text::decode(&settings);
    let remotes = settings.lines().filter_map(|line| {
        let promisor = || line.strip_prefix("remote.")?.strip_suffix(".promisor true");
        line.strip_prefix("extensions.partialclone ").or_else(promisor)
    });
    let mut outcome = Ok(());
    for remote in remotes {
        let list = ["rev-list", "--objects", "--no-object-names", "--missing=print", "--no-walk"];
        let objects = git.command(list).args([commit, "--"]).text()?;
        let missing = objects.lines().filter_map(|line| line.strip_prefix('?'));
        let missing: String =
            missing.filter(|blob| is_wanted(blob)).map(|blob| format!("{blob}\n")).collect();
        if missing.is_empty() {
            return Ok(());
        }
        // These are the options with which git itself fetches a missing object.
        let git = git.clone().with_config("fetch.negotiationAlgorithm", "noop");
        let fetch =
            git.command(["fetch", "--no-tags", "--no-write-fetch-head", "--filter=blob:none"]);
        let fetch = fetch.args(["--recurse-submodules=no", "--stdin", "--", remote]);
        outcome = fetch.input(missing).run().map_err(|error| {
            Error::Refused(format!(
                "this partial clone lacks files of {commit}, and {error}. Check that `git fetch {remote}` works"
            ))
        });
    }
    outcome
}
