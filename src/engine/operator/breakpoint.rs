//! Where the operator wants a run to pause.

use std::fmt;

use globset::Glob;
use serde::{Deserialize, Serialize};

use crate::engine::StepOperation;
use crate::engine::{CommandError, Engine, Event, Step, StepId};

/// A condition on which a run pauses, by switching to step mode.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Breakpoint {
    Step(StepId),
    Agent(String),
    /// Before a step at this depth or deeper.
    Depth(usize),
    /// After each new plan.
    Plan,
    /// Once, when the run has cost this many dollars.
    Cost(f64),
    /// After any failed attempt.
    Failure,
    /// After a step that changed this file, a file in this folder, or one that matches this glob.
    Path(String),
}

impl fmt::Display for Breakpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Step(step) => write!(f, "step {step}"),
            Self::Agent(agent) => write!(f, "agent {agent}"),
            Self::Depth(depth) => write!(f, "depth {depth}"),
            Self::Plan => write!(f, "each new plan"),
            Self::Cost(usd) => write!(f, "cost ${usd}"),
            Self::Failure => write!(f, "any failure"),
            Self::Path(path) => write!(f, "changes to {path}"),
        }
    }
}

impl Engine {
    pub(in crate::engine) fn set_breakpoint(
        &mut self,
        breakpoint: Breakpoint,
    ) -> Result<(), CommandError> {
        match &breakpoint {
            Breakpoint::Step(step) => self.run.check_operation(*step, StepOperation::Dispatch)?,
            Breakpoint::Agent(agent) => self.run.check_agent(agent)?,
            Breakpoint::Cost(usd) if !(usd.is_finite() && *usd > 0.0) => {
                return Err(CommandError::BadCostBreakpoint);
            }
            Breakpoint::Path(path) if path.trim().is_empty() => {
                return Err(CommandError::BadFileBreakpoint);
            }
            Breakpoint::Depth(_)
            | Breakpoint::Plan
            | Breakpoint::Cost(_)
            | Breakpoint::Failure
            | Breakpoint::Path(_) => {}
        }
        if !self.run.stepping.breakpoints().contains(&breakpoint) {
            self.emit(Event::BreakpointSet { breakpoint });
        }
        Ok(())
    }

    /// Pauses at the first breakpoint for which `applies` is true, and returns whether there was
    /// one.
    pub(in crate::engine) fn check_breakpoints(
        &mut self,
        step: StepId,
        applies: impl Fn(&Breakpoint, &Step) -> bool,
    ) -> bool {
        if self.run.is_headless() {
            return false;
        }
        let mut breakpoints = self.run.stepping.breakpoints().iter();
        let Some(breakpoint) =
            breakpoints.find(|breakpoint| applies(breakpoint, &self.run[step])).cloned()
        else {
            return false;
        };
        if let Breakpoint::Cost(_) = breakpoint {
            self.emit(Event::BreakpointCleared { breakpoint: breakpoint.clone() });
        }
        self.emit(Event::BreakpointHit { breakpoint, step });
        true
    }
}

pub(in crate::engine) fn stops_before(breakpoint: &Breakpoint, step: &Step) -> bool {
    let applies = match breakpoint {
        Breakpoint::Step(id) => step.id == *id,
        Breakpoint::Agent(agent) => step.agent() == Some(agent),
        Breakpoint::Depth(depth) => step.spec.depth >= *depth,
        Breakpoint::Plan | Breakpoint::Cost(_) | Breakpoint::Failure | Breakpoint::Path(_) => false,
    };
    applies && !step.released && !step.hit_breakpoint
}

pub(in crate::engine) fn stops_after(breakpoint: &Breakpoint, step: &Step) -> bool {
    match breakpoint {
        Breakpoint::Failure => step.spec.kind.is_command() && !step.is_completed(),
        Breakpoint::Path(path) => {
            let path = path.trim_start_matches("./");
            let glob = Glob::new(path).map(|glob| glob.compile_matcher());
            step.files().into_iter().any(|file| {
                std::path::Path::new(file).starts_with(path)
                    || glob.as_ref().is_ok_and(|glob| glob.is_match(file))
            })
        }
        Breakpoint::Step(_)
        | Breakpoint::Agent(_)
        | Breakpoint::Depth(_)
        | Breakpoint::Plan
        | Breakpoint::Cost(_) => false,
    }
}
