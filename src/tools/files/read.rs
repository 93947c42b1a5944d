//! The Read and Skill tools.

use std::fmt::Write as _;
use std::io::{self, Read as _};

use super::path_policy::ResolvedPath;
use crate::config::Skill;
use crate::images;
use crate::text;
use crate::tools::MAX_OUTPUT_BYTES;
use crate::tools::ToolOutput;

/// The size of the largest file that the file tools read or write, in bytes.
pub(in crate::tools) const MAX_FILE_BYTES: u64 = 16 << 20;
const DEFAULT_LINES: usize = 2000;
const MAX_LINE_BYTES: usize = 2000;

/// Returns a picture, or a text file's numbered lines from line `offset` on, which counts from 1.
pub(in crate::tools) fn read(
    resolved: &ResolvedPath,
    offset: usize,
    limit: Option<usize>,
) -> Result<ToolOutput, String> {
    let path = &resolved.shown;
    let bytes = load(resolved).map_err(|error| unreadable(resolved, &error))?;
    if images::is_image(&bytes) {
        let image = images::prepare(&bytes).map_err(|cause| format!("`{path}` {cause}."))?;
        let text = format!("[`{path}` is an image.]");
        return Ok(ToolOutput { text, images: vec![image], ..ToolOutput::default() });
    }
    Ok(ToolOutput { text: numbered_lines(path, &bytes, offset, limit)?, ..ToolOutput::default() })
}

fn numbered_lines(
    path: &str,
    bytes: &[u8],
    offset: usize,
    limit: Option<usize>,
) -> Result<String, String> {
    let content = text::decode(bytes);
    if content.contains('\0') {
        return Err(format!(
            "`{path}` is a binary file of {} bytes; Read gives only text and images.",
            bytes.len()
        ));
    }
    let total = content.lines().count();
    if total == 0 {
        return Ok(format!("[`{path}` is empty.]"));
    }
    let skipped = offset.saturating_sub(1);
    if skipped >= total {
        return Err(format!(
            "`{path}` has only {}. Use a lower offset.",
            text::count(total, "line")
        ));
    }
    let limit = limit.filter(|limit| *limit > 0).unwrap_or(DEFAULT_LINES);
    let mut shown = String::new();
    let mut last = skipped;
    for line in content.lines().skip(skipped).take(limit) {
        if shown.len() >= MAX_OUTPUT_BYTES {
            break;
        }
        last += 1;
        let _ = writeln!(shown, "{last:>6}\t{}", clip(line, MAX_LINE_BYTES));
    }
    if last < total {
        let first = skipped + 1;
        let next = last + 1;
        let _ = write!(shown, "[Lines {first} to {last} of {total}. Go on with offset {next}.]");
    }
    Ok(shown)
}

/// The Skill tool's result: the skill's text, and where its other files are.
pub(in crate::tools) fn skill(skill: &Skill) -> String {
    let mut shown = text::cut_middle(&skill.body, 2 * MAX_OUTPUT_BYTES).into_owned();
    if let Some(folder) = &skill.folder {
        let _ = write!(shown, "\n\n[Read can open this skill's files, in {}]", folder.display());
    }
    shown
}

/// Reads a whole file, unless it is larger than [`MAX_FILE_BYTES`].
pub(in crate::tools) fn load(resolved: &ResolvedPath) -> io::Result<Vec<u8>> {
    let file = resolved.open()?;
    if file.metadata()?.len() > MAX_FILE_BYTES {
        return Err(io::Error::other(format!(
            "it is larger than {} MiB; search it with Grep, or use head, tail or sed in Bash",
            MAX_FILE_BYTES >> 20
        )));
    }
    let mut bytes = Vec::new();
    file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Tells the model why a file can't be opened.
pub(in crate::tools) fn unreadable(resolved: &ResolvedPath, error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::NotFound => {
            format!("`{}` does not exist. Look for it with Glob.", resolved.shown)
        }
        _ => format!("Can't open `{}`: {error}.", resolved.shown),
    }
}

/// Cuts a line after `limit` bytes, and says how much was cut.
pub(in crate::tools) fn clip(line: &str, limit: usize) -> String {
    let (kept, rest) = line.split_at(line.floor_char_boundary(limit));
    if rest.is_empty() {
        return kept.to_owned();
    }
    format!("{kept}[… {} more bytes in this line; `cut -b` in Bash shows them]", rest.len())
}
