//! Input and output on the standard streams. Results go to stdout and remarks to stderr, with
//! control characters escaped.

use std::fmt::{Display, Write as _};
use std::io::{self, IsTerminal as _, Read as _, Write as _};
use std::path::Path;

use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use super::runtime::run_until_signal;
use super::{Error, Result};
use crate::config::Locations;
use crate::text;

/// More than this on stdin or in a file is refused before it is all read.
const INPUT_BYTES: u64 = 8 << 20;

/// Prints a line of the result.
pub fn print(line: impl Display) -> Result {
    print_raw(format!("{}\n", text::escape_controls(&line.to_string())).as_bytes())
}

/// Writes bytes to stdout unchanged. A closed pipe, as after `| head`, is not an error.
pub fn print_raw(bytes: &[u8]) -> Result {
    match io::stdout().write_all(bytes) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::failed(format!("can't write the output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Prints a line for the operator, on stderr.
pub fn note(line: impl Display) {
    let _ = writeln!(io::stderr(), "{}", text::escape_controls(&line.to_string()));
}

/// Asks a yes-or-no question on the terminal. Without a terminal, the answer is no.
pub fn confirm(question: &str) -> bool {
    io::stdin().is_terminal() && matches!(&*read_answer(&format!("{question} [y/N]")), "y" | "yes")
}

/// Like [`confirm`], for a command that has caught signals before. Ctrl-C no longer ends its
/// process, so it has to end the wait.
pub fn confirm_until_signal(question: String) -> Result<bool> {
    run_until_signal(move || confirm(&question))
}

/// What the operator wants done with a text that they have been shown.
pub enum Decision {
    Yes,
    Edit,
    No,
}

/// Asks whether to go on with a text that the operator may edit first. Without a terminal, the
/// command itself is the yes.
pub fn decide(question: &str) -> Result<Decision> {
    if !io::stdin().is_terminal() {
        return Ok(Decision::Yes);
    }
    let question = format!("{question} [y]es, [e]dit, [N]o");
    Ok(match &*run_until_signal(move || read_answer(&question))? {
        "y" | "yes" => Decision::Yes,
        "e" | "edit" => Decision::Edit,
        _ => Decision::No,
    })
}

/// Prints a question, and reads one line in lower case.
fn read_answer(question: &str) -> String {
    note(question);
    let answer = io::stdin().lines().next().and_then(io::Result::ok).unwrap_or_default();
    answer.trim().to_lowercase()
}

/// Indents each line of a text, to set it apart from the remarks around it.
pub fn indented(text: &impl Display) -> String {
    let text = text.to_string();
    let lines = text.lines().map(|line| format!("  {line}").trim_end().to_owned());
    lines.collect::<Vec<_>>().join("\n")
}

pub fn print_json(value: &impl Serialize) -> Result {
    let json = json_line(value);
    print(json.map_err(|error| Error::failed(format!("can't write JSON: {error}")))?)
}

/// Serialises a value as one line of JSON. Characters that could control a terminal become `\u`
/// escapes, so the data stays exact.
pub fn json_line(value: &impl Serialize) -> serde_json::Result<String> {
    let json = serde_json::to_string(value)?;
    if text::escape_controls(&json).len() == json.len() {
        return Ok(json);
    }
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        if text::escape_controls(c.encode_utf8(&mut [0; 4])).len() == c.len_utf8() {
            escaped.push(c);
        } else {
            let _ = write!(escaped, "\\u{:04x}", u32::from(c));
        }
    }
    Ok(escaped)
}

/// Prints rows in aligned columns.
pub fn print_table<const N: usize>(
    heading: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Result {
    print_rows(std::iter::once(heading.map(str::to_owned)).chain(rows).map(Vec::from).collect())
}

pub fn print_rows(mut rows: Vec<Vec<String>>) -> Result {
    for cell in rows.iter_mut().flatten() {
        *cell = text::escape_controls(cell).replace(['\n', '\t'], " ");
    }
    let width = |column| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell: &String| cell.width()).max()
    };
    let widths: Vec<_> = (0..).map_while(width).collect();
    rows.iter().try_for_each(|row| {
        let padded = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| cell.clone() + &" ".repeat(width - cell.width() + 2));
        print(padded.collect::<String>().trim_end())
    })
}

/// Prints a heading, and indented paragraphs below it, within 80 columns.
pub fn print_entry(heading: &str, paragraphs: impl IntoIterator<Item: AsRef<str>>) -> Result {
    print(wrap(heading, ""))?;
    paragraphs.into_iter().try_for_each(|paragraph| print(wrap(paragraph.as_ref(), "  ")))
}

/// Breaks a text between its words. A word that is too long for a line, such as a path, stays whole.
fn wrap(paragraph: &str, indent: &str) -> String {
    const COLUMNS: usize = 80;
    let mut lines: Vec<String> = Vec::new();
    for word in text::escape_controls(paragraph).split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.width() + 1 + word.width() <= COLUMNS => {
                *line += &format!(" {word}")
            }
            // The later lines of a list's item start under its text.
            Some(_) if paragraph.starts_with("- ") => lines.push(format!("{indent}  {word}")),
            _ => lines.push(format!("{indent}{word}")),
        }
    }
    lines.join("\n")
}

/// Shortens a path for display, by making it relative to the project or to `~`.
pub fn short_path(locations: &Locations, path: impl AsRef<Path>) -> String {
    let path = path.as_ref();
    match (path.strip_prefix(&locations.project), path.strip_prefix(&locations.home)) {
        (Ok(inside), _) => inside.display().to_string(),
        (_, Ok(inside)) => format!("~/{}", inside.display()),
        _ => path.display().to_string(),
    }
}

/// The text of a file, or of stdin.
pub fn read_input(file: Option<&Path>) -> Result<String> {
    let name = file.map_or("stdin".into(), Path::to_string_lossy);
    let mut bytes = Vec::new();
    let read = match file {
        Some(file) => std::fs::File::open(file)
            .and_then(|file| file.take(INPUT_BYTES + 1).read_to_end(&mut bytes)),
        None => io::stdin().take(INPUT_BYTES + 1).read_to_end(&mut bytes),
    };
    match read {
        Err(cause) => {
            Err(Error::usage(format!("can't read {name}: {cause}")).hint("check the path"))
        }
        Ok(size) if size as u64 > INPUT_BYTES => {
            Err(Error::usage(format!("{name} holds more than 8 MiB"))
                .hint("give only the part that matters"))
        }
        Ok(_) => Ok(text::decode(&bytes).replace("\r\n", "\n")),
    }
}
