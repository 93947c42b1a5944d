//! Lets the operator choose the host, backend, model and effort of the next task, without saving them.

use super::backends::{Readiness, describe_billing};
use crate::config::Transport;
use crate::models::Effort;
use crate::project::RunOptions;
use crate::tui::app::App;
use crate::tui::dialog::{Item, Picker};

const THIS_MACHINE: &str = "this machine";

impl App {
    /// The options of the next run: those from the command line, with the operator's overrides. They
    /// don't apply in another project, whose config may not have the same backends.
    pub fn task_options(&self) -> RunOptions {
        if !self.is_in_home_project() {
            return RunOptions::default();
        }
        self.page.home.overrides.apply_to(&self.options)
    }

    pub fn pick_task_options(&mut self) {
        let config = &self.project.catalog.config;
        let RunOptions { host, backend, model, effort, .. } = self.task_options();
        let backend = backend.or(config.backend.clone());
        let now = |value: Option<&str>| format!("now {}", value.unwrap_or("the default"));
        let mut items =
            vec![Item::new("Backend", now(backend.as_deref()), Self::pick_task_backend)];
        items.extend(backend.map(|backend| {
            Item::new("Model", now(model.as_deref()), move |app| app.pick_task_model(&backend))
        }));
        items.push(Item::new("Effort", now(effort.map(Effort::name)), Self::pick_task_effort));
        if !config.hosts.is_empty() {
            let host = host.as_deref().unwrap_or(THIS_MACHINE);
            items.push(Item::new("Host", now(Some(host)), Self::pick_task_host));
        }
        if !self.page.home.overrides.is_empty() {
            items.push(Item::new("Reset", "use the defaults again", |app| {
                app.page.home.overrides.clear()
            }));
        }
        let note = "These apply to the next task only. Your defaults don't change.";
        self.dialogs.open(Picker::new("Options for this task", items).note(note));
    }

    fn pick_task_host(&mut self) {
        let hosts = self.project.catalog.config.hosts.iter().map(|(name, host)| {
            let place = match &host.transport {
                Transport::Ssh(ssh) => format!("ssh {}", ssh.destination),
                Transport::Kubernetes(cluster) => {
                    format!("Kubernetes, {}/{}", cluster.context, cluster.namespace)
                }
            };
            (Some(name.clone()), place)
        });
        let items = [(None, String::new())].into_iter().chain(hosts).map(|(host, place)| {
            let label = host.clone().unwrap_or(THIS_MACHINE.to_owned());
            Item::new(label, place, move |app| app.page.home.overrides.set_host(host))
        });
        let current = self.task_options().host.unwrap_or_default();
        self.dialogs.open(Picker::new("Host for this task", items).starting_at(&current));
    }

    fn pick_task_backend(&mut self) {
        let config = &self.project.catalog.config;
        let mut backends: Vec<_> = (config.backends.iter())
            .map(|(name, backend)| {
                (name.clone(), describe_billing(backend), Readiness::of(name, backend, None))
            })
            .collect();
        backends.sort_by_key(|(.., readiness)| !readiness.is_ready());
        let items = backends.into_iter().map(|(name, billing, readiness)| {
            let (tone, state) = readiness.tag();
            Item::new(name.clone(), billing, move |app| app.set_task_backend(name, &readiness))
                .tag(tone, state)
        });
        let current = self.task_options().backend.or(config.backend.clone()).unwrap_or_default();
        self.dialogs.open(Picker::new("Backend for this task", items).starting_at(&current));
    }

    fn set_task_backend(&mut self, name: String, readiness: &Readiness) {
        match readiness {
            // A host has its own keys and logins.
            _ if self.task_options().host.is_some() => self.page.home.overrides.set_backend(name),
            Readiness::Ready(_) => self.page.home.overrides.set_backend(name),
            Readiness::NoModel => {
                self.page.home.overrides.set_backend(name.clone());
                self.pick_task_model(&name);
            }
            Readiness::Missing { remedy, .. } => {
                self.toast.error(format!("{name} isn't ready: {remedy}."));
                self.pick_task_backend();
            }
        }
    }

    fn pick_task_model(&mut self, backend: &str) {
        let current = self.task_options().model;
        self.pick_model(backend, current.as_deref(), |app, model| {
            app.page.home.overrides.set_model(model)
        });
    }

    fn pick_task_effort(&mut self) {
        let items = Effort::Max.and_lower().map(|effort| {
            Item::new(effort.name(), "", move |app| app.page.home.overrides.set_effort(effort))
        });
        let current = self.task_options().effort.unwrap_or(Effort::Medium);
        self.dialogs.open(Picker::new("Effort for this task", items).starting_at(current.name()));
    }
}
