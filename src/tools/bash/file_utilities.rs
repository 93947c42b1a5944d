//! Applies the path rules to the usual file utilities, such as `cp`, `rm` and `awk`.
//!
//! These programs are not on the read-only list, so their options aren't known one by one. Every
//! word that is not an option is treated as a path.

use std::path::Path;

use super::read_only_programs::ReadOnlyProgram;
use super::read_set::{Concern, ReadSet, Recursion};
use super::word::{Expansion, Word};
use crate::tools::files::path_policy::PathPolicy;

/// Programs that show or pack the files that they are given.
const READERS: &[&str] = &[
    "base32",
    "base64",
    "bat",
    "column",
    "comm",
    "expand",
    "file",
    "fmt",
    "fold",
    "hexdump",
    "join",
    "less",
    "man",
    "md5sum",
    "more",
    "numfmt",
    "od",
    "paste",
    "pr",
    "rev",
    "sha1sum",
    "sha256sum",
    "sha512sum",
    "shasum",
    "strings",
    "tac",
    "tsort",
    "unexpand",
    "xxd",
    "zcat",
];
/// Programs whose first operand is a script, and whose others are files to read.
const FILTERS: &[&str] = &["awk", "gawk", "jq", "mawk", "sed", "yq"];
/// Programs that change or remove the files that they are given.
const WRITERS: &[&str] =
    &["chmod", "chown", "mkdir", "rm", "rmdir", "shred", "tee", "touch", "truncate", "unlink"];
/// Programs that read their first operands, whole folders included, and write the last.
const COPIERS: &[&str] = &["cp", "install", "mv", "rsync"];

/// Whether the path rules are applied to this program's arguments.
pub fn takes_paths(program: &str) -> bool {
    [READERS, FILTERS, WRITERS, COPIERS].iter().any(|list| list.contains(&program))
        || ReadOnlyProgram::of(program).is_some()
        || matches!(program, "dd" | "find" | "git" | "stat")
}

/// The concerns that the path rules and likely secrets raise about a command that starts in `cwd`.
pub fn concerns(words: &[Word], cwd: &Path, policy: &PathPolicy) -> Vec<Concern> {
    let (program, args) = match words {
        [git, verb, args @ ..] if git.text == "git" => match verb.text.as_str() {
            "grep" => ("awk", args),
            program @ ("mv" | "rm") => (program, args),
            _ => return Vec::new(),
        },
        [program, args @ ..] if program.text == "cd" || takes_paths(&program.text) => {
            (program.text.as_str(), args)
        }
        _ => return Vec::new(),
    };
    let mut read_set = ReadSet::new(policy, cwd);
    let mut paths = Vec::new();
    for word in args.iter().filter(|word| !word.text.starts_with('-')) {
        let matches = if word.expansion == Expansion::Glob {
            read_set.expand(&word.text)
        } else {
            Vec::new()
        };
        if matches.is_empty() { paths.push(word.text.clone()) } else { paths.extend(matches) }
    }
    let has_option = |wanted: &str| args.iter().any(|word| word.text == wanted);
    match program {
        "cd" | "stat" => {
            for path in &paths {
                read_set.check_name(path);
            }
        }
        "dd" => {
            for operand in &paths {
                if let Some(input) = operand.strip_prefix("if=") {
                    read_set.check_read(input, None);
                } else if let Some(output) = operand.strip_prefix("of=") {
                    read_set.check_write(output);
                }
            }
        }
        // Only pattern files are checked here. The read-only check covers the other operands.
        "egrep" | "fgrep" | "grep" | "rg" => {
            for (at, word) in args.iter().enumerate() {
                let next = args.get(at + 1).map(|next| next.text.as_str());
                let patterns = match word.text.as_str() {
                    "-f" | "--file" => next,
                    option => option.strip_prefix("--file=").or(option.strip_prefix("-f")),
                };
                if let Some(file) = patterns {
                    read_set.check_read(file, None);
                }
            }
        }
        _ if READERS.contains(&program) => {
            paths.iter().for_each(|path| read_set.check_read(path, None))
        }
        _ if WRITERS.contains(&program) => paths.iter().for_each(|path| read_set.check_write(path)),
        _ if FILTERS.contains(&program) => {
            let has_script = paths.first().is_some_and(|first| !cwd.join(first).is_file());
            // A sed script can write without `-i`, so only `sed -n` counts as a read.
            let in_place = args.iter().any(|word| word.text.starts_with("-i"));
            let writes = program == "sed" && (in_place || !has_option("-n"));
            let files = if has_script { &paths[1..] } else { &paths[..] };
            for path in files {
                read_set.check_read(path, None);
                if writes {
                    read_set.check_write(path);
                }
            }
        }
        _ if COPIERS.contains(&program) => {
            if has_option("-t") && !paths.is_empty() {
                paths.rotate_left(1);
            }
            copy(&mut read_set, &paths, program == "mv");
        }
        _ => {}
    }
    read_set.concerns
}

/// Checks a copy or a move, whose target is the last of `paths`. Each source counts as read,
/// because its copy would no longer be covered by the rules for its path.
fn copy(read_set: &mut ReadSet<'_>, paths: &[String], removes_sources: bool) {
    let Some((target, sources)) = paths.split_last() else { return };
    let everything = Recursion::Grep { include: Vec::new(), exclude_dirs: Vec::new() };
    read_set.check_write(target);
    for source in sources {
        read_set.check_read(source, Some(&everything));
        if removes_sources {
            read_set.check_write(source);
        }
        if let Some(name) = Path::new(source).file_name()
            && read_set.cwd.join(target).is_dir()
        {
            read_set.check_write(&Path::new(target).join(name).to_string_lossy());
        }
    }
}
