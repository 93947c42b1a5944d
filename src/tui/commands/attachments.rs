//! Attaches files to the task or the message that is being written, and removes them.

use futures::FutureExt as _;

use crate::tui::app::App;
use crate::tui::dialog::{Item, Picker};
use crate::turn::Content;

impl App {
    /// Attaches the files that the text now mentions, and starts to read every new attachment. Call
    /// it after any change to the composer.
    pub fn refresh_attachments(&mut self) {
        let composer = self.page.composer_mut();
        composer.update_mentions(&self.project);
        for reading in composer.attachments.take_unstarted() {
            self.jobs.start(reading, |app, attachment| {
                if let Err(cause) = attachment {
                    app.page.composer_mut().attachments.forget_failed_pastes();
                    app.toast.error(cause);
                }
            });
        }
    }

    pub fn paste_image(&mut self) {
        self.page.composer_mut().attachments.add_clipboard_image();
        self.refresh_attachments();
    }

    /// Removes the only attachment, or asks which of several to remove.
    pub fn remove_attachment(&mut self) {
        let attachments = &mut self.page.composer_mut().attachments;
        let names = attachments.names();
        if names.len() == 1 {
            return attachments.remove(0);
        }
        let items = names.into_iter().enumerate().map(|(index, name)| {
            Item::new(name, "", move |app| app.page.composer_mut().attachments.remove(index))
        });
        self.dialogs.open(Picker::new("Remove an attachment", items));
    }

    pub fn edit_composer_text(&mut self) {
        self.edit_text(&self.page.composer().text(), |app, text| {
            app.page.composer_mut().set_text(&text);
            app.refresh_attachments();
        });
    }

    /// Joins the composer's text and attachments, and passes the result to `then`. If an attachment
    /// can't be sent, this says why instead. The composer keeps its content either way.
    pub fn compose(&mut self, then: impl FnOnce(&mut Self, Content) + 'static) {
        let finish = |app: &mut Self, content: Result<Content, String>| match content {
            Ok(content) => then(app, content),
            Err(cause) => app.toast.error(format!("Not sent: {cause}")),
        };
        let composer = self.page.composer();
        let mut composing = composer.attachments.compose(composer.text());
        match (&mut composing).now_or_never() {
            Some(content) => finish(self, content),
            None => self.jobs.start_blocking("Reading the attachments", None, composing, finish),
        }
    }
}
