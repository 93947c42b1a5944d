//! Child processes that can't reach the operator's terminal and can't be left behind.

#[cfg(target_os = "linux")]
mod env_marker;

use std::collections::{HashMap, HashSet};
use std::io;
use std::os::fd::AsFd;
use std::process::{ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::net::unix::pipe;
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::task::JoinHandle;

/// The index of the start time among the fields of `/proc/PID/stat` that follow the command's name.
#[cfg(target_os = "linux")]
const START_TIME_FIELD: usize = 19;

/// The name of the environment variable that identifies the processes of a tree.
pub const MARKER_VARIABLE: &str = "HARNESS_TREE";

/// How long processes get to clean up after SIGTERM.
const TERMINATION_GRACE: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// A child in a session of its own, and all that it starts. Dropping it ends them all.
pub struct ProcessTree {
    pub stdin: Option<ChildStdin>,
    pub stdout: Option<ChildStdout>,
    pub stderr: Option<ChildStderr>,
    child: Child,
    descendants: Option<Descendants>,
    ending: Option<JoinHandle<()>>,
}

impl ProcessTree {
    /// Starts `command` with its output piped, and with `stdin` as its input.
    pub fn spawn(mut command: Command, stdin: Stdio) -> io::Result<Self> {
        command.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped());
        Self::start(command, None)
    }

    /// Starts `command` with both its outputs in one pipe, in their true order.
    pub fn spawn_merged(mut command: Command, stdin: Stdio) -> io::Result<(Self, pipe::Receiver)> {
        let (reader, writer) = io::pipe()?;
        command.stdin(stdin).stdout(writer.try_clone()?).stderr(writer);
        let output = pipe::Receiver::from_owned_fd(reader.into())?;
        Ok((Self::start(command, pipe_name(&output))?, output))
    }

    fn start(mut command: Command, merged: Option<String>) -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        let marker = env_marker::EnvMarker::put_on(&mut command);
        // This doesn't end the child early, because a runtime's threads last as long as it does.
        crate::environment::end_with_this_thread(command.as_std_mut());
        // SAFETY: between fork and exec this makes only async-signal-safe calls and allocates nothing.
        #[allow(unsafe_code)]
        unsafe {
            command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?));
        }
        let mut child = command.spawn()?;
        let (stdin, stdout, stderr) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let pipes =
            [merged, stdout.as_ref().and_then(pipe_name), stderr.as_ref().and_then(pipe_name)];
        let leader = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        let descendants = leader.map(|leader| Descendants {
            leader,
            pipes: pipes.into_iter().flatten().collect(),
            #[cfg(target_os = "linux")]
            marker,
        });
        Ok(Self { stdin, stdout, stderr, child, descendants, ending: None })
    }

    /// Waits for the child, then ends whatever it left running. Safe to cancel and call again.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        let status = self.child.wait().await;
        self.end().await;
        status
    }

    /// Asks every process of the tree to stop, and kills those that don't.
    pub async fn end(&mut self) {
        if let Some(descendants) = self.descendants.take() {
            self.ending = Some(tokio::task::spawn_blocking(|| drop(descendants)));
        }
        if let Some(ending) = &mut self.ending {
            let _ = ending.await;
            self.ending = None;
        }
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        // With no runtime, or one that is shutting down, the processes are ended on this thread.
        if let (Some(descendants), Ok(runtime)) =
            (self.descendants.take(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn_blocking(|| drop(descendants));
        }
    }
}

/// The processes of a tree: those in the leader's session, those that write to its pipes or have
/// its marker, and all their descendants. Dropping this ends them, and blocks until they are gone.
///
/// A process group would not be enough, because `timeout` and job control start groups of their
/// own.
struct Descendants {
    leader: Pid,
    pipes: Vec<String>,
    #[cfg(target_os = "linux")]
    marker: Option<env_marker::EnvMarker>,
}

impl Drop for Descendants {
    fn drop(&mut self) {
        if end_all(|process| self.has(process)).is_err() {
            let _ = kill_process_group(self.leader, Signal::KILL);
        }
    }
}

/// Ends the processes that a killed hub left running. It does nothing except on Linux, where they
/// can be identified.
pub fn reap_orphans() {
    #[cfg(target_os = "linux")]
    let _ = end_all(env_marker::is_orphan);
}

/// Ends the `chosen` processes and their descendants, first with SIGTERM and then with SIGKILL.
fn end_all(chosen: impl Fn(&Process) -> bool) -> io::Result<()> {
    let mut members = Vec::new();
    for signal in [Signal::TERM, Signal::KILL] {
        let deadline = Instant::now() + TERMINATION_GRACE;
        let mut signalled = HashSet::new();
        while Instant::now() < deadline {
            // A process stays a member after its parent has ended.
            let earlier: HashSet<_> = members.into_iter().collect();
            members = with_descendants(|process| earlier.contains(&process.id) || chosen(process))?;
            if members.is_empty() {
                return Ok(());
            }
            let new = members.iter().filter(|id| signalled.insert(**id));
            signal_together(&Vec::from_iter(new.filter_map(|id| Pid::from_raw(*id))), signal);
            std::thread::sleep(POLL_INTERVAL);
        }
    }
    Ok(())
}

