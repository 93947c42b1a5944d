//! Puts together the tool calls of an OpenAI-compatible stream.
//!
//! Some servers send no `index`, some skip numbers, and some give every call the same.

use serde_json::Value;

use super::conversation::ToolCall;

#[derive(Default)]
pub struct Deltas {
    calls: Vec<Partial>,
}

#[derive(Default)]
struct Partial {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: String,
}

impl Deltas {
    /// Says by how many bytes the calls have grown.
    pub fn add(&mut self, piece: &Value) -> usize {
        let index = piece["index"].as_u64();
        let id = piece["id"].as_str().unwrap_or_default();
        let name = piece["function"]["name"].as_str().unwrap_or_default();
        let begun = self.calls.iter().rposition(|call| call.index == index).filter(|&at| {
            let other_id = !id.is_empty() && id != self.calls[at].id;
            name.is_empty() || index.is_some() && !other_id
        });
        let at = begun.unwrap_or_else(|| {
            self.calls.push(Partial { index, id: id.to_owned(), ..Partial::default() });
            self.calls.len() - 1
        });
        let call = &mut self.calls[at];
        if !name.is_empty() {
            name.clone_into(&mut call.name);
        }
        let before = call.arguments.len();
        match &piece["function"]["arguments"] {
            Value::Null => {}
            Value::String(more) => call.arguments.push_str(more),
            whole => call.arguments = whole.to_string(),
        }
        name.len() + call.arguments.len().saturating_sub(before)
    }

    pub fn into_calls(self) -> Vec<ToolCall> {
        let calls = self.calls.into_iter().map(|Partial { id, name, arguments, .. }| {
            let input = serde_json::from_str(&arguments).unwrap_or(Value::String(arguments));
            ToolCall { id, name, input, signature: None }
        });
        calls.collect()
    }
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
            let mut deltas = Deltas::default();
            for piece in &pieces {
                deltas.add(piece);
            }
            let calls: Vec<_> =
                deltas.into_calls().into_iter().map(|c| (c.name, c.input)).collect();
            assert_eq!(calls, [("A".to_owned(), json!({})), ("B".to_owned(), json!({}))]);
        }
    }
}
