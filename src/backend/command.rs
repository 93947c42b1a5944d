//! Runs any program as an agent. The program gets the prompt on stdin, and prints its reply on
//! stdout.

use std::io;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use encoding_rs::{Decoder, UTF_8};
use futures::future::BoxFuture;
use futures::{StreamExt, stream};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::io::ReaderStream;

use super::temp_files::{temp_file_failure, write_temp_file};
use super::{Backend, Exchange, Turn, TurnContext, api, skill_files, stdio};
use crate::backend::descriptor::{CommandIsolation, Descriptor};
use crate::config::{
    BackendConfig, BackendDefaults, BackendKind, BillingModel, Credentials, KindCapabilities,
    KindSelector,
};
use crate::text::{decode, decode_next};
use crate::tools::Toolbox;
use crate::tools::process::ProcessTree;
use crate::turn::Content;
use crate::turn::{Activity, Failure, Pricing, Reply, Usage};

const STALL_TIMEOUT: Duration = Duration::from_secs(600);
/// How long a stray process may keep the pipes open once the program has ended.
const PIPE_CLOSE_TIMEOUT: Duration = Duration::from_secs(1);
const REPLY_MIB: usize = 4;
const REPLY_BYTES: usize = REPLY_MIB << 20;
/// Past this many bytes, stderr is no sign of progress.
const STDERR_PROGRESS_BYTES: usize = 16 << 20;

/// Any program of the user's, which reads the prompt and prints the reply.
pub const DESCRIPTOR: Descriptor = Descriptor {
    kind: BackendKind {
        id: "command",
        selector: KindSelector::Id,
        is_ready_made: false,
        keys: &["command", "env"],
        defaults: BackendDefaults::NONE,
        server: None,
        vendor: None,
        credentials: Credentials::NONE,
        billing: BillingModel::Key,
        capabilities: KindCapabilities { is_program: true, ..KindCapabilities::NONE },
        caveats: &["The rules and an agent's tools don't bind it, and its cost is unknown."],
    },
    commands: CommandIsolation::Unsandboxed,
    open_session: None,
    open: |request| {
        let backend = CommandBackend::new(request.name, request.backend);
        Ok(Arc::new(backend.ok_or_else(|| request.missing_key("command"))?))
    },
};

/// A backend of the kind `command`.
pub struct CommandBackend {
    name: String,
    program: String,
    config: BackendConfig,
}

impl CommandBackend {
    /// Returns `None` if `config` names no program.
    pub fn new(name: &str, config: &BackendConfig) -> Option<Self> {
        let program = config.command.first()?.clone();
        Some(Self { name: name.to_owned(), program, config: config.clone() })
    }

    async fn run(&self, turn: Turn, ctx: &TurnContext) -> Result<Reply, Failure> {
        let Self { name, program, .. } = self;
        let folder = tempfile::tempdir().map_err(temp_file_failure)?;
        let skills = skill_files::offer(&turn, folder.path(), ctx).await?.unwrap_or_default();
        let system = write_temp_file(folder.path(), "md", &format!("{}{skills}", turn.system))?;
        // We can't see what the program does, so we assume that it runs commands if its agent has
        // the Bash tool.
        if Toolbox::new(turn.tool_context.clone()).has("Bash") {
            ctx.record_command(&self.config.command.join(" ")).await;
        }
        let mut tree = ProcessTree::spawn(self.command(&turn, &system), Stdio::piped()).map_err(|error| {
            Failure::Setup(format!(
                "can't start `{program}` in {}: {error}; install it, or correct `command` under \
                 [backends.{name}]",
                turn.tool_context.cwd.display()
            ))
        })?;

        let stdin = tree.stdin.take();
        let prompt =
            ctx.without_images(prompt_with_history(&turn.history, &turn.prompt), program).await;
        // A program needn't read its input, so this may fail or never end.
        let feed = tokio::spawn(async move { stdin?.write_all(prompt.as_bytes()).await.ok() });
        ctx.report_usage(Usage { pricing: Pricing::Unknown, ..Usage::default() }).await;
        let mut captured = CapturedOutput::new();
        let ended = ctx
            .cancel()
            .run_until_cancelled(self.read_until_exit(&mut tree, &mut captured, ctx))
            .await;
        tree.end().await;
        feed.abort();

        let problem = match ended.ok_or(Failure::Cancelled)? {
            Ok(status) if status.success() => {
                return Ok(Reply { text: captured.reply.trim().to_owned(), ..Reply::default() });
            }
            Ok(status) => format!("failed ({status})"),
            Err(problem) => problem,
        };
        Err(Failure::Fault(
            format!("`{program}` {problem}\n{}", decode(&captured.stderr)).trim().into(),
        ))
    }

    fn command(&self, turn: &Turn, system: &Path) -> Command {
        let mut command =
            stdio::command(&self.config.command, &turn.tool_context.cwd, &turn.tool_context.env);
        command
            .envs(&self.config.env)
            .env("HARNESS_AGENT", &turn.agent)
            .env("HARNESS_MODEL", self.model(turn.model.as_deref()).unwrap_or_default())
            .env("HARNESS_SYSTEM_PROMPT_FILE", system);
        command
    }

