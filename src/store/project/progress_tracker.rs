//! Follows a run's events and its agents' output, and sums them up as a [`RunProgress`].

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::progress::{DailySpending, DiffSize, OpenAsk, RunCommits, RunProgress};
use crate::engine::{
    Blocker, Event, EventEnvelope, NoCheck, Run, RunVerdict, Step, StepId, StopReason,
};
use crate::store::{Journal, RunSummary};
use crate::text::{command_headline, headline};
use crate::turn::{Activity, Usage};

/// How many bytes from the end of an agent's text are kept for the preview.
const PREVIEW_BYTES: usize = 1_000;
const PREVIEW_LINES: usize = 6;
const HEADLINE_CHARS: usize = 160;

/// Collects what a [`RunProgress`] needs beyond the run's state. Recording an event or an activity
/// takes constant time.
pub struct ProgressTracker {
    backends: BTreeSet<String>,
    spending: Option<DailySpending>,
    running: BTreeMap<StepId, StepActivity>,
    /// The running step that has started, or called a tool, most recently.
    latest: Option<StepId>,
    /// The agent's step that has written most recently, and the end of what it wrote.
    preview: Option<(StepId, String)>,
}

/// What a running step has done in its current attempt.
#[derive(Default)]
struct StepActivity {
    /// The id of the tool call in progress, and a line that describes it.
    tool_call: Option<(String, String)>,
    /// The end of the agent's text.
    text: String,
    edited_files: BTreeSet<String>,
    edits: DiffSize,
}

impl ProgressTracker {
    /// Starts from a run's present state. `earlier` is what was last published about it. Without
    /// that, all of its cost counts for the day of its last event.
    pub fn new(run: &Run, journal: &Journal, earlier: Option<RunProgress>) -> Self {
        let routes = run.steps.iter().filter_map(|step| step.history.route.as_ref());
        let replies = run.live_steps().filter(|step| step.agent().is_some());
        let reply =
            replies.filter_map(|step| Some((step.id, step.history.output.as_ref()?))).last();
        let whole_cost = DailySpending { day: local_day(run.updated), usage: run.usage };
        Self {
            backends: routes.map(|route| route.backend.clone()).collect(),
            spending: earlier.map_or(Some(whole_cost), |earlier| earlier.spending),
            running: BTreeMap::new(),
            latest: None,
            preview: reply.and_then(|(step, text)| {
                Some((step, preview_part(&journal.text(text).ok()?).to_owned()))
            }),
        }
    }

    pub fn record_event(&mut self, record: &EventEnvelope) {
        match &record.event {
            Event::AttemptStarted { step, route } => {
                self.backends.extend(route.as_ref().map(|route| route.backend.clone()));
                self.running.insert(*step, StepActivity::default());
                self.latest = Some(*step);
            }
            Event::AttemptEnded { step, .. } | Event::StepEnded { step, .. } => {
                self.running.remove(step);
            }
            Event::Spent { usage, .. } | Event::DraftPaid { usage, .. } => {
                let day = local_day(record.at);
                let same_day = self.spending.filter(|spending| spending.day == day);
                let mut total = same_day.map_or_else(Usage::default, |spending| spending.usage);
                total += *usage;
                self.spending = Some(DailySpending { day, usage: total });
            }
            _ => {}
        }
    }

    /// Records a piece of a running step's transcript, from which keys have been redacted.
    pub fn record_activity(&mut self, step: &Step, activity: &Activity) {
        let Some(state) = self.running.get_mut(&step.id) else { return };
        match activity {
            Activity::Text { text } if step.agent().is_some() => {
                state.text = preview_part(&(state.text.clone() + preview_part(text))).to_owned();
                self.preview = Some((step.id, state.text.clone()));
            }
            Activity::ToolStarted { call, tool, subject } => {
                let line = format!("{tool} {}", command_headline(subject, HEADLINE_CHARS));
                state.tool_call = Some((call.clone(), line));
                // What the agent says after the call is a new paragraph.
                state.text.push('\n');
                self.latest = Some(step.id);
            }
            Activity::ToolEnded { call, edit, .. } => {
                state.tool_call.take_if(|(current, _)| current == call);
                if let Some(edit) = edit {
                    let files = usize::from(state.edited_files.insert(edit.path.clone()));
                    state.edits =
                        state.edits + DiffSize { files, added: edit.added, removed: edit.removed };
                }
            }
            Activity::Text { .. }
            | Activity::Thought { .. }
            | Activity::Message { .. }
            | Activity::Notice { .. }
            | Activity::Todos { .. } => {}
        }
    }

