//! Holds a command, and all that it starts, to the places that its work needs.
//!
//! The rules judge what a command says; this binds what it does. docs/security.md has what holds where.

#[cfg(target_os = "linux")]
mod linux;
#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Landlock reads the grants"))]
mod reach;
mod usual;

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt as _;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock, OnceLock};

use tempfile::TempDir;

#[cfg(target_os = "linux")]
use self::linux as system;
pub use self::reach::Outline;
use self::reach::Reach;
use crate::catalog::{Config, Places};

/// The tool under whose name a program asks to run a command outside its own sandbox.
pub const UNSANDBOXED: &str = "Unsandboxed";

/// For the Bash tool's description.
pub(super) const NOTICE: &str = "Commands run in a sandbox, and can write only to the workspace, \
    the shared folders, package caches and $TMPDIR. Use $TMPDIR, not /tmp.";

/// For the agent and the operator alike, after an output that looks like a denial.
pub const HINT: &str = "The sandbox may have denied this. A command can write only to its \
    workspace, the shared folders, package caches and $TMPDIR, and can't read keys or reach \
    sockets such as Docker's. The operator can add a path to `write` or `read` under [sandbox] in \
    the config.";

/// The bounds of one attempt's commands. Clones share one temp folder, which goes with the last.
#[derive(Clone, Debug)]
pub struct Sandbox(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    reach: Reach,
    temp: OnceLock<TempDir>,
}

/// How much this system can enforce, the least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Strength {
    /// Reading and writing, but for `truncate(2)`.
    Opens,
    Files,
    /// Also signals, and abstract sockets.
    Signals,
    /// Also sockets that have a path.
    Whole,
}

impl Sandbox {
    /// `None` if it is turned off.
    pub fn new(
        places: &Places,
        config: &Config,
        workspace: &Path,
        shared: &[PathBuf],
    ) -> Option<Self> {
        config.sandbox.enabled.then(|| {
            let reach = Reach::new(places, config, workspace, shared);
            Self(Arc::new(Inner { reach, temp: OnceLock::new() }))
        })
    }

    /// For a program that has a sandbox of its own.
    pub fn outline(&self) -> Outline {
        self.0.reach.outline()
    }

    /// Whether we can enforce it on this system.
    pub(super) fn holds(&self) -> bool {
        Strength::here().is_some()
    }

    /// Makes `command` start inside. If this system has a sandbox and that fails, it doesn't start.
    pub fn confine(&self, command: &mut Command) -> io::Result<()> {
        if !self.holds() {
            return Ok(());
        }
        let temp = self.temp()?;
        command.env("TMPDIR", temp);
        system::confine(command, &self.0.reach.grants(temp))
    }

    pub(super) fn temp(&self) -> io::Result<&Path> {
        if let Some(temp) = self.0.temp.get() {
            return Ok(temp.path());
        }
        let private = Permissions::from_mode(0o700);
        let made = tempfile::Builder::new().prefix("harness-").permissions(private).tempdir()?;
        Ok(self.0.temp.get_or_init(|| made).path())
    }
}

/// The kernel doesn't tell who denied what, so this goes by how programs word the error.
pub(super) fn looks_denied(output: &str, succeeded: bool) -> bool {
    let output = output.to_lowercase();
    if succeeded {
        // As in `touch /x; echo done`, and not as in a search for these words.
        return output.lines().any(|line| line.ends_with(": permission denied"));
    }
    ["permission denied", "eacces", "operation not permitted", "accessdenied"]
        .iter()
        .any(|words| output.contains(words))
}

impl Strength {
    /// `None` without Landlock.
    pub fn here() -> Option<Self> {
        static FOUND: LazyLock<Option<Strength>> = LazyLock::new(system::strength);
        *FOUND
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use super::{Command, Strength, io, reach::Grants};

    pub fn strength() -> Option<Strength> {
        None
    }

    pub fn confine(_: &mut Command, _: &Grants) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
