//! Opens asks, and does what their answers say.

use super::error::refuse;
use crate::engine::{
    Answer, Approval, Ask, AskId, AskKind, Choice, CommandError, ConflictResolution, Effect,
    Engine, Event, ReachedLimit, Step, StepId, StepResult, StopReason, StoredText,
};
use crate::turn::{Access, PermissionDecision, PermissionRequest, Side};

const NOBODY_TO_ALLOW: &str = "nobody is there to allow it";
const GO_ON_WITHOUT: &str = "Don't try to get around this. Go on with what needs no permission, \
    and say in your result what you couldn't do";
const ASSUME: &str = "There is no answer to your question. Make the most reasonable assumption, \
    state it plainly in your result, and go on.";

impl Engine {
    pub(in crate::engine) fn open_ask(&mut self, step: Option<StepId>, matter: AskKind) {
        let ask = AskId::from_index(self.run.asks.len());
        self.emit(Event::AskOpened { ask, step, matter });
        self.repeat_late_answer(ask);
        self.answer_if_unattended(ask);
    }

    fn repeat_late_answer(&mut self, id: AskId) {
        if let Some(ask) = self.run.ask(id).cloned()
            && let Some(late) = self.run.late_answer(&ask).filter(|late| !late.unattended)
        {
            let (choice, text) = match late.choice {
                Choice::Deny => (Choice::Deny, late.text.clone()),
                _ => (Choice::Allow, None),
            };
            let reason = text.as_ref().map(|text| match text {
                StoredText::Short(text) => text.clone(),
                StoredText::Long { headline, .. } => headline.clone(),
            });
            self.emit(Event::AskAnswered {
                ask: id,
                answer: Answer { choice, text, unattended: false },
            });
            self.obey(ask, choice, reason);
        }
    }

    pub(in crate::engine) fn answer_if_unattended(&mut self, id: AskId) {
        if let Some(ask) = self.run.ask(id).cloned()
            && ask.step.is_some_and(|step| self.run[step].waits_on(id))
            && let Some(choice) = self.run.unattended_choice(&ask)
        {
            let answer = Answer { choice, text: None, unattended: true };
            self.emit(Event::AskAnswered { ask: id, answer });
            let reason = (choice == Choice::Deny).then(|| match &ask.kind {
                // The sandbox adds its own advice.
                AskKind::Permission(wanted) if wanted.is_from_sandbox() => {
                    NOBODY_TO_ALLOW.to_owned()
                }
                AskKind::Permission(PermissionRequest { reason, .. }) => {
                    format!("{NOBODY_TO_ALLOW}, and it asks because {reason}. {GO_ON_WITHOUT}")
                }
                _ => format!("{NOBODY_TO_ALLOW}. {GO_ON_WITHOUT}"),
            });
            self.obey(ask, choice, reason);
        }
    }

    /// A lapsed permission outlasts the attempt that asked for it.
    pub(in crate::engine) fn withdraw_asks(&mut self, step: StepId) {
        for ask in self.run[step].asks.clone() {
            if !(self.run[step].is_running() && self.run.asks[ask.index()].lapsed) {
                self.emit(Event::AskWithdrawn { ask });
            }
        }
    }

    pub(in crate::engine) fn withdraw_where(&mut self, is_moot: fn(&AskKind) -> bool) {
        let moot = self.run.inbox().filter(|ask| is_moot(&ask.kind));
        for ask in moot.map(|ask| ask.id).collect::<Vec<_>>() {
            self.emit(Event::AskWithdrawn { ask });
        }
    }

    /// A plan needs no approval once the operator has dealt with each of its steps.
    pub(in crate::engine) fn withdraw_spent_plan(&mut self, delegate: StepId) {
        let Some(requester) = self.run[delegate].requester().map(|id| &self.run[id]) else {
            return;
        };
        let mut delegates = requester.history.delegates.iter();
        if !requester.asks.is_empty() && !delegates.any(|job| self.run[*job].is_pending()) {
            self.withdraw_asks(requester.id);
        }
    }

