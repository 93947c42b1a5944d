//! Separates an agent's changes to the blackboard from everyone else's, so that a rewind reverts
//! only that agent's.
//!
//! The folder is live and shared, so a snapshot is taken just before and just after each tool call
//! that mentions it. For a program that reports no tool calls, that happens before and after its
//! turn. If another step may have written in between, only the files that the call mentions count
//! as this step's.
//!
//! Permission rules can't see what a shell command writes, so a member's write to another member's
//! file is reverted here.

use std::collections::HashSet;
use std::sync::Arc;

use super::request::StepRequest;
use crate::engine::{Change, StepUpdate, Take};
use crate::project::blackboard_writers::ForeignWrite;
use crate::project::run_context::RunContext;
use crate::turn::{Activity, Commit};
use crate::workspace::{self, ApplyOutcome, Repo, SavedCommit};

/// A word that every path into a blackboard contains, whether it is relative or absolute.
const PATH_MARKER: &str = "blackboard";

/// Works out which changes to the blackboard one attempt made.
pub(crate) struct BlackboardTracker {
    context: Arc<RunContext>,
    take: Take,
    protected_files: Vec<String>,
    /// The files that the step's member declares. `None` if the step isn't a member of a
    /// blackboard.
    own_files: Option<Vec<String>>,
    /// The ids of the running tool calls that may write to the blackboard.
    calls: HashSet<String>,
    /// The paths and commands of the tool calls since the snapshot `before`.
    subjects: String,
    before: Option<Commit>,
    /// Set from when a call names another member's file until any write to it has been reverted.
    foreign_write: Option<ForeignWrite>,
}

impl BlackboardTracker {
    pub fn new(context: Arc<RunContext>, request: &StepRequest) -> Self {
        let take = request.take;
        let protected_files = request.protected_files.clone();
        Self {
            context,
            take,
            protected_files,
            own_files: request.own_files.clone(),
            calls: HashSet::new(),
            subjects: String::new(),
            before: None,
            foreign_write: None,
        }
    }

    pub async fn observe(&mut self, activity: &Activity) -> Vec<StepUpdate> {
        match activity {
            Activity::ToolStarted { call, tool, subject } => {
                if self.calls.is_empty() && self.before.take().is_some() {
                    self.context.blackboard_writers.leave(self.take);
                }
                let reads = matches!(tool.as_str(), "Read" | "Glob" | "Grep");
                if reads || !subject.contains(PATH_MARKER) {
                    return Vec::new();
                }
                if self.protected_files.iter().any(|file| subject.contains(file)) {
                    self.foreign_write.get_or_insert_with(|| self.context.foreign_writes.begin());
                }
                self.calls.insert(call.clone());
                self.subjects = format!("{} {subject}", self.subjects);
                self.restart().await.into_iter().collect()
            }
            Activity::ToolEnded { call, .. }
                if self.calls.remove(call) && self.calls.is_empty() =>
            {
                self.end().await
            }
            _ => Vec::new(),
        }
    }

    /// Takes the first snapshot again if exactly one call is open, because that call is only now
    /// about to run. It didn't cause what changed while it waited for permission.
    pub async fn restart(&mut self) -> Option<StepUpdate> {
        if self.calls.len() == 1 { self.begin().await } else { None }
    }

    pub async fn begin(&mut self) -> Option<StepUpdate> {
        self.context.blackboard_writers.enter(self.take);
        let folder = self.context.blackboard();
        let owner = self.context.owner(self.take);
        match self.with_repo(move |repo| repo.snapshot_folder(&folder, None, &owner)).await? {
            Ok(saved) => self.before = Some(saved.commit),
            Err(notice) => return Some(notice),
        }
        None
    }

    pub async fn end(&mut self) -> Vec<StepUpdate> {
        let _until_reverted = self.foreign_write.take();
        let Some(before) = self.before.take() else { return Vec::new() };
        let subjects = std::mem::take(&mut self.subjects);
        let context = self.context.clone();
        let take = self.take;
        let others = self.protected_files.clone();
        let own = self.own_files.clone();
        let own_change = move |repo: &Repo| {
            let owner = context.owner(take);
            let saved = repo.snapshot_folder(&context.blackboard(), Some(&before), &owner);
            let alone = context.blackboard_writers.leave(take);
            let SavedCommit { commit: after, mut files } = saved?;
            let changed = files.len();
            let mut updates = Vec::new();
            if alone {
                // A change to a file that the call doesn't name may be the operator's.
                let foreign_files = files
                    .extract_if(.., |file| others.contains(file) && subjects.contains(&**file));
                for file in foreign_files {
                    let foreign_write = repo.commit_only_files(
                        &before,
                        &after,
                        std::slice::from_ref(&file),
                        &owner,
                    )?;
                    updates.push(StepUpdate::Notice(revert_foreign_write(
                        &context,
                        repo,
                        take,
                        &file,
                        &before,
                        &foreign_write,
                    )?));
                }
                // A member's own files are those that it declares or mentions. The operator may
                // have changed the others.
                files.retain(|file| {
                    own.as_ref().is_none_or(|own| own.contains(file) || subjects.contains(&**file))
                });
            } else {
                files.retain(|file| mentions_file(&subjects, file) && !others.contains(file));
            }
            let is_whole = files.len() == changed;
            let after = if is_whole {
                after
            } else {
                repo.commit_only_files(&before, &after, &files, &owner)?
            };
            if !files.is_empty() {
                updates.push(StepUpdate::BoardChanged(Change { before, after, files }));
            }
            Ok(updates)
        };
        self.with_repo(own_change)
            .await
            .unwrap_or(Ok(Vec::new()))
            .unwrap_or_else(|notice| vec![notice])
    }

    async fn with_repo<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Repo) -> Result<T, workspace::Error> + Send + 'static,
    ) -> Option<Result<T, StepUpdate>> {
        let repo = self.context.repo.clone()?;
        let notice = |cause| {
            StepUpdate::Notice(format!(
                "a rewind won't take back this change to the blackboard: {cause}"
            ))
        };
        Some(tokio::task::spawn_blocking(move || work(&repo)).await.ok()?.map_err(notice))
    }
}

/// Reverts a write to another member's file, and saves the written text separately. Returns a
/// notice that says what happened.
fn revert_foreign_write(
    context: &RunContext,
    repo: &Repo,
    take: Take,
    file: &str,
    before: &Commit,
    after: &Commit,
) -> Result<String, workspace::Error> {
    let layout = &context.project.layout;
    let wrong = format!("it changed {file}, which isn't its to write");
    let text = layout.read_blackboard_file(&context.run, file).unwrap_or_default();
    let aside = match layout.write_result_file(
        &context.run,
        &format!("{take}-{}", file.replace('/', "-")),
        &text,
    ) {
        Ok(aside) => aside,
        Err(cause) => return Ok(format!("{wrong}, and that can't be put back: {cause}")),
    };
    let change = [(before, after)];
    Ok(match repo.revert_folder(context.run.as_str(), &context.blackboard(), &change, None)? {
        ApplyOutcome::Conflict { .. } => format!("{wrong}, and that has been edited again since"),
        _ => format!("{wrong}. It was put back, and its version is {}", aside.display()),
    })
}

/// Whether a word in `subjects` is a path that ends with `file`.
fn mentions_file(subjects: &str, file: &str) -> bool {
    let tail = format!("/{file}");
    subjects.match_indices(&tail).any(|(start, _)| {
        subjects[start + tail.len()..]
            .chars()
            .next()
            .is_none_or(|next| " \t\n;&|)\"'".contains(next))
    })
}
