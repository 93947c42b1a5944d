//! Prepares the folder in which an attempt works, and records what the attempt changed there. These
//! functions block.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use super::request::{CheckoutSpec, StepAction, StepRequest};
use crate::engine::{AttemptResult, Change, ConflictResolution, MergeInput, Step, WorkDir};
use crate::permissions::{Grant, Rule, RuleRoots, Tool};
use crate::project::Result;
use crate::project::changes::merge_step;
use crate::project::run_context::RunContext;
use crate::turn::{Access, Commit, Failure};
use crate::workspace::{
    self, FileChange, MergeOutcome, Repo, SavedCommit, UnreadableFiles, Worktree,
};

/// The folder in which one attempt works: a leased worktree, or the project itself.
pub(crate) struct StepWorkspace {
    pub repo: Repo,
    owner: String,
    /// `None` if the run works in place.
    pub worktree: Option<Worktree>,
    pub root: PathBuf,
    pub work_dir: WorkDir,
    /// The rules for the files that the sandbox stops commands from reading.
    read_rules: Vec<Rule>,
    /// The conflicting files that a merge step has to resolve.
    pub conflicts: Vec<String>,
    /// The merge as git left it, before anyone worked on its conflicts.
    conflicted: Option<Commit>,
    /// The files that an agent edited, but that must not be committed.
    left_out: Mutex<BTreeSet<String>>,
}

/// The result of preparing an attempt's workspace.
pub(crate) enum CheckoutResult {
    Ready(Box<StepWorkspace>),
    /// The step touches no files.
    NotNeeded,
    /// The attempt has already ended, with a clean merge or a conflict, and needs no folder.
    Finished(AttemptResult, Option<Change>),
}

impl From<workspace::Error> for Failure {
    fn from(cause: workspace::Error) -> Self {
        Self::Setup(cause.to_string())
    }
}

pub(crate) fn prepare(
    context: &RunContext,
    request: &StepRequest,
) -> std::result::Result<CheckoutResult, Failure> {
    let Some(repo) = &context.repo else { return Ok(CheckoutResult::NotNeeded) };
    let owner = context.owner(request.take);
    let (parents, own, slot) = match &request.checkout {
        CheckoutSpec::None => return Ok(CheckoutResult::NotNeeded),
        CheckoutSpec::Worktree { parents, own, slot, .. } => (parents, own, *slot),
        CheckoutSpec::InPlace { tip } => {
            // What the operator has edited since the last step is not this step's work.
            let commit = match request.access {
                Access::Write => {
                    repo.record_in_place(
                        tip,
                        "Edits between steps",
                        &format!("{}/between", context.run),
                    )?
                    .1
                    .commit
                }
                Access::Read | Access::None => tip.clone(),
            };
            let work_dir = WorkDir {
                folder: context.project.catalog.locations.project.clone(),
                slot: None,
                commit,
            };
            return Ok(CheckoutResult::Ready(Box::new(StepWorkspace::new(
                repo, &owner, None, work_dir,
            ))));
        }
    };
    let lease = |commit: &Commit| -> std::result::Result<StepWorkspace, Failure> {
        let worktree = match request.action {
            StepAction::Agent(_) | StepAction::Merge { .. } => {
                repo.lease_worktree(commit, &owner, slot)?
            }
            StepAction::Check(_)
            | StepAction::Command { .. }
            | StepAction::Gate { .. }
            | StepAction::CrossCheck { .. }
            | StepAction::Script { .. } => repo.lease_check_worktree(commit, &owner)?,
        };
        StepWorkspace::in_worktree(repo, &owner, worktree, commit)
            .with_read_rules(read_rules(context, request))
    };

    let StepAction::Merge { resolution, input, conflicts_left, .. } = &request.action else {
        let start = match own {
            Some(own) => MergeOutcome::Clean(own.clone()),
            None => repo.merge(parents, None, &owner)?,
        };
        return match start {
            MergeOutcome::Clean(mut commit) => {
                if let StepAction::CrossCheck { tests: Some(tests), .. } = &request.action {
                    commit = tests.add_to(repo, &commit, &owner)?;
                }
                Ok(CheckoutResult::Ready(Box::new(lease(&commit)?)))
            }
            MergeOutcome::Conflict { files, .. } => {
                Ok(CheckoutResult::Finished(AttemptResult::Conflict { files, edit_in: None }, None))
            }
        };
    };

    let parked = repo.reclaim(&owner)?;
    let side = match resolution {
        Some(ConflictResolution::Side(side)) => Some(*side),
        _ => None,
    };
    let (merged, mut change) = merge_step(repo, parents, input, side, &owner)?;
    match (merged, resolution, parked) {
        (MergeOutcome::Clean(after), ..) => {
            if let (Some(own), Some(files)) = (own, conflicts_left) {
                change.after = repo.commit_only_files(own, &after, files, &owner)?;
            }
            if let MergeInput::Parents = input {
                change.before = change.after.clone();
            }
            Ok(CheckoutResult::Finished(AttemptResult::Merged, Some(change)))
        }
        (MergeOutcome::Conflict { files, .. }, None, _) => {
            Ok(CheckoutResult::Finished(AttemptResult::Conflict { files, edit_in: None }, None))
        }
        (MergeOutcome::Conflict { commit, files }, Some(_), parked) => {
            let start = own.as_ref().unwrap_or(&commit);
            let workspace = match parked {
                // Continue from whatever the operator has resolved so far.
                Some(worktree) => StepWorkspace::in_worktree(repo, &owner, worktree, start),
                None => lease(start)?,
            };
            Ok(CheckoutResult::Ready(Box::new(StepWorkspace {
                conflicts: files,
                conflicted: Some(commit),
                ..workspace
            })))
        }
    }
}

