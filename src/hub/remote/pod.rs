//! The main process of a run's pod. The pod lives as long as this does.
//!
//! It goes on with the run of a pod that was replaced, and ends once no run works and no link is
//! open. If it is told to end sooner, it simply exits and takes the hub with it. The journal then
//! shows an active run, which is how the next pod knows to go on.

use std::fs::File;
use std::time::{Duration, Instant, SystemTime};

use rustix::process::{WaitOptions, wait};

use super::gateway::wait_for_operator;
use super::hosted::{self, HostedProject, file_error};
use crate::config::Locations;
use crate::engine::OperatorPresence;
use crate::hub::ClientRole;
use crate::project::Result;
use crate::store::{Journal, Layout, RunId};

/// How long a new pod waits for its first link.
const FIRST_LINK_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a pod stays once it is idle, so that a script's next command finds it.
const IDLE_TIMEOUT: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// The file that each gateway holds a shared lock on, and touches when it starts.
pub(super) fn links_file(locations: &Locations) -> Result<File> {
    let path = hosted::root(locations)?.join("links.lock");
    File::options().create(true).append(true).open(&path).map_err(file_error(&path))
}

/// Returns when the pod is no longer needed.
pub async fn keep_pod(locations: &Locations) -> Result<()> {
    let links = links_file(locations)?;
    let last_link =
        || links.metadata().and_then(|file| file.modified()).unwrap_or(SystemTime::UNIX_EPOCH);
    let last_link_before = last_link();
    let mut was_used = continue_runs(locations)?;
    let mut idle_since = Instant::now();
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        // As process 1, this inherits every orphan in the pod.
        while let Ok(Some(_)) = wait(WaitOptions::NOHANG) {}

        was_used |= last_link() != last_link_before;
        let timeout = if was_used { IDLE_TIMEOUT } else { FIRST_LINK_TIMEOUT };
        if links.try_lock().is_err() || has_live_run(locations)? {
            idle_since = Instant::now();
        } else if idle_since.elapsed() > timeout {
            // The lock is kept to the end, so that no link starts a hub in a pod that is about to go.
            std::mem::forget(links);
            return Ok(());
        }
        let _ = links.unlock();
    }
}

/// Starts a hub for each run that has lost its own, and returns whether there was one.
fn continue_runs(locations: &Locations) -> Result<bool> {
    let mut has_continued = false;
    for hosted in HostedProject::all(locations)? {
        let _lock = hosted.lock()?;
        let layout = hosted.load()?.layout;
        let journal = Journal::open(&layout)?;
        for (id, _) in journal.stored_summaries()?.iter().filter(|(_, summary)| !summary.stopped) {
            // A pod that was deleted by force may still be running on this node.
            wait_for_release(&layout, id)?;
            let run = journal.replay(id)?;
            if run.is_stopped() {
                continue;
            }
            let role = match run.settings.presence {
                OperatorPresence::Attached => ClientRole::Operator,
                OperatorPresence::Detached { .. } | OperatorPresence::Headless => {
                    ClientRole::Observer
                }
            };
            tokio::spawn(wait_for_operator(hosted.continue_run(id, role)?.caught_up()?));
            has_continued = true;
        }
    }
    Ok(has_continued)
}

fn wait_for_release(layout: &Layout, id: &RunId) -> Result<()> {
    let (sender, released) = std::sync::mpsc::channel::<()>();
    layout.on_hub_end(id, move || drop(sender))?;
    let _ = released.recv();
    Ok(())
}

fn has_live_run(locations: &Locations) -> Result<bool> {
    for hosted in HostedProject::all(locations)? {
        if hosted.has_live_run()? {
            return Ok(true);
        }
    }
    Ok(false)
}
