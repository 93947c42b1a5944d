//! The consensus loop. Workers do the task, a gate runs the check, validators score the work and an
//! owner proposes what happens next. This repeats until the work passes.
//!
//! This is the one pattern with events, asks and a command of its own: a run stores its settings,
//! its changes of mode and its decisions, and the operator can overrule the last two.

mod calibration;
mod decision;
mod gate_diff;
mod iteration;
mod mode;
mod mode_proposal;
mod plan;
mod prompt;
mod report;
mod settings;
mod syntax;
mod votes;

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use self::calibration::{ApplyStatus, CalibrationSample, VoteOutcome, learn_weights};
pub use self::decision::{ConsensusBlocker, Decision, DecisionCause, RoundedScore};
pub use self::gate_diff::GateDiff;
pub use self::iteration::Iteration;
pub use self::mode::{AUTO_MODE, ConsensusMode};
pub use self::mode_proposal::ModeProposal;
pub use self::prompt::LoopStatus;
pub use self::report::report;
pub use self::settings::{
    ConsensusSettings, ConsensusState, ModeChange, ModeChangeReason, ModeSelection,
};
pub(super) use self::syntax::SYNTAX;
pub use self::votes::{CastVote, VoteSet, WEIGHTS};
use super::{
    JobPolicy, NextAction, Participant, Pattern, PatternConfig, PromptSources, TextSource,
};
use crate::engine::{Run, Stage, StageRun, Step, StepId, Team};
use crate::protocol::OutputSchema;

/// The most bytes of one diff that a prompt holds. A validator is told of a cut, and has the files.
pub const MAX_DIFF_BYTES: usize = 400 << 10;

/// The settings of a `consensus-loop` stage.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ConsensusLoop {
    pub workers: Vec<String>,
    /// A mode uses as many of these as it needs, from the start of the list.
    pub validators: Vec<Validator>,
    pub owner: String,
    /// The agent that rates the task, if nothing else picks the mode.
    pub rater: String,
}

/// An agent or a command that scores the work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Validator {
    Agent(String),
    Command { name: String, run: String },
}

/// The role of a step in a consensus loop. Its workers and its gate have the engine's own roles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Rates the task, which picks the mode.
    Rate,
    /// Gives the validators' weights.
    Weigh,
    /// The validator with this index.
    Score(usize),
    /// The owner, who proposes what happens next.
    Decide,
}

impl Role {
    pub fn title(self) -> &'static str {
        match self {
            Self::Rate => "rate the task",
            Self::Weigh => "weigh the validators",
            Self::Score(_) => "score the work",
            Self::Decide => "propose a decision",
        }
    }
}

impl Validator {
    pub fn name(&self) -> &str {
        let (Self::Agent(name) | Self::Command { name, .. }) = self;
        name
    }

    pub fn agent(&self) -> Option<&String> {
        if let Self::Agent(agent) = self { Some(agent) } else { None }
    }

    pub fn command(&self) -> Option<&str> {
        if let Self::Command { run, .. } = self { Some(run) } else { None }
    }
}

impl ConsensusLoop {
    /// The stage's settings, if it is a consensus loop.
    pub fn of(stage: &Stage) -> Option<&Self> {
        if let PatternConfig::ConsensusLoop(settings) = &stage.pattern {
            Some(settings)
        } else {
            None
        }
    }

    /// The settings of each of the team's consensus loops.
    pub fn all_in(team: &Team) -> impl Iterator<Item = &Self> {
        team.stages.iter().filter_map(Self::of)
    }
}

impl Pattern for ConsensusLoop {
    fn name(&self) -> &'static str {
        "consensus loop"
    }

    fn participants(&self) -> Vec<Participant<'_>> {
        [
            Participant::all(&self.workers, "works"),
            Participant::all(self.validators.iter().filter_map(Validator::agent), "scores"),
            Participant::all([&self.owner], "proposes"),
            Participant::all([&self.rater], "rates the task"),
        ]
        .concat()
    }

    fn outline(&self, _: &Stage) -> String {
        let validators: Vec<_> = self.validators.iter().map(Validator::name).collect();
        format!(
            "[{}] → gate → [{}] → {}, until it passes",
            self.workers.join(" + "),
            validators.join(" + "),
            self.owner
        )
    }

    fn next(&self, stage_run: StageRun) -> NextAction {
        plan::next(stage_run, self)
    }

    fn unneeded_jobs(&self, stage_run: StageRun) -> Vec<(StepId, String)> {
        plan::unneeded_votes(stage_run)
    }

    fn inapplicable_keys(&self, can_send_back: bool) -> &'static [&'static str] {
        if can_send_back { &["owes"] } else { &["owes", "max_rounds"] }
    }

    fn job_policy<'a>(&'a self, run: &'a Run, step: &'a Step) -> JobPolicy<'a> {
        match Role::of(step) {
            Some(Role::Rate) => JobPolicy {
                max_attempts: Some(1),
                prefers_own_model: true,
                ..JobPolicy::judge(OutputSchema::Rating)
            },
            Some(Role::Weigh) => {
                JobPolicy { max_attempts: Some(1), ..JobPolicy::judge(OutputSchema::Weights) }
            }
            Some(Role::Score(_)) => JobPolicy {
                max_attempts: Some(2),
                is_isolated: true,
                ..JobPolicy::judge(OutputSchema::Score)
            },
            Some(Role::Decide) => JobPolicy::judge(OutputSchema::Proposal),
            None => JobPolicy::worker(run, step),
        }
    }

    fn instructions(&self, _: StageRun, job: &Step, _: &Path) -> String {
        prompt::instructions(job).to_owned()
    }

    /// The loop writes its own account of the earlier rounds, so that no validator sees another's
    /// vote.
    fn describe_earlier_rounds(
        &self,
        stage_run: StageRun,
        job: &Step,
        sources: &dyn PromptSources,
    ) -> Option<String> {
        Some(prompt::describe_earlier_rounds(stage_run, job, sources))
    }

    fn script_input(
        &self,
        stage_run: StageRun,
        step: &Step,
        texts: &dyn TextSource,
    ) -> Map<String, Value> {
        prompt::script_input(self, stage_run, step, texts)
    }

    /// The workers of the latest iteration.
    fn outputs(&self, stage_run: StageRun) -> Vec<StepId> {
        stage_run
            .iteration()
            .map_or_else(|| stage_run.last_round_jobs(), |last| last.workers().to_vec())
    }

    fn report(&self, stage_run: StageRun, _: &dyn TextSource) -> String {
        report(stage_run)
    }

    fn report_heading(&self) -> Option<&'static str> {
        Some("Consensus")
    }

    fn replies_heading(&self) -> Option<&'static str> {
        Some("**What the workers say**")
    }

    fn has_gate(&self) -> bool {
        true
    }
}
