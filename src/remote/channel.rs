//! Carries messages in both directions over a pair of byte streams.
//!
//! A message is one line of JSON, which may be followed by a payload of raw bytes. An empty line is
//! a heartbeat. Without those, a link over a network that has vanished would look idle for hours.

use std::io;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{
    AsyncBufRead, AsyncBufReadExt as _, AsyncRead, AsyncWrite, AsyncWriteExt as _, BufReader,
    BufWriter,
};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(10);
/// After this long without a byte, the other side counts as gone.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(35);
/// How long [`Channel::close`] waits for the last messages to be written.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);
/// The longest line. The longest text of a run's record has to fit.
const MAX_LINE_BYTES: usize = 256 << 20;
const MAX_PAYLOAD_BYTES: usize = 2 << 30;
/// How many received messages can wait to be handled.
const QUEUE_SIZE: usize = 64;

/// A message with its payload, which is usually empty.
pub struct Frame<T> {
    pub message: T,
    pub payload: Vec<u8>,
}

/// A message's line.
#[derive(Serialize, Deserialize)]
struct Header<T> {
    message: T,
    payload_bytes: usize,
}

/// Sends messages of the type `Out`, and receives messages of the type `In`.
pub struct Channel<Out, In> {
    outgoing: mpsc::UnboundedSender<Frame<Out>>,
    incoming: mpsc::Receiver<io::Result<Frame<In>>>,
    writer: AbortOnDropHandle<io::Result<()>>,
    _reader: AbortOnDropHandle<()>,
}

impl<Out: Serialize + Send + 'static, In: DeserializeOwned + Send + 'static> Channel<Out, In> {
    /// Starts the tasks that read and write, so that heartbeats go on while the caller blocks.
    pub fn new(
        input: impl AsyncRead + Unpin + Send + 'static,
        output: impl AsyncWrite + Unpin + Send + 'static,
    ) -> Self {
        let (outgoing, to_write) = mpsc::unbounded_channel();
        let (received, incoming) = mpsc::channel(QUEUE_SIZE);
        let writer = tokio::spawn(write_frames(BufWriter::new(output), to_write));
        let reader = tokio::spawn(async move {
            if let Err(cause) = read_frames(BufReader::new(input), &received).await {
                let _ = received.send(Err(cause)).await;
            }
        });
        let (writer, _reader) = (AbortOnDropHandle::new(writer), AbortOnDropHandle::new(reader));
        Self { outgoing, incoming, writer, _reader }
    }

    /// Queues a message. It never waits, and a broken link shows only in [`Self::receive`].
    pub fn send(&self, message: Out) {
        self.send_with_payload(message, Vec::new());
    }

    pub fn send_with_payload(&self, message: Out, payload: Vec<u8>) {
        let _ = self.outgoing.send(Frame { message, payload });
    }

    /// Waits for the next message. It is safe to cancel.
    pub async fn receive(&mut self) -> io::Result<Frame<In>> {
        self.incoming.recv().await.unwrap_or_else(|| Err(io::ErrorKind::UnexpectedEof.into()))
    }

    /// Writes the queued messages, and closes the output.
    pub async fn close(self) {
        drop(self.outgoing);
        let _ = timeout(CLOSE_TIMEOUT, self.writer).await;
    }
}

async fn write_frames<T: Serialize>(
    mut output: impl AsyncWrite + Unpin,
    mut frames: mpsc::UnboundedReceiver<Frame<T>>,
) -> io::Result<()> {
    // This ends any line that a login script has left unfinished.
    output.write_all(b"\n").await?;
    loop {
        if frames.is_empty() {
            output.flush().await?;
        }
        match timeout(HEARTBEAT_INTERVAL, frames.recv()).await {
            Ok(Some(Frame { message, payload })) => {
                let line =
                    serde_json::to_string(&Header { message, payload_bytes: payload.len() })?;
                output.write_all((line + "\n").as_bytes()).await?;
                output.write_all(&payload).await?;
            }
            Ok(None) => return output.shutdown().await,
            Err(_) => output.write_all(b"\n").await?,
        }
    }
}

