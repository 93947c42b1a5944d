//! Draws one frame: the header, the current screen, the status line, the footer and any dialog.

use jiff::Timestamp;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Position, Rect};
use ratatui::text::Line;

use super::action::{Action, specs};
use super::app::App;
use super::hints::{self, Hint, Keys};
use super::view::{Appearance, Tone, empty, put, put_lines, spread, wrap};
use crate::text::count;

/// Below this width or height, only a request to enlarge the window is drawn.
const MIN_SCREEN_SIZE: (u16, u16) = (30, 8);

/// From this width on, the footer also names the command palette and counts the warnings.
const MIN_WIDTH_FOR_FULL_FOOTER: usize = 90;

/// A cluster's reason for a wait can be long.
const MAX_WAIT_ROWS: usize = 3;

impl App {
    /// Draws the frame, and returns the position of the caret if a text field has the focus.
    pub fn draw(&mut self, buf: &mut Buffer) -> Option<Position> {
        let screen = buf.area;
        let now = Timestamp::now();
        self.appearance.clear(buf, screen);
        self.toast.dismiss_if_expired();
        let too_small = screen.width < MIN_SCREEN_SIZE.0 || screen.height < MIN_SCREEN_SIZE.1;
        let covered = too_small || !self.dialogs.is_empty() || self.jobs.is_busy();
        if let Some(run_screen) = self.page.visible_run_mut() {
            run_screen.prepare(covered);
        }
        if too_small {
            self.page.home.hide();
            empty(buf, screen, "Too small", "Enlarge the window.", &self.appearance);
            return None;
        }

        let max_width = usize::from(screen.width - 2);
        // A toast has rows of its own, so that it hides neither the status line nor a dialog.
        let toast_rows = self.toast_rows(max_width, usize::from(screen.height / 2));
        let toast_height = toast_rows.len() as u16;
        let wait_rows = self.wait_rows(max_width, now);
        let status_height = wait_rows.len().max(1) as u16;
        let parts =
            [1.into(), Constraint::Fill(1), toast_height.into(), status_height.into(), 1.into()];
        let [header, body, toast, status, footer] = Layout::vertical(parts).areas(screen);
        let [header, toast, status, footer] =
            [header, toast, status, footer].map(|row| row.inner(Margin::new(1, 0)));
        let catalog = &self.project.catalog;
        let home_catalog = self.home_project().catalog.clone();
        let others = self.other_runs_notice(max_width);
        let project = self.other_project_name();
        let keymap = &self.keymap;
        let appearance = &self.appearance;

        let (top, mut line, mut keys) = match self.page.visible_run_mut() {
            Some(run_screen) => {
                run_screen.draw(buf, body, keymap, appearance, covered);
                let (line, keys) = run_screen.status(max_width, keymap, appearance);
                let room = max_width.saturating_sub(project.width() + others.width());
                let header = run_screen.header(catalog, room, appearance);
                (project.into_iter().chain(header).chain(others).collect(), line, keys)
            }
            None => {
                let home = &mut self.page.home;
                if covered && self.startup.is_pending() {
                    home.draw_without_board(buf, body, keymap, appearance);
                } else {
                    home.draw(buf, body, keymap, appearance, covered);
                }
                let (line, keys) =
                    home.status(&home_catalog, &self.options, max_width, keymap, appearance);
                (home.header(&home_catalog, max_width, appearance), line, keys)
            }
        };
        put(buf, header, 0, &top, appearance);

        put_lines(buf, toast, &toast_rows, appearance);
        if self.jobs.is_busy() {
            let cancel = self.jobs.can_cancel().then(|| Hint::new(keymap, Action::Back, "cancel"));
            keys = Some(hints::line(cancel.as_slice(), max_width, Keys::Accepted, appearance));
        }
        if let Some(run_screen) = &self.page.run_screen
            && self.page.visible_run().is_none()
        {
            // A dialog may cover the selected row, so the line names the run that it is about.
            let row = self.page.home.board.row(&run_screen.session.key());
            line = row.map(|row| appearance.span(Tone::Strong, &row.title)).into_iter().collect();
        }
        let status_rows = if wait_rows.is_empty() { vec![line] } else { wait_rows };
        put_lines(buf, status, &status_rows, appearance);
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
        match (self.dialogs.top(), self.page.visible_run()) {
            (Some(dialog), _) => dialog.caret(),
            (None, Some(run_screen)) if !run_screen.message_box.is_focused() => None,
            (None, Some(_)) => self.page.composer().caret(),
            (None, None) => self.page.home.caret(),
        }
    }

