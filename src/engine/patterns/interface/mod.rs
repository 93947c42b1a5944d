//! The trait that every pattern implements, and the types in its signatures.

pub(super) mod job_policy;
pub(super) mod planning;
pub(super) mod syntax;

use std::path::Path;

use serde_json::{Map, Value};

use self::job_policy::JobPolicy;
use self::planning::{NextAction, PlannedJob};
use self::syntax::RoundLimit;
use crate::engine::{RequiredOutput, Run, Stage, StageRun, Step, StepId, StepRole, StoredText};
use crate::protocol::StructuredOutput;
use crate::turn::Commit;

/// The most bytes of one reply that another agent is given. The whole text goes on the blackboard.
pub const MAX_RESULT_BYTES: usize = 8_000;

/// A way in which the agents of one stage work together.
///
/// The implementing type holds the pattern's settings from the team file, and no state. Every answer
/// is worked out from the run, so stepping, retries, budgets, resume and rewind need nothing from a
/// pattern. Like the rest of the engine, a pattern does no I/O and reads no clock.
///
/// Only the first four methods are required. The defaults suit a pattern whose agents all build
/// something, and whose result is what its last round replied.
pub trait Pattern {
    /// What people call the pattern, such as "expert pool".
    fn name(&self) -> &'static str;

    /// The agents that the stage names, in order. A name may repeat.
    fn participants(&self) -> Vec<Participant<'_>>;

    /// The stage's flow in a line or a few, for `harness-tui teams NAME`.
    fn outline(&self, stage: &Stage) -> String;

    /// Decides what happens next. The engine asks when the stage begins, with no rounds yet, and
    /// again whenever all the jobs of a round have ended.
    fn next(&self, stage_run: StageRun) -> NextAction;

    /// The jobs to add to the current round now, although some of its jobs haven't ended. The engine
    /// asks after every input while a round is under way.
    fn triggered_jobs(&self, _stage_run: StageRun) -> Vec<PlannedJob> {
        Vec::new()
    }

    /// The pending jobs of the current round whose results can no longer matter, each with the
    /// reason. The engine skips them.
    fn unneeded_jobs(&self, _stage_run: StageRun) -> Vec<(StepId, String)> {
        Vec::new()
    }

    // The stage's settings.

    /// The default and the highest value of `max_rounds`, for a pattern that repeats its rounds
    /// until it is done. With `None`, `max_rounds` limits how often the stage sends work back.
    fn round_limit(&self) -> Option<RoundLimit> {
        None
    }

