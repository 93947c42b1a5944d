//! Helpers that assemble Markdown. They quote or fence embedded text, so that it can't be mistaken
//! for the hub's own. This module uses no other module.

use std::fmt::Display;

/// Builds a Markdown text from parts, and leaves out the empty ones.
#[derive(Default)]
pub struct Sections(pub String);

impl Sections {
    /// Appends a paragraph without a heading.
    pub fn plain(&mut self, text: &str) {
        let text = text.trim();
        if !self.0.is_empty() && !text.is_empty() {
            self.0.push_str("\n\n");
        }
        self.0.push_str(text);
    }

    /// Appends `body` under a top-level heading, or nothing if `body` is blank.
    pub fn section(&mut self, heading: &str, body: &str) {
        self.under(&format!("# {heading}"), body);
    }

    /// Appends `lead` and then `body`, or nothing if `body` is blank.
    pub fn under(&mut self, lead: &str, body: &str) {
        if !body.trim().is_empty() {
            self.plain(&format!("{lead}\n\n{}", body.trim_matches('\n')));
        }
    }
}

/// Returns a code block whose fence is longer than any run of backticks in `text`. Blank text gives
/// an empty string.
pub fn fenced(language: &str, text: &str) -> String {
    if text.trim().is_empty() {
        return String::new();
    }
    let fence = "`".repeat(longest_run_of_backticks(text).max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end_matches('\n'))
}

/// Returns one line of text as inline code, whatever backticks it holds.
pub fn code_span(text: &str) -> String {
    let ticks = "`".repeat(longest_run_of_backticks(text) + 1);
    let padding = if ticks.len() > 1 { " " } else { "" };
    format!("{ticks}{padding}{text}{padding}{ticks}")
}

fn longest_run_of_backticks(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}

/// Returns `text` as a block quote, so that a heading in an agent's words isn't mistaken for a
/// heading that the hub wrote.
pub fn quote(text: &str) -> String {
    let lines = text.trim().lines().map(|line| format!("> {line}").trim_end().to_owned());
    lines.collect::<Vec<_>>().join("\n")
}

/// Returns a bulleted list. Each item must be a single line.
pub fn bullets(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| format!("- {item}")).collect::<Vec<_>>().join("\n")
}

/// Returns the filled template. If filling failed, it returns the template as it is, followed by
/// the cause.
pub fn or_unfilled(filled: Result<String, String>, template: &str) -> String {
    filled.unwrap_or_else(|cause| format!("{template}\n\n[The hub couldn't fill this in: {cause}]"))
}
