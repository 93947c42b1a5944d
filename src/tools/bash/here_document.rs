//! Recognizes the here-documents whose text the shell passes on unchanged.
//!
//! The parser is not bash, so the extent of each one is worked out again here, by bash's rules.

/// Whether `source` is exactly one here-document with a quoted delimiter, as in `<<'EOF'`, and
/// nothing else follows on its first line. `after` is the rest of the command line.
pub fn is_literal(source: &str, after: &str) -> bool {
    (after.is_empty() || after.starts_with('\n'))
        && split(source).is_some_and(|(_, rest)| rest.is_empty())
}

/// The text of a word like `"$(cat <<'EOF' … EOF)"`, in which models write commit messages.
/// `after` is the rest of the command line.
pub fn quoted_text<'a>(source: &'a str, after: &str) -> Option<&'a str> {
    let (text, rest) = split(source.strip_prefix("\"$(cat ")?)?;
    // The bash 3.2 of macOS looks for the closing parenthesis without regard to here-documents.
    let is_ambiguous = cfg!(target_os = "macos") && (text.contains(')') || after.contains(')'));
    let is_closed = rest.trim_start_matches([' ', '\t', '\n']) == ")\"";
    (is_closed && !is_ambiguous).then(|| text.trim_end_matches('\n'))
}

/// The body of the here-document that `source` starts with, and what follows its last line.
fn split(source: &str) -> Option<(&str, &str)> {
    let (opening, lines) = source.strip_prefix("<<")?.split_once('\n')?;
    let strips_tabs = opening.starts_with('-');
    let quoted = opening.strip_prefix('-').unwrap_or(opening).trim_matches([' ', '\t']);
    let unquoted = |quote| quoted.strip_prefix(quote)?.strip_suffix(quote);
    let delimiter = unquoted('\'').or_else(|| unquoted('"'))?;
    if delimiter.is_empty() || !delimiter.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        return None;
    }
    let mut start = 0;
    for line in lines.split('\n') {
        let text = if strips_tabs { line.trim_start_matches('\t') } else { line };
        if text == delimiter {
            return Some((&lines[..start], &lines[start + line.len()..]));
        }
        // In a substitution, bash also ends the document at a line like `EOF)`.
        if text.starts_with(delimiter) {
            return None;
        }
        start += line.len() + 1;
    }
    None
}
