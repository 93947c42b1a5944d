//! The operator's commands: each is checked in full before it changes anything.

use super::error::{filled, refuse};
use crate::engine::{
    AskKind, Choice, Command, CommandError, Effect, Engine, Event, Pace, StepId, StepKind,
    StepOverride, StopReason,
};

impl Engine {
    pub(in crate::engine) fn on_command(&mut self, command: Command) -> Result<(), CommandError> {
        let during_rewind = matches!(
            command,
            Command::Answer { .. }
                | Command::SetPace { .. }
                | Command::Resume
                | Command::Interrupt
                | Command::Stop
        );
        if self.run.rewinding.is_some() && !during_rewind {
            return refuse("a rewind is under way; try again when it is through");
        }
        match command {
            Command::SetPace { pace } if pace != Pace::Auto && self.run.is_headless() => {
                return refuse("nobody is there to let a headless run go on; resume it in the app");
            }
            Command::SetPace { pace } => self.set_pace(pace),
            Command::Dispatch { step } => self.dispatch_one(step)?,
            Command::DispatchReady => {
                let ready: Vec<_> = self.run.awaiting_key().map(|step| step.id).collect();
                if ready.is_empty() {
                    return refuse("no step is ready to start");
                }
                ready.into_iter().for_each(|step| self.emit(Event::StepReleased { step }));
            }
            Command::Answer { ask, choice, text } => self.answer(ask, choice, text)?,

            Command::EditPrompt { step, prompt } => {
                self.pending_step(step).and(self.agent_step(step))?;
                let prompt = self.store_text(filled(prompt)?);
                self.emit(Event::PromptEdited { step, prompt });
            }
            Command::Reroute { step, to } => {
                self.pending_step(step).and(self.agent_step(step))?;
                self.check_reroute(&to)?;
                self.emit(Event::Rerouted { step, to });
            }
            Command::Skip { step } => {
                if self.pending_step(step)?.spec.kind == StepKind::Merge {
                    return refuse("a merge can't be skipped; take a side instead");
                }
                self.preset(step, StepOverride::Skip);
            }
            Command::AnswerByHand { step, text } => {
                self.pending_step(step).and(self.agent_step(step))?;
                self.read(step, &text, false).map_err(CommandError)?;
                self.preset(step, StepOverride::Answer { text });
            }
            Command::Unset { step } => {
                self.pending_step(step)?;
                self.emit(Event::StepOverridden { step, preset: None });
            }
            Command::AddStep { agent, prompt, after } => self.add_step(agent, prompt, after)?,
            Command::Adopt { change } => self.adopt(change)?,
            Command::Message { step, text } => self.message(step, filled(text)?)?,
            Command::Cancel { step } => {
                if !self.live_step(step)?.is_running() {
                    return refuse(format!("step {step} isn't running; skip or rewind it instead"));
                }
                if self.run[step].spec.kind == StepKind::Merge && self.run[step].agent().is_none() {
                    return refuse("a merge can't be cancelled; it is over in a moment");
                }
                self.emit(Event::CancelRequested { step });
                self.effect(Effect::Cancel { step });
            }

            Command::ApprovePlan { step } => self.decide_plan(step, Choice::Approve, None)?,
            Command::AnswerPlan { step, text } => {
                self.decide_plan(step, Choice::Answer, Some(filled(text)?))?;
            }

            Command::SetMode { mode } => self.set_mode(&mode)?,
            Command::ResetBreaker { agent } => self.reset_breaker(agent)?,

            Command::SetBreakpoint { breakpoint } => self.set_breakpoint(breakpoint)?,
            Command::ClearBreakpoint { breakpoint } => {
                self.emit(Event::BreakpointCleared { breakpoint });
            }

            Command::Rewind { step, prompt, to } => {
                self.rewind(step, prompt.map(filled).transpose()?, to)?;
            }
            Command::UndoRewind => self.undo_rewind()?,

            Command::Resume => self.resume(self.run.settings.clone())?,
            Command::Interrupt if self.run.stop.is_some() => {}
            Command::Interrupt => self.begin_stopping(StopReason::Interrupted, true),
            Command::Stop => match self.run.stop {
                None | Some(StopReason::Waiting | StopReason::Interrupted) => {
                    self.begin_stopping(StopReason::Cancelled, true);
                }
                Some(_) => return refuse("the run has already ended"),
            },
        }
        Ok(())
    }

    fn set_pace(&mut self, pace: Pace) {
        self.emit(Event::PaceSet { pace });
        if pace == Pace::Auto {
            self.withdraw_where(|matter| *matter == AskKind::Plan);
        }
    }

    fn dispatch_one(&mut self, step: Option<StepId>) -> Result<(), CommandError> {
        let step = match step {
            Some(step) => self.pending_step(step)?,
            None => match self.run.awaiting_key().next() {
                Some(step) => step,
                None => return refuse("no step is ready to start"),
            },
        };
        self.emit(Event::StepReleased { step: step.id });
        Ok(())
    }

    /// Takes effect in the step's turn, so that what waits for it still waits for all before it.
    fn preset(&mut self, step: StepId, preset: StepOverride) {
        self.emit(Event::StepOverridden { step, preset: Some(preset) });
        self.woken.push(step);
    }

    fn message(&mut self, id: StepId, text: String) -> Result<(), CommandError> {
        let step = self.live_step(id)?;
        if step.result().is_some() || step.agent().is_none() {
            return refuse(format!("no agent is at work on step {id}; add a step or rewind it"));
        }
        if step.is_running() {
            self.effect(Effect::SendMessage { step: id, text: text.clone() });
        }
        let text = self.store_text(text);
        self.emit(Event::MessageSent { step: id, text });
        Ok(())
    }

    fn decide_plan(
        &mut self,
        id: StepId,
        choice: Choice,
        text: Option<String>,
    ) -> Result<(), CommandError> {
        let step = self.live_step(id)?;
        if !step.history.delegates.iter().any(|job| self.run[*job].is_pending()) {
            return refuse(format!("step {id} has no plan that is still to start"));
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
                self.preset(job, StepOverride::Skip);
            }
        }
        let receiver = self.run.receiver(requester).filter(|step| step.result().is_none());
        if let Some(step) = receiver.map(|step| step.id) {
            let text = self.store_text(text);
            self.emit(Event::MessageSent { step, text });
            self.emit(Event::StepReleased { step });
        }
    }
}
