//! Draws the review screen: the diff, in a frame that sums up the state of the review.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::Review;
use crate::project::review::DiffTarget;
use crate::text::count;
use crate::tui::view::{Appearance, Panel, Tone, empty};

impl Review {
    pub fn draw(&mut self, buf: &mut Buffer, area: Rect, appearance: &Appearance) {
        let diff = &self.overview.diff;
        let mut panel = Panel::new(self.title()).right(self.progress(appearance)).focused(true);
        if let Some(warning) = &diff.warning {
            panel = panel.bottom(appearance.span(Tone::Warning, warning));
        } else if diff.has_work_in_progress() {
            panel = panel.bottom("includes the edits of running steps");
        }
        let inner = panel.draw(buf, area, appearance);
        if matches!(self.overview.target, DiffTarget::Since(_)) && self.overview.files.is_empty() {
            empty(buf, inner, "Nothing has changed since your last look", "", appearance);
        } else {
            self.diff.draw(buf, inner, appearance);
        }
    }

    fn title(&self) -> String {
        match &self.overview.target {
            DiffTarget::Run => "Changes of the whole run".to_owned(),
            DiffTarget::Since(_) => "Changes since your last look".to_owned(),
            DiffTarget::Contestant(letter, _) => format!("Changes of contestant {letter}"),
            DiffTarget::Step(step) => format!("Changes of step {}, {}", step.id, step.name()),
        }
    }

    /// Counts the comments to send, the open findings and the viewed files, where there are any.
    fn progress(&self, appearance: &Appearance) -> String {
        let files = &self.overview.files;
        let comments = self.notes.comments.len();
        let findings =
            self.overview.findings.iter().filter(|finding| self.notes.is_open(finding)).count();
        let viewed = files.iter().filter(|file| self.notes.is_viewed(file)).count();
        let parts = [
            (comments > 0).then(|| format!("{} to send", count(comments, "comment"))),
            (findings > 0).then(|| count(findings, "finding")),
            (viewed > 0).then(|| format!("{viewed} of {} viewed", files.len())),
        ];
        let parts: Vec<_> = parts.into_iter().flatten().collect();
        parts.join(&format!(" {} ", appearance.glyphs.dot))
    }
}
