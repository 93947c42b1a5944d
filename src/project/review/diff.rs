//! The two commits that a review compares, and the files in which they differ.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::conflict_markers::MarkerLabels;
use crate::engine::{Run, Step, StepId};
use crate::project::redact::Secrets;
use crate::project::run_context::owner_of;
use crate::project::{Changes, Project, Result};
use crate::store::RunId;
use crate::turn::{Access, Commit};
use crate::workspace::{FileChange, Repo};

/// The changes that a review shows.
#[derive(Clone)]
pub enum DiffTarget {
    /// Everything that the run has changed.
    Run,
    /// What the run has changed since this earlier state of its files.
    Since(Commit),
    /// The changes of one take of a step.
    Step(Box<Step>),
    /// The changes of the race's contestant with this letter and this first step.
    Contestant(char, StepId),
}

impl DiffTarget {
    /// Whether these changes are part of the run's result, so that a comment or an edit can apply.
    pub fn is_part_of_result(&self, run: &Run) -> bool {
        match self {
            Self::Run | Self::Since(_) => true,
            Self::Step(step) => run.is_part_of_result(step),
            Self::Contestant(_, first) => run.is_part_of_result(&run[*first]),
        }
    }
}

/// The path of a file from the top of the repository. The empty path, which is the default, stands
/// for the project as a whole.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FilePath {
    /// The path for display. It may have lost invalid bytes or a redacted key.
    pub shown: String,
    bytes: Vec<u8>,
}

impl FilePath {
    pub(super) fn new(shown: String, real: &Path) -> Self {
        Self { shown, bytes: real.as_os_str().as_bytes().to_vec() }
    }

    pub fn is_whole_project(&self) -> bool {
        self.bytes.is_empty()
    }

    pub(super) fn real(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.bytes))
    }
}

/// One file of a review.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReviewFile {
    pub path: FilePath,
    /// `None` for a file that is listed only because a comment or a finding is about it.
    pub change: Option<FileChange>,
    /// Identifies the contents and the mode of a changed file, so that a later change is noticed.
    pub version: String,
    pub changed_since_last_look: bool,
}

impl ReviewFile {
    pub fn unchanged(path: FilePath) -> Self {
        Self { path, change: None, version: String::new(), changed_since_last_look: false }
    }
}

impl From<FileChange> for ReviewFile {
    fn from(change: FileChange) -> Self {
        let path = FilePath::new(change.path.clone(), &change.real_path());
        Self { change: Some(change), ..Self::unchanged(path) }
    }
}

/// The difference between two states of a run's files. Unlike [`Changes`], it includes what running
/// steps have not committed yet, so it can't be applied.
#[derive(Clone)]
pub struct ReviewDiff {
    pub(super) project: Project,
    pub(super) repo: Repo,
    pub(super) run: RunId,
    pub from: Commit,
    pub to: Commit,
    /// The commits of the steps' recorded work that `to` was made from.
    recorded: Vec<Commit>,
    /// The commits in the history of `to` that hold uncommitted work, each with its step.
    pub(super) in_progress: BTreeMap<Commit, StepId>,
    pub(super) marker_labels: MarkerLabels,
    /// Why the uncommitted work of a running step is missing, if its files couldn't be read.
    pub warning: Option<String>,
}

impl ReviewDiff {
    /// Reads the changes of `target` as they are now, or returns `None` if there is nothing to
    /// compare. If nothing differs from the `previous` diff, its commit is used again.
    ///
    /// Where parallel steps conflict, the files have conflict markers.
    pub fn read(
        project: &Project,
        id: &RunId,
        run: &Run,
        target: &DiffTarget,
        previous: Option<&Self>,
    ) -> Result<Option<Self>> {
        let Some(base) = run.workspace.base() else { return Ok(None) };
        let running = run.running.iter().map(|step| &run[*step]);
        let mut writers: Vec<_> = running.filter(|step| is_writing(run, step)).collect();
        if let DiffTarget::Run | DiffTarget::Since(_) = target {
            writers.retain(|writer| run.is_part_of_result(writer));
        }
        let (from, recorded) = match target {
            DiffTarget::Contestant(_, first) => {
                let race = run.race_around(&run[*first]);
                let Some(contestant) = race.as_ref().and_then(|race| race.contestant(*first))
                else {
                    return Ok(None);
                };
                writers.retain(|writer| writer.contestant == Some(*first));
                let changes = Changes::of_contestant(project, id, run, contestant)?;
                (changes.from, vec![changes.to])
            }
            DiffTarget::Run => (base.clone(), run.heads()),
            DiffTarget::Since(earlier) => (earlier.clone(), run.heads()),
            DiffTarget::Step(take) => {
                let current = run.step(take.id).filter(|step| step.take == take.take);
                let step = current.unwrap_or(take);
                writers.retain(|writer| writer.this_take() == step.this_take());
                match (Changes::of_step(project, id, run, step)?, step.work_dir()) {
                    (Some(changes), _) => (changes.from, vec![changes.to]),
                    (None, Some(start)) => (start.commit.clone(), vec![start.commit.clone()]),
                    // The step's worktree is still being prepared, so its diff is empty for now.
                    (None, None) if step.is_running() => (base.clone(), vec![base.clone()]),
                    (None, None) => return Ok(None),
                }
            }
        };
        let mut diff = Self {
            project: project.clone(),
            repo: project.repo_of(id)?,
            run: id.clone(),
            to: from.clone(),
            from,
            recorded,
            in_progress: BTreeMap::new(),
            marker_labels: MarkerLabels::default(),
            warning: None,
        };
        writers.into_iter().for_each(|step| diff.add_work_in_progress(step));
        diff.merge_work(previous)?;
        diff.marker_labels = MarkerLabels::of(run, &diff.in_progress);
        Ok(Some(diff))
    }

