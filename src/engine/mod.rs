//! Decides what a run does next. The engine never does I/O, reads a clock or awaits.
//!
//! The hub gives an [`Engine`] each [`Input`] together with the current time, and then takes its
//! [`EngineOutput`]: events and blobs to store, and effects to perform once those are on disk. The
//! engine changes its [`Run`] only by folding the events that it emits, so replaying the journal
//! gives the same run.

mod attempts;
mod definitions;
mod events;
mod operator;
pub mod patterns;
mod rewind;
mod safeguards;
mod schedule;
mod state;
mod verdict;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

pub use attempts::{AttemptResult, MAX_ATTEMPTS};
pub use definitions::agent::{Agent, Safeguards};
pub use definitions::limits::{BreakerSettings, Budget, Limits, UNPRICED_TOKENS_PER_DOLLAR};
pub use definitions::run_settings::{
    AgentSnapshot, BackendCapabilities, NewRunSpec, OperatorPresence, Pace, ReviewTarget,
    ReviewedPullRequest, RunSettings, WorkspaceMode,
};
pub use definitions::team::{RequiredOutput, Stage, Team};
pub use events::event::{Event, EventEnvelope};
pub use events::fold::ReplayError;
pub use events::id::{AskId, StepId, Take};
pub use events::stored_text::{Blob, StoredText};
pub use operator::ask::{Answer, Ask, AskKind, Choice, ReachedLimit};
pub use operator::breakpoint::Breakpoint;
pub use operator::command::{ContinuedSession, OperatorCommand};
pub use operator::error::CommandError;
pub use operator::preconditions::{RunOperation, StepOperation};
pub use rewind::plan::RewindPlan;
pub use rewind::snapshot::{RewindLog, RewindSnapshot};
pub use rewind::{Rewind, RewindKind};
pub use safeguards::breaker::{Circuit, CircuitState};
pub use safeguards::budget::{BudgetLimit, BudgetScope, BudgetUnit, BudgetUsage};
pub use safeguards::outage::{BackendHold, BackendHolds};
pub use schedule::admission::Admission;
pub use schedule::wait::Wait;
pub use state::asks::Asks;
pub use state::blackboard::{BlackboardFile, BlackboardFiles};
pub use state::conversation::AttachedImage;
pub use state::history::{
    AttemptFailure, Change, DelegationPlan, Exchange, Route, SentPrompt, StepHistory, WorkDir,
};
pub use state::lifecycle::{RunState, StopReason};
pub use state::role::StepRole;
pub use state::run::{Round, RoundPhase, Run};
pub use state::spec::{ContinuationKind, MergeInput, StepKind, StepOrigin, StepSpec};
pub use state::stage_run::{Approval, StageEntryReason, StageRun};
pub use state::status::{RunStatus, StepStatus};
pub use state::step::{ConflictResolution, Reroute, Step, StepOverride, StepResult, StepState};
pub use state::stepping::Stepping;
pub use verdict::checks::{CheckObstacle, CheckReport};
pub use verdict::test_files::{bears_on_check, is_test, is_test_setting};
pub use verdict::{Blocker, NoCheck, RunVerdict};

use self::patterns::consensus_loop::GateDiff;
use crate::text::headline;
use crate::turn::{Access, Commit, MergeSide, PermissionDecision, PermissionRequest, Usage};

