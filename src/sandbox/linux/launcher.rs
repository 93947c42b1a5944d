//! The process that builds the sandbox for one command, and then runs the command in it.
//!
//! The launcher forks once, because only a child can enter a new namespace for processes. That
//! child is the namespace's first process. When it exits, the kernel kills whatever the command
//! left running.

use std::ffi::OsString;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd as _, BorrowedFd, FromRawFd as _, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use rustix::process::{
    Pid, Signal, WaitOptions, WaitStatus, set_parent_process_death_signal, wait,
};
use rustix::thread::UnshareFlags;
use serde::{Deserialize, Serialize};

use super::mounts::{self, Mount};
use super::{check_return_value, error_context, landlock, loopback, namespaces};

/// How often to check whether the processes that were told to end have exited.
const EXIT_POLL_INTERVAL: Duration = Duration::from_millis(5);

/// How long the processes that a command leaves behind get to clean up after SIGTERM.
const TERMINATION_GRACE: Duration = Duration::from_secs(2);

/// The hub's instructions to the launcher, which it passes in a file.
#[derive(Serialize, Deserialize)]
pub struct LaunchPlan {
    pub mounts: Vec<Mount>,
    pub network: NetworkNamespace,
    /// The process whose namespaces hold the overlays.
    pub overlay_process: Option<u32>,
}

/// The network namespace in which the command runs.
#[derive(Serialize, Deserialize)]
pub enum NetworkNamespace {
    /// The machine's own network.
    Host,
    /// A new namespace. The launcher listens on these ports in it, and passes the listeners to the
    /// hub.
    New(Vec<u16>),
    /// The namespace of a background command. The launcher inherits the descriptors of that
    /// command's user namespace and network namespace.
    Joined { namespaces: [RawFd; 2], proxy_port: u16 },
}

impl NetworkNamespace {
    pub fn proxy_port(&self) -> Option<u16> {
        match self {
            Self::Host => None,
            Self::New(_) => Some(loopback::PROXY_PORT),
            Self::Joined { proxy_port, .. } => Some(*proxy_port),
        }
    }
}

/// Runs the launcher, and returns the command's exit code. `args` are the descriptor of the socket
/// to the hub, the plan's file, and then the command.
pub fn run(args: &[OsString]) -> io::Result<i32> {
    let usage = || io::Error::other("only the hub can start the sandbox's launcher");
    let [channel, plan, program, args @ ..] = args else { return Err(usage()) };
    let channel =
        channel.to_str().and_then(|number| number.parse().ok()).filter(|number| *number > 2);
    // SAFETY: the hub passes this descriptor to us alone, and nothing else in this process owns it.
    #[allow(unsafe_code)]
    let channel = unsafe { UnixStream::from_raw_fd(channel.ok_or_else(usage)?) };
    let plan: LaunchPlan = serde_json::from_slice(&std::fs::read(plan)?)?;
    let cwd = std::env::current_dir()?;

    let mut wanted = UnshareFlags::NEWNS | UnshareFlags::NEWPID | UnshareFlags::NEWIPC;
    wanted.set(UnshareFlags::NEWNET, matches!(plan.network, NetworkNamespace::New(_)));
    if let Some(process) = plan.overlay_process {
        namespaces::join(process)?;
    }
    if let NetworkNamespace::Joined { namespaces, .. } = plan.network {
        // SAFETY: the hub passes these descriptors to us alone, and nothing else here owns them.
        #[allow(unsafe_code)]
        namespaces::join_network(namespaces.map(|fd| unsafe { OwnedFd::from_raw_fd(fd) }))?;
    }
    namespaces::create(wanted)?;
    set_parent_process_death_signal(Some(Signal::KILL))?;
    if let Some(first_process) = fork()? {
        drop(channel);
        return wait_ignoring_sigterm(first_process);
    }

    set_parent_process_death_signal(Some(Signal::KILL))?;
    let local_ports =
        if let NetworkNamespace::New(ports) = &plan.network { &ports[..] } else { &[] };
    let sockets =
        plan.network.proxy_port().map(|port| loopback::open(port, local_ports)).transpose()?;
    mounts::apply(&plan.mounts)?;
    std::env::set_current_dir(&cwd)
        .map_err(error_context(format_args!("enter {}", cwd.display())))?;
    namespaces::leave_keyring();
    landlock::restrict_writes(mounts::writable(&plan.mounts))?;
    send(channel, sockets.unwrap_or_default())?;

    let started = Command::new(program).args(args).spawn();
    let command =
        Pid::from_child(&started.map_err(error_context(format!("start {}", program.display())))?);
    let code = wait_for(command)?;
    terminate_remaining_processes();
    Ok(code)
}