/// The deny and ask rules for reading paths, if a sandbox is there to enforce them.
fn read_rules(context: &RunContext, request: &StepRequest) -> Vec<Rule> {
    let mut rules = [context.rules.deny_rules(), context.rules.ask_rules()].concat();
    if let StepAction::Agent(agent) | StepAction::Merge { agent: Some(agent), .. } = &request.action
    {
        rules.extend(Grant::new(&agent.tools).denied);
    }
    rules.retain(|rule| {
        rule.is_about_paths() && rule.is_for(Tool::Read) && context.project.has_sandbox()
    });
    rules
}

impl StepWorkspace {
    fn new(repo: &Repo, owner: &str, worktree: Option<Worktree>, work_dir: WorkDir) -> Self {
        Self {
            repo: repo.clone(),
            owner: owner.to_owned(),
            root: worktree.as_ref().map_or(repo.top(), Worktree::root).to_owned(),
            worktree,
            work_dir,
            read_rules: Vec::new(),
            conflicts: Vec::new(),
            conflicted: None,
            left_out: Mutex::default(),
        }
    }

    fn in_worktree(repo: &Repo, owner: &str, worktree: Worktree, commit: &Commit) -> Self {
        let work_dir = WorkDir {
            folder: worktree.cwd().to_owned(),
            slot: Some(worktree.slot()),
            commit: commit.clone(),
        };
        Self::new(repo, owner, Some(worktree), work_dir)
    }

    /// Keeps what these rules cover out of the git history of a worktree that was just leased.
    fn with_read_rules(mut self, rules: Vec<Rule>) -> std::result::Result<Self, Failure> {
        if let Some(worktree) = self.worktree.as_mut()
            && !rules.is_empty()
        {
            let top = &self.root;
            let roots = RuleRoots::new(&self.root, &self.work_dir.folder, self.repo.top());
            let covers =
                |path: &Path| rules.iter().any(|rule| rule.covers_path(&top.join(path), &roots));
            let written = rules.iter().map(|rule| format!("{rule} {:?}", rule.exceptions()));
            let name = written.collect::<Vec<_>>().join("\n");
            worktree.filter_history(
                &self.work_dir.commit,
                &UnreadableFiles { name, covers: &covers },
            )?;
        }
        Ok(Self { read_rules: rules, ..self })
    }

    /// Returns the workspace for another run of the check, in which `files` are as the check left
    /// them in `after`.
    pub fn keep_rewrites(
        workspace: Arc<Self>,
        after: &Commit,
        files: &[FileChange],
    ) -> std::result::Result<Arc<Self>, Failure> {
        let repo = workspace.repo.clone();
        let owner = workspace.owner.clone();
        let work_dir = workspace.work_dir.clone();
        if workspace.worktree.is_none() {
            let work_dir = WorkDir { commit: after.clone(), ..work_dir };
            return Ok(Arc::new(Self::new(&repo, &owner, None, work_dir)));
        }
        let paths = files.iter().flat_map(|file| &file.real_paths);
        let paths: Vec<_> = paths.map(|path| OsStr::from_bytes(path)).collect();
        let kept = repo.commit_only_files(&work_dir.commit, after, &paths, &owner)?;
        // End the lease first, so that the same worktree and its caches are reused.
        let rules = workspace.read_rules.clone();
        drop(workspace);
        let worktree = repo.lease_check_worktree(&kept, &owner)?;
        Self::in_worktree(&repo, &owner, worktree, &kept).with_read_rules(rules).map(Arc::new)
    }

