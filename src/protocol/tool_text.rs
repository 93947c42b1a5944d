//! Recognizes a tool call that arrived as text.
//!
//! A local model writes its calls in the syntax of its chat template. If the server doesn't parse
//! that syntax, the call reaches us as the reply, and must not be taken for the agent's result.

use super::json::{Json, Object};
use super::scan::{Span, SpanKind};

/// How the common chat templates open a call.
const OPENINGS: &[&str] = &[
    "<tool_call>",
    "<tool_calls>",
    "<function=",
    "<function_call>",
    "<function_calls>",
    "<invoke name=",
    "[TOOL_CALLS]",
    "[TOOL_REQUEST]",
    "<|python_tag|>",
    "<|tool_call",
    "<｜tool▁call",
    "to=functions.",
    "```tool_code",
    "```tool_call",
];
const NAME_KEYS: [&str; 3] = ["name", "tool", "tool_name"];
const ARGUMENT_KEYS: [&str; 4] = ["arguments", "parameters", "input", "args"];

/// Whether the agent's own words hold a call. `tools` are the names of the tools that it has.
pub fn holds_tool_call(text: &str, spans: &[Span], tools: &[&str]) -> bool {
    let ends_in_json_call = spans.last().is_some_and(|span| {
        let is_last = text[span.range.end..].chars().all(|c| c.is_whitespace() || "`]".contains(c));
        is_last && matches!(&span.kind, SpanKind::Data(object) if is_call(object, tools))
    });
    ends_in_json_call || has_opening(&own_words(text, spans))
}

fn is_call(object: &Object, tools: &[&str]) -> bool {
    let is_tool = |name: &str| {
        name.starts_with("mcp__") || tools.iter().any(|tool| tool.eq_ignore_ascii_case(name))
    };
    let names_tool = NAME_KEYS.iter().filter_map(|key| object.get(key)?.text()).any(is_tool);
    let mut wrapped = object.all("function").chain(object.all("tool_calls")).flat_map(Json::items);

    (names_tool && ARGUMENT_KEYS.iter().any(|key| object.get(key).is_some()))
        || wrapped.any(|value| matches!(value, Json::Object(inner) if is_call(inner, tools)))
}

/// The text without the agent's thinking, quoted tool output and JSON objects.
fn own_words(text: &str, spans: &[Span]) -> String {
    let mut words = String::new();
    let mut from = 0;
    for span in spans {
        words.push_str(&text[from..span.range.start]);
        from = span.range.end;
    }
    words + &text[from..]
}

/// Whether the text opens a tool call. An example doesn't count, which is an opening in inline code
/// or in a code block that more text follows.
fn has_opening(words: &str) -> bool {
    let opens = |text: &str| OPENINGS.iter().any(|opening| text.contains(opening));
    let mut in_block = false;
    let mut in_last_block = false;
    for line in words.lines().map(str::trim).filter(|line| !line.is_empty()) {
        if line.starts_with("```") {
            in_block = !in_block;
            in_last_block |= opens(line);
        } else if in_block {
            in_last_block |= opens(line);
        } else if line.split('`').step_by(2).any(opens) {
            return true;
        } else {
            in_last_block = false;
        }
    }
    in_last_block
}
