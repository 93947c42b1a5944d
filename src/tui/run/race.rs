//! The contestants of a race side by side, each with its check, its cost and its diff.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Position, Rect};
use ratatui::text::Line;

use super::Session;
use super::agents::AgentPanes;
use crate::engine::patterns::race::{Contestant, Standings, WinReason};
use crate::engine::{Run, StoredText};
use crate::text::count;
use crate::tui::view::{
    Appearance, Document, Panel, Scene, Tone, clock, empty, put, spread, standing_tone, wrap,
};

const MIN_COLUMN_WIDTH: u16 = 26;
/// The most rows under the columns, for the outcome and the judge's reason.
const MAX_OUTCOME_ROWS: usize = 4;

/// The state of the view. The standings themselves are read from the run for every frame.
pub struct RaceView {
    /// The index of the race's stage.
    stage: usize,
    /// The index of the selected contestant.
    selected: usize,
    /// Each contestant's diff, with the stored text that it was made from.
    diffs: Vec<Option<(StoredText, Document)>>,
    /// Where each contestant's column was last drawn.
    columns: Vec<(Rect, usize)>,
}

impl RaceView {
    /// A view with the contestant `near` selected, or else the winner.
    pub fn new(race: &Standings, near: Option<char>) -> Option<Self> {
        let wanted = near.or(race.winner().map(|winner| winner.letter));
        Some(Self {
            stage: race.contestants.first()?.first.spec.stage,
            selected: race.contestants.iter().position(|it| Some(it.letter) == wanted).unwrap_or(0),
            diffs: race.contestants.iter().map(|_| None).collect(),
            columns: Vec::new(),
        })
    }

    /// The selected contestant, unless a rewind has removed the race.
    pub fn selected<'a>(&self, run: &'a Run) -> Option<Contestant<'a>> {
        run.race_of_stage(self.stage)?.contestants.into_iter().nth(self.selected)
    }

    pub fn move_by(&mut self, columns: isize) {
        let count = self.diffs.len() as isize;
        self.selected = (self.selected as isize + columns).rem_euclid(count) as usize;
    }

    pub fn select_at(&mut self, at: Position) {
        let hit = self.columns.iter().find(|(area, _)| area.contains(at));
        self.selected = hit.map_or(self.selected, |(_, index)| *index);
    }

    /// The selected contestant's diff, if it has one yet.
    pub fn document(&mut self) -> Option<&mut Document> {
        self.diffs.get_mut(self.selected)?.as_mut().map(|(_, document)| document)
    }

    pub fn draw(
        &mut self,
        buf: &mut Buffer,
        area: Rect,
        session: &Session,
        agents: &mut AgentPanes,
        appearance: &Appearance,
    ) {
        let scene = session.scene(appearance);
        let Some(race) = scene.run.race_of_stage(self.stage) else { return };
        let shown = usize::from(area.width / MIN_COLUMN_WIDTH).clamp(1, race.contestants.len());
        let first = (self.selected + 1).saturating_sub(shown);
        let outcome = outcome_rows(&race, shown, area.width.saturating_sub(2).into(), appearance);
        let parts = [Constraint::Fill(1), Constraint::Length(outcome.len() as u16)];
        let [columns, below] = Layout::vertical(parts).areas(area);
        for (row, line) in outcome.iter().enumerate() {
            put(buf, below.inner(Margin::new(1, 0)), row, line, appearance);
        }

        let places = Layout::horizontal(vec![Constraint::Fill(1); shown]).split(columns);
        self.columns = places.iter().copied().zip(first..).collect();
        let facts: Vec<_> = race.contestants.iter().map(|it| facts(scene, &race, it)).collect();
        // Every column's diff starts on the same row.
        let fact_rows = facts.iter().map(Vec::len).max().unwrap_or(0) as u16;
        for (place, index) in self.columns.clone() {
            let contestant = &race.contestants[index];
            let inner = panel(scene, &race, contestant)
                .focused(index == self.selected)
                .draw(buf, place, appearance);
            let parts = [fact_rows.into(), 1.into(), Constraint::Fill(1)];
            let [top, rule, body] = Layout::vertical(parts).areas(inner);
            for (row, (left, right)) in facts[index].iter().enumerate() {
                let top = top.inner(Margin::new(1, 0));
                put(buf, top, row, &spread(left, right, top.width.into(), appearance), appearance);
            }
            let line = appearance.glyphs.horizontal().repeat(rule.width.into());
            put(buf, rule, 0, &appearance.span(Tone::Border, line).into(), appearance);
            match (self.diff(index, contestant, session, appearance), contestant.work().next_back())
            {
                (Some(document), _) => document.draw(buf, body, appearance),
                (None, Some(job)) => {
                    agents.draw_transcript(
                        buf,
                        body,
                        session,
                        scene.run.last_of(job.id),
                        appearance,
                    );
                }
                (None, None) => empty(buf, body, "Nothing yet.", "", appearance),
            }
        }
    }

    /// The contestant's diff, which is read from the journal only when it has changed.
    fn diff(
        &mut self,
        index: usize,
        contestant: &Contestant,
        session: &Session,
        appearance: &Appearance,
    ) -> Option<&mut Document> {
        let cached = self.diffs.get_mut(index)?;
        let stored = contestant.diff().filter(|diff| !diff.files.is_empty()).map(|diff| &diff.diff);
        if cached.as_ref().map(|(source, _)| source) != stored {
            *cached =
                stored.map(|text| (text.clone(), patch_document(&session.show(text), appearance)));
        }
        cached.as_mut().map(|(_, document)| document)
    }
}

