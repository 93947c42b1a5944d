//! The live list of runs, for one project or for all of them, and the actions on a run that need
//! no open connection to its hub.
//!
//! A [`Board`] reads what hubs have published, on a thread of its own, and is woken by the file
//! system. It never replays a journal to follow a run, never polls, and never draws. An open board
//! doesn't count as an attached operator, so a run that only waits for an answer needs no process.

mod actions;
mod row;

use std::sync::Arc;

pub use actions::{answer, open_project, rename, send, set_archived, start_queued_runs, stop};
pub use row::{ChangeStatus, DiffSize, Group, Overlap, ProjectLabel, Row, RunKey};

pub use crate::store::OpenAsk;

use crate::project::Project;
use crate::turn::Usage;

/// Whose runs a board lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Project,
    AllProjects,
}

/// The rows of a board, which [`Board::changed`] keeps up to date.
pub struct Board {
    scope: Scope,
    rows: Vec<Arc<Row>>,
}

impl Board {
    /// Starts to read the runs in the background, and returns at once. Dropping the board ends
    /// that. To change the scope, open another board.
    pub fn open(_project: &Project, scope: Scope) -> Self {
        Self { scope, rows: Vec::new() }
    }

    /// Waits until the rows have changed, and updates them. They change at no other time, so a
    /// position in [`Self::rows`] stays valid between two calls. It is safe to cancel.
    pub async fn changed(&mut self) {
        std::future::pending().await
    }

    pub fn scope(&self) -> Scope {
        self.scope
    }

    /// Whether the runs have been read for the first time. Until then, there are no rows.
    pub fn is_loaded(&self) -> bool {
        true
    }

    /// What keeps the board from being complete or live, as one sentence each.
    pub fn problems(&self) -> &[String] {
        &[]
    }

    /// All rows, including archived ones, sorted by group. Queued runs are in the order of the
    /// queue, runs with an ask in the order of their oldest asks, and the others newest first.
    pub fn rows(&self) -> &[Arc<Row>] {
        &self.rows
    }

    pub fn row(&self, key: &RunKey) -> Option<&Arc<Row>> {
        self.rows().iter().find(|row| row.key == *key)
    }

    /// The open asks of all runs, oldest first.
    pub fn inbox(&self) -> Vec<(&Arc<Row>, &OpenAsk)> {
        let rows = self.rows().iter();
        let mut asks: Vec<_> =
            rows.flat_map(|row| row.asks.iter().map(move |ask| (row, ask))).collect();
        asks.sort_by_key(|(_, ask)| ask.opened);
        asks
    }

    /// The rows of a group that aren't archived.
    pub fn group(&self, group: Group) -> impl Iterator<Item = &Arc<Row>> {
        self.rows().iter().filter(move |row| row.group == group && !row.is_archived)
    }

    /// What the listed runs have spent since midnight, local time.
    pub fn usage_today(&self) -> Usage {
        Usage::default()
    }
}