    /// Reads stdout and stderr until the program has ended. The error completes a sentence that
    /// starts with the program's name.
    async fn read_until_exit(
        &self,
        tree: &mut ProcessTree,
        captured: &mut CapturedOutput,
        ctx: &TurnContext,
    ) -> Result<ExitStatus, String> {
        let stdout =
            stream::iter(tree.stdout.take()).flat_map(ReaderStream::new).map(Chunk::Stdout);
        let stderr =
            stream::iter(tree.stderr.take()).flat_map(ReaderStream::new).map(Chunk::Stderr);
        let mut output = stream::select(stdout, stderr);
        let timeout = self.config.stall_timeout.unwrap_or(STALL_TIMEOUT);
        let mut status = None;
        let mut open = true;
        let mut since = Instant::now();
        let stalled = stdio::stall_notice_after(timeout);
        let mut warned_of = None;
        while open || status.is_none() {
            let time_limit = if status.is_some() { PIPE_CLOSE_TIMEOUT } else { timeout };
            tokio::select! {
                chunk = output.next(), if open => match chunk {
                    Some(Chunk::Stdout(Ok(bytes))) => {
                        captured.add_stdout(&bytes, ctx).await?;
                        since = Instant::now();
                    }
                    Some(Chunk::Stderr(Ok(bytes))) if captured.add_stderr(&bytes) => since = Instant::now(),
                    Some(Chunk::Stderr(_)) => {}
                    Some(Chunk::Stdout(Err(error))) => return Err(format!("can't be read: {error}")),
                    None => open = false,
                },
                ended = tree.wait(), if status.is_none() => {
                    status = Some(ended.map_err(|error| format!("can't be waited for: {error}"))?);
                    since = Instant::now();
                }
                () = sleep_until(since + stalled), if status.is_none() && warned_of != Some(since) => {
                    warned_of = Some(since);
                    ctx.notice(format!("stalled: nothing from `{}` for {stalled:?}", self.program)).await;
                }
                () = sleep(time_limit.saturating_sub(since.elapsed())) => break,
            }
        }
        status.ok_or_else(|| {
            format!(
                "made no progress for {timeout:?}; if it is only slow, raise `stall_timeout` under \
                 [backends.{}]",
                self.name
            )
        })
    }
}

impl Backend for CommandBackend {
    /// Doesn't start the program, because that could spend money.
    fn check<'a>(&'a self, _: &'a TurnContext) -> BoxFuture<'a, Result<String, Failure>> {
        Box::pin(async { Ok(format!("runs `{}`, which wasn't tried", self.program)) })
    }

    /// An alias that the config doesn't map is passed on for the program to interpret.
    fn model(&self, wanted: Option<&str>) -> Option<String> {
        let written = wanted.or(self.config.model.as_deref()).filter(|name| *name != "inherit");
        api::resolve(&self.config, None, wanted).or(written.map(str::to_owned))
    }

    fn turn<'a>(
        &'a self,
        turn: Turn,
        ctx: &'a TurnContext,
    ) -> BoxFuture<'a, Result<Reply, Failure>> {
        Box::pin(self.run(turn, ctx))
    }
}

/// The result of one read from a program's output.
enum Chunk<Bytes> {
    Stdout(io::Result<Bytes>),
    Stderr(io::Result<Bytes>),
}

/// What a program has printed.
struct CapturedOutput {
    reply: String,
    decoder: Decoder,
    /// The end of stderr.
    stderr: Vec<u8>,
    stderr_bytes: usize,
}

impl CapturedOutput {
    fn new() -> Self {
        Self { reply: String::new(), decoder: UTF_8.new_decoder(), stderr: vec![], stderr_bytes: 0 }
    }

    async fn add_stdout(&mut self, bytes: &[u8], ctx: &TurnContext) -> Result<(), String> {
        let text = decode_next(&mut self.decoder, bytes);
        self.reply.push_str(&text);
        if self.reply.len() > REPLY_BYTES {
            return Err(format!("printed more than {REPLY_MIB} MiB; send its logs to stderr"));
        }
        ctx.show(Activity::Text { text }).await;
        Ok(())
    }

    /// Adds bytes from stderr, and returns whether they still count as a sign of progress.
    fn add_stderr(&mut self, bytes: &[u8]) -> bool {
        self.stderr.extend(bytes);
        self.stderr.drain(..self.stderr.len().saturating_sub(stdio::QUOTED_BYTES));
        self.stderr_bytes = self.stderr_bytes.saturating_add(bytes.len());
        self.stderr_bytes <= STDERR_PROGRESS_BYTES
    }
}

/// Puts the earlier exchanges before the prompt, for a program that has no memory of them.
pub(super) fn prompt_with_history(history: &[Exchange], prompt: &Content) -> Content {
    let mut combined = Content::default();
    for Exchange { prompt: Content { text, images }, reply, .. } in history {
        combined.text += &format!(
            "<earlier_prompt>\n{text}\n</earlier_prompt>\n<your_reply>\n{reply}\n</your_reply>\n\n"
        );
        combined.images.extend(images.iter().cloned());
    }
    combined.text += &prompt.text;
    combined.images.extend(prompt.images.iter().cloned());
    combined
}
