//! Names a run's branch, and finds out whether it can take more commits.

use super::{Error, Result};
use crate::engine::Run;
use crate::forge::{Destination, LocalRepository, PullRequest, PullRequestState};
use crate::store::RunId;

/// The most bytes of the task in the name of a branch.
const BRANCH_NAME_BYTES: usize = 40;

/// Fails if the commit that was `pushed` last has been dropped here or on the remote, but not on
/// both. Merging the two would bring back what somebody has removed on purpose.
pub(super) fn refuse_rewritten(
    local: &LocalRepository,
    branch: &str,
    pushed: &str,
    remote_tip: &str,
) -> Result<()> {
    let ahead = local.branch_tip(branch).filter(|tip| !local.is_in_history(tip, remote_tip));
    let Some(local_tip) = ahead else { return Ok(()) };
    let branch = branch.to_owned();
    match (local.is_in_history(pushed, &local_tip), local.is_in_history(pushed, remote_tip)) {
        (true, false) => Err(Error::RewrittenOnRemote { branch, tip: remote_tip.to_owned() }),
        (false, true) => Err(Error::RewrittenHere { branch }),
        (true, true) | (false, false) => Ok(()),
    }
}

/// Finds the branch's open request. It fails if the branch's request has been merged or closed.
pub(super) fn find_open_request(
    destination: &Destination,
    branch: &str,
) -> Result<Option<PullRequest>> {
    let Some(head) = &destination.push.repository else { return Ok(None) };
    let Some(request) = destination.base.github()?.find_pull_request(head, branch)? else {
        return Ok(None);
    };
    match request.state {
        PullRequestState::Open => Ok(Some(request)),
        PullRequestState::Merged => Err(Error::Ended { number: request.number, state: "merged" }),
        PullRequestState::Closed => Err(Error::Ended { number: request.number, state: "closed" }),
    }
}

/// Makes a branch name from the first words of the task. The run's id makes it unique, and the same
/// each time.
pub fn branch_name(run: &Run, id: &RunId) -> String {
    let task = run.task.headline().to_lowercase().replace(['\'', '’'], "");
    let mut name = String::new();
    for word in task.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()) {
        if name.len() + word.len() > BRANCH_NAME_BYTES {
            break;
        }
        if word.is_ascii() {
            name.extend([word, "-"]);
        }
    }
    if name.is_empty() { format!("run-{id}") } else { format!("{name}{id}") }
}
