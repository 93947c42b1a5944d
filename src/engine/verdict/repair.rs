//! Sends a failing check back to the agent that is responsible for the work.

use crate::engine::patterns::{Parents, PlannedJob};
use crate::engine::{Engine, Round, RoundPhase, Run, Step, StepId, StepKind, StepRole};

impl Run {
    /// The jobs that were sent a failing check, oldest first.
    pub fn repairs(&self) -> impl DoubleEndedIterator<Item = StepId> {
        self.repairs_in(&self.rounds)
    }

    /// The repairs that count against [`Run::repairs_allowed`]: those since a follow-up last
    /// changed the work.
    pub fn recent_repairs(&self) -> impl DoubleEndedIterator<Item = StepId> {
        self.repairs_in(self.rounds_since_revision())
    }

    fn repairs_in(&self, rounds: &[Round]) -> impl DoubleEndedIterator<Item = StepId> {
        // A repair is always the first job of its round.
        let jobs = rounds.iter().filter_map(|round| round.jobs.first().copied());
        jobs.filter(|job| {
            self[*job].spec.role == StepRole::Repair && !self.has_lost_race(&self[*job])
        })
    }

    /// How many times a failing check may be sent back in this run.
    pub fn repairs_allowed(&self) -> usize {
        let retries = self.settings.check_retries;
        // A failure that predates the work may have nothing to do with the agent's task.
        if self.check_before().is_some_and(Step::has_failed) { retries.min(1) } else { retries }
    }

    /// Whether the latest repair changed nothing, which means that its agent can't or won't fix the
    /// failure.
    pub(in crate::engine) fn has_repair_given_up(&self) -> bool {
        self.recent_repairs().next_back().is_some_and(|job| self.job_files(job).is_empty())
    }

    /// Whether an agent should be given another try at making this failed check pass.
    pub(in crate::engine) fn can_send_back(&self, check: &Step) -> bool {
        !self.has_repair_given_up()
            && self.recent_repairs().count() < self.repairs_allowed()
            && self.obstacle_of(check).is_none()
    }

    /// The failed check to send back now, and the step whose conversation it goes to.
    fn repair_due(&self) -> Option<(&Step, &Step)> {
        let check = self.check_of_result().filter(|check| check.has_failed())?;
        // A consensus loop ends with a failing check only if the operator has accepted that.
        let ends_in_loop = self.latest_stage_run()?.stage.pattern.has_gate();
        if !self.can_send_back(check)
            || ends_in_loop
            || self.team.reviews
            || self.objection().is_some()
        {
            return None;
        }
        Some((check, self.responsible_for(check)?))
    }

    /// The last step of the job that is responsible for the work. Among the jobs that can change
    /// files, that is the latest whose files the failure names, or else the latest that changed any
    /// file, or else the latest.
    fn responsible_for(&self, check: &Step) -> Option<&Step> {
        let mut jobs: Vec<_> = self.rounds.iter().flat_map(Round::all).collect();
        jobs.retain(|job| self.is_part_of_result(&self[*job]));
        let changed_files = |job: &&StepId| {
            !self[**job].spec.kind.is_command() && !self.job_files(**job).is_empty()
        };
        let is_rebase = |job: &&StepId| self[**job].spec.kind.is_rebase();
        let last_change = jobs.iter().rfind(|job| changed_files(job) || is_rebase(job));
        if last_change.is_some_and(|job| matches!(self[*job].spec.kind, StepKind::Operator { .. }))
        {
            return None;
        }

        let named = check.history.check.as_ref().map_or(&[][..], |report| &report.named_files);
        let candidates = jobs.into_iter().filter_map(|job| {
            let last = self.job(job).filter(|step| !step.spec.role.is_supervisor()).last()?;
            let files = self.job_files(job);
            let is_named = named.iter().any(|file| files.contains(file.as_str()));
            // A member of a blackboard that wrote only its own files there has caused no failure.
            let is_involved = !files.is_empty() || self.policy(last).own_files.is_none();
            (is_involved && self.can_repair(last)).then_some((is_named, !files.is_empty(), last))
        });
        let chosen = candidates.max_by_key(|(is_named, wrote, last)| (*is_named, *wrote, last.job));
        chosen.map(|(_, _, last)| last)
    }

    /// Whether the step completed a job that builds, and its agent can edit files or delegate that.
    fn can_repair(&self, last: &Step) -> bool {
        self.can_change_work(last) && last.is_completed() && !self.is_set_aside(last.job)
    }
}

impl Engine {
    /// Begins a round in which an agent fixes the failing check. Returns whether one was due.
    pub(in crate::engine) fn begin_repair(&mut self) -> bool {
        let Some((check, author)) = self.run.repair_due() else { return false };
        let mut job = PlannedJob::agent(author.name(), StepRole::Repair);
        // The check comes last, because the agent is given the output of its last parent.
        let mut parents = self.run.default_parents(&job.action);
        parents.retain(|parent| *parent != check.id);
        parents.push(check.id);
        job.parents = Parents::Jobs(parents);
        job.resumes = Some(self.run.recipient(author).id);
        self.begin_round(RoundPhase::Repair, None, author.spec.stage, vec![job]);
        true
    }
}
