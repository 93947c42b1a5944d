//! Runs one command line to its end, for the Bash tool and for the commands in settings and teams.

pub(super) mod capture;

use std::fmt;
use std::io;
use std::os::unix::fs::FileExt as _;
use std::os::unix::process::ExitStatusExt as _;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use tokio::net::unix::pipe;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use self::capture::Capture;
use super::process::ProcessTree;
use crate::environment::{self, Variable};
use crate::sandbox::{self, Denial, Invocation, Privilege, Sandbox, Supervisor};
use crate::text;

/// How much of the output is quoted when a command's sandbox can't be set up.
const SANDBOX_ERROR_CHARS: usize = 300;

/// How long to wait for the pipe to close once every process that we know of has ended.
const PIPE_CLOSE_TIMEOUT: Duration = Duration::from_millis(500);
/// Bash's exit code for a file that can't be executed. Its "Permission denied" is then about the
/// file's mode, and not about the sandbox.
const NOT_EXECUTABLE: Exit = Exit::Code(126);

/// The variables that are removed, because they could make a command line mean something other than
/// what was checked.
const UNSET: &[&str] = &[
    "BASH_ENV",
    "BASHOPTS",
    "CDPATH",
    "GREP_OPTIONS",
    "POSIXLY_CORRECT",
    "PWD",
    "RIPGREP_CONFIG_PATH",
    "SHELLOPTS",
];
/// The variables that keep programs from opening an editor, a prompt or a pager, since nobody is
/// there to use one.
const UNATTENDED: [(&str, &str); 3] =
    [("GIT_EDITOR", "true"), ("GIT_TERMINAL_PROMPT", "0"), ("PAGER", "cat")];

/// A command line, and the conditions under which bash runs it.
#[derive(Clone, Debug)]
pub struct Shell {
    pub command: String,
    /// The text for the command's standard input.
    pub input: Option<String>,
    pub cwd: PathBuf,
    pub env: Vec<Variable>,
    /// The folders to put first on the command's `PATH`.
    pub path_folders: Vec<PathBuf>,
    pub lifetime: Lifetime,
    pub sandbox: Option<(Sandbox, Privilege)>,
}

/// How long a command may run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifetime {
    Limited(Duration),
    /// The command runs until it is cancelled, and the sandbox's later commands can reach its
    /// servers.
    Background,
}

/// How a command ended, and what it printed.
#[derive(Clone, Debug, PartialEq)]
pub struct CommandOutcome {
    pub exit: Exit,
    /// Standard output and standard error, without colour codes, and with a marked cut in the
    /// middle if they are long.
    pub output: String,
    /// The accesses that the sandbox denied to the command, or seems to have denied.
    pub denials: Vec<Denial>,
}

/// How a command ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    TimedOut(Duration),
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
            Self::TimedOut(_) => f.write_str("timed out"),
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
) -> CommandOutcome {
    let outcome = run_keeping_carriage_returns(shell, cancel, on_output).await;
    CommandOutcome { output: text::collapse_redrawn_lines(&outcome.output), ..outcome }
}

/// Like [`run`], but leaves redrawn lines as they were printed, for a caller that must filter the
/// output first.
pub(super) async fn run_keeping_carriage_returns(
    shell: Shell,
    cancel: &CancellationToken,
    on_output: Option<mpsc::UnboundedSender<String>>,
) -> CommandOutcome {
    if cancel.is_cancelled() {
        return CommandOutcome::not_started(Exit::Cancelled);
    }
    match Running::start(&shell).await {
        Ok(running) => running.finish(cancel, &Capture::new(on_output)).await,
        Err(outcome) => outcome,
    }
}

/// A command that has been started.
pub(super) struct Running {
    tree: ProcessTree,
    output: pipe::Receiver,
    supervisor: Supervisor,
    /// Whether the command's sandbox was set up.
    sandbox_setup: io::Result<()>,
    lifetime: Lifetime,
}

impl Running {
    /// Starts a command, and returns once its sandbox is in force.
    pub async fn start(shell: &Shell) -> Result<Self, CommandOutcome> {
        let (tree, output, mut supervisor) = shell.start().await.map_err(|error| {
            let folder = shell.cwd.display();
            CommandOutcome::not_started(Exit::Failed(format!(
                "can't start bash in {folder}: {error}"
            )))
        })?;
        let sandbox_setup = supervisor.connect().await;
        Ok(Self { tree, output, supervisor, sandbox_setup, lifetime: shell.lifetime })
    }

