//! The state of a run, which results from folding its events, and basic queries on it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Index;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::conversation::SentMessage;
use super::status::RunStatus;
use crate::engine::patterns::consensus_loop::{ConsensusState, Decision};
use crate::engine::safeguards::budget::BudgetLedger;
use crate::engine::{
    AgentSnapshot, Approval, Ask, AskId, AskKind, Asks, AttachedImage, BackendCapabilities,
    BackendHolds, BlackboardFiles, Circuit, DelegationPlan, OperatorPresence, ReviewTarget,
    RewindLog, Route, RunSettings, RunState, Stage, StageEntryReason, Step, StepId, StepKind,
    Stepping, StopReason, StoredText, Team, WorkspaceMode,
};
use crate::turn::{Access, Commit, Usage};

/// The whole state of one run. It is derived from the run's events and nothing else.
#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    pub task: StoredText,
    /// A description of the earlier run that this one goes on from.
    pub earlier_run: Option<StoredText>,
    /// The operator's pictures, in the order in which they were attached.
    pub images: Vec<AttachedImage>,
    pub team: Team,
    /// Where the run's steps work, and what its changes count from since its latest rebase.
    pub workspace: WorkspaceMode,
    pub settings: RunSettings,
    pub agents: BTreeMap<String, AgentSnapshot>,
    pub review_target: Option<ReviewTarget>,
    pub consensus: ConsensusState,
    /// The request that the run carries out in place of the team's stages.
    pub pasted: Option<DelegationPlan>,

    pub started: Timestamp,
    /// The time and number of the latest event.
    pub updated: Timestamp,
    pub seq: u64,
    pub state: RunState,
    /// Whether the run waits until fewer than `limits.runs` other runs are working.
    pub is_queued: bool,
    pub stepping: Stepping,
    pub steps: Vec<Step>,
    pub rounds: Vec<Round>,
    pub running: BTreeSet<StepId>,
    /// The pending steps that wait for no other step.
    pub ready: BTreeSet<StepId>,
    pub asks: Asks,
    pub holds: BackendHolds,
    /// The circuit breaker of each agent that has failed, by the agent's name.
    pub circuits: BTreeMap<String, Circuit>,
    pub blackboard: BlackboardFiles,
    /// Remarks on the run as a whole.
    pub notices: Vec<String>,
    /// The ids of the commands that came from another machine, and have been carried out.
    pub accepted_commands: BTreeSet<String>,

    /// The usage of the whole run. It includes superseded takes, because they were paid for.
    pub usage: Usage,
    /// The latest snapshot of the project folder, for a run that works in place.
    pub tip: Option<Commit>,

    pub rewinds: RewindLog,
    /// The workspace as the run began with it. A rewind past a rebase returns to it.
    pub(in crate::engine) first_workspace: WorkspaceMode,
    pub(in crate::engine) budgets: BudgetLedger,
    /// How many of `steps` a rewind has superseded.
    pub(in crate::engine) superseded_count: usize,
    /// The operator's messages, oldest first, including those to superseded takes.
    pub(in crate::engine) messages: Vec<SentMessage>,
    /// How many turns each agent has begun, by the agent's name.
    pub(in crate::engine) turns: BTreeMap<String, usize>,
    /// The current round's jobs that haven't ended. The next round doesn't wait for the baseline.
    pub(in crate::engine) unfinished_jobs: BTreeSet<StepId>,
}

/// Jobs that are planned together. The next round is planned when all of them have ended.
#[derive(Clone, Debug, PartialEq)]
pub struct Round {
    pub phase: RoundPhase,
    pub began: Timestamp,
    /// Why the stage began. Only the first round of a stage run has this.
    pub entry: Option<StageEntryReason>,
    pub approval: Option<Approval>,
    /// The first step of the contestant that the operator picked in this round of a race.
    pub picked: Option<StepId>,
    /// The consensus decisions on this round: first the hub's, then any by the operator.
    pub decisions: Vec<Decision>,
    pub jobs: Vec<StepId>,
    /// The jobs that the operator added to the round.
    pub added: Vec<StepId>,
}

impl Round {
    /// The planned jobs, followed by those that the operator added.
    pub fn all(&self) -> impl Iterator<Item = StepId> {
        self.jobs.iter().chain(&self.added).copied()
    }
}

