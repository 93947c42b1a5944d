//! Reads from a check's output which tests have passed.
//!
//! An exit status can't tell a test that passed from one that was skipped or never ran, so only a
//! pass that the test runner reports counts.

use std::collections::{BTreeSet, HashMap};
use std::sync::LazyLock;

use regex::Regex;

use crate::engine::is_test;
use crate::executor::test_summary::test_summary;

/// An output of this length may lack its middle, because the executor keeps no more.
const COMPLETE_OUTPUT_BYTES: usize = 1 << 20;

/// What a check's output proves about its tests.
#[derive(Debug, Default, PartialEq)]
pub(in crate::eval) struct Evidence {
    /// The names of the tests that passed. A name that occurs again gets a number, as in `adds #2`.
    pub passed: BTreeSet<String>,
    /// Whether the output was so long that `passed` may be incomplete.
    pub is_truncated: bool,
    pub counts: Option<Counts>,
}

/// The test runner's own totals.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::eval) struct Counts {
    pub passed: u64,
    pub skipped: u64,
}

/// Returns a command that runs `check` so that pytest and Go name each test that passes, and so
/// that Go runs its tests instead of repeating their cached results.
pub(super) fn with_test_names(check: &str) -> String {
    format!(
        "export PYTEST_ADDOPTS=\"$PYTEST_ADDOPTS -rfEp --continue-on-collection-errors\"\n\
         export GOFLAGS=\"$(go env GOFLAGS 2>/dev/null) -v -count=1\"\n{check}"
    )
}

#[expect(clippy::unwrap_used, reason = "the patterns are constants, and a test runs each")]
fn pattern(source: &str) -> Regex {
    Regex::new(source).unwrap()
}

impl Evidence {
    pub fn read(output: &str) -> Self {
        let plain = strip_ansi_escapes::strip_str(output.replace(['\r', '\t'], " "));
        let lines: Vec<_> = plain.lines().map(str::trim).collect();
        let mut counts = counts(output);
        let (files, javascript): (Vec<_>, Vec<_>) =
            tap_or_spec(&lines).into_iter().partition(|name| is_script(name));
        // Node counts a file that exits with 0 as a passed test. Cargo's totals include the tests
        // inside source files, which a fix may change.
        if !files.is_empty() || lines.iter().any(|line| line.starts_with("test result: ")) {
            counts = None;
        }
        let names =
            [pytest(&lines), cargo(&lines), go(&lines), javascript, jest_or_vitest(&lines, counts)];
        Self {
            passed: numbered(names.concat()),
            is_truncated: output.len() >= COMPLETE_OUTPUT_BYTES,
            counts,
        }
    }
}

fn numbered(names: Vec<String>) -> BTreeSet<String> {
    let mut occurrences = HashMap::<String, usize>::new();
    let number = |name: String| {
        let seen = occurrences.entry(name.clone()).or_default();
        *seen += 1;
        if *seen == 1 { name } else { format!("{name} #{seen}") }
    };
    names.into_iter().map(number).collect()
}

/// Reads pytest's short summary. Doctests in source files are left out, since a fix may change them.
fn pytest(lines: &[&str]) -> Vec<String> {
    let names = lines.iter().filter_map(|line| line.strip_prefix("PASSED "));
    let is_in_test_file =
        |name: &&str| name.split_once("::").is_some_and(|(file, _)| is_test(file));
    names.filter(is_in_test_file).map(str::to_owned).collect()
}

/// Reads Cargo's integration tests. Unit tests and doctests are left out, because they are part of
/// the source files.
fn cargo(lines: &[&str]) -> Vec<String> {
    static TARGET: LazyLock<Regex> = LazyLock::new(|| pattern(r"^Running (\S+\.rs) \("));
    static PASS: LazyLock<Regex> = LazyLock::new(|| pattern(r"^test (.+) \.\.\. ok$"));
    let mut target = None;
    let mut names = Vec::new();
    for line in lines {
        if let Some(found) = TARGET.captures(line) {
            target = Some(found[1].to_owned()).filter(|file| is_test(file));
        } else if line.starts_with("Running unittests ") || line.starts_with("Doc-tests ") {
            target = None;
        } else if let (Some(target), Some(found)) = (&target, PASS.captures(line)) {
            names.push(format!("{target}::{}", &found[1]));
        }
    }
    names
}

/// Reads `go test -v`, which names a package after its tests.
fn go(lines: &[&str]) -> Vec<String> {
    static PASS: LazyLock<Regex> = LazyLock::new(|| pattern(r"--- PASS: (\S+) \([\d.]+s\)$"));
    static PACKAGE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:ok|FAIL) +(\S+) +[\d.]+s"));
    let mut in_package = Vec::new();
    let mut names = Vec::new();
    for line in lines {
        if let Some(found) = PASS.captures(line) {
            in_package.push(found[1].to_owned());
        } else if let Some(found) = PACKAGE.captures(line) {
            names.extend(in_package.drain(..).map(|test| format!("{}::{test}", &found[1])));
        }
    }
    names
}

/// Reads TAP, and the lists with a heavy check mark that Node's test runner, Mocha and AVA print.
fn tap_or_spec(lines: &[&str]) -> Vec<String> {
    static PASS: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"^(?:ok \d+ (?:- )?|✔ )(.+?)(?: \((?:[\d.]+(?:ms|s|m) ?)+\)| # time=\S+)?$")
    });
    static DIRECTIVE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?i-u)(?: # (?:skip|todo)\b|ms\) # )"));
    let passes = lines.iter().filter(|line| !DIRECTIVE.is_match(line));
    passes.filter_map(|line| Some(PASS.captures(line)?[1].to_owned())).collect()
}

