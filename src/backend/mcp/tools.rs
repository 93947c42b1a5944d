//! Converts a server's tools and their results to forms that every model API accepts.

use std::collections::HashSet;

use rmcp::model::{CallToolResult, ContentBlock, ResourceContents, Tool};
use serde_json::{Map, Value, json};
use sha2::{Digest as _, Sha256};

use crate::backend::value_ext::ValueExt as _;
use crate::permissions::api_safe_name;
use crate::text::cut_middle;
use crate::tools::{MAX_OUTPUT_BYTES, ToolOutput, ToolSpec};
use crate::turn::Image;

/// The most branches of one `allOf`, `anyOf` or `oneOf` whose properties are collected.
const MAX_BRANCHES: usize = 32;

const MAX_NAME_BYTES: usize = 64;
const MAX_DESCRIPTION_BYTES: usize = 4000;

const IMAGE_TYPES: &[&str] = &["image/png", "image/jpeg", "image/gif", "image/webp"];
/// The size limit for an image, in bytes of Base64 text. This is Anthropic's limit, which is the
/// lowest among the providers.
const MAX_IMAGE_BYTES: usize = 5 << 20;
const MAX_IMAGES: usize = 4;

/// Anthropic and OpenAI refuse a whole request if one tool's schema has one of these at its top.
const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];

/// One tool of an MCP server.
pub struct McpTool {
    /// The tool as the model sees it.
    pub spec: ToolSpec,
    /// `mcp__SERVER__TOOL`, with the name that the server gave. Rules and the operator go by this.
    pub full_name: String,
    pub(super) name_on_server: String,
}

pub(super) fn adapt(server: &str, mut tools: Vec<Tool>) -> Vec<McpTool> {
    let mut names = HashSet::new();
    tools.retain(|tool| names.insert(tool.name.clone()));
    let adapt = |tool: Tool| {
        let full_name = format!("mcp__{server}__{}", tool.name);
        let description = tool.description.as_deref().unwrap_or(&tool.name);
        let spec = ToolSpec {
            name: name_for_model(&full_name),
            description: cut_middle(&without_colour(description), MAX_DESCRIPTION_BYTES)
                .into_owned(),
            schema: schema_for_model(Map::clone(&tool.input_schema)),
        };
        McpTool { spec, full_name, name_on_server: tool.name.into_owned() }
    };
    tools.into_iter().map(adapt).collect()
}

/// The tool's name for the model. A name that has to be changed or cut ends in a hash of the real
/// one, so that no two collide.
fn name_for_model(full_name: &str) -> String {
    let mut name = api_safe_name(full_name);
    if name != full_name || name.len() > MAX_NAME_BYTES {
        let hash = format!("_{}", hex::encode(&Sha256::digest(full_name)[..4]));
        name.truncate(MAX_NAME_BYTES - hash.len());
        name += &hash;
    }
    name
}

/// Makes a schema a plain object with properties. The server still checks the arguments by its own.
fn schema_for_model(schema: Map<String, Value>) -> Value {
    let original = Value::Object(schema);
    let mut properties = Map::new();
    let required = collect_properties(&original, &original, &mut properties, 0);
    let mut flat = json!({"type": "object", "properties": properties});
    if !required.is_empty() {
        flat["required"] = required.into();
    }
    let is_combined = COMBINATORS.iter().any(|key| original.get(key).is_some());
    for key in ["description", "$defs", "definitions", "additionalProperties"] {
        if let Some(value) = original.get(key)
            && (!is_combined || key != "additionalProperties")
        {
            flat[key] = value.clone();
        }
    }
    give_arrays_items(&mut flat);
    flat
}

/// Adds the properties of `schema` and of its branches, and returns those that are always required.
fn collect_properties(
    schema: &Value,
    whole: &Value,
    properties: &mut Map<String, Value>,
    depth: usize,
) -> Vec<Value> {
    // References can form a cycle.
    const MAX_DEPTH: usize = 3;
    let target =
        schema["$ref"].as_str().and_then(|reference| whole.pointer(reference.strip_prefix('#')?));
    let schema = target.unwrap_or(schema);
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        match properties.get_mut(name) {
            None => {
                properties.insert(name.clone(), property.clone());
            }
            Some(known) if known == property => {}
            Some(known) => match known.get_mut("anyOf").and_then(Value::as_array_mut) {
                Some(choices) if choices.contains(property) => {}
                Some(choices) => choices.push(property.clone()),
                None => *known = json!({"anyOf": [known.take(), property]}),
            },
        }
    }
    let mut required = schema["required"].items().to_vec();
    if depth >= MAX_DEPTH {
        return required;
    }
    for key in COMBINATORS {
        let branches = schema[key].items().iter().take(MAX_BRANCHES);
        let lists = branches.map(|branch| collect_properties(branch, whole, properties, depth + 1));
        let lists: Vec<_> = lists.collect();
        for name in lists.iter().flatten() {
            let is_always = key == "allOf" || lists.iter().all(|list| list.contains(name));
            if is_always && !required.contains(name) {
                required.push(name.clone());
            }
        }
    }
    required
}