/// The part of a run that a round belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RoundPhase {
    /// The project's check runs on the untouched tree.
    Baseline,
    /// A round of the stage with this index.
    Stage(usize),
    /// The jobs of a pasted delegation request.
    Pasted,
    /// The project's check runs between the work and the stages that judge it.
    Check,
    /// An agent fixes what made the check fail.
    Repair,
    /// The last merge, or the check on the result.
    Closing,
    /// An agent answers a message that came after the run had completed.
    FollowUp,
    /// The result of a completed run moves onto a newer state of the project.
    Rebase,
}

impl RoundPhase {
    /// The index of the stage that the round belongs to, if it belongs to one.
    pub fn stage(self) -> Option<usize> {
        if let Self::Stage(index) = self { Some(index) } else { None }
    }
}

impl Index<StepId> for Run {
    type Output = Step;

    /// Panics on an unknown id. Use [`Run::step`] for ids that don't come from the run itself.
    fn index(&self, id: StepId) -> &Step {
        &self.steps[id.index()]
    }
}

impl Run {
    pub(in crate::engine) fn started(
        task: StoredText,
        team: Team,
        workspace: WorkspaceMode,
        settings: RunSettings,
        at: Timestamp,
    ) -> Self {
        Self {
            task,
            team,
            first_workspace: workspace.clone(),
            workspace,
            settings,
            agents: BTreeMap::new(),
            review_target: None,
            earlier_run: None,
            images: Vec::new(),
            messages: Vec::new(),
            superseded_count: 0,
            consensus: ConsensusState::default(),
            blackboard: BTreeMap::new(),
            circuits: BTreeMap::new(),
            pasted: None,
            started: at,
            updated: at,
            seq: 1,
            state: RunState::Active,
            is_queued: false,
            stepping: Stepping::default(),
            steps: Vec::new(),
            rounds: Vec::new(),
            running: BTreeSet::new(),
            ready: BTreeSet::new(),
            asks: Asks::default(),
            holds: BackendHolds::default(),
            notices: Vec::new(),
            accepted_commands: BTreeSet::new(),
            usage: Usage::default(),
            tip: None,
            rewinds: RewindLog::default(),
            budgets: BudgetLedger::default(),
            turns: BTreeMap::new(),
            unfinished_jobs: BTreeSet::new(),
        }
    }

    pub fn step(&self, id: StepId) -> Option<&Step> {
        self.steps.get(id.index())
    }

    /// The steps that no rewind has superseded.
    pub fn live_steps(&self) -> impl Iterator<Item = &Step> {
        self.steps.iter().filter(|step| !step.is_superseded())
    }

    pub fn live_step_count(&self) -> usize {
        self.steps.len() - self.superseded_count
    }

    pub fn ask(&self, id: AskId) -> Option<&Ask> {
        self.asks.get(id)
    }

    /// The open asks, oldest first.
    pub fn inbox(&self) -> impl Iterator<Item = &Ask> {
        self.asks.open().iter().filter_map(|id| self.ask(*id))
    }

    /// Names the two sides of a conflict, in the order of the conflict markers.
    pub fn conflict_sides(&self, ask: &Ask) -> [String; 2] {
        let unnamed = ["the earlier side", "the later side"].map(str::to_owned);
        let (Some(merge), AskKind::Conflict { files, .. }) = (ask.step, &ask.kind) else {
            return unnamed;
        };
        if let StepKind::Operator { .. } = self[merge].spec.kind {
            return ["the agents' side", "your own edits"].map(str::to_owned);
        }
        if self[merge].spec.kind.is_rebase() {
            return ["the project's side", "the run's side"].map(str::to_owned);
        }
        let jobs = self.depends_on(&self[merge]).into_iter().map(|step| self[step].job);
        let wrote = |job: &_| {
            self.job_files(*job)
                .iter()
                .any(|file| files.iter().any(|conflicted| conflicted == file))
        };
        let writers = jobs.filter(|job| self.job_result(*job).is_some()).filter(wrote);
        let names: Vec<_> =
            writers.map(|job| format!("{}'s (step {job})", self[job].name())).collect();
        names.try_into().unwrap_or(unnamed)
    }