async fn read_frames<T: DeserializeOwned>(
    mut input: impl AsyncBufRead + Unpin,
    frames: &mpsc::Sender<io::Result<Frame<T>>>,
) -> io::Result<()> {
    let mut has_begun = false;
    loop {
        let line = read_line(&mut input).await?;
        let Header { message, payload_bytes } = match serde_json::from_slice(&line) {
            Ok(header) => header,
            // Whatever comes before the first message was printed by a login script.
            Err(_) if line.is_empty() || !has_begun => continue,
            Err(cause) => {
                return Err(io::Error::other(format!("a message can't be read: {cause}")));
            }
        };
        has_begun = true;
        let payload = read_payload(&mut input, payload_bytes).await?;
        if frames.send(Ok(Frame { message, payload })).await.is_err() {
            return Ok(());
        }
    }
}

/// Reads a line, and returns it without its end.
async fn read_line(input: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    while line.last() != Some(&b'\n') {
        let bytes = next_bytes(input).await?;
        let length = bytes.iter().position(|&byte| byte == b'\n').map_or(bytes.len(), |at| at + 1);
        line.extend(&bytes[..length]);
        input.consume(length);
        if line.len() > MAX_LINE_BYTES {
            return Err(too_large(MAX_LINE_BYTES));
        }
    }
    line.pop();
    Ok(line)
}

async fn read_payload(input: &mut (impl AsyncBufRead + Unpin), size: usize) -> io::Result<Vec<u8>> {
    if size > MAX_PAYLOAD_BYTES {
        return Err(too_large(MAX_PAYLOAD_BYTES));
    }
    let mut payload = Vec::new();
    while payload.len() < size {
        let bytes = next_bytes(input).await?;
        let length = bytes.len().min(size - payload.len());
        payload.extend(&bytes[..length]);
        input.consume(length);
    }
    Ok(payload)
}

/// Waits for at least one byte. A large message on a slow link is no silence.
async fn next_bytes(input: &mut (impl AsyncBufRead + Unpin)) -> io::Result<&[u8]> {
    let silent = || {
        let cause = format!("nothing has arrived for {} seconds", SILENCE_TIMEOUT.as_secs());
        io::Error::new(io::ErrorKind::TimedOut, cause)
    };
    match timeout(SILENCE_TIMEOUT, input.fill_buf()).await.map_err(|_| silent())?? {
        [] => Err(io::ErrorKind::UnexpectedEof.into()),
        bytes => Ok(bytes),
    }
}

fn too_large(limit: usize) -> io::Error {
    io::Error::other(format!("a message is larger than the limit of {} MiB", limit >> 20))
}

#[cfg(test)]
mod tests {
    use tokio::io::duplex;

    use super::*;

    type Texts = Channel<String, String>;

    #[tokio::test(start_paused = true)]
    async fn a_link_outlasts_idleness_but_not_silence() {
        let ((our_input, mut their_output), (our_output, their_input)) = (duplex(64), duplex(64));
        their_output.write_all(b"Welcome!\n{\"motd\": 1}").await.expect("the pipe has room");
        let mut ours = Texts::new(our_input, our_output);
        let theirs = Texts::new(their_input, their_output);
        assert!(timeout(SILENCE_TIMEOUT * 10, ours.receive()).await.is_err());

        let payload = b"\n\0{\n".repeat(100);
        theirs.send_with_payload("a\nb".to_owned(), payload.clone());
        let frame = ours.receive().await.expect("the link is up");
        assert_eq!((&*frame.message, frame.payload), ("a\nb", payload));

        let (input, _silent) = duplex(64);
        let failure = Texts::new(input, tokio::io::sink()).receive().await.err();
        assert_eq!(failure.map(|cause| cause.kind()), Some(io::ErrorKind::TimedOut));
    }

    #[tokio::test]
    async fn a_payload_past_the_limit_is_refused_before_it_is_read() {
        let header: &[u8] = b"{\"message\": \"\", \"payload_bytes\": 9999999999999}\n";
        let failure = Texts::new(header, tokio::io::sink()).receive().await.err();
        assert!(failure.is_some_and(|cause| cause.to_string().contains("2048 MiB")));
    }
}
