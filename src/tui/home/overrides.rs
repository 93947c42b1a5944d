//! The host, backend, model and effort that the operator has chosen for the next task only.

use crate::models::Effort;
use crate::project::RunOptions;

/// Choices that take precedence over the config and the command line until the next run begins.
#[derive(Default, PartialEq)]
pub struct TaskOverrides {
    /// The inner `None` stands for this machine.
    host: Option<Option<String>>,
    backend: Option<String>,
    model: Option<String>,
    effort: Option<Effort>,
}

impl TaskOverrides {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Chooses a backend. Any chosen model is forgotten, because it belonged to another backend.
    pub fn set_backend(&mut self, backend: String) {
        self.backend = Some(backend);
        self.model = None;
    }

    /// Chooses a host, or this machine.
    pub fn set_host(&mut self, host: Option<String>) {
        self.host = Some(host);
    }

    pub fn set_model(&mut self, model: String) {
        self.model = Some(model);
    }

    pub fn set_effort(&mut self, effort: Effort) {
        self.effort = Some(effort);
    }

    pub fn forget_backend_and_model(&mut self) {
        self.backend = None;
        self.model = None;
    }

    pub fn clear(&mut self) {
        *self = Self::default();
    }

    /// Returns `options` with these choices in place of its own.
    pub fn apply_to(&self, options: &RunOptions) -> RunOptions {
        let mut options = options.clone();
        if self.backend.is_some() && self.backend != options.backend {
            options.backend.clone_from(&self.backend);
            options.model = None;
        }
        options.model = self.model.clone().or(options.model);
        options.host = self.host.clone().unwrap_or(options.host);
        options.effort = self.effort.or(options.effort);
        options
    }
}
