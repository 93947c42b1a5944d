//! Brings the open run onto the project's current state.

use crate::engine::{OperatorCommand, RunOperation};
use crate::project::Changes;
use crate::tui::app::App;
use crate::tui::dialog::Confirm;

impl App {
    pub fn rebase(&mut self) {
        let snapshot = |changes: Changes| changes.rebase_target(None);
        self.with_changes("Taking a snapshot of the project", None, snapshot, |app, target| {
            match target {
                Some(target) => app.send(OperatorCommand::Rebase { target }),
                None => app.toast.info("The run is up to date with the project."),
            }
        });
    }

    /// Reports a conflict with the project, and offers to resolve it by a rebase.
    pub(in crate::tui::commands) fn offer_rebase(&mut self, conflict: &str) {
        if self.run().is_none_or(|run| run.check_run_operation(RunOperation::Rebase).is_err()) {
            return self
                .toast
                .error(format!("{conflict} Once the run has completed, a rebase resolves that."));
        }
        let text = format!(
            "{conflict}\n\nA rebase moves the run onto the project as it is now. You or the agent \
             resolve the conflict there, and the check runs again. Your files don't change."
        );
        self.dialogs.open(Confirm::new("Rebase the run?", &text, "rebase", Self::rebase).guarded());
    }
}
