//! What is wrong with a file, where, and what to try.

use std::fmt;
use std::path::PathBuf;

use crate::text;

/// Something that is wrong with a file, with a hint on how to fix it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub file: PathBuf,
    /// The line, counted from 1. It is `None` if the problem concerns the whole file.
    pub line: Option<usize>,
    pub cause: String,
    pub hint: String,
}

impl Problem {
    pub fn new(
        file: impl Into<PathBuf>,
        cause: impl Into<String>,
        hint: impl Into<String>,
    ) -> Self {
        Self { file: file.into(), line: None, cause: cause.into(), hint: hint.into() }
    }

    pub fn at(self, line: usize) -> Self {
        Self { line: Some(line), ..self }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        let cause = format!("{}{line}: {}", self.file.display(), self.cause);
        write!(f, "{}\n  hint: {}", one_line(&cause), one_line(&self.hint))
    }
}

impl std::error::Error for Problem {}

/// Every problem that was found, so that one edit can fix them all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Problems(pub Vec<Problem>);

impl Problems {
    /// Returns `value` if there are no problems, and otherwise the problems.
    pub(super) fn ok_if_none<T>(problems: Vec<Problem>, value: T) -> Result<T, Self> {
        if problems.is_empty() { Ok(value) } else { Err(Self(problems)) }
    }
}

impl From<Problem> for Problems {
    fn from(problem: Problem) -> Self {
        Self(vec![problem])
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(Problem::to_string).collect::<Vec<_>>().join("\n"))
    }
}

impl std::error::Error for Problems {}

/// Escapes text from a file, so that it can't control the terminal or pass for a line of our
/// output.
pub(super) fn one_line(text: &str) -> String {
    text::escape_controls(text).replace('\n', "\\n")
}

/// The hint for a name that isn't among `known`: its nearest spelling, or else the choices.
pub(super) fn suggest<'a>(word: &str, valid_names: impl IntoIterator<Item = &'a str>) -> String {
    const MAX_LISTED: usize = 20;
    let valid_names: Vec<&str> = valid_names.into_iter().collect();
    match text::nearest(word, valid_names.iter().copied()) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None if valid_names.len() > MAX_LISTED => {
            format!("use one of: {}, …", valid_names[..MAX_LISTED].join(", "))
        }
        None => format!("use one of: {}", valid_names.join(", ")),
    }
}
