//! Opens asks, and does what their answers say.

use super::checked_answer::{ApprovalAnswer, CheckedAnswer, PermissionAnswer, RecoveryAnswer};
use crate::engine::{
    Answer, Approval, Ask, AskId, AskKind, Choice, CommandError, Effect, Engine, Event, StepId,
    StepResult, StopReason, StoredText,
};
use crate::turn::{PermissionDecision, PermissionRequest};

const NOBODY_TO_ALLOW: &str = "nobody is there to allow it";
const GO_ON_WITHOUT: &str = "Don't try to get around this. Go on with what needs no permission, \
    and say in your result what you couldn't do";
const ASSUME: &str = "There is no answer to your question. Make the most reasonable assumption, \
    state it plainly in your result, and go on.";

impl Engine {
    pub(in crate::engine) fn open_ask(&mut self, step: Option<StepId>, kind: AskKind) {
        let ask = self.run.asks.next_id();
        self.emit(Event::AskOpened { ask, step, kind });
        self.repeat_late_answer(ask);
        self.answer_if_unattended(ask);
    }

    /// Answers a permission request as the operator answered the same request after it had timed
    /// out.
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
            self.apply_own_answer(ask, choice, reason);
        }
    }

    pub(in crate::engine) fn answer_if_unattended(&mut self, id: AskId) {
        if let Some(ask) = self.run.ask(id).cloned()
            && self.run.asks.open().contains(&id)
            && ask.step.is_none_or(|step| self.run[step].waits_on(id))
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
            self.apply_own_answer(ask, choice, reason);
        }
    }

    /// Withdraws the step's open asks. A permission request that has timed out stays open when its
    /// attempt ends.
    pub(in crate::engine) fn withdraw_asks(&mut self, step: StepId) {
        for ask in self.run[step].asks.clone() {
            if !(self.run[step].is_running() && self.run.ask(ask).is_some_and(|ask| ask.lapsed)) {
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

    /// Withdraws the ask to approve the delegate's plan, once none of the plan's steps is pending.
    pub(in crate::engine) fn withdraw_obsolete_plan_ask(&mut self, delegate: StepId) {
        let Some(requester) = self.run[delegate].requester().map(|id| &self.run[id]) else {
            return;
        };
        let mut delegates = requester.history.delegates.iter();
        if !requester.asks.is_empty() && !delegates.any(|job| self.run[*job].is_pending()) {
            self.withdraw_asks(requester.id);
        }
    }

    /// Asks the agent's question again if the step needs the answer and doesn't have it.
    pub(in crate::engine) fn ask_if_unanswered(&mut self, id: StepId) {
        if self.run[id].prompt().is_none()
            && let Some(question) = self.last_asked(id, |kind| matches!(kind, AskKind::Question(_)))
        {
            self.open_ask(Some(id), question);
        }
    }

    /// The most recent ask about the step for which `wanted` is true.
    pub(in crate::engine) fn last_asked(
        &self,
        id: StepId,
        wanted: fn(&AskKind) -> bool,
    ) -> Option<AskKind> {
        let asks = self.run.asks.all().iter().rev().filter(|ask| ask.step == Some(id));
        asks.map(|ask| &ask.kind).find(|kind| wanted(kind)).cloned()
    }

    /// Carries out the operator's answer to an open ask.
    pub(in crate::engine) fn answer(
        &mut self,
        id: AskId,
        choice: Choice,
        text: Option<String>,
    ) -> Result<(), CommandError> {
        let ask = self.run.ask(id).ok_or(CommandError::UnknownAsk(id))?;
        if !self.run.asks.open().contains(&id) {
            return Err(CommandError::AskClosed(id));
        }
        let text = text.filter(|text| !text.trim().is_empty());
        let checked = self.run.check_answer(ask, choice, text.clone())?;
        let has_lapsed = ask.lapsed;
        let text = text.map(|text| self.store_text(text));
        self.emit(Event::AskAnswered {
            ask: id,
            answer: Answer { choice, text, unattended: false },
        });
        self.apply_answer(checked, has_lapsed);
        Ok(())
    }

    /// Carries out an answer that the engine has given and recorded itself, and that fits the ask.
    fn apply_own_answer(&mut self, ask: Ask, choice: Choice, text: Option<String>) {
        if let Ok(checked) = self.run.check_answer(&ask, choice, text) {
            self.apply_answer(checked, ask.lapsed);
        }
    }

    /// Acts on a validated answer. `has_lapsed` says that the attempt which asked has been
    /// interrupted, and no longer waits.
    fn apply_answer(&mut self, answer: CheckedAnswer, has_lapsed: bool) {
        match answer {
            CheckedAnswer::Stop => self.stop_now(StopReason::Cancelled),
            CheckedAnswer::Permission { step, request, answer } => {
                let call = request.call.clone();
                let verdict = self.apply_permission_answer(request, answer);
                if !has_lapsed {
                    self.push_effect(Effect::Permit { step, call, verdict });
                }
            }
            CheckedAnswer::Question { step, answer } => {
                let prompt = self.store_text(answer.unwrap_or_else(|| ASSUME.to_owned()));
                self.emit(Event::PromptEdited { step, prompt });
                self.emit(Event::StepReleased { step });
            }
            CheckedAnswer::Plan { step, answer: ApprovalAnswer::Approve } => {
                self.emit(Event::PlanApproved { step })
            }
            CheckedAnswer::Plan { step, answer: ApprovalAnswer::Reject(text) } => {
                self.refuse_plan(step, text)
            }
            CheckedAnswer::StageResult(answer) => {
                let approval = match answer {
                    ApprovalAnswer::Approve => Approval::Granted,
                    ApprovalAnswer::Reject(text) => Approval::Refused(self.store_text(text)),
                };
                self.emit(Event::RoundApprovalGiven { approval });
            }
            CheckedAnswer::StuckStep { step, answer } => self.recover(step, answer),
            CheckedAnswer::Consensus { choice, guidance } => {
                self.decide_by_hand(choice, guidance);
                if choice == Choice::Abort {
                    self.stop_now(StopReason::Cancelled);
                }
            }
            CheckedAnswer::StricterMode(Some(proposal)) => self.accept_mode_proposal(proposal),
            CheckedAnswer::StricterMode(None) => {}
            CheckedAnswer::RaiseLimit(limit) => self.emit(Event::LimitRaised { limit }),
            CheckedAnswer::Conflict { step, resolution } => {
                self.emit(Event::ResolutionChosen { step, resolution });
                self.emit(Event::StepReleased { step });
            }
            CheckedAnswer::RewindConflict(side) => self.restore(Some(side)),
        }
    }

    fn recover(&mut self, step: StepId, answer: RecoveryAnswer) {
        match answer {
            RecoveryAnswer::Replan { agent } => self.replan(step, agent),
            RecoveryAnswer::Skip => self.end_step(step, StepResult::Skipped),
            RecoveryAnswer::Report => {
                let error = self.run.last_failure(&self.run[step]);
                self.end_step(step, StepResult::Failed { error });
            }
            RecoveryAnswer::Stronger { model } => {
                self.close_breaker(step);
                self.use_stronger_model(step, model);
                self.emit(Event::StepReleased { step });
            }
            RecoveryAnswer::Retry { guidance } => {
                self.close_breaker(step);
                if let Some(guidance) = guidance {
                    let text = self.store_text(guidance);
                    self.emit(Event::MessageSent { step, text });
                }
                self.emit(Event::StepReleased { step });
            }
        }
    }

    /// Saves any permanent rules in the answer, and returns the decision for the waiting tool call.
    fn apply_permission_answer(
        &mut self,
        request: PermissionRequest,
        answer: PermissionAnswer,
    ) -> PermissionDecision {
        match answer {
            PermissionAnswer::Deny { reason } => {
                return PermissionDecision::Deny {
                    reason: reason.unwrap_or_else(|| "the operator said no".into()),
                };
            }
            PermissionAnswer::Allow => {}
            PermissionAnswer::Always(rules) => {
                self.push_effect(Effect::SaveRules { rules: rules.clone() });
                self.allow_covered(&rules);
            }
            PermissionAnswer::Everywhere => {
                self.push_effect(Effect::SaveHostEverywhere { host: request.subject });
                self.allow_covered(&request.rules);
            }
        }
        PermissionDecision::Allow
    }

    /// Allows the open permission requests whose suggested rules are all among `rules`.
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
            self.apply_own_answer(ask, Choice::Allow, None);
        }
    }
}
