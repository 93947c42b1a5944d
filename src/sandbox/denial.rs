//! Recognises what the sandbox denied a command, and words the advice for the agent and the
//! operator.

use std::fmt;
use std::path::Path;

use super::ASK_OPERATOR;
use super::network::BlockedConnection;
use super::policy::FilePolicy;
use crate::text::headline;

/// How much of a line of output a denial quotes to the operator.
const QUOTED_CHARS: usize = 300;

/// How programs report a file that they may not use. Git prints the last two when it can't read
/// the key that it signs with.
const FORBIDDEN: &[&str] = &[
    "read-only file system",
    "permission denied",
    "eacces",
    "erofs",
    "operation not permitted",
    "accessdenied",
    "couldn't load public key",
    "gpg failed to sign",
];

/// How programs report a missing file. To a command, a hidden file looks missing.
const MISSING: &[&str] =
    &["no such file", "enoent", "not found", "does not exist", "cannot connect"];

/// How programs report a protected file, or a folder above one, that they try to copy or move.
const IMMOVABLE: &[&str] = &["resource busy", "ebusy", "special file"];

/// How programs report that they have no network, if they ignore the proxy's variables.
const OFFLINE: &[&str] = &[
    "network is unreachable",
    "enetunreach",
    "eai_again",
    "temporary failure in name resolution",
    "could not resolve host",
    "unknownhostexception",
];

/// How programs report a connection that the proxy or the loopback refused.
const REFUSED: &[&str] = &["refused", "403", "forbidden", "proxy", "tunnel", "connect"];

/// An access that the sandbox denied a command, or that the command's output suggests it did.
#[derive(Clone, Debug, PartialEq)]
pub enum Denial {
    /// A denied file, with the line of output that reports it. The kernel doesn't say who denied an
    /// access, so this is a guess from the wording.
    File(String),
    /// A file or folder of the workspace that a rule protects or that may hold secrets, and the
    /// line of output that names it.
    Protected { path: String, line: String },
    /// A command ignored the proxy and found no network. This holds the line of output that says
    /// so.
    DirectConnection(String),
    /// The proxy or the command's loopback refused a connection.
    Connection(BlockedConnection),
}

impl Denial {
    /// Finds the first line of `output` that reports a file which the command may not use.
    pub(super) fn find_file(output: &str, succeeded: bool, files: &FilePolicy) -> Option<Self> {
        let names_hidden = |line: &str| Self::paths_in(line).any(|path| files.conceals(path));
        let tells_of_denial = |line: &&str| {
            let lower = line.to_lowercase();
            let endings = [": permission denied", ": read-only file system"];
            // A command that succeeded may have been a search for these words.
            let is_forbidden = if succeeded {
                endings.iter().any(|ending| lower.ends_with(ending))
            } else {
                has_any(&lower, FORBIDDEN)
            };
            is_forbidden || (has_any(&lower, MISSING) && names_hidden(line))
        };
        let mut lines = output.lines().filter(|line| !succeeded || tells_of_denial(line));
        let protected = lines.find_map(|line| Self::find_protected_file(line, files));
        protected.or_else(|| {
            output.lines().find(tells_of_denial).map(|line| Self::File(line.to_owned()))
        })
    }

    fn find_protected_file(line: &str, files: &FilePolicy) -> Option<Self> {
        let lower = line.to_lowercase();
        if files.protected.is_empty()
            || ![FORBIDDEN, MISSING, IMMOVABLE].iter().any(|phrases| has_any(&lower, phrases))
        {
            return None;
        }
        let top = files.workspace()?;
        let named = words(line).map(|word| Path::new(word.trim_start_matches("./")));
        let mut named = named.map(|path| path.strip_prefix(top).unwrap_or(path));
        let path = named.find_map(|named| {
            let is_moved = |path: &Path| has_any(&lower, IMMOVABLE) && path.starts_with(named);
            files.protected.iter().find(|path| named.starts_with(path) || is_moved(path))
        })?;
        Some(Self::Protected { path: path.display().to_string(), line: line.to_owned() })
    }

    /// The absolute paths that a line of output names.
    pub fn paths_in(line: &str) -> impl Iterator<Item = &Path> {
        words(line).map(Path::new).filter(|path| path.is_absolute())
    }

