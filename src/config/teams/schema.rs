//! Every key that a team file may hold, and the same as a JSON Schema for editors.

use std::collections::HashSet;
use std::sync::LazyLock;

use crate::engine::patterns::SYNTAXES;
use serde_json::{Map, Value, json};

use crate::schema::Schema::{self, Count, Flag, List, Named, OneOrMore, OrTable, Table, Word};
use crate::schema::{ANY_TEXT, PROSE, TEXT};

/// The schema of a team file. A stage may hold the general keys, and those of every pattern.
pub static TEAM: LazyLock<Schema> = LazyLock::new(|| {
    let patterns = SYNTAXES.iter().map(|syntax| syntax.name).collect::<Vec<_>>().leak();
    let mut stage = vec![("id", TEXT), ("agent", TEXT), ("run", TEXT), ("pattern", Word(patterns))];
    stage.extend(SYNTAXES.iter().flat_map(|syntax| (syntax.keys)()));
    stage.extend(GENERAL_KEYS);
    let mut seen = HashSet::new();
    stage.retain(|(key, _)| seen.insert(*key));
    let stage = Box::leak(Box::new(Table(stage.leak())));
    let team = vec![
        ("description", ANY_TEXT),
        ("input", Word(&["task", "diff"])),
        ("web", Flag),
        ("stage", List(stage)),
    ];
    Table(team.leak())
});

const GENERAL_KEYS: [(&str, Schema); 12] = [
    ("delegates", OneOrMore(&TEXT)),
    ("backend", TEXT),
    ("model", TEXT),
    ("model_from", TEXT),
    ("input", Word(&["task", "diff"])),
    ("prompt", PROSE),
    ("owes", Word(&["findings", "verdict"])),
    ("approve", Flag),
    ("on_fail", TEXT),
    ("max_rounds", Count(1)),
    ("max_send_backs", Count(1)),
    ("escalate_to", TEXT),
];

/// The JSON Schema of a team file.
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
