//! Gives commands to a run that no other process has open.

use tokio::runtime::Runtime;

use super::headless::{self, Signals};
use super::{Error, Result, launch};
use crate::engine::{Command, Run};
use crate::hub::{self, Client, Options, Project, Update};
use crate::store::RunId;

/// A run, with whatever its steps had written if its hub died.
pub fn load(project: &Project, id: &RunId) -> Result<Run> {
    let live = project.layout.is_live(id);
    match project.journal()?.replay(id)? {
        run if live || run.stop.is_some() => Ok(run),
        _ => Owned::open(project, id.clone())?.close(),
    }
}

/// While it lives, Ctrl-C doesn't end this process.
pub struct Owned {
    client: Client,
    runtime: Runtime,
    _signals: Signals,
}

impl Owned {
    pub fn open(project: &Project, id: RunId) -> Result<Self> {
        let runtime = launch::runtime()?;
        let (signals, mut client) = {
            let _inside = runtime.enter();
            (
                Signals::new()?,
                hub::open(project, id, &Options { headless: true, ..Options::default() })?,
            )
        };
        // What was recovered from a hub that died.
        while client.try_next().is_some() {}
        Ok(Self { client, runtime, _signals: signals })
    }

    pub fn run(&self) -> &Run {
        self.client.run()
    }

    pub fn send(&self, command: Command) {
        self.client.send(command);
    }

    /// Goes on with the run, headless, until it stops again.
    pub fn resume(self, project: &Project) -> Result {
        self.runtime.block_on(async {
            headless::follow(project, self.client, Signals::new()?, false).await
        })
    }

    /// Waits until the commands are through, and hands back the run as they leave it.
    pub fn close(mut self) -> Result<Run> {
        self.client.hang_up();
        let mut outcome = Ok(());
        while let Some(update) = self.runtime.block_on(self.client.next()) {
            match update {
                Update::Refused(refusal) => outcome = Err(Error::usage(refusal.0)),
                Update::Broken(cause) => outcome = Err(Error::failed(cause)),
                Update::Record(_) | Update::Activity(_) => {}
            }
        }
        outcome.map(|()| self.client.run().clone())
    }
}
