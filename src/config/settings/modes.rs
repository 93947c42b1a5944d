//! How much a consensus loop demands: its modes, and how one is chosen.

use std::collections::BTreeMap;

use super::fold::Table;
use crate::config::Problem;
use crate::engine::patterns::consensus_loop::{AUTO_MODE, ConsensusMode};
use crate::protocol::Level;

#[derive(Clone, Debug, Default, PartialEq)]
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

impl ConsensusConfig {
    /// Reads the `[modes.NAME]` tables over the built-in modes. A new mode starts from `standard`.
    pub(super) fn read_modes(
        &mut self,
        tables: &BTreeMap<&str, Table>,
        problems: &mut Vec<Problem>,
    ) {
        self.modes
            .extend(Level::ALL.map(ConsensusMode::built_in).map(|mode| (mode.name.clone(), mode)));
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
                ..ConsensusMode::built_in(Level::Medium)
            };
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
