//! Draws one frame: the header, the current screen, the status line, the footer and any dialog.

use jiff::Timestamp;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Position, Rect};
use ratatui::text::Line;

use super::action::{Action, Scope, specs};
use super::app::App;
use super::hints::{self, Hint, Keys};
use super::view::{Appearance, Tone, empty, put, spread, wrap};
use crate::text::count;

/// Below this width or height, only a request to enlarge the window is drawn.
const MIN_SCREEN_SIZE: (u16, u16) = (30, 8);

/// From this width on, the footer also names the command palette and counts the warnings.
const MIN_WIDTH_FOR_FULL_FOOTER: usize = 90;

impl App {
    /// Draws the frame, and returns the position of the caret if a text field has the focus.
    pub fn draw(&mut self, buf: &mut Buffer) -> Option<Position> {
        let screen = buf.area;
        let now = Timestamp::now();
        self.appearance.clear(buf, screen);
        self.toast.dismiss_if_expired();
        let too_small = screen.width < MIN_SCREEN_SIZE.0 || screen.height < MIN_SCREEN_SIZE.1;
        let covered = too_small || !self.dialogs.is_empty() || self.jobs.is_busy();
        if let Some(run_screen) = &mut self.page.run_screen {
            run_screen.prepare(covered);
        }
        if too_small {
            empty(buf, screen, "Too small", "Enlarge the window.", &self.appearance);
            return None;
        }

        let max_width = usize::from(screen.width - 2);
        // A toast has rows of its own, so that it hides neither the status line nor a dialog.
        let toast_rows = self.toast_rows(max_width, usize::from(screen.height / 2));
        let toast_height = toast_rows.len() as u16;
        let parts = [1.into(), Constraint::Fill(1), toast_height.into(), 1.into(), 1.into()];
        let [header, body, toast, status, footer] = Layout::vertical(parts).areas(screen);
        let [header, toast, status, footer] =
            [header, toast, status, footer].map(|row| row.inner(Margin::new(1, 0)));
        let catalog = &self.project.catalog;
        let keymap = &self.keymap;
        let appearance = &self.appearance;

        let (top, mut line, mut keys) = match &mut self.page.run_screen {
            Some(run_screen) => {
                run_screen.draw(buf, body, keymap, appearance, covered);
                let (line, keys) = run_screen.status(max_width, keymap, appearance);
                (run_screen.header(catalog, max_width, appearance), line, keys)
            }
            None => {
                let home = &mut self.page.home;
                home.draw(buf, body, keymap, appearance, !covered);
                let status = home.status(catalog, &self.options, keymap, appearance);
                (home.header(catalog, max_width, appearance), status, None)
            }
        };
        put(buf, header, 0, &top, appearance);

        for (index, row) in toast_rows.iter().enumerate() {
            put(buf, toast, index, row, appearance);
        }
        if let Some(label) = self.jobs.busy_label() {
            let spinner = appearance.span(Tone::Accent, appearance.spinner(now));
            line = vec![spinner, appearance.span(Tone::Text, format!(" {label}"))].into();
            keys = Some(Line::default());
        }
        put(buf, status, 0, &line, appearance);
        if let Some(dialog) = self.dialogs.top_mut() {
            fade(buf, body, appearance);
            dialog.draw(buf, body, keymap, appearance);
            keys = Some(hints::line(&dialog.hints(keymap), max_width, Keys::Accepted, appearance));
        }
        put(buf, footer, 0, &keys.unwrap_or_else(|| self.footer(max_width)), appearance);
        // Text that was shortened outside the views has a Unicode ellipsis, which an ASCII terminal
        // can't show.
        for cell in buf.content.iter_mut().filter(|cell| cell.symbol() == "…") {
            cell.set_symbol(appearance.glyphs.ellipsis);
        }
        match (self.dialogs.top(), &self.page.run_screen) {
            (Some(dialog), _) => dialog.caret(),
            (None, Some(run_screen)) if !run_screen.message_box.is_focused() => None,
            (None, _) => self.page.composer().caret(),
        }
    }

    /// The toast's text, wrapped to at most `max_rows` rows. The last row says if more was cut off.
    fn toast_rows(&self, max_width: usize, max_rows: usize) -> Vec<Line<'static>> {
        let Some((tone, text)) = self.toast.current() else { return Vec::new() };
        let lines = text.lines().map(|line| Line::from(self.appearance.span(tone, line)));
        let mut rows: Vec<_> = lines.flat_map(|line| wrap(&line, max_width)).collect();
        if rows.len() > max_rows {
            let hidden = rows.drain(max_rows - 1..).count();
            let note = format!("and {}", count(hidden, "more line"));
            rows.push(self.appearance.span(Tone::Muted, note).into());
        }
        rows
    }

    /// The hints for the actions that are available now. The help key is shown however narrow the
    /// screen is.
    fn footer(&self, max_width: usize) -> Line<'static> {
        let keymap = &self.keymap;
        let appearance = &self.appearance;
        if let Some(run_screen) = self.page.writing_message() {
            let hints = run_screen.message_box_hints(keymap);
            return hints::line(&hints, max_width, Keys::Accepted, appearance);
        }
        let scopes = self.scopes();
        let typing = scopes.contains(&Scope::Text) && !self.page.home.is_blank();
        let hint = |action: Action| {
            let mut keys = keymap.keys(action).iter();
            let key = keys.find(|key| {
                keymap.action(**key, scopes) == Some(action) && !(typing && key.is_text())
            })?;
            let word = action.spec().hint;
            (!word.is_empty() && self.unavailable_reason(action).is_none())
                .then(|| Hint { key: key.to_string(), word: word.to_owned() })
        };
        let kept = [Action::Palette, Action::Help];
        let actions = specs(scopes).map(|spec| spec.action).filter(|action| !kept.contains(action));
        let left: Vec<_> = actions.filter_map(hint).collect();
        let is_wide = max_width >= MIN_WIDTH_FOR_FULL_FOOTER;
        let pinned: &[Action] = if is_wide { &kept } else { &[Action::Help] };
        let mut right: Vec<_> = pinned.iter().copied().filter_map(hint).collect();
        let warnings = self.project.catalog.warnings().len();
        if warnings > 0 && self.page.run_screen.is_some() && is_wide {
            right.insert(0, Hint { key: ":".to_owned(), word: count(warnings, "warning") });
        }
        let spare = max_width.saturating_sub(hints::width_of(&right) + 2);
        let left = hints::line(&left, spare, Keys::Accepted, appearance);
        let right = hints::line(&right, max_width, Keys::Accepted, appearance);
        spread(&left, &right, max_width, appearance)
    }
}

/// Dims the screen behind a dialog.
fn fade(buf: &mut Buffer, area: Rect, appearance: &Appearance) {
    let faint = appearance[Tone::Base].patch(appearance[Tone::Border]);
    for position in area.positions() {
        let symbol = buf[position].symbol().to_owned();
        buf[position].reset();
        buf[position].set_symbol(&symbol).set_style(faint);
    }
}
