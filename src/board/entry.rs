//! Everything that a board knows about one run, and the rules that turn it into a row.

use std::sync::Arc;

use super::analysis::{Analysis, Measurement, MeasurementKey};
use super::{ChangeStatus, DiffSize, Group, OpenAsk, Overlap, ProjectLabel, Row, RunKey};
use crate::engine::RunStatus;
use crate::store::{
    Annotations, ApplyRecord, Layout, PullRequestChecks, PullRequestRecord, PullRequestReview,
    PullRequestState, RemoteRun, RunId, RunProgress, RunSummary,
};
use crate::text::{count, headline, list};

const HEADLINE_CHARS: usize = 160;

/// The stored facts about one run.
pub(super) struct Entry {
    /// The newest summary that is known, with the status that a run has if its hub has died.
    pub summary: RunSummary,
    /// What the run's hub has published. It is `None` if that is missing or older than `summary`.
    published: Option<RunProgress>,
    pub annotations: Annotations,
    pub is_live: bool,
    /// Whether the hub died while the run was active.
    is_cut_off: bool,
    /// Set if the run's hub is on a host.
    remote: Option<RemoteRun>,
    pub analysis: Analysis,
}

impl Entry {
    /// Reads a run's files. `from_journal` is its summary in the journal, if the caller has read
    /// that. Returns `None` if there is neither that nor a published one.
    pub fn read(
        layout: &Layout,
        run: &RunId,
        from_journal: Option<RunSummary>,
        analysis: Analysis,
    ) -> Option<Self> {
        // A hub publishes before it releases the run, so the lock has to be looked at first.
        let is_live = layout.is_live(run);
        let is_current = |published: &RunProgress| {
            is_live
                || from_journal
                    .as_ref()
                    .is_none_or(|stored| stored.updated <= published.summary.updated)
        };
        let published = layout.progress(run).filter(is_current);
        let mut summary =
            published.as_ref().map(|published| published.summary.clone()).or(from_journal)?;
        let is_cut_off = !is_live && summary.note_missing_hub(layout, run);
        // An unreadable file must not hide the run. Changing the file reports the problem.
        let annotations = layout.annotations(run).unwrap_or_default();
        let remote = layout.remote_run(run).ok().flatten();
        Some(Self { summary, published, annotations, is_live, is_cut_off, remote, analysis })
    }

    /// The run's progress. `None` until the analysis has derived it, if no hub has published it.
    pub fn progress(&self) -> Option<&RunProgress> {
        let derived = self.analysis.derived.as_ref().map(|derived| &derived.progress);
        self.published
            .as_ref()
            .or(derived.filter(|derived| derived.summary.updated >= self.summary.updated))
    }

    /// What has to be measured for this run, if it has commits.
    pub fn measurement_key(&self) -> Option<MeasurementKey> {
        let applied = match &self.annotations.apply {
            Some(ApplyRecord::Applied { heads }) => Some(heads.clone()),
            Some(ApplyRecord::NotApplied) | None => None,
        };
        Some(MeasurementKey { commits: self.progress()?.commits.clone()?, applied })
    }

    /// The measurement of the run's present result, if it has been made.
    pub fn measurement(&self) -> Option<&Measurement> {
        let key = self.measurement_key()?;
        self.analysis.measurement.as_ref().filter(|measurement| measurement.key == key)
    }

    pub fn title(&self) -> String {
        self.annotations.title.clone().unwrap_or_else(|| self.summary.task.headline())
    }

