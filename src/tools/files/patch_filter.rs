//! Removes likely secrets, and the files that a `Read` rule restricts, from a patch before a model
//! sees it.

use std::io::Read as _;
use std::path::{Path, PathBuf};

use super::path_policy::PathPolicy;
use super::secrets;
use crate::permissions::{Rule, RuleRoots, Rules, Tool};
use crate::text::list;

const HEADERS: [&str; 3] = ["diff --git ", "diff --cc ", "diff --combined "];

/// Decides which files' changes a model may see, by the rules that hold for the `Read` tool.
pub struct PatchFilter {
    /// The folder that the patch's paths count from.
    top: PathBuf,
    roots: RuleRoots,
    /// The deny and ask rules for reading.
    restricting: Vec<Rule>,
    /// The rules that allow reading a file by its path, even a likely secret.
    allowing: Vec<Rule>,
}

/// A patch after a [`PatchFilter`] has been applied.
pub struct FilteredPatch {
    /// The patch, with a note in the place of each file's changes that were left out.
    pub text: String,
    /// The paths of the files whose changes were left out.
    pub left_out: Vec<String>,
}

impl FilteredPatch {
    /// A notice for the operator, if anything was left out.
    pub fn notice(&self) -> Option<String> {
        (!self.left_out.is_empty()).then(|| {
            format!(
                "the diff leaves out likely secrets and files that a rule restricts, so no model \
                 sees the changes to {}",
                list(&self.left_out)
            )
        })
    }
}

impl PatchFilter {
    /// A filter for the patches of the repository at `top`, which contains the folder `project`.
    pub fn new(rules: &Rules, top: &Path, project: &Path) -> Self {
        let restricting = [rules.deny_rules(), rules.ask_rules()].concat();
        Self::with(top, RuleRoots::new(top, project, top), restricting, rules.allow_rules())
    }

    /// A filter for what git prints in a step's workspace.
    pub(in crate::tools) fn of_step(policy: &PathPolicy) -> Self {
        // Ask rules are left out, because the operator was asked about them before the command ran.
        Self::with(
            &policy.workspace,
            policy.roots.clone(),
            policy.deny.clone(),
            policy.allow.clone(),
        )
    }

    fn with(
        top: &Path,
        roots: RuleRoots,
        mut restricting: Vec<Rule>,
        mut allowing: Vec<Rule>,
    ) -> Self {
        restricting.retain(|rule| rule.is_for(Tool::Read));
        allowing.retain(|rule| rule.is_for(Tool::Read) && !rule.is_blanket());
        Self { top: top.into(), roots, restricting, allowing }
    }

    /// Filters a patch. Text that is not part of a file's changes, such as the commit messages of
    /// `git log -p`, is kept.
    pub fn apply(&self, patch: &str) -> FilteredPatch {
        let mut filtered = FilteredPatch { text: String::new(), left_out: Vec::new() };
        let lines: Vec<_> = patch.split_inclusive('\n').collect();
        let continues = |_: &&str, next: &&str| header_of(next).is_none();
        for section in lines.chunk_by(continues) {
            let paths = paths_of(section);
            let Some((path, why)) =
                paths.iter().find_map(|path| Some((path, self.why_withheld(path, section)?)))
            else {
                filtered.text.extend(section.iter().copied());
                continue;
            };
            let end = section.iter().position(|line| line.starts_with("commit "));
            let (changes, rest) = section[1..].split_at(end.unwrap_or(section.len()) - 1);
            let note = format!("[The changes to this file are left out: {why}.]\n");
            let is_binary = changes.iter().any(|line| line.starts_with("GIT binary patch"));
            let is_content =
                |line: &&str| is_binary || line.starts_with([' ', '+', '-', '@', '\\']);
            filtered.text.extend([section[0], &note]);
            filtered.text.extend(changes.iter().copied().filter(|line| !is_content(line)));
            filtered.text.extend(rest.iter().copied());
            if !filtered.left_out.contains(path) {
                filtered.left_out.push(path.clone());
            }
        }
        filtered
    }

