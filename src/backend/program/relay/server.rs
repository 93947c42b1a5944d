//! Serves the relay's connections: each one runs one command with the built-in Bash tool.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::StreamExt as _;
use tokio::io::AsyncWriteExt as _;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::sync::CancellationToken;

use super::shim;
use super::wire::{RelayRequest, RelayResponse};
use crate::backend::program::action::{ShellCommand, ToolAction};
use crate::backend::program::permission_broker::{AuthorizedCommand, run_command};
use crate::backend::{TurnContext, tool_executor};
use crate::tools::CANCELLED;
use crate::tools::{PreparedCall, ToolOutput, Toolbox};
use crate::turn::Activity;

const REQUEST_BYTES: usize = 1 << 20;

/// Runs the commands that arrive on the relay's socket during one turn.
pub(super) struct Server {
    pub tools: Toolbox,
    pub ctx: TurnContext,
    pub cwd: PathBuf,
    /// The turn's ordinal. It is part of the id of each call that is shown from here, so that
    /// attempts never share an id.
    pub ordinal: usize,
    pub calls_shown: AtomicUsize,
    pub commands: watch::Sender<CommandState>,
}

/// Which commands have been authorized, and which have reached the relay.
#[derive(Default)]
pub(super) struct CommandState {
    pub expected: Vec<Expected>,
    pub last_number: u64,
    /// How many commands arrived without being expected, and have yet to be reported as finished.
    pub unexpected: usize,
    /// How many commands are running.
    pub running: usize,
    /// The ids of the program's running file tools and other calls. No command starts until they
    /// have ended.
    pub holding: HashSet<String>,
}

/// An authorized command that the program is expected to send through the relay.
pub(super) struct Expected {
    /// The program's id for the tool call.
    pub id: String,
    pub number: u64,
    /// `None` once the command has arrived.
    pub waiting: Option<AuthorizedCommand>,
}

impl Server {
    /// Accepts connections until `stop` is cancelled, and then waits for their commands to end.
    pub async fn listen(self: Arc<Self>, listener: UnixListener, stop: CancellationToken) {
        let mut connections = JoinSet::new();
        while let Some(Ok((stream, _))) = stop.run_until_cancelled(listener.accept()).await {
            connections.spawn(self.clone().serve(stream, stop.child_token()));
        }
        drop(listener);
        while connections.join_next().await.is_some() {}
    }

    async fn serve(self: Arc<Self>, stream: UnixStream, cancel: CancellationToken) -> Option<()> {
        let (input, mut output) = stream.into_split();
        let mut lines = FramedRead::new(input, LinesCodec::new_with_max_length(REQUEST_BYTES));
        let request = cancel.run_until_cancelled(lines.next()).await??.ok()?;
        let mut run = std::pin::pin!(self.run(serde_json::from_str(&request).ok()?, &cancel));
        let ran = tokio::select! {
            ran = &mut run => ran,
            // The relay sends nothing more, so this means that the program has killed it.
            _ = lines.next() => {
                cancel.cancel();
                run.await
            }
        };
        let response = RelayResponse { exit_code: ran.exit_code(), output: ran.text };
        let response = serde_json::to_string(&response).ok()? + "\n";
        cancel.run_until_cancelled(output.write_all(response.as_bytes())).await?.ok()
    }

    async fn run(&self, request: RelayRequest, cancel: &CancellationToken) -> ToolOutput {
        let mut authorized = None;
        self.commands.send_modify(|commands| {
            let mut matching =
                commands.expected.iter_mut().filter(|expected| expected.is_meant_by(&request));
            authorized = matching.find_map(|expected| expected.waiting.take());
            if authorized.is_none() {
                commands.unexpected += 1;
            }
        });
        match (authorized, request) {
            (Some(authorized), _) => self.run_authorized(authorized.call, cancel).await,
            (None, RelayRequest::Script { text, folder }) => {
                self.judge_and_run(shim::command_line(&text), &folder, cancel).await
            }
            (None, RelayRequest::Cleared(_)) => ToolOutput::failure(
                "This command is no longer waiting to run. Call it again.".into(),
            ),
        }
    }

    async fn run_authorized(&self, call: PreparedCall, cancel: &CancellationToken) -> ToolOutput {
        let start = |commands: &mut CommandState| {
            let may_start = commands.holding.is_empty();
            if may_start {
                commands.running += 1;
            }
            may_start
        };
        if cancel.run_until_cancelled(self.change_when_possible(start)).await.is_none() {
            return ToolOutput::failure(CANCELLED.into());
        }
        let output = run_command(call, &self.tools, &self.ctx, cancel).await;
        self.commands.send_modify(|commands| commands.running -= 1);
        output
    }

    /// Tries `change` now and after every update of the commands' state, until it returns true.
    pub async fn change_when_possible(&self, change: impl Fn(&mut CommandState) -> bool) {
        let mut changes = self.commands.subscribe();
        while !self.commands.send_if_modified(&change) && changes.changed().await.is_ok() {}
    }

    /// Handles a command that the program didn't ask about, as opencode doesn't for `> file`.
    async fn judge_and_run(
        &self,
        line: &str,
        folder: &Path,
        cancel: &CancellationToken,
    ) -> ToolOutput {
        let folder = folder.strip_prefix(&self.cwd).unwrap_or(folder).to_string_lossy();
        let action = ToolAction::command(line, &self.cwd, &folder, None);
        let call = self.tools.prepare("Bash", &action.bash_input()).await;
        let number = self.calls_shown.fetch_add(1, Ordering::Relaxed) + 1;
        let id = format!("{}.relay{number}", self.ordinal);
        let tool = action.tool;
        let subject = action.subject;
        self.ctx.show(Activity::ToolStarted { call: id.clone(), tool, subject }).await;
        let authorizing = tool_executor::authorize(call.review(), &id, &action.target, &self.ctx);
        let output = match cancel.run_until_cancelled(authorizing).await {
            Some(Ok(())) => self.run_authorized(call, cancel).await,
            Some(Err(reason)) => ToolOutput::failure(reason),
            None => ToolOutput::failure(CANCELLED.into()),
        };
        let text = output.text.clone();
        let failed = output.failed;
        self.ctx.show(Activity::ToolEnded { call: id, output: text, failed, edit: None }).await;
        output
    }
}

impl Expected {
    fn is_meant_by(&self, request: &RelayRequest) -> bool {
        match (request, &self.waiting) {
            (RelayRequest::Cleared(number), _) => *number == self.number,
            (RelayRequest::Script { text, folder }, Some(AuthorizedCommand { command, .. })) => {
                is_same(command, shim::command_line(text).trim(), folder)
            }
            (RelayRequest::Script { .. }, None) => false,
        }
    }
}

/// Whether `line` in `folder` is the command that was authorized. Gemini CLI strips an outer `bash
/// -c`.
fn is_same(authorized: &ShellCommand, line: &str, folder: &Path) -> bool {
    let wraps_line = |words: Vec<String>| match words.as_slice() {
        [_shell, flag, inner] => flag == "-c" && inner.trim() == line,
        _ => false,
    };
    (authorized.line.trim() == line || shlex::split(&authorized.line).is_some_and(wraps_line))
        && authorized.folder.canonicalize().is_ok_and(|authorized| authorized == folder)
}
