//! Parses the header of a Markdown agent or skill file. It is meant to be YAML, but common mistakes
//! are accepted too.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

use super::Problem;
use super::source::Source;

/// The keys that end a description in a header that isn't valid YAML, in the form that
/// `normalize_key` gives.
const KNOWN_KEYS: &[&str] = &[
    "name",
    "description",
    "tools",
    "allowedtools",
    "disallowedtools",
    "permissionmode",
    "readonly",
    "model",
    "color",
    "skills",
    "skillsondemand",
    "backend",
    "stack",
    "reflect",
    "reflector",
    "breaker",
    "escalateto",
    "hooks",
    "maxturns",
    "mcpservers",
    "memory",
    "background",
    "effort",
    "isolation",
    "version",
    "license",
    "metadata",
    "paths",
    "argumenthint",
    "disablemodelinvocation",
    "userinvocable",
];

/// A file's front matter, between two lines of `---`.
pub(super) struct Header {
    /// The fields, in the file's order. A key may repeat.
    pub fields: Vec<Field>,
    /// The line of the opening `---`.
    pub line: usize,
    /// What follows the header. `None` if it never closes.
    pub body: Option<String>,
}

/// One key of a header, with its value.
pub(super) struct Field {
    /// The key, in the form that `normalize_key` gives.
    pub key: String,
    pub line: usize,
    /// What follows the colon, as written.
    pub raw: String,
    /// The parsed value, or `None` if `raw` isn't valid YAML.
    pub value: Option<Value>,
}

impl Header {
    /// Parses a file's header. Returns `None` if the file doesn't start with one.
    pub fn of(source: &Source) -> Option<Self> {
        let (blank, start) =
            source.text.split_at(source.text.len() - source.text.trim_start().len());
        let line = blank.matches('\n').count() + 1;
        let (_, mut rest) = split_line(start).filter(|(first, _)| is_fence(first))?;
        let mut lines = Vec::new();
        let body = loop {
            let Some((next, after)) = split_line(rest) else { break None };
            if is_fence(next) {
                break Some(after.trim().to_owned());
            }
            lines.push(next);
            rest = after;
        };
        Some(Self { fields: fields(&lines, line + 1), line, body })
    }

    pub fn body(&self, source: &Source) -> Result<&str, Problem> {
        let unclosed =
            || source.problem(self.line, "the header never closes", "end it with a line of `---`");
        self.body.as_deref().ok_or_else(unclosed)
    }

    pub fn get(&self, key: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.key == key)
    }

    pub fn text(&self, key: &str) -> Option<String> {
        self.get(key)?.text()
    }

    /// The line of `key`, or else of the header.
    pub fn line_of(&self, key: &str) -> usize {
        self.get(key).map_or(self.line, |field| field.line)
    }

    /// For each of `keys` that is given more than once, its second field.
    pub fn repeats<'a>(&'a self, keys: &'a [&str]) -> impl Iterator<Item = &'a Field> {
        keys.iter().filter_map(|key| self.fields.iter().filter(|field| field.key == *key).nth(1))
    }
}

impl Field {
    /// The value as text, or `None` if it is empty. What YAML reads as another type, such as `007`
    /// or `[old]`, is returned as written.
    pub fn text(&self) -> Option<String> {
        let text = match &self.value {
            Some(Value::String(text)) => text.trim(),
            Some(Value::Null) => "",
            _ => self.raw.trim(),
        };
        (!text.is_empty()).then(|| text.to_owned())
    }

    /// The globs in a YAML list or between commas. People leave `**/*.ts` unquoted, which isn't YAML.
    pub fn globs(&self) -> Option<Vec<String>> {
        let items: Vec<&str> = match &self.value {
            Some(Value::Array(items)) => items.iter().map(Value::as_str).collect::<Option<_>>()?,
            Some(Value::String(text)) => vec![text],
            _ => self.raw.lines().map(|line| line.trim().trim_start_matches("- ")).collect(),
        };
        let mut depth = 0_usize;
        let mut is_separator = |c: char| {
            match c {
                '{' => depth += 1,
                '}' => depth = depth.saturating_sub(1),
                _ => {}
            }
            c == ',' && depth == 0
        };
        let globs =
            items.into_iter().flat_map(|item| item.split(&mut is_separator).collect::<Vec<_>>());
        let globs = globs.map(|glob| glob.trim().trim_matches(['"', '\'']).to_owned());
        Some(globs.filter(|glob| !glob.is_empty()).collect::<Vec<_>>())
            .filter(|globs| !globs.is_empty())
    }

    /// The names in a YAML list or between commas, each once. `None` if it can't be read as either.
    pub fn names(&self) -> Option<Vec<String>> {
        let text = match &self.value {
            Some(Value::Null) => String::new(),
            Some(Value::String(text)) => text.clone(),
            // YAML cuts `[Bash(a, b)]` at its comma; joining mends that.
            Some(Value::Array(items)) => {
                items.iter().map(Value::as_str).collect::<Option<Vec<_>>>()?.join(", ")
            }
            Some(_) => return None,
            None if self.raw.trim().contains('\n') => return None,
            None => {
                let raw = self.raw.trim();
                raw.strip_prefix('[')
                    .and_then(|raw| raw.strip_suffix(']'))
                    .unwrap_or(raw)
                    .to_owned()
            }
        };
        let text = text.replace(crate::schema::is_invisible, " ");
        let mut names = split_outside_parentheses(&text, |c| matches!(c, ',' | ';' | '\n'))?;
        let mut seen = HashSet::new();
        names.retain(|name| seen.insert(name.clone()));
        Some(names)
    }
}