    /// A step that goes on with an answer can't be redone without one.
    pub(in crate::engine) fn ask_if_unanswered(&mut self, id: StepId) {
        if self.run[id].prompt().is_none()
            && let Some(question) = self.last_asked(id, |m| matches!(m, AskKind::Question(_)))
        {
            self.open_ask(Some(id), question);
        }
    }

    pub(in crate::engine) fn last_asked(
        &self,
        id: StepId,
        wanted: fn(&AskKind) -> bool,
    ) -> Option<AskKind> {
        let asks = self.run.asks.iter().rev().filter(|ask| ask.step == Some(id));
        asks.map(|ask| &ask.kind).find(|matter| wanted(matter)).cloned()
    }

    pub(in crate::engine) fn answer(
        &mut self,
        id: AskId,
        choice: Choice,
        text: Option<String>,
    ) -> Result<(), CommandError> {
        let ask =
            self.run.ask(id).ok_or_else(|| CommandError(format!("this run has no ask {id}")))?;
        if !self.run.open_asks.contains(&id) {
            return refuse(format!("ask {id} is no longer open"));
        }
        let choices = ask.kind.choices();
        if !choices.contains(&choice) {
            let choices: Vec<_> = choices.iter().map(Choice::to_string).collect();
            return refuse(format!("ask {id} takes one of: {}", choices.join(", ")));
        }
        let text = text.filter(|text| !text.trim().is_empty());
        match (&ask.kind, choice, &text) {
            (_, _, None) if choice.needs_text() => {
                return refuse(format!("`{choice}` needs a text"));
            }
            (matter, Choice::Approve | Choice::Override, _)
                if matter.is_about_consensus() && !self.run.unfinished.is_empty() =>
            {
                return refuse("a step may still change the work; let it end first");
            }
            (AskKind::Limit { limit }, Choice::Raise, _) => drop(raise(limit, text.as_deref())?),
            (AskKind::Conflict { files, .. }, Choice::Agent, _) => {
                self.resolver(files, text.as_deref())?;
            }
            _ => {}
        }
        let ask = ask.clone();
        let stored = text.clone().map(|text| self.store_text(text));
        let answer = Answer { choice, text: stored, unattended: false };
        self.emit(Event::AskAnswered { ask: id, answer });
        self.obey(ask, choice, text);
        Ok(())
    }

    /// `choice` is one of the ask's own, and `text` has been checked.
    fn obey(&mut self, ask: Ask, choice: Choice, text: Option<String>) {
        if ask.kind.is_about_consensus() {
            self.decide_by_hand(choice, text.clone());
        }
        match (ask.kind, ask.step, choice) {
            (_, _, Choice::Abort | Choice::Stop) => {
                self.begin_stopping(StopReason::Cancelled, true)
            }
            (AskKind::Limit { limit }, _, _) => {
                let limit = raise(&limit, text.as_deref()).unwrap_or(limit);
                self.emit(Event::LimitRaised { limit });
            }
            (_, None, _) | (AskKind::ConsensusEscalation { .. } | AskKind::SignOff, ..) => {}
            (AskKind::Permission(permission), Some(step), _) => {
                let call = permission.call.clone();
                let verdict = self.judge(permission, choice, text);
                if !ask.lapsed {
                    self.effect(Effect::Permit { step, call, verdict });
                }
            }
            (AskKind::Question(_), Some(step), _) => {
                let answer = text.filter(|_| choice == Choice::Answer);
                let prompt = self.store_text(answer.unwrap_or_else(|| ASSUME.to_owned()));
                self.emit(Event::PromptEdited { step, prompt });
                self.emit(Event::StepReleased { step });
            }
            (AskKind::Plan, Some(step), Choice::Answer) => {
                self.refuse_plan(step, text.unwrap_or_default())
            }
            (AskKind::Plan, Some(step), _) => self.emit(Event::PlanApproved { step }),
            (AskKind::Approval, _, _) => {
                let refusal = text.filter(|_| choice == Choice::Answer);
                let approval = refusal
                    .map_or(Approval::Granted, |text| Approval::Refused(self.store_text(text)));
                self.emit(Event::RoundApprovalGiven { approval });
            }
            (AskKind::Escalation { senior: Some(senior), .. }, Some(step), Choice::Approve) => {
                self.replan(step, senior)
            }
            (AskKind::RewindConflict { .. }, _, Choice::Keep) => self.restore(Some(Side::Ours)),
            (AskKind::RewindConflict { .. }, _, _) => self.restore(Some(Side::Theirs)),
            (AskKind::Conflict { files, .. }, Some(step), _) => {
                let resolution = match (choice, self.resolver(&files, text.as_deref())) {
                    (Choice::Agent, Ok(agent)) => ConflictResolution::Agent(agent),
                    (Choice::Ours, _) => ConflictResolution::Side(Side::Ours),
                    (Choice::Theirs, _) => ConflictResolution::Side(Side::Theirs),
                    (Choice::Done, _) => ConflictResolution::Edited,
                    _ => ConflictResolution::Edit,
                };
                self.emit(Event::ResolutionChosen { step, resolution });
                self.emit(Event::StepReleased { step });
            }
            (_, Some(step), Choice::Skip) => self.end_step(step, StepResult::Skipped),
            (_, Some(step), Choice::Report) => {
                let error = self.run.last_failure(&self.run[step]);
                self.end_step(step, StepResult::Failed { error });
            }
            (AskKind::Escalation { .. } | AskKind::Interrupted, Some(step), _) => {
                self.close_breaker(step);
                if choice == Choice::Stronger {
                    self.strengthen(step, text);
                } else if let Some(guidance) = text {
                    let text = self.store_text(guidance);
                    self.emit(Event::MessageSent { step, text });
                }
                self.emit(Event::StepReleased { step });
            }
        }
    }

