//! Plans the next round of a consensus loop.
//!
//! The loop reaches [`NextAction::Done`] in only two ways: by a `proceed` decision with no blocker,
//! or by the operator's override.

use super::{
    ConsensusBlocker, ConsensusLoop, ConsensusMode, ConsensusSettings, Decision, DecisionCause,
    Iteration, ModeSelection, Role, Validator,
};
use crate::engine::patterns::{JobAction, NextAction, PlannedJob};
use crate::engine::{AskKind, StageRun, StepRole};
use crate::protocol::{Proposal, ProposedAction};
use crate::text::headline;

/// A loop has stalled if this many consecutive iterations improve the score by less than
/// `MIN_GAIN`.
const STALL_ITERATIONS: usize = 2;
const MIN_GAIN: f64 = 0.01;

pub(super) fn next(pass: StageRun, panel: &ConsensusLoop) -> NextAction {
    let Some(terms) = &pass.run.terms else { return NextAction::Fail };
    let work = || NextAction::assign_all(&panel.workers, StepRole::Work);
    if let Some(shift) = terms.due_mode_change(pass) {
        return NextAction::ChangeMode(shift);
    }
    let (Some(now), Some(mode)) = (pass.iteration(), pass.run.mode()) else {
        return match opening_jobs(pass, panel, terms) {
            jobs if jobs.is_empty() || !pass.rounds.is_empty() => work(),
            jobs => NextAction::Assign(jobs),
        };
    };
    let gate = || NextAction::Assign(vec![PlannedJob::new(JobAction::Gate, StepRole::Gate)]);
    match now.decision().filter(|decision| still_applies(decision, mode)) {
        Some(_) if now.is_accepted() => NextAction::Done,
        Some(decision) if decision.rechecks() => gate(),
        Some(decision) => match decision.action {
            ProposedAction::Iterate => work(),
            ProposedAction::Proceed => NextAction::Ask(AskKind::SignOff),
            ProposedAction::Escalate | ProposedAction::Abort => {
                NextAction::Ask(AskKind::ConsensusEscalation {
                    reason: match now
                        .proposal()
                        .filter(|_| decision.cause == DecisionCause::Proposal)
                    {
                        Some(Proposal { action, reason, .. }) => {
                            format!("the owner would {action}: {}", headline(reason, 300))
                        }
                        None => decision.reason(),
                    },
                    inconclusive: matches!(
                        decision.lack,
                        Some(ConsensusBlocker::MissingVotes(_) | ConsensusBlocker::GateMissing)
                    ),
                })
            }
        },
        None if now.gate().is_some() => judge(now, mode),
        None if pass.last_round_succeeded() => gate(),
        None => NextAction::Fail,
    }
}

/// The steps that must come before any work.
fn opening_jobs(
    pass: StageRun,
    panel: &ConsensusLoop,
    terms: &ConsensusSettings,
) -> Vec<PlannedJob> {
    let command = |name: &str, run: &String, duty: Role| {
        PlannedJob::new(JobAction::Script { name: name.to_owned(), run: run.clone() }, duty)
    };
    let rate = match &terms.choosing {
        _ if pass.run.mode().is_some() => None,
        ModeSelection::Step(Some(run)) => Some(command("rater", run, Role::Rate)),
        ModeSelection::Step(None) | ModeSelection::Named(_) | ModeSelection::Rated(_) => {
            Some(PlannedJob::agent(&panel.rater, Role::Rate))
        }
    };
    let weigh = terms.weigher.as_ref().map(|run| command("weigher", run, Role::Weigh));
    rate.into_iter().chain(weigh).collect()
}

/// Whether an earlier decision still applies. The hub decides again after a change of mode, and
/// when a run that the operator aborted is resumed.
fn still_applies(decision: &Decision, mode: &ConsensusMode) -> bool {
    if decision.cause.is_operators() {
        decision.action != ProposedAction::Abort
    } else {
        decision.mode == *mode
    }
}

