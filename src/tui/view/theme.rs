//! Themes: a palette, and a style for each role. `docs/reference/themes.md` has the format.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::{fs, io};

use include_dir::{Dir, include_dir};
use ratatui::style::{Color, Modifier, Style};
use serde::Deserialize;
use toml::Spanned;

use super::color;
use crate::config::{BUILT_IN, Problem};
use crate::paths::readable_entries;
use crate::text;

static THEMES: Dir = include_dir!("$CARGO_MANIFEST_DIR/themes");

const DEFAULT: &str = "default";
const MAX_BYTES: u64 = 64 << 10;
const ATTRIBUTES: [(&str, Modifier); 6] = [
    ("bold", Modifier::BOLD),
    ("dim", Modifier::DIM),
    ("italic", Modifier::ITALIC),
    ("underline", Modifier::UNDERLINED),
    ("reverse", Modifier::REVERSED),
    ("strike", Modifier::CROSSED_OUT),
];

macro_rules! tones {
    ($($(#[$doc:meta])* $tone:ident $key:literal,)*) => {
        /// A role that a theme gives a style.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Tone {
            $($(#[$doc])* $tone,)*
        }

        impl Tone {
            /// Every tone, with its key in a theme file.
            pub const ALL: &[(Self, &str)] = &[$((Self::$tone, $key),)*];
        }
    };
}

tones! {
    /// The text and background of the whole screen.
    Base "base",
    /// Ordinary text, which leaves the base showing.
    Text "text",
    Strong "strong",
    Muted "muted",
    Accent "accent",
    Border "border",
    BorderFocus "border_focus",
    Title "title",
    TitleFocus "title_focus",
    Selection "selection",
    /// The selection in a pane that doesn't have the focus.
    SelectionBlur "selection_blur",
    /// A key's name in a hint.
    Key "key",
    /// A word that stands out as a label, such as the pace.
    Badge "badge",
    Success "success",
    /// Warnings, and anything that waits for the operator.
    Warning "warning",
    Error "error",
    Match "match",
    MatchCurrent "match_current",
    Heading "heading",
    Link "link",
    Code "code",
    Thought "thought",
    Added "added",
    Removed "removed",
    AddedLine "added_line",
    RemovedLine "removed_line",
    AddedWord "added_word",
    RemovedWord "removed_word",
    Keyword "keyword",
    String "string",
    Comment "comment",
    Constant "constant",
    Function "function",
    Type "type",
}

/// A named palette, and a style for each [`Tone`].
#[derive(Clone, Debug, PartialEq)]
pub struct Theme {
    pub name: String,
    pub(super) palette: BTreeMap<String, Color>,
    /// The style of each role, unparsed, so that a theme's palette also recolours the roles that it
    /// inherits.
    roles: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    extends: Option<Spanned<String>>,
    #[serde(default)]
    palette: BTreeMap<String, Spanned<String>>,
    #[serde(default)]
    roles: BTreeMap<String, Spanned<String>>,
}

impl Default for Theme {
    fn default() -> Self {
        Self::built_in(DEFAULT).unwrap_or_else(Self::blank)
    }
}

impl Theme {
    /// Where the user's themes are, under our config folder.
    pub fn folder(config: &Path) -> PathBuf {
        config.join("themes")
    }

    /// The user's themes and the built-in ones, sorted.
    pub fn names(config: &Path) -> Vec<String> {
        let entries = readable_entries(Self::folder(config));
        let built_in = THEMES.files().map(|file| file.path().to_owned());
        let names: BTreeSet<_> = (entries.map(|entry| entry.path()).chain(built_in))
            .filter_map(|path| Some(path.file_name()?.to_str()?.strip_suffix(".toml")?.to_owned()))
            .filter(|name| !name.starts_with('.'))
            .collect();
        names.into_iter().collect()
    }

    /// The user's file of that name, or else the built-in theme.
    pub fn load(config: &Path, name: &str) -> Result<Self, Problem> {
        let path = Self::folder(config).join(format!("{name}.toml"));
        let names = Self::names(config);
        if !names.iter().any(|known| known == name) {
            let hint = suggest(name, names.iter().map(String::as_str));
            return Err(Problem::new(path, format!("there is no theme called `{name}`"), hint));
        }
        match (read(&path), Self::built_in(name)) {
            (Ok(bytes), same_name) => {
                Self::parse(name, &path, &text::decode(&bytes), same_name.unwrap_or_default())
            }
            (Err(_), Some(built_in)) if path.symlink_metadata().is_err() => Ok(built_in),
            (Err(error), _) => Err(Problem::new(
                path,
                format!("can't read this file: {error}"),
                "check the path and its permissions",
            )),
        }
    }

    pub fn built_in(name: &str) -> Option<Self> {
        let file = THEMES.get_file(format!("{name}.toml"))?;
        let base = if name == DEFAULT { Self::blank() } else { Self::default() };
        Self::parse(name, Path::new(BUILT_IN), file.contents_utf8()?, base).ok()
    }

    fn blank() -> Self {
        Self { name: DEFAULT.to_owned(), palette: BTreeMap::new(), roles: BTreeMap::new() }
    }

    fn parse(name: &str, path: &Path, source: &str, mut theme: Self) -> Result<Self, Problem> {
        let problem = |span: Range<usize>, cause: String, hint: String| {
            let line = source.bytes().take(span.start).filter(|byte| *byte == b'\n').count() + 1;
            Problem::new(path, cause, hint).at(line)
        };
        let file: File = toml::from_str(source).map_err(|error| {
            let hint =
                "a theme has `extends`, `[palette]` and `[roles]`, with each value in quotes";
            problem(error.span().unwrap_or_default(), error.message().to_owned(), hint.to_owned())
        })?;
        if let Some(base) = file.extends {
            theme = Self::built_in(base.get_ref()).ok_or_else(|| {
                let names = THEMES.files().filter_map(|file| file.path().file_stem()?.to_str());
                let cause = format!("there is no built-in theme called `{base}`");
                problem(base.span(), cause, suggest(base.get_ref(), names))
            })?;
        }
        for (key, value) in file.palette {
            let color = color::parse(&value.get_ref().trim().to_lowercase()).ok_or_else(|| {
                let hint =
                    "write \"#rrggbb\", a number from 0 to 255 or an ANSI name such as \"bright-red\"";
                problem(value.span(), format!("`{value}` is not a colour"), hint.to_owned())
            })?;
            theme.palette.insert(key.to_lowercase(), color);
        }
        for (key, value) in file.roles {
            let keys = || Tone::ALL.iter().map(|(_, key)| *key);
            if !keys().any(|known| known == key) {
                let cause = format!("there is no role called `{key}`");
                return Err(problem(value.span(), cause, suggest(&key, keys())));
            }
            let words = value.get_ref().to_lowercase();
            theme.read_style(&words).map_err(|word| {
                let colors = theme.palette.keys().map(String::as_str);
                let hint = suggest(word, colors.chain(ATTRIBUTES.map(|(name, _)| name)));
                problem(value.span(), format!("`{word}` is not a colour or an attribute"), hint)
            })?;
            theme.roles.insert(key, words);
        }
        Ok(Self { name: name.to_owned(), ..theme })
    }

    /// Replaces the tinted backgrounds of changed lines with the default theme's styles. Among 256
    /// colours, a faint green and a faint red would both become the same grey.
    pub(super) fn without_line_backgrounds(&self) -> Self {
        let mut theme = self.clone();
        for (key, plain) in Self::default().roles {
            let words = theme.roles.entry(key).or_default();
            if words.ends_with("_wash") || words.ends_with("_mark") {
                *words = plain;
            }
        }
        theme
    }

    /// The style of each tone, in the order of [`Tone::ALL`].
    pub(super) fn styles(&self) -> impl Iterator<Item = Style> {
        let style = |key: &str| self.read_style(self.roles.get(key)?).ok();
        Tone::ALL.iter().map(move |(_, key)| style(key).unwrap_or_default())
    }

    /// Parses a style such as `bold red on #202020`. The error is the word that could not be
    /// parsed.
    fn read_style<'a>(&self, words: &'a str) -> Result<Style, &'a str> {
        let color =
            |word| self.palette.get(word).copied().or_else(|| color::parse(word)).ok_or(word);
        let mut words = words.split_whitespace();
        let mut style = Style::new();
        while let Some(word) = words.next() {
            style = match ATTRIBUTES.iter().find(|(name, _)| *name == word) {
                Some((_, attribute)) => style.add_modifier(*attribute),
                None if word == "on" => style.bg(color(words.next().ok_or(word)?)?),
                None => style.fg(color(word)?),
            };
        }
        Ok(style)
    }
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() || metadata.len() > MAX_BYTES {
        return Err(io::Error::other("a theme is a regular file of at most 64 KiB"));
    }
    fs::read(path)
}

fn suggest<'a>(word: &str, known: impl Iterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.collect();
    text::nearest(word, known.iter().copied()).map_or_else(
        || format!("use one of: {}", known.join(", ")),
        |nearest| format!("did you mean `{nearest}`?"),
    )
}