    /// Sums the run up. This looks at every step, so it is not for every event.
    pub fn progress(&self, run: &Run) -> RunProgress {
        let asks = run.inbox().map(|ask| OpenAsk {
            id: ask.id,
            opened: ask.opened,
            step: ask.step,
            subject: ask.step.map_or("the run", |step| run[step].name()).to_owned(),
            kind: ask.kind.clone(),
        });
        let commits = run.workspace.base().map(|base| RunCommits {
            base: base.clone(),
            heads: run.heads(),
            is_in_place: run.workspace.is_in_place(),
        });
        let mut backends = Vec::from_iter(self.backends.iter().cloned());
        if backends.is_empty() {
            backends.push(run.settings.backend.clone());
        }
        let kept = self.running.iter().filter(|(step, _)| run.is_part_of_result(&run[**step]));
        let edits = kept.map(|(_, activity)| activity.edits);
        RunProgress {
            summary: RunSummary::of(run),
            backends,
            headline: headline(&self.describe(run), HEADLINE_CHARS),
            agent: self.preview.as_ref().map(|(step, _)| run[*step].name().to_owned()),
            preview: self.preview.as_ref().map(|(_, text)| last_lines(text)).unwrap_or_default(),
            asks: asks.collect(),
            running: run.running.iter().copied().collect(),
            commits,
            uncommitted: edits.fold(DiffSize::default(), |sum, edits| sum + edits),
            spending: self.spending,
        }
    }

    fn describe(&self, run: &Run) -> String {
        match run.stop() {
            None => self.describe_work(run),
            Some(StopReason::Completed { .. }) => describe_verdict(run),
            Some(StopReason::Failed { reason }) => format!("failed: {reason}"),
            Some(StopReason::Cancelled) => "cancelled".to_owned(),
            Some(StopReason::Interrupted) => "interrupted".to_owned(),
            Some(StopReason::Waiting) => "waits to be resumed".to_owned(),
        }
    }

    fn describe_work(&self, run: &Run) -> String {
        let latest = self.latest.filter(|step| run.running.contains(step));
        let Some(step) = latest.or(run.running.last().copied()).map(|step| &run[step]) else {
            let is_paused = run.awaiting_manual_start().next().is_some();
            let wait = run.ready.first().and_then(|step| run.wait(&run[*step]));
            return match wait {
                Some(wait) if !is_paused => wait.to_string(),
                Some(_) | None => "paused".to_owned(),
            };
        };
        if let Some(race) = run.race_around(step).filter(|race| race.winner().is_none()) {
            return format!("race: {}", race.progress());
        }
        let tool_call = self.running.get(&step.id).and_then(|state| state.tool_call.as_ref());
        let doing = match (tool_call, step.command()) {
            (Some((_, line)), _) => line.clone(),
            (None, Some(command)) => command_headline(command, HEADLINE_CHARS),
            (None, None) if step.agent().is_some() => "thinking".to_owned(),
            (None, None) => step.title(),
        };
        format!("{}: {doing}", step.name())
    }
}

fn describe_verdict(run: &Run) -> String {
    let report = run.check_of_result().and_then(|check| check.history.check.as_ref());
    let summary = report.and_then(|report| report.summary.as_ref());
    let summary = summary.map(|summary| format!(": {summary}")).unwrap_or_default();
    match run.verdict() {
        Some(RunVerdict::Passed { .. }) => format!("check passed{summary}"),
        Some(RunVerdict::Blocked(Blocker::CheckFailed { .. })) => format!("check failed{summary}"),
        Some(RunVerdict::Blocked(blocker)) => format!("blocked: {blocker}"),
        Some(RunVerdict::Untested(NoCheck::NotConfigured | NoCheck::Obstructed)) => {
            "completed, untested".to_owned()
        }
        Some(RunVerdict::Untested(NoCheck::ReadOnly)) | None => "completed".to_owned(),
    }
}

/// The last [`PREVIEW_BYTES`] of a text, or a little less, so that no character is split.
fn preview_part(text: &str) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(PREVIEW_BYTES))..]
}

fn last_lines(text: &str) -> Vec<String> {
    let lines: Vec<_> = text.lines().map(str::trim_end).filter(|line| !line.is_empty()).collect();
    lines[lines.len().saturating_sub(PREVIEW_LINES)..].iter().map(|&line| line.to_owned()).collect()
}

/// The day on which `at` falls in this machine's time zone.
pub fn local_day(at: Timestamp) -> Date {
    at.to_zoned_datetime(TimeZone::system()).date()
}
