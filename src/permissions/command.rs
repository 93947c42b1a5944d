//! The pattern of a `Bash(…)` rule.

use super::{Effect, matches_wildcard};

/// Matches the simple commands that a `Bash(…)` rule covers.
#[derive(Clone, Debug)]
pub(super) struct CommandPattern {
    /// The command line as the rule has it.
    line: String,
    /// The text that joins a command's words before they are matched.
    separator: &'static str,
    /// Wildcard patterns over the joined words of one simple command.
    shapes: Vec<String>,
}

impl CommandPattern {
    pub fn parse(line: &str, effect: Effect) -> Result<Self, String> {
        // An allow rule must not treat a quoted space as the end of a word. A deny or ask rule may,
        // as it does in Claude Code.
        let separator = if effect.restricts() { " " } else { "\0" };
        let shape = |line| {
            let words = shlex::split(line).ok_or("has a quote that is never closed")?;
            Ok::<_, String>(words.join(separator))
        };
        let mut shapes = vec![shape(line)?];
        if let Some(prefix) = line.strip_suffix(" *").or_else(|| line.strip_suffix(":*")) {
            let prefix = shape(prefix)?;
            shapes.extend([format!("{prefix}{separator}*"), prefix]);
        }
        Ok(Self { line: line.into(), separator, shapes })
    }

    pub fn matches(&self, words: &[&str]) -> bool {
        let command = words.join(self.separator);
        self.shapes.iter().any(|shape| matches_wildcard(shape, &command))
    }

    pub fn line(&self) -> &str {
        &self.line
    }
}
