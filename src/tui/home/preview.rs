//! The preview of the selected run: its ask, its result, or the transcript of the agent at work.
//!
//! The preview holds a run's screen and draws a part of it, so an ask reads and is guarded exactly
//! as it is inside the run. It follows a live run as an observer, which changes nothing in the run.

use std::sync::Arc;

use jiff::Timestamp;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Position, Rect};
use ratatui::text::Line;

use super::Focus;
use super::row::{mark, pull_request};
use crate::board::{self, ChangeStatus, Row, RunKey};
use crate::hub::{ClientRole, Update};
use crate::project;
use crate::text::count;
use crate::tui::action::Action;
use crate::tui::app::App;
use crate::tui::hints::{self, Hint, Keys};
use crate::tui::keymap::Keymap;
use crate::tui::run::{ChangesStatus, RunScreen, Session};
use crate::tui::view::{Appearance, Panel, Tone, put, wrap};

/// The notes above a preview take at most one row in this many.
const ROWS_PER_NOTE_ROW: usize = 3;

/// The state of the pane that previews the selected run.
#[derive(Default)]
pub struct Preview {
    loaded: Option<Loaded>,
    is_loading: bool,
    area: Rect,
}

struct Loaded {
    /// The run's row, as it was when the screen was last known to be up to date.
    row: Arc<Row>,
    /// The run's screen, or why the run can't be read.
    screen: Result<RunScreen, String>,
}

impl Preview {
    /// The screen of this run, if it is the one that has been read.
    pub fn screen(&self, key: &RunKey) -> Option<&RunScreen> {
        self.loaded.as_ref().filter(|loaded| loaded.row.key == *key)?.screen.as_ref().ok()
    }

    pub fn screen_mut(&mut self, key: &RunKey) -> Option<&mut RunScreen> {
        self.loaded.as_mut().filter(|loaded| loaded.row.key == *key)?.screen.as_mut().ok()
    }

    fn any_screen(&mut self) -> Option<&mut RunScreen> {
        self.loaded.as_mut()?.screen.as_mut().ok()
    }

    /// Forgets the run, and leaves its hub.
    pub fn clear(&mut self) {
        self.loaded = None;
    }

    /// Whether the run of this row has to be read, or read again.
    fn needs_loading(&mut self, row: &Arc<Row>) -> bool {
        let Some(loaded) = self.loaded.as_mut().filter(|loaded| loaded.row.key == row.key) else {
            return true;
        };
        let session = loaded.screen.as_ref().ok().map(|screen| &screen.session);
        if session.is_some_and(Session::is_live) || Arc::ptr_eq(&loaded.row, row) {
            return false;
        }
        loaded.row = row.clone();
        session.is_none_or(Session::is_outdated)
    }

    /// Waits for updates from the previewed run's hub, and applies them. It is safe to cancel.
    pub async fn changed(&mut self) {
        let Some(screen) = self.any_screen().filter(|screen| screen.session.is_live()) else {
            return std::future::pending().await;
        };
        let mut next = screen.session.next_update().await;
        let mut is_connected = next.is_some();
        while let Some(update) = next {
            match update {
                Update::Activity(entry) => screen.on_activity(entry),
                Update::Record(record) => screen.on_event(&record.event),
                Update::Skipped => screen.reload_transcripts(),
                Update::Broken(_) => is_connected = false,
                Update::Accepted | Update::Refused(_) | Update::Link(_) => {}
            }
            next = screen.session.client().and_then(|client| client.try_next());
        }
        // A hub lives as long as it has a client, and a stopped run needs none.
        if !is_connected || screen.session.run().is_stopped() {
            screen.session.detach();
        }
    }

    /// Updates the preview before a frame. Its ask takes keys only while it is `selected` and not
    /// `covered`.
    pub fn prepare(&mut self, selected: Option<&Row>, covered: bool) {
        self.area = Rect::default();
        let Some(Loaded { row, screen: Ok(screen) }) = &mut self.loaded else { return };
        let selected = selected.filter(|selected| selected.key == row.key);
        screen.prepare(covered || selected.is_none());
        screen.follow();
        screen.changes_status = match selected.map(|row| (row.changes, row.diff)) {
            Some((ChangeStatus::Unapplied, Some(diff))) => ChangesStatus::Unapplied(diff.files),
            Some((ChangeStatus::Applied, _)) => ChangesStatus::Applied,
            Some((
                ChangeStatus::Unapplied
                | ChangeStatus::NoChanges
                | ChangeStatus::Committed
                | ChangeStatus::Discarded,
                _,
            ))
            | None => ChangesStatus::Unknown,
        };
    }

    pub fn contains(&self, position: Position) -> bool {
        self.area.contains(position)
    }

