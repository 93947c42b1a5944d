//! The operator's commands: each is checked in full before it changes anything.

use crate::engine::operator::preconditions::non_blank;
use crate::engine::{
    AskKind, Choice, CommandError, Effect, Engine, Event, OperatorCommand, Pace, RunOperation,
    StepId, StepOperation, StepOverride, StopReason,
};

impl Engine {
    pub(in crate::engine) fn on_command(
        &mut self,
        command: OperatorCommand,
    ) -> Result<(), CommandError> {
        let during_rewind = matches!(
            command,
            OperatorCommand::Answer { .. }
                | OperatorCommand::SetPace { .. }
                | OperatorCommand::Resume
                | OperatorCommand::Interrupt
                | OperatorCommand::Stop
        );
        if self.run.rewinds.in_progress().is_some() && !during_rewind {
            return Err(CommandError::RewindInProgress);
        }
        match command {
            OperatorCommand::SetPace { pace } if pace != Pace::Auto && self.run.is_headless() => {
                return Err(CommandError::HeadlessPace);
            }
            OperatorCommand::SetPace { pace } => self.set_pace(pace),
            OperatorCommand::Dispatch { step } => self.dispatch_one(step)?,
            OperatorCommand::DispatchReady => {
                self.run.check_run_operation(RunOperation::Dispatch)?;
                let ready: Vec<_> = self.run.awaiting_manual_start().map(|step| step.id).collect();
                for step in ready {
                    self.emit(Event::StepReleased { step });
                }
            }
            OperatorCommand::Answer { ask, choice, text } => self.answer(ask, choice, text)?,

            OperatorCommand::EditPrompt { step, prompt } => {
                self.run.check_operation(step, StepOperation::Edit)?;
                let prompt = self.store_text(non_blank(prompt)?);
                self.emit(Event::PromptEdited { step, prompt });
            }
            OperatorCommand::Reroute { step, to } => {
                self.run.check_operation(step, StepOperation::Edit)?;
                self.run.check_reroute(&to)?;
                self.emit(Event::Rerouted { step, to });
            }
            OperatorCommand::Skip { step } => {
                self.run.check_operation(step, StepOperation::Skip)?;
                self.override_step(step, StepOverride::Skip);
            }
            OperatorCommand::AnswerByHand { step, text } => {
                self.run.check_operation(step, StepOperation::Edit)?;
                self.parse_reply(step, &text, false).map_err(CommandError::UnusableReply)?;
                self.override_step(step, StepOverride::Answer { text });
            }
            OperatorCommand::Unset { step } => {
                self.run.check_operation(step, StepOperation::Dispatch)?;
                self.emit(Event::StepOverridden { step, step_override: None });
            }
            OperatorCommand::AddStep { agent, prompt, after } => {
                self.add_step(agent, prompt, after)?
            }
            OperatorCommand::Adopt { change } => self.adopt(change)?,
            OperatorCommand::Rebase { target } => self.rebase(target)?,
            OperatorCommand::Pick { contestant } => self.pick(contestant)?,
            OperatorCommand::PayForDraft { backend, usage } => {
                self.emit(Event::DraftPaid { backend, usage });
            }
            OperatorCommand::Message { step, content } => self.message(step, content)?,
            OperatorCommand::InterruptWith { step, content } => {
                self.interrupt_with(step, content)?
            }
            OperatorCommand::InterruptStep { step } => self.interrupt_step(step)?,
            OperatorCommand::HandBack { step, change, session } => {
                self.hand_back(step, change, session)?
            }
            OperatorCommand::Cancel { step } => {
                self.run.check_operation(step, StepOperation::Cancel)?;
                self.emit(Event::CancelRequested { step });
                self.push_effect(Effect::Cancel { step });
            }

            OperatorCommand::ApprovePlan { step } => {
                self.decide_plan(step, Choice::Approve, None)?
            }
            OperatorCommand::AnswerPlan { step, text } => {
                self.decide_plan(step, Choice::Answer, Some(non_blank(text)?))?;
            }

            OperatorCommand::SetMode { mode } => self.set_mode(&mode)?,
            OperatorCommand::ResetBreaker { agent } => self.reset_breaker(agent)?,

            OperatorCommand::SetBreakpoint { breakpoint } => self.set_breakpoint(breakpoint)?,
            OperatorCommand::ClearBreakpoint { breakpoint } => {
                self.emit(Event::BreakpointCleared { breakpoint });
            }

            OperatorCommand::Rewind { step, prompt, to } => {
                self.rewind(step, prompt.map(non_blank).transpose()?, to)?;
            }
            OperatorCommand::EditMessage { step, index, text } => {
                self.edit_message(step, index, non_blank(text)?)?
            }
            OperatorCommand::UndoRewind => self.undo_rewind()?,

            OperatorCommand::Resume => self.resume(self.run.settings.clone())?,
            OperatorCommand::Interrupt if self.run.is_stopped() => {}
            OperatorCommand::Interrupt => self.stop_now(StopReason::Interrupted),
            OperatorCommand::Stop => {
                self.run.check_run_operation(RunOperation::Stop)?;
                self.stop_now(StopReason::Cancelled);
            }
        }
        Ok(())
    }

    fn set_pace(&mut self, pace: Pace) {
        self.emit(Event::PaceSet { pace });
        if pace == Pace::Auto {
            self.withdraw_where(|kind| *kind == AskKind::Plan);
        }
    }

    fn dispatch_one(&mut self, step: Option<StepId>) -> Result<(), CommandError> {
        let step = match step {
            Some(step) => step,
            None => self.run.awaiting_manual_start().next().ok_or(CommandError::NoStepReady)?.id,
        };
        self.run.check_operation(step, StepOperation::Dispatch)?;
        self.emit(Event::StepReleased { step });
        Ok(())
    }

    /// Sets the step's override. It takes effect only when the step is ready, so that the step's
    /// dependents still wait for everything before it.
    pub(super) fn override_step(&mut self, step: StepId, step_override: StepOverride) {
        self.emit(Event::StepOverridden { step, step_override: Some(step_override) });
        self.woken.push(step);
    }

    fn decide_plan(
        &mut self,
        id: StepId,
        choice: Choice,
        text: Option<String>,
    ) -> Result<(), CommandError> {
        let step = self.run.live_step(id)?;
        if !step.history.delegates.iter().any(|job| self.run[*job].is_pending()) {
            return Err(CommandError::NoPendingPlan(id));
        }
        match (step.asks.first(), text) {
            (Some(&ask), text) => self.answer(ask, choice, text)?,
            (None, Some(text)) => self.refuse_plan(id, text),
            (None, None) => self.emit(Event::PlanApproved { step: id }),
        }
        Ok(())
    }

    pub(in crate::engine) fn refuse_plan(&mut self, requester: StepId, text: String) {
        for job in self.run[requester].history.delegates.clone() {
            if self.run[job].is_pending() {
                self.override_step(job, StepOverride::Skip);
            }
        }
        let receiver = self.run.results_receiver(requester).filter(|step| step.result().is_none());
        if let Some(step) = receiver.map(|step| step.id) {
            let text = self.store_text(text);
            self.emit(Event::MessageSent { step, text });
            self.emit(Event::StepReleased { step });
        }
    }
}
