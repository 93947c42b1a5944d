//! Checks whether a command is known to be read-only, and reads only what the Read tool could read
//! without asking.

use std::path::Path;

use super::readers::{Arguments, Operands, Reader};
use super::sight::{NotReadOnly, ReadSet, Recursion};
use super::word::{Form, Word, texts};
use crate::tools::fence::PathPolicy;

/// The concerns about a command that starts in `cwd`. There are none if it is read-only.
pub fn doubts(words: &[Word], cwd: &Path, fence: &PathPolicy) -> Vec<NotReadOnly> {
    let Some((program, args)) = words.split_first() else { return Vec::new() };
    let mut sight = ReadSet::new(fence, cwd);
    let mut expanded = ReadSet::new(fence, cwd);
    let mut fixed = args.len();
    let mut matches = Vec::new();
    for (position, word) in args.iter().enumerate() {
        match word.form {
            Form::Literal => {}
            Form::Glob => matches.extend(expanded.expand(&word.text)),
            Form::Home | Form::Unknown => {
                expanded.unclear(format!("`{}` may lead outside", word.text))
            }
        }
        if !matches.is_empty() {
            fixed = fixed.min(position);
        }
    }
    if let Some((operands, sweep)) = command(&mut sight, &program.text, &texts(args), fixed) {
        sight.doubts.append(&mut expanded.doubts);
        // A pattern may become several words, so wherever it stands it may name files to read.
        for path in matches {
            look(&mut sight, &path, operands, sweep.as_ref());
        }
    }
    sight.doubts
}

/// Checks a command's arguments as they are written. For a read-only program, returns how it treats
/// its operands and the folders among them.
///
/// Only the first `fixed` arguments are sure to keep their positions once the shell has expanded
/// patterns.
fn command<'a>(
    sight: &mut ReadSet<'_>,
    program: &str,
    args: &[&'a str],
    fixed: usize,
) -> Option<(Operands, Option<Recursion<'a>>)> {
    let has_pattern = fixed < args.len();
    let (operands, mut sorted) = match (program, args) {
        ("echo", _) | ("sleep", [_]) => return Some((Operands::Text, None)),
        ("cd", [folder]) if !has_pattern && sight.enter(folder).is_some() => return None,
        ("cd", _) => {
            sight.unclear("`cd` may lead outside".into());
            return None;
        }
        ("find", _) => (Operands::Names, Arguments::of_find(args)),
        ("git", _) => git(sight, args)?,
        _ => {
            let Some(reader) = Reader::of(program) else {
                sight.unclear(format!("no rule allows `{program}`"));
                return None;
            };
            (reader.operands, reader.sort_out(args))
        }
    };
    if let Some(option) = sorted.unknown {
        sight.unclear(format!("`{program}` with `{option}` is not known to be read-only"));
    }
    let takes_pattern = operands == Operands::Searched && !sorted.has(&["e", "regexp", "files"]);
    let is_in_place = Reader::of(program)
        .is_some_and(|reader| !reader.sort_out(&args[..fixed]).operands.is_empty());
    let pattern = (takes_pattern && !sorted.operands.is_empty()).then(|| sorted.operands.remove(0));
    if pattern.is_some() && !is_in_place {
        sight.unclear("the shell may expand its pattern; quote it".into());
    }
    let mut sweep = None;
    match program {
        "sed" if !pattern.is_some_and(prints_lines) => {
            sight.unclear("`sed` is known to be read-only just as `sed -n '1,20p'`".into());
        }
        "uniq" if has_pattern || sorted.operands.len() > 1 => {
            sight.unclear("`uniq` writes to its second file".into());
        }
        "diff" => sweep = Some(Recursion::Unknown),
        "rg" if !sorted.has(&["files"]) => {
            let heeds_ignores = !sorted.has(&["u", "no-ignore"]);
            let globs = sorted.values("g").into_iter().chain(sorted.values("glob")).collect();
            let narrowed = !sorted.has(&["iglob"]) && sorted.unknown.is_none();
            sweep = Some(if heeds_ignores && narrowed && !has_pattern {
                Recursion::Ripgrep { hidden: sorted.has(&["hidden", "t", "type"]), globs }
            } else {
                Recursion::Grep { include: Vec::new(), exclude_dirs: Vec::new() }
            });
        }
        "grep" | "egrep" | "fgrep"
            if sorted.has(&["r", "recursive"]) || sorted.unknown.is_some() =>
        {
            // After an `--exclude`, files that match neither list are searched.
            let include =
                if sorted.has(&["exclude"]) { Vec::new() } else { sorted.values("include") };
            sweep = Some(Recursion::Grep { include, exclude_dirs: sorted.values("exclude-dir") });
        }
        _ if operands == Operands::Files && program != "git" => {
            sorted.operands.append(&mut sorted.late)
        }
        _ => {}
    }
    if sorted.operands.is_empty() && sweep.is_some() {
        sorted.operands.push(".");
    }
    if operands != Operands::Text {
        for path in sorted.operands {
            look(sight, path, operands, sweep.as_ref());
            // git's `HEAD:.env` and `:(top).env` name a file too.
            if let Some((_, path)) = path.rsplit_once([':', ')']).filter(|_| program == "git") {
                look(sight, path, operands, None);
                look(sight, &sight.fence.workspace.join(path).to_string_lossy(), operands, None);
            }
        }
    }
    Some((operands, sweep))
}

