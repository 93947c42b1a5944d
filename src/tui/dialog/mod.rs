//! Modal dialogs. Each holds the callback that receives its answer.

mod confirm;
mod picker;
mod prompt;
mod reader;
mod stack;

use crossterm::event::KeyEvent;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Margin, Position, Rect};

pub use confirm::Confirm;
pub use picker::{Item, Picker};
pub use prompt::Prompt;
pub use reader::Reader;
pub use stack::Dialogs;

use super::action::{Action, Scope};
use super::app::App;
use super::guard::KeyGuard;
use super::hints::Hint;
use super::keymap::Keymap;
use super::view::{Appearance, Document, Panel};

/// The columns that a dialog's border and padding take.
const FRAME_COLUMNS: u16 = 4;
const BORDER_ROWS: usize = 2;
/// The narrowest strip of the screen that is left visible on each side of a dialog.
const MIN_SIDE_MARGIN: u16 = 4;

/// A dialog that is drawn over the screen and receives all keys.
pub enum Dialog {
    Confirm(Confirm),
    Pick(Picker),
    Prompt(Prompt),
    Read(Reader),
}

impl Dialog {
    pub fn scopes(&self) -> &'static [Scope] {
        match self {
            Self::Confirm(confirm) if confirm.is_third(Action::Detach) => {
                &[Scope::Leaving, Scope::Ask, Scope::Move, Scope::App]
            }
            Self::Confirm(confirm) if confirm.is_third(Action::EditSetup) => {
                &[Scope::Setup, Scope::Ask, Scope::Move, Scope::App]
            }
            Self::Confirm(_) => &[Scope::Ask, Scope::Move, Scope::App],
            Self::Pick(_) | Self::Prompt(_) => &[Scope::Text, Scope::App],
            Self::Read(_) => &[Scope::Reading, Scope::Move, Scope::App],
        }
    }

    pub fn document(&mut self) -> Option<&mut Document> {
        match self {
            Self::Confirm(confirm) => Some(&mut confirm.body),
            Self::Read(reader) => Some(&mut reader.document),
            Self::Pick(_) | Self::Prompt(_) => None,
        }
    }

    /// Where the caret of the dialog's text field was last drawn.
    pub fn caret(&self) -> Option<Position> {
        match self {
            Self::Pick(picker) => picker.filter.caret(),
            Self::Prompt(prompt) => prompt.field.caret(),
            Self::Confirm(_) | Self::Read(_) => None,
        }
    }

    pub fn guard(&self) -> KeyGuard {
        if let Self::Confirm(confirm) = self { confirm.guard } else { KeyGuard::Armed }
    }

    pub fn hints(&self, keymap: &Keymap) -> Vec<Hint> {
        let hints: &[(Action, &str)] = match self {
            Self::Confirm(Confirm { yes, no, third: Some(third), .. }) => {
                &[(Action::Yes, yes), *third, (Action::No, no)]
            }
            Self::Confirm(confirm) => &[(Action::Yes, confirm.yes), (Action::No, confirm.no)],
            Self::Pick(_) => &[(Action::Submit, "choose"), (Action::Back, "cancel")],
            Self::Prompt(prompt) if prompt.field.is_multiline() => &[
                (Action::Submit, prompt.verb),
                (Action::Newline, "new line"),
                (Action::Editor, "editor"),
                (Action::Back, "close, keeping the draft"),
            ],
            Self::Prompt(prompt) => &[(Action::Submit, prompt.verb), (Action::Back, "cancel")],
            Self::Read(_) => &[
                (Action::Down, "scroll"),
                (Action::Search, "search"),
                (Action::Copy, "copy"),
                (Action::Back, "close"),
            ],
        };
        hints.iter().map(|(action, word)| Hint::new(keymap, *action, *word)).collect()
    }

    pub fn on_text_key(&mut self, key: KeyEvent) {
        match self {
            Self::Pick(picker) => picker.on_key(key),
            Self::Prompt(prompt) => {
                prompt.field.on_key(key);
            }
            Self::Confirm(_) | Self::Read(_) => {}
        }
    }

    /// Pastes text into the dialog, and returns whether the dialog has a text field.
    pub fn paste(&mut self, text: &str) -> bool {
        match self {
            Self::Pick(picker) => picker.paste(text),
            Self::Prompt(prompt) => prompt.field.insert(text),
            Self::Confirm(_) | Self::Read(_) => return false,
        }
        true
    }

    pub fn draw(&mut self, buf: &mut Buffer, area: Rect, keymap: &Keymap, appearance: &Appearance) {
        let hints = self.hints(keymap);
        match self {
            Self::Confirm(confirm) => confirm.draw(buf, area, &hints, appearance),
            Self::Pick(picker) => picker.draw(buf, area, appearance),
            Self::Prompt(prompt) => prompt.draw(buf, area, appearance),
            Self::Read(reader) => reader.draw(buf, area, appearance),
        }
    }
}

impl App {
    pub(super) fn on_dialog_action(&mut self, action: Action) {
        let Some(dialog) = self.dialogs.pop() else { return };
        match (dialog, action) {
            (Dialog::Prompt(prompt), Action::Back | Action::Quit) => prompt.close(self),
            (_, Action::Back | Action::Quit) | (Dialog::Read(_), Action::Help) => {}
            (Dialog::Confirm(confirm), Action::Yes | Action::No) => confirm.answer(self, action),
            (Dialog::Confirm(confirm), _) if confirm.is_third(action) => {
                confirm.answer(self, action)
            }
            (Dialog::Pick(picker), Action::Submit) => picker.choose(self),
            (Dialog::Prompt(prompt), Action::Submit) => prompt.submit(self),
            (Dialog::Prompt(mut prompt), Action::Editor) if prompt.field.is_multiline() => {
                self.edit_text(&prompt.field.text(), |app, text| {
                    prompt.field.set(&text);
                    app.dialogs.put_back(prompt);
                });
            }
            (mut dialog, Action::Newline) => {
                dialog.paste("\n");
                self.dialogs.put_back(dialog);
            }
            (dialog, _) => {
                self.dialogs.put_back(dialog);
                self.act_on_document(action);
            }
        }
    }
}

/// Converts a number of rows to a height. A dialog that is too tall is cut to the screen later.
fn to_rows(count: usize) -> u16 {
    u16::try_from(count).unwrap_or(u16::MAX)
}

/// The inner width of a dialog that should be `width` wide, limited by the screen.
fn inner_width(area: Rect, width: u16) -> u16 {
    // If only a thin strip of the screen would show on each side, the dialog takes the full width.
    let is_roomy = width + 2 * MIN_SIDE_MARGIN <= area.width;
    (if is_roomy { width } else { area.width }).saturating_sub(FRAME_COLUMNS)
}

/// Draws a centred frame whose inside has the given size, and returns that inner area.
fn frame(
    buf: &mut Buffer,
    area: Rect,
    panel: Panel,
    size: (u16, u16),
    appearance: &Appearance,
) -> Rect {
    let (width, height) =
        (size.0.saturating_add(FRAME_COLUMNS), size.1.saturating_add(to_rows(BORDER_ROWS)));
    let place = area.centered(Constraint::Length(width), Constraint::Length(height));
    appearance.clear(buf, place);
    panel.focused(true).draw(buf, place, appearance).inner(Margin::new(1, 0))
}
