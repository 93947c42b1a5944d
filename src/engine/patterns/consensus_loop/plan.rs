//! Plans the next round of a consensus loop.
//!
//! The loop reaches [`NextAction::Done`] in only two ways: by a `proceed` decision with no blocker,
//! or by the operator's override.

use super::{
    ConsensusBlocker, ConsensusLoop, ConsensusMode, ConsensusSettings, Decision, DecisionCause,
    Iteration, ModeSelection, Role, Validator,
};
use crate::engine::patterns::{JobAction, NextAction, PlannedJob};
use crate::engine::{AskKind, StageRun, StepId, StepRole};
use crate::protocol::{Proposal, ProposedAction};
use crate::text::headline;

/// How much of the owner's reason for a proposal is quoted.
const REASON_CHARS: usize = 300;

/// A loop has stalled if this many consecutive iterations improve the score by less than
/// `MIN_GAIN`.
const STALL_ITERATIONS: usize = 2;
const MIN_GAIN: f64 = 0.01;

pub(super) fn next(stage_run: StageRun, config: &ConsensusLoop) -> NextAction {
    let Some(settings) = &stage_run.run.consensus.settings else { return NextAction::Fail };
    let work = || NextAction::assign_all(&config.workers, StepRole::Work);
    if let Some(mode_change) = settings.due_mode_change(stage_run) {
        return NextAction::ChangeMode(mode_change);
    }
    if let Some(proposal) = settings.due_mode_proposal(stage_run) {
        return NextAction::Ask(AskKind::StricterMode(proposal));
    }
    let (Some(current), Some(mode)) = (stage_run.iteration(), stage_run.run.mode()) else {
        return match opening_jobs(stage_run, config, settings) {
            jobs if jobs.is_empty() || !stage_run.rounds.is_empty() => work(),
            jobs => NextAction::Assign(jobs),
        };
    };
    let gate = || NextAction::Assign(vec![PlannedJob::new(JobAction::Gate, StepRole::Gate)]);
    match current.decision().filter(|decision| still_applies(decision, mode)) {
        Some(_) if current.is_accepted() => NextAction::Done,
        Some(decision) if decision.rechecks() => gate(),
        Some(decision) => match decision.action {
            ProposedAction::Iterate => work(),
            ProposedAction::Proceed => NextAction::Ask(AskKind::SignOff),
            ProposedAction::Escalate | ProposedAction::Abort => {
                NextAction::Ask(AskKind::ConsensusEscalation {
                    reason: match current.proposal() {
                        Some(Proposal { action, reason, .. })
                            if decision.cause == DecisionCause::Proposal =>
                        {
                            format!("the owner would {action}: {}", headline(reason, REASON_CHARS))
                        }
                        _ => decision.reason(),
                    },
                    inconclusive: matches!(
                        decision.blocker,
                        Some(ConsensusBlocker::MissingVotes(_) | ConsensusBlocker::GateMissing)
                    ),
                })
            }
        },
        None if current.gate().is_some() => judge(current, mode),
        None if stage_run.last_round_succeeded() => gate(),
        None => NextAction::Fail,
    }
}

/// The validators that wait to start, or to try again, although the work is already vetoed.
pub(super) fn unneeded_votes(stage_run: StageRun) -> Vec<(StepId, String)> {
    let run = stage_run.run;
    // A first attempt that the operator has started or rewound by hand is wanted.
    let is_waiting = |job: &StepId| {
        let step = &run[*job];
        matches!(Role::of(step), Some(Role::Score(_)))
            && step.is_pending()
            && (!step.released || !step.history.failures.is_empty())
    };
    let waiting: Vec<_> = stage_run.last_round_jobs().into_iter().filter(is_waiting).collect();
    if waiting.is_empty() {
        return Vec::new();
    }
    let votes = stage_run.iteration().zip(run.mode()).map(|(current, mode)| current.vote_set(mode));
    let Some(veto @ ConsensusBlocker::Vetoed(_)) = votes.and_then(|votes| votes.blocker()) else {
        return Vec::new();
    };
    waiting.into_iter().map(|job| (job, format!("its vote isn't needed, because {veto}"))).collect()
}

