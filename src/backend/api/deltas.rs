//! Puts together the tool calls of an OpenAI-compatible stream.
//!
//! genai drops a call that has no `index` and doubles one whose index isn't the next, and
//! compatible servers send both.

use serde_json::Value;

use super::conversation::ToolCall;

#[derive(Default)]
pub struct Deltas {
    calls: Vec<Partial>,
    /// Servers that send `reasoning_content` need it back; some others refuse the field.
    pub wants_reasoning_back: bool,
}

#[derive(Default)]
struct Partial {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: String,
}

impl Deltas {
    pub fn read(&mut self, frame: &str) {
        // Most frames are plain text, and not worth parsing a second time.
        let may_reason = !self.wants_reasoning_back && frame.contains("reasoning_content");
        if !may_reason && !frame.contains("tool_calls") {
            return;
        }
        let Ok(frame) = serde_json::from_str::<Value>(frame) else { return };
        let delta = &frame["choices"][0]["delta"];
        self.wants_reasoning_back |= delta["reasoning_content"].is_string();
        for piece in delta["tool_calls"].as_array().into_iter().flatten() {
            self.add(piece);
        }
    }

    fn add(&mut self, piece: &Value) {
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
        match &piece["function"]["arguments"] {
            Value::Null => {}
            Value::String(more) => call.arguments.push_str(more),
            whole => call.arguments = whole.to_string(),
        }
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
            deltas.read(&json!({"choices": [{"delta": {"tool_calls": pieces}}]}).to_string());
            let calls: Vec<_> =
                deltas.into_calls().into_iter().map(|c| (c.name, c.input)).collect();
            assert_eq!(calls, [("A".to_owned(), json!({})), ("B".to_owned(), json!({}))]);
        }
    }
}
