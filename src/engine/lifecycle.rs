//! The part of the fold that takes a step through its attempts, to its end.

use jiff::Timestamp;

use super::{Change, Ending, Exchange, Route, Run, Setback, State, StepId, Text};

impl Run {
    pub(super) fn on_started(
        &mut self,
        id: StepId,
        route: Option<Route>,
        at: Timestamp,
    ) -> Option<()> {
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
        step.progress.check = None;
        // An attempt that goes on with a conversation isn't told to read its files again.
        if step.progress.exchanges.is_empty() {
            step.progress.board_found = Some(self.board.clone());
        }
        step.progress.messages_sent = step.messages.len();
        step.progress.spans.push((at, None));
        self.running.insert(id);
        Some(())
    }

    pub(super) fn on_files_changed(&mut self, id: StepId, change: Change) -> Option<()> {
        if self.ground.is_in_place() {
            self.tip = Some(change.after.clone());
        }
        self.step_mut(id)?.progress.changes.push(change);
        Some(())
    }

    pub(super) fn on_replied(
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

    pub(super) fn on_setback(&mut self, id: StepId, setback: Setback, at: Timestamp) -> Option<()> {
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
            Setback::Unheard | Setback::Unclear { .. } | Setback::Paused => {}
        }
        // An agent that gave no reply still has to hear why its attempt before that didn't do.
        let outranked = matches!(
            (&setback, &progress.setback),
            (Setback::Unavailable { .. }, Some(_))
                | (
                    Setback::Interrupted,
                    Some(
                        Setback::Failed { .. }
                            | Setback::Unheard
                            | Setback::Unclear { .. }
                            | Setback::Paused
                    )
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

    pub(super) fn on_ended(&mut self, id: StepId, ending: Ending, at: Timestamp) -> Option<()> {
        let possible = match ending {
            Ending::Blocked { by } => self.step(id)?.spec.after.contains(&by),
            _ => ending != Ending::Superseded,
        };
        let open =
            self.step(id).is_some_and(|step| step.ending().is_none() && step.asks.is_empty());
        (possible && open).then_some(())?;
        self.close_span(id, at)?;
        // A step that only read has still merged its parents, which spares its dependents that.
        let seat = self[id].seat();
        let gated = self[id].progress.evidence.as_ref().map(|evidence| &evidence.commit);
        let checked = self[id].progress.check.as_ref().map(|report| &report.commit);
        // What a check has rewritten is kept even if it still fails.
        let is_kept = match ending {
            Ending::Failed { .. } => checked.is_some(),
            _ => ending == Ending::Completed,
        };
        let seated = seat.map(|seat| &seat.commit);
        let heads = match checked.or(self[id].commit()).or(seated).or(gated) {
            Some(commit) if is_kept => vec![commit.clone()],
            _ if self.is_rejected(&self[id], &ending) => self.parents(&self[self[id].job]),
            _ => self.parents(&self[id]),
        };
        let in_place = self.ground.is_in_place();
        let left = if in_place { self.heads() } else { heads.clone() };
        let step = self.steps.get_mut(id.index())?;
        step.progress.board_left = self.board.clone();
        step.progress.left = left;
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
}
