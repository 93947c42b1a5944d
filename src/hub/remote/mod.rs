//! Runs whose hub is on a host: another machine, or a pod of a cluster.
//!
//! ```text
//! app, CLI ──socket──▶ mirror ──ssh or kubectl exec──▶ gateway ──socket──▶ hub
//!              │ this machine's journal and repository        │ the host's own
//! ```
//!
//! - The `mirror` is a background process on the user's machine. It holds the run's lock and serves
//!   clients as a hub does, so front ends needn't know that a run is remote. It copies the run's
//!   record, commits and blackboard, and forwards commands. It may end and start again at any time.
//! - The `gateway` is the other end of one link. It is an ordinary client of the hub.
//! - `hosted` is the host's copy of a project, and `pod` is the main process of a run's pod.
//!
//! The mirror trusts nothing that it receives. The host trusts the mirror, because that has logged in
//! as the same user.

mod check;
mod gateway;
mod host_link;
mod hosted;
pub(super) mod mirror;
mod pod;
mod protocol;

use std::path::Path;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use futures::executor::block_on;

pub use self::check::{HostReport, check_host};
pub use self::gateway::serve_link;
use self::host_link::HostLink;
pub use self::pod::keep_pod;
use self::protocol::{ProjectName, Report, Request};
use super::background::{self, SpawnJob};
use super::{Client, ClientRole, LinkState, Update, retry_while_locked};
use crate::config::{Catalog, Transport};
use crate::project::{Error, Project, Result, UnsavedWork, WorkSource};
use crate::remote::{self, Volume};
use crate::store::{self, Journal, Layout, RemoteRun, RunId};
use crate::workspace::UnrecordedKind;

/// How long [`catch_up`] waits for hosts.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(10);

/// Whether the run is on a host, and may have changed there since it was last copied. A run that has
/// stopped changes only by a command, so it needs no host.
pub(super) fn needs_following(layout: &Layout, id: &RunId) -> Result<bool> {
    if !layout.is_remote(id) || layout.annotations(id)?.is_discarded {
        return Ok(false);
    }
    let has_stopped = Journal::open(layout)?.stored_summary(id)?.is_some_and(|it| it.stopped);
    Ok(!has_stopped || !layout.unconfirmed_commands(id)?.is_empty())
}

/// Starts a mirror for a remote run that has none, and connects to it.
pub(super) fn follow_again(project: &Project, id: &RunId, role: ClientRole) -> Result<Client> {
    retry_while_locked(|| match Client::connect_if_live(project, id, role)? {
        Some(client) => Ok(client),
        None => background::spawn_hub(project, SpawnJob::FollowAgain(id.clone()), role).map_err(
            |error| {
                // Another process has started a mirror first.
                if project.layout.is_live(id) {
                    store::Error::Busy(id.clone()).into()
                } else {
                    error
                }
            },
        ),
    })
}

/// Starts the mirrors that the remote runs of these projects have lost, as in a restart of this
/// machine, and waits a few seconds for them to catch up. It returns a sentence for each run whose
/// copy may still be out of date.
pub fn catch_up(layouts: &[Layout]) -> Vec<String> {
    let (sender, outcomes) = mpsc::channel();
    let mut warnings = std::collections::BTreeMap::new();
    for layout in layouts {
        for id in layout.remote_runs() {
            let (Ok(true), Ok(Some(remote))) =
                (needs_following(layout, &id), layout.remote_run(&id))
            else {
                continue;
            };
            if layout.is_live(&id) && !may_log_in_better(&remote) {
                warnings.extend(remote.problem.map(|problem| (id, problem)));
                continue;
            }
            warnings.insert(id.clone(), format!("{} hasn't answered yet", remote.host));
            let (layout, sender) = (layout.clone(), sender.clone());
            let follow = move || {
                let outcome = wait_for_copy(&layout, &id, &remote);
                // A run that turns out never to have started is forgotten.
                let problem = outcome
                    .unwrap_or_else(|error| layout.is_remote(&id).then(|| error.to_string()));
                let _ = sender.send((id, problem));
            };
            let _ = std::thread::Builder::new().spawn(follow);
        }
    }
    drop(sender);
    let deadline = Instant::now() + CATCH_UP_TIMEOUT;
    while let Ok((id, problem)) =
        outcomes.recv_timeout(deadline.saturating_duration_since(Instant::now()))
    {
        match problem {
            Some(problem) => warnings.insert(id, problem),
            None => warnings.remove(&id),
        };
    }
    warnings
        .into_iter()
        .map(|(id, problem)| format!("run {id} may be out of date: {problem}"))
        .collect()
}

