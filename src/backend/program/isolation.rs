//! What holds the commands of each agent program, in words.

use crate::backend::confinement::{self, SandboxStatus, UNBOUND};
use crate::config::{BackendConfig, BackendKind, Config};
use crate::sandbox::Protection;

/// Whether we know how to make this program leave its commands to our Bash tool.
pub(super) fn can_use_our_sandbox(backend: &BackendConfig) -> bool {
    matches!(backend.kind, BackendKind::Claude | BackendKind::Codex) || backend.profile.is_some()
}

/// Whether our sandbox enforces anything on this system. If not, a program's own is the better one.
pub(super) fn has_mechanism() -> bool {
    Protection::here().mechanism().is_some()
}

/// Of the commands that a program's model runs. `None` for a backend that is no program.
pub fn of_program(backend: &BackendConfig, config: &Config) -> Option<SandboxStatus> {
    backend.kind.is_program().then(|| {
        if !can_use_our_sandbox(backend) {
            return Err(format!("its commands run outside the sandbox and ask first, {UNBOUND}"));
        }
        const IN_OURS: &str = "its commands run in the same sandbox as the built-in agent's";
        if confinement::of_commands(config).is_ok() {
            Ok(IN_OURS.to_owned())
        } else if config.sandbox.enabled && has_mechanism() {
            Err(format!("{IN_OURS}, which isn't sealed, so they ask"))
        } else if backend.kind == BackendKind::Codex {
            Err("commands ask; its own sandbox limits writes, but hides no key, and it may rerun an \
                 allowed command outside"
                .to_owned())
        } else {
            Err(format!("commands ask, and we give them no sandbox, {UNBOUND}"))
        }
    })
}
