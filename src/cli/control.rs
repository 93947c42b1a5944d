//! Sends commands to a run, through its live hub if it has one, or else through a hub in this
//! process.

use tokio::runtime::Runtime;

use super::headless::{self, FollowMode};
use super::options::OutputFormat;
use super::runtime::{Signals, runtime};
use super::{Error, Result};
use crate::engine::{AskKind, OperatorCommand, Run};
use crate::hub::{self, Client, ClientRole, Update};
use crate::project::Project;
use crate::store::RunId;

/// Loads a run's state. If its hub died, what its steps had written is recovered first.
pub fn load(project: &Project, id: &RunId) -> Result<Run> {
    let live = project.layout.is_live(id);
    match project.journal()?.replay(id)? {
        run if live || !project.layout.is_cut_off(id, &run) => Ok(run),
        _ => RunController::connect(project, id.clone())?.close(),
    }
}

/// A sentence that says whether the run continues, or how to resume it.
pub fn resume_hint(id: &RunId, run: &Run) -> String {
    match run.stop() {
        Some(_) => format!("`harness-tui resume {id}` goes on."),
        None => format!("Run {id} goes on."),
    }
}

/// A blocking connection to a run's hub, for subcommands that send it commands.
pub struct RunController {
    client: Client,
    runtime: Runtime,
    /// While this process owns the run, Ctrl-C doesn't end it.
    signals: Option<Signals>,
}

impl RunController {
    pub fn connect(project: &Project, id: RunId) -> Result<Self> {
        // The flag says whether the hub is in this process.
        let open = || match Client::connect(project, &id, ClientRole::Observer)? {
            Some(client) => Ok((client.caught_up()?, false)),
            None => Ok((hub::open_exclusive(project, id.clone())?, true)),
        };
        let runtime = runtime()?;
        let handle = runtime.handle().clone();
        let _inside = handle.enter();
        let (client, owns) = hub::retry_while_locked(open)?;
        Ok(Self { client, signals: owns.then(Signals::new).transpose()?, runtime })
    }

    pub fn run(&self) -> &Run {
        self.client.run()
    }

    /// Whether the run's hub is in this process.
    pub fn owns_run(&self) -> bool {
        self.signals.is_some()
    }

    pub fn send_command(&mut self, command: OperatorCommand) -> Result {
        self.runtime.block_on(send_command(&mut self.client, command))
    }

    /// Waits until `condition` holds or the hub ends.
    pub fn wait_until(&mut self, condition: impl Fn(&Run) -> bool) -> Result {
        while !condition(self.run()) && self.runtime.block_on(next(&mut self.client))?.is_some() {}
        Ok(())
    }

    /// Waits until no rewind is under way, or one needs the operator to settle a conflict.
    pub fn wait_for_rewind(&mut self) -> Result {
        let has_conflict =
            |run: &Run| run.inbox().any(|ask| matches!(ask.kind, AskKind::RewindConflict { .. }));
        self.wait_until(|run| run.rewinds.in_progress().is_none() || has_conflict(run))
    }

    /// Goes on with a run that this process owns, headless, until it stops again.
    pub fn resume(self, project: &Project) -> Result {
        self.follow(project, FollowMode::Resume)
    }

    fn follow(self, project: &Project, mode: FollowMode) -> Result {
        self.runtime.block_on(async {
            headless::follow(project, self.client, mode, Signals::new()?, OutputFormat::Text).await
        })
    }

    /// Lets the run go on until it stops again, wherever its hub is, and reports how it came out.
    pub fn finish(mut self, project: &Project) -> Result {
        if self.owns_run() {
            return self.resume(project);
        }
        if self.run().is_stopped() {
            self.send_command(OperatorCommand::Resume)?;
        }
        self.follow(project, FollowMode::Watch)
    }

    /// Disconnects, and returns the run's state after the commands.
    pub fn close(mut self) -> Result<Run> {
        self.client.hang_up();
        self.wait_until(|_| false)?;
        Ok(self.run().clone())
    }
}

/// Sends a command, and returns once it is in the journal or has been refused.
pub async fn send_command(client: &mut Client, command: OperatorCommand) -> Result {
    client.send(command);
    while let Some(update) = next(client).await? {
        match update {
            Update::Accepted => return Ok(()),
            Update::Refused(refusal) => return Err(Error::usage(refusal.to_string())),
            Update::Link(state) => headless::report_link(&state),
            Update::Record(_) | Update::Activity(_) | Update::Skipped | Update::Broken(_) => {}
        }
    }
    Err(Error::failed("the run's hub ended before it had answered").hint("try again"))
}

async fn next(client: &mut Client) -> Result<Option<Update>> {
    match client.next().await {
        Some(Update::Broken(cause)) => Err(Error::failed(cause)),
        update => Ok(update),
    }
}
