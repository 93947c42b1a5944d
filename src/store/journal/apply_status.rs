//! Whether the operator applied or discarded a run's changes. This is not an event, because no hub
//! is running when it happens.
//!
//! The status is stored in the table `fates`, which has one row for each run that has a status.

use crate::engine::patterns::consensus_loop::ApplyStatus;
use crate::store::{ApplyRecord, Journal, Result, RunId};

impl Journal {
    /// Whether the run's changes were applied or discarded, or `None` if neither has happened.
    pub fn apply_status(&self, run: &RunId) -> Result<Option<ApplyStatus>> {
        let rows: Vec<(bool,)> =
            self.query("SELECT applied FROM fates WHERE run = ?", [self.run_key(run)?])?;
        Ok(rows
            .first()
            .map(|&(applied,)| if applied { ApplyStatus::Applied } else { ApplyStatus::Discarded }))
    }

    /// Stores the status. It also notes for boards which result was applied, because a follow-up
    /// can change the run's result afterwards.
    pub fn set_apply_status(&self, run: &RunId, status: ApplyStatus) -> Result<()> {
        let row = (self.run_key(run)?, status == ApplyStatus::Applied);
        let stored = self.db.execute("INSERT OR REPLACE INTO fates VALUES (?, ?)", row);
        stored.map_err(|cause| self.failed(cause))?;
        let record = match status {
            ApplyStatus::Applied => ApplyRecord::Applied { heads: self.replay(run)?.heads() },
            ApplyStatus::Discarded => ApplyRecord::NotApplied,
        };
        self.layout.update_annotations(run, |annotations| {
            annotations.apply = Some(record);
            annotations.is_committed = false;
        })
    }
}
