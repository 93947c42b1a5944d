//! Opens a text or a file in the operator's own editor.

use std::ffi::OsString;
use std::io::{self, Write as _};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use crate::text::decode;
use crate::tui::app::App;

impl App {
    /// Opens `text` in the editor and passes the result to `then`. If the editor fails, `then` gets
    /// the original text.
    pub fn edit_text(&mut self, text: &str, then: impl FnOnce(&mut Self, String) + 'static) {
        let before = text.to_owned();
        let draft = format!("{text}\n");
        let edit = move || {
            let mut file =
                tempfile::Builder::new().prefix("harness-tui-").suffix(".md").tempfile()?;
            file.write_all(draft.as_bytes())?;
            run_editor(file.path())?;
            // The file is reopened by path, because many editors save to a new file and rename it.
            Ok(decode(&std::fs::read(file.path())?).trim_end().to_owned())
        };
        self.lend_terminal(edit, |app, edited: io::Result<_>| {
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

/// The shell command that starts the operator's editor: `$VISUAL`, or else `$EDITOR`.
pub(super) fn chosen_editor() -> String {
    let mut named = ["VISUAL", "EDITOR"].into_iter().filter_map(|name| std::env::var(name).ok());
    named.find(|editor| !editor.trim().is_empty()).unwrap_or_else(|| "vi".to_owned())
}

/// The program and arguments that start `editor` with `arguments`. As in git, a shell interprets
/// `editor`, because it may contain options. The shell never interprets the arguments.
///
/// The editor is looked up on our own `PATH`, because a worktree's has programs that agents chose.
pub(super) fn editor_command(
    editor: &str,
    arguments: impl IntoIterator<Item = OsString>,
) -> Vec<OsString> {
    let path = std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
    let script = format!("PATH=$1; shift; {editor} \"$@\"");
    let shell = ["/bin/sh".into(), "-c".into(), script.into(), "sh".into(), path];
    shell.into_iter().chain(arguments).collect()
}

fn run_editor(path: &Path) -> io::Result<()> {
    let editor = chosen_editor();
    let words = editor_command(&editor, [path.into()]);
    let status = Command::new(&words[0]).args(&words[1..]).status()?;
    if status.success() { Ok(()) } else { Err(io::Error::other(editor_failure(&editor, status))) }
}

pub(super) fn editor_failure(editor: &str, status: ExitStatus) -> String {
    format!("The editor `{editor}` failed ({status}); check $VISUAL and $EDITOR.")
}
