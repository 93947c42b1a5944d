//! Where an attempt works: getting it a folder, and recording what it left there. All of it blocks.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::Result;
use super::crew::Crew;
use super::order::{Footing, Order, Work};
use crate::engine::{Change, Outcome, Resolution, Seat, Step};
use crate::turn::{Access, Commit, Failure, Side};
use crate::workspace::{self, Merged, Repo, Saved, Worktree};

pub(super) struct Site {
    pub repo: Repo,
    owner: String,
    /// `None` in place.
    pub worktree: Option<Worktree>,
    pub root: PathBuf,
    pub seat: Seat,
    /// The files that a merge step is here to mend.
    pub conflicts: Vec<String>,
}

pub(super) enum Arrival {
    Site(Box<Site>),
    /// The step touches no files.
    Nowhere,
    /// The attempt is over without any work in a folder.
    Over(Outcome, Option<Change>),
}

impl From<workspace::Error> for Failure {
    fn from(cause: workspace::Error) -> Self {
        Self::Setup(cause.to_string())
    }
}

pub(super) fn enter(crew: &Crew, order: &Order) -> std::result::Result<Arrival, Failure> {
    let Some(repo) = &crew.repo else { return Ok(Arrival::Nowhere) };
    let owner = crew.owner(order.take);
    let (parents, own, slot) = match &order.footing {
        Footing::None => return Ok(Arrival::Nowhere),
        Footing::Worktree { parents, own, slot, .. } => (parents, own, *slot),
        Footing::InPlace { tip } => {
            // What the operator has edited since the last step is not this step's work.
            let commit = match order.access {
                Access::Write => repo.record_in_place(tip, "Edits between steps", &owner)?.commit,
                Access::Read | Access::None => tip.clone(),
            };
            let seat =
                Seat { folder: crew.project.catalog.places.project.clone(), slot: None, commit };
            let (repo, root) = (repo.clone(), repo.top().to_owned());
            return Ok(Arrival::Site(Box::new(Site {
                repo,
                owner,
                worktree: None,
                root,
                seat,
                conflicts: Vec::new(),
            })));
        }
    };
    let lease = |commit: &Commit, conflicts| {
        let worktree = match order.work {
            Work::Agent(_) | Work::Merge { .. } => repo.checkout(commit, &owner, slot)?,
            _ => repo.checkout_to_check(commit, &owner)?,
        };
        Ok(Arrival::Site(Box::new(Site::in_worktree(repo, &owner, worktree, commit, conflicts))))
    };

    let Work::Merge { resolution, edits, .. } = &order.work else {
        return match own
            .clone()
            .map_or_else(|| repo.merge(parents, None, &owner), |own| Ok(Merged::Clean(own)))?
        {
            Merged::Clean(commit) => lease(&commit, Vec::new()),
            Merged::Conflict { files, .. } => {
                Ok(Arrival::Over(Outcome::Conflict { files, edit_in: None }, None))
            }
        };
    };

    let parked = repo.reclaim(&owner)?;
    let side = match resolution {
        Some(Resolution::Side(side)) => Some(*side),
        _ => None,
    };
    let (merged, onto) = merge(repo, parents, edits.as_ref(), side, &owner)?;
    match (merged, resolution, parked) {
        (Merged::Clean(after), ..) => {
            let files = edits.as_ref().map(|edits| edits.files.clone()).unwrap_or_default();
            let change = Change { before: onto.unwrap_or_else(|| after.clone()), after, files };
            Ok(Arrival::Over(Outcome::Merged, Some(change)))
        }
        (Merged::Conflict { files, .. }, None, _) => {
            Ok(Arrival::Over(Outcome::Conflict { files, edit_in: None }, None))
        }
        // Whatever the operator has mended so far is where the work goes on.
        (Merged::Conflict { commit, files }, Some(_), Some(worktree)) => {
            let commit = own.as_ref().unwrap_or(&commit);
            Ok(Arrival::Site(Box::new(Site::in_worktree(repo, &owner, worktree, commit, files))))
        }
        (Merged::Conflict { commit, files }, Some(_), _) => {
            lease(own.as_ref().unwrap_or(&commit), files)
        }
    }
}

