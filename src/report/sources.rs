//! Lets patterns, which do no I/O, read the texts in a run's journal.

use std::cell::RefCell;

use crate::engine::patterns::{PromptSources, TextSource};
use crate::engine::{Run, StepId, StoredText};
use crate::report;
use crate::store::{Error, Journal, Result};
use crate::text::cut_middle;

struct JournalSources<'a> {
    run: &'a Run,
    journal: &'a Journal,
    first_error: RefCell<Option<Error>>,
}

/// Returns what `write` makes of the journal's texts, unless one of those couldn't be read.
pub(crate) fn with_sources<T>(
    run: &Run,
    journal: &Journal,
    write: impl FnOnce(&dyn PromptSources) -> T,
) -> Result<T> {
    let sources = JournalSources { run, journal, first_error: RefCell::default() };
    let written = write(&sources);
    sources.first_error.into_inner().map_or(Ok(written), Err)
}

impl JournalSources<'_> {
    fn or_empty(&self, read: Result<String>) -> String {
        read.unwrap_or_else(|error| {
            self.first_error.borrow_mut().get_or_insert(error);
            String::new()
        })
    }
}

impl TextSource for JournalSources<'_> {
    fn text(&self, text: &StoredText) -> String {
        self.or_empty(self.journal.text(text))
    }
}

impl PromptSources for JournalSources<'_> {
    fn job_reports(&self, jobs: &[StepId], limit: usize) -> String {
        let reports = report::of_jobs(self.run, jobs, self.journal).map(|report| {
            self.or_empty(
                report.map(|report| cut_middle(&report.quoted().to_markdown(), limit).into_owned()),
            )
        });
        reports.collect::<Vec<_>>().join("\n\n")
    }
}
