//! The decision that ends an iteration: what was proposed, what was done, and why.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{ConsensusMode, Iteration};
use crate::engine::{Choice, Engine, Event, StoredText};
use crate::protocol::ProposedAction;
use crate::text::headline;

/// How much of a failed check's error a blocker quotes.
const CHECK_ERROR_CHARS: usize = 200;

/// A decision on one iteration of a consensus loop, by the hub or by the operator.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    pub stage: usize,
    pub iteration: usize,
    pub mode: ConsensusMode,
    /// The consensus score. `None` unless the work passed the gate and every validator voted on it.
    pub consensus: Option<f64>,
    /// What the owner proposed, if the owner was asked and answered.
    pub proposed: Option<ProposedAction>,
    pub action: ProposedAction,
    pub cause: DecisionCause,
    /// What keeps the work from passing, if anything does.
    #[serde(rename = "lack")]
    pub blocker: Option<ConsensusBlocker>,
}

/// Why a decision came out as it did.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DecisionCause {
    /// The owner's proposal stands.
    Proposal,
    /// The decision follows from its [`ConsensusBlocker`].
    #[serde(rename = "lack")]
    Blocker,
    NoProposal,
    NoIterationsLeft,
    Stalled,
    /// The operator decided, possibly with guidance for the workers.
    Operator(Option<StoredText>),
    /// The operator asked to run the gate again, and to ask the validators that have no vote.
    Retry,
    SignOff,
    /// The operator accepts what the loop didn't.
    Override,
}

/// What keeps work from passing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ConsensusBlocker {
    /// The gate was skipped or cancelled.
    #[serde(rename = "gate")]
    GateMissing,
    #[serde(rename = "change")]
    NoChanges,
    #[serde(rename = "passing_check")]
    CheckFailed(String),
    /// These files changed after the gate.
    #[serde(rename = "same_tree")]
    TreeChanged(Vec<String>),
    /// These validators have no readable vote.
    #[serde(rename = "votes")]
    MissingVotes(Vec<String>),
    /// These validators voted `fail`.
    #[serde(rename = "passing_verdict")]
    Vetoed(Vec<String>),
    #[serde(rename = "consensus")]
    BelowThreshold { consensus: f64, threshold: f64 },
    /// The operator voted in the place of these validators.
    #[serde(rename = "own_vote")]
    OperatorVoted(Vec<String>),
    /// The work calls for this mode, and the team is too small for it.
    #[serde(rename = "seats")]
    TooFewValidators(String),
    /// No check is configured, and the mode needs one.
    #[serde(rename = "check")]
    NoCheck,
}

impl DecisionCause {
    /// The cause's name, without any guidance from the operator.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Proposal => "proposal",
            Self::Blocker => "lack",
            Self::NoProposal => "no_proposal",
            Self::NoIterationsLeft => "no_iterations_left",
            Self::Stalled => "stalled",
            Self::Operator(_) => "operator",
            Self::Retry => "retry",
            Self::SignOff => "sign_off",
            Self::Override => "override",
        }
    }

    pub fn is_operators(&self) -> bool {
        matches!(self, Self::Operator(_) | Self::Retry | Self::SignOff | Self::Override)
    }
}

impl ConsensusBlocker {
    /// Whether the workers could fix this in another iteration.
    pub fn is_fixable(&self) -> bool {
        matches!(
            self,
            Self::NoChanges | Self::CheckFailed(_) | Self::Vetoed(_) | Self::BelowThreshold { .. }
        )
    }
}

impl Decision {
    /// Whether the loop goes back to the gate, and not to the workers.
    pub fn rechecks(&self) -> bool {
        let is_stale = self.cause == DecisionCause::Blocker
            && matches!(self.blocker, Some(ConsensusBlocker::TreeChanged(_)));
        self.action == ProposedAction::Iterate && (is_stale || self.cause == DecisionCause::Retry)
    }

    /// The proposal that the hub didn't follow.
    pub fn overruled_proposal(&self) -> Option<ProposedAction> {
        self.proposed.filter(|proposed| *proposed != self.action && !self.cause.is_operators())
    }

