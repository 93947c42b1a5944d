//! Takes a run's result further than the operator's files: onto a newer base, into a commit, and
//! into a pull request.

mod commit;
mod issues;
mod polling;
mod pull_request;
mod rebase;

pub use polling::PullRequestPolling;

use crate::engine::Run;
use crate::project::Project;
use crate::store::RunId;
use crate::tui::app::App;

/// A copy of the open run, which work on another thread can take along.
#[derive(Clone)]
struct ShippedRun {
    project: Project,
    id: RunId,
    run: Run,
}

impl App {
    /// Calls `then` with a copy of the open run, once its project is trusted.
    fn with_trusted_run(&mut self, then: impl FnOnce(&mut Self, ShippedRun) + 'static) {
        self.ensure_trusted(None, |app| {
            let Some(session) = app.session() else { return };
            let (id, run) = (session.id.clone(), session.run().clone());
            then(app, ShippedRun { project: app.project.clone(), id, run });
        });
    }
}
