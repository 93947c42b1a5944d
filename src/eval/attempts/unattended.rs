//! Takes an attempt's run to its end with nobody there to answer its asks.
//!
//! The hub of a headless run already approves plans, denies permissions, has agents assume the
//! answers to their questions, and hands a failing step to a senior agent. This module decides the
//! asks that are left, which would otherwise park the run.

use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use crate::engine::{
    Ask, AskKind, Choice, CommandError, OperatorCommand, ReachedLimit, Run, StopReason,
};
use crate::hub::{self, Client, ClientRole, NewRun, Update};
use crate::project::{Error, Project, Result};
use crate::store::RunId;

/// How an attempt's run has ended.
pub(super) enum Ending {
    /// The run has a result and a verdict.
    Completed,
    /// The team failed, used up its budget, or needs a person.
    GaveUp(String),
    /// The backend or the set-up didn't work. The run can go on once they do.
    Unavailable(String),
}

pub(super) struct FinishedRun {
    pub id: RunId,
    pub run: Run,
    pub ending: Ending,
}

/// Resumes the run `stored`, or else starts `new`, and waits for its end. Returns `None` if `cancel`
/// was triggered, which interrupts the run. It must be called on a blocking thread of a runtime.
pub(super) fn finish(
    project: &Project,
    stored: Option<RunId>,
    new: NewRun,
    cancel: &CancellationToken,
) -> Result<Option<FinishedRun>> {
    let mut client = match stored {
        None => hub::start(project, new)?,
        Some(id) => {
            let run = project.journal()?.replay(&id)?;
            if let Some(ending @ (Ending::Completed | Ending::GaveUp(_))) = ending_of(&run) {
                return Ok(Some(FinishedRun { id, run, ending }));
            }
            // An attempt on a host has gone on without the evaluation.
            match Client::connect(project, &id, ClientRole::Observer)? {
                Some(client) => client.caught_up()?,
                None => hub::retry_while_locked(|| hub::open(project, id.clone(), &new.options))?,
            }
        }
    };
    let ending = Handle::current().block_on(async {
        let ending = cancel.run_until_cancelled(follow(&mut client)).await;
        if project.layout.is_remote(client.id()) && !client.run().is_stopped() {
            let _ = send(&mut client, OperatorCommand::Interrupt).await;
        }
        // Hanging up interrupts a run that is still active, and the updates end once it is stored.
        client.hang_up();
        while client.next().await.is_some() {}
        ending
    });
    let (id, run) = (client.id().clone(), client.run().clone());
    Ok(ending.transpose()?.map(|ending| FinishedRun { id, run, ending }))
}

/// Answers the run's asks and resumes it whenever it stops, until it has an [`Ending`].
async fn follow(client: &mut Client) -> Result<Ending> {
    loop {
        if client.run().is_stopped() {
            for command in answers(client.run()).into_iter().chain([OperatorCommand::Resume]) {
                if let Some(refusal) = send(client, command).await? {
                    return Ok(Ending::GaveUp(format!("the run can't go on: {refusal}")));
                }
            }
        }
        while !client.run().is_stopped() {
            next(client).await?;
        }
        if let Some(ending) = ending_of(client.run()) {
            return Ok(ending);
        }
    }
}

/// How the run has ended, or `None` if it can go on without a person.
fn ending_of(run: &Run) -> Option<Ending> {
    match run.stop()? {
        StopReason::Completed { .. } => Some(Ending::Completed),
        // A step stays pending if its failure was no fault of its agent, so that it can be resumed.
        StopReason::Failed { reason } if run.live_steps().any(|step| step.is_pending()) => {
            Some(Ending::Unavailable(reason.clone()))
        }
        StopReason::Failed { reason } => Some(Ending::GaveUp(reason.clone())),
        StopReason::Cancelled => Some(Ending::GaveUp("the run was stopped".to_owned())),
        StopReason::Interrupted => None,
        StopReason::Waiting => {
            let is_outage =
                |ask: &&Ask| matches!(ask.kind, AskKind::Limit { limit: ReachedLimit::Outage(_) });
            if let Some(ask) = run.inbox().find(|ask| choice_for(run, ask).is_none()) {
                Some(Ending::GaveUp(run.describe(ask)))
            } else if let Some(ask) = run.inbox().find(is_outage) {
                Some(Ending::Unavailable(run.describe(ask)))
            } else {
                let is_stuck = run.inbox().next().is_none();
                is_stuck.then(|| Ending::GaveUp("the run waits for the operator".to_owned()))
            }
        }
    }
}

fn answers(run: &Run) -> Vec<OperatorCommand> {
    let answer = |ask: &Ask| {
        Some(OperatorCommand::Answer { ask: ask.id, choice: choice_for(run, ask)?, text: None })
    };
    run.inbox().filter_map(answer).collect()
}

/// The answer to an ask, or `None` if any answer would give the team help or money that the other
/// teams don't get.
fn choice_for(run: &Run, ask: &Ask) -> Option<Choice> {
    match &ask.kind {
        AskKind::Permission(_) => Some(Choice::Deny),
        AskKind::Question(_) => Some(Choice::Assume),
        AskKind::Plan | AskKind::Approval | AskKind::SignOff => Some(Choice::Approve),
        // A stricter mode would raise the budget.
        AskKind::StricterMode(_) => Some(Choice::Keep),
        AskKind::Interrupted => Some(Choice::Rerun),
        AskKind::Paused => Some(Choice::Continue),
        // This is answered only when a later evaluation resumes the run.
        AskKind::Limit { limit: ReachedLimit::Outage(_) } => Some(Choice::Retry),
        // An agent gets one chance to resolve a conflict.
        AskKind::Conflict { .. } => run[ask.step?].resolution.is_none().then_some(Choice::Agent),
        AskKind::Limit { limit: ReachedLimit::Budget(_) }
        | AskKind::Escalation { .. }
        | AskKind::ConsensusEscalation { .. }
        | AskKind::RewindConflict { .. } => None,
    }
}

/// Sends a command, and waits for the hub's response. Returns the reason if the engine refuses it.
async fn send(client: &mut Client, command: OperatorCommand) -> Result<Option<String>> {
    client.send(command);
    loop {
        match next(client).await? {
            Update::Accepted => return Ok(None),
            Update::Refused(CommandError::Hub(cause)) => return Err(hub_failure(cause)),
            Update::Refused(refusal) => return Ok(Some(refusal.to_string())),
            Update::Record(_)
            | Update::Activity(_)
            | Update::Skipped
            | Update::Broken(_)
            | Update::Link(_) => {}
        }
    }
}

async fn next(client: &mut Client) -> Result<Update> {
    match client.next().await {
        None => Err(hub_failure("it ended before the run did".to_owned())),
        Some(Update::Broken(cause)) => Err(hub_failure(cause)),
        Some(update) => Ok(update),
    }
}

fn hub_failure(cause: String) -> Error {
    Error::Connection(std::io::Error::other(cause))
}