/// Sends `signal` to the processes so that none of them runs on before it has had its own.
/// Otherwise a shell that saw one command end could start the next one.
///
/// Parents must come before their children, because a shell with job control also moves on when its
/// child is suspended.
fn signal_together(processes: &[Pid], signal: Signal) {
    for signal in [Signal::STOP, signal, Signal::CONT] {
        for &process in processes {
            let _ = kill_process(process, signal);
        }
    }
}

/// The ids of the `chosen` processes and of their descendants, each after its parent.
fn with_descendants(chosen: impl Fn(&Process) -> bool) -> io::Result<Vec<i32>> {
    let mut alive = processes()?;
    alive.retain(|process| process.id != std::process::id().cast_signed());
    let mut members: HashSet<_> =
        alive.iter().filter(|process| chosen(process)).map(|process| process.id).collect();
    loop {
        let count_before = members.len();
        for process in &alive {
            if members.contains(&process.parent) {
                members.insert(process.id);
            }
        }
        if members.len() == count_before {
            break;
        }
    }
    alive.retain(|process| members.contains(&process.id));
    Ok(parents_first(&alive))
}

fn parents_first(processes: &[Process]) -> Vec<i32> {
    let parents: HashMap<_, _> = processes.iter().map(|it| (it.id, it.parent)).collect();
    let depth = |id: &i32| {
        // The table is read over time, so a reused id could make it circular.
        std::iter::successors(Some(id), |id| parents.get(id)).take(parents.len() + 1).count()
    };
    let mut ids: Vec<_> = parents.keys().copied().collect();
    ids.sort_by_cached_key(depth);
    ids
}

impl Descendants {
    fn has(&self, process: &Process) -> bool {
        #[cfg(target_os = "linux")]
        if self.marker.is_some_and(|marker| marker.is_on(process)) {
            return true;
        }
        process.session == self.leader.as_raw_nonzero().get()
            || self.writes_to_our_pipes(process.id)
    }

    /// Whether a process's output goes to one of our pipes. Always false except on Linux.
    fn writes_to_our_pipes(&self, id: i32) -> bool {
        let mut outputs =
            [1, 2].into_iter().flat_map(|fd| std::fs::read_link(format!("/proc/{id}/fd/{fd}")));
        outputs.any(|output| self.pipes.iter().any(|pipe| output.as_os_str() == pipe.as_str()))
    }
}

/// A pipe as `/proc` names it.
fn pipe_name(pipe: &impl AsFd) -> Option<String> {
    rustix::fs::fstat(pipe).ok().map(|stat| format!("pipe:[{}]", stat.st_ino))
}

struct Process {
    id: i32,
    parent: i32,
    session: i32,
    /// The start time, in clock ticks since the system started.
    #[cfg(target_os = "linux")]
    started: u64,
}

#[cfg(target_os = "linux")]
impl Process {
    /// Reads a process's entry in `/proc`. Returns `None` unless it is still running.
    fn find(id: i32) -> Option<Self> {
        let stat = std::fs::read(format!("/proc/{id}/stat")).ok()?;
        let stat = crate::text::decode(&stat);
        let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let [state, parent, _group, session, ..] = fields[..] else { return None };
        if state == "Z" {
            return None;
        }
        Some(Self {
            id,
            parent: parent.parse().ok()?,
            session: session.parse().ok()?,
            started: fields.get(START_TIME_FIELD)?.parse().ok()?,
        })
    }
}

/// Every process that is still running.
#[cfg(target_os = "linux")]
fn processes() -> io::Result<Vec<Process>> {
    let read = |entry: std::fs::DirEntry| Process::find(entry.file_name().to_str()?.parse().ok()?);
    Ok(std::fs::read_dir("/proc")?.flatten().filter_map(read).collect())
}

/// Every process that is still running.
#[cfg(not(target_os = "linux"))]
fn processes() -> io::Result<Vec<Process>> {
    let table =
        std::process::Command::new("/bin/ps").args(["-axo", "pid=,ppid=,stat="]).output()?;
    let read = |line: &str| {
        let fields: Vec<_> = line.split_whitespace().collect();
        let [id, parent, state] = fields[..] else { return None };
        let (id, parent) = (id.parse().ok()?, parent.parse().ok()?);
        let session =
            rustix::process::getsid(Some(Pid::from_raw(id)?)).ok()?.as_raw_nonzero().get();
        (!state.starts_with('Z')).then_some(Process { id, parent, session })
    };
    Ok(crate::text::decode(&table.stdout).lines().filter_map(read).collect())
}
