//! The queue of open asks, and the details that the operator needs to answer each one.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Position, Rect};
use ratatui::text::Line;

use super::{Session, choice_keys};
use crate::engine::patterns::consensus_loop::report as loop_report;
use crate::engine::{Ask, AskId, AskKind, BudgetUsage, ReachedLimit, Run, StageRun, Step};
use crate::text::{count, headline};
use crate::tui::action::Action;
use crate::tui::guard::KeyGuard;
use crate::tui::hints::{self, Hint};
use crate::tui::keymap::Keymap;
use crate::tui::list::List;
use crate::tui::view::{Appearance, Document, Panel, Scene, Tone, clock, failures, put, reveal};
use crate::turn::PermissionRequest;

/// How much of a failure's cause the one-line summary of an ask shows.
const MAX_CAUSE_WIDTH: usize = 160;

/// A lower preview shows only the details, and leaves the rest to the status line.
const MIN_FULL_PREVIEW_HEIGHT: u16 = 12;

/// Tracks which ask is current, and draws the list of asks with that ask's details.
#[derive(Default)]
pub struct Inbox {
    /// The current ask. New asks don't replace it: it stays until it is answered or the operator
    /// selects another.
    shown: Option<AskId>,
    pub guard: KeyGuard,
    /// Whether the ask is too long for the status line. If so, it can be allowed only from the
    /// inbox.
    pub needs_reading: bool,
    /// Whether the board's preview has all of the ask on screen in this frame.
    pub(super) is_previewed_in_full: bool,
    pub details: Document,
    /// The ask and the event number for which `details` was built.
    detailed: Option<(AskId, u64)>,
    list: List,
}

