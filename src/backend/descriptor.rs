//! The descriptor of a kind of backend: all that the rest of the program needs to know about it.

use std::sync::Arc;

use super::{Backend, DESCRIPTORS, SessionRequest};
use crate::config::{BackendConfig, BackendKind, Config, KindRegistry, RegisteredKinds};
use crate::environment::Lookup;
use crate::turn::Failure;

/// Describes one kind of backend. Each is listed in [`DESCRIPTORS`].
pub(super) struct Descriptor {
    /// Its name, defaults, config keys, billing, capabilities and caveats.
    pub kind: BackendKind,
    pub commands: CommandIsolation,
    /// `None` if the backend has no interface of its own in which the operator can work.
    pub open_session: Option<OpenSession>,
    /// The constructor. It must be quick and must not use the network: [`Backend::check`] is what
    /// finds out whether the backend is ready.
    pub open: fn(&OpenRequest<'_>) -> Result<Arc<dyn Backend>, Failure>,
}

/// Implements [`super::open_session`] for one kind of backend.
type OpenSession = fn(&OpenRequest<'_>, &SessionRequest<'_>) -> Result<Option<String>, Failure>;

/// Where the shell commands of a backend's agents run.
#[derive(Clone, Copy)]
pub(super) enum CommandIsolation {
    /// The backend uses the built-in tools, and so our sandbox.
    BuiltInTools,
    /// Its program can be made to hand each command to our Bash tool.
    HandedToUs {
        /// What limits its commands if our sandbox is off or missing, as a clause for `doctor`.
        /// `None` if nothing does.
        own_sandbox: Option<&'static str>,
    },
    /// Its program runs commands itself, outside our sandbox.
    Unsandboxed,
}

/// What a backend's constructor is given.
pub(super) struct OpenRequest<'a> {
    /// The backend's name in the config.
    pub name: &'a str,
    pub backend: &'a BackendConfig,
    pub config: &'a Config,
    pub env: Lookup<'a>,
}

impl Descriptor {
    pub fn of(kind: &BackendKind) -> &'static Self {
        let found = DESCRIPTORS.iter().find(|descriptor| descriptor.kind == *kind);
        found.expect("the config takes its kinds from the descriptors")
    }
}

impl OpenRequest<'_> {
    /// The failure for a required key that the backend's table doesn't have.
    pub fn missing_key(&self, key: &str) -> Failure {
        Failure::Setup(format!("[backends.{}] needs `{key}`; add it there", self.name))
    }
}

impl RegisteredKinds for KindRegistry {
    fn all() -> impl Iterator<Item = &'static BackendKind> {
        DESCRIPTORS.iter().map(|descriptor| &descriptor.kind)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_descriptor_has_an_id_of_its_own_and_agrees_with_itself() {
        for Descriptor { kind, commands, .. } in DESCRIPTORS {
            assert_eq!(KindRegistry::all().filter(|other| *other == kind).count(), 1, "{kind:?}");
            assert!(BackendKind::by_id(kind.config_name()).is_some(), "{kind:?}");
            let uses_built_in_tools = matches!(commands, CommandIsolation::BuiltInTools);
            assert_eq!(kind.is_program(), !uses_built_in_tools, "{kind:?}");
            assert_eq!(kind.is_program(), kind.keys.contains(&"command"), "{kind:?}");
        }
    }
}
