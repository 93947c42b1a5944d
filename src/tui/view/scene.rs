//! A run at one moment, and how its steps' states read on the screen.

use jiff::Timestamp;
use ratatui::style::{Modifier, Style};
use ratatui::text::{Line, Span};

use super::{Appearance, Tone, clock};
use crate::engine::{
    AskKind, AttemptFailure, Run, Step, StepOverride, StepResult, StepState, Wait,
};
use crate::protocol::StructuredOutput;

/// What a view needs to draw a run: the run, the appearance and the current time.
#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub run: &'a Run,
    pub appearance: &'a Appearance,
    pub now: Timestamp,
}

impl Scene<'_> {
    pub fn color(&self, agent: &str) -> Style {
        self.appearance.agent(
            agent,
            self.run.agents.get(agent).and_then(|agent_file| agent_file.color.as_deref()),
        )
    }

    /// The colour of the step's agent, if it has one.
    pub(super) fn step_color(&self, step: &Step) -> Style {
        step.agent().map_or(self.appearance[Tone::Text], |agent| self.color(agent))
    }

    pub fn name(&self, step: &Step) -> Span<'static> {
        self.appearance.span(Tone::Text, step.name()).style(self.step_color(step))
    }

    /// The symbol for the step's state, one cell wide.
    pub fn glyph(&self, step: &Step) -> Span<'static> {
        let glyphs = self.appearance.glyphs;
        let (tone, glyph) = match &step.state {
            _ if !step.asks.is_empty() => (Tone::Warning, glyphs.ask),
            StepState::Running => {
                let style = self.step_color(step).add_modifier(Modifier::BOLD);
                return Span::styled(self.appearance.spinner(self.now), style);
            }
            StepState::Pending if self.is_next(step) => (Tone::Key, glyphs.next),
            StepState::Pending => match self.run.wait(step) {
                Some(Wait::Held { .. } | Wait::Breaker { .. }) => (Tone::Warning, glyphs.held),
                Some(Wait::After(_)) if step.previous.is_some() => (Tone::Muted, glyphs.held),
                _ => (Tone::Muted, glyphs.pending),
            },
            StepState::Ended(StepResult::Completed) if has_voted_fail(self.run, step) => {
                (Tone::Error, glyphs.failed)
            }
            StepState::Ended(StepResult::Completed) => (Tone::Success, glyphs.done),
            StepState::Ended(StepResult::Failed { .. }) => (Tone::Error, glyphs.failed),
            StepState::Ended(StepResult::Blocked { .. }) => (Tone::Error, glyphs.blocked),
            StepState::Ended(StepResult::Skipped) => (Tone::Muted, glyphs.skipped),
            StepState::Ended(StepResult::Cancelled) => (Tone::Muted, glyphs.cancelled),
            StepState::Ended(StepResult::Superseded) => (Tone::Muted, glyphs.redone),
        };
        self.appearance.span(tone, glyph)
    }

    fn is_next(&self, step: &Step) -> bool {
        let run = self.run;
        let waits =
            matches!(run.wait(step), Some(Wait::ManualStart | Wait::Breakpoint | Wait::Ask(_)));
        waits && run.awaiting_manual_start().next().is_some_and(|next| next.id == step.id)
    }

    /// In a few words, why the step isn't working, unless it has simply finished.
    pub fn why(&self, step: &Step) -> Option<Span<'static>> {
        let (tone, words) = match (&step.state, &step.pending_override) {
            (StepState::Running, _) if step.cancelling => (Tone::Muted, "cancelling".into()),
            _ if !step.asks.is_empty() => (Tone::Warning, "waiting for you".into()),
            (StepState::Pending, Some(StepOverride::Skip)) => {
                (Tone::Accent, "will be skipped".into())
            }
            (StepState::Pending, Some(StepOverride::Answer { .. })) => {
                (Tone::Accent, "answered by hand".into())
            }
            (StepState::Pending, None) => match self.run.wait(step)? {
                ref wait @ (Wait::Held { until, .. } | Wait::Breaker { until }) => {
                    (Tone::Warning, format!("{wait} {}", clock(until.duration_since(self.now))))
                }
                Wait::After(mut steps) => {
                    steps.sort();
                    (Tone::Muted, Wait::After(steps).to_string())
                }
                Wait::ManualStart if self.is_next(step) => (Tone::Key, "next".into()),
                Wait::Ask(_) => (Tone::Muted, "needs approval".into()),
                wait @ (Wait::Breakpoint | Wait::Limit(_)) => (Tone::Warning, wait.to_string()),
                wait => (Tone::Muted, wait.to_string()),
            },
            (StepState::Ended(StepResult::Completed), _) if has_voted_fail(self.run, step) => {
                (Tone::Error, "voted fail".into())
            }
            (StepState::Running | StepState::Ended(StepResult::Completed), _) => return None,
            (StepState::Ended(StepResult::Blocked { by }), _) => {
                (Tone::Error, format!("blocked by {by}"))
            }
            (StepState::Ended(StepResult::Failed { .. }), _) => {
                (Tone::Error, step.status().name().into())
            }
            (StepState::Ended(_), _) => (Tone::Muted, step.status().name().into()),
        };
        Some(self.appearance.span(tone, words))
    }

    /// What belongs under a step's transcript: its notices, its failure, and why it waits.
    pub fn footer(&self, step: &Step) -> Vec<Line<'static>> {
        let appearance = self.appearance;
        let glyphs = self.appearance.glyphs;
        let mut lines = Vec::new();
        let mut say = |tone, glyph: &str, text: &str| {
            for (index, line) in text.lines().enumerate() {
                let glyph = if index == 0 { glyph } else { " " };
                lines.push(Line::from(appearance.span(tone, format!("{glyph} {line}"))));
            }
        };
        for notice in &step.history.notices {
            say(Tone::Muted, glyphs.bullet, notice);
        }
        // Once an attempt has succeeded, the earlier ones are only history.
        let tone = if step.is_completed() { Tone::Muted } else { Tone::Error };
        for failure in failures(step) {
            say(tone, glyphs.failed, &failure);
        }
        match (&step.state, &step.history.last_failure) {
            (StepState::Ended(StepResult::Failed { error }), _) => {
                if step.history.failures.last() != Some(error) {
                    say(Tone::Error, glyphs.failed, error);
                }
                return lines;
            }
            (StepState::Pending, Some(AttemptFailure::Unavailable { cause })) => {
                say(Tone::Error, glyphs.failed, cause);
            }
            _ => {}
        }
        // A tool that waits says so on its own line.
        let mut asks = step.asks.iter().filter_map(|ask| self.run.ask(*ask));
        if !asks.any(
            |ask| matches!(&ask.kind, AskKind::Permission(request) if !request.is_from_sandbox()),
        ) {
            lines.extend(self.why(step).map(|why| vec![self.glyph(step), " ".into(), why].into()));
        }
        lines
    }
}

