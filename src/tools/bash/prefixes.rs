//! Skips the words in front of a command that an allow rule ignores, as it does in Claude Code.
//!
//! Unlike `wrappers`, which serves the deny rules, this accepts only what is known to be harmless.

use super::file_utilities;
use super::word::{Expansion, Word};

/// Variables that can't make a program load or run other code.
const HARMLESS_VARIABLES: &[&str] = &[
    "BLOCKSIZE",
    "BLOCK_SIZE",
    "CGO_ENABLED",
    "CHARSET",
    "CI",
    "CLICOLOR",
    "CLICOLOR_FORCE",
    "COLORTERM",
    "COLUMNS",
    "DEBIAN_FRONTEND",
    "FORCE_COLOR",
    "GCC_COLORS",
    "GIT_TERMINAL_PROMPT",
    "GO111MODULE",
    "GOARCH",
    "GOEXPERIMENT",
    "GOOS",
    "GREP_COLOR",
    "GREP_COLORS",
    "LANGUAGE",
    "LC_TIME",
    "LINES",
    "LSCOLORS",
    "LS_COLORS",
    "NODE_ENV",
    "NO_COLOR",
    "PYTEST_DEBUG",
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD",
    "PYTHONDONTWRITEBYTECODE",
    "PYTHONUNBUFFERED",
    "RUST_BACKTRACE",
    "RUST_LOG",
    "TERM",
    "TIME_STYLE",
    "TZ",
];
/// Variables that are harmless only if they select ASCII or UTF-8. In other encodings, a shell
/// splits words differently.
const LOCALE_VARIABLES: &[&str] = &["LANG", "LC_ALL", "LC_CTYPE"];

/// Whether `covers` accepts the command as it is written, or without some harmless prefix.
pub fn is_covered(words: &[Word], covers: impl Fn(&[&str]) -> bool) -> bool {
    let assignments = words.iter().take_while(|word| is_harmless_assignment(word)).count();
    let all = super::word::texts(words);
    let literal = words.iter().take_while(|word| word.expansion == Expansion::Literal).count();
    let mut start = assignments;
    if (0..=assignments).any(|start| start < all.len() && covers(&all[start..])) {
        return true;
    }
    while let Some(length) = wrapper_length(&all[start..]).filter(|length| start + length < literal)
    {
        start += length;
        if words[start].is_assignment() {
            return false;
        }
        if covers(&all[start..]) {
            return true;
        }
    }
    match &all[start..] {
        // `xargs` adds unknown arguments, so the rule must allow any argument, which the control
        // character stands for. The program must not be one whose arguments the path rules apply
        // to.
        ["xargs", command @ ..] if start + 1 < literal => {
            !command[0].starts_with('-')
                && !file_utilities::takes_paths(words[start + 1].program())
                && covers(&[command, &["\u{1}"]].concat())
        }
        _ => false,
    }
}

fn is_harmless_assignment(word: &Word) -> bool {
    let Some((name, value)) = word.text.split_once('=') else { return false };
    let is_plain_locale = matches!(value, "C" | "POSIX") || value.ends_with(".UTF-8");
    word.expansion == Expansion::Literal
        && (HARMLESS_VARIABLES.contains(&name)
            || (LOCALE_VARIABLES.contains(&name) && is_plain_locale))
}

/// How many words at the start are a wrapper with its options.
fn wrapper_length(words: &[&str]) -> Option<usize> {
    let is_number = |word: &str| word.parse::<i32>().is_ok();
    let length = match words {
        ["timeout", rest @ ..] => 1 + timeout_length(rest)?,
        ["nice", "-n", level, ..] if is_number(level) => 3,
        ["nice", level, ..] if level.starts_with('-') && is_number(level) => 2,
        ["stdbuf", rest @ ..] => {
            let is_mode = |word: &&&str| {
                word.len() > 2 && ["-i", "-o", "-e"].iter().any(|option| word.starts_with(option))
            };
            1 + rest.iter().take_while(is_mode).count()
        }
        ["builtin" | "command" | "nice" | "noglob" | "nohup" | "time", ..] => 1,
        _ => return None,
    };
    words.get(length).filter(|next| !next.starts_with('-')).map(|_| length)
}

/// How many words the options and the duration of `timeout` take.
fn timeout_length(mut words: &[&str]) -> Option<usize> {
    let all = words.len();
    loop {
        words = match words {
            ["-k" | "-s" | "--kill-after" | "--signal", _, rest @ ..]
            | ["--foreground" | "--preserve-status" | "--verbose" | "-v", rest @ ..] => rest,
            [option, rest @ ..]
                if option.starts_with("--kill-after=") || option.starts_with("--signal=") =>
            {
                rest
            }
            [duration, rest @ ..] if duration.starts_with(|c: char| c.is_ascii_digit()) => {
                return Some(all - rest.len());
            }
            _ => return None,
        };
    }
}
