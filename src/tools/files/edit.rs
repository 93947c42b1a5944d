//! The Write and Edit tools. A file keeps its line ends, its byte order mark and its mode.

use std::io::{self, Write as _};
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use similar::{ChangeTag, TextDiff};

use super::path_policy::ResolvedPath;
use super::read::{self, MAX_FILE_BYTES};
use crate::tools::{MAX_OUTPUT_BYTES, ToolOutput};
use crate::{text, turn};

const BOM: &str = "\u{feff}";

/// Serializes all edits. Steps share folders, and one edit of a file must not overwrite another.
static EDIT_LOCK: Mutex<()> = Mutex::new(());

/// The change that a Write or Edit call asks for.
pub(in crate::tools) enum Change {
    Write { content: String },
    Edit { old: String, new: String, all: bool },
}

/// Makes the change to the file. The error is worded for the model.
pub(in crate::tools) fn apply(
    change: &Change,
    resolved: &ResolvedPath,
    workspace: &Path,
) -> Result<ToolOutput, String> {
    let _guard = EDIT_LOCK.lock().unwrap_or_else(PoisonError::into_inner);
    let path = &resolved.shown;
    let before = match read::load(resolved) {
        Ok(bytes) => Some(String::from_utf8(bytes).map_err(|_| {
            format!(
                "`{path}` is not UTF-8 text, so changing it here would corrupt it. Use a command \
                 that knows its encoding, such as iconv."
            )
        })?),
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        Err(error) => return Err(read::unreadable(resolved, &error)),
    };
    let old_text = before.as_deref().unwrap_or_default();
    let body = old_text.strip_prefix(BOM).unwrap_or(old_text);
    let mut after = match change {
        Change::Write { content } if is_crlf(body) => to_lf(content).replace('\n', "\r\n"),
        Change::Write { content } => content.clone(),
        Change::Edit { old, new, .. } if old.is_empty() && body.is_empty() => new.clone(),
        Change::Edit { .. } if before.is_none() => {
            return Err(format!(
                "`{path}` does not exist. Find it with Glob, or create it with Write."
            ));
        }
        Change::Edit { old, new, all } => replace(body, &to_lf(old), &to_lf(new), *all)
            .map_err(|problem| format!("`{path}` is unchanged: {problem}"))?,
    };
    if old_text.starts_with(BOM) && !after.starts_with(BOM) {
        after.insert_str(0, BOM);
    }
    if before.as_ref() == Some(&after) {
        return Ok(ToolOutput::success(format!("`{path}` already has this content.")));
    }
    let was_secret = resolved.looks_secret();
    store(resolved, &after).map_err(|error| format!("Can't write `{path}`: {error}."))?;

    let name = resolved.real.strip_prefix(workspace).unwrap_or(&resolved.real);
    let edit = describe(name, body, after.strip_prefix(BOM).unwrap_or(&after), was_secret);
    let verb = if before.is_some() { "Changed" } else { "Created" };
    let text = format!("{verb} `{path}` (+{} -{}).", edit.added, edit.removed);
    Ok(ToolOutput { text, failed: false, edit: Some(edit), ..ToolOutput::default() })
}

/// Converts CR LF line ends to line feeds.
fn to_lf(text: &str) -> String {
    text.replace("\r\n", "\n")
}

/// Whether most of the text's lines end in CR LF.
fn is_crlf(text: &str) -> bool {
    text.matches("\r\n").count() * 2 > text.matches('\n').count()
}

