//! File system helpers: locks, JSON records that survive a crash, and lookups that don't follow
//! symlinks.

use std::fs::{self, File, Metadata, TryLockError};
use std::io::{ErrorKind, Write as _};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::error::{PathContext, Result};
use crate::paths::readable_entries;

/// The prefix of a record's temporary name while it is being written.
const UNFINISHED: &str = ".tmp";

/// A lock between threads and processes, which the system lifts when its holder dies.
#[derive(Debug)]
pub struct FileLock(File);

impl FileLock {
    pub fn exclusive(path: &Path) -> Result<Self> {
        let file = Self::open(path)?;
        file.lock().at(path)?;
        Ok(Self(file))
    }

    pub fn shared(path: &Path) -> Result<Self> {
        let file = Self::open(path)?;
        file.lock_shared().at(path)?;
        Ok(Self(file))
    }

    pub fn try_exclusive(path: &Path) -> Result<Option<Self>> {
        let file = Self::open(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).at(path),
        }
    }

    fn open(path: &Path) -> Result<File> {
        File::options().create(true).append(true).open(path).at(path)
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        // Closing is not enough while another thread's child, not yet executed, shares the
        // descriptor.
        let _ = self.0.unlock();
    }
}

/// Reads a JSON record, or returns the default value if the file doesn't exist.
pub fn load<T: DeserializeOwned + Default>(path: &Path) -> Result<T> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(T::default()),
        read => serde_json::from_slice(&read.at(path)?).at(path),
    }
}

/// Writes a JSON record atomically.
pub fn save(path: &Path, record: &impl Serialize) -> Result<()> {
    write_atomically(path, &serde_json::to_vec(record).at(path)?)
}

/// Writes a file so that a crash leaves either the old contents or the new.
pub fn write_atomically(path: &Path, contents: &[u8]) -> Result<()> {
    let folder = make_parent(path)?;
    let mut file = tempfile::NamedTempFile::with_prefix_in(UNFINISHED, folder).at(folder)?;
    file.write_all(contents).and_then(|()| file.as_file().sync_data()).at(path)?;
    file.persist(path).at(path).map(drop)
}

/// Removes what killed processes left of the records that they were writing in `folder`.
pub fn remove_unfinished_records(folder: &Path) {
    for entry in readable_entries(folder) {
        if entry.file_name().to_string_lossy().starts_with(UNFINISHED) {
            let _ = fs::remove_file(entry.path());
        }
    }
}

/// Makes the creation, renaming or removal of `path` survive a power cut.
pub fn sync_parent(path: &Path) -> Result<()> {
    path.parent().map_or(Ok(()), sync_folder)
}

/// Writes a folder's entries to disk, if it still exists and its file system can do that.
pub fn sync_folder(folder: &Path) -> Result<()> {
    use ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    if !folder.is_dir() {
        return Ok(());
    }
    match File::open(folder).and_then(|folder| folder.sync_all()) {
        Err(error) if matches!(error.kind(), InvalidInput | PermissionDenied | Unsupported) => {
            Ok(())
        }
        synced => synced.at(folder),
    }
}

/// Whether `path` is under `root` with exactly this spelling, even where names ignore case.
pub fn is_spelled_as(root: &Path, path: &Path) -> bool {
    path.ancestors().filter_map(|part| part.parent().zip(part.file_name())).all(|(folder, name)| {
        let mut entries = readable_entries(root.join(folder));
        entries.any(|entry| entry.file_name() == name)
    })
}

pub fn make_parent(path: &Path) -> Result<&Path> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder).at(folder)?;
    Ok(folder)
}

/// Removes a file, link or folder, if it is there.
pub fn remove(path: &Path) -> Result<()> {
    crate::paths::remove_all(path).at(path)
}

/// Removes what is at `path` under `root`, and the folders that this leaves empty.
pub fn remove_with_empty_parents(root: &Path, path: &Path) -> Result<()> {
    if metadata_no_follow(root, path).is_some() {
        remove(&root.join(path))?;
        let _ = parents(path).try_for_each(|folder| fs::remove_dir(root.join(folder)));
    }
    Ok(())
}

/// Returns the metadata of `path` under `root`, or `None` if it is missing or a folder above it is
/// a symlink.
pub fn metadata_no_follow(root: &Path, path: &Path) -> Option<Metadata> {
    root.join(path).symlink_metadata().ok().filter(|_| non_folder_above(root, path).is_none())
}

/// Returns the outermost file or symlink that is in the place of one of the folders above `path`.
pub fn non_folder_above<'a>(root: &Path, path: &'a Path) -> Option<&'a Path> {
    parents(path)
        .filter(|above| root.join(above).symlink_metadata().is_ok_and(|found| !found.is_dir()))
        .last()
}

/// The folders that a relative path goes through, innermost first.
pub fn parents(path: &Path) -> impl Iterator<Item = &Path> {
    path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty())
}

/// Runs two functions at the same time, the first on a new thread, and returns both results.
pub fn in_parallel<A: Send, B>(
    first: impl FnOnce() -> A + Send,
    second: impl FnOnce() -> B,
) -> (A, B) {
    std::thread::scope(|scope| {
        let first = scope.spawn(first);
        let second = second();
        (first.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), second)
    })
}

/// The files and symlinks that a walk finds, relative to `root`. Nothing inside a `.git` counts.
pub fn files(
    walk: &mut ignore::WalkBuilder,
    root: &Path,
) -> impl Iterator<Item = Result<PathBuf>> + use<> {
    let root = root.to_owned();
    walk.filter_entry(|entry| entry.file_name() != ".git").build().filter_map(move |entry| {
        match entry {
            Ok(entry)
                if entry.file_type().is_some_and(|kind| kind.is_file() || kind.is_symlink()) =>
            {
                entry.path().strip_prefix(&root).ok().map(|path| Ok(path.to_owned()))
            }
            Err(error)
                if error.io_error().is_some_and(|cause| cause.kind() != ErrorKind::NotFound) =>
            {
                let place = match &error {
                    ignore::Error::WithPath { path, .. } => path.clone(),
                    _ => root.clone(),
                };
                error.into_io_error().map(|cause| Err(cause).at(&place))
            }
            _ => None,
        }
    })
}