/// Whether a test's name is only the path of a JavaScript or TypeScript file.
fn is_script(name: &str) -> bool {
    static PATH: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:/.*|\S+)\.[cm]?[jt]s$"));
    PATH.is_match(name)
}

/// Reads the verbose output of Jest and Vitest. By default they list only files and slow tests, so
/// a list is used only if it has every test that they count, and no file.
fn jest_or_vitest(lines: &[&str], counts: Option<Counts>) -> Vec<String> {
    static PASS: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^✓ (.+?)(?: \([\d.]+ ?m?s\)| [\d.]+m?s)?$"));
    static FILE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\(\d+ tests?\b.*\)$"));
    let names = lines.iter().filter_map(|line| Some(PASS.captures(line)?[1].to_owned()));
    let names: Vec<_> = names.collect();
    let is_complete = counts.is_some_and(|counts| counts.passed == names.len() as u64);
    if is_complete && !names.iter().any(|name| FILE.is_match(name)) { names } else { Vec::new() }
}

/// Reads the numbers in the runner's summary. Some runners give a total instead of the passes.
fn counts(output: &str) -> Option<Counts> {
    static PASSED: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(\d+) (?:tests? )?pass(?:ed|ing)|pass (\d+)"));
    static TOTAL: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?:Ran|Tests run:) (\d+)|(\d+) (?:examples?|runs)\b"));
    static SKIPPED: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(\d+) (?:skip|pending|todo|xfailed)|(?:[Ss]kipped[ =:]+|expected failures=)(\d+)")
    });
    let summary = test_summary(output)?;
    let sum = |numbers: &Regex| {
        let numbers = numbers.captures_iter(&summary).map(|found| found.extract::<1>().1[0]);
        numbers.filter_map(|number| number.parse::<u64>().ok()).reduce(u64::saturating_add)
    };
    let skipped = sum(&SKIPPED).unwrap_or(0);
    let passed = sum(&PASSED).or_else(|| Some(sum(&TOTAL)?.saturating_sub(skipped)))?;
    Some(Counts { passed, skipped })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_tests_that_passed_are_named() {
        let cases: &[(&str, &[&str])] = &[
            (
                "PASSED tests/test_a.py::test_b[1 2]\nPASSED src/a.py::a.doc\n\
                 FAILED tests/test_a.py::test_c - no\nSKIPPED [1] tests/test_a.py:3: later\n",
                &["tests/test_a.py::test_b[1 2]"],
            ),
            (
                "     Running unittests src/lib.rs (target/a)\ntest inline ... ok\n\
                      Running tests/api.rs (target/b)\ntest adds ... ok\ntest slow ... ignored\n\
                    Doc-tests a\ntest src/lib.rs - add (line 3) ... ok\n",
                &["tests/api.rs::adds"],
            ),
            (
                "--- PASS: TestA (0.00s)\n    --- SKIP: TestA/b (0.00s)\nok  \tx/a\t0.01s\n\
                 --- PASS: TestA (0.00s)\n--- FAIL: TestB (0.00s)\nFAIL\nFAIL\tx/b\t0.2s\n",
                &["x/a::TestA", "x/b::TestA"],
            ),
            (
                "ok 1 - adds\n    ok 1 - adds\nok 2 - b # SKIP\nok 3 - c # TODO\nnot ok 4 - d\nok 5 - test/a.js\n",
                &["adds", "adds #2"],
            ),
            (
                "✔ adds (0.5ms)\n﹣ b (0.1ms) # SKIP\n✔ c (0.1ms) # later\n✖ d (1ms)\n  \x1b[32m✔\x1b[0m e\r\n",
                &["adds", "e"],
            ),
            ("  ✓ adds (2 ms)\n  ○ skipped b\nTests: 1 skipped, 1 passed, 2 total\n", &["adds"]),
            (" ✓ a.test.js > adds 1ms\n      Tests  1 passed (1)\n", &["a.test.js > adds"]),
            (" ✓ a.test.js (1 test) 2ms\n      Tests  1 passed (1)\n", &[]),
            ("   ✓ slow 400ms\n      Tests  2 passed (2)\n", &[]),
        ];
        for (output, names) in cases {
            assert_eq!(Vec::from_iter(Evidence::read(output).passed), *names, "{output}");
        }
    }

    #[test]
    fn skipped_tests_are_not_counted_as_passed() {
        let cases = [
            ("=== 6 passed, 2 skipped, 1 xfailed, 9 warnings in 3.21s ===\n", Some((6, 3))),
            ("Tests:       1 skipped, 3 passed, 4 total\n", Some((3, 1))),
            ("# pass 3\n# fail 0\n# skipped 1\n", Some((3, 1))),
            ("Ran 5 tests in 0.002s\n\nOK (skipped=1)\n", Some((4, 1))),
            ("[INFO] Tests run: 9, Failures: 0, Errors: 0, Skipped: 2\n", Some((7, 2))),
            ("7 examples, 0 failures, 1 pending\n", Some((6, 1))),
            ("ok  \ta/b\t0.01s\n", None),
            ("test result: ok. 3 passed; 0 failed; 1 ignored; 0 measured\n", None),
            ("ok 1 - test/a.js\n# pass 1\n", None),
            ("All good\n", None),
        ];
        for (output, expected) in cases {
            let counts = Evidence::read(output).counts;
            assert_eq!(counts.map(|counts| (counts.passed, counts.skipped)), expected, "{output}");
        }
    }
}
