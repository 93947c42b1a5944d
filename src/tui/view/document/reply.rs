//! What an agent says, with its protocol objects shown for what they mean.

use ratatui::text::Line;

use super::block::Canvas;
use super::markdown::{self, Breaks};
use crate::protocol::{DelegationEntry, Piece, pieces};
use crate::tui::view::line::{hang, indent};
use crate::tui::view::{Tone, wrap};

/// `growing`: more of the text may come.
pub fn rows(text: &str, growing: bool, canvas: &mut Canvas) -> Vec<Line<'static>> {
    // An object's first key says whether it is protocol.
    let undecided = text.trim_end().trim_end_matches('"').trim_end().strip_suffix('{');
    let text = undecided.filter(|_| growing).unwrap_or(text);
    let parts = pieces(text).into_iter().map(|piece| match piece {
        Piece::Prose(prose) => canvas.markdown(prose, Breaks::Kept),
        Piece::Plan { plan, entries } => card("Plan", Tone::Accent, canvas, |canvas| {
            let mut rows = canvas.markdown(plan.as_deref().unwrap_or_default(), Breaks::Kept);
            rows.extend(plan.map(|_| Line::default()));
            for (index, entry) in entries.iter().enumerate() {
                rows.extend(plan_entry(index, entry, canvas));
            }
            rows
        }),
        Piece::Question(question) => card("Question", Tone::Warning, canvas, |canvas| {
            let mut rows = canvas.markdown(&question.text, Breaks::Kept);
            rows.extend(items(canvas.look.glyphs.pending, &question.options, canvas));
            rows
        }),
        Piece::Notes { notes, decisions } => card("Notes", Tone::Muted, canvas, |canvas| {
            let mut rows = canvas.markdown(notes.as_deref().unwrap_or_default(), Breaks::Kept);
            rows.extend(items(canvas.look.glyphs.done, &decisions, canvas));
            rows
        }),
        // The source is all that can show the operator what went wrong.
        Piece::Unreadable(source) if !growing => {
            card("A request that can't be read", Tone::Error, canvas, |canvas| {
                canvas.plain(source, Tone::Muted)
            })
        }
        Piece::Unreadable(_) => canvas.plain("A request that can't be read so far", Tone::Thought),
        Piece::Unfinished if growing => canvas
            .plain(&format!("Writing to the hub{}", canvas.look.glyphs.ellipsis), Tone::Thought),
        Piece::Unfinished => canvas.plain("The reply breaks off inside a request.", Tone::Thought),
    });
    parts.filter(|rows| !rows.is_empty()).collect::<Vec<_>>().join(&Line::default())
}

/// A title and a body, beside a bar.
pub fn card(
    title: &str,
    tone: Tone,
    canvas: &mut Canvas,
    body: impl FnOnce(&mut Canvas) -> Vec<Line<'static>>,
) -> Vec<Line<'static>> {
    let look = canvas.look;
    let mut canvas = canvas.narrowed(2);
    let title = look.span(tone, title).patch_style(look[Tone::Strong]);
    let mut rows = wrap(&title.into(), canvas.width);
    rows.extend(body(&mut canvas));
    indent(&look.span(tone, format!("{} ", look.glyphs.quote)), rows)
}

fn plan_entry(index: usize, entry: &DelegationEntry, canvas: &mut Canvas) -> Vec<Line<'static>> {
    let look = canvas.look;
    let color = look.agent(&entry.agent, canvas.colors.get(&entry.agent).map(String::as_str));
    let mut head = Line::from(look.span(Tone::Strong, &entry.agent).patch_style(color));
    if !entry.after.is_empty() {
        let after: Vec<_> = entry.after.iter().map(|earlier| letter(*earlier)).collect();
        head.push_span(look.span(Tone::Muted, format!("  after {}", after.join(", "))));
    }
    let mut rows =
        hang(look.span(Tone::Muted, format!("{}. ", letter(index))), &head, canvas.width);
    let width = canvas.width.saturating_sub(3);
    rows.extend(indent(
        &"   ".into(),
        markdown::rows(&entry.prompt, Breaks::Kept, width, look, canvas.memo),
    ));
    rows
}

/// Entries get letters, since numbers would be taken for steps.
fn letter(index: usize) -> String {
    char::from(b'a' + (index % 26) as u8).to_string().repeat(index / 26 + 1)
}

fn items(glyph: &str, items: &[String], canvas: &Canvas) -> Vec<Line<'static>> {
    let look = canvas.look;
    let item = |text| {
        hang(
            look.span(Tone::Muted, format!("{glyph} ")),
            &look.span(Tone::Text, text).into(),
            canvas.width,
        )
    };
    items.iter().flat_map(item).collect()
}
