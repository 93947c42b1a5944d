//! The time axis of the timeline. Long gaps in which nothing ran are collapsed.

use std::cmp::Reverse;
use std::ops::Range;

use jiff::{SignedDuration, Timestamp};
use ratatui::text::{Line, Span};

use super::figures::coarse_duration;
use super::{Glyphs, Scene, Tone, clock, spread, width};
use crate::engine::Step;

/// A shorter gap is never collapsed. Times in this file are milliseconds from the run's start.
const MIN_GAP_MS: i64 = 5_000;
/// Room for a gap's length, such as `12m`.
const GAP_COLUMNS: usize = 3;
/// The least distance between two labels of the axis.
const TICK_COLUMNS: usize = 12;
/// The intervals at which the axis may be labelled, from one second to six hours.
const TICK_SECONDS: [i64; 14] = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 21_600];
const DAY_MS: i64 = 86_400_000;

/// Maps the times of a run to the columns of the timeline.
pub(super) struct Axis<'a> {
    scene: Scene<'a>,
    columns: usize,
    stretches: Vec<Stretch>,
    /// The columns of each gap that is marked, and its length.
    gaps: Vec<(Range<usize>, i64)>,
}

/// A time in which something ran.
struct Stretch {
    time: Range<i64>,
    column: f64,
    columns_per_ms: f64,
}

impl<'a> Axis<'a> {
    pub fn new(scene: Scene<'a>, columns: usize) -> Self {
        let mut axis = Self { scene, columns, stretches: Vec::new(), gaps: Vec::new() };
        let mut spans: Vec<_> = scene.run.live_steps().flat_map(|step| axis.spans(step)).collect();
        spans.sort_by_key(|span| span.start);
        let busy = join(spans, 0);
        // A gap is collapsed only if it is longer than a tenth of the working time.
        let long = (total(&busy) / 10).max(MIN_GAP_MS);
        let busy = join(busy, long);

        // The longest gaps are marked, in at most a quarter of the columns.
        let gap = |index: usize| busy[index].start - busy[index - 1].end;
        let mut marked: Vec<_> = (1..busy.len()).collect();
        marked.sort_by_key(|index| Reverse(gap(*index)));
        marked.truncate(columns / 4);
        let gap_columns = if marked.len() * GAP_COLUMNS <= columns / 4 { GAP_COLUMNS } else { 1 };
        let columns_per_ms =
            (columns - marked.len() * gap_columns) as f64 / total(&busy).max(1) as f64;
        let mut column = 0.0_f64;
        for (index, time) in busy.iter().cloned().enumerate() {
            if marked.contains(&index) {
                let start = column.round() as usize;
                axis.gaps.push((start..start + gap_columns, gap(index)));
                column += gap_columns as f64;
            }
            let taken = (time.end - time.start) as f64 * columns_per_ms;
            axis.stretches.push(Stretch { time, column, columns_per_ms });
            column += taken;
        }
        axis
    }

    fn spans(&self, step: &Step) -> impl Iterator<Item = Range<i64>> {
        let Scene { run, now, .. } = self.scene;
        let ms = |at: Timestamp| at.as_millisecond() - run.started.as_millisecond();
        let spans = step.history.spans.iter();
        spans.map(move |&(start, end)| ms(start)..ms(end.unwrap_or(now).max(start)))
    }

    fn column(&self, time: i64) -> usize {
        let index = self.stretches.partition_point(|stretch| stretch.time.start <= time);
        self.stretches.get(index.saturating_sub(1)).map_or(0, |stretch| {
            let into = (time - stretch.time.start) as f64 * stretch.columns_per_ms;
            (stretch.column + into).round() as usize
        })
    }

    /// The axis labels: the start of each stretch and round times within it, spaced so that they
    /// don't overlap.
    fn ticks(&self) -> Vec<(usize, String)> {
        let mut ticks: Vec<(usize, String)> = Vec::new();
        for Stretch { time, columns_per_ms, .. } in &self.stretches {
            let mut steps = TICK_SECONDS.into_iter().map(|seconds| seconds * 1000);
            let step = steps.find(|step| *step as f64 * columns_per_ms >= TICK_COLUMNS as f64);
            let step = step.unwrap_or(DAY_MS);
            let round = (time.start / step + 1..=time.end / step).map(|count| count * step);
            for time in [time.start].into_iter().chain(round.take(self.columns)) {
                let column = self.column(time);
                let label = clock(SignedDuration::from_millis(time));
                let free = ticks.last().is_none_or(|(last, text)| column > last + text.len() + 1);
                if free && column + label.len() <= self.columns {
                    ticks.push((column, label));
                }
            }
        }
        ticks
    }

    /// The labels, and the ruler under them.
    pub fn heading(&self) -> [Line<'static>; 2] {
        let appearance = self.scene.appearance;
        let mut labels = String::new();
        let mut ruler =
            vec![appearance.span(Tone::Border, appearance.glyphs.horizontal()); self.columns];
        for (column, label) in self.ticks() {
            labels = format!("{labels:column$}{label}");
            let left = if column > 0 { Glyphs::LEFT } else { 0 };
            ruler[column].content =
                appearance.glyphs.joint(Glyphs::UP | Glyphs::RIGHT | left).into();
        }
        for (columns, length) in &self.gaps {
            let text = match columns.len() {
                GAP_COLUMNS => {
                    format!("{:^3}", coarse_duration(SignedDuration::from_millis(*length)))
                }
                _ => appearance.glyphs.gap.to_owned(),
            };
            for (cell, letter) in
                ruler.iter_mut().skip(columns.start).take(columns.len()).zip(text.chars())
            {
                *cell = appearance.span(Tone::Thought, letter.to_string());
            }
        }
        [appearance.span(Tone::Muted, labels).into(), ruler.into()]
    }

    pub fn bar(&self, step: &Step) -> Line<'static> {
        let appearance = self.scene.appearance;
        let glyphs = self.scene.appearance.glyphs;
        let mut cells = vec![Span::raw(" "); self.columns];
        for (columns, _) in &self.gaps {
            if let Some(cell) = cells.get_mut(columns.start + columns.len() / 2) {
                *cell = appearance.span(Tone::Border, glyphs.gap);
            }
        }
        let attempts = step.history.spans.len();
        for (index, time) in self.spans(step).enumerate() {
            let is_good = index + 1 == attempts && (step.is_running() || step.is_completed());
            let glyph = if is_good { glyphs.bar } else { glyphs.broken_bar };
            let start = self.column(time.start).min(self.columns.saturating_sub(1));
            let end = self.column(time.end).max(start + 1).min(self.columns);
            cells[start..end].fill(Span::styled(glyph, self.scene.step_color(step)));
        }
        match self.scene.why(step) {
            Some(why) if attempts == 0 => {
                cells.truncate(self.columns.saturating_sub(width(&why.content) + 1));
                spread(&cells.into(), &why.into(), self.columns, appearance)
            }
            _ => cells.into(),
        }
    }
}

/// Joins sorted spans that are at most `slack` apart.
fn join(spans: Vec<Range<i64>>, slack: i64) -> Vec<Range<i64>> {
    let mut joined: Vec<Range<i64>> = Vec::new();
    for span in spans {
        match joined.last_mut() {
            Some(last) if span.start - last.end <= slack => last.end = last.end.max(span.end),
            _ => joined.push(span),
        }
    }
    joined
}

fn total(spans: &[Range<i64>]) -> i64 {
    spans.iter().map(|span| span.end - span.start).sum()
}
