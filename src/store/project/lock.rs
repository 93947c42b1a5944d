//! File locks that say which hub owns a run or the project folder. The system releases a lock when
//! its process dies.

use std::collections::BTreeMap;
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::{io, thread};

use cap_std::fs::OpenOptions;

use super::version1;
use crate::store::{Error, Layout, Result, RunId};

const IN_PLACE: &str = "in-place";

/// The lock on a run or on the project folder. No other hub can take it until this is dropped.
pub struct RunLock {
    _file: File,
}

impl Layout {
    /// Takes a run's lock. Fails if another hub owns the run.
    pub fn lock(&self, run: &RunId) -> Result<RunLock> {
        if is_held(&version1::lock_file(&self.locations.project, run.as_str())) {
            return Err(Error::Busy(run.clone()));
        }
        let (file, path) = self.lock_file(run.as_str())?;
        // An owner holds the lock exclusively. `is_live` holds it shared for an instant, so retry
        // then.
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

    /// Takes the lock for a run that works in the project folder itself, which only one run at a
    /// time may do.
    pub fn lock_project(&self) -> Result<RunLock> {
        if is_held(&version1::lock_file(&self.locations.project, IN_PLACE)) {
            return Err(Error::ProjectBusy);
        }
        let (file, path) = self.lock_file(IN_PLACE)?;
        match file.try_lock() {
            Ok(()) => Ok(RunLock { _file: file }),
            Err(TryLockError::WouldBlock) => Err(Error::ProjectBusy),
            Err(TryLockError::Error(cause)) => Err(Error::File { path, cause }),
        }
    }

    fn lock_file(&self, name: &str) -> Result<(File, PathBuf)> {
        let locks = self.open_in_state("locks")?;
        let path = locks.path.join(name);
        let file = locks.dir.open_with(name, OpenOptions::new().create(true).append(true));
        Ok((file.map_err(Error::file(&path))?.into_std(), path))
    }

    /// Whether a hub owns the run right now.
    pub fn is_live(&self, run: &RunId) -> bool {
        is_held(&self.folder().join("locks").join(run.as_str()))
            || is_held(&version1::lock_file(&self.locations.project, run.as_str()))
    }

    /// Calls `callback` on another thread once no hub owns the run, even if its hub was killed.
    pub fn on_hub_end(&self, run: &RunId, callback: impl FnOnce() + Send + 'static) -> Result<()> {
        let of_version1 = version1::lock_file(&self.locations.project, run.as_str());
        let lock = if is_held(&of_version1) {
            of_version1
        } else {
            self.folder().join("locks").join(run.as_str())
        };
        on_release(&lock, callback).map_err(Error::file(lock))
    }
}

/// Calls `callback` on another thread once nobody holds the exclusive lock on a file.
///
/// A thread that waits for a lock can't be cancelled, so all callers share one thread for each
/// path. If the file is replaced meanwhile, a callback can come early, and has to look again.
pub(in crate::store) fn on_release(
    lock: &Path,
    callback: impl FnOnce() + Send + 'static,
) -> io::Result<()> {
    type Callbacks = Vec<Box<dyn FnOnce() + Send>>;
    static WAITING: Mutex<BTreeMap<PathBuf, Callbacks>> = Mutex::new(BTreeMap::new());
    let lock_waiting = || WAITING.lock().unwrap_or_else(PoisonError::into_inner);

    let mut waiting = lock_waiting();
    if !waiting.contains_key(lock) {
        let file = File::open(lock)?;
        let path = lock.to_owned();
        thread::Builder::new().name("lock-wait".to_owned()).spawn(move || {
            while file.lock_shared().is_err_and(|cause| cause.kind() == io::ErrorKind::Interrupted)
            {
            }
            drop(file);
            let callbacks = lock_waiting().remove(&path);
            callbacks.into_iter().flatten().for_each(|callback| callback());
        })?;
    }
    waiting.entry(lock.to_owned()).or_default().push(Box::new(callback));
    Ok(())
}

pub(in crate::store) fn is_held(lock: &Path) -> bool {
    // Opening anything but a regular file could block.
    lock.is_file()
        && File::open(lock)
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}
