//! Every key that a team file may hold, and the same as a JSON Schema for editors.

use serde_json::{Map, Value, json};

use crate::schema::Schema::{
    self, Count, Flag, List, Named, OneOrMore, OrTable, Table, Text, Word,
};
use crate::schema::{ANY_TEXT, PROSE, TEXT, require};

pub const TEAM: Schema = Table(&[
    ("description", ANY_TEXT),
    ("input", Word(&["task", "diff"])),
    ("web", Flag),
    ("stage", List(&STAGE)),
]);

/// The keys that belong to one kind of stage, by the value of `pattern`.
pub const OWN_KEYS: [(&str, &[&str]); 6] = [
    ("fan-out", &["agents", "aggregator", "over", "files", "shards"]),
    ("expert-pool", &["router", "experts", "optional"]),
    ("vote", &["mediator", "voters"]),
    ("debate", &["advocates", "challenger", "judge"]),
    ("blackboard", &["member", "headings"]),
    ("consensus-loop", &["workers", "validators", "owner", "rater"]),
];

const STAGE: Schema = Table(&[
    ("id", TEXT),
    ("agent", TEXT),
    ("run", TEXT),
    (
        "pattern",
        Word(&["fan-out", "expert-pool", "vote", "debate", "blackboard", "consensus-loop"]),
    ),
    ("agents", List(&TEXT)),
    ("aggregator", TEXT),
    ("over", List(&PROSE)),
    ("files", OneOrMore(&GLOB)),
    ("shards", Count(1)),
    ("router", TEXT),
    ("experts", List(&TEXT)),
    ("optional", Flag),
    ("mediator", TEXT),
    ("voters", List(&TEXT)),
    ("advocates", List(&TEXT)),
    ("challenger", TEXT),
    ("judge", OneOrMore(&TEXT)),
    ("member", List(&MEMBER)),
    ("headings", Named(&OneOrMore(&TEXT))),
    ("workers", OneOrMore(&TEXT)),
    ("validators", List(&OrTable(&TEXT, &Table(&[("name", TEXT), ("run", TEXT)])))),
    ("owner", TEXT),
    ("rater", TEXT),
    ("delegates", OneOrMore(&TEXT)),
    ("backend", TEXT),
    ("model", TEXT),
    ("prompt", PROSE),
    ("owes", Word(&["findings", "verdict"])),
    ("approve", Flag),
    ("on_fail", TEXT),
    ("max_rounds", Count(1)),
    ("max_send_backs", Count(1)),
    ("escalate_to", TEXT),
]);

const MEMBER: Schema =
    Table(&[("agent", TEXT), ("reads", OneOrMore(&FILE)), ("writes", OneOrMore(&FILE))]);

const GLOB: Schema =
    Text(|glob| require(globset::Glob::new(glob).is_ok(), "a glob, such as \"src/**/*.rs\""));

const FILE: Schema = Text(|name| {
    let plain = name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
    require(
        plain && name.starts_with(char::is_alphanumeric),
        "a file's name with no folder, such as \"plan.md\"",
    )
});

pub fn team_schema() -> Value {
    let mut schema = schema(&TEAM);
    schema["$schema"] = json!("http://json-schema.org/draft-07/schema#");
    schema["title"] = json!("A harness-tui team");
    schema["required"] = json!(["stage"]);
    schema
}

fn schema(shape: &Schema) -> Value {
    match shape {
        Word(words) => json!({"enum": words}),
        Flag => json!({"type": "boolean"}),
        Count(least) => json!({"type": "integer", "minimum": least}),
        List(item) => json!({"type": "array", "items": schema(item)}),
        OneOrMore(item) => json!({"anyOf": [schema(item), schema(&List(item))]}),
        OrTable(plain, table) => json!({"anyOf": [schema(plain), schema(table)]}),
        Named(value) => json!({"type": "object", "additionalProperties": schema(value)}),
        Table(fields) => {
            let fields: Map<_, _> =
                fields.iter().map(|(key, shape)| ((*key).to_owned(), schema(shape))).collect();
            json!({"type": "object", "properties": fields, "additionalProperties": false})
        }
        _ => json!({"type": "string"}),
    }
}