    /// The general stage keys that have no effect with this pattern. A team file that sets one gets
    /// an error. `can_send_back` says whether the stage has `on_fail`.
    fn inapplicable_keys(&self, _can_send_back: bool) -> &'static [&'static str] {
        &["owes"]
    }

    /// What the stage's result must hold when the stage has `on_fail`, so that it can send work back.
    fn output_for_sending_back(&self) -> Option<RequiredOutput> {
        None
    }

    /// The command that the stage runs in the place of any agent.
    fn command(&self) -> Option<&str> {
        None
    }

    /// The files on the blackboard that the hub must watch for this stage.
    fn blackboard_files(&self) -> Vec<&str> {
        Vec::new()
    }

    /// The backends that the pattern's own settings name.
    fn backends(&self) -> Vec<&String> {
        Vec::new()
    }

    /// Whether the pattern sets work aside, which a run in place can't do.
    fn needs_worktrees(&self) -> bool {
        false
    }

    /// Whether [`Pattern::take_project_files`] must be called when a run starts.
    fn needs_project_files(&self) -> bool {
        false
    }

    /// Completes the settings from the list of the project's files. The error is for the operator.
    fn take_project_files(&mut self, _files: &[&str]) -> Result<(), String> {
        Ok(())
    }

    // The stage's jobs.

    /// The rules for a step of this stage. This is also called for steps that the pattern didn't
    /// plan, such as a delegated step or the repair of a failing check, so the step's role may not
    /// be one that the pattern defines.
    fn job_policy<'a>(&'a self, run: &'a Run, step: &'a Step) -> JobPolicy<'a> {
        JobPolicy::worker(run, step)
    }

    /// Checks a step's final reply beyond its schema, and may put its output in a normal form. The
    /// error goes back to the agent as a failed attempt.
    fn check_reply(
        &self,
        _run: &Run,
        _step: &Step,
        _output: Option<&mut StructuredOutput>,
    ) -> Result<(), String> {
        Ok(())
    }

    /// Whether the run can continue without this job if the job keeps failing. The engine asks only
    /// about a job that is one of several in its round.
    fn can_continue_without(&self, _stage_run: StageRun, _job: &Step) -> bool {
        false
    }

    // What agents are told.

    /// The instructions that explain an agent's role in the stage. They go near the start of the
    /// prompt, where providers can cache them. `blackboard` is the folder of the run's blackboard.
    fn instructions(&self, _stage_run: StageRun, _job: &Step, _blackboard: &Path) -> String {
        String::new()
    }

    /// An account of the stage's earlier rounds, which goes at the end of the job's prompt. With
    /// `None`, the job is given the replies of all earlier rounds instead.
    fn describe_earlier_rounds(
        &self,
        _stage_run: StageRun,
        _job: &Step,
        _sources: &dyn PromptSources,
    ) -> Option<String> {
        None
    }

    /// The alternative results that the job compares. Its workspace gets a patch for each of them.
    fn candidates(&self, _stage_run: StageRun, _job: &Step) -> Vec<Commit> {
        Vec::new()
    }

    /// The fields that the pattern adds to the JSON input of a command that replaces an agent. That
    /// input always has the task and the team's name.
    fn script_input(
        &self,
        _stage_run: StageRun,
        _step: &Step,
        _texts: &dyn TextSource,
    ) -> Map<String, Value> {
        Map::new()
    }

    /// The blackboard files that a dry run pretends the step has written, as names and texts.
    fn dry_run_files(&self, _step: &Step) -> Vec<(String, String)> {
        Vec::new()
    }

    // The stage's result.

    /// The jobs whose replies are the stage's result.
    fn outputs(&self, stage_run: StageRun) -> Vec<StepId> {
        stage_run.last_round_jobs()
    }

    /// What the hub itself says about how the stage came out, in Markdown. It is empty where the
    /// agents' replies say it all.
    fn report(&self, _stage_run: StageRun, _texts: &dyn TextSource) -> String {
        String::new()
    }

    /// The heading under which the run's result repeats the report, if later stages follow this one.
    fn report_heading(&self) -> Option<&'static str> {
        None
    }

    /// The line that goes between the report and the agents' replies, in the run's result.
    fn replies_heading(&self) -> Option<&'static str> {
        None
    }

    /// What the stage's result lacks besides the jobs that gave no reply, one item each.
    fn gaps(&self, _stage_run: StageRun) -> Vec<String> {
        Vec::new()
    }

    /// Whether the stage splits the work among its jobs, so that a job without a result leaves work
    /// undone.
    fn splits_work(&self) -> bool {
        false
    }

    // How the stage judges work.

    /// Whether the stage only judges earlier work, so that the project's check should pass first.
    fn only_judges(&self, stage: &Stage) -> bool {
        stage.is_review()
    }

    /// Whether the stage runs the project's check itself, as a gate. Its failures are then not sent
    /// back for repair, and the run ends with one more gate.
    fn has_gate(&self) -> bool {
        false
    }

    /// Whether [`Pattern::objection`] can block the work, whatever the stage's other settings are.
    fn gives_verdict(&self) -> bool {
        false
    }

    /// Whether a job in this role casts a vote on the stage's ballot.
    fn casts_vote(&self, _role: StepRole) -> bool {
        false
    }

    /// Whether the stage's ballot is about passing or failing the work.
    fn votes_on_work(&self, _stage_run: StageRun) -> bool {
        false
    }

    /// What a majority has decided about the work, if one has: `Err` says why the work fails.
    fn majority_verdict(&self, _stage_run: StageRun) -> Option<Result<(), String>> {
        None
    }

    /// In a stage that reviews, whether this job is part of the review.
    fn is_reviewer(&self, _stage_run: StageRun, _job: StepId) -> bool {
        true
    }

    /// Why the work fails, for a reason that no agent's review gives.
    fn objection(&self, _stage_run: StageRun) -> Option<String> {
        None
    }

    /// Why a stage that has ended reached no usable verdict, such as that a reviewer failed.
    /// Returns `None` if there is no such problem.
    fn inconclusive_reason(&self, stage_run: StageRun) -> Option<String> {
        stage_run.failed_reviewer()
    }
}

/// An agent that a stage names.
#[derive(Clone, Copy)]
pub struct Participant<'a> {
    pub agent: &'a str,
    /// The agent's role in the stage, in a word or two for display.
    pub role_label: &'static str,
}

impl<'a> Participant<'a> {
    /// Each of these agents, with the same role label.
    pub fn all(
        agents: impl IntoIterator<Item = &'a String>,
        role_label: &'static str,
    ) -> Vec<Self> {
        agents.into_iter().map(|agent| Self { agent, role_label }).collect()
    }
}

/// Gives patterns the texts that events hold only by their hash.
///
/// A text that can't be read comes back empty. The caller keeps that error, and throws away whatever
/// the pattern made of the text.
pub trait TextSource {
    fn text(&self, text: &StoredText) -> String;
}

/// What a pattern can quote in a prompt.
pub trait PromptSources: TextSource {
    /// How these jobs ended and what they replied, in Markdown, each cut to `limit` bytes.
    fn job_reports(&self, jobs: &[StepId], limit: usize) -> String;
}
