//! Holds back what a cloned repository's config could do harm with, until the user has seen it.

use std::fmt;
use std::path::PathBuf;

use sha2::{Digest, Sha256};

use super::Limits;
use super::layers::Setting;
use crate::catalog::problem::one_line;
use crate::catalog::{Places, Problem, shape, source};

/// The settings of the project's config that wait for trust. `Display` lists them, one a line.
#[derive(Clone, Debug)]
pub struct Untrusted {
    pub file: PathBuf,
    /// Whether other settings of this project were trusted before.
    pub changed: bool,
    settings: Vec<Setting>,
}

/// Everything needs trust, except what can only restrict a run or change how it looks.
pub(super) fn is_needed(setting: &Setting, users: &Limits) -> bool {
    let exceeds = |limit| setting.node.count().is_some_and(|count| count > limit);
    match setting.path()[..] {
        ["permissions", "deny"]
        | ["ui", "theme" | "mouse" | "ascii" | "color" | "bell" | "notify"] => false,
        ["limits", "depth"] => exceeds(users.depth),
        ["limits", "steps"] => exceeds(users.steps),
        ["limits", "parallel"] => exceeds(users.parallel),
        ["limits", "turns"] => exceeds(users.turns),
        ["limits", "budget_usd"] => {
            setting.node.dollars().is_some_and(|budget| budget > users.budget_usd)
        }
        ["permissions", "allow"] | ["workspace", "copy"] => !setting.node.items().is_empty(),
        _ => !setting.node.is_bad(),
    }
}

impl Untrusted {
    /// `None` if there are no such settings, or exactly these have been trusted.
    pub(super) fn among(settings: Vec<Setting>, places: &Places) -> Option<Self> {
        let recorded = std::fs::read_to_string(record(places)).ok();
        let found = Self { file: places.project_config(), changed: recorded.is_some(), settings };
        (!found.settings.is_empty() && recorded != Some(found.hash())).then_some(found)
    }

    /// Trusts the settings as they were read, whatever the file holds by now. Load the catalog again to use them.
    pub fn accept(&self, places: &Places) -> Result<(), Problem> {
        source::write_atomically(&record(places), &self.hash())
    }

    /// `key = value` for each setting, in the order of the keys.
    pub fn settings(&self) -> Vec<String> {
        self.settings
            .iter()
            .map(|setting| format!("{} = {}", shape::dotted(&setting.key), setting.node))
            .collect()
    }

    pub(in crate::catalog) fn defines_backend(&self, name: &str) -> bool {
        self.settings.iter().any(|setting| setting.path().starts_with(&["backends", name]))
    }

    fn hash(&self) -> String {
        hex::encode(Sha256::digest(format!("{:?}", self.settings())))
    }
}

impl fmt::Display for Untrusted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<String> =
            self.settings().iter().map(|setting| format!("  {}", one_line(setting))).collect();
        f.write_str(&lines.join("\n"))
    }
}

fn record(places: &Places) -> PathBuf {
    places
        .state
        .join("trust")
        .join(hex::encode(Sha256::digest(places.project.as_os_str().as_encoded_bytes())))
}