    /// Draws the preview of `row`.
    pub(super) fn draw(
        &mut self,
        buf: &mut Buffer,
        area: Rect,
        row: &Row,
        focus: Focus,
        keymap: &Keymap,
        appearance: &Appearance,
    ) {
        self.area = area;
        let title = Line::from(vec![
            mark(row, Timestamp::now(), appearance),
            appearance.span(Tone::Strong, format!(" {}", row.title)),
        ]);
        let steps = self.screen(&row.key).map(|screen| screen.session.run().live_steps().count());
        // The id comes first, because a long title cuts the end of this text off.
        let facts = [row.key.run.to_string(), row.team.clone()].into_iter();
        let facts: Vec<_> = facts.chain(steps.map(|steps| count(steps, "step"))).collect();
        let facts = facts.join(&format!(" {} ", appearance.glyphs.dot));
        let note = match focus {
            Focus::Task if !row.asks.is_empty() => {
                let hint = Hint::new(keymap, Action::Back, "to answer from the list");
                hints::line(&[hint], usize::MAX, Keys::Accepted, appearance)
            }
            Focus::Task | Focus::Teams | Focus::Runs | Focus::Filter | Focus::Inbox => {
                Line::default()
            }
        };
        let inner = Panel::new(title).right(facts).bottom(note).draw(buf, area, appearance);

        let text = inner.inner(Margin::new(1, 0));
        let wrapped = |lines: Vec<Line>| -> Vec<_> {
            lines.iter().flat_map(|line| wrap(line, text.width.into())).collect()
        };
        let mut notes = wrapped(notes(row, appearance));
        notes.truncate(usize::from(inner.height).div_ceil(ROWS_PER_NOTE_ROW));
        let parts = [(notes.len() as u16).into(), Constraint::Fill(1)];
        let [_, body] = Layout::vertical(parts).areas(inner);
        let lines = match self.loaded.as_mut().filter(|loaded| loaded.row.key == row.key) {
            Some(Loaded { screen: Ok(screen), .. }) => {
                screen.draw_preview(buf, body, focus == Focus::Inbox, keymap, appearance);
                Vec::new()
            }
            Some(Loaded { screen: Err(cause), .. }) => {
                cause.lines().map(|line| appearance.span(Tone::Error, line).into()).collect()
            }
            None => {
                row.preview.iter().map(|line| appearance.span(Tone::Text, line).into()).collect()
            }
        };
        for (index, line) in notes.iter().chain(&wrapped(lines)).enumerate() {
            put(buf, text, index, line, appearance);
        }
    }
}

/// What the operator should know before acting on a run: its overlaps, and its pull request.
fn notes(row: &Row, appearance: &Appearance) -> Vec<Line<'static>> {
    let overlaps = row.overlaps.iter().map(|overlap| {
        let text = format!(
            "{} Changes the same lines as \"{}\" in {}",
            appearance.glyphs.blocked,
            overlap.title,
            overlap.files.join(", ")
        );
        Line::from(appearance.span(Tone::Error, text))
    });
    let request = row.pull_request.iter().map(|request| {
        let mut line = pull_request(request, true, appearance);
        line.push_span("  ");
        line.push_span(
            appearance.span(Tone::Link, request.url.as_ref().unwrap_or(&request.branch)),
        );
        line
    });
    overlaps.chain(request).collect()
}

impl App {
    /// Reads the selected run in the background, unless its preview is up to date. One run is read
    /// at a time, so moving through the list skips the runs in between.
    pub fn load_run_preview(&mut self) {
        let is_board_visible = self.page.visible_run().is_none();
        let project = self.home_project().clone();
        let home = &mut self.page.home;
        let Some(row) = home.runs.selected().filter(|_| is_board_visible).cloned() else {
            return home.preview.clear();
        };
        if home.preview.is_loading || !home.preview.needs_loading(&row) {
            return;
        }
        home.preview.is_loading = true;
        let wanted = row.clone();
        let read = move || -> project::Result<_> {
            let project = board::open_project(&project, &wanted)?;
            let mut session = Session::stored(&project, wanted.key.run.clone())?;
            // If the hub can't be reached, the stored run is previewed. Opening the run says why.
            let _ = session.connect(&project, ClientRole::Observer);
            if session.run().is_stopped() {
                session.detach();
            }
            Ok((project, session))
        };
        self.spawn(read, move |app, read| {
            let screen = read.map(|(project, session)| RunScreen::new(session, &project));
            let preview = &mut app.page.home.preview;
            preview.is_loading = false;
            preview.loaded =
                Some(Loaded { row, screen: screen.map_err(|cause| cause.to_string()) });
        });
    }
}
