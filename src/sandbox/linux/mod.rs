//! The sandbox on Linux.
//!
//! Each command starts through a launcher, which is our own program. The launcher gives it its own
//! namespaces for mounts, processes and the network, and passes the hub the sockets on which that
//! network's proxy listens. Where namespaces aren't available, Landlock alone guards the files.

mod landlock;
mod launcher;
mod loopback;
mod mounts;
mod namespaces;
mod overlays;

use std::io::{self, Write as _};
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsRawFd as _, OwnedFd};
use std::os::unix::fs::FileTypeExt as _;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt as _;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::io::{FdFlags, fcntl_setfd};
use tempfile::NamedTempFile;

use self::launcher::{LaunchPlan, NetworkNamespace};
pub use self::loopback::{RefusedPorts, SharedNetwork};
pub use self::overlays::Overlays;
use super::policy::{FilePolicy, NetworkAccess, PathView, SandboxPolicy};
use super::{Endpoints, Mechanism};

/// The exit code of a helper process that fails. `env` and `timeout` use the same code for their
/// own failures.
const HELPER_FAILED: i32 = 125;

/// The mechanisms to try, the strongest first.
pub const MECHANISMS: &[Mechanism] = &[Mechanism::Namespaces, Mechanism::Landlock];

/// The advice for the user if the strongest mechanism doesn't work.
pub const REMEDY: &str = "allow user namespaces, on Linux 5.12 or later; docs/reference/security.md has the \
    steps for Ubuntu and for containers";

/// The path of the running program, which stays valid even after an upgrade has replaced its file.
const THIS_PROGRAM: &str = "/proc/self/exe";

/// The first argument with which our program acts as the launcher, or holds the overlays.
const LAUNCH: &str = "--sandbox-launch";
const HOLD_OVERLAYS: &str = "--sandbox-overlays";

/// Does the work of a helper process and exits, if this process was started as one.
pub fn run_if_helper() {
    let args: Vec<_> = std::env::args_os().skip(1).collect();
    let outcome = match args.split_first() {
        Some((role, args)) if role == LAUNCH => launcher::run(args),
        Some((role, _)) if role == HOLD_OVERLAYS => overlays::hold().map(|()| 0),
        _ => return,
    };
    std::process::exit(outcome.unwrap_or_else(|cause| {
        eprintln!("{cause}");
        HELPER_FAILED
    }))
}

/// The sandbox of a command that has been prepared but not yet spawned.
pub struct PendingSandbox {
    /// The port of the proxy on the command's own loopback.
    pub proxy_port: Option<u16>,
    launcher: Option<(UnixStream, NamedTempFile)>,
}

/// Returns a command that runs `argv` under `policy`. `joined` is the network of a background
/// command, to be used in place of a new one. `scratch` is a folder that commands can't write to.
pub fn confine(
    mechanism: Mechanism,
    argv: &[String],
    policy: &SandboxPolicy,
    overlays: Option<&Overlays>,
    joined: Option<&SharedNetwork>,
    scratch: &Path,
) -> io::Result<(Command, PendingSandbox)> {
    if mechanism != Mechanism::Namespaces {
        let (program, args) = argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let mut command = Command::new(program);
        landlock::confine(command.args(args), &policy.files)?;
        return Ok((command, PendingSandbox { proxy_port: None, launcher: None }));
    }
    let mut files = policy.files.clone();
    hide_sockets(&mut files);
    let namespaces = joined.map(SharedNetwork::namespaces).transpose()?;
    let network = match (&policy.network, joined, &namespaces) {
        (NetworkAccess::Open, ..) => NetworkNamespace::Host,
        (NetworkAccess::Isolated { .. }, Some(joined), Some(namespaces)) => {
            NetworkNamespace::Joined {
                namespaces: namespaces.each_ref().map(|fd| fd.as_raw_fd()),
                proxy_port: joined.next_proxy_port(),
            }
        }
        (NetworkAccess::Isolated { local_ports }, ..) => NetworkNamespace::New(local_ports.clone()),
    };
    let proxy_port = network.proxy_port();
    let plan = LaunchPlan {
        mounts: mounts::plan(&files),
        network,
        overlay_process: overlays.map(Overlays::process_id),
    };
    let mut plan_file = NamedTempFile::new_in(scratch)?;
    plan_file.write_all(&serde_json::to_vec(&plan)?)?;

    let (ours, theirs) = UnixStream::pair()?;
    let mut command = Command::new(THIS_PROGRAM);
    command.arg0("harness-tui").arg(LAUNCH).arg(theirs.as_raw_fd().to_string());
    command.arg(plan_file.path()).args(argv);
    let inherited: Vec<OwnedFd> = namespaces.into_iter().flatten().chain([theirs.into()]).collect();
    // SAFETY: between fork and exec this only makes system calls, and allocates nothing.
    #[allow(unsafe_code)]
    unsafe {
        command.pre_exec(move || {
            Ok(inherited.iter().try_for_each(|fd| fcntl_setfd(fd, FdFlags::empty()))?)
        });
    }
    Ok((command, PendingSandbox { proxy_port, launcher: Some((ours, plan_file)) }))
}

