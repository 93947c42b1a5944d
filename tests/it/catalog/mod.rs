//! Config, agents, skills and teams, from real files.

mod agents;
mod claude;
mod commands;
mod config;
mod examples;
mod save;
mod skills;
mod teams;
mod trust;

use std::path::{Path, PathBuf};

use harness_tui::config::Catalog;
use harness_tui::engine::Agent;

use crate::support::sandbox::Sandbox;

fn load(sandbox: &Sandbox) -> Catalog {
    Catalog::load(sandbox.places(), None).unwrap()
}

fn user_config(sandbox: &Sandbox, toml: &str) -> PathBuf {
    sandbox.write(sandbox.places().user_config(), toml)
}

/// An agent file, with `extra` lines in its header from line 4 on.
fn agent_file(name: &str, extra: &str) -> String {
    format!("---\nname: {name}\ndescription: Does a chore.\n{extra}\n---\nDo it.\n")
}

fn agent(catalog: &Catalog, name: &str) -> Option<Agent> {
    catalog.agents().into_iter().find(|agent| agent.name == name).cloned()
}

/// `line: cause` for each warning about `file`.
fn warnings(catalog: &Catalog, file: &Path) -> Vec<String> {
    let about = catalog.warnings().iter().filter(|warning| warning.file == file);
    about.map(|warning| format!("{}: {}", warning.line.unwrap_or(0), warning.cause)).collect()
}

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/agent-files")
}
