//! Adapts a theme to the colours and symbols that the terminal supports.

use std::collections::BTreeMap;
use std::ops::Index;
use std::time::Duration;

use jiff::Timestamp;
use ratatui::buffer::{Buffer, Cell};
use ratatui::layout::Rect;
use ratatui::style::{Color, Modifier, Style};
use ratatui::text::Span;

use super::line::one_line;
use super::{Glyphs, Theme, Tone, color};
use crate::config::UiConfig;

/// How long a spinner shows each frame.
pub const SPINNER_INTERVAL: Duration = Duration::from_millis(100);

/// The palette's names that an agent without a colour may be given.
const HUES: [&str; 8] = ["blue", "green", "purple", "orange", "cyan", "pink", "yellow", "teal"];

/// The range of colours that a terminal supports.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Colors {
    /// Attributes only.
    None,
    Ansi,
    Indexed,
    #[default]
    True,
}

/// What a terminal can show.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Terminal {
    pub colors: Colors,
    pub ascii: bool,
}

impl Terminal {
    /// Detects the terminal's capabilities. The settings take precedence over the environment,
    /// which `var` looks up.
    pub fn detect(ui: &UiConfig, var: impl Fn(&str) -> Option<String>) -> Self {
        let var = |name| var(name).filter(|value| !value.is_empty()).map(|v| v.to_lowercase());
        let term = var("TERM").unwrap_or_default();
        let basic = matches!(&*term, "linux" | "dumb" | "ansi") || term.starts_with("vt");
        let colors = if !ui.color.unwrap_or_else(|| var("NO_COLOR").is_none() && term != "dumb") {
            Colors::None
        } else if matches!(var("COLORTERM").as_deref(), Some("truecolor" | "24bit")) {
            Colors::True
        } else if basic {
            Colors::Ansi
        } else {
            Colors::Indexed
        };
        let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(var);
        let legacy = locale.is_some_and(|locale| !locale.replace('-', "").contains("utf8"));
        Self { colors, ascii: ui.ascii.unwrap_or(basic || legacy) }
    }
}

impl Colors {
    fn reduce(self, color: Color) -> Option<Color> {
        match self {
            Self::None => None,
            Self::Ansi => Some(color::to_ansi(color)),
            Self::Indexed => Some(color::to_indexed(color)),
            Self::True => Some(color),
        }
    }
}

/// The styles and symbols to draw with: a theme, adapted to the terminal. Index it with a [`Tone`].
#[derive(Clone, Debug, PartialEq)]
pub struct Appearance {
    pub glyphs: &'static Glyphs,
    colors: Colors,
    styles: Vec<Style>,
    palette: BTreeMap<String, Color>,
}

impl Default for Appearance {
    fn default() -> Self {
        Self::new(&Theme::default(), Terminal::default())
    }
}

impl Index<Tone> for Appearance {
    type Output = Style;

    fn index(&self, tone: Tone) -> &Style {
        &self.styles[tone as usize]
    }
}

impl Appearance {
    pub fn new(theme: &Theme, Terminal { colors, ascii }: Terminal) -> Self {
        let roles = match colors {
            // With few or no colours, the default theme is used, because it also marks everything
            // with attributes such as bold.
            Colors::None | Colors::Ansi => &Theme::default(),
            Colors::Indexed => &theme.without_line_backgrounds(),
            Colors::True => theme,
        };
        let reduce = |color: Option<Color>| colors.reduce(color?);
        let styles = roles.styles().map(|s| Style { fg: reduce(s.fg), bg: reduce(s.bg), ..s });
        let palette = roles.palette.iter();
        Self {
            glyphs: if ascii { &Glyphs::ASCII } else { &Glyphs::UNICODE },
            colors,
            styles: styles.collect(),
            palette: palette.filter_map(|(n, c)| Some((n.clone(), colors.reduce(*c)?))).collect(),
        }
    }

    /// A span of any text, sanitised and joined into one line.
    pub fn span(&self, tone: Tone, text: impl AsRef<str>) -> Span<'static> {
        Span::styled(one_line(text.as_ref()).into_owned(), self[tone])
    }

    /// The colour that an agent's file names, or else one that its name picks.
    pub fn agent(&self, name: &str, color: Option<&str>) -> Style {
        let named = color.map(|word| word.trim().to_lowercase()).and_then(|word| {
            self.palette.get(&word).copied().or_else(|| self.colors.reduce(color::parse(&word)?))
        });
        // A simple polynomial hash, modulo a prime, gives a name the same colour in every release.
        let hash =
            name.bytes().fold(0_usize, |hash, byte| (hash * 31 + usize::from(byte)) % 65_521);
        let fg = named.or_else(|| self.palette.get(HUES[hash % HUES.len()]).copied());
        Style { fg, ..Style::new() }
    }

    pub fn spinner(&self, now: Timestamp) -> &'static str {
        let turns = u128::from(now.as_millisecond().unsigned_abs()) / SPINNER_INTERVAL.as_millis();
        self.glyphs.spinner[(turns % self.glyphs.spinner.len() as u128) as usize]
    }

    /// Empties an area to the theme's background.
    pub fn clear(&self, buf: &mut Buffer, area: Rect) {
        let mut blank = Cell::EMPTY;
        blank.set_style(self[Tone::Base]);
        for position in area.intersection(buf.area).positions() {
            buf[position].clone_from(&blank);
        }
    }

    /// Marks a drawn row as selected. The row's first column shows the cursor symbol.
    pub fn select(&self, buf: &mut Buffer, row: Rect, focused: bool) {
        let row = row.intersection(buf.area);
        let tone = if focused { Tone::Selection } else { Tone::SelectionBlur };
        self.highlight(buf, row, tone);
        if !row.is_empty() && !self[tone].add_modifier.contains(Modifier::REVERSED) {
            let cursor = self[if focused { Tone::Accent } else { Tone::Muted }];
            buf[row.as_position()].set_symbol(self.glyphs.cursor).set_style(cursor);
        }
    }

    /// Applies a tone on top of what is already drawn.
    pub(super) fn highlight(&self, buf: &mut Buffer, area: Rect, tone: Tone) {
        let mut style = self[tone].remove_modifier(Modifier::DIM);
        if style.add_modifier.contains(Modifier::REVERSED) {
            // The colours are reset first, because reversing would turn each of them into a patch
            // of background.
            style = Style::new().fg(Color::Reset).patch(self[Tone::Base]).patch(style);
        }
        buf.set_style(area, style);
    }
}
