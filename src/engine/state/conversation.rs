//! Queries on an agent's conversation, which can span several steps and several jobs.

use std::iter::{once, successors};

use crate::engine::patterns::JobPurpose;
use crate::engine::{
    Exchange, Round, RoundPhase, Run, Step, StepId, StepKind, StepRole, StoredText, Take,
};
use crate::turn::Access;

/// A picture that the operator has attached to the task or to a message.
#[derive(Clone, Debug, PartialEq)]
pub struct AttachedImage {
    /// The step that the message went to. `None` for a picture that came with the task.
    pub step: Option<StepId>,
    pub media_type: String,
    pub base64: StoredText,
}

/// A message that the operator has sent to one of the run's agents.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::engine) enum SentMessage {
    /// It went to a take of a step that hadn't ended.
    Queued(Take, StoredText),
    /// It is the prompt of this follow-up.
    FollowUp(StepId),
}

impl Run {
    pub fn has_messages(&self) -> bool {
        !self.messages.is_empty()
    }

    /// The messages that the step's current take was sent before it ended, oldest first.
    pub fn messages_to(&self, step: &Step) -> impl Iterator<Item = &StoredText> {
        let current = step.this_take();
        self.messages.iter().filter_map(move |message| match message {
            SentMessage::Queued(take, text) if *take == current => Some(text),
            SentMessage::Queued(..) | SentMessage::FollowUp(_) => None,
        })
    }

    /// The operator's messages to other agents that the step's agent hasn't been shown yet, oldest
    /// first, each with the step that it went to. They may change what the task asks for.
    pub fn messages_to_others<'a>(&'a self, step: &'a Step) -> Vec<(&'a Step, &'a StoredText)> {
        let shown = self.conversation(step).last().map_or(0, |exchange| exchange.message_count);
        let new = self.messages.iter().take(step.history.message_count).skip(shown);
        let live = new.filter_map(|message| match message {
            SentMessage::Queued(take, text) => {
                let recipient = &self[take.step];
                (recipient.this_take() == *take).then_some((recipient, text))
            }
            SentMessage::FollowUp(job) => Some((&self[*job], self[*job].prompt()?)),
        });
        live.filter(|(recipient, _)| !recipient.is_superseded() && recipient.id != step.id)
            .collect()
    }

    /// The earlier step whose conversation this one continues.
    pub fn previous_conversation<'a>(&'a self, step: &'a Step) -> Option<&'a Step> {
        let in_job = step.previous.into_iter().flat_map(|_| self.lineage(step));
        let resumed_by = |step: &Step| step.spec.resumes.map(|resumed| &self[resumed]);
        let in_earlier_jobs = successors(resumed_by(step), |step| resumed_by(step))
            .flat_map(|resumed| once(resumed).chain(self.lineage(resumed)));
        in_job.chain(in_earlier_jobs).find(|earlier| {
            earlier.agent() == step.agent()
                && !earlier.is_superseded()
                && !earlier.history.exchanges.is_empty()
        })
    }

    /// The step's conversation so far, oldest exchange first.
    pub fn conversation<'a>(&'a self, step: &'a Step) -> Vec<&'a Exchange> {
        let steps: Vec<_> =
            successors(Some(step), |step| self.previous_conversation(step)).collect();
        steps.into_iter().rev().flat_map(|step| &step.history.exchanges).collect()
    }

    /// The step in which the same agent goes on with this step's conversation, if there is one.
    fn next_in_conversation<'a>(&'a self, step: &'a Step) -> Option<&'a Step> {
        let is_same_agent = |later: &&Step| later.agent() == step.agent();
        let mut later_in_job = self.job(step.id).skip(1);
        let mut resuming = self.steps[step.id.index()..].iter().filter(|later| {
            later.spec.resumes == Some(step.id) && later.job == later.id && !later.is_superseded()
        });
        later_in_job.find(is_same_agent).or_else(|| resuming.rfind(is_same_agent))
    }

    /// Every step of the conversation that `step` is part of, oldest first.
    pub fn thread<'a>(&'a self, step: &'a Step) -> Vec<&'a Step> {
        let mut steps: Vec<_> =
            successors(Some(step), |step| self.previous_conversation(step)).collect();
        steps.reverse();
        steps.extend(successors(Some(step), |step| self.next_in_conversation(step)).skip(1));
        steps
    }

    /// The step that a message to this step's agent reaches: the first step of its conversation,
    /// from this one on, that hasn't ended. If all have ended, it is the last of them.
    pub fn recipient<'a>(&'a self, mut step: &'a Step) -> &'a Step {
        while step.result().is_some()
            && let Some(next) = self.next_in_conversation(step)
        {
            step = next;
        }
        step
    }

    /// The step that a message to the run as a whole reaches. It belongs to the latest agent whose
    /// stage had it do the work, or else to the latest agent of any stage.
    pub fn lead(&self) -> Option<&Step> {
        let is_of_team =
            |round: &&Round| matches!(round.phase, RoundPhase::Stage(_) | RoundPhase::Pasted);
        let jobs = self.rounds.iter().filter(is_of_team).flat_map(|round| &round.jobs);
        let agents = jobs
            .map(|job| &self[*job])
            .filter(|job| job.spec.kind.is_agent() && !self.has_lost_race(job));
        let lead = agents.max_by_key(|job| (self.can_change_work(job), job.id))?;
        Some(self.recipient(lead))
    }

    /// Whether the step's job is there to do the work, and its agent can edit files or delegate that.
    pub fn can_change_work(&self, step: &Step) -> bool {
        let is_writer = |name: &String| {
            self.agents.get(name).is_some_and(|agent| agent.access == Access::Write)
        };
        self.policy(step).purpose == JobPurpose::Build
            && matches!(step.spec.kind, StepKind::Agent { .. })
            && !self.stage_run_of(step.job).is_some_and(|stage_run| stage_run.is_review())
            && (self.access(step) == Access::Write || self.delegates(step).iter().any(is_writer))
    }

    /// The jobs that answer messages which came after their agent's work had ended, oldest first.
    pub fn follow_ups(&self) -> impl Iterator<Item = &Step> {
        let jobs = self.messages.iter().filter_map(|message| match message {
            SentMessage::FollowUp(job) => Some(&self[*job]),
            SentMessage::Queued(..) => None,
        });
        jobs.filter(|job| !job.is_superseded())
    }

    /// The index of the latest round in which a follow-up has changed files.
    pub(in crate::engine) fn latest_revision(&self) -> Option<usize> {
        self.follow_ups().next()?;
        let revises = |job: StepId| {
            self[job].spec.role == StepRole::FollowUp && !self.job_files(job).is_empty()
        };
        self.rounds.iter().rposition(|round| round.all().any(revises))
    }

    /// The rounds since a follow-up or a rebase last changed the work, or else all rounds. The
    /// limits on sending work back count within these.
    pub(in crate::engine) fn rounds_since_revision(&self) -> &[Round] {
        let rebase = self.rounds.iter().rposition(|round| round.phase == RoundPhase::Rebase);
        &self.rounds[self.latest_revision().max(rebase).unwrap_or(0)..]
    }
}
