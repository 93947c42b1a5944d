//! Which steps a rewind would redo, and which it would drop.

use std::collections::{BTreeMap, BTreeSet};

use crate::engine::{Rewind, RewindKind, Round, Run, Step, StepId, StepOrigin};

/// What rewinding a step would do.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RewindPlan {
    /// The steps that start over under the same ids.
    pub redone: BTreeSet<StepId>,
    /// The steps that followed from a redone step's result. They are planned again if still needed.
    pub dropped: BTreeSet<StepId>,
    pub(in crate::engine) rounds_kept: usize,
}

impl RewindPlan {
    /// Every step that the rewind affects.
    pub fn steps(&self) -> impl Iterator<Item = StepId> {
        self.redone.union(&self.dropped).copied()
    }
}

impl Run {
    /// Works out which steps a rewind to `target` would redo or drop.
    pub fn plan_rewind(&self, target: StepId) -> RewindPlan {
        self.plan_rewind_with(target, &[])
    }

    /// The plan for a rewind of either kind. Undoing a rewind also affects the steps that it redid,
    /// even if they no longer depend on its target.
    pub(in crate::engine) fn plan_of_rewind(&self, rewind: &Rewind) -> RewindPlan {
        self.plan_rewind_with(rewind.step, self.returning_takes(rewind))
    }

    /// The takes that a rewind brings back.
    pub(in crate::engine) fn returning_takes(&self, rewind: &Rewind) -> &[Step] {
        match (&rewind.kind, self.rewinds.latest()) {
            (RewindKind::Return, Some(latest)) => &latest.steps,
            _ => &[],
        }
    }

    fn plan_rewind_with(&self, target: StepId, returning: &[Step]) -> RewindPlan {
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
        let replaced =
            if returning.is_empty() { Vec::new() } else { self.triggered_since_rewind() };
        close(&mut affected, others.chain(replaced).chain([target]).collect());
        let touched = |round: &Round| {
            !self.ran_alongside(round)
                && round.all().any(|job| affected.contains(&self.last_of(job).id))
        };
        let rounds_kept = self.rounds.iter().position(touched).map_or(self.rounds.len(), |i| i + 1);
        let later: BTreeSet<_> = self.rounds[rounds_kept..].iter().flat_map(Round::all).collect();
        close(&mut affected, later.iter().copied().collect());

        let (dropped, redone) = affected.iter().partition(|id| match &self[**id].spec.origin {
            StepOrigin::Delegated { by: source } | StepOrigin::Continues { of: source, .. } => {
                affected.contains(source)
            }
            StepOrigin::Triggered
            | StepOrigin::Conflict { .. }
            | StepOrigin::ResultsCheck { .. } => **id != target,
            StepOrigin::Round | StepOrigin::Added => later.contains(id),
        });
        let mut plan = RewindPlan { redone, dropped, rounds_kept };
        self.drop_unwanted_merges(&mut plan, returning);
        plan
    }

    /// Drops the steps that resolve a conflict or check results, if no remaining step waits for
    /// them.
    fn drop_unwanted_merges(&self, plan: &mut RewindPlan, returning: &[Step]) {
        let replaced: BTreeSet<_> = returning.iter().map(|step| step.id).collect();
        let mut wanted: BTreeSet<_> =
            returning.iter().flat_map(|step| self.depends_on(step)).collect();
        let staying =
            |step: &&Step| !plan.dropped.contains(&step.id) && !replaced.contains(&step.id);
        let is_merge = |step: &&Step| step.spec.origin.between().is_some();
        let (merges, others): (Vec<_>, Vec<_>) =
            self.live_steps().filter(staying).partition(is_merge);
        wanted.extend(others.into_iter().flat_map(|step| self.depends_on(step)));
        for merge in merges.into_iter().rev() {
            if wanted.contains(&merge.id) || plan.redone.contains(&merge.id) {
                wanted.extend(self.depends_on(merge));
            } else {
                plan.dropped.insert(merge.id);
            }
        }
    }

    /// The commands of the affected steps whose effects outside the workspace a rewind can't undo.
    pub fn irreversible_commands(&self, plan: &RewindPlan) -> Vec<(StepId, &str)> {
        let commands = |id| self[id].history.commands.iter().map(move |text| (id, text.as_str()));
        plan.steps().flat_map(commands).collect()
    }
}