    fn why_withheld(&self, path: &str, section: &[&str]) -> Option<String> {
        let file = self.top.join(path);
        let covers = |rule: &&Rule| rule.covers_path(&file, &self.roots);
        if let Some(rule) = self.restricting.iter().find(covers) {
            return Some(format!("the rule `{rule}` covers it"));
        }
        let is_secret =
            secrets::has_secret_name(&file) || shows_private_key(section) || is_private_key(&file);
        (is_secret && !self.allowing.iter().any(|rule| covers(&rule)))
            .then(|| "it may hold secrets".to_owned())
    }
}

/// The rest of the line, if it is the `diff --git` line that opens a file's changes.
fn header_of(line: &str) -> Option<&str> {
    HEADERS
        .iter()
        .find_map(|header| line.strip_prefix(header))
        .map(|rest| rest.trim_end_matches('\n'))
}

/// The old and the new path of the file whose changes these lines are.
fn paths_of(section: &[&str]) -> Vec<String> {
    let Some(header) = section.first().and_then(|line| header_of(line)) else { return Vec::new() };
    let moves = ["rename from ", "rename to ", "copy from ", "copy to "];
    let moved = section.iter().take_while(|line| !line.starts_with("@@")).filter_map(|line| {
        moves.iter().find_map(|start| line.trim_end_matches('\n').strip_prefix(start))
    });
    let moved: Vec<_> = moved.map(unquote).collect();
    if !moved.is_empty() {
        return moved;
    }
    // Otherwise the header has the same path twice, and that may have spaces in it.
    let halves =
        if section[0].contains("--git") { header.split_at_checked(header.len() / 2) } else { None };
    match halves.and_then(|(old, new)| Some((unquote(old), unquote(new.strip_prefix(' ')?)))) {
        Some((old, new)) if old == new => vec![old],
        Some((old, _)) => vec![old.split_once('/').map_or(&*old, |(_, path)| path).to_owned()],
        None => vec![unquote(header)],
    }
}

/// Undoes the C-style quoting that git gives a path with unusual characters.
fn unquote(path: &str) -> String {
    let Some(inner) = path.strip_prefix('"').and_then(|path| path.strip_suffix('"')) else {
        return path.to_owned();
    };
    let mut bytes = Vec::new();
    let mut rest = inner.as_bytes();
    loop {
        let (byte, length) = match *rest {
            [] => return String::from_utf8_lossy(&bytes).into_owned(),
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', ..] => {
                // A backslash and three octal digits stand for one byte.
                ((a - b'0') * 64 + (b - b'0') * 8 + (c - b'0'), 4)
            }
            [b'\\', letter, ..] => {
                // The escapes `\a` to `\r` stand for the bytes 7 to 13.
                let control = b"abtnvfr".iter().zip(7..).find(|(known, _)| **known == letter);
                (control.map_or(letter, |(_, byte)| byte), 2)
            }
            [byte, ..] => (byte, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
}

/// Whether the changes show that the file's first line is, or was, a private key's header.
fn shows_private_key(section: &[&str]) -> bool {
    let mut hunk = section.iter().skip_while(|line| !line.starts_with("@@ "));
    let starts_at_top = |head: &&&str| head.contains(" +1,") || head.contains(" -1,");
    if hunk.next().filter(starts_at_top).is_none() {
        return false;
    }
    ['-', '+'].into_iter().any(|sign| {
        let first = hunk.clone().find_map(|line| line.strip_prefix([' ', sign]));
        first.is_some_and(|line| secrets::starts_like_private_key(line.as_bytes()))
    })
}

/// Whether the file on disk is a private key. The patch alone can't tell, because a change in the
/// middle of a key doesn't show its header.
fn is_private_key(file: &Path) -> bool {
    let mut start = Vec::new();
    file.symlink_metadata().is_ok_and(|found| found.is_file())
        && std::fs::File::open(file)
            .and_then(|file| file.take(secrets::HEADER_BYTES).read_to_end(&mut start))
            .is_ok()
        && secrets::starts_like_private_key(&start)
}
