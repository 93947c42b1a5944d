//! What agents are told about the project's check.

use super::PromptContext;
use crate::engine::Step;
use crate::markdown::{Sections, fenced};
use crate::report::check::output;
use crate::store::Result;
use crate::text::count;
use crate::workspace::{ChangeKind, FileChange};

/// The most files that a diffstat names.
const FILES_LISTED: usize = 100;

const CLEAN_CHECKOUT: &str =
    " It ran in a clean checkout, without ignored files such as build output.";

/// Describes the project's check to an agent that can run commands. An agent that doesn't write
/// isn't told that the check must pass, because it can do nothing about that.
pub(super) fn announcement(check: &str, writes: bool) -> String {
    let purpose = if writes {
        "The run passes only if this command does on the finished work."
    } else {
        "This command tests the project."
    };
    format!(
        "{purpose} You may run it yourself, and as it is written here it never needs \
         permission.\n\n{}",
        fenced("sh", check)
    )
}

pub(crate) fn diffstat(files: &[FileChange]) -> String {
    fenced("", &list_changed_files(files))
}

/// Lists the files with the sizes of their changes, and then the total.
pub(crate) fn list_changed_files(files: &[FileChange]) -> String {
    let line = |file: &FileChange| {
        if file.kind == ChangeKind::Deleted {
            format!("{} (deleted)", file.path)
        } else if file.binary {
            format!("{} (binary)", file.path)
        } else {
            format!("{} +{} -{}", file.path, file.added, file.removed)
        }
    };
    let mut lines: Vec<_> = files.iter().take(FILES_LISTED).map(line).collect();
    let (added, removed) =
        files.iter().fold((0, 0), |sum, file| (sum.0 + file.added, sum.1 + file.removed));
    lines.push(format!("{} in all, +{added} -{removed}", count(files.len(), "file")));
    lines.join("\n")
}

/// Returns the words of a check's output, without durations such as `0.42s`, which differ from run
/// to run.
fn without_times(output: &str) -> Vec<&str> {
    let is_time = |word: &str| {
        let word = word.trim_matches(['(', ')']);
        word.ends_with('s') && word.trim_end_matches(['m', 's']).parse::<f64>().is_ok()
    };
    output.split_whitespace().filter(|word| !is_time(word)).collect()
}

impl PromptContext<'_> {
    /// Returns the prompt for the agent that has to fix the work when the check fails.
    pub(crate) fn failing_check(self, job: &Step) -> Result<String> {
        let run = self.run;
        let mut text = Sections::default();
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
        let instruction = match run.check_before() {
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
        let is_last = run.recent_repairs().count() >= run.repairs_allowed();
        text.section(
            "Your part",
            &format!(
                "{instruction} Don't weaken, skip or delete tests, and don't change how the check runs, to \
                 make it pass. If you can't fix it, say why.{} Then give your whole result again, \
                 since it replaces your earlier one.",
                if is_last { " This is your last try." } else { "" }
            ),
        );
        Ok(text.0)
    }
}
