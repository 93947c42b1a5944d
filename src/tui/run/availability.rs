//! Decides which actions are currently unavailable in a run, and why.

use super::{ChangesStatus, Focus, Mode, RunScreen};
use crate::engine::RunOperation;
use crate::engine::{self, Step, StepResult, WorkspaceMode};
use crate::engine::{CommandError, StepOperation};
use crate::tui::action::{Action, Scope};

impl RunScreen {
    /// Why `action` is unavailable, or `None` if it is available. An empty reason is not shown to
    /// the operator.
    pub fn unavailable_reason(&self, action: Action) -> Option<&'static str> {
        use Action::*;
        let session = &self.session;
        let run = self.session.run();
        let unless = |is_allowed: bool, reason| (!is_allowed).then_some(reason);
        let refusal =
            |operation| run.check_run_operation(operation).err().map(|cause| short_reason(&cause));
        let has_worktrees = matches!(run.workspace, WorkspaceMode::Worktrees { .. });
        let plan = || session.plan(self.steps.selected());
        let is_untouched = || {
            run.workspace.base() == run.workspace.start()
                && run.steps.iter().all(|step| step.commit().is_none())
        };
        match action {
            Yes | No | Always | Explain | Choose | Inbox => {
                unless(!run.asks.open().is_empty(), "Nothing is waiting for an answer.")
            }
            Continue if run.check_run_operation(RunOperation::Resume).is_ok() => None,
            Step | Continue | Pause | DispatchReady if session.is_completed() => {
                Some("The run has completed. Send a message to go on, or rewind a step.")
            }
            Step | DispatchReady if session.is_active() => refusal(RunOperation::Dispatch),
            StopRun => refusal(RunOperation::Stop),
            Continue if session.is_active() => {
                unless(run.stepping.pace() != engine::Pace::Auto, "")
            }
            Pause => unless(session.is_active() && !run.stepping.is_paused(), ""),
            Message => unless(self.recipient().is_some(), "No agent has a step in this run."),
            Interrupt => unless(
                session.is_live() && self.recipient().is_some_and(|step| step.is_running()),
                "This agent isn't working.",
            ),
            Fix => unless(
                self.fix_request.is_some(),
                "There is nothing to fix: that takes a completed run with a failed check or findings.",
            ),
            EditMessage => unless(run.has_messages(), "You have sent no message in this run."),
            RemoveAttachment => unless(!self.message_box.composer.attachments.is_empty(), ""),
            ApprovePlan | EditPlan => unless(plan().is_some(), "No plan is waiting to start."),
            AnswerPlan => unless(
                plan().is_some_and(|plan| plan.author.is_some()),
                "No agent's plan is waiting to start.",
            ),
            UndoRewind => refusal(RunOperation::UndoRewind),
            Rebase => refusal(RunOperation::Rebase),
            SetMode => refusal(RunOperation::SetMode),
            MoveHeld if session.steps_in_outage().next().is_none() => {
                Some("No step is waiting for a backend.")
            }
            MoveHeld => unless(
                session.alternative_backends().next().is_some(),
                "No other backend is ready.",
            ),
            ResetBreaker => unless(
                run.circuits.values().any(|circuit| !circuit.failures.is_empty()),
                "No agent's circuit breaker has recorded a failure.",
            ),
            Notices => unless(!run.notices.is_empty(), "This run has no notices."),

            Contestants => unless(run.latest_race().is_some(), "This run has no race."),
            PickContestant if let Mode::Race(view) = &self.mode => {
                let refusal = run.check_pick(view.selected(run)?.first.id).err()?;
                Some(short_reason(&refusal))
            }
            Open if matches!(self.mode, Mode::Race(_)) => Some(""),
            DiffRun if matches!(self.mode, Mode::Review(_)) => Some(""),
            _ if action.spec().scope == Scope::Diff
                && let Mode::Review(review) = &self.mode =>
            {
                review.unavailable_reason(action, run)
            }
            DiffRun if !run.running.is_empty() || run.last_review().is_some() => None,
            DiffRun | Try if is_untouched() => Some("No file has been changed yet."),
            Apply | UndoApply | Try | Serve if !has_worktrees => {
                Some("This run has no worktrees: whatever it changed is in your files already.")
            }
            Apply | UndoApply | FollowUp | Commit | PullRequest if !run.is_stopped() => {
                Some("The run is still going. Let it end, or stop it first.")
            }
            Apply | Try | Commit | PullRequest
                if self.changes_status == ChangesStatus::Unchanged =>
            {
                Some("The run changed no file.")
            }
            Apply => unless(!self.changes_status.is_applied(), "The changes are applied already."),
            UndoApply => unless(self.changes_status.is_applied(), "The changes aren't applied."),
            Try => unless(run.running.is_empty(), "Wait until no step is running."),

            Back => unless(self.can_go_back() || !session.is_active() || self.searching, ""),
            NextPane | PreviousPane => {
                unless(matches!(self.mode, Mode::Overview | Mode::Inbox), "")
            }
            NextMatch | PreviousMatch => unless(self.searching, "Search for something first."),
            EditFile => unless(
                self.files.selected_shared_file().is_some(),
                "Only a shared file, such as a note or a blackboard file, can be edited here.",
            ),
            Zoom | Timeline | ShowFiles | AddStep => None,
            _ if action.spec().scope == Scope::Step && self.focus == Focus::Files => Some(""),
            _ if action.spec().scope == Scope::Step => {
                self.selected().map_or(Some("No step is selected."), |step| {
                    self.step_unavailable_reason(step, action)
                })
            }
            _ => None,
        }
    }

    fn step_unavailable_reason(&self, step: &Step, action: Action) -> Option<&'static str> {
        use Action::*;
        let has_failed =
            matches!(step.result(), Some(StepResult::Failed { .. } | StepResult::Cancelled));
        let operation = match action {
            Dispatch | Break => Some(StepOperation::Dispatch),
            EditPrompt if self.session.run().follow_ups().any(|job| job.id == step.id) => None,
            EditPrompt | Reroute | AnswerByHand => Some(StepOperation::Edit),
            Skip => Some(StepOperation::Skip),
            TakeOver | TakeOverInEditor | OpenSession => Some(StepOperation::Message),
            Cancel => Some(StepOperation::Cancel),
            Rewind => Some(StepOperation::Rewind),
            _ => None,
        };
        if let Some(operation) = operation {
            let refusal = self.session.run().check_operation(step.id, operation).err()?;
            return Some(short_reason(&refusal));
        }
        let (is_allowed, reason) = match action {
            Retry => (has_failed, "This step hasn't failed. Rewind it to do it again."),
            Takes => (
                !self.session.run().earlier_takes(step.id).is_empty(),
                "This step has no earlier take.",
            ),
            Sent => (
                step.history.sent_prompt.is_some() && step.agent().is_some(),
                "Nothing has been sent to a model for this step.",
            ),
            DiffStep => (
                step.range().is_some() || step.spec.kind.merges() || step.is_running(),
                "This step has changed no file.",
            ),
            _ => (true, ""),
        };
        (!is_allowed).then_some(reason)
    }
}

