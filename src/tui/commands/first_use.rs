//! The questions that come before a project's first run: whether to trust its settings, and how to
//! set up its workspace.

use crate::config::Problem;
use crate::tui::app::App;
use crate::tui::dialog::Confirm;

impl App {
    /// Calls `then` once the project settings that the run would use are trusted, and asks if they
    /// are not yet.
    pub fn ensure_trusted(&mut self, team: Option<&str>, then: impl FnOnce(&mut Self) + 'static) {
        let untrusted = self.project.catalog.untrusted();
        let blocking = untrusted.filter(|waiting| {
            let resolve = |team| {
                self.project.catalog.resolve_team_with_reflection(team, self.options.reflect).ok()
            };
            let untrusted_team_file = |team| waiting.file_of_team(team, &resolve(team)?.agents);
            waiting.has_config_settings() || team.and_then(untrusted_team_file).is_some()
        });
        let Some(untrusted) = blocking.cloned() else { return then(self) };
        // The file of another project is named in full, so that it is clear whose it is.
        let home = &self.home_project().catalog.locations.project;
        let file = untrusted.file.strip_prefix(home).ok().filter(|_| self.is_in_home_project());
        let file = file.unwrap_or(&untrusted.file).display();
        let since = if untrusted.changed { " has changed since you trusted it, and" } else { "" };
        let text = format!(
            "{file}{since} asks for:\n\n{untrusted}\n\n\
             These can run commands, spend money and send your keys elsewhere. No run starts until you trust them."
        );
        self.dialogs.open(Confirm::unprompted(
            "Trust this project's settings?",
            &text,
            ["trust", "not now"],
            move |app, agreed| {
                if agreed {
                    app.reload_after_save(untrusted.accept(&app.project.catalog.locations), then);
                }
            },
        ));
    }

    pub(super) fn ensure_workspace_setup(&mut self, then: impl FnOnce(&mut Self) + 'static) {
        let project = self.project.clone();
        let is_due = move || project.proposal().is_some();
        self.wait_for("Looking at the project", is_due, |app, is_due| {
            if is_due { app.set_up_project(then) } else { then(app) }
        });
    }

    /// Shows the error if `saved` is one. Otherwise it reloads the catalog and the keymap, and
    /// calls `then`.
    pub(super) fn reload_after_save(
        &mut self,
        saved: Result<(), Problem>,
        then: impl FnOnce(&mut Self) + 'static,
    ) {
        if let Err(problem) = saved {
            return self.toast.error(problem);
        }
        self.reload_config(then);
    }

    /// Reads the config, agents, teams and keymap again, and calls `then` unless they are invalid.
    pub(super) fn reload_config(&mut self, then: impl FnOnce(&mut Self) + 'static) {
        let catalog = self.project.catalog.clone();
        self.wait_for(
            "Reading the config",
            move || catalog.reload(),
            |app, catalog| match catalog
                .and_then(|catalog| Ok((crate::tui::settings(&catalog)?, catalog)))
            {
                Ok(((keymap, _), catalog)) => {
                    app.project = app.project.with_catalog(catalog);
                    if app.is_in_home_project() {
                        app.keymap = keymap;
                    }
                    then(app);
                }
                Err(problems) => app.toast.error(problems),
            },
        );
    }
}
