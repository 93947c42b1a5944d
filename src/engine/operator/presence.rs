//! What becomes of asks while the operator is away.

use jiff::Timestamp;

use crate::engine::{
    Answer, Ask, AskKind, Breakpoint, Choice, Effect, Engine, Event, OperatorPresence, Pace, Run,
};
use crate::turn::PermissionRequest;

impl Run {
    /// The choice that the hub makes for an ask in the operator's absence. If there is none, the
    /// ask stays open, and the run stops when it has nothing else to do.
    pub fn unattended_choice(&self, ask: &Ask) -> Option<Choice> {
        let choice = ask.kind.unattended_choice().or_else(|| self.rebase_choice(ask))?;
        let goes_ahead = match (self.settings.presence, &ask.kind) {
            (OperatorPresence::Headless, _) => true,
            (OperatorPresence::Attached, _)
            | (_, AskKind::Permission(_) | AskKind::Question(_)) => false,
            (_, AskKind::Plan) if self.stepping.breakpoints().contains(&Breakpoint::Plan) => false,
            _ => self.stepping.pace() != Pace::Step && self.can_start_steps(),
        };
        goes_ahead.then_some(choice)
    }

    /// Gives a rebase's conflict to the agent that wrote the code. If that agent has already tried,
    /// the operator has to decide.
    fn rebase_choice(&self, ask: &Ask) -> Option<Choice> {
        let AskKind::Conflict { files, .. } = &ask.kind else { return None };
        let step = &self[ask.step?];
        let is_untried = step.spec.kind.is_rebase() && step.resolution.is_none();
        (is_untried && self.resolver(files, None).is_ok()).then_some(Choice::Agent)
    }

    /// When the next open permission request times out.
    pub fn next_lapse(&self) -> Option<Timestamp> {
        self.inbox().filter_map(|ask| self.lapse_time(ask)).min()
    }

    fn lapse_time(&self, ask: &Ask) -> Option<Timestamp> {
        match (self.settings.presence, &ask.kind) {
            (OperatorPresence::Detached { since }, AskKind::Permission(_)) if !ask.lapsed => {
                since.max(ask.opened).checked_add(self.settings.limits.permission_wait).ok()
            }
            _ => None,
        }
    }

    /// The answer to the step's previous identical permission request, if that answer came after
    /// the request had timed out.
    pub(in crate::engine) fn late_answer(&self, ask: &Ask) -> Option<&Answer> {
        let AskKind::Permission(request) = &ask.kind else { return None };
        let (began, _) = *self[ask.step?].history.spans.first()?;
        let is_same = |earlier: &&Ask| match &earlier.kind {
            AskKind::Permission(PermissionRequest { tool, subject, diff, .. }) => {
                (earlier.step, tool, subject, diff)
                    == (ask.step, &request.tool, &request.subject, &request.diff)
            }
            _ => false,
        };
        let earlier = self.asks.all()[..ask.id.index()].iter().rev();
        let last = earlier.take_while(|earlier| earlier.opened >= began).find(is_same)?;
        if last.lapsed { last.answer.as_ref() } else { None }
    }
}

impl Engine {
    pub(in crate::engine) fn set_presence(&mut self, attended: bool) {
        let presence = match (self.run.settings.presence, attended) {
            (OperatorPresence::Detached { .. } | OperatorPresence::Headless, true) => {
                OperatorPresence::Attached
            }
            (OperatorPresence::Attached, false) if !self.run.is_stopped() => {
                OperatorPresence::Detached { since: self.now }
            }
            _ => return,
        };
        self.emit(Event::PresenceSet { presence });
        for ask in self.run.asks.open().clone() {
            self.answer_if_unattended(ask);
        }
    }

    /// Interrupts the steps whose permission requests have timed out.
    pub(in crate::engine) fn lapse_permissions(&mut self) {
        let is_due = |ask: &&Ask| self.run.lapse_time(ask).is_some_and(|at| at <= self.now);
        let due = self.run.inbox().filter(is_due).filter_map(|ask| Some((ask.id, ask.step?)));
        for (ask, step) in due.collect::<Vec<_>>() {
            self.emit(Event::AskLapsed { ask });
            self.push_effect(Effect::Cancel { step });
        }
    }
}