/// Adds `items` to each array in a schema, because OpenAI refuses an array without it.
fn give_arrays_items(schema: &mut Value) {
    match schema {
        Value::Object(fields) => {
            let kind = fields.get("type").unwrap_or(&Value::Null);
            if kind == "array" || kind.items().iter().any(|kind| kind == "array") {
                fields.entry("items").or_insert(json!({}));
            }
            fields.values_mut().for_each(give_arrays_items);
        }
        Value::Array(items) => items.iter_mut().for_each(give_arrays_items),
        _ => {}
    }
}

/// A call's result, as text and images.
pub(super) fn output(result: CallToolResult) -> ToolOutput {
    let mut images = Vec::new();
    let mut keep = |media_type: String, base64: String| {
        let fits = base64.len() <= MAX_IMAGE_BYTES && images.len() < MAX_IMAGES;
        if !(fits && IMAGE_TYPES.contains(&media_type.as_str())) {
            return format!(
                "[{media_type} left out: it is too large, or of a type that models don't take]"
            );
        }
        let remark = format!("[an image, {media_type}]");
        images.push(Image { media_type, base64 });
        remark
    };
    let parts = result.content.into_iter().map(|block| match block {
        ContentBlock::Text(text) => text.text,
        ContentBlock::Image(image) => keep(image.mime_type, image.data),
        ContentBlock::ResourceLink(ctx) => ctx.uri,
        ContentBlock::Resource(embedded) => match embedded.resource {
            ResourceContents::TextResourceContents { text, .. } => text,
            ResourceContents::BlobResourceContents {
                mime_type: Some(media_type), blob, ..
            } => keep(media_type, blob),
            _ => "[binary content left out]".to_owned(),
        },
        _ => "[audio left out]".to_owned(),
    });
    let mut text = without_colour(&parts.collect::<Vec<_>>().join("\n"));
    if text.is_empty() {
        text = match result.structured_content {
            Some(mut json) => {
                remove_colour_from_strings(&mut json);
                json.to_string()
            }
            None => "[no output]".to_owned(),
        };
    }
    let text = cut_middle(&text, MAX_OUTPUT_BYTES).into_owned();
    ToolOutput { text, failed: result.is_error == Some(true), images, ..ToolOutput::default() }
}

/// Removes a terminal's escape codes, which would only cost a model tokens.
pub(super) fn without_colour(text: &str) -> String {
    anstream::adapter::strip_str(text).to_string()
}

fn remove_colour_from_strings(json: &mut Value) {
    match json {
        Value::String(text) => *text = without_colour(text),
        Value::Array(items) => items.iter_mut().for_each(remove_colour_from_strings),
        Value::Object(fields) => fields.values_mut().for_each(remove_colour_from_strings),
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn alternatives_at_the_top_of_a_schema_are_merged() {
        let branch = |kind, more: &str| {
            let properties = json!({"kind": {"const": kind}, more: {"type": "array"}});
            json!({"properties": properties, "required": ["kind", more]})
        };
        let schema = json!({
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            "oneOf": [branch("a", "names"), {"$ref": "#/$defs/b"}],
            "$defs": {"b": branch("b", "ids")},
        });
        let flat = schema_for_model(schema.as_object().unwrap().clone());
        let list = json!({"type": "array", "items": {}});
        let kind = json!({"anyOf": [{"const": "a"}, {"const": "b"}]});
        assert_eq!(flat["properties"], json!({"kind": kind, "names": list, "ids": list}));
        assert_eq!((&flat["type"], &flat["required"]), (&json!("object"), &json!(["kind"])));
        assert!(flat.get("oneOf").is_none() && flat.get("$schema").is_none());
    }

    #[test]
    fn a_schema_that_refers_to_itself_ends() {
        let schema = json!({"anyOf": [{"$ref": "#"}, {"$ref": "#"}]});
        let flat = schema_for_model(schema.as_object().unwrap().clone());
        assert_eq!(flat, json!({"type": "object", "properties": {}}));
    }
}
