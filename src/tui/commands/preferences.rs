//! The operator's pace, theme and mouse.

use crate::config::save;
use crate::engine::{Command, Pace};
use crate::tui::app::{App, TerminalRequest};
use crate::tui::dialog::{Item, Picker};
use crate::tui::saved_state::Memory;
use crate::tui::view::Theme;

const PACES: [Pace; 3] = [Pace::Step, Pace::Plan, Pace::Auto];

/// Its name, and what it means.
pub fn pace_words(pace: Pace) -> (&'static str, &'static str) {
    match pace {
        Pace::Step => ("step", "stops before each step"),
        Pace::Plan => ("plan", "stops at each new plan"),
        Pace::Auto => ("auto", "stops only to ask"),
    }
}

impl App {
    pub fn pick_pace(&mut self) {
        let items = PACES.map(|pace| {
            let (name, about) = pace_words(pace);
            Item::new(name, about, move |app| app.prefer(pace))
        });
        let picker = Picker::new("Pace", items).note("For this run, and remembered for the next.");
        self.open(picker.starting_at(pace_words(self.page.home.pace).0));
    }

    pub fn next_pace(&mut self) {
        let next = PACES.iter().cycle().skip_while(|pace| **pace != self.page.home.pace).nth(1);
        self.prefer(next.copied().unwrap_or_default());
    }

    fn prefer(&mut self, pace: Pace) {
        self.page.home.pace = pace;
        self.remember(|memory| memory.pace = pace);
        if self.session().is_some_and(|session| session.is_going()) {
            self.send(Command::SetPace { pace });
        }
    }

    pub fn remember(&mut self, change: impl FnOnce(&mut Memory)) {
        let places = &self.project.catalog.locations;
        if let Err(cause) = Memory::update(places, change) {
            self.complain(format!("Can't save to {}: {cause}", places.state.display()));
        }
    }

    pub fn pick_theme(&mut self) {
        let items = Theme::names(&self.project.catalog.locations.config).into_iter().map(|name| {
            Item::new(name.clone(), "", move |app| {
                let places = app.project.catalog.locations.clone();
                let worn = Theme::load(&places.config, &name).map(|theme| app.wear(&theme));
                if let Err(problem) = worn.and_then(|()| save::theme(&places, &name)) {
                    app.complain(problem);
                }
            })
        });
        self.open(Picker::new("Theme", items).starting_at(&self.theme));
    }

    pub fn switch_mouse(&mut self) {
        self.mouse = !self.mouse;
        self.errands.push_back(TerminalRequest::Mouse(self.mouse));
        self.say(if self.mouse {
            "The mouse is on."
        } else {
            "The mouse is off, so the terminal can select text."
        });
    }
}
