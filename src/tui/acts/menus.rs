//! Help, the palette, and the operator's preferences.

use ratatui::text::Line;

use crate::catalog::save;
use crate::engine::{Command, Pace};
use crate::tui::action::{ACTIONS, Action, Scope, Spec};
use crate::tui::app::{App, Errand};
use crate::tui::dialog::{Item, Picker, Reader};
use crate::tui::keymap::Key;
use crate::tui::memory::Memory;
use crate::tui::view::{Document, Theme, Tone};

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
    fn specs(&self) -> impl Iterator<Item = &'static Spec> + use<> {
        self.scopes()
            .iter()
            .flat_map(|scope| ACTIONS.iter().filter(move |spec| spec.scope == *scope))
    }

    pub fn help(&mut self) {
        let (look, mut lines, mut last) = (&self.look, Vec::new(), None);
        let mut specs: Vec<_> = self.specs().collect();
        // With no ask open, its keys aren't what the operator is looking for.
        specs.sort_by_key(|spec| spec.scope == Scope::Ask && self.obstacle(spec.action).is_some());
        for Spec { action, scope, name, about, .. } in specs {
            if last.replace(scope) != Some(scope) {
                lines.extend((!lines.is_empty()).then(Line::default));
                lines.push(look.span(Tone::Heading, scope.title()).into());
            }
            let keys: Vec<_> = self.keymap.keys(*action).iter().map(Key::to_string).collect();
            let keys = match &keys[..] {
                [] => format!(":{name}"),
                [first, _, _, _, .., last] => format!("{first} to {last}"),
                keys => keys[..keys.len().min(2)].join(" "),
            };
            let tone = if self.obstacle(*action).is_none() { Tone::Text } else { Tone::Muted };
            lines.push(
                vec![look.span(Tone::Key, format!("  {keys:<18}")), look.span(tone, about)].into(),
            );
        }
        self.open(Reader::new("Keys", Document::lines(lines)).narrow());
    }

    pub fn palette(&mut self) {
        let is_listed = |spec: &&Spec| {
            !matches!(spec.scope, Scope::Ask | Scope::Move | Scope::Text)
                && spec.action != Action::Palette
                && self.obstacle(spec.action).is_none()
        };
        let items = self.specs().filter(is_listed).map(|spec| {
            let key = self.keymap.keys(spec.action).first().map(Key::to_string);
            Item::new(spec.name, spec.about, |app| app.perform(spec.action))
                .tag(Tone::Key, key.unwrap_or_default())
        });
        self.open(Picker::new("Commands", items));
    }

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
        let places = &self.project.catalog.places;
        if let Err(cause) = Memory::update(places, change) {
            self.complain(format!("Can't save to {}: {cause}", places.state.display()));
        }
    }

    pub fn pick_theme(&mut self) {
        let items = Theme::names(&self.project.catalog.places.config).into_iter().map(|name| {
            Item::new(name.clone(), "", move |app| {
                let places = app.project.catalog.places.clone();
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
        self.errands.push_back(Errand::Mouse(self.mouse));
        self.say(if self.mouse {
            "The mouse is on."
        } else {
            "The mouse is off, so the terminal can select text."
        });
    }

    pub fn show_sandbox(&mut self) {
        let project = self.project.clone();
        self.wait_for(
            "Looking at this system",
            move || project.confinement(),
            |app, text| {
                app.open(Reader::plain("The sandbox", &text));
            },
        );
    }

    pub fn show_warnings(&mut self) {
        let warnings: Vec<_> =
            self.project.catalog.warnings().iter().map(ToString::to_string).collect();
        self.open(Reader::plain("Warnings", &warnings.join("\n\n")));
    }
}