/// Something that has happened outside the engine, which the hub passes to [`Engine::handle`].
#[derive(Debug)]
pub enum Input {
    Command(OperatorCommand),
    /// The command that the engine has just accepted came with this id.
    CommandAccepted(String),
    /// A time has come that the engine waits for, such as [`Run::next_deadline`].
    Tick,
    /// Whether an operator is attached. A headless hub never sends this.
    OperatorAttached(bool),
    /// Whether the run may work under `limits.runs`.
    Admission(Admission),
    /// The hash of the operator token.
    Token(String),
    /// The owner takes the run over. `token` is the hash of their current token. No step changes.
    Reclaimed {
        earlier_key: String,
        token: String,
    },
    /// Resumes the run like [`OperatorCommand::Resume`], but with these settings in place of the stored
    /// ones.
    Resume(RunSettings),
    /// Adds an agent from outside the team, so that the operator can give it a step.
    AddAgent(Agent, Access),
    Notice(String),
    /// The texts of the blackboard's declared files, as they are now.
    BlackboardRead(BTreeMap<String, String>),
    /// Whether those files may hold a write that the hub will revert. No member wakes while they do.
    BlackboardUnsettled(bool),
    /// An update from an attempt that [`Effect::Start`] started.
    Step(StepId, StepUpdate),
    /// The answer to [`Effect::Restore`].
    Restored(RestoreResult),
}

/// What a running attempt reports to the engine.
#[derive(Debug)]
pub enum StepUpdate {
    PromptSent(SentPrompt<String>),
    Spent(Usage),
    /// The step is about to call this model, whose price isn't known.
    Unpriced(String),
    CommandRun(String),
    BoardChanged(Change),
    /// The changes that a gate has found in the tree.
    DiffCaptured(GateDiff<String>),
    CheckReported(CheckReport),
    Permission(PermissionRequest),
    Notice(String),
    /// The last update of an attempt, and the only one that every attempt must send.
    Finished {
        outcome: AttemptResult,
        files: Option<Change>,
    },
}

/// The result of an [`Effect::Restore`].
#[derive(Debug)]
pub enum RestoreResult {
    Done { tip: Option<Commit> },
    Conflict { files: Vec<String> },
    Failed { cause: String },
}

/// An action that the hub performs for the engine, after it has stored the events that led to it.
#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// Start an attempt. The run says what the step is and where it starts from.
    Start {
        step: StepId,
    },
    Cancel {
        step: StepId,
    },
    /// Pass the operator's message to a running attempt.
    SendMessage {
        step: StepId,
        text: String,
    },
    /// Answer a tool call that waits for permission.
    Permit {
        step: StepId,
        call: String,
        verdict: PermissionDecision,
    },
    /// Save these permission rules for this project.
    SaveRules {
        rules: Vec<String>,
    },
    /// Let commands reach this host from now on, in every project.
    SaveHostEverywhere {
        host: String,
    },
    /// Revert these changes, in order, in the project folder and on the blackboard. `side` says
    /// which side wins a conflict, where "ours" is the folder as it is now.
    Restore {
        files: Vec<Change>,
        board: Vec<Change>,
        side: Option<MergeSide>,
    },
}

/// What the hub must store and then do as a result of the inputs that it has passed in.
#[derive(Debug, Default)]
pub struct EngineOutput {
    pub records: Vec<EventEnvelope>,
    pub blobs: Vec<Blob>,
    pub effects: Vec<Effect>,
}

/// The state machine of one run. It turns inputs into events and effects.
pub struct Engine {
    run: Run,
    now: Timestamp,
    output: EngineOutput,
    /// The steps to look at again, because they may now be blocked or their override may be due.
    woken: Vec<StepId>,
    /// An [`Effect::Restore`] is under way.
    restoring: bool,
    /// The running steps that have been told to stop because a time budget has run out.
    out_of_time: BTreeSet<StepId>,
    admission: Admission,
    /// Whether a step would have started if the run had been admitted.
    is_step_held_back: bool,
    /// The latest value of [`Input::BlackboardUnsettled`].
    is_blackboard_unsettled: bool,
    /// Once this is set, the run in memory can't be trusted, and the engine gives no more output.
    fault: Option<UnfoldableEvent>,
}

/// A bug: the engine emitted an event that doesn't follow from the run's state. Storing it would
/// make the run impossible to open again.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error(
    "harness-tui reached a state that it can't record, which is a bug; please report it. The run is intact up to its last stored event. The event was {0}"
)]
pub struct UnfoldableEvent(String);

