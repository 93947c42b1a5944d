//! Commits of the user's files: as they stand, or as they were at a ref.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use ignore::WalkBuilder;

use super::disk::{self, Lock};
use super::error::{At, Error, Result};
use super::git::{self, Git};
use super::index::Index;
use super::repo::{Repo, Saved};
use crate::turn::Commit;

/// The trailer that names the user's commit under a snapshot. As a parent, it would tie us to their objects.
const TAKEN_ON: &str = "Taken-on: ";

/// A folder's contents as a tree, and the index that they were read through.
pub(super) struct Reading {
    pub index: Index,
    pub tree: String,
}

/// The snapshot that a commit descends from.
pub(super) struct Origin {
    pub snapshot: String,
    /// The user's commit that it was taken on.
    pub head: Option<String>,
}

impl Repo {
    /// Commits the project as it stands: unpushed commits, uncommitted edits and untracked files.
    pub fn snapshot(&self, keep: &str) -> Result<Commit> {
        let _writing = self.writing()?;
        let _turn = self.project_turn()?;
        let head = self.project.head();
        let reading = self.read_project(None)?;
        self.first_commit(&reading.tree, "Uncommitted work when the run began", head, keep)
    }

    /// Commits the files of a branch, tag or commit of the user's, as their git would check them out.
    pub fn resolve(&self, user_ref: &str, keep: &str) -> Result<Commit> {
        let head = self.users_commit(user_ref)?;
        let _writing = self.writing()?;
        let (_scratch, index) = self.scratch_index(&self.git)?;
        self.export(Path::new(""), &head, &index.folder)?;
        let mut files = all_files(&index.folder)?;
        files.retain(|path| !self.project.is_run_time(path));
        index.mirror(&files)?;
        self.first_commit(&index.tree()?, &format!("Start from {user_ref}"), Some(head), keep)
    }

    pub(super) fn users_commit(&self, user_ref: &str) -> Result<String> {
        let top = self.top().display();
        let git = self.project.git().ok_or_else(|| {
            Error::Refused(format!(
                "{top} is not a git repository, so it has no `{user_ref}`. Leave out --base"
            ))
        })?;
        let verify = |name: &str| {
            git.call(["rev-parse", "--quiet", "--verify", "--end-of-options", name]).line()
        };
        let head = verify(user_ref).and_then(|object| verify(&format!("{object}^{{commit}}"))).ok();
        head.filter(|head| !head.starts_with('^')).ok_or_else(|| {
            Error::Refused(format!(
                "`{user_ref}` is no commit in {top}. `git branch --all` lists the branches"
            ))
        })
    }

    /// Commits what has changed in the project's own folder since `parent`.
    pub fn record_in_place(&self, parent: &Commit, message: &str, keep: &str) -> Result<Saved> {
        let _writing = self.writing()?;
        let _turn = self.project_turn()?;
        self.save(&self.read_project(Some(parent))?.tree, parent, message, keep)
    }

    /// Commits every file in a plain folder, such as a blackboard. A missing folder counts as empty.
    pub fn snapshot_folder(
        &self,
        dir: &Path,
        parent: Option<&Commit>,
        keep: &str,
    ) -> Result<Saved> {
        const MESSAGE: &str = "Record a folder";
        let _writing = self.writing()?;
        let scratch = self.scratch()?;
        let tree = if dir.exists() {
            self.read_folder(dir, scratch.path())?.tree
        } else {
            self.git.empty_tree()?
        };
        match parent {
            Some(parent) => self.save(&tree, parent, MESSAGE, keep),
            None => Ok(Saved {
                files: self.changed_files(&self.git.empty_tree()?, &tree)?,
                commit: self.commit(&tree, &[], MESSAGE, keep)?,
            }),
        }
    }

