//! The `TodoWrite` tool, with which the built-in agent keeps a to-do list that the operator sees.

use serde::Deserialize as _;
use serde_json::{Value, json};

use crate::text::headline;
use crate::tools::ToolSpec;
use crate::turn::Todo;

pub const TOOL: &str = "TodoWrite";

const MAX_ITEMS: usize = 100;
const MAX_ITEM_CHARS: usize = 300;

pub fn spec() -> ToolSpec {
    let status = json!({"type": "string", "enum": ["pending", "in_progress", "completed"]});
    let item = json!({
        "type": "object",
        "properties": {"content": {"type": "string"}, "status": status},
        "required": ["content", "status"],
    });
    ToolSpec {
        name: TOOL.to_owned(),
        description: "Replaces your to-do list, which the operator sees. Use it for work of three \
                      or more steps, and send the whole list again whenever an item's status changes."
            .to_owned(),
        schema: json!({
            "type": "object",
            "properties": {"todos": {"type": "array", "items": item}},
            "required": ["todos"],
        }),
    }
}

/// Reads a list from the tool's arguments or from a program's plan. The error is for the model.
pub fn parse(list: &Value) -> Result<Vec<Todo>, String> {
    let items = Vec::<Todo>::deserialize(list).map_err(|error| {
        format!("`todos` must be a list of objects with `content` and `status`: {error}.")
    })?;
    if items.len() > MAX_ITEMS {
        return Err(format!("The list may have {MAX_ITEMS} items at most. Merge some."));
    }
    let shorten = |item: Todo| Todo { content: headline(&item.content, MAX_ITEM_CHARS), ..item };
    Ok(items.into_iter().map(shorten).collect())
}
