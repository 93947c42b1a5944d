//! Fills in the template in a stage's `prompt`.
//!
//! The task and the agents' text are only values in the template, and are never evaluated as
//! template code. An undefined variable is an error, and rendering is limited to a fixed amount of
//! work. This module uses no other module.

use std::collections::BTreeMap;

use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use serde::Serialize;

/// The most template instructions that one rendering may execute.
const FUEL: u64 = 100_000;

/// The variables that a stage's prompt template can use.
#[derive(Default, Serialize)]
pub struct PromptVariables {
    pub task: String,
    /// The result of the stage before.
    pub previous: String,
    /// The latest result of each stage that has an id; empty until it has one.
    pub stages: BTreeMap<String, String>,
    pub item: String,
    /// How many times the stage has begun.
    pub round: usize,
}

impl PromptVariables {
    pub fn fill(&self, template: &str) -> Result<String, String> {
        fill(template, self)
    }
}

pub(crate) fn fill(template: &str, values: &impl Serialize) -> Result<String, String> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_fuel(Some(FUEL));
    environment.render_str(template, Serde(values)).map_err(|error| {
        let detail = error.detail().map(|detail| format!(": {detail}")).unwrap_or_default();
        format!("{}{detail}", error.kind())
    })
}
