//! Choosing the default backend, and saying what pays for one.

use std::cell::Cell;
use std::rc::Rc;

use crate::catalog::{BackendConfig, BackendKind, Payer, save};
use crate::tui::app::{App, Finish};
use crate::tui::dialog::{Item, Picker, Prompt};
use crate::tui::view::Tone;

/// What pays for a backend's calls. The part before a comma can stand alone.
pub fn payer(backend: &BackendConfig) -> String {
    match backend.payer(is_set) {
        _ if backend.kind == BackendKind::Script => "script, no model is called".to_owned(),
        Payer::Key(variable) => format!("API key, ${variable}"),
        Payer::Login => "its own login".to_owned(),
        Payer::Free => "free, with Ollama".to_owned(),
        Payer::Unknown if backend.kind.is_program() => "your own program, cost unknown".to_owned(),
        Payer::Unknown => "no key, your own server".to_owned(),
    }
}

/// What can be told of a backend without starting it. The error comes with its remedy.
fn readiness(backend: &BackendConfig) -> Result<&'static str, (&'static str, String)> {
    let is_installed = |program: &str| {
        let path = std::env::var_os("PATH").unwrap_or_default();
        program.contains('/')
            || std::env::split_paths(&path).any(|folder| folder.join(program).is_file())
    };
    match (backend.command.first(), &backend.api_key_env) {
        (Some(program), _) if is_installed(program) => Ok("installed"),
        (Some(program), _) => Err(("not installed", format!("`{program}` is not on the PATH"))),
        (None, Some(key)) if is_set(key) => Ok("key is set"),
        (None, Some(key)) => {
            Err(("key is not set", format!("export {key}, and start harness-tui again")))
        }
        (None, None) => Ok(""),
    }
}

fn is_set(variable: &str) -> bool {
    std::env::var_os(variable).is_some_and(|key| !key.is_empty())
}

impl App {
    pub(super) fn settle_backend(&mut self, then: impl FnOnce(&mut Self) + 'static) {
        match self.options.backend.is_some() || self.project.catalog.config.backend.is_some() {
            true => then(self),
            false => self.pick_backend(Box::new(then)),
        }
    }

    pub fn pick_backend(&mut self, then: Finish) {
        let then = Rc::new(Cell::new(Some(then)));
        let config = &self.project.catalog.config;
        let mut backends: Vec<_> = config.backends.iter().collect();
        backends.sort_by_cached_key(|(_, backend)| match readiness(backend) {
            Ok(state) => u8::from(state.is_empty()),
            Err(_) => 2,
        });
        let items = backends.into_iter().map(|(name, backend)| {
            let (tone, state, lack) = match readiness(backend) {
                Ok(state) => (Tone::Success, state, None),
                Err((state, remedy)) => (Tone::Warning, state, Some(remedy)),
            };
            let (then, chosen, needs_model) =
                (then.clone(), name.clone(), needs_model(name, backend));
            let choose = move |app: &mut Self| {
                if let Some(remedy) = lack {
                    app.complain(format!("{chosen} isn't ready: {remedy}."));
                    return then.take().into_iter().for_each(|then| app.pick_backend(then));
                }
                let title = format!("Model for {chosen}");
                let save = move |app: &mut Self, model: Option<String>| {
                    let saved =
                        save::backend(&app.project.catalog.places, &chosen, model.as_deref());
                    // The project's own config may name another, and this choice must win now.
                    if saved.is_ok() && app.options.backend.replace(chosen).is_some() {
                        app.options.model = None;
                    }
                    app.save(saved, move |app| then.take().into_iter().for_each(|then| then(app)));
                };
                if needs_model && app.options.model.is_none() {
                    let prompt = Prompt::line(title, "save", |app, model| save(app, Some(model)));
                    app.open(prompt.note(
                        "The model's name, as the server knows it. It must be able to call tools.",
                    ));
                } else {
                    save(app, None);
                }
            };
            Item::new(name, payer(backend), choose).tag(tone, state)
        });
        let note = "A backend runs the agents, and may spend money. Your choice is saved in your own config.";
        let current = self.options.backend.as_ref().or(config.backend.as_ref());
        let picker = Picker::new("Choose a backend", items).note(note);
        self.open(picker.starting_at(current.map_or("", String::as_str)));
    }
}

/// The makers' own services have a default model, and a program chooses its own.
fn needs_model(name: &str, backend: &BackendConfig) -> bool {
    let has_default = matches!(name, "anthropic" | "openai" | "gemini")
        || backend.kind.is_program()
        || backend.kind == BackendKind::Script;
    backend.model.is_none() && !has_default
}
