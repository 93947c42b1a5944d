//! What a step is there to do, and the rules that follow from that.

use serde::{Deserialize, Serialize};

use crate::engine::patterns::{Delegation, JobPolicy, PatternRole, ReplyUse};
use crate::engine::{Run, Step, StepId, StepKind, StepResult};
use crate::protocol::{Ballot, OutputSchema, Review, StructuredOutput, Vote};
use std::iter::successors;

/// A step's part in its stage. [`Run::policy`] gives the rules for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepRole {
    #[default]
    Work,
    /// Captures what has changed, and runs the project's check.
    Gate,
    /// Checks the work of the job that it is part of.
    Reflect,
    /// Makes a new plan for the job that it is part of, which keeps failing.
    Replan,
    /// Fixes what makes the project's check fail, in the conversation that did the work.
    Repair,
    /// Answers a message from the operator, in the conversation of a job that has ended.
    FollowUp,
    #[serde(untagged)]
    Pattern(PatternRole),
}

impl StepRole {
    /// Whether the step only checks or re-plans another agent's job.
    pub fn is_supervisor(self) -> bool {
        matches!(self, Self::Reflect | Self::Replan)
    }

    /// What a step in this role does, in a few words.
    pub fn title(self) -> &'static str {
        match self {
            Self::Work => "take on the task",
            Self::Gate => "look for changes",
            Self::Reflect => "check the work",
            Self::Replan => "plan anew",
            Self::Repair => "fix the failing check",
            Self::FollowUp => "answer a message",
            Self::Pattern(role) => role.title(),
        }
    }
}

impl Run {
    /// The rules that the step works under. Its stage's pattern decides them, except for a
    /// supervisor, whose rules are the same in every stage, and for a follow-up.
    pub fn policy<'a>(&'a self, step: &'a Step) -> JobPolicy<'a> {
        if step.spec.role.is_supervisor() {
            let output = (step.spec.role == StepRole::Reflect).then_some(OutputSchema::Review);
            return JobPolicy {
                delegation: Delegation::Nobody,
                prefers_own_model: true,
                ..JobPolicy::discussion(output)
            };
        }
        if step.spec.role == StepRole::FollowUp {
            return self.follow_up_policy(step);
        }
        match self.stage(step) {
            Some(stage) => stage.pattern.job_policy(self, step),
            None => JobPolicy::worker(self, step),
        }
    }

    /// A follow-up keeps the rights of the job that it continues, but its reply is free text.
    fn follow_up_policy<'a>(&'a self, step: &'a Step) -> JobPolicy<'a> {
        let mut resumed = successors(Some(step), |step| step.spec.resumes.map(|id| &self[id]));
        let original = resumed.find(|step| step.spec.role != StepRole::FollowUp);
        JobPolicy {
            output: None,
            max_attempts: None,
            reply: ReplyUse::Shared,
            is_absence_reported: false,
            ..original.map_or_else(|| JobPolicy::discussion(None), |step| self.policy(step))
        }
    }

    /// Whether the step belongs to the job that its stage has assigned to review the run's changes.
    pub fn reviews_changes(&self, step: &Step) -> bool {
        let job = &self[step.job];
        self.stage(step).is_some_and(|stage| stage.reviews_changes)
            && job.is_of_stage()
            && job.spec.kind.is_agent()
    }

    /// Whether the step's changes to files are meant to become part of the work. Those of a judge
    /// aren't, and neither are those of an agent that plans another's job again.
    pub fn keeps_changes_of(&self, step: &Step) -> bool {
        !self.policy(step).judges() && step.spec.role != StepRole::Replan
    }

    /// The structured output that the step's final reply must hold.
    pub fn output_schema(&self, step: &Step) -> Option<OutputSchema> {
        match step.spec.kind {
            StepKind::Agent { .. } | StepKind::Script { .. } => self.policy(step).output,
            StepKind::Check { .. }
            | StepKind::Gate { .. }
            | StepKind::CrossCheck { .. }
            | StepKind::Merge
            | StepKind::Operator { .. }
            | StepKind::Rebase { .. } => None,
        }
    }

    /// The agents that the step may delegate to.
    pub fn delegates<'a>(&'a self, step: &'a Step) -> &'a [String] {
        let (StepKind::Agent { .. }, Some(stage)) = (&step.spec.kind, self.stage(step)) else {
            return &[];
        };
        match self.policy(step).delegation {
            Delegation::PickFrom(agents) => agents,
            Delegation::StageDelegates if step.spec.depth < self.settings.limits.depth => {
                &stage.delegates
            }
            Delegation::StageDelegates | Delegation::Nobody => &[],
        }
    }

    /// The structured output of a job that has completed.
    pub fn structured_output(&self, job: StepId) -> Option<&StructuredOutput> {
        let last = self.job(job).filter(|step| !step.spec.role.is_supervisor()).last()?;
        let is_completed = self.job_result(job) == Some(&StepResult::Completed);
        if is_completed { last.history.structured_output.as_ref() } else { None }
    }

    pub fn review(&self, job: StepId) -> Option<&Review> {
        if let StructuredOutput::Review(review) = self.structured_output(job)? {
            Some(review)
        } else {
            None
        }
    }

    pub fn ballot(&self, job: StepId) -> Option<&Ballot> {
        if let StructuredOutput::Ballot(ballot) = self.structured_output(job)? {
            Some(ballot)
        } else {
            None
        }
    }

    pub fn vote(&self, job: StepId) -> Option<&Vote> {
        if let StructuredOutput::Vote(vote) = self.structured_output(job)? {
            Some(vote)
        } else {
            None
        }
    }

    /// The step whose work a supervisor checks or re-plans.
    pub fn supervised_step<'a>(&'a self, supervisor: &'a Step) -> &'a Step {
        self.lineage(supervisor).find(|step| !step.spec.role.is_supervisor()).unwrap_or(supervisor)
    }
}

impl Step {
    /// Whether the step begins a job of a round, and not that of a delegate or of the operator.
    pub fn is_of_stage(&self) -> bool {
        self.spec.origin.is_planned_for_round() && self.spec.depth == 0
    }

    /// The step as a sentence names it, such as "backend (step 3)".
    pub fn label(&self) -> String {
        format!("{} (step {})", self.name(), self.id)
    }
}
