//! What agents are told about the project's check.

use serde_json::{Value, json};

use super::{Sections, Sources, fenced};
use crate::engine::{Run, Step};
use crate::hub::results::RESULT_BYTES;
use crate::store::{Journal, Result};
use crate::text::{count, cut_middle};
use crate::workspace::FileChange;

/// The most files that a diffstat names.
const FILES_LISTED: usize = 100;

/// For every agent that can run commands.
pub(super) fn announcement(check: &str) -> String {
    format!(
        "The run passes only if this command does on the finished work. You may run it yourself, \
         exactly as written.\n\n{}",
        fenced("sh", check)
    )
}

/// How a check came out, as `hub_results` gives it.
pub(in crate::hub) fn outcome_json(run: &Run, check: &Step, journal: &Journal) -> Result<Value> {
    let describe = |step: &Step| {
        let summary = step.progress.check.as_ref().and_then(|report| report.summary.as_ref());
        json!({"status": if step.is_completed() { "passed" } else { "failed" }, "summary": summary})
    };
    let mut outcome = describe(check);
    outcome["command"] = json!(check.command());
    if let Some(before) = run.check_before().filter(|before| before.id != check.id) {
        outcome["before_the_run"] = describe(before);
    }
    if let Some(report) = check.progress.check.as_ref().filter(|it| !it.changed_tests.is_empty()) {
        outcome["existing_tests_changed"] = json!(report.changed_tests);
    }
    if check.has_failed() {
        outcome["output"] = json!(output(check, journal)?);
    }
    Ok(outcome)
}

pub(in crate::hub) fn diffstat(files: &[FileChange]) -> String {
    let line = |file: &FileChange| match file.binary {
        true => format!("{} (binary)", file.path),
        false => format!("{} +{} -{}", file.path, file.added, file.removed),
    };
    let mut lines: Vec<_> = files.iter().take(FILES_LISTED).map(line).collect();
    let (added, removed) =
        files.iter().fold((0, 0), |sum, file| (sum.0 + file.added, sum.1 + file.removed));
    lines.push(format!("{} in all, +{added} -{removed}", count(files.len(), "file")));
    fenced("", &lines.join("\n"))
}

/// What a check printed, without colour codes, and short enough for a prompt.
fn output(check: &Step, journal: &Journal) -> Result<String> {
    let output = check.progress.output.as_ref().map(|text| journal.text(text)).transpose()?;
    let plain = strip_ansi_escapes::strip_str(output.unwrap_or_default().replace('\t', "    "));
    Ok(cut_middle(plain.trim_end(), RESULT_BYTES).into_owned())
}

impl Sources<'_> {
    /// What the agent that answers for the work is told when the check fails on it.
    pub(in crate::hub) fn failing_check(self, job: &Step) -> Result<String> {
        let (run, mut text) = (self.run, Sections::default());
        let Some(check) = run.check_for(job) else { return Ok(text.0) };
        let printed = fenced("", &output(check, self.journal)?);
        text.section(
            "The check fails",
            &format!(
                "The hub ran the project's check on the run's files, which your workspace now \
                 holds. It ran in a clean checkout, so ignored files that your commands made \
                 weren't there.\n\n{}\n\n{}",
                fenced("sh", check.command().unwrap_or_default()),
                if printed.is_empty() { "It printed nothing." } else { &printed }
            ),
        );
        let before = run.check_before().filter(|before| before.has_failed());
        if let Some(before) = before {
            let then = match before.id == check.id {
                true => "No file has been changed since.".to_owned(),
                false => format!(
                    "It printed this then:\n\n{}",
                    fenced("", &output(before, self.journal)?)
                ),
            };
            text.section(
                "It was failing before the run began",
                &format!(
                    "{then}\n\nFix what the run has broken, and what the task asks you to fix. If the \
                     rest has nothing to do with the task, leave it, and say so."
                ),
            );
        }
        let fix = if run.delegates(job).is_empty() { "Fix" } else { "Fix, or delegate a fix for," };
        text.section(
            "Your part",
            &format!(
                "{fix} the cause. Don't weaken, skip or delete tests, and don't change how the check \
                 runs, to make it pass. If you can't fix it, say why. Then give your whole result \
                 again, since it replaces your earlier one."
            ),
        );
        Ok(text.0)
    }
}
