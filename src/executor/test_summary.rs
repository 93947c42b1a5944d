//! Finds the test runner's own count of tests in what a check printed.
//!
//! An exit status can't tell "684 passed, 53 skipped" from "684 passed, 59 skipped", so the verdict
//! shows this count from before and after the change.

use std::sync::LazyLock;

use regex::Regex;

use crate::text::{count, headline};

const SUMMARY_CHARS: usize = 200;

#[expect(clippy::unwrap_used, reason = "the patterns are constants, and a test runs each")]
fn pattern(source: &str) -> Regex {
    Regex::new(source).unwrap()
}

/// Summarizes the test counts in a check's output, with one part for each test runner. Returns
/// `None` if it recognizes no count.
pub(crate) fn test_summary(output: &str) -> Option<String> {
    let output = strip_ansi_escapes::strip_str(output.replace(['\r', '\t'], " "));
    let lines: Vec<_> = output.lines().map(str::trim).collect();
    let readers = [cargo, node_or_mocha, unittest, go, last_line_with_counts];
    let parts: Vec<_> = readers.iter().filter_map(|read| read(&lines)).collect();
    (!parts.is_empty()).then(|| headline(&parts.join("; "), SUMMARY_CHARS))
}

/// Cargo prints one count for each test binary, and no total.
fn cargo(lines: &[&str]) -> Option<String> {
    static LINE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^test result: \w+\. (\d+) passed; (\d+) failed; (\d+) ignored"));
    let counts = lines.iter().filter_map(|line| LINE.captures(line));
    let counts = counts.map(|found| found.extract().1.map(|n: &str| n.parse::<u64>().unwrap_or(0)));
    let add = |a: [u64; 3], b: [u64; 3]| [0, 1, 2].map(|at| a[at].saturating_add(b[at]));
    let [passed, failed, ignored] = counts.reduce(add)?;
    Some(format!("{passed} passed, {failed} failed, {ignored} ignored"))
}

/// Node's test runner and Mocha print each number on its own line.
fn node_or_mocha(lines: &[&str]) -> Option<String> {
    static LINE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"^[#ℹ] ((?:pass|fail|skipped) \d+)$|^(\d+ (?:passing|failing|pending))(?: \(|$)")
    });
    let counts = lines.iter().filter_map(|line| Some(LINE.captures(line)?.extract::<1>().1[0]));
    Some(counts.collect::<Vec<_>>().join(", ")).filter(|counts| !counts.is_empty())
}

fn unittest(lines: &[&str]) -> Option<String> {
    static LINE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(Ran \d+ tests?) in "));
    let at = lines.iter().rposition(|line| LINE.is_match(line))?;
    let outcome = lines[at + 1..].iter().find(|line| !line.is_empty())?;
    Some(format!("{}, {outcome}", &LINE.captures(lines[at])?[1]))
}

/// Go counts no tests, so its packages are counted.
fn go(lines: &[&str]) -> Option<String> {
    static LINE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^(ok|FAIL) +\S+ +(?:[\d.]+s|\(cached\)|\[\w+ failed\])"));
    let packages = lines.iter().filter(|line| LINE.is_match(line));
    let (passed, failed): (Vec<&&str>, Vec<_>) = packages.partition(|line| line.starts_with("ok"));
    (passed.len() + failed.len() > 0)
        .then(|| format!("{} ok, {} failed", count(passed.len(), "package"), failed.len()))
}

/// Most runners end with one line of counts: pytest, Jest, Vitest, RSpec, Minitest, Maven, CTest.
fn last_line_with_counts(lines: &[&str]) -> Option<String> {
    static COUNTS: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"\b\d+ (?:tests? )?(?:passed|failed|skipped|failures?)\b|Tests run: \d|no tests ran",
        )
    });
    static DECORATION: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^[=\- ]+|^\[\w+\] |(?: in [\d.]+s\b.*)?[=\- ]*$"));
    let is_other = |line: &str| line.starts_with("test result: ") || line.starts_with("Snapshots");
    let line = lines.iter().rfind(|line| COUNTS.is_match(line) && !is_other(line))?;
    Some(DECORATION.replace_all(line, "").split_whitespace().collect::<Vec<_>>().join(" "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_runners_count_is_found() {
        let cases = [
            ("....\n=== 684 passed, 59 skipped in 3.21s (0:00:03) ===\n", "684 passed, 59 skipped"),
            ("\x1b[31m1 failed\x1b[0m, 2 passed in 0.1s\r\n", "1 failed, 2 passed"),
            ("\nno tests ran in 0.01s\n", "no tests ran"),
            (
                "test result: ok. 3 passed; 0 failed; 1 ignored; 0 measured\n\
                 test result: FAILED. 4 passed; 1 failed; 0 ignored; 0 measured\n\
                 test result: ok. 0 passed; 0 failed; 0 ignored; 0 measured\n",
                "7 passed, 1 failed, 1 ignored",
            ),
            (
                "Test Suites: 1 passed, 1 total\nTests:       1 skipped, 3 passed, 4 total\n\
                 Snapshots:   2 passed, 2 total\nTime:        1 s\n",
                "Tests: 1 skipped, 3 passed, 4 total",
            ),
            ("# tests 4\n# pass 3\n# fail 0\n# skipped 1\n", "pass 3, fail 0, skipped 1"),
            ("  12 passing (40ms)\n  2 pending\n", "12 passing, 2 pending"),
            ("Ran 5 tests in 0.002s\n\nOK (skipped=1)\n", "Ran 5 tests, OK (skipped=1)"),
            ("ok  \ta/b\t0.01s\nok  \ta/c\t(cached)\nFAIL\ta/d\t0.2s\n", "2 packages ok, 1 failed"),
            (
                "[INFO] Tests run: 9, Failures: 0, Skipped: 2\n",
                "Tests run: 9, Failures: 0, Skipped: 2",
            ),
            ("7 examples, 0 failures, 1 pending\n", "7 examples, 0 failures, 1 pending"),
            (
                "test result: ok. 1 passed; 0 failed; 0 ignored;\n2 passed in 1s\n",
                "1 passed, 0 failed, 0 ignored; 2 passed",
            ),
        ];
        for (output, summary) in cases {
            assert_eq!(test_summary(output).as_deref(), Some(summary), "{output}");
        }
        assert_eq!(test_summary("Compiling 3 crates\nok\n"), None);
    }
}