/// Whether the run's mirror has failed to connect, and may lack something that this process has,
/// such as a new ssh agent.
fn may_log_in_better(remote: &RemoteRun) -> bool {
    remote.problem.is_some() && remote.login_variables != remote::login_variables()
}

/// Starts a run's mirror, in place of one with other login variables, and waits for its first
/// attempt to connect. Returns why that failed.
fn wait_for_copy(layout: &Layout, id: &RunId, remote: &RemoteRun) -> Result<Option<String>> {
    let config_file = remote.config_file.as_ref().map(Path::new);
    let project = Project::open(Catalog::load_unchecked(layout.locations().clone(), config_file))?;
    if may_log_in_better(remote) {
        // The mirror may have ended by itself meanwhile.
        let _ = project.interrupt_hub(id);
    }
    let mut client = follow_again(&project, id, ClientRole::Observer)?;
    let mut problem = None;
    while let Some(update) = block_on(client.next()) {
        // Reading on until the mirror lets go means that it has released a stopped run by then.
        if let Update::Link(state @ (LinkState::UpToDate | LinkState::Unreachable(_))) = update {
            problem = state.problem().map(str::to_owned);
            client.hang_up();
        }
    }
    Ok(problem)
}

/// Frees what a host keeps of a run: its commits and worktrees, or its volume. The run can't go on
/// afterwards. Unless the operator has discarded the run, this first checks that it has stopped,
/// and that its record and its result are complete here.
pub async fn release(project: &Project, id: &RunId) -> Result<()> {
    let _nobody_else = retry_while_locked(|| Ok(project.layout.lock(id)?))?;
    let Some(remote) = project.layout.remote_run(id)? else { return Ok(()) };
    if !project.layout.annotations(id)?.is_discarded {
        ensure_copy_is_complete(project, id, &remote)?;
    }
    free_host(project, id, &remote).await?;
    Ok(project.layout.save_remote_run(id, &RemoteRun { is_released: true, ..remote })?)
}

fn ensure_copy_is_complete(project: &Project, id: &RunId, remote: &RemoteRun) -> Result<()> {
    if needs_following(&project.layout, id)? {
        return Err(Error::Usage(format!("run {id} may still be going on at {}", remote.host)));
    }
    let journal = project.journal()?;
    if let Err(fault) = journal.verify(id, &project.catalog.locations.state, remote.key)? {
        return Err(store::Error::Damaged { run: id.clone(), cause: fault.to_string() }.into());
    }
    let pins = project.repo_of(id)?.pinned_commits(id.as_str())?;
    let is_here = |head: &_| pins.iter().any(|pin| pin.commit == *head);
    let run = journal.replay(id)?;
    if !run.heads().iter().all(is_here) {
        return Err(Error::Discarded(id.clone()));
    }
    let needs_host = |work: &UnsavedWork| {
        matches!(work.source, WorkSource::UnrecordedWork(UnrecordedKind::TryEdits))
    };
    // This also rescues the edits of a `try` that was killed.
    if project.unsaved_work(id, &run)?.iter().any(needs_host) {
        return Err(Error::Usage(format!(
            "your edits in `try` haven't reached it; `harness-tui try {id}` sends them, and `discard` gives them up"
        )));
    }
    Ok(())
}

async fn free_host(project: &Project, id: &RunId, remote: &RemoteRun) -> Result<()> {
    let host = &remote.host;
    let transport = &project.catalog.host(host).map_err(Error::Usage)?.transport;
    // A machine that never answered has nothing of the run.
    if let (Transport::Ssh(_), Some(_)) = (transport, remote.key) {
        let mut link =
            HostLink::connect(&project.catalog, host, id, Volume::Existing, &drop).await?;
        link.open(ProjectName::of(project)?, remote.key).await?;
        link.send(Request::Release(id.clone()));
        let Report::Released = link.receive().await?.message else { return Err(link.unexpected()) };
        link.close().await;
    }
    let removed = remote::remove_resources(transport, id.as_str()).await;
    let was_there = removed.map_err(|cause| Error::Unreachable { host: host.clone(), cause })?;
    // A start that never reached a pod is given up, because its place may have been a mistake.
    match (&remote.place, remote.key) {
        (Some(place), Some(_)) if !was_there && remote.place != transport.place() => {
            Err(Error::Usage(format!(
                "it started in {place}, which hosts.{host} no longer names; change the config back"
            )))
        }
        _ => Ok(()),
    }
}
