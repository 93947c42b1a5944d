//! The tasks that serve one client: they let it in, hear its commands and tell it the updates.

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

use super::{ClientId, ClientMessage, RING, Subscription};
use crate::hub::Update;
use crate::hub::ipc::wire::{self, Greeting, Hello, HubMessage};
use crate::store::RunId;

/// How long streamed text waits for more, since every write wakes two threads of the client.
const GATHER: Duration = Duration::from_millis(8);
const LONGEST_LINE: usize = 64 << 20;

pub(super) async fn admit(
    mut stream: UnixStream,
    token_hash: String,
    hub: mpsc::Sender<ClientMessage>,
) -> Option<()> {
    say(&mut stream, &Greeting::ours()).await.ok()?;
    let Hello { token, presence } = next(&mut lines(&mut stream)).await?;
    if token.hash() != token_hash {
        return say(&mut stream, &HubMessage::WrongToken).await.ok();
    }
    hub.send(ClientMessage::Join(stream, presence)).await.ok()
}

pub(super) async fn hear(input: OwnedReadHalf, seat: ClientId, hub: mpsc::Sender<ClientMessage>) {
    let mut lines = lines(input);
    while let Some(command) = next(&mut lines).await {
        let _ = hub.send(ClientMessage::Command(seat, command)).await;
    }
    let _ = hub.send(ClientMessage::Leave(seat)).await;
}

/// The half of a line that leads to the client.
pub(super) struct ClientConnection {
    pub output: BufWriter<OwnedWriteHalf>,
    pub run: RunId,
    pub feed: Subscription,
    pub caller: mpsc::Sender<ClientMessage>,
}

impl ClientConnection {
    pub async fn tell(mut self, mut replies: mpsc::UnboundedReceiver<Update>) -> io::Result<()> {
        self.point_at_journal().await?;
        loop {
            let reply = tokio::select! {
                update = self.feed.updates.recv() => match update {
                    Ok(update) => {
                        let streams = matches!(*update, Update::Activity(_));
                        self.output.write_all(&wire::line(&HubMessage::Update(update))?).await?;
                        if streams && self.feed.updates.len() < RING / 8 {
                            sleep(GATHER).await;
                        }
                        self.pass_on_published().await?;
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
            self.pass_on_published().await?;
            let Some(reply) = reply else { return say(&mut self.output, &HubMessage::Bye).await };
            say(&mut self.output, &HubMessage::Update(Arc::new(reply))).await?;
        }
    }

    async fn pass_on_published(&mut self) -> io::Result<()> {
        for _ in 0..self.feed.updates.len() {
            match self.feed.updates.try_recv() {
                Ok(update) => {
                    self.output.write_all(&wire::line(&HubMessage::Update(update))?).await?
                }
                Err(TryRecvError::Lagged(_)) => return self.skip_ahead().await,
                Err(TryRecvError::Empty | TryRecvError::Closed) => break,
            }
        }
        self.output.flush().await
    }

    async fn skip_ahead(&mut self) -> io::Result<()> {
        let (asked, feed) = oneshot::channel();
        let _ = self.caller.send(ClientMessage::Behind(asked)).await;
        // A hub that has ended has stored all that it had.
        let ended = || Subscription { seq: u64::MAX, updates: self.feed.updates.resubscribe() };
        self.feed = feed.await.unwrap_or_else(|_| ended());
        self.point_at_journal().await
    }

    async fn point_at_journal(&mut self) -> io::Result<()> {
        let stored = HubMessage::Stored { run: self.run.to_string(), seq: self.feed.seq };
        say(&mut self.output, &stored).await
    }
}

fn lines<R: AsyncRead>(input: R) -> FramedRead<R, LinesCodec> {
    FramedRead::new(input, LinesCodec::new_with_max_length(LONGEST_LINE))
}

/// `None` at the end of the input, and for anything that isn't a `T`.
async fn next<T: DeserializeOwned>(
    lines: &mut FramedRead<impl AsyncRead + Unpin, LinesCodec>,
) -> Option<T> {
    serde_json::from_str(&lines.next().await?.ok()?).ok()
}

async fn say(output: &mut (impl AsyncWrite + Unpin), value: &impl Serialize) -> io::Result<()> {
    output.write_all(&wire::line(value)?).await?;
    output.flush().await
}
