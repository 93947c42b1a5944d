//! What holds the commands of each agent program, in words.

use super::claude;
use crate::backend::confinement::{Confinement, UNBOUND};
use crate::catalog::{BackendKind, Config};

/// Of the commands that a program runs itself. `None` for a backend that is no program.
pub fn of_program(kind: BackendKind, config: &Config) -> Option<Confinement> {
    kind.is_program().then(|| match kind {
        BackendKind::Claude if !config.sandbox.enabled => {
            Err("its sandbox is on only if your own settings for it say so".to_owned())
        }
        BackendKind::Claude if claude::can_sandbox() => {
            Ok("its own sandbox keeps commands to their workspace, and from your keys".to_owned())
        }
        BackendKind::Claude => {
            Err(format!("its sandbox needs a working bubblewrap and socat, {UNBOUND}"))
        }
        BackendKind::Codex => Err(
            "its own sandbox limits writes, but hides no key, and it may rerun an allowed command outside"
                .to_owned(),
        ),
        _ => Err(format!("it has no sandbox, {UNBOUND}")),
    })
}
