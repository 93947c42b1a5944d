//! Brings the open run onto the project's current state.

use crate::engine::{OperatorCommand, RunOperation};
use crate::project::Changes;
use crate::tui::app::App;
use crate::tui::dialog::Confirm;

impl App {
    pub fn rebase(&mut self) {
        self.rebase_onto(None);
    }

    /// Rebases the run onto a git ref, or else onto the project as it stands.
    fn rebase_onto(&mut self, onto: Option<String>) {
        let snapshot = move |changes: Changes| changes.rebase_target(onto.as_deref());
        self.with_changes("Taking a snapshot of the project", None, snapshot, |app, target| {
            match target {
                Some(target) => app.send(OperatorCommand::Rebase { target }),
                None => app.toast.info(
                    "The run is up to date with your files. For the remote's commits, pull first.",
                ),
            }
        });
    }

    /// Reports a conflict with the project or the git ref `onto`, and offers to resolve it by a rebase.
    pub(in crate::tui::commands) fn offer_rebase(&mut self, conflict: &str, onto: Option<String>) {
        if self.run().is_none_or(|run| run.check_run_operation(RunOperation::Rebase).is_err()) {
            return self
                .toast
                .error(format!("{conflict} Once the run has completed, a rebase resolves that."));
        }
        let text = format!(
            "{conflict}\n\nA rebase moves the run onto those changes. You or the agent resolve the \
             conflict there, and the check runs again. Your files don't change."
        );
        let rebase = |app: &mut Self| app.rebase_onto(onto);
        self.dialogs.open(Confirm::new("Rebase the run?", &text, "rebase", rebase).guarded());
    }
}