    /// A commit on top of `before` that has only these of the files that `after` changed.
    pub fn narrow(
        &self,
        before: &Commit,
        after: &Commit,
        files: &[impl AsRef<OsStr>],
        keep: &str,
    ) -> Result<Commit> {
        let _writing = self.writing()?;
        let (_scratch, index) = self.scratch_index(&self.git)?;
        index.read(&before.0)?;
        for files in files.chunks(200) {
            index
                .git
                .call(["reset", "--quiet", &after.0, "--"])
                .args(files.iter().map(git::literal))
                .run()?;
        }
        Ok(self.save(&index.tree()?, before, "Record part of a folder", keep)?.commit)
    }

    /// One reader or writer of the project's folder at a time.
    pub(super) fn project_turn(&self) -> Result<Lock> {
        Lock::exclusive(&self.home.join("project.lock"))
    }

    /// Reads the project, on the caller's turn. The files of `known` count as tracked, even if now ignored.
    pub(super) fn read_project(&self, known: Option<&Commit>) -> Result<Reading> {
        self.refresh_excludes()?;
        let mut files = self.project.files(&self.excludes(), &|path| self.admits(path))?;
        if let Some(known) = known {
            files.extend(self.paths_in(known)?);
        }
        read(Index::new(&self.git, self.home.join("index"), self.top()), &files)
    }

    pub(super) fn read_folder(&self, dir: &Path, scratch: &Path) -> Result<Reading> {
        let dir = dir.canonicalize().at(dir)?;
        read(Index::new(&self.git, scratch.join("index"), &dir), &all_files(&dir)?)
    }

    pub(super) fn origin(&self, commit: &Commit) -> Result<Origin> {
        let first = self
            .git
            .call(["log", "--first-parent", "--max-parents=0", "--format=%H%n%b", &commit.0, "--"])
            .line()?;
        Ok(Origin {
            snapshot: first.lines().next().unwrap_or_default().to_owned(),
            head: first.lines().find_map(|line| line.strip_prefix(TAKEN_ON)).map(str::to_owned),
        })
    }

    fn first_commit(
        &self,
        tree: &str,
        subject: &str,
        head: Option<String>,
        keep: &str,
    ) -> Result<Commit> {
        let trailer = head.map(|head| format!("{TAKEN_ON}{head}")).unwrap_or_default();
        self.commit(tree, &[], &format!("{subject}\n\n{trailer}"), keep)
    }

    /// Checks out a commit of the repository at `at`, and of the submodules that the user has, under `root`.
    pub(super) fn export(&self, at: &Path, commit: &str, root: &Path) -> Result<()> {
        let (source, target) = (self.top().join(at), root.join(at));
        fs::create_dir_all(&target).at(&target)?;
        let scratch = self.scratch()?;
        let git = Git::users(&source).with("GIT_DIR", source.join(".git"));
        let index = Index::new(&git, scratch.path().join("index"), &target);
        index.read(commit).map_err(|error| {
            Error::Refused(format!(
                "{error}. Fetch {commit} into {}, or leave out --base",
                source.display()
            ))
        })?;
        index.export(index.paths()?)?;
        for (path, commit) in submodules(&git, commit)? {
            if source.join(&path).join(".git").exists() {
                self.export(&at.join(path), &commit, root)?;
            }
        }
        Ok(())
    }
}

fn read(index: Index, files: &BTreeSet<PathBuf>) -> Result<Reading> {
    let tree = index.or_afresh(|_| index.mirror(files).and_then(|()| index.tree()))?;
    Ok(Reading { index, tree })
}

fn all_files(folder: &Path) -> Result<BTreeSet<PathBuf>> {
    disk::files(WalkBuilder::new(folder).standard_filters(false), folder).collect()
}

/// The path and commit of each submodule in one of the user's trees.
pub(super) fn submodules(git: &Git, tree: &str) -> Result<Vec<(PathBuf, String)>> {
    let listing = git.call(["ls-tree", "-r", "-d", "-z", "--full-tree", tree]).bytes()?;
    let parse = |entry: &[u8]| {
        let mut parts = entry.strip_prefix(b"160000 commit ")?.splitn(2, |&byte| byte == b'\t');
        let commit = crate::text::decode(parts.next()?).into_owned();
        Some((git::path(parts.next()?), commit))
    };
    Ok(git::fields(&listing).filter_map(parse).collect())
}
