//! Redoing a step and its dependents, and returning to what that superseded.
//!
//! A rewind has three moves: the affected steps are stopped, the hub takes their changes out of
//! the folders that have no history of their own (the blackboard, and the project when in place),
//! and only then does the graph change.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{
    Change, Decision, Effect, Ending, Engine, Event, Kind, Matter, Origin, Progress, Refusal,
    Reroute, Restored, Round, Run, State, Step, StepId, Take, Text,
};
use crate::turn::{Access, Commit, Side};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rewind {
    pub step: StepId,
    pub then: Then,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Then {
    Redo {
        prompt: Option<Text>,
        to: Reroute,
    },
    /// Bring back what the latest rewind superseded.
    Return,
}

/// What a rewind took out of the run, as it was then.
#[derive(Clone, Debug, PartialEq)]
pub struct Superseded {
    pub step: StepId,
    pub steps: Vec<Step>,
    /// False once the operator has added a step that these takes know nothing of.
    pub can_return: bool,
    later_rounds: Vec<Round>,
    /// Of the last round that was kept.
    decisions: Vec<Decision>,
    carried: Vec<Change>,
}

/// What rewinding a step would do.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reach {
    /// These start over under the same ids.
    pub redone: BTreeSet<StepId>,
    /// These came out of a redone step's result, and are planned anew if they are still wanted.
    pub dropped: BTreeSet<StepId>,
    rounds_kept: usize,
}

impl Reach {
    pub fn steps(&self) -> impl Iterator<Item = StepId> {
        self.redone.union(&self.dropped).copied()
    }
}

impl Run {
    pub fn reach(&self, target: StepId) -> Reach {
        self.reach_with(target, &[])
    }

    /// A return also reaches the steps that the rewind redid, if they no longer follow its target.
    fn reach_of(&self, rewind: &Rewind) -> Reach {
        self.reach_with(rewind.step, self.returning(rewind))
    }

    /// The takes that a rewind brings back.
    fn returning(&self, rewind: &Rewind) -> &[Step] {
        match (&rewind.then, self.rewinds.last()) {
            (Then::Return, Some(latest)) => &latest.steps,
            _ => &[],
        }
    }

    fn reach_with(&self, target: StepId, returning: &[Step]) -> Reach {
        let mut dependents: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for step in self.live_steps() {
            for dependency in self.depends_on(step) {
                dependents.entry(dependency).or_default().push(step.id);
            }
        }
        let close = |affected: &mut BTreeSet<StepId>, mut todo: Vec<StepId>| {
            while let Some(id) = todo.pop() {
                if affected.insert(id) {
                    todo.extend(dependents.get(&id).into_iter().flatten());
                }
            }
        };
        let mut affected = BTreeSet::new();
        let others = returning.iter().map(|step| step.id).filter(|id| !self[*id].is_superseded());
        close(&mut affected, others.chain([target]).collect());
        let touched =
            |round: &Round| round.all().any(|job| affected.contains(&self.last_of(job).id));
        let rounds_kept = self.rounds.iter().position(touched).map_or(self.rounds.len(), |i| i + 1);
        let later: BTreeSet<_> = self.rounds[rounds_kept..].iter().flat_map(Round::all).collect();
        close(&mut affected, later.iter().copied().collect());

        let (dropped, redone) = affected.iter().partition(|id| match &self[**id].spec.origin {
            Origin::Delegated { by: source } | Origin::Continues { of: source, .. } => {
                affected.contains(source)
            }
            Origin::Conflict { .. } => **id != target,
            Origin::Round | Origin::Added => later.contains(id),
        });
        let mut reach = Reach { redone, dropped, rounds_kept };
        self.drop_unwanted_merges(&mut reach, returning);
        reach
    }

    /// A conflict needs no resolution once nothing starts from it any more.
    fn drop_unwanted_merges(&self, reach: &mut Reach, returning: &[Step]) {
        let replaced: BTreeSet<_> = returning.iter().map(|step| step.id).collect();
        let mut wanted: BTreeSet<_> = returning.iter().flat_map(|s| self.depends_on(s)).collect();
        let staying =
            |step: &&Step| !reach.dropped.contains(&step.id) && !replaced.contains(&step.id);
        let is_merge = |step: &&Step| matches!(step.spec.origin, Origin::Conflict { .. });
        let (merges, others): (Vec<_>, Vec<_>) =
            self.live_steps().filter(staying).partition(is_merge);
        wanted.extend(others.into_iter().flat_map(|step| self.depends_on(step)));
        for merge in merges.into_iter().rev() {
            if wanted.contains(&merge.id) || reach.redone.contains(&merge.id) {
                wanted.extend(self.depends_on(merge));
            } else {
                reach.dropped.insert(merge.id);
            }
        }
    }