impl PendingSandbox {
    /// Blocks until the sandbox is in force. The command must have been spawned and dropped.
    ///
    /// If this fails, the command never ran, and the launcher has printed why.
    pub fn wait(self) -> io::Result<Option<Endpoints>> {
        let Some((channel, _plan_file)) = self.launcher else { return Ok(None) };
        let mut sockets = launcher::receive(&channel)?.into_iter();
        let (Some(user), Some(network), Some(resets), Some(proxy)) =
            (sockets.next(), sockets.next(), sockets.next(), sockets.next())
        else {
            return Ok(None);
        };
        Ok(Some(Endpoints {
            proxy: proxy.into(),
            forwarded: sockets.map(<TcpListener as From<OwnedFd>>::from).collect(),
            refused: Some(RefusedPorts::new(resets)),
            network: SharedNetwork::new([user, network]),
        }))
    }
}

/// Hides each listening Unix socket in a read-only folder, because a read-only mount doesn't keep a
/// command from connecting to it.
fn hide_sockets(files: &mut FilePolicy) {
    let table = std::fs::read("/proc/net/unix").unwrap_or_default();
    let table = crate::text::decode(&table);
    let paths = table.lines().filter_map(|line| line.find(" /").map(|at| &line[at + 1..]));
    let paths: std::collections::BTreeSet<_> = paths.collect();
    for path in paths.into_iter().map(PathBuf::from).flat_map(|path| path.canonicalize()) {
        if *files.view(&path) == PathView::ReadOnly
            && path.metadata().is_ok_and(|found| found.file_type().is_socket())
        {
            files.set(path, PathView::Hidden);
        }
    }
}

/// A listener on the machine's own loopback, which commands with their own network can't reach.
pub fn bind_proxy() -> io::Result<TcpListener> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
}

/// The TCP ports on which a server of this machine is listening.
pub fn listening_ports() -> Vec<u16> {
    const LISTENING: &str = "0A";
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().flat_map(std::fs::read_to_string);
    let port = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, _, LISTENING, ..] => u16::from_str_radix(local.rsplit(':').next()?, 16).ok(),
        _ => None,
    };
    tables.flat_map(|table| table.lines().filter_map(port).collect::<Vec<_>>()).collect()
}

/// Returns a function that adds the name of the failed step to an error.
fn error_context<E: Into<io::Error>>(step: impl std::fmt::Display) -> impl FnOnce(E) -> io::Error {
    move |cause| {
        let cause = cause.into();
        io::Error::new(cause.kind(), format!("can't {step}: {cause}"))
    }
}

/// Converts the return value of a C library call, which is negative on failure.
fn check_return_value(result: impl Into<i64>) -> io::Result<()> {
    if result.into() < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
