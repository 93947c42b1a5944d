//! The packages that a project's set-up downloaded while it had the user's logins.
//!
//! Later worktrees read them, so that they need no logins themselves. Each such set-up fills a new
//! folder, which never changes once it is the current one. A folder is locked while it is in use,
//! and removed when it is neither current nor locked.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use crate::paths::remove_all;

const CURRENT: &str = "current";
const PREFIX: &str = "set-";
const DIGEST: &str = "digest";

/// The store of packages that a project's trusted set-ups have downloaded.
#[derive(Clone, Debug)]
pub struct Downloads {
    folder: PathBuf,
}

/// A folder of downloads that a set-up is still filling. Other sandboxes see it only once it is
/// published.
pub struct PendingDownloads {
    downloads: Downloads,
    folder: PathBuf,
    _in_use: File,
}

impl Downloads {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder }
    }

    /// Whether the current downloads are those of the set-up and the lockfiles with this digest.
    pub fn match_digest(&self, digest: &str) -> bool {
        fs::read_to_string(self.folder.join(CURRENT).join(DIGEST))
            .is_ok_and(|stored| stored == digest)
    }

    /// Creates an empty folder for a set-up to download into.
    pub fn begin(&self) -> io::Result<PendingDownloads> {
        let _changing = self.lock()?;
        let folder = tempfile::Builder::new().prefix(PREFIX).tempdir_in(&self.folder)?.keep();
        Ok(PendingDownloads { downloads: self.clone(), _in_use: lock_in_use(&folder)?, folder })
    }

    /// Removes all downloads that no command is using.
    pub fn clear(&self) -> io::Result<()> {
        let _changing = self.lock()?;
        remove_all(&self.folder.join(CURRENT))?;
        self.remove_unused()
    }

    /// The current folder, and a lock that keeps it from being removed.
    pub(super) fn current(&self) -> Option<(PathBuf, File)> {
        let link = Some(self.folder.join(CURRENT)).filter(|link| link.exists())?;
        let _changing = self.lock().ok()?;
        let folder = link.canonicalize().ok()?;
        Some((folder.clone(), lock_in_use(&folder).ok()?))
    }

    fn lock(&self) -> io::Result<File> {
        fs::create_dir_all(&self.folder)?;
        let lock = File::open(&self.folder)?;
        lock.lock()?;
        Ok(lock)
    }

    fn remove_unused(&self) -> io::Result<()> {
        let current = self.folder.join(CURRENT).read_link().unwrap_or_default();
        for entry in self.folder.read_dir()? {
            let (name, path) = entry.map(|entry| (entry.file_name(), entry.path()))?;
            let is_old = name.to_string_lossy().starts_with(PREFIX) && name != current;
            if is_old && File::open(&path)?.try_lock().is_ok() {
                remove_all(&path)?;
            }
        }
        Ok(())
    }
}

impl PendingDownloads {
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Makes these the current downloads. The sandbox that wrote them must have been dropped.
    pub fn publish(self, digest: &str) -> io::Result<()> {
        let _changing = self.downloads.lock()?;
        fs::write(self.folder.join(DIGEST), digest)?;
        let next = self.folder.join(CURRENT);
        let current = self.downloads.folder.join(CURRENT);
        symlink(self.folder.file_name().unwrap_or_default(), &next)?;
        fs::rename(next, current)?;
        self.downloads.remove_unused()
    }
}

/// Takes a shared lock on a folder of downloads, which keeps it from being removed.
fn lock_in_use(folder: &Path) -> io::Result<File> {
    let lock = File::open(folder)?;
    lock.lock_shared()?;
    Ok(lock)
}
