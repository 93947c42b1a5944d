//! Handles the updates from a running attempt, and the result that it ends with.

pub(super) mod delegation;
pub(super) mod reply;

use std::path::PathBuf;

use super::operator::breakpoint::stops_after;
use super::{
    AskKind, AttemptFailure, Breakpoint, Effect, Engine, Event, SentPrompt, StepId, StepKind,
    StepOrigin, StepResult, StepRole, StepSpec, StepUpdate, StopReason,
};
use crate::text::cut_middle;
use crate::turn::{Failure, Outage, OutageKind, Reply};

/// The number of consecutive failed attempts after which a step escalates.
pub const MAX_ATTEMPTS: usize = 3;

/// The size to which a failure's cause or a command line is cut, to keep events small.
const MAX_CAUSE_BYTES: usize = 2_000;

/// How one attempt at a step ended.
#[derive(Clone, Debug)]
pub enum AttemptResult {
    /// The agent replied. `heard` counts the operator's messages that it received during the
    /// attempt.
    Replied {
        reply: Reply,
        heard: usize,
    },
    /// A command ran to its end. If it failed, `error` says how.
    Checked {
        output: String,
        error: Option<String>,
    },
    Merged,
    /// The step's parents conflict, or a merge step has left conflicts unresolved.
    Conflict {
        files: Vec<String>,
        edit_in: Option<PathBuf>,
    },
    /// A merge step's agent has resolved what it could. These files conflict without conflict
    /// markers, so the operator must pick a side.
    NeedsSide {
        files: Vec<String>,
    },
    Failed(Failure),
    /// The turn failed after some model calls, and its conversation can go on from the last one.
    Suspended {
        failure: Failure,
        conversation: String,
        heard: usize,
    },
}

impl Engine {
    pub(super) fn on_step_update(&mut self, step: StepId, update: StepUpdate) {
        if !self.run.running.contains(&step) {
            return;
        }
        match update {
            StepUpdate::PromptSent(SentPrompt { system, prompt, tools, model, work_dir }) => {
                self.note_same_model(step, model.as_deref());
                let system = self.store_text(system);
                let prompt = self.store_text(prompt);
                let sent_prompt = SentPrompt { system, prompt, tools, model, work_dir };
                self.emit(Event::PromptSent { step, sent_prompt });
            }
            StepUpdate::Spent(usage) => {
                self.emit(Event::Spent { step, usage });
                let spent = self.run.usage.usd;
                self.check_breakpoints(
                    step,
                    |breakpoint, _| matches!(breakpoint, Breakpoint::Cost(at) if spent >= *at),
                );
            }
            StepUpdate::Unpriced(model) => self.announce_token_limit(&model),
            StepUpdate::CommandRun(command) => {
                let command = cut_middle(&command, MAX_CAUSE_BYTES).into_owned();
                self.emit(Event::CommandRun { step, command });
            }
            StepUpdate::Permission(permission) => {
                self.open_ask(Some(step), AskKind::Permission(permission))
            }
            StepUpdate::Notice(text) => self.add_notice(step, text),
            StepUpdate::BoardChanged(change) => self.emit(Event::BoardChanged { step, change }),
            StepUpdate::DiffCaptured(gate_diff) => {
                let gate_diff = gate_diff.map(|diff| self.store_text(diff));
                self.emit(Event::DiffCaptured { step, gate_diff });
            }
            StepUpdate::CheckReported(report) => self.emit(Event::CheckReported { step, report }),
            StepUpdate::Finished { outcome, files } => {
                self.withdraw_asks(step);
                if let Some(change) = files {
                    self.emit(Event::FilesChanged { step, change });
                }
                self.on_attempt_result(step, outcome);
                if self.run[step].result().is_some() {
                    self.check_breakpoints(step, stops_after);
                }
            }
        }
    }

