//! Turns an answer as it is typed and stored, a choice and a text, into one that fits its ask.

use crate::engine::patterns::consensus_loop::ModeProposal;
use crate::engine::{
    Ask, AskKind, Choice, CommandError, ConflictResolution, ReachedLimit, Run, Step, StepId,
};
use crate::turn::{Access, MergeSide, PermissionRequest};

/// An answer that has been checked against its ask, with all that is needed to carry it out.
pub(super) enum CheckedAnswer {
    /// Cancel the run.
    Stop,
    Permission {
        step: StepId,
        request: PermissionRequest,
        answer: PermissionAnswer,
    },
    /// With no `answer`, the agent is to make an assumption.
    Question {
        step: StepId,
        answer: Option<String>,
    },
    Plan {
        step: StepId,
        answer: ApprovalAnswer,
    },
    StageResult(ApprovalAnswer),
    /// For a step that keeps failing, or that was cut off or interrupted.
    StuckStep {
        step: StepId,
        answer: RecoveryAnswer,
    },
    /// A consensus loop works out what the choice means for its latest iteration.
    Consensus {
        choice: Choice,
        guidance: Option<String>,
    },
    /// The proposal is there if the operator accepts it.
    StricterMode(Option<ModeProposal>),
    RaiseLimit(ReachedLimit),
    Conflict {
        step: StepId,
        resolution: ConflictResolution,
    },
    /// Ours is the folder as it stands, and theirs is the folder as the rewind would leave it.
    RewindConflict(MergeSide),
}

pub(super) enum PermissionAnswer {
    Allow,
    /// Allow, and save these rules for the project.
    Always(Vec<String>),
    /// Allow a host, and save it for every project.
    Everywhere,
    Deny {
        reason: Option<String>,
    },
}

pub(super) enum ApprovalAnswer {
    Approve,
    /// The text tells the agent what to do instead.
    Reject(String),
}

pub(super) enum RecoveryAnswer {
    Retry {
        guidance: Option<String>,
    },
    /// Retry on this model, or else on the next stronger one.
    Stronger {
        model: Option<String>,
    },
    /// Have this agent make a new plan.
    Replan {
        agent: String,
    },
    /// Let the step fail, and tell whoever asked for it.
    Report,
    Skip,
}

