//! Parses JSON as models write it: with comments, trailing commas, and raw newlines in strings.
//!
//! Nothing is guessed or completed. Where the meaning is unclear, parsing stops with an error.

use super::MAX_NESTING;

/// A JSON value. A number keeps the text that it was written as.
#[derive(Clone, Debug, PartialEq)]
pub enum Json {
    Null,
    Bool(bool),
    Number(String),
    Text(String),
    List(Vec<Json>),
    Object(Object),
}

/// An object's members in their written order, including repeated keys. The keys are converted to
/// snake case.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Object(pub Vec<(String, Json)>);

/// Why an object can't be parsed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JsonError {
    /// The text ends inside the object.
    Unclosed,
    TooDeep,
    Expected(&'static str),
}

/// The result of parsing one object, whether or not that succeeded.
#[derive(Debug)]
pub struct ParsedObject {
    pub object: Result<Object, JsonError>,
    /// The offset just past the closing brace, or that of the error.
    pub end: usize,
    /// The keys of the outermost object, as far as they were read.
    pub keys: Vec<String>,
}

impl Json {
    /// The trimmed text, if this is a string that is not blank.
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text.trim()).filter(|text| !text.is_empty()),
            Self::Null | Self::Bool(_) | Self::Number(_) | Self::List(_) | Self::Object(_) => None,
        }
    }

    /// The items of a list. Any other value counts as a list of one.
    pub fn items(&self) -> &[Self] {
        match self {
            Self::List(items) => items,
            one => std::slice::from_ref(one),
        }
    }
}

impl Object {
    /// Every value of `key`. A null is the same as no value.
    pub fn all<'a>(&'a self, key: &str) -> impl Iterator<Item = &'a Json> {
        self.0
            .iter()
            .filter(move |(name, value)| name == key && *value != Json::Null)
            .map(|(_, value)| value)
    }

    pub fn get(&self, key: &str) -> Option<&Json> {
        self.all(key).next()
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(key, _)| key.as_str())
    }
}

/// Parses the object that opens at `start`. `None` if that brace isn't followed by a key and a colon.
pub fn object_at(text: &str, start: usize) -> Option<ParsedObject> {
    // Looking no further than the next brace keeps the time linear for a text full of stray ones.
    let next_brace = text[start + 1..].find('{').map_or(text.len(), |offset| start + 1 + offset);
    Parser { text: &text[..next_brace], at: start + 1, keys: Vec::new() }.key().ok()?;

    let mut parser = Parser { text, at: start, keys: Vec::new() };
    let object = parser.object(1);
    Some(ParsedObject { object, end: parser.at, keys: parser.keys })
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
    keys: Vec<String>,
}

impl<'a> Parser<'a> {
    fn value(&mut self, depth: usize) -> Result<Json, JsonError> {
        match self.peek()? {
            '{' | '[' if depth >= MAX_NESTING => Err(JsonError::TooDeep),
            '{' => self.object(depth + 1).map(Json::Object),
            '[' => {
                self.separated(']', "`,` or `]`", |parser| parser.value(depth + 1)).map(Json::List)
            }
            '"' => self.string().map(Json::Text),
            _ => self.word(),
        }
    }

    fn object(&mut self, depth: usize) -> Result<Object, JsonError> {
        let member = |parser: &mut Self| {
            let key = parser.key()?;
            if depth == 1 {
                parser.keys.push(key.clone());
            }
            Ok((key, parser.value(depth)?))
        };
        self.separated('}', "`,` or `}`", member).map(Object)
    }

    /// Reads from an opening bracket to its `close`.
    fn separated<T>(
        &mut self,
        close: char,
        expected: &'static str,
        item: impl Fn(&mut Self) -> Result<T, JsonError>,
    ) -> Result<Vec<T>, JsonError> {
        self.at += 1;
        let mut items = Vec::new();
        while !self.eat(close)? {
            items.push(item(self)?);
            if !self.eat(',')? && self.peek()? != close {
                return Err(JsonError::Expected(expected));
            }
        }
        Ok(items)
    }

