//! An attempt's `$TMPDIR`. If the hub is killed before it can remove the folder, a later hub does.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt as _, PermissionsExt as _};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::paths::readable_entries;
use crate::paths::remove_all;

const PREFIX: &str = "harness-tui-step-";
/// The subfolder that commands use. It is created only once the lock is held, so that a new folder
/// is never mistaken for an abandoned one.
const INNER: &str = "t";

/// A temp folder that is locked while it is in use, and removed when it is dropped.
#[derive(Debug)]
pub(super) struct AttemptTempDir {
    path: PathBuf,
    folder: TempDir,
    _lock: File,
}

impl AttemptTempDir {
    pub fn new() -> io::Result<Self> {
        let private = Permissions::from_mode(0o700);
        let parent = std::env::temp_dir().canonicalize()?;
        let folder =
            tempfile::Builder::new().prefix(PREFIX).permissions(private).tempdir_in(parent)?;
        let lock = File::open(folder.path())?;
        let path = folder.path().join(INNER);
        lock.lock()?;
        fs::create_dir(&path)?;
        Ok(Self { path, folder, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Returns the parent of [`Self::path`], which commands can't write to.
    pub fn private(&self) -> &Path {
        self.folder.path()
    }
}

/// Removes the folder even if commands have left read-only folders in it, at which [`TempDir`]
/// would give up.
impl Drop for AttemptTempDir {
    fn drop(&mut self) {
        let _ = remove_all(self.private());
    }
}

/// Removes this user's attempt temp folders that no process has locked.
pub fn remove_abandoned_temp_dirs() {
    let user = rustix::process::geteuid().as_raw();
    for entry in readable_entries(std::env::temp_dir()) {
        let path = entry.path();
        if entry.file_name().to_string_lossy().starts_with(PREFIX)
            && entry.metadata().is_ok_and(|found| found.is_dir() && found.uid() == user)
            && path.join(INNER).exists()
            && File::open(&path).is_ok_and(|folder| folder.try_lock().is_ok())
        {
            let _ = remove_all(&path);
        }
    }
}
