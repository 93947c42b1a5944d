//! Describes a run for the agents that go on from it.

use super::check;
use crate::engine::{Blocker, Run};
use crate::markdown::{Sections, bullets, fenced, quote};
use crate::store::{Journal, Result};
use crate::text::cut_middle;

/// The most bytes of one part of a description, such as the task or the result.
const MAX_PART_BYTES: usize = 12_000;

/// Describes a run for a new one that starts from its result. `diffstat` lists its changes, and
/// `clean` takes out of each text what the new run must not be told.
pub fn earlier_run(
    run: &Run,
    journal: &Journal,
    diffstat: &str,
    clean: impl Fn(&str) -> String,
) -> Result<String> {
    let excerpt = |text: &str| quote(&cut_middle(&clean(text), MAX_PART_BYTES));
    let mut text = Sections::default();
    if let Some(earlier) = &run.earlier_run {
        text.under("It went on from yet another run:", &excerpt(&journal.text(earlier)?));
    }
    text.under("Its task was:", &excerpt(&journal.text(&run.task)?));
    for message in run.follow_ups().filter_map(|job| job.prompt()) {
        text.under("The operator then wrote:", &excerpt(&journal.text(message)?));
    }
    let result = super::of_run(run, journal)?
        .unwrap_or_else(|| format!("None: the run is {}.", run.status()));
    text.under("Its result was:", &excerpt(&super::with_verdict(run, &result)));
    text.under("This run started from its changes:", diffstat);
    Ok(text.0)
}

/// A message that asks an agent to fix a completed run's failing check and its review's findings.
/// `None` if there is neither.
pub fn fix_request(run: &Run, journal: &Journal) -> Result<Option<String>> {
    let mut text = Sections::default();
    if let Some(failed) = run.check_of_result().filter(|check| check.has_failed()) {
        let lead = format!(
            "Fix the failing check, without weakening or skipping a test.\n\n{}",
            fenced("sh", failed.command().unwrap_or_default())
        );
        text.plain(&lead);
        text.plain(&fenced("", &check::output(failed, journal)?));
    }
    let reviews = run.last_review().into_iter().flat_map(|stage_run| stage_run.outputs());
    let findings = reviews.filter_map(|job| run.review(job)).flat_map(|review| &review.findings);
    text.under(
        "Fix these findings of the review. If one is wrong, leave the code and say why.",
        &bullets(findings),
    );
    if text.0.is_empty()
        && let Some(Blocker::Objection(reason)) = run.apply_blocker()
    {
        text.under("Fix what keeps the work from passing:", &quote(&reason));
    }
    Ok(Some(text.0).filter(|text| !text.is_empty()))
}
