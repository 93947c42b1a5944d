//! Scrolls, searches and copies the document that has the focus.

use std::io::Write as _;
use std::process::{Command, Stdio};

use crate::text::count;
use crate::tui::action::Action;
use crate::tui::app::App;
use crate::tui::dialog::Prompt;
use crate::tui::view::Document;

/// Clipboard commands, each with the environment variable that shows that its display server is
/// present.
const CLIPBOARD_TOOLS: [(&str, &[&str]); 3] = [
    ("WAYLAND_DISPLAY", &["wl-copy"]),
    ("DISPLAY", &["xclip", "-selection", "clipboard"]),
    ("__CF_USER_TEXT_ENCODING", &["pbcopy"]),
];

impl App {
    fn document(&mut self) -> Option<&mut Document> {
        match self.dialogs.top_mut() {
            Some(dialog) => dialog.document(),
            None => self.page.run_screen.as_mut()?.document(),
        }
    }

    pub fn act_on_document(&mut self, action: Action) {
        let Some(document) = self.document() else { return };
        match action {
            Action::Down => document.scroll(1),
            Action::Up => document.scroll(-1),
            Action::PageDown => document.page(1),
            Action::PageUp => document.page(-1),
            Action::Top => document.top(),
            Action::Bottom => document.follow(),
            Action::NextBlock => document.move_cursor(1),
            Action::PreviousBlock => document.move_cursor(-1),
            Action::Open => document.toggle(),
            Action::FoldAll => document.toggle_all(),
            Action::NextMatch => {
                document.next_match();
            }
            Action::PreviousMatch => {
                document.previous_match();
            }
            Action::Search => {
                if let Some(run_screen) = &mut self.page.run_screen {
                    run_screen.stop_following_steps();
                }
                self.dialogs.open(Prompt::single_line("Search", "find", |app, query| {
                    if app.document().is_some_and(|document| !document.search(&query)) {
                        app.toast.info(format!("`{query}` isn't in this text."));
                    }
                }));
            }
            Action::Copy => {
                let text = document.copy_block().unwrap_or_else(|| document.copy_all());
                self.copy(text);
            }
            _ => {}
        }
    }

    fn copy(&mut self, text: String) {
        self.spawn(
            move || (copy_with_clipboard_tool(&text), text),
            |app, (copied, text)| {
                app.toast.info(format!("Copied {}.", count(text.lines().count(), "line")));
                if copied.is_none() {
                    app.terminal.copy(text);
                }
            },
        );
    }
}

/// Copies text with a local clipboard program, and returns `None` if that fails. It is not tried
/// over SSH, where the operator's clipboard is on another machine.
fn copy_with_clipboard_tool(text: &str) -> Option<()> {
    let is_set = |variable| std::env::var_os(variable).is_some();
    if is_set("SSH_TTY") {
        return None;
    }
    let (_, words) = CLIPBOARD_TOOLS.iter().find(|(display, _)| is_set(display))?;
    let mut program = Command::new(words[0]);
    program.args(&words[1..]).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut child = program.spawn().ok()?;
    let written = child.stdin.take()?.write_all(text.as_bytes());
    let status = child.wait().ok()?;
    if status.success() { written.ok() } else { None }
}