    /// Describes an ask in one sentence.
    pub fn describe(&self, ask: &Ask) -> String {
        format!("{} {}", ask.step.map_or("the run", |step| self[step].name()), ask.kind)
    }

    pub fn status(&self) -> RunStatus {
        let working = self.running.iter().any(|step| self[*step].asks.is_empty());
        match self.stop() {
            Some(stop) => stop.status(),
            None if self.is_queued => RunStatus::Queued,
            None if working || self.next_deadline().is_some() => RunStatus::Running,
            None => RunStatus::Waiting,
        }
    }

    /// Why the run has stopped, or `None` if it hasn't.
    pub fn stop(&self) -> Option<&StopReason> {
        match &self.state {
            RunState::Active | RunState::Stopping(_) => None,
            RunState::Stopped(reason) => Some(reason),
        }
    }

    pub fn is_stopped(&self) -> bool {
        self.stop().is_some()
    }

    /// Whether the run has done all its work, whatever its verdict is.
    pub fn is_completed(&self) -> bool {
        matches!(self.stop(), Some(StopReason::Completed { .. }))
    }

    pub fn is_headless(&self) -> bool {
        self.settings.presence == OperatorPresence::Headless
    }

    /// When the engine next needs to be told the time.
    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.awaited_releases().chain(self.awaited_trials()).min()
    }

    pub fn agent_of(&self, step: &Step) -> Option<&AgentSnapshot> {
        self.agents.get(step.agent()?)
    }

    pub fn stage(&self, step: &Step) -> Option<&Stage> {
        self.team.stages.get(step.spec.stage)
    }

    /// The agent, backend and model that the step's next attempt would use.
    pub fn route(&self, step: &Step) -> Option<Route> {
        let usual_route = self.usual_route(step)?;
        Some(self.fallback_route(step, &usual_route).unwrap_or(usual_route))
    }

    /// The route that the step uses when no backend has an outage.
    pub fn usual_route(&self, step: &Step) -> Option<Route> {
        let agent = self.agent_of(step)?;
        if let Some(inherited) = self.inherited_route(step) {
            let model = step.reroute.model.clone().or(inherited.model);
            return Some(Route { agent: agent.name.clone(), backend: inherited.backend, model });
        }
        let stage = self.stage(step);
        let backend = (step.reroute.backend.as_ref())
            .or(stage.and_then(|stage| stage.backend.as_ref()))
            .or(agent.backend.as_ref())
            .unwrap_or(&self.settings.backend);
        let run_model =
            if *backend == self.settings.backend { self.settings.model.as_ref() } else { None };
        let preferred_agent_model =
            if self.policy(step).prefers_own_model { agent.model.as_ref() } else { None };
        let model = (step.reroute.model.as_ref())
            .or(run_model)
            .or(preferred_agent_model)
            .or(stage.and_then(|stage| stage.model.as_ref()))
            .or(agent.model.as_ref());
        Some(Route { agent: agent.name.clone(), backend: backend.clone(), model: model.cloned() })
    }

    pub fn capabilities(&self, route: &Route) -> BackendCapabilities {
        self.settings.backends.get(&route.backend).copied().unwrap_or_default()
    }

    /// What the step can do to the project.
    pub fn access(&self, step: &Step) -> Access {
        match step.spec.kind {
            StepKind::Agent { .. } => {
                let program =
                    self.route(step).is_some_and(|route| self.capabilities(&route).is_program);
                let least = if program { Access::Read } else { Access::None };
                self.agent_of(step).map_or(least, |agent| agent.access.max(least))
            }
            StepKind::Check { .. }
            | StepKind::Gate { .. }
            | StepKind::CrossCheck { .. }
            | StepKind::Script { .. }
            | StepKind::Merge
            | StepKind::Operator { .. }
            | StepKind::Rebase { .. } => Access::Write,
        }
    }

    /// How many turns the agent has begun, not counting superseded and interrupted ones.
    pub fn turns(&self, agent: &str) -> usize {
        self.turns.get(agent).copied().unwrap_or(0)
    }

    /// The round whose jobs' results are the run's result.
    pub fn result_round(&self) -> Option<&Round> {
        let mut rounds = self.rounds.iter().rev();
        rounds.find(|round| matches!(round.phase, RoundPhase::Stage(_) | RoundPhase::Pasted))
    }
}
