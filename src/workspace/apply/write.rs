//! Writes a merged tree into a folder that belongs to the user.
//!
//! First every new version is written to a temporary file, and every possible check is made. Only
//! then do the user's files change, each by a rename. The `transaction` module makes the whole
//! change atomic.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt as _, PermissionsExt as _, symlink};
use std::path::{Path, PathBuf};

use ignore::WalkBuilder;
use rustix::fs::{Access, access};
use tempfile::TempPath;

use crate::turn::TEMP_FILE_AFFIXES;
use crate::workspace::error::{PathContext, Result};
use crate::workspace::git::index::Index;
use crate::workspace::git::path_diff::{FileMode, PathDiff};
use crate::workspace::repo::Repo;
use crate::workspace::snapshot::FolderContents;
use crate::workspace::{disk, git};

/// The outcome of preparing to write a tree. None of the user's files has changed yet.
pub enum WritePlan<'a> {
    /// The write can go ahead.
    Ready(StagedWrite<'a>),
    /// These files would be overwritten, and no commit holds them as they are now.
    Blocked(BTreeSet<PathBuf>),
}

/// A change whose new files are on disk under temporary names. Dropping it removes them.
pub struct StagedWrite<'a> {
    repo: &'a Repo,
    root: &'a Path,
    written: Vec<(PathDiff, TempPath)>,
    removed: Vec<PathDiff>,
}

impl Repo {
    /// Prepares to change the folder from its contents `now` to `tree`, by writing the new files
    /// under temporary names.
    pub(in crate::workspace) fn plan_write<'a>(
        &'a self,
        now: &'a FolderContents,
        tree: &str,
        temporary_prefix: &str,
    ) -> Result<WritePlan<'a>> {
        let root = &now.folder;
        let diffs = PathDiff::between(&self.git, &now.tree, tree)?;
        for diff in &diffs {
            let folder = nearest_folder(root, &diff.path);
            access(&folder, Access::WRITE_OK).at(&folder)?;
        }
        let (written, removed): (Vec<_>, Vec<_>) =
            diffs.into_iter().partition(|diff| diff.after.is_some());

        let (scratch, source) = self.scratch_index(&self.git)?;
        source.read_tree(tree)?;
        source.export(written.iter().map(|diff| &diff.path))?;
        let temp_files = written
            .iter()
            .map(|diff| write_temp_file(&source.folder, root, diff, temporary_prefix))
            .collect::<Result<Vec<_>>>()?;

        // This check comes last, so that an edit has the least time to slip in unseen. It has an
        // index of its own, so that git reads no file but those that are about to change.
        let expected = Index::new(&self.git, scratch.path().join("expected"), root);
        let entries = self.entries(&now.tree)?;
        expected.set_entries(written.iter().chain(&removed).filter_map(
            |PathDiff { path, .. }| {
                entries
                    .get(path)
                    .map(|entry| (path.as_path(), Some(entry.mode), entry.blob.as_str()))
            },
        ))?;
        expected.git.command(["update-index", "-q", "--refresh"]).yes_or_no()?;
        let (edited, gone) = expected.changed_and_deleted()?;
        let touched: BTreeSet<_> = edited.iter().chain(&gone).collect();
        let removed_paths = removed.iter().map(|diff| diff.path.as_path()).collect();
        let mut blocked = BTreeSet::new();
        for diff in written.iter().chain(&removed) {
            if touched.contains(&diff.path) {
                blocked.insert(diff.path.clone());
            } else if diff.before.is_none() {
                blocked.extend(obstacle(root, &diff.path, &removed_paths)?);
            }
        }
        if !blocked.is_empty() {
            return Ok(WritePlan::Blocked(blocked));
        }
        let written = written.into_iter().zip(temp_files).collect();
        Ok(WritePlan::Ready(StagedWrite { repo: self, root, written, removed }))
    }

    /// Removes the folders above these paths that are empty.
    pub(in crate::workspace) fn remove_empty_folders<'a>(
        &self,
        root: &Path,
        paths: impl Iterator<Item = &'a Path>,
    ) {
        let reachable = paths.filter(|path| disk::non_folder_above(root, path).is_none());
        let folders: BTreeSet<_> = reachable.flat_map(disk::parents).collect();
        // In reverse order, a folder comes before the folder that holds it.
        for folder in folders.iter().rev().map(|folder| root.join(folder)) {
            // The user's shell may be in the project's folder, so that one stays even when empty.
            if folder != self.project.folder() {
                let _ = fs::remove_dir(folder);
            }
        }
    }
}

