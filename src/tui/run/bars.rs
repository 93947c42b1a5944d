//! The header above a run's panes, and the status line below them.

use ratatui::style::Stylize as _;
use ratatui::text::{Line, Span};

use super::{ChangesStatus, Mode, RunScreen, choice_keys};
use crate::config::Catalog;
use crate::engine::RunState;
use crate::engine::{AskKind, BudgetScope, BudgetUnit, Run, RunVerdict, StopReason};
use crate::text::{count, headline, sentence};
use crate::tui::action::Action;
use crate::tui::commands::{describe_billing, describe_pace};

use crate::tui::hints::{self, Hint, Keys};
use crate::tui::keymap::Keymap;
use crate::tui::view::{Appearance, Tone, clock, spread, tokens, width};

/// The width that the header reserves for the team and the task.
const MIN_TASK_WIDTH: usize = 28;

const MIN_WIDTH_FOR_APP_NAME: usize = 110;
/// The room for the hint that opens the inbox, after the keys of an ask.
const DETAILS_HINT_WIDTH: usize = 12;

impl RunScreen {
    pub fn header(
        &self,
        catalog: &Catalog,
        max_width: usize,
        appearance: &Appearance,
    ) -> Line<'static> {
        let scene = self.session.scene(appearance);
        let run = scene.run;
        let mut left = vec![
            appearance.span(Tone::Heading, "harness-tui  "),
            appearance
                .span(Tone::Muted, format!("{} {} ", run.team.name, appearance.glyphs.chevron)),
            appearance.span(Tone::Strong, run.task.headline()),
        ];
        if max_width < MIN_WIDTH_FOR_APP_NAME {
            left.remove(0);
        }

