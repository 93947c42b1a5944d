//! What has to be settled before a project's first run: trust, and how to run the project.

use crate::config::Problem;
use crate::tui::app::App;
use crate::tui::dialog::Confirm;

impl App {
    pub fn settle_trust(&mut self, team: Option<&str>, then: impl FnOnce(&mut Self) + 'static) {
        let untrusted = self.project.catalog.untrusted();
        let in_the_way = untrusted.filter(|waiting| {
            let cast = |team| {
                self.project.catalog.resolve_team_with_reflection(team, self.options.reflect).ok()
            };
            let holds = |team| waiting.file_of_team(team, &cast(team)?.agents);
            waiting.has_config_settings() || team.and_then(holds).is_some()
        });
        let Some(untrusted) = in_the_way.cloned() else { return then(self) };
        let file = untrusted
            .file
            .strip_prefix(&self.project.catalog.locations.project)
            .unwrap_or(&untrusted.file)
            .display();
        let since = if untrusted.changed { " has changed since you trusted it, and" } else { "" };
        let text = format!(
            "{file}{since} asks for:\n\n{untrusted}\n\n\
             These can run commands, spend money and send your keys elsewhere. No run starts until you trust them."
        );
        self.open(Confirm::unasked(
            "Trust this project's settings?",
            &text,
            ["trust", "not now"],
            move |app, agreed| {
                if agreed {
                    app.save(untrusted.accept(&app.project.catalog.locations), then);
                }
            },
        ));
    }

    pub(super) fn settle_workspace(&mut self, then: impl FnOnce(&mut Self) + 'static) {
        let project = self.project.clone();
        let is_due = move || project.proposal().is_some();
        self.wait_for("Looking at the project", is_due, |app, is_due| {
            if is_due { app.set_up_project(then) } else { then(app) }
        });
    }

    /// Goes on with the catalog as a change to the config has left it.
    pub(super) fn save(
        &mut self,
        saved: Result<(), Problem>,
        then: impl FnOnce(&mut Self) + 'static,
    ) {
        if let Err(problem) = saved {
            return self.complain(problem);
        }
        let catalog = self.project.catalog.clone();
        self.wait_for(
            "Reading the config",
            move || catalog.reload(),
            |app, catalog| match catalog
                .and_then(|catalog| Ok((crate::tui::settings(&catalog)?, catalog)))
            {
                Ok(((keymap, _), catalog)) => {
                    (app.project, app.keymap) = (app.project.with_catalog(catalog), keymap);
                    then(app);
                }
                Err(problems) => app.complain(problems),
            },
        );
    }
}
