//! The pickers for an agent and for a model, which several commands share.

use std::rc::Rc;

use crate::config::BackendConfig;
use crate::engine::Run;
use crate::models::Alias;
use crate::permissions;
use crate::text::headline;
use crate::tui::app::App;
use crate::tui::dialog::{Item, Picker};
use crate::tui::view::Tone;
use crate::turn::Access;

/// How much of an agent's description a picker shows.
const MAX_SUMMARY_WIDTH: usize = 120;
const ALIASES_STRONGEST_FIRST: [Alias; 4] =
    [Alias::Fable, Alias::Opus, Alias::Sonnet, Alias::Haiku];

/// An agent that a picker offers.
pub(super) struct AgentChoice {
    name: String,
    summary: String,
    access: Access,
    is_in_team: bool,
}

impl AgentChoice {
    pub(super) fn can_write(&self) -> bool {
        self.access == Access::Write
    }

    fn tag(&self) -> (Tone, &'static str) {
        match (self.is_in_team, self.can_write()) {
            (true, true) => (Tone::Accent, "team"),
            (true, false) => (Tone::Accent, "team, read-only"),
            (false, true) => (Tone::Muted, ""),
            (false, false) => (Tone::Muted, "read-only"),
        }
    }
}

/// The agents that take part in a run, sorted by name.
pub(super) fn team_agents(run: &Run) -> impl Iterator<Item = AgentChoice> {
    run.agents.values().map(|agent| AgentChoice {
        name: agent.name.clone(),
        summary: agent.summary.clone(),
        access: agent.access,
        is_in_team: true,
    })
}

impl App {
    /// Opens a picker of the run's agents, followed by all other agents in the catalog.
    pub(super) fn pick_agent(
        &mut self,
        title: &str,
        selected: Option<&str>,
        then: impl Fn(&mut Self, String) + 'static,
    ) {
        let Some(run) = self.run() else { return };
        let mut others = self.project.catalog.agents();
        others.retain(|agent| !run.agents.contains_key(&agent.name));
        others.sort_by_key(|agent| &agent.name);
        let others = others.into_iter().map(|agent| AgentChoice {
            name: agent.name.clone(),
            summary: headline(&agent.description, MAX_SUMMARY_WIDTH),
            access: permissions::access(&agent.tools),
            is_in_team: false,
        });
        let picker = agent_picker(title, team_agents(run).chain(others), then);
        self.dialogs.open(picker.starting_at(selected.unwrap_or_default()));
    }

    /// Opens a picker of the models that are known for a backend. Any other name can be typed.
    pub(super) fn pick_model(
        &mut self,
        backend: &str,
        selected: Option<&str>,
        then: impl Fn(&mut Self, String) + Copy + 'static,
    ) {
        let config = self.project.catalog.config.backends.get(backend);
        let item = move |model: String, about: String| {
            Item::new(model.clone(), about, move |app| then(app, model))
        };
        let models = config.map(known_models).unwrap_or_default();
        let items = models.into_iter().map(|(model, roles)| item(model, roles.join(", ")));
        let picker = Picker::new(format!("Model on {backend}"), items)
            .note("Choose a model, or type the name of another.")
            .accepting_typed(move |model| item(model.to_owned(), "use this name".to_owned()));
        self.dialogs.open(picker.starting_at(selected.unwrap_or_default()));
    }
}

pub(super) fn agent_picker(
    title: &str,
    agents: impl Iterator<Item = AgentChoice>,
    then: impl Fn(&mut App, String) + 'static,
) -> Picker {
    let then = Rc::new(then);
    let items = agents.map(|agent| {
        let then = then.clone();
        let (tone, tag) = agent.tag();
        Item::new(agent.name.clone(), agent.summary, move |app| then(app, agent.name))
            .tag(tone, tag)
    });
    Picker::new(title, items)
}

/// The backend's default model and the models that its aliases stand for. Each is listed once, with
/// the word `default` or the aliases that lead to it.
fn known_models(backend: &BackendConfig) -> Vec<(String, Vec<&'static str>)> {
    // A server at another address need not have the vendor's models.
    let vendor = if backend.base_url.is_none() { backend.kind.vendor } else { None };
    let aliased = ALIASES_STRONGEST_FIRST.into_iter().filter_map(|alias| {
        let configured = backend.models.get(alias.name()).map(String::as_str);
        Some((configured.or_else(|| alias.model(vendor?))?, alias.name()))
    });
    let default = backend.model.as_deref().map(|model| (model, "default"));
    let mut models: Vec<(String, Vec<_>)> = Vec::new();
    for (model, role) in default.into_iter().chain(aliased) {
        match models.iter_mut().find(|(listed, _)| listed == model) {
            Some((_, roles)) => roles.push(role),
            None => models.push((model.to_owned(), vec![role])),
        }
    }
    models
}
