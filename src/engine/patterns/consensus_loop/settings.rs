//! The settings of a run's consensus loops, and the rules for changing from one mode to another.

use std::collections::BTreeMap;
use std::fmt;

use globset::GlobBuilder;
use serde::{Deserialize, Serialize};

use super::{ConsensusBlocker, ConsensusLoop, ConsensusMode, GateDiff, Role};
use crate::engine::{AskKind, CommandError, Engine, Event, Run, StageRun, Team};
use crate::protocol::{Rating, RatingLevel, StructuredOutput, Weights};
use crate::text::nearest;

/// The settings of a run's consensus loops. They are fixed when the run starts, so that no later
/// edit changes what a vote meant.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ConsensusSettings {
    #[serde(rename = "choosing")]
    pub selection: ModeSelection,
    pub modes: BTreeMap<String, ConsensusMode>,
    /// For each mode's name, the globs of the paths whose change requires that mode.
    pub sensitive: BTreeMap<String, Vec<String>>,
    pub weights: Weights,
    /// A command that gives the weights instead.
    pub weigher: Option<String>,
    /// The project's own rules, as a template.
    pub rules: Option<String>,
}

/// How the first mode is found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ModeSelection {
    Named(String),
    Rated(Rating),
    /// A step rates the task: this command if there is one, or else the stage's rater.
    Step(Option<String>),
}

/// A switch to a consensus mode, and the reason for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModeChange {
    pub mode: ConsensusMode,
    pub why: ModeChangeReason,
}

/// Why a run switched to a consensus mode.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ModeChangeReason {
    Named,
    Rated(Rating),
    /// The work changes this sensitive file.
    Sensitive(String),
    /// This validator finds the work riskier.
    Risk(String),
    Operator,
}

impl ConsensusSettings {
    /// The mode that a rating calls for. No rating means `standard`.
    pub(super) fn rated(&self, level: Option<RatingLevel>) -> Option<&ConsensusMode> {
        self.modes.get(&ConsensusMode::built_in(level.unwrap_or(RatingLevel::Medium)).name)
    }

    fn by_rating(&self, rating: &Rating) -> Option<ModeChange> {
        let mode = self.rated(rating.highest().map(|(level, _)| level))?.clone();
        Some(ModeChange { mode, why: ModeChangeReason::Rated(rating.clone()) })
    }

    fn by_paths(&self, gate_diff: &GateDiff) -> impl Iterator<Item = ModeChange> {
        self.sensitive.iter().filter_map(|(name, globs)| {
            let file = first_matching_file(globs, gate_diff.files.iter())?.clone();
            Some(ModeChange {
                mode: self.modes.get(name)?.clone(),
                why: ModeChangeReason::Sensitive(file),
            })
        })
    }

    fn named(&self, name: &str) -> Result<&ConsensusMode, CommandError> {
        self.modes.get(name).ok_or_else(|| {
            let names: Vec<_> = self.modes.keys().map(String::as_str).collect();
            CommandError::UnknownMode {
                name: name.to_owned(),
                nearest: nearest(name, names.iter().copied()).map(str::to_owned),
                known: self.modes.keys().cloned().collect(),
            }
        })
    }

    /// The first mode, if it needs no step.
    pub(in crate::engine) fn initial_mode(&self) -> Option<ModeChange> {
        match &self.selection {
            ModeSelection::Named(name) => Some(ModeChange {
                mode: self.modes.get(name)?.clone(),
                why: ModeChangeReason::Named,
            }),
            ModeSelection::Rated(rating) => self.by_rating(rating),
            ModeSelection::Step(_) => None,
        }
    }

    /// Refuses a team that is too small for a mode that it may start in, or that a path may call for.
    pub fn check_team(&self, team: &Team) -> Result<(), CommandError> {
        if let ModeSelection::Named(name) = &self.selection {
            self.named(name)?;
        }
        let initial_mode = self.initial_mode();
        let first: Vec<_> = match &initial_mode {
            Some(mode_change) => vec![&mode_change.mode],
            None => {
                RatingLevel::ALL.into_iter().filter_map(|level| self.rated(Some(level))).collect()
            }
        };
        let later = self.sensitive.keys().filter_map(|name| self.modes.get(name));
        let later = later.filter(|mode| first.iter().any(|first| mode.exceeds(first)));
        first.iter().copied().chain(later).try_for_each(|mode| check_validator_count(mode, team))
    }

