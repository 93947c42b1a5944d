//! Changes and saves the operator's pace and theme, and switches the mouse on or off.

use crate::config::save;
use crate::engine::{OperatorCommand, Pace};
use crate::tui::app::App;
use crate::tui::dialog::{Item, Picker};
use crate::tui::saved_state::SavedState;
use crate::tui::view::Theme;

const PACES: [Pace; 3] = [Pace::Step, Pace::Plan, Pace::Auto];

/// The name of a pace, and a short description of it.
pub fn describe_pace(pace: Pace) -> (&'static str, &'static str) {
    match pace {
        Pace::Step => ("step", "stops before each later step"),
        Pace::Plan => ("plan", "stops at each new plan"),
        Pace::Auto => ("auto", "stops only to ask"),
    }
}

impl App {
    pub fn pick_pace(&mut self) {
        let items = PACES.map(|pace| {
            let (name, about) = describe_pace(pace);
            Item::new(name, about, move |app| app.set_pace(pace))
        });
        let picker = Picker::new("Pace", items).note("For this run, and remembered for the next.");
        self.dialogs.open(picker.starting_at(describe_pace(self.page.home.pace).0));
    }

    pub fn next_pace(&mut self) {
        let next = PACES.iter().cycle().skip_while(|pace| **pace != self.page.home.pace).nth(1);
        self.set_pace(next.copied().unwrap_or_default());
    }

    fn set_pace(&mut self, pace: Pace) {
        self.page.home.pace = pace;
        self.update_saved_state(|saved| saved.pace = pace);
        if self.session().is_some_and(|session| session.is_active()) {
            self.send(OperatorCommand::SetPace { pace });
        }
    }

    pub fn update_saved_state(&mut self, change: impl FnOnce(&mut SavedState)) {
        let locations = &self.project.catalog.locations;
        if let Err(cause) = SavedState::update(locations, change) {
            self.toast.error(format!("Can't save to {}: {cause}", locations.state.display()));
        }
    }

    pub fn pick_theme(&mut self) {
        let items = Theme::names(&self.project.catalog.locations.config).into_iter().map(|name| {
            Item::new(name.clone(), "", move |app| {
                let locations = app.project.catalog.locations.clone();
                let applied =
                    Theme::load(&locations.config, &name).map(|theme| app.set_theme(&theme));
                if let Err(problem) = applied.and_then(|()| save::theme(&locations, &name)) {
                    app.toast.error(problem);
                }
            })
        });
        self.dialogs.open(Picker::new("Theme", items).starting_at(self.theme_name()));
    }

    pub fn switch_mouse(&mut self) {
        self.terminal.toggle_mouse();
        self.toast.info(if self.terminal.is_mouse_on() {
            "The mouse is on."
        } else {
            "The mouse is off, so the terminal can select text."
        });
    }
}
