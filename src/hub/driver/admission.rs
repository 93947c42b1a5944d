//! Takes a slot under `limits.runs` when the run has work to do, and frees it when the run has none.

use std::sync::Arc;

use super::Driver;
use crate::engine::{Admission, Input, RunStatus};
use crate::hub::{AUTO, queue};
use crate::project::Result;
use crate::store::QueueEntry;

impl Driver {
    /// Brings the run's place in the queue in line with its state, and tells the engine.
    pub(super) fn update_admission(&mut self) -> Result<()> {
        let run = self.engine.run();
        let current = self.engine.admission();
        // A run keeps its slot while it only waits for a backend to recover.
        let needs_slot = self.engine.has_work()
            || (current == Admission::Granted && run.status() == RunStatus::Running);
        let next = match (run.settings.limits.runs.filter(|_| needs_slot), current) {
            (None, Admission::NotRequested) => return Ok(()),
            (None, Admission::Granted | Admission::Denied) => {
                self.queue_place.leave();
                Admission::NotRequested
            }
            (Some(_), Admission::Granted) => return Ok(()),
            (Some(_), Admission::Denied) if !self.may_have_slot => return Ok(()),
            (Some(limit), Admission::NotRequested | Admission::Denied) => {
                self.request_slot(limit)?
            }
        };
        if next != current {
            self.handle_input(Input::Admission(next));
        }
        Ok(())
    }

    fn request_slot(&mut self, limit: usize) -> Result<Admission> {
        self.may_have_slot = false;
        let run = self.engine.run();
        // Picking a team is one short call, which the operator waits for.
        if run.team.name == AUTO {
            return Ok(Admission::Granted);
        }
        let config = &self.context.project.catalog.config;
        let restart = (self.is_in_background)
            .then(|| queue::restart_info(config, &self.context.run, &self.resume.options));
        let entry = QueueEntry { started: run.started, restart };
        let queue_changed = Arc::clone(&self.queue_changed);
        let is_granted =
            self.queue_place.try_to_work(limit, &entry, move || queue_changed.notify_one())?;
        Ok(if is_granted { Admission::Granted } else { Admission::Denied })
    }

    /// Whether the run is to stay in the queue when this hub ends, as it does at a shutdown of the
    /// machine. A run whose step waits for a permission can't, because that step ends with the hub.
    pub(super) fn stays_queued(&self) -> bool {
        self.is_in_background && self.engine.run().is_only_queued()
    }
}