    /// The modes that the stage run's ratings, votes and changed paths require, and that the run
    /// hasn't been in yet.
    fn required_modes(&self, stage_run: StageRun) -> Vec<ModeChange> {
        let run = stage_run.run;
        let mut changes = Vec::new();
        for job in stage_run.jobs() {
            match (run.structured_output(job), &run[job].history.gate_diff) {
                (Some(StructuredOutput::Rating(rating)), _) => {
                    changes.extend(self.by_rating(rating))
                }
                // A rating step that gave no rating counts as the default rating.
                _ if run[job].spec.role == Role::Rate.into() => {
                    changes.extend(self.by_rating(&Rating::default()));
                }
                (Some(StructuredOutput::Score(score)), _) if score.risk.is_some() => {
                    let why = ModeChangeReason::Risk(run[job].name().to_owned());
                    changes.extend(
                        self.rated(score.risk).cloned().map(|mode| ModeChange { mode, why }),
                    );
                }
                (_, Some(gate_diff)) => changes.extend(self.by_paths(gate_diff)),
                _ => {}
            }
        }
        // A mode that the run has already met isn't required again, so the operator can loosen it.
        changes.retain(|change| run.has_never_met(&change.mode));
        // A vote that finds little risk must not move the run out of a custom mode.
        changes.retain(|change| {
            let is_lowest = self.rated(Some(RatingLevel::Low)) == Some(&change.mode);
            !(is_lowest && matches!(change.why, ModeChangeReason::Risk(_)))
        });
        changes
    }

    /// The required changes of mode that the team is large enough for.
    pub(super) fn possible_mode_changes(
        &self,
        stage_run: StageRun,
    ) -> impl Iterator<Item = ModeChange> {
        let changes = self.required_modes(stage_run).into_iter();
        changes.filter(|change| check_validator_count(&change.mode, &stage_run.run.team).is_ok())
    }

    /// The change to a stricter mode that is due, and that doesn't need the operator's approval.
    pub(in crate::engine) fn due_mode_change(&self, stage_run: StageRun) -> Option<ModeChange> {
        let run = stage_run.run;
        let needs_approval = |change: &ModeChange| {
            matches!(change.why, ModeChangeReason::Risk(_)) && run.has_chosen_mode()
        };
        let ModeChange { mode, why } =
            self.possible_mode_changes(stage_run).find(|change| !needs_approval(change))?;
        Some(ModeChange { mode: run.tightened_mode(mode), why })
    }

    pub(super) fn validator_shortage(
        &self,
        run: &Run,
        stage_run: StageRun,
    ) -> Option<ConsensusBlocker> {
        let change = self
            .required_modes(stage_run)
            .into_iter()
            .find(|change| check_validator_count(&change.mode, &run.team).is_err());
        change.map(|change| ConsensusBlocker::TooFewValidators(change.mode.name))
    }
}

/// The first file that matches one of the globs. As in `.gitignore`, a glob with no `/` matches at
/// any depth, and a folder covers all that is in it.
fn first_matching_file<'a>(
    globs: &[String],
    mut files: impl Iterator<Item = &'a String>,
) -> Option<&'a String> {
    let matchers = globs.iter().filter_map(|glob| {
        let glob = glob.trim_end_matches('/');
        let anywhere = if glob.contains('/') { "" } else { "**/" };
        let glob = format!("{anywhere}{}", glob.trim_start_matches("./").trim_start_matches('/'));
        let glob = GlobBuilder::new(&glob).literal_separator(true).case_insensitive(true).build();
        Some(glob.ok()?.compile_matcher())
    });
    let matchers: Vec<_> = matchers.collect();
    files.find(|file| {
        let mut paths = std::path::Path::new(file).ancestors();
        paths.any(|path| matchers.iter().any(|glob| glob.is_match(path)))
    })
}