impl StagedWrite<'_> {
    /// Changes the user's files, and returns their names once the changes are on disk.
    pub fn write(self) -> Result<Vec<String>> {
        let Self { repo, root, written, removed } = self;
        let paths = written.iter().map(|(diff, _)| diff).chain(&removed);
        let paths: BTreeSet<_> = paths.map(|diff| diff.path.clone()).collect();
        // New files come before removals, so that a renamed file is always at one of its paths. The
        // exception is a file whose place is taken by something that has to be removed first.
        let (waiting, free): (Vec<_>, Vec<_>) = written.into_iter().partition(|(diff, _)| {
            diff.before.is_none()
                && (disk::metadata_no_follow(root, &diff.path).is_some()
                    || disk::non_folder_above(root, &diff.path).is_some())
        });
        let put_in_place = |(diff, temp_path): (PathDiff, TempPath)| {
            let target = root.join(&diff.path);
            if target.symlink_metadata().is_ok_and(|found| found.is_dir()) {
                remove_empty(&target).at(&target)?;
            }
            disk::make_parent(&target)?;
            temp_path.persist(&target).at(&target)
        };
        free.into_iter().try_for_each(put_in_place)?;
        removed.iter().try_for_each(|diff| disk::remove(&root.join(&diff.path)))?;
        waiting.into_iter().try_for_each(put_in_place)?;
        repo.remove_empty_folders(root, removed.iter().map(|diff| diff.path.as_path()));

        let folders: BTreeSet<_> = paths.iter().flat_map(|path| path.ancestors().skip(1)).collect();
        folders.into_iter().try_for_each(|folder| disk::sync_folder(&root.join(folder)))?;
        Ok(git::display_paths(paths))
    }
}

/// Removes the temporary files with this prefix that an interrupted process left under `root`.
pub fn remove_temporary_files(root: &Path, prefix: &str) -> Result<()> {
    let is_temporary = |path: &PathBuf| {
        path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(prefix))
    };
    let files = disk::files(WalkBuilder::new(root).standard_filters(false), root).flatten();
    files.filter(is_temporary).try_for_each(|path| disk::remove(&root.join(path)))
}

/// Finds a file that no commit holds, and that writing a new file at `path` would destroy.
fn obstacle(root: &Path, path: &Path, removed: &BTreeSet<&Path>) -> Result<Option<PathBuf>> {
    if let Some(above) = disk::non_folder_above(root, path) {
        return Ok((!removed.contains(above)).then(|| above.to_owned()));
    }
    let Some(found) = disk::metadata_no_follow(root, path) else { return Ok(None) };
    if found.is_dir() {
        let folder = root.join(path);
        for entry in fs::read_dir(&folder).at(&folder)? {
            let inner = path.join(entry.at(&folder)?.file_name());
            if !removed.contains(inner.as_path())
                && let Some(obstacle) = obstacle(root, &inner, removed)?
            {
                return Ok(Some(obstacle));
            }
        }
        return Ok(None);
    }
    // Where names ignore case, a file that is renamed in case only seems to be in its own way.
    let is_same = |old: &&Path| {
        found.nlink() == 1
            && disk::metadata_no_follow(root, old).is_some_and(|old| old.ino() == found.ino())
    };
    Ok((!removed.iter().any(is_same)).then(|| path.to_owned()))
}

fn remove_empty(folder: &Path) -> std::io::Result<()> {
    fs::read_dir(folder)?.try_for_each(|entry| remove_empty(&entry?.path()))?;
    fs::remove_dir(folder)
}

/// The innermost folder on the way to `path` that exists already.
fn nearest_folder(root: &Path, path: &Path) -> PathBuf {
    let exists =
        |folder: &&Path| disk::metadata_no_follow(root, folder).is_some_and(|found| found.is_dir());
    disk::parents(path).find(exists).map_or_else(|| root.to_owned(), |folder| root.join(folder))
}

/// Writes the new version of a file under a temporary name, as near to its destination as possible.
fn write_temp_file(source: &Path, root: &Path, diff: &PathDiff, prefix: &str) -> Result<TempPath> {
    let source = source.join(&diff.path);
    let target = root.join(&diff.path);
    let mut name = tempfile::Builder::new();
    let name = name.prefix(prefix).suffix(TEMP_FILE_AFFIXES.1);
    let folder = nearest_folder(root, &diff.path);
    if diff.after == Some(FileMode::Symlink) {
        let link = name.make_in(folder, |temp_path| symlink(fs::read_link(&source)?, temp_path));
        return Ok(link.at(&target)?.into_temp_path());
    }
    // The file is owned before it is filled, so that a failure to write it also removes it.
    let (mut file, temp_path) =
        name.make_in(folder, |temp_path| File::create_new(temp_path)).at(&target)?.into_parts();
    let mut fill = || {
        file.set_permissions(
            match disk::metadata_no_follow(root, &diff.path).filter(fs::Metadata::is_file) {
                Some(old) => Permissions::from_mode(permissions(old.mode(), diff)),
                None => source.metadata()?.permissions(),
            },
        )?;
        std::io::copy(&mut File::open(&source)?, &mut file)?;
        file.sync_data()
    };
    fill().at(&target)?;
    Ok(temp_path)
}

/// Returns the permissions for a file's new version. Git knows only the executable bit, so the
/// other bits stay as the user set them.
fn permissions(old: u32, diff: &PathDiff) -> u32 {
    match diff.after {
        after if after == diff.before => old,
        // Whoever may read the file may now execute it. Each execute bit is two below its read bit.
        Some(FileMode::Executable) => old | (old & 0o444) >> 2,
        Some(FileMode::File | FileMode::Symlink | FileMode::Submodule) | None => old & !0o111,
    }
}
