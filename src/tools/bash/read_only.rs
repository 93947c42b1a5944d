//! Checks whether a command is known to be read-only, and reads only what the Read tool could read
//! without asking.

use std::path::Path;

use super::read_only_programs::{Arguments, Operands, ReadOnlyProgram};
use super::read_set::{Concern, ReadSet, Recursion};
use super::word::{Expansion, Word, texts};
use crate::tools::files::path_policy::PathPolicy;

/// The concerns about a command that starts in `cwd`. There are none if it is read-only.
pub fn concerns(words: &[Word], cwd: &Path, policy: &PathPolicy) -> Vec<Concern> {
    let Some((program, args)) = words.split_first() else { return Vec::new() };
    let mut read_set = ReadSet::new(policy, cwd);
    let mut expanded = ReadSet::new(policy, cwd);
    let mut fixed = args.len();
    let mut matches = Vec::new();
    for (position, word) in args.iter().enumerate() {
        match word.expansion {
            Expansion::Literal => {}
            Expansion::Glob => matches.extend(expanded.expand(&word.text)),
            Expansion::Home | Expansion::Unknown => {
                expanded.add_unclear(format!("`{}` may lead outside", word.text))
            }
        }
        if !matches.is_empty() {
            fixed = fixed.min(position);
        }
    }
    if let Some((operands, recursion)) =
        check_command(&mut read_set, &program.text, &texts(args), fixed)
    {
        read_set.concerns.append(&mut expanded.concerns);
        // A pattern may become several words, so wherever it stands it may name files to read.
        for path in matches {
            check_operand(&mut read_set, &path, operands, recursion.as_ref());
        }
    }
    read_set.concerns
}

/// Checks a command's arguments as they are written. For a read-only program, returns how it treats
/// its operands and the folders among them.
///
/// Only the first `fixed` arguments are sure to keep their positions once the shell has expanded
/// patterns.
fn check_command<'a>(
    read_set: &mut ReadSet<'_>,
    program: &str,
    args: &[&'a str],
    fixed: usize,
) -> Option<(Operands, Option<Recursion<'a>>)> {
    let has_pattern = fixed < args.len();
    let (operands, mut arguments) = match (program, args) {
        ("echo", _) | ("sleep", [_]) => return Some((Operands::Text, None)),
        ("cd", [folder]) if !has_pattern && read_set.enter(folder).is_some() => return None,
        ("cd", _) => {
            read_set.add_unclear("`cd` may lead outside".into());
            return None;
        }
        ("find", _) => (Operands::Names, Arguments::of_find(args)),
        ("git", _) => check_git(read_set, args)?,
        _ => {
            let Some(known_program) = ReadOnlyProgram::of(program) else {
                read_set.add_unclear(format!("no rule allows `{program}`"));
                return None;
            };
            (known_program.operands, known_program.parse_arguments(args))
        }
    };
    if let Some(option) = arguments.unknown {
        read_set.add_unclear(format!("`{program}` with `{option}` is not known to be read-only"));
    }
    let takes_pattern = operands == Operands::Searched && !arguments.has(&["e", "regexp", "files"]);
    let is_in_place = ReadOnlyProgram::of(program).is_some_and(|known_program| {
        !known_program.parse_arguments(&args[..fixed]).operands.is_empty()
    });
    let pattern =
        (takes_pattern && !arguments.operands.is_empty()).then(|| arguments.operands.remove(0));
    if pattern.is_some() && !is_in_place {
        read_set.add_unclear("the shell may expand its pattern; quote it".into());
    }
    let mut recursion = None;
    match program {
        "sed" if !pattern.is_some_and(prints_lines) => {
            read_set.add_unclear("`sed` is known to be read-only just as `sed -n '1,20p'`".into());
        }
        "uniq" if has_pattern || arguments.operands.len() > 1 => {
            read_set.add_unclear("`uniq` writes to its second file".into());
        }
        "diff" => recursion = Some(Recursion::Unknown),
        "rg" if !arguments.has(&["files"]) => {
            let heeds_ignores = !arguments.has(&["u", "no-ignore"]);
            let globs = arguments.values("g").into_iter().chain(arguments.values("glob")).collect();
            let narrowed = !arguments.has(&["iglob"]) && arguments.unknown.is_none();
            recursion = Some(if heeds_ignores && narrowed && !has_pattern {
                Recursion::Ripgrep { hidden: arguments.has(&["hidden", "t", "type"]), globs }
            } else {
                Recursion::Grep { include: Vec::new(), exclude_dirs: Vec::new() }
            });
        }
        "grep" | "egrep" | "fgrep"
            if arguments.has(&["r", "recursive"]) || arguments.unknown.is_some() =>
        {
            // After an `--exclude`, files that match neither list are searched.
            let include =
                if arguments.has(&["exclude"]) { Vec::new() } else { arguments.values("include") };
            recursion =
                Some(Recursion::Grep { include, exclude_dirs: arguments.values("exclude-dir") });
        }
        _ if operands == Operands::Files && program != "git" => {
            arguments.operands.append(&mut arguments.late_values)
        }
        _ => {}
    }
    if arguments.operands.is_empty() && recursion.is_some() {
        arguments.operands.push(".");
    }
    if operands != Operands::Text {
        for path in arguments.operands {
            check_operand(read_set, path, operands, recursion.as_ref());
            // git's `HEAD:.env` and `:(top).env` name a file too.
            if program == "git"
                && let Some((_, path)) = path.rsplit_once([':', ')'])
            {
                check_operand(read_set, path, operands, None);
                check_operand(
                    read_set,
                    &read_set.policy.workspace.join(path).to_string_lossy(),
                    operands,
                    None,
                );
            }
        }
    }
    Some((operands, recursion))
}