    /// Waits for the command to end. The result has the output that nobody has taken from `capture`.
    pub async fn finish(self, cancel: &CancellationToken, capture: &Capture) -> CommandOutcome {
        let Self { mut tree, mut output, supervisor, sandbox_setup, lifetime } = self;
        let ended = CancellationToken::new();
        let time_out = async {
            let Lifetime::Limited(limit) = lifetime else { return std::future::pending().await };
            sleep_while_not_asking(limit, supervisor.asking()).await;
            Exit::TimedOut(limit)
        };
        let supervise = async {
            let exit = tokio::select! {
                status = tree.wait() => match status {
                    Ok(status) => status.code().map_or(Exit::Signal(status.signal().unwrap_or(0)), Exit::Code),
                    Err(error) => Exit::Failed(format!("can't wait for bash to exit: {error}")),
                },
                exit = time_out => exit,
                () = cancel.cancelled() => Exit::Cancelled,
            };
            tree.end().await;
            ended.cancel();
            exit
        };
        let listen = async {
            let stop_waiting = async {
                ended.cancelled().await;
                tokio::time::sleep(PIPE_CLOSE_TIMEOUT).await;
            };
            tokio::select! {
                biased;
                () = capture.drain(&mut output) => {}
                () = stop_waiting => {}
            }
        };
        let (exit, ()) = tokio::join!(supervise, listen);
        let output = capture.finish();
        if let Err(error) = sandbox_setup {
            let cause = text::headline(&output, SANDBOX_ERROR_CHARS);
            let cause = format!("{error} ({cause}); run `harness-tui doctor` to test the sandbox");
            return CommandOutcome::not_started(Exit::Failed(cause));
        }
        let mut denials = supervisor.finish(&output, exit.success()).await;
        denials.retain(|denial| exit != NOT_EXECUTABLE || !matches!(denial, Denial::File(_)));
        CommandOutcome { exit, output, denials }
    }
}

/// Sleeps for `limit`, not counting the time in which the command waits for the operator.
async fn sleep_while_not_asking(mut limit: Duration, asking: Option<watch::Receiver<bool>>) {
    if let Some(mut asking) = asking {
        loop {
            let began = Instant::now();
            let ask_begins = async { asking.wait_for(|is_asking| *is_asking).await.is_ok() };
            let has_ask_begun = tokio::time::timeout(limit, ask_begins).await.unwrap_or(false);
            limit = limit.saturating_sub(began.elapsed());
            if !has_ask_begun {
                break;
            }
            let has_ask_ended = asking.wait_for(|is_asking| !is_asking).await.is_ok();
            if !has_ask_ended {
                break;
            }
        }
    }
    tokio::time::sleep(limit).await;
}

impl CommandOutcome {
    fn not_started(exit: Exit) -> Self {
        Self { exit, output: String::new(), denials: Vec::new() }
    }

    /// The denial that is the likely reason why the command failed.
    pub fn cause(&self) -> Option<&Denial> {
        self.denials.iter().find(|denial| !self.exit.success() && denial.explains(&self.output))
    }

    /// The output, with the likely cause if the sandbox made the command fail.
    pub fn output_with_cause(&self) -> String {
        match self.cause() {
            Some(denial) => format!("{}\n[{}]", self.output.trim_end(), denial.advice()),
            None => self.output.clone(),
        }
    }
}

impl Shell {
    /// Whether the command would get more ports, paths or variables if it asked the operator.
    pub(super) fn could_ask_for_more(&self) -> bool {
        matches!(&self.sandbox, Some((sandbox, Privilege::Minimal)) if sandbox.grants_extra_access())
    }

    async fn start(&self) -> io::Result<(ProcessTree, pipe::Receiver, Supervisor)> {
        let shell = self.clone();
        let prepare = move || Ok::<_, io::Error>((shell.to_command()?, shell.stdin()?));
        let preparation = tokio::task::spawn_blocking(prepare).await?;
        let ((command, supervisor), stdin) = preparation?;
        let (tree, output) = ProcessTree::spawn_merged(command.into(), stdin)?;
        Ok((tree, output, supervisor))
    }

    /// The command's standard input. It is a file and not a pipe, so that the command needn't read
    /// it to its end.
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
        let unset = UNSET.iter().map(|&name| (name.to_owned(), None));
        let env: Vec<_> = set.chain(unset).chain(self.env.iter().cloned()).collect();
        let (mut command, supervisor) = match &self.sandbox {
            Some((sandbox, privilege)) => {
                let shares_network = self.lifetime == Lifetime::Background;
                sandbox.confine(Invocation { argv, env, privilege: *privilege, shares_network })?
            }
            None => (sandbox::unconfined(&argv, &env)?, Supervisor::default()),
        };
        environment::prepend_to_path(command.current_dir(&self.cwd), &self.path_folders);
        Ok((command, supervisor))
    }
}
