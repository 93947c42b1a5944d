//! The hosts, ports and paths that the sandbox can be told to allow.

use std::fmt;
use std::os::unix::fs::FileTypeExt as _;
use std::path::Path;

use crate::config::SandboxConfig;
use crate::sandbox::Denial;
use crate::sandbox::network::BlockedConnection;

/// One entry of a list under `[sandbox]`. A path is absolute, or starts with `~/`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SandboxGrant {
    Host(String),
    Port(u16),
    Read(String),
    Write(String),
}

impl SandboxGrant {
    /// Returns the grant that would have prevented a denial, if that can be determined.
    pub(super) fn of_denial(denial: &Denial, home: &Path) -> Option<Self> {
        match denial {
            Denial::Connection(BlockedConnection::Host { host, .. }) => {
                Some(Self::Host(host.clone()))
            }
            Denial::Connection(BlockedConnection::Port(port)) => Some(Self::Port(*port)),
            Denial::Connection(BlockedConnection::HostAllowedLate(_))
            | Denial::DirectConnection(_)
            | Denial::Protected { .. } => None,
            Denial::File(line) => {
                let is_write = |path: &Path| {
                    line.to_lowercase().contains("read-only")
                        || path.metadata().is_ok_and(|metadata| metadata.file_type().is_socket())
                };
                // A line may begin with the path of the program that printed it.
                let path = Denial::paths_in(line).last()?;
                if !is_write(path) {
                    return Self::to_read(path, home);
                }
                // For a new file its folder will do, but not one such as `~/.config`, which all programs share.
                let folder =
                    setting_for(path.parent()?, home).filter(|folder| !folder.starts_with("~/."));
                setting_for(path, home).or(folder).map(Self::Write)
            }
        }
    }

    pub(super) fn to_read(path: &Path, home: &Path) -> Option<Self> {
        setting_for(path, home).map(Self::Read)
    }

    pub(super) fn is_path(&self) -> bool {
        matches!(self, Self::Read(_) | Self::Write(_))
    }

    /// Returns the key of the grant's list under `[sandbox]`, and its entry in that list.
    pub(super) fn setting(&self) -> (&'static str, toml_edit::Value) {
        match self {
            Self::Host(host) => ("hosts", host.into()),
            Self::Port(port) => ("ports", i64::from(*port).into()),
            Self::Read(path) => ("read", path.into()),
            Self::Write(path) => ("write", path.into()),
        }
    }

    pub(super) fn is_in(&self, config: &SandboxConfig) -> bool {
        match self {
            Self::Host(host) => config.hosts.contains(host),
            Self::Port(port) => config.ports.contains(port),
            Self::Read(path) => config.read.contains(path),
            Self::Write(path) => config.write.contains(path),
        }
    }

    pub(super) fn add_to(&self, config: &mut SandboxConfig) {
        match self.clone() {
            Self::Host(host) => config.hosts.push(host),
            Self::Port(port) => config.ports.push(port),
            Self::Read(path) => config.read.push(path),
            Self::Write(path) => config.write.push(path),
        }
    }
}

/// Describes what the grant allows, in words that complete "Let commands".
impl fmt::Display for SandboxGrant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host(host) => write!(f, "reach {host}"),
            Self::Port(port) => write!(f, "connect to port {port} of this machine"),
            Self::Read(path) => write!(f, "read {path}"),
            Self::Write(path) => write!(f, "write or connect to {path}"),
        }
    }
}

/// Returns a path as the config would spell it. Returns `None` for the home folder and the folders
/// above it, and for a path that doesn't exist.
fn setting_for(path: &Path, home: &Path) -> Option<String> {
    let path = path.canonicalize().ok().filter(|path| !home.starts_with(path))?;
    Some(match path.strip_prefix(home) {
        Ok(inside) => format!("~/{}", inside.to_str()?),
        Err(_) => path.to_str()?.to_owned(),
    })
}
