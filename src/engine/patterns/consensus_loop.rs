//! Workers, a gate, validators and an owner, again and again until the evidence says done.
//!
//! The only ways to `Move::Done` are a `proceed` for which nothing lacks, and the operator's override.

use super::{Duty, Job, Move, Pass};
use crate::engine::{
    Cause, Choosing, Decision, Iteration, Lack, Matter, Mode, Panel, Terms, Validator,
};
use crate::protocol::{Action, Proposal};
use crate::text::headline;

/// So many iterations in a row that gain less than this have stopped improving.
const PATIENCE: usize = 2;
const GAIN: f64 = 0.01;

pub fn next(pass: Pass, panel: &Panel) -> Move {
    let Some(terms) = &pass.run.terms else { return Move::GiveUp };
    let work = || Move::all(&panel.workers, Duty::Work);
    if let Some(shift) = terms.shift(pass) {
        return Move::Shift(shift);
    }
    let (Some(now), Some(mode)) = (pass.iteration(), pass.run.mode()) else {
        return match opening(pass, panel, terms) {
            jobs if jobs.is_empty() || !pass.rounds.is_empty() => work(),
            jobs => Move::Assign(jobs),
        };
    };
    let gate = || Move::Assign(vec![Job::Gate]);
    match now.decision().filter(|decision| stands(decision, mode)) {
        Some(_) if now.is_accepted() => Move::Done,
        Some(decision) if decision.rechecks() => gate(),
        Some(decision) => match decision.action {
            Action::Iterate => work(),
            Action::Proceed => Move::Ask(Matter::SignOff),
            Action::Escalate | Action::Abort => Move::Ask(Matter::Undecided {
                reason: match now.proposal().filter(|_| decision.cause == Cause::Proposal) {
                    Some(Proposal { action, reason, .. }) => {
                        format!("the owner would {action}: {}", headline(reason, 300))
                    }
                    None => decision.reason(),
                },
                inconclusive: matches!(decision.lack, Some(Lack::Votes(_) | Lack::Gate)),
            }),
        },
        None if now.gate().is_some() => judge(now, mode),
        None if pass.last_round_passed() => gate(),
        None => Move::GiveUp,
    }
}

/// The steps that must come before any work.
fn opening(pass: Pass, panel: &Panel, terms: &Terms) -> Vec<Job> {
    let command = |name: &str, run: &String, duty| Job::Stand {
        name: name.to_owned(),
        run: run.clone(),
        duty,
    };
    let rate = match &terms.choosing {
        _ if pass.run.mode().is_some() => None,
        Choosing::Step(Some(run)) => Some(command("rater", run, Duty::Rate)),
        _ => Some(Job::of(&panel.rater, Duty::Rate)),
    };
    let weigh = terms.weigher.as_ref().map(|run| command("weigher", run, Duty::Weigh));
    rate.into_iter().chain(weigh).collect()
}

/// The hub decides anew in another mode, and when a run that the operator aborted is resumed.
fn stands(decision: &Decision, mode: &Mode) -> bool {
    match decision.cause.is_operators() {
        true => decision.action != Action::Abort,
        false => decision.mode == *mode,
    }
}

/// After the gate: has whoever is still to be heard heard, and then decides.
fn judge(now: Iteration, mode: &Mode) -> Move {
    let lack = now.lack(mode);
    match &lack {
        Some(Lack::Gate | Lack::Change | Lack::PassingCheck(_) | Lack::SameTree(_)) => {}
        Some(Lack::Votes(_)) => {
            let seats = now.poll(mode).seats.into_iter().zip(&now.panel.validators).zip(0..);
            let unasked =
                seats.filter(|(((_, voice), _), seat)| voice.is_none() && !now.has_asked(*seat));
            let jobs: Vec<_> =
                unasked.map(|((_, validator), seat)| vote(validator, seat)).collect();
            if !jobs.is_empty() {
                return Move::Assign(jobs);
            }
        }
        _ if now.owner().is_none() => return Move::all([&now.panel.owner], Duty::Decide),
        _ => {}
    }
    let (action, cause) = correct(now, mode, lack);
    Move::Decide(now.decide(mode, action, cause))
}

fn vote(validator: &Validator, seat: usize) -> Job {
    let duty = Duty::Score(seat);
    match validator.clone() {
        Validator::Agent(agent) => Job::of(&agent, duty),
        Validator::Command { name, run } => Job::Stand { name, run, duty },
    }
}

/// The owner's proposal, as far as the numbers allow it.
fn correct(now: Iteration, mode: &Mode, lack: Option<Lack>) -> (Action, Cause) {
    let iterate = |cause| match () {
        () if now.number >= mode.iterations => (Action::Escalate, Cause::NoIterationsLeft),
        () if has_stalled(now, mode) => (Action::Escalate, Cause::Stalled),
        () => (Action::Iterate, cause),
    };
    match (now.proposal().map(|proposal| proposal.action), lack) {
        (Some(action @ (Action::Escalate | Action::Abort)), _) => (action, Cause::Proposal),
        // Once only: something that keeps writing would otherwise keep the gate running.
        (_, Some(Lack::SameTree(_))) if !now.decisions().any(Decision::rechecks) => {
            (Action::Iterate, Cause::Lack)
        }
        (None, _) if now.owner().is_some() => (Action::Escalate, Cause::NoProposal),
        (Some(Action::Iterate), _) => iterate(Cause::Proposal),
        (Some(Action::Proceed), None) => (Action::Proceed, Cause::Proposal),
        (_, Some(lack)) if lack.is_mendable() => iterate(Cause::Lack),
        _ => (Action::Escalate, Cause::Lack),
    }
}

/// Looks back as far as the last change of mode, or the operator's last word.
fn has_stalled(now: Iteration, mode: &Mode) -> bool {
    let is_comparable = |earlier: &Iteration| {
        earlier.decision().is_some_and(|it| it.mode == *mode && !it.cause.is_operators())
    };
    let earlier = now.pass.iterations().into_iter().rev().skip(1).take_while(is_comparable);
    let earlier: Vec<_> = earlier.collect();
    let unchanged = earlier.iter().take_while(|earlier| earlier.work() == now.work()).count();

    let Some(latest) = now.poll(mode).consensus() else { return unchanged >= PATIENCE };
    let scores = earlier.iter().filter_map(|earlier| earlier.decision()?.consensus);
    let scores: Vec<_> = std::iter::once(latest).chain(scores).collect();
    let best = |scores: &[f64]| scores.iter().copied().reduce(f64::max);
    scores.split_at_checked(PATIENCE).is_some_and(|(recent, before)| {
        best(recent).zip(best(before)).is_some_and(|(recent, before)| recent - before < GAIN - 1e-9)
    })
}
