//! The open dialogs, and the text that the operator has typed into prompts but not sent.

use std::collections::HashMap;

use super::Dialog;

/// The unsent text of a prompt.
#[derive(Clone)]
pub struct Draft {
    /// The prompt's title. A prompt with the same title opens with this text.
    pub(super) title: String,
    pub(super) text: String,
}

/// The stack of open dialogs. Only the top one is drawn, and it receives all keys.
#[derive(Default)]
pub struct Dialogs {
    stack: Vec<Dialog>,
    /// The text of each prompt that was closed or refused, by the prompt's title.
    drafts: HashMap<String, String>,
    /// The last prompt that was submitted, kept in case the hub refuses its command.
    submitted: Option<Draft>,
}

impl Dialogs {
    /// Opens a dialog on top of the others. A prompt gets its draft back, if it has one.
    pub fn open(&mut self, dialog: impl Into<Dialog>) {
        let mut dialog = dialog.into();
        if let Dialog::Prompt(prompt) = &mut dialog
            && let Some(draft) = self.drafts.remove(&prompt.title)
        {
            prompt.restore(&draft);
        }
        self.stack.push(dialog);
    }

    /// Removes and returns the top dialog.
    pub fn pop(&mut self) -> Option<Dialog> {
        self.stack.pop()
    }

    /// Returns a dialog that [`Dialogs::pop`] removed to the top, unchanged.
    pub(super) fn put_back(&mut self, dialog: impl Into<Dialog>) {
        self.stack.push(dialog.into());
    }

    pub fn is_empty(&self) -> bool {
        self.stack.is_empty()
    }

    pub fn top(&self) -> Option<&Dialog> {
        self.stack.last()
    }

    pub fn top_mut(&mut self) -> Option<&mut Dialog> {
        self.stack.last_mut()
    }

    pub(super) fn save_draft(&mut self, draft: Option<Draft>) {
        self.drafts.extend(draft.map(|draft| (draft.title, draft.text)));
    }

    pub fn discard_all_drafts(&mut self) {
        self.drafts.clear();
    }

    pub(super) fn record_submitted(&mut self, draft: Option<Draft>) {
        self.submitted = draft;
    }

    /// Saves the text of the last submitted prompt as a draft, and returns that draft.
    pub fn save_submitted_as_draft(&mut self) -> Option<Draft> {
        let draft = self.submitted.take();
        self.save_draft(draft.clone());
        draft
    }

    pub fn forget_submitted(&mut self) {
        self.submitted = None;
    }
}
