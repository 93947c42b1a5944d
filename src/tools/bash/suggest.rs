//! The narrowest rule that is still of use the next time.

use super::word::{Word, texts};
use super::wrappers::{is_among, runs_others};

/// Programs whose first argument says what they do.
const WITH_SUBCOMMANDS: &str = "bun bundle cargo composer dart deno docker dotnet flutter gh go gradle \
    ./gradlew helm just kubectl make mix mvn ./mvnw npm pip pip3 pnpm podman poetry rails rake swift \
    terraform uv yarn";
/// Subcommands whose own first argument says what they do.
const WITH_MORE: &str = "compose issue pip pr run run-script";
/// Subcommands that run anything, reach other people or destroy work.
const RISKY: &str = "add api apply clean config container delete destroy dlx down eval i install \
    merge node publish push python rm rmi system tool volume workspace x";
/// Test runners, linters and compilers.
const CHECKERS: &str = "black eslint flake8 jest mocha mypy phpunit playwright prettier pyright pytest \
    rspec rubocop ruff shellcheck swiftlint tsc unittest vitest";

/// A rule that covers the command. A program that is not known here gets an exact one.
pub fn rule(words: &[Word]) -> Option<String> {
    let assignments = words.iter().take_while(|word| word.is_assignment()).count();
    let all = texts(words);
    let (kept, rest) = match stem(&all[assignments..]) {
        Some(length) => (&all[..assignments + length], " *"),
        None => (&all[..], ""),
    };
    // In a rule, `*` can't stand for itself.
    if kept.iter().any(|word| word.contains(['*', '\n'])) {
        return None;
    }
    let quoted: Option<Vec<_>> = kept.iter().map(|word| quote(word)).collect();
    Some(format!("Bash({}{rest})", quoted?.join(" ")))
}

/// How many leading words settle what a command does, whatever follows.
fn stem(words: &[&str]) -> Option<usize> {
    let is_verb = |word: &str| {
        word.starts_with(|c: char| c.is_ascii_lowercase())
            && !is_among(RISKY, word)
            && !runs_others(word)
    };
    match *words {
        [checker, ..] if is_among(CHECKERS, checker) => Some(1),
        ["npx" | "bunx", checker, ..] if is_among(CHECKERS, checker) => Some(2),
        ["python" | "python3", "-m", checker, ..]
        | ["uv" | "poetry", "run", checker, ..]
        | ["bundle" | "pnpm", "exec", checker, ..] => is_among(CHECKERS, checker).then_some(3),
        ["git", "add" | "commit", ..] | ["cargo", "run", ..] => Some(2),
        ["git", ..] => None,
        ["docker" | "podman" | "deno", "run", ..] | ["docker" | "podman", "compose", "run", ..] => {
            None
        }
        [program, ..] if !is_among(WITH_SUBCOMMANDS, program) => None,
        [_, verb, ref rest @ ..] if is_among(WITH_MORE, verb) => {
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
