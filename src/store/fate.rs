//! What the operator did with a run's changes, which happens when no hub is there to record it.

use super::{Journal, Result, RunId};
use crate::engine::patterns::consensus_loop::ApplyStatus;

impl Journal {
    pub fn fate(&self, run: &RunId) -> Result<Option<ApplyStatus>> {
        let rows: Vec<(bool,)> =
            self.query("SELECT applied FROM fates WHERE run = ?", [self.key(run)?])?;
        Ok(rows
            .first()
            .map(|&(applied,)| if applied { ApplyStatus::Applied } else { ApplyStatus::Discarded }))
    }

    pub fn set_fate(&self, run: &RunId, fate: ApplyStatus) -> Result<()> {
        let row = (self.key(run)?, fate == ApplyStatus::Applied);
        let stored = self.db.execute("INSERT OR REPLACE INTO fates VALUES (?, ?)", row);
        stored.map(drop).map_err(|cause| self.failed(cause))
    }
}
