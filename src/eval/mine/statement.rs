//! Makes a task's statement from a commit message, without what would lead an agent to the commit.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::text::escape_controls;

/// A line that is a trailer, or that only points to an issue or another commit. Git's own rule for
/// trailers misses those in the middle of a squashed commit's message.
const TRAILER: &str = r"(?xi-u) ^\s*(?:
    (?:[a-z-]+-(?:by|id|on|to|url|with|revision) | differential\ revision | cc | refs?) :
    | \(cherry\ picked\ from | This\ reverts\ commit | -{3,}\s*$
)";

/// An address, or the number of an issue or a pull request.
const REFERENCE: &str =
    r"(?:https?://[^\s<>)]*[^\s<>).,;:]|(?:[\w.-]+/[\w.-]+|\B)#\d+\b|\b(?:GH|gh)-\d+\b)";

/// The words that introduce a reference, and mean nothing without it.
const INTRODUCTION: &str =
    r"\b(?i-u:fix(?:e[sd])?|close[sd]?|resolve[sd]?|see(?: also)?|refs?|link|issue|bug|pr):? +";

/// The domains that are reserved for examples. An address there is test data, not a reference.
const EXAMPLE_HOSTS: &[&str] = &["example.com", "example.org", "example.net", "localhost"];

#[expect(clippy::unwrap_used, reason = "the patterns are constants, and a test runs each")]
fn pattern(source: &str) -> Regex {
    Regex::new(source).unwrap()
}

/// Removes trailers, links, issue numbers and commit hashes. The result may be empty.
pub(super) fn from_message(message: &str) -> String {
    static TRAILERS: LazyLock<Regex> = LazyLock::new(|| pattern(TRAILER));
    static BLANK_LINES: LazyLock<Regex> = LazyLock::new(|| pattern(r"\n{3,}"));
    let lines = message.lines().filter(|line| !TRAILERS.is_match(line)).filter_map(|line| {
        let cleaned = without_references(line);
        let was_only_references = cleaned != line && !cleaned.contains(char::is_alphanumeric);
        (!was_only_references).then(|| cleaned.trim_end().to_owned())
    });
    let text = lines.collect::<Vec<_>>().join("\n");
    escape_controls(BLANK_LINES.replace_all(&text, "\n\n").trim()).into_owned()
}

fn without_references(line: &str) -> String {
    static MARKDOWN_LINK: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"\[([^\]]*)\]\(https?://[^)]*\)"));
    static REFERENCES: LazyLock<Regex> = LazyLock::new(|| {
        let reference = format!("(?:{INTRODUCTION})?{REFERENCE}");
        pattern(&format!(r",? ?(?:[(\[<]{reference}(?:,? {reference})*[)\]>]|{reference})"))
    });
    static HEX_WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r" ?\b[0-9a-f]{7,64}\b"));
    let line = MARKDOWN_LINK.replace_all(line, "$1");
    let line = REFERENCES.replace_all(&line, |found: &Captures<'_>| {
        let is_example = EXAMPLE_HOSTS.iter().any(|host| found[0].contains(host));
        if is_example { found[0].to_owned() } else { String::new() }
    });
    // A word of only digits is a number, and one of only letters is a word.
    let line = HEX_WORD.replace_all(&line, |found: &Captures<'_>| {
        let is_hash = found[0].contains(char::is_numeric) && found[0].contains(char::is_alphabetic);
        if is_hash { String::new() } else { found[0].to_owned() }
    });
    line.into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_leads_to_the_commit_is_removed() {
        let cases = [
            ("fix: Round up (#12)", "fix: Round up"),
            ("Round up (fixes #1, #2)\r\n\r\nCloses a/b#3.\r\n", "Round up"),
            (
                "Round up\n\nIt broke in 1a2b3c4d, see https://host/a/pull/1.\n\n---------\n\n\
                 Co-authored-by: A <a@b>\nChange-Id: I1\n(cherry picked from commit 1a2b3c4d)",
                "Round up\n\nIt broke in.",
            ),
            ("Follow [the RFC](https://host/rfc)", "Follow the RFC"),
            ("Fixes #12", ""),
        ];
        for (message, statement) in cases {
            assert_eq!(from_message(message), statement);
        }
        let kept =
            "Parse https://example.com/a and 10000000\n\nNote: C#7 is defaced.\n\n    f() {\n    }";
        assert_eq!(from_message(kept), kept);
    }
}
