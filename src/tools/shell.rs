//! Runs one command line to its end: for the Bash tool, and for the config's and a team's commands.

use std::fmt;
use std::io;
use std::os::unix::fs::FileExt as _;
use std::os::unix::process::ExitStatusExt as _;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::AsyncReadExt as _;
use tokio::net::unix::pipe;
use tokio::process::Command;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::process::Tree;
use crate::environment::{self, Variable};
use crate::sandbox::{self, Sandbox};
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
const UNATTENDED: [(&str, &str); 4] =
    [("GIT_EDITOR", "true"), ("GIT_TERMINAL_PROMPT", "0"), ("NO_COLOR", "1"), ("PAGER", "cat")];

#[derive(Clone, Debug)]
pub struct Shell {
    pub command: String,
    /// For its stdin.
    pub input: Option<String>,
    pub cwd: PathBuf,
    pub env: Vec<Variable>,
    pub timeout: Duration,
    pub sandbox: Option<Sandbox>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Ran {
    pub exit: Exit,
    /// Standard output and standard error, with a marked cut in the middle if they are long.
    pub output: String,
    /// The line of its output that tells of something that its sandbox may have denied.
    pub denial: Option<String>,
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
    if cancel.is_cancelled() {
        return Ran { exit: Exit::Cancelled, output: String::new(), denial: None };
    }
    let started = shell.stdin().and_then(|stdin| Tree::spawn_merged(shell.to_command()?, stdin));
    let (mut tree, mut pipe) = match started {
        Ok(started) => started,
        Err(error) => {
            let reason = format!("can't start bash in {}: {error}", shell.cwd.display());
            return Ran { exit: Exit::Failed(reason), output: String::new(), denial: None };
        }
    };
    let mut capture = Capture { listener: on_output, ..Capture::default() };
    let ended = CancellationToken::new();
    let supervise = async {
        let exit = tokio::select! {
            status = tree.wait() => match status {
                Ok(status) => status.code().map_or(Exit::Signal(status.signal().unwrap_or(0)), Exit::Code),
                Err(error) => Exit::Failed(format!("lost track of bash: {error}")),
            },
            () = tokio::time::sleep(shell.timeout) => Exit::TimedOut,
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
    let may_be_denied = shell.sandbox.iter().any(Sandbox::holds) && exit != NOT_EXECUTABLE;
    let denial = sandbox::denial(&output, exit.success()).filter(|_| may_be_denied);
    Ran { denial: denial.map(str::to_owned), exit, output }
}

impl Ran {
    /// The output, with the likely cause if the sandbox made the command fail.
    pub fn explained(&self) -> String {
        match self.denial.is_some() && !self.exit.success() {
            true => format!("{}\n[{}]", self.output.trim_end(), sandbox::HINT),
            false => self.output.clone(),
        }
    }
}

impl Shell {
    /// A file, which a command needn't read to its end.
    fn stdin(&self) -> io::Result<Stdio> {
        let Some(input) = &self.input else { return Ok(Stdio::null()) };
        // Where the command may open it again, as `/dev/stdin`.
        let file = match &self.sandbox {
            Some(sandbox) => tempfile::tempfile_in(sandbox.temp()?)?,
            None => tempfile::tempfile()?,
        };
        file.write_all_at(input.as_bytes(), 0)?;
        Ok(file.into())
    }

    fn to_command(&self) -> io::Result<Command> {
        let mut command = Command::new("bash");
        command.args(["--norc", "-c", "--", &self.command]).current_dir(&self.cwd).envs(UNATTENDED);
        for name in UNSET.split(' ') {
            command.env_remove(name);
        }
        environment::change(command.as_std_mut(), &self.env);
        if let Some(sandbox) = &self.sandbox {
            sandbox.confine(command.as_std_mut())?;
        }
        Ok(command)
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
