//! Keeps the contents of files that commands may not read out of a worktree's git history.
//!
//! Hiding such a file is of no use while `git show` can print it. The worktree's git therefore
//! reads its objects from a copy of the history in which each version of these files is a
//! placeholder. There is one copy for each set of rules, and it only grows. Git seldom checks an
//! object's hash, so `log`, `blame`, `diff` and `commit` work as usual.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};

use sha2::{Digest as _, Sha256};

use super::slot::Slot;
use crate::text::decode;
use crate::turn::Commit;
use crate::workspace::disk::{self, FileLock};
use crate::workspace::error::{PathContext, Result};
use crate::workspace::git::{self, Git};

/// The folder of the filtered histories, beside the private repository.
pub(in crate::workspace) const FOLDER: &str = "filtered-history";

const PLACEHOLDER: &str = "A rule keeps this file from agents.\n";

/// Describes the files that commands may not read.
pub struct UnreadableFiles<'a> {
    /// Identifies the set of rules. It must be the same whenever `covers` gives the same answers.
    pub name: String,
    /// Whether a path, relative to the root of the worktree, is unreadable.
    pub covers: &'a dyn Fn(&Path) -> bool,
}

impl Slot {
    /// If the worktree tracks an unreadable file, has its git use a filtered history, and returns
    /// the folder with those objects. No command may have run since the worktree was leased.
    pub fn filter_history(
        &self,
        commit: &Commit,
        unreadable: &UnreadableFiles<'_>,
    ) -> Result<Option<PathBuf>> {
        let listed =
            self.index.git.command(["ls-files", "-z", "--format=%(objectname) %(path)"]).bytes()?;
        let files = git::fields(&listed).filter_map(id_and_path);
        let (hidden, shown): (Vec<_>, Vec<_>) =
            files.partition(|(_, path)| (unreadable.covers)(path));
        if hidden.is_empty() {
            return Ok(None);
        }
        let name = hex::encode(&Sha256::digest(&unreadable.name)[..8]);
        let store = self.repo.dir.join(FOLDER).join(name);
        let readable_anyway = shown.into_iter().map(|(id, _)| id).collect();
        self.extend_history(&store, commit, unreadable, &readable_anyway)?;

        let dot_git = self.index.folder.join(".git");
        let objects = store.join("objects");
        disk::write_atomically(
            &dot_git.join("objects/info/alternates"),
            objects.as_os_str().as_bytes(),
        )?;
        // Otherwise `git add -A` and `git diff` would fail on the files that they can't open.
        let theirs = self.index.git.clone().with_env("GIT_INDEX_FILE", dot_git.join("index"));
        let mark = theirs.command(["update-index", "--skip-worktree", "-z", "--stdin"]);
        mark.input_paths(hidden.into_iter().map(|(_, path)| path)).run()?;
        Ok(Some(objects))
    }

    /// Adds to the store what it lacks of the history of `commit`, the user's own commits included.
    fn extend_history(
        &self,
        store: &Path,
        commit: &Commit,
        unreadable: &UnreadableFiles<'_>,
        readable_anyway: &BTreeSet<String>,
    ) -> Result<()> {
        let objects = store.join("objects");
        let tips_file = store.join("tips.json");
        fs::create_dir_all(objects.join("pack")).at(store)?;
        let _extending = FileLock::exclusive(&store.join("lock"))?;
        let mut tips: BTreeSet<String> = disk::load(&tips_file)?;
        // The worktree's fresh `.git` still sees all objects, and joins our commits to the user's
        // history.
        let whole = Git::private(&self.index.folder.join(".git"));
        let mut wanted = self.user_ref_ids();
        wanted.push(commit.0.clone());
        wanted.extend(self.repo.origin(commit)?.head.filter(|head| head.len() == commit.0.len()));
        if wanted.iter().all(|tip| tips.contains(tip)) {
            return Ok(());
        }
        let range = wanted.iter().cloned().chain(tips.iter().map(|tip| format!("^{tip}")));
        let list = [
            "--no-replace-objects",
            "rev-list",
            "--objects",
            "--ignore-missing",
            "--missing=allow-any",
            "--stdin",
        ];
        let listed = whole.command(list).input_lines(range).bytes()?;

        let listed: Vec<_> =
            listed.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()).collect();
        let named = listed.iter().filter_map(|line| id_and_path(line));
        let covered =
            named.filter(|(id, path)| !readable_anyway.contains(id) && (unreadable.covers)(path));
        let kinds = whole.command(["cat-file", "--batch-check=%(objecttype) %(objectname)"]);
        let kinds = kinds.input_lines(covered.map(|(id, _)| id)).text()?;
        let hidden_blobs: BTreeSet<_> =
            kinds.lines().filter_map(|line| line.strip_prefix("blob ")).collect();

        let ids = listed.iter().filter_map(|line| line.split(|byte| *byte == b' ').next());
        let kept = ids.filter(|id| !hidden_blobs.contains(&*decode(id)));
        let pack = whole.command(["--no-replace-objects", "pack-objects", "--quiet"]);
        pack.args([objects.join("pack/pack")]).input_lines(kept).run()?;
        self.add_placeholders(&objects, &hidden_blobs)?;
        tips.extend(wanted);
        disk::save(&tips_file, &tips)
    }

    /// Stores the placeholder under each of these ids.
    fn add_placeholders(&self, objects: &Path, ids: &BTreeSet<&str>) -> Result<()> {
        let loose = |id: &str| objects.join(&id[..2]).join(&id[2..]);
        let git = (*self.repo.git).clone().with_env("GIT_OBJECT_DIRECTORY", objects);
        let placeholder =
            loose(&git.command(["hash-object", "-w", "--stdin"]).input(PLACEHOLDER).text()?);
        for path in ids.iter().map(|id| loose(id)).filter(|path| !path.exists()) {
            disk::make_parent(&path)?;
            fs::copy(&placeholder, &path).at(&path)?;
        }
        Ok(())
    }
}

/// Splits a line that has an object's id, a space and a path.
fn id_and_path(line: &[u8]) -> Option<(String, PathBuf)> {
    let space = line.iter().position(|byte| *byte == b' ')?;
    Some((decode(&line[..space]).into_owned(), git::path(&line[space + 1..])))
}