    fn on_attempt_result(&mut self, id: StepId, outcome: AttemptResult) {
        let is_out_of_time = self.out_of_time.remove(&id);
        match outcome {
            AttemptResult::Replied { reply, heard } => self.on_reply(id, reply, heard),
            AttemptResult::Checked { output, error } => self.on_checked(id, output, error),
            AttemptResult::Merged => self.end_step(id, StepResult::Completed),
            // The arms above have a result to record first, even if the step is being cancelled.
            _ if self.run[id].cancelling => self.on_cancelled(id),
            AttemptResult::Conflict { files, edit_in } => self.on_conflict(id, files, edit_in),
            AttemptResult::NeedsSide { files } => {
                let cause = format!("the conflict in {} is still unresolved", files.join(", "));
                self.add_notice(id, cause.clone());
                self.end_attempt(id, AttemptFailure::Unavailable { cause });
                self.open_ask(Some(id), AskKind::Conflict { files, edit_in: None });
            }
            AttemptResult::Failed(Failure::Fault(cause)) => self.fail_attempt(id, &cause),
            AttemptResult::Failed(Failure::Cancelled) if self.run[id].interrupting => {
                self.on_interrupted(id)
            }
            // The ask to raise the budget comes next, and its answer says whether to go on.
            AttemptResult::Failed(Failure::Cancelled) if self.is_stopped_by_budget(id) => {
                self.end_attempt(id, AttemptFailure::Interrupted);
            }
            AttemptResult::Failed(Failure::Cancelled) => {
                self.end_attempt(id, AttemptFailure::Interrupted);
                match &self.run[id] {
                    step if step.history.commands.is_empty() => {}
                    step if step.spec.kind == StepKind::Merge => self.escalate(id),
                    _ => self.open_ask(Some(id), AskKind::Interrupted),
                }
            }
            // A fallback that lacks its key or its program must not fail a run that could have waited.
            AttemptResult::Failed(Failure::Setup(message)) if self.run.ran_on_fallback(id) => {
                self.emit(Event::NoticeAdded {
                    step: None,
                    text: format!("a fallback can't be used: {message}"),
                });
                self.on_outage(
                    id,
                    Outage { kind: OutageKind::Unreachable, message, retry_after: None },
                );
            }
            AttemptResult::Failed(Failure::Setup(cause)) => {
                self.end_attempt(id, AttemptFailure::Unavailable { cause: cause.clone() });
                self.begin_stopping(StopReason::Failed { reason: cause });
                if self.run.is_baseline(id) {
                    self.cancel_repeatable_steps();
                }
            }
            AttemptResult::Failed(Failure::Outage(outage)) => self.on_outage(id, outage),
            AttemptResult::Suspended { failure, conversation, heard } => {
                let is_cancelled = failure == Failure::Cancelled;
                let is_interrupted = is_cancelled && self.run[id].interrupting;
                let is_paused = is_cancelled && is_out_of_time && !is_interrupted;
                if is_paused || is_interrupted || matches!(failure, Failure::Outage(_)) {
                    // An exchange with an empty reply lets the next attempt go on from here.
                    let reply = self.store_text(String::new());
                    let conversation = Some(self.store_text(conversation));
                    self.emit(Event::Replied { step: id, reply, conversation, heard });
                }
                if is_paused {
                    self.end_attempt(id, AttemptFailure::Paused);
                } else {
                    self.on_attempt_result(id, AttemptResult::Failed(failure));
                }
            }
        }
    }

    /// Cancels the running steps that are safe to run again, because work that can't be checked
    /// isn't worth paying for. A step whose commands may have had lasting effects is left to
    /// finish.
    fn cancel_repeatable_steps(&mut self) {
        let running = self.run.running.iter().copied();
        let repeatable = running.filter(|&step| self.run[step].history.commands.is_empty());
        self.output.effects.extend(repeatable.map(|step| Effect::Cancel { step }));
    }

    /// Ends the running attempt without a result, which makes the step pending again.
    pub(super) fn end_attempt(&mut self, step: StepId, failure: AttemptFailure) {
        self.emit(Event::AttemptEnded { step, failure });
    }

    pub(super) fn fail_attempt(&mut self, id: StepId, cause: &str) {
        let cause = cut_middle(cause, MAX_CAUSE_BYTES).into_owned();
        self.end_attempt(id, AttemptFailure::Failed { cause });
        self.on_failure_counted(id);
    }