fn panel(scene: Scene, race: &Standings, contestant: &Contestant) -> Panel<'static> {
    let appearance = scene.appearance;
    let letter = appearance.span(Tone::Strong, format!("{} ", contestant.letter));
    let panel = Panel::new(vec![letter, scene.name(contestant.first)]);
    if race.winner().is_some_and(|winner| winner.letter == contestant.letter) {
        panel.right(appearance.span(Tone::Success, "winner"))
    } else {
        panel
    }
}

/// The rows above a contestant's diff, each with a part on the left and one on the right.
fn facts(
    scene: Scene,
    race: &Standings,
    contestant: &Contestant,
) -> Vec<(Line<'static>, Line<'static>)> {
    let appearance = scene.appearance;
    let line = |tone, text: String| Line::from(appearance.span(tone, text));
    let alone = |tone, text| (line(tone, text), Line::default());
    let time = contestant.steps().filter(|step| step.agent().is_some());
    let time = time.map(|step| step.elapsed(scene.now)).sum();
    let diff = contestant.diff().filter(|diff| !diff.files.is_empty());
    let size = diff.map(|it| format!("+{} -{}", it.added, it.removed)).unwrap_or_default();
    let mut rows = vec![
        (line(Tone::Muted, contestant.route()), line(Tone::Text, contestant.usage().to_string())),
        (
            line(standing_tone(contestant.standing()), contestant.summary()),
            line(Tone::Muted, clock(time)),
        ),
    ];
    if let Some(diff) = diff {
        rows.push((line(Tone::Text, size), line(Tone::Muted, count(diff.files.len(), "file"))));
        let summary = contestant.check_report().and_then(|report| report.summary.clone());
        rows.extend(summary.map(|summary| alone(Tone::Muted, summary)));
    }
    if !contestant.changed_tests().is_empty() {
        rows.push(alone(Tone::Warning, "changed existing tests".to_owned()));
    }
    for other in &race.contestants {
        let Some(check) = race.cross_check(contestant, other).filter(|check| check.has_run())
        else {
            continue;
        };
        let (tone, verb) =
            if check.has_failed() { (Tone::Error, "fails") } else { (Tone::Muted, "passes") };
        rows.push(alone(tone, format!("{verb} the tests of {}", other.letter)));
    }
    let number = race.candidate_number(contestant);
    rows.extend(number.map(|number| alone(Tone::Muted, format!("judge's candidate {number}"))));
    rows
}

fn outcome_rows(
    race: &Standings,
    shown: usize,
    width: usize,
    appearance: &Appearance,
) -> Vec<Line<'static>> {
    let hidden = match race.contestants.len() - shown {
        0 => String::new(),
        hidden => format!("({hidden} more not shown) "),
    };
    let text = match race.outcome() {
        Some((winner, reason @ (WinReason::Judged(why) | WinReason::AllRejected(why)))) => {
            format!("{} has won. {reason} {}", winner.letter, why.replace('\n', " "))
        }
        Some((winner, reason)) => format!("{} has won. {reason}", winner.letter),
        None => format!("No winner yet: {}.", race.progress()),
    };
    let line = vec![appearance.span(Tone::Muted, hidden), appearance.span(Tone::Text, text)];
    wrap(&line.into(), width).into_iter().take(MAX_OUTCOME_ROWS).collect()
}

/// Shows a patch as each file's name above its hunks.
fn patch_document(patch: &str, appearance: &Appearance) -> Document {
    let lines: Vec<_> = patch.split_inclusive('\n').collect();
    let files = lines.chunk_by(|_, next| !next.starts_with("diff --git "));
    let mut document = files.fold(Document::lines(Vec::new()), |document, file| {
        let header = file[0].trim_end();
        let name = header.rsplit_once(" b/").map_or(header, |(_, name)| name);
        let hunks: String =
            file.iter().skip_while(|line| !line.starts_with("@@")).copied().collect();
        let heading = Document::lines(vec![appearance.span(Tone::Heading, name).into()]);
        document.then(heading).then(Document::diff(name, &hunks))
    });
    document.top();
    document
}
