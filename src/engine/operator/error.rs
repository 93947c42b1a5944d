//! Why a command can't be carried out.

use serde::{Deserialize, Serialize};

use crate::engine::{AskId, BudgetLimit, BudgetUnit, Choice, StepId, StepStatus};
use crate::text::count;

/// Why a command changed nothing. `Display` also says what to try.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum CommandError {
    // The run.
    #[error("a rewind is under way; try again when it is through")]
    RewindInProgress,
    #[error("the run is already going")]
    AlreadyRunning,
    #[error("the run has already ended")]
    AlreadyEnded,
    #[error("the run has completed; send it a message, or rewind a step")]
    AlreadyCompleted,
    #[error("nobody is there to let a headless run go on; resume it in the app")]
    HeadlessPace,
    #[error("this run has no worktrees, so edit the project itself")]
    NoWorktrees,
    #[error("this run has no worktrees, so it has nothing to rebase")]
    NoWorktreesToRebase,
    #[error("a review is about one state of the project; start a new one")]
    ReviewNotRebased,
    #[error("the run hasn't completed; let it finish first, or resume it")]
    NotCompleted,
    #[error("no step is ready to start")]
    NoStepReady,

    // A step.
    #[error("this run has no step {step}; its last is {last}")]
    UnknownStep { step: StepId, last: usize },
    #[error("a rewind superseded step {0}")]
    StepSuperseded(StepId),
    #[error("step {step} is {status}; rewind it to do it differently")]
    StepNotPending { step: StepId, status: StepStatus },
    #[error("step {step} is a {kind} step, not an agent's")]
    NotAnAgentStep { step: StepId, kind: String },
    #[error("step {0} isn't running; skip or rewind it instead")]
    StepNotRunning(StepId),
    #[error("step {0} has no plan that is still to start")]
    NoPendingPlan(StepId),
    #[error("a merge can't be skipped; take a side instead")]
    MergeNotSkippable,
    #[error("a merge can't be cancelled; it is over in a moment")]
    MergeNotCancellable,
    /// The operator's answer in an agent's place has the fault that the agent would be told of.
    #[error("{0}")]
    UnusableReply(String),

    #[error("step {0} no longer has that message; choose it again")]
    UnknownMessage(StepId),

    // Rewinding.
    #[error("step {0} hasn't started, so there is nothing to rewind")]
    StepNotStarted(StepId),
    #[error("step {step} is blocked by step {by}; rewind that one")]
    StepBlocked { step: StepId, by: StepId },
    #[error("nothing has been rewound in this run")]
    NothingRewound,
    #[error("steps have been added since the rewind; rewind the step again instead")]
    RewindOutdated,

    // A race.
    #[error("step {0} is not the first step of a race's contestant")]
    NotAContestant(StepId),
    #[error("{0} is the winner already")]
    AlreadyWinner(char),
    #[error("{letter} has no result; rewind step {step} to let it try again")]
    ContestantWithoutResult { letter: char, step: StepId },

    // An ask.
    #[error("this run has no ask {0}")]
    UnknownAsk(AskId),
    #[error("ask {0} is no longer open")]
    AskClosed(AskId),
    #[error("ask {ask} takes one of: {}", choices.iter().map(Choice::to_string).collect::<Vec<_>>().join(", "))]
    WrongChoice { ask: AskId, choices: Vec<Choice> },
    #[error("`{0}` needs a text")]
    ChoiceNeedsText(Choice),
    #[error("a step may still change the work; let it end first")]
    WorkMayChange,
    #[error("name one of the run's agents that can edit files, or take a side")]
    NoResolver,
    #[error("give a {} above {limit}", if limit.unit == BudgetUnit::Seconds { "time" } else { "number" })]
    LimitNotRaised { limit: BudgetLimit },

    // Names and values.
    #[error("the text is empty")]
    EmptyText,
    #[error("there is no agent `{name}`{}", did_you_mean(nearest.as_deref()))]
    UnknownAgent { name: String, nearest: Option<String> },
    #[error("there is no backend `{name}`{}", did_you_mean(nearest.as_deref()))]
    UnknownBackend { name: String, nearest: Option<String> },
    #[error("{agent} uses tools, and this run took no snapshot of the project")]
    AgentNeedsSnapshot { agent: String },
    #[error(
        "{backend} starts a program, and this run took no snapshot of the project; start a new run on it"
    )]
    BackendNeedsSnapshot { backend: String },
    #[error("`{agent}` has no failures to forget in this run")]
    NoFailures { agent: String },
    #[error("give the cost in dollars, above 0")]
    BadCostBreakpoint,
    #[error("give a file, a folder or a glob")]
    BadFileBreakpoint,

    // A consensus loop's mode.
    #[error("this run's team has no consensus loop, so no mode")]
    NoConsensusLoop,
    #[error("there is no mode `{name}`{}", match nearest {
        Some(nearest) => did_you_mean(Some(nearest)),
        None => format!("; the modes are {}", known.join(", ")),
    })]
    UnknownMode { name: String, nearest: Option<String>, known: Vec<String> },
    #[error(
        "the mode {mode} seats {}, and the team {team} has {available}; list more `validators`, or \
         choose a --mode that needs fewer and that no sensitive path moves on from",
        count(*needed, "validator")
    )]
    TooFewValidators { mode: String, needed: usize, team: String, available: usize },

    /// The hub refused the command before the engine saw it, for example over a broken config.
    #[error("{0}")]
    Hub(String),
}

fn did_you_mean(nearest: Option<&str>) -> String {
    nearest.map(|name| format!("; did you mean `{name}`?")).unwrap_or_default()
}
