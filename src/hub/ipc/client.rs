//! A front end's connection to a hub, which may be in this process or in another.

use std::collections::VecDeque;
use std::io::{self, BufReader};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;

use super::socket::Address;
use super::token::{self, Token};
use super::wire::Update;
use super::wire::{self, ClientRole, CommandMessage, Greeting, Hello, HubMessage, LinkState};
use crate::engine::{EventEnvelope, OperatorCommand, Run};
use crate::hub::remote;
use crate::project::{Error, Project, Result};
use crate::store::{self, Journal, RunId};

/// How many updates can be queued for the front end. Further ones wait in the hub's buffer or in
/// the journal.
const QUEUE_SIZE: usize = 256;
/// How long to wait for a hub's answer while connecting.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(20);

/// A connection to a hub, with a copy of the run's state that the received events keep up to date.
///
/// A hub lives as long as it has a client, even after the run has stopped, so that the run can be
/// rewound or resumed.
pub struct Client {
    id: RunId,
    run: Run,
    stream: UnixStream,
    /// The events that were in the journal when the client joined, and that haven't been applied to
    /// `run` yet.
    history: VecDeque<EventEnvelope>,
    updates: mpsc::Receiver<Update>,
    link: LinkState,
}

impl Client {
    /// Connects to the run's hub. The updates begin with the run's first event. Returns `None` if
    /// no hub is listening. A run that may be going on at a host is followed again. It blocks.
    pub fn connect(project: &Project, id: &RunId, role: ClientRole) -> Result<Option<Self>> {
        match Self::connect_if_live(project, id, role)? {
            None if remote::needs_following(&project.layout, id)? => {
                remote::follow_again(project, id, role).map(Some)
            }
            client => Ok(client),
        }
    }

    pub(in crate::hub) fn connect_if_live(
        project: &Project,
        id: &RunId,
        role: ClientRole,
    ) -> Result<Option<Self>> {
        if !project.layout.is_live(id) {
            return Ok(None);
        }
        let locations = &project.catalog.locations;
        let token = Token::read(locations)?;
        let handshake = || {
            let stream = Address::of(project, id).connect().map_err(Error::Connection)?;
            stream.set_read_timeout(Some(HANDSHAKE_TIMEOUT)).map_err(Error::Connection)?;
            let mut stream = BufReader::new(stream);
            wire::read::<Greeting>(&mut stream).map_err(Error::Connection)?.check_version()?;
            wire::write(stream.get_ref(), &Hello { token, role }).map_err(Error::Connection)?;
            match wire::read(&mut stream).map_err(Error::Connection)? {
                HubMessage::WrongToken => {
                    Err(Error::WrongToken { run: id.clone(), path: token::path(locations) })
                }
                welcome => Self::join(project, stream, welcome),
            }
        };
        match handshake() {
            Err(Error::Connection(cause)) if is_hub_absent(&cause) => Ok(None),
            joined => joined.map(Some),
        }
    }

    /// Creates the client for the connection that a hub was started with, which needs no token.
    pub(in crate::hub) fn from_first_connection(
        project: &Project,
        mut stream: BufReader<UnixStream>,
        on_wait: &dyn Fn(String),
    ) -> Result<Self> {
        loop {
            match wire::read(&mut stream).map_err(Error::Connection)? {
                HubMessage::Starting(reason) => on_wait(reason),
                welcome => return Self::join(project, stream, welcome),
            }
        }
    }

    fn join(project: &Project, input: BufReader<UnixStream>, welcome: HubMessage) -> Result<Self> {
        let (id, seq) = match welcome {
            HubMessage::Stored { run, seq } => (run, seq),
            HubMessage::Failed(error) => return Err(Error::Relayed(error)),
            HubMessage::Update(_)
            | HubMessage::Starting(_)
            | HubMessage::WrongToken
            | HubMessage::Bye => {
                return Err(Error::Connection(io::ErrorKind::InvalidData.into()));
            }
        };
        let stream = input.get_ref().try_clone().map_err(Error::Connection)?;
        // macOS refuses this once the other end has closed, and then no read waits anyway.
        let _ = stream.set_read_timeout(None);
        let journal = project.journal()?;
        let id = journal.find(Some(&id))?;
        let history = VecDeque::from(journal.events_in(&id, ..=seq)?);
        let Some(run) = history.front().and_then(|first| Run::new(first).ok()) else {
            let cause = "its first event is missing".to_owned();
            return Err(store::Error::Damaged { run: id, cause }.into());
        };

        let (queue, updates) = mpsc::channel(QUEUE_SIZE);
        let listener = Listener { id: id.clone(), seq: history.len() as u64, journal, queue };
        let thread = std::thread::Builder::new().name("client".to_owned());
        thread.spawn(move || listener.listen(input)).map_err(Error::Thread)?;
        Ok(Self { id, run, stream, history, updates, link: LinkState::UpToDate })
    }