impl Inbox {
    pub fn current<'a>(&self, run: &'a Run) -> Option<&'a Ask> {
        run.ask(self.shown.filter(|id| run.asks.open().contains(id))?)
    }

    pub fn prepare(&mut self, run: &Run, covered: bool) {
        self.is_previewed_in_full = false;
        if self.current(run).is_none() {
            let later = self.shown.and_then(|id| run.asks.open().range(id..).next());
            self.show(later.or(run.asks.open().first()).copied());
        }
        if covered || self.shown.is_none() {
            self.guard = KeyGuard::Unseen
        } else {
            self.guard.show()
        }
    }

    fn show(&mut self, ask: Option<AskId>) {
        if self.shown != ask {
            self.shown = ask;
            self.guard = KeyGuard::Unseen;
        }
    }

    pub(super) fn position(&self, run: &Run) -> usize {
        run.asks.open().iter().position(|id| Some(*id) == self.shown).unwrap_or(0)
    }

    /// Selects another ask, wrapping around at either end of the list.
    pub fn move_by(&mut self, run: &Run, by: isize) {
        let to =
            (self.position(run) as isize + by).rem_euclid(run.asks.open().len().max(1) as isize);
        self.show(run.asks.open().iter().nth(to as usize).copied());
    }

    pub fn click(&mut self, run: &Run, at: Position) {
        if self.list.click(at, run.asks.open().len()) {
            self.show(run.asks.open().iter().nth(self.list.cursor).copied());
        }
    }

    /// Summarises the ask on one line, and returns whether that line shows everything that a yes
    /// would allow.
    pub fn summary(&self, scene: Scene, ask: &Ask, max_width: usize) -> (Line<'static>, bool) {
        let Scene { run, appearance, .. } = scene;
        let mark = self.guard.mark(appearance);
        let place = format!("{mark} {} of {}  ", self.position(run) + 1, run.asks.open().len());
        let mut line = sentence(scene, ask);
        line.spans.insert(0, appearance.span(Tone::Warning, place));
        let whole = match &ask.kind {
            AskKind::Permission(request) => {
                request.diff.is_none()
                    && !request.subject.trim_end().contains('\n')
                    && line.width() <= max_width
            }
            _ => true,
        };
        (line, whole)
    }

    pub fn draw(
        &mut self,
        buf: &mut Buffer,
        area: Rect,
        session: &Session,
        keymap: &Keymap,
        appearance: &Appearance,
    ) {
        let scene = session.scene(appearance);
        let run = scene.run;
        let Some(ask) = self.current(run) else { return };
        let asks: Vec<_> = run.inbox().collect();
        let rows = asks.len().min(usize::from(area.height / 3)) as u16 + 2;
        let [list, details] = Layout::vertical([rows.into(), Constraint::Fill(1)]).areas(area);
        let list = Panel::new("Inbox")
            .right(count(asks.len(), "ask"))
            .focused(true)
            .draw(buf, list, appearance);
        self.list.cursor = self.position(run);
        self.list.draw(buf, list, (asks.len(), true), appearance, |index, _| {
            let mut line = sentence(scene, asks[index]);
            line.spans.insert(
                0,
                appearance.span(Tone::Muted, format!("{:<12}", asks[index].kind.name())),
            );
            line
        });

        let title = ask.step.map_or("The run".into(), |id| {
            Line::from(vec![
                format!("{id} ").into(),
                scene.name(&run[id]),
                appearance.span(Tone::Muted, format!("  {}", run[id].title())),
            ])
        });
        let inner = Panel::new(title).draw(buf, details, appearance);
        self.refresh_details(session, scene, ask, keymap);
        self.draw_details_and_choices(buf, inner, scene, ask, keymap);
    }

    /// Draws the current ask without a frame or the list of asks, for the board. While the
    /// board's inbox is open, the status line has no choices, so they are drawn at any height.
    pub fn draw_preview(
        &mut self,
        buf: &mut Buffer,
        area: Rect,
        in_inbox: bool,
        session: &Session,
        keymap: &Keymap,
        appearance: &Appearance,
    ) {
        let scene = session.scene(appearance);
        let Some(ask) = self.current(scene.run) else { return };
        self.refresh_details(session, scene, ask, keymap);
        if area.height >= MIN_FULL_PREVIEW_HEIGHT {
            let [top, rest] = Layout::vertical([2.into(), Constraint::Fill(1)]).areas(area);
            put(buf, top.inner(Margin::new(1, 0)), 0, &sentence(scene, ask), appearance);
            self.draw_details_and_choices(buf, rest, scene, ask, keymap);
        } else if in_inbox {
            self.draw_details_and_choices(buf, area, scene, ask, keymap);
        } else {
            self.details.draw(buf, area, appearance);
        }
        self.is_previewed_in_full = !area.is_empty() && self.details.is_all_visible();
    }

    fn refresh_details(&mut self, session: &Session, scene: Scene, ask: &Ask, keymap: &Keymap) {
        let run = scene.run;
        match self.detailed.replace((ask.id, run.seq)) {
            Some((id, seq)) if id == ask.id && seq == run.seq => {}
            Some((id, _)) if id == ask.id => {
                self.details.replace(describe(session, scene, ask, keymap))
            }
            _ => self.details = describe(session, scene, ask, keymap),
        }
    }

    fn draw_details_and_choices(
        &mut self,
        buf: &mut Buffer,
        inner: Rect,
        scene: Scene,
        ask: &Ask,
        keymap: &Keymap,
    ) {
        let Scene { run, appearance, .. } = scene;
        let keys = key_rows(
            choice_keys(run, ask).iter().map(|choice_key| choice_key.hint(keymap)),
            inner.width.saturating_sub(2).into(),
        );
        let parts = [Constraint::Fill(1), 1.into(), (keys.len() as u16).into()];
        let [text, rule, below] = Layout::vertical(parts).areas(inner);
        self.details.draw(buf, text, appearance);
        let rule = rule.inner(Margin::new(1, 0));
        put(
            buf,
            rule,
            0,
            &appearance
                .span(Tone::Border, appearance.glyphs.horizontal().repeat(rule.width.into()))
                .into(),
            appearance,
        );
        if self.details.has_more_below() {
            let more = format!(
                "{} there is more below: {} scrolls ",
                appearance.glyphs.down,
                keymap.label(Action::PageDown)
            );
            put(buf, rule, 0, &appearance.span(Tone::Warning, more).into(), appearance);
        }
        for (row, keys) in keys.iter().enumerate() {
            let line = hints::line(keys, usize::MAX, self.guard.keys(), appearance);
            put(buf, below.inner(Margin::new(1, 0)), row, &line, appearance);
        }
    }
}

/// Splits key hints into rows of at most `max_width` cells.
fn key_rows(keys: impl Iterator<Item = Hint>, max_width: usize) -> Vec<Vec<Hint>> {
    let mut rows: Vec<Vec<Hint>> = Vec::new();
    for key in keys {
        match rows.last_mut() {
            Some(row) if hints::width_of(row.iter().chain([&key])) <= max_width => row.push(key),
            _ => rows.push(vec![key]),
        }
    }
    rows
}

fn sentence(scene: Scene, ask: &Ask) -> Line<'static> {
    let Scene { run, appearance, .. } = scene;
    let who = ask.step.map_or(appearance.span(Tone::Text, "The run"), |id| scene.name(&run[id]));
    let (verb, object) = match &ask.kind {
        AskKind::Permission(permission) => (permission.request_phrase(), &*permission.subject),
        kind @ AskKind::Escalation { .. } => {
            let cause = ask.step.and_then(|id| run[id].history.failures.last());
            (format!("{kind}: {}", headline(cause.map_or("", |cause| cause), MAX_CAUSE_WIDTH)), "")
        }
        kind => (kind.to_string(), ""),
    };
    let object = reveal(object.trim_end());
    let first = object.lines().next().unwrap_or_default();
    let mut line = Line::from(vec![
        who,
        appearance.span(Tone::Text, format!(" {verb}")),
        appearance.span(Tone::Code, first),
    ]);
    if let more @ 1.. = object.lines().count().saturating_sub(1) {
        line.push_span(
            appearance.span(Tone::Warning, format!(" and {}", count(more, "more line"))),
        );
    }
    line
}

