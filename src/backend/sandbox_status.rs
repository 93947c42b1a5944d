//! Describes how well commands are sandboxed on this system. docs/reference/security.md has the details.

use std::collections::BTreeSet;

pub use super::program::isolation::of_program;
use crate::config::Config;
use crate::sandbox::{Mechanism, Protection};

pub(super) const UNRESTRICTED: &str = "so a command that is allowed can do whatever you can";

const IN_PLACE: &str = "in place, a command can write all of the project, also .git and the config, \
    so commands ask; in a worktree they don't";

/// A description of the sandbox: `Ok` if it keeps commands from the operator's files and keys, and
/// otherwise `Err` with what is missing.
pub type SandboxStatus = Result<String, String>;

/// The status for the built-in Bash tool, and for the commands in the config and in teams.
pub fn of_commands(config: &Config) -> SandboxStatus {
    if !config.sandbox.enabled {
        return Err(format!("the sandbox is turned off, {UNRESTRICTED}, and commands ask"));
    }
    let remedy = Protection::REMEDY;
    let asking = if config.sandbox.auto_allow {
        ", so commands in a worktree run without asking"
    } else {
        ". Commands still ask, because `sandbox.auto_allow` is off"
    };
    match Protection::detect() {
        Protection::Full(mechanism) => Ok(format!(
            "sealed by {mechanism}. In a trial, a command couldn't write outside its workspace, \
             read a hidden file or connect past the proxy{asking}"
        )),
        Protection::FilesOnly { mechanism, cause } => Err(format!(
            "the sandbox isn't sealed ({cause}). {mechanism} guards your files, but the network is \
             open, so commands ask. To seal it, {remedy}"
        )),
        Protection::None { cause } => Err(format!(
            "there is no sandbox ({cause}), {UNRESTRICTED}, and commands ask. To get one, {remedy}"
        )),
    }
}

/// The description in a status, whether it is good or bad.
pub fn description(status: &SandboxStatus) -> &str {
    match status {
        Ok(text) | Err(text) => text,
    }
}

/// A paragraph about the sandbox of the commands that harness-tui runs itself.
pub fn describe_commands(config: &Config) -> String {
    let ours = of_commands(config);
    let but = if ours.is_ok() { format!("\n  But {IN_PLACE}.") } else { String::new() };
    let whose = "the built-in agent, the check, the set-up and a team's commands";
    format!("For {whose}:\n  Sandbox: {}.{but}", description(&ours))
}

/// The text of [`describe_commands`], followed by a paragraph for each agent program.
pub fn describe(config: &Config) -> String {
    let programs = config.backends.iter().filter_map(|(name, backend)| {
        Some(format!("\n\nOn {name}:\n  Sandbox: {}.", description(&of_program(backend, config)?)))
    });
    describe_commands(config) + &programs.collect::<String>()
}

/// The gaps in the sandbox to warn of when a run on these backends starts.
pub fn gaps(config: &Config, backends: &BTreeSet<String>, in_place: bool) -> Vec<String> {
    let of_backend = |name: &String| {
        let gap = of_program(config.backends.get(name)?, config)?.err()?;
        Some(format!("on {name}, {gap}"))
    };
    let ours = of_commands(config).err().or(in_place.then(|| IN_PLACE.to_owned()));
    ours.into_iter().chain(backends.iter().filter_map(of_backend)).collect()
}

/// Fails if the agents of this backend can run commands that our sandbox doesn't confine, so that
/// an evaluation couldn't keep the answer from them.
pub fn ensure_sealable(name: &str, config: &Config) -> Result<(), String> {
    match config.backends.get(name).and_then(|backend| of_program(backend, config)) {
        Some(Err(_)) => Err(format!(
            "attempts on the backend `{name}` can't be kept from reading the answer, because its \
             commands run outside the sandbox; choose another with --backend"
        )),
        Some(Ok(_)) | None => Ok(()),
    }
}

/// Fails unless this system has the sandbox that sealed attempts need.
pub fn ensure_full_sandbox(config: &Config) -> Result<(), String> {
    let remedy = Protection::REMEDY;
    let why = match Protection::detect() {
        _ if !config.sandbox.enabled => {
            "the sandbox is turned off. Remove `sandbox.enabled = false` from the config".to_owned()
        }
        Protection::Full(Mechanism::Namespaces) => return Ok(()),
        Protection::Full(mechanism) => {
            format!("that takes Linux namespaces, and this system has {mechanism}. Run it on Linux")
        }
        Protection::FilesOnly { cause, .. } | Protection::None { cause } => {
            format!("the full sandbox doesn't work here ({cause}). To get it, {remedy}")
        }
    };
    Err(format!("attempts can't be kept from reading the answer, because {why}"))
}