    fn judge(
        &mut self,
        permission: PermissionRequest,
        choice: Choice,
        text: Option<String>,
    ) -> PermissionDecision {
        let verdict = match choice {
            Choice::Deny => PermissionDecision::Deny {
                reason: text.clone().unwrap_or_else(|| "the operator said no".into()),
            },
            _ => PermissionDecision::Allow,
        };
        if choice == Choice::Always {
            let typed = |text: String| text.lines().map(|rule| rule.trim().to_owned()).collect();
            let mut rules: Vec<String> = text.map_or(permission.rules, typed);
            rules.retain(|rule| !rule.is_empty());
            self.effect(Effect::SaveRules { rules: rules.clone() });
            self.allow_covered(&rules);
        } else if choice == Choice::Everywhere {
            self.effect(Effect::SaveHostEverywhere { host: permission.subject });
            self.allow_covered(&permission.rules);
        }
        verdict
    }

    /// Allows the open asks that wanted no other rules than these.
    fn allow_covered(&mut self, rules: &[String]) {
        let covered = |ask: &&Ask| match &ask.kind {
            AskKind::Permission(PermissionRequest { rules: wanted, .. }) => {
                !wanted.is_empty() && wanted.iter().all(|rule| rules.contains(rule))
            }
            _ => false,
        };
        for ask in self.run.inbox().filter(covered).cloned().collect::<Vec<_>>() {
            let answer = Answer { choice: Choice::Allow, text: None, unattended: false };
            self.emit(Event::AskAnswered { ask: ask.id, answer });
            self.obey(ask, Choice::Allow, None);
        }
    }

    /// The agent to resolve a conflict: the one named, or else the last to write one of the files.
    fn resolver(&self, files: &[String], named: Option<&str>) -> Result<String, CommandError> {
        let wrote = |step: &&Step| step.files().iter().any(|file| files.iter().any(|f| f == file));
        let last_writer = || self.run.live_steps().filter(wrote).filter_map(Step::agent).last();
        let role =
            named.map(str::trim).or_else(last_writer).and_then(|name| self.run.agents.get(name));
        let writer = role.filter(|role| role.access == Access::Write);
        writer.map(|role| role.name.clone()).ok_or_else(|| {
            CommandError(
                "name one of the run's agents that can edit files, or take a side".to_owned(),
            )
        })
    }
}

fn raise(limit: &ReachedLimit, to: Option<&str>) -> Result<ReachedLimit, CommandError> {
    match limit {
        ReachedLimit::Budget(cap) => cap.raised(to).map(ReachedLimit::Budget),
        ReachedLimit::Outage(_) => Ok(limit.clone()),
    }
}
