//! What the hooks and the check of one commit share.

use tokio::runtime::{Builder, Runtime};

use super::{Error, Options, Progress, Result};
use crate::project::redact::Secrets;
use crate::project::{self, Project};
use crate::store::RunId;
use crate::text::cut_middle;
use crate::workspace::Repo;

/// How much of a command's output an error keeps.
const OUTPUT_BYTES: usize = 16_000;

/// The context in which the commands of one commit or push run.
pub(super) struct Session<'a> {
    pub project: &'a Project,
    pub repo: &'a Repo,
    pub secrets: &'a Secrets,
    pub options: Options<'a>,
    /// The owner of the worktrees. It is no real run, so what commands leave in them is never taken
    /// for a run's work.
    pub owner: RunId,
    pub runtime: Runtime,
}

impl<'a> Session<'a> {
    pub fn new(
        project: &'a Project,
        repo: &'a Repo,
        secrets: &'a Secrets,
        options: Options<'a>,
    ) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(project::Error::Thread)?;
        Ok(Self { project, repo, secrets, options, owner: RunId::random(), runtime })
    }

    pub fn report(&self, progress: Progress) {
        (self.options.on_progress)(progress);
    }

    pub fn stop_if_cancelled(&self) -> Result<()> {
        if self.options.cancel.is_cancelled() { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// Redacts and shortens a command's output, for an error.
    pub fn quote(&self, output: String) -> String {
        cut_middle(self.secrets.redact(output).trim_end(), OUTPUT_BYTES).into_owned()
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        // If this fails, a few small commits stay in the private repository.
        let _ = self.repo.forget(self.owner.as_str());
    }
}

/// The project's secrets, with those of the `.env` files that worktrees get.
pub(super) fn secrets_of(project: &Project, repo: &Repo) -> Secrets {
    let mut secrets = Secrets::of(&project.catalog.config);
    secrets.add_copied_files(repo);
    secrets
}
