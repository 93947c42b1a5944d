//! The owner of a run: feeds the engine, stores what it emits, and then carries out its effects.
//!
//! A hub runs on a thread of its own, because the journal blocks, and its attempts run as tokio
//! tasks. A front end holds a [`Client`], and does nothing but send commands and receive updates.
//! The thread is in the front end's process, or in a [`background`] one; other clients reach it
//! over a socket.

mod absence;
mod attempt;
mod auto;
pub mod background;
mod board;
mod changes;
mod client;
mod consensus;
mod crew;
mod driver;
mod duties;
mod hooks;
mod host;
mod launch;
mod manifest;
mod options;
mod order;
mod outcome;
mod papers;
mod prompt;
mod reclaim;
mod redact;
mod rehearsal;
mod relay;
mod restore;
pub mod results;
mod sandboxing;
mod sarif;
mod server;
pub mod setup;
mod site;
mod socket;
mod sources;
mod stats;
mod subject;
mod test_summary;
mod token;
mod trial;
mod upkeep;
pub mod watch;
mod wire;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use absence::{ask_json, hazards};
pub use auto::{AUTO, pick_team};
pub use changes::Changes;
pub use client::{Client, Update};
pub use host::{borrow, open, patiently, start};
pub use launch::{NewRun, Start, Task};
pub use options::RunOptions;
pub use reclaim::recorded_commands;
pub use rehearsal::rehearse;
pub use sarif::sarif;
pub use stats::{Stats, Table};
pub use trial::TryWorktree;
pub use upkeep::{AtStake, WorkSource};
pub use wire::ClientRole;

use crate::config::{Catalog, Locations, Problem, Problems, save};
use crate::engine::UnfoldableEvent;
use crate::store::{self, Journal, Layout, Relocation, RunId};
use crate::workspace::{self, Repo};

/// The operator is told about a wait that lasts longer than this.
pub const PATIENCE: Duration = Duration::from_secs(1);

/// A project, with the catalog that was loaded for it. Clones are cheap.
#[derive(Clone)]
pub struct Project {
    pub catalog: Arc<Catalog>,
    pub layout: Layout,
    /// The checkout that the catalog was read from, if that isn't the project itself.
    _copy: Option<Arc<tempfile::TempDir>>,
}

impl Project {
    pub fn open(catalog: Catalog) -> Result<Self> {
        let layout = Layout::open(&catalog.places)?;
        Ok(Self { layout, catalog: Arc::new(catalog), _copy: None })
    }

    /// The same project, with a catalog that was loaded anew.
    pub fn with_catalog(&self, catalog: Catalog) -> Self {
        Self { layout: self.layout.clone(), catalog: Arc::new(catalog), _copy: None }
    }

    /// For reading.
    pub fn journal(&self) -> Result<Journal> {
        Ok(Journal::open(&self.layout)?)
    }

    fn repo(&self) -> Result<Repo> {
        let (places, config) = (&self.catalog.places, &self.catalog.config);
        let name = self.layout.repository_name();
        let repo = Repo::open(&places.project, &places.state, name, &config.workspace.copy)?;
        Ok(repo.with_caches(&config.workspace.cache)?.ignoring(&config.workspace.ignore)?)
    }

    /// The private repository, if it still has this run's commits.
    fn repo_of(&self, run: &RunId) -> Result<Repo> {
        let repo = self.repo()?;
        if repo.holds(run.as_str())? { Ok(repo) } else { Err(Error::Discarded(run.clone())) }
    }
}

/// Finds the project that `dir` is in. If it has been moved since it was last used, the user's
/// settings for it follow, so this comes before its config is read.
pub fn locate(dir: &Path) -> Result<Locations> {
    let places = Locations::find(dir)?;
    // A command that needs the project's runs reports what is wrong with the state folder.
    let Relocation { replaced, moved_from } = Layout::relocation(&places).unwrap_or_default();
    if let Some(set_aside) = replaced {
        save::move_trust(&places, &places.project, &set_aside);
    }
    if let Some(old) = moved_from {
        save::moved_project(&places, &old)?;
    }
    Ok(places)
}

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("no backend is chosen, and a backend spends money, so none is assumed")]
    NoBackend,
    #[error("{0} has settings that can run commands or spend money, and isn't trusted yet")]
    Untrusted(String),
    #[error(
        "the files of run {0} are gone: it was discarded, or its private repository was removed"
    )]
    Discarded(RunId),
    #[error("steps of run {run} conflict in {}", files.join(", "))]
    Unmerged { run: RunId, files: Vec<String> },
    /// Something that the operator gave can't be used. The message says what to try.
    #[error("{0}")]
    Usage(String),
    #[error(transparent)]
    Catalog(#[from] Problems),
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error(transparent)]
    Engine(#[from] UnfoldableEvent),
    #[error(transparent)]
    Workspace(#[from] workspace::Error),
    #[error("can't start the hub's thread: {0}")]
    Thread(std::io::Error),
    #[error("can't reach the run's hub: {0}")]
    Line(std::io::Error),
    #[error("can't start the run's background process: {cause}; {} may say more", log.display())]
    Background { cause: std::io::Error, log: PathBuf },
    #[error("this takes the operator token, and {} can't be read: {cause}", path.display())]
    NoToken { path: PathBuf, cause: std::io::Error },
    #[error("run {run} began under another operator token than the one in {}", path.display())]
    WrongToken { run: RunId, path: PathBuf },
    #[error("{}", .0.cause)]
    Relayed(Relayed),
}

/// An error of a background process, as that process worded it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Relayed {
    pub is_usage: bool,
    pub cause: String,
    pub hint: Option<String>,
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self::Catalog(problem.into())
    }
}
