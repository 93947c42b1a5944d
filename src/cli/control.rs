//! Gives commands to a run: through its hub if it has one, and else through one in this process.

use tokio::runtime::Runtime;

use super::headless::{self, FollowMode};
use super::runtime::{Signals, runtime};
use super::{Error, Result};
use crate::engine::{Command, Run};
use crate::hub::{self, Client, ClientRole, Update};
use crate::project;
use crate::project::Project;
use crate::store::RunId;

/// A run, with whatever its steps had written if its hub died.
pub fn load(project: &Project, id: &RunId) -> Result<Run> {
    let live = project.layout.is_live(id);
    match project.journal()?.replay(id)? {
        run if live || run.stop.is_some() => Ok(run),
        _ => RunController::connect(project, id.clone())?.close(),
    }
}

/// What the operator has to do for the run to go on.
pub fn resume_hint(id: &RunId, run: &Run) -> String {
    match run.stop {
        Some(_) => format!("`harness-tui resume {id}` goes on."),
        None => format!("Run {id} goes on."),
    }
}

pub struct RunController {
    client: Client,
    runtime: Runtime,
    /// While this process owns the run, Ctrl-C doesn't end it.
    _signals: Option<Signals>,
}

impl RunController {
    pub fn connect(project: &Project, id: RunId) -> Result<Self> {
        Self::open_with(|| match Client::connect(project, &id, ClientRole::Observer)? {
            Some(client) => Ok((client.caught_up()?, false)),
            None => Ok((hub::borrow(project, id.clone())?, true)),
        })
    }

    /// Nobody else can act on the run meanwhile.
    pub fn open_exclusive(project: &Project, id: RunId) -> Result<Self> {
        Self::open_with(|| Ok((hub::borrow(project, id.clone())?, true)))
    }

    /// `open` also says whether the hub is in this process.
    fn open_with(open: impl FnMut() -> project::Result<(Client, bool)>) -> Result<Self> {
        let runtime = runtime()?;
        let handle = runtime.handle().clone();
        let _inside = handle.enter();
        let (client, owns) = hub::patiently(open)?;
        Ok(Self { client, _signals: owns.then(Signals::new).transpose()?, runtime })
    }

    pub fn run(&self) -> &Run {
        self.client.run()
    }

    pub fn send_command(&mut self, command: Command) -> Result {
        self.runtime.block_on(send_command(&mut self.client, command))
    }

    /// Or until the hub ends.
    pub fn wait_until(&mut self, condition: impl Fn(&Run) -> bool) -> Result {
        while !condition(self.run()) && self.runtime.block_on(next(&mut self.client))?.is_some() {}
        Ok(())
    }

    /// Goes on with a run that this process owns, headless, until it stops again.
    pub fn resume(self, project: &Project) -> Result {
        self.runtime.block_on(async {
            headless::follow(project, self.client, FollowMode::Resume, Signals::new()?, false).await
        })
    }

    /// Hands back the run as the commands leave it.
    pub fn close(mut self) -> Result<Run> {
        self.client.hang_up();
        self.wait_until(|_| false)?;
        Ok(self.run().clone())
    }
}

/// Returns once the command is in the journal.
pub async fn send_command(client: &mut Client, command: Command) -> Result {
    client.send(command);
    while let Some(update) = next(client).await? {
        match update {
            Update::Accepted => return Ok(()),
            Update::Refused(refusal) => return Err(Error::usage(refusal.to_string())),
            _ => {}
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