/// Splits `text` at the separators outside parentheses. Returns `None` if the parentheses don't
/// match, or if there is a bracket or brace outside them.
pub(super) fn split_outside_parentheses(
    text: &str,
    separates: impl Fn(char) -> bool,
) -> Option<Vec<String>> {
    let mut depth = 0_usize;
    let mut parts = vec![String::new()];
    for c in text.chars() {
        match c {
            '(' => depth += 1,
            ')' => depth = depth.checked_sub(1)?,
            '[' | ']' | '{' | '}' if depth == 0 => return None,
            _ => {}
        }
        if depth == 0 && separates(c) {
            parts.push(String::new());
        } else {
            parts.last_mut()?.push(c);
        }
    }
    let names =
        parts.iter().map(|part| part.trim_matches(is_padding)).filter(|name| !name.is_empty());
    (depth == 0).then(|| names.map(str::to_owned).collect())
}

/// The first line, and the rest.
fn split_line(text: &str) -> Option<(&str, &str)> {
    (!text.is_empty()).then(|| text.split_once('\n').unwrap_or((text, "")))
}

fn is_padding(c: char) -> bool {
    c.is_whitespace() || "\"'`“”‘’\u{200b}\u{feff}".contains(c)
}

fn is_fence(line: &str) -> bool {
    let line = line.trim_end();
    line.len() >= 3 && line.bytes().all(|byte| byte == b'-')
}

/// Normalizes a key, so that `disallowedTools`, `disallowed-tools` and `"Disallowed_Tools"` are
/// equal.
fn normalize_key(key: &str) -> String {
    key.trim_matches(is_padding).replace(['-', '_', ' '], "").to_lowercase()
}

/// The key with which `line` starts in its first column, and the rest of the line.
pub(super) fn key_of(line: &str) -> Option<(String, &str)> {
    let (key, rest) = line.split_once([':', '：', '='])?;
    let starts_well = !line.starts_with(|c: char| c.is_whitespace() || c == '-');
    let key = normalize_key(key);
    (starts_well && !key.is_empty() && key.chars().all(char::is_alphanumeric))
        .then_some((key, rest))
}

fn yaml(text: &str) -> Option<Map<String, Value>> {
    serde_saphyr::from_str(text).ok()
}

fn fields(lines: &[&str], first_line: usize) -> Vec<Field> {
    let mut pieces = split_at_keys(lines, first_line);
    let Some(parsed_header) = yaml(&(lines.join("\n") + "\n")) else {
        for piece in &mut pieces {
            let alone = yaml(&format!("key: {}\n", piece.raw)).filter(|map| map.len() == 1);
            piece.value = alone.and_then(|mut map| map.remove("key"));
        }
        return pieces;
    };
    let mut by_key = HashMap::<_, Vec<_>>::new();
    for piece in pieces.into_iter().rev() {
        by_key.entry(piece.key.clone()).or_default().push(piece);
    }
    let field = |(key, value): (String, Value)| {
        let key = normalize_key(&key);
        match by_key.get_mut(&key).and_then(Vec::pop) {
            Some(piece) => Field { value: Some(value), ..piece },
            None => Field { key, line: first_line, raw: value.to_string(), value: Some(value) },
        }
    };
    let mut fields: Vec<Field> = parsed_header.into_iter().map(field).collect();
    // A quote that closes too late hides the keys inside it from YAML, but a limit still counts.
    fields.extend(LIMITS.iter().filter_map(|limit| by_key.remove(*limit)).flatten());
    fields
}

/// Cuts a header at its keys. A description may hold examples such as `user: …`, so only a known key ends it.
fn split_at_keys(lines: &[&str], first_line: usize) -> Vec<Field> {
    let indent = |line: &&str| line.len() - line.trim_start_matches([' ', '\t']).len();
    let margin = lines.iter().filter(|line| !line.trim().is_empty()).map(indent).min().unwrap_or(0);
    let mut pieces: Vec<Field> = Vec::new();
    for (index, line) in lines.iter().enumerate() {
        let line = line.get(margin..).unwrap_or_default();
        let in_description = pieces.last().is_some_and(|piece| piece.key == "description");
        let is_known = |key: &str| {
            KNOWN_KEYS.contains(&key) || misspelt_limit(key).or(misspelt_key(key)).is_some()
        };
        match (key_of(line).filter(|(key, _)| !in_description || is_known(key)), pieces.last_mut())
        {
            (Some((key, rest)), _) => {
                pieces.push(Field {
                    key,
                    line: first_line + index,
                    raw: rest.trim_start().to_owned(),
                    value: None,
                });
            }
            (None, Some(piece)) => piece.raw.extend(["\n", line]),
            (None, None) => {}
        }
    }
    pieces
}

/// The keys that take tools away, so that overlooking one would widen an agent's rights.
pub(super) const LIMITS: [&str; 5] =
    ["tools", "allowedtools", "disallowedtools", "permissionmode", "readonly"];

/// The key of `LIMITS` that `key` misses by one letter.
pub(super) fn misspelt_limit(key: &str) -> Option<&'static str> {
    LIMITS.into_iter().find(|limit| is_near_miss(key, limit))
}

/// The key of ours that `key` misses by one letter. Other programs have keys of their own, so other
/// unknown keys aren't mistakes.
pub(super) fn misspelt_key(key: &str) -> Option<&'static str> {
    let ours = ["backend", "reflect", "reflector", "escalate_to", "breaker"];
    ours.into_iter().find(|ours| is_near_miss(key, &ours.replace('_', "")))
}

/// Whether `key` is unknown and one edit away from `meant`. This runs for every key of every file,
/// so the cheap tests come first.
fn is_near_miss(key: &str, meant: &str) -> bool {
    key.chars().count().abs_diff(meant.len()) <= 1
        && !KNOWN_KEYS.contains(&key)
        && strsim::osa_distance(key, meant) == 1
}
