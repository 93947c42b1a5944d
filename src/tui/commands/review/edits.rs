//! Changes the run's result from the diff: drops a hunk or a file, or opens a line in `$EDITOR`.
//! Each change becomes a step of the operator's, which can be taken back.

use std::ffi::OsString;
use std::path::Path;

use crate::editor::{chosen_editor, editor_command, editor_failure};
use crate::engine::OperatorCommand;
use crate::project::review::EditorTarget;
use crate::project::{Changes, TryWorktree};
use crate::tui::app::App;
use crate::tui::dialog::Confirm;
use crate::workspace::{ChangeKind, HunkRange, RevertedPart};

/// The editors that take a line as `FILE:LINE`. Others are given the usual `+LINE FILE`.
const EDITORS_WITH_LINE_SUFFIX: [&str; 5] = ["hx", "helix", "subl", "zed", "zeditor"];
/// The editors that take a line as `--goto FILE:LINE`.
const EDITORS_WITH_GOTO: [&str; 4] = ["code", "code-insiders", "codium", "cursor"];

impl App {
    pub fn drop_hunk(&mut self) {
        match self.open_review().and_then(|review| review.diff.hunks.selected_hunk().cloned()) {
            Some(hunk) => self.confirm_drop(RevertedPart::Hunk(hunk)),
            None => self.toast.info("The cursor isn't in a hunk."),
        }
    }

    pub fn drop_file(&mut self) {
        self.confirm_drop(RevertedPart::File);
    }

    fn confirm_drop(&mut self, part: RevertedPart) {
        let Some(shown) = self.open_review().and_then(|review| review.shown_file()) else {
            return self.toast.info("The file is still being read.");
        };
        let Some(file) = shown.file.change.clone() else { return };
        let overview = shown.overview.clone();
        let path = &file.path;
        let effect = match (&part, file.kind) {
            (_, ChangeKind::Added) => format!("{path} is removed."),
            (_, ChangeKind::Deleted) => format!("{path} is restored."),
            (RevertedPart::Hunk(HunkRange { new, .. }), _) => {
                format!("The hunk at line {} of {path} is taken back.", new.start + 1)
            }
            (RevertedPart::File, ChangeKind::Modified) => {
                format!("Every change shown for {path} is taken back.")
            }
            (RevertedPart::File, ChangeKind::Renamed) => {
                format!("{path} gets its old name and contents back.")
            }
        };
        let title = match part {
            RevertedPart::File => "Drop this file's changes from the result?",
            RevertedPart::Hunk(_) => "Drop this hunk from the result?",
        };
        let text = format!("{effect}\n\nThis becomes a step of yours, which you can rewind.");
        let edit = move |result: Changes| overview.diff.drop_from(&result, &file, &part);
        self.dialogs.open(Confirm::new(title, &text, "drop", |app| {
            app.with_changes("Dropping the change", None, edit, |app, change| {
                app.send(OperatorCommand::Adopt { change });
            });
        }));
    }

    /// Opens the selected line in the operator's editor, in a worktree of the result.
    pub fn edit_line(&mut self) {
        let project = self.project.clone();
        let Some(review) = self.open_review() else { return };
        let Some(shown) = review.shown_file() else {
            return self.toast.info("The file is still being read.");
        };
        if shown.file.path.is_whole_project() {
            return self.toast.info("This isn't about one file.");
        }
        let (overview, path) = (shown.overview.clone(), shown.file.path.clone());
        let line = review.diff.hunks.nearest_line().map_or(1, |line| line.new);
        let begin = move |result: Changes| {
            let target = overview.diff.editor_target(&result, &path, line)?;
            Ok((TryWorktree::begin(&project, &result)?, target))
        };
        let label = "Preparing a worktree of the result";
        self.with_changes(label, None, begin, |app, (mut worktree, target)| {
            let editor = chosen_editor();
            let command = editor_command(&editor, line_arguments(&editor, &target));
            let edit = move || (worktree.run(&command), worktree.finish());
            app.lend_terminal(edit, move |app, outcome| match outcome {
                (_, Ok(Some(change))) => app.send(OperatorCommand::Adopt { change }),
                (Err(cause), _) | (_, Err(cause)) => app.toast.error(cause),
                (Ok(status), Ok(None)) if status.success() => {
                    app.toast.info("You changed no file there.");
                }
                (Ok(status), Ok(None)) => app.toast.error(editor_failure(&editor, status)),
            });
        });
    }
}

/// The arguments that make `editor` open a file at a line.
fn line_arguments(editor: &str, EditorTarget { path, line }: &EditorTarget) -> Vec<OsString> {
    let program = shlex::Shlex::new(editor).next().unwrap_or_default();
    let name = Path::new(&program).file_name().and_then(|name| name.to_str()).unwrap_or_default();
    let with_suffix = OsString::from_iter([path.as_os_str(), format!(":{line}").as_ref()]);
    if EDITORS_WITH_GOTO.contains(&name) {
        vec!["--goto".into(), with_suffix]
    } else if EDITORS_WITH_LINE_SUFFIX.contains(&name) {
        vec![with_suffix]
    } else {
        vec![format!("+{line}").into(), path.into()]
    }
}
