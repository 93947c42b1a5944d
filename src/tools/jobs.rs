//! Commands that keep running in the background, such as a server, until the agent's turn ends.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::args::Args;
use super::call::{self, TIMEOUT_LIMIT};
use super::capture::Capture;
use super::shell::{CommandOutcome, Running, Shell};
use super::{PatchFilter, ToolOutput, ToolSpec};
use crate::text::command_headline;

const MOST_RUNNING: usize = 8;
/// How long a new job is watched, so that one which fails at once says so in the same call.
const FIRST_WAIT: Duration = Duration::from_millis(500);
const USUAL_WAIT: Duration = Duration::from_secs(2);
/// How long a job gets to end. Its processes are gone sooner, but it may have an open ask.
const END_WAIT: Duration = Duration::from_secs(6);

/// The background jobs of one turn, numbered from 1. Dropping this ends them.
#[derive(Default)]
pub struct Jobs(Vec<Job>);

struct Job {
    command: String,
    output: Arc<Capture>,
    filter: PatchFilter,
    can_ask: bool,
    stop: CancellationToken,
    /// `None` once the agent has been told how the job ended.
    task: Option<AbortOnDropHandle<CommandOutcome>>,
}

impl Jobs {
    /// The tool that reads a job's output and stops it.
    pub const TOOL: &str = "BashOutput";

    pub fn spec() -> ToolSpec {
        let of = |kind: &str, about: &str| json!({"type": kind, "description": about});
        ToolSpec {
            name: Self::TOOL.to_owned(),
            description: "Gives what a background job has printed since you last looked."
                .to_owned(),
            schema: json!({
                "type": "object",
                "properties": {
                    "job": of("integer", "The job's number"),
                    "wait": of("integer", "Milliseconds to wait for it to end: 2000 by default"),
                    "stop": of("boolean", "End the job"),
                },
                "required": ["job"],
            }),
        }
    }

    pub(super) async fn start(
        &mut self,
        shell: Shell,
        filter: PatchFilter,
        cancel: &CancellationToken,
    ) -> ToolOutput {
        if self.0.iter().filter(|job| job.is_running()).count() >= MOST_RUNNING {
            return ToolOutput::failure(format!(
                "{MOST_RUNNING} jobs are running already. Stop one with {} first.",
                Self::TOOL
            ));
        }
        let can_ask = shell.could_ask_for_more();
        let running = match Running::start(&shell).await {
            Ok(running) => running,
            Err(ran) => return call::describe(ran, &filter, can_ask),
        };
        let (output, stop) = (Arc::<Capture>::default(), cancel.child_token());
        let task = tokio::spawn({
            let (output, stop) = (output.clone(), stop.clone());
            async move { running.finish(&stop, &output).await }
        });
        let task = Some(AbortOnDropHandle::new(task));
        let mut job = Job { command: shell.command, output, filter, can_ask, stop, task };
        let output = job.watch(self.0.len() + 1, FIRST_WAIT, cancel).await;
        self.0.push(job);
        output
    }

    /// Carries out a call of the tool.
    pub async fn read(&mut self, input: &Value, cancel: &CancellationToken) -> ToolOutput {
        let request = Args::new(input).and_then(|args| {
            let wait = args.number("wait")?.map(|millis| Duration::from_millis(millis as u64));
            Ok((self.position(input)?, wait.unwrap_or(USUAL_WAIT), args.flag("stop")?))
        });
        match request {
            Err(reason) => ToolOutput::failure(reason),
            Ok((position, _, true)) => {
                let job = &mut self.0[position];
                job.stop.cancel();
                ToolOutput { failed: false, ..job.watch(position + 1, END_WAIT, cancel).await }
            }
            Ok((position, wait, false)) => {
                self.0[position].watch(position + 1, wait.min(TIMEOUT_LIMIT), cancel).await
            }
        }
    }

    /// What a call of the tool is aimed at, for the operator.
    pub fn describe(&self, input: &Value) -> String {
        let describe =
            |at: usize| format!("job {}: {}", at + 1, command_headline(&self.0[at].command, 200));
        self.position(input).map(describe).unwrap_or_default()
    }

    /// Whether the job that a call of the tool names is still running.
    pub fn is_running(&self, input: &Value) -> bool {
        self.position(input).is_ok_and(|at| self.0[at].is_running())
    }

    /// Ends all jobs, and returns once their processes are gone.
    pub async fn end(self) {
        self.0.iter().for_each(|job| job.stop.cancel());
        let tasks = self.0.into_iter().filter_map(|job| job.task);
        let _ = tokio::time::timeout(END_WAIT, join_all(tasks)).await;
    }

    fn position(&self, input: &Value) -> Result<usize, String> {
        let position = Args::new(input)?.required_number("job")?.checked_sub(1);
        position.filter(|at| *at < self.0.len()).ok_or_else(|| {
            "There is no such job. Jobs end with the turn that started them, so start it again with \
             run_in_background."
                .to_owned()
        })
    }
}

impl Job {
    fn is_running(&self) -> bool {
        self.task.as_ref().is_some_and(|task| !task.is_finished())
    }

    /// Waits up to `wait` for the job to end, and gives its new output.
    async fn watch(
        &mut self,
        number: usize,
        wait: Duration,
        cancel: &CancellationToken,
    ) -> ToolOutput {
        let Some(task) = &mut self.task else {
            return ToolOutput::done(format!("[Job {number} has ended.]"));
        };
        let Some(Ok(ended)) = cancel.run_until_cancelled(tokio::time::timeout(wait, task)).await
        else {
            let printed = call::output_for_model(&self.output.take(), &self.filter);
            let state = format!("[Job {number} is running. {} reads or stops it.]", Jobs::TOOL);
            return ToolOutput::done(format!("{printed}\n{state}").trim_start().to_owned());
        };
        self.task = None;
        let mut output = match ended {
            Ok(ran) => call::describe(ran, &self.filter, self.can_ask),
            Err(error) => ToolOutput::failure(format!("[{error}]")),
        };
        output.text += &format!("\n[Job {number} has ended.]");
        output
    }
}