/// Returns the child's id in the parent, and `None` in the child.
fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: this process has one thread, so the child may do whatever the parent could.
    #[allow(unsafe_code)]
    let id = unsafe { libc::fork() };
    check_return_value(id).map_err(error_context("start a process"))?;
    Ok(Pid::from_raw(id))
}

/// Waits for the namespace's first process. The hub sends SIGTERM to each process of a command, and
/// if this one died of it, the others would be killed before they could clean up.
fn wait_ignoring_sigterm(first_process: Pid) -> io::Result<i32> {
    // SAFETY: ignoring a signal installs no handler.
    #[allow(unsafe_code)]
    unsafe {
        libc::signal(libc::SIGTERM, libc::SIG_IGN);
    }
    wait_for(first_process)
}

/// Waits for `child` and reaps any other child meanwhile. Returns its exit code, or 128 plus the
/// signal that killed it, as a shell does.
fn wait_for(child: Pid) -> io::Result<i32> {
    let code = |status: WaitStatus| {
        status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal))
    };
    loop {
        match wait(WaitOptions::empty()) {
            Ok(Some((ended, status))) if ended == child => return Ok(code(status).unwrap_or(1)),
            Ok(_) | Err(Errno::INTR) => {}
            Err(cause) => return Err(cause.into()),
        }
    }
}

/// Sends SIGTERM to the processes that the command left running, and waits up to
/// [`TERMINATION_GRACE`] for them.
fn terminate_remaining_processes() {
    // SAFETY: this only makes a system call. As the first process of its namespace, we reach
    // exactly the processes that the command started.
    #[allow(unsafe_code)]
    unsafe {
        libc::kill(-1, libc::SIGTERM);
    }
    let deadline = Instant::now() + TERMINATION_GRACE;
    while let Ok(ended) = wait(WaitOptions::NOHANG)
        && Instant::now() < deadline
    {
        if ended.is_none() {
            std::thread::sleep(EXIT_POLL_INTERVAL);
        }
    }
}

/// Sends each socket with a byte of its own, and then a last byte to say that the sandbox is ready.
fn send(channel: UnixStream, sockets: Vec<OwnedFd>) -> io::Result<()> {
    for socket in sockets.iter().map(Some).chain([None]) {
        let attached: Vec<BorrowedFd<'_>> = socket.iter().map(|socket| socket.as_fd()).collect();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !attached.is_empty() {
            control.push(SendAncillaryMessage::ScmRights(&attached));
        }
        sendmsg(&channel, &[IoSlice::new(&[0])], &mut control, SendFlags::empty())?;
    }
    Ok(())
}

/// Receives, in the hub, the sockets that the launcher passes with [`send`].
pub fn receive(channel: &UnixStream) -> io::Result<Vec<OwnedFd>> {
    let mut sockets = Vec::new();
    loop {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let mut byte = [0];
        let buffers = &mut [IoSliceMut::new(&mut byte)];
        let receive = || recvmsg(channel, buffers, &mut control, RecvFlags::CMSG_CLOEXEC);
        if rustix::io::retry_on_intr(receive)?.bytes == 0 {
            return Err(io::Error::other("the sandbox didn't start"));
        }
        match control.drain().next() {
            Some(RecvAncillaryMessage::ScmRights(received)) => sockets.extend(received),
            _ => return Ok(sockets),
        }
    }
}
