//! The hub's share of a consensus loop: its terms, its gate's look at the tree, and its words.

mod gate;
mod herald;
pub(super) mod report;
pub(super) mod words;

pub(super) use gate::Survey;
pub(super) use herald::Herald;

use super::{Error, Options, Project, Result};
use crate::engine::{AUTO_MODE, Choosing, Lesson, Team, Terms, learn};
use crate::store::{self, Journal};

/// How many of the latest runs with a loop are learnt from.
const HISTORY: usize = 100;

/// `None` for a team that has no loop.
pub(super) fn terms(project: &Project, team: &Team, options: &Options) -> Result<Option<Terms>> {
    if team.panels().next().is_none() {
        return Ok(None);
    }
    let config = &project.catalog.config.consensus;
    let is_rated = options.rating.highest().is_some();
    // A rating on the command line outranks a mode in the config.
    let named = options.mode.as_ref().or(config.mode.as_ref().filter(|_| !is_rated));
    let mut modes = config.modes.clone();
    if project.catalog.untrusted().is_some_and(|untrusted| untrusted.holds_budget(&team.name)) {
        let usual = project.catalog.config.limits.budget_usd;
        modes.values_mut().for_each(|mode| mode.budget_usd = mode.budget_usd.min(usual));
    }
    let terms = Terms {
        choosing: match named.filter(|name| *name != AUTO_MODE) {
            Some(name) => Choosing::Named(name.clone()),
            None if is_rated => Choosing::Rated(options.rating.clone()),
            None => Choosing::Step(config.rater.clone()),
        },
        modes,
        sensitive: config.sensitive.clone(),
        weights: learn(&history(&project.journal()?)?),
        weigher: config.weigher.clone(),
        rules: project.catalog.rules()?,
    };
    terms.admit(team).map_err(|refusal| Error::Usage(refusal.0))?;
    Ok(Some(terms))
}

/// The newest first. A run that can't be read has nothing to teach, and stops no other.
fn history(journal: &Journal) -> store::Result<Vec<Lesson>> {
    let runs = journal.runs()?.into_iter().filter(|(_, summary)| summary.mode.is_some());
    let lessons = |id| Some(journal.replay(&id).ok()?.lessons(journal.fate(&id).ok()?));
    Ok(runs.take(HISTORY).filter_map(|(id, _)| lessons(id)).flatten().collect())
}
