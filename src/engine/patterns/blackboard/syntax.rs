//! Reads a `blackboard` stage from a team file.

use std::collections::BTreeMap;

use super::{Blackboard, Member};
use crate::engine::patterns::{PatternConfig, PatternSyntax, StageReader};
use crate::schema::Schema::{List, Named, OneOrMore, Table, Text};
use crate::schema::{Node, Schema, TEXT, Value, require};

pub const SYNTAX: PatternSyntax = PatternSyntax {
    name: "blackboard",
    keys: || vec![("member", List(&MEMBER)), ("headings", Named(&OneOrMore(&TEXT)))],
    read,
};

const MEMBER: Schema =
    Table(&[("agent", TEXT), ("reads", OneOrMore(&FILE)), ("writes", OneOrMore(&FILE))]);

const FILE: Schema = Text(|name| {
    let is_plain = name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
    require(
        is_plain && name.starts_with(char::is_alphanumeric),
        "a file's name with no folder, such as \"plan.md\"",
    )
});

fn read(reader: &mut dyn StageReader, table: &Node) -> Option<PatternConfig> {
    let member_tables = table.get("member").map_or(&[][..], Node::items);
    if member_tables.is_empty() {
        let hint = "add [[stage.member]], with `agent`, `reads` and `writes`";
        reader.report_missing(table.line, "this blackboard has no member", hint);
    }
    let files = |member: &Node, key| member.get(key).map(Node::strings).unwrap_or_default();
    reader.written_files().extend(member_tables.iter().flat_map(|member| files(member, "writes")));

    let read_files =
        member_tables.iter().flat_map(|member| member.get("reads").map_or(&[][..], Node::items));
    let mut used: Vec<_> = read_files.filter_map(|node| Some((node.text()?, node.line))).collect();
    let mut headings = BTreeMap::new();
    if let Some(Node { value: Value::Table(listed), .. }) = table.get("headings") {
        used.extend(listed.iter().map(|(file, node)| (file.as_str(), node.line)));
        headings.extend(listed.iter().map(|(file, node)| (file.clone(), node.strings())));
    }
    let written = reader.written_files().clone();
    for (file, line) in used.into_iter().filter(|(file, _)| !written.contains(*file)) {
        reader.report_unknown(line, &format!("nobody writes `{file}`"), file, &written);
    }

    let read_member = |member: &Node| {
        let agent = reader.required_agent(member, "member", "agent")?;
        Some(Member { agent, reads: files(member, "reads"), writes: files(member, "writes") })
    };
    let members = member_tables.iter().filter_map(read_member).collect();
    Some(PatternConfig::Blackboard(Blackboard { members, headings }))
}
