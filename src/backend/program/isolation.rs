//! What holds the commands of each agent program, in words.

use crate::backend::confinement::{self, Confinement, UNBOUND};
use crate::catalog::{BackendConfig, BackendKind, Config};

/// Whether we know how to make this program leave its commands to our Bash tool.
pub(super) fn can_use_our_sandbox(backend: &BackendConfig) -> bool {
    matches!(backend.kind, BackendKind::Claude | BackendKind::Codex) || backend.profile.is_some()
}

/// Of the commands that a program's model runs. `None` for a backend that is no program.
pub fn of_program(backend: &BackendConfig, config: &Config) -> Option<Confinement> {
    backend.kind.is_program().then(|| {
        if !can_use_our_sandbox(backend) {
            return Err(format!("its commands run outside the sandbox and ask first, {UNBOUND}"));
        }
        confinement::of_commands(config)
    })
}
