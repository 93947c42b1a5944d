//! How a team file writes a pattern, and what a pattern needs in order to read that.

use std::collections::BTreeSet;

use crate::engine::patterns::PatternConfig;
use crate::schema::{Node, Schema, TEXT};

// All patterns share one schema for a stage, so those with a key in common use the same shape for it.

/// The shape of `agents`. Only a race reads the entries that are tables.
pub(in crate::engine::patterns) const AGENTS: Schema = Schema::List(&Schema::OrTable(
    &TEXT,
    &Schema::Table(&[("agent", TEXT), ("backend", TEXT), ("model", TEXT)]),
));
/// The shape of `judge`.
pub(in crate::engine::patterns) const JUDGES: Schema = Schema::OneOrMore(&TEXT);

/// The part of a team file's format that belongs to one pattern.
pub struct PatternSyntax {
    /// The value of a stage's `pattern` key.
    pub name: &'static str,
    /// The keys that the pattern adds to a stage's table.
    pub(crate) keys: fn() -> Vec<(&'static str, Schema)>,
    /// Reads those keys from a stage's table. It returns `None` only after a problem was reported.
    pub read: fn(&mut dyn StageReader, &Node) -> Option<PatternConfig>,
}

/// The limit on the rounds of a pattern that repeats itself until it is done.
#[derive(Clone, Copy)]
pub struct RoundLimit {
    /// The limit if the team file doesn't set `max_rounds`.
    pub default: usize,
    /// The highest `max_rounds` that a team file may set.
    pub max: Option<usize>,
}

/// Looks up names and collects problems while a team file is read.
pub trait StageReader {
    /// The exact name of the agent that `node` names. An unknown name is reported.
    fn agent(&mut self, node: &Node) -> Option<String>;

    /// The backend that `node` names. An unknown name is reported.
    fn backend(&mut self, node: &Node) -> Option<String>;

    /// Reports a problem on a line of the file. `hint` says what to try.
    fn report(&mut self, line: usize, cause: &str, hint: &str);

    /// Reports that something is missing, unless a misspelt key has been reported that explains it.
    fn report_missing(&mut self, line: usize, cause: &str, hint: &str);

    /// Reports a name that isn't among `known`, with the nearest one as the hint.
    fn report_unknown(&mut self, line: usize, cause: &str, name: &str, known: &BTreeSet<String>);

    /// The blackboard files that the stages read so far write. A stage adds its own.
    fn written_files(&mut self) -> &mut BTreeSet<String>;

    /// The agent under a key that is required. `what` names the table in a message, as in "vote".
    fn required_agent(&mut self, table: &Node, what: &str, key: &str) -> Option<String> {
        let Some(node) = table.get(key) else {
            let hint = format!("add {key} = \"NAME\"");
            self.report_missing(table.line, &format!("this {what} has no {key}"), &hint);
            return None;
        };
        self.agent(node)
    }

    /// The agents under a key that must list at least one.
    fn required_agents(&mut self, table: &Node, what: &str, key: &str) -> Vec<String> {
        self.required_list(table, what, key).iter().filter_map(|node| self.agent(node)).collect()
    }

    /// The items of the list under `key`. An empty or missing list is reported.
    fn required_list<'a>(&mut self, table: &'a Node, what: &str, key: &str) -> &'a [Node] {
        let listed = table.get(key).map_or(&[][..], Node::items);
        if listed.is_empty() {
            let hint = format!("list them: {key} = [\"NAME\", \"NAME\"]");
            self.report_missing(table.line, &format!("this {what} has no {key}"), &hint);
        }
        listed
    }
}
