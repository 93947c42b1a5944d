//! Writes a merged tree into a folder that belongs to the user.
//!
//! Everything that can be checked or prepared is, before the first file changes. Then each file is replaced by a rename.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt as _, PermissionsExt as _, symlink};
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};
use tempfile::TempPath;

use super::delta::{Delta, Mode};
use super::disk;
use super::error::{At, Result};
use super::git;
use super::repo::Repo;
use super::snapshot::Reading;
use crate::turn::DRAFT;

impl Repo {
    /// Turns the folder that was read into `tree`. Gives the files that changed, or those that stood in the way.
    pub(super) fn land(
        &self,
        now: &Reading,
        tree: &str,
    ) -> Result<Result<Vec<String>, Vec<String>>> {
        let root = &now.index.folder;
        let deltas = Delta::between(&self.git, &now.tree, tree)?;
        let (written, removed): (Vec<_>, Vec<_>) =
            deltas.iter().partition(|delta| delta.after.is_some());
        let removed: BTreeSet<_> = removed.iter().map(|delta| delta.path.as_path()).collect();

        let (_scratch, source) = self.scratch_index(&self.git)?;
        source.read(tree)?;
        source.export(written.iter().map(|delta| &delta.path))?;
        for delta in &deltas {
            let folder = nearest_folder(root, &delta.path);
            access(&folder, Access::WRITE_OK).at(&folder)?;
        }
        let drafts = written
            .iter()
            .map(|delta| draft(&source.folder, root, delta))
            .collect::<Result<Vec<_>>>()?;

        // Last of all, so that an edit has the least time to slip in unseen.
        now.index.git.call(["update-index", "-q", "--refresh"]).answer()?;
        let (edited, gone) = now.index.stale()?;
        let touched: BTreeSet<_> = edited.iter().chain(&gone).collect();
        let mut blocked = BTreeSet::new();
        for delta in &deltas {
            if touched.contains(&delta.path) {
                blocked.insert(delta.path.clone());
            } else if delta.before.is_none() {
                blocked.extend(obstacle(root, &delta.path, &removed)?);
            }
        }
        if !blocked.is_empty() {
            return Ok(Err(git::names(blocked)));
        }

        removed.iter().try_for_each(|path| disk::remove(&root.join(path)))?;
        for (delta, draft) in written.iter().zip(drafts) {
            let target = root.join(&delta.path);
            if target.symlink_metadata().is_ok_and(|found| found.is_dir()) {
                remove_empty(&target).at(&target)?;
            }
            disk::make_parent(&target)?;
            draft.persist(&target).at(&target)?;
        }
        for path in removed.iter().filter(|path| disk::non_folder_above(root, path).is_none()) {
            // The user's shell may be in the project's folder, so that one stays even when empty.
            let folders = disk::parents(path).map(|folder| root.join(folder));
            let _ = folders
                .take_while(|folder| *folder != self.project.folder())
                .try_for_each(fs::remove_dir);
        }
        Ok(Ok(git::names(deltas.iter().map(|delta| &delta.path))))
    }
}

/// A file that no commit holds, and that writing a new file at `path` would destroy.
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

/// Puts the new version on disk beside its place, under a temporary name.
fn draft(source: &Path, root: &Path, delta: &Delta) -> Result<TempPath> {
    let (source, target) = (source.join(&delta.path), root.join(&delta.path));
    let write = |draft: &Path| {
        if delta.after == Some(Mode::Symlink) {
            return symlink(fs::read_link(&source)?, draft);
        }
        let mut file = File::create_new(draft)?;
        file.set_permissions(match disk::look(root, &delta.path).filter(fs::Metadata::is_file) {
            Some(old) => Permissions::from_mode(permissions(old.mode(), delta)),
            None => source.metadata()?.permissions(),
        })?;
        std::io::copy(&mut File::open(&source)?, &mut file)?;
        file.sync_data()
    };
    let draft = tempfile::Builder::new()
        .prefix(DRAFT.0)
        .suffix(DRAFT.1)
        .make_in(nearest_folder(root, &delta.path), write);
    Ok(draft.at(&target)?.into_temp_path())
}

/// Git knows only the executable bit. The rest stay as the user set them.
fn permissions(old: u32, delta: &Delta) -> u32 {
    match delta.after {
        after if after == delta.before => old,
        Some(Mode::Executable) => old | (old & 0o444) >> 2,
        _ => old & !0o111,
    }
}
