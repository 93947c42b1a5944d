//! A list to choose from, which narrows as the operator types.

use std::collections::HashSet;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Position, Rect};
use ratatui::text::Line;

use super::{Dialog, frame, inner_width, to_rows};
use crate::tui::app::{App, Continuation};
use crate::tui::field::Field;
use crate::tui::fuzzy::rank;
use crate::tui::list::List;
use crate::tui::view::{Appearance, Panel, Tone, empty, put, put_lines, spread, width, wrap};

const MAX_ROWS: usize = 16;
const WIDTH: u16 = 88;
/// The descriptions are aligned after names of up to this width.
const MAX_NAME_WIDTH: usize = 28;
/// The rows of the filter and of the line under it.
const FILTER_ROWS: u16 = 2;

/// One entry of a [`Picker`], with the function that runs when it is chosen.
pub struct Item {
    name: String,
    about: String,
    /// A short label at the right edge of the row.
    tag: (Tone, String),
    then: Continuation,
}

impl Item {
    pub fn new(
        name: impl Into<String>,
        about: impl Into<String>,
        then: impl FnOnce(&mut App) + 'static,
    ) -> Self {
        let tag = (Tone::Muted, String::new());
        Self { name: name.into(), about: about.into(), tag, then: Box::new(then) }
    }

    pub fn tag(self, tone: Tone, tag: impl Into<String>) -> Self {
        Self { tag: (tone, tag.into()), ..self }
    }
}

/// Builds the item for a text that the operator has typed into the filter.
type TypedItem = Box<dyn Fn(&str) -> Item>;

/// A dialog for choosing one item from a filtered list.
pub struct Picker {
    title: String,
    note: String,
    /// The items that the picker was given, followed by the item for the typed text if there is one.
    items: Vec<Item>,
    given_items: usize,
    typed_item: Option<TypedItem>,
    /// Whether a typed text is never meant as a filter.
    is_typed_only: bool,
    pub(super) filter: Field,
    /// The indices of the items that match the filter, best first.
    matches: Vec<usize>,
    list: List,
}

impl Picker {
    pub fn new(title: impl Into<String>, items: impl IntoIterator<Item = Item>) -> Self {
        let items: Vec<_> = items.into_iter().collect();
        Self {
            title: title.into(),
            note: String::new(),
            matches: (0..items.len()).collect(),
            given_items: items.len(),
            typed_item: None,
            is_typed_only: false,
            items,
            filter: Field::single_line("type to filter"),
            list: List::default(),
        }
    }

    /// Sets an explanation that is shown above the list.
    pub fn note(self, note: impl Into<String>) -> Self {
        Self { note: note.into(), ..self }
    }

    /// Lets the operator choose a name that isn't listed. `item` builds the entry for it, which is
    /// shown after the matches.
    pub fn accepting_typed(self, item: impl Fn(&str) -> Item + 'static) -> Self {
        Self { typed_item: Some(Box::new(item)), ..self }
    }

    /// Like [`Self::accepting_typed`], but the typed name replaces the list, so that it can't choose
    /// an item that happens to match it.
    pub fn or_typed(self, placeholder: &str, item: impl Fn(&str) -> Item + 'static) -> Self {
        let filter = Field::single_line(placeholder);
        Self { is_typed_only: true, filter, ..self.accepting_typed(item) }
    }

    pub fn starting_at(mut self, name: &str) -> Self {
        self.list.cursor = self.items.iter().position(|item| item.name == name).unwrap_or(0);
        self
    }

    pub(super) fn on_key(&mut self, key: KeyEvent) {
        match (key.code, key.modifiers) {
            (KeyCode::Down, _) | (KeyCode::Char('n'), KeyModifiers::CONTROL) => self.scroll(1),
            (KeyCode::Up, _) | (KeyCode::Char('p'), KeyModifiers::CONTROL) => self.scroll(-1),
            (KeyCode::PageDown, _) => self.scroll(MAX_ROWS as isize),
            (KeyCode::PageUp, _) => self.scroll(-(MAX_ROWS as isize)),
            _ if self.filter.on_key(key) => self.refilter(),
            _ => {}
        }
    }

