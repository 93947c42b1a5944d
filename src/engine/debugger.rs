//! The operator's commands: each is checked in full before it changes anything.

use super::{
    Breakpoint, Change, Choice, Command, Duty, Effect, Engine, Event, Ground, Kind, Matter, Origin,
    Pace, Preset, Refusal, Reroute, Settings, Spec, Step, StepId, Stop,
};
use crate::text::nearest;
use crate::turn::Access;

impl Engine {
    pub(super) fn on_command(&mut self, command: Command) -> Result<(), Refusal> {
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
                let prompt = self.text(filled(prompt)?);
                self.emit(Event::PromptEdited { step, prompt });
            }
            Command::Reroute { step, to } => {
                self.pending_step(step).and(self.agent_step(step))?;
                self.check_reroute(&to)?;
                self.emit(Event::Rerouted { step, to });
            }
            Command::Skip { step } => {
                if self.pending_step(step)?.spec.kind == Kind::Merge {
                    return refuse("a merge can't be skipped; take a side instead");
                }
                self.preset(step, Preset::Skip);
            }
            Command::AnswerByHand { step, text } => {
                self.pending_step(step).and(self.agent_step(step))?;
                self.read(step, &text, false).map_err(Refusal)?;
                self.preset(step, Preset::Answer { text });
            }
            Command::Unset { step } => {
                self.pending_step(step)?;
                self.emit(Event::StepPreset { step, preset: None });
            }
            Command::AddStep { agent, prompt, after } => self.add_step(agent, prompt, after)?,
            Command::Adopt { change } => self.adopt(change)?,
            Command::Message { step, text } => self.message(step, filled(text)?)?,
            Command::Cancel { step } => {
                if !self.live_step(step)?.is_running() {
                    return refuse(format!("step {step} isn't running; skip or rewind it instead"));
                }
                if self.run[step].spec.kind == Kind::Merge && self.run[step].agent().is_none() {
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
            Command::Interrupt => self.begin_stopping(Stop::Interrupted, true),
            Command::Stop => match self.run.stop {
                None | Some(Stop::Waiting | Stop::Interrupted) => {
                    self.begin_stopping(Stop::Cancelled, true);
                }
                Some(_) => return refuse("the run has already ended"),
            },
        }
        Ok(())
    }

    pub(super) fn live_step(&self, id: StepId) -> Result<&Step, Refusal> {
        match self.run.step(id) {
            None => {
                refuse(format!("this run has no step {id}; its last is {}", self.run.steps.len()))
            }
            Some(step) if step.is_superseded() => refuse(format!("a rewind superseded step {id}")),
            Some(step) => Ok(step),
        }
    }

    fn pending_step(&self, id: StepId) -> Result<&Step, Refusal> {
        match self.live_step(id)? {
            step if step.is_pending() => Ok(step),
            step => {
                refuse(format!("step {id} is {}; rewind it to do it differently", step.status()))
            }
        }
    }

    pub(super) fn agent_step(&self, id: StepId) -> Result<&Step, Refusal> {
        match self.live_step(id)? {
            step if matches!(step.spec.kind, Kind::Agent { .. }) => Ok(step),
            step => refuse(format!("step {id} is a {} step, not an agent's", step.name())),
        }
    }

    fn check_agent(&self, name: &str) -> Result<(), Refusal> {
        match self.run.roles.get(name) {
            None => unknown("agent", name, self.run.roles.keys()),
            Some(role) if role.access != Access::None && self.run.ground == Ground::None => {
                refuse(format!("{name} uses tools, and this run took no snapshot of the project"))
            }
            Some(_) => Ok(()),
        }
    }

    pub(super) fn check_reroute(&self, to: &Reroute) -> Result<(), Refusal> {
        let backends = &self.run.settings.backends;
        if let Some(backend) = to.backend.as_ref().filter(|name| !backends.contains_key(*name)) {
            return unknown("backend", backend, backends.keys());
        }
        if let Some(backend) = &to.backend {
            self.check_ground(backend, &self.run.settings)?;
        }
        to.agent.as_deref().map_or(Ok(()), |agent| self.check_agent(agent))
    }

    /// Without a snapshot, a program would work in the project folder itself, unrecorded.
    pub(super) fn check_ground(&self, backend: &str, settings: &Settings) -> Result<(), Refusal> {
        let program = settings.backends.get(backend).is_some_and(|traits| traits.program);
        if program && self.run.ground == Ground::None {
            return refuse(format!(
                "{backend} starts a program, and this run took no snapshot of the project; \
                 start a new run on it"
            ));
        }
        Ok(())
    }

    fn set_pace(&mut self, pace: Pace) {
        self.emit(Event::PaceSet { pace });
        if pace == Pace::Auto {
            let plans = self.run.inbox().filter(|ask| ask.matter == Matter::Plan);
            for ask in plans.map(|ask| ask.id).collect::<Vec<_>>() {
                self.emit(Event::AskWithdrawn { ask });
            }
        }
    }

