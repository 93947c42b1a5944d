//! Who owns a run, or the project folder. The system lets go of a lock when its process dies.

use std::fs::{File, TryLockError};
use std::path::PathBuf;

use cap_std::fs::OpenOptions;

use super::{Error, Layout, Result, RunId};

/// While it lives, no other hub can own the run.
pub struct RunLock {
    _file: File,
}

impl Layout {
    pub fn lock(&self, run: &RunId) -> Result<RunLock> {
        let (file, path) = self.lock_file(run.as_str())?;
        // Someone who only looks holds it for an instant; an owner holds it exclusively.
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(RunLock { _file: file }),
                Err(TryLockError::WouldBlock) if self.is_live(run) => {
                    return Err(Error::Busy(run.clone()));
                }
                Err(TryLockError::WouldBlock) => std::thread::yield_now(),
                Err(TryLockError::Error(cause)) => return Err(Error::File { path, cause }),
            }
        }
    }

    /// For a run that works in the project folder itself, which only one at a time may.
    pub fn lock_project(&self) -> Result<RunLock> {
        let (file, path) = self.lock_file("in-place")?;
        match file.try_lock() {
            Ok(()) => Ok(RunLock { _file: file }),
            Err(TryLockError::WouldBlock) => Err(Error::ProjectBusy),
            Err(TryLockError::Error(cause)) => Err(Error::File { path, cause }),
        }
    }

    fn lock_file(&self, name: &str) -> Result<(File, PathBuf)> {
        let locks = self.open(".harness/locks")?;
        let path = locks.path.join(name);
        let file = locks.dir.open_with(name, OpenOptions::new().create(true).append(true));
        Ok((file.map_err(Error::file(&path))?.into_std(), path))
    }

    /// Whether a hub owns the run right now.
    pub fn is_live(&self, run: &RunId) -> bool {
        let file = File::open(self.harness().join("locks").join(run.as_str()));
        file.is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }
}