fn check_validator_count(mode: &ConsensusMode, team: &Team) -> Result<(), CommandError> {
    match ConsensusLoop::all_in(team)
        .map(|config| config.validators.len())
        .find(|has| *has < mode.validators)
    {
        None => Ok(()),
        Some(available) => Err(CommandError::TooFewValidators {
            mode: mode.name.clone(),
            needed: mode.validators,
            team: team.name.clone(),
            available,
        }),
    }
}

/// The state that all of a run's consensus loops share.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ConsensusState {
    /// `None` if the team has no loop.
    pub settings: Option<ConsensusSettings>,
    /// Every mode that the run has been in, oldest first. A rewind doesn't undo these.
    pub mode_changes: Vec<ModeChange>,
}

impl Run {
    /// The current consensus mode. `None` for a team without a loop, and until the task is rated.
    pub fn mode(&self) -> Option<&ConsensusMode> {
        self.consensus.mode_changes.last().map(|mode_change| &mode_change.mode)
    }

    /// The mode that results from switching to `mode` without lowering any current requirement.
    pub(super) fn tightened_mode(&self, mode: ConsensusMode) -> ConsensusMode {
        self.mode().map(|current| mode.at_least_as_strict_as(current)).unwrap_or(mode)
    }

    /// Whether `mode` demands more than each mode that the run has been in.
    fn has_never_met(&self, mode: &ConsensusMode) -> bool {
        self.consensus.mode_changes.iter().all(|had| mode.exceeds(&had.mode))
    }

    /// Why the result is blocked, if it changes a sensitive path and no loop is left to judge that.
    pub(in crate::engine) fn unjudged_change(&self) -> Option<String> {
        let mut changes = self.consensus.settings.as_ref()?.by_paths(self.closing_gate()?.1);
        let ModeChange { mode, why } = changes.find(|change| self.has_never_met(&change.mode))?;
        Some(format!("the work needs the mode {}, {why}, and no loop has judged it so", mode.name))
    }

    /// Looks a mode up by name, and checks that the team has enough validators for it.
    pub fn mode_named(&self, name: &str) -> Result<&ConsensusMode, CommandError> {
        let mode =
            self.consensus.settings.as_ref().ok_or(CommandError::NoConsensusLoop)?.named(name)?;
        check_validator_count(mode, &self.team).map(|()| mode)
    }
}

impl Engine {
    pub(in crate::engine) fn set_mode(&mut self, name: &str) -> Result<(), CommandError> {
        let mode = self.run.mode_named(name)?.clone();
        if self.run.mode() != Some(&mode) {
            self.change_mode(ModeChange { mode, why: ModeChangeReason::Operator });
            self.withdraw_where(AskKind::is_about_consensus);
        }
        Ok(())
    }

    pub(in crate::engine) fn change_mode(&mut self, mode_change: ModeChange) {
        let mode = &mode_change.mode;
        let lacks_check = mode.needs_check && self.run.settings.check.is_none();
        let was_optional = self.run.mode().is_none_or(|current| !current.needs_check);
        let warning = (lacks_check && was_optional).then(|| {
            format!("no check is configured, so in the mode {} only your override can pass the work; --check CMD sets one", mode.name)
        });
        self.emit(Event::ModeSet { mode_change });
        if let Some(text) = warning {
            self.emit(Event::NoticeAdded { step: None, text });
        }
    }
}

/// What follows the mode's name in a sentence.
impl fmt::Display for ModeChangeReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named => write!(f, "as chosen"),
            Self::Rated(rating) => match rating.highest() {
                None => write!(f, "since the task has no rating"),
                Some((level, what)) => {
                    write!(f, "for {} {what}", level.to_string().to_lowercase())?;
                    match &rating.reason {
                        Some(reason) => write!(f, " ({reason})"),
                        None => Ok(()),
                    }
                }
            },
            Self::Sensitive(file) => write!(f, "since the change reaches {file}"),
            Self::Risk(validator) => write!(f, "since {validator} finds the work riskier"),
            Self::Operator => write!(f, "by the operator's override"),
        }
    }
}
