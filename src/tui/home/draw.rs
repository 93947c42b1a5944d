//! Arranges the home screen for any terminal size.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Position, Rect};
use ratatui::text::Line;

use super::{Focus, Home};
use crate::board::Scope;
use crate::tui::action::Action;
use crate::tui::commands::describe_pace;
use crate::tui::keymap::Keymap;
use crate::tui::view::{Appearance, Panel, Tone, empty, put, put_lines, wrap};

/// The least height of the task box, including its border.
const MIN_TASK_HEIGHT: u16 = 3;
const MAX_TEAMS_HEIGHT: u16 = 21;
/// The least height of the text that an empty board shows.
const MIN_EMPTY_HEIGHT: u16 = 4;
/// From this width on, the preview is beside the list instead of under it.
const MIN_TWO_COLUMN_WIDTH: u16 = 160;
/// The least height of a preview under the list. A screen without room for it shows none.
const MIN_PREVIEW_HEIGHT: u16 = 6;
const MIN_LIST_HEIGHT: u16 = 2;
/// From this width on, the task box says what its pace means.
const MIN_WIDTH_FOR_PACE_DESCRIPTION: u16 = 70;

impl Home {
    /// Draws only the task box. The run that the command line asked for is about to replace the
    /// screen, so the board would only flash by.
    pub fn draw_without_board(
        &mut self,
        buf: &mut Buffer,
        area: Rect,
        keymap: &Keymap,
        appearance: &Appearance,
    ) {
        self.hide();
        let [task, _] = self.split(area, appearance);
        self.draw_task(buf, [task, area], false, keymap, appearance);
    }

    /// Draws the screen. While it is `covered`, as by a dialog, no part has the focus.
    pub fn draw(
        &mut self,
        buf: &mut Buffer,
        area: Rect,
        keymap: &Keymap,
        appearance: &Appearance,
        covered: bool,
    ) {
        self.teams.begin_frame();
        self.runs.begin_frame();
        if !covered {
            self.advance_inbox();
        }
        let [task, board] = self.split(area, appearance);
        let focus = (!covered).then_some(self.focus);
        self.draw_board(buf, board, focus, keymap, appearance);
        self.runs.end_frame(covered);
        self.draw_task(buf, [task, area], focus == Some(Focus::Task), keymap, appearance);
    }

    /// Divides the screen between the task box and the board.
    fn split(&self, area: Rect, appearance: &Appearance) -> [Rect; 2] {
        let rows = self.task.composer.height(area.width.saturating_sub(4), appearance);
        let task = (rows + 2).clamp(MIN_TASK_HEIGHT, (area.height / 2).max(MIN_TASK_HEIGHT));
        Layout::vertical([task.into(), Constraint::Fill(1)]).areas(area)
    }

    /// Takes note of a frame that doesn't show the screen, so that no key acts on an unseen run.
    pub fn hide(&mut self) {
        self.runs.begin_frame();
        self.preview.prepare(None, true);
    }

    /// Where the caret of the focused text field was last drawn.
    pub fn caret(&self) -> Option<Position> {
        if self.is_filtering() { self.filter.caret() } else { self.task.composer.caret() }
    }

    fn draw_task(
        &mut self,
        buf: &mut Buffer,
        [area, screen]: [Rect; 2],
        focused: bool,
        keymap: &Keymap,
        appearance: &Appearance,
    ) {
        let dot = format!(" {} ", appearance.glyphs.dot);
        let (pace, about) = describe_pace(self.pace);
        let mut settings = Line::from(vec![
            appearance.span(Tone::Muted, "for "),
            appearance.span(Tone::Strong, self.teams.selected()),
            appearance.span(Tone::Muted, &dot),
            appearance.span(Tone::Strong, pace.to_uppercase()),
        ]);
        if area.width >= MIN_WIDTH_FOR_PACE_DESCRIPTION {
            settings.push_span(appearance.span(Tone::Muted, format!(" {about}")));
        }
        let mut panel = Panel::new("New task").right(settings).focused(focused);
        if focused {
            let keys = [
                (Action::PasteImage, "image"),
                (Action::Newline, "new line"),
                (Action::Editor, "editor"),
            ];
            let [image, newline, editor] =
                keys.map(|(action, word)| format!("{} {word}", keymap.label(action)));
            panel = panel.bottom(["@ file", &image, "up history", &newline, &editor].join(&dot));
        }
        let inner = panel.draw(buf, area, appearance);
        self.task_area = area;
        let composer = &mut self.task.composer;
        composer.draw(buf, inner.inner(Margin::new(1, 0)), focused, appearance);
        let corner = Position::new(area.x + 2, area.bottom().saturating_sub(1));
        let popup = Rect::from((corner, composer.completions.size())).intersection(screen);
        composer.completions.draw(buf, popup, focused, appearance);
    }

