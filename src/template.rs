//! A stage's `prompt`. The task and agents' text are values in it, and are never read as code.

use std::collections::BTreeMap;

use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use serde::Serialize;

/// Instructions that one rendering may take.
const FUEL: u64 = 100_000;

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
