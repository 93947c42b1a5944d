//! The hub's side of its client connections. Nothing here waits for a client.
//!
//! Updates go into one ring buffer of a fixed size. A client that falls too far behind is told the
//! number of the latest stored event, and reads what it missed from the journal.

mod connection;

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::BufWriter;
use tokio::net::UnixStream;
use tokio::sync::{broadcast, mpsc, oneshot};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::connection::{ClientConnection, authenticate, read_commands};
use super::first_client::{FirstClient, HubLifetime};
use super::socket::{Address, BoundSocket};
use super::token::Token;
use super::wire::{ClientRole, CommandMessage};
use crate::engine::{Engine, Input};
use crate::hub::Update;
use crate::project::run_context::RunContext;
use crate::project::{Error, Result};
use crate::store::RunId;
use jiff::Timestamp;

/// How many updates are kept for the slowest client.
const UPDATE_BUFFER_SIZE: usize = 2048;
/// How long a new connection has to authenticate.
const HELLO_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a hub that is shutting down waits for its clients to read the last updates.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

/// A message to the hub's event loop from a client's connection or from a hook.
pub(in crate::hub) enum ClientMessage {
    Join(UnixStream, ClientRole),
    Command(ClientId, CommandMessage),
    /// A client has missed updates, and needs a new subscription.
    Behind(oneshot::Sender<Subscription>),
    Leave(ClientId),
    /// The hub is to interrupt the run and end, whoever is attached.
    Shutdown,
    Notice(String),
}

/// Identifies a client among those of one hub.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::hub) struct ClientId(u64);

/// A stream of the updates that follow the event with the number `seq`.
pub(in crate::hub) struct Subscription {
    seq: u64,
    updates: broadcast::Receiver<Arc<Update>>,
}

/// The hub's handle to a connected client. Dropping it closes the connection.
struct ClientHandle {
    /// `None` once the client has left, and is only waiting for the connection to close.
    role: Option<ClientRole>,
    /// The replies to the client's commands. There is at most one for each command, so the queue
    /// needs no bound.
    replies: mpsc::UnboundedSender<Update>,
}

/// Accepts a run's clients, collects their messages and broadcasts updates to them.
pub(in crate::hub) struct Server {
    run: RunId,
    updates: broadcast::Sender<Arc<Update>>,
    receiver: mpsc::Receiver<ClientMessage>,
    pub sender: mpsc::Sender<ClientMessage>,
    socket: Option<BoundSocket>,
    /// The hash of the token that a new connection must present.
    token_hash: String,
    clients: HashMap<ClientId, ClientHandle>,
    last_client_id: u64,
    /// The client in whose process the hub runs, if any. The hub shuts down when that client
    /// leaves.
    owner: Option<ClientId>,
    shutdown: CancellationToken,
    pub is_shutting_down: bool,
    /// The tasks that write to clients in other processes.
    remote_connections: TaskTracker,
}

impl Server {
    /// Opens the run's server for its first client. The run's lock must be held.
    pub fn open(
        first: &FirstClient,
        context: &RunContext,
        engine: &mut Engine,
        token: &Token,
    ) -> Result<Self> {
        let address = Address::of(&context.project, &context.run);
        let (socket, shutdown) = match &first.lifetime {
            HubLifetime::Private => {
                address.clear();
                (None, CancellationToken::new())
            }
            // The first client is already connected, so the run can go on without a socket.
            HubLifetime::Foreground => {
                let socket = address.bind().map_err(|cause| {
                    let notice = format!("no other terminal can reach this run: {cause}");
                    engine.handle(Input::Notice(notice), Timestamp::now())
                });
                (socket.ok(), CancellationToken::new())
            }
            HubLifetime::Background { shutdown, .. } => {
                (Some(address.bind().map_err(Error::Connection)?), shutdown.clone())
            }
        };
        Ok(Self::new(context.run.clone(), socket, token.hash(), shutdown))
    }

    pub fn new(
        run: RunId,
        socket: Option<BoundSocket>,
        token_hash: String,
        shutdown: CancellationToken,
    ) -> Self {
        let (sender, calls) = mpsc::channel(64);
        Self {
            run,
            updates: broadcast::Sender::new(UPDATE_BUFFER_SIZE),
            receiver: calls,
            sender,
            socket,
            token_hash,
            clients: HashMap::new(),
            last_client_id: 0,
            owner: None,
            shutdown,
            is_shutting_down: false,
            remote_connections: TaskTracker::new(),
        }
    }

    pub fn stop_listening(&mut self) {
        self.socket = None;
        self.receiver.close();
        while self.receiver.try_recv().is_ok() {}
    }

