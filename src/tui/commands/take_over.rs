//! Lets the operator work in an agent's place: in a shell, an editor or the agent's own program.

use std::io::{self, Write as _};

use crate::editor::{chosen_editor, editor_command};
use crate::engine::{OperatorCommand, StepId};
use crate::hub::{Takeover, TakeoverTool};
use crate::text::escape_controls;
use crate::tui::app::App;

impl App {
    pub(super) fn take_over_in_editor(&mut self, step: StepId) {
        self.take_over(step, TakeoverTool::Command(editor_command(&chosen_editor(), [".".into()])));
    }

    pub(super) fn take_over(&mut self, step: StepId, tool: TakeoverTool) {
        // The project's config names the set-up command and the agent's program.
        self.ensure_trusted(None, move |app| {
            let Some(id) = app.session().map(|session| session.id.clone()) else { return };
            let project = app.project.clone();
            let begin = move || Takeover::begin(&project, &id, step, tool);
            app.wait_for("Preparing the step's files", begin, |app, takeover| match takeover {
                Ok(takeover) => app.lend_terminal_to(takeover),
                Err(cause) => app.toast.error(cause),
            });
        });
    }

    fn lend_terminal_to(&mut self, takeover: Takeover) {
        let work = move || {
            let folder = escape_controls(&takeover.folder().to_string_lossy()).into_owned();
            let _ = writeln!(
                io::stdout(),
                "The step's files are in {folder}\nWhen you exit, the run goes on with your changes."
            );
            takeover.run()
        };
        self.lend_terminal(work, |app, outcome| match outcome {
            // A program that never opened leaves the step interrupted, for the operator to try again.
            Ok((OperatorCommand::HandBack { change: None, .. }, Some(failure))) | Err(failure) => {
                app.toast.error(failure);
            }
            Ok((hand_back, failure)) => {
                app.send_all(vec![hand_back], super::connection::IfStopped::Resume);
                if let Some(failure) = failure {
                    app.toast.error(failure);
                }
            }
        });
    }
}