/// Plans what follows the gate: asks the validators and the owner that haven't been asked yet, and
/// then decides.
fn judge(now: Iteration, mode: &ConsensusMode) -> NextAction {
    let lack = now.blocker(mode);
    match &lack {
        Some(
            ConsensusBlocker::GateMissing
            | ConsensusBlocker::NoChanges
            | ConsensusBlocker::CheckFailed(_)
            | ConsensusBlocker::TreeChanged(_),
        ) => {}
        Some(ConsensusBlocker::MissingVotes(_)) => {
            let slots = now.poll(mode).seats.into_iter().zip(&now.config.validators);
            let mut jobs = Vec::new();
            for (slot, ((_, cast), validator)) in slots.enumerate() {
                if cast.is_none() && !now.has_asked(slot) {
                    jobs.push(vote_job(validator, slot));
                }
            }
            if !jobs.is_empty() {
                return NextAction::Assign(jobs);
            }
        }
        _ if now.owner().is_none() => {
            return NextAction::assign_all([&now.config.owner], Role::Decide);
        }
        _ => {}
    }
    let (action, cause) = choose_action(now, mode, lack);
    NextAction::Decide(now.decide(mode, action, cause))
}

fn vote_job(validator: &Validator, seat: usize) -> PlannedJob {
    let duty = Role::Score(seat);
    match validator.clone() {
        Validator::Agent(agent) => PlannedJob::agent(&agent, duty),
        Validator::Command { name, run } => PlannedJob::new(JobAction::Script { name, run }, duty),
    }
}

/// Chooses the action. It is the owner's proposal, unless a blocker or a limit rules that out.
fn choose_action(
    now: Iteration,
    mode: &ConsensusMode,
    lack: Option<ConsensusBlocker>,
) -> (ProposedAction, DecisionCause) {
    let iterate = |cause| {
        if now.number >= mode.iterations {
            (ProposedAction::Escalate, DecisionCause::NoIterationsLeft)
        } else if has_stalled(now, mode) {
            (ProposedAction::Escalate, DecisionCause::Stalled)
        } else {
            (ProposedAction::Iterate, cause)
        }
    };
    match (now.proposal().map(|proposal| proposal.action), lack) {
        (Some(action @ (ProposedAction::Escalate | ProposedAction::Abort)), _) => {
            (action, DecisionCause::Proposal)
        }
        // Once only: something that keeps writing would otherwise keep the gate running.
        (_, Some(ConsensusBlocker::TreeChanged(_))) if !now.decisions().any(Decision::rechecks) => {
            (ProposedAction::Iterate, DecisionCause::Blocker)
        }
        (None, _) if now.owner().is_some() => (ProposedAction::Escalate, DecisionCause::NoProposal),
        (Some(ProposedAction::Iterate), _) => iterate(DecisionCause::Proposal),
        (Some(ProposedAction::Proceed), None) => (ProposedAction::Proceed, DecisionCause::Proposal),
        (_, Some(lack)) if lack.is_fixable() => iterate(DecisionCause::Blocker),
        _ => (ProposedAction::Escalate, DecisionCause::Blocker),
    }
}

/// Whether the work has stopped improving. It considers only the iterations since the last change
/// of mode or decision by the operator.
fn has_stalled(now: Iteration, mode: &ConsensusMode) -> bool {
    let is_comparable = |earlier: &Iteration| {
        earlier
            .decision()
            .is_some_and(|decision| decision.mode == *mode && !decision.cause.is_operators())
    };
    let earlier = now.stage_run.iterations().into_iter().rev().skip(1).take_while(is_comparable);
    let earlier: Vec<_> = earlier.collect();
    let unchanged = earlier.iter().take_while(|earlier| earlier.work() == now.work()).count();

    let Some(latest) = now.poll(mode).consensus() else { return unchanged >= STALL_ITERATIONS };
    let scores = earlier.iter().filter_map(|earlier| earlier.decision()?.consensus);
    let scores: Vec<_> = std::iter::once(latest).chain(scores).collect();
    let best = |scores: &[f64]| scores.iter().copied().reduce(f64::max);
    scores.split_at_checked(STALL_ITERATIONS).is_some_and(|(recent, before)| {
        best(recent)
            .zip(best(before))
            .is_some_and(|(recent, before)| recent - before < MIN_GAIN - 1e-9)
    })
}
