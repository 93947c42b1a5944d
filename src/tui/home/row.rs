//! How a run and a group's heading read on one line of the board.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use ratatui::style::Stylize as _;
use ratatui::text::{Line, Span};

use crate::board::{ChangeStatus, DiffSize, Group, Row, Scope};
use crate::engine::RunStatus;
use crate::store::{
    PullRequestChecks, PullRequestRecord, PullRequestReview, PullRequestState, VerdictKind,
};
use crate::tui::view::{Appearance, Tone, spread, width};

const GAP: &str = "  ";
const MIN_TITLE_WIDTH: usize = 16;
/// Longer names of projects and backends are shortened.
const MAX_NAME_WIDTH: usize = 14;
const TIME_WIDTH: usize = 6;
/// From this width on, a row has room for its time, and spells out all of its state.
const MIN_WIDTH_FOR_FULL_ROW: usize = 110;
/// In a narrower list, a row leaves out its backend.
const MIN_WIDTH_FOR_BACKEND: usize = 72;

/// The runs under one heading. The variants are in the order of the list.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Section {
    Group(Group),
    Archived,
}

impl Section {
    /// The section of a row. Queued runs are listed after the working ones, under their heading.
    pub fn of(row: &Row) -> Self {
        match row.group {
            _ if row.is_archived => Self::Archived,
            Group::Working | Group::Queued => Self::Group(Group::Working),
            Group::NeedsYou | Group::ReadyToReview | Group::Done => Self::Group(row.group),
        }
    }

    pub fn heading(self, runs: usize, max_width: usize, appearance: &Appearance) -> Line<'static> {
        let (name, tone) = match self {
            Self::Group(group) => (group.name(), group_tone(group)),
            Self::Archived => ("archived", Tone::Muted),
        };
        let mut line = Line::from(vec![
            appearance.span(tone, name.to_uppercase()).bold(),
            appearance.span(Tone::Muted, format!(" {runs} ")),
        ]);
        let rule = appearance.glyphs.horizontal().repeat(max_width.saturating_sub(line.width()));
        line.push_span(appearance.span(Tone::Border, rule));
        line
    }
}

pub fn group_tone(group: Group) -> Tone {
    match group {
        Group::NeedsYou => Tone::Warning,
        Group::Working => Tone::Accent,
        Group::ReadyToReview => Tone::Success,
        Group::Queued | Group::Done => Tone::Muted,
    }
}

/// The widths of the columns that all visible rows share. A column of width 0 is left out.
pub struct Columns {
    title: usize,
    project: usize,
    diff: usize,
    backend: usize,
    cost: usize,
    is_full: bool,
}

impl Columns {
    pub fn fitting(rows: &[&Row], scope: Scope, max_width: usize, appearance: &Appearance) -> Self {
        let widest = |of: &dyn Fn(&Row) -> usize| rows.iter().map(|row| of(row)).max().unwrap_or(0);
        let project = match scope {
            Scope::Project => 0,
            Scope::AllProjects => widest(&|row| width(&row.project.name)).min(MAX_NAME_WIDTH),
        };
        let max_title = (max_width.saturating_sub(project) / 3).max(MIN_TITLE_WIDTH);
        let has_backend = max_width >= MIN_WIDTH_FOR_BACKEND + project;
        Self {
            title: widest(&|row| width(&row.title)).clamp(MIN_TITLE_WIDTH, max_title),
            project,
            diff: widest(&|row| diff_size(row, appearance).width()),
            backend: if has_backend { widest(&|row| width(&row.backend)) } else { 0 }
                .min(MAX_NAME_WIDTH),
            cost: widest(&|row| row.usage.to_string().len()),
            is_full: max_width >= MIN_WIDTH_FOR_FULL_ROW,
        }
    }

    pub fn line(
        &self,
        row: &Row,
        now: Timestamp,
        max_width: usize,
        appearance: &Appearance,
    ) -> Line<'static> {
        let text = |tone, text: &str| Line::from(appearance.span(tone, text));
        let left_cell = |line: Line, width| spread(&line, &Line::default(), width, appearance);
        let right_cell = |line: Line, width| spread(&Line::default(), &line, width, appearance);
        let (title, headline) = match row.group {
            Group::NeedsYou => (Tone::Strong, Tone::Warning),
            Group::Working | Group::ReadyToReview => (Tone::Strong, Tone::Muted),
            Group::Queued | Group::Done => (Tone::Text, Tone::Muted),
        };
        let mut left = joined([
            left_cell(text(Tone::Accent, &row.project.name), self.project),
            left_cell(text(title, &row.title), self.title),
            text(headline, &row.headline),
        ]);
        left.spans.splice(0..0, [mark(row, now, appearance), " ".into()]);
        let time = if self.is_full { TIME_WIDTH } else { 0 };
        let mut right = joined([
            state(row, self.is_full, appearance),
            right_cell(diff_size(row, appearance), self.diff),
            left_cell(text(Tone::Muted, &row.backend), self.backend),
            right_cell(text(Tone::Text, &row.usage.to_string()), self.cost),
            right_cell(text(Tone::Muted, &time_or_date(row.updated, now)), time),
        ]);
        right.spans.insert(0, " ".into());
        spread(&left, &right, max_width, appearance)
    }
}

