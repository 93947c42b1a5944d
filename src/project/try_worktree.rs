//! A worktree with a run's result, in which the operator can try things out. These functions block.

use std::ffi::OsString;
use std::io::{self, Write as _};
use std::path::Path;
use std::process::{Command, ExitStatus};

use tokio::sync::mpsc;

use super::{Changes, Error, Project, Result};
use crate::engine::Change;
use crate::environment;
use crate::store::RunId;
use crate::turn::Commit;
use crate::workspace::{IdleWorktree, LockfileChanges, Repo, SavedCommit, Worktree, try_owner};

const BEHIND: &str = "The run has changed the same lines as the edits that you made here earlier. \
                      So these are the files as you left them, and the run will ask about the conflict.";
const MORE_EDITS: &str = "Other edits that you made here earlier conflict with these. They are kept, \
                          and you get them the next time.";
const FREED: &str = "`gc` has freed this run on its host, so edits here can't join it. To build on \
                     the run, apply it and edit your own files.";

/// A leased worktree that holds a run's result, for the `try` command.
pub struct TryWorktree {
    repo: Repo,
    worktree: Worktree,
    owner: String,
    project: Project,
    /// The commit that the operator's edits are compared with.
    before: Commit,
    /// What the operator must know before they edit anything here.
    caveat: Option<&'static str>,
}

impl TryWorktree {
    pub fn begin(project: &Project, changes: &Changes) -> Result<Self> {
        changes.ensure_not_in_place()?;
        Self::lease(project, &changes.run, &changes.to, try_owner(changes.run.as_str()))
    }

    /// Leases a worktree that holds `commit`. Edits that never reach the run come back in the next
    /// lease of the same `owner`.
    pub(crate) fn lease(
        project: &Project,
        run: &RunId,
        commit: &Commit,
        owner: String,
    ) -> Result<Self> {
        let repo = project.repo_of(run)?;
        if repo.has_try_edits(&owner)? {
            let state = project.journal()?.replay(run)?;
            repo.forget_try_edits(&owner, |edits| state.has_taken_edits(edits))?;
        }
        let before = repo.base_for_try_edits(&owner, commit)?;
        let worktree = repo.lease_try_worktree(&before, &owner)?;
        let is_freed = project.layout.remote_run(run)?.is_some_and(|remote| remote.is_released);
        let caveat = if is_freed { Some(FREED) } else { (before != *commit).then_some(BEHIND) };
        Ok(Self { repo, worktree, owner, project: project.clone(), before, caveat })
    }

    /// Like [`Self::lease`], for a command whose output must never come back as an edit, not even if
    /// it was killed. End it with [`Self::discard_changes`].
    pub(super) fn lease_without_edits(
        project: &Project,
        changes: &Changes,
        owner: String,
    ) -> Result<Self> {
        let repo = project.repo_of(&changes.run)?;
        if repo.has_try_edits(&owner)? {
            repo.forget_try_edits(&owner, |_| true)?;
        }
        Ok(Self { caveat: None, ..Self::lease(project, &changes.run, &changes.to, owner)? })
    }

    pub fn root(&self) -> &Path {
        self.worktree.root()
    }

    pub fn folder(&self) -> &Path {
        self.worktree.cwd()
    }

    /// Runs the set-up command if it is due, and then `command`, which takes over the terminal. If
    /// `command` is empty, it starts the operator's shell.
    pub fn run(&mut self, command: &[OsString]) -> Result<ExitStatus> {
        self.prepare()?;
        run_on_terminal(command, |program| {
            environment::apply_variables(program, &self.worktree.env());
            environment::apply_variables(program, self.worktree.port_variable().as_slice());
            let folders = environment::project_bin_folders(self.worktree.root(), self.folder());
            environment::prepend_to_path(program, &folders);
            program.current_dir(self.folder());
        })
    }

    /// Runs the set-up command if it is due, and restores the edits that never reached the run.
    pub fn prepare(&mut self) -> Result<()> {
        let setup = self.project.catalog.config.workspace.setup.as_ref();
        if let Some(setup) = setup.filter(|setup| self.worktree.needs_setup(setup)) {
            let succeeded = self.set_up(setup)?;
            self.worktree.record_setup_output(LockfileChanges::Ignore)?;
            if succeeded {
                self.worktree.record_setup_success(setup)?;
            }
        }
        let has_more_edits = self.worktree.restore_try_edits()?;
        for caveat in self.caveat.into_iter().chain(has_more_edits.then_some(MORE_EDITS)) {
            let _ = writeln!(io::stderr(), "{caveat}");
        }
        Ok(())
    }

    /// Commits and returns what the operator changed, for
    /// [`OperatorCommand::Adopt`](crate::engine::OperatorCommand::Adopt).
    pub fn finish(self) -> Result<Option<Change>> {
        let SavedCommit { commit: after, files } =
            self.worktree.commit("operator: edits by hand", &self.owner)?;
        if files.is_empty() {
            return Ok(None);
        }
        self.repo.keep_try_edits(&self.owner, &self.before, &after)?;
        Ok(Some(Change { before: self.before, after, files }))
    }

    /// Ends the lease in such a way that what has changed in the worktree never comes back.
    pub(super) fn discard_changes(self) -> Result<()> {
        self.worktree.commit("Output of a command", &self.owner)?;
        Ok(())
    }

    /// Runs the set-up, and returns whether it succeeded. It is sandboxed as in a step, because it
    /// runs code that agents wrote before the operator has asked to run anything.
    fn set_up(&self, setup: &str) -> Result<bool> {
        let place = IdleWorktree { folders: self.worktree.folders(), env: self.worktree.env() };
        let (sender, mut chunks) = mpsc::unbounded_channel::<String>();
        let ran = std::thread::scope(|scope| {
            scope.spawn(move || {
                while let Some(text) = chunks.blocking_recv() {
                    let _ = io::stderr().write_all(strip_ansi_escapes::strip_str(text).as_bytes());
                }
            });
            self.project.run_outside_run(&self.repo, setup, place, Some(sender))
        })?;
        if !ran.exit.success() {
            let cause = ran.cause().map(|denial| format!("\n{denial}")).unwrap_or_default();
            let _ = writeln!(io::stderr(), "The set-up failed: {}.{cause}", ran.exit);
        }
        Ok(ran.exit.success())
    }
}

impl Project {
    /// Like [`TryWorktree::run`], but in the project's own folder, for a run that has no worktrees.
    pub(crate) fn run_in_place(&self, command: &[OsString]) -> Result<ExitStatus> {
        run_on_terminal(command, |program| {
            program.current_dir(&self.catalog.locations.project);
        })
    }
}

/// Runs `command`, or the operator's shell if it is empty, and waits for it to exit.
fn run_on_terminal(
    command: &[OsString],
    configure: impl FnOnce(&mut Command),
) -> Result<ExitStatus> {
    let name = command.first().cloned().unwrap_or_else(environment::shell);
    let mut program = Command::new(&name);
    configure(program.args(command.iter().skip(1)));
    program.status().map_err(|cause| {
        Error::Usage(format!("can't start {}: {cause}; check its name", name.display()))
    })
}
