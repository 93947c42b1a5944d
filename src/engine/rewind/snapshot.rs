//! The part of the fold that takes steps out of a run, keeps them, and brings them back.

use std::collections::BTreeMap;

use crate::engine::patterns::consensus_loop::Decision;
use crate::engine::{
    Change, Rewind, RewindKind, Round, Run, Step, StepHistory, StepId, StepKind, StepOrigin,
    StepResult, StepState, Take,
};
use crate::turn::Commit;

/// What a rewind took out of the run, as it was then.
#[derive(Clone, Debug, PartialEq)]
pub struct RewindSnapshot {
    pub step: StepId,
    pub steps: Vec<Step>,
    /// Whether the rewind can be undone. It can't once the operator has added a step that these
    /// takes don't account for.
    pub can_return: bool,
    later_rounds: Vec<Round>,
    /// The jobs of the last round that the rewind kept, including those that it dropped.
    round_jobs: Vec<StepId>,
    /// The consensus decisions of the last round that the rewind kept.
    decisions: Vec<Decision>,
    edits_to_reapply: Vec<Change>,
}

/// A run's rewinds: the one that is under way, and what each earlier one superseded.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RewindLog {
    in_progress: Option<Rewind>,
    finished: Vec<RewindSnapshot>,
    /// The operator's edits that a rewind removed. They are applied again before the run ends.
    edits_to_reapply: Vec<Change>,
}

impl RewindLog {
    pub fn in_progress(&self) -> Option<&Rewind> {
        self.in_progress.as_ref()
    }

    /// How many rewinds have finished.
    pub fn count(&self) -> usize {
        self.finished.len()
    }

    /// What the last rewind that finished has superseded.
    pub fn latest(&self) -> Option<&RewindSnapshot> {
        self.finished.last()
    }

    /// The takes that any rewind has removed from the run, oldest first.
    pub fn superseded_takes(&self) -> impl Iterator<Item = &Step> {
        self.finished.iter().flat_map(|rewind| &rewind.steps)
    }

    pub(in crate::engine) fn next_edit_to_reapply(&self) -> Option<&Change> {
        self.edits_to_reapply.first()
    }

    pub(in crate::engine) fn mark_reapplied(&mut self, change: &Change) {
        self.edits_to_reapply.retain(|other| other != change);
    }

    pub(in crate::engine) fn begin(&mut self, rewind: Rewind) {
        self.in_progress = Some(rewind);
    }

    pub(in crate::engine) fn abandon(&mut self) {
        self.in_progress = None;
    }

    pub(in crate::engine) fn forbid_undo(&mut self) {
        if let Some(latest) = self.finished.last_mut() {
            latest.can_return = false;
        }
    }
}

impl Run {
    /// A step's superseded takes that got to do something, oldest first.
    pub fn earlier_takes(&self, id: StepId) -> Vec<&Step> {
        let steps = self.rewinds.superseded_takes();
        let current = self[id].this_take();
        let takes: BTreeMap<Take, &Step> = steps
            .filter(|step| step.id == id && step.this_take() != current)
            .filter(|step| !step.history.spans.is_empty() || step.history.output.is_some())
            .map(|step| (step.this_take(), step))
            .collect();
        takes.into_values().collect()
    }

    /// The jobs that have been triggered since the latest rewind. If that rewind is undone, they
    /// make room for the jobs that return.
    pub(super) fn triggered_since_rewind(&self) -> Vec<StepId> {
        let Some(before) = self.rewinds.latest().map(|it| &it.round_jobs) else {
            return Vec::new();
        };
        let triggered = self.live_steps().filter(|step| step.spec.origin == StepOrigin::Triggered);
        let is_new = |job: &StepId| Some(job) > before.first() && !before.contains(job);
        triggered.map(|step| step.id).filter(is_new).collect()
    }

    pub(in crate::engine) fn on_rewound(&mut self, tip: Option<Commit>) -> Option<()> {
        let rewind = self.rewinds.in_progress.take()?;
        let plan = self.plan_of_rewind(&rewind);
        if plan.steps().any(|id| self[id].is_running()) {
            return None;
        }
        let Rewind { step: target, kind } = rewind;
        let later_rounds = self.rounds.split_off(plan.rounds_kept);
        let decisions = self.rounds.last_mut().map(|round| std::mem::take(&mut round.decisions));
        let snapshot = RewindSnapshot {
            step: target,
            steps: plan.steps().map(|id| self[id].clone()).collect(),
            can_return: true,
            later_rounds,
            round_jobs: self.rounds.last().map(|round| round.jobs.clone()).unwrap_or_default(),
            decisions: decisions.unwrap_or_default(),
            edits_to_reapply: self.rewinds.edits_to_reapply.clone(),
        };
        if let Some(round) = self.rounds.last_mut() {
            round.approval = None;
            round.picked = None;
            round.jobs.retain(|job| !plan.dropped.contains(job));
        }
        let take_number = self.rewinds.count() + 1;
        for id in plan.steps() {
            let step = &mut self.steps[id.index()];
            if plan.redone.contains(&id) {
                step.start_over(take_number);
            } else {
                step.state = StepState::Ended(StepResult::Superseded);
                if let StepKind::Operator { change } = &step.spec.kind {
                    self.rewinds.edits_to_reapply.push(change.clone());
                }
            }
            self.stepping.remove_approval(id);
        }
        match kind {
            RewindKind::Redo { prompt, to, .. } => {
                let step = self.step_mut(target)?;
                step.change_route(to);
                if let Some(prompt) = prompt {
                    step.edit_prompt(prompt);
                }
            }
            RewindKind::Pick { parents } => {
                parents.iter().all(|parent| *parent < target).then_some(())?;
                self.step_mut(target)?.spec.after = parents;
            }
            RewindKind::Return => {
                let earlier = self.rewinds.latest()?.clone();
                for step in earlier.steps {
                    let index = step.id.index();
                    self.steps[index] = Step { asks: Vec::new(), ..step };
                }
                if let Some(round) = self.rounds.last_mut() {
                    round.decisions = earlier.decisions;
                    round.jobs = earlier.round_jobs;
                }
                self.rounds.extend(earlier.later_rounds);
                self.rewinds.edits_to_reapply = earlier.edits_to_reapply;
            }
        }
        self.rewinds.finished.push(snapshot);
        self.tip = tip.or(self.tip.take());
        self.stepping.leave_breakpoint();
        self.relink();
        self.update_base();
        Some(())
    }
}

impl Step {
    /// Keeps what the step is for and who runs it, and forgets the rest.
    fn start_over(&mut self, take: usize) {
        let untouched = self.is_pending() && self.history == StepHistory::default();
        if !untouched {
            let reroute = std::mem::take(&mut self.reroute);
            let contestant = self.contestant;
            *self = Self { reroute, contestant, ..Self::new(self.id, take, self.spec.clone()) };
        }
        self.take = take;
    }
}
