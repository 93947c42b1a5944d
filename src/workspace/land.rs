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

use super::delta::{Delta, Mode};
use super::disk;
use super::error::{At, Result};
use super::git;
use super::index::Index;
use super::repo::Repo;
use super::snapshot::Reading;
use crate::turn::DRAFT;

/// The outcome of preparing to write a tree. None of the user's files has changed yet.
pub enum Landing<'a> {
    /// The write can go ahead.
    Ready(Ready<'a>),
    /// These files would be overwritten, and no commit holds them as they are now.
    Blocked(BTreeSet<PathBuf>),
}

/// A change whose new files are on disk under temporary names. Dropping it removes them.
pub struct Ready<'a> {
    repo: &'a Repo,
    root: &'a Path,
    written: Vec<(Delta, TempPath)>,
    removed: Vec<Delta>,
}

impl Repo {
    /// Prepares to change the folder from its contents `now` to `tree`, by writing the new files
    /// under temporary names.
    pub(super) fn prepare_landing<'a>(
        &'a self,
        now: &'a Reading,
        tree: &str,
        temporary_prefix: &str,
    ) -> Result<Landing<'a>> {
        let root = &now.folder;
        let deltas = Delta::between(&self.git, &now.tree, tree)?;
        for delta in &deltas {
            let folder = nearest_folder(root, &delta.path);
            access(&folder, Access::WRITE_OK).at(&folder)?;
        }
        let (written, removed): (Vec<_>, Vec<_>) =
            deltas.into_iter().partition(|delta| delta.after.is_some());

        let (scratch, source) = self.scratch_index(&self.git)?;
        source.read(tree)?;
        source.export(written.iter().map(|delta| &delta.path))?;
        let drafts = written
            .iter()
            .map(|delta| draft(&source.folder, root, delta, temporary_prefix))
            .collect::<Result<Vec<_>>>()?;

        // This check comes last, so that an edit has the least time to slip in unseen. It has an
        // index of its own, so that git reads no file but those that are about to change.
        let expected = Index::new(&self.git, scratch.path().join("expected"), root);
        let entries = self.entries(&now.tree)?;
        expected.put(written.iter().chain(&removed).filter_map(|Delta { path, .. }| {
            entries.get(path).map(|entry| (path.as_path(), Some(entry.mode), entry.blob.as_str()))
        }))?;
        expected.git.call(["update-index", "-q", "--refresh"]).answer()?;
        let (edited, gone) = expected.stale()?;
        let touched: BTreeSet<_> = edited.iter().chain(&gone).collect();
        let removed_paths = removed.iter().map(|delta| delta.path.as_path()).collect();
        let mut blocked = BTreeSet::new();
        for delta in written.iter().chain(&removed) {
            if touched.contains(&delta.path) {
                blocked.insert(delta.path.clone());
            } else if delta.before.is_none() {
                blocked.extend(obstacle(root, &delta.path, &removed_paths)?);
            }
        }
        if !blocked.is_empty() {
            return Ok(Landing::Blocked(blocked));
        }
        let written = written.into_iter().zip(drafts).collect();
        Ok(Landing::Ready(Ready { repo: self, root, written, removed }))
    }

    /// Removes the folders above these paths that are empty.
    pub(super) fn remove_empty_folders<'a>(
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

impl Ready<'_> {
    /// Changes the user's files, and returns their names once the changes are on disk.
    pub fn land(self) -> Result<Vec<String>> {
        let Self { repo, root, written, removed } = self;
        let paths = written.iter().map(|(delta, _)| delta).chain(&removed);
        let paths: BTreeSet<_> = paths.map(|delta| delta.path.clone()).collect();
        // New files come before removals, so that a renamed file is always at one of its paths. The
        // exception is a file whose place is taken by something that has to be removed first.
        let (waiting, free): (Vec<_>, Vec<_>) = written.into_iter().partition(|(delta, _)| {
            delta.before.is_none()
                && (disk::look(root, &delta.path).is_some()
                    || disk::non_folder_above(root, &delta.path).is_some())
        });
        let put_in_place = |(delta, draft): (Delta, TempPath)| {
            let target = root.join(&delta.path);
            if target.symlink_metadata().is_ok_and(|found| found.is_dir()) {
                remove_empty(&target).at(&target)?;
            }
            disk::make_parent(&target)?;
            draft.persist(&target).at(&target)
        };
        free.into_iter().try_for_each(put_in_place)?;
        removed.iter().try_for_each(|delta| disk::remove(&root.join(&delta.path)))?;
        waiting.into_iter().try_for_each(put_in_place)?;
        repo.remove_empty_folders(root, removed.iter().map(|delta| delta.path.as_path()));

        let folders: BTreeSet<_> = paths.iter().flat_map(|path| path.ancestors().skip(1)).collect();
        folders.into_iter().try_for_each(|folder| disk::sync_folder(&root.join(folder)))?;
        Ok(git::names(paths))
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
    let Some(found) = disk::look(root, path) else { return Ok(None) };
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
        found.nlink() == 1 && disk::look(root, old).is_some_and(|old| old.ino() == found.ino())
    };
    Ok((!removed.iter().any(is_same)).then(|| path.to_owned()))
}

fn remove_empty(folder: &Path) -> std::io::Result<()> {
    fs::read_dir(folder)?.try_for_each(|entry| remove_empty(&entry?.path()))?;
    fs::remove_dir(folder)
}

/// The innermost folder on the way to `path` that exists already.
fn nearest_folder(root: &Path, path: &Path) -> PathBuf {
    let exists = |folder: &&Path| disk::look(root, folder).is_some_and(|found| found.is_dir());
    disk::parents(path).find(exists).map_or_else(|| root.to_owned(), |folder| root.join(folder))
}

/// Writes the new version of a file under a temporary name, as near to its destination as possible.
fn draft(source: &Path, root: &Path, delta: &Delta, prefix: &str) -> Result<TempPath> {
    let (source, target) = (source.join(&delta.path), root.join(&delta.path));
    let mut name = tempfile::Builder::new();
    let name = name.prefix(prefix).suffix(DRAFT.1);
    let folder = nearest_folder(root, &delta.path);
    if delta.after == Some(Mode::Symlink) {
        let link = name.make_in(folder, |draft| symlink(fs::read_link(&source)?, draft));
        return Ok(link.at(&target)?.into_temp_path());
    }
    // The file is owned before it is filled, so that a failure to write it also removes it.
    let (mut file, draft) =
        name.make_in(folder, |draft| File::create_new(draft)).at(&target)?.into_parts();
    let mut fill = || {
        file.set_permissions(match disk::look(root, &delta.path).filter(fs::Metadata::is_file) {
            Some(old) => Permissions::from_mode(permissions(old.mode(), delta)),
            None => source.metadata()?.permissions(),
        })?;
        std::io::copy(&mut File::open(&source)?, &mut file)?;
        file.sync_data()
    };
    fill().at(&target)?;
    Ok(draft)
}

/// Returns the permissions for a file's new version. Git knows only the executable bit, so the
/// other bits stay as the user set them.
fn permissions(old: u32, delta: &Delta) -> u32 {
    match delta.after {
        after if after == delta.before => old,
        Some(Mode::Executable) => old | (old & 0o444) >> 2,
        Some(Mode::File | Mode::Symlink | Mode::Submodule) | None => old & !0o111,
    }
}
