//! The reasons to trust a passed check less than its exit status suggests.

use crate::engine::{Run, Step};
use crate::text::list;

impl Run {
    /// The reasons to doubt a passed check, as one sentence each. There are none unless the check
    /// has passed on the result.
    pub fn caveats(&self) -> Vec<String> {
        let check = self.check_of_result().filter(|check| check.is_completed());
        let Some(report) = check.and_then(|check| check.history.check.as_ref()) else {
            return Vec::new();
        };
        let mut caveats = Vec::new();
        match (self.check_before().and_then(summary), report.summary.as_deref()) {
            (Some(_), None) => caveats.push("The check no longer says how many tests ran.".into()),
            (Some(before), Some(after)) if tests_passed(after) < tests_passed(before) => {
                caveats.push("Fewer tests pass than before.".into());
            }
            _ => {}
        }
        if !report.changed_tests.is_empty() {
            let files = list(&report.changed_tests);
            caveats.push(format!("Existing tests or their settings were changed: {files}."));
        }
        if !report.dropped_rewrites.is_empty() {
            caveats.push(format!(
                "The check rewrote {} as it passed. The result leaves those last changes out, so the \
                 pass may depend on them.",
                list(&report.dropped_rewrites)
            ));
        }
        caveats
    }
}

fn summary(check: &Step) -> Option<&str> {
    check.history.check.as_ref()?.summary.as_deref()
}

/// Adds up the counts that test runners write as `5 passed`, `5 passing`, `pass 5` or `Ran 5 tests`.
pub(in crate::engine) fn tests_passed(summary: &str) -> u64 {
    let words: Vec<_> = summary.split([' ', ',', ';']).collect();
    let counts = words.windows(2).filter_map(|pair| match *pair {
        [count, "passed" | "passing"] | ["pass" | "Ran", count] => count.parse().ok(),
        _ => None,
    });
    counts.fold(0, u64::saturating_add)
}
