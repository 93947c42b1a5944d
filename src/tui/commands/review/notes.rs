//! Writes and edits comments, accepts and dismisses findings, and marks files as viewed.

use crate::project::review::{Comment, Location, Notes, NotesFile, PlacedFinding};
use crate::tui::app::App;
use crate::tui::dialog::{Confirm, Prompt};
use crate::tui::review::Note;

impl App {
    /// Changes the stored notes of the open review.
    pub(super) fn update_notes(&mut self, change: impl FnOnce(&mut Notes)) {
        if let Some(notes_file) = self.open_review().map(|review| review.notes_file.clone()) {
            self.update_notes_in(&notes_file, change);
        }
    }

    /// Changes the run's stored notes, and shows them if its diff is open. If they can't be stored,
    /// the text that was just typed is kept as a draft.
    pub(super) fn update_notes_in(&mut self, file: &NotesFile, change: impl FnOnce(&mut Notes)) {
        match file.update(change) {
            Ok(notes) => {
                if let Some(review) = self.open_review() {
                    review.set_notes(notes);
                }
                self.load_hunks();
            }
            Err(cause) => {
                self.dialogs.save_submitted_as_draft();
                self.toast.error(format!("The review's notes can't be saved: {cause}"));
            }
        }
    }

    /// Edits the comment under the cursor, or else asks for a new one on the selected lines. On a
    /// finding, it asks for a comment that replaces the finding.
    pub fn comment(&mut self) {
        let Some(review) = self.open_review() else { return };
        let file = review.notes_file.clone();
        let prompt = match (review.selected_note().cloned(), review.selected_place()) {
            (Some(Note::Comment(comment)), _) => {
                let Comment { location, quote, text, .. } = comment.clone();
                let title = format!("Edit the comment on {}", describe(&location));
                let save = move |app: &mut Self, text| {
                    app.update_notes_in(&file, |notes| notes.edit_comment(comment, text));
                };
                Prompt::multiline(title, "save", save).text(&text).note(quote.unwrap_or_default())
            }
            (Some(Note::Finding(finding)), _) => {
                let title = format!("Accept the finding on {}", describe(&finding.location));
                let initial = finding.text.clone();
                let accept = move |app: &mut Self, text| {
                    let reworded = PlacedFinding { text, ..finding };
                    app.update_notes_in(&file, |notes| notes.accept_finding(&reworded));
                };
                Prompt::multiline(title, "accept", accept).text(&initial)
            }
            (None, Some((location, quote))) => {
                let title = format!("Comment on {}", describe(&location));
                let note = quote.clone().unwrap_or_default();
                let add = move |app: &mut Self, text| {
                    if let Some(review) = app.open_review() {
                        review.diff.hunks.clear_range();
                    }
                    app.update_notes_in(&file, |notes| notes.add_comment(location, quote, text));
                };
                Prompt::multiline(title, "add", add).note(note)
            }
            (None, None) => return self.toast.info("The file is still being read."),
        };
        self.dialogs.open(prompt);
    }

    fn selected_note(&mut self) -> Option<Note> {
        self.open_review()?.selected_note().cloned()
    }

    pub fn delete_comment(&mut self) {
        let Some(Note::Comment(Comment { id, text, .. })) = self.selected_note() else { return };
        self.dialogs.open(Confirm::new("Delete the comment?", &text, "delete", move |app| {
            app.update_notes(|notes| notes.remove_comments(&[id]));
        }));
    }

    pub fn accept_finding(&mut self) {
        if let Some(Note::Finding(finding)) = self.selected_note() {
            self.update_notes(|notes| notes.accept_finding(&finding));
        }
    }

    pub fn dismiss_finding(&mut self) {
        if let Some(Note::Finding(finding)) = self.selected_note() {
            self.update_notes(|notes| notes.dismiss_finding(&finding));
        }
    }

    /// Marks the selected file as viewed and goes on to one that isn't, or else removes its mark.
    pub fn toggle_viewed(&mut self) {
        let Some(file) = self.open_review().and_then(|review| review.selected_file().cloned())
        else {
            return;
        };
        self.update_notes(|notes| notes.toggle_viewed(&file));
        if let Some(review) = self.open_review().filter(|review| review.notes().is_viewed(&file)) {
            review.diff.next_unviewed_file();
            self.load_hunks();
        }
    }
}

fn describe(Location { path, extent, .. }: &Location) -> String {
    if path.is_whole_project() {
        "the whole change".to_owned()
    } else {
        extent.describe_in(&path.shown)
    }
}
