//! Gives the terminal to the project's dev server, which serves the run's result.

use std::io::{self, Write as _};

use crate::project::{Changes, DevServer};
use crate::tui::app::App;

impl App {
    pub fn serve_result(&mut self) {
        self.ensure_trusted(None, |app| {
            let project = app.project.clone();
            let prepare = move |changes: Changes| DevServer::prepare(&project, &changes);
            app.with_changes("Preparing a worktree of the result", None, prepare, |app, server| {
                let serve = move || {
                    let _ = writeln!(io::stdout(), "{}", server.announcement());
                    server.run()
                };
                app.lend_terminal(serve, |app, ended| match ended {
                    Ok(status) => app.toast.info(format!("The dev server has ended ({status}).")),
                    Err(cause) => app.toast.error(cause),
                });
            });
        });
    }
}
