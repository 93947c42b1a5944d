//! The user's end of a link to a host: the handshake, and errors that name the host.

use std::time::Duration;

use super::protocol::{ProjectName, Report, Request};
use crate::config::Catalog;
use crate::hub::ipc::wire::VERSION;
use crate::project::{Error, Relayed, Result};
use crate::remote::{self, Frame, Link, Volume};
use crate::store::{PublicKey, RunId};
use crate::text::headline;
use crate::turn::Commit;

/// How long logging in and starting harness-tui may take.
const GREETING_TIMEOUT: Duration = Duration::from_secs(60);
const VERSION_CHARS: usize = 40;

/// A link to a gateway of this program's version.
pub(super) struct HostLink {
    host: String,
    link: Link<Request, Report>,
}

impl HostLink {
    /// `on_wait` gets a sentence whenever the host gives a new reason to wait.
    pub async fn connect(
        catalog: &Catalog,
        host: &str,
        run: &RunId,
        volume: Volume,
        on_wait: &(dyn Fn(String) + Sync),
    ) -> Result<Self> {
        let transport = &catalog.host(host).map_err(Error::Usage)?.transport;
        let on_wait = |reason| on_wait(format!("waiting for {host}: {reason}"));
        let link = remote::connect(transport, run.as_str(), volume, &on_wait).await;
        let link = link.map_err(|cause| Error::Unreachable { host: host.to_owned(), cause })?;
        let mut link = Self { host: host.to_owned(), link };

        let silent = |_| {
            Error::Usage(format!(
                "harness-tui hasn't started on {host}; check that logging in there asks for nothing"
            ))
        };
        let greeting =
            tokio::time::timeout(GREETING_TIMEOUT, link.receive()).await.map_err(silent)?;
        match greeting?.message {
            Report::Greeting { version } if version == VERSION => Ok(link),
            Report::Greeting { version } => Err(Error::Usage(format!(
                "{host} has harness-tui {}, and this is {VERSION}; install the same version on both",
                headline(&version, VERSION_CHARS)
            ))),
            _ => Err(link.unexpected()),
        }
    }

    /// Opens the host's copy of a project. Returns the host's key, which must be the `pinned` one if
    /// that is given, and the snapshot that the host was sent last.
    pub async fn open(
        &mut self,
        project: ProjectName,
        pinned: Option<PublicKey>,
    ) -> Result<(PublicKey, Option<Commit>)> {
        self.send(Request::Open(project));
        match self.receive().await?.message {
            Report::Opened { key, .. } if pinned.is_some_and(|pinned| pinned != key) => {
                Err(Error::Usage(format!(
                    "{} signs with another key than when the run started, so it is another machine \
                     or has lost its state folder; check [hosts.{0}] in the config",
                    self.host
                )))
            }
            Report::Opened { key, checkout } => Ok((key, checkout)),
            _ => Err(self.unexpected()),
        }
    }

    pub fn send(&self, request: Request) {
        self.link.send(request);
    }

    pub fn send_with_payload(&self, request: Request, payload: Vec<u8>) {
        self.link.send_with_payload(request, payload);
    }

    /// Waits for the next report. A [`Report::Failed`] becomes an error. It is safe to cancel.
    pub async fn receive(&mut self) -> Result<Frame<Report>> {
        let host = &self.host;
        match self.link.receive().await {
            Ok(Frame { message: Report::Failed(error), .. }) => Err(Error::Relayed(Relayed {
                cause: format!("on {host}: {}", error.cause),
                ..error
            })),
            frame => frame.map_err(|cause| Error::Unreachable { host: host.clone(), cause }),
        }
    }

    /// The error for a report that doesn't fit what was asked.
    pub fn unexpected(&self) -> Error {
        Error::Usage(format!(
            "{} sent something that wasn't asked for; install the same build of harness-tui on both",
            self.host
        ))
    }

    pub async fn close(self) {
        self.send(Request::Goodbye);
        self.link.close().await;
    }
}
