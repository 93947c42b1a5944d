//! What became of an iteration: what was proposed, what was done, and why.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Iteration;
use crate::engine::{Choice, Engine, Event, Mode, Text};
use crate::protocol::Action;
use crate::text::headline;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    pub stage: usize,
    pub iteration: usize,
    pub mode: Mode,
    /// `None` unless every seat voted on the work.
    pub consensus: Option<f64>,
    /// What the owner proposed, if it came to that.
    pub proposed: Option<Action>,
    pub action: Action,
    pub cause: Cause,
    pub lack: Option<Lack>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The owner's proposal stands.
    Proposal,
    /// It follows from what the work lacks.
    Lack,
    NoProposal,
    NoIterationsLeft,
    Stalled,
    /// The operator's word, with any guidance for the workers.
    Operator(Option<Text>),
    /// The operator has the gate run again, and the seats asked that have no vote.
    Retry,
    SignOff,
    /// The operator accepts what the loop didn't.
    Override,
}

/// What keeps work from passing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Lack {
    /// It was skipped or cancelled.
    Gate,
    Change,
    PassingCheck(String),
    /// These files changed after the gate.
    SameTree(Vec<String>),
    /// These seats have no readable vote.
    Votes(Vec<String>),
    PassingVerdict(Vec<String>),
    Consensus {
        consensus: f64,
        threshold: f64,
    },
    /// The operator answered for these seats.
    OwnVote(Vec<String>),
    /// The work calls for this mode, and the team is too small for it.
    Seats(String),
    /// None is configured, and the mode needs one.
    Check,
}

impl Cause {
    /// Without any of the operator's words.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Proposal => "proposal",
            Self::Lack => "lack",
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

impl Lack {
    /// Whether another go of the workers could make up for it.
    pub fn is_mendable(&self) -> bool {
        matches!(
            self,
            Self::Change | Self::PassingCheck(_) | Self::PassingVerdict(_) | Self::Consensus { .. }
        )
    }
}

impl Decision {
    /// Whether the loop goes back to the gate, and not to the workers.
    pub fn rechecks(&self) -> bool {
        let is_stale = self.cause == Cause::Lack && matches!(self.lack, Some(Lack::SameTree(_)));
        self.action == Action::Iterate && (is_stale || self.cause == Cause::Retry)
    }

    /// The proposal that the hub didn't follow.
    pub fn corrects(&self) -> Option<Action> {
        self.proposed.filter(|proposed| *proposed != self.action && !self.cause.is_operators())
    }

    /// Why, in a clause. The owner's own words are in its proposal.
    pub fn reason(&self) -> String {
        let lack = self.lack.as_ref().map(Lack::to_string);
        let cause = match self.cause {
            Cause::Proposal => Some("as the owner proposes"),
            Cause::Lack => None,
            Cause::NoProposal => Some("the owner proposed nothing"),
            Cause::NoIterationsLeft => Some("no iterations are left"),
            Cause::Stalled => Some("the work has stopped improving"),
            Cause::Operator(_) | Cause::Retry => Some("on the operator's word"),
            Cause::SignOff => Some("signed off by the operator"),
            Cause::Override => Some("by the operator's override"),
        };
        cause.into_iter().chain(lack.as_deref()).collect::<Vec<_>>().join("; ")
    }
}

/// One line, such as "iterate, not proceed: the consensus of 0.8 is below 0.9".
impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.corrects() {
            _ if self.rechecks() => f.write_str("check again")?,
            Some(proposed) => write!(f, "{}, not {proposed}", self.action)?,
            None => write!(f, "{}", self.action)?,
        }
        write!(f, ": {}", self.reason())
    }
}

impl fmt::Display for Lack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gate => write!(f, "the gate didn't run to its end"),
            Self::Change => write!(f, "no file was changed"),
            Self::PassingCheck(error) => write!(f, "the check fails ({})", headline(error, 200)),
            Self::SameTree(files) => write!(f, "{} changed after the gate", files.join(", ")),
            Self::Votes(seats) => {
                write!(f, "the round is inconclusive, with no vote from {}", seats.join(", "))
            }
            Self::PassingVerdict(seats) => write!(f, "{} voted `fail`", seats.join(" and ")),
            Self::Consensus { consensus, threshold } => {
                write!(f, "the consensus of {} is below {threshold}", Shown(*consensus))
            }
            Self::OwnVote(seats) => write!(f, "the operator voted for {}", seats.join(", ")),
            Self::Seats(mode) => {
                write!(f, "the work calls for {mode}, and the team has too few validators for it")
            }
            Self::Check => write!(f, "no check is configured, so the work is untested"),
        }
    }
}

/// A score to three places at most. It is rounded down, so that a miss never reads as a pass.
pub struct Shown(pub f64);

impl Shown {
    pub fn value(&self) -> f64 {
        (self.0 * 1000.0 + 1e-6).floor() / 1000.0
    }
}

impl fmt::Display for Shown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = format!("{:.3}", self.value());
        f.pad(digits.strip_suffix('0').unwrap_or(&digits))
    }
}

impl Iteration<'_> {
    pub(in crate::engine) fn decide(self, mode: &Mode, action: Action, cause: Cause) -> Decision {
        let lack = self.lack(mode);
        let is_gated = !matches!(lack, Some(Lack::Gate | Lack::Change | Lack::PassingCheck(_)));
        Decision {
            stage: self.pass.index,
            iteration: self.number,
            mode: mode.clone(),
            consensus: self.poll(mode).consensus().filter(|_| is_gated),
            proposed: self.proposal().map(|proposal| proposal.action),
            action,
            cause,
            lack,
        }
    }
}

impl Engine {
    /// Records the operator's answer to a loop's escalation or sign-off.
    pub(in crate::engine) fn decide_by_hand(&mut self, choice: Choice, text: Option<String>) {
        let text = text.map(|text| self.text(text));
        let now = self.run.latest_pass().and_then(|pass| pass.iteration());
        let Some((now, mode)) = now.zip(self.run.mode()) else { return };
        let (action, cause) = match choice {
            // Steps that were added while the ask was open may have changed the work.
            Choice::Approve if now.lack(mode).is_none() => (Action::Proceed, Cause::SignOff),
            Choice::Approve | Choice::Retry => (Action::Iterate, Cause::Retry),
            Choice::Override => (Action::Proceed, Cause::Override),
            Choice::Abort => (Action::Abort, Cause::Operator(text)),
            _ => (Action::Iterate, Cause::Operator(text)),
        };
        self.emit(Event::Decided { decision: now.decide(mode, action, cause) });
    }
}
