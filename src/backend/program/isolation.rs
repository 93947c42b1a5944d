//! Describes how well the commands of each agent program are sandboxed.

use crate::backend::descriptor::{CommandIsolation, Descriptor};
use crate::backend::sandbox_status::{self, SandboxStatus, UNRESTRICTED};
use crate::config::{BackendConfig, Config};
use crate::sandbox::Protection;

/// Whether we know how to make this program leave its commands to our Bash tool.
pub(super) fn can_use_our_sandbox(backend: &BackendConfig) -> bool {
    matches!(Descriptor::of(backend.kind).commands, CommandIsolation::HandedToUs { .. })
}

/// Whether our sandbox enforces anything on this system. If not, a program's own is the better one.
pub(super) fn has_mechanism() -> bool {
    Protection::detect().mechanism().is_some()
}

/// The status for the commands that a program's model runs. Returns `None` for a backend that isn't
/// a program.
pub fn of_program(backend: &BackendConfig, config: &Config) -> Option<SandboxStatus> {
    const IN_OURS: &str = "its commands run in the same sandbox as the built-in agent's";
    let own_sandbox = match Descriptor::of(backend.kind).commands {
        CommandIsolation::BuiltInTools => return None,
        CommandIsolation::Unsandboxed => {
            return Some(Err(format!(
                "its commands run outside the sandbox and ask first, {UNRESTRICTED}"
            )));
        }
        CommandIsolation::HandedToUs { own_sandbox } => own_sandbox,
    };
    Some(if sandbox_status::of_commands(config).is_ok() {
        Ok(IN_OURS.to_owned())
    } else if config.sandbox.enabled && has_mechanism() {
        Err(format!("{IN_OURS}, which isn't sealed, so they ask"))
    } else if let Some(own_sandbox) = own_sandbox {
        Err(format!("commands ask; {own_sandbox}"))
    } else {
        Err(format!("commands ask, and we give them no sandbox, {UNRESTRICTED}"))
    })
}
