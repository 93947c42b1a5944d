//! A project as the rest of the program uses it, and the operations on its runs that need no hub.
//!
//! A [`Project`] joins the user's config to the folders in which runs are stored. A run's settings,
//! its sandboxes and the secrets to redact are all derived from it. This module also reads a run's
//! changes, applies them, opens them in a worktree to try, frees their disk space, and computes
//! statistics.
//!
//! Applying either merges all of a run's changes or, on a conflict, changes nothing. This module
//! never feeds the engine, starts a step or writes an event.

mod attachments;
pub(crate) mod blackboard_writers;
pub(crate) mod changes;
pub(crate) mod consensus;
mod dev_server;
mod discard;
mod error;
mod gc;
pub(crate) mod issues;
pub(crate) mod options;
pub(crate) mod pull_request_review;
pub(crate) mod quoted_files;
pub(crate) mod redact;
pub mod review;
pub(crate) mod review_target;
pub(crate) mod run_context;
mod sandboxing;
mod stats;
mod try_worktree;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub use attachments::Attachment;
pub use changes::Changes;
pub use dev_server::DevServer;
pub use discard::{Discard, describe_work_at_stake};
pub use error::{Error, Relayed, Result};
pub use gc::{UnsavedWork, WorkSource};
pub use issues::issues_of_task;
pub use options::{RunOptions, Start};
pub use stats::{Stats, Table};
pub use try_worktree::TryWorktree;

use crate::config::{Catalog, Locations, save};
use crate::store::{Journal, Layout, Relocation, RunId};
use crate::workspace::Repo;

/// The operator is told about a wait that lasts longer than this.
pub const SLOW_WAIT_THRESHOLD: Duration = Duration::from_secs(1);

/// The time limit for the check, the set-up and a team's commands, unless the config sets another.
pub const COMMAND_TIMEOUT: Duration = Duration::from_secs(30 * 60);

/// A project, with the catalog that was loaded for it. Clones are cheap.
#[derive(Clone)]
pub struct Project {
    pub catalog: Arc<Catalog>,
    pub layout: Layout,
    /// Keeps alive the temporary checkout that the catalog was read from, if it wasn't read from
    /// the project itself.
    pub(crate) _exported_checkout: Option<Arc<tempfile::TempDir>>,
}

impl Project {
    pub fn open(catalog: Catalog) -> Result<Self> {
        let layout = Layout::open(&catalog.locations)?;
        Ok(Self { layout, catalog: Arc::new(catalog), _exported_checkout: None })
    }

    /// The same project, with a catalog that was loaded anew.
    pub fn with_catalog(&self, catalog: Catalog) -> Self {
        Self { layout: self.layout.clone(), catalog: Arc::new(catalog), _exported_checkout: None }
    }

    /// Whether this is the project of an evaluation's attempt, which must not find the answer.
    pub(crate) fn is_sealed(&self) -> bool {
        self.catalog.config.sandbox.seal.is_some()
    }

    /// Fails if the config has a problem, or has settings that wait for trust.
    pub(crate) fn ensure_valid_and_trusted(&self) -> Result<()> {
        self.catalog.ensure_valid()?;
        match self.catalog.untrusted().filter(|untrusted| untrusted.has_config_settings()) {
            Some(untrusted) => Err(Error::Untrusted(untrusted.file.display().to_string())),
            None => Ok(()),
        }
    }

    /// Opens the project's journal for reading.
    pub fn journal(&self) -> Result<Journal> {
        Ok(Journal::open(&self.layout)?)
    }

    pub(crate) fn repo(&self) -> Result<Repo> {
        let locations = &self.catalog.locations;
        let config = &self.catalog.config;
        let name = self.layout.repository_name();
        let repo = Repo::open(&locations.project, &locations.state, name, &config.workspace.copy)?;
        Ok(repo
            .with_caches(&config.workspace.cache)?
            .with_ignore_rules(&config.workspace.ignore)?)
    }

    /// The private repository, whose snapshots leave out what this host must not be sent.
    pub(crate) fn repo_for_host(&self, host: &str) -> Result<Repo> {
        let send = &self.catalog.host(host).map_err(Error::Usage)?.send;
        let secrets = redact::Secrets::of(&self.catalog.config);
        Ok(self.repo()?.for_host(host, send, secrets.values())?)
    }

    /// The private repository, if it still has this run's commits.
    pub(crate) fn repo_of(&self, run: &RunId) -> Result<Repo> {
        let repo = self.repo()?;
        if repo.has_commits(run.as_str())? { Ok(repo) } else { Err(Error::Discarded(run.clone())) }
    }
}

/// Finds the project that `dir` is in. If it has been moved since it was last used, the user's
/// settings for it follow, so this comes before its config is read.
pub fn locate(dir: &Path) -> Result<Locations> {
    let locations = Locations::find(dir)?;
    // A command that needs the project's runs reports what is wrong with the state folder.
    let Relocation { replaced, moved_from } = Layout::relocation(&locations).unwrap_or_default();
    if let Some(set_aside) = replaced {
        save::move_trust(&locations, &locations.project, &set_aside);
    }
    if let Some(old) = moved_from {
        save::moved_project(&locations, &old)?;
    }
    Ok(locations)
}