/// Whether the step's own verdict is against the work: a validator's `fail`, a review that blocks,
/// or a vote for an option that fails the work.
fn has_voted_fail(run: &Run, step: &Step) -> bool {
    match &step.history.structured_output {
        Some(StructuredOutput::Score(score)) => score.failed,
        Some(StructuredOutput::Review(review)) => review.blocks(),
        Some(StructuredOutput::Vote(vote)) => {
            let poll = run.stage_run_of(step.job).zip(vote.option);
            poll.and_then(|(stage_run, option)| stage_run.effect_of(option)) == Some("Fail")
        }
        Some(
            StructuredOutput::Ballot(_)
            | StructuredOutput::Proposal(_)
            | StructuredOutput::Rating(_)
            | StructuredOutput::Weights(_),
        )
        | None => false,
    }
}

/// Describes a step's failed attempts. Consecutive attempts with the same cause share a line.
pub fn failures(step: &Step) -> Vec<String> {
    let mut last = 0;
    let lines = step.history.failures.chunk_by(|a, b| a == b).map(|same| {
        let first = last + 1;
        last += same.len();
        match same.len() {
            1 => format!("Attempt {first}: {}", same[0]),
            _ => format!("Attempts {first} to {last}: {}", same[0]),
        }
    });
    lines.collect()
}