/// Records that the command uses `path` in the way that `operands` says.
fn look(sight: &mut ReadSet<'_>, path: &str, operands: Operands, sweep: Option<&Recursion<'_>>) {
    match operands {
        Operands::Text | Operands::Names => {
            sight.name(path);
        }
        Operands::Files | Operands::Searched => sight.content(path, sweep),
    }
}

/// Checks a git command. For a read-only subcommand, returns how it treats its operands, and its
/// parsed arguments.
fn git<'a>(sight: &mut ReadSet<'_>, args: &[&'a str]) -> Option<(Operands, Arguments<'a>)> {
    let args = args.strip_prefix(&["--no-pager"]).unwrap_or(args);
    let subcommand = args.first().copied().unwrap_or_default();
    let Some(reader) = Reader::of_git(subcommand) else {
        sight.unclear(format!("no rule allows `git {subcommand}`"));
        return None;
    };
    let sorted = reader.sort_out(&args[1..]);
    if reader.operands == Operands::Text && !sorted.operands.is_empty() {
        sight.unclear(format!("`git {subcommand}` with a name changes the repository"));
    }
    let is_summary =
        sorted.has(&["name-only", "name-status", "numstat", "shortstat", "stat", "s", "no-patch"]);
    let is_patch = sorted.has(&["p", "u", "U", "patch", "unified", "word-diff", "check"]);
    if is_patch || (matches!(subcommand, "diff" | "show") && !is_summary) {
        let is_pathspec =
            |operand: &&str| operand.starts_with(':') || operand.contains(['*', '?', '[']);
        let is_path = |operand: &&str| sight.cwd.join(operand).exists() || operand.contains(':');
        let mut paths: Vec<_> = sorted.operands.iter().copied().filter(is_path).collect();
        // `git show a:file b` shows all of `b`.
        let is_mixed =
            paths.len() < sorted.operands.len() && paths.iter().any(|path| path.contains(':'));
        let everything = sight.fence.workspace.to_string_lossy();
        if paths.is_empty() || is_mixed || sorted.operands.iter().any(is_pathspec) {
            paths = vec![&everything];
        }
        for path in paths {
            sight.changes(path);
        }
    }
    if !is_plain_checkout(sight.cwd, &sight.fence.workspace) {
        sight.unclear("git would not be working on the workspace's repository".into());
    }
    Some((reader.operands, sorted))
}

/// Whether git, started in `cwd`, would work on a repository with a real `.git`.
///
/// Git treats any folder with a `HEAD` file as a repository and runs the programs that its `config`
/// names, and the file tools can make such a folder. Outside any repository, `git diff` reads whole
/// folders.
fn is_plain_checkout(cwd: &Path, workspace: &Path) -> bool {
    let Ok(cwd) = cwd.canonicalize() else { return false };
    let has_git = |folder: &Path| folder.join(".git").exists();
    let has_head =
        |folder: &Path| folder.join("HEAD").symlink_metadata().is_ok_and(|m| !m.is_dir());
    let found = cwd.ancestors().find(|folder| has_git(folder) || has_head(folder));
    cwd.starts_with(workspace) && found.is_some_and(has_git)
}

/// Whether a sed script is like `10,20p`.
fn prints_lines(script: &str) -> bool {
    let is_range =
        |range: &str| range.chars().all(|c| c.is_ascii_digit() || matches!(c, ',' | '$'));
    script.split(';').all(|command| command.strip_suffix('p').is_some_and(is_range))
}
