//! The client that a hub is started for, and how long that hub lives.

use std::io::{self, Read as _};
use std::os::unix::net::UnixStream;

use tokio_util::sync::CancellationToken;

use super::wire::ClientRole;

/// The client that a hub is started for.
pub(in crate::hub) struct FirstClient {
    pub stream: UnixStream,
    pub lifetime: HubLifetime,
}

impl FirstClient {
    /// An operator who gave up while the snapshot was taken wants no run.
    pub fn ensure_connected(&self) -> io::Result<()> {
        self.stream.set_nonblocking(true)?;
        match (&self.stream).read(&mut [0]) {
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => Ok(()),
            _ => Err(io::ErrorKind::BrokenPipe.into()),
        }
    }
}

/// Where a hub runs, and when it ends.
pub(in crate::hub) enum HubLifetime {
    /// In the host's process, and for the host alone.
    Private,
    /// In the host's process, until the host hangs up.
    Foreground,
    /// Until the run has stopped and every client has left, or until it is dismissed.
    Background { role: ClientRole, shutdown: CancellationToken },
}
