//! The votes on one piece of work, and the consensus that the hub makes of them.

use std::ops::RangeInclusive;

use super::{ConsensusBlocker, ConsensusLoop, ConsensusMode, GateDiff, Iteration, Role};
use crate::engine::{Round, StageRun, StepId, StoredText};
use crate::protocol::{Score, StructuredOutput, Weights};

/// The range to which a validator's weight is clamped.
pub const WEIGHTS: RangeInclusive<f64> = 0.5..=2.0;
/// The tolerance for floating-point error, so that four scores of 0.9 meet a threshold of 0.9.
const ROUNDING: f64 = 1e-9;

/// The votes that count for one version of the work.
pub struct VoteSet<'a> {
    /// The name and the vote, if any, of each validator that the mode uses.
    pub slots: Vec<(&'a str, Option<CastVote<'a>>)>,
    /// The `fail` votes of validators that are no longer used since a change to a less strict mode.
    /// These votes still block the work.
    pub vetoes: Vec<(&'a str, CastVote<'a>)>,
    pub threshold: f64,
}

/// A vote, and the work that it is tied to.
#[derive(Clone)]
pub struct CastVote<'a> {
    pub job: StepId,
    pub score: &'a Score,
    /// The score that counts. It can't exceed the validator's previous one if the vote repeats all
    /// of that vote's issues.
    pub counted: f64,
    pub weight: f64,
    pub gate_diff: &'a GateDiff,
    work: VotedWork<'a>,
    by_hand: bool,
}

/// Identifies the work that a vote is about. A validator needn't vote again on equal work.
#[derive(Clone, PartialEq)]
pub(in crate::engine) struct VotedWork<'a> {
    tree: &'a str,
    replies: Vec<&'a StoredText>,
}

impl<'a> Iteration<'a> {
    pub(in crate::engine) fn work(self) -> Option<VotedWork<'a>> {
        Some(self.work_in(self.gate_diff()?))
    }

    fn work_in(self, gate_diff: &'a GateDiff) -> VotedWork<'a> {
        let workers = if self.expects_changes() { &[] } else { self.workers() };
        let replies =
            workers.iter().filter_map(|job| self.stage_run.run.job_output(*job)).collect();
        VotedWork { tree: &gate_diff.tree, replies }
    }

    /// The votes on this iteration's work. A vote on equal work counts, in whichever iteration it
    /// was cast.
    pub fn vote_set(self, mode: &ConsensusMode) -> VoteSet<'a> {
        let work = self.work();
        let name_and_vote = |slot: usize| {
            let mut votes = self.stage_run.votes_of(slot).into_iter();
            let vote = votes.rfind(|vote| Some(&vote.work) == work.as_ref());
            (self.config.validators.get(slot).map_or("nobody", |active| active.name()), vote)
        };
        let inactive = (mode.validators..self.config.validators.len()).map(name_and_vote);
        let vetoes = inactive.filter_map(|(name, vote)| Some((name, vote?)));
        let vetoes = vetoes.filter(|(_, vote)| vote.score.failed).collect();
        VoteSet {
            slots: (0..mode.validators).map(name_and_vote).collect(),
            vetoes,
            threshold: mode.threshold,
        }
    }

    /// Whether the validator in this slot has been asked to vote since the latest gate.
    pub(in crate::engine) fn has_asked(self, slot: usize) -> bool {
        let mut jobs = self.since_gate().iter().flat_map(|round| &round.jobs);
        jobs.any(|job| self.stage_run.run[*job].spec.role == Role::Score(slot).into())
    }
}