fn describe(session: &Session, scene: Scene, ask: &Ask, keymap: &Keymap) -> Document {
    let Scene { run, appearance, .. } = scene;
    let text = |tone, text: &str| {
        Document::lines(
            reveal(text).lines().map(|line| appearance.span(tone, line).into()).collect(),
        )
    };
    let section = |heading: &str, body: Document| text(Tone::Heading, heading).then(body);
    let list = |items: &[String]| text(Tone::Code, &items.join("\n"));
    let step = ask.step.map(|id| &run[id]);
    let prompt = |step: &Step| {
        Document::markdown(&step.prompt().map_or_else(|| step.title(), |text| session.show(text)))
    };
    match (&ask.kind, step) {
        (AskKind::Permission(request), _) => {
            let mut all = section(&request.tool, text(Tone::Code, &request.subject));
            if let Some(diff) = &request.diff {
                all = all.then(Document::diff(&request.subject, &reveal(diff)));
            }
            let rules = match request.rules.is_empty() {
                true => "No rule could allow it safely.".to_owned(),
                false if request.tool == PermissionRequest::NETWORK => {
                    format!(
                        "Always would add {} to `sandbox.hosts` in your config.",
                        request.subject
                    )
                }
                false => format!("Always would allow: {}", request.rules.join(", ")),
            };
            all.then(text(
                Tone::Muted,
                &format!("Why approval is needed: {}\n{rules}", request.reason),
            ))
        }
        (AskKind::Question(question), _) => Document::markdown(&question.text),
        (AskKind::Plan, Some(author)) => {
            let summary = author.history.plan.as_ref().and_then(|plan| plan.summary.as_ref());
            let summary =
                Document::markdown(&summary.map(|text| session.show(text)).unwrap_or_default());
            author.history.delegates.iter().map(|id| &run[*id]).fold(summary, |all, step| {
                let mut heading =
                    Line::from(vec![format!("{} ", step.id).into(), scene.name(step), "  ".into()]);
                heading.extend(scene.why(step));
                all.then(Document::lines(vec![heading])).then(prompt(step))
            })
        }
        (AskKind::ConsensusEscalation { .. } | AskKind::SignOff, _) => {
            Document::markdown(&run.latest_stage_run().map(loop_report).unwrap_or_default())
        }
        (AskKind::StricterMode(proposal), _) => {
            let report = run.latest_stage_run().map(loop_report).unwrap_or_default();
            text(Tone::Text, &proposal.requirements()).then(Document::markdown(&report))
        }
        (AskKind::Approval, _) => {
            let jobs = run.latest_stage_run().map(StageRun::outputs).unwrap_or_default();
            let results =
                jobs.into_iter().filter_map(|job| Some((run[job].name(), run.job_output(job)?)));
            results.fold(Document::default(), |all, (name, result)| {
                all.then(section(name, Document::markdown(&session.show(result))))
            })
        }
        (AskKind::Escalation { .. }, Some(step)) => {
            section("What went wrong", text(Tone::Error, &failures(step).join("\n")))
                .then(section("The agent's prompt", prompt(step)))
        }
        (AskKind::Interrupted, Some(step)) => section(
            "The agent had run these commands, and may run them again",
            list(&step.history.commands),
        ),
        (AskKind::Conflict { files, edit_in }, _) => {
            let [ours, theirs] = run.conflict_sides(ask);
            let diff = keymap.label(Action::DiffRun);
            let key = format!(
                "{diff} shows the lines. Above the ======= is {ours}, and below it {theirs}."
            );
            let all = section("The same lines were changed twice in", list(files))
                .then(text(Tone::Text, &key));
            match edit_in {
                Some(folder) => all.then(section(
                    "Resolve the conflict markers in",
                    list(&[folder.display().to_string()]),
                )),
                None => all,
            }
        }
        (AskKind::RewindConflict { files }, _) => {
            section("The rewind would take back lines that were edited since, in", list(files))
        }
        (AskKind::Limit { limit: ReachedLimit::Budget(cap) }, _) => {
            let BudgetUsage { steps, usage, time, .. } = run.usage_of(cap.scope);
            let steps = count(steps, "step");
            let tokens = usage.tokens();
            let time = clock(time);
            let left = run.live_steps().filter(|step| step.is_pending()).count();
            let used = format!("{steps}, {usage}, {tokens} tokens, {time}");
            text(
                Tone::Text,
                &format!("Counted against the limit: {used}. Steps still planned: {left}."),
            )
        }
        _ => text(Tone::Text, &run.describe(ask)),
    }
}
