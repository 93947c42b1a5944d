//! Works out which pattern a stage has, and lets that pattern read its own keys.

use std::collections::BTreeSet;

use super::file::Reader;
use crate::config::problem;
use crate::engine::patterns::command::Command;
use crate::engine::patterns::single::Single;
use crate::engine::patterns::{PatternConfig, PatternSyntax, SYNTAXES, StageReader};
use crate::schema::Node;

impl Reader<'_> {
    pub(super) fn pattern(&mut self, table: &Node) -> Option<PatternConfig> {
        let syntax = match table.get("pattern") {
            // The schema has already reported an unknown name.
            Some(node) => Some(SYNTAXES.iter().find(|syntax| Some(syntax.name) == node.text())?),
            None => None,
        };
        let reported = self.problems.len();
        self.report_foreign_keys(table, syntax);
        if let Some(syntax) = syntax {
            return (syntax.read)(self, table);
        }
        if let Some(run) = table.get("run") {
            return Some(PatternConfig::Command(Command { run: run.string()? }));
        }
        // A pattern's key without its `pattern` explains well enough why there is no agent.
        if self.problems.len() > reported && table.get("agent").is_none() {
            return None;
        }
        Some(PatternConfig::Single(Single { agent: self.required_agent(table, "stage", "agent")? }))
    }

    /// Reports the keys that belong to other kinds of stage.
    fn report_foreign_keys(&mut self, table: &Node, own: Option<&PatternSyntax>) {
        let key_names = |syntax: &PatternSyntax| (syntax.keys)().into_iter().map(|(key, _)| key);
        let own_keys: Vec<_> = own.into_iter().flat_map(key_names).collect();
        // A key that several patterns share is reported once, with the first of them.
        let mut reported = BTreeSet::new();
        for other in SYNTAXES {
            let mut foreign = key_names(other).filter(|key| !own_keys.contains(key));
            if let Some((key, node)) = foreign.find_map(|key| Some((key, table.get(key)?)))
                && reported.insert(key)
            {
                let cause = match own {
                    None => format!("`{key}` needs a pattern"),
                    Some(own) => format!("`{key}` isn't a key of the pattern `{}`", own.name),
                };
                self.report(
                    node.line,
                    &cause,
                    &format!("add pattern = \"{}\" to the stage", other.name),
                );
            }
        }
        let extra = match (own, table.get("agent"), table.get("run")) {
            // A pattern that takes `agents` has a better hint for this slip.
            (Some(_), Some(_), _) if own_keys.contains(&"agents") => None,
            (Some(_), agent, run) => agent.or(run),
            (None, agent, run) => agent.and(run),
        };
        if let Some(node) = extra {
            let cause = "a stage has only one of `agent`, `run` and `pattern`";
            self.report(node.line, cause, "give this a [[stage]] of its own");
        }
    }
}

impl StageReader for Reader<'_> {
    fn agent(&mut self, node: &Node) -> Option<String> {
        self.find_agent(node)
    }

    fn backend(&mut self, node: &Node) -> Option<String> {
        self.find_backend(node)
    }

    fn report(&mut self, line: usize, cause: &str, hint: &str) {
        self.problems.push(self.source.problem(line, cause, hint));
    }

    fn report_missing(&mut self, line: usize, cause: &str, hint: &str) {
        if !self.has_bad_keys {
            self.report(line, cause, hint);
        }
    }

    fn report_unknown(&mut self, line: usize, cause: &str, name: &str, known: &BTreeSet<String>) {
        self.report(line, cause, &problem::suggest(name, known.iter().map(String::as_str)));
    }

    fn written_files(&mut self) -> &mut BTreeSet<String> {
        &mut self.written
    }
}
