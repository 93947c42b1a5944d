//! Reads what a run or a step changed, and applies those changes to the project. These functions
//! block.

use super::redact::Secrets;
use super::{Error, Project, Result};
use crate::engine::patterns::consensus_loop::ApplyStatus;
use crate::engine::patterns::race::Contestant;
use crate::engine::{Change, MergeInput, Run, RunVerdict, Step};
use crate::store::{Journal, RunId};
use crate::text::list;
use crate::tools::configures_agents;
use crate::turn::{Commit, MergeSide, RebaseTarget};
use crate::workspace;
use crate::workspace::{ApplyOutcome, ApplyReport, FileChange, MergeOutcome, Repo};

/// The difference between two commits of a run. Clones are cheap.
#[derive(Clone)]
pub struct Changes {
    pub(crate) repo: Repo,
    pub(crate) run: RunId,
    project: Project,
    pub(crate) from: Commit,
    pub(crate) to: Commit,
    /// Whether the changes were made in the project itself, so that there is nothing to apply.
    pub(crate) in_place: bool,
    /// Whether the run's verdict is that it passed.
    has_passed: bool,
}

impl Changes {
    /// What the operator must know about undoing the apply of changes that they have committed.
    pub const COMMIT_STAYS: &str =
        "you have committed these changes, and the commit stays; `git revert` takes that back";

    fn new(project: &Project, id: &RunId, run: &Run, repo: Repo, from: Commit, to: Commit) -> Self {
        let project = project.clone();
        let in_place = run.workspace.is_in_place();
        let has_passed = matches!(run.verdict(), Some(RunVerdict::Passed { .. }));
        Self { repo, run: id.clone(), project, from, to, in_place, has_passed }
    }

    /// Returns the changes from the run's snapshot to its result so far, or `None` if the run took
    /// no snapshot.
    pub fn of_run(project: &Project, id: &RunId, run: &Run) -> Result<Option<Self>> {
        let Some(base) = run.workspace.base() else { return Ok(None) };
        let repo = project.repo_of(id)?;
        let to = match repo.merge(&run.heads(), None, &format!("{id}/result"))? {
            MergeOutcome::Clean(commit) => commit,
            MergeOutcome::Conflict { files, .. } => {
                return Err(Error::Unmerged { run: id.clone(), files });
            }
        };
        Ok(Some(Self::new(project, id, run, repo, base.clone(), to)))
    }

    /// Returns a step's changes, or `None` if it changed nothing. `step` may be an earlier take.
    /// For a merge that isn't resolved yet, it returns the conflict.
    pub fn of_step(project: &Project, id: &RunId, run: &Run, step: &Step) -> Result<Option<Self>> {
        if step.spec.kind.merges() && step.result().is_none() {
            return Self::of_conflict(project, id, run, step);
        }
        let Some((from, to)) = step.range() else { return Ok(None) };
        Ok(Some(Self::new(project, id, run, project.repo_of(id)?, from.clone(), to.clone())))
    }

    /// Returns what a contestant has changed since its race began.
    pub fn of_contestant(
        project: &Project,
        id: &RunId,
        run: &Run,
        contestant: &Contestant,
    ) -> Result<Self> {
        let repo = project.repo_of(id)?;
        let ref_name = format!("{id}/result");
        let merge =
            |commits: &[Commit]| repo.merge(commits, None, &ref_name).map(|it| it.into_parts().0);
        let (from, to) = (merge(&contestant.start())?, merge(&contestant.heads())?);
        Ok(Self::new(project, id, run, repo, from, to))
    }

    /// Shows a conflict as a diff, from the merge resolved in favour of the earlier side to the
    /// merge with conflict markers.
    fn of_conflict(project: &Project, id: &RunId, run: &Run, step: &Step) -> Result<Option<Self>> {
        let repo = project.repo_of(id)?;
        let input = step.spec.kind.merge_input();
        let parents = run.parents(step);
        let ref_name = format!("{id}/result");
        let merge = |side| {
            merge_step(&repo, &parents, &input, side, &ref_name)
                .map(|(merged, _)| merged.into_parts().0)
        };
        let from = merge(Some(MergeSide::Ours))?;
        let to = merge(None)?;
        Ok(Some(Self::new(project, id, run, repo, from, to)))
    }

    pub fn files(&self) -> Result<Vec<FileChange>> {
        Ok(self.redact_paths(self.repo.changes(&self.from, &self.to)?))
    }

