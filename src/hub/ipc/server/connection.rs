//! The tasks that serve one client: they authenticate it, read its commands and write its updates.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt as _;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt as _, BufWriter};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::broadcast::error::{RecvError, TryRecvError};
use tokio::sync::{mpsc, oneshot};
use tokio::time::sleep;
use tokio_util::codec::{FramedRead, LinesCodec};

use super::{ClientId, ClientMessage, Subscription, UPDATE_BUFFER_SIZE};
use crate::hub::Update;
use crate::hub::ipc::wire::{self, Greeting, Hello, HubMessage};
use crate::store::RunId;

/// How long to wait for more streamed text before flushing, because every write wakes two threads
/// in the client.
const BATCH_DELAY: Duration = Duration::from_millis(8);
const MAX_LINE_BYTES: usize = 64 << 20;

pub(super) async fn authenticate(
    mut stream: UnixStream,
    token_hash: String,
    hub: mpsc::Sender<ClientMessage>,
) -> Option<()> {
    write_message(&mut stream, &Greeting::ours()).await.ok()?;
    let Hello { token, role } = read_message(&mut lines(&mut stream)).await?;
    if token.hash() != token_hash {
        return write_message(&mut stream, &HubMessage::WrongToken).await.ok();
    }
    hub.send(ClientMessage::Join(stream, role)).await.ok()
}

pub(super) async fn read_commands(
    input: OwnedReadHalf,
    client_id: ClientId,
    hub: mpsc::Sender<ClientMessage>,
) {
    let mut lines = lines(input);
    while let Some(command) = read_message(&mut lines).await {
        let _ = hub.send(ClientMessage::Command(client_id, command)).await;
    }
    let _ = hub.send(ClientMessage::Leave(client_id)).await;
}

/// The sending half of a connection to a client.
pub(super) struct ClientConnection {
    pub output: BufWriter<OwnedWriteHalf>,
    pub run: RunId,
    pub subscription: Subscription,
    pub sender: mpsc::Sender<ClientMessage>,
}

impl ClientConnection {
    pub async fn write_updates(
        mut self,
        mut replies: mpsc::UnboundedReceiver<Update>,
    ) -> io::Result<()> {
        self.send_journal_position().await?;
        loop {
            let reply = tokio::select! {
                update = self.subscription.updates.recv() => match update {
                    Ok(update) => {
                        let streams = matches!(*update, Update::Activity(_));
                        self.output.write_all(&wire::encode_line(&HubMessage::Update(update))?).await?;
                        if streams && self.subscription.updates.len() < UPDATE_BUFFER_SIZE / 8 {
                            sleep(BATCH_DELAY).await;
                        }
                        self.write_pending_updates().await?;
                        continue;
                    }
                    Err(RecvError::Lagged(_)) => {
                        self.skip_ahead().await?;
                        continue;
                    }
                    Err(RecvError::Closed) => replies.recv().await,
                },
                reply = replies.recv() => reply,
            };
            self.write_pending_updates().await?;
            let Some(reply) = reply else {
                return write_message(&mut self.output, &HubMessage::Bye).await;
            };
            write_message(&mut self.output, &HubMessage::Update(Arc::new(reply))).await?;
        }
    }

    async fn write_pending_updates(&mut self) -> io::Result<()> {
        for _ in 0..self.subscription.updates.len() {
            match self.subscription.updates.try_recv() {
                Ok(update) => {
                    self.output.write_all(&wire::encode_line(&HubMessage::Update(update))?).await?
                }
                Err(TryRecvError::Lagged(_)) => return self.skip_ahead().await,
                Err(TryRecvError::Empty | TryRecvError::Closed) => break,
            }
        }
        self.output.flush().await
    }

    /// Gets a new subscription for a client that fell behind, and tells it to read the gap from the
    /// journal.
    async fn skip_ahead(&mut self) -> io::Result<()> {
        let (asked, subscription) = oneshot::channel();
        let _ = self.sender.send(ClientMessage::Behind(asked)).await;
        // If the hub has ended, all of its events are in the journal.
        let ended =
            || Subscription { seq: u64::MAX, updates: self.subscription.updates.resubscribe() };
        self.subscription = subscription.await.unwrap_or_else(|_| ended());
        self.send_journal_position().await
    }

    async fn send_journal_position(&mut self) -> io::Result<()> {
        let stored = HubMessage::Stored { run: self.run.to_string(), seq: self.subscription.seq };
        write_message(&mut self.output, &stored).await
    }
}

fn lines<R: AsyncRead>(input: R) -> FramedRead<R, LinesCodec> {
    FramedRead::new(input, LinesCodec::new_with_max_length(MAX_LINE_BYTES))
}

/// Reads one JSON line. Returns `None` at the end of the input, and for a line that isn't a `T`.
async fn read_message<T: DeserializeOwned>(
    lines: &mut FramedRead<impl AsyncRead + Unpin, LinesCodec>,
) -> Option<T> {
    serde_json::from_str(&lines.next().await?.ok()?).ok()
}

async fn write_message(
    output: &mut (impl AsyncWrite + Unpin),
    value: &impl Serialize,
) -> io::Result<()> {
    output.write_all(&wire::encode_line(value)?).await?;
    output.flush().await
}
