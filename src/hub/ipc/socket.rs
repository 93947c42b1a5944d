//! Where a live run's hub is reached: a Unix socket in a folder that only its owner can enter.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt as _, MetadataExt as _, PermissionsExt as _};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use sha2::{Digest as _, Sha256};
use tokio::net::UnixListener;

use crate::project::Project;
use crate::store::RunId;

/// A socket's path may have 103 bytes on macOS, and 107 on Linux.
const MAX_PATH_BYTES: usize = 100;

/// The location of a run's socket.
pub(in crate::hub) struct Address {
    folder: PathBuf,
    name: String,
}

/// A listening socket. Its file is removed when this is dropped.
pub(in crate::hub) struct BoundSocket {
    pub listener: UnixListener,
    path: PathBuf,
}

impl Address {
    pub fn of(project: &Project, run: &RunId) -> Self {
        let locations = &project.catalog.locations;
        let owner = locations.state.join(project.layout.id()).join(run.as_str());
        let digest = Sha256::digest(owner.as_os_str().as_encoded_bytes());
        let folder = locations.state.join("sockets");
        let name = hex::encode(&digest[..8]);
        if folder.join(&name).as_os_str().len() <= MAX_PATH_BYTES {
            return Self { folder, name };
        }
        // Don't use TMPDIR, which can differ from one terminal to the next.
        Self { folder: format!("/tmp/harness-tui-{}", user_id()).into(), name }
    }

    /// Starts listening. The caller must hold the run's lock, which proves that any existing socket
    /// belongs to a dead hub.
    pub fn bind(&self) -> io::Result<BoundSocket> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let path = self.checked_path()?;
        self.clear();
        let bound = BoundSocket { listener: UnixListener::bind(&path)?, path };
        fs::set_permissions(&bound.path, Permissions::from_mode(0o600))?;
        Ok(bound)
    }

    /// Removes the socket's file. The caller must hold the run's lock.
    pub fn clear(&self) {
        let _ = self.checked_path().and_then(fs::remove_file);
    }

    pub fn connect(&self) -> io::Result<UnixStream> {
        UnixStream::connect(self.checked_path()?)
    }

    /// Returns the socket's path, after checking that only this user can enter its folder. Anyone
    /// who could put a socket there would be sent the operator token.
    fn checked_path(&self) -> io::Result<PathBuf> {
        let folder = fs::symlink_metadata(&self.folder)?;
        if !folder.is_dir() || folder.uid() != user_id() || folder.mode() & 0o077 != 0 {
            let folder = self.folder.display();
            return Err(io::Error::other(format!(
                "{folder} must be a folder of yours that only you can enter (chmod 700)"
            )));
        }
        Ok(self.folder.join(&self.name))
    }
}

impl Drop for BoundSocket {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

fn user_id() -> u32 {
    rustix::process::geteuid().as_raw()
}
