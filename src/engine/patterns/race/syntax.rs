//! Reads a `race` stage from a team file.

use super::{ContestantConfig, DEFAULT_JUDGE, MAX_CONTESTANTS, Race};
use crate::engine::patterns::{AGENTS, JUDGES, PatternConfig, PatternSyntax, StageReader};
use crate::schema::{Node, Value};

pub(in crate::engine::patterns) const SYNTAX: PatternSyntax =
    PatternSyntax { name: "race", keys: || vec![("agents", AGENTS), ("judge", JUDGES)], read };

fn read(reader: &mut dyn StageReader, table: &Node) -> Option<PatternConfig> {
    let contestants = read_contestants(reader, table);
    let judge = match table.get("judge").map(Node::items) {
        None => reader.agent(&Node { line: table.line, value: Value::Text(DEFAULT_JUDGE.into()) }),
        Some([judge]) => reader.agent(judge),
        Some(_) => {
            let line = table.get("judge").map_or(table.line, |node| node.line);
            reader.report(line, "a race has one judge", "write judge = \"NAME\"");
            None
        }
    };
    Some(PatternConfig::Race(Race { contestants: contestants?, judge: judge? }))
}

fn read_contestants(reader: &mut dyn StageReader, table: &Node) -> Option<Vec<ContestantConfig>> {
    let hint = r#"list them: agents = ["NAME", { agent = "NAME", backend = "NAME" }]"#;
    if let Some(node) = table.get("agent") {
        reader.report(node.line, "a race takes `agents`, not `agent`", hint);
        return None;
    }
    let Some(listed) = table.get("agents") else {
        reader.report_missing(table.line, "this race has no agents", hint);
        return None;
    };
    if !(2..=MAX_CONTESTANTS).contains(&listed.items().len()) {
        let cause = format!("a race needs from 2 to {MAX_CONTESTANTS} agents");
        reader.report_missing(listed.line, &cause, hint);
        return None;
    }
    let read: Vec<_> = listed.items().iter().map(|node| read_contestant(reader, node)).collect();
    read.into_iter().collect()
}

fn read_contestant(reader: &mut dyn StageReader, node: &Node) -> Option<ContestantConfig> {
    let agent = match node.value {
        Value::Table(_) => reader.required_agent(node, "contestant", "agent"),
        _ => reader.agent(node),
    };
    let backend = node.get("backend").and_then(|node| reader.backend(node));
    Some(ContestantConfig {
        agent: agent?,
        backend,
        model: node.get("model").and_then(Node::string),
    })
}