impl Engine {
    pub fn start(launch: NewRunSpec, now: Timestamp) -> Self {
        let NewRunSpec {
            task,
            images,
            earlier_run,
            review_target: target,
            pasted,
            consensus,
            team,
            agents,
            workspace,
            settings,
            pace,
        } = launch;
        let (task, blob) = StoredText::new(task);
        let run =
            Run::started(task.clone(), team.clone(), workspace.clone(), settings.clone(), now);
        let mut engine = Self::reopen(run);
        let event = Event::RunStarted { task, team, workspace, settings };
        engine.output.records.push(EventEnvelope { seq: 1, at: now, event });
        engine.output.blobs.extend(blob);

        for (agent, access) in agents {
            engine.add_agent(agent, access);
        }
        engine.attach_images(None, images);
        if let Some(text) = earlier_run {
            let text = engine.store_text(text);
            engine.emit(Event::EarlierRunDescribed { text });
        }
        if let Some(ReviewTarget { diff, base, pull_request, is_checked }) = target {
            let target =
                ReviewTarget { diff: engine.store_text(diff), base, pull_request, is_checked };
            engine.emit(Event::ReviewTargetSet { target });
        }
        if let Some(consensus) = consensus {
            let initial_mode = consensus.initial_mode();
            engine.emit(Event::ConsensusConfigured { settings: consensus });
            if let Some(mode_change) = initial_mode {
                engine.change_mode(mode_change);
            }
        }
        let pace = if engine.run.is_headless() { Pace::Auto } else { pace };
        engine.emit(Event::PaceSet { pace });
        if let Some(request) = pasted {
            engine.begin_pasted(request);
        }
        engine.advance();
        engine
    }

    /// Creates the engine for a replayed run. The caller must still send [`StepUpdate::Finished`]
    /// for each step that the run shows as running.
    pub fn reopen(run: Run) -> Self {
        let now = run.updated;
        Self {
            run,
            now,
            output: EngineOutput::default(),
            woken: Vec::new(),
            restoring: false,
            out_of_time: BTreeSet::new(),
            admission: Admission::NotRequested,
            is_step_held_back: false,
            is_blackboard_unsettled: false,
            fault: None,
        }
    }

    pub fn run(&self) -> &Run {
        &self.run
    }

    /// Handles one input at the time `now`. If the input is refused, the run stays as it was.
    pub fn handle(&mut self, input: Input, now: Timestamp) -> Result<(), CommandError> {
        self.now = now.max(self.now);
        match input {
            Input::Command(command) => self.on_command(command)?,
            Input::CommandAccepted(id) => {
                self.emit(Event::CommandAccepted { id });
                return Ok(());
            }
            Input::Tick => {}
            Input::OperatorAttached(attended) => self.set_presence(attended),
            Input::Admission(admission) => self.set_admission(admission),
            Input::Token(hash) => self.emit(Event::TokenSet { hash }),
            Input::Reclaimed { earlier_key, token } => {
                self.emit(Event::Reclaimed { earlier_key });
                self.emit(Event::TokenSet { hash: token });
                return Ok(());
            }
            Input::Resume(settings) => self.resume(settings)?,
            Input::AddAgent(agent, access) => self.add_agent(agent, access),
            Input::Notice(text) => self.emit(Event::NoticeAdded { step: None, text }),
            Input::Step(step, update @ StepUpdate::Finished { .. }) => {
                self.on_step_update(step, update)
            }
            // Most inputs are of this kind, and none of them lets a step start or a run stop.
            Input::Step(step, update) => {
                self.on_step_update(step, update);
                return Ok(());
            }
            // The hub sends this just before the input that depends on it, and that one advances
            // the run.
            Input::BlackboardRead(texts) => {
                self.on_blackboard_read(texts);
                return Ok(());
            }
            Input::BlackboardUnsettled(is_unsettled) => {
                self.is_blackboard_unsettled = is_unsettled;
                return Ok(());
            }
            Input::Restored(restored) => self.on_restored(restored),
        }
        self.advance();
        Ok(())
    }

