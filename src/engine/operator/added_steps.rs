//! The steps that the operator adds to a run: for an agent, or of edits made by hand.

use crate::engine::operator::preconditions::non_blank;
use crate::engine::{
    Change, CommandError, Engine, Event, StepId, StepKind, StepOrigin, StepRole, StepSpec,
    WorkspaceMode,
};

impl Engine {
    pub(in crate::engine) fn add_step(
        &mut self,
        agent: String,
        prompt: String,
        after: Option<StepId>,
    ) -> Result<(), CommandError> {
        self.run.check_agent(&agent)?;
        let after = after.map(|step| self.run.live_step(step)).transpose()?;
        let stage = after.or(self.run.steps.last()).map_or(0, |step| step.spec.stage);
        let open_plan = |requester: StepId| {
            let receiver = self.run.results_receiver(requester)?;
            let history = &receiver.history;
            let untouched = history.changes.is_empty() && history.exchanges.is_empty();
            (receiver.is_pending() && untouched).then_some((requester, receiver.id))
        };
        let (plan, after) = match after {
            Some(step) if open_plan(step.id).is_some() => (open_plan(step.id), Vec::new()),
            Some(step) => (self.run[step.job].requester().and_then(open_plan), vec![step.job]),
            None => (None, self.finished_work()),
        };
        let (origin, depth) = match plan {
            Some((by, _)) => (StepOrigin::Delegated { by }, self.run[by].spec.depth + 1),
            None => (StepOrigin::Added, 0),
        };
        let kind = StepKind::Agent { agent, prompt: Some(self.store_text(non_blank(prompt)?)) };
        let step = self.plan_step(StepSpec {
            kind,
            origin,
            role: StepRole::Work,
            stage,
            depth,
            after,
            resumes: None,
        });
        match plan {
            Some((_, waiter)) => self.emit(Event::StepJoined { step, waiter }),
            None => self.emit(Event::StepReleased { step }),
        }
        self.woken.push(step);
        self.mark_resumable();
        Ok(())
    }

    pub(in crate::engine) fn adopt(&mut self, change: Change) -> Result<(), CommandError> {
        if !matches!(self.run.workspace, WorkspaceMode::Worktrees { .. }) {
            return Err(CommandError::NoWorktrees);
        }
        self.plan_edits(change);
        self.mark_resumable();
        Ok(())
    }

    pub(in crate::engine) fn plan_edits(&mut self, change: Change) {
        let kind = StepKind::Operator { change };
        let after = self.finished_work();
        let step = self.plan_step(StepSpec {
            kind,
            origin: StepOrigin::Added,
            role: StepRole::Work,
            stage: 0,
            depth: 0,
            after,
            resumes: None,
        });
        self.emit(Event::StepReleased { step });
    }

    /// The current round's jobs that have ended, and the round before it unless they all have.
    fn finished_work(&self) -> Vec<StepId> {
        let rounds = self.run.rounds.iter().rev().take(if self.run.unfinished_jobs.is_empty() {
            1
        } else {
            2
        });
        let jobs = rounds.rev().flat_map(|round| round.all());
        jobs.filter(|job| self.run.job_result(*job).is_some()).collect()
    }
}
