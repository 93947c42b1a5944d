//! Runs the project's dev server on a run's result. These functions block.

use std::net::{Ipv4Addr, TcpListener};
use std::process::ExitStatus;

use super::{Changes, Error, Project, Result, TryWorktree};

/// A worktree with a run's result, and the command that serves it.
pub struct DevServer {
    worktree: TryWorktree,
    command: String,
    port: u16,
}

impl DevServer {
    pub fn prepare(project: &Project, changes: &Changes) -> Result<Self> {
        let command = project.catalog.config.dev_server.clone().ok_or_else(|| {
            Error::Usage(
                "no dev server is set; add `run = \"npm run dev\"` or the like under [workspace] in the config".to_owned(),
            )
        })?;
        changes.ensure_not_in_place()?;
        let owner = format!("{}/serve", changes.run);
        let worktree = TryWorktree::lease_without_edits(project, changes, owner)?;
        let address =
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|listener| listener.local_addr());
        let address =
            address.map_err(|cause| Error::Usage(format!("can't find a free port: {cause}")))?;
        Ok(Self { worktree, command, port: address.port() })
    }

    /// The sentence that tells the operator where the server will be, and how to stop it.
    pub fn announcement(&self) -> String {
        format!("The result is served at http://localhost:{} until you press Ctrl-C.", self.port)
    }

    /// Runs the server on the terminal until it ends.
    pub fn run(mut self) -> Result<ExitStatus> {
        let port = self.port;
        let script = format!("export PORT={port} HARNESS_PORT={port}\n{}", self.command);
        let status = self.worktree.run(&["bash".into(), "-c".into(), script.into()]);
        // What the server has written is no edit of the operator's, so it must not come back as one.
        self.worktree.discard_changes()?;
        status
    }
}
