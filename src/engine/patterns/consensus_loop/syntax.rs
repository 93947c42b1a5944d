//! Reads a `consensus-loop` stage from a team file.

use super::{ConsensusLoop, Validator};
use crate::engine::patterns::{PatternConfig, PatternSyntax, StageReader};
use crate::schema::Schema::{List, OneOrMore, OrTable, Table};
use crate::schema::{Node, Schema, TEXT, Value};

/// The rater of a loop that names none.
const DEFAULT_RATER: &str = "task-rater";

const VALIDATOR: Schema = OrTable(&TEXT, &Table(&[("name", TEXT), ("run", TEXT)]));

pub const SYNTAX: PatternSyntax = PatternSyntax {
    name: "consensus-loop",
    keys: || {
        vec![
            ("workers", OneOrMore(&TEXT)),
            ("validators", List(&VALIDATOR)),
            ("owner", TEXT),
            ("rater", TEXT),
        ]
    },
    read,
};

fn read(reader: &mut dyn StageReader, table: &Node) -> Option<PatternConfig> {
    let workers = reader.required_agents(table, "loop", "workers");
    let owner = reader.required_agent(table, "loop", "owner");
    let default_rater = Node { line: table.line, value: Value::Text(DEFAULT_RATER.to_owned()) };
    let rater = reader.agent(table.get("rater").unwrap_or(&default_rater));

    let mut validators = Vec::new();
    for node in reader.required_list(table, "loop", "validators") {
        let text = |key| node.get(key).and_then(Node::string);
        match (&node.value, text("name"), text("run")) {
            (Value::Table(_), Some(name), Some(run)) => {
                validators.push(Validator::Command { name, run })
            }
            (Value::Table(_), ..) => reader.report_missing(
                node.line,
                "a validator that is a command needs a `name` and a `run`",
                r#"write { name = "lint", run = "./score.sh" }"#,
            ),
            _ => validators.extend(reader.agent(node).map(Validator::Agent)),
        }
    }
    Some(PatternConfig::ConsensusLoop(ConsensusLoop {
        workers,
        validators,
        owner: owner?,
        rater: rater?,
    }))
}