    pub fn change_status(&self) -> ChangeStatus {
        let Some(MeasurementKey { commits, applied }) = self.measurement_key() else {
            return ChangeStatus::NoChanges;
        };
        let measured = self.measurement().map(|measurement| measurement.result.as_ref());
        let result = measured.flatten();
        // Earlier versions recorded an apply only in the journal, without the commits.
        let was_applied_earlier = self.annotations.apply.is_none()
            && self.analysis.derived.as_ref().is_some_and(|derived| {
                derived.is_applied && derived.progress.commits.as_ref() == Some(&commits)
            });
        if commits.heads == [commits.base] || result.is_some_and(|result| result.paths.is_empty()) {
            ChangeStatus::NoChanges
        } else if commits.is_in_place
            || was_applied_earlier
            || applied == Some(commits.heads)
            || result.is_some_and(|result| result.is_applied)
        {
            if self.annotations.is_committed {
                ChangeStatus::Committed
            } else {
                ChangeStatus::Applied
            }
        } else if self.annotations.is_discarded || matches!(measured, Some(None)) {
            ChangeStatus::Discarded
        } else {
            ChangeStatus::Unapplied
        }
    }

    /// Whether the run's changes may still be applied or merged, and so can collide with others.
    pub fn has_pending_changes(&self) -> bool {
        let request = self.annotations.pull_request.as_ref();
        self.change_status() == ChangeStatus::Unapplied
            && !self.annotations.is_archived
            && request.is_none_or(|request| request.state != PullRequestState::Merged)
    }

    pub fn row(&self, key: RunKey, project: Arc<ProjectLabel>, overlaps: Vec<Overlap>) -> Row {
        let RunSummary { status, has_caveats, usage, started, updated, .. } = self.summary;
        let progress = self.progress();
        // Format version 1 stored no verdict in a summary.
        let verdict = self.summary.verdict.or_else(|| progress?.summary.verdict);
        let asks = self.open_asks();
        let changes = self.change_status();
        let group = self.group(&asks, changes);
        let is_active = !asks.is_empty() || matches!(group, Group::Working | Group::Queued);
        Row {
            key,
            project,
            title: self.title(),
            team: self.summary.team.clone(),
            group,
            status,
            is_live: self.is_live,
            headline: headline(&self.describe(&asks, group), HEADLINE_CHARS),
            agent: progress.and_then(|progress| progress.agent.clone()),
            preview: progress.map(|progress| progress.preview.clone()).unwrap_or_default(),
            asks,
            verdict,
            has_caveats,
            diff: self.diff_size(),
            changes,
            overlaps,
            pull_request: self.annotations.pull_request.clone(),
            usage,
            backend: match progress.map(|progress| &progress.backends[..]) {
                _ if let Some(remote) = &self.remote => format!("on {}", remote.host),
                None | Some([]) => String::new(),
                Some([only]) => only.clone(),
                Some(_) => "mixed".to_owned(),
            },
            is_archived: self.annotations.is_archived && !is_active,
            started,
            updated,
        }
    }

    /// The asks that are worth an answer. Those of a stopped or discarded run are not.
    fn open_asks(&self) -> Vec<OpenAsk> {
        let is_given_up =
            self.summary.status == RunStatus::Cancelled || self.annotations.is_discarded;
        let Some(progress) = self.progress().filter(|_| !is_given_up) else { return Vec::new() };
        let is_withdrawn = |ask: &OpenAsk| {
            self.is_cut_off && ask.step.is_some_and(|step| progress.running.contains(&step))
        };
        progress.asks.iter().filter(|ask| !is_withdrawn(ask)).cloned().collect()
    }

    fn group(&self, asks: &[OpenAsk], changes: ChangeStatus) -> Group {
        let request = self.annotations.pull_request.as_ref();
        let is_shipped = request.is_some_and(|request| request.state != PullRequestState::Closed);
        let is_dealt_with = is_shipped
            || self.annotations.is_discarded
            || matches!(
                changes,
                ChangeStatus::Applied | ChangeStatus::Committed | ChangeStatus::Discarded
            );
        match self.summary.status {
            _ if !asks.is_empty() => Group::NeedsYou,
            // The run was given up while its host couldn't be reached.
            _ if self.remote.is_some() && self.annotations.is_discarded => Group::Done,
            RunStatus::Running => Group::Working,
            RunStatus::Queued => Group::Queued,
            _ if self.has_unpushed_work(changes) => Group::ReadyToReview,
            _ if request.is_some_and(PullRequestRecord::needs_work) => Group::NeedsYou,
            RunStatus::Waiting if self.is_live => Group::NeedsYou,
            _ if is_dealt_with => Group::Done,
            RunStatus::Waiting | RunStatus::Interrupted | RunStatus::Failed => Group::NeedsYou,
            RunStatus::Completed | RunStatus::Cancelled => match changes {
                ChangeStatus::Unapplied => Group::ReadyToReview,
                ChangeStatus::NoChanges
                | ChangeStatus::Applied
                | ChangeStatus::Committed
                | ChangeStatus::Discarded => Group::Done,
            },
        }
    }

