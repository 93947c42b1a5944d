//! The help screen and the command palette.

use ratatui::text::Line;

use crate::tui::action::{Action, ActionSpec, Scope, specs};
use crate::tui::app::App;
use crate::tui::dialog::{Item, Picker, Reader};
use crate::tui::keymap::Key;
use crate::tui::view::{Document, Tone};

impl App {
    pub fn help(&mut self) {
        let appearance = &self.appearance;
        let mut lines = Vec::new();
        let mut last = None;
        let mut specs: Vec<_> = specs(self.scopes()).collect();
        // If no ask is open, the keys for answering one are listed last.
        specs.sort_by_key(|spec| {
            spec.scope == Scope::Ask && self.unavailable_reason(spec.action).is_some()
        });
        for ActionSpec { action, scope, name, about, .. } in specs {
            if last.replace(scope) != Some(scope) {
                if !lines.is_empty() {
                    lines.push(Line::default());
                }
                lines.push(appearance.span(Tone::Heading, scope.title()).into());
            }
            let keys: Vec<_> = self.keymap.keys(*action).iter().map(Key::to_string).collect();
            let keys = match &keys[..] {
                [] => format!(":{name}"),
                // A long list of keys is a range, such as the digits.
                [first, _, _, _, .., last] => format!("{first} to {last}"),
                keys => keys[..keys.len().min(2)].join(" "),
            };
            let tone =
                if self.unavailable_reason(*action).is_none() { Tone::Text } else { Tone::Muted };
            lines.push(
                vec![
                    appearance.span(Tone::Key, format!("  {keys:<18}")),
                    appearance.span(tone, about),
                ]
                .into(),
            );
        }
        self.dialogs.open(Reader::new("Keys", Document::lines(lines)).narrow());
    }

    pub fn palette(&mut self) {
        let is_listed = |spec: &&ActionSpec| {
            !matches!(spec.scope, Scope::Ask | Scope::Move | Scope::Text)
                && spec.action != Action::Palette
                && self.unavailable_reason(spec.action).is_none()
        };
        let items = specs(self.scopes()).filter(is_listed).map(|spec| {
            let key = self.keymap.keys(spec.action).first().map(Key::to_string);
            Item::new(spec.name, spec.about, |app| app.perform(spec.action))
                .tag(Tone::Key, key.unwrap_or_default())
        });
        self.dialogs.open(Picker::new("Commands", items));
    }
}
