//! Lets the owner of a run go on with it after losing the operator token or the signing key.
//!
//! Only someone who can write to the state folder can do this, which no sandboxed command can. The
//! record says that it happened, and `verify` reports it.

use std::io::BufReader;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use rustix::process::{Signal, kill_process};

use super::ipc::socket::Address;
use super::ipc::token::Token;
use super::ipc::wire::{self, Greeting};
use crate::engine::{Engine, Input, Run};
use crate::project::{Error, Project, Result};
use crate::store::{JournalWriter, RunId, Signer};

/// How long to wait for a live hub to save its work and exit.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(30);

impl Project {
    /// Whether the run was last signed with a key, or holds a token, that the user no longer has.
    pub fn needs_reclaiming(&self, id: &RunId) -> Result<bool> {
        let locations = &self.catalog.locations;
        let journal = self.journal()?;
        let key = Signer::existing(&locations.state)?.map(|signer| signer.public_key());
        if let Some(remote) = self.layout.remote_run(id)? {
            return Err(Error::Usage(format!(
                "run {id} is signed by its host, {}, and can't be taken over; to go on from its \
                 result here, use `harness-tui run TASK --from {id}`",
                remote.host
            )));
        }
        Ok(journal.signer_of(id)? != key || Token::of_run(locations, &journal, id).is_err())
    }

    /// Puts the run under the user's present token and key, making new ones where they are missing.
    /// A hub that still has the run is interrupted first, which keeps its work.
    pub fn reclaim(&self, id: &RunId) -> Result<()> {
        let locations = &self.catalog.locations;
        let token = Token::read_or_make(locations)?;
        self.interrupt_hub(id)?;
        let (mut writer, earlier_key) =
            JournalWriter::reclaim(&self.layout, &locations.state, id.clone())?;
        let mut engine = Engine::reopen(writer.journal().replay(id)?);
        let input = Input::Reclaimed { earlier_key: earlier_key.to_string(), token: token.hash() };
        engine.handle(input, Timestamp::now()).map_err(|error| Error::Usage(error.to_string()))?;
        let output = engine.take_output()?;
        Ok(writer.commit(engine.run(), &output.records, &output.blobs)?)
    }

    /// Sends SIGTERM to the run's hub, if it has one, and waits for it to exit. A hub accepts no
    /// command without the token, but its greeting gives its process id.
    pub(super) fn interrupt_hub(&self, id: &RunId) -> Result<()> {
        if !self.layout.is_live(id) {
            return Ok(());
        }
        let stream = Address::of(self, id).connect().map_err(Error::Connection)?;
        let greeting: Greeting =
            wire::read(&mut BufReader::new(stream)).map_err(Error::Connection)?;
        if let Some(process) = greeting.process() {
            kill_process(process, Signal::TERM).map_err(|cause| Error::Connection(cause.into()))?;
        }
        let deadline = Instant::now() + SHUTDOWN_TIMEOUT;
        while self.layout.is_live(id) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(())
    }
}

/// The commands that resuming the run would start without asking.
pub fn recorded_commands(run: &Run) -> Vec<&str> {
    let planned = run.live_steps().filter_map(|step| step.command());
    let mut commands: Vec<_> = run
        .settings
        .check
        .as_deref()
        .into_iter()
        .chain(run.team.commands())
        .chain(planned)
        .collect();
    commands.sort_unstable();
    commands.dedup();
    commands
}
