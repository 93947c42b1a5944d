//! Planners: each says what its stage does next, from how the stage's rounds have ended so far.
//!
//! A planner keeps no state of its own, so stepping, retries, limits, resume and rewind all work
//! on it without its knowing. A round is given the stage's input and its earlier rounds' results.

mod blackboard;
mod consensus_loop;
mod debate;
mod fan_out;
mod single;
mod vote;

use super::{AskKind, Decision, ModeChange, Pattern, StageRun, StepRole};

pub enum NextAction {
    Assign(Vec<PlannedJob>),
    Done,
    /// Done, without having settled its matter. It counts as a failure where work can be sent back.
    Unsettled(String),
    /// The stage has no result to pass on.
    Fail,
    /// None of its jobs failed, and still it has no result.
    NoOutput(String),
    /// These two are recorded, and then the planner is asked again.
    Shift(ModeChange),
    Decide(Decision),
    /// The stage waits for the operator.
    Ask(AskKind),
}

pub enum PlannedJob {
    Agent { agent: String, duty: StepRole, prompt: Option<String> },
    Command(String),
    Gate,
    Stand { name: String, run: String, duty: StepRole },
}

impl PlannedJob {
    fn of(agent: &str, duty: StepRole) -> Self {
        Self::Agent { agent: agent.to_owned(), duty, prompt: None }
    }
}

impl NextAction {
    fn all<'a>(agents: impl IntoIterator<Item = &'a String>, duty: StepRole) -> Self {
        Self::Assign(agents.into_iter().map(|agent| PlannedJob::of(agent, duty)).collect())
    }
}

pub fn next(pass: StageRun) -> NextAction {
    match &pass.stage.pattern {
        Pattern::Single { agent } => single::next(pass, PlannedJob::of(agent, StepRole::Work)),
        Pattern::Command { run } => single::next(pass, PlannedJob::Command(run.clone())),
        // The router's picks are a delegation request, which the engine holds to the pool.
        Pattern::ExpertPool { router, .. } => {
            single::next(pass, PlannedJob::of(router, StepRole::Route))
        }
        Pattern::FanOut { agents, aggregator } => {
            fan_out::next(pass, agents, None, aggregator.as_ref())
        }
        Pattern::Each { agents, aggregator, items, .. } => {
            fan_out::next(pass, agents, Some(items), aggregator.as_ref())
        }
        Pattern::Vote { mediator, voters } => vote::next(pass, mediator, voters),
        Pattern::Debate { advocates, challenger, judges } => {
            debate::next(pass, advocates, challenger, judges)
        }
        Pattern::ConsensusLoop(panel) => consensus_loop::next(pass, panel),
        Pattern::Blackboard { members, .. } => blackboard::next(pass, members),
    }
}