    /// Returns the redacted hunks of one of [`Changes::files`], for display.
    pub fn hunks(&self, file: &FileChange) -> Result<String> {
        Ok(self.project.redact(self.repo.file_diff(&self.from, &self.to, file)?))
    }

    /// A patch that `git apply` takes.
    pub fn patch(&self) -> Result<Vec<u8>> {
        Ok(self.repo.patch(&self.from, &self.to)?)
    }

    /// Returns the redacted patch, without the files that no model may read.
    pub(crate) fn patch_for_model(&self) -> Result<String> {
        Ok(self.project.redact(self.project.patch_for_model(&self.repo, &self.from, &self.to)?))
    }

    /// Returns the files that [`Changes::apply`] would change.
    pub fn unapplied(&self) -> Result<Vec<FileChange>> {
        if self.in_place {
            return Ok(Vec::new());
        }
        Ok(self.redact_paths(self.repo.unapplied(self.run.as_str(), &self.from, &self.to)?))
    }

    /// Whether a branch of the user's holds exactly this result.
    pub fn is_on_a_branch(&self) -> Result<bool> {
        Ok(self.repo.is_on_a_branch(self.run.as_str(), &self.to)?)
    }

    /// The files whose applied changes the operator has since replaced with lines of their own.
    pub(crate) fn replaced_files(&self) -> Result<Vec<String>> {
        if self.in_place {
            return Ok(Vec::new());
        }
        Ok(self.repo.replaced_files(self.run.as_str(), &self.from, &self.to)?)
    }

    /// Takes a snapshot to rebase the run onto: of the user's git ref `onto`, or else of the project
    /// as it stands. Returns `None` if the run is based on that already.
    pub fn rebase_target(&self, onto: Option<&str>) -> Result<Option<RebaseTarget>> {
        if let Some(interruption) = self.project.interruption(&self.run)? {
            return Err(Error::Usage(interruption.to_string()));
        }
        let run = self.run.as_str();
        let repo = match self.project.layout.remote_run(&self.run)? {
            Some(remote) => self.project.repo_for_host(&remote.host)?,
            None => self.repo.clone(),
        };
        Ok(match onto {
            Some(user_ref) => repo.rebase_target_at(run, &self.from, user_ref)?,
            None => repo.rebase_target(run, &self.from, &self.to)?,
        })
    }

    /// Returns a warning to show before applying, if any of the files configures the agents of
    /// later runs.
    pub fn agent_config_warning(files: &[FileChange]) -> Option<String> {
        let paths = files.iter().flat_map(|file| file.old_path.iter().chain([&file.path]));
        let steering: Vec<_> =
            paths.map(String::as_str).filter(|path| configures_agents(path)).collect();
        (!steering.is_empty()).then(|| {
            format!("this changes what agents may do or are told; read {}", steering.join(", "))
        })
    }

    /// Merges a run's changes into the project's files, or on a conflict changes nothing.
    ///
    /// It also returns the notes for the operator.
    pub fn apply(&self) -> Result<(ApplyOutcome, Vec<String>)> {
        self.ensure_not_in_place()?;
        let report = self.repo.apply(self.run.as_str(), &self.from, &self.to)?;
        if let ApplyOutcome::Done { .. } = report.applied {
            self.record_status(ApplyStatus::Applied);
        }
        let mut differing = report.differing.clone();
        Secrets::of(&self.project.catalog.config).redact_each(&mut differing);
        let (applied, mut notes) = self.redact_report(report);
        if self.has_passed && !differing.is_empty() && matches!(applied, ApplyOutcome::Done { .. })
        {
            let files = list(&differing);
            notes.push(format!(
                "the check hasn't run on these changes together with yours in {files}"
            ));
        }
        Ok((applied, notes))
    }

    /// Takes back the run's latest apply, or reverses its interrupted apply or rewind.
    ///
    /// It also returns the notes for the operator.
    pub fn undo_apply(&self) -> Result<(ApplyOutcome, Vec<String>)> {
        if self.in_place && self.project.interruption(&self.run)?.is_none() {
            self.ensure_not_in_place()?;
        }
        let (outcome, mut notes) = self.redact_report(self.repo.undo_apply(self.run.as_str())?);
        if !self.in_place && matches!(outcome, ApplyOutcome::Done { .. }) {
            notes.extend(self.is_committed().then(|| Self::COMMIT_STAYS.to_owned()));
            self.record_status(ApplyStatus::Discarded);
        }
        Ok((outcome, notes))
    }

    /// Whether the operator has committed the changes since they were last applied.
    pub fn is_committed(&self) -> bool {
        self.project.layout.annotations(&self.run).is_ok_and(|notes| notes.is_committed)
    }

