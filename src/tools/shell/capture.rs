//! Collects a command's output in bounded memory.

use std::sync::{Mutex, MutexGuard, PoisonError};

use anstream::adapter::StripStr;
use tokio::io::AsyncReadExt as _;
use tokio::net::unix::pipe;
use tokio::sync::mpsc;

use crate::text;

/// How much of a command's output is read at once.
const READ_BUFFER_BYTES: usize = 16 << 10;

/// How many bytes are kept from each end of an output.
pub(in crate::tools) const KEPT_BYTES: usize = 15_000;
/// How many bytes a listener gets while the command runs. Of the rest, it gets only the last lines,
/// when the command has ended.
const STREAMED_BYTES: usize = 1 << 20;

/// Collects the start and the end of a command's output. It removes colour codes, which would only
/// cost a model tokens. A listener gets the output as it was printed.
#[derive(Default)]
pub(in crate::tools) struct Capture(Mutex<CaptureState>);

#[derive(Default)]
struct CaptureState {
    /// The output without escape sequences.
    plain: HeadAndTail,
    stripper: StripStr,
    listener: Option<mpsc::UnboundedSender<String>>,
    streamed: usize,
    /// The output that came after the listener had been sent [`STREAMED_BYTES`] bytes.
    unstreamed: HeadAndTail,
}

/// The start and the end of a text of any length.
#[derive(Default)]
struct HeadAndTail {
    head: String,
    tail: String,
    total: usize,
}

impl Capture {
    pub fn new(listener: Option<mpsc::UnboundedSender<String>>) -> Self {
        Self(Mutex::new(CaptureState { listener, ..CaptureState::default() }))
    }

    /// Reads a pipe to its end.
    pub async fn drain(&self, pipe: &mut pipe::Receiver) {
        let mut decoder = encoding_rs::UTF_8.new_decoder_without_bom_handling();
        let mut bytes = vec![0; READ_BUFFER_BYTES];
        loop {
            let read = pipe.read(&mut bytes).await.unwrap_or(0);
            self.state().push(&text::decode_next(&mut decoder, &bytes[..read]));
            if read == 0 {
                return;
            }
        }
    }

    /// Removes and returns the output that has been collected since the last call.
    pub fn take(&self) -> String {
        std::mem::take(&mut self.state().plain).into_text()
    }

    /// Sends the listener the end of the output if it lacks that, and returns the output that
    /// nobody has taken yet.
    pub fn finish(&self) -> String {
        {
            let mut state = self.state();
            let end = std::mem::take(&mut state.unstreamed).into_text();
            state.send(&end);
        }
        self.take()
    }

    fn state(&self) -> MutexGuard<'_, CaptureState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl CaptureState {
    fn push(&mut self, text: &str) {
        let stripped: String = self.stripper.strip_next(text).collect();
        self.plain.push(&stripped, KEPT_BYTES);
        if self.streamed < STREAMED_BYTES {
            self.streamed += text.len();
            self.send(text);
        } else if self.listener.is_some() {
            self.unstreamed.push(text, 0);
        }
    }

    fn send(&self, text: &str) {
        if !text.is_empty()
            && let Some(listener) = &self.listener
        {
            let _ = listener.send(text.to_owned());
        }
    }
}

impl HeadAndTail {
    fn push(&mut self, text: &str, head_bytes: usize) {
        let room = head_bytes.saturating_sub(self.total);
        let (head, tail) = text.split_at(text.floor_char_boundary(room));
        self.total += text.len();
        self.head.push_str(head);
        self.tail.push_str(tail);
        self.tail.drain(..self.tail.ceil_char_boundary(self.tail.len().saturating_sub(KEPT_BYTES)));
    }

    fn into_text(self) -> String {
        let Self { head, tail, total } = self;
        match total - head.len() - tail.len() {
            0 => head + &tail,
            missing => format!("{head}\n[… {missing} bytes left out …]\n{tail}"),
        }
    }
}
