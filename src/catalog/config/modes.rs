//! How much a consensus loop demands: its modes, and how one is chosen.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::fold::Table;
use crate::catalog::Problem;
use crate::reply::Level;

/// As a mode's name, it has the task rated.
pub const AUTO_MODE: &str = "auto";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mode {
    pub name: String,
    pub iterations: usize,
    /// The consensus that the work needs.
    pub threshold: f64,
    /// How many of the stage's validators are seated.
    pub validators: usize,
    /// For a run whose user has set no budget.
    pub budget_usd: f64,
    /// The operator must approve as well.
    pub sign_off: bool,
    /// Work can't pass where no check is configured.
    pub needs_check: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ConsensusConfig {
    /// The mode of a run that names none.
    pub mode: Option<String>,
    pub modes: BTreeMap<String, Mode>,
    /// By mode, globs of the paths that call for it.
    pub sensitive: BTreeMap<String, Vec<String>>,
    /// Commands that stand in for the rating step and for the learning of weights.
    pub rater: Option<String>,
    pub weigher: Option<String>,
}

impl Mode {
    /// The mode that a rating calls for, as it is before any config.
    pub fn built_in(level: Level) -> Self {
        let (name, iterations, threshold, validators, budget_usd) = match level {
            Level::Low => ("mvp", 5, 0.85, 2, 10.0),
            Level::Medium => ("standard", 10, 0.90, 4, 30.0),
            Level::High => ("enterprise", 15, 0.95, 5, 60.0),
        };
        let (sign_off, needs_check) = (level == Level::High, level != Level::Low);
        let name = name.to_owned();
        Self { name, iterations, threshold, validators, budget_usd, sign_off, needs_check }
    }

    /// Whether it demands anything that `other` doesn't.
    pub fn exceeds(&self, other: &Self) -> bool {
        self.threshold > other.threshold
            || self.validators > other.validators
            || (self.sign_off && !other.sign_off)
            || (self.needs_check && !other.needs_check)
    }

    /// Keeps whatever `earlier` demanded more of, so that no move to a mode loosens anything.
    pub fn after(&self, earlier: &Self) -> Self {
        Self {
            name: self.name.clone(),
            iterations: self.iterations.max(earlier.iterations),
            threshold: self.threshold.max(earlier.threshold),
            validators: self.validators.max(earlier.validators),
            budget_usd: self.budget_usd.max(earlier.budget_usd),
            sign_off: self.sign_off || earlier.sign_off,
            needs_check: self.needs_check || earlier.needs_check,
        }
    }
}

impl ConsensusConfig {
    /// Reads the `[modes.NAME]` tables over the built-in modes. A new mode starts from `standard`.
    pub(super) fn read_modes(
        &mut self,
        tables: &BTreeMap<&str, Table>,
        problems: &mut Vec<Problem>,
    ) {
        self.modes.extend(Level::ALL.map(Mode::built_in).map(|mode| (mode.name.clone(), mode)));
        for (&name, table) in tables {
            let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
            if name == AUTO_MODE || name.is_empty() || !is_plain {
                let hint = "use letters, digits, `-` and `_`, and another name than `auto`";
                let cause = format!("a mode can't be called `{name}`");
                problems.extend(table.first().map(|setting| setting.problem(cause, hint)));
                continue;
            }
            let standard = || Mode { name: name.to_owned(), ..Mode::built_in(Level::Medium) };
            let mode = self.modes.entry(name.to_owned()).or_insert_with(standard);
            for setting in table {
                let node = &setting.node;
                match setting.key[2].as_str() {
                    "iterations" => mode.iterations = node.count().unwrap_or(mode.iterations),
                    "threshold" => mode.threshold = node.number().unwrap_or(mode.threshold),
                    "validators" => mode.validators = node.count().unwrap_or(mode.validators),
                    "budget_usd" => mode.budget_usd = node.number().unwrap_or(mode.budget_usd),
                    "sign_off" => mode.sign_off = node.flag().unwrap_or(mode.sign_off),
                    "needs_check" => mode.needs_check = node.flag().unwrap_or(mode.needs_check),
                    _ => self.sensitive.entry(name.to_owned()).or_default().extend(node.strings()),
                }
            }
        }
    }
}
