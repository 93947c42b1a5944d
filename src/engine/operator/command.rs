//! What the operator can do to a run.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::engine::{AskId, Breakpoint, Change, Choice, Pace, Reroute, StepId};
use crate::turn::{Commit, Content, RebaseTarget, Usage};

/// An instruction from the operator to a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "command", rename_all = "snake_case")]
pub enum OperatorCommand {
    SetPace {
        pace: Pace,
    },
    /// Starts `step` as soon as it can start. Without one, starts the next step that waits for the
    /// operator.
    Dispatch {
        step: Option<StepId>,
    },
    /// Starts every step that waits only for the operator to start it.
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
    /// Uses `text` as the agent's reply. It is parsed like any other reply.
    AnswerByHand {
        step: StepId,
        text: String,
    },
    /// Takes back a skip or an answer by hand that hasn't taken effect yet.
    Unset {
        step: StepId,
    },
    /// Adds a step for an agent. It joins the plan that `after` belongs to, if that plan's results
    /// haven't been delivered yet. Without `after`, it starts from all the work that the current
    /// round started from or has finished.
    AddStep {
        agent: String,
        prompt: String,
        after: Option<StepId>,
    },
    /// Makes a step of edits that the operator made to the run's result.
    Adopt {
        change: Change,
    },
    /// Moves the result of a completed run onto a newer state of the project.
    Rebase {
        target: RebaseTarget,
    },
    /// Makes the contestant with this first step the winner of its race. If the race is open, the
    /// others stop. If it is decided, everything after it is rewound.
    Pick {
        contestant: StepId,
    },
    /// Adds what a draft of commit messages has cost to the run's spending.
    PayForDraft {
        backend: String,
        usage: Usage,
    },
    /// Sends a message to the conversation that `step` is part of. An agent that is at work gets it
    /// at its next model call. One whose work has ended answers it in a new job, a follow-up.
    Message {
        step: StepId,
        content: Content,
    },
    /// Replaces the message with this index in [`Run::messages_to`](crate::engine::Run::messages_to),
    /// and drops the later ones. The step is rewound, and starts again with the messages that are left.
    EditMessage {
        step: StepId,
        index: usize,
        text: String,
    },
    /// Like [`Self::Message`], but first stops the agent if it is at work.
    InterruptWith {
        step: StepId,
        content: Content,
    },
    /// Stops a running agent at once, keeping its files and its conversation. It goes on when it is
    /// sent a message, or the operator answers the ask that this opens.
    InterruptStep {
        step: StepId,
    },
    /// Ends the operator's take-over of a step. `change` holds their edits, and `session` the
    /// agent's conversation if they have continued it. An interrupted step then goes on.
    HandBack {
        step: StepId,
        change: Option<Change>,
        session: Option<ContinuedSession>,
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

    /// Switches the run's consensus loops to another mode, which may be less strict.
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
    /// Restores the takes that the latest rewind superseded. A second undo reverses the first.
    UndoRewind,

    /// Resumes a run that has stopped.
    Resume,
    /// Ends the running steps, keeping their work, and leaves the run interrupted.
    Interrupt,
    /// Ends the running steps, keeping their work, and leaves the run cancelled.
    Stop,
}

/// An agent's conversation, after the operator has continued it in the agent's own program.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ContinuedSession {
    /// The backend's handle for the conversation.
    pub conversation: String,
    /// The folder in which the program was opened.
    pub folder: PathBuf,
}

impl OperatorCommand {
    /// The commits that a hub must have in order to carry the command out.
    pub fn commits(&self) -> Vec<Commit> {
        match self {
            Self::Adopt { change } | Self::HandBack { change: Some(change), .. } => {
                vec![change.before.clone(), change.after.clone()]
            }
            Self::Rebase { target: RebaseTarget { snapshot, base, merge_base } } => {
                vec![snapshot.clone(), base.clone(), merge_base.clone()]
            }
            _ => Vec::new(),
        }
    }
}