/// Merges the parents, and then the operator's edits into that. With edits, it also gives the
/// commit that they went on top of.
pub(super) fn merge(
    repo: &Repo,
    parents: &[Commit],
    edits: Option<&Change>,
    side: Option<Side>,
    keep: &str,
) -> std::result::Result<(Merged, Option<Commit>), workspace::Error> {
    let merged = repo.merge(parents, side, keep)?;
    let Some(edits) = edits else { return Ok((merged, None)) };
    let (onto, files) = merged.into_parts();
    let (commit, more) = repo.graft(&onto, &edits.before, &edits.after, side, keep)?.into_parts();
    Ok((Merged::new(commit, files.into_iter().chain(more)), Some(onto)))
}

impl Site {
    fn in_worktree(
        repo: &Repo,
        owner: &str,
        worktree: Worktree,
        commit: &Commit,
        conflicts: Vec<String>,
    ) -> Self {
        let seat = Seat {
            folder: worktree.cwd().to_owned(),
            slot: Some(worktree.slot()),
            commit: commit.clone(),
        };
        let root = worktree.root().to_owned();
        Self {
            repo: repo.clone(),
            owner: owner.to_owned(),
            worktree: Some(worktree),
            root,
            seat,
            conflicts,
        }
    }

    pub fn env(&self) -> Vec<(String, Option<String>)> {
        self.worktree.as_ref().map(Worktree::env).unwrap_or_default()
    }

    /// A file that an agent wrote on purpose is its work, whatever git ignores. Gives back those
    /// that no commit may hold.
    pub fn include(&self, edited: &BTreeSet<String>) -> std::result::Result<Vec<String>, Failure> {
        let Some(worktree) = &self.worktree else { return Ok(Vec::new()) };
        let refused = worktree.include(edited.iter().map(Path::new))?;
        Ok(refused.iter().map(|path| path.display().to_string()).collect())
    }

    /// Commits whatever has changed here, by tool or by shell.
    pub fn record(&self, message: &str) -> std::result::Result<Change, Failure> {
        let before = self.seat.commit.clone();
        let Saved { commit: after, files } = match &self.worktree {
            Some(worktree) => worktree.commit(message, &self.owner)?,
            None => self.repo.record_in_place(&before, message, &self.owner)?,
        };
        Ok(Change { before, after, files })
    }

    /// Those of the conflicting files that still hold markers.
    pub fn unresolved(&self, commit: &Commit) -> std::result::Result<Vec<String>, Failure> {
        Ok(self.repo.markers(commit, &self.conflicts)?)
    }

    /// Keeps the folder as it is for the operator, and says where it is.
    pub fn park(self) -> std::result::Result<PathBuf, Failure> {
        self.worktree.map(Worktree::park).transpose()?;
        Ok(self.root)
    }
}

/// What a step had written when its hub died.
pub(super) fn recover(crew: &Crew, step: &Step, writes: bool) -> Result<Option<Change>> {
    let seat = step.progress.brief.as_ref().and_then(|brief| brief.seat.as_ref());
    let (Some(repo), Some(seat), true) = (&crew.repo, seat, writes) else { return Ok(None) };
    let owner = crew.owner(step.this_take());
    let before = step.commit().filter(|_| seat.slot.is_some()).unwrap_or(&seat.commit).clone();
    let saved = match seat.slot {
        Some(_) => repo.recover(&owner)?,
        None => Some(repo.record_in_place(&before, "Work that was cut off", &owner)?),
    };
    let saved = saved.filter(|saved| saved.commit != before);
    Ok(saved.map(|Saved { commit: after, files }| Change { before, after, files }))
}