impl Run {
    /// `text` must not be blank.
    pub(super) fn check_answer(
        &self,
        ask: &Ask,
        choice: Choice,
        text: Option<String>,
    ) -> Result<CheckedAnswer, CommandError> {
        let wrong_choice =
            || CommandError::WrongChoice { ask: ask.id, choices: ask.kind.choices().to_vec() };
        if !ask.kind.choices().contains(&choice) {
            return Err(wrong_choice());
        }
        if choice.needs_text() && text.is_none() {
            return Err(CommandError::ChoiceNeedsText(choice));
        }
        let step = || ask.step.ok_or_else(wrong_choice);
        let approval = |text: Option<String>| match text {
            Some(text) if choice == Choice::Answer => ApprovalAnswer::Reject(text),
            _ => ApprovalAnswer::Approve,
        };
        Ok(match &ask.kind {
            AskKind::ConsensusEscalation { .. } | AskKind::SignOff => {
                if matches!(choice, Choice::Approve | Choice::Override)
                    && !self.unfinished_jobs.is_empty()
                {
                    return Err(CommandError::WorkMayChange);
                }
                CheckedAnswer::Consensus { choice, guidance: text }
            }
            // A consensus loop records an abort as its decision, which is why its asks come first.
            _ if matches!(choice, Choice::Abort | Choice::Stop) => CheckedAnswer::Stop,
            AskKind::StricterMode(proposal) => {
                CheckedAnswer::StricterMode((choice == Choice::Approve).then(|| proposal.clone()))
            }
            AskKind::Permission(request) => CheckedAnswer::Permission {
                step: step()?,
                request: request.clone(),
                answer: permission_answer(request, choice, text),
            },
            AskKind::Question(_) => CheckedAnswer::Question {
                step: step()?,
                answer: if choice == Choice::Answer { text } else { None },
            },
            AskKind::Plan => CheckedAnswer::Plan { step: step()?, answer: approval(text) },
            AskKind::Approval => CheckedAnswer::StageResult(approval(text)),
            AskKind::Escalation { escalation_agent, .. } => CheckedAnswer::StuckStep {
                step: step()?,
                answer: recovery_answer(escalation_agent.clone(), choice, text),
            },
            AskKind::Interrupted | AskKind::Paused => CheckedAnswer::StuckStep {
                step: step()?,
                answer: recovery_answer(None, choice, text),
            },
            AskKind::Limit { limit: ReachedLimit::Budget(limit) } => {
                CheckedAnswer::RaiseLimit(ReachedLimit::Budget(limit.raised(text.as_deref())?))
            }
            AskKind::Limit { limit: outage @ ReachedLimit::Outage(_) } => {
                CheckedAnswer::RaiseLimit(outage.clone())
            }
            AskKind::Conflict { files, .. } => {
                let resolution = match choice {
                    Choice::Agent => {
                        ConflictResolution::Agent(self.resolver(files, text.as_deref())?)
                    }
                    Choice::Ours => ConflictResolution::Side(MergeSide::Ours),
                    Choice::Theirs => ConflictResolution::Side(MergeSide::Theirs),
                    Choice::Done => ConflictResolution::Edited,
                    _ => ConflictResolution::Edit,
                };
                CheckedAnswer::Conflict { step: step()?, resolution }
            }
            AskKind::RewindConflict { .. } => {
                CheckedAnswer::RewindConflict(if choice == Choice::Keep {
                    MergeSide::Ours
                } else {
                    MergeSide::Theirs
                })
            }
        })
    }

    /// The agent to resolve a conflict: the one named, or else the last to write one of the files,
    /// or else the last to write any file, since the other side may have renamed it.
    pub fn resolver(&self, files: &[String], named: Option<&str>) -> Result<String, CommandError> {
        let last_writer = || {
            let writers = self
                .live_steps()
                .filter(|step| !step.files().is_empty() && !self.has_lost_race(step));
            let wrote_one =
                |step: &Step| files.iter().any(|file| step.files().contains(file.as_str()));
            let agents = writers.filter(|step| step.agent().is_some());
            agents.max_by_key(|step| (wrote_one(step), step.id))?.agent()
        };
        let agent =
            named.map(str::trim).or_else(last_writer).and_then(|name| self.agents.get(name));
        let writer = agent.filter(|agent| agent.access == Access::Write);
        writer.map(|agent| agent.name.clone()).ok_or(CommandError::NoResolver)
    }
}

fn permission_answer(
    request: &PermissionRequest,
    choice: Choice,
    text: Option<String>,
) -> PermissionAnswer {
    match (choice, text) {
        (Choice::Allow, _) => PermissionAnswer::Allow,
        (Choice::Everywhere, _) => PermissionAnswer::Everywhere,
        (Choice::Always, None) => PermissionAnswer::Always(request.rules.clone()),
        (Choice::Always, Some(typed)) => {
            let rules = typed.lines().map(str::trim).filter(|rule| !rule.is_empty());
            PermissionAnswer::Always(rules.map(str::to_owned).collect())
        }
        (_, reason) => PermissionAnswer::Deny { reason },
    }
}

fn recovery_answer(
    escalation_target: Option<String>,
    choice: Choice,
    text: Option<String>,
) -> RecoveryAnswer {
    match (choice, escalation_target) {
        (Choice::Approve, Some(agent)) => RecoveryAnswer::Replan { agent },
        (Choice::Stronger, _) => RecoveryAnswer::Stronger { model: text },
        (Choice::Report, _) => RecoveryAnswer::Report,
        (Choice::Skip, _) => RecoveryAnswer::Skip,
        _ => RecoveryAnswer::Retry { guidance: text },
    }
}
