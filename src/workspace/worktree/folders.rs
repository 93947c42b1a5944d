//! Lists the folders that a sandbox must open for a worktree.

use std::fs;
use std::path::{Path, PathBuf};

use super::slot::Slot;
use crate::workspace::git;

/// The folders that belong to a worktree, or that its git reads.
#[derive(Clone, Debug)]
pub struct WorktreeFolders {
    pub root: PathBuf,
    /// The project's folder in it.
    pub cwd: PathBuf,
    /// The folder for what the worktree's commands write to package caches.
    pub caches: PathBuf,
    /// Every folder in which the worktree's git looks for objects.
    pub git_objects: Vec<PathBuf>,
    /// The user's git objects, and the empty folder among `git_objects` on which they can be
    /// mounted.
    pub borrowed_objects: Option<(PathBuf, PathBuf)>,
}

impl Slot {
    pub fn folders(&self) -> WorktreeFolders {
        let repo = &self.repo;
        let root = self.index.folder.clone();
        let user_objects = repo.project.common_dir.as_ref().map(|dir| dir.join("objects"));
        let mut git_objects = vec![repo.dir.join("git/objects"), self.objects_mount_point()];
        git_objects.extend(user_objects.iter().flat_map(|objects| alternates(objects)));
        git_objects.extend(user_objects.clone());
        WorktreeFolders {
            cwd: repo.project.folder_in(&root),
            caches: self.caches(),
            borrowed_objects: user_objects
                .map(|user_objects| (user_objects, self.objects_mount_point())),
            git_objects,
            root,
        }
    }

    pub fn caches(&self) -> PathBuf {
        self.repo.slot_folder(self.number).join("caches")
    }
}

/// The folders from which a repository borrows objects, as one cloned with `--reference` does.
fn alternates(objects: &Path) -> Vec<PathBuf> {
    let listed = fs::read(objects.join("info/alternates")).unwrap_or_default();
    let lines = listed.split(|byte| *byte == b'\n').filter(|line| !line.is_empty());
    lines.map(|line| objects.join(git::path(line))).collect()
}
