//! The rules that a step works under, which follow from its role.

use crate::engine::{RequiredOutput, Run, Step, StepRole};
use crate::protocol::OutputSchema;

/// What a step may do, and what it must hand back.
pub struct JobPolicy<'a> {
    pub purpose: JobPurpose,
    /// The structured output that the step's final reply must hold.
    pub output: Option<OutputSchema>,
    pub delegation: Delegation<'a>,
    /// After this many failed attempts, the job ends without a result. With `None`, it escalates
    /// instead.
    pub max_attempts: Option<usize>,
    /// Whether the model in the agent's file takes precedence over the stage's model.
    pub prefers_own_model: bool,
    /// Whether the job must not learn what its peers think. It then has no memory, leaves no notes,
    /// and isn't given the result of a stage in which such jobs took part.
    pub is_isolated: bool,
    /// The only declared files of the blackboard that the job and its delegates may write.
    pub own_files: Option<&'a [String]>,
    pub stage_prompt: StagePrompt,
    pub reply: ReplyUse,
    /// Whether the run's result mentions the job if it gave no reply.
    pub is_absence_reported: bool,
}

/// What a job is for, which decides what becomes of its changes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum JobPurpose {
    /// The job does the work, and may be asked to fix a failing check.
    Build,
    /// The job frames, argues or votes. Any changes that it makes are kept.
    Discuss,
    /// The job only passes judgment. Its changes aren't kept, and no reflector checks it.
    Judge,
}

/// Whom a step may delegate to.
#[derive(Clone, Copy)]
pub enum Delegation<'a> {
    Nobody,
    /// The stage's `delegates`, within the limit on depth.
    StageDelegates,
    /// These agents. Picking among them is the step's whole purpose.
    PickFrom(&'a [String]),
}

/// Whether a job is given the stage's `prompt`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StagePrompt {
    Given,
    /// The job is given the stage's prompt, and its own prompt is the item to apply that to.
    WithItem,
    /// The job is not given the stage's prompt, which is meant for the stage's other jobs.
    Withheld,
}

/// Who gets to read a job's reply.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReplyUse {
    /// Later steps, and the operator in the run's result.
    Shared,
    /// Later steps. In the run's result, the stage's report takes its place.
    Summarized,
    /// No other step. In the run's result, the stage's report takes its place.
    Private,
}

impl JobPolicy<'_> {
    /// The policy of an ordinary job. One that a stage assigned must give its required output.
    pub fn worker(run: &Run, step: &Step) -> Self {
        let is_required = run[step.job].is_of_stage() && step.spec.role != StepRole::Repair;
        let required = if is_required {
            run.stage(step).and_then(|stage| stage.required_output)
        } else {
            None
        };
        let output = required.map(|required| match required {
            RequiredOutput::Findings => OutputSchema::Review,
            RequiredOutput::Verdict => OutputSchema::Verdict,
            RequiredOutput::Choice(options) => OutputSchema::Vote { options },
        });
        Self { purpose: JobPurpose::Build, ..Self::discussion(output) }
    }

    /// The policy of a job that frames, argues or votes.
    pub fn discussion(output: Option<OutputSchema>) -> Self {
        Self {
            purpose: JobPurpose::Discuss,
            output,
            delegation: Delegation::StageDelegates,
            max_attempts: None,
            prefers_own_model: false,
            is_isolated: false,
            own_files: None,
            stage_prompt: StagePrompt::Given,
            reply: ReplyUse::Shared,
            is_absence_reported: false,
        }
    }

    /// The policy of a job that only passes judgment.
    pub fn judge(output: OutputSchema) -> Self {
        Self {
            purpose: JobPurpose::Judge,
            delegation: Delegation::Nobody,
            ..Self::discussion(Some(output))
        }
    }

    /// Whether the job only passes judgment.
    pub fn judges(&self) -> bool {
        self.purpose == JobPurpose::Judge
    }
}
