//! Asks the operator before a validator's rating of the risk overrides a mode that they chose.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{ConsensusMode, ConsensusSettings, ModeChange, ModeChangeReason};
use crate::engine::{AskKind, Choice, Engine, Run, StageRun};
use crate::protocol::RatingLevel;
use crate::text::count;

/// A switch to a stricter mode that a validator's rating calls for, and that needs the operator's
/// approval.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModeProposal {
    pub validator: String,
    pub risk: RatingLevel,
    /// The name of the mode that the run was in when it asked.
    pub from: String,
    /// The mode that the rating calls for.
    pub to: ConsensusMode,
}

impl ModeProposal {
    /// Whether the run waits for the operator even if nobody is attached. Otherwise it keeps the
    /// mode that the operator chose, and its result says so.
    pub fn needs_operator(&self) -> bool {
        self.risk == RatingLevel::High
    }

    /// What the proposed mode demands, in one sentence.
    pub fn requirements(&self) -> String {
        let ConsensusMode { name, validators, threshold, needs_check, sign_off, .. } = &self.to;
        let check = if *needs_check { ", a check" } else { "" };
        let sign_off = if *sign_off { ", your sign-off" } else { "" };
        let validators = count(*validators, "validator");
        format!(
            "The mode {name} needs {validators}{check}{sign_off} and a consensus of {threshold}."
        )
    }
}

impl ConsensusSettings {
    /// The proposal to put to the operator now. If several ratings call for one, it is that of the
    /// highest risk, so that the operator is asked once.
    pub(super) fn due_mode_proposal(&self, stage_run: StageRun) -> Option<ModeProposal> {
        let run = stage_run.run;
        let from = &run.mode()?.name;
        let proposals =
            self.possible_mode_changes(stage_run).filter_map(|ModeChange { mode, why }| {
                let ModeChangeReason::Risk(validator) = why else { return None };
                let risk = RatingLevel::ALL
                    .into_iter()
                    .rfind(|it| self.rated(Some(*it)) == Some(&mode))?;
                Some(ModeProposal { validator, risk, from: from.clone(), to: mode })
            });
        let declined = run.declined_proposals().map(|(proposal, _)| proposal.risk).max();
        proposals.filter(|proposal| Some(proposal.risk) > declined).max_by_key(|it| it.risk)
    }
}

impl Run {
    /// Whether the operator has named a mode for this run, by a flag, the config or a command.
    pub(super) fn has_chosen_mode(&self) -> bool {
        let mut reasons = self.consensus.mode_changes.iter().map(|change| &change.why);
        reasons.any(|why| matches!(why, ModeChangeReason::Named | ModeChangeReason::Operator))
    }

    /// The proposals after which the run kept its mode, each with whether the hub gave that answer
    /// in the operator's absence.
    pub(super) fn declined_proposals(&self) -> impl Iterator<Item = (&ModeProposal, bool)> {
        self.asks.all().iter().filter_map(|ask| {
            let AskKind::StricterMode(proposal) = &ask.kind else { return None };
            let answer = ask.answer.as_ref().filter(|answer| answer.choice == Choice::Keep)?;
            Some((proposal, answer.unattended))
        })
    }
}

impl Engine {
    /// Switches to the mode of a proposal that the operator has approved.
    pub(in crate::engine) fn accept_mode_proposal(&mut self, proposal: ModeProposal) {
        let mode = self.run.tightened_mode(proposal.to);
        self.change_mode(ModeChange { mode, why: ModeChangeReason::Risk(proposal.validator) });
    }
}

/// A clause, such as "cfn-security rates the risk high, which calls for the mode enterprise".
impl fmt::Display for ModeProposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let risk = self.risk.to_string().to_lowercase();
        let Self { validator, to, .. } = self;
        write!(f, "{validator} rates the risk {risk}, which calls for the mode {}", to.name)
    }
}
