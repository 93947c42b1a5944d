//! Setting and clearing breakpoints of every kind.

use crate::engine::{Breakpoint, OperatorCommand};
use crate::text::parse_dollars;
use crate::tui::app::App;
use crate::tui::dialog::{Item, Picker, Prompt};
use crate::tui::view::Tone;

impl App {
    pub fn pick_breakpoint(&mut self) {
        let Some(session) = self.session() else { return };
        let set = session.run().stepping.breakpoints();
        let mut items = vec![
            Item::new("Agent", "before each step of an agent", |app| {
                app.pick_agent("Break before", None, |app, agent| {
                    app.add_breakpoint(Breakpoint::Agent(agent))
                });
            }),
            Item::new("Plan", "after each new plan", |app| app.add_breakpoint(Breakpoint::Plan)),
            Item::new("Failure", "after any failed attempt", |app| {
                app.add_breakpoint(Breakpoint::Failure)
            }),
            breakpoint_with_value(
                "Depth",
                "before a step at this depth or deeper",
                "a number; the first agent is at 0",
                |text| text.parse().ok().map(Breakpoint::Depth),
            ),
            breakpoint_with_value(
                "Cost",
                "once the run has cost this much",
                "US dollars, such as 2.50",
                |text| parse_dollars(text).map(Breakpoint::Cost),
            ),
            breakpoint_with_value(
                "Path",
                "after a step that changed it",
                "a file, a folder or a glob",
                |text| (!text.is_empty()).then(|| Breakpoint::Path(text.to_owned())),
            ),
        ];
        items.extend(set.iter().map(|breakpoint| {
            let about = breakpoint.to_string();
            let breakpoint = breakpoint.clone();
            Item::new("Clear", about, |app| {
                app.send(OperatorCommand::ClearBreakpoint { breakpoint })
            })
            .tag(Tone::Warning, self.appearance.glyphs.breakpoint)
        }));
        self.dialogs.open(Picker::new("Breakpoints", items));
    }

    fn add_breakpoint(&mut self, breakpoint: Breakpoint) {
        self.send(OperatorCommand::SetBreakpoint { breakpoint });
    }
}

/// A menu item for a kind of breakpoint whose value the operator must type.
fn breakpoint_with_value(
    name: &'static str,
    about: &'static str,
    format_hint: &'static str,
    parse: fn(&str) -> Option<Breakpoint>,
) -> Item {
    Item::new(name, about, move |app| {
        let prompt = Prompt::single_line(format!("Break {about}"), "set", move |app, text| {
            if let Some(breakpoint) = parse(&text) {
                app.add_breakpoint(breakpoint);
            }
        });
        let check =
            move |text: &str| parse(text.trim()).map(drop).ok_or(format!("give {format_hint}"));
        app.dialogs.open(prompt.note(format!("{name}: {format_hint}")).check(check));
    })
}
