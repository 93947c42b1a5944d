//! Starts or opens a run with its hub in this process. A run on a host has its hub there, so its
//! mirror is started in the background instead.

use std::io::BufReader;
use std::os::unix::net::UnixStream;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::background::{self, SpawnJob};
use super::ipc::first_client::{FirstClient, HubLifetime};
use super::launch::{launch_new, launch_stored};
use super::{Client, ClientRole, NewRun};
use crate::project::{Error, Project, Result, RunOptions};
use crate::store::{self, RunId};

/// How long to wait for the run's lock while another hub is starting or shutting down.
const LOCK_TIMEOUT: Duration = Duration::from_secs(3);

/// Starts a run in this process.
pub fn start(project: &Project, new: NewRun) -> Result<Client> {
    if new.options.host.is_some() {
        return background::spawn_hub(project, SpawnJob::Start(new), ClientRole::Observer);
    }
    launch_in_process(project, HubLifetime::Foreground, |first_client| {
        launch_new(project, new, first_client)
    })
}

/// Takes over a stored run, which stays stopped until it is sent [`Resume`](crate::engine::OperatorCommand::Resume).
pub fn open(project: &Project, id: RunId, options: &RunOptions) -> Result<Client> {
    if project.layout.is_remote(&id) {
        return background::open(project, &id, options.clone(), ClientRole::Observer);
    }
    launch_in_process(project, HubLifetime::Foreground, |first_client| {
        launch_stored(project, id, options, first_client)
    })?
    .caught_up()
}

/// Takes over a stored run as [`open`] does, but headless, and accepts no other client.
pub fn open_exclusive(project: &Project, id: RunId) -> Result<Client> {
    let options = RunOptions { headless: true, ..RunOptions::default() };
    if project.layout.is_remote(&id) {
        return open(project, id, &options);
    }
    launch_in_process(project, HubLifetime::Private, |first_client| {
        launch_stored(project, id, &options, first_client)
    })?
    .caught_up()
}

/// Calls `attempt` again, for up to a few seconds, while another hub holds the run's lock.
pub fn retry_while_locked<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + LOCK_TIMEOUT;
    loop {
        match attempt() {
            Err(Error::Store(store::Error::Busy(_))) if Instant::now() < deadline => {
                std::thread::sleep(Duration::from_millis(20));
            }
            outcome => return outcome,
        }
    }
}

fn launch_in_process(
    project: &Project,
    lifetime: HubLifetime,
    launch: impl FnOnce(FirstClient) -> Result<JoinHandle<()>>,
) -> Result<Client> {
    let (ours, stream) = UnixStream::pair().map_err(Error::Connection)?;
    launch(FirstClient { stream, lifetime })?;
    Client::from_first_connection(project, BufReader::new(ours), &drop)
}
