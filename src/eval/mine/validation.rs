//! Runs a candidate's tests on the commit and on its parent, to find the results that tell a fix
//! from no fix.

use std::collections::BTreeSet;

use super::Progress;
use super::rejection::Rejection;
use crate::eval::ExpectedResults;
use crate::eval::hidden_tests::{Fix, HiddenTests, RunError, TestRun};
use crate::text::list;

/// How often the tests must fail on the parent, and pass on the commit.
pub const REPEATS: usize = 3;

pub(super) enum Verdict {
    Valid(ExpectedResults),
    /// The text is empty, or says more about this commit.
    Rejected(Rejection, String),
}

/// Runs the check on the commit and on its parent in turn, and stops as soon as the commit is known
/// to be unsuitable.
pub(super) fn validate(
    tests: &HiddenTests,
    on_progress: &dyn Fn(Progress<'_>),
) -> Result<Verdict, RunError> {
    let added = Vec::from_iter(tests.added_test_dependencies()?);
    if !added.is_empty() {
        return Ok(Verdict::Rejected(Rejection::NewTestDependency, list(&added)));
    }
    let run = |fix, repeat| {
        on_progress(Progress::Checking { on_parent: matches!(fix, Fix::Nothing), repeat });
        tests.run(fix)
    };

    // Only the first run has the user's logins. The others are set up as an attempt's changes are.
    let first = run(Fix::SolutionWithLogins, 1)?;
    let mut expected = match initial_expectation(&first) {
        Ok(expected) => expected,
        Err(rejection) => return Ok(rejected(rejection, first)),
    };
    for repeat in 1..=REPEATS {
        if repeat > 1 {
            let on_commit = run(Fix::Solution, repeat)?;
            if on_commit.has_failed_setup {
                return Ok(rejected(Rejection::SetupFails, on_commit));
            }
            if !narrow_by_commit(&mut expected, &on_commit) {
                return Ok(rejected(Rejection::Flaky, on_commit));
            }
        }
        let on_parent = run(Fix::Nothing, repeat)?;
        // A set-up that compiles the tests fails on the parent because of the hidden tests.
        if on_parent.has_failed_setup && !tests.can_set_up_parent()? {
            return Ok(rejected(Rejection::SetupFailsOnParent, on_parent));
        }
        if !narrow_by_parent(&mut expected, &on_parent) {
            return Ok(match (repeat, &first.failure, &on_parent.failure) {
                (2.., _, _) => rejected(Rejection::Flaky, on_parent),
                (_, Some(_), _) => rejected(Rejection::CheckFails, first),
                (_, None, Some(_)) => rejected(Rejection::NoFailToPass, on_parent),
                (_, None, None) => Verdict::Rejected(Rejection::PassesOnParent, String::new()),
            });
        }
    }
    Ok(Verdict::Valid(expected))
}

fn rejected(rejection: Rejection, run: TestRun) -> Verdict {
    Verdict::Rejected(rejection, run.output)
}

/// Expects everything that the first run on the commit shows. Every test that passed starts out in
/// `fail_to_pass`, until it passes on the parent.
fn initial_expectation(run: &TestRun) -> Result<ExpectedResults, Rejection> {
    let check_passes = run.failure.is_none();
    let evidence = &run.evidence;
    if run.has_failed_setup {
        return Err(Rejection::SetupFails);
    }
    if !evidence.passed.is_empty() && !evidence.is_truncated {
        let fail_to_pass = evidence.passed.clone();
        return Ok(ExpectedResults::Names {
            check_passes,
            fail_to_pass,
            pass_to_pass: BTreeSet::new(),
        });
    }
    // Counts can't tell an unrelated failure from that of a hidden test.
    if !check_passes {
        return Err(Rejection::CheckFails);
    }
    let counts = evidence.counts.filter(|counts| counts.passed > 0).ok_or(Rejection::NoEvidence)?;
    Ok(ExpectedResults::Counts { passed: counts.passed, skipped: counts.skipped })
}

/// Stops expecting the tests that didn't pass in another run on the commit. Returns whether the
/// task is still valid.
fn narrow_by_commit(expected: &mut ExpectedResults, run: &TestRun) -> bool {
    match expected {
        ExpectedResults::Names { check_passes, fail_to_pass, pass_to_pass } => {
            fail_to_pass.retain(|name| run.evidence.passed.contains(name));
            pass_to_pass.retain(|name| run.evidence.passed.contains(name));
            !fail_to_pass.is_empty() && *check_passes == run.failure.is_none()
        }
        ExpectedResults::Counts { passed, skipped } => {
            let counts = run.evidence.counts.map(|counts| (counts.passed, counts.skipped));
            run.failure.is_none() && counts == Some((*passed, *skipped))
        }
    }
}

/// Moves the tests that passed on the parent to `pass_to_pass`. Returns whether the task is still
/// valid.
fn narrow_by_parent(expected: &mut ExpectedResults, run: &TestRun) -> bool {
    if let ExpectedResults::Names { fail_to_pass, pass_to_pass, .. } = expected {
        pass_to_pass.extend(fail_to_pass.intersection(&run.evidence.passed).cloned());
        fail_to_pass.retain(|name| !pass_to_pass.contains(name));
        if fail_to_pass.is_empty() {
            return false;
        }
    }
    run.failure.is_some()
}
