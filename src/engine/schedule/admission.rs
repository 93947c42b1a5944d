//! Holds a run back while `limits.runs` other runs are working.
//!
//! Only the hub knows about other runs. When [`Engine::has_work`] becomes true, it asks the queue
//! for a slot, and passes the answer in as [`Input::Admission`](crate::engine::Input::Admission).

use crate::engine::{Engine, Event, Run, RunState};

/// Whether the run has one of the slots that `limits.runs` allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    NotRequested,
    Granted,
    /// The run waits in the queue.
    Denied,
}

impl Engine {
    pub fn admission(&self) -> Admission {
        self.admission
    }

    /// Whether a step is at work, or would start if the run had a slot.
    pub fn has_work(&self) -> bool {
        let is_at_work = self.run.running.iter().any(|step| self.run[*step].asks.is_empty());
        self.is_step_held_back || (is_at_work && self.run.state == RunState::Active)
    }

    pub(super) fn is_admitted(&self) -> bool {
        self.run.settings.limits.runs.is_none() || self.admission == Admission::Granted
    }

    pub(in crate::engine) fn set_admission(&mut self, admission: Admission) {
        self.admission = admission;
        match (self.run.is_queued, admission == Admission::Denied) {
            (false, true) => self.emit(Event::RunQueued),
            (true, false) => self.emit(Event::RunDequeued),
            (false, false) | (true, true) => {}
        }
    }
}

impl Run {
    /// Whether the run is queued and has no running step, so that it loses nothing with its hub.
    pub fn is_only_queued(&self) -> bool {
        self.is_queued && self.running.is_empty()
    }
}