    /// The commands, run by the steps in reach, whose effects outside the workspace would stay.
    pub fn beyond_undoing(&self, reach: &Reach) -> Vec<(StepId, &str)> {
        let commands = |id| self[id].progress.commands.iter().map(move |text| (id, text.as_str()));
        reach.steps().flat_map(commands).collect()
    }

    /// A step's superseded takes that got to do something, oldest first.
    pub fn earlier_takes(&self, id: StepId) -> Vec<&Step> {
        let steps = self.rewinds.iter().flat_map(|rewind| &rewind.steps);
        let current = self[id].this_take();
        let takes: BTreeMap<Take, &Step> = steps
            .filter(|step| step.id == id && step.this_take() != current)
            .filter(|step| !step.progress.spans.is_empty() || step.progress.output.is_some())
            .map(|step| (step.this_take(), step))
            .collect();
        takes.into_values().collect()
    }

    pub(super) fn forbid_undo(&mut self) {
        if let Some(latest) = self.rewinds.last_mut() {
            latest.can_return = false;
        }
    }

    pub(super) fn on_rewound(&mut self, tip: Option<Commit>) -> Option<()> {
        let rewind = self.rewinding.take()?;
        let reach = self.reach_of(&rewind);
        reach.steps().all(|id| !self[id].is_running()).then_some(())?;
        let Rewind { step: target, then } = rewind;
        let later_rounds = self.rounds.split_off(reach.rounds_kept);
        let decisions = self.rounds.last_mut().map(|round| std::mem::take(&mut round.decisions));
        let superseded = Superseded {
            step: target,
            steps: reach.steps().map(|id| self[id].clone()).collect(),
            can_return: true,
            later_rounds,
            decisions: decisions.unwrap_or_default(),
            carried: self.carried.clone(),
        };
        self.rounds.last_mut().into_iter().for_each(|round| round.approval = None);
        let take = self.rewinds.len() + 1;
        for id in reach.steps() {
            let step = &mut self.steps[id.index()];
            if reach.redone.contains(&id) {
                step.start_over(take);
            } else {
                step.state = State::Ended(Ending::Superseded);
                if let Kind::Operator { change } = &step.spec.kind {
                    self.carried.push(change.clone());
                }
            }
            self.approved.remove(&id);
        }
        match then {
            Then::Redo { prompt, to } => {
                let step = self.step_mut(target)?;
                step.change_route(to);
                if let Some(prompt) = prompt {
                    step.edit_prompt(prompt);
                }
            }
            Then::Return => {
                let earlier = self.rewinds.last()?.clone();
                for step in earlier.steps {
                    let index = step.id.index();
                    self.steps[index] = Step { asks: Vec::new(), ..step };
                }
                if let Some(round) = self.rounds.last_mut() {
                    round.decisions = earlier.decisions;
                }
                self.rounds.extend(earlier.later_rounds);
                self.carried = earlier.carried;
            }
        }
        self.rewinds.push(superseded);
        self.tip = tip.or(self.tip.take());
        self.paused_at = None;
        self.relink();
        Some(())
    }
}

impl Step {
    /// Keeps what the step is for and who runs it, and forgets the rest.
    fn start_over(&mut self, take: usize) {
        let untouched = self.is_pending() && self.progress == Progress::default();
        if !untouched {
            let reroute = std::mem::take(&mut self.reroute);
            *self = Self { reroute, ..Self::new(self.id, take, self.spec.clone()) };
        }
        self.take = take;
    }
}

impl Engine {
    pub(super) fn rewind(
        &mut self,
        id: StepId,
        prompt: Option<String>,
        to: Reroute,
    ) -> Result<(), Refusal> {
        let step = self.live_step(id)?;
        if step.is_pending() && step.progress.spans.is_empty() {
            return Err(Refusal(format!(
                "step {id} hasn't started, so there is nothing to rewind"
            )));
        }
        if let Some(Ending::Blocked { by }) = step.ending() {
            let cause = self.run.last_of(*by).id;
            return Err(Refusal(format!("step {id} is blocked by step {cause}; rewind that one")));
        }
        if prompt.is_some() || to != Reroute::default() {
            self.agent_step(id)?;
            self.check_reroute(&to)?;
        }
        let prompt = prompt.map(|prompt| self.text(prompt));
        self.begin_rewind(Rewind { step: id, then: Then::Redo { prompt, to } });
        Ok(())
    }

