//! A question with a yes and a no.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::Line;

use super::{BORDER_ROWS, Dialog, frame, inner_width, to_rows};
use crate::tui::action::Action;
use crate::tui::app::{App, Callback};
use crate::tui::guard::KeyGuard;
use crate::tui::hints::{self, Hint};
use crate::tui::view::{Appearance, Document, Panel, Tone, put, reveal, wrap};

const WIDTH: u16 = 76;
/// The rows besides the text: one above it, one below it, and the keys.
const EXTRA_ROWS: usize = 3;

/// A dialog that asks for yes or no, and optionally offers a third answer.
pub struct Confirm {
    title: String,
    lines: Vec<Line<'static>>,
    pub(super) body: Document,
    pub(super) yes: &'static str,
    pub(super) no: &'static str,
    pub(super) guard: KeyGuard,
    /// The action and the word of a third answer.
    pub(super) third: Option<(Action, &'static str)>,
    then: Callback<Action>,
}

impl Confirm {
    /// A confirmation of something that the operator has just asked for. `then` runs only on a yes.
    pub fn new(
        title: impl Into<String>,
        text: &str,
        yes: &'static str,
        then: impl FnOnce(&mut App) + 'static,
    ) -> Self {
        let then = |app: &mut App, agreed| {
            if agreed {
                then(app);
            }
        };
        Self { guard: KeyGuard::Armed, ..Self::unprompted(title, text, [yes, "cancel"], then) }
    }

    /// A question that the operator may not expect. It accepts no key until it has been visible for
    /// a moment.
    pub fn unprompted(
        title: impl Into<String>,
        text: &str,
        answers: [&'static str; 2],
        then: impl FnOnce(&mut App, bool) + 'static,
    ) -> Self {
        Self::with_guard(
            title,
            text,
            answers,
            Box::new(|app, answer| then(app, answer == Action::Yes)),
        )
    }

    /// Like [`Confirm::unprompted`], with a third answer. `then` receives the chosen action.
    pub fn with_three_answers(
        title: impl Into<String>,
        text: &str,
        answers: [&'static str; 2],
        third: (Action, &'static str),
        then: impl FnOnce(&mut App, Action) + 'static,
    ) -> Self {
        Self { third: Some(third), ..Self::with_guard(title, text, answers, Box::new(then)) }
    }

    fn with_guard(
        title: impl Into<String>,
        text: &str,
        [yes, no]: [&'static str; 2],
        then: Callback<Action>,
    ) -> Self {
        let lines: Vec<_> = reveal(text).lines().map(|line| Line::from(line.to_owned())).collect();
        let title = title.into();
        let body = Document::lines(lines.clone());
        Self { title, lines, body, yes, no, guard: KeyGuard::Unseen, then, third: None }
    }

    /// Ignores keys for a moment after opening. Use it if one typed word could both open and
    /// confirm the dialog.
    pub fn guarded(self) -> Self {
        Self { guard: KeyGuard::Unseen, ..self }
    }

    /// Sets the label of the no answer.
    pub fn no_label(self, no: &'static str) -> Self {
        Self { no, ..self }
    }

    /// Adds "detach" as a third answer, for a question about leaving a run.
    pub fn or_detach(self, detach: impl FnOnce(&mut App) + 'static) -> Self {
        let others = self.then;
        let then = |app: &mut App, answer| {
            if answer == Action::Detach { detach(app) } else { others(app, answer) }
        };
        Self { third: Some((Action::Detach, "detach")), then: Box::new(then), ..self }
    }

    /// Handles an answer. The third answer is harmless, so it is accepted even before the guard is
    /// armed.
    pub(super) fn answer(mut self, app: &mut App, answer: Action) {
        if self.is_third(answer) || self.guard.admit() {
            (self.then)(app, answer)
        } else {
            app.dialogs.open(self)
        }
    }

    pub(super) fn is_third(&self, answer: Action) -> bool {
        self.third.is_some_and(|(third, _)| third == answer)
    }

    pub(super) fn draw(
        &mut self,
        buf: &mut Buffer,
        area: Rect,
        hints: &[Hint],
        appearance: &Appearance,
    ) {
        self.guard.show();
        let width = inner_width(area, WIDTH);
        let max_width = usize::from(width.saturating_sub(2));
        let rows: usize = self.lines.iter().map(|line| wrap(line, max_width).len()).sum();
        let mut panel = Panel::new(format!("{} {}", self.guard.mark(appearance), self.title));
        if rows + EXTRA_ROWS + BORDER_ROWS > area.height.into() {
            panel = panel.bottom(appearance.span(Tone::Warning, "there is more: scroll down"));
        }
        let inner = frame(buf, area, panel, (width, to_rows(rows + EXTRA_ROWS)), appearance);
        let parts = [1.into(), Constraint::Fill(1), 1.into(), 1.into()];
        let [_, body, _, keys] = Layout::vertical(parts).areas(inner);
        self.body.draw(buf, body, appearance);
        let line = hints::line(hints, max_width, self.guard.keys(), appearance);
        put(buf, Rect { x: keys.x + 1, ..keys }, 0, &line, appearance);
    }
}

impl From<Confirm> for Dialog {
    fn from(confirm: Confirm) -> Self {
        Self::Confirm(confirm)
    }
}
