//! Makes the sandboxes for a project's commands.

use std::path::PathBuf;
use std::sync::Arc;

use super::options::parse_rules;
use super::{Error, Project, Result};
use crate::engine::{RunSettings, Team};
use crate::paths::readable_entries;
use crate::permissions::Rules;
use crate::sandbox::network::{AttemptNetwork, RunNetwork};
use crate::sandbox::{
    CacheFolders, CheckoutMount, Downloads, Privilege, Protection, Sandbox, SandboxSpec,
};
use crate::text::headline;
use crate::workspace::{Repo, WorktreeFolders};

impl Project {
    /// Returns `None` if the config turns the sandbox off.
    pub(crate) fn sandbox(&self, spec: SandboxSpec, network: AttemptNetwork) -> Option<Sandbox> {
        Sandbox::new(&self.catalog.locations, &self.catalog.config, spec, network)
    }

    /// Whether the sandbox is enabled, and this system has a mechanism that enforces it.
    pub(crate) fn has_sandbox(&self) -> bool {
        self.catalog.config.sandbox.enabled && Protection::detect().mechanism().is_some()
    }

    pub(crate) fn network(&self, rules: Arc<Rules>) -> Arc<RunNetwork> {
        let contacted = self.layout.sandbox().join("hosts");
        Arc::new(RunNetwork::new(&self.catalog.locations, &self.catalog.config, rules, contacted))
    }

    pub(crate) fn downloads(&self) -> Downloads {
        Downloads::new(self.layout.sandbox().join("downloads"))
    }

    /// Describes the sandbox for commands in a worktree, which is also mounted at the checkout's
    /// path, or in the project itself if `worktree` is `None`. The caller adds the shared folders.
    pub(crate) fn sandbox_spec(
        &self,
        repo: &Repo,
        worktree: Option<WorktreeFolders>,
        rules: &Rules,
    ) -> SandboxSpec {
        let workspace = &self.catalog.config.workspace;
        let consensus = &self.catalog.config.consensus;
        let own_commands = [
            &workspace.check,
            &workspace.setup,
            &workspace.teardown,
            &consensus.rater,
            &consensus.weigher,
        ];
        let caches = |private| CacheFolders { private, downloads: Some(self.downloads()) };
        let in_place = SandboxSpec {
            workspace: repo.top().to_owned(),
            cwd: self.catalog.locations.project.clone(),
            checkout: repo.top().to_owned(),
            checkout_mount: None,
            readable: repo.user_git_dir().map(PathBuf::from).into_iter().collect(),
            writable: Vec::new(),
            user_commands: own_commands.into_iter().flatten().cloned().collect(),
            caches: caches(self.layout.sandbox().join("caches")),
            deny: rules.deny_rules().to_vec(),
            ask: rules.ask_rules().to_vec(),
        };
        let Some(worktree) = worktree else { return in_place };
        SandboxSpec {
            workspace: worktree.root,
            cwd: worktree.cwd,
            checkout_mount: Some(self.checkout_mount(worktree.borrowed_objects)),
            readable: worktree.git_objects,
            caches: caches(worktree.caches),
            ..in_place
        }
    }

    /// The sandbox for the set-up or the teardown outside a run, where nobody can be asked.
    pub(crate) fn sandbox_outside_run(
        &self,
        repo: &Repo,
        worktree: WorktreeFolders,
    ) -> Result<Option<(Sandbox, Privilege)>> {
        let rules = Arc::new(parse_rules(&self.catalog.config.permissions)?);
        let spec =
            SandboxSpec { checkout_mount: None, ..self.sandbox_spec(repo, Some(worktree), &rules) };
        Ok(self
            .sandbox(spec, self.network(rules).for_attempt(None))
            .map(|sandbox| (sandbox, Privilege::Granted)))
    }

    fn checkout_mount(&self, git_objects: Option<(PathBuf, PathBuf)>) -> CheckoutMount {
        let folders = readable_entries(&self.catalog.locations.project);
        let folders = folders.map(|entry| entry.path());
        CheckoutMount {
            shared: vec![self.layout.agents(), self.layout.harness().join("blackboard")],
            virtualenvs: folders.filter(|folder| folder.join("pyvenv.cfg").is_file()).collect(),
            git_objects,
        }
    }

    /// Refuses a check or a team's command that contains the checkout's path, unless the sandbox
    /// can mount the worktree there. Such a command would use the user's files instead of the
    /// run's.
    ///
    /// A path into a shared folder is allowed, because it is meant to lead there. So is a path into
    /// a virtualenv, whose editable installs `PYTHONPATH` redirects to the worktree.
    pub(crate) fn refuse_checkout_paths(
        &self,
        repo: &Repo,
        settings: &RunSettings,
        team: &Team,
    ) -> Result<()> {
        let locations = &self.catalog.locations;
        let mount = self.checkout_mount(None);
        let checkout = repo.top().to_string_lossy();
        let names_checkout = |command: &&str| {
            command.match_indices(&*checkout).any(|(at, _)| {
                let is_name = |c: char| c.is_alphanumeric() || "-_.".contains(c);
                let mut allowed = mount.shared.iter().chain(&mount.virtualenvs);
                !command[at + checkout.len()..].starts_with(is_name)
                    && !command[..at].ends_with(is_name)
                    && !allowed.any(|path| command[at..].starts_with(&*path.to_string_lossy()))
            })
        };
        let mut commands = settings.check.as_deref().into_iter().chain(team.commands());
        let Some(command) = commands.find(names_checkout) else { return Ok(()) };
        let in_place = self.sandbox_spec(repo, None, &Rules::default());
        let worktree = SandboxSpec {
            workspace: locations.state.clone(),
            checkout_mount: Some(mount),
            ..in_place
        };
        let sandbox = self.sandbox(worktree, Arc::new(RunNetwork::closed()).for_attempt(None));
        if sandbox.is_some_and(|sandbox| sandbox.mounts_worktree_at_checkout()) {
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
