//! What a pattern adds to the graph: where its stage stands, and each agent's part in it.

use crate::catalog::Pattern;
use crate::engine::{CircuitState, Duty, Run, Step};
use crate::reply::Statement;
use crate::text::count;
use crate::tui::view::Tone;

/// `None` for a team of one plain stage, whose wheel says it all.
pub(super) fn standing(run: &Run) -> Option<String> {
    let pass = run.latest_pass()?;
    let (stage, stages) = (pass.stage, run.team.stages.len());
    let mut parts = Vec::new();
    if stages > 1 {
        let name = stage.id.as_deref().unwrap_or(stage.pattern.name());
        parts.push(format!("stage {} of {stages}: {name}", pass.index + 1));
    }
    match &stage.pattern {
        Pattern::Vote { .. } | Pattern::Debate { .. } => {
            let last = pass.jobs().next_back().map(|job| run[job].spec.duty);
            let arguing = matches!(last, Some(Duty::Argue(_) | Duty::Challenge | Duty::Examine(_)));
            let round =
                (pass.polls().count() + usize::from(arguing)).clamp(1, stage.max_rounds.max(1));
            parts.push(format!("round {round} of {}", stage.max_rounds));
            parts.extend(pass.polls().next_back().filter(|_| !arguing).map(|poll| {
                let votes: Vec<_> = pass.tally(poll).votes.iter().map(usize::to_string).collect();
                format!("votes {}", votes.join(":"))
            }));
        }
        Pattern::Blackboard { .. } => {
            parts.push(format!("round {} of {}", pass.rounds.len(), stage.max_rounds))
        }
        Pattern::FanOut { .. } | Pattern::Each { .. }
            if stages > 1 || pass.missing().next().is_some() =>
        {
            let branches = &pass.rounds.first()?.jobs;
            let missing = pass.missing().count();
            let ended = branches.iter().filter(|job| run.job_ending(**job).is_some()).count();
            parts.push(format!("{} of {} in", ended.saturating_sub(missing), branches.len()));
            parts.extend((missing > 0).then(|| format!("{missing} missing")));
        }
        _ => {}
    }
    let sent_back: usize = (0..stages).map(|stage| run.send_backs(stage)).sum();
    parts.extend((sent_back > 0).then(|| count(sent_back, "send-back")));
    (!parts.is_empty()).then(|| parts.join(", "))
}

/// A few words under the agent that this step speaks for.
pub(super) fn caption(run: &Run, step: &Step) -> Option<(Tone, String)> {
    match run.circuits.get(step.name()).map(|circuit| circuit.state) {
        Some(CircuitState::Open) => return Some((Tone::Error, "breaker open".into())),
        Some(CircuitState::HalfOpen) => return Some((Tone::Warning, "on trial".into())),
        Some(CircuitState::Closed) | None => {}
    }
    let words = match (&step.progress.statement, step.spec.duty) {
        (Some(Statement::Review(review)), _) => {
            let tone = if review.blocks() { Tone::Error } else { Tone::Success };
            return Some((tone, count(review.findings.len(), "finding")));
        }
        (Some(Statement::Vote(vote)), _) => {
            vote.option.map_or("a tie".into(), |option| format!("for {}", option + 1))
        }
        (_, Duty::Argue(side) | Duty::Examine(side)) => format!("side {}", side + 1),
        (_, Duty::Reflect | Duty::Replan) => format!("for {}", run.worker(step).name()),
        _ => return None,
    };
    Some((Tone::Muted, words))
}

/// What a member of the current stage's blackboard reads and writes.
pub(super) fn files(run: &Run, agent: &str) -> Option<String> {
    let member =
        run.latest_pass()?.stage.pattern.members().iter().find(|member| member.agent == agent)?;
    let stems = |files: &[String]| {
        files.iter().map(|file| file.trim_end_matches(".md")).collect::<Vec<_>>().join("+")
    };
    Some(format!("{}>{}", stems(&member.reads), stems(&member.writes)))
}