    pub(super) fn find_direct_connection(output: &str) -> Option<Self> {
        let line = output.lines().find(|line| has_any(&line.to_lowercase(), OFFLINE));
        line.map(|line| Self::DirectConnection(line.to_owned()))
    }

    /// Whether this is the likely reason why a command with this output failed. A blocked
    /// connection that the command never mentions, such as one for telemetry, is not.
    pub fn explains(&self, output: &str) -> bool {
        let is_named = match self {
            Self::File(_) | Self::Protected { .. } | Self::DirectConnection(_) => true,
            Self::Connection(
                BlockedConnection::Host { host, .. } | BlockedConnection::HostAllowedLate(host),
            ) => output.contains(host),
            Self::Connection(BlockedConnection::Port(port)) => output.contains(&port.to_string()),
        };
        is_named || has_any(&output.to_lowercase(), REFUSED)
    }

    /// Returns the advice for the agent.
    pub fn advice(&self) -> String {
        match self {
            Self::File(_) => "The sandbox may have denied this. A command can write only to its \
                workspace, the shared folders, package caches and $TMPDIR, so install tools and \
                put files there. It can't read the home folder or files that a rule protects, nor \
                reach sockets such as Docker's. The operator can add a path to `write` or `read` \
                under [sandbox] in the config."
                .to_owned(),
            Self::Protected { path, .. } => format!(
                "The sandbox may have denied this. It protects `{path}`, which a rule covers or \
                 which may hold secrets. The other files are not affected. If you need this one, use \
                 the file tools, which ask the operator unless a rule denies it."
            ),
            Self::DirectConnection(_) => "The sandbox may have denied this. A command reaches \
                other hosts only through the HTTP proxy in $HTTPS_PROXY, so tell the program to \
                use that, or use an https:// address in the place of ssh."
                .to_owned(),
            Self::Connection(blocked @ BlockedConnection::Host { .. }) => {
                format!("{blocked} Go on without it, and name the host in your result.")
            }
            Self::Connection(blocked @ BlockedConnection::Port(_)) => {
                format!("{blocked} A server that the same command starts is always within reach.")
            }
            Self::Connection(blocked @ BlockedConnection::HostAllowedLate(_)) => {
                blocked.to_string()
            }
        }
    }

    /// Like [`Self::advice`], for a command that would get more access if the operator allowed it.
    /// Where that access could help, the advice also says how to ask for it.
    pub fn advice_with_how_to_ask(&self) -> String {
        let mut advice = self.advice();
        if matches!(self, Self::File(_) | Self::Connection(BlockedConnection::Port(_))) {
            advice += &format!(
                " For what the operator has opened, begin the command with the line `{ASK_OPERATOR}`."
            );
        }
        advice
    }

    /// Returns only the cause, as a clause for use in another sentence.
    pub fn cause(&self) -> String {
        match self {
            Self::File(line) | Self::DirectConnection(line) => line.clone(),
            Self::Protected { path, .. } => format!("a rule under [permissions] protects {path}"),
            Self::Connection(
                BlockedConnection::Host { host, .. } | BlockedConnection::HostAllowedLate(host),
            ) => {
                format!("it blocked {host}, which `sandbox.hosts` would allow")
            }
            Self::Connection(BlockedConnection::Port(port)) => {
                format!("it blocked port {port}, which `sandbox.ports = [{port}]` would open")
            }
        }
    }
}

/// Words the denial for the operator. It quotes the line, because the operator may not see the
/// command's output.
impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (remedy, line) = match self {
            Self::File(line) => ("[sandbox] in the config opens a path", line),
            Self::Protected { line, .. } => {
                ("a rule covers the file, or it may hold secrets", line)
            }
            Self::DirectConnection(line) => ("programs must use its proxy, in $HTTPS_PROXY", line),
            Self::Connection(blocked) => return blocked.fmt(f),
        };
        write!(f, "The sandbox may have denied this ({remedy}): {}", headline(line, QUOTED_CHARS))
    }
}

/// The parts of a line of output that could be paths.
fn words(line: &str) -> impl Iterator<Item = &str> {
    let words = line.split(|c: char| c.is_whitespace() || "'\"`‘’(),".contains(c));
    let words = words.map(|word| word.strip_prefix("unix:").unwrap_or(word));
    words.map(|word| word.trim_end_matches([':', '.'])).filter(|word| !word.is_empty())
}

fn has_any(text: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| text.contains(phrase))
}
