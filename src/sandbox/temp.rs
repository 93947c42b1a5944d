//! An attempt's `$TMPDIR`, which doesn't outlast even a hub that is killed.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt as _, PermissionsExt as _};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::paths::remove_all;

const PREFIX: &str = "harness-tui-step-";
/// Made only once the lock is held, so that no sweep takes a new folder for an abandoned one.
const INNER: &str = "t";

#[derive(Debug)]
pub(super) struct Temp {
    path: PathBuf,
    folder: TempDir,
    _lock: File,
}

impl Temp {
    pub fn new() -> io::Result<Self> {
        let private = Permissions::from_mode(0o700);
        let parent = std::env::temp_dir().canonicalize()?;
        let folder =
            tempfile::Builder::new().prefix(PREFIX).permissions(private).tempdir_in(parent)?;
        let (lock, path) = (File::open(folder.path())?, folder.path().join(INNER));
        lock.lock()?;
        fs::create_dir(&path)?;
        Ok(Self { path, folder, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The folder around it, which commands can't write to.
    pub fn private(&self) -> &Path {
        self.folder.path()
    }
}

/// Commands may leave read-only folders, at which [`TempDir`] would give up.
impl Drop for Temp {
    fn drop(&mut self) {
        let _ = remove_all(self.private());
    }
}

/// Removes the user's temp folders that no process holds.
pub fn sweep() {
    let user = rustix::process::geteuid().as_raw();
    for entry in std::env::temp_dir().read_dir().into_iter().flatten().flatten() {
        let path = entry.path();
        if entry.file_name().to_string_lossy().starts_with(PREFIX)
            && entry.metadata().is_ok_and(|it| it.is_dir() && it.uid() == user)
            && path.join(INNER).exists()
            && File::open(&path).is_ok_and(|folder| folder.try_lock().is_ok())
        {
            let _ = remove_all(&path);
        }
    }
}
