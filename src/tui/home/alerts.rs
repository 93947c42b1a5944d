//! Decides which changes of the board deserve a terminal notification.

use std::collections::HashSet;

use jiff::Timestamp;

use crate::board::{Board, RunKey};
use crate::engine::{AskId, RunStatus};

/// Remembers what the board last showed, so that each new ask and each end of a run is announced
/// once.
pub struct Alerts {
    /// An ask from before this time was already waiting when its project was first listed.
    since: Timestamp,
    asks: HashSet<(RunKey, AskId)>,
    unfinished: HashSet<RunKey>,
}

impl Alerts {
    pub fn starting_now() -> Self {
        Self { since: Timestamp::now(), asks: HashSet::new(), unfinished: HashSet::new() }
    }

    /// Returns the text of a notification for each change since the last call. The open run is left
    /// out, because its own screen announces its changes.
    pub fn take(&mut self, board: &Board, open_run: Option<&RunKey>) -> Vec<String> {
        let known_asks = std::mem::take(&mut self.asks);
        let was_unfinished = std::mem::take(&mut self.unfinished);
        let mut texts = Vec::new();
        for row in board.rows() {
            let is_announced = Some(&row.key) != open_run;
            for ask in &row.asks {
                let id = (row.key.clone(), ask.id);
                if is_announced && ask.opened >= self.since && !known_asks.contains(&id) {
                    texts.push(format!("{}: {} {}", row.title, ask.subject, ask.kind));
                }
                self.asks.insert(id);
            }
            match row.status {
                RunStatus::Queued | RunStatus::Running | RunStatus::Waiting => {
                    self.unfinished.insert(row.key.clone());
                }
                RunStatus::Completed | RunStatus::Failed
                    if is_announced && was_unfinished.contains(&row.key) =>
                {
                    let word = row.verdict.map_or(row.status.name(), |verdict| verdict.name());
                    texts.push(format!("{word}: {}", row.title));
                }
                RunStatus::Completed
                | RunStatus::Failed
                | RunStatus::Interrupted
                | RunStatus::Cancelled => {}
            }
        }
        texts
    }
}
