//! Works out the settings of a run's consensus loops from the flags, the config and earlier runs.

use super::{Error, Project, Result, RunOptions};
use crate::engine::Team;
use crate::engine::patterns::consensus_loop::{
    AUTO_MODE, CalibrationSample, ConsensusLoop, ConsensusSettings, ModeSelection, learn_weights,
};
use crate::store::{self, Journal};

/// How many of the latest runs with a consensus loop are used to learn the validators' weights.
const HISTORY_RUNS: usize = 100;

/// Returns the consensus settings for a new run, or `None` if the team has no consensus loop.
pub(crate) fn resolve_settings(
    project: &Project,
    team: &Team,
    options: &RunOptions,
) -> Result<Option<ConsensusSettings>> {
    if ConsensusLoop::all_in(team).next().is_none() {
        return Ok(None);
    }
    let config = &project.catalog.config.consensus;
    let is_rated = options.rating.highest().is_some();
    // A rating on the command line outranks a mode in the config.
    let named = options.mode.as_ref().or(config.mode.as_ref().filter(|_| !is_rated));
    let mut modes = config.modes.clone();
    if project.catalog.untrusted().is_some_and(|untrusted| untrusted.blocks_budget_of(&team.name)) {
        let usual = project.catalog.config.limits.budget_usd;
        for mode in modes.values_mut() {
            mode.budget_usd = mode.budget_usd.min(usual);
        }
    }
    let settings = ConsensusSettings {
        selection: match named.filter(|name| *name != AUTO_MODE) {
            Some(name) => ModeSelection::Named(name.clone()),
            None if is_rated => ModeSelection::Rated(options.rating.clone()),
            None => ModeSelection::Step(config.rater.clone()),
        },
        modes,
        sensitive: config.sensitive.clone(),
        weights: learn_weights(&history(&project.journal()?)?),
        weigher: config.weigher.clone(),
        rules: project.catalog.rules()?,
    };
    settings.check_team(team).map_err(|error| Error::Usage(error.to_string()))?;
    Ok(Some(settings))
}

/// Returns the calibration samples of recent runs, newest first. Runs that can't be read are
/// skipped.
pub(crate) fn history(journal: &Journal) -> store::Result<Vec<CalibrationSample>> {
    let runs = journal.runs()?.into_iter().filter(|(_, summary)| summary.mode.is_some());
    let samples =
        |id| Some(journal.replay(&id).ok()?.calibration_samples(journal.apply_status(&id).ok()?));
    Ok(runs.take(HISTORY_RUNS).filter_map(|(id, _)| samples(id)).flatten().collect())
}
