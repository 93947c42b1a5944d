//! Holds a command, and all that it starts, to the places that its work needs.
//!
//! The rules judge what a command says; this binds what it does. docs/security.md has what holds where.

#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux makes the mounts"))]
mod cover;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
mod mounts;
pub mod network;
#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Landlock reads the grants"))]
mod reach;
mod temp;
mod usual;

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock, OnceLock};

pub use self::cover::Cover;
#[cfg(target_os = "linux")]
use self::linux as system;
pub use self::reach::Outline;
use self::reach::Reach;
use self::temp::Temp;
pub use self::temp::sweep;
use crate::catalog::{Config, Places};

/// The tool under whose name a program asks to run a command outside its own sandbox.
pub const UNSANDBOXED: &str = "Unsandboxed";

/// For the Bash tool's description.
pub(crate) const NOTICE: &str = "Commands run in a sandbox, and can write only to the workspace, \
    the shared folders, package caches and $TMPDIR. Use $TMPDIR, not /tmp.";

/// After an output that looks like a denial.
pub(crate) const HINT: &str = "The sandbox may have denied this. A command can write only to its \
    workspace, the shared folders, package caches and $TMPDIR, and can't read keys or reach \
    sockets such as Docker's. The operator can add a path to `write` or `read` under [sandbox] in \
    the config, and check it with `harness-tui validate`.";

/// The last two are git's, when it can't read the key that it signs with.
const DENIALS: [&str; 7] = [
    "read-only file system",
    "permission denied",
    "eacces",
    "operation not permitted",
    "accessdenied",
    "couldn't load public key",
    "gpg failed to sign",
];

/// How far a command is trusted, which decides how much of the operator's machine it gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Privilege {
    /// Nobody has allowed the command, so it must have no effect that a rewind can't undo.
    Minimal,
    /// The command is the operator's own, or a rule or the operator has allowed it. It also gets the
    /// ports, sockets, writable paths and variables that the config opens.
    Granted,
    /// The command is the set-up, on files that the operator vouches for. It also gets the logins
    /// of package registries, and an open network.
    Logins,
}

/// The bounds of one attempt's commands. Clones share one temp folder, which goes with the last.
#[derive(Clone, Debug)]
pub struct Sandbox {
    inner: Arc<Inner>,
    /// Set if its commands see the workspace at the checkout's path too.
    cover: Option<Cover>,
}

#[derive(Debug)]
struct Inner {
    reach: Reach,
    temp: OnceLock<Temp>,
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
            Self { inner: Arc::new(Inner { reach, temp: OnceLock::new() }), cover: None }
        })
    }

    /// Has commands find their worktree at the path of the checkout, where that is possible.
    pub fn covering(self, cover: Cover) -> Self {
        Self { cover: self.can_cover(&cover).then_some(cover), ..self }
    }

    /// Whether this system can mount the worktree over the checkout, and keep what the config opens.
    pub fn can_cover(&self, cover: &Cover) -> bool {
        let reach = &self.inner.reach;
        self.holds() && cover.can_keep(reach.workspace(), reach.opened()) && mounts::is_available()
    }

    /// Why paths that the config opens for writing would stay closed, wholly or in part.
    pub fn shortfalls(places: &Places, config: &Config) -> Vec<String> {
        let sandbox = Self::new(places, config, &places.state.join("workspaces"), &[]);
        sandbox.filter(Self::holds).map(|it| it.inner.reach.shortfalls()).unwrap_or_default()
    }

    /// For a program that has a sandbox of its own.
    pub fn outline(&self) -> Outline {
        self.inner.reach.outline()
    }

    /// Whether we can enforce it on this system.
    pub(crate) fn holds(&self) -> bool {
        Strength::here().is_some()
    }

    /// Makes `command` start inside. If this system has a sandbox and that fails, it doesn't start.
    pub fn confine(&self, command: &mut Command) -> io::Result<()> {
        if !self.holds() {
            return Ok(());
        }
        let temp = self.temp()?;
        command.env("TMPDIR", temp);
        let (reach, grants) = (&self.inner.reach, self.inner.reach.grants(temp));
        // A project that was moved during the run has left nothing to cover.
        if let Some(cover) = self.cover.as_ref().filter(|cover| cover.checkout.is_dir()) {
            let line = Vec::from_iter(command.get_args().map(OsStr::to_string_lossy)).join(" ");
            // Under the cover, the user's own PATH leads to the right places again.
            let path = std::env::var("PATH").unwrap_or_default();
            if path.contains(&*cover.checkout.to_string_lossy()) {
                command.env("PATH", &path);
            }
            let mounts =
                cover.mounts(reach.workspace(), &line, &path, reach.opened(), &grants.write);
            mounts::arrange(command, &mounts)?;
        }
        system::confine(command, &grants)
    }

    pub(crate) fn temp(&self) -> io::Result<&Path> {
        if let Some(temp) = self.inner.temp.get() {
            return Ok(temp.path());
        }
        let made = Temp::new()?;
        Ok(self.inner.temp.get_or_init(|| made).path())
    }
}

/// The line that tells of a denial. The kernel doesn't say who denied what, so this goes by wording.
pub(crate) fn denial(output: &str, succeeded: bool) -> Option<&str> {
    output.lines().find(|line| match line.to_lowercase() {
        // As in `touch /x; echo done`, and not as in a search for these words.
        line if succeeded => line.ends_with(": permission denied"),
        line => DENIALS.iter().any(|words| line.contains(words)),
    })
}

/// For the operator, who may see no more of the output than this line.
pub fn remark(denial: &str) -> String {
    format!("The sandbox may have denied this ([sandbox] in the config opens a path): {denial}")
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

#[cfg(not(target_os = "linux"))]
mod mounts {
    use super::{Command, cover::Mounts, io};

    pub fn is_available() -> bool {
        false
    }

    pub fn arrange(_: &mut Command, _: &Mounts) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
