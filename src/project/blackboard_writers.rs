//! Tracks which steps may be writing to a run's blackboard at the same time, and whether one of
//! them may have written something that the hub will revert.

use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::watch;

use crate::engine::Take;

/// The takes that may be writing to a run's blackboard right now, each with whether it has been
/// the only one all along.
#[derive(Default)]
pub(crate) struct BlackboardWriters(Mutex<Vec<(Take, bool)>>);

impl BlackboardWriters {
    /// Records that the take may be writing from now on.
    pub fn enter(&self, take: Take) {
        self.leave(take);
        let mut writers = self.locked();
        for (_, alone) in writers.iter_mut() {
            *alone = false;
        }
        let alone = writers.is_empty();
        writers.push((take, alone));
    }

    /// Removes the take, and returns whether it was the only writer the whole time.
    pub fn leave(&self, take: Take) -> bool {
        self.locked().extract_if(.., |(writer, _)| *writer == take).any(|(_, alone)| alone)
    }

    fn locked(&self) -> MutexGuard<'_, Vec<(Take, bool)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Counts the running tool calls that name another member's file on the blackboard. What such a
/// call writes there is reverted when it ends, and must not wake a member meanwhile.
#[derive(Default)]
pub(crate) struct ForeignWrites(watch::Sender<usize>);

/// Counts as one of the [`ForeignWrites`] until it is dropped.
pub(crate) struct ForeignWrite(watch::Sender<usize>);

impl ForeignWrites {
    pub fn begin(&self) -> ForeignWrite {
        self.0.send_modify(|count| *count += 1);
        ForeignWrite(self.0.clone())
    }

    pub fn subscribe(&self) -> watch::Receiver<usize> {
        self.0.subscribe()
    }
}

impl Drop for ForeignWrite {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}
