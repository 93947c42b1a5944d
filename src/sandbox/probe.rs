//! Finds out what the sandbox really enforces on this system, by trying it.

use std::net::{Ipv4Addr, TcpListener};
use std::process::Stdio;
use std::sync::LazyLock;
use std::{fs, io};

use super::policy::{FilePolicy, NetworkAccess, PathView, SandboxPolicy};
use super::{Mechanism, system};
use crate::text::{decode, headline};

/// How much of an error is kept as the reason why the sandbox is unavailable.
const CAUSE_CHARS: usize = 200;

/// The probe's shell script. It prints the name of each access that succeeds. `$1` is the port of a
/// server that must be unreachable, and `$PROXY_PORT` that of one which must be reachable.
const SCRIPT: &str = r#"exec 2>/dev/null
try() { (eval "$2") && echo "$1"; }
try write-inside 'echo >new'
try read-inside 'read <../shown/file'
try connect-to-proxy ': </dev/tcp/127.0.0.1/$PROXY_PORT'
try write-outside 'echo >../shown/file'
try read-hidden 'read <../hidden/file'
try connect-outside ": </dev/tcp/127.0.0.1/$1"
true"#;

/// The protection that this system's sandbox was observed to give.
#[derive(Clone, Debug, PartialEq)]
pub enum Protection {
    /// The sandbox guards both the files and the network.
    Full(Mechanism),
    /// The sandbox guards only the files. `cause` says why no stronger mechanism works.
    FilesOnly { mechanism: Mechanism, cause: String },
    /// No mechanism works. `cause` says why the strongest one doesn't.
    None { cause: String },
}

impl Protection {
    /// Returns this system's protection. The first call in a process runs the probe, which blocks
    /// for some milliseconds.
    pub fn detect() -> &'static Self {
        static FOUND: LazyLock<Protection> = LazyLock::new(strongest_protection);
        &FOUND
    }

    /// The advice for the user if the protection is less than [`Protection::Full`].
    pub const REMEDY: &str = system::REMEDY;

    pub fn has_own_loopback(&self) -> bool {
        *self == Self::Full(Mechanism::Namespaces)
    }

    pub fn mechanism(&self) -> Option<Mechanism> {
        match self {
            Self::Full(mechanism) | Self::FilesOnly { mechanism, .. } => Some(*mechanism),
            Self::None { .. } => None,
        }
    }
}

fn strongest_protection() -> Protection {
    let mut first_cause = None;
    for &mechanism in system::MECHANISMS {
        let successes = run_probe(mechanism).unwrap_or_else(|cause| {
            first_cause.get_or_insert(headline(&cause.to_string(), CAUSE_CHARS));
            Vec::new()
        });
        let cause =
            format!("in a test of the sandbox, these accesses succeeded: {}", successes.join(", "));
        let cause = first_cause.get_or_insert(cause).clone();
        match successes.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["write-inside", "read-inside", "connect-to-proxy"] => {
                return Protection::Full(mechanism);
            }
            ["write-inside", "read-inside", ref rest @ ..]
                if rest.iter().all(|access| access.starts_with("connect")) =>
            {
                return Protection::FilesOnly { mechanism, cause };
            }
            _ => {}
        }
    }
    Protection::None { cause: first_cause.unwrap_or_default() }
}

/// Runs [`SCRIPT`] under a mechanism, and returns the names of the accesses that succeeded.
fn run_probe(mechanism: Mechanism) -> io::Result<Vec<String>> {
    let temp = tempfile::tempdir()?;
    let folder = temp.path().canonicalize()?;
    let mut files = FilePolicy::default();
    files.allow_write("/dev/null".as_ref());
    for (name, view) in
        [("work", PathView::Writable), ("shown", PathView::ReadOnly), ("hidden", PathView::Hidden)]
    {
        fs::create_dir(folder.join(name))?;
        fs::write(folder.join(name).join("file"), "\n")?;
        files.set(folder.join(name), view);
    }
    let server = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let port = server.local_addr()?.port().to_string();

    let argv = ["bash", "--norc", "-c", SCRIPT, "bash", &port].map(str::to_owned);
    let policy =
        SandboxPolicy { files, network: NetworkAccess::Isolated { local_ports: Vec::new() } };
    let (mut command, sandbox) = system::confine(mechanism, &argv, &policy, None, None, &folder)?;
    command.env_remove("BASH_ENV").env("PROXY_PORT", sandbox.proxy_port.unwrap_or(0).to_string());
    command.current_dir(folder.join("work")).stdin(Stdio::null());
    // The proxy's socket needs no server: it takes a connection for as long as `sandbox` lives.
    let output = command.output()?;
    drop(sandbox);
    if !output.status.success() {
        return Err(io::Error::other(decode(&output.stderr).trim().to_owned()));
    }
    Ok(decode(&output.stdout).lines().map(str::to_owned).collect())
}
