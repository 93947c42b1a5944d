//! One word of a command line, with its quotes taken off.

/// One word of a command line, without its quotes.
#[derive(Clone, Debug, PartialEq)]
pub struct Word {
    pub text: String,
    pub expansion: Expansion,
}

/// How the shell will expand a word, from the least change to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Expansion {
    Literal,
    Glob,
    /// The word starts with `~`.
    Home,
    /// The word could become anything, because it has a variable, a substitution or a brace list.
    Unknown,
}

impl Word {
    /// Parses a word's source. `$?` counts as literal, because it is always a number and models
    /// often print it.
    pub fn new(source: &str) -> Self {
        let mut word = Self { text: String::new(), expansion: Expansion::Literal };
        let mut quote = None;
        let mut in_braces = false;
        let mut chars = source.chars().peekable();
        while let Some(c) = chars.next() {
            let next = chars.peek().copied();
            let expansion = match (quote, c) {
                (None, '\'' | '"') => {
                    quote = Some(c);
                    continue;
                }
                (Some(open), _) if c == open => {
                    quote = None;
                    continue;
                }
                (Some('\''), _) => Expansion::Literal,
                (_, '\\')
                    if quote.is_none() || matches!(next, Some('$' | '`' | '"' | '\\' | '\n')) =>
                {
                    word.text.extend(chars.next().filter(|escaped| *escaped != '\n'));
                    continue;
                }
                (_, '$') if matches!(next, None | Some('?')) => Expansion::Literal,
                (Some(_), '$') if matches!(next, Some('"' | ' ' | '|' | ')')) => Expansion::Literal,
                (_, '$' | '`') => Expansion::Unknown,
                (Some(_), _) => Expansion::Literal,
                (None, '*' | '?' | '[') => Expansion::Glob,
                (None, '~') if word.text.is_empty() || word.text.ends_with(['=', ':']) => {
                    Expansion::Home
                }
                (None, ',') if in_braces => Expansion::Unknown,
                (None, '.') if in_braces && next == Some('.') => Expansion::Unknown,
                (None, ' ' | '\t' | '\n' | ';' | '&' | '|' | '<' | '>' | '(' | ')') => {
                    Expansion::Unknown
                }
                (None, _) => Expansion::Literal,
            };
            in_braces |= quote.is_none() && c == '{';
            word.expansion = word.expansion.max(expansion);
            word.text.push(c);
        }
        if quote.is_some() {
            word.expansion = Expansion::Unknown;
        }
        word
    }

    /// Whether this, in front of a command, sets a variable for it.
    pub fn is_assignment(&self) -> bool {
        self.text.split_once('=').is_some_and(|(name, _)| {
            name.trim_end_matches('+').chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        })
    }

    /// The word with `~`, `$HOME`, `$PWD` and the given variables filled in, if it has any of them.
    ///
    /// This is a guess at what the shell will do, so it may only serve to restrict a command.
    pub fn substituted(&self, variables: &[(String, String)]) -> Option<Self> {
        /// Bounds the growth of a word that repeats a long variable.
        const LONGEST: usize = 4096;
        if self.expansion < Expansion::Home {
            return None;
        }
        let home = etcetera::home_dir().unwrap_or_default().to_string_lossy().into_owned();
        let value_of = |name: &str| match variables.iter().rfind(|(known, _)| known == name) {
            Some((_, value)) => Some(value.as_str()),
            None if name == "HOME" => Some(home.as_str()),
            None => (name == "PWD").then_some("."),
        };
        let source = match self.text.strip_prefix('~') {
            Some(rest) if rest.is_empty() || rest.starts_with('/') => format!("${{HOME}}{rest}"),
            _ => self.text.clone(),
        };
        let mut parts = source.split('$');
        let mut text = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let end = part.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
            let braced = part.strip_prefix('{').and_then(|part| part.split_once('}'));
            let (name, rest) = braced.unwrap_or_else(|| part.split_at(end.unwrap_or(part.len())));
            if text.len() >= LONGEST {
                return None;
            }
            text.extend([value_of(name)?, rest]);
        }
        let expansion =
            if text.contains(['*', '?', '[']) { Expansion::Glob } else { Expansion::Literal };
        (text != self.text).then_some(Self { text, expansion })
    }

    /// The word as a program's name, without its folder.
    pub fn program(&self) -> &str {
        self.text.rsplit('/').next().unwrap_or_default()
    }
}

pub fn texts(words: &[Word]) -> Vec<&str> {
    words.iter().map(|word| word.text.as_str()).collect()
}