    fn key(&mut self) -> Result<String, JsonError> {
        if self.peek()? != '"' {
            return Err(JsonError::Expected("a key in double quotes"));
        }
        let key = self.string()?;
        if self.eat(':')? { Ok(snake_case(&key)) } else { Err(JsonError::Expected("`:`")) }
    }

    fn string(&mut self) -> Result<String, JsonError> {
        self.at += 1;
        let mut string = String::new();
        loop {
            match self.next()? {
                '"' => return Ok(string),
                '\\' => self.escape(&mut string)?,
                c => string.push(c),
            }
        }
    }

    /// Reads what follows a backslash. An escape that JSON lacks, as in the pattern `\d+`, stays as
    /// it was written.
    fn escape(&mut self, string: &mut String) -> Result<(), JsonError> {
        let from_backslash = &self.text[self.at - 1..];
        // A character takes one `\uXXXX`, or two if it is a surrogate pair.
        let parse_unicode = |length: usize| {
            let escape = from_backslash.get(..length)?;
            Some((length, serde_json::from_str::<char>(&format!("\"{escape}\"")).ok()?))
        };
        let one_escape = r"\uXXXX".len();
        if from_backslash.starts_with("\\u")
            && let Some((length, c)) =
                parse_unicode(one_escape).or_else(|| parse_unicode(2 * one_escape))
        {
            self.at += length - 1;
            string.push(c);
            return Ok(());
        }
        match self.next()? {
            'n' => string.push('\n'),
            'r' => string.push('\r'),
            't' => string.push('\t'),
            'b' => string.push('\u{8}'),
            'f' => string.push('\u{c}'),
            c @ ('"' | '\\' | '/' | '\'') => string.push(c),
            c => string.extend(['\\', c]),
        }
        Ok(())
    }

    fn word(&mut self) -> Result<Json, JsonError> {
        let rest = self.rest();
        let Some(length) = rest.find(|c: char| !c.is_ascii_alphanumeric() && !"+-.".contains(c))
        else {
            return Err(self.unclosed_error());
        };
        let value = match &rest[..length] {
            "null" | "None" => Json::Null,
            "true" | "True" => Json::Bool(true),
            "false" | "False" => Json::Bool(false),
            number if number.parse::<f64>().is_ok() => Json::Number(number.to_owned()),
            _ => return Err(JsonError::Expected("a value, such as a string in double quotes")),
        };
        self.at += length;
        Ok(value)
    }

    /// The next character that is neither space nor comment.
    fn peek(&mut self) -> Result<char, JsonError> {
        loop {
            let rest = self.rest().trim_start();
            self.at = self.text.len() - rest.len();
            let close = match rest.as_bytes() {
                [b'/', b'/', ..] | [b'#', b' ', ..] => "\n",
                [b'/', b'*', ..] => "*/",
                [b'/' | b'#'] => return Err(self.unclosed_error()),
                _ => return rest.chars().next().ok_or(JsonError::Unclosed),
            };
            let Some(length) = rest[2..].find(close) else { return Err(self.unclosed_error()) };
            self.at += 2 + length + close.len();
        }
    }

    /// Consumes the next character if it is `wanted`, and returns whether it was.
    fn eat(&mut self, wanted: char) -> Result<bool, JsonError> {
        let found = self.peek()? == wanted;
        if found {
            self.at += 1;
        }
        Ok(found)
    }

    fn next(&mut self) -> Result<char, JsonError> {
        let c = self.rest().chars().next().ok_or(JsonError::Unclosed)?;
        self.at += c.len_utf8();
        Ok(c)
    }

    /// Moves to the end of the text, and returns the error for an object that never closes.
    fn unclosed_error(&mut self) -> JsonError {
        self.at = self.text.len();
        JsonError::Unclosed
    }

    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }
}

/// Converts a key to snake case. Otherwise `dependsOn` would be ignored as an unknown key, and a
/// dependency would be dropped silently.
fn snake_case(key: &str) -> String {
    let mut snake = String::with_capacity(key.len());
    let mut in_word = false;
    for c in key.trim().chars() {
        if in_word && c.is_ascii_uppercase() {
            snake.push('_');
        }
        in_word = c.is_ascii_lowercase();
        snake.push(if matches!(c, '-' | ' ') { '_' } else { c.to_ascii_lowercase() });
    }
    snake
}
