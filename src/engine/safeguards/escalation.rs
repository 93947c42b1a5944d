//! Escalation: the ways to recover a step that keeps failing. Another agent can plan its job again,
//! or the step can move to a stronger model.

use crate::engine::{
    AskKind, Choice, ContinuationKind, Engine, Event, Reroute, Run, Step, StepId, StepResult,
    StepRole,
};
use crate::models::{self, Alias};

impl Run {
    /// The agent that would plan the step's job again. A job is escalated to an agent at most once.
    fn escalation_agent(&self, step: &Step) -> Option<String> {
        if step.spec.kind.merges() {
            return None;
        }
        let set_by_agent = self.agent_of(step)?.safeguards.escalate_to.as_ref();
        let escalation_agent = set_by_agent.or(self.stage(step)?.escalate_to.as_ref())?;
        let spent = step.spec.role.is_supervisor()
            || self.job(step.job).any(|step| step.spec.role == StepRole::Replan);
        (!spent
            && Some(escalation_agent.as_str()) != step.agent()
            && self.agents.contains_key(escalation_agent))
        .then(|| escalation_agent.clone())
    }

    /// Whether the run can go on without the job: a requester or an aggregator deals with the gap,
    /// it is one of several opinions, or it is a fix or a follow-up without which the run is simply blocked.
    fn can_spare(&self, job: &Step) -> bool {
        let branch = self
            .stage_run_of(job.id)
            .filter(|stage_run| stage_run.rounds.last().is_some_and(|round| round.jobs.len() > 1));
        job.is_delegate()
            || matches!(job.spec.role, StepRole::Repair | StepRole::FollowUp)
            || branch.is_some_and(|stage_run| {
                stage_run.stage.pattern.can_continue_without(stage_run, job)
            })
    }

    /// Why the job fails if it ends with this step. If the escalation agent has failed, the message
    /// includes the worker's failure too.
    pub(in crate::engine) fn last_failure(&self, step: &Step) -> String {
        let last = |step: &Step| step.history.failures.last().cloned().unwrap_or_default();
        match step.spec.role {
            StepRole::Replan => format!(
                "{}\n\nThen {} failed to plan anew: {}",
                last(self.supervised_step(step)),
                step.name(),
                last(step)
            ),
            StepRole::Reflect => {
                format!("{} failed to check the work: {}", step.name(), last(step))
            }
            _ => last(step),
        }
    }

    pub(in crate::engine) fn escalation_ask(&self, step: &Step) -> AskKind {
        AskKind::Escalation {
            reportable: self.can_spare(&self[step.job]),
            escalation_agent: self.escalation_agent(step),
        }
    }
}

impl Engine {
    /// Ends a failing step, and has the escalation agent plan its job again.
    pub(in crate::engine) fn replan(&mut self, id: StepId, escalation_agent: String) {
        let step = self.continue_job(
            id,
            escalation_agent,
            ContinuationKind::Supervision,
            StepRole::Replan,
        );
        let error = self.run.last_failure(&self.run[id]);
        self.end_step(id, StepResult::Failed { error });
        self.emit(Event::StepReleased { step });
    }

    /// Adds a notice if the operator asked for a stronger model and got the same one. Only the
    /// backend knows what an alias stands for, so this can't be checked until the prompt is sent.
    pub(in crate::engine) fn note_same_model(&mut self, id: StepId, model: Option<&str>) {
        let step = &self.run[id];
        let is_same =
            step.history.sent_prompt.as_ref().is_some_and(|last| last.model.as_deref() == model);
        if !is_same || step.reroute.model.is_none() || step.history.consecutive_failures > 0 {
            return;
        }
        let mut asks = self.run.asks.all().iter().filter(|ask| ask.step == Some(id));
        let answer = asks.next_back().and_then(|ask| ask.answer.as_ref());
        if answer.is_some_and(|answer| answer.choice == Choice::Stronger) {
            let model = model.unwrap_or("the default");
            let text = format!(
                "this is the same model as before, {model}; name a stronger one, or map `opus` in the backend's `models`"
            );
            self.add_notice(id, text);
        }
    }

    /// Moves a step to the model that the operator names, or else to the next alias up. If no alias
    /// is known to be stronger than its model, the model stays.
    pub(in crate::engine) fn use_stronger_model(&mut self, id: StepId, named: Option<String>) {
        let step = &self.run[id];
        let asked = self.run.route(step).and_then(|route| route.model);
        let used =
            step.history.sent_prompt.as_ref().and_then(|sent_prompt| sent_prompt.model.as_deref());
        let stronger = stronger_alias(asked.as_deref(), used).map(|alias| alias.name().to_owned());
        match named.map(|name| name.trim().to_owned()).or(stronger) {
            Some(model) => {
                let to = Reroute { model: Some(model), ..Reroute::default() };
                self.emit(Event::Rerouted { step: id, to });
            }
            None => {
                let model = used.unwrap_or("the program's default");
                let text = format!(
                    "no model is known to be stronger than {model}, so it tries again; name one"
                );
                self.add_notice(id, text);
            }
        }
    }
}

/// The next stronger model alias. `asked` is the model's name in the step's route, and `used` is
/// the model that the backend resolved it to.
fn stronger_alias(asked: Option<&str>, used: Option<&str>) -> Option<Alias> {
    let used = used?;
    let asked = asked.filter(|name| !name.eq_ignore_ascii_case("inherit"));
    let by_model = Alias::parse(used).or_else(|| Alias::of_model(used));
    match by_model.max(asked.and_then(Alias::parse)) {
        Some(Alias::Haiku) => Some(Alias::Sonnet),
        Some(Alias::Sonnet) => Some(Alias::Opus),
        Some(Alias::Opus) => Some(Alias::Fable),
        Some(Alias::Fable) => None,
        // On a server of the user's own, `opus` is the model that they have mapped it to.
        None => (asked.is_none() && models::vendor_of(used).is_none()).then_some(Alias::Opus),
    }
}
