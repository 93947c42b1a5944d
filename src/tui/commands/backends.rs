//! Lets the operator choose the default backend, and describes how each backend is billed.

use std::cell::Cell;
use std::path::Path;
use std::rc::Rc;

use crate::config::{BackendConfig, Billing, Config, save};
use crate::engine::{OperatorCommand, Reroute};
use crate::environment;
use crate::project::RunOptions;
use crate::tui::app::{App, Continuation};
use crate::tui::dialog::{Item, Picker, Prompt};
use crate::tui::view::Tone;

/// Describes how a backend's calls are billed. The text before the first comma serves as a short
/// form.
pub fn describe_billing(backend: &BackendConfig) -> String {
    match backend.billing(&environment::process_variable) {
        _ if !backend.kind.calls_a_model() => "script, no model is called".to_owned(),
        Billing::Key(variable) => format!("API key, ${variable}"),
        Billing::Login => "its own login".to_owned(),
        Billing::Free => "free, with Ollama".to_owned(),
        Billing::Unknown if backend.kind.is_program() => {
            "your own program, cost unknown".to_owned()
        }
        Billing::Unknown => "no key, your own server".to_owned(),
    }
}

/// Whether a backend looks usable, judged without starting a process or using the network.
pub(super) enum Readiness {
    /// The backend is usable. The text says what was found, such as "installed".
    Ready(&'static str),
    /// Only a model's name is missing, and the picker can ask for it.
    NoModel,
    Missing {
        what: &'static str,
        remedy: String,
    },
}

impl Readiness {
    /// `chosen_model` is the model that the operator has named outside the config, if any.
    pub(super) fn of(name: &str, backend: &BackendConfig, chosen_model: Option<&str>) -> Self {
        if let Some(program) = backend.command.first() {
            let remedy = || format!("install `{program}`, and log in to it");
            return if is_installed(Path::new(program)) {
                Self::Ready("installed")
            } else {
                Self::Missing { what: "not installed", remedy: remedy() }
            };
        }
        let needs_model = backend.needs_model(name, &environment::process_variable);
        match backend.key_variable(&environment::process_variable) {
            Some(key) if backend.needs_key(&environment::process_variable) && !is_set(key) => {
                let remedy = format!("export {key}, and start harness-tui again");
                Self::Missing { what: "key is not set", remedy }
            }
            _ if needs_model && chosen_model.is_none() && backend.model.is_none() => Self::NoModel,
            Some(key) if is_set(key) => Self::Ready("key is set"),
            _ => Self::Ready(""),
        }
    }

    pub(super) fn is_ready(&self) -> bool {
        matches!(self, Self::Ready(_))
    }

    pub(super) fn tag(&self) -> (Tone, &'static str) {
        match self {
            Self::Ready(found) => (Tone::Success, found),
            Self::NoModel => (Tone::Warning, "no model yet"),
            Self::Missing { what, .. } => (Tone::Warning, what),
        }
    }
}

/// The backends that seem ready to take over a step, with the agent programs first.
pub fn ready_backends(config: &Config) -> Vec<String> {
    let mut ready: Vec<_> = config
        .backends
        .iter()
        .filter(|(name, backend)| {
            backend.kind.calls_a_model() && Readiness::of(name, backend, None).is_ready()
        })
        .collect();
    ready.sort_by_key(|(_, backend)| !backend.kind.is_program());
    ready.into_iter().map(|(name, _)| name.clone()).collect()
}

fn is_installed(program: &Path) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    program.is_file() || std::env::split_paths(&path).any(|folder| folder.join(program).is_file())
}

fn is_set(variable: &str) -> bool {
    environment::process_variable(variable).is_some()
}

impl App {
    /// Calls `then` once the next task has a backend, and asks for a default one if necessary.
    pub(super) fn ensure_backend(&mut self, then: impl FnOnce(&mut Self) + 'static) {
        let RunOptions { host, backend, .. } = self.task_options();
        if host.is_some() || backend.is_some() || self.project.catalog.config.backend.is_some() {
            then(self)
        } else {
            self.pick_backend(Box::new(then))
        }
    }

    /// Asks which backend should take the steps that wait for an outage to end.
    pub fn move_held_steps(&mut self) {
        let Some(session) = self.session() else { return };
        let backends = &self.project.catalog.config.backends;
        let items = session.alternative_backends().map(|name| {
            let to = Reroute { backend: Some(name.clone()), ..Reroute::default() };
            let billing = backends.get(name).map(describe_billing).unwrap_or_default();
            Item::new(name.clone(), billing, move |app| {
                let held = app.session().into_iter().flat_map(|session| session.steps_in_outage());
                app.send_and_resume(
                    held.map(|step| OperatorCommand::Reroute { step: step.id, to: to.clone() })
                        .collect(),
                );
            })
        });
        self.dialogs.open(Picker::new("Move the waiting steps to", items));
    }

    pub fn pick_backend(&mut self, then: Continuation) {
        let config = &self.project.catalog.config;
        let model = self.options.model.as_deref();
        let mut backends: Vec<_> = (config.backends.iter())
            .map(|(name, backend)| {
                (name.clone(), describe_billing(backend), Readiness::of(name, backend, model))
            })
            .collect();
        backends.sort_by_key(|(.., readiness)| !readiness.is_ready());
        let note = if backends.iter().any(|(.., readiness)| readiness.is_ready()) {
            "A backend runs the agents, and may spend money. Your choice is saved in your own config."
        } else {
            "A backend runs the agents, and none is ready. Choose one to see what it lacks. For a server of your own, `harness-tui init` writes an example."
        };
        let then = Rc::new(Cell::new(Some(then)));
        let items = backends.into_iter().map(|(name, billing, readiness)| {
            let then = then.clone();
            let (tone, state) = readiness.tag();
            let item = Item::new(name.clone(), billing, move |app| {
                if let Some(then) = then.take() {
                    app.select_backend(&name, &readiness, then);
                }
            });
            item.tag(tone, state)
        });
        let current = self.options.backend.as_ref().or(config.backend.as_ref());
        let picker = Picker::new("Choose a backend", items).note(note);
        self.dialogs.open(picker.starting_at(current.map_or("", String::as_str)));
    }

    fn select_backend(&mut self, name: &str, readiness: &Readiness, then: Continuation) {
        match readiness {
            Readiness::Ready(_) => self.save_backend(name, None, then),
            Readiness::NoModel => {
                let title = format!("Model for {name}");
                let name = name.to_owned();
                let save = move |app: &mut Self, model: String| {
                    app.save_backend(&name, Some(&model), then)
                };
                let note =
                    "The model's name, as the server knows it. It must be able to call tools.";
                self.dialogs.open(Prompt::single_line(title, "save", save).note(note));
            }
            Readiness::Missing { remedy, .. } => {
                self.toast.error(format!("{name} isn't ready: {remedy}."));
                self.pick_backend(then);
            }
        }
    }

    fn save_backend(&mut self, name: &str, model: Option<&str>, then: Continuation) {
        let saved = save::backend(&self.project.catalog.locations, name, model);
        // The project's config may name another backend, so the choice is also set as an option,
        // which takes precedence.
        if saved.is_ok() && self.options.backend.replace(name.to_owned()).is_some() {
            self.options.model = None;
        }
        // A model that was chosen for the next task may not exist on the new default backend.
        self.page.home.overrides.forget_backend_and_model();
        self.reload_after_save(saved, then);
    }
}
