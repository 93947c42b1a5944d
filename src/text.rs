//! Helpers that decode, shorten and format text for every layer.
//!
//! These functions do no I/O, never split a character, and depend on no other module.

use std::borrow::Cow;
use std::fmt::Write as _;

/// Decodes a file as editors save it: UTF-8, or whatever its byte order mark says.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let (text, _encoding, _had_errors) = encoding_rs::UTF_8.decode(bytes);
    text
}

/// Decodes the next bytes of a stream, which may end in the middle of a character. An empty slice
/// marks the end of the stream.
pub fn decode_next(decoder: &mut encoding_rs::Decoder, bytes: &[u8]) -> String {
    let mut text = String::with_capacity(decoder.max_utf8_buffer_length(bytes.len()).unwrap_or(0));
    let _ = decoder.decode_to_string(bytes, &mut text, bytes.is_empty());
    text
}

/// Parses an amount above 0, with or without a dollar sign.
pub fn parse_dollars(text: &str) -> Option<f64> {
    text.trim_start_matches('$').parse().ok().filter(|usd: &f64| usd.is_finite() && *usd > 0.0)
}

/// The first line that is not blank, cut to `limit` characters.
pub fn headline(text: &str, limit: usize) -> String {
    let line = text.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or_default();
    match line.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", line[..end].trim_end()),
        None => line.to_owned(),
    }
}

/// Like [`headline`], but skips a command's leading comments, which don't say what it does.
pub fn command_headline(command: &str, limit: usize) -> String {
    let is_code = |line: &&str| !line.is_empty() && !line.starts_with('#');
    headline(command.lines().map(str::trim).find(is_code).unwrap_or(command), limit)
}

/// Keeps about `limit` bytes, from both ends, and marks what was left out between them.
pub fn cut_middle(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    let head = text.floor_char_boundary(limit / 2);
    let tail = text.ceil_char_boundary(text.len() - limit / 2);
    format!("{}\n[… {} bytes left out …]\n{}", &text[..head], tail - head, &text[tail..]).into()
}

/// Keeps only the last state of each line that a program has redrawn after a carriage return, as
/// progress bars do. A carriage return before a line feed is a line end, and stays.
pub fn collapse_redrawn_lines(text: &str) -> String {
    let mut collapsed = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        let content = line.strip_suffix("\r\n").or_else(|| line.strip_suffix('\n')).unwrap_or(line);
        let last_state = content.rsplit('\r').find(|state| !state.is_empty());
        collapsed.push_str(last_state.unwrap_or_default());
        collapsed.push_str(&line[content.len()..]);
    }
    collapsed
}

/// Replaces each character that could control a terminal or reorder a line by its code point, such
/// as `<U+001B>`. Line feeds and tabs stay.
pub fn escape_controls(text: &str) -> Cow<'_, str> {
    if !text.chars().any(is_hidden) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_hidden(c) {
            let _ = write!(shown, "<U+{:04X}>", u32::from(c));
        } else {
            shown.push(c);
        }
    }
    shown.into()
}

fn is_hidden(c: char) -> bool {
    let steers = c.is_control() && !matches!(c, '\n' | '\t');
    let reorders = matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    steers || reorders
}

/// The candidate that `word` is most likely a misspelling of.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    candidates
        .into_iter()
        .map(|candidate| (strsim::jaro(&word, &candidate.to_lowercase()), candidate))
        .filter(|(likeness, _)| *likeness > 0.75)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// Names a few items for a sentence: `a, b, c and 2 more`.
pub fn list(items: &[impl AsRef<str>]) -> String {
    const MAX_NAMED: usize = 8;
    let named: Vec<_> = items.iter().take(MAX_NAMED).map(AsRef::as_ref).collect();
    match items.len() - named.len() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}

/// A number with its noun, in the plural where needed: `1 file`, `2 files`.
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// Turns the text of an error into a sentence, with a capital letter and a full stop.
pub fn sentence(text: &str) -> String {
    let mut characters = text.trim_end().trim_end_matches('.').chars();
    let first = characters.next().into_iter().flat_map(char::to_uppercase);
    first.chain(characters).chain(['.']).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cuts_fall_between_characters() {
        assert_eq!(headline("\n  größer als\nmehr", 3), "grö…");
        assert_eq!(cut_middle("ääää", 6), "ä\n[… 4 bytes left out …]\nä");
    }

    #[test]
    fn escapes_and_direction_marks_are_spelled_out() {
        assert_eq!(escape_controls("a\x1b[2J\u{202e}\r\n\tb"), "a<U+001B>[2J<U+202E><U+000D>\n\tb");
    }

    #[test]
    fn only_a_close_spelling_is_suggested() {
        assert_eq!(nearest("bakend", ["frontend", "backend"]), Some("backend"));
        assert_eq!(nearest("zzz", ["frontend", "backend"]), None);
    }
}
