//! The one fold from events to a [`Run`], for live runs and reopened ones alike.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{
    Answer, Ask, AskId, Change, Duty, Ending, Event, Exchange, Ground, Kind, Limit, Matter, Pace,
    Record, Reroute, Round, Route, Run, Setback, Settings, State, Step, StepId, Text,
};
use crate::catalog::Team;
use crate::turn::Usage;

/// An event that doesn't follow from the ones before it.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("event {seq} doesn't follow from the events before it")]
pub struct Incoherent {
    pub seq: u64,
}

impl Run {
    /// Begins the fold, with a run's first record.
    pub fn new(first: &Record) -> Result<Self, Incoherent> {
        let Event::RunStarted { task, team, ground, settings } = first.event.clone() else {
            return Err(Incoherent { seq: first.seq });
        };
        Ok(Self::started(task, team, ground, settings, first.at))
    }

    pub fn replay<'a>(records: impl IntoIterator<Item = &'a Record>) -> Result<Self, Incoherent> {
        let mut records = records.into_iter();
        let mut run = Self::new(records.next().ok_or(Incoherent { seq: 1 })?)?;
        records.try_for_each(|record| run.apply(record))?;
        Ok(run)
    }

    pub fn apply(&mut self, record: &Record) -> Result<(), Incoherent> {
        let follows = record.seq == self.seq + 1;
        let folded = follows.then(|| self.fold(record.event.clone(), record.at)).flatten();
        folded.ok_or(Incoherent { seq: record.seq })
    }

    pub(super) fn started(
        task: Text,
        team: Team,
        ground: Ground,
        settings: Settings,
        at: Timestamp,
    ) -> Self {
        Self {
            task,
            team,
            ground,
            settings,
            roles: BTreeMap::new(),
            subject: None,
            terms: None,
            shifts: Vec::new(),
            board: BTreeMap::new(),
            circuits: BTreeMap::new(),
            pasted: None,
            started: at,
            updated: at,
            seq: 1,
            stop: None,
            stopping: None,
            pace: Pace::default(),
            steps: Vec::new(),
            rounds: Vec::new(),
            running: BTreeSet::new(),
            ready: BTreeSet::new(),
            approved: BTreeSet::new(),
            asks: Vec::new(),
            open_asks: BTreeSet::new(),
            breakpoints: Vec::new(),
            paused_at: None,
            holds: BTreeMap::new(),
            notices: Vec::new(),
            usage: Usage::default(),
            tip: None,
            rewinding: None,
            rewinds: Vec::new(),
            carried: Vec::new(),
            meters: BTreeMap::new(),
            raised: BTreeMap::new(),
            turns: BTreeMap::new(),
            unfinished: BTreeSet::new(),
        }
    }

    /// `None` if the event names something that the run doesn't have, or can't happen to it now.
    pub(super) fn fold(&mut self, event: Event, at: Timestamp) -> Option<()> {
        self.tick(at);
        self.seq += 1;
        self.updated = at;
        match event {
            Event::RunStarted { .. } => return None,
            Event::Enrolled { role } => drop(self.roles.insert(role.name.clone(), role)),
            Event::RunStopping { stop } => self.stopping = Some(stop),
            Event::RunStopped { .. } if !self.running.is_empty() => return None,
            Event::RunStopped { stop } => (self.stop, self.stopping) = (Some(stop), None),
            Event::RunResumed { settings } => {
                self.stop = None;
                self.on_settings(settings);
            }
            Event::AttendanceSet { attendance } => self.settings.attendance = attendance,
            Event::TokenSet { .. } => {}
            Event::RoundBegan { .. } if !self.unfinished.is_empty() => return None,
            Event::RoundBegan { phase, entry } => {
                let (jobs, added, approval, decisions) = Default::default();
                self.rounds.push(Round {
                    phase,
                    began: at,
                    entry,
                    jobs,
                    added,
                    approval,
                    decisions,
                });
            }
            Event::RoundJudged { approval } => self.rounds.last_mut()?.approval = Some(approval),
            Event::TermsSet { terms } => self.terms = Some(terms),
            Event::ModeSet { shift } => self.shifts.push(shift),
            Event::Decided { decision } => self.rounds.last_mut()?.decisions.push(decision),
            Event::SubjectGiven { subject } => self.subject = Some(subject),
            Event::PageSeen { file, page: Some(page) } => drop(self.board.insert(file, page)),
            Event::PageSeen { file, page: None } => drop(self.board.remove(&file)),
            Event::CircuitSet { agent, circuit } => drop(self.circuits.insert(agent, circuit)),

            Event::StepPlanned { step, spec } => self.on_planned(step, spec)?,
            Event::StepJoined { step, waiter } => self.on_joined(step, waiter)?,
            Event::AttemptStarted { step, route } => self.on_started(step, route, at)?,
            Event::Briefed { step, brief } => self.step_mut(step)?.progress.brief = Some(brief),
            Event::Spent { step, usage } => {
                self.step_mut(step)?.progress.usage += usage;
                self.usage += usage;
                self.count_usage(step, usage);
            }
            Event::CommandRun { step, command } => {
                self.step_mut(step)?.progress.commands.push(command);
            }
            Event::FilesChanged { step, change } => self.on_files_changed(step, change)?,
            Event::BoardChanged { step, change } => {
                self.step_mut(step)?.progress.board_changes.push(change);
            }
            Event::Surveyed { step, evidence } => {
                self.step_mut(step)?.progress.evidence = Some(evidence);
            }
            Event::Replied { step, reply, conversation, heard } => {
                self.on_replied(step, reply, conversation, heard)?;
            }
            Event::Stated { step, statement } => {
                self.step_mut(step)?.progress.statement = Some(statement)
            }
            Event::FailuresInherited { step, failures, strikes } => {
                let progress = &mut self.step_mut(step)?.progress;
                (progress.failures, progress.strikes) = (failures, strikes);
            }
            Event::AttemptEnded { step, setback } => self.on_setback(step, setback, at)?,
            Event::Delegated { step: Some(step), plan } => {
                self.step_mut(step)?.progress.plan = Some(plan);
            }
            Event::Delegated { step: None, plan } => self.pasted = Some(plan),
            Event::Noted { step, .. } => drop(self.step(step)?),
            Event::Noticed { step: Some(step), text } => {
                self.step_mut(step)?.progress.notices.push(text);
            }
            Event::Noticed { step: None, text } => self.notices.push(text),
            Event::StepEnded { step, ending } => self.on_ended(step, ending, at)?,

            Event::AskOpened { ask, step, matter } => {
                self.on_asked(Ask {
                    id: ask,
                    step,
                    matter,
                    opened: at,
                    lapsed: false,
                    answer: None,
                })?;
            }
            Event::AskAnswered { ask, answer } => self.on_ask_closed(ask, Some(answer))?,
            Event::AskLapsed { ask } => self.asks.get_mut(ask.index())?.lapsed = true,
            Event::AskWithdrawn { ask } => self.on_ask_closed(ask, None)?,
            Event::LimitRaised { limit: Limit::Rate(backend) } => drop(self.holds.remove(&backend)),
            Event::LimitRaised { limit: Limit::Budget(cap) } => {
                self.raised.insert((cap.account, cap.measure), cap.amount);
            }
            Event::BackendHeld { backend, until } => {
                let hold = self.holds.entry(backend).or_default();
                hold.count += u32::from(hold.until.is_none());
                hold.until = hold.until.max(Some(until));
            }
            Event::BackendReleased { backend } => self.holds.get_mut(&backend)?.until = None,

            Event::PaceSet { pace } => self.set_pace(pace),
            Event::StepReleased { step } => {
                self.step_mut(step)?.released = true;
                self.paused_at = None;
            }
            Event::PlanApproved { step } => {
                let delegates = self.step(step)?.progress.delegates.clone();
                self.approved.extend(delegates);
                self.paused_at = None;
            }
            Event::PromptEdited { step, prompt } => self.step_mut(step)?.edit_prompt(prompt),
            Event::Rerouted { step, to } => self.step_mut(step)?.change_route(to),
            Event::StepPreset { step, preset } => self.step_mut(step)?.preset = preset,
            Event::ResolutionChosen { step, resolution } => {
                self.step_mut(step)?.resolution = Some(resolution);
            }
            Event::MessageSent { step, text } => self.step_mut(step)?.messages.push(text),
            Event::CancelRequested { step } => self.step_mut(step)?.cancelling = true,
            Event::BreakpointSet { breakpoint } => self.breakpoints.push(breakpoint),
            Event::BreakpointCleared { breakpoint } => {
                self.breakpoints.retain(|other| *other != breakpoint);
            }
            Event::BreakpointHit { breakpoint, step } => {
                let hit = self.step_mut(step)?;
                (hit.hit_breakpoint, hit.released) = (true, false);
                self.set_pace(Pace::Step);
                self.paused_at = Some((breakpoint, step));
            }

            Event::RewindBegan { rewind } => {
                self.step(rewind.step).filter(|step| !step.is_superseded())?;
                self.rewinding = Some(rewind);
            }
            Event::RewindAbandoned { cause } => {
                self.rewinding = None;
                self.notices.push(cause);
            }
            Event::Rewound { tip } => self.on_rewound(tip)?,
        }
        Some(())
    }

    pub(super) fn step_mut(&mut self, id: StepId) -> Option<&mut Step> {
        self.steps.get_mut(id.index())
    }

    fn set_pace(&mut self, pace: Pace) {
        (self.pace, self.paused_at) = (pace, None);
        if pace == Pace::Step {
            self.approved.clear();
        }
    }

    fn on_started(&mut self, id: StepId, route: Option<Route>, at: Timestamp) -> Option<()> {
        self.ready.remove(&id).then_some(())?;
        if route.is_some() && self[id].progress.spans.is_empty() {
            self.count_step(id);
        }
        let step = self.steps.get_mut(id.index())?;
        if let Some(route) = &route {
            *self.turns.entry(route.agent.clone()).or_default() += 1;
            step.progress.turns += 1;
        }
        (step.state, step.released) = (State::Running, true);
        step.progress.route = route;
        // An attempt that goes on with a conversation isn't told to read its files again.
        if step.progress.exchanges.is_empty() {
            step.progress.board_found = Some(self.board.clone());
        }
        step.progress.messages_sent = step.messages.len();
        step.progress.spans.push((at, None));
        self.running.insert(id);
        Some(())
    }

    fn on_files_changed(&mut self, id: StepId, change: Change) -> Option<()> {
        if self.ground.is_in_place() {
            self.tip = Some(change.after.clone());
        }
        self.step_mut(id)?.progress.changes.push(change);
        Some(())
    }

    fn on_replied(
        &mut self,
        id: StepId,
        reply: Text,
        conversation: Option<Text>,
        heard: usize,
    ) -> Option<()> {
        let step = self.steps.get_mut(id.index())?;
        let running = step.is_running();
        let progress = &mut step.progress;
        if running && let (Some(route), Some(brief)) = (&progress.route, &progress.brief) {
            let (backend, prompt) = (route.backend.clone(), brief.prompt.clone());
            self.holds.retain(|held, hold| *held != backend || hold.until.is_some());
            progress.exchanges.push(Exchange {
                backend,
                folder: brief.seat.as_ref().map(|seat| seat.folder.clone()),
                prompt,
                reply: reply.clone(),
                conversation,
            });
            let carried = progress.messages_sent.saturating_add(heard).min(step.messages.len());
            step.messages.drain(..carried);
        }
        (progress.output, progress.setback, progress.by_hand) = (Some(reply), None, !running);
        Some(())
    }

    fn on_setback(&mut self, id: StepId, setback: Setback, at: Timestamp) -> Option<()> {
        self.running.contains(&id).then_some(())?;
        self.close_span(id, at)?;
        let step = self.steps.get_mut(id.index())?;
        let progress = &mut step.progress;
        match &setback {
            Setback::Failed { cause } => {
                progress.failures.push(cause.clone());
                progress.strikes += 1;
            }
            Setback::Unavailable { .. } | Setback::Interrupted => {
                if let Some(turns) =
                    progress.route.as_ref().and_then(|route| self.turns.get_mut(&route.agent))
                {
                    *turns = turns.saturating_sub(1);
                    progress.turns = progress.turns.saturating_sub(1);
                }
            }
            Setback::Unheard | Setback::Paused => {}
        }
        // An agent that gave no reply still has to hear why its attempt before that didn't do.
        let outranked = matches!(
            (&setback, &progress.setback),
            (Setback::Unavailable { .. }, Some(_))
                | (
                    Setback::Interrupted,
                    Some(Setback::Failed { .. } | Setback::Unheard | Setback::Paused)
                )
        );
        if !outranked {
            progress.setback = Some(setback);
        }
        (step.state, step.cancelling) = (State::Pending, false);
        self.refresh(id);
        Some(())
    }

    fn close_span(&mut self, id: StepId, at: Timestamp) -> Option<()> {
        if let Some((_, end @ None)) = self.step_mut(id)?.progress.spans.last_mut() {
            *end = Some(at);
        }
        self.running.remove(&id);
        Some(())
    }

    fn on_ended(&mut self, id: StepId, ending: Ending, at: Timestamp) -> Option<()> {
        let possible = match ending {
            Ending::Blocked { by } => self.step(id)?.spec.after.contains(&by),
            _ => ending != Ending::Superseded,
        };
        let open =
            self.step(id).is_some_and(|step| step.ending().is_none() && step.asks.is_empty());
        (possible && open).then_some(())?;
        self.close_span(id, at)?;
        // A step that only read has still merged its parents, which spares its dependents that.
        let seat = self[id].progress.brief.as_ref().and_then(|brief| brief.seat.as_ref());
        let gated = self[id].progress.evidence.as_ref().map(|evidence| &evidence.commit);
        let heads = match self[id].commit().or(seat.map(|seat| &seat.commit)).or(gated) {
            Some(commit) if ending == Ending::Completed => vec![commit.clone()],
            _ if self.is_rejected(&self[id], &ending) => self.parents(&self[self[id].job]),
            _ => self.parents(&self[id]),
        };
        let in_place = self.ground.is_in_place();
        let step = self.steps.get_mut(id.index())?;
        step.progress.board_left = self.board.clone();
        step.progress.heads = if in_place { Vec::new() } else { heads };
        (step.state, step.preset) = (State::Ended(ending), None);
        let (job, next) = (step.job, step.next);
        self.ready.remove(&id);
        self.approved.remove(&id);
        if let Some(next) = next {
            self.refresh(next);
            return Some(());
        }
        self.unfinished.remove(&job);
        for waiter in self[job].dependents.clone() {
            self.step_mut(waiter)?.waits_for.remove(&job);
            self.refresh(waiter);
        }
        Some(())
    }

    /// Whether this ends a job whose work neither its reflector nor the operator has accepted.
    pub(super) fn is_rejected(&self, step: &Step, ending: &Ending) -> bool {
        let waived = *ending == Ending::Skipped && step.spec.duty == Duty::Reflect;
        let given_up = *ending != Ending::Completed && !waived && step.next.is_none();
        given_up && self.job(step.job).any(|step| step.spec.duty == Duty::Reflect)
    }

    fn on_asked(&mut self, ask: Ask) -> Option<()> {
        (ask.id.index() == self.asks.len()).then_some(())?;
        if let Some(step) = ask.step {
            let step = self.step_mut(step)?;
            let fits = match ask.matter {
                Matter::Permission(_) => step.is_running(),
                Matter::Plan | Matter::Clash { .. } => true,
                _ if ask.matter.holds_round() => true,
                _ => step.is_pending(),
            };
            fits.then(|| step.asks.push(ask.id))?;
        }
        self.open_asks.insert(ask.id);
        self.asks.push(ask);
        Some(())
    }

    fn on_ask_closed(&mut self, id: AskId, answer: Option<Answer>) -> Option<()> {
        self.open_asks.remove(&id).then_some(())?;
        let ask = self.asks.get_mut(id.index())?;
        if let Some(step) = ask.step.and_then(|step| self.steps.get_mut(step.index())) {
            step.asks.retain(|open| *open != id);
            if matches!(ask.matter, Matter::Escalation { .. } | Matter::Conflict { .. }) {
                step.progress.strikes = 0;
            }
        }
        ask.answer = answer;
        Some(())
    }
}

impl Step {
    /// The conversation starts over: it was about the old prompt.
    pub(super) fn edit_prompt(&mut self, text: Text) {
        if let Kind::Agent { prompt, .. } = &mut self.spec.kind {
            *prompt = Some(text);
            self.progress.exchanges.clear();
        }
    }

    pub(super) fn change_route(&mut self, to: Reroute) {
        if let (Kind::Agent { agent, .. }, Some(other)) = (&mut self.spec.kind, &to.agent)
            && agent != other
        {
            agent.clone_from(other);
            self.progress.exchanges.clear();
        }
        // A model's name means nothing on another backend.
        let model = self.reroute.model.take().filter(|_| to.backend.is_none());
        let backend = to.backend.or(self.reroute.backend.take());
        self.reroute = Reroute { agent: None, backend, model: to.model.or(model) };
    }
}
