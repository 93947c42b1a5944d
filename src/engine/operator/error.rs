//! Why a command can't be carried out, and the checks that several commands share.

use serde::{Deserialize, Serialize};

use crate::engine::{Engine, Reroute, RunSettings, Step, StepId, StepKind, WorkspaceMode};
use crate::text::nearest;
use crate::turn::Access;

/// Why a command changed nothing, and what to try.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{0}")]
pub struct CommandError(pub String);

impl Engine {
    pub(in crate::engine) fn live_step(&self, id: StepId) -> Result<&Step, CommandError> {
        match self.run.step(id) {
            None => {
                refuse(format!("this run has no step {id}; its last is {}", self.run.steps.len()))
            }
            Some(step) if step.is_superseded() => refuse(format!("a rewind superseded step {id}")),
            Some(step) => Ok(step),
        }
    }

    pub(in crate::engine) fn pending_step(&self, id: StepId) -> Result<&Step, CommandError> {
        match self.live_step(id)? {
            step if step.is_pending() => Ok(step),
            step => {
                refuse(format!("step {id} is {}; rewind it to do it differently", step.status()))
            }
        }
    }

    pub(in crate::engine) fn agent_step(&self, id: StepId) -> Result<&Step, CommandError> {
        match self.live_step(id)? {
            step if matches!(step.spec.kind, StepKind::Agent { .. }) => Ok(step),
            step => refuse(format!("step {id} is a {} step, not an agent's", step.name())),
        }
    }

    pub(in crate::engine) fn check_agent(&self, name: &str) -> Result<(), CommandError> {
        match self.run.agents.get(name) {
            None => unknown("agent", name, self.run.agents.keys()),
            Some(role)
                if role.access != Access::None && self.run.workspace == WorkspaceMode::None =>
            {
                refuse(format!("{name} uses tools, and this run took no snapshot of the project"))
            }
            Some(_) => Ok(()),
        }
    }

    pub(in crate::engine) fn check_reroute(&self, to: &Reroute) -> Result<(), CommandError> {
        let backends = &self.run.settings.backends;
        if let Some(backend) = to.backend.as_ref().filter(|name| !backends.contains_key(*name)) {
            return unknown("backend", backend, backends.keys());
        }
        if let Some(backend) = &to.backend {
            self.check_ground(backend, &self.run.settings)?;
        }
        to.agent.as_deref().map_or(Ok(()), |agent| self.check_agent(agent))
    }

    /// Without a snapshot, a program would work in the project folder itself, unrecorded.
    pub(in crate::engine) fn check_ground(
        &self,
        backend: &str,
        settings: &RunSettings,
    ) -> Result<(), CommandError> {
        let program = settings.backends.get(backend).is_some_and(|traits| traits.is_program);
        if program && self.run.workspace == WorkspaceMode::None {
            return refuse(format!(
                "{backend} starts a program, and this run took no snapshot of the project; \
                 start a new run on it"
            ));
        }
        Ok(())
    }
}

pub(in crate::engine) fn refuse<T>(cause: impl Into<String>) -> Result<T, CommandError> {
    Err(CommandError(cause.into()))
}

pub(in crate::engine) fn filled(text: String) -> Result<String, CommandError> {
    if text.trim().is_empty() { refuse("the text is empty") } else { Ok(text) }
}

fn unknown<'a>(
    what: &str,
    name: &str,
    known: impl Iterator<Item = &'a String>,
) -> Result<(), CommandError> {
    match nearest(name, known.map(String::as_str)) {
        Some(meant) => refuse(format!("there is no {what} `{name}`; did you mean `{meant}`?")),
        None => refuse(format!("there is no {what} `{name}`")),
    }
}