    /// The reason for the decision, as a clause. It leaves out the owner's own words, which are in
    /// the proposal.
    pub fn reason(&self) -> String {
        let blocker = self.blocker.as_ref().map(ConsensusBlocker::to_string);
        let cause = match self.cause {
            DecisionCause::Proposal => Some("as the owner proposes"),
            DecisionCause::Blocker => None,
            DecisionCause::NoProposal => Some("the owner proposed nothing"),
            DecisionCause::NoIterationsLeft => Some("no iterations are left"),
            DecisionCause::Stalled => Some("the work has stopped improving"),
            DecisionCause::Operator(_) | DecisionCause::Retry => Some("on the operator's word"),
            DecisionCause::SignOff => Some("signed off by the operator"),
            DecisionCause::Override => Some("by the operator's override"),
        };
        cause.into_iter().chain(blocker.as_deref()).collect::<Vec<_>>().join("; ")
    }
}

/// One line, such as "iterate, not proceed: the consensus of 0.8 is below 0.9".
impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.rechecks() {
            f.write_str("check again")?;
        } else if let Some(proposed) = self.overruled_proposal() {
            write!(f, "{}, not {proposed}", self.action)?;
        } else {
            write!(f, "{}", self.action)?;
        }
        write!(f, ": {}", self.reason())
    }
}

impl fmt::Display for ConsensusBlocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::GateMissing => write!(f, "the gate didn't run to its end"),
            Self::NoChanges => write!(f, "no file was changed"),
            Self::CheckFailed(error) => {
                write!(f, "the check fails ({})", headline(error, CHECK_ERROR_CHARS))
            }
            Self::TreeChanged(files) => write!(f, "{} changed after the gate", files.join(", ")),
            Self::MissingVotes(validators) => {
                write!(f, "the round is inconclusive, with no vote from {}", validators.join(", "))
            }
            Self::Vetoed(validators) => {
                write!(f, "{} voted `fail`", validators.join(" and "))
            }
            Self::BelowThreshold { consensus, threshold } => {
                write!(f, "the consensus of {} is below {threshold}", RoundedScore(*consensus))
            }
            Self::OperatorVoted(validators) => {
                write!(f, "the operator voted for {}", validators.join(", "))
            }
            Self::TooFewValidators(mode) => {
                write!(f, "the work calls for {mode}, and the team has too few validators for it")
            }
            Self::NoCheck => write!(f, "no check is configured, so the work is untested"),
        }
    }
}

/// A score to three places at most. It is rounded down, so that a miss never reads as a pass.
pub struct RoundedScore(pub f64);

impl RoundedScore {
    pub fn value(&self) -> f64 {
        // The small addend keeps floating-point error from rounding an exact score down by 0.001.
        (self.0 * 1000.0 + 1e-6).floor() / 1000.0
    }
}

impl fmt::Display for RoundedScore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = format!("{:.3}", self.value());
        f.pad(digits.strip_suffix('0').unwrap_or(&digits))
    }
}

impl Iteration<'_> {
    pub(in crate::engine) fn decide(
        self,
        mode: &ConsensusMode,
        action: ProposedAction,
        cause: DecisionCause,
    ) -> Decision {
        let blocker = self.blocker(mode);
        let is_gated = !matches!(
            blocker,
            Some(
                ConsensusBlocker::GateMissing
                    | ConsensusBlocker::NoChanges
                    | ConsensusBlocker::CheckFailed(_)
            )
        );
        Decision {
            stage: self.stage_run.index,
            iteration: self.number,
            mode: mode.clone(),
            consensus: if is_gated { self.vote_set(mode).consensus() } else { None },
            proposed: self.proposal().map(|proposal| proposal.action),
            action,
            cause,
            blocker,
        }
    }
}

impl Engine {
    /// Records the operator's answer to a loop's escalation or sign-off.
    pub(in crate::engine) fn decide_by_hand(&mut self, choice: Choice, text: Option<String>) {
        let text = text.map(|text| self.store_text(text));
        let current = self.run.latest_stage_run().and_then(|stage_run| stage_run.iteration());
        let (Some(current), Some(mode)) = (current, self.run.mode()) else { return };
        let (action, cause) = match choice {
            // Steps that were added while the ask was open may have changed the work.
            Choice::Approve if current.blocker(mode).is_none() => {
                (ProposedAction::Proceed, DecisionCause::SignOff)
            }
            Choice::Approve | Choice::Retry => (ProposedAction::Iterate, DecisionCause::Retry),
            Choice::Override => (ProposedAction::Proceed, DecisionCause::Override),
            Choice::Abort => (ProposedAction::Abort, DecisionCause::Operator(text)),
            _ => (ProposedAction::Iterate, DecisionCause::Operator(text)),
        };
        self.emit(Event::Decided { decision: current.decide(mode, action, cause) });
    }
}
