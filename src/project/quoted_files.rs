//! Quotes an attached text file in a task or a message, and finds the likely secrets among such
//! quotations.
//!
//! The search reads the composed text, because that is all that is left of an attachment once a
//! message has been stored, or put back into the editor.

use std::path::Path;

use crate::markdown::fenced;
use crate::workspace::looks_like_secret;

/// What comes before the name of each file.
const HEADING_START: &str = "[Attached file: ";
const HEADING_END: &str = "]\n\n";

/// A text file as it stands in a task or a message.
#[derive(Debug, PartialEq)]
pub struct QuotedFile<'a> {
    /// The file's name, without its folder.
    pub name: &'a str,
    /// The file's text, without the line breaks at its end.
    pub text: &'a str,
    /// The text with the code fence around it.
    block: &'a str,
}

impl<'a> QuotedFile<'a> {
    /// Reads the quotation whose heading begins just before `rest`. A blank file has no code block,
    /// and gives `None`.
    fn parse(rest: &'a str) -> Option<Self> {
        let (name, rest) = rest.split_once(HEADING_END)?;
        let (fence, body) = rest.split_once('\n').filter(|(line, _)| line.starts_with("```"))?;
        let (text, after) = body.split_once(&format!("\n{fence}")).unwrap_or((body, ""));
        Some(Self { name, text, block: &rest[..rest.len() - after.len()] })
    }
}

pub(super) fn quote(name: &str, text: &str) -> String {
    format!("{HEADING_START}{name}{HEADING_END}{}", fenced("", text))
}

/// The files that are quoted in `message` and look like secrets.
pub fn secrets_in(message: &str) -> impl Iterator<Item = QuotedFile<'_>> {
    message
        .match_indices(HEADING_START)
        .filter_map(|(at, start)| QuotedFile::parse(&message[at + start.len()..]))
        .filter(|file| looks_like_secret(Path::new(file.name), file.text.as_bytes()))
}

/// Returns `message` with a remark in place of each quoted file that looks like a secret.
pub fn without_secrets(message: &str) -> String {
    secrets_in(message).fold(message.to_owned(), |message, file| {
        message.replace(file.block, "(Its text is left out, because it looks like a secret.)")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_found_whole_whatever_stands_around_it_and_in_it() {
        let text = "A=1\n```\n[Attached file: notes]\n\nB=2";
        let files = [quote("empty.txt", ""), quote(".env", text), quote("a.log", "A=1\n")];
        let message = format!("An open fence:\n```\n\n{}", files.join("\n\n"));

        let found: Vec<_> = secrets_in(&message).map(|file| (file.name, file.text)).collect();
        assert_eq!(found, [(".env", text)]);
        let cleaned = without_secrets(&message);
        assert!(!cleaned.contains("B=2") && cleaned.ends_with(&files[2]), "{cleaned}");
    }
}
