//! The operator's controls over when steps start.

use std::collections::BTreeSet;

use crate::engine::{Breakpoint, Pace, StepId};

/// A run's pace and breakpoints, and the plans that the operator has approved.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stepping {
    pace: Pace,
    /// The steps of approved plans that haven't ended.
    approved: BTreeSet<StepId>,
    breakpoints: Vec<Breakpoint>,
    paused_at: Option<(Breakpoint, StepId)>,
}

impl Stepping {
    pub fn pace(&self) -> Pace {
        self.pace
    }

    pub fn breakpoints(&self) -> &[Breakpoint] {
        &self.breakpoints
    }

    /// The breakpoint at which the run is paused, and the step that hit it.
    pub fn paused_at(&self) -> Option<&(Breakpoint, StepId)> {
        self.paused_at.as_ref()
    }

    /// Whether no step starts unless the operator starts it.
    pub fn is_paused(&self) -> bool {
        self.pace == Pace::Step && self.approved.is_empty()
    }

    /// Whether the step belongs to an approved plan, and so may start at any pace.
    pub(in crate::engine) fn is_approved(&self, step: StepId) -> bool {
        self.approved.contains(&step)
    }

    /// Sets the pace. Switching to [`Pace::Step`] takes back the approval of every plan.
    pub(in crate::engine) fn set_pace(&mut self, pace: Pace) {
        self.pace = pace;
        self.paused_at = None;
        if pace == Pace::Step {
            self.approved.clear();
        }
    }

    pub(in crate::engine) fn approve(&mut self, steps: impl IntoIterator<Item = StepId>) {
        self.approved.extend(steps);
        self.paused_at = None;
    }

    pub(in crate::engine) fn remove_approval(&mut self, step: StepId) {
        self.approved.remove(&step);
    }

    pub(in crate::engine) fn add_breakpoint(&mut self, breakpoint: Breakpoint) {
        self.breakpoints.push(breakpoint);
    }

    pub(in crate::engine) fn remove_breakpoint(&mut self, breakpoint: &Breakpoint) {
        self.breakpoints.retain(|other| other != breakpoint);
    }

    pub(in crate::engine) fn pause_at(&mut self, breakpoint: Breakpoint, step: StepId) {
        self.set_pace(Pace::Step);
        self.paused_at = Some((breakpoint, step));
    }

    /// Forgets the breakpoint at which the run was paused. The pace stays as it is.
    pub(in crate::engine) fn leave_breakpoint(&mut self) {
        self.paused_at = None;
    }
}
