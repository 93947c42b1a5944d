//! Moves commits between the private repositories of two machines, and keeps the copy of the
//! user's checkout that a host works from.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Repo, refs_of};
use crate::text::decode;
use crate::turn::Commit;
use crate::workspace::disk;
use crate::workspace::error::{PathContext, Result};
use crate::workspace::git::Git;
use crate::workspace::git::index::Index;

/// A smaller pack is stored as loose objects, because many small packs would slow git down.
const MIN_KEPT_PACK_BYTES: usize = 1 << 20;

/// A commit of a run, and the name under which the run keeps it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PinnedCommit {
    /// The `ref_prefix` without the run's id.
    pub name: String,
    pub commit: Commit,
}

impl Repo {
    pub fn pinned_commits(&self, run: &str) -> Result<BTreeSet<PinnedCommit>> {
        let list =
            self.git.command(["for-each-ref", "--format=%(refname:lstrip=3)", &refs_of(run)]);
        let pinned = |line: &str| {
            let (name, commit) = line.rsplit_once('/')?;
            Some(PinnedCommit { name: name.to_owned(), commit: commit.to_owned().try_into().ok()? })
        };
        Ok(list.text()?.lines().filter_map(pinned).collect())
    }

    /// Packs the objects of `wanted` that a repository with the `known` commits lacks.
    pub fn pack(&self, wanted: &[Commit], known: &[Commit]) -> Result<Vec<u8>> {
        let _objects_lock = self.lock_objects()?;
        let ids = known.iter().map(|commit| &commit.0);
        let found = self.git.command(["cat-file", "--batch-check"]).input_lines(ids).text()?;
        let shared = found.lines().filter_map(|line| Some(line.split_once(" commit ")?.0));
        // Snapshots have no parents, so git sees what two of them share only if their trees are named.
        let excluded = shared.flat_map(|id| [format!("^{id}"), format!("^{id}^{{tree}}")]);
        let revisions = wanted.iter().map(Commit::to_string).chain(excluded);
        let pack = ["pack-objects", "--revs", "--stdout", "--quiet", "--delta-base-offset"];
        self.git.command(pack).input_lines(revisions).bytes()
    }

    /// Stores another machine's pack, and pins its commits for `run`. Git refuses an object that is
    /// malformed, refers to a missing one, or has a path such as `.git` or `..`.
    pub fn unpack(&self, run: &str, pack: Vec<u8>, pins: &[PinnedCommit]) -> Result<()> {
        let _objects_lock = self.lock_objects()?;
        let store = match pack.len() {
            ..MIN_KEPT_PACK_BYTES => ["unpack-objects", "-q", "--strict"],
            _ => ["index-pack", "--stdin", "--strict"],
        };
        self.git.command(store).input(pack).run()?;
        let updates: BTreeSet<_> = (pins.iter())
            .map(|PinnedCommit { name, commit }| {
                format!("update {}/{commit} {commit}", refs_of(&format!("{run}/{name}")))
            })
            .collect();
        self.git.command(["update-ref", "--stdin"]).input_lines(updates).run()
    }

    /// The name of the repository's hash function, such as `sha1`.
    pub fn object_format(&self) -> Result<String> {
        self.git.command(["rev-parse", "--show-object-format"]).text()
    }

    /// The ignore rules of the user's git that are in no `.gitignore` file.
    pub fn user_excludes(&self) -> String {
        decode(&self.project.excludes()).into_owned()
    }

    /// Fails unless this machine has a git that is new enough.
    pub fn check_git_version() -> Result<()> {
        Git::for_user(Path::new("/")).check_version()
    }

    /// Makes an empty repository at `top` for a host's copy of a checkout, unless there is one.
    pub fn create_checkout_copy(top: &Path, object_format: &str) -> Result<()> {
        let git_dir = top.join(".git");
        if git_dir.join("HEAD").exists() {
            return Ok(());
        }
        fs::create_dir_all(&git_dir).at(&git_dir)?;
        let copy = Git::private(&git_dir).working_in(top);
        copy.command(["init", "--quiet", "--template=", "--object-format", object_format]).run()
    }

    /// Gives a host's copy of a checkout the files of `commit`, and the user's ignore rules. It
    /// overwrites files, so it must never be called for a checkout of the user's.
    pub fn update_checkout_copy(&self, commit: &Commit, excludes: &str) -> Result<()> {
        let _project_lock = self.lock_project()?;
        disk::write_atomically(&self.top().join(".git/info/exclude"), excludes.as_bytes())?;
        let index = Index::new(&self.git, self.dir.join("checkout-index"), self.top());
        // Under the project's lock, this can only be left from a process that was killed.
        disk::remove(&index.file.with_added_extension("lock"))?;
        index.git.command(["read-tree", "--reset", "-u", &commit.0]).run()?;
        // Git removes a folder with its last file.
        let project = self.project.folder();
        fs::create_dir_all(&project).at(&project)
    }
}
