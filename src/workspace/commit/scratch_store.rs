//! A temporary object store over the user's repository, in which their commits are built.
//!
//! Only finished commits are moved into the user's repository, so a failure leaves nothing there.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::branches::UserRepository;
use crate::workspace::disk::{self, FileLock};
use crate::workspace::error::Result;
use crate::workspace::git::Git;
use crate::workspace::git::index::Index;
use crate::workspace::repo::Repo;
use crate::workspace::snapshot::submodules;

/// The user's git, changed to write its objects to a temporary folder.
pub struct ScratchStore {
    /// Git with the user's settings. It commits under this program's name, so that merging needs no
    /// identity.
    pub git: Git,
    pub user: UserRepository,
    pub objects: PathBuf,
    repo: Repo,
    /// The same as `git`, but with the user's own identity.
    as_user: Git,
    _folder: TempDir,
    _objects_lock: FileLock,
}

impl ScratchStore {
    pub fn new(repo: &Repo) -> Result<Self> {
        let user = repo.user_repository()?;
        let objects_lock = repo.lock_objects()?;
        let folder = repo.scratch()?;
        let objects = folder.path().join("objects");
        let theirs =
            user.git.command(["rev-parse", "--path-format=absolute", "--git-path", "objects"]);
        disk::write_atomically(&objects.join("info/alternates"), &theirs.bytes()?)?;
        let as_user = (user.git.clone())
            .with_env("GIT_DIR", user.git_dir()?)
            .with_env("GIT_OBJECT_DIRECTORY", &objects)
            .with_config("core.fsync", "none")
            .with_user_identity();
        Ok(Self {
            git: as_user.clone().with_our_identity(),
            user,
            objects,
            repo: repo.clone(),
            as_user,
            _folder: folder,
            _objects_lock: objects_lock,
        })
    }

    /// Returns git with the user's identity, or `None` if they have set none.
    pub fn as_user(&self) -> Option<&Git> {
        let is_known = |who: &&str| self.as_user.command(["var", who]).run().is_ok();
        ["GIT_AUTHOR_IDENT", "GIT_COMMITTER_IDENT"].iter().all(is_known).then_some(&self.as_user)
    }

    /// Returns the user's tree `start` with `paths` taken from the private `tree`, converted as the
    /// user's `git add` would store them.
    pub fn convert(&self, start: &str, tree: &str, paths: &BTreeSet<PathBuf>) -> Result<String> {
        let (scratch, ours) = self.repo.scratch_index(&self.repo.git)?;
        ours.read_tree(tree)?;
        let all = ours.paths()?;
        ours.export(
            all.iter().filter(|path| paths.contains(*path) || path.ends_with(".gitattributes")),
        )?;

        let theirs = Index::new(&self.git, scratch.path().join("theirs"), &ours.folder);
        theirs.read_tree(start)?;
        theirs.remove(&paths.difference(&all).collect::<Vec<_>>())?;
        theirs.add(&paths.intersection(&all).collect::<Vec<_>>())?;
        theirs.write_tree_of_partial_clone()
    }

    /// Returns the submodules of the user's `tree`, and the nested repositories of their checkout,
    /// that contain any of `paths`.
    pub fn repositories_around(
        &self,
        tree: &str,
        paths: &BTreeSet<PathBuf>,
    ) -> Result<BTreeSet<PathBuf>> {
        let submodules: BTreeSet<_> =
            submodules(&self.git, tree)?.into_iter().map(|(path, _)| path).collect();
        let is_repository = |folder: &&Path| {
            submodules.contains(*folder) || self.repo.top().join(folder).join(".git").exists()
        };
        let around = paths.iter().filter_map(|path| disk::parents(path).find(is_repository));
        Ok(around.map(Path::to_owned).collect())
    }

    /// Copies into the user's repository the objects that `wanted` needs and `known` lacks.
    pub fn publish(&self, wanted: &[&str], known: &[&str]) -> Result<()> {
        let known = known.iter().map(|commit| format!("^{commit}"));
        let pack = self.git.command(["pack-objects", "--revs", "--local", "--stdout", "--quiet"]);
        // In a partial clone, git would otherwise fetch the blobs that are only on the remote.
        let pack = pack.args(["--missing=allow-any"]);
        let pack = pack.input_lines(wanted.iter().map(|&id| id.to_owned()).chain(known)).bytes()?;
        self.user.git.command(["unpack-objects", "-q"]).input(pack).run()
    }
}
