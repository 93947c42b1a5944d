//! What a step's agent is there to do, and what it therefore owes.

use serde::{Deserialize, Serialize};

use super::{RequiredOutput, Run, Step, StepId, StepOrigin, StepResult};
use crate::protocol::{Ballot, OutputSchema, Review, StructuredOutput, Vote};

/// The hub has words for each. A side or a member is an index into the stage's pattern.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepRole {
    #[default]
    Work,
    /// Its prompt is one item of a list.
    Item,
    Join,
    Route,
    Mediate,
    Vote,
    Frame,
    Argue(usize),
    Challenge,
    Examine(usize),
    Rule {
        forced: bool,
    },
    Member(usize),
    /// Rates the task, which picks a consensus loop's mode.
    Rate,
    /// Gives the validators' weights.
    Weigh,
    Gate,
    /// A validator, by its seat.
    Score(usize),
    Decide,
    /// Checks the work of the job that it is part of.
    Reflect,
    /// Plans anew for the job that it is part of.
    Replan,
    /// Fixes what makes the project's check fail, in the conversation that did the work.
    Repair,
}

impl StepRole {
    /// Whether it only looks after another agent's job.
    pub fn is_aide(self) -> bool {
        matches!(self, Self::Reflect | Self::Replan)
    }

    /// Whether it only passes judgment, so that it asks nobody for help and its changes aren't kept.
    pub fn judges(self) -> bool {
        matches!(self, Self::Rate | Self::Weigh | Self::Score(_) | Self::Decide)
    }

    /// The failed attempts after which it ends without a result, where it doesn't escalate.
    pub(super) fn patience(self) -> Option<usize> {
        match self {
            Self::Rate | Self::Weigh => Some(1),
            Self::Score(_) => Some(2),
            _ => None,
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Work | Self::Item => "take on the task",
            Self::Join => "join the results",
            Self::Route => "pick the experts",
            Self::Mediate => "frame the options",
            Self::Vote => "vote",
            Self::Frame => "frame the two sides",
            Self::Argue(0) => "argue side 1",
            Self::Argue(_) => "argue side 2",
            Self::Challenge => "challenge both sides",
            Self::Examine(0) => "cross-examine for side 1",
            Self::Examine(_) => "cross-examine for side 2",
            Self::Rule { forced: false } => "weigh the sides",
            Self::Rule { forced: true } => "break the tie",
            Self::Member(_) => "work at the blackboard",
            Self::Rate => "rate the task",
            Self::Weigh => "weigh the validators",
            Self::Gate => "look for changes",
            Self::Score(_) => "score the work",
            Self::Decide => "propose a decision",
            Self::Reflect => "check the work",
            Self::Replan => "plan anew",
            Self::Repair => "fix the failing check",
        }
    }
}

impl Run {
    /// What the step's result must hold.
    pub fn form(&self, step: &Step) -> Option<OutputSchema> {
        let job = &self[step.job];
        match step.spec.role {
            StepRole::Rate => Some(OutputSchema::Rating),
            StepRole::Weigh => Some(OutputSchema::Weights),
            StepRole::Score(_) => Some(OutputSchema::Score),
            StepRole::Decide => Some(OutputSchema::Proposal),
            _ if step.spec.kind.merges() || step.agent().is_none() => None,
            StepRole::Reflect => Some(OutputSchema::Review),
            // With work to send back, a mediator must not pass it alone by calling no vote.
            StepRole::Mediate if self.stage(step)?.on_fail.is_some() => Some(OutputSchema::Sides),
            StepRole::Mediate => Some(OutputSchema::Ballot),
            StepRole::Member(index) if self.stage(step)?.judging_member() == Some(index) => {
                Some(OutputSchema::Verdict)
            }
            StepRole::Frame => Some(OutputSchema::Sides),
            StepRole::Vote => Some(OutputSchema::Vote {
                options: self.stage_run_of(job.id)?.ballot()?.options.len(),
            }),
            StepRole::Rule { forced } => Some(OutputSchema::Ruling { forced }),
            StepRole::Work | StepRole::Item | StepRole::Join | StepRole::Route
                if job.is_of_stage() =>
            {
                Some(match self.stage(step)?.required_output? {
                    RequiredOutput::Findings => OutputSchema::Review,
                    RequiredOutput::Verdict => OutputSchema::Verdict,
                    RequiredOutput::Choice(options) => OutputSchema::Vote { options },
                })
            }
            _ => None,
        }
    }

    /// The structured answer of a job that has completed.
    pub fn statement(&self, job: StepId) -> Option<&StructuredOutput> {
        let last = self.job(job).filter(|step| !step.spec.role.is_aide()).last()?;
        let completed = self.job_result(job) == Some(&StepResult::Completed);
        last.history.structured_output.as_ref().filter(|_| completed)
    }

    pub fn review(&self, job: StepId) -> Option<&Review> {
        if let StructuredOutput::Review(review) = self.statement(job)? {
            Some(review)
        } else {
            None
        }
    }

    pub fn ballot(&self, job: StepId) -> Option<&Ballot> {
        if let StructuredOutput::Ballot(ballot) = self.statement(job)? {
            Some(ballot)
        } else {
            None
        }
    }

    pub fn vote(&self, job: StepId) -> Option<&Vote> {
        if let StructuredOutput::Vote(vote) = self.statement(job)? { Some(vote) } else { None }
    }

    /// The step whose work an aide looks after.
    pub fn worker<'a>(&'a self, aide: &'a Step) -> &'a Step {
        self.lineage(aide).find(|step| !step.spec.role.is_aide()).unwrap_or(aide)
    }
}

impl Step {
    /// A job that a stage's planner assigned.
    pub fn is_of_stage(&self) -> bool {
        self.spec.origin == StepOrigin::Round && self.spec.depth == 0
    }
}
