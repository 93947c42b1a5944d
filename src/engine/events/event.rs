//! What happens in a run. The serialized forms are the journal's format.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::engine::patterns::consensus_loop::{ConsensusSettings, Decision, GateDiff, ModeChange};
use crate::engine::{
    AgentSnapshot, Answer, Approval, AskId, AskKind, AttemptFailure, BlackboardFile, Breakpoint,
    Change, CheckReport, Circuit, ConflictResolution, DelegationPlan, OperatorPresence, Pace,
    ReachedLimit, Reroute, ReviewTarget, Rewind, RoundPhase, Route, RunSettings, SentPrompt,
    StageEntryReason, StepId, StepOverride, StepResult, StepSpec, StopReason, StoredText, Team,
    WorkspaceMode,
};
use crate::protocol::StructuredOutput;
use crate::turn::{Commit, OutageKind, Usage};

/// An event with its sequence number and time, as the journal stores it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EventEnvelope {
    /// The event's position in the run, counting from 1.
    pub seq: u64,
    pub at: Timestamp,
    #[serde(flatten)]
    pub event: Event,
}

/// One change to a run's state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    RunStarted {
        task: StoredText,
        team: Team,
        #[serde(rename = "ground")]
        workspace: WorkspaceMode,
        settings: RunSettings,
    },
    #[serde(rename = "enrolled")]
    AgentAdded {
        #[serde(rename = "role")]
        agent: AgentSnapshot,
    },
    /// No more steps start; the run stops when the running ones have ended.
    RunStopping {
        stop: StopReason,
    },
    RunStopped {
        stop: StopReason,
    },
    RunResumed {
        settings: RunSettings,
    },
    /// The run has work to do, but `limits.runs` other runs are working.
    RunQueued,
    /// The run no longer waits for other runs. Stopping it has the same effect.
    RunDequeued,
    #[serde(rename = "attendance_set")]
    PresenceSet {
        #[serde(rename = "attendance")]
        presence: OperatorPresence,
    },
    /// Only the holder of the operator token with this hash may act on the run.
    TokenSet {
        hash: String,
    },
    /// The command that came with this id has been carried out, in the same transaction. If it is
    /// sent again after a dropped link, it has no further effect.
    CommandAccepted {
        id: String,
    },
    /// The owner had lost the operator token or the signing key, and has taken the run over.
    /// `earlier_key` signed the events before this one.
    Reclaimed {
        earlier_key: String,
    },
    #[serde(rename = "subject_given")]
    ReviewTargetSet {
        #[serde(rename = "subject")]
        target: ReviewTarget,
    },
    /// The run goes on from an earlier one, which `text` describes for the agents.
    EarlierRunDescribed {
        text: StoredText,
    },
    /// The operator has attached a picture to a message for `step`, or else to the task.
    ImageAttached {
        step: Option<StepId>,
        media_type: String,
        base64: StoredText,
    },
    /// A round begins. Only the first round of a stage run has an `entry`.
    RoundBegan {
        phase: RoundPhase,
        entry: Option<StageEntryReason>,
    },
    /// The operator has approved or refused the result of the current round.
    #[serde(rename = "round_judged")]
    RoundApprovalGiven {
        approval: Approval,
    },
    /// The operator has chosen the winner of a race that isn't decided yet, by its first step.
    ContestantPicked {
        contestant: StepId,
    },
    #[serde(rename = "terms_set")]
    ConsensusConfigured {
        #[serde(rename = "terms")]
        settings: ConsensusSettings,
    },
    ModeSet {
        #[serde(flatten)]
        mode_change: ModeChange,
    },
    /// A consensus loop has decided what follows its current round.
    Decided {
        decision: Decision,
    },
    #[serde(rename = "page_seen")]
    BlackboardFileSeen {
        file: String,
        #[serde(rename = "page")]
        content: Option<BlackboardFile>,
    },
    CircuitSet {
        agent: String,
        circuit: Circuit,
    },

    StepPlanned {
        step: StepId,
        spec: StepSpec,
    },
    /// `waiter` now waits for job `step` as well.
    StepJoined {
        step: StepId,
        waiter: StepId,
    },
    AttemptStarted {
        step: StepId,
        route: Option<Route>,
    },
    #[serde(rename = "briefed")]
    PromptSent {
        step: StepId,
        #[serde(rename = "brief")]
        sent_prompt: SentPrompt,
    },
    Spent {
        step: StepId,
        usage: Usage,
    },
    /// A model has drafted the run's commit messages or its pull request, which is not a step.
    DraftPaid {
        backend: String,
        usage: Usage,
    },
    CommandRun {
        step: StepId,
        command: String,
    },
    FilesChanged {
        step: StepId,
        change: Change,
    },
    BoardChanged {
        step: StepId,
        change: Change,
    },
    #[serde(rename = "surveyed")]
    DiffCaptured {
        step: StepId,
        #[serde(rename = "evidence")]
        gate_diff: GateDiff,
    },
    /// The report on the project's check. It comes just before the reply of the step that ran it.
    CheckReported {
        step: StepId,
        report: CheckReport,
    },
    /// The step has its output. `heard` counts the operator's messages that the agent received
    /// during the attempt.
    Replied {
        step: StepId,
        reply: StoredText,
        conversation: Option<StoredText>,
        heard: usize,
    },
    /// The structured part of the reply.
    #[serde(rename = "stated")]
    StructuredOutputParsed {
        step: StepId,
        #[serde(rename = "statement")]
        structured_output: StructuredOutput,
    },
    /// The step takes over the failures of an earlier step of its job.
    FailuresInherited {
        step: StepId,
        failures: Vec<String>,
        #[serde(rename = "strikes")]
        consecutive_failures: usize,
    },
    /// The attempt ended without a result, and the step is pending again.
    AttemptEnded {
        step: StepId,
        #[serde(rename = "setback")]
        failure: AttemptFailure,
    },
    /// A delegation plan begins. If there is no `step`, the operator pasted the plan.
    Delegated {
        step: Option<StepId>,
        plan: DelegationPlan,
    },
    #[serde(rename = "noted")]
    NotesSaved {
        step: StepId,
        notes: Option<StoredText>,
        decisions: Vec<String>,
    },
    #[serde(rename = "noticed")]
    NoticeAdded {
        step: Option<StepId>,
        text: String,
    },
    StepEnded {
        step: StepId,
        #[serde(rename = "ending")]
        result: StepResult,
    },

    AskOpened {
        ask: AskId,
        step: Option<StepId>,
        #[serde(rename = "matter")]
        kind: AskKind,
    },
    AskAnswered {
        ask: AskId,
        answer: Answer,
    },
    /// A permission request has waited too long, so its step is interrupted. The ask stays open.
    AskLapsed {
        ask: AskId,
    },
    AskWithdrawn {
        ask: AskId,
    },
    LimitRaised {
        limit: ReachedLimit,
    },
    BackendHeld {
        backend: String,
        until: Timestamp,
        #[serde(default)]
        reason: OutageKind,
    },
    BackendReleased {
        backend: String,
    },

    PaceSet {
        pace: Pace,
    },
    StepReleased {
        step: StepId,
    },
    PlanApproved {
        step: StepId,
    },
    PromptEdited {
        step: StepId,
        prompt: StoredText,
    },
    Rerouted {
        step: StepId,
        to: Reroute,
    },
    #[serde(rename = "step_preset")]
    StepOverridden {
        step: StepId,
        #[serde(rename = "preset")]
        step_override: Option<StepOverride>,
    },
    ResolutionChosen {
        step: StepId,
        resolution: ConflictResolution,
    },
    MessageSent {
        step: StepId,
        text: StoredText,
    },
    CancelRequested {
        step: StepId,
    },
    /// The operator has continued the step's conversation in the agent's own program, in `folder`.
    /// `conversation` replaces the handle of the step's last exchange.
    SessionContinued {
        step: StepId,
        conversation: StoredText,
        folder: PathBuf,
    },
    InterruptRequested {
        step: StepId,
    },
    BreakpointSet {
        breakpoint: Breakpoint,
    },
    BreakpointCleared {
        breakpoint: Breakpoint,
    },
    BreakpointHit {
        breakpoint: Breakpoint,
        step: StepId,
    },

    /// No more steps start until the rewind has finished.
    RewindBegan {
        rewind: Rewind,
    },
    RewindAbandoned {
        cause: String,
    },
    /// The rewind has finished. For a run that works in place, `tip` is the restored project
    /// folder.
    Rewound {
        tip: Option<Commit>,
    },
}
