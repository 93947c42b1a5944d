//! Names the two sides of a conflict after the steps that wrote them. Git names them by commit ids.

use std::borrow::Cow;
use std::collections::BTreeMap;

use crate::engine::{Run, StepId};
use crate::turn::Commit;

/// Git writes at least this many `<` or `>` in a marker.
const MIN_MARKER_LENGTH: usize = 7;

/// The name to show in a conflict marker for each commit that a step made, by the commit's id.
#[derive(Clone, Default)]
pub(super) struct MarkerLabels(BTreeMap<String, String>);

impl MarkerLabels {
    /// `in_progress` holds the commits of the steps' uncommitted work.
    pub fn of(run: &Run, in_progress: &BTreeMap<Commit, StepId>) -> Self {
        let recorded = run.live_steps().flat_map(|step| {
            let changes = step.history.changes.iter();
            changes
                .filter(|change| change.after != change.before)
                .map(move |change| (&change.after, step))
        });
        let commits =
            recorded.chain(in_progress.iter().map(|(commit, step)| (commit, &run[*step])));
        let labels = commits.map(|(commit, step)| {
            (commit.0.clone(), format!("{} (step {})", step.name(), step.id))
        });
        Self(labels.collect())
    }

    /// Replaces the commit ids in the conflict markers of unified `hunks`.
    pub fn apply(&self, hunks: &str) -> String {
        let relabel = |line| match commit_in_marker(line).and_then(|id| self.0.get_key_value(id)) {
            Some((id, label)) => Cow::Owned(line.replacen(id, label, 1)),
            None => Cow::Borrowed(line),
        };
        hunks.split_inclusive('\n').map(relabel).collect()
    }
}

/// The commit id in a line of a hunk, if that line begins or ends a conflict. After a rename, git
/// writes `ID:PATH` there.
fn commit_in_marker(line: &str) -> Option<&str> {
    let (marker, label) = line.get(1..)?.split_once(' ')?;
    let is_marker = marker.len() >= MIN_MARKER_LENGTH
        && ['<', '>'].iter().any(|sign| marker.chars().all(|c| c == *sign));
    label.trim_end().split(':').next().filter(|_| is_marker)
}
