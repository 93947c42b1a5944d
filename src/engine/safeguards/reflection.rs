//! Reflection: a second agent, the reflector, checks a worker's result before its job ends.

use crate::engine::{ContinuationKind, Engine, MAX_ATTEMPTS, StepId, StepResult};
use crate::protocol::{Review, StructuredOutput};
use crate::text::cut_middle;

/// The most bytes of findings that are sent back to a worker as the cause of its failure.
const MAX_FINDINGS_BYTES: usize = 8_000;

impl Engine {
    /// Ends a reflector's step. If its review blocks the work, the worker is sent the findings, and
    /// that counts as one of the worker's failures.
    pub(super) fn on_reflected(&mut self, id: StepId) {
        let worker = self.run.supervised_step(&self.run[id]);
        let consecutive_failures = worker.history.consecutive_failures + 1;
        let worker = worker.id;
        let faults = match &self.run[id].history.structured_output {
            Some(StructuredOutput::Review(review)) if review.blocks() => Some(faults(review)),
            _ => None,
        };
        self.count_success(id);
        let Some(faults) = faults else {
            self.count_success(worker);
            return self.end_step(id, StepResult::Completed);
        };
        let cause = format!(
            "{} found faults: {}",
            self.run[id].name(),
            cut_middle(&faults, MAX_FINDINGS_BYTES)
        );
        let again = self.return_to_worker(
            id,
            ContinuationKind::Rework,
            Some(cause),
            consecutive_failures.min(MAX_ATTEMPTS),
        );
        self.end_step(id, StepResult::Completed);
        self.on_failure_counted(again);
    }
}

/// Lists the review's findings of the highest severity that it has. A review can have the verdict
/// `fail` without a HIGH finding.
fn faults(review: &Review) -> String {
    let highest_severity = review.findings.iter().map(|finding| finding.severity).max();
    let found = review.findings.iter().filter(|finding| Some(finding.severity) == highest_severity);
    let lines: Vec<_> = found.map(|finding| format!("- {finding}")).collect();
    if lines.is_empty() {
        "its verdict is `fail`, and it names none".into()
    } else {
        lines.join("\n")
    }
}