/// The time of day if `time` is today, and else the date. Unlike an age, this stays true while an
/// idle board draws no frame.
fn time_or_date(time: Timestamp, now: Timestamp) -> String {
    let [time, now] = [time, now].map(|time| time.to_zoned_datetime(TimeZone::system()));
    time.strftime(if time.date() == now.date() { "%H:%M" } else { "%b %-d" }).to_string()
}

/// Joins the cells that aren't empty, with a gap between them.
fn joined(cells: impl IntoIterator<Item = Line<'static>>) -> Line<'static> {
    let cells = cells.into_iter().filter(|cell| cell.width() > 0);
    cells.flat_map(|cell| [Span::raw(GAP)].into_iter().chain(cell)).skip(1).collect()
}

/// The symbol for the run's state, one cell wide.
pub fn mark(row: &Row, now: Timestamp, appearance: &Appearance) -> Span<'static> {
    let glyphs = appearance.glyphs;
    let (tone, glyph) = match (row.group, row.verdict, row.status) {
        (Group::Working, ..) => (Tone::Accent, appearance.spinner(now)),
        (Group::Queued, ..) => (Tone::Muted, glyphs.pending),
        _ if !row.asks.is_empty() => (Tone::Warning, glyphs.ask),
        (_, Some(VerdictKind::Blocked), _) | (_, None, RunStatus::Failed) => {
            (Tone::Error, glyphs.failed)
        }
        (Group::NeedsYou, Some(_), _) => (Tone::Warning, glyphs.ask),
        (_, Some(verdict), _) => (verdict_tone(verdict, row.has_caveats), glyphs.done),
        (_, None, RunStatus::Cancelled) => (Tone::Muted, glyphs.cancelled),
        (_, None, RunStatus::Running | RunStatus::Waiting) => (Tone::Warning, glyphs.next),
        (_, None, RunStatus::Queued | RunStatus::Interrupted | RunStatus::Completed) => {
            (Tone::Warning, glyphs.held)
        }
    };
    appearance.span(tone, glyph)
}

fn verdict_tone(verdict: VerdictKind, has_caveats: bool) -> Tone {
    match verdict {
        VerdictKind::Passed if !has_caveats => Tone::Success,
        VerdictKind::Passed | VerdictKind::Untested => Tone::Warning,
        VerdictKind::Blocked => Tone::Error,
    }
}

/// The run's verdict, and what has become of its changes. A short row leaves the verdict to its
/// mark and its headline.
fn state(row: &Row, is_full: bool, appearance: &Appearance) -> Line<'static> {
    let word = |tone, word: &str| Line::from(appearance.span(tone, word));
    let changes = match (&row.pull_request, row.changes) {
        (Some(request), _) => pull_request(request, is_full, appearance),
        (None, ChangeStatus::Applied) => word(Tone::Success, "applied"),
        (None, ChangeStatus::Committed) => word(Tone::Success, "committed"),
        (None, ChangeStatus::Discarded) => word(Tone::Muted, "discarded"),
        (None, ChangeStatus::Unapplied | ChangeStatus::NoChanges) => Line::default(),
    };
    let overlap = if row.overlaps.is_empty() { "" } else { "overlaps" };
    let verdict = row
        .verdict
        .filter(|_| is_full)
        .map(|verdict| word(verdict_tone(verdict, row.has_caveats), verdict.name()));
    joined([word(Tone::Error, overlap), changes, verdict.unwrap_or_default()])
}

/// A pull request's number, with the state of its CI and of its review.
pub fn pull_request(
    request: &PullRequestRecord,
    is_full: bool,
    appearance: &Appearance,
) -> Line<'static> {
    let glyphs = appearance.glyphs;
    let name = request.number.map_or("pushed".to_owned(), |number| format!("#{number}"));
    let mut line = Line::from(appearance.span(Tone::Accent, name));
    let mut say = |tone, text: &str| line.push_span(appearance.span(tone, format!(" {text}")));
    match request.state {
        PullRequestState::Merged => say(Tone::Success, "merged"),
        PullRequestState::Closed => say(Tone::Muted, "closed"),
        PullRequestState::Open => {
            match request.checks {
                PullRequestChecks::None => {}
                PullRequestChecks::Pending => say(Tone::Muted, &format!("CI {}", glyphs.pending)),
                PullRequestChecks::Passed => say(Tone::Success, &format!("CI {}", glyphs.done)),
                PullRequestChecks::Failed { .. } => {
                    say(Tone::Error, &format!("CI {}", glyphs.failed))
                }
            }
            match (request.review, request.unresolved_comments) {
                (PullRequestReview::ChangesRequested, _) if is_full => {
                    say(Tone::Error, "changes requested")
                }
                (PullRequestReview::ChangesRequested, _) => {
                    say(Tone::Error, &format!("review {}", glyphs.failed))
                }
                (_, comments @ 1..) => say(Tone::Warning, &format!("{comments} unresolved")),
                (PullRequestReview::Approved, 0) => say(Tone::Success, "approved"),
                (PullRequestReview::None, 0) => {}
            }
        }
    }
    line
}

fn diff_size(row: &Row, appearance: &Appearance) -> Line<'static> {
    match row.diff {
        Some(DiffSize { files: 1.., added, removed }) => Line::from(vec![
            appearance.span(Tone::Added, format!("+{added}")),
            appearance.span(Tone::Removed, format!(" -{removed}")),
        ]),
        Some(DiffSize { files: 0, .. }) | None => Line::default(),
    }
}
