//! Finds the commands that other programs would run, as in `timeout 5 rm x`, for the deny and ask
//! rules. When in doubt, it reports a command that may never run.

use super::script::Script;
use super::word::{Expansion, Word, texts};

/// Programs that run the command in their arguments.
const WRAPPERS: &[&str] = &[
    "builtin",
    "bunx",
    "busybox",
    "caffeinate",
    "chrt",
    "command",
    "coproc",
    "doas",
    "env",
    "exec",
    "find",
    "flock",
    "ionice",
    "nice",
    "noglob",
    "nohup",
    "npx",
    "setsid",
    "stdbuf",
    "strace",
    "sudo",
    "taskset",
    "time",
    "timeout",
    "unbuffer",
    "watch",
    "xargs",
];
/// Programs whose arguments may be command lines.
const SHELLS: &[&str] = &[
    "ash", "bash", "dash", "env", "eval", "fish", "flock", "ksh", "script", "sh", "su", "trap",
    "watch", "zsh",
];
const FIND_ACTIONS: [&str; 4] = ["-exec", "-execdir", "-ok", "-okdir"];
/// The options before git's subcommand that take a value.
const GIT_OPTIONS: [&str; 5] = ["-C", "-c", "--git-dir", "--work-tree", "--namespace"];

/// How many of a wrapper's words are tried as the start of the wrapped command.
const MAX_WRAPPER_WORDS: usize = 32;
/// How many nested command lines, such as those of `sh -c`, are parsed at most.
const MAX_NESTED_LINES: usize = 64;

/// Every command that a script may come to run, each with its program's bare name.
pub fn reachable(script: &Script) -> Vec<Vec<Word>> {
    let mut pending = script.commands.clone();
    let mut found = Vec::new();
    let mut budget = MAX_NESTED_LINES;
    let mut inputs = piped_texts(script);
    pending.extend(script.commands.iter().filter_map(|words| substituted(words, script)));
    while let Some(words) = pending.pop() {
        let words = &words[words.iter().take_while(|word| word.is_assignment()).count()..];
        for start in starts(words) {
            let (program, args) = (words[start].program(), &words[start + 1..]);
            if SHELLS.contains(&program) {
                let joined = (program == "eval").then(|| texts(args).join(" "));
                let lines =
                    texts(args).into_iter().filter(|arg| program != "env" || arg.contains(' '));
                let reads_input =
                    program != "env" && args.iter().all(|arg| arg.text.starts_with('-'));
                let piped = if reads_input { std::mem::take(&mut inputs) } else { Vec::new() };
                let lines = lines.chain(piped.iter().map(String::as_str));
                for line in joined.as_deref().into_iter().chain(lines).take(budget) {
                    budget -= 1;
                    pending.extend(Script::parse(line).commands);
                }
            }
            let name = [Word { text: program.to_lowercase(), expansion: Expansion::Literal }];
            if program == "git" {
                found.push([&name, subcommand(args)].concat());
            }
            found.push([&name, args].concat());
        }
    }
    found
}

/// The texts that a shell in the script could get on its standard input.
fn piped_texts(script: &Script) -> Vec<String> {
    let printed = script.commands.iter().filter_map(|words| match &texts(words)[..] {
        ["echo" | "printf", args @ ..] => {
            let text: Vec<_> =
                args.iter().copied().skip_while(|arg| arg.starts_with('-')).collect();
            Some(text.join(" ").replace("\\n", "\n"))
        }
        _ => None,
    });
    printed.chain(script.input_texts.iter().cloned()).collect()
}

/// The command with the variables filled in that the script itself sets, if it uses any.
fn substituted(words: &[Word], script: &Script) -> Option<Vec<Word>> {
    let filled = |word: &Word| match word.substituted(&script.variables) {
        // The shell splits an unquoted value into words, but a path may have a space in it.
        Some(Word { text, expansion }) if !text.contains('/') => {
            text.split_whitespace().map(|text| Word { text: text.into(), expansion }).collect()
        }
        other => vec![other.unwrap_or_else(|| word.clone())],
    };
    Some(words.iter().flat_map(filled).collect()).filter(|new: &Vec<Word>| new != words)
}

/// The positions at which a command may start. After a wrapper, that is any position, because the
/// wrapper's options are not known.
fn starts(words: &[Word]) -> Vec<usize> {
    let Some(first) = words.first() else { return Vec::new() };
    let action = words.iter().position(|word| FIND_ACTIONS.contains(&word.text.as_str()));
    let may_start = |at: &usize| match first.program() {
        "find" => action.is_some_and(|action| *at > action),
        "command" if words[1].text.eq_ignore_ascii_case("-v") => false,
        program => WRAPPERS.contains(&program),
    };
    [0].into_iter().chain((1..words.len()).filter(may_start).take(MAX_WRAPPER_WORDS)).collect()
}

/// Skips git's own options, and returns the subcommand with its arguments.
fn subcommand(mut args: &[Word]) -> &[Word] {
    while let Some(option) = args.first().filter(|word| word.text.starts_with('-')) {
        let length = if GIT_OPTIONS.contains(&option.text.as_str()) { 2 } else { 1 };
        args = args.get(length..).unwrap_or_default();
    }
    args
}

/// Whether a program runs the commands in its arguments.
pub fn runs_others(program: &str) -> bool {
    WRAPPERS.contains(&program) || SHELLS.contains(&program)
}
