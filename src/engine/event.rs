//! What happens in a run. The serialized forms are the journal's format.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Answer, Approval, AskId, Attendance, Breakpoint, Brief, Change, CheckReport, Circuit, Decision,
    Ending, Entry, Evidence, Ground, Limit, Matter, Pace, Page, Phase, Plan, Preset, Reroute,
    Resolution, Rewind, Role, Route, Setback, Settings, Shift, Spec, StepId, Stop, Subject, Team,
    Terms, Text,
};
use crate::protocol::Statement;
use crate::turn::{Commit, OutageKind, Usage};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// Counts from 1 within the run.
    pub seq: u64,
    pub at: Timestamp,
    #[serde(flatten)]
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    RunStarted {
        task: Text,
        team: Team,
        ground: Ground,
        settings: Settings,
    },
    Enrolled {
        role: Role,
    },
    /// No more steps start; the run stops when the running ones have ended.
    RunStopping {
        stop: Stop,
    },
    RunStopped {
        stop: Stop,
    },
    RunResumed {
        settings: Settings,
    },
    AttendanceSet {
        attendance: Attendance,
    },
    /// Only the holder of the operator token with this hash may act on the run.
    TokenSet {
        hash: String,
    },
    /// The owner had lost the operator token or the signing key, and has taken the run over.
    /// `earlier_key` signed the events before this one.
    Reclaimed {
        earlier_key: String,
    },
    SubjectGiven {
        subject: Subject,
    },
    /// The first round of a pass through a stage has an `entry`.
    RoundBegan {
        phase: Phase,
        entry: Option<Entry>,
    },
    /// The operator's word on the result of the current round.
    RoundJudged {
        approval: Approval,
    },
    TermsSet {
        terms: Terms,
    },
    ModeSet {
        #[serde(flatten)]
        shift: Shift,
    },
    /// What follows the current round of a consensus loop.
    Decided {
        decision: Decision,
    },
    PageSeen {
        file: String,
        page: Option<Page>,
    },
    CircuitSet {
        agent: String,
        circuit: Circuit,
    },

    StepPlanned {
        step: StepId,
        spec: Spec,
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
    Briefed {
        step: StepId,
        brief: Brief,
    },
    Spent {
        step: StepId,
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
    Surveyed {
        step: StepId,
        evidence: Evidence,
    },
    /// It comes just before the reply of a step that ran the project's check.
    CheckReported {
        step: StepId,
        report: CheckReport,
    },
    /// `heard` counts the operator's messages that the agent took in mid-attempt.
    Replied {
        step: StepId,
        reply: Text,
        conversation: Option<Text>,
        heard: usize,
    },
    /// The structured part of the reply.
    Stated {
        step: StepId,
        statement: Statement,
    },
    /// The step goes on from its job's failures.
    FailuresInherited {
        step: StepId,
        failures: Vec<String>,
        strikes: usize,
    },
    /// The step is pending again.
    AttemptEnded {
        step: StepId,
        setback: Setback,
    },
    /// With no `step`, the plan was pasted.
    Delegated {
        step: Option<StepId>,
        plan: Plan,
    },
    Noted {
        step: StepId,
        notes: Option<Text>,
        decisions: Vec<String>,
    },
    Noticed {
        step: Option<StepId>,
        text: String,
    },
    StepEnded {
        step: StepId,
        ending: Ending,
    },

    AskOpened {
        ask: AskId,
        step: Option<StepId>,
        matter: Matter,
    },
    AskAnswered {
        ask: AskId,
        answer: Answer,
    },
    /// A permission has waited too long, and its step is interrupted. It stays open.
    AskLapsed {
        ask: AskId,
    },
    AskWithdrawn {
        ask: AskId,
    },
    LimitRaised {
        limit: Limit,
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
        prompt: Text,
    },
    Rerouted {
        step: StepId,
        to: Reroute,
    },
    StepPreset {
        step: StepId,
        preset: Option<Preset>,
    },
    ResolutionChosen {
        step: StepId,
        resolution: Resolution,
    },
    MessageSent {
        step: StepId,
        text: Text,
    },
    CancelRequested {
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

    /// No more steps start until the rewind is through.
    RewindBegan {
        rewind: Rewind,
    },
    RewindAbandoned {
        cause: String,
    },
    /// `tip` is the project folder as restored, for a run in place.
    Rewound {
        tip: Option<Commit>,
    },
}
