//! Moves the review's cursor, and tells what it is on and what can be done there.

use super::{Note, Review};
use crate::engine::{Run, StepId, WorkspaceMode};
use crate::project::review::DiffTarget;
use crate::project::review::{Extent, Location, ReviewFile};
use crate::tui::action::Action;
use crate::tui::view::{DiffLine, LineKind};
use crate::workspace::LineRange;

impl Review {
    /// Handles an action that only moves or selects, and returns whether `action` was one.
    pub fn navigate(&mut self, action: Action) -> bool {
        let diff = &mut self.diff;
        match action {
            Action::NextFile => diff.move_file(1),
            Action::PreviousFile => diff.move_file(-1),
            Action::NextHunk => diff.move_hunk(1),
            Action::PreviousHunk => diff.move_hunk(-1),
            Action::NextNote => diff.next_annotation(),
            Action::Down => diff.hunks.move_by(1),
            Action::Up => diff.hunks.move_by(-1),
            Action::PageDown => diff.hunks.page(1),
            Action::PageUp => diff.hunks.page(-1),
            Action::Top => diff.hunks.move_by(isize::MIN),
            Action::Bottom => diff.hunks.move_by(isize::MAX),
            Action::SelectLines => diff.hunks.toggle_range(),
            other => return other == Action::Back && diff.hunks.clear_range(),
        }
        true
    }

    /// The first step of the contestant whose changes these are, if they are a contestant's.
    pub fn contestant(&self) -> Option<StepId> {
        if let DiffTarget::Contestant(_, first) = self.overview.target { Some(first) } else { None }
    }

    /// The comment or finding that the cursor is on.
    pub fn selected_note(&self) -> Option<&Note> {
        self.shown.as_ref()?.notes.get(self.diff.hunks.selected_annotation()?)
    }

    /// The selected file, in the version that is on the screen if its text has been read.
    pub fn selected_file(&self) -> Option<&ReviewFile> {
        self.shown_file().map(|shown| &shown.file).or(self.diff.selected_file())
    }

    /// The place that a new comment would be about, and the selected lines as they are in the diff.
    /// In a file with no lines to show, the place is the whole file.
    pub fn selected_place(&self) -> Option<(Location, Option<String>)> {
        let shown = self.shown_file()?;
        let diff = &shown.overview.diff;
        let lines = self.diff.hunks.selected_lines();
        let kept = lines.iter().filter(|line| line.kind != LineKind::Removed);
        let (extent, commit) = if let Some(range) = span(kept.map(|line| line.new)) {
            (Extent::Lines(range), &diff.to)
        } else if let Some(range) = span(lines.iter().map(|line| line.old)) {
            (Extent::RemovedLines(range), &diff.from)
        } else {
            (Extent::WholeFile, &diff.to)
        };
        let quoted = |line: &&DiffLine| format!("{}\n", line.text);
        let quote = (!lines.is_empty()).then(|| lines.iter().map(quoted).collect());
        Some((Location { path: shown.file.path.clone(), commit: commit.clone(), extent }, quote))
    }

    /// Why one of the diff's own actions is unavailable, or `None` if it is available.
    pub fn unavailable_reason(&self, action: Action, run: &Run) -> Option<&'static str> {
        use Action::*;
        let file = self.selected_file();
        let note = self.selected_note();
        let has_worktrees = matches!(run.workspace, WorkspaceMode::Worktrees { .. });
        let rules: [(&[Action], bool, &'static str); 10] = [
            (
                &[Comment, SelectLines, DropHunk, DropFile, EditLine],
                self.overview.target.is_part_of_result(run),
                "These changes aren't the run's result. Pick this contestant first.",
            ),
            (
                &[Comment, SelectLines, ToggleViewed, DropHunk, DropFile, EditLine],
                file.is_some(),
                "There is no file here.",
            ),
            (&[SendComments], !self.notes.comments.is_empty(), "There are no comments to send."),
            (
                &[AcceptFinding, DismissFinding],
                matches!(note, Some(Note::Finding(_))),
                "The cursor isn't on a finding.",
            ),
            (
                &[DeleteComment],
                matches!(note, Some(Note::Comment(_))),
                "The cursor isn't on a comment.",
            ),
            (&[NextNote], self.diff.has_annotations(), "There are no comments or findings here."),
            (
                &[SinceLastLook],
                self.last_look.is_some(),
                "Only the diff of the whole run keeps track of your last look.",
            ),
            (
                &[DropHunk, DropFile, EditLine],
                has_worktrees,
                "This run has no worktrees: whatever it changed is in your files already.",
            ),
            (
                &[DropHunk, DropFile],
                file.is_some_and(|file| file.change.is_some()),
                "This file has no change to drop.",
            ),
            (&[EditLine], run.running.is_empty(), "Wait until no step is running."),
        ];
        let mut unmet = rules.into_iter().filter(|(_, is_met, _)| !is_met);
        unmet.find(|(actions, ..)| actions.contains(&action)).map(|(.., reason)| reason)
    }
}

/// The range from the first of some line numbers to the last, unless there are none.
fn span(mut numbers: impl Iterator<Item = usize>) -> Option<LineRange> {
    let first = numbers.next()?;
    Some(LineRange { first, last: numbers.last().unwrap_or(first) })
}
