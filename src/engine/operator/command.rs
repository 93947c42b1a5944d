//! What the operator can do to a run.

use serde::{Deserialize, Serialize};

use crate::engine::{AskId, Breakpoint, Change, Choice, Pace, Reroute, StepId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "command", rename_all = "snake_case")]
pub enum Command {
    SetPace {
        pace: Pace,
    },
    /// Starts that step as soon as it can start, or else the next one that waits for a key.
    Dispatch {
        step: Option<StepId>,
    },
    /// Starts every step that waits only for a key.
    DispatchReady,
    Answer {
        ask: AskId,
        choice: Choice,
        text: Option<String>,
    },

    EditPrompt {
        step: StepId,
        prompt: String,
    },
    Reroute {
        step: StepId,
        to: Reroute,
    },
    Skip {
        step: StepId,
    },
    /// Stands in for the agent's reply, and is read like one.
    AnswerByHand {
        step: StepId,
        text: String,
    },
    /// Takes back a skip or an answer by hand that hasn't taken effect yet.
    Unset {
        step: StepId,
    },
    /// Joins the plan that `after` belongs to, if its results aren't in yet. With no `after` it
    /// starts from all the work that the current round started from or has finished.
    AddStep {
        agent: String,
        prompt: String,
        after: Option<StepId>,
    },
    /// Makes a step of edits that the operator made to the run's result.
    Adopt {
        change: Change,
    },
    Message {
        step: StepId,
        text: String,
    },
    Cancel {
        step: StepId,
    },

    /// Lets all the delegates of that step start in their turn.
    ApprovePlan {
        step: StepId,
    },
    /// Skips the delegates of that step that haven't started, and gives its agent `text`.
    AnswerPlan {
        step: StepId,
        text: String,
    },

    /// Holds the run's consensus loops to another mode, also to a looser one.
    SetMode {
        mode: String,
    },
    /// Closes the agent's breaker, and forgets its failures.
    ResetBreaker {
        agent: String,
    },

    SetBreakpoint {
        breakpoint: Breakpoint,
    },
    ClearBreakpoint {
        breakpoint: Breakpoint,
    },

    /// Redoes a step and its dependents. This is also how a failed step is retried.
    Rewind {
        step: StepId,
        prompt: Option<String>,
        to: Reroute,
    },
    /// Returns to the takes that the latest rewind superseded. Doing it again comes back.
    UndoRewind,

    /// Goes on with a run that has stopped.
    Resume,
    /// Ends the running steps, keeping their work, and leaves the run interrupted.
    Interrupt,
    /// The same, but leaves the run cancelled.
    Stop,
}
