//! Syntax highlighting with the theme's colours. The grammars are loaded when code is first shown.

use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;

use ratatui::text::{Line, Span};
use syntect::easy::ScopeRangeIterator;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxSet};

use crate::tui::view::{Appearance, Tone};

/// Longer lines are not highlighted, because a grammar can take seconds on a minified file.
const MAX_LINE_BYTES: usize = 1_000;

static GRAMMARS: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_newlines);

/// Maps grammar scopes to tones. The first entry that matches the innermost scope wins.
static ROLES: LazyLock<Vec<(Scope, Tone)>> = LazyLock::new(|| {
    let roles = [
        ("comment", Tone::Comment),
        ("meta.mapping.key", Tone::Function),
        ("string", Tone::String),
        ("constant", Tone::Constant),
        ("variable.language", Tone::Constant),
        ("keyword.operator", Tone::Text),
        ("keyword", Tone::Keyword),
        ("storage", Tone::Keyword),
        ("entity.name.function", Tone::Function),
        ("entity.name.tag", Tone::Function),
        ("support.function", Tone::Function),
        ("support.macro", Tone::Function),
        ("variable.function", Tone::Function),
        ("entity", Tone::Type),
        ("support.type", Tone::Type),
        ("support.class", Tone::Type),
        ("markup.heading", Tone::Heading),
        ("markup.inserted", Tone::Added),
        ("markup.deleted", Tone::Removed),
        ("markup.raw", Tone::Code),
    ];
    roles.into_iter().filter_map(|(scope, tone)| Some((Scope::new(scope).ok()?, tone))).collect()
});

/// The parts of a line, in order and without gaps.
pub type Runs = Vec<(Range<usize>, Tone)>;

/// Highlights code one line at a time.
#[derive(Clone, Default)]
pub struct Highlighter(Option<(ParseState, ScopeStack)>);

impl Highlighter {
    /// `language` is a file's path, or the word after a code fence.
    pub fn new(language: &str) -> Self {
        let path = Path::new(language);
        let mut tokens = [path.file_name(), path.extension()].into_iter().flatten();
        let grammar = tokens.find_map(|token| {
            GRAMMARS.find_syntax_by_token(match token.to_str()? {
                "shell" | "console" => "sh",
                "jsx" => "tsx",
                token => token,
            })
        });
        Self(grammar.map(|grammar| (ParseState::new(grammar), ScopeStack::new())))
    }

    pub fn runs(&mut self, line: &str) -> Runs {
        self.parse(line).unwrap_or_else(|| vec![(0..line.len(), Tone::Text)])
    }

    fn parse(&mut self, line: &str) -> Option<Runs> {
        let (state, stack) = self.0.as_mut().filter(|_| line.len() <= MAX_LINE_BYTES)?;
        let ended = format!("{line}\n");
        let changes = state.parse_line(&ended, &GRAMMARS).ok()?;
        let mut runs = Runs::new();
        for (range, change) in ScopeRangeIterator::new(&changes, &ended) {
            stack.apply(change).ok()?;
            let range = range.start..range.end.min(line.len());
            let tone = tone_of(stack);
            match runs.last_mut() {
                _ if range.is_empty() => {}
                Some((last, same)) if *same == tone => last.end = range.end,
                _ => runs.push((range, tone)),
            }
        }
        Some(runs)
    }
}

fn tone_of(stack: &ScopeStack) -> Tone {
    let role = |scope: &Scope| ROLES.iter().find(|(role, _)| role.is_prefix_of(*scope));
    let mut tones = stack.as_slice().iter().rev().filter_map(role).map(|(_, tone)| *tone);
    match (tones.next(), tones.next()) {
        // A key is a string too, but reads better in its own colour.
        (Some(Tone::String), Some(Tone::Function)) => Tone::Function,
        (tone, _) => tone.unwrap_or(Tone::Text),
    }
}

/// Caches the most recently highlighted code, so that only the new lines of a growing block are
/// parsed.
#[derive(Default)]
pub struct HighlightCache {
    language: String,
    /// Whole lines only.
    code: String,
    runs: Vec<Runs>,
    highlighter: Highlighter,
}

impl HighlightCache {
    /// Highlights `code`, which must already be free of control characters.
    pub fn lines(
        &mut self,
        language: &str,
        code: &str,
        appearance: &Appearance,
    ) -> Vec<Line<'static>> {
        let code = code.strip_suffix('\n').unwrap_or(code);
        let (settled, last) = code.split_at(code.rfind('\n').map_or(0, |end| end + 1));
        if self.language != language || !settled.starts_with(&self.code) {
            let highlighter = Highlighter::new(language);
            *self = Self { language: language.to_owned(), highlighter, ..Self::default() };
        }
        let new = &settled[self.code.len()..];
        self.runs.extend(new.lines().map(|line| self.highlighter.runs(line)));
        self.code.push_str(new);

        let last_runs = self.highlighter.clone().runs(last);
        let lines = settled.lines().zip(&self.runs).chain([(last, &last_runs)]);
        let paint = |(line, runs): (&str, &Runs)| {
            let span = |(range, tone): &(Range<usize>, Tone)| {
                Span::styled(line[range.clone()].to_owned(), appearance[*tone])
            };
            runs.iter().map(span).collect()
        };
        lines.map(paint).collect()
    }
}
