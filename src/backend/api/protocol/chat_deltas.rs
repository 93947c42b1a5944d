//! Puts together what an OpenAI-compatible stream sends in pieces.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::parse_arguments;
use crate::backend::api::conversation::{ReasoningBlock, Signature, ToolCall};
use crate::backend::value_ext::ValueExt as _;

/// Assembles tool calls from their deltas. Some servers send no `index`, some skip numbers, and
/// some give every call the same one.
#[derive(Default)]
pub struct ToolCallDeltas {
    calls: Vec<PartialCall>,
    /// For each index, the position of the latest call that has it.
    latest: HashMap<Option<u64>, usize>,
}

#[derive(Default)]
struct PartialCall {
    id: String,
    name: String,
    arguments: String,
    signature: Option<Signature>,
}

impl ToolCallDeltas {
    /// Adds a delta, and returns by how many bytes the calls have grown.
    pub fn add(&mut self, piece: &Value) -> usize {
        let index = piece["index"].as_u64();
        let id = piece["id"].text();
        let name = piece["function"]["name"].text();
        let begun = self.latest.get(&index).copied().filter(|&at| {
            let other_id = !id.is_empty() && id != self.calls[at].id;
            name.is_empty() || index.is_some() && !other_id
        });
        let at = begun.unwrap_or_else(|| {
            self.latest.insert(index, self.calls.len());
            self.calls.push(PartialCall { id: id.to_owned(), ..PartialCall::default() });
            self.calls.len() - 1
        });
        let call = &mut self.calls[at];
        if !name.is_empty() {
            name.clone_into(&mut call.name);
        }
        if let Some(extra) = piece["extra_content"].as_object() {
            call.signature = Some(Signature::Extra(extra.clone()));
        }
        let before = call.arguments.len();
        match &piece["function"]["arguments"] {
            Value::Null => {}
            Value::String(more) => call.arguments.push_str(more),
            whole => call.arguments = whole.to_string(),
        }
        id.len() + name.len() + call.arguments.len().saturating_sub(before)
    }

    pub fn into_calls(self) -> Vec<ToolCall> {
        let calls = self.calls.into_iter().map(|PartialCall { id, name, arguments, signature }| {
            ToolCall { id, name, input: parse_arguments(arguments), signature }
        });
        calls.collect()
    }
}

/// The blocks of `reasoning_details`. A signature holds only for the whole text of its block.
#[derive(Default)]
pub struct ReasoningDetails(Vec<Map<String, Value>>);

impl ReasoningDetails {
    pub fn add(&mut self, piece: &Value) {
        let Some(piece) = piece.as_object().cloned() else { return };
        let is_continued = |block: &&mut Map<String, Value>| {
            let is_set = |key| block.get(key).is_some_and(|value| !is_empty(value));
            let is_sealed = is_set("signature") || is_set("data");
            !is_sealed && ["type", "index"].iter().all(|&key| block.get(key) == piece.get(key))
        };
        let Some(block) = self.0.last_mut().filter(is_continued) else {
            self.0.push(piece);
            return;
        };
        for (key, value) in piece.into_iter().filter(|(_, value)| !is_empty(value)) {
            let is_words = key == "text" || key == "summary";
            match (block.entry(key).or_insert(Value::Null), value) {
                (Value::String(words), Value::String(more)) if is_words => words.push_str(&more),
                (old, new) => *old = new,
            }
        }
    }

    pub fn into_thoughts(self) -> impl Iterator<Item = ReasoningBlock> {
        self.0.into_iter().map(|block| ReasoningBlock::Detail(block.into()))
    }
}

fn is_empty(value: &Value) -> bool {
    value.is_null() || value == ""
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn calls_are_told_apart_however_a_server_numbers_them() {
        let start = |index: Value, id: &str, name: &str, arguments: &str| {
            let function = json!({"name": name, "arguments": arguments});
            json!({"index": index, "id": id, "function": function})
        };
        let more = |index: Value| json!({"index": index, "function": {"arguments": "}"}});
        for pieces in [
            vec![start(json!(1), "", "A", "{"), start(json!(7), "", "B", "{}"), more(json!(1))],
            vec![
                start(json!(null), "", "A", "{"),
                more(json!(null)),
                start(json!(null), "", "B", "{}"),
            ],
            vec![
                start(json!(0), "a", "A", "{"),
                start(json!(0), "a", "A", "}"),
                start(json!(0), "b", "B", "{}"),
            ],
        ] {
            let mut deltas = ToolCallDeltas::default();
            for piece in &pieces {
                deltas.add(piece);
            }
            let calls: Vec<_> =
                deltas.into_calls().into_iter().map(|c| (c.name, c.input)).collect();
            assert_eq!(calls, [("A".to_owned(), json!({})), ("B".to_owned(), json!({}))]);
        }
    }
}
