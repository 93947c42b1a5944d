//! Tracks which steps may be writing to a run's blackboard at the same time.

use std::sync::{Mutex, MutexGuard, PoisonError};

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
