//! Why a command can't be carried out, and the checks that several commands share.

use serde::{Deserialize, Serialize};

use super::{Engine, Ground, Kind, Reroute, Settings, Step, StepId};
use crate::text::nearest;
use crate::turn::Access;

/// Why a command changed nothing, and what to try.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

impl Engine {
    pub(super) fn live_step(&self, id: StepId) -> Result<&Step, Refusal> {
        match self.run.step(id) {
            None => {
                refuse(format!("this run has no step {id}; its last is {}", self.run.steps.len()))
            }
            Some(step) if step.is_superseded() => refuse(format!("a rewind superseded step {id}")),
            Some(step) => Ok(step),
        }
    }

    pub(super) fn pending_step(&self, id: StepId) -> Result<&Step, Refusal> {
        match self.live_step(id)? {
            step if step.is_pending() => Ok(step),
            step => {
                refuse(format!("step {id} is {}; rewind it to do it differently", step.status()))
            }
        }
    }

    pub(super) fn agent_step(&self, id: StepId) -> Result<&Step, Refusal> {
        match self.live_step(id)? {
            step if matches!(step.spec.kind, Kind::Agent { .. }) => Ok(step),
            step => refuse(format!("step {id} is a {} step, not an agent's", step.name())),
        }
    }

    pub(super) fn check_agent(&self, name: &str) -> Result<(), Refusal> {
        match self.run.roles.get(name) {
            None => unknown("agent", name, self.run.roles.keys()),
            Some(role) if role.access != Access::None && self.run.ground == Ground::None => {
                refuse(format!("{name} uses tools, and this run took no snapshot of the project"))
            }
            Some(_) => Ok(()),
        }
    }

    pub(super) fn check_reroute(&self, to: &Reroute) -> Result<(), Refusal> {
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
    pub(super) fn check_ground(&self, backend: &str, settings: &Settings) -> Result<(), Refusal> {
        let program = settings.backends.get(backend).is_some_and(|traits| traits.program);
        if program && self.run.ground == Ground::None {
            return refuse(format!(
                "{backend} starts a program, and this run took no snapshot of the project; \
                 start a new run on it"
            ));
        }
        Ok(())
    }
}

pub(super) fn refuse<T>(cause: impl Into<String>) -> Result<T, Refusal> {
    Err(Refusal(cause.into()))
}

pub(super) fn filled(text: String) -> Result<String, Refusal> {
    if text.trim().is_empty() { refuse("the text is empty") } else { Ok(text) }
}

fn unknown<'a>(
    what: &str,
    name: &str,
    known: impl Iterator<Item = &'a String>,
) -> Result<(), Refusal> {
    match nearest(name, known.map(String::as_str)) {
        Some(meant) => refuse(format!("there is no {what} `{name}`; did you mean `{meant}`?")),
        None => refuse(format!("there is no {what} `{name}`")),
    }
}
