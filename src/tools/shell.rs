//! Runs one command line to its end: for the Bash tool, and for the config's and a team's commands.

use std::fmt;
use std::io;
use std::os::unix::fs::FileExt as _;
use std::os::unix::process::ExitStatusExt as _;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use tokio::io::AsyncReadExt as _;
use tokio::net::unix::pipe;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use super::process::Tree;
use crate::environment::{self, Variable};
use crate::sandbox::{self, Denial, Invocation, Privilege, Sandbox, Supervisor};
use crate::text;

/// Bytes of output kept from each end.
pub(super) const KEPT: usize = 15_000;
/// Bytes passed on while the command runs. After that, only its last lines follow, at the end.
const STREAMED: usize = 1 << 20;
/// How long to wait for the pipe to close once every process that we know of has ended.
const LINGER: Duration = Duration::from_millis(500);
/// Bash says "Permission denied" here too, but means the file's mode.
const NOT_EXECUTABLE: Exit = Exit::Code(126);

/// With these, a command line would mean something other than what was judged.
const UNSET: &str =
    "BASH_ENV BASHOPTS CDPATH GREP_OPTIONS POSIXLY_CORRECT PWD RIPGREP_CONFIG_PATH SHELLOPTS";
/// Nobody is there to answer a prompt or to see a colour.
const UNATTENDED: [(&str, &str); 3] =
    [("GIT_EDITOR", "true"), ("GIT_TERMINAL_PROMPT", "0"), ("PAGER", "cat")];

#[derive(Clone, Debug)]
pub struct Shell {
    pub command: String,
    /// For its stdin.
    pub input: Option<String>,
    pub cwd: PathBuf,
    pub env: Vec<Variable>,
    /// Folders to put first on its `PATH`.
    pub programs: Vec<PathBuf>,
    pub timeout: Duration,
    pub sandbox: Option<(Sandbox, Privilege)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Ran {
    pub exit: Exit,
    /// Standard output and standard error, with a marked cut in the middle if they are long.
    pub output: String,
    /// What its sandbox kept from it, or seems to have.
    pub denials: Vec<Denial>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    TimedOut,
    Cancelled,
    /// The shell could not be started, for this reason.
    Failed(String),
}

impl Exit {
    pub fn success(&self) -> bool {
        *self == Self::Code(0)
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exit code {code}"),
            Self::Signal(signal) => write!(f, "ended by signal {signal}"),
            Self::TimedOut => f.write_str("timed out"),
            Self::Cancelled => f.write_str("cancelled"),
            Self::Failed(reason) => f.write_str(reason),
        }
    }
}

/// Runs a command with bash. No process of it is left when this returns, or soon after it is dropped.
///
/// What is sent to `on_output` is bounded, so the channel needn't be.
pub async fn run(
    shell: Shell,
    cancel: &CancellationToken,
    on_output: Option<mpsc::UnboundedSender<String>>,
) -> Ran {
    let not_run = |exit| Ran { exit, output: String::new(), denials: Vec::new() };
    if cancel.is_cancelled() {
        return not_run(Exit::Cancelled);
    }
    let (mut tree, mut pipe, mut supervisor) = match shell.start().await {
        Ok(started) => started,
        Err(error) => {
            return not_run(Exit::Failed(format!(
                "can't start bash in {}: {error}",
                shell.cwd.display()
            )));
        }
    };
    let connected = supervisor.connect().await;
    let mut capture = Capture { listener: on_output, ..Capture::default() };
    let ended = CancellationToken::new();
    let supervise = async {
        let exit = tokio::select! {
            status = tree.wait() => match status {
                Ok(status) => status.code().map_or(Exit::Signal(status.signal().unwrap_or(0)), Exit::Code),
                Err(error) => Exit::Failed(format!("lost track of bash: {error}")),
            },
            () = working_for(shell.timeout, supervisor.asking()) => Exit::TimedOut,
            () = cancel.cancelled() => Exit::Cancelled,
        };
        tree.end().await;
        ended.cancel();
        exit
    };
    let listen = async {
        let given_up = async {
            ended.cancelled().await;
            tokio::time::sleep(LINGER).await;
        };
        tokio::select! {
            biased;
            () = capture.drain(&mut pipe) => {}
            () = given_up => {}
        }
    };
    let (exit, ()) = tokio::join!(supervise, listen);
    let output = capture.finish();
    if let Err(error) = connected {
        let cause = text::headline(&output, 300);
        return not_run(Exit::Failed(format!("{error} ({cause}); `harness-tui doctor` tests it")));
    }
    let mut denials = supervisor.finish(&output, exit.success()).await;
    denials.retain(|denial| exit != NOT_EXECUTABLE || !matches!(denial, Denial::File(_)));
    Ran { exit, output, denials }
}

