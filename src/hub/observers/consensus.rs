//! Publishes the progress of a run's consensus loops to the team's memory and to Redis.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::engine::patterns::consensus_loop::{ConsensusLoop, Decision, Iteration};
use crate::engine::{Event, EventEnvelope, Run, StageRun, StopReason};
use crate::project::run_context::RunContext;
use crate::protocol::ProposedAction;
use crate::store::memory::{Memory, VALUE_BYTES};
use crate::store::{Redis, RedisLoopState, RunId, Signer};

/// Mirrors the states and decisions of a run's consensus loops to Redis, if that is configured, and
/// saves their outcomes in the team's memory.
pub(in crate::hub) struct ConsensusPublisher {
    run: RunId,
    memory: Memory,
    redis: Option<Redis>,
    /// The state that was last published for each loop, keyed by the stage's index.
    last_states: BTreeMap<usize, RedisLoopState>,
}

impl ConsensusPublisher {
    pub fn new(
        context: &RunContext,
        run: &Run,
        on_warning: impl Fn(String) + Clone + Send + 'static,
    ) -> Self {
        let catalog = &context.project.catalog;
        let url = if ConsensusLoop::all_in(&run.team).next().is_some() {
            catalog.config.redis_url.as_ref()
        } else {
            None
        };
        let start = |url: &String| {
            let state = &catalog.locations.state;
            let on_warning = on_warning.clone();
            let signer = Signer::open(state).map_err(|cause| cause.to_string())?;
            Redis::start(url, state, signer, on_warning).map_err(|cause| cause.to_string())
        };
        let give_up = |cause| on_warning(format!("nothing goes to Redis: {cause}"));
        let redis = url.and_then(|url| start(url).map_err(give_up).ok());
        let id = context.run.clone();
        let memory = Memory::of(&context.project.layout);
        // A new run starts with no known states, so that its first round is published as a change.
        let last_states = if run.steps.iter().any(|step| step.result().is_some()) {
            loop_states(run)
        } else {
            BTreeMap::new()
        };
        let publisher = Self { run: id, memory, redis, last_states };
        if let Some(redis) = &publisher.redis {
            for (stage, state) in &publisher.last_states {
                redis.set_loop_state(&publisher.loop_id(*stage), state.clone());
            }
        }
        publisher
    }

    /// Publishes what `records` changed. `run` is the state after them. Returns a warning for each
    /// failed write to the memory.
    pub fn observe(&mut self, run: &Run, records: &[EventEnvelope]) -> Vec<String> {
        let changes_state = |record: &&EventEnvelope| {
            use Event::*;
            matches!(record.event, RoundBegan { .. } | ModeSet { .. } | Decided { .. })
                || matches!(record.event, RunStopped { .. } | RunResumed { .. } | Rewound { .. })
        };
        let Some(last) =
            records.iter().rfind(changes_state).filter(|_| run.consensus.settings.is_some())
        else {
            return Vec::new();
        };
        let now = loop_states(run);
        if let Some(redis) = &self.redis {
            for (stage, state) in &now {
                redis.set_loop_state(&self.loop_id(*stage), state.clone());
            }
        }
        let mut warnings = Vec::new();
        for record in records {
            if let Event::Decided { decision } = &record.event {
                self.publish_decision(decision, record);
                warnings.extend(self.save_to_memory(run, decision).err());
            }
        }
        for (&stage, state) in &now {
            let before = self.last_states.get(&stage);
            if before.is_none_or(|before| before.iteration != state.iteration) {
                self.publish(stage, "loop3:iteration", last, json!(state));
            }
            if before != Some(state) {
                self.publish(stage, "coordination", last, json!(state));
            }
        }
        self.last_states = now;
        warnings
    }

    fn loop_id(&self, stage: usize) -> String {
        format!("{}-{}", self.run, stage + 1)
    }

    fn publish_decision(&self, decision: &Decision, record: &EventEnvelope) {
        let follow_up_topic = match decision.action {
            ProposedAction::Iterate if !decision.rechecks() => Some("relaunch"),
            ProposedAction::Escalate => Some("escalate"),
            _ => None,
        };
        for topic in std::iter::once("decision").chain(follow_up_topic) {
            self.publish(decision.stage, topic, record, decision_summary(decision));
        }
    }

    fn publish(&self, stage: usize, topic: &str, record: &EventEnvelope, mut message: Value) {
        let Some(redis) = &self.redis else { return };
        let id = self.loop_id(stage);
        message["phase"] = json!(id);
        message["seq"] = json!(record.seq);
        message["timestamp"] = json!(record.at.as_millisecond());
        redis.publish(&id, topic, message);
    }

    fn save_to_memory(&self, run: &Run, decision: &Decision) -> Result<(), String> {
        if decision.action == ProposedAction::Iterate {
            return Ok(());
        }
        let stage_runs = run.loops().filter(|stage_run| stage_run.index == decision.stage);
        let decided = stage_runs
            .filter_map(StageRun::iteration)
            .find(|iteration| iteration.decision() == Some(decision));
        let mut outcome = decision_summary(decision);
        outcome["task"] = json!(run.task.headline());
        outcome["accepted"] = json!(decided.is_some_and(Iteration::is_accepted));
        outcome["reason"] = json!(decision.reason());
        let mut room = VALUE_BYTES / 2;
        let fits = |item: &&String| {
            room = room.saturating_sub(json!(item).to_string().len());
            room > 0
        };
        let backlog = decided
            .and_then(Iteration::proposal)
            .into_iter()
            .flat_map(|proposal| &proposal.backlog);
        outcome["backlog"] = json!(backlog.take_while(fits).collect::<Vec<_>>());
        let key = format!(
            "cfn/phase-{}/coordination/{}",
            self.loop_id(decision.stage),
            decision.mode.name
        );
        self.memory.set_for_team(run, &key, &outcome.to_string()).map_err(|cause| cause.to_string())
    }
}

/// Summarizes a decision for publishing. The summary holds no text that an agent or the operator
/// wrote.
fn decision_summary(decision: &Decision) -> Value {
    json!({
        "mode": decision.mode.name,
        "iteration": decision.iteration,
        "decision": decision.action,
        "proposed": decision.proposed,
        "consensus": decision.consensus,
        "threshold": decision.mode.threshold,
        "cause": decision.cause.name(),
    })
}

fn loop_states(run: &Run) -> BTreeMap<usize, RedisLoopState> {
    let state = |stage_run: StageRun| {
        let now = stage_run.iteration()?;
        let status = match (now.decision().map(|decision| decision.action), run.stop()) {
            _ if now.is_accepted() => "completed",
            (Some(ProposedAction::Abort), _) => "aborted",
            (_, Some(stop @ (StopReason::Cancelled | StopReason::Failed { .. }))) => {
                stop.status().name()
            }
            (Some(ProposedAction::Escalate), _) => "escalated",
            (Some(ProposedAction::Proceed), _) => "waiting",
            (_, stop) => stop.as_ref().map_or("running", |stop| stop.status().name()),
        };
        let began = stage_run.rounds.first()?.began;
        let mode = now.mode()?.name.clone();
        let status = status.to_owned();
        let start_timestamp = began.as_millisecond();
        Some((
            stage_run.index,
            RedisLoopState { iteration: now.number, mode, start_timestamp, status },
        ))
    };
    run.current_stage_runs().into_iter().filter_map(state).collect()
}