    /// Waits for the next message, and accepts new connections meanwhile. It is safe to cancel.
    pub async fn next(&mut self) -> ClientMessage {
        loop {
            tokio::select! {
                Some(message) = self.receiver.recv() => return message,
                () = self.shutdown.cancelled(), if !self.is_shutting_down => {
                    self.is_shutting_down = true;
                    return ClientMessage::Shutdown;
                }
                stream = accept(self.socket.as_ref()) => {
                    let admission = authenticate(stream, self.token_hash.clone(), self.sender.clone());
                    tokio::spawn(timeout(HELLO_TIMEOUT, admission));
                }
            }
        }
    }

    /// Subscribes to the updates after event `seq`. Everything up to that event, including streamed
    /// text, must already be in the journal.
    pub fn subscribe(&self, seq: u64) -> Subscription {
        Subscription { seq, updates: self.updates.subscribe() }
    }

    /// Adds the client that the hub was started for.
    pub fn add_first_client(
        &mut self,
        FirstClient { stream, lifetime }: FirstClient,
        subscription: Subscription,
    ) -> io::Result<ClientId> {
        stream.set_nonblocking(true)?;
        let stream = UnixStream::from_std(stream)?;
        match lifetime {
            HubLifetime::Background { role, .. } => {
                self.add_client(stream, role, subscription);
            }
            HubLifetime::Private | HubLifetime::Foreground => {
                tokio::spawn(self.open_connection(stream, ClientRole::Observer, subscription));
                self.owner = Some(ClientId(self.last_client_id));
            }
        }
        Ok(ClientId(self.last_client_id))
    }

    pub fn add_client(
        &mut self,
        stream: UnixStream,
        role: ClientRole,
        subscription: Subscription,
    ) -> ClientId {
        let connection = self.open_connection(stream, role, subscription);
        self.remote_connections.spawn(connection);
        ClientId(self.last_client_id)
    }

    fn open_connection(
        &mut self,
        stream: UnixStream,
        role: ClientRole,
        subscription: Subscription,
    ) -> impl Future<Output = io::Result<()>> + use<> {
        self.last_client_id += 1;
        let id = ClientId(self.last_client_id);
        let (replies, queue) = mpsc::unbounded_channel();
        self.clients.insert(id, ClientHandle { role: Some(role), replies });
        let (input, output) = stream.into_split();
        tokio::spawn(read_commands(input, id, self.sender.clone()));
        ClientConnection {
            output: BufWriter::new(output),
            run: self.run.clone(),
            subscription,
            sender: self.sender.clone(),
        }
        .write_updates(queue)
    }

    pub fn publish(&self, update: Update) {
        let _ = self.updates.send(Arc::new(update));
    }

    /// Sends an update to one client. It arrives after everything that has been published so far.
    pub fn reply(&self, to: ClientId, update: Update) {
        if let Some(client) = self.clients.get(&to) {
            let _ = client.replies.send(update);
        }
    }

    pub fn report_fatal_error(&self, cause: &str) {
        for &id in self.clients.keys() {
            self.reply(id, Update::Broken(cause.to_owned()));
        }
    }

    pub fn leave(&mut self, id: ClientId) {
        if self.owner == Some(id) {
            self.shutdown.cancel();
        } else if let Some(client) = self.clients.get_mut(&id) {
            client.role = None;
        }
    }

    /// Closes the connections of the clients that have left.
    pub fn drop_departed_clients(&mut self) {
        self.clients.retain(|_, client| client.role.is_some());
    }

    pub fn has_operator(&self) -> bool {
        self.clients.values().any(|client| client.role == Some(ClientRole::Operator))
    }

    /// Whether the hub should stay alive even if its run has stopped, because a client is still
    /// attached.
    pub fn is_wanted(&self) -> bool {
        !self.is_shutting_down && self.clients.values().any(|client| client.role.is_some())
    }

    /// Closes every connection, and waits for `last_work`. The owner's connection closes last,
    /// because its process exits when that happens.
    pub async fn close(mut self, last_work: impl Future<Output = ()>) {
        self.clients.retain(|id, _| self.owner == Some(*id));
        self.remote_connections.close();
        let _ = tokio::join!(timeout(CLOSE_TIMEOUT, self.remote_connections.wait()), last_work);
    }
}

async fn accept(socket: Option<&BoundSocket>) -> UnixStream {
    let Some(socket) = socket else { return std::future::pending().await };
    loop {
        match socket.listener.accept().await {
            Ok((stream, _)) => return stream,
            // The process is most likely out of file descriptors, which running steps will release.
            Err(_) => sleep(Duration::from_millis(200)).await,
        }
    }
}