/// Ends after `limit`. The time in which the command waits for the operator doesn't count.
async fn working_for(mut limit: Duration, asking: Option<watch::Receiver<bool>>) {
    if let Some(mut asking) = asking {
        loop {
            let began = Instant::now();
            let asked = async { asking.wait_for(|is_asking| *is_asking).await.is_ok() };
            let asked = tokio::time::timeout(limit, asked).await;
            limit = limit.saturating_sub(began.elapsed());
            if asked != Ok(true) || asking.wait_for(|is_asking| !is_asking).await.is_err() {
                break;
            }
        }
    }
    tokio::time::sleep(limit).await;
}

impl Ran {
    /// The denial that is the likely reason why the command failed.
    pub fn cause(&self) -> Option<&Denial> {
        self.denials.iter().find(|denial| !self.exit.success() && denial.explains(&self.output))
    }

    /// The output, with the likely cause if the sandbox made the command fail.
    pub fn explained(&self) -> String {
        match self.cause() {
            Some(denial) => format!("{}\n[{}]", self.output.trim_end(), denial.advice(false)),
            None => self.output.clone(),
        }
    }
}

impl Shell {
    async fn start(&self) -> io::Result<(Tree, pipe::Receiver, Supervisor)> {
        let shell = self.clone();
        let prepare = move || Ok::<_, io::Error>((shell.to_command()?, shell.stdin()?));
        let ((command, supervisor), stdin) = tokio::task::spawn_blocking(prepare).await??;
        let (tree, output) = Tree::spawn_merged(command.into(), stdin)?;
        Ok((tree, output, supervisor))
    }

    /// A file, which a command needn't read to its end.
    fn stdin(&self) -> io::Result<Stdio> {
        let Some(input) = &self.input else { return Ok(Stdio::null()) };
        let file = match &self.sandbox {
            Some((sandbox, _)) => sandbox.temp_file()?,
            None => tempfile::tempfile()?,
        };
        file.write_all_at(input.as_bytes(), 0)?;
        Ok(file.into())
    }

    fn to_command(&self) -> io::Result<(Command, Supervisor)> {
        let argv = ["bash", "--norc", "-c", "--", &self.command].map(str::to_owned).to_vec();
        let set = UNATTENDED.iter().map(|&(name, value)| (name.to_owned(), Some(value.to_owned())));
        let unset = UNSET.split(' ').map(|name| (name.to_owned(), None));
        let env: Vec<_> = set.chain(unset).chain(self.env.iter().cloned()).collect();
        let (mut command, supervisor) = match &self.sandbox {
            Some((sandbox, privilege)) => {
                sandbox.confine(Invocation { argv, env, privilege: *privilege })?
            }
            None => (sandbox::unconfined(&argv, &env)?, Supervisor::default()),
        };
        environment::prepend_to_path(command.current_dir(&self.cwd), &self.programs);
        Ok((command, supervisor))
    }
}

/// Both ends of an output of any length.
#[derive(Default)]
struct Capture {
    head: String,
    tail: String,
    total: usize,
    streamed: usize,
    listener: Option<mpsc::UnboundedSender<String>>,
}

impl Capture {
    async fn drain(&mut self, pipe: &mut pipe::Receiver) {
        let mut decoder = encoding_rs::UTF_8.new_decoder_without_bom_handling();
        let mut bytes = vec![0; 16 << 10];
        loop {
            let read = pipe.read(&mut bytes).await.unwrap_or(0);
            self.push(&text::decode_next(&mut decoder, &bytes[..read]));
            if read == 0 {
                return;
            }
        }
    }

    fn push(&mut self, text: &str) {
        let room = KEPT.saturating_sub(self.total);
        let (head, tail) = text.split_at(text.floor_char_boundary(room));
        self.total += text.len();
        self.head.push_str(head);
        self.tail.push_str(tail);
        self.tail.drain(..self.tail.ceil_char_boundary(self.tail.len().saturating_sub(KEPT)));
        if self.streamed < STREAMED {
            self.streamed = self.total;
            self.send(text.to_owned());
        }
    }

    fn send(&self, text: String) {
        if let Some(listener) = self.listener.as_ref().filter(|_| !text.is_empty()) {
            let _ = listener.send(text);
        }
    }

    /// What came after the first `seen` bytes, as far as it was kept.
    fn after(&self, seen: usize) -> String {
        let unseen = self.total - seen;
        match self.tail.len().checked_sub(unseen) {
            Some(start) => self.tail[start..].to_owned(),
            None => format!("\n[… {} bytes left out …]\n{}", unseen - self.tail.len(), self.tail),
        }
    }

    fn finish(self) -> String {
        self.send(self.after(self.streamed));
        format!("{}{}", self.head, self.after(self.head.len()))
    }
}
