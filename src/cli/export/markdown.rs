//! A report as Markdown, with all untrusted text in code spans and code blocks.

use std::io::{self, Write};

use super::report::{BlockStyle, ReportWriter};
use crate::engine::Step;
use crate::store::RunId;
use crate::text::escape_controls;

/// Writes a report as Markdown.
pub(super) struct Markdown<W> {
    out: W,
    in_line: bool,
}

impl<W: Write> Markdown<W> {
    pub fn new(out: W) -> Self {
        Self { out, in_line: false }
    }

    /// Ends any open block, and writes a paragraph or heading that is already safe.
    fn paragraph(&mut self, line: &str) -> io::Result<()> {
        self.end()?;
        writeln!(self.out, "\n{line}")
    }
}

impl<W: Write> ReportWriter for Markdown<W> {
    fn begin(&mut self, run: &RunId, status: &'static str) -> io::Result<()> {
        writeln!(self.out, "# Run {run}: {status}")
    }

    fn section(&mut self, title: &'static str) -> io::Result<()> {
        self.paragraph(&format!("## {title}"))
    }

    fn facts(&mut self, facts: &[(&'static str, String)]) -> io::Result<()> {
        let items = facts.iter().map(|(name, fact)| format!("- {name}: {}", span(fact)));
        self.paragraph(&items.collect::<Vec<_>>().join("\n"))
    }

    fn begin_step(&mut self, step: &Step, status: &'static str) -> io::Result<()> {
        self.paragraph(&format!("### Step {}, {}: {status}", step.id, span(step.name())))?;
        self.paragraph(&span(&step.title()))
    }

    fn end_step(&mut self) -> io::Result<()> {
        self.end()
    }

    fn block(&mut self, _: BlockStyle, label: &'static str, subject: &str) -> io::Result<()> {
        self.paragraph(format!("**{label}** {}", span(subject)).trim_end())?;
        writeln!(self.out)
    }

    /// Writes an indented code block. A fence would have to be longer than any in the text, which
    /// has not all been read yet.
    fn text(&mut self, text: &str) -> io::Result<()> {
        escape_controls(text).split_inclusive('\n').try_for_each(|piece| {
            let indent = if self.in_line || piece == "\n" { "" } else { "    " };
            self.in_line = !piece.ends_with('\n');
            write!(self.out, "{indent}{piece}")
        })
    }

    fn end(&mut self) -> io::Result<()> {
        if std::mem::take(&mut self.in_line) { writeln!(self.out) } else { Ok(()) }
    }
}

/// Wraps text in a code span, using more backticks than any run of them in the text.
fn span(text: &str) -> String {
    let text = escape_controls(text).replace('\n', " ");
    match text.split(|c| c != '`').map(str::len).max().unwrap_or(0) {
        _ if text.is_empty() => text,
        0 => format!("`{text}`"),
        longest => format!("{0} {text} {0}", "`".repeat(longest + 1)),
    }
}
