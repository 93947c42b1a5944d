//! Whom a hub is started for, and the hubs that live in that client's own process.

use std::io::{self, BufReader, Read as _};
use std::os::unix::net::UnixStream;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::crew::RunContext;
use super::launch::{begin, take_over};
use super::server::Server;
use super::socket::Address;
use super::token::Token;
use super::{Client, ClientRole, Error, NewRun, Project, Result, RunOptions};
use crate::engine::{Engine, Input};
use crate::store::{self, RunId};

/// How long a hub that is just beginning or ending is waited for.
const HANDOVER: Duration = Duration::from_secs(3);

/// The client that a hub is started for.
pub(super) struct FirstClient {
    pub line: UnixStream,
    pub tenure: HubLifetime,
}

impl FirstClient {
    /// An operator who gave up while the snapshot was taken wants no run.
    pub fn is_waiting(&self) -> io::Result<()> {
        self.line.set_nonblocking(true)?;
        match (&self.line).read(&mut [0]) {
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => Ok(()),
            _ => Err(io::ErrorKind::BrokenPipe.into()),
        }
    }

    /// Only once the run's lock is held.
    pub fn server(&self, crew: &RunContext, engine: &mut Engine, token: &Token) -> Result<Server> {
        let address = Address::of(&crew.project, &crew.run);
        let (socket, dismissal) = match &self.tenure {
            HubLifetime::Private => {
                address.clear();
                (None, CancellationToken::new())
            }
            // It has its one client, and can do without the others.
            HubLifetime::Foreground => {
                let socket = address.bind().map_err(|cause| {
                    let notice = format!("no other terminal can reach this run: {cause}");
                    engine.handle(Input::Notice(notice), Timestamp::now())
                });
                (socket.ok(), CancellationToken::new())
            }
            HubLifetime::Background { dismissal, .. } => {
                (Some(address.bind().map_err(Error::Line)?), dismissal.clone())
            }
        };
        Ok(Server::new(crew.run.clone(), socket, token.hash(), dismissal))
    }
}

pub(super) enum HubLifetime {
    /// In the host's process, and for the host alone.
    Private,
    /// In the host's process, until the host hangs up.
    Foreground,
    /// Until the run has stopped and every client has left, or until it is dismissed.
    Background { presence: ClientRole, dismissal: CancellationToken },
}

/// Starts a run in this process.
pub fn start(project: &Project, new: NewRun) -> Result<Client> {
    here(project, HubLifetime::Foreground, |host| begin(project, new, host))
}

/// Takes over a stored run, which stays stopped until it is sent [`Resume`](crate::engine::Command::Resume).
pub fn open(project: &Project, id: RunId, options: &RunOptions) -> Result<Client> {
    here(project, HubLifetime::Foreground, |host| take_over(project, id, options, host))?
        .caught_up()
}

/// The same, headless, and with no other client let in.
pub fn borrow(project: &Project, id: RunId) -> Result<Client> {
    let options = RunOptions { headless: true, ..RunOptions::default() };
    here(project, HubLifetime::Private, |host| take_over(project, id, &options, host))?.caught_up()
}

/// Tries again for a moment while another hub holds the run.
pub fn patiently<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + HANDOVER;
    loop {
        match attempt() {
            Err(Error::Store(store::Error::Busy(_))) if Instant::now() < deadline => {
                std::thread::sleep(Duration::from_millis(20));
            }
            outcome => return outcome,
        }
    }
}

fn here(
    project: &Project,
    tenure: HubLifetime,
    launch: impl FnOnce(FirstClient) -> Result<JoinHandle<()>>,
) -> Result<Client> {
    let (ours, line) = UnixStream::pair().map_err(Error::Line)?;
    launch(FirstClient { line, tenure })?;
    Client::first(project, BufReader::new(ours))
}