    fn dispatch_one(&mut self, step: Option<StepId>) -> Result<(), Refusal> {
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
    fn preset(&mut self, step: StepId, preset: Preset) {
        self.emit(Event::StepPreset { step, preset: Some(preset) });
        self.woken.push(step);
    }

    fn message(&mut self, id: StepId, text: String) -> Result<(), Refusal> {
        let step = self.live_step(id)?;
        if step.ending().is_some() || step.agent().is_none() {
            return refuse(format!("no agent is at work on step {id}; add a step or rewind it"));
        }
        if step.is_running() {
            self.effect(Effect::Tell { step: id, text: text.clone() });
        }
        let text = self.text(text);
        self.emit(Event::MessageSent { step: id, text });
        Ok(())
    }

    fn add_step(
        &mut self,
        agent: String,
        prompt: String,
        after: Option<StepId>,
    ) -> Result<(), Refusal> {
        self.check_agent(&agent)?;
        let after = after.map(|step| self.live_step(step)).transpose()?;
        let stage = after.or(self.run.steps.last()).map_or(0, |step| step.spec.stage);
        let open_plan = |requester: StepId| {
            let receiver = self.run.receiver(requester)?;
            let progress = &receiver.progress;
            let untouched = progress.changes.is_empty() && progress.exchanges.is_empty();
            (receiver.is_pending() && untouched).then_some((requester, receiver.id))
        };
        let (plan, after) = match after {
            Some(step) if open_plan(step.id).is_some() => (open_plan(step.id), Vec::new()),
            Some(step) => (self.run[step.job].requester().and_then(open_plan), vec![step.job]),
            None => (None, self.finished_work()),
        };
        let (origin, depth) = match plan {
            Some((by, _)) => (Origin::Delegated { by }, self.run[by].spec.depth + 1),
            None => (Origin::Added, 0),
        };
        let kind = Kind::Agent { agent, prompt: Some(self.text(filled(prompt)?)) };
        let step = self.plan(Spec { kind, origin, duty: Duty::Work, stage, depth, after });
        match plan {
            Some((_, waiter)) => self.emit(Event::StepJoined { step, waiter }),
            None => self.emit(Event::StepReleased { step }),
        }
        self.woken.push(step);
        self.unfinish();
        Ok(())
    }

    fn adopt(&mut self, change: Change) -> Result<(), Refusal> {
        if !matches!(self.run.ground, Ground::Worktrees { .. }) {
            return refuse("this run has no worktrees, so edit the project itself");
        }
        self.plan_edits(change);
        self.unfinish();
        Ok(())
    }

    pub(super) fn plan_edits(&mut self, change: Change) {
        let (kind, after) = (Kind::Operator { change }, self.finished_work());
        let step = self.plan(Spec {
            kind,
            origin: Origin::Added,
            duty: Duty::Work,
            stage: 0,
            depth: 0,
            after,
        });
        self.emit(Event::StepReleased { step });
    }

    /// The current round's jobs that have ended, and the round before it unless they all have.
    fn finished_work(&self) -> Vec<StepId> {
        let rounds =
            self.run.rounds.iter().rev().take(if self.run.unfinished.is_empty() { 1 } else { 2 });
        let jobs = rounds.rev().flat_map(|round| round.all());
        jobs.filter(|job| self.run.job_ending(*job).is_some()).collect()
    }

    fn decide_plan(
        &mut self,
        id: StepId,
        choice: Choice,
        text: Option<String>,
    ) -> Result<(), Refusal> {
        let step = self.live_step(id)?;
        if !step.progress.delegates.iter().any(|job| self.run[*job].is_pending()) {
            return refuse(format!("step {id} has no plan that is still to start"));
        }
        match (step.asks.first(), text) {
            (Some(&ask), text) => self.answer(ask, choice, text)?,
            (None, Some(text)) => self.refuse_plan(id, text),
            (None, None) => self.emit(Event::PlanApproved { step: id }),
        }
        Ok(())
    }

    pub(super) fn refuse_plan(&mut self, requester: StepId, text: String) {
        for job in self.run[requester].progress.delegates.clone() {
            if self.run[job].is_pending() {
                self.preset(job, Preset::Skip);
            }
        }
        let receiver = self.run.receiver(requester).filter(|step| step.ending().is_none());
        if let Some(step) = receiver.map(|step| step.id) {
            let text = self.text(text);
            self.emit(Event::MessageSent { step, text });
            self.emit(Event::StepReleased { step });
        }
    }

    fn set_breakpoint(&mut self, breakpoint: Breakpoint) -> Result<(), Refusal> {
        match &breakpoint {
            Breakpoint::Step(step) => drop(self.pending_step(*step)?),
            Breakpoint::Agent(agent) => self.check_agent(agent)?,
            Breakpoint::Cost(usd) if !(usd.is_finite() && *usd > 0.0) => {
                return refuse("give the cost in dollars, above 0");
            }
            Breakpoint::Path(path) if path.trim().is_empty() => {
                return refuse("give a file, a folder or a glob");
            }
            _ => {}
        }
        if !self.run.breakpoints.contains(&breakpoint) {
            self.emit(Event::BreakpointSet { breakpoint });
        }
        Ok(())
    }
}

fn refuse<T>(cause: impl Into<String>) -> Result<T, Refusal> {
    Err(Refusal(cause.into()))
}

fn filled(text: String) -> Result<String, Refusal> {
    if text.trim().is_empty() { refuse("the text is empty") } else { Ok(text) }
}

fn unknown<'a>(
    what: &str,
    name: &str,
    known: impl Iterator<Item = &'a String>,
) -> Result<(), Refusal> {
    match nearest(name, known.map(String::as_str)) {
        Some(meant) => refuse(format!("there is no {what} `{name}`; did you mean `{meant}`?")),
        None => refuse(format!("there is no {what} `{name}`")),
    }
}
