//! Talks to a child process in JSON lines. Whatever the child prints or fails to read, we never
//! block on it, and the memory for its output is bounded.

mod rpc;
mod stderr;

use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use serde_json::Value;
use tokio::io::{AsyncBufReadExt as _, AsyncReadExt as _, AsyncWriteExt as _, BufReader};
use tokio::process::{ChildStdin, ChildStdout, Command};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::task::AbortOnDropHandle;

pub use self::rpc::{Incoming, RpcPeer};
pub use self::stderr::{QUOTED_BYTES, StderrTail};
use super::TurnContext;
use crate::environment::{self, Variable};
use crate::text::decode;
use crate::tools::process::ProcessTree;
use crate::turn::Failure;

/// The longest line of a child's output that is parsed, in MiB.
const LINE_MIB: u64 = 32;
const LINE_BYTES: u64 = LINE_MIB << 20;
const STALL_NOTICE_AFTER: Duration = Duration::from_secs(60);
/// How long we wait for a child after an interrupt, after closing its input, and for its last
/// output after it has exited.
const GRACE_PERIOD: Duration = Duration::from_secs(2);

/// Builds the command for the program and arguments in `words`, which must not be empty.
pub fn command(words: &[String], cwd: &Path, env: &[Variable]) -> Command {
    let mut command = Command::new(words.first().map_or("", String::as_str));
    command.args(words.iter().skip(1)).current_dir(cwd).env("PWD", cwd);
    environment::apply_variables(command.as_std_mut(), env);
    command
}

/// How long a child may be silent before the operator is told, given the timeout that ends the
/// attempt.
pub fn stall_notice_after(stall_timeout: Duration) -> Duration {
    STALL_NOTICE_AFTER.min(stall_timeout / 2)
}

/// How error messages name a child and its config.
#[derive(Clone)]
pub struct ProgramLabel {
    pub program: String,
    /// Where the agent program is configured, such as `[backends.claude]`.
    pub table: String,
}

/// A running child process that reads and prints one JSON object on each line.
pub struct Child<'a> {
    /// Sent if the step is cancelled, so that the child can stop and say what it has spent.
    pub interrupt: Option<Value>,
    label: ProgramLabel,
    ctx: &'a TurnContext,
    stall_timeout: Duration,
    tree: ProcessTree,
    input: Option<mpsc::UnboundedSender<String>>,
    lines: mpsc::Receiver<Line>,
    stderr: StderrTail,
    _io_tasks: [AbortOnDropHandle<()>; 2],
    status: Option<ExitStatus>,
    /// When we stop waiting for the child. It is set once the child has been interrupted or has
    /// exited.
    deadline: Option<Instant>,
}

enum Line {
    Message(Value),
    TooLong,
}

impl<'a> Child<'a> {
    /// Starts the child. `stall_timeout` is how long it may stay silent.
    pub fn start(
        command: Command,
        label: ProgramLabel,
        stall_timeout: Duration,
        ctx: &'a TurnContext,
    ) -> Result<Self, Failure> {
        let mut tree = ProcessTree::spawn(command, Stdio::piped()).map_err(|error| {
            let ProgramLabel { program, table } = &label;
            Failure::Setup(match error.kind() {
                std::io::ErrorKind::NotFound => {
                    format!("`{program}` is not installed; install it, or give its path in `command` under {table}")
                }
                _ => format!("can't start `{program}`: {error}; check `command` under {table}"),
            })
        })?;
        let (input, queued) = mpsc::unbounded_channel();
        let (found, lines) = mpsc::channel(1);
        Ok(Self {
            _io_tasks: [
                spawn_io_task(write(tree.stdin.take(), queued)),
                spawn_io_task(read(tree.stdout.take(), found)),
            ],
            stderr: StderrTail::follow(tree.stderr.take()),
            interrupt: None,
            input: Some(input),
            status: None,
            deadline: None,
            label,
            ctx,
            stall_timeout,
            tree,
            lines,
        })
    }

    pub fn send(&self, message: &Value) {
        if let Some(input) = &self.input {
            let _ = input.send(format!("{message}\n"));
        }
    }

