//! The backend, model and effort of a stage with `model_from`.
//!
//! Such a stage reviews the work of an earlier one, and must not have a weaker model. Models can't
//! be ranked in general, so it uses the same model as the earlier stage's agent, the *author*.

use crate::engine::{Route, Run, Step};
use crate::models::{Alias, Effort};

impl Run {
    /// The author's route, if the step's stage has `model_from` and the operator hasn't moved the
    /// step to another backend.
    ///
    /// That is the route that the author's next turn would use, which includes any change by an
    /// escalation, a rewind or `resume`. There are two exceptions. If only a fallback has done the
    /// author's work, the fallback's route applies. If any of the author's turns used a model that
    /// is known to be stronger, that turn's route applies.
    pub(in crate::engine) fn inherited_route(&self, step: &Step) -> Option<Route> {
        let source = self.stage(step)?.model_from.filter(|_| step.reroute.backend.is_none())?;
        let steps = self.author_steps(source);
        let usual = self.usual_route(steps.last()?)?;
        let turns: Vec<_> =
            steps.into_iter().filter_map(|step| self.completed_turn(step)).collect();

        let fallbacks = self.settings.fallbacks.get(&usual.backend);
        let is_on_fallback =
            |turn: &Turn| fallbacks.is_some_and(|names| names.contains(&turn.route.backend));
        let route = match turns.last() {
            Some(last) if turns.iter().all(is_on_fallback) => last.route,
            _ => &usual,
        };
        let same_route = turns.iter().rfind(|turn| turn.route == route);
        let class = same_route.map_or_else(|| class_of(route.model.as_deref()), |turn| turn.class);
        let stronger = turns.iter().filter(|turn| class.is_some() && turn.class > class);
        Some(stronger.max_by_key(|turn| turn.class).map_or(route, |turn| turn.route).clone())
    }

    /// The effort that the step asks its model for. `None` leaves it to the backend.
    pub fn effort(&self, step: &Step) -> Option<Effort> {
        let author = self.inherited_route(step).and_then(|route| self.agents.get(&route.agent));
        self.settings.effort.or_else(|| author.or(self.agent_of(step))?.effort)
    }

    /// The steps of the agent of the stage with this index, oldest first. They include its repairs
    /// and follow-ups, but not the steps of its delegates, its reflector or its escalation agent. If
    /// the stage was raced, they are the winner's.
    fn author_steps(&self, stage: usize) -> Vec<&Step> {
        let jobs = self.rounds.iter().flat_map(|round| &round.jobs);
        let steps = jobs.flat_map(|job| self.job(*job)).filter(|step| {
            step.spec.stage == stage
                && step.spec.kind.is_agent()
                && !step.spec.role.is_supervisor()
                && !step.is_superseded()
                && self.is_part_of_result(step)
                && !self.policy(step).judges()
        });
        steps.collect()
    }

    /// What the step ran on, if it has completed on a backend that is still configured.
    fn completed_turn<'a>(&self, step: &'a Step) -> Option<Turn<'a>> {
        let route = step.history.route.as_ref().filter(|_| step.is_completed())?;
        let resolved = step.history.sent_prompt.as_ref().and_then(|sent| sent.model.as_deref());
        let class = class_of(resolved).or(class_of(route.model.as_deref()));
        self.settings.backends.contains_key(&route.backend).then_some(Turn { route, class })
    }
}

/// One of the author's completed turns.
struct Turn<'a> {
    route: &'a Route,
    /// How strong its model is, if that is known.
    class: Option<Alias>,
}

/// The alias that a model's name is, or that stands for models of its family.
fn class_of(model: Option<&str>) -> Option<Alias> {
    Alias::parse(model?).or_else(|| Alias::of_model(model?))
}