    fn add_work_in_progress(&mut self, step: &Step) {
        let Some(work_dir) = step.work_dir() else { return };
        let read = match work_dir.slot {
            Some(slot) => self.repo.work_in_progress(slot, &owner_of(&self.run, step.this_take())),
            None => self.repo.work_in_progress_in_place(&work_dir.commit).map(Some),
        };
        match read {
            Ok(Some(commit)) if commit != work_dir.commit && !self.recorded.contains(&commit) => {
                self.in_progress.insert(commit, step.id);
            }
            Ok(_) => {}
            Err(cause) => {
                let warning = format!("The latest edits of {} are missing: {cause}", step.name());
                self.warning = Some(self.project.redact(warning));
            }
        }
    }

    /// Sets `to` to the merge of the recorded and the uncommitted work. Only a state of the files
    /// that is new gets a ref, so that refreshing an unchanged diff adds none.
    fn merge_work(&mut self, previous: Option<&Self>) -> Result<()> {
        let commits: Vec<_> =
            self.recorded.iter().chain(self.in_progress.keys()).cloned().collect();
        (self.to, _) = self.repo.merge_without_ref(&commits, None)?.into_parts();
        if let Some(previous) = previous
            && previous.recorded == self.recorded
            && previous.in_progress.len() == self.in_progress.len()
            && self.repo.changed_files(&previous.to.0, &self.to.0)?.is_empty()
        {
            self.to = previous.to.clone();
            self.in_progress = previous.in_progress.clone();
        } else if !self.recorded.contains(&self.to) {
            self.repo.pin(&self.to, &self.ref_prefix())?;
        }
        Ok(())
    }

    /// Whether a running step has changes here that it hasn't committed yet.
    pub fn has_work_in_progress(&self) -> bool {
        !self.in_progress.is_empty()
    }

    /// The changed files in path order. `last_look` is the state that the operator saw last time.
    pub fn files(&self, last_look: Option<&Commit>) -> Result<Vec<ReviewFile>> {
        let mut versions = self.repo.file_versions(&self.from, &self.to)?;
        let changed_since: BTreeSet<_> = match last_look {
            Some(earlier) => self.repo.file_versions(earlier, &self.to)?.into_keys().collect(),
            None => BTreeSet::new(),
        };
        let mut changes = self.repo.changes(&self.from, &self.to)?;
        let paths =
            changes.iter_mut().flat_map(|file| file.old_path.iter_mut().chain([&mut file.path]));
        Secrets::of(&self.project.catalog.config).redact_each(paths);
        let file = |change: FileChange| {
            let path = change.real_path();
            ReviewFile {
                version: versions.remove(&path).unwrap_or_default(),
                changed_since_last_look: changed_since.contains(&path),
                ..change.into()
            }
        };
        Ok(changes.into_iter().map(file).collect())
    }

    /// The prefix of the refs that keep the review's commits until the run is discarded.
    pub(super) fn ref_prefix(&self) -> String {
        format!("{}/review", self.run)
    }

    /// Converts a path from the top of the repository into one from the project's folder, in which
    /// agents and editors are started.
    pub(super) fn path_from_project(&self, path: &Path) -> PathBuf {
        let project = self.repo.project_prefix();
        let shared = project.iter().zip(path).take_while(|(ours, theirs)| ours == theirs).count();
        let upwards = project.iter().skip(shared).map(|_| OsStr::new(".."));
        upwards.chain(path.iter().skip(shared)).collect()
    }
}

/// Whether a running step is one whose edits will become part of the run's result.
fn is_writing(run: &Run, step: &Step) -> bool {
    step.spec.kind.is_agent() && run.access(step) == Access::Write && !run.policy(step).judges()
}