    pub(super) fn undo_rewind(&mut self) -> Result<(), Refusal> {
        match self.run.rewinds.last() {
            None => Err(Refusal("nothing has been rewound in this run".to_owned())),
            Some(latest) if !latest.can_return => Err(Refusal(
                "steps have been added since the rewind; rewind the step again instead".to_owned(),
            )),
            Some(latest) => {
                self.begin_rewind(Rewind { step: latest.step, then: Then::Return });
                Ok(())
            }
        }
    }

    fn begin_rewind(&mut self, rewind: Rewind) {
        let reach = self.run.reach_of(&rewind);
        self.emit(Event::RewindBegan { rewind });
        let running: Vec<_> = reach.steps().filter(|id| self.run[*id].is_running()).collect();
        for step in running {
            self.effect(Effect::Cancel { step });
        }
    }

    /// Has the folders restored once nothing that is in the way still runs.
    pub(super) fn proceed_with_rewind(&mut self) {
        let Some(rewind) = &self.run.rewinding else { return };
        let clash = self.run.inbox().any(|ask| matches!(ask.matter, Matter::Clash { .. }));
        let reach = self.run.reach_of(rewind);
        let in_the_way = |id: &StepId| {
            let writes_here =
                self.run.ground.is_in_place() && self.run.access(&self.run[*id]) == Access::Write;
            writes_here || reach.redone.contains(id) || reach.dropped.contains(id)
        };
        if !self.restoring && !clash && !self.run.running.iter().any(in_the_way) {
            self.restore(None);
        }
    }

    pub(super) fn restore(&mut self, side: Option<Side>) {
        let Some(rewind) = &self.run.rewinding else { return };
        let (reach, returning) = (self.run.reach_of(rewind), self.run.returning(rewind));
        let to_take_back = |changes: fn(&Step) -> &[Change]| {
            let mut back = in_order(reach.steps().map(|id| &self.run[id]), changes);
            back.reverse();
            back.extend(in_order(returning.iter(), changes).iter().map(Change::reversed));
            back
        };
        let in_place = self.run.ground.is_in_place();
        let files = if in_place { to_take_back(|step| &step.progress.changes) } else { Vec::new() };
        let board = to_take_back(|step| &step.progress.board_changes);
        self.restoring = true;
        self.effect(Effect::Restore { files, board, side });
    }

    pub(super) fn on_restored(&mut self, restored: Restored) {
        self.restoring = false;
        let Some(rewind) = self.run.rewinding.clone() else { return };
        match restored {
            Restored::Clash { files } => self.open_ask(Some(rewind.step), Matter::Clash { files }),
            Restored::Failed { cause } => {
                self.emit(Event::RewindAbandoned { cause: format!("the rewind failed: {cause}") });
            }
            Restored::Done { tip } => self.complete_rewind(&rewind, tip),
        }
    }

    fn complete_rewind(&mut self, rewind: &Rewind, tip: Option<Commit>) {
        let reach = self.run.reach_of(rewind);
        // An approval is asked for again when its round has ended again.
        let stale = reach.steps().flat_map(|id| self.run[id].asks.clone());
        let stale: BTreeSet<_> = stale.chain(self.run.approval_ask()).collect();
        let owed = self.run.returning(rewind).iter().flat_map(|step| &step.asks);
        let owed = owed.filter_map(|ask| self.run.ask(*ask));
        let owed: Vec<_> = owed.filter(|ask| !ask.matter.holds_round()).cloned().collect();
        // Withdrawn afterwards, so that the superseded takes remember what they were waiting on.
        self.emit(Event::Rewound { tip });
        stale.into_iter().for_each(|ask| self.emit(Event::AskWithdrawn { ask }));
        owed.into_iter().for_each(|ask| self.open_ask(ask.step, ask.matter));
        if let Then::Redo { .. } = rewind.then {
            self.close_breaker(rewind.step);
            self.emit(Event::StepReleased { step: rewind.step });
            reach.redone.iter().for_each(|step| self.ask_if_unanswered(*step));
        }
        self.woken.extend(self.run.live_steps().filter(|s| s.is_pending()).map(|s| s.id));
        self.unfinish();
    }
}

/// The steps' changes, in the order in which the steps ended.
fn in_order<'a>(
    steps: impl Iterator<Item = &'a Step>,
    changes: fn(&Step) -> &[Change],
) -> Vec<Change> {
    let mut steps: Vec<_> = steps.collect();
    steps.sort_by_key(|step| step.progress.spans.last().map(|(start, end)| (*end, *start)));
    steps.into_iter().flat_map(changes).cloned().collect()
}
