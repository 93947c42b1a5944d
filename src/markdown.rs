//! Puts Markdown together, so that no text inside it passes for the hub's own.

use std::fmt::Display;

/// Markdown in parts, of which the empty ones are left out.
#[derive(Default)]
pub struct Sections(pub String);

impl Sections {
    pub fn plain(&mut self, text: &str) {
        let text = text.trim();
        if !self.0.is_empty() && !text.is_empty() {
            self.0.push_str("\n\n");
        }
        self.0.push_str(text);
    }

    pub fn section(&mut self, heading: &str, body: &str) {
        self.under(&format!("# {heading}"), body);
    }

    /// `lead` is left out too, if there is no body.
    pub fn under(&mut self, lead: &str, body: &str) {
        if !body.trim().is_empty() {
            self.plain(&format!("{lead}\n\n{}", body.trim_matches('\n')));
        }
    }
}

/// A block that nothing inside it can end. Empty text gives none.
pub fn fenced(language: &str, text: &str) -> String {
    if text.trim().is_empty() {
        return String::new();
    }
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end_matches('\n'))
}

/// Sets an agent's words off, so that a heading in them doesn't pass for one of the hub's.
pub fn quote(text: &str) -> String {
    let lines = text.trim().lines().map(|line| format!("> {line}").trim_end().to_owned());
    lines.collect::<Vec<_>>().join("\n")
}

/// A list, of items that are one line each.
pub fn bullets(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| format!("- {item}")).collect::<Vec<_>>().join("\n")
}

/// A template that couldn't be filled in is sent as it is, with the cause.
pub fn or_unfilled(filled: Result<String, String>, template: &str) -> String {
    filled.unwrap_or_else(|cause| format!("{template}\n\n[The hub couldn't fill this in: {cause}]"))
}
