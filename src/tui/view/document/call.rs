//! A tool call: one line, which unfolds to its output or its edit.

use ratatui::text::{Line, Span};

use super::block::LayoutContext;
use super::hunk::Hunk;
use crate::text::count;
use crate::tui::view::diff::counts;
use crate::tui::view::line::indent;
use crate::tui::view::{Tone, reveal, spread, width};
use crate::turn::FileEdit;

/// A tool call in a transcript.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub id: String,
    pub tool: String,
    pub subject: String,
    pub state: CallState,
}

/// How far a tool call has got, and its result once it has ended.
#[derive(Clone, Debug, PartialEq)]
pub enum CallState {
    /// The call is running. The value is the spinner's current frame.
    Running(&'static str),
    /// The call waits for the operator's permission.
    Waiting,
    /// The step ended before the call did.
    Abandoned,
    Ended {
        output: String,
        failed: bool,
        edit: Option<FileEdit>,
    },
}

impl Call {
    pub fn has_ended(&self) -> bool {
        matches!(self.state, CallState::Ended { .. })
    }

    fn result(&self) -> &str {
        match &self.state {
            CallState::Ended { edit: Some(edit), .. } => &edit.diff,
            CallState::Ended { output, .. } => output,
            CallState::Running(_) | CallState::Waiting | CallState::Abandoned => "",
        }
    }

    pub fn text(&self) -> String {
        format!("{} {}\n{}", self.tool, self.subject, self.result())
    }

    pub fn rows(&self, open: bool, context: &mut LayoutContext) -> Vec<Line<'static>> {
        let appearance = context.appearance;
        let glyphs = context.appearance.glyphs;
        let fold = context.fold_mark(open);
        let (mark, outcome): (Span, Line) = match &self.state {
            CallState::Running(frame) => (appearance.span(Tone::Accent, frame), Line::default()),
            CallState::Waiting => (
                appearance.span(Tone::Warning, glyphs.ask),
                appearance.span(Tone::Warning, "waiting for you").into(),
            ),
            CallState::Abandoned => (fold, appearance.span(Tone::Muted, "cut off").into()),
            CallState::Ended { failed: true, .. } => {
                (fold, appearance.span(Tone::Error, format!("{} failed", glyphs.failed)).into())
            }
            CallState::Ended { edit: Some(edit), .. } => {
                (fold, counts(edit.added as u64, edit.removed as u64, appearance))
            }
            CallState::Ended { output, .. } => match output.lines().count() {
                0 => (fold, appearance.span(Tone::Muted, glyphs.done).into()),
                lines => (fold, appearance.span(Tone::Muted, count(lines, "line")).into()),
            },
        };
        let subject = reveal(self.subject.trim());
        let tool = appearance.span(Tone::Strong, format!(" {:5} ", self.tool));
        let needed = 2 + width(&tool.content) + width(&subject) + outcome.width();
        let head = vec![mark, tool, appearance.span(Tone::Text, &subject)].into();
        let mut rows = vec![spread(&head, &outcome, context.width, appearance)];
        if open {
            let is_cut = needed > context.width || subject.contains('\n');
            let context = context.narrowed(2);
            let mut body = if is_cut { context.plain(&subject, Tone::Code) } else { Vec::new() };
            match &self.state {
                CallState::Ended { edit: Some(edit), .. } => {
                    let hunks = Hunk::split(&edit.path, &edit.diff);
                    let rows = hunks.iter().flat_map(|hunk| hunk.rows(context.width, appearance));
                    // The line numbers say all that the first `@@` line would.
                    body.extend(rows.skip(edit.diff.starts_with("@@").into()));
                }
                _ => body.extend(context.plain(self.result().trim_end(), Tone::Muted)),
            }
            rows.extend(indent(&"  ".into(), body));
        }
        rows
    }
}
