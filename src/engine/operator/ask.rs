//! Asks: the questions that a run puts to the operator, and the choices that answer them.

use std::fmt;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::engine::patterns::consensus_loop::ModeProposal;
use crate::engine::{AskId, BudgetLimit, StepId, StoredText};
use crate::protocol::Question;
use crate::turn::PermissionRequest;

/// A question to the operator, open or closed.
#[derive(Clone, Debug, PartialEq)]
pub struct Ask {
    pub id: AskId,
    /// The step that the ask is about. `None` if it is about the whole run, as a limit is.
    pub step: Option<StepId>,
    pub kind: AskKind,
    pub opened: Timestamp,
    /// Whether the ask timed out and its attempt was interrupted. An answer then applies to the
    /// next attempt.
    pub lapsed: bool,
    /// The answer. It is `None` while the ask is open, and if the ask was withdrawn.
    pub answer: Option<Answer>,
}

/// What an ask is about.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum AskKind {
    Permission(PermissionRequest),
    Question(Question),
    /// The step's delegates wait for approval.
    Plan,
    /// The result of the stage that the step ends waits for approval.
    Approval,
    /// The step keeps failing. If it is `reportable`, the run can continue with the step failed. If
    /// there is an escalation agent, that agent can plan the job again.
    Escalation {
        reportable: bool,
        #[serde(rename = "senior")]
        escalation_agent: Option<String>,
    },
    /// A consensus loop can't go on by itself. It is `inconclusive` where a gate or a vote is missing.
    #[serde(rename = "undecided")]
    ConsensusEscalation {
        reason: String,
        inconclusive: bool,
    },
    /// A consensus loop's work has passed, in a mode that needs the operator's approval too.
    SignOff,
    /// A validator's rating of the risk calls for a stricter mode than the operator chose.
    StricterMode(ModeProposal),
    Limit {
        limit: ReachedLimit,
    },
    /// A merge conflicts in these files. `edit_in` is the folder that holds the conflict, once the
    /// operator has chosen to edit it.
    Conflict {
        files: Vec<String>,
        edit_in: Option<PathBuf>,
    },
    /// The step was cut off after it had run commands, which may not be safe to run twice.
    Interrupted,
    /// The operator has interrupted the step's agent, which waits to be told how to go on.
    Paused,
    /// A rewind would take back lines that have been edited since.
    #[serde(rename = "clash")]
    RewindConflict {
        files: Vec<String>,
    },
}

/// A limit that keeps steps from starting until the operator lifts it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReachedLimit {
    Budget(BudgetLimit),
    /// This backend has had one outage after another.
    #[serde(rename = "rate")]
    Outage(String),
}

/// The recorded answer to an ask.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub choice: Choice,
    pub text: Option<StoredText>,
    /// Whether the hub gave the answer because the operator was absent.
    pub unattended: bool,
}

/// An option that answers an ask. [`AskKind::choices`] lists those that each ask accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Choice {
    Allow,
    /// Allow, and save the rules in the text (one a line), or else the suggested ones.
    Always,
    /// Allow a host, and save it for every project.
    Everywhere,
    /// The text, if any, is the reason.
    Deny,
    /// Needs a text: the answer to a question, or what a plan's author is told instead.
    Answer,
    /// Let the agent make an assumption.
    Assume,
    Approve,
    /// Let the step fail, and tell its requester.
    Report,
    Retry,
    /// Retry with the text as guidance. The text is required.
    Guidance,
    /// Retries on the model in the text, or else on a stronger one.
    Stronger,
    /// Run another iteration of a consensus loop, with any text as guidance.
    Iterate,
    /// Accept a consensus loop's work, whatever blocks it.
    Override,
    Rerun,
    /// Let an interrupted agent go on where it was.
    Continue,
    Skip,
    Abort,
    /// Raise the limit to the number in the text, or else double it.
    Raise,
    Stop,
    /// Have an agent resolve the conflict: the one that the text names, or else the last one to
    /// write a conflicting file.
    Agent,
    Ours,
    Theirs,
    Edit,
    Done,
    /// Keep the later edits where they conflict with a rewind, or keep the chosen consensus mode.
    Keep,
    /// Take the step's changes back, even over later edits.
    Revert,
}

impl Choice {
    pub fn needs_text(self) -> bool {
        matches!(self, Self::Answer | Self::Guidance)
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl AskKind {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Permission(_) => "permission",
            Self::Question(_) => "question",
            Self::Plan => "plan",
            Self::Approval => "approval",
            Self::Escalation { .. } | Self::ConsensusEscalation { .. } => "escalation",
            Self::SignOff => "sign-off",
            Self::StricterMode(_) => "mode",
            Self::Limit { .. } => "limit",
            Self::Conflict { .. } => "conflict",
            Self::Interrupted => "interrupted",
            Self::Paused => "paused",
            Self::RewindConflict { .. } => "clash",
        }
    }

