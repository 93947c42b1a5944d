//! A front end's line to a hub, whether that is in this process or in another.

use std::collections::VecDeque;
use std::io::{self, BufReader};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use super::socket::Address;
use super::token::{self, Token};
use super::wire::{self, ClientRole, Greeting, Hello, HubMessage};
use crate::engine::{Command, CommandError, EventEnvelope, Run};
use crate::project::{Error, Project, Result};
use crate::store::{self, Journal, RunId, TranscriptEntry};

/// Updates that may wait for the front end. Past that they wait in the hub's ring, or in the journal.
const QUEUE_SIZE: usize = 256;
/// How long a hub has to let a caller in.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Update {
    /// It is in the journal already, with every text that it names.
    Record(Box<EventEnvelope>),
    /// It is in the journal within a moment, and at the latest when its attempt ends.
    Activity(TranscriptEntry),
    /// This client fell behind. It has had every record, but some activity is only in the journal.
    Skipped,
    /// A command of this client's was carried out. Its records came before this.
    Accepted,
    Refused(CommandError),
    /// The hub can't go on, most likely for a full disk. The run can be resumed later.
    Broken(String),
}

/// A hub lives as long as it has a client, also once the run has stopped, so that the run can be
/// rewound or resumed.
pub struct Client {
    id: RunId,
    run: Run,
    stream: UnixStream,
    /// What the journal held when the client joined, and `run` doesn't yet.
    history: VecDeque<EventEnvelope>,
    updates: mpsc::Receiver<Update>,
}

impl Client {
    /// Joins the run's hub at the run's first record. `None` if no hub is listening. Blocks.
    pub fn connect(project: &Project, id: &RunId, role: ClientRole) -> Result<Option<Self>> {
        if !project.layout.is_live(id) {
            return Ok(None);
        }
        let locations = &project.catalog.locations;
        let token = Token::read(locations)?;
        let handshake = || {
            let stream = Address::of(project, id).connect().map_err(Error::Line)?;
            stream.set_read_timeout(Some(HANDSHAKE_TIMEOUT)).map_err(Error::Line)?;
            let mut stream = BufReader::new(stream);
            wire::read::<Greeting>(&mut stream).map_err(Error::Line)?.check_version()?;
            wire::write(stream.get_ref(), &Hello { token, role }).map_err(Error::Line)?;
            match wire::read(&mut stream).map_err(Error::Line)? {
                HubMessage::WrongToken => {
                    Err(Error::WrongToken { run: id.clone(), path: token::path(locations) })
                }
                welcome => Self::join(project, stream, welcome),
            }
        };
        match handshake() {
            Err(Error::Line(cause)) if is_hub_absent(&cause) => Ok(None),
            joined => joined.map(Some),
        }
    }

    /// For the line that a hub was started with.
    pub(in crate::hub) fn from_first_connection(
        project: &Project,
        mut stream: BufReader<UnixStream>,
    ) -> Result<Self> {
        let welcome = wire::read(&mut stream).map_err(Error::Line)?;
        Self::join(project, stream, welcome)
    }

    fn join(project: &Project, input: BufReader<UnixStream>, welcome: HubMessage) -> Result<Self> {
        let (id, seq) = match welcome {
            HubMessage::Stored { run, seq } => (run, seq),
            HubMessage::Failed(error) => return Err(Error::Relayed(error)),
            HubMessage::Update(_) | HubMessage::WrongToken | HubMessage::Bye => {
                return Err(Error::Line(io::ErrorKind::InvalidData.into()));
            }
        };
        let stream = input.get_ref().try_clone().map_err(Error::Line)?;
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
        Ok(Self { id, run, stream, history, updates })
    }

    /// Takes in the history at once, in place of giving it as updates.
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

    /// The fold of the records that have been received.
    pub fn run(&self) -> &Run {
        &self.run
    }

    /// Whether `run` has come as far as the run had when this client joined.
    pub fn is_caught_up(&self) -> bool {
        self.history.is_empty()
    }

    /// What comes of it arrives as updates.
    pub fn send(&self, command: Command) {
        let _ = wire::write(&self.stream, &command);
    }

    /// Leaves, after which the updates come to an end. A hub in this process interrupts the run;
    /// one in another goes on.
    pub fn hang_up(&mut self) {
        let _ = self.stream.shutdown(Shutdown::Write);
    }

    /// `None` once the line has closed. A hub that ends has freed the run by then. Safe to cancel.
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
            _ => update,
        }
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.stream.shutdown(Shutdown::Both);
    }
}

/// The hub has died, is just ending, or hasn't begun to listen.
fn is_hub_absent(error: &io::Error) -> bool {
    use io::ErrorKind::{BrokenPipe, ConnectionRefused, ConnectionReset, NotFound, UnexpectedEof};
    matches!(
        error.kind(),
        NotFound | ConnectionRefused | ConnectionReset | BrokenPipe | UnexpectedEof
    )
}

/// Turns what the hub says into updates, with the records that it skipped put back in.
struct Listener {
    id: RunId,
    /// The last record that has been passed on.
    seq: u64,
    journal: Journal,
    queue: mpsc::Sender<Update>,
}

impl Listener {
    /// Returns early when the client is gone.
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
        // A hub doesn't stay for a slow client, so only the journal tells how it ended.
        self.catch_up(u64::MAX)?;
        match self.journal.replay(&self.id) {
            Ok(run) if run.stop.is_some() => Some(()),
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
