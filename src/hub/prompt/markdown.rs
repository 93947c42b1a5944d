//! Puts Markdown together, so that no text inside it passes for the hub's own.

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
        if !body.trim().is_empty() {
            self.plain(&format!("# {heading}\n\n{}", body.trim_matches('\n')));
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
