//! Tells an object that is addressed to the hub from sample data in a summary.

use super::Question;
use super::instructions::is_placeholder;
use super::json::{Json, Object};

pub const REQUEST: &str = "delegation_request";
pub const RESULTS: &str = "hub_results";
/// The keys of a protocol object.
pub const KEYS: [&str; 6] = [REQUEST, "plan", "question", "options", "notes", "decisions"];
/// Keys that agents often put beside the protocol's own keys. With any other key, an object that
/// holds only a question or a note is treated as sample data.
const COMPANIONS: [&str; 11] = [
    "reason",
    "context",
    "summary",
    "blocking",
    "files_modified",
    "task_id",
    "findings",
    "verdict",
    "ballot",
    "vote",
    "decision",
];

/// An object that is addressed to the hub.
#[derive(Debug)]
pub struct HubMessage {
    pub object: Object,
    pub question: Option<Question>,
    pub notes: Vec<String>,
    pub decisions: Vec<String>,
}

impl HubMessage {
    /// Reads an object as a message, or returns it if it is not meant for the hub. `mid_sentence`
    /// says that it is inline code in a sentence, as samples usually are.
    pub fn of(object: Object, mid_sentence: bool) -> Result<Self, Object> {
        let has = |key| object.keys().any(|written| written == key);
        let beyond_doubt = has(REQUEST) || has("notes") && has("decisions");
        let familiar = object.keys().all(|key| KEYS.contains(&key) || COMPANIONS.contains(&key));
        let question = question(&object);
        let notes = texts(&object, "notes", Json::text);
        let decisions = texts(&object, "decisions", decision);
        let says_something = question.is_some() || !notes.is_empty() || !decisions.is_empty();
        if !(beyond_doubt || familiar && says_something && !mid_sentence) {
            return Err(object);
        }
        let real =
            |texts: Vec<String>| texts.into_iter().filter(|text| !is_placeholder(text)).collect();
        Ok(Self { question, notes: real(notes), decisions: real(decisions), object })
    }

    pub fn requests(&self) -> impl Iterator<Item = &Json> {
        self.object.all(REQUEST)
    }

    /// Whether the object also holds part of the agent's answer, such as a `summary`, and so must
    /// stay in the prose.
    pub fn has_other_content(&self) -> bool {
        let unread = |key: &str| key == "plan" || !KEYS.contains(&key);
        self.requests().next().is_none()
            && self.object.0.iter().any(|(key, value)| unread(key) && *value != Json::Null)
    }
}

fn question(outer: &Object) -> Option<Question> {
    let (text, options) = match outer.get("question")? {
        Json::Object(inner) => (inner.get("text")?, inner.get("options").or(outer.get("options"))),
        text => (text, outer.get("options")),
    };
    let options = options.map_or(&[][..], Json::items).iter().filter_map(option).collect();
    Some(Question { text: text.text()?.to_owned(), options })
}

fn option(value: &Json) -> Option<String> {
    match value {
        Json::Number(number) => Some(number.clone()),
        Json::Bool(yes) => Some(yes.to_string()),
        Json::Object(object) => {
            ["label", "text"].into_iter().find_map(|key| object.get(key)?.text()).map(Into::into)
        }
        text => text.text().map(Into::into),
    }
}

/// Reads a decision, which is a sentence or an object such as `{"decision": "…", "reason": "…"}`.
fn decision(value: &Json) -> Option<String> {
    let Json::Object(object) = value else { return value.text().map(Into::into) };
    let parts: Vec<_> = object.0.iter().filter_map(|(_, part)| part.text()).collect();
    object.get("decision").map(|_| parts.join(": "))
}

fn texts<'a, T: Into<String>>(
    object: &'a Object,
    key: &str,
    text: impl Fn(&'a Json) -> Option<T>,
) -> Vec<String> {
    object.all(key).flat_map(Json::items).filter_map(text).map(Into::into).collect()
}

/// Joins notes into the Markdown that is saved. Several notes become a list.
pub fn joined_notes(notes: &[String]) -> Option<String> {
    match notes {
        [] => None,
        [only] => Some(only.clone()),
        _ => Some(
            notes
                .iter()
                .map(|note| format!("- {}", note.trim_start_matches("- ")))
                .collect::<Vec<_>>()
                .join("\n"),
        ),
    }
}