/// Records that the command uses `path` in the way that `operands` says.
fn check_operand(
    read_set: &mut ReadSet<'_>,
    path: &str,
    operands: Operands,
    recursion: Option<&Recursion<'_>>,
) {
    match operands {
        Operands::Text | Operands::Names => {
            read_set.check_name(path);
        }
        Operands::Files | Operands::Searched => read_set.check_read(path, recursion),
    }
}

/// Checks a git command. For a read-only subcommand, returns how it treats its operands, and its
/// parsed arguments.
fn check_git<'a>(
    read_set: &mut ReadSet<'_>,
    args: &[&'a str],
) -> Option<(Operands, Arguments<'a>)> {
    let args = args.strip_prefix(&["--no-pager"]).unwrap_or(args);
    let subcommand = args.first().copied().unwrap_or_default();
    let Some(known_program) = ReadOnlyProgram::of_git(subcommand) else {
        read_set.add_unclear(format!("no rule allows `git {subcommand}`"));
        return None;
    };
    let arguments = known_program.parse_arguments(&args[1..]);
    if known_program.operands == Operands::Text && !arguments.operands.is_empty() {
        read_set.add_unclear(format!("`git {subcommand}` with a name changes the repository"));
    }
    let is_summary = arguments.has(&[
        "name-only",
        "name-status",
        "numstat",
        "shortstat",
        "stat",
        "s",
        "no-patch",
    ]);
    let is_patch = arguments.has(&["p", "u", "U", "patch", "unified", "word-diff", "check"]);
    if is_patch || (matches!(subcommand, "diff" | "show") && !is_summary) {
        let is_pathspec =
            |operand: &&str| operand.starts_with(':') || operand.contains(['*', '?', '[']);
        let is_path = |operand: &&str| read_set.cwd.join(operand).exists() || operand.contains(':');
        let mut paths: Vec<_> = arguments.operands.iter().copied().filter(is_path).collect();
        // `git show a:file b` shows all of `b`.
        let is_mixed =
            paths.len() < arguments.operands.len() && paths.iter().any(|path| path.contains(':'));
        let everything = read_set.policy.workspace.to_string_lossy();
        if paths.is_empty() || is_mixed || arguments.operands.iter().any(is_pathspec) {
            paths = vec![&everything];
        }
        for path in paths {
            read_set.check_diff(path);
        }
    }
    if !is_plain_checkout(read_set.cwd, &read_set.policy.workspace) {
        read_set.add_unclear("git would not be working on the workspace's repository".into());
    }
    Some((known_program.operands, arguments))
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
