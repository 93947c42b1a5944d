//! How the project's check came out, for an agent or a script to read.

use serde_json::{Value, json};

use crate::engine::patterns::MAX_RESULT_BYTES;
use crate::engine::{Run, Step};
use crate::store::{Journal, Result};
use crate::text::cut_middle;

/// How a check came out, as `hub_results` gives it.
pub(crate) fn outcome_json(run: &Run, check: &Step, journal: &Journal) -> Result<Value> {
    let describe = |step: &Step| {
        let summary = step.history.check.as_ref().and_then(|report| report.summary.as_ref());
        json!({"status": if step.is_completed() { "passed" } else { "failed" }, "summary": summary})
    };
    let mut outcome = describe(check);
    outcome["command"] = json!(check.command());
    if let Some(before) = run.check_before().filter(|before| before.id != check.id) {
        outcome["before_the_run"] = describe(before);
    }
    if let Some(report) =
        check.history.check.as_ref().filter(|report| !report.changed_tests.is_empty())
    {
        outcome["existing_tests_changed"] = json!(report.changed_tests);
    }
    if check.has_failed() {
        outcome["output"] = json!(output(check, journal)?);
    }
    Ok(outcome)
}

/// What a check printed, without colour codes, and short enough for a prompt.
pub(crate) fn output(check: &Step, journal: &Journal) -> Result<String> {
    let output = check.history.output.as_ref().map(|text| journal.text(text)).transpose()?;
    let plain = strip_ansi_escapes::strip_str(output.unwrap_or_default().replace('\t', "    "));
    Ok(cut_middle(plain.trim_end(), MAX_RESULT_BYTES).into_owned())
}
