//! The commands on a run's changes.
//!
//! | Part | Its job |
//! |---|---|
//! | `loading` | Opens the diff, and keeps it up to date |
//! | `notes` | Comments, findings and viewed files |
//! | `sending` | Sends the comments to agents |
//! | `edits` | Drops changes from the result, and edits it in `$EDITOR` |
//! | `result` | Previews, tries and applies the result |

mod edits;
mod loading;
mod notes;
mod result;
mod sending;

use std::sync::Arc;

use crate::project::review::NotesFile;
use crate::tui::app::App;
use crate::tui::review::Review;
use crate::tui::run::Mode;

impl App {
    fn open_review(&mut self) -> Option<&mut Review> {
        match &mut self.page.run_screen.as_mut()?.mode {
            Mode::Review(review) => Some(review),
            Mode::Overview | Mode::Inbox | Mode::Take(_) | Mode::Race(_) => None,
        }
    }

    /// The open review, if it is still the one that `notes_file` was taken from.
    fn same_review(&mut self, notes_file: &Arc<NotesFile>) -> Option<&mut Review> {
        self.open_review().filter(|review| Arc::ptr_eq(&review.notes_file, notes_file))
    }
}