impl<'a> StageRun<'a> {
    /// Every readable vote in this stage by the validator in this slot, the oldest first.
    pub fn votes_of(self, slot: usize) -> Vec<CastVote<'a>> {
        let run = self.run;
        let weight = self.weight(slot);
        let mut votes: Vec<CastVote> = Vec::new();
        for iteration in self.all_iterations() {
            let mut latest_diff = None;
            for &job in iteration.rounds.iter().flat_map(|round: &Round| &round.jobs) {
                latest_diff = run[job].history.gate_diff.as_ref().or(latest_diff);
                if run[job].spec.role == Role::Score(slot).into()
                    && let (Some(StructuredOutput::Score(score)), Some(gate_diff)) =
                        (run.structured_output(job), latest_diff)
                {
                    let last = votes.last().filter(|last| closes_nothing(last.score, score));
                    let counted = last.map_or(score.value, |last| last.counted.min(score.value));
                    let work = iteration.work_in(gate_diff);
                    let by_hand = run.last_of(job).history.by_hand;
                    votes.push(CastVote { job, score, counted, weight, gate_diff, work, by_hand });
                }
            }
        }
        votes
    }

    /// The weight of the validator in this slot: from the configured command, or else from
    /// calibration.
    fn weight(self, slot: usize) -> f64 {
        let from_command = self.jobs().find_map(|job| match self.run.structured_output(job)? {
            StructuredOutput::Weights(weights) => Some(weights),
            _ => None,
        });
        let weights: Option<&Weights> =
            from_command.or(self.run.consensus.settings.as_ref().map(|settings| &settings.weights));
        let validator =
            ConsensusLoop::of(self.stage).and_then(|config| config.validators.get(slot));
        let weight = match (weights, validator) {
            (Some(weights), Some(validator)) => weights.get(validator.name()),
            _ => None,
        };
        weight.map_or(1.0, |weight| weight.clamp(*WEIGHTS.start(), *WEIGHTS.end()))
    }
}

/// Whether there were issues, and the later vote repeats every one of them.
fn closes_nothing(earlier: &Score, later: &Score) -> bool {
    let plain = |issue: &String| issue.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    let open: Vec<_> = later.issues.iter().map(plain).collect();
    !earlier.issues.is_empty() && earlier.issues.iter().all(|issue| open.contains(&plain(issue)))
}

impl<'a> VoteSet<'a> {
    pub fn votes(&self) -> impl Iterator<Item = (&'a str, &CastVote<'a>)> {
        let active = self.slots.iter().filter_map(|(name, vote)| Some((*name, vote.as_ref()?)));
        active.chain(self.vetoes.iter().map(|(name, vote)| (*name, vote)))
    }

    /// The unweighted mean of the scores. `None` unless every validator has voted.
    pub fn mean(&self) -> Option<f64> {
        self.average(|vote| (vote.score.value, 1.0))
    }

    /// The weighted mean, but never more than the plain one: calibration can only hold work back.
    pub fn consensus(&self) -> Option<f64> {
        Some(self.average(|vote| (vote.counted, vote.weight))?.min(self.mean()?))
    }

    fn average(&self, weighted: impl Fn(&CastVote) -> (f64, f64)) -> Option<f64> {
        let mut sum = 0.0;
        let mut total = 0.0;
        for (_, vote) in &self.slots {
            let (value, weight) = weighted(vote.as_ref()?);
            sum += value * weight;
            total += weight;
        }
        (total > 0.0).then(|| sum / total)
    }

    /// Whether a vote stands against the work.
    pub fn dissents(&self, vote: &CastVote) -> bool {
        vote.score.failed || self.misses(vote.score.value)
    }

    /// Whether the score is below the threshold.
    pub fn misses(&self, score: f64) -> bool {
        score + ROUNDING < self.threshold
    }

    pub(super) fn blocker(&self) -> Option<ConsensusBlocker> {
        let names = |wanted: fn(&CastVote) -> bool| {
            let votes = self.votes().filter(|(_, vote)| wanted(vote));
            let names: Vec<_> = votes.map(|(name, _)| name.to_owned()).collect();
            (!names.is_empty()).then_some(names)
        };
        // No further vote can outweigh a `fail`, so none counts as missing then.
        if let Some(failed) = names(|vote| vote.score.failed) {
            return Some(ConsensusBlocker::Vetoed(failed));
        }
        let Some(consensus) = self.consensus() else {
            let empty = self.slots.iter().filter(|(_, vote)| vote.is_none());
            return Some(ConsensusBlocker::MissingVotes(
                empty.map(|(name, _)| (*name).to_owned()).collect(),
            ));
        };
        let by_hand = names(|vote| vote.by_hand);
        let missed = ConsensusBlocker::BelowThreshold { consensus, threshold: self.threshold };
        self.misses(consensus).then_some(missed).or(by_hand.map(ConsensusBlocker::OperatorVoted))
    }
}
