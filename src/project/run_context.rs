//! What all the attempts of a run share.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use super::Project;
use super::blackboard_writers::{BlackboardWriters, ForeignWrites};
use super::redact::Secrets;
use crate::backend::{self, Backend};
use crate::config::Instructions;
use crate::engine::Take;
use crate::permissions::Rules;
use crate::sandbox::network::RunNetwork;
use crate::store::RunId;
use crate::turn::Failure;
use crate::workspace::Repo;

/// The resources that all attempts of a run share, such as its repository, rules, secrets and
/// backends.
pub(crate) struct RunContext {
    pub project: Project,
    pub run: RunId,
    /// The private repository. `None` if the run took no snapshot, because its team needs no files.
    pub repo: Option<Repo>,
    pub rules: Arc<Rules>,
    pub network: Arc<RunNetwork>,
    pub secrets: Secrets,
    pub instructions: Arc<Instructions>,
    /// The folders of the user's skills and plugins, whose files a slash command may refer to.
    pub command_folders: Vec<PathBuf>,
    pub blackboard_writers: BlackboardWriters,
    pub foreign_writes: ForeignWrites,
    /// Held while a sealed attempt downloads its dependencies, so that it does so only once.
    pub first_download: tokio::sync::Mutex<()>,
    backends: Mutex<HashMap<String, Arc<dyn Backend>>>,
}

impl RunContext {
    pub fn new(
        project: Project,
        run: RunId,
        repo: Option<Repo>,
        rules: Rules,
        mut secrets: Secrets,
    ) -> Self {
        if let Some(repo) = &repo {
            secrets.add_copied_files(repo);
        }
        let instructions = Arc::new(project.catalog.instructions());
        let rules = Arc::new(rules);
        Self {
            network: project.network(rules.clone()),
            command_folders: project.catalog.command_folders(),
            project,
            run,
            repo,
            rules,
            secrets,
            instructions,
            blackboard_writers: BlackboardWriters::default(),
            foreign_writes: ForeignWrites::default(),
            first_download: tokio::sync::Mutex::default(),
            backends: Mutex::default(),
        }
    }

    /// Returns the backend of this name, and opens it on first use.
    pub fn backend(&self, name: &str) -> Result<Arc<dyn Backend>, Failure> {
        let mut backends = self.backends.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(backend) = backends.get(name) {
            return Ok(backend.clone());
        }
        let backend = backend::open(name, &self.project.catalog.config)?;
        backends.insert(name.to_owned(), backend.clone());
        Ok(backend)
    }

    pub fn blackboard(&self) -> PathBuf {
        self.project.layout.blackboard(&self.run)
    }

    /// The name under which the private repository knows a take's lease and commits.
    pub fn owner(&self, take: Take) -> String {
        owner_of(&self.run, take)
    }
}

/// The name under which the private repository knows the lease and the commits of a run's take.
pub(crate) fn owner_of(run: &RunId, take: Take) -> String {
    format!("{run}/{}-{}", take.step, take.take)
}