    /// Saves the file at `path`, relative to the working folder, before a file tool writes it. In
    /// place, git may ignore the file, and then no other copy of it exists.
    pub fn preserve(&self, path: &str) -> std::result::Result<(), workspace::Error> {
        let real = crate::paths::resolve(&self.work_dir.folder.join(path)).unwrap_or_default();
        match real.strip_prefix(&self.root) {
            Ok(path) if self.worktree.is_none() => {
                self.repo.record_before_write(&self.owner, &self.work_dir.commit, path)
            }
            _ => Ok(()),
        }
    }

    /// Marks a file that a file tool wrote as the agent's work, even if git ignores it. The mark is
    /// saved at once, so that it survives if the hub is killed before the step ends.
    pub fn include(&self, path: &str) -> std::result::Result<(), workspace::Error> {
        if let Some(worktree) = &self.worktree
            && !worktree.include([Path::new(path)])?.is_empty()
        {
            self.left_out.lock().unwrap_or_else(PoisonError::into_inner).insert(path.to_owned());
        }
        Ok(())
    }

    /// The files that [`Self::include`] had to refuse.
    pub fn left_out(&self) -> Vec<String> {
        self.left_out.lock().unwrap_or_else(PoisonError::into_inner).iter().cloned().collect()
    }

    /// Commits whatever has changed here, by tool or by shell.
    pub fn record(&self, message: &str) -> std::result::Result<Change, Failure> {
        let (before, SavedCommit { commit: after, files }) = match &self.worktree {
            Some(worktree) => {
                (self.work_dir.commit.clone(), worktree.commit(message, &self.owner)?)
            }
            None => self.repo.record_in_place(&self.work_dir.commit, message, &self.owner)?,
        };
        Ok(Change { before, after, files })
    }

    /// Returns the conflicting files that still contain conflict markers in `commit`.
    pub fn unresolved(&self, commit: &Commit) -> std::result::Result<Vec<String>, Failure> {
        Ok(self.repo.files_with_markers(commit, &self.conflicts)?)
    }

    /// Returns the conflicting files that have no markers, and that nobody has changed in `commit`.
    pub fn undecided(&self, commit: &Commit) -> std::result::Result<Vec<String>, Failure> {
        let Some(conflicted) = &self.conflicted else { return Ok(Vec::new()) };
        Ok(self.repo.untouched_conflicts(conflicted, commit, &self.conflicts)?)
    }

    /// Keeps the folder as it is for the operator to edit, and returns its path.
    pub fn reserve(self) -> std::result::Result<PathBuf, Failure> {
        if let Some(worktree) = self.worktree {
            worktree.reserve()?;
        }
        Ok(self.root)
    }
}

/// Returns the change between two commits, or `None` if they hold the same files.
pub(crate) fn change_between(
    repo: &Repo,
    before: Commit,
    after: Commit,
) -> std::result::Result<Option<Change>, Failure> {
    let files = repo.changed_files(&before.0, &after.0)?;
    Ok((!files.is_empty()).then_some(Change { before, after, files }))
}

/// Recovers the changes that a step had made when its hub died.
pub(crate) fn recover(context: &RunContext, step: &Step, writes: bool) -> Result<Option<Change>> {
    let work_dir =
        step.history.sent_prompt.as_ref().and_then(|sent_prompt| sent_prompt.work_dir.as_ref());
    let (Some(repo), Some(work_dir), true) = (&context.repo, work_dir, writes) else {
        return Ok(None);
    };
    let owner = context.owner(step.this_take());
    let before =
        step.commit().filter(|_| work_dir.slot.is_some()).unwrap_or(&work_dir.commit).clone();
    let recovered = match work_dir.slot {
        Some(_) => repo.recover(&owner)?.map(|saved| (before, saved)),
        None => Some(repo.record_in_place(&before, "Work that was cut off", &owner)?),
    };
    let recovered = recovered.filter(|(before, saved)| saved.commit != *before);
    Ok(recovered.map(|(before, SavedCommit { commit: after, files })| Change {
        before,
        after,
        files,
    }))
}