    pub fn is_about_consensus(&self) -> bool {
        matches!(self, Self::ConsensusEscalation { .. } | Self::SignOff | Self::StricterMode(_))
    }

    /// Whether the next round must wait until this ask is answered.
    pub(in crate::engine) fn holds_round(&self) -> bool {
        *self == Self::Approval || self.is_about_consensus()
    }

    /// The choices that answer this ask. The first is the one that means "yes".
    pub fn choices(&self) -> &'static [Choice] {
        use Choice::*;
        match self {
            Self::Permission(permission) if permission.rules.is_empty() => &[Allow, Deny],
            Self::Permission(permission) if permission.tool == PermissionRequest::NETWORK => {
                &[Allow, Always, Everywhere, Deny]
            }
            Self::Permission(_) => &[Allow, Always, Deny],
            Self::Question(_) => &[Answer, Assume],
            Self::Plan => &[Approve, Answer],
            Self::Approval => &[Approve, Answer, Abort],
            Self::Escalation { reportable, escalation_agent } => {
                let all: &[Choice] = if *reportable {
                    &[Approve, Retry, Guidance, Stronger, Report, Skip, Abort]
                } else {
                    &[Approve, Retry, Guidance, Stronger, Skip, Abort]
                };
                // `Approve` hands the job to the escalation agent, so it needs one.
                if escalation_agent.is_some() { all } else { &all[1..] }
            }
            Self::ConsensusEscalation { inconclusive: true, .. } => {
                &[Retry, Iterate, Guidance, Override, Abort]
            }
            Self::ConsensusEscalation { .. } => &[Iterate, Guidance, Retry, Override, Abort],
            Self::SignOff => &[Approve, Guidance, Abort],
            Self::StricterMode(_) => &[Approve, Keep, Abort],
            Self::Limit { limit: ReachedLimit::Outage(_) } => &[Retry, Stop],
            Self::Limit { .. } => &[Raise, Stop],
            Self::Conflict { edit_in: None, .. } => &[Agent, Ours, Theirs, Edit, Abort],
            Self::Conflict { edit_in: Some(_), .. } => &[Done, Ours, Theirs, Agent, Abort],
            Self::Interrupted => &[Rerun, Skip],
            Self::Paused => &[Continue, Guidance, Skip],
            Self::RewindConflict { .. } => &[Keep, Revert],
        }
    }

    /// The choice that the hub makes by itself in a headless run. If there is none, the run must
    /// wait for the operator.
    pub(in crate::engine) fn unattended_choice(&self) -> Option<Choice> {
        match self {
            Self::Permission(_) => Some(Choice::Deny),
            Self::Question(_) => Some(Choice::Assume),
            Self::Plan | Self::Approval | Self::Escalation { escalation_agent: Some(_), .. } => {
                Some(Choice::Approve)
            }
            Self::Escalation { reportable: true, .. } => Some(Choice::Report),
            Self::StricterMode(proposal) => (!proposal.needs_operator()).then_some(Choice::Keep),
            Self::Escalation { .. }
            | Self::ConsensusEscalation { .. }
            | Self::SignOff
            | Self::Limit { .. }
            | Self::Conflict { .. }
            | Self::Interrupted
            | Self::Paused
            | Self::RewindConflict { .. } => None,
        }
    }
}

/// What follows the step's name in a sentence: "wants to run …".
impl fmt::Display for AskKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Permission(permission) => {
                let first_line = format!("{}\n", PermissionRequest::ASK_OPERATOR);
                let command = permission.subject.strip_prefix(&first_line);
                write!(
                    f,
                    "{}{}",
                    permission.request_phrase(),
                    command.unwrap_or(&permission.subject)
                )
            }
            Self::Question(question) => write!(f, "asks: {}", question.text),
            Self::Plan => write!(f, "has a plan to approve"),
            Self::Approval => write!(f, "has a result to approve"),
            Self::Escalation { .. } => write!(f, "keeps failing"),
            Self::ConsensusEscalation { reason, .. } => write!(f, "needs your decision: {reason}"),
            Self::SignOff => write!(f, "has passed the work, and needs your sign-off"),
            Self::StricterMode(proposal) => write!(f, "needs your decision: {proposal}"),
            Self::Limit { limit: ReachedLimit::Budget(limit) } => {
                f.write_str(&limit.reached_phrase())
            }
            Self::Limit { limit: ReachedLimit::Outage(backend) } => {
                write!(f, "has waited long for {backend}, which still serves no calls")
            }
            Self::Conflict { files, .. } => write!(f, "has a conflict in {}", files.join(", ")),
            Self::Interrupted => write!(f, "was cut off after it had run commands"),
            Self::Paused => write!(f, "is interrupted, and waits for you"),
            Self::RewindConflict { files } => {
                write!(f, "can't be rewound without undoing later edits to {}", files.join(", "))
            }
        }
    }
}
