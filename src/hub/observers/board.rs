//! Publishes a run's progress for boards.

use std::collections::BTreeSet;

use crate::engine::{AskId, EventEnvelope, Run, RunStatus, Step};
use crate::project::run_context::RunContext;
use crate::store::{Journal, ProgressTracker};
use crate::turn::Activity;

/// Tracks a run's progress, and knows whether the published file is out of date.
pub(in crate::hub) struct BoardPublisher {
    tracker: ProgressTracker,
    is_stale: bool,
    /// The run's status and open asks in the published file.
    published: Option<(RunStatus, BTreeSet<AskId>)>,
}

impl BoardPublisher {
    pub fn new(context: &RunContext, run: &Run, journal: &Journal) -> Self {
        let earlier = context.project.layout.progress(&context.run);
        Self {
            tracker: ProgressTracker::new(run, journal, earlier),
            is_stale: true,
            published: None,
        }
    }

    pub fn observe_event(&mut self, record: &EventEnvelope) {
        self.tracker.record_event(record);
        self.is_stale = true;
    }

    pub fn observe_activity(&mut self, step: &Step, activity: &Activity) {
        self.tracker.record_activity(step, activity);
        self.is_stale = true;
    }

    pub fn is_stale(&self) -> bool {
        self.is_stale
    }

    /// Whether boards must be told at once, because the run has stopped, or its status or its open
    /// asks have changed. Anything else can wait for the hub's next flush.
    pub fn is_urgent(&self, run: &Run) -> bool {
        let is_published = |(status, asks): &(RunStatus, BTreeSet<AskId>)| {
            *status == run.status() && asks == run.asks.open()
        };
        self.is_stale && (run.is_stopped() || !self.published.as_ref().is_some_and(is_published))
    }

    /// Brings the published file up to date. All of the run's events must be in the journal. A
    /// failure is only logged, because a board can derive the same from the journal.
    pub fn publish(&mut self, context: &RunContext, run: &Run) {
        if !std::mem::take(&mut self.is_stale) {
            return;
        }
        self.published = Some((run.status(), run.asks.open().clone()));
        let progress = self.tracker.progress(run);
        if let Err(cause) = context.project.layout.publish_progress(&context.run, &progress) {
            tracing::warn!("boards won't show this run's progress: {cause}");
        }
    }
}
