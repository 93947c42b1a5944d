//! Keyboard and mouse navigation in a run's screen. Nothing here sends a command to the hub.

use ratatui::layout::Position;

use super::{Focus, Mode, RunScreen};
use crate::engine::StepId;
use crate::tui::action::Action;
use crate::tui::list::List;

impl RunScreen {
    /// Handles a navigation action, and returns whether `action` was one.
    pub fn navigate(&mut self, action: Action) -> bool {
        if let Mode::Review(review) = &mut self.mode
            && review.navigate(action)
        {
            return true;
        }
        let run = self.session.run();
        match (&mut self.mode, action) {
            (_, Action::Back) => return self.back(),
            (Mode::Inbox, Action::Inbox) => self.mode = Mode::Overview,
            (_, Action::Inbox) => self.mode = Mode::Inbox,
            (Mode::Inbox, Action::Down | Action::NextPane) => self.inbox.move_by(run, 1),
            (Mode::Inbox, Action::Up | Action::PreviousPane) => self.inbox.move_by(run, -1),
            (Mode::Race(_), Action::Contestants) => self.mode = Mode::Overview,
            (_, Action::Contestants) => {
                self.show_race(self.steps.selected().filter(|_| !self.following))
            }
            (Mode::Race(view), Action::NextContestant) => view.move_by(1),
            (Mode::Race(view), Action::PreviousContestant) => view.move_by(-1),
            (Mode::Overview, _) => return self.navigate_panes(action),
            _ => return false,
        }
        true
    }

    fn navigate_panes(&mut self, action: Action) -> bool {
        match (action, self.focus) {
            (Action::NextPane, Focus::Steps)
            | (Action::PreviousPane, Focus::Files)
            | (Action::Open, Focus::Steps) => self.focus_on(Focus::Agent),
            (Action::NextPane, Focus::Agent) | (Action::PreviousPane, Focus::Steps) => {
                self.focus_on(Focus::Files);
            }
            (Action::NextPane | Action::PreviousPane, _) | (Action::ShowFiles, Focus::Files) => {
                self.focus_on(Focus::Steps);
            }
            (Action::ShowFiles, _) => self.focus_on(Focus::Files),
            (Action::Zoom, _) | (Action::Open, Focus::Files) => self.zoomed = !self.zoomed,
            (Action::Timeline, _) => self.timeline = !self.timeline,
            (Action::Down | Action::Up, Focus::Files) => self.files.on_action(action),
            (_, Focus::Steps) => {
                let Some(rows) = List::rows_for_action(action, self.steps.page()) else {
                    return false;
                };
                self.steps.move_by(self.session.run(), rows);
                self.following = false;
                self.followed_thread = None;
            }
            _ => return false,
        }
        true
    }

    fn focus_on(&mut self, focus: Focus) {
        self.focus = focus;
        if focus == Focus::Agent {
            self.stop_following_steps();
        }
    }

    /// Stops the selection from following the run, so that the text being read is not replaced by
    /// another step's.
    pub fn stop_following_steps(&mut self) {
        self.following = self.shows_result();
    }

    /// Goes back one level, such as by clearing a search or leaving a zoomed pane. Returns `false`
    /// if there is none left.
    fn back(&mut self) -> bool {
        let is_review = matches!(self.mode, Mode::Review(_));
        if let Some(document) = self.document() {
            if !document.query().is_empty() {
                document.search("");
                return true;
            } else if !is_review && document.clear_cursor() {
                return true;
            }
        }
        if let Mode::Review(review) = &self.mode
            && let Some(contestant) = review.contestant()
        {
            self.mode = Mode::Overview;
            self.show_race(Some(contestant));
        } else if !matches!(self.mode, Mode::Overview) {
            self.mode = Mode::Overview;
        } else if self.zoomed {
            self.zoomed = false;
        } else if self.focus != Focus::Steps {
            self.focus = Focus::Steps;
        } else {
            let was_on_thread = self.followed_thread.take().is_some();
            return !std::mem::replace(&mut self.following, true) || was_on_thread;
        }
        true
    }

    pub(super) fn can_go_back(&self) -> bool {
        !matches!(self.mode, Mode::Overview)
            || self.zoomed
            || self.focus != Focus::Steps
            || !self.following
            || self.followed_thread.is_some()
            || self.message_box.is_focused()
    }

    fn select(&mut self, step: StepId) {
        self.steps.select(step);
        self.following = false;
        self.followed_thread = None;
    }

    fn pane_at(&self, at: Position) -> Option<(Focus, Option<StepId>)> {
        self.pane_areas
            .iter()
            .find(|(area, ..)| area.contains(at))
            .map(|&(_, pane, step)| (pane, step))
    }

    pub fn click(&mut self, at: Position) {
        self.message_box.leave();
        let pane = self.pane_at(at);
        match (&mut self.mode, pane) {
            (Mode::Review(review), _) => review.diff.click(at),
            (Mode::Inbox, _) => self.inbox.click(self.session.run(), at),
            (Mode::Take(step), _) => self.agents.document(&self.session, step).click(at),
            (Mode::Race(view), _) => view.select_at(at),
            (Mode::Overview, None) => {}
            (Mode::Overview, Some((pane, step))) => {
                let was_there =
                    self.focus == pane && step.is_none_or(|_| step == self.steps.selected());
                let hit = || self.steps.hit(at).or_else(|| self.graph.hit(at));
                if let Some(step) = if pane == Focus::Steps { hit() } else { step } {
                    self.select(step);
                }
                self.focus_on(pane);
                match pane {
                    Focus::Files => self.files.click(at),
                    Focus::Agent if was_there => {
                        if let Some(document) = self.document() {
                            document.click(at);
                        }
                    }
                    Focus::Agent | Focus::Steps => {}
                }
            }
        }
    }

    pub fn wheel(&mut self, at: Position, rows: isize) {
        if let Mode::Race(view) = &mut self.mode {
            view.select_at(at);
        }
        match (&self.mode, self.pane_at(at)) {
            (Mode::Overview, Some((Focus::Steps, _))) => self.steps.scroll(rows),
            (Mode::Overview, Some((Focus::Files, _))) => self.files.wheel(at, rows),
            (Mode::Overview, Some((Focus::Agent, Some(step)))) => {
                self.agents.document(&self.session, &self.session.run()[step]).scroll(rows);
            }
            (Mode::Overview, _) => {
                if let Some(result) = &mut self.result {
                    result.scroll(rows);
                }
            }
            (Mode::Inbox | Mode::Review(_) | Mode::Race(_) | Mode::Take(_), _) => {
                if let Some(document) = self.document() {
                    document.scroll(rows);
                }
            }
        }
    }
}
