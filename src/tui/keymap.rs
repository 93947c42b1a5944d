//! Maps keys to actions, from the defaults and the user's `[ui.keys]`.

use std::fmt;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::action::{ACTIONS, Action, ActionSpec, Scope, specs};
use crate::config::{Catalog, Problem};
use crate::text::nearest;

/// A key with its modifiers, normalised so that it compares equal on every terminal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key {
    code: KeyCode,
    modifiers: KeyModifiers,
}

impl From<KeyEvent> for Key {
    /// Terminals differ on whether a capital or a back-tab comes with Shift.
    fn from(KeyEvent { code, mut modifiers, .. }: KeyEvent) -> Self {
        let shifted = modifiers.contains(KeyModifiers::SHIFT);
        let code = if code == KeyCode::Tab && shifted { KeyCode::BackTab } else { code };
        if matches!(code, KeyCode::Char(_) | KeyCode::BackTab) {
            modifiers.remove(KeyModifiers::SHIFT);
        }
        Self { code, modifiers }
    }
}

impl Key {
    fn parse(name: &str) -> Option<Self> {
        // crokey ignores letter case, and knows only ASCII.
        if let Ok(letter) = name.parse() {
            return Some(KeyEvent::from(KeyCode::Char(letter)).into());
        }
        let keys = crokey::parse(name).ok().filter(|keys| keys.is_ansi_compatible())?;
        Some(KeyEvent::new(*keys.codes.first(), keys.modifiers).into())
    }

    /// Whether the key would insert a character in a text field.
    pub fn is_text(self) -> bool {
        matches!(self.code, KeyCode::Char(_)) && self.modifiers.is_empty()
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, _) in self.modifiers.iter_names() {
            write!(f, "{}-", name.to_lowercase().replace("control", "ctrl"))?;
        }
        match self.code {
            KeyCode::Char(' ') => f.write_str("space"),
            KeyCode::Char(letter) => write!(f, "{letter}"),
            KeyCode::F(number) => write!(f, "f{number}"),
            KeyCode::BackTab => f.write_str("shift-tab"),
            named => f.write_str(&format!("{named:?}").to_lowercase()),
        }
    }
}

/// The keys of each action, in the order of [`ACTIONS`].
pub struct Keymap(Vec<Vec<Key>>);

impl Default for Keymap {
    fn default() -> Self {
        let keys = |spec: &ActionSpec| spec.keys.iter().copied().filter_map(Key::parse).collect();
        Self(ACTIONS.iter().map(keys).collect())
    }
}

impl Keymap {
    /// Builds the keymap from the config. A key that the user assigns is removed from any default
    /// binding that it would conflict with.
    pub fn load(catalog: &Catalog, problems: &mut Vec<Problem>) -> Self {
        let mut keymap = Self::default();
        let mut given = Vec::new();
        for (name, words) in &catalog.config.ui.keys {
            let mut report_problem = |cause: String, hint: &str| {
                let setting = format!("ui.keys.{name}");
                problems.push(super::setting_problem(catalog, &setting, cause, hint));
            };
            let Some(spec) = ACTIONS.iter().find(|spec| spec.name == name) else {
                let hint = match nearest(name, ACTIONS.iter().map(|spec| spec.name)) {
                    Some(meant) => format!("did you mean `{meant}`?"),
                    None => "the app's `:` lists the actions by name".to_owned(),
                };
                report_problem(format!("there is no action called `{name}`"), &hint);
                continue;
            };
            keymap.0[spec.action as usize] = fixed_key(spec).into_iter().collect();
            for word in words {
                let Some(key) = Key::parse(word) else {
                    let hint = "write a character, or a name such as space, f2, ctrl-x or alt-up";
                    report_problem(format!("`{word}` is not a key"), hint);
                    continue;
                };
                let others = || ACTIONS.iter().filter(|other| other.action != spec.action);
                let overlapping = || others().filter(|other| overlap(spec.scope, other.scope));
                let owner = others().find(|other| fixed_key(other) == Some(key));
                match owner
                    .or_else(|| overlapping().find(|other| given.contains(&(other.action, key))))
                {
                    Some(owner) => {
                        report_problem(
                            format!("`{word}` is the key of `{}`", owner.name),
                            "use another",
                        );
                    }
                    None => {
                        for other in overlapping().chain([spec]) {
                            keymap.0[other.action as usize].retain(|bound| *bound != key);
                        }
                        keymap.0[spec.action as usize].push(key);
                        given.push((spec.action, key));
                    }
                }
            }
        }
        keymap
    }

    pub fn keys(&self, action: Action) -> &[Key] {
        &self.0[action as usize]
    }

    /// How a message refers to an action: by its first key, or else by its name in the palette.
    pub fn label(&self, action: Action) -> String {
        self.keys(action).first().map_or_else(|| format!(":{}", action.spec().name), Key::to_string)
    }

    pub fn action(&self, key: Key, scopes: &[Scope]) -> Option<Action> {
        specs(scopes).map(|spec| spec.action).find(|action| self.keys(*action).contains(&key))
    }
}

fn fixed_key(spec: &ActionSpec) -> Option<Key> {
    Key::parse(spec.action.fixed_key()?)
}

/// Whether two scopes can be active at once.
fn overlap(a: Scope, b: Scope) -> bool {
    use Scope::*;
    let apart = |a, b| match a {
        Text | Attachments => !matches!(b, Text | TaskBox | MessageBox | Attachments | Home | App),
        TaskBox => !matches!(b, Text | TaskBox | Attachments | Home | App),
        MessageBox => !matches!(b, Text | MessageBox | Attachments | App),
        Home => !matches!(b, Text | TaskBox | Attachments | Home | Board | Move | App),
        Board => !matches!(b, Ask | Board | Conversation | Run | Home | Move | App),
        Conversation => b == Diff,
        Leaving => !matches!(b, Leaving | Ask | Move | App),
        Setup => !matches!(b, Setup | Ask | Move | App),
        Race => !matches!(b, Race | Ask | Move | App),
        Diff | Files => b != a && matches!(b, Diff | Files | Step),
        Ask | Run | Step | Reading | Move | App => false,
    };
    !apart(a, b) && !apart(b, a)
}

#[cfg(test)]
mod tests {
    use std::fmt::Write as _;

    use super::*;

    #[test]
    fn every_default_key_is_read_and_leads_to_its_action() {
        let keymap = Keymap::default();
        for spec in ACTIONS {
            let keys = keymap.keys(spec.action);
            assert_eq!(keys.len(), spec.keys.len(), "{}", spec.name);
            for key in keys {
                assert_eq!(keymap.action(*key, &[spec.scope]), Some(spec.action), "{key}");
                assert_eq!(Key::parse(&key.to_string()), Some(*key));
            }
        }
    }

    #[test]
    fn the_manual_lists_the_keymap() {
        let keymap = Keymap::default();
        let mut tables = String::new();
        for group in ACTIONS.chunk_by(|a, b| a.scope == b.scope) {
            let title = group[0].scope.title();
            write!(tables, "\n## {title}\n\n| Keys | Action | Does |\n|---|---|---|\n").unwrap();
            for ActionSpec { action, name, about, .. } in group {
                let keys: Vec<_> = keymap.keys(*action).iter().map(|k| format!("`{k}`")).collect();
                writeln!(tables, "| {} | `{name}` | {about} |", keys.join(" ")).unwrap();
            }
        }
        let manual = include_str!("../../docs/reference/keys.md");
        assert!(manual.ends_with(&tables), "docs/reference/keys.md should end with:\n{tables}");
    }
}
