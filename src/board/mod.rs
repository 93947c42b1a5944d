//! The live list of runs, for one project or for all of them, and the actions on a run that need
//! no open connection to its hub.
//!
//! A [`Board`] reads what hubs have published, on a thread of its own, and is woken by the file
//! system. It never replays a journal to follow a run, never polls, and never draws. An open board
//! doesn't count as an attached operator, so a run that only waits for an answer needs no process.

mod actions;
mod analysis;
mod entry;
mod folder_watch;
mod project_runs;
mod reader;
mod row;

use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};

use jiff::Timestamp;
use jiff::civil::Date;
use tokio::sync::watch;

pub use actions::{
    gives_work, open_project, rename, restart_lost_processes, send, set_archived, stop,
};
pub use row::{ChangeStatus, Group, Overlap, ProjectLabel, Row, RunKey};

pub use crate::store::{DiffSize, OpenAsk};

use crate::project::Project;
use crate::store::local_day;
use crate::turn::Usage;
use reader::{Message, Reader};

/// Whose runs a board lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Project,
    AllProjects,
}

/// The rows of a board, which [`Board::changed`] keeps up to date.
pub struct Board {
    scope: Scope,
    snapshot: Snapshot,
    snapshots: watch::Receiver<Snapshot>,
    /// `None` if the reader's thread couldn't be started.
    reader: Option<mpsc::Sender<Message>>,
}

/// The state of a board at one moment.
#[derive(Clone, Default)]
struct Snapshot {
    is_loaded: bool,
    rows: Vec<Arc<Row>>,
    /// For each day, what was spent on it by the runs that have spent nothing since.
    spending: BTreeMap<Date, Usage>,
    problems: Vec<String>,
}

impl Snapshot {
    fn shows_the_same_as(&self, other: &Self) -> bool {
        // A row that hasn't changed keeps its allocation. The dollars aren't compared, because
        // their sum depends on the order in which they were added.
        let tokens =
            |snapshot: &Self| Vec::from_iter(snapshot.spending.values().map(Usage::tokens));
        self.is_loaded == other.is_loaded
            && self.rows.iter().map(Arc::as_ptr).eq(other.rows.iter().map(Arc::as_ptr))
            && tokens(self) == tokens(other)
            && self.problems == other.problems
    }
}

impl Board {
    /// Starts to read the runs in the background, and returns at once. Dropping the board ends
    /// that. To change the scope, open another board.
    pub fn open(project: &Project, scope: Scope) -> Self {
        let (sender, snapshots) = watch::channel(Snapshot::default());
        let mut snapshot = Snapshot::default();
        let reader = Reader::spawn(project, scope, sender).inspect_err(|cause| {
            snapshot.is_loaded = true;
            snapshot.problems.push(format!("can't start a thread to read the runs: {cause}"));
        });
        Self { scope, reader: reader.ok(), snapshot, snapshots }
    }

    /// Waits until the rows have changed, and updates them. They change at no other time, so a
    /// position in [`Self::rows`] stays valid between two calls. It is safe to cancel.
    pub async fn changed(&mut self) {
        if self.snapshots.changed().await.is_err() {
            return std::future::pending().await;
        }
        self.snapshot = self.snapshots.borrow_and_update().clone();
    }

    pub fn scope(&self) -> Scope {
        self.scope
    }

    /// Whether the runs have been read for the first time. Until then, there are no rows.
    pub fn is_loaded(&self) -> bool {
        self.snapshot.is_loaded
    }

    /// What keeps the board from being complete or live, as one sentence each.
    pub fn problems(&self) -> &[String] {
        &self.snapshot.problems
    }

    /// All rows, including archived ones, sorted by group. Queued runs are in the order of the
    /// queue, runs with an ask in the order of their oldest asks, and the others newest first.
    pub fn rows(&self) -> &[Arc<Row>] {
        &self.snapshot.rows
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
        self.snapshot.spending.get(&local_day(Timestamp::now())).copied().unwrap_or_default()
    }
}

impl Drop for Board {
    fn drop(&mut self) {
        if let Some(reader) = &self.reader {
            let _ = reader.send(Message::Close);
        }
    }
}
