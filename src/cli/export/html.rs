//! A report as one HTML page, which has no script and loads nothing.

use std::io::{self, Write};

use super::report::{BlockStyle, ReportWriter};
use crate::engine::Step;
use crate::store::RunId;
use crate::text::escape_controls;

const HEAD: &str = r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"#;
const STYLE: &str = include_str!("page.css");

/// Writes a report as HTML.
pub(super) struct Html<W> {
    out: W,
    block: Option<BlockStyle>,
}

impl<W: Write> Html<W> {
    pub fn new(out: W) -> Self {
        Self { out, block: None }
    }

    /// Closes any open block, and writes markup that is already safe.
    fn markup(&mut self, markup: &str) -> io::Result<()> {
        let close = if self.block.take().is_some() { "</pre></details>\n" } else { "" };
        writeln!(self.out, "{close}{markup}")
    }
}

impl<W: Write> ReportWriter for Html<W> {
    fn begin(&mut self, run: &RunId, status: &'static str) -> io::Result<()> {
        self.markup(&format!(
            "{HEAD}\n<title>Run {run}</title>\n<style>\n{STYLE}</style>\n<main>\n<h1>Run {run} {}</h1>",
            badge(status)
        ))
    }

    fn section(&mut self, title: &'static str) -> io::Result<()> {
        self.markup(&format!("<h2>{title}</h2>"))
    }

    fn facts(&mut self, facts: &[(&'static str, String)]) -> io::Result<()> {
        let items = facts
            .iter()
            .map(|(name, fact)| format!("<div><dt>{name}</dt><dd>{}</dd></div>", escape(fact)));
        self.markup(&format!("<dl>{}</dl>", items.collect::<String>()))
    }

    fn begin_step(&mut self, step: &Step, status: &'static str) -> io::Result<()> {
        self.markup(&format!(
            r#"<details class="step" style="--depth:{}"><summary><i>{}</i><b>{}</b><span>{}</span>{}</summary>"#,
            step.spec.depth,
            step.id,
            escape(step.name()),
            escape(&step.title()),
            badge(status),
        ))
    }

    fn end_step(&mut self) -> io::Result<()> {
        self.markup("</details>")
    }

    fn block(&mut self, style: BlockStyle, label: &'static str, subject: &str) -> io::Result<()> {
        let attributes = match style {
            BlockStyle::Plain | BlockStyle::Diff => r#"class="block" open"#,
            BlockStyle::Aside => r#"class="block aside""#,
            BlockStyle::Error => r#"class="block trouble" open"#,
        };
        // The line feed that follows `<pre>` is dropped by a browser, so the text's own first is kept.
        let subject = escape(subject);
        self.markup(&format!(
            "<details {attributes}><summary>{label} <code>{subject}</code></summary><pre>"
        ))?;
        self.block = Some(style);
        Ok(())
    }

    fn text(&mut self, text: &str) -> io::Result<()> {
        let text = escape(text);
        if self.block != Some(BlockStyle::Diff) {
            return self.out.write_all(text.as_bytes());
        }
        text.split_inclusive('\n').try_for_each(|line| match line.as_bytes() {
            [b'+', ..] => write!(self.out, "<ins>{line}</ins>"),
            [b'-', ..] => write!(self.out, "<del>{line}</del>"),
            _ => write!(self.out, "{line}"),
        })
    }

    fn end(&mut self) -> io::Result<()> {
        self.markup("<footer>Written by harness-tui. This page is not signed; an export in JSON Lines is.</footer>\n</main>\n</html>")
    }
}

fn badge(status: &'static str) -> String {
    format!(r#"<em class="{status}">{status}</em>"#)
}

/// Escapes text for the content of an element. Quotes are left alone, because untrusted text never
/// goes into an attribute.
fn escape(text: &str) -> String {
    escape_controls(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
