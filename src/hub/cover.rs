//! Keeps a run's commands from testing the user's checkout in place of their worktree.

use std::path::PathBuf;

use super::{Error, Project, Result};
use crate::catalog::Team;
use crate::engine::Settings;
use crate::sandbox::Cover;
use crate::sandbox::Sandbox;
use crate::text::headline;
use crate::workspace::Repo;

impl Project {
    /// The checkout as the sandbox should cover it with a worktree.
    pub(super) fn cover(&self, repo: &Repo, git_objects: Option<(PathBuf, PathBuf)>) -> Cover {
        let folders = self.catalog.places.project.read_dir().into_iter().flatten().flatten();
        let folders = folders.map(|entry| entry.path());
        Cover {
            checkout: repo.top().to_owned(),
            shared: vec![self.layout.agents(), self.layout.harness().join("blackboard")],
            virtualenvs: folders.filter(|folder| folder.join("pyvenv.cfg").is_file()).collect(),
            git_objects,
        }
    }

    /// Where the checkout can't be covered, refuses a check or a team's command that names it.
    ///
    /// A path into a shared folder is meant to lead there. So is one into a virtualenv, whose
    /// editable installs `PYTHONPATH` redirects to the worktree.
    pub(super) fn refuse_checkout_paths(
        &self,
        repo: &Repo,
        settings: &Settings,
        team: &Team,
    ) -> Result<()> {
        let (places, cover) = (&self.catalog.places, self.cover(repo, None));
        let checkout = repo.top().to_string_lossy();
        let names_checkout = |command: &&str| {
            command.match_indices(&*checkout).any(|(at, _)| {
                let is_name = |c: char| c.is_alphanumeric() || "-_.".contains(c);
                let mut allowed = cover.shared.iter().chain(&cover.virtualenvs);
                !command[at + checkout.len()..].starts_with(is_name)
                    && !command[..at].ends_with(is_name)
                    && !allowed.any(|path| command[at..].starts_with(&*path.to_string_lossy()))
            })
        };
        let mut commands = settings.check.as_deref().into_iter().chain(team.commands());
        let Some(command) = commands.find(names_checkout) else { return Ok(()) };
        let sandbox = Sandbox::new(places, &self.catalog.config, &places.state, &[]);
        if sandbox.is_some_and(|sandbox| sandbox.can_cover(&cover)) {
            return Ok(());
        }
        Err(Error::Usage(format!(
            "`{}` names your checkout, {checkout}, so it would test your files and not the run's. \
             Write that path relative to the project, list any ignored file that it needs in \
             `workspace.copy`, or use --in-place",
            headline(command, 200)
        )))
    }
}
