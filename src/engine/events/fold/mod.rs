//! The one fold from events to a [`Run`], for live runs and reopened ones alike.

pub(in crate::engine) mod attempts;
pub(in crate::engine) mod links;

use jiff::Timestamp;

use crate::engine::AttachedImage;
use crate::engine::RunState;
use crate::engine::state::conversation::SentMessage;
use crate::engine::{
    Answer, Ask, AskId, AskKind, Event, EventEnvelope, ReachedLimit, Round, Run, Step, StepId,
};

/// An event that doesn't follow from the ones before it.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("event {seq} doesn't follow from the events before it")]
pub struct ReplayError {
    pub seq: u64,
}

impl Run {
    /// Creates a run from its first event, which must be [`Event::RunStarted`].
    pub fn new(first: &EventEnvelope) -> Result<Self, ReplayError> {
        let Event::RunStarted { task, team, workspace, settings } = first.event.clone() else {
            return Err(ReplayError { seq: first.seq });
        };
        Ok(Self::started(task, team, workspace, settings, first.at))
    }

    /// Rebuilds a run from all of its events.
    pub fn replay<'a>(
        records: impl IntoIterator<Item = &'a EventEnvelope>,
    ) -> Result<Self, ReplayError> {
        let mut records = records.into_iter();
        let mut run = Self::new(records.next().ok_or(ReplayError { seq: 1 })?)?;
        records.try_for_each(|record| run.apply(record))?;
        Ok(run)
    }

    /// Applies the run's next event.
    pub fn apply(&mut self, record: &EventEnvelope) -> Result<(), ReplayError> {
        let error = ReplayError { seq: record.seq };
        if record.seq != self.seq + 1 {
            return Err(error);
        }
        self.fold(record.event.clone(), record.at).ok_or(error)
    }

    /// Applies an event. Returns `None` if the event names something that the run doesn't have, or
    /// can't happen in the run's current state.
    pub(in crate::engine) fn fold(&mut self, event: Event, at: Timestamp) -> Option<()> {
        // No hub has run since the event before a reclaim, so that time counts against no budget.
        if !matches!(event, Event::Reclaimed { .. }) {
            self.count_time(at);
        }
        self.seq += 1;
        self.updated = at;
        match event {
            Event::RunStarted { .. } => return None,
            Event::AgentAdded { agent } => {
                self.agents.insert(agent.name.clone(), agent);
            }
            Event::RunStopping { stop } => {
                self.state = RunState::Stopping(stop);
                self.is_queued = false;
            }
            Event::RunStopped { .. } if !self.running.is_empty() => return None,
            Event::RunStopped { stop } => {
                self.state = RunState::Stopped(stop);
                self.is_queued = false;
            }
            Event::RunQueued => self.is_queued = true,
            Event::RunDequeued => self.is_queued = false,
            Event::RunResumed { settings } => {
                self.state = RunState::Active;
                self.on_settings(settings);
            }
            Event::PresenceSet { presence } => self.settings.presence = presence,
            Event::TokenSet { .. } | Event::Reclaimed { .. } => {}
            Event::CommandAccepted { id } => {
                self.accepted_commands.insert(id);
            }
            Event::RoundBegan { .. } if !self.unfinished_jobs.is_empty() => return None,
            Event::RoundBegan { phase, entry } => {
                self.rounds.push(Round {
                    phase,
                    began: at,
                    entry,
                    jobs: Vec::new(),
                    added: Vec::new(),
                    approval: None,
                    picked: None,
                    decisions: Vec::new(),
                });
            }
            Event::RoundApprovalGiven { approval } => {
                self.rounds.last_mut()?.approval = Some(approval)
            }
            Event::ContestantPicked { contestant } => {
                self.step(contestant)?;
                self.rounds.last_mut()?.picked = Some(contestant);
            }
            Event::ConsensusConfigured { settings } => self.consensus.settings = Some(settings),
            Event::ModeSet { mode_change } => self.consensus.mode_changes.push(mode_change),
            Event::Decided { decision } => self.rounds.last_mut()?.decisions.push(decision),
            Event::ReviewTargetSet { target } => self.review_target = Some(target),
            Event::BlackboardFileSeen { file, content: Some(content) } => {
                self.blackboard.insert(file, content);
            }
            Event::BlackboardFileSeen { file, content: None } => {
                self.blackboard.remove(&file);
            }
            Event::EarlierRunDescribed { text } => self.earlier_run = Some(text),
            Event::ImageAttached { step: Some(step), .. } if self.step(step).is_none() => {
                return None;
            }
            Event::ImageAttached { step, media_type, base64 } => {
                self.images.push(AttachedImage { step, media_type, base64 });
            }
            Event::CircuitSet { agent, circuit } => {
                self.circuits.insert(agent, circuit);
            }

            Event::StepPlanned { step, spec } => self.on_planned(step, spec)?,
            Event::StepJoined { step, waiter } => self.on_joined(step, waiter)?,
            Event::AttemptStarted { step, route } => self.on_started(step, route, at)?,
            Event::PromptSent { step, sent_prompt } => {
                self.step_mut(step)?.history.sent_prompt = Some(sent_prompt)
            }
            Event::Spent { step, usage } => {
                self.step_mut(step)?.history.usage += usage;
                self.usage += usage;
                self.count_usage(step, usage);
            }
            Event::DraftPaid { backend, usage } => {
                self.usage += usage;
                self.count_run_usage(&backend, usage);
            }
            Event::CommandRun { step, command } => {
                self.step_mut(step)?.history.commands.push(command);
            }
            Event::FilesChanged { step, change } => self.on_files_changed(step, change)?,
            Event::BoardChanged { step, change } => {
                self.step_mut(step)?.history.board_changes.push(change);
            }
            Event::DiffCaptured { step, gate_diff } => {
                self.step_mut(step)?.history.gate_diff = Some(gate_diff);
            }
            Event::CheckReported { step, report } => {
                self.step_mut(step)?.history.check = Some(report);
            }
            Event::Replied { step, reply, conversation, heard } => {
                self.on_replied(step, reply, conversation, heard)?;
            }
            Event::StructuredOutputParsed { step, structured_output } => {
                self.step_mut(step)?.history.structured_output = Some(structured_output)
            }
            Event::FailuresInherited { step, failures, consecutive_failures } => {
                let history = &mut self.step_mut(step)?.history;
                history.failures = failures;
                history.consecutive_failures = consecutive_failures;
            }
            Event::AttemptEnded { step, failure } => self.on_attempt_ended(step, failure, at)?,
            Event::Delegated { step: Some(step), plan } => {
                self.step_mut(step)?.history.plan = Some(plan);
            }
            Event::Delegated { step: None, plan } => self.pasted = Some(plan),
            Event::NotesSaved { step, .. } => {
                // The run keeps no notes, but the step must exist.
                self.step(step)?;
            }
            Event::NoticeAdded { step: Some(step), text } => {
                self.step_mut(step)?.history.notices.push(text);
            }
            Event::NoticeAdded { step: None, text } => self.notices.push(text),
            Event::StepEnded { step, result } => self.on_ended(step, result, at)?,

            Event::AskOpened { ask, step, kind } => {
                self.on_asked(Ask {
                    id: ask,
                    step,
                    kind,
                    opened: at,
                    lapsed: false,
                    answer: None,
                })?;
            }
            Event::AskAnswered { ask, answer } => self.on_ask_closed(ask, Some(answer))?,
            Event::AskLapsed { ask } => self.asks.mark_lapsed(ask)?,
            Event::AskWithdrawn { ask } => self.on_ask_closed(ask, None)?,
            Event::LimitRaised { limit: ReachedLimit::Outage(backend) } => {
                self.holds.forget(&backend);
            }
            Event::LimitRaised { limit: ReachedLimit::Budget(limit) } => {
                self.budgets.raise(limit);
            }
            Event::BackendHeld { backend, until, reason } => {
                self.holds.hold(backend, until, reason);
            }
            Event::BackendReleased { backend } => self.holds.release(&backend)?,

            Event::PaceSet { pace } => self.stepping.set_pace(pace),
            Event::StepReleased { step } => {
                self.step_mut(step)?.released = true;
                self.stepping.leave_breakpoint();
            }
            Event::PlanApproved { step } => {
                let delegates = self.step(step)?.history.delegates.clone();
                self.stepping.approve(delegates);
            }
            Event::PromptEdited { step, prompt } => self.step_mut(step)?.edit_prompt(prompt),
            Event::Rerouted { step, to } => self.step_mut(step)?.change_route(to),
            Event::StepOverridden { step, step_override } => {
                self.step_mut(step)?.pending_override = step_override
            }
            Event::ResolutionChosen { step, resolution } => {
                self.step_mut(step)?.resolution = Some(resolution);
            }
            Event::MessageSent { step, text } => {
                let recipient = self.step_mut(step)?;
                recipient.messages.push(text.clone());
                let take = recipient.this_take();
                self.messages.push(SentMessage::Queued(take, text));
            }
            Event::CancelRequested { step } => self.step_mut(step)?.cancelling = true,
            Event::SessionContinued { step, conversation, folder } => {
                let exchange = self.step_mut(step)?.history.exchanges.last_mut()?;
                exchange.conversation = Some(conversation);
                exchange.folder = Some(folder);
            }
            Event::InterruptRequested { step } => self.step_mut(step)?.interrupting = true,
            Event::BreakpointSet { breakpoint } => self.stepping.add_breakpoint(breakpoint),
            Event::BreakpointCleared { breakpoint } => {
                self.stepping.remove_breakpoint(&breakpoint);
            }
            Event::BreakpointHit { breakpoint, step } => {
                let hit = self.step_mut(step)?;
                hit.hit_breakpoint = true;
                hit.released = false;
                self.stepping.pause_at(breakpoint, step);
            }

            Event::RewindBegan { rewind } => {
                self.step(rewind.step).filter(|step| !step.is_superseded())?;
                self.rewinds.begin(rewind);
            }
            Event::RewindAbandoned { cause } => {
                self.rewinds.abandon();
                self.notices.push(cause);
            }
            Event::Rewound { tip } => self.on_rewound(tip)?,
        }
        Some(())
    }

    pub(in crate::engine) fn step_mut(&mut self, id: StepId) -> Option<&mut Step> {
        self.steps.get_mut(id.index())
    }

    fn on_asked(&mut self, ask: Ask) -> Option<()> {
        if ask.id != self.asks.next_id() {
            return None;
        }
        if let Some(step) = ask.step {
            let step = self.step_mut(step)?;
            let fits = match ask.kind {
                AskKind::Permission(_) => step.is_running(),
                AskKind::Plan | AskKind::RewindConflict { .. } => true,
                _ if ask.kind.holds_round() => true,
                _ => step.is_pending(),
            };
            if !fits {
                return None;
            }
            step.asks.push(ask.id);
        }
        self.asks.add(ask);
        Some(())
    }

    fn on_ask_closed(&mut self, id: AskId, answer: Option<Answer>) -> Option<()> {
        let ask = self.asks.close(id, answer)?;
        if let Some(step) = ask.step.and_then(|step| self.steps.get_mut(step.index())) {
            step.asks.retain(|open| *open != id);
            if matches!(ask.kind, AskKind::Escalation { .. } | AskKind::Conflict { .. }) {
                step.history.consecutive_failures = 0;
            }
        }
        Some(())
    }
}