/// The engine's reason for refusing an operation, for the status line.
fn short_reason(refusal: &CommandError) -> &'static str {
    match refusal {
        CommandError::NotAnAgentStep { .. } => "No agent does this step.",
        CommandError::AlreadyEnded => {
            "The run has ended. Send a message to go on, or rewind a step."
        }
        CommandError::NotCompleted => "The run hasn't completed. Let it finish first.",
        CommandError::NoWorktreesToRebase => {
            "This run has no worktrees, so it has nothing to rebase."
        }
        CommandError::AlreadyWinner(_) => "This contestant is the winner already.",
        CommandError::ContestantWithoutResult { .. } => {
            "This contestant has no result. Rewind its first step to let it try again."
        }
        CommandError::NoStepReady => "No step is ready to start.",
        CommandError::NothingRewound => "Nothing has been rewound.",
        CommandError::RewindOutdated => {
            "Steps have been added since the rewind. Rewind the step again instead."
        }
        CommandError::NoConsensusLoop => "This team has no consensus loop.",
        CommandError::StepNotPending { .. } => {
            "This step has started. Rewind it to do it differently."
        }
        CommandError::StepNotRunning(_) => "This step isn't running.",
        CommandError::StepNotStarted(_) => "This step hasn't started.",
        CommandError::StepBlocked { .. } => "This step never ran. Rewind the step that blocked it.",
        CommandError::StepSuperseded(_) => "A rewind has superseded this step.",
        CommandError::MergeNotSkippable => "A merge can't be skipped. Take a side instead.",
        CommandError::MergeNotCancellable => {
            "A merge can't be cancelled. Merging takes only a moment."
        }
        _ => "That can't be done now.",
    }
}
