//! The hub's side of its clients' lines. Nothing here waits for a client.
//!
//! Updates go into one ring of a fixed size. A client that falls off its end is told how far the
//! journal has come, and reads the rest from there.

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
use super::wire::ClientRole;
use crate::engine::{Command, Engine, Input};
use crate::hub::Update;
use crate::project::run_context::RunContext;
use crate::project::{Error, Result};
use crate::store::RunId;
use jiff::Timestamp;

/// Updates that are kept for the slowest client.
const UPDATE_BUFFER_SIZE: usize = 2048;
/// How long a caller has to say who it is.
const HELLO_TIMEOUT: Duration = Duration::from_secs(30);
/// How long an ending hub lets its clients read its last words.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

pub(in crate::hub) enum ClientMessage {
    Join(UnixStream, ClientRole),
    Command(ClientId, Command),
    /// From a client that has missed updates.
    Behind(oneshot::Sender<Subscription>),
    Leave(ClientId),
    /// The hub is to interrupt the run and end, whoever is attached.
    Shutdown,
    Notice(String),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::hub) struct ClientId(u64);

/// The updates after record `seq`.
pub(in crate::hub) struct Subscription {
    seq: u64,
    updates: broadcast::Receiver<Arc<Update>>,
}

/// Its line closes when it is dropped.
struct ClientHandle {
    /// `None` once the client has left, and only waits for the line to close.
    role: Option<ClientRole>,
    /// At most one for each of its commands.
    replies: mpsc::UnboundedSender<Update>,
}

pub(in crate::hub) struct Server {
    run: RunId,
    updates: broadcast::Sender<Arc<Update>>,
    receiver: mpsc::Receiver<ClientMessage>,
    pub sender: mpsc::Sender<ClientMessage>,
    socket: Option<BoundSocket>,
    /// Of the token that a caller must have.
    token_hash: String,
    clients: HashMap<ClientId, ClientHandle>,
    last_client_id: u64,
    /// The client in whose process the hub lives, and with which it ends.
    owner: Option<ClientId>,
    shutdown: CancellationToken,
    pub is_shutting_down: bool,
    /// The lines to other processes.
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
            // It has its one client, and can do without the others.
            HubLifetime::Foreground => {
                let socket = address.bind().map_err(|cause| {
                    let notice = format!("no other terminal can reach this run: {cause}");
                    engine.handle(Input::Notice(notice), Timestamp::now())
                });
                (socket.ok(), CancellationToken::new())
            }
            HubLifetime::Background { shutdown, .. } => {
                (Some(address.bind().map_err(Error::Line)?), shutdown.clone())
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

    /// Safe to cancel.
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

    /// All up to record `seq` must be in the journal, streamed text too.
    pub fn subscribe(&self, seq: u64) -> Subscription {
        Subscription { seq, updates: self.updates.subscribe() }
    }

    /// Seats the client that the hub was started for.
    pub fn add_first_client(
        &mut self,
        FirstClient { stream, lifetime }: FirstClient,
        subscription: Subscription,
    ) -> io::Result<()> {
        stream.set_nonblocking(true)?;
        let stream = UnixStream::from_std(stream)?;
        match lifetime {
            HubLifetime::Background { role, .. } => self.add_client(stream, role, subscription),
            HubLifetime::Private | HubLifetime::Foreground => {
                tokio::spawn(self.open_connection(stream, ClientRole::Observer, subscription));
                self.owner = Some(ClientId(self.last_client_id));
            }
        }
        Ok(())
    }

    pub fn add_client(&mut self, stream: UnixStream, role: ClientRole, subscription: Subscription) {
        let connection = self.open_connection(stream, role, subscription);
        self.remote_connections.spawn(connection);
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

    /// It arrives after all that has been published.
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

    /// Closes the lines of the clients that have left.
    pub fn drop_departed_clients(&mut self) {
        self.clients.retain(|_, client| client.role.is_some());
    }

    pub fn has_operator(&self) -> bool {
        self.clients.values().any(|client| client.role == Some(ClientRole::Operator))
    }

    /// Whether anyone keeps the hub of a stopped run.
    pub fn is_wanted(&self) -> bool {
        !self.is_shutting_down && self.clients.values().any(|client| client.role.is_some())
    }

    /// Closes every line. The host's is the last, since its process ends with it.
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
            // Most likely out of file descriptors, which running steps will give back.
            Err(_) => sleep(Duration::from_millis(200)).await,
        }
    }
}
