//! The slow work behind a board, which runs git or replays a journal. It is done one job at a time,
//! on a thread of its own, so that it never delays an ask.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::DiffSize;
use crate::engine::patterns::consensus_loop::ApplyStatus;
use crate::project::redact::Secrets;
use crate::project::{Project, Result};
use crate::store::{Journal, Layout, ProgressTracker, RunCommits, RunId, RunProgress};
use crate::turn::Commit;
use crate::workspace::Repo;

/// What has been computed about a run. It is cached on disk.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Analysis {
    pub derived: Option<DerivedProgress>,
    /// The latest measurement, which may be of an earlier result.
    pub measurement: Option<Measurement>,
}

/// The progress of a run, as derived from the journal. This is needed once for a run that an
/// earlier version stored, or whose published file was lost in a power cut.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct DerivedProgress {
    pub progress: RunProgress,
    /// Whether the journal said that the run was applied.
    pub is_applied: bool,
}

/// Everything that a [`Measurement`] depends on.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct MeasurementKey {
    pub commits: RunCommits,
    /// The heads that the run had when it was last applied.
    pub applied: Option<Vec<Commit>>,
}

/// What git says about a run's result.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Measurement {
    pub key: MeasurementKey,
    /// `None` if the run's commits are gone.
    pub result: Option<MeasuredResult>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct MeasuredResult {
    pub size: DiffSize,
    /// The changed files, with both names of a renamed one.
    pub paths: BTreeSet<String>,
    /// Whether the result has the same files as the one that was last applied.
    pub is_applied: bool,
}

/// Two runs' changes, which are to be compared.
pub(super) type ChangePair = [RunCommits; 2];

/// A piece of slow work on one project.
#[derive(Clone, PartialEq)]
pub(super) enum Job {
    Derive(RunId),
    Measure(RunId, MeasurementKey),
    Compare(ChangePair),
}

/// The result of a [`Job`].
pub(super) enum Finding {
    Derived(RunId, Box<DerivedProgress>),
    Measured(RunId, Measurement),
    /// The files in which the two changes touch the same lines.
    Compared(ChangePair, Vec<String>),
}

/// Carries out jobs for any of the user's projects.
pub(super) struct Analyzer {
    /// The project that the board was opened in, whose keys are redacted from the names of files.
    current: Project,
    /// The private repositories that have been opened, by the project's id.
    repos: HashMap<String, Repo>,
}

impl Analyzer {
    pub fn new(current: Project) -> Self {
        Self { current, repos: HashMap::new() }
    }

    pub fn run(&mut self, layout: &Layout, job: Job) -> Result<Finding> {
        Ok(match job {
            Job::Derive(run) => {
                let derived = derive(layout, &run)?;
                Finding::Derived(run, Box::new(derived))
            }
            Job::Measure(run, key) => {
                let result = self.measure(layout, &run, &key)?;
                Finding::Measured(run, Measurement { key, result })
            }
            Job::Compare([ours, theirs]) => {
                let repo = self.repo(layout)?;
                let files = repo.overlapping_files(
                    (&ours.base, &merge(&repo, &ours.heads)?),
                    (&theirs.base, &merge(&repo, &theirs.heads)?),
                )?;
                Finding::Compared([ours, theirs], self.redact(files))
            }
        })
    }

    fn measure(
        &mut self,
        layout: &Layout,
        run: &RunId,
        MeasurementKey { commits, applied }: &MeasurementKey,
    ) -> Result<Option<MeasuredResult>> {
        let repo = self.repo(layout)?;
        if !repo.has_commits(run.as_str())? {
            return Ok(None);
        }
        let result = merge(&repo, &commits.heads)?;
        let files = repo.changes(&commits.base, &result)?;
        let lines = |count: u64| usize::try_from(count).unwrap_or(usize::MAX);
        let size = files.iter().fold(DiffSize::default(), |sum, file| {
            sum + DiffSize { files: 1, added: lines(file.added), removed: lines(file.removed) }
        });
        // A follow-up that changes no file can still end in a new commit.
        let is_applied = match applied {
            Some(heads) => repo.tree_of(&merge(&repo, heads)?)? == repo.tree_of(&result)?,
            None => false,
        };
        let paths = files.into_iter().flat_map(|file| file.old_path.into_iter().chain([file.path]));
        let paths = self.redact(paths.collect()).into_iter().collect();
        Ok(Some(MeasuredResult { size, paths, is_applied }))
    }

    fn repo(&mut self, layout: &Layout) -> Result<Repo> {
        if let Some(repo) = self.repos.get(layout.id()) {
            return Ok(repo.clone());
        }
        let locations = layout.locations();
        let repo = Repo::open(&locations.project, &locations.state, layout.repository_name(), &[])?;
        self.repos.insert(layout.id().to_owned(), repo.clone());
        Ok(repo)
    }

    fn redact(&self, mut paths: Vec<String>) -> Vec<String> {
        Secrets::of(&self.current.catalog.config).redact_each(&mut paths);
        paths
    }
}

fn derive(layout: &Layout, id: &RunId) -> Result<DerivedProgress> {
    let journal = Journal::open(layout)?;
    let run = journal.replay(id)?;
    Ok(DerivedProgress {
        progress: ProgressTracker::new(&run, &journal, None).progress(&run),
        is_applied: journal.apply_status(id)? == Some(ApplyStatus::Applied),
    })
}

/// The merge of a run's heads. If they conflict, it has conflict markers.
fn merge(repo: &Repo, heads: &[Commit]) -> Result<Commit> {
    Ok(repo.merge_without_ref(heads, None)?.into_parts().0)
}
