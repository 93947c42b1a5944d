//! How a consensus loop came out, for the operator and for the stages after it.

use super::{
    CastVote, ConsensusBlocker, DecisionCause, GateDiff, Iteration, MAX_DIFF_BYTES, ModeChange,
    RoundedScore, VoteSet,
};
use crate::engine::{StageRun, Step, StepResult, StoredText};
use crate::markdown::Sections;
use crate::protocol::ProposedAction;
use crate::text::{count, escape_controls};

/// The most items that one list shows.
const MAX_LISTED_ITEMS: usize = 200;

/// The loop's report as Markdown. It is empty until the first decision.
pub fn report(stage_run: StageRun) -> String {
    let iterations = stage_run.iterations();
    let mut text = Sections::default();
    let decided =
        iterations.iter().rev().find_map(|iteration| Some((*iteration, iteration.decision()?)));
    let Some((last, decision)) = decided else { return text.0 };
    let mode = &decision.mode;
    let vote_set = last.vote_set(&decision.mode);

    let verdict = match decision.cause {
        DecisionCause::Override => "Accepted by the operator's override",
        DecisionCause::SignOff => "Passed, and signed off",
        // In the remaining cases the operator has neither overridden the votes nor signed off.
        _ if last.is_accepted() && last.check().is_none() => "Passed, untested",
        _ if last.is_accepted() => "Passed",
        _ if decision.blocker.is_none() && decision.action == ProposedAction::Proceed => {
            "Waiting for sign-off"
        }
        _ => "Not passed",
    };
    let consensus = decision.consensus.map(|consensus| {
        format!(", with a consensus of {} against {}", RoundedScore(consensus), mode.threshold)
    });
    let blocker =
        decision.blocker.as_ref().filter(|blocker| **blocker != ConsensusBlocker::NoCheck);
    let blocker = blocker.map(|blocker| format!(" Note that {blocker}."));
    text.plain(&format!(
        "**{verdict}** after {} in the mode {}{}.{} {}",
        count(last.number, "iteration"),
        mode.name,
        consensus.unwrap_or_default(),
        blocker.unwrap_or_default(),
        check(last),
    ));
    if let (Some(mean), Some(consensus)) = (vote_set.mean(), decision.consensus)
        && RoundedScore(mean).value() > RoundedScore(consensus).value()
    {
        text.plain(&format!(
            "Calibration holds it back from a plain mean of {}.",
            RoundedScore(mean)
        ));
    }
    if let Some((gate, result)) = stage_run.run.closing_gate()
        && stage_run.run.loops().next().is_some_and(|latest| latest.index == stage_run.index)
        && last.gate_diff().is_some_and(|judged| judged.tree != result.tree)
    {
        let fails = if gate.is_completed() { "" } else { " The check fails on them." };
        text.plain(&format!(
            "**Files have changed since, and no validator has seen them.**{fails}"
        ));
    }
    for (proposal, is_unattended) in stage_run.run.declined_proposals() {
        let who =
            if is_unattended { "Nobody was there to ask, so the run" } else { "The operator" };
        text.plain(&format!("{who} kept the mode {}, although {proposal}.", proposal.from));
    }
    if last.gate_diff().is_some_and(is_cut) {
        text.plain("The diff was too long for the validators' prompts, and was cut.");
    }

    let mut section = |heading: &str, body: String| text.under(&format!("**{heading}**"), &body);
    let votes = vote_set.votes().map(|(name, cast)| {
        format!("{name}{}: {}", if vote_set.dissents(cast) { " dissents" } else { "" }, vote(cast))
    });
    section("Votes", list(votes));
    section("Open issues", list(issues(&vote_set)));
    section("Backlog", list(last.proposal().into_iter().flat_map(|proposal| &proposal.backlog)));
    section("Tests and check files that changed", list(last.touched_checks()));
    section("Changed by a validator or the owner", list(last.files_changed_by_judges()));
    section("Decisions", list(iterations.iter().flat_map(|iteration| decisions(*iteration))));
    section("Modes", list(stage_run.run.consensus.mode_changes.iter().map(mode_change_line)));
    text.0
}

fn decisions(iteration: Iteration) -> Vec<String> {
    let owner_reason =
        iteration.proposal().map(|proposal| &proposal.reason).filter(|reason| !reason.is_empty());
    let lines = iteration.decisions().map(|decision| match owner_reason {
        Some(owner_reason) if decision.proposed.is_some() && !decision.cause.is_operators() => {
            format!("Iteration {}: {decision}. The owner says: {owner_reason}", decision.iteration)
        }
        _ => format!("Iteration {}: {decision}", decision.iteration),
    });
    lines.collect()
}

fn mode_change_line(ModeChange { mode, why }: &ModeChange) -> String {
    format!("{}, {why}", mode.name)
}

pub(crate) fn check(iteration: Iteration) -> String {
    match (iteration.check(), iteration.gate().and_then(Step::result)) {
        (None, _) => "No check is configured, so the work is untested.".to_owned(),
        (Some(check), Some(StepResult::Completed)) => format!("`{check}` passes."),
        (Some(check), Some(StepResult::Failed { .. })) => format!("`{check}` fails."),
        (Some(check), _) => format!("`{check}` didn't run."),
    }
}

pub(crate) fn vote(cast: &CastVote) -> String {
    let verdict = if cast.score.failed { "fail" } else { "pass" };
    let mut text = format!("{verdict}, {}", RoundedScore(cast.score.value));
    if cast.counted < cast.score.value {
        text += &format!(", counted as {} since it closed no issue", RoundedScore(cast.counted));
    }
    if cast.weight != 1.0 {
        text += &format!(", with the weight {:.2}", cast.weight);
    }
    text
}

pub(crate) fn issues(vote_set: &VoteSet) -> Vec<String> {
    let each = vote_set.votes().flat_map(|(name, cast)| {
        cast.score.issues.iter().map(move |issue| format!("{name}: {issue}"))
    });
    each.collect()
}

pub(crate) fn is_cut(gate_diff: &GateDiff) -> bool {
    matches!(gate_diff.diff, StoredText::Long { bytes, .. } if bytes > MAX_DIFF_BYTES)
}

/// Formats a Markdown list with one line for each item, even if an item holds line breaks.
pub(crate) fn list(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut items = items.into_iter();
    let line = |item: &str| format!("- {}", escape_controls(item).replace('\n', " "));
    let mut lines: Vec<_> =
        items.by_ref().take(MAX_LISTED_ITEMS).map(|item| line(item.as_ref())).collect();
    if let more @ 1.. = items.count() {
        lines.push(format!("- … and {more} more"));
    }
    lines.join("\n")
}
