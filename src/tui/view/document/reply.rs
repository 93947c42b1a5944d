//! Lays out an agent's reply, with its protocol objects shown as cards instead of raw JSON.

use ratatui::text::Line;

use super::block::LayoutContext;
use super::markdown::{self, Breaks};
use crate::protocol::{DelegationEntry, Piece, pieces};
use crate::tui::view::line::{hang, indent};
use crate::tui::view::{Tone, wrap};

/// Lays out a reply. `growing` is set while more text may arrive.
pub fn rows(text: &str, growing: bool, context: &mut LayoutContext) -> Vec<Line<'static>> {
    // An opening brace is hidden until the first key arrives, which shows whether it is a protocol
    // object.
    let undecided = text.trim_end().trim_end_matches('"').trim_end().strip_suffix('{');
    let text = undecided.filter(|_| growing).unwrap_or(text);
    let parts = pieces(text).into_iter().map(|piece| match piece {
        Piece::Prose(prose) => context.markdown(prose, Breaks::Kept),
        Piece::Plan { plan, entries } => card("Plan", Tone::Accent, context, |context| {
            let mut rows = context.markdown(plan.as_deref().unwrap_or_default(), Breaks::Kept);
            rows.extend(plan.map(|_| Line::default()));
            for (index, entry) in entries.iter().enumerate() {
                rows.extend(plan_entry(index, entry, context));
            }
            rows
        }),
        Piece::Question(question) => card("Question", Tone::Warning, context, |context| {
            let mut rows = context.markdown(&question.text, Breaks::Kept);
            rows.extend(items(context.appearance.glyphs.pending, &question.options, context));
            rows
        }),
        Piece::Notes { notes, decisions } => card("Notes", Tone::Muted, context, |context| {
            let mut rows = context.markdown(notes.as_deref().unwrap_or_default(), Breaks::Kept);
            rows.extend(items(context.appearance.glyphs.done, &decisions, context));
            rows
        }),
        // The raw text is shown, because nothing else tells the operator what went wrong.
        Piece::Unreadable(source) if !growing => {
            card("A request that can't be read", Tone::Error, context, |context| {
                context.plain(source, Tone::Muted)
            })
        }
        Piece::Unreadable(_) => context.plain("A request that can't be read so far", Tone::Thought),
        Piece::Unfinished if growing => context.plain(
            &format!("Writing to the hub{}", context.appearance.glyphs.ellipsis),
            Tone::Thought,
        ),
        Piece::Unfinished => context.plain("The reply breaks off inside a request.", Tone::Thought),
    });
    parts.filter(|rows| !rows.is_empty()).collect::<Vec<_>>().join(&Line::default())
}

/// Lays out a card: a title and a body, with a coloured bar on the left.
pub fn card(
    title: &str,
    tone: Tone,
    context: &mut LayoutContext,
    body: impl FnOnce(&mut LayoutContext) -> Vec<Line<'static>>,
) -> Vec<Line<'static>> {
    let appearance = context.appearance;
    let mut context = context.narrowed(2);
    let title = appearance.span(tone, title).patch_style(appearance[Tone::Strong]);
    let mut rows = wrap(&title.into(), context.width);
    rows.extend(body(&mut context));
    indent(&appearance.span(tone, format!("{} ", appearance.glyphs.quote)), rows)
}

fn plan_entry(
    index: usize,
    entry: &DelegationEntry,
    context: &mut LayoutContext,
) -> Vec<Line<'static>> {
    let appearance = context.appearance;
    let color =
        appearance.agent(&entry.agent, context.colors.get(&entry.agent).map(String::as_str));
    let mut head = Line::from(appearance.span(Tone::Strong, &entry.agent).patch_style(color));
    if !entry.after.is_empty() {
        let after: Vec<_> = entry.after.iter().map(|earlier| letter(*earlier)).collect();
        head.push_span(appearance.span(Tone::Muted, format!("  after {}", after.join(", "))));
    }
    let mut rows =
        hang(appearance.span(Tone::Muted, format!("{}. ", letter(index))), &head, context.width);
    let width = context.width.saturating_sub(3);
    rows.extend(indent(
        &"   ".into(),
        markdown::rows(&entry.prompt, Breaks::Kept, width, appearance, context.highlight_cache),
    ));
    rows
}

/// The label of a plan's entry: `a` to `z`, then `aa` to `zz`, and so on. Numbers would be mistaken
/// for step numbers.
fn letter(index: usize) -> String {
    const LETTERS: usize = 26;
    char::from(b'a' + (index % LETTERS) as u8).to_string().repeat(index / LETTERS + 1)
}

fn items(glyph: &str, items: &[String], context: &LayoutContext) -> Vec<Line<'static>> {
    let appearance = context.appearance;
    let item = |text| {
        hang(
            appearance.span(Tone::Muted, format!("{glyph} ")),
            &appearance.span(Tone::Text, text).into(),
            context.width,
        )
    };
    items.iter().flat_map(item).collect()
}
