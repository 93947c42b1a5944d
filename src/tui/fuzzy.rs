//! Ranks names by what the operator has typed of one.

use std::cmp::Reverse;

use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher, Utf32Str};

/// The indices of the candidates that match, the best first.
pub fn rank(query: &str, candidates: impl IntoIterator<Item: AsRef<str>>) -> Vec<usize> {
    let pattern = Pattern::new(query, CaseMatching::Ignore, Normalization::Smart, AtomKind::Fuzzy);
    let mut config = Config::DEFAULT;
    config.prefer_prefix = true;
    let mut matcher = Matcher::new(config);
    let mut scratch = Vec::new();
    let mut scores: Vec<_> = (candidates.into_iter().enumerate())
        .filter_map(|(index, candidate)| {
            let text = Utf32Str::new(candidate.as_ref(), &mut scratch);
            Some((Reverse(pattern.score(text, &mut matcher)?), index))
        })
        .collect();
    scores.sort_unstable();
    scores.into_iter().map(|(_, index)| index).collect()
}