    /// Reacts to a failure that was just added to the step's history. If the step has failed too
    /// often, it ends or escalates. Otherwise it is tried again.
    pub(super) fn on_failure_counted(&mut self, id: StepId) {
        let has_opened_breaker = self.count_failure(id);
        self.check_breakpoints(id, |breakpoint, _| *breakpoint == Breakpoint::Failure);
        let step = &self.run[id];
        match (self.run.policy(step).max_attempts, step.history.consecutive_failures) {
            (Some(max_attempts), consecutive_failures) if consecutive_failures >= max_attempts => {
                self.end_step(id, StepResult::Failed { error: self.run.last_failure(step) });
            }
            (None, consecutive_failures)
                if has_opened_breaker || consecutive_failures >= MAX_ATTEMPTS =>
            {
                self.escalate(id)
            }
            _ => {}
        }
    }

    /// Asks the operator what to do with a step that is stuck. For a merge, this asks about its
    /// conflict again.
    fn escalate(&mut self, id: StepId) {
        let step = &self.run[id];
        let kind = if step.spec.kind.merges() {
            self.last_asked(id, |kind| matches!(kind, AskKind::Conflict { .. }))
        } else {
            None
        };
        self.open_ask(Some(id), kind.unwrap_or_else(|| self.run.escalation_ask(step)));
    }

    /// Ends a cancelled step. The run can't continue without a merge, so a cancelled merge goes
    /// back to the operator instead.
    pub(super) fn on_cancelled(&mut self, id: StepId) {
        if self.run[id].spec.kind == StepKind::Merge {
            self.end_attempt(id, AttemptFailure::Interrupted);
            self.escalate(id);
        } else {
            self.end_step(id, StepResult::Cancelled);
        }
    }

    fn on_checked(&mut self, step: StepId, output: String, error: Option<String>) {
        let parsed = self.run.output_schema(&self.run[step]).map(|schema| schema.read(&output));
        let reply = self.store_text(output);
        self.emit(Event::Replied { step, reply, conversation: None, heard: 0 });
        match (parsed, &error) {
            (None, _) => {}
            _ if self.run[step].cancelling => return self.on_cancelled(step),
            (Some(_), Some(cause)) => return self.fail_attempt(step, cause),
            (Some(Err(cause)), _) => return self.fail_attempt(step, &cause),
            (Some(Ok(structured_output)), None) => {
                self.emit(Event::StructuredOutputParsed { step, structured_output })
            }
        }
        let Some(error) = error else { return self.end_step(step, StepResult::Completed) };
        if self.run.is_baseline(step) && self.run.is_project_check(&self.run[step]) {
            let text = format!("the check already fails before any change: {error}");
            self.emit(Event::NoticeAdded { step: None, text });
        }
        self.end_step(step, StepResult::Failed { error });
    }

    fn on_conflict(&mut self, id: StepId, files: Vec<String>, edit_in: Option<PathBuf>) {
        let cause = format!("conflict markers are left in {}", files.join(", "));
        let step = &self.run[id];
        if step.spec.kind.merges() && step.agent().is_some() {
            return self.fail_attempt(id, &cause);
        }
        let merges = step.spec.kind.merges();
        self.end_attempt(id, AttemptFailure::Unavailable { cause });
        if merges {
            return self.open_ask(Some(id), AskKind::Conflict { files, edit_in });
        }

        // Steps that start from the same work share one resolution.
        let step = &self.run[id];
        let parents = self.run.parents(step);
        let shared = self.run.live_steps().find(|merge| {
            matches!(merge.spec.origin, StepOrigin::Conflict { .. })
                && merge.result().is_none_or(|result| *result == StepResult::Completed)
                && !step.spec.after.contains(&merge.id)
                && self.run.parents(merge) == parents
        });
        let merge = match shared {
            Some(merge) => merge.id,
            None => {
                let origin = StepOrigin::Conflict { between: self.run.depends_on(step) };
                let spec = StepSpec {
                    kind: StepKind::Merge,
                    origin,
                    role: StepRole::Work,
                    after: Vec::new(),
                    resumes: None,
                    ..step.spec
                };
                let merge = self.plan_step(spec);
                self.open_ask(Some(merge), AskKind::Conflict { files, edit_in });
                merge
            }
        };
        self.emit(Event::StepJoined { step: merge, waiter: id });
    }
}
