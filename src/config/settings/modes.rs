//! How much a consensus loop demands: its modes, and how one is chosen.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::declaration::{Declaration, apply_in_table, set};
use super::merge::Table;
use super::values::GLOBS;
use crate::config::Problem;
use crate::engine::patterns::consensus_loop::{AUTO_MODE, ConsensusMode};
use crate::protocol::RatingLevel;
use crate::schema::Schema::{Count, Dollars, Flag, Fraction};

/// The settings under `[consensus]` and `[modes]`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ConsensusConfig {
    /// The mode of a run that names none.
    pub mode: Option<String>,
    pub modes: BTreeMap<String, ConsensusMode>,
    /// By mode, globs of the paths that call for it.
    pub sensitive: BTreeMap<String, Vec<String>>,
    /// Commands that stand in for the rating step and for the learning of weights.
    pub rater: Option<String>,
    pub weigher: Option<String>,
}

/// What one `[modes.NAME]` sets.
pub(super) struct ModeTable {
    mode: ConsensusMode,
    sensitive: Vec<String>,
}

pub(super) const KEYS: &[Declaration<ModeTable>] = &[
    Declaration::new("iterations", Count(1), |table, setting| {
        set(&mut table.mode.iterations, setting.count());
    }),
    Declaration::new("threshold", Fraction, |table, setting| {
        set(&mut table.mode.threshold, setting.number());
    }),
    Declaration::new("validators", Count(1), |table, setting| {
        set(&mut table.mode.validators, setting.count());
    }),
    Declaration::new("budget_usd", Dollars, |table, setting| {
        set(&mut table.mode.budget_usd, setting.number());
    }),
    Declaration::new("sign_off", Flag, |table, setting| {
        set(&mut table.mode.sign_off, setting.flag());
    }),
    Declaration::new("needs_check", Flag, |table, setting| {
        set(&mut table.mode.needs_check, setting.flag());
    }),
    Declaration::new("sensitive", GLOBS, |table, setting| {
        table.sensitive.extend(setting.strings())
    }),
];

impl ConsensusConfig {
    /// Reads the `[modes.NAME]` tables over the built-in modes. A new mode starts from `standard`.
    pub(super) fn read_modes(
        &mut self,
        tables: &BTreeMap<&str, Table>,
        problems: &mut Vec<Problem>,
    ) {
        self.modes.extend(
            RatingLevel::ALL.map(ConsensusMode::built_in).map(|mode| (mode.name.clone(), mode)),
        );
        for (&name, table) in tables {
            let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
            if name == AUTO_MODE || name.is_empty() || !is_plain {
                let hint = "use letters, digits, `-` and `_`, and another name than `auto`";
                let cause = format!("a mode can't be called `{name}`");
                problems.extend(table.first().map(|setting| setting.problem(cause, hint)));
                continue;
            }
            let standard = || ConsensusMode {
                name: name.to_owned(),
                ..ConsensusMode::built_in(RatingLevel::Medium)
            };
            let mode = self.modes.remove(name).unwrap_or_else(standard);
            let mut read = ModeTable { mode, sensitive: Vec::new() };
            for setting in table {
                apply_in_table(KEYS, &mut read, setting);
            }
            self.modes.insert(name.to_owned(), read.mode);
            if !read.sensitive.is_empty() {
                self.sensitive.insert(name.to_owned(), read.sensitive);
            }
        }
    }
}