    /// Whether the run has completed with changes that its pull request lacks.
    fn has_unpushed_work(&self, changes: ChangeStatus) -> bool {
        let Annotations { pull_request, is_unpushed, is_discarded, .. } = &self.annotations;
        let is_uncommitted = pull_request.is_some() && changes == ChangeStatus::Unapplied;
        self.summary.status == RunStatus::Completed
            && !is_discarded
            && (*is_unpushed || is_uncommitted)
    }

    fn describe(&self, asks: &[OpenAsk], group: Group) -> String {
        let request = self.annotations.pull_request.as_ref();
        match (asks.first(), request, self.progress()) {
            _ if let Some(problem) = self.link_problem() => problem,
            (Some(ask), _, _) => ask.kind.to_string(),
            _ if group == Group::Queued && self.is_live => {
                "waits for another run to finish".to_owned()
            }
            _ if group == Group::Queued => "queued before a restart; resume it".to_owned(),
            _ if self.is_cut_off => "interrupted: its process has ended".to_owned(),
            _ if group == Group::ReadyToReview
                && (request.is_some() || self.annotations.is_unpushed) =>
            {
                "not pushed yet".to_owned()
            }

            (None, Some(request), _) if group != Group::Working => describe_pull_request(request),
            (None, _, Some(progress)) => progress.headline.clone(),
            (None, _, None) => self.summary.status.to_string(),
        }
    }

    /// Why the row of a run on a host may be out of date.
    fn link_problem(&self) -> Option<String> {
        let remote = self.remote.as_ref().filter(|_| !self.annotations.is_discarded)?;
        let is_unfollowed = !self.is_live && !self.summary.stopped;
        let problem = remote.problem.clone().filter(|_| self.is_live || is_unfollowed);
        problem.or(is_unfollowed.then(|| format!("not connected to {}", remote.host)))
    }

    /// The size of the last measured result, and of the edits that running steps have made since.
    fn diff_size(&self) -> Option<DiffSize> {
        let result = self.analysis.measurement.as_ref()?.result.as_ref()?;
        let uncommitted = self.progress().filter(|_| self.is_live).map(|it| it.uncommitted);
        Some(result.size + uncommitted.unwrap_or_default())
    }
}

fn describe_pull_request(request: &PullRequestRecord) -> String {
    let Some(number) = request.number else {
        return format!("pushed to {}/{}", request.remote, request.branch);
    };
    match (request.state, &request.checks, request.review, request.unresolved_comments) {
        (PullRequestState::Merged, ..) => format!("#{number} is merged"),
        (PullRequestState::Closed, ..) => format!("#{number} is closed"),
        (_, PullRequestChecks::Failed { names }, ..) => {
            format!("CI failed on #{number}: {}", list(names))
        }
        (_, _, PullRequestReview::ChangesRequested, _) => format!("changes requested on #{number}"),
        (.., comments @ 1..) => format!("{} on #{number}", count(comments, "unresolved comment")),
        (_, PullRequestChecks::Pending, ..) => format!("CI is running on #{number}"),
        (_, _, PullRequestReview::Approved, _) => format!("#{number} is approved"),
        (_, PullRequestChecks::Passed, ..) => format!("CI passed on #{number}"),
        (_, PullRequestChecks::None, ..) => format!("#{number} is open"),
    }
}
