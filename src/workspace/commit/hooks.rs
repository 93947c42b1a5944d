//! Finds the user's git hooks, and makes them available in a worktree.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use ignore::WalkBuilder;
use rustix::fs::{Access, access};

use super::plan::RunChange;
use crate::paths::{copy_file, readable_entries};
use crate::turn::Commit;
use crate::workspace::disk;
use crate::workspace::error::{PathContext, Result};
use crate::workspace::git::path_diff::PathDiff;
use crate::workspace::repo::Repo;

/// The settings of hook managers that are often not committed. Hooks get the user's own if the
/// commit has none.
const LOCAL_SETTINGS: &[&str] = &[
    ".pre-commit-config.yaml",
    "lefthook.yml",
    "lefthook-local.yml",
    ".lefthook-local.yml",
    ".lefthook-local",
];

/// The git hooks that this program runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    PreCommit,
    PreMergeCommit,
    PrepareCommitMsg,
    CommitMsg,
    PostCommit,
    PrePush,
}

impl Hook {
    pub(super) const ALL: [Self; 6] = [
        Self::PreCommit,
        Self::PreMergeCommit,
        Self::PrepareCommitMsg,
        Self::CommitMsg,
        Self::PostCommit,
        Self::PrePush,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::PreCommit => "pre-commit",
            Self::PreMergeCommit => "pre-merge-commit",
            Self::PrepareCommitMsg => "prepare-commit-msg",
            Self::CommitMsg => "commit-msg",
            Self::PostCommit => "post-commit",
            Self::PrePush => "pre-push",
        }
    }
}

/// The hooks of the user's repository, for the commits of one run.
#[derive(Clone, Debug)]
pub struct UserHooks {
    pub(super) repo: Repo,
    pub(super) change: RunChange,
    /// The folder in which the user's git looks for hooks.
    pub(super) folder: PathBuf,
    pub(super) location: HookLocation,
    /// The files that the run deleted. The user's copies of them are not used.
    deleted: BTreeSet<PathBuf>,
}

/// Where the folder of hooks is.
#[derive(Clone, Debug)]
pub(super) enum HookLocation {
    /// At this path among the project's files, so a commit can have its own version of it.
    Checkout(PathBuf),
    GitDirectory,
    Elsewhere,
}

impl Repo {
    pub fn user_hooks(&self, change: &RunChange) -> Result<UserHooks> {
        let user = self.user_repository()?;
        let folder = match user.setting("core.hooksPath", "--type=path")? {
            Some(configured) => self.top().join(configured),
            None => user.common_dir.join("hooks"),
        };
        let folder = folder.canonicalize().unwrap_or(folder);
        let location = match folder.strip_prefix(self.top()) {
            _ if folder.starts_with(&user.common_dir) => HookLocation::GitDirectory,
            Ok(path) => HookLocation::Checkout(path.to_owned()),
            Err(_) => HookLocation::Elsewhere,
        };
        let diffs = PathDiff::between(&self.git, &change.base.0, &change.result.0)?.into_iter();
        let deleted = diffs.filter(|diff| diff.after.is_none()).map(|diff| diff.path).collect();
        Ok(UserHooks { repo: self.clone(), change: change.clone(), folder, location, deleted })
    }
}

impl UserHooks {
    /// Whether the hook may exist for a commit with these files. If not, no worktree is needed.
    pub fn may_exist(&self, hook: Hook, files: &Commit) -> Result<bool> {
        if is_executable(&self.folder.join(hook.name())) {
            return Ok(true);
        }
        let HookLocation::Checkout(path) = &self.location else { return Ok(false) };
        Ok(self.repo.entry(files, &path.join(hook.name()))?.is_some())
    }

    /// The folder among the project's files that holds the hooks and their helpers. Husky points
    /// git at a generated folder `_`, whose scripts call those in the folder above.
    pub(super) fn project_folder(&self) -> Option<&Path> {
        let HookLocation::Checkout(path) = &self.location else { return None };
        let folder = if path.ends_with("_") { path.parent()? } else { path };
        (!folder.as_os_str().is_empty()).then_some(folder)
    }

    /// Puts the hooks into the worktree at `root`, which holds `files` and a new `.git`. Returns
    /// their folder, and the files that were added beside those of the commit.
    pub(super) fn install(&self, root: &Path, files: &Commit) -> Result<(PathBuf, Vec<PathBuf>)> {
        let top = self.repo.top();
        let committed: BTreeSet<_> = self.repo.paths_in(files)?.into_iter().collect();
        let mut added = Vec::new();
        for start in LOCAL_SETTINGS.iter().map(Path::new).chain(self.project_folder()) {
            let mut walk = WalkBuilder::new(top.join(start));
            for path in disk::files(walk.standard_filters(false), top).flatten() {
                if !committed.contains(&path)
                    && !self.deleted.contains(&path)
                    && disk::non_folder_above(root, &path).is_none()
                {
                    self.copy(&top.join(&path), &root.join(&path), root)?;
                    added.push(path);
                }
            }
        }
        let folder = match &self.location {
            HookLocation::Checkout(path) => root.join(path),
            HookLocation::Elsewhere => self.folder.clone(),
            HookLocation::GitDirectory => {
                let copy = root.join(".git/hooks");
                self.copy(&self.folder, &copy, root)?;
                copy
            }
        };
        Ok((folder, added))
    }

    /// Copies a file or a folder into the worktree at `root`. A link to one of the project's files
    /// leads to the worktree's version, if there is one.
    fn copy(&self, source: &Path, target: &Path, root: &Path) -> Result<()> {
        let Ok(real) = source.canonicalize() else { return Ok(()) };
        disk::remove(target)?;
        disk::make_parent(target)?;
        if source.is_symlink() {
            let own = real.strip_prefix(self.repo.top()).map(|path| root.join(path));
            let own = own.ok().filter(|own| own.exists() && !own.starts_with(root.join(".git")));
            return symlink(own.unwrap_or(real), target).at(target);
        }
        if source.is_dir() {
            fs::create_dir(target).at(target)?;
            return readable_entries(source).try_for_each(|entry| {
                self.copy(&entry.path(), &target.join(entry.file_name()), root)
            });
        }
        copy_file(source, target).at(source)
    }
}

/// Whether git would run this file as a hook.
pub(super) fn is_executable(file: &Path) -> bool {
    file.is_file() && access(file, Access::EXEC_OK).is_ok()
}