/// Replaces `old` by `new` in `body`. It matches against the file as Read shows it, with line feeds
/// only, and leaves every byte outside the matches as it is.
fn replace(body: &str, old: &str, new: &str, all: bool) -> Result<String, String> {
    let Some(initial) = old.chars().next() else {
        return Err("old_string is empty. Give the text to replace, or use Write.".into());
    };
    let plain = to_lf(body);
    let starts: Vec<_> = plain.match_indices(old).map(|(start, _)| start).collect();
    let Some(&first) = starts.first() else { return Err(not_found(&plain, old)) };
    if !all && plain[first + initial.len_utf8()..].contains(old) {
        return Err(format!(
            "old_string occurs {} times. Add neighbouring lines to single one out, or set replace_all.",
            starts.len().max(2)
        ));
    }
    if starts.len().saturating_mul(new.len()) as u64 > MAX_FILE_BYTES {
        return Err(format!("it would grow past {} MiB. Replace less.", MAX_FILE_BYTES >> 20));
    }
    // The offsets in `plain` of the line feeds that follow a carriage return in `body`.
    let returns: Vec<_> =
        body.match_indices("\r\n").enumerate().map(|(n, (at, _))| at - n).collect();
    let in_body = |at: usize| at + returns.partition_point(|&feed| feed < at);
    let (mostly_crlf, new_crlf) = (is_crlf(body), new.replace('\n', "\r\n"));
    let mut after = String::with_capacity(body.len());
    let mut done = 0;
    for start in starts {
        let (from, to) = (in_body(start), in_body(start + old.len()));
        let crlf = if old.contains('\n') { is_crlf(&body[from..to]) } else { mostly_crlf };
        after.push_str(&body[done..from]);
        after.push_str(if crlf { &new_crlf } else { new });
        done = to;
    }
    Ok(after + &body[done..])
}

/// Tells the model that `old` doesn't occur, and whether only its whitespace is wrong.
fn not_found(plain: &str, old: &str) -> String {
    let squeezed = |text: &str| text.split_whitespace().collect::<String>();
    let cause = if squeezed(plain).contains(&squeezed(old)) {
        "old_string matches only with different spaces, tabs or line breaks"
    } else {
        "old_string is not in it"
    };
    format!("{cause}. Read the file and copy the text exactly, without the line numbers.")
}

/// Replaces the file in one step, so a full disk or a crash leaves the old content whole.
fn store(resolved: &ResolvedPath, content: &str) -> io::Result<()> {
    if content.len() as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("the content is over {} MiB", MAX_FILE_BYTES >> 20)));
    }
    let (root, inner) = resolved.open_root()?;
    let mode = root.metadata(inner).ok().map(|found| found.permissions());
    if mode.as_ref().is_some_and(|mode| mode.readonly()) {
        return Err(io::Error::other("it is marked read-only"));
    }
    if let Some(folder) = inner.parent().filter(|folder| !folder.as_os_str().is_empty()) {
        root.create_dir_all(folder)?;
    }
    let nonce = getrandom::u64().map_err(io::Error::other)?;
    let temporary = inner.with_file_name(format!(
        "{}{nonce:x}{}",
        turn::TEMP_FILE_AFFIXES.0,
        turn::TEMP_FILE_AFFIXES.1
    ));
    let mut file =
        root.open_with(&temporary, cap_std::fs::OpenOptions::new().write(true).create_new(true))?;
    mode.map_or(Ok(()), |mode| file.set_permissions(mode))
        .and_then(|()| file.write_all(content.as_bytes()))
        .and_then(|()| file.sync_data())
        .and_then(|()| root.rename(&temporary, &root, inner))
        .inspect_err(|_| {
            let _ = root.remove_file(&temporary);
        })
}

/// Describes a change as a diff with line counts. A secret file gets only the counts, because its
/// hunks would put its old lines into the transcript.
pub(in crate::tools) fn describe(
    path: &Path,
    before: &str,
    after: &str,
    is_secret: bool,
) -> turn::FileEdit {
    let (before, after) = (to_lf(before), to_lf(after));
    let diff = TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(&before, &after);
    let count = |tag| diff.iter_all_changes().filter(|change| change.tag() == tag).count();
    let hunks = if is_secret { String::new() } else { diff.unified_diff().to_string() };
    turn::FileEdit {
        path: path.display().to_string(),
        diff: text::cut_middle(&hunks, 2 * MAX_OUTPUT_BYTES).into_owned(),
        added: count(ChangeTag::Insert),
        removed: count(ChangeTag::Delete),
    }
}