    pub fn scroll(&mut self, rows: isize) {
        self.list.move_by(rows, self.matches.len());
    }

    pub fn click(&mut self, position: Position) -> bool {
        self.list.click(position, self.matches.len())
    }

    pub(super) fn paste(&mut self, text: &str) {
        self.filter.insert(text);
        self.refilter();
    }

    /// Applies the filter. An exact name comes first, then matches in names, then matches in
    /// descriptions.
    fn refilter(&mut self) {
        let query = self.filter.text();
        self.items.truncate(self.given_items);
        let items =
            if self.is_typed_only && !query.trim().is_empty() { &[] } else { &self.items[..] };
        let exact = items.iter().position(|item| item.name == query.trim());
        let by_name = rank(&query, items.iter().map(|item| &item.name));
        let lower = query.to_lowercase();
        let by_about = (0..items.len()).filter(|i| items[*i].about.to_lowercase().contains(&lower));
        let mut seen = HashSet::new();
        let all = exact.into_iter().chain(by_name).chain(by_about);
        self.matches = all.filter(|index| seen.insert(*index)).collect();
        self.list.cursor = 0;
        if let Some(typed_item) = &self.typed_item
            && exact.is_none()
            && !query.trim().is_empty()
        {
            self.matches.push(self.items.len());
            self.items.push(typed_item(query.trim()));
        }
    }

    pub(super) fn choose(mut self, app: &mut App) {
        match self.matches.get(self.list.cursor) {
            Some(index) => (self.items.swap_remove(*index).then)(app),
            None => app.dialogs.open(self),
        }
    }

    pub(super) fn draw(&mut self, buf: &mut Buffer, area: Rect, appearance: &Appearance) {
        let max_width = inner_width(area, WIDTH);
        let note = self.note.lines().map(|line| Line::from(appearance.span(Tone::Text, line)));
        let mut note: Vec<_> = note.flat_map(|line| wrap(&line, max_width.into())).collect();
        if !note.is_empty() {
            note.push(Line::default());
        }
        let rows = self.given_items + usize::from(self.typed_item.is_some());
        let rows = rows.clamp(1, MAX_ROWS) as u16;
        let size = (max_width, to_rows(note.len()).saturating_add(FILTER_ROWS + rows));
        let inner = frame(buf, area, Panel::new(self.title.as_str()), size, appearance);
        let parts = [Constraint::Fill(1), 1.into(), 1.into(), rows.into()];
        let [top, filter, rule, list] = Layout::vertical(parts).areas(inner);
        put_lines(buf, top, &note, appearance);
        let [mark, filter] = Layout::horizontal([2.into(), Constraint::Fill(1)]).areas(filter);
        put(
            buf,
            mark,
            0,
            &appearance.span(Tone::Accent, appearance.glyphs.chevron).into(),
            appearance,
        );
        self.filter.draw(buf, filter, true, appearance);
        let line = appearance.glyphs.horizontal().repeat(max_width.into());
        put(buf, rule, 0, &appearance.span(Tone::Border, line).into(), appearance);

        if self.matches.is_empty() {
            empty(buf, list, "Nothing matches.", "", appearance);
        }
        let names =
            self.items.iter().map(|item| width(&item.name)).max().unwrap_or(0).min(MAX_NAME_WIDTH);
        let row = |index: usize, max_width| {
            let Item { name, about, tag, .. } = &self.items[self.matches[index]];
            let gap = " ".repeat(names.saturating_sub(width(name)) + 2);
            let left = vec![
                appearance.span(Tone::Strong, name),
                gap.into(),
                appearance.span(Tone::Muted, about),
            ];
            spread(&left.into(), &appearance.span(tag.0, &tag.1).into(), max_width, appearance)
        };
        let list = list.outer(Margin::new(1, 0)).intersection(area);
        self.list.draw(buf, list, (self.matches.len(), true), appearance, row);
    }
}

impl From<Picker> for Dialog {
    fn from(picker: Picker) -> Self {
        Self::Pick(picker)
    }
}
