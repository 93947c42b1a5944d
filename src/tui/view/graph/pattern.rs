//! Short status texts for a stage and for each of its agents.

use crate::engine::patterns::PatternConfig;
use crate::engine::patterns::blackboard::latest_rounds;
use crate::engine::patterns::{debate, vote};
use crate::engine::{CircuitState, Run, StageRun, Step, StepRole};
use crate::protocol::StructuredOutput;
use crate::text::count;
use crate::tui::view::Tone;

pub(super) fn status_summary(stage_run: StageRun) -> Option<(Tone, String)> {
    let StageRun { run, stage, .. } = stage_run;
    let round = |number: usize| {
        (Tone::Muted, format!("round {} of {}", number.min(stage.max_rounds), stage.max_rounds))
    };
    match &stage.pattern {
        _ if stage_run.overruling().is_some() && stage_run.has_ended() => {
            Some((Tone::Error, "overruled".into()))
        }
        PatternConfig::Vote(_) | PatternConfig::Debate(_) => {
            let last = &run[stage_run.jobs().next_back()?];
            let arguing = matches!(
                debate::Role::of(last),
                Some(debate::Role::Argue(_) | debate::Role::Challenge | debate::Role::Examine(_))
            );
            let number = stage_run.polls().count() + usize::from(arguing);
            Some(match stage_run.winner().filter(|_| !arguing) {
                Some(_) if debate::Role::of(last) == Some(debate::Role::Rule { forced: true }) => {
                    (Tone::Warning, "forced".into())
                }
                Some(0) if stage_run.votes_on_work() => {
                    (Tone::Success, format!("passed in round {number}"))
                }
                Some(_) if stage_run.votes_on_work() => {
                    (Tone::Error, format!("failed in round {number}"))
                }
                Some(_) => (Tone::Success, format!("decided in round {number}")),
                None if stage_run.ballot()?.options.is_empty() => {
                    (Tone::Muted, "no dispute".into())
                }
                None if number == stage.max_rounds
                    && vote::Role::of(last) == Some(vote::Role::Vote)
                    && stage_run.has_ended() =>
                {
                    (Tone::Warning, "no majority".into())
                }
                None => round(number.max(1)),
            })
        }
        PatternConfig::ConsensusLoop(_) => super::consensus::status_summary(stage_run),
        PatternConfig::Race(_) => super::race::status_summary(stage_run),
        PatternConfig::Blackboard(blackboard) => {
            latest_rounds(blackboard, stage_run).into_iter().max().map(round)
        }
        PatternConfig::FanOut(_) | PatternConfig::Each(_) => {
            let branches = &stage_run.rounds.first()?.jobs;
            let ended = branches.iter().filter(|job| run.job_result(**job).is_some()).count();
            let missing =
                stage_run.jobs_without_result().filter(|job| branches.contains(job)).count();
            let arrived = format!("{} of {} in", ended - missing, branches.len());
            Some(match missing {
                0 => (Tone::Muted, arrived),
                _ => (Tone::Error, format!("{arrived}, {missing} missing")),
            })
        }
        PatternConfig::Single(_) | PatternConfig::Command(_) | PatternConfig::ExpertPool(_) => None,
    }
}

/// A short caption for the agent of this step, such as the outcome of its review.
pub(super) fn caption(run: &Run, step: &Step) -> Option<(Tone, String)> {
    match run.circuits.get(step.name()).map(|circuit| circuit.state) {
        Some(CircuitState::Open) => return Some((Tone::Error, "breaker open".into())),
        Some(CircuitState::HalfOpen) => return Some((Tone::Warning, "half open".into())),
        Some(CircuitState::Closed) | None => {}
    }
    Some(match (&step.history.structured_output, step.spec.role) {
        (Some(StructuredOutput::Review(review)), _) => {
            match (review.high().count(), review.findings.len()) {
                (0, _) if review.blocks() => (Tone::Error, "fails it".into()),
                (0, 0) => (Tone::Success, "clean".into()),
                (0, notes) => (Tone::Success, count(notes, "note")),
                (high, _) => (Tone::Error, format!("{high} HIGH")),
            }
        }
        (_, StepRole::Reflect | StepRole::Replan) => {
            (Tone::Muted, format!("for {}", run.supervised_step(step).name()))
        }
        _ => return None,
    })
}
