//! Commands that keep running in the background, such as a server, until the agent's turn ends.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use serde_json::{Value, json};
use tokio::task::JoinError;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::args::Args;
use super::call::{self, MAX_TIMEOUT};
use super::shell::capture::Capture;
use super::shell::{CommandOutcome, Running, Shell};
use super::{PatchFilter, ToolOutput, ToolSpec};
use crate::text::command_headline;

/// How much of a job's command is quoted when the agent is told that the job has ended.
const ANNOUNCED_COMMAND_CHARS: usize = 60;

/// How much of a job's command is shown to the operator.
const DESCRIBED_COMMAND_CHARS: usize = 200;

const MAX_RUNNING: usize = 8;
/// How long a new job is watched, so that one which fails at once says so in the same call.
const FIRST_WAIT: Duration = Duration::from_millis(500);
const DEFAULT_WAIT: Duration = Duration::from_secs(2);
/// How long to wait for a job that was told to stop. Its processes are gone sooner, but it may
/// still be waiting for an answer from the operator.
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
    state: JobState,
}

enum JobState {
    /// The job's task hasn't been joined yet, though it may have finished.
    Started(AbortOnDropHandle<CommandOutcome>),
    /// The agent has been told that the job has ended, but hasn't read this last output.
    Announced(ToolOutput),
    /// The agent has read how the job ended.
    Read,
}

impl Jobs {
    /// The name of the tool that reads a job's output and stops it.
    pub const TOOL: &str = "BashOutput";

    /// The BashOutput tool as a model sees it.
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

    /// Starts a job, and returns what it prints in its first moments.
    pub(super) async fn start(
        &mut self,
        shell: Shell,
        filter: PatchFilter,
        cancel: &CancellationToken,
    ) -> ToolOutput {
        if self.0.iter().filter(|job| job.is_running()).count() >= MAX_RUNNING {
            return ToolOutput::failure(format!(
                "{MAX_RUNNING} jobs are running already. Stop one with {} first.",
                Self::TOOL
            ));
        }
        let can_ask = shell.could_ask_for_more();
        let running = match Running::start(&shell).await {
            Ok(running) => running,
            Err(outcome) => return call::describe(outcome, &filter, can_ask),
        };
        let output = Arc::<Capture>::default();
        let stop = cancel.child_token();
        let task = tokio::spawn({
            let (output, stop) = (output.clone(), stop.clone());
            async move { running.finish(&stop, &output).await }
        });
        let state = JobState::Started(AbortOnDropHandle::new(task));
        let mut job = Job { command: shell.command, output, filter, can_ask, stop, state };
        let output = job.watch(self.0.len() + 1, FIRST_WAIT, cancel).await;
        self.0.push(job);
        output
    }

    /// Carries out a BashOutput call.
    pub async fn read(&mut self, input: &Value, cancel: &CancellationToken) -> ToolOutput {
        self.try_read(input, cancel).await.unwrap_or_else(ToolOutput::failure)
    }

    async fn try_read(
        &mut self,
        input: &Value,
        cancel: &CancellationToken,
    ) -> Result<ToolOutput, String> {
        let args = Args::new(input)?;
        let wait = args
            .number("wait")?
            .map_or(DEFAULT_WAIT, |millis| Duration::from_millis(millis as u64));
        let position = self.position(input)?;
        let job = &mut self.0[position];
        if args.flag("stop")? {
            job.stop.cancel();
            Ok(ToolOutput { failed: false, ..job.watch(position + 1, END_WAIT, cancel).await })
        } else {
            Ok(job.watch(position + 1, wait.min(MAX_TIMEOUT), cancel).await)
        }
    }

    /// Describes the job that a BashOutput call names, for the operator.
    pub fn describe(&self, input: &Value) -> String {
        let describe = |at: usize| {
            format!(
                "job {}: {}",
                at + 1,
                command_headline(&self.0[at].command, DESCRIBED_COMMAND_CHARS)
            )
        };
        self.position(input).map(describe).unwrap_or_default()
    }

    /// Whether the job that a BashOutput call names is still running.
    pub fn is_running(&self, input: &Value) -> bool {
        self.position(input).is_ok_and(|at| self.0[at].is_running())
    }

    /// Adds a line to `output` for each job that has ended without the agent knowing.
    pub(super) async fn announce_ended(&mut self, output: &mut ToolOutput) {
        for (index, job) in self.0.iter_mut().enumerate() {
            if let Some(exit) = job.collect_if_ended().await {
                output.text += &format!(
                    "\n[Job {} (`{}`) has ended: {exit}. {} gives its last output.]",
                    index + 1,
                    command_headline(&job.command, ANNOUNCED_COMMAND_CHARS),
                    Self::TOOL
                );
            }
        }
    }

    /// Ends all jobs, and returns once their processes are gone.
    pub async fn end(self) {
        for job in &self.0 {
            job.stop.cancel();
        }
        let tasks = self.0.into_iter().filter_map(|job| match job.state {
            JobState::Started(task) => Some(task),
            JobState::Announced(_) | JobState::Read => None,
        });
        let _ = tokio::time::timeout(END_WAIT, join_all(tasks)).await;
    }

    /// The index of the job that a BashOutput call names.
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
        matches!(&self.state, JobState::Started(task) if !task.is_finished())
    }

    /// If the job has newly ended, keeps its last output for the agent and returns how it ended.
    async fn collect_if_ended(&mut self) -> Option<String> {
        let JobState::Started(task) = &mut self.state else { return None };
        if !task.is_finished() {
            return None;
        }
        let ended = task.await;
        let exit = match &ended {
            Ok(outcome) => outcome.exit.to_string(),
            Err(error) => error.to_string(),
        };
        self.state = JobState::Announced(self.last_output(ended));
        Some(exit)
    }

    fn last_output(&self, ended: Result<CommandOutcome, JoinError>) -> ToolOutput {
        match ended {
            Ok(outcome) => call::describe(outcome, &self.filter, self.can_ask),
            Err(error) => ToolOutput::failure(format!("[{error}]")),
        }
    }

    /// Takes what a running job has printed since the agent last looked.
    fn output_so_far(&self, number: usize) -> ToolOutput {
        let printed = call::output_for_model(&self.output.take(), &self.filter);
        let status_line = format!("[Job {number} is running. {} reads or stops it.]", Jobs::TOOL);
        ToolOutput::success(format!("{printed}\n{status_line}").trim_start().to_owned())
    }

    /// Waits up to `wait` for the job to end, and gives its new output.
    async fn watch(
        &mut self,
        number: usize,
        wait: Duration,
        cancel: &CancellationToken,
    ) -> ToolOutput {
        let mut output = match &mut self.state {
            JobState::Read => return ToolOutput::success(format!("[Job {number} has ended.]")),
            JobState::Announced(output) => std::mem::take(output),
            JobState::Started(task) => {
                match cancel.run_until_cancelled(tokio::time::timeout(wait, task)).await {
                    Some(Ok(ended)) => self.last_output(ended),
                    Some(Err(_)) | None => return self.output_so_far(number),
                }
            }
        };
        self.state = JobState::Read;
        output.text += &format!("\n[Job {number} has ended.]");
        output
    }
}
