//! Suggests the allow rule that the answer "always" adds: the narrowest one that is still useful
//! the next time.

use super::word::{Word, texts};
use super::wrappers::runs_others;

/// Programs whose first argument says what they do.
const WITH_SUBCOMMANDS: &[&str] = &[
    "bun",
    "bundle",
    "cargo",
    "composer",
    "dart",
    "deno",
    "docker",
    "dotnet",
    "flutter",
    "gh",
    "go",
    "gradle",
    "./gradlew",
    "helm",
    "just",
    "kubectl",
    "make",
    "mix",
    "mvn",
    "./mvnw",
    "npm",
    "pip",
    "pip3",
    "pnpm",
    "podman",
    "poetry",
    "rails",
    "rake",
    "swift",
    "terraform",
    "uv",
    "yarn",
];
/// Subcommands whose own first argument says what they do.
const NESTED_SUBCOMMANDS: &[&str] = &["compose", "issue", "pip", "pr", "run", "run-script"];
/// Subcommands that run anything, reach other people or destroy work.
const RISKY: &[&str] = &[
    "add",
    "api",
    "apply",
    "clean",
    "config",
    "container",
    "delete",
    "destroy",
    "dlx",
    "down",
    "eval",
    "i",
    "install",
    "merge",
    "node",
    "publish",
    "push",
    "python",
    "rm",
    "rmi",
    "system",
    "tool",
    "volume",
    "workspace",
    "x",
];
/// Test runners, linters and compilers.
const CHECKERS: &[&str] = &[
    "black",
    "eslint",
    "flake8",
    "jest",
    "mocha",
    "mypy",
    "phpunit",
    "playwright",
    "prettier",
    "pyright",
    "pytest",
    "rspec",
    "rubocop",
    "ruff",
    "shellcheck",
    "swiftlint",
    "tsc",
    "unittest",
    "vitest",
];

/// An allow rule that covers the command. A program that is not listed here gets a rule for the
/// exact command.
pub fn rule(words: &[Word]) -> Option<String> {
    let assignments = words.iter().take_while(|word| word.is_assignment()).count();
    let all = texts(words);
    let (kept, rest) = match significant_words(&all[assignments..]) {
        Some(length) => (&all[..assignments + length], " *"),
        None => (&all[..], ""),
    };
    // A rule has no way to match a literal `*`.
    if kept.iter().any(|word| word.contains(['*', '\n'])) {
        return None;
    }
    let quoted: Option<Vec<_>> = kept.iter().map(|word| quote(word)).collect();
    Some(format!("Bash({}{rest})", quoted?.join(" ")))
}

/// How many leading words determine what a command does, whatever follows them.
fn significant_words(words: &[&str]) -> Option<usize> {
    let is_verb = |word: &str| {
        word.starts_with(|c: char| c.is_ascii_lowercase())
            && !RISKY.contains(&word)
            && !runs_others(word)
    };
    match *words {
        [checker, ..] if CHECKERS.contains(&checker) => Some(1),
        ["npx" | "bunx", checker, ..] if CHECKERS.contains(&checker) => Some(2),
        ["python" | "python3", "-m", checker, ..]
        | ["uv" | "poetry", "run", checker, ..]
        | ["bundle" | "pnpm", "exec", checker, ..] => CHECKERS.contains(&checker).then_some(3),
        ["git", "add" | "commit", ..] | ["cargo", "run", ..] => Some(2),
        ["git", ..] => None,
        ["docker" | "podman" | "deno", "run", ..] | ["docker" | "podman", "compose", "run", ..] => {
            None
        }
        [program, ..] if !WITH_SUBCOMMANDS.contains(&program) => None,
        [_, verb, ref rest @ ..] if NESTED_SUBCOMMANDS.contains(&verb) => {
            rest.first().is_some_and(|more| is_verb(more)).then_some(3)
        }
        [_, verb, ..] => is_verb(verb).then_some(2),
        _ => None,
    }
}

fn quote(word: &str) -> Option<String> {
    let is_bare =
        !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_./:=@,+~".contains(c));
    if is_bare { Some(word.to_owned()) } else { shlex::try_quote(word).ok().map(Into::into) }
}
