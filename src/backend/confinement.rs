//! What holds a backend's commands on this system, in words. docs/security.md says it at length.

use std::collections::BTreeSet;

pub use super::program::isolation::of_program;
use crate::catalog::Config;
use crate::sandbox::Strength;

pub(super) const UNBOUND: &str = "so a command that is allowed can do whatever you can";

const IN_PLACE: &str = "in place, a command can write all of the project, also .git and the config";

/// `Ok` if commands are kept from the operator's files and keys, and else what is lacking.
pub type Confinement = Result<String, String>;

/// Of the built-in Bash tool, and of the commands in the config and in teams.
pub fn of_commands(config: &Config) -> Confinement {
    const HOLDS: &str = "Landlock keeps commands to their workspace, and from your keys";
    const SOCKETS: &str =
        "they can reach local sockets such as Docker's and tmux's, which lead out";
    if !config.sandbox.enabled {
        return Err(format!("the sandbox is turned off, {UNBOUND}"));
    }
    match Strength::here() {
        Some(Strength::Whole) => Ok(HOLDS.to_owned()),
        Some(Strength::Signals) => Ok(format!("{HOLDS}; before Linux 7.1 {SOCKETS}")),
        Some(Strength::Files) => {
            Ok(format!("{HOLDS}; on this kernel {SOCKETS}, and signal your processes"))
        }
        Some(Strength::Opens) => Err(format!(
            "{HOLDS}, but before Linux 6.2 they can empty any file of yours, and {SOCKETS}"
        )),
        None => Err(format!("the sandbox needs Linux 5.19 with Landlock, {UNBOUND}")),
    }
}

pub fn words((Ok(words) | Err(words)): &Confinement) -> &str {
    words
}

/// A paragraph on our own commands.
pub fn describe_commands(config: &Config) -> String {
    let ours = of_commands(config);
    let but = if ours.is_ok() { format!("\n  But {IN_PLACE}.") } else { String::new() };
    let whose = "the built-in agent, the check, the set-up and a team's commands";
    format!("For {whose}:\n  Sandbox: {}.{but}", words(&ours))
}

/// That, and a paragraph on each program.
pub fn describe(config: &Config) -> String {
    let programs = config.backends.iter().filter_map(|(name, backend)| {
        Some(format!("\n\nOn {name}:\n  Sandbox: {}.", words(&of_program(backend.kind, config)?)))
    });
    describe_commands(config) + &String::from_iter(programs)
}

/// What a run on these backends should be told of when it starts.
pub fn gaps(config: &Config, backends: &BTreeSet<String>, in_place: bool) -> Vec<String> {
    let of_backend = |name: &String| {
        let gap = of_program(config.backends.get(name)?.kind, config)?.err()?;
        Some(format!("on {name}, {gap}"))
    };
    let ours = of_commands(config).err().or(in_place.then(|| IN_PLACE.to_owned()));
    ours.into_iter().chain(backends.iter().filter_map(of_backend)).collect()
}
