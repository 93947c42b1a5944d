//! The rows of a figure. Each part of a row may be linked to a step, for selection and clicks.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use crate::engine::{Step, StepId};
use crate::tui::view::{Appearance, Scene, Tone, fit, put, width};

/// A level of detail for a figure, from the least to the most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum DetailLevel {
    #[default]
    Compact,
    Normal,
    Full,
}

/// One row of a figure. Rows are concatenated with `+`.
#[derive(Clone, Default)]
pub struct Row {
    parts: Vec<(Span<'static>, Option<StepId>)>,
    pub min_detail: DetailLevel,
}

impl From<Span<'static>> for Row {
    fn from(span: Span<'static>) -> Self {
        Self { parts: vec![(span, None)], ..Self::default() }
    }
}

impl From<&'static str> for Row {
    fn from(text: &'static str) -> Self {
        Span::raw(text).into()
    }
}

impl<T: Into<Self>> std::ops::Add<T> for Row {
    type Output = Self;

    fn add(mut self, more: T) -> Self {
        let more = more.into();
        self.parts.extend(more.parts);
        Self { min_detail: self.min_detail.max(more.min_detail), ..self }
    }
}

impl Row {
    pub fn blank(cells: usize) -> Self {
        Span::raw(" ".repeat(cells)).into()
    }

    pub fn shown_from(self, min_detail: DetailLevel) -> Self {
        Self { min_detail, ..self }
    }

    pub fn linked_to_step(mut self, step: Option<StepId>) -> Self {
        self.parts.iter_mut().for_each(|part| part.1 = step);
        self
    }

    pub fn steps(&self) -> impl Iterator<Item = StepId> {
        self.parts.iter().filter_map(|(_, step)| *step)
    }

    pub fn width(&self) -> usize {
        self.parts.iter().map(|(span, _)| width(&span.content)).sum()
    }

    /// Truncates the row to a width of at most `cells`.
    pub fn cut(self, cells: usize, appearance: &Appearance) -> Self {
        if self.width() <= cells {
            return self;
        }
        let (spans, steps): (Vec<_>, Vec<_>) = self.parts.into_iter().unzip();
        let parts = fit(&Line::from(spans), cells, appearance).into_iter().zip(steps).collect();
        Self { parts, ..self }
    }

    /// Truncates or pads the row to a width of exactly `cells`.
    pub fn padded(self, cells: usize, appearance: &Appearance) -> Self {
        let row = self.cut(cells, appearance);
        let rest = cells - row.width();
        row + Self::blank(rest)
    }

    pub fn centred(self, cells: usize, appearance: &Appearance) -> Self {
        (Self::blank(cells.saturating_sub(self.width()).div_ceil(2)) + self)
            .padded(cells, appearance)
    }
}

pub fn widest<'a>(rows: impl IntoIterator<Item = &'a Row>) -> usize {
    rows.into_iter().map(Row::width).max().unwrap_or(0)
}

/// The rows that are drawn at this level of detail.
pub fn rows_for_detail(rows: &[Row], room: DetailLevel) -> Vec<Row> {
    rows.iter().filter(|row| row.min_detail <= room).cloned().collect()
}

/// Keeps as many rows as fit in `height`, starting near the active step, and adds a count of the
/// hidden ones.
pub fn window(mut rows: Vec<Row>, height: usize, Scene { run, appearance, .. }: Scene) -> Vec<Row> {
    if rows.len() <= height {
        return rows;
    }
    let first =
        |is: fn(&Step) -> bool| rows.iter().position(|row| row.steps().any(|id| is(&run[id])));
    let busy = first(|step| !step.asks.is_empty())
        .or_else(|| first(Step::is_running))
        .or_else(|| first(Step::is_pending));
    let shown = height.saturating_sub(1);
    let hidden = rows.len() - shown;
    rows.drain(..busy.unwrap_or(0).saturating_sub(1).min(hidden));
    rows.truncate(shown);
    rows.push(
        appearance.span(Tone::Muted, format!("{} {hidden} more", appearance.glyphs.gap)).into(),
    );
    rows
}

/// Draws the rows as one block in the middle of the area, and says where each step is.
pub fn draw(
    buf: &mut Buffer,
    area: Rect,
    rows: Vec<Row>,
    Scene { run, appearance, .. }: Scene,
    selected: Option<&Step>,
) -> Vec<(Rect, StepId)> {
    let margin = |room: u16, used: usize| (usize::from(room).saturating_sub(used) / 2) as u16;
    let left = margin(area.width, widest(&rows));
    let top = margin(area.height, rows.len());
    let mut places = Vec::new();
    for (row, line) in rows.into_iter().zip(area.rows().skip(top.into())) {
        let mut x = line.x + left;
        for (span, step) in row.cut(area.width.into(), appearance).parts {
            let place = Rect { x, width: width(&span.content) as u16, ..line };
            put(buf, place, 0, &span.into(), appearance);
            if step.zip(selected).is_some_and(|(step, selected)| run[step].job == selected.job) {
                appearance.highlight(buf, place, Tone::Selection);
            }
            places.extend(step.map(|step| (place, step)));
            x = place.right();
        }
    }
    places
}