    /// The rows that say what the app is waiting for. If there are any, they replace the status line.
    fn wait_rows(&self, max_width: usize, now: Timestamp) -> Vec<Line<'static>> {
        let is_on_board = self.page.visible_run().is_none();
        let is_on_task = is_on_board && !self.page.home.is_on_runs();
        let quitting = if self.is_quitting() { "Quitting after this. " } else { "" };
        let label = match (self.jobs.busy_label(), self.starts.wait_reason(), self.starts.count()) {
            (Some(label), ..) => label,
            (None, Some(reason), _) if is_on_board => format!("{quitting}A run is {reason}"),
            (None, _, runs @ 1..) if is_on_task || self.is_quitting() => {
                format!("{quitting}Starting {}", count(runs, "run"))
            }
            (None, ..) => return Vec::new(),
        };
        let appearance = &self.appearance;
        let line = Line::from(vec![
            appearance.span(Tone::Accent, appearance.spinner(now)),
            appearance.span(Tone::Text, format!(" {label}")),
        ]);
        wrap(&line, max_width).into_iter().take(MAX_WAIT_ROWS).collect()
    }

    /// For a run's header: how many other runs need the operator, and the key that goes to the next.
    fn other_runs_notice(&self, max_width: usize) -> Line<'static> {
        let Some(run_screen) = self.page.visible_run() else { return Line::default() };
        let runs = self.page.home.others_waiting(Some(&run_screen.session.key())).len();
        let words = match runs {
            0 => return Line::default(),
            _ if max_width < MIN_WIDTH_FOR_FULL_FOOTER => "more",
            1 => "other needs you",
            _ => "others need you",
        };
        let appearance = &self.appearance;
        Line::from(vec![
            appearance.span(Tone::Warning, format!("  {} {runs} {words} ", appearance.glyphs.ask)),
            appearance.span(Tone::Key, self.keymap.label(Action::NextWaiting)),
        ])
    }

    /// For a run's header: the name of its project, if that isn't the home project.
    fn other_project_name(&self) -> Line<'static> {
        let name = self.project.catalog.locations.project.file_name();
        let name = name.filter(|_| !self.is_in_home_project()).map(|name| name.to_string_lossy());
        name.map(|name| self.appearance.span(Tone::Accent, format!("{name}  ")))
            .into_iter()
            .collect()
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
        let hint = |(action, word): (Action, &str)| {
            let mut keys = keymap.keys(action).iter();
            let key = keys.find(|key| self.action_of(**key, scopes) == Some(action))?;
            (!word.is_empty() && self.unavailable_reason(action).is_none())
                .then(|| Hint { key: key.to_string(), word: word.to_owned() })
        };
        let labelled = |action: Action| (action, action.spec().hint);
        let is_in_run = self.page.visible_run().is_some();
        let kept = [Action::GoHome, Action::Palette, Action::Help];
        let actions: Vec<_> = if is_in_run {
            let actions = specs(scopes).map(|spec| spec.action);
            // The header names the key for the next run.
            let is_listed =
                |action: &Action| !kept.contains(action) && *action != Action::NextWaiting;
            actions.filter(is_listed).map(labelled).collect()
        } else {
            [labelled(Action::CancelStart)]
                .into_iter()
                .chain(self.page.home.footer_actions(&self.project.catalog))
                .collect()
        };
        let left: Vec<_> = actions.into_iter().filter_map(hint).collect();
        let is_wide = max_width >= MIN_WIDTH_FOR_FULL_FOOTER;
        let pinned = kept.into_iter().filter(|action| is_wide || *action != Action::Palette);
        let mut right: Vec<_> = pinned.map(labelled).filter_map(hint).collect();
        let warnings = self.project.catalog.warnings().len();
        if warnings > 0 && is_in_run && is_wide {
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
