//! Runs the operator's `[hooks]` commands in the background. A hook never delays a step.

use std::io::{self, Write as _};
use std::process::Stdio;
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt as _, AsyncWriteExt as _};
use tokio::process::Command;
use tokio::sync::mpsc;
use tokio_util::task::TaskTracker;

use crate::engine::{AskKind, Event, EventEnvelope, Run, RunVerdict, StopReason};
use crate::hub::ipc::server::ClientMessage;
use crate::hub::{AUTO, detach};
use crate::project::run_context::RunContext;
use crate::store::RunId;
use crate::tools::process::ProcessTree;
use crate::{environment, text};

/// How many characters of a failed hook's stderr its notice quotes.
const STDERR_CHARS: usize = 300;

/// Starts the hooks that a run's events trigger, and tracks those that are still running.
pub(in crate::hub) struct Hooks {
    context: Arc<RunContext>,
    hub: mpsc::Sender<ClientMessage>,
    running: TaskTracker,
    /// Whether the run has started or resumed under this hub, and not stopped since. A stop that
    /// only comes from crash recovery or a rewind must not fire `on_end`.
    is_run_active: bool,
}

impl Hooks {
    pub fn new(
        context: Arc<RunContext>,
        hub: mpsc::Sender<ClientMessage>,
        is_run_active: bool,
    ) -> Self {
        Self { context, hub, running: TaskTracker::new(), is_run_active }
    }

    /// Fires the hooks for one event. `run` may already include later events, so an ask that the
    /// hub answered at once is closed in it, and doesn't fire `on_ask`.
    pub fn observe(&mut self, run: &Run, record: &EventEnvelope) {
        match &record.event {
            // The run that picks a team only prepares the real one, so it fires no hooks.
            _ if run.team.name == AUTO => {}
            Event::RunStarted { .. } | Event::RunResumed { .. } => self.is_run_active = true,
            Event::AskOpened { ask, kind: matter, .. } => {
                if run.asks.open().contains(ask) {
                    self.fire("on_ask", run, record);
                }
                if let AskKind::Escalation { .. } | AskKind::ConsensusEscalation { .. } = matter {
                    self.fire("on_escalation", run, record);
                }
            }
            Event::RunStopped { stop } if self.is_run_active || *stop == StopReason::Cancelled => {
                self.is_run_active = false;
                self.fire("on_end", run, record);
            }
            _ => {}
        }
    }

    /// Returns once every hook has ended or timed out.
    pub async fn finish(self) {
        self.running.close();
        self.running.wait().await;
    }

    fn fire(&self, hook: &'static str, run: &Run, record: &EventEnvelope) {
        let RunContext { project, run: id, secrets, .. } = &*self.context;
        let Some(command_line) = project.catalog.config.hooks.commands.get(hook).cloned() else {
            return;
        };
        let mut input = payload(id, run, record);
        input["hook"] = json!(hook);
        input["project"] = json!(project.catalog.locations.project.to_string_lossy());
        let input = format!("{}\n", secrets.redact_in(input));

        let context = self.context.clone();
        let hub = self.hub.clone();
        self.running.spawn(async move {
            let Err(cause) = execute(&context, &command_line, &input).await else { return };
            let notice = context.secrets.redact(format!("the hook {hook} failed: {cause}"));
            // If the hub has already shut down, the notice can't be stored, so print it.
            if hub.send(ClientMessage::Notice(notice.clone())).await.is_err() {
                let _ = writeln!(
                    io::stderr(),
                    "run {}: {}",
                    context.run,
                    text::escape_controls(&notice)
                );
            }
        });
    }
}

fn payload(id: &RunId, run: &Run, record: &EventEnvelope) -> Value {
    let (asks, status, text): (Vec<_>, _, _) = match &record.event {
        Event::AskOpened { ask, .. } => {
            let ask = run.ask(*ask);
            (ask.into_iter().collect(), run.status().name(), ask.map(|ask| run.describe(ask)))
        }
        Event::RunStopped { stop } => {
            let text = match (stop, run.inbox().next(), run.verdict()) {
                (StopReason::Waiting, Some(ask), _) => run.describe(ask),
                (StopReason::Failed { reason }, ..) => reason.clone(),
                (_, _, Some(RunVerdict::Blocked(blocker))) => blocker.to_string(),
                _ => run.task.headline(),
            };
            (
                run.inbox().collect(),
                stop.status().name(),
                Some(format!("{}: {text}", stop.status().name())),
            )
        }
        _ => (Vec::new(), run.status().name(), None),
    };
    json!({
        "run": id,
        "team": run.team.name,
        "task": run.task.headline(),
        "status": status,
        "verdict": run.verdict().as_ref().map(RunVerdict::name),
        "verdict_details": run.verdict_details(),
        "cost_usd": run.usage.cost(),
        "text": text,
        "asks": asks.into_iter().map(|ask| detach::ask_json(id, run, ask)).collect::<Vec<_>>(),
        "event": record,
    })
}

async fn execute(context: &RunContext, command_line: &str, input: &str) -> Result<(), String> {
    let catalog = &context.project.catalog;
    let mut command = Command::new("bash");
    command.args(["-c", command_line]).current_dir(&catalog.locations.project);
    let withheld: Vec<_> = context.secrets.withheld().collect();
    environment::apply_variables(command.as_std_mut(), &withheld);
    let mut tree = ProcessTree::spawn(command, Stdio::piped())
        .map_err(|cause| format!("can't start bash: {cause}"))?;

    let stdin = tree.stdin.take();
    let stdout = tree.stdout.take();
    let stderr = tree.stderr.take();
    // A hook needn't read its input.
    let write_input = async { stdin?.write_all(input.as_bytes()).await.ok() };
    let work =
        async { tokio::join!(tree.wait(), read_head(stderr), read_head(stdout), write_input) };
    let timeout = catalog.config.hooks.timeout;
    let outcome = tokio::time::timeout(timeout, work).await;
    tree.end().await;
    match outcome {
        Ok((Ok(status), ..)) if status.success() => Ok(()),
        Ok((Ok(status), stderr, ..)) => {
            // Redact before truncating, because truncating could split a key.
            let stderr = context.secrets.redact(text::decode(&stderr).into_owned());
            Err(format!("{status}. {}", text::headline(&stderr, STDERR_CHARS)))
        }
        Ok((Err(cause), ..)) => Err(cause.to_string()),
        Err(_) => Err(format!("it took more than {timeout:?}; raise `timeout` under [hooks]")),
    }
}

/// Returns the first 64 KiB of `output`. It discards the rest, so that the hook never blocks on a
/// full pipe.
async fn read_head(output: Option<impl AsyncRead + Unpin>) -> Vec<u8> {
    let mut start = Vec::new();
    if let Some(mut output) = output {
        let _ = (&mut output).take(64 << 10).read_to_end(&mut start).await;
        let _ = tokio::io::copy(&mut output, &mut tokio::io::sink()).await;
    }
    start
}
