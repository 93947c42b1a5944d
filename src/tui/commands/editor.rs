//! Opens a text or a file in the operator's own editor.

use std::path::{Path, PathBuf};

use crate::editor::{self, run_editor};
use crate::tui::app::App;

impl App {
    /// Opens `text` in the editor and passes the result to `then`. If the editor fails, `then` gets
    /// the original text.
    pub fn edit_text(&mut self, text: &str, then: impl FnOnce(&mut Self, String) + 'static) {
        let before = text.to_owned();
        let draft = before.clone();
        let edit = move || editor::edit_text(&draft);
        self.lend_terminal(edit, |app, edited| {
            let text = edited.map_err(|cause| app.toast.error(cause)).unwrap_or(before);
            then(app, text);
        });
    }

    pub fn edit_files(&mut self, files: Vec<PathBuf>) {
        let edit = move || files.iter().try_for_each(|file| run_editor(file));
        self.lend_terminal(edit, |app, edited| {
            if let Err(cause) = edited {
                app.toast.error(cause);
            }
        });
    }

    pub fn edit_shown_file(&mut self) {
        let Some(run_screen) = &self.page.run_screen else { return };
        let Some(path) = run_screen.files.selected_shared_file().map(Path::to_owned) else {
            return;
        };
        let edit = move || run_editor(&path).map(|()| path);
        self.lend_terminal(edit, |app, edited| match (edited, &mut app.page.run_screen) {
            (Ok(path), Some(run_screen)) => run_screen.files.record_author(&path, "you"),
            (Ok(_), None) => {}
            (Err(cause), _) => app.toast.error(cause),
        });
    }
}