    /// Applies all past events at once, instead of delivering them as updates.
    pub fn caught_up(mut self) -> Result<Self> {
        while let Some(update) = self.next_from_history() {
            if let Update::Broken(cause) = update {
                return Err(store::Error::Damaged { run: self.id.clone(), cause }.into());
            }
        }
        Ok(self)
    }

    pub fn id(&self) -> &RunId {
        &self.id
    }

    /// The run's state after the events that have been received so far.
    pub fn run(&self) -> &Run {
        &self.run
    }

    /// Whether all the events that were stored when this client joined have been applied.
    pub fn is_caught_up(&self) -> bool {
        self.history.is_empty()
    }

    /// Sends a command. Its result arrives as updates.
    pub fn send(&self, command: OperatorCommand) {
        let _ = wire::write(&self.stream, &CommandMessage { id: None, command });
    }

    /// Sends a command that the hub carries out only once, however often it is sent with this id.
    pub fn send_once(&self, id: String, command: OperatorCommand) {
        let _ = wire::write(&self.stream, &CommandMessage { id: Some(id), command });
    }

    /// The last state that was received of the link to the run's host. A local run is up to date.
    pub fn link(&self) -> &LinkState {
        &self.link
    }

    /// Leaves the hub, after which the updates come to an end. A hub in this process interrupts the
    /// run, while one in another process keeps going.
    pub fn hang_up(&mut self) {
        let _ = self.stream.shutdown(Shutdown::Write);
    }

    /// Waits for the next update. Returns `None` once the connection has closed. A hub that is
    /// ending has released the run by then. It is safe to cancel.
    pub async fn next(&mut self) -> Option<Update> {
        if self.is_caught_up() {
            let update = self.updates.recv().await?;
            return Some(self.fold(update));
        }
        self.next_from_history()
    }

    /// The next update, if one is waiting.
    pub fn try_next(&mut self) -> Option<Update> {
        self.next_from_history().or_else(|| {
            let update = self.updates.try_recv().ok()?;
            Some(self.fold(update))
        })
    }

    fn next_from_history(&mut self) -> Option<Update> {
        let record = self.history.pop_front()?;
        Some(self.fold(Update::Record(Box::new(record))))
    }

    fn fold(&mut self, update: Update) -> Update {
        match &update {
            Update::Record(record) if record.seq > self.run.seq => match self.run.apply(record) {
                Ok(()) => update,
                Err(error) => Update::Broken(error.to_string()),
            },
            Update::Link(state) => {
                self.link = state.clone();
                update
            }
            _ => update,
        }
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.stream.shutdown(Shutdown::Both);
    }
}

/// Whether the error means that the hub has died, is shutting down, or isn't listening yet.
fn is_hub_absent(error: &io::Error) -> bool {
    use io::ErrorKind::{BrokenPipe, ConnectionRefused, ConnectionReset, NotFound, UnexpectedEof};
    matches!(
        error.kind(),
        NotFound | ConnectionRefused | ConnectionReset | BrokenPipe | UnexpectedEof
    )
}

/// Turns the hub's messages into updates, and reads any skipped events from the journal.
struct Listener {
    id: RunId,
    /// The number of the last event that has been forwarded.
    seq: u64,
    journal: Journal,
    queue: mpsc::Sender<Update>,
}

impl Listener {
    /// Forwards updates until the connection closes, or until the [`Client`] is dropped.
    fn listen(mut self, mut input: BufReader<UnixStream>) -> Option<()> {
        loop {
            match wire::read(&mut input) {
                Ok(HubMessage::Update(update)) => self.forward(Arc::unwrap_or_clone(update))?,
                Ok(HubMessage::Stored { seq, .. }) => self.catch_up(seq)?,
                Ok(HubMessage::Bye) => return Some(()),
                _ if self.queue.is_closed() => return None,
                _ => break,
            }
        }
        // A hub doesn't wait for a slow client before it exits, so read how the run ended from the
        // journal.
        self.catch_up(u64::MAX)?;
        match self.journal.replay(&self.id) {
            Ok(run) if run.is_stopped() => Some(()),
            _ => self.forward(Update::Broken("the run's process has died".to_owned())),
        }
    }

    fn catch_up(&mut self, to: u64) -> Option<()> {
        match self.journal.events_in(&self.id, self.seq + 1..=to) {
            Ok(missed) => {
                for record in missed {
                    self.forward(Update::Record(Box::new(record)))?;
                }
                self.forward(Update::Skipped)
            }
            Err(cause) => {
                self.forward(Update::Broken(cause.to_string()));
                None
            }
        }
    }

    fn forward(&mut self, update: Update) -> Option<()> {
        if let Update::Record(record) = &update {
            self.seq = record.seq;
        }
        self.queue.blocking_send(update).ok()
    }
}