    fn draw_board(
        &mut self,
        buf: &mut Buffer,
        area: Rect,
        focus: Option<Focus>,
        keymap: &Keymap,
        appearance: &Appearance,
    ) {
        let area = self.draw_problems(buf, area, appearance);
        let area = self.draw_filter(buf, area, focus == Some(Focus::Filter), appearance);
        let is_wide = area.width >= MIN_TWO_COLUMN_WIDTH;
        let room = if is_wide { area.height } else { self.max_list_height(area.height) };
        self.runs.arrange(&self.board, room.into());
        let is_on_runs = focus.is_some() && self.is_on_runs();
        let selected = self.runs.selected().cloned();
        self.preview.prepare(selected.as_deref(), !is_on_runs);

        let is_on_teams = self.focus == Focus::Teams;
        let is_new_project = self.board.is_loaded() && self.board.rows().is_empty();
        let area = if is_on_teams || is_new_project {
            let rest = if is_new_project { MIN_EMPTY_HEIGHT } else { 0 };
            let teams = area.height.saturating_sub(rest).min(MAX_TEAMS_HEIGHT);
            let [teams, rest] = Layout::vertical([teams.into(), Constraint::Fill(1)]).areas(area);
            self.teams.draw(buf, teams, focus == Some(Focus::Teams), appearance);
            rest
        } else {
            area
        };
        if self.runs.height() == 0 {
            return self.draw_empty(buf, area, keymap, appearance);
        }

        let [list, preview] = if is_on_teams {
            [area, Rect::default()]
        } else if is_wide {
            let list = if self.focus == Focus::Inbox { 45 } else { 60 };
            Layout::horizontal([Constraint::Percentage(list), Constraint::Fill(1)]).areas(area)
        } else {
            let lines = self.runs.height().min(room.into()) as u16;
            Layout::vertical([lines.into(), Constraint::Fill(1)]).areas(area)
        };
        self.runs.draw(buf, list, self.board.scope(), is_on_runs, appearance);
        if let Some(row) = selected.filter(|_| preview.height >= MIN_PREVIEW_HEIGHT) {
            self.preview.draw(buf, preview, &row, self.focus, keymap, appearance);
        }
    }

    /// The most lines that the list may take above the preview.
    fn max_list_height(&self, height: u16) -> u16 {
        if height < MIN_LIST_HEIGHT + MIN_PREVIEW_HEIGHT {
            return height;
        }
        let share = if self.focus == Focus::Inbox { height / 4 } else { height * 5 / 8 };
        share.clamp(MIN_LIST_HEIGHT, height - MIN_PREVIEW_HEIGHT)
    }

    /// Says what keeps the board from being complete, and returns the rest of the area.
    fn draw_problems(&self, buf: &mut Buffer, area: Rect, appearance: &Appearance) -> Rect {
        let text = area.inner(Margin::new(1, 0));
        let lines = self.board.problems().iter().flat_map(|problem| {
            wrap(&appearance.span(Tone::Error, problem).into(), text.width.into())
        });
        let lines: Vec<_> = lines.take(usize::from(area.height / 4)).collect();
        put_lines(buf, text, &lines, appearance);
        let parts = [(lines.len() as u16).into(), Constraint::Fill(1)];
        Layout::vertical(parts).areas::<2>(area)[1]
    }

    /// Draws the filter if there is one, and returns the rest of the area.
    fn draw_filter(
        &mut self,
        buf: &mut Buffer,
        area: Rect,
        focused: bool,
        appearance: &Appearance,
    ) -> Rect {
        const LABEL: &str = " Filter: ";
        if !self.is_filtering() && self.runs.filter().is_empty() {
            return area;
        }
        let [line, rest] = Layout::vertical([1.into(), Constraint::Fill(1)]).areas(area);
        let parts = [(LABEL.len() as u16).into(), Constraint::Fill(1)];
        let [label, field] = Layout::horizontal(parts).areas(line);
        put(buf, label, 0, &appearance.span(Tone::Accent, LABEL).into(), appearance);
        self.filter.draw(buf, field, focused, appearance);
        rest
    }

    fn draw_empty(&self, buf: &mut Buffer, area: Rect, keymap: &Keymap, appearance: &Appearance) {
        let (message, hint) = if !self.board.is_loaded() {
            ("", "Reading the runs".to_owned())
        } else if self.board.rows().is_empty() {
            let message = match self.board.scope() {
                Scope::Project => "No runs in this project yet.",
                Scope::AllProjects => "No runs in any project yet.",
            };
            let start = keymap.label(Action::Submit);
            (message, format!("Type a task and press {start}. Several can run at once."))
        } else if self.runs.filter().is_empty() {
            let show = keymap.label(Action::ShowArchived);
            ("All runs are archived.", format!("In the list, {show} shows them."))
        } else {
            ("No run matches.", format!("{} clears the filter.", keymap.label(Action::Back)))
        };
        empty(buf, area, message, &hint, appearance);
    }
}