    /// The next JSON object. Fails once the child has ended, has timed out or was cancelled.
    pub async fn next(&mut self) -> Result<Value, Failure> {
        let since = Instant::now();
        let stalled = stall_notice_after(self.stall_timeout);
        let ctx = self.ctx;
        let mut warned = false;
        loop {
            let wake = since + if warned { self.stall_timeout } else { stalled };
            tokio::select! {
                biased;
                () = ctx.cancel().cancelled(), if self.deadline.is_none() => {
                    self.send(self.interrupt.as_ref().ok_or(Failure::Cancelled)?);
                    self.deadline = Some(Instant::now() + GRACE_PERIOD);
                }
                () = sleep_until(self.deadline.unwrap_or(wake)), if self.status.is_none() && self.deadline.is_some() => {
                    return Err(Failure::Cancelled);
                }
                line = self.lines.recv() => match line {
                    Some(Line::Message(message)) => return Ok(message),
                    Some(Line::TooLong) => {
                        let program = &self.label.program;
                        ctx.notice(format!("skipped a line of `{program}` that is over {LINE_MIB} MiB")).await;
                    }
                    None => return Err(self.exit_failure().await),
                },
                // A process that the child left running may hold its output open, so we don't wait
                // for the output to close.
                Ok(status) = self.tree.wait(), if self.status.is_none() => {
                    self.status = Some(status);
                    self.deadline = Some(Instant::now() + GRACE_PERIOD);
                }
                () = sleep_until(self.deadline.unwrap_or(wake)) => {
                    let ProgramLabel { program, table } = &self.label;
                    if self.deadline.is_some() {
                        return Err(self.exit_failure().await);
                    } else if warned {
                        return Err(Failure::Fault(format!(
                            "`{program}` was silent for {:?}; if it is only slow, raise `stall_timeout` under {table}",
                            self.stall_timeout
                        )));
                    }
                    ctx.notice(format!("stalled: nothing from `{program}` for {stalled:?}")).await;
                    warned = true;
                }
            }
        }
    }

    /// Gives the child time to save its session and exit, and then ends all of its remaining
    /// processes.
    pub async fn close(mut self) {
        self.input = None;
        self.lines.close();
        if !self.ctx.cancel().is_cancelled() {
            let _ = timeout(GRACE_PERIOD, self.tree.wait()).await;
        }
        self.tree.end().await;
    }

    async fn exit_failure(&mut self) -> Failure {
        let how = match timeout(GRACE_PERIOD, self.tree.wait()).await {
            Ok(Ok(status)) => format!("ended ({status})"),
            _ => "closed its output".to_owned(),
        };
        let stderr = self.stderr.text().await;
        let program = &self.label.program;
        Failure::Fault(format!("`{program}` {how} before it had answered\n{stderr}").trim().into())
    }
}

fn spawn_io_task(work: impl Future<Output = Option<()>> + Send + 'static) -> AbortOnDropHandle<()> {
    AbortOnDropHandle::new(tokio::spawn(async { work.await.unwrap_or_default() }))
}

async fn write(
    stdin: Option<ChildStdin>,
    mut lines: mpsc::UnboundedReceiver<String>,
) -> Option<()> {
    let mut stdin = stdin?;
    loop {
        stdin.write_all(lines.recv().await?.as_bytes()).await.ok()?;
    }
}

/// Parses the child's output. It keeps reading after the receiver has closed, so that the child
/// never blocks on a full pipe.
async fn read(stdout: Option<ChildStdout>, found: mpsc::Sender<Line>) -> Option<()> {
    let mut stdout = BufReader::new(stdout?);
    let mut is_in_long_line = false;
    loop {
        let mut line = Vec::new();
        let size = (&mut stdout).take(LINE_BYTES).read_until(b'\n', &mut line).await.ok()?;
        if size == 0 {
            return None;
        }
        let is_cut = size as u64 == LINE_BYTES && !line.ends_with(b"\n");
        // A line that is too long is reported once, and the rest of it is skipped.
        let continues_long_line = is_in_long_line;
        is_in_long_line = is_cut;
        if continues_long_line {
            continue;
        }
        let line = if is_cut {
            Line::TooLong
        } else if let Ok(message @ Value::Object(_)) = serde_json::from_str(&decode(&line)) {
            Line::Message(message)
        } else {
            continue;
        };
        let _ = found.send(line).await;
    }
}