    /// Takes the output that has accumulated since the last call. Once the engine has emitted an
    /// event that doesn't fold, this always returns that error and no output.
    pub fn take_output(&mut self) -> Result<EngineOutput, UnfoldableEvent> {
        match &self.fault {
            Some(fault) => Err(fault.clone()),
            None => Ok(std::mem::take(&mut self.output)),
        }
    }

    /// Whether the output only describes running attempts, so that it can share a later commit.
    pub fn can_defer_commit(&self) -> bool {
        let describes = |record: &EventEnvelope| {
            matches!(record.event, Event::PromptSent { .. } | Event::Spent { .. })
        };
        let EngineOutput { records, effects, .. } = &self.output;
        self.fault.is_none()
            && !records.is_empty()
            && effects.is_empty()
            && records.iter().all(describes)
    }

    /// Whether the run has stopped, with nothing left for the hub to finish.
    pub fn is_idle(&self) -> bool {
        self.run.is_stopped() && !self.restoring
    }

    fn add_agent(&mut self, agent: Agent, access: Access) {
        let Agent {
            name,
            description,
            prompt,
            tools,
            skills,
            skills_on_demand,
            backend,
            model,
            effort,
            color,
            safeguards,
            ..
        } = agent;
        let summary = headline(&description, 240);
        let prompt = self.store_text(prompt);
        let snapshot = AgentSnapshot {
            name,
            summary,
            prompt,
            tools,
            access,
            skills,
            skills_on_demand,
            backend,
            model,
            effort,
            color,
            safeguards,
        };
        self.emit(Event::AgentAdded { agent: snapshot });
    }

    /// Folds an event into the run and queues it for the journal.
    fn emit(&mut self, event: Event) {
        if self.fault.is_some() {
            return;
        }
        match self.run.fold(event.clone(), self.now) {
            Some(()) => {
                self.output.records.push(EventEnvelope { seq: self.run.seq, at: self.now, event })
            }
            None => self.fault = Some(UnfoldableEvent(headline(&format!("{event:?}"), 300))),
        }
    }

    fn push_effect(&mut self, effect: Effect) {
        self.output.effects.push(effect);
    }

    fn store_text(&mut self, text: String) -> StoredText {
        let (text, blob) = StoredText::new(text);
        self.output.blobs.extend(blob);
        text
    }

    fn add_notice(&mut self, step: StepId, text: impl Into<String>) {
        self.emit(Event::NoticeAdded { step: Some(step), text: text.into() });
    }

    fn plan_step(&mut self, spec: StepSpec) -> StepId {
        let step = StepId::from_index(self.run.steps.len());
        self.emit(Event::StepPlanned { step, spec });
        step
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use super::{Limits, Team};

    #[test]
    fn nothing_is_handed_out_with_or_after_an_event_that_does_not_fold() {
        let settings = RunSettings {
            presence: OperatorPresence::Attached,
            backend: "any".into(),
            model: None,
            effort: None,
            backends: BTreeMap::new(),
            fallbacks: BTreeMap::new(),
            limits: Limits::default(),
            own_budget: false,
            budget_set: false,
            check: None,
            check_follows_config: false,
            check_retries: 0,
            web: false,
        };
        let task = StoredText::Short("Task".into());
        let now = Timestamp::UNIX_EPOCH;
        let run = Run::started(task, Team::default(), WorkspaceMode::None, settings, now);
        let mut engine = Engine::reopen(run);

        engine.emit(Event::PaceSet { pace: Pace::Auto });
        engine.emit(Event::AskWithdrawn { ask: AskId::from_index(7) });
        let fault = engine.take_output().unwrap_err();
        assert!(fault.to_string().contains("AskWithdrawn"), "{fault}");

        engine.handle(Input::Notice("Later".into()), now).unwrap();
        assert_eq!(engine.take_output().unwrap_err(), fault);
    }
}
