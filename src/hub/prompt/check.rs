//! What agents are told about the project's check.

use serde_json::{Value, json};

use super::PromptContext;
use crate::engine::patterns::MAX_RESULT_BYTES;
use crate::engine::{Run, Step};
use crate::markdown::{Sections, fenced};
use crate::store::{Journal, Result};
use crate::text::{count, cut_middle};
use crate::workspace::FileChange;

/// The most files that a diffstat names.
const FILES_LISTED: usize = 100;

const CLEAN_CHECKOUT: &str =
    " It ran in a clean checkout, without ignored files such as build output.";

/// For every agent that can run commands.
pub(super) fn announcement(check: &str) -> String {
    format!(
        "The run passes only if this command does on the finished work. You may run it yourself, \
         and as it is written here it never needs permission.\n\n{}",
        fenced("sh", check)
    )
}

/// How a check came out, as `hub_results` gives it.
pub(in crate::hub) fn outcome_json(run: &Run, check: &Step, journal: &Journal) -> Result<Value> {
    let describe = |step: &Step| {
        let summary = step.history.check.as_ref().and_then(|report| report.summary.as_ref());
        json!({"status": if step.is_completed() { "passed" } else { "failed" }, "summary": summary})
    };
    let mut outcome = describe(check);
    outcome["command"] = json!(check.command());
    if let Some(before) = run.check_before().filter(|before| before.id != check.id) {
        outcome["before_the_run"] = describe(before);
    }
    if let Some(report) = check.history.check.as_ref().filter(|it| !it.changed_tests.is_empty()) {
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
    let output = check.history.output.as_ref().map(|text| journal.text(text)).transpose()?;
    let plain = strip_ansi_escapes::strip_str(output.unwrap_or_default().replace('\t', "    "));
    Ok(cut_middle(plain.trim_end(), MAX_RESULT_BYTES).into_owned())
}

/// The words of a check's output, but for those such as `0.42s` that differ from run to run.
fn without_times(output: &str) -> Vec<&str> {
    let is_time = |word: &str| {
        let word = word.trim_matches(['(', ')']);
        word.ends_with('s') && word.trim_end_matches(['m', 's']).parse::<f64>().is_ok()
    };
    output.split_whitespace().filter(|word| !is_time(word)).collect()
}

impl PromptContext<'_> {
    /// What the agent that answers for the work is told when the check fails on it.
    pub(in crate::hub) fn failing_check(self, job: &Step) -> Result<String> {
        let (run, mut text) = (self.run, Sections::default());
        let Some(check) = run.check_for(job) else { return Ok(text.0) };
        let printed = output(check, self.journal)?;
        let shown = |output: &str| match output {
            "" => "It printed nothing.".to_owned(),
            output => fenced("", output),
        };
        text.section(
            "The check fails",
            &format!(
                "The hub ran the project's check on the run's files, which your workspace now \
                 holds.{}\n\n{}\n\n{}",
                if run.workspace.is_in_place() { "" } else { CLEAN_CHECKOUT },
                fenced("sh", check.command().unwrap_or_default()),
                shown(&printed)
            ),
        );

        let fix = if run.delegates(job).is_empty() { "Fix" } else { "Fix, or delegate a fix for," };
        let order = match run.check_before() {
            Some(before) if before.has_failed() => {
                let earlier = output(before, self.journal)?;
                let then = if before.id == check.id {
                    "No file has been changed since.".to_owned()
                } else if without_times(&earlier) == without_times(&printed) {
                    "It printed the same then.".to_owned()
                } else {
                    format!("This is from then.\n\n{}", shown(&earlier))
                };
                text.section("It was failing before the run began", &then);
                format!(
                    "{fix} any failure that the run has caused or that the task is about. Leave any \
                     other, and say so."
                )
            }
            Some(_) => format!("The check passed before the run began. {fix} the cause."),
            None => format!("{fix} the cause."),
        };
        let is_last = run.repairs().count() >= run.repairs_allowed();
        text.section(
            "Your part",
            &format!(
                "{order} Don't weaken, skip or delete tests, and don't change how the check runs, to \
                 make it pass. If you can't fix it, say why.{} Then give your whole result again, \
                 since it replaces your earlier one.",
                if is_last { " This is your last try." } else { "" }
            ),
        );
        Ok(text.0)
    }
}
