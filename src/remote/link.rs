//! A channel to a host, over the standard streams of `ssh` or `kubectl exec`.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::AsyncReadExt as _;
use tokio::process::{Child, ChildStderr, Command};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::{Channel, Error, Frame, Result, cannot_start};
use crate::text::{decode, headline};

/// How much of the end of the program's stderr is kept, to explain a failure.
const STDERR_BYTES: usize = 2_000;
const CAUSE_CHARS: usize = 400;
/// How long the program gets to end by itself.
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);

/// A shell's exit code for a command that it can't find.
const COMMAND_NOT_FOUND: i32 = 127;

/// A connection to a host. Dropping it kills the program that carries it.
pub struct Link<Out, In> {
    channel: Channel<Out, In>,
    child: Child,
    stderr: watch::Receiver<Vec<u8>>,
    _stderr_reader: AbortOnDropHandle<()>,
}

impl<Out: Serialize + Send + 'static, In: DeserializeOwned + Send + 'static> Link<Out, In> {
    pub(super) fn spawn(mut command: Command) -> Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let spawned = command.kill_on_drop(true).spawn();
        let mut child = spawned.map_err(|cause| cannot_start(&command, cause))?;
        let (Some(stdin), Some(stdout), Some(errors)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(cannot_start(&command, io::ErrorKind::BrokenPipe.into()));
        };
        let (kept, stderr) = watch::channel(Vec::new());
        let _stderr_reader = AbortOnDropHandle::new(tokio::spawn(keep_end(errors, kept)));
        Ok(Self { channel: Channel::new(stdout, stdin), child, stderr, _stderr_reader })
    }

    /// Queues a message. It never waits, and a broken link shows only in [`Self::receive`].
    pub fn send(&self, message: Out) {
        self.channel.send(message);
    }

    pub fn send_with_payload(&self, message: Out, payload: Vec<u8>) {
        self.channel.send_with_payload(message, payload);
    }

    /// Waits for the next message. It is safe to cancel.
    pub async fn receive(&mut self) -> Result<Frame<In>> {
        match self.channel.receive().await {
            Ok(frame) => Ok(frame),
            Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => {
                Err(Error::Connection(self.last_words().await))
            }
            Err(cause) => Err(Error::Connection(cause.to_string())),
        }
    }

    /// Writes the queued messages, and gives the program a moment to pass them on.
    pub async fn close(mut self) {
        self.channel.close().await;
        let _ = timeout(EXIT_TIMEOUT, self.child.wait()).await;
    }

    /// What the program said before it closed the link.
    async fn last_words(&mut self) -> String {
        // A shared ssh connection keeps stderr open after the program has ended.
        let stderr_closed = async { while self.stderr.changed().await.is_ok() {} };
        let _ = timeout(EXIT_TIMEOUT, stderr_closed).await;
        let status = timeout(EXIT_TIMEOUT, self.child.wait()).await.ok().and_then(io::Result::ok);
        let stderr = self.stderr.borrow();
        match Vec::from_iter(decode(&stderr).split_whitespace()).join(" ") {
            said if said.is_empty() => "the link was closed".to_owned(),
            said if status.and_then(|status| status.code()) == Some(COMMAND_NOT_FOUND) => format!(
                "{}; install harness-tui there, or give its path as the host's `program`",
                headline(&said, CAUSE_CHARS)
            ),
            said => headline(&said, CAUSE_CHARS),
        }
    }
}

async fn keep_end(mut stderr: ChildStderr, kept: watch::Sender<Vec<u8>>) {
    let mut chunk = [0; STDERR_BYTES];
    while let Ok(length @ 1..) = stderr.read(&mut chunk).await {
        kept.send_modify(|kept| {
            kept.extend(&chunk[..length]);
            kept.drain(..kept.len().saturating_sub(STDERR_BYTES));
        });
    }
}