/// The steps that must come before any work.
fn opening_jobs(
    stage_run: StageRun,
    config: &ConsensusLoop,
    settings: &ConsensusSettings,
) -> Vec<PlannedJob> {
    let command = |name: &str, run: &String, role: Role| {
        PlannedJob::new(JobAction::Script { name: name.to_owned(), run: run.clone() }, role)
    };
    let rate = match &settings.selection {
        // A run that already has a mode needs no rating.
        _ if stage_run.run.mode().is_some() => None,
        ModeSelection::Step(Some(run)) => Some(command("rater", run, Role::Rate)),
        ModeSelection::Step(None) | ModeSelection::Named(_) | ModeSelection::Rated(_) => {
            Some(PlannedJob::agent(&config.rater, Role::Rate))
        }
    };
    let weigh = settings.weigher.as_ref().map(|run| command("weigher", run, Role::Weigh));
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
fn judge(current: Iteration, mode: &ConsensusMode) -> NextAction {
    let blocker = current.blocker(mode);
    match &blocker {
        Some(
            ConsensusBlocker::GateMissing
            | ConsensusBlocker::NoChanges
            | ConsensusBlocker::CheckFailed(_)
            | ConsensusBlocker::TreeChanged(_),
        ) => {}
        Some(ConsensusBlocker::MissingVotes(_)) => {
            let slots = current.vote_set(mode).slots.into_iter().zip(&current.config.validators);
            let mut jobs = Vec::new();
            for (slot, ((_, cast), validator)) in slots.enumerate() {
                if cast.is_none() && !current.has_asked(slot) {
                    jobs.push(vote_job(validator, slot));
                }
            }
            if !jobs.is_empty() {
                return NextAction::Assign(jobs);
            }
        }
        Some(
            ConsensusBlocker::Vetoed(_)
            | ConsensusBlocker::BelowThreshold { .. }
            | ConsensusBlocker::OperatorVoted(_)
            | ConsensusBlocker::TooFewValidators(_)
            | ConsensusBlocker::NoCheck,
        )
        | None => {
            if current.owner().is_none() {
                return NextAction::assign_all([&current.config.owner], Role::Decide);
            }
        }
    }
    let (action, cause) = choose_action(current, mode, blocker);
    NextAction::Decide(current.decide(mode, action, cause))
}

fn vote_job(validator: &Validator, slot: usize) -> PlannedJob {
    let role = Role::Score(slot);
    match validator.clone() {
        Validator::Agent(agent) => PlannedJob::agent(&agent, role),
        Validator::Command { name, run } => PlannedJob::new(JobAction::Script { name, run }, role),
    }
}

/// Chooses the action. It is the owner's proposal, unless a blocker or a limit rules that out.
fn choose_action(
    current: Iteration,
    mode: &ConsensusMode,
    blocker: Option<ConsensusBlocker>,
) -> (ProposedAction, DecisionCause) {
    let iterate = |cause| {
        if current.number >= mode.iterations {
            (ProposedAction::Escalate, DecisionCause::NoIterationsLeft)
        } else if has_stalled(current, mode) {
            (ProposedAction::Escalate, DecisionCause::Stalled)
        } else {
            (ProposedAction::Iterate, cause)
        }
    };
    match (current.proposal().map(|proposal| proposal.action), blocker) {
        (Some(action @ (ProposedAction::Escalate | ProposedAction::Abort)), _) => {
            (action, DecisionCause::Proposal)
        }
        // Once only: something that keeps writing would otherwise keep the gate running.
        (_, Some(ConsensusBlocker::TreeChanged(_)))
            if !current.decisions().any(Decision::rechecks) =>
        {
            (ProposedAction::Iterate, DecisionCause::Blocker)
        }
        (None, _) if current.owner().is_some() => {
            (ProposedAction::Escalate, DecisionCause::NoProposal)
        }
        (Some(ProposedAction::Iterate), _) => iterate(DecisionCause::Proposal),
        (Some(ProposedAction::Proceed), None) => (ProposedAction::Proceed, DecisionCause::Proposal),
        (_, Some(blocker)) if blocker.is_fixable() => iterate(DecisionCause::Blocker),
        _ => (ProposedAction::Escalate, DecisionCause::Blocker),
    }
}

/// Whether the work has stopped improving. It considers only the iterations since the last change
/// of mode or decision by the operator.
fn has_stalled(current: Iteration, mode: &ConsensusMode) -> bool {
    let is_comparable = |earlier: &Iteration| {
        earlier
            .decision()
            .is_some_and(|decision| decision.mode == *mode && !decision.cause.is_operators())
    };
    let earlier =
        current.stage_run.iterations().into_iter().rev().skip(1).take_while(is_comparable);
    let earlier: Vec<_> = earlier.collect();
    let unchanged = earlier.iter().take_while(|earlier| earlier.work() == current.work()).count();

    let Some(latest) = current.vote_set(mode).consensus() else {
        return unchanged >= STALL_ITERATIONS;
    };
    let scores = earlier.iter().filter_map(|earlier| earlier.decision()?.consensus);
    let scores: Vec<_> = std::iter::once(latest).chain(scores).collect();
    let best = |scores: &[f64]| scores.iter().copied().reduce(f64::max);
    let Some((recent, before)) = scores.split_at_checked(STALL_ITERATIONS) else { return false };
    let (Some(recent), Some(before)) = (best(recent), best(before)) else { return false };
    // The small margin keeps a rounding error from turning a gain of exactly `MIN_GAIN` into a
    // stall.
    recent - before < MIN_GAIN - 1e-9
}
