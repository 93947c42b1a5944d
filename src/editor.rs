//! Starts the operator's own text editor.

use std::ffi::OsString;
use std::io::{self, Write as _};
use std::path::Path;
use std::process::{Command, ExitStatus};

use crate::text::decode;

/// Lets the operator edit `text`, and returns the result. The editor needs the terminal.
pub fn edit_text(text: &str) -> io::Result<String> {
    let mut file = tempfile::Builder::new().prefix("harness-tui-").suffix(".md").tempfile()?;
    writeln!(file, "{text}")?;
    run_editor(file.path())?;
    // The file is reopened by path, because many editors save to a new file and rename it.
    Ok(decode(&std::fs::read(file.path())?).trim_end().to_owned())
}

/// The shell command that starts the operator's editor: `$VISUAL`, or else `$EDITOR`.
pub fn chosen_editor() -> String {
    let mut named = ["VISUAL", "EDITOR"].into_iter().filter_map(|name| std::env::var(name).ok());
    named.find(|editor| !editor.trim().is_empty()).unwrap_or_else(|| "vi".to_owned())
}

/// The program and arguments that start `editor` with `arguments`. As in git, a shell interprets
/// `editor`, because it may contain options. The shell never interprets the arguments.
///
/// The editor is looked up on our own `PATH`, because a worktree's has programs that agents chose.
pub fn editor_command(
    editor: &str,
    arguments: impl IntoIterator<Item = OsString>,
) -> Vec<OsString> {
    let path = std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
    let script = format!("PATH=$1; shift; {editor} \"$@\"");
    let shell = ["/bin/sh".into(), "-c".into(), script.into(), "sh".into(), path];
    shell.into_iter().chain(arguments).collect()
}

pub fn run_editor(path: &Path) -> io::Result<()> {
    let editor = chosen_editor();
    let words = editor_command(&editor, [path.into()]);
    let status = Command::new(&words[0]).args(&words[1..]).status()?;
    if status.success() { Ok(()) } else { Err(io::Error::other(editor_failure(&editor, status))) }
}

pub fn editor_failure(editor: &str, status: ExitStatus) -> String {
    format!("The editor `{editor}` failed ({status}); check $VISUAL and $EDITOR.")
}