        let (word, tone) = match (run.verdict(), run.stop()) {
            (Some(verdict), _) => (verdict.name(), verdict_tone(&verdict)),
            (None, None) => (describe_pace(run.stepping.pace()).0, Tone::Badge),
            (None, Some(stop @ StopReason::Failed { .. })) => (stop.status().name(), Tone::Error),
            (None, Some(stop)) => (stop.status().name(), Tone::Warning),
        };
        let mut badge = appearance.span(tone, format!(" {} ", word.to_uppercase()));
        if tone != Tone::Badge {
            badge = badge.bold().reversed();
        }
        let done = run.live_steps().filter(|step| step.result().is_some()).count();
        let progress = format!("{done}/{}", run.live_steps().count());
        let cost = spending(run);
        let on_host =
            self.session.host.as_ref().map(|host| format!("{} on {host}", run.settings.backend));
        let name = on_host.as_ref().unwrap_or(&run.settings.backend);
        // This machine's config says nothing about who pays on a host.
        let backend = catalog.config.backends.get(name).filter(|_| on_host.is_none());
        let billing = backend.map_or(name.clone(), describe_billing);
        let time = clock(run.time_worked(scene.now));
        let forms = [
            [format!("{progress} done"), cost.clone(), billing.clone(), time.clone()],
            [
                progress.clone(),
                cost.clone(),
                billing.split(',').next().unwrap_or(name).to_owned(),
                time.clone(),
            ],
            [progress, cost, name.clone(), time],
        ];
        let [long, short, least] = forms.map(|parts| format!("  {}", parts.join("  ")));
        let fits = |text: &String| {
            width(text) + badge.width() + MIN_TASK_WIDTH.max(max_width / 3) <= max_width
        };
        let figures = [long, short].into_iter().find(fits).unwrap_or(least);
        spread(
            &left.into(),
            &vec![badge, appearance.span(Tone::Text, figures)].into(),
            max_width,
            appearance,
        )
    }

    /// Returns the status line. If the keys of the current ask don't fit beside it, it also returns
    /// a line of keys that replaces the footer.
    pub fn status(
        &mut self,
        max_width: usize,
        keymap: &Keymap,
        appearance: &Appearance,
    ) -> (Line<'static>, Option<Line<'static>>) {
        self.status_line(matches!(self.mode, Mode::Inbox), max_width, keymap, appearance)
    }

    /// Like [`Self::status`], for the board, which has an inbox of its own.
    pub fn status_line(
        &mut self,
        in_inbox: bool,
        max_width: usize,
        keymap: &Keymap,
        appearance: &Appearance,
    ) -> (Line<'static>, Option<Line<'static>>) {
        let run = self.session.run();
        if let Some(problem) = self.session.link_problem() {
            let text = format!("{} {}", appearance.glyphs.held, sentence(problem));
            return (appearance.span(Tone::Warning, text).into(), None);
        }
        let Some(ask) = self.inbox.current(run) else {
            return (self.activity_line(max_width, keymap, appearance), None);
        };
        let (line, whole) = self.inbox.summary(self.session.scene(appearance), ask, max_width);
        // Letters are text in the message box, so the ask's keys are not offered.
        if self.message_box.is_focused() {
            return (line, None);
        }
        let is_conflict = matches!(ask.kind, AskKind::Conflict { .. });
        let mut keys: Vec<_> =
            choice_keys(run, ask).iter().map(|choice_key| choice_key.hint(keymap)).collect();
        if is_conflict {
            keys.insert(0, Hint::new(keymap, Action::DiffRun, "see it"));
        }
        self.inbox.needs_reading = !whole && !in_inbox && !self.inbox.is_previewed_in_full;
        if self.inbox.needs_reading {
            keys = vec![Hint::new(
                keymap,
                Action::Inbox,
                "there is more: read it all before you answer",
            )];
        } else if in_inbox {
            keys = vec![
                Hint::new(keymap, Action::Down, "next ask"),
                Hint::new(keymap, Action::PageDown, "scroll"),
                Hint::new(keymap, Action::Back, "back"),
            ];
        } else if hints::width_of(&keys) + DETAILS_HINT_WIDTH > max_width {
            keys.insert(keys.len().min(2), Hint::new(keymap, Action::Inbox, "all choices"));
        } else {
            if ask.kind == AskKind::Plan {
                keys.push(Hint::new(keymap, Action::EditPlan, "edit"));
            }
            if ask.kind == AskKind::Paused {
                keys.push(Hint::new(keymap, Action::Message, "message"));
            }
            keys.push(Hint::new(keymap, Action::Inbox, "details"));
        }
        // The keys that only open or move in the inbox are never guarded.
        let is_navigation = self.inbox.needs_reading || in_inbox;
        let state = if is_navigation { Keys::Accepted } else { self.inbox.guard.keys() };
        let keys = hints::line(&keys, max_width, state, appearance);
        if !in_inbox && line.width() + keys.width() + 3 <= max_width {
            (spread(&line, &keys, max_width, appearance), None)
        } else {
            (line, Some(keys))
        }
    }

    /// The status line when no ask is open. It says what the run is doing or waiting for.
    fn activity_line(
        &self,
        max_width: usize,
        keymap: &Keymap,
        appearance: &Appearance,
    ) -> Line<'static> {
        let scene = self.session.scene(appearance);
        let glyphs = appearance.glyphs;
        let run = scene.run;
        let say = |tone, glyph: &str, text: String| {
            vec![appearance.span(tone, format!("{glyph} ")), appearance.span(Tone::Text, text)]
        };
        let resume = format!("{} resumes it.", keymap.label(Action::Continue));
        let spans: Vec<Span> = match (run.stop(), run.awaiting_manual_start().next()) {
            _ if let Some(RunVerdict::Blocked(blocker)) = run.verdict() => {
                // The reason is shortened, so that the key that applies the changes stays visible.
                let changes = self.changes_status_text(keymap);
                let reserved = width(&format!("{} Blocked: …. {changes}", glyphs.failed));
                let reason =
                    headline(&blocker.to_string(), max_width.saturating_sub(reserved).max(1));
                say(Tone::Error, glyphs.failed, format!("Blocked: {reason}. {changes}"))
            }
            _ if let Some(verdict) = run.verdict() => {
                let is_unapplied = matches!(self.changes_status, ChangesStatus::Unapplied(_));
                let tone = if is_unapplied { Tone::Warning } else { verdict_tone(&verdict) };
                say(tone, glyphs.done, format!("Completed. {}", self.changes_status_text(keymap)))
            }
            (Some(StopReason::Failed { reason }), _) => {
                let remedy = if run.live_steps().any(|step| step.is_pending()) {
                    resume
                } else {
                    format!("{} retries a step.", keymap.label(Action::Retry))
                };
                let left = say(Tone::Error, glyphs.failed, format!("Failed: {reason}"));
                return spread(
                    &left.into(),
                    &appearance.span(Tone::Muted, remedy).into(),
                    max_width,
                    appearance,
                );
            }
            (Some(stop), _) => {
                let words = format!(
                    "The run is {}; {resume} {}",
                    stop.status().name(),
                    self.changes_status_text(keymap)
                );
                say(Tone::Warning, glyphs.held, words)
            }
            (None, _) if !self.session.is_live() => say(
                Tone::Muted,
                glyphs.bullet,
                "Not connected to the run. This is its last known state.".into(),
            ),
            (None, _) if matches!(run.state, RunState::Stopping(_)) => {
                say(Tone::Muted, glyphs.cancelled, "Stopping".into())
            }
            (None, _) if run.rewinds.in_progress().is_some() => {
                say(Tone::Accent, glyphs.redone, "Rewinding".into())
            }
            (None, _) if run.is_queued => say(
                Tone::Muted,
                glyphs.pending,
                "Queued: it starts when another run has finished.".into(),
            ),
            (None, Some(next)) => {
                let mut spans = match run.stepping.paused_at() {
                    Some((at, _)) => {
                        say(Tone::Warning, glyphs.breakpoint, format!("Breakpoint on {at}. Next: "))
                    }
                    None => say(Tone::Key, glyphs.next, "Next: ".into()),
                };
                spans.extend([format!("{} ", next.id).into(), scene.name(next)]);
                spans.push(appearance.span(Tone::Muted, format!("  {}", next.title())));
                spans
            }
            (None, None) => {
                let names: Vec<_> = run.running.iter().map(|id| run[*id].name()).collect();
                let words = match names.is_empty() {
                    _ if let Some(words) = self.outage_text(keymap) => words,
                    true if run.next_deadline().is_some() => {
                        let reset = keymap.label(Action::ResetBreaker);
                        format!(
                            "Waiting for a circuit breaker to cool down; {reset} ends the wait."
                        )
                    }
                    true => "No step is running".to_owned(),
                    false if run.repairs().any(|job| run.job_result(job).is_none()) => format!(
                        "Fixing the failing check, try {} of at most {}. Running: {}",
                        run.repairs().count(),
                        run.repairs_allowed(),
                        names.join(", ")
                    ),
                    false => format!("Running: {}", names.join(", ")),
                };
                vec![appearance.span(Tone::Muted, words)]
            }
        };
        spans.into()
    }

    fn outage_text(&self, keymap: &Keymap) -> Option<String> {
        let wait = self.session.run().wait(self.session.steps_in_outage().next()?)?;
        Some(match self.session.alternative_backends().next() {
            Some(_) => format!(
                "Waiting: {wait}. {} moves its steps to another backend.",
                keymap.label(Action::MoveHeld)
            ),
            None => format!("Waiting: {wait}."),
        })
    }

    fn changes_status_text(&self, keymap: &Keymap) -> String {
        match self.changes_status {
            ChangesStatus::Unknown => String::new(),
            ChangesStatus::Unchanged => "No file was changed.".to_owned(),
            ChangesStatus::InPlace => "The changes were made in your files.".to_owned(),
            ChangesStatus::OnBranch => {
                "The changes are on a branch, and not in your files.".to_owned()
            }
            ChangesStatus::Applied => "The changes are applied to your files.".to_owned(),
            ChangesStatus::Committed => {
                "The changes are applied to your files, and committed.".to_owned()
            }
            ChangesStatus::Unapplied(files) if self.session.run().apply_blocker().is_some() => {
                format!("{} changed.", count(files, "file"))
            }
            // The line of a run that can be resumed has less room.
            ChangesStatus::Unapplied(files) if !self.session.is_completed() => format!(
                "{} not applied: press {}.",
                count(files, "file"),
                keymap.label(Action::Apply)
            ),
            ChangesStatus::Unapplied(files) => format!(
                "{} changed, not applied yet: press {} to apply.",
                count(files, "file"),
                keymap.label(Action::Apply)
            ),
        }
    }
}

fn verdict_tone(verdict: &RunVerdict) -> Tone {
    match verdict {
        RunVerdict::Passed { .. } => Tone::Success,
        RunVerdict::Untested(_) => Tone::Warning,
        RunVerdict::Blocked(_) => Tone::Error,
    }
}

/// Describes how much of its budget the run has spent. If no price is known, the token limit is
/// shown instead.
fn spending(run: &Run) -> String {
    let unpriced = run.usage_of(BudgetScope::Run).unpriced_tokens;
    match run.budget_limit(BudgetScope::Run, BudgetUnit::UnpricedTokens) {
        Some(cap) if unpriced > 0 && run.usage.usd == 0.0 => {
            format!("{} of {} tokens", tokens(unpriced), tokens(cap.amount as u64))
        }
        _ => {
            let budget = run.budget_usd().map(|usd| format!(" of ${usd}"));
            format!("{}{}", run.usage, budget.unwrap_or_default())
        }
    }
}
