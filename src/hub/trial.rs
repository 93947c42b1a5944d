//! A worktree of a run's result, for the operator to try things in. All of it blocks.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::{Command, ExitStatus};

use super::{Changes, Error, Project, Result};
use crate::engine::Change;
use crate::environment;
use crate::turn::Commit;
use crate::workspace::{Saved, Worktree};

pub struct Trial {
    worktree: Worktree,
    owner: String,
    setup: Option<String>,
    /// What the operator's edits count from.
    before: Commit,
}

impl Trial {
    pub fn begin(project: &Project, changes: &Changes) -> Result<Self> {
        changes.unless_in_place()?;
        let owner = format!("{}/try", changes.run);
        let worktree = changes.repo.checkout(&changes.to, &owner, None)?;
        let setup = project.catalog.config.workspace.setup.clone();
        Ok(Self { worktree, owner, setup, before: changes.to.clone() })
    }

    pub fn folder(&self) -> &Path {
        self.worktree.cwd()
    }

    /// Runs the set-up command if it is due, then `command`, or the operator's shell if that is
    /// empty. Both get the terminal.
    pub fn run(&mut self, command: &[OsString]) -> Result<ExitStatus> {
        if let Some(setup) = self.setup.as_ref().filter(|setup| self.worktree.needs_setup(setup)) {
            if self.spawn("bash".as_ref(), &["-c".into(), setup.into()])?.success() {
                self.worktree.setup_done(setup)?;
            }
            self.before = self.worktree.commit("Set up", &self.owner)?.commit;
        }
        match command.split_first() {
            Some((program, args)) => self.spawn(program, args),
            None => self.spawn(&std::env::var_os("SHELL").unwrap_or_else(|| "sh".into()), &[]),
        }
    }

    /// What the operator changed, for [`Command::Adopt`](crate::engine::Command::Adopt).
    pub fn finish(self) -> Result<Option<Change>> {
        let Saved { commit: after, files } =
            self.worktree.commit("operator: edits by hand", &self.owner)?;
        Ok((!files.is_empty()).then_some(Change { before: self.before, after, files }))
    }

    fn spawn(&self, program: &OsStr, args: &[OsString]) -> Result<ExitStatus> {
        let mut command = Command::new(program);
        environment::change(&mut command, &self.worktree.env());
        let status = command.args(args).current_dir(self.folder()).status();
        status.map_err(|cause| {
            Error::Usage(format!("can't start {}: {cause}; check its name", program.display()))
        })
    }
}