    /// Redacts the files' paths, because a file's name can contain a key too.
    pub(crate) fn redact_paths(&self, mut files: Vec<FileChange>) -> Vec<FileChange> {
        let paths =
            files.iter_mut().flat_map(|file| file.old_path.iter_mut().chain([&mut file.path]));
        Secrets::of(&self.project.catalog.config).redact_each(paths);
        files
    }

    fn redact_report(
        &self,
        ApplyReport { mut applied, notes, .. }: ApplyReport,
    ) -> (ApplyOutcome, Vec<String>) {
        let secrets = Secrets::of(&self.project.catalog.config);
        if let ApplyOutcome::Done { files } | ApplyOutcome::Conflict { files } = &mut applied {
            secrets.redact_each(files);
        }
        (applied, notes.iter().map(|note| secrets.redact(note.to_string())).collect())
    }

    /// Stores whether the run was applied, for statistics and calibration. An error is ignored: the
    /// files have already changed, and the operation must not appear to have failed.
    fn record_status(&self, apply_status: ApplyStatus) {
        let _ = Journal::open(&self.project.layout)
            .and_then(|journal| journal.set_apply_status(&self.run, apply_status));
    }

    /// Like [`Changes::record_status`], for a result that is now on a branch.
    pub(crate) fn record_commit(&self, branch: &str) {
        self.record_status(ApplyStatus::Applied);
        let layout = &self.project.layout;
        let _ = layout.update_annotations(&self.run, |annotations| {
            annotations.is_committed = true;
            let request = annotations.pull_request.as_ref();
            annotations.is_unpushed |= request.is_some_and(|request| request.branch == branch);
        });
    }

    /// Makes a branch in the user's repository, and says how many commits that took.
    ///
    /// `describe` gives the commit message for each step that wrote something.
    pub fn branch(
        &self,
        name: &str,
        run: &Run,
        describe: impl Fn(&Step) -> Result<String>,
    ) -> Result<usize> {
        self.ensure_not_in_place()?;
        let mut steps: Vec<_> = run.result_steps().filter(|step| step.is_completed()).collect();
        steps.sort_by_key(|step| step.history.spans.last().map(|(_, end)| *end));
        let mut commits = Vec::new();
        if let Some(start) = run.workspace.start() {
            commits.push((
                self.from.clone(),
                start.clone(),
                "Take over an earlier run's work".to_owned(),
            ));
        }
        // Skip conflict resolutions. They start from a tree with conflict markers, which no commit
        // should contain. What a rebase brings is in the branch's first commit already.
        steps.retain(|step| step.resolution.is_none() && !step.spec.kind.is_rebase());
        for step in steps {
            if let Some((before, after)) = step.range() {
                commits.push((before.clone(), after.clone(), describe(step)?));
            }
        }
        let made = self.repo.create_branch(name, &self.from, &commits, &self.to)?;
        // The branch exists by now. Without this record, `discard` only asks when it needn't.
        let _ = self.repo.remember_branch(self.run.as_str(), name, &self.to);
        self.record_commit(name);
        Ok(made)
    }

    pub(crate) fn ensure_not_in_place(&self) -> Result<()> {
        if self.in_place {
            let cause = "worked in place, so its changes are in the project already; `rewind` takes them back";
            return Err(Error::Usage(format!("run {} {cause}", self.run)));
        }
        Ok(())
    }
}

/// Merges the parents, and then `input` with that. Returns the merge, and the change that it makes
/// if it is clean.
pub(crate) fn merge_step(
    repo: &Repo,
    parents: &[Commit],
    input: &MergeInput,
    side: Option<MergeSide>,
    ref_name: &str,
) -> std::result::Result<(MergeOutcome, Change), workspace::Error> {
    let (joined, conflicts) = repo.merge(parents, side, ref_name)?.into_parts();
    let (merged, files) = match input {
        MergeInput::Parents => (MergeOutcome::Clean(joined.clone()), Vec::new()),
        MergeInput::Edits(Change { before, after, files }) => {
            (repo.cherry_pick(&joined, before, after, side, ref_name)?, files.clone())
        }
        // The files that differ afterwards are the project's changes, and not the run's work.
        MergeInput::Project(target) => (repo.rebase(&joined, target, side, ref_name)?, Vec::new()),
    };
    let (after, more) = merged.into_parts();
    let outcome = MergeOutcome::new(after.clone(), conflicts.into_iter().chain(more));
    Ok((outcome, Change { before: joined, after, files }))
}
