//! The client that a hub is started for, and how long that hub lives.

use std::io::{self, Read as _};
use std::os::unix::net::UnixStream;

use tokio_util::sync::CancellationToken;

use super::wire::{self, ClientRole, HubMessage};

/// The client that a hub is started for.
pub(in crate::hub) struct FirstClient {
    pub stream: UnixStream,
    pub lifetime: HubLifetime,
}

impl FirstClient {
    /// Fails if the client has disconnected. An operator who gave up while the snapshot was being
    /// taken doesn't want the run to start.
    pub fn ensure_connected(&self) -> io::Result<()> {
        self.stream.set_nonblocking(true)?;
        match (&self.stream).read(&mut [0]) {
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => Ok(()),
            _ => Err(io::ErrorKind::BrokenPipe.into()),
        }
    }

    /// Waits until the client has disconnected. It sends nothing before its run has started.
    pub async fn disconnected(&self) -> io::Error {
        let watch = async {
            self.stream.set_nonblocking(true)?;
            let stream = tokio::net::UnixStream::from_std(self.stream.try_clone()?)?;
            while self.ensure_connected().is_ok() {
                stream.readable().await?;
                let _ = stream.try_read(&mut [0]);
            }
            Ok(())
        };
        watch.await.err().unwrap_or_else(|| io::ErrorKind::BrokenPipe.into())
    }

    /// Tells the client why its run hasn't started yet.
    pub fn report_wait(&self, reason: String) {
        let _ = wire::write(&self.stream, &HubMessage::Starting(reason));
    }

    pub fn role(&self) -> ClientRole {
        match self.lifetime {
            HubLifetime::Background { role, .. } => role,
            HubLifetime::Private | HubLifetime::Foreground => ClientRole::Observer,
        }
    }
}

/// Where a hub runs, and when it ends.
pub(in crate::hub) enum HubLifetime {
    /// The hub runs in the first client's process, and accepts no other client.
    Private,
    /// The hub runs in the first client's process, until that client disconnects.
    Foreground,
    /// The hub runs in its own process, until the run has stopped and every client has left, or
    /// until `shutdown` is cancelled.
    Background { role: ClientRole, shutdown: CancellationToken },
}
