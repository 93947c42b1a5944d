//! The part of a run's screen that the board shows for the selected run.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::{Mode, RunScreen};
use crate::tui::keymap::Keymap;
use crate::tui::view::{Appearance, Document};

impl RunScreen {
    /// Draws, without a frame, the current ask, or else the result, or else the transcript of the
    /// step that matters most.
    pub fn draw_preview(
        &mut self,
        buf: &mut Buffer,
        area: Rect,
        in_inbox: bool,
        keymap: &Keymap,
        appearance: &Appearance,
    ) {
        self.agents.begin_frame();
        if self.current_ask().is_some() {
            self.inbox.draw_preview(buf, area, in_inbox, &self.session, keymap, appearance);
        } else if let Some(result) = &mut self.result {
            result.draw(buf, area, appearance);
        } else if let Some(step) = self.steps.selected().and_then(|id| self.session.run().step(id))
        {
            self.agents.draw_transcript(buf, area, &self.session, step, appearance);
        }
    }

    /// The document that [`Self::draw_preview`] draws.
    pub fn preview_document(&mut self) -> Option<&mut Document> {
        if self.current_ask().is_some() {
            return Some(&mut self.inbox.details);
        }
        match &mut self.result {
            Some(result) => Some(result),
            None => {
                let step = self.session.run().step(self.steps.selected()?)?;
                Some(self.agents.document(&self.session, step))
            }
        }
    }

    /// Selects the next or the previous ask, and returns `false` if the run has none there.
    pub fn move_to_adjacent_ask(&mut self, by: isize) -> bool {
        let run = self.session.run();
        let to = self.inbox.position(run).checked_add_signed(by);
        let exists = to.is_some_and(|to| to < run.asks.open().len());
        if exists {
            self.inbox.move_by(run, by);
        }
        exists
    }

    /// Whether a command has opened something that only the run's own screen can show.
    pub fn needs_whole_screen(&self) -> bool {
        !matches!(self.mode, Mode::Overview) || self.message_box.is_focused()
    }
}
