//! Keeps the end of what a child prints on stderr, for the message if it fails.

use std::sync::{Arc, Mutex, PoisonError};

use tokio::io::AsyncReadExt as _;
use tokio::process::ChildStderr;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::{GRACE_PERIOD, spawn_io_task};
use crate::text::decode;

/// How much of the standard error is read at once.
const READ_BUFFER_BYTES: usize = 64 << 10;

/// How many bytes from the end of stderr a failure quotes.
pub const QUOTED_BYTES: usize = 1800;

/// Reads a child's stderr in the background, and keeps only its end.
pub struct StderrTail {
    kept: Arc<Mutex<Vec<u8>>>,
    reader: AbortOnDropHandle<()>,
}

impl StderrTail {
    pub fn follow(stderr: Option<ChildStderr>) -> Self {
        let kept = Arc::<Mutex<_>>::default();
        Self { reader: spawn_io_task(keep_end(stderr, kept.clone())), kept }
    }

    /// The end of the output, without colour codes. Waits a moment for the child to finish it.
    pub async fn text(&mut self) -> String {
        if !self.reader.is_finished() {
            let _ = timeout(GRACE_PERIOD, &mut self.reader).await;
        }
        let kept = self.kept.lock().unwrap_or_else(PoisonError::into_inner);
        anstream::adapter::strip_str(&decode(&kept)).to_string()
    }
}

async fn keep_end(stderr: Option<ChildStderr>, kept: Arc<Mutex<Vec<u8>>>) -> Option<()> {
    let mut stderr = stderr?;
    let mut chunk = vec![0; READ_BUFFER_BYTES];
    loop {
        let size = stderr.read(&mut chunk).await.ok().filter(|size| *size > 0)?;
        let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
        kept.extend(&chunk[..size]);
        let excess = kept.len().saturating_sub(QUOTED_BYTES);
        kept.drain(..excess);
    }
}
