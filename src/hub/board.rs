//! Tells an agent's changes to the blackboard from everyone else's, so that a rewind takes back
//! only those.
//!
//! The folder is live and shared, so it is recorded just before and just after each tool call that
//! names it; for a program that reports no tool calls, before and after its turn. If another step
//! may have written meanwhile, only the files that the call names count as this one's.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::order::Crew;
use crate::engine::{Change, News, Take};
use crate::turn::{Activity, Commit};
use crate::workspace::{self, Repo, Saved};

/// What any path into a blackboard holds, however it begins.
const SIGN: &str = "blackboard";

/// The takes that may be writing to a run's blackboard right now, each with whether it has been
/// the only one all along.
#[derive(Default)]
pub(super) struct Writers(Mutex<Vec<(Take, bool)>>);

impl Writers {
    fn enter(&self, take: Take) {
        self.leave(take);
        let mut writers = self.locked();
        writers.iter_mut().for_each(|(_, alone)| *alone = false);
        let alone = writers.is_empty();
        writers.push((take, alone));
    }

    /// Whether it was alone.
    fn leave(&self, take: Take) -> bool {
        self.locked().extract_if(.., |(writer, _)| *writer == take).any(|(_, alone)| alone)
    }

    fn locked(&self) -> MutexGuard<'_, Vec<(Take, bool)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) struct Board {
    crew: Arc<Crew>,
    take: Take,
    /// The calls under way that may write to it.
    calls: HashSet<String>,
    /// What the calls since `before` were aimed at.
    subjects: String,
    before: Option<Commit>,
}

impl Board {
    pub fn new(crew: Arc<Crew>, take: Take) -> Self {
        Self { crew, take, calls: HashSet::new(), subjects: String::new(), before: None }
    }

    pub async fn observe(&mut self, activity: &Activity) -> Option<News> {
        match activity {
            Activity::ToolStarted { call, tool, subject } => {
                if self.calls.is_empty() && self.before.take().is_some() {
                    self.crew.board_writers.leave(self.take);
                }
                let reads = matches!(tool.as_str(), "Read" | "Glob" | "Grep");
                if reads || !subject.contains(SIGN) {
                    return None;
                }
                self.calls.insert(call.clone());
                self.subjects = format!("{} {subject}", self.subjects);
                self.restart().await
            }
            Activity::ToolEnded { call, .. }
                if self.calls.remove(call) && self.calls.is_empty() =>
            {
                self.end().await
            }
            _ => None,
        }
    }

    /// The one call under way is only now about to run: what changed while it waited for
    /// permission isn't its doing.
    pub async fn restart(&mut self) -> Option<News> {
        if self.calls.len() == 1 { self.begin().await } else { None }
    }

    pub async fn begin(&mut self) -> Option<News> {
        self.crew.board_writers.enter(self.take);
        let (folder, owner) = (self.crew.blackboard(), self.crew.owner(self.take));
        match self.with_repo(move |repo| repo.snapshot_folder(&folder, None, &owner)).await? {
            Ok(saved) => self.before = Some(saved.commit),
            Err(notice) => return Some(notice),
        }
        None
    }

    pub async fn end(&mut self) -> Option<News> {
        let (before, subjects) = (self.before.take()?, std::mem::take(&mut self.subjects));
        let (crew, take) = (self.crew.clone(), self.take);
        let own_change = move |repo: &Repo| {
            let owner = crew.owner(take);
            let saved = repo.snapshot_folder(&crew.blackboard(), Some(&before), &owner);
            let alone = crew.board_writers.leave(take);
            let Saved { commit: mut after, mut files } = saved?;
            if !alone {
                files.retain(|file| names(&subjects, file));
                after = repo.narrow(&before, &after, &files, &owner)?;
            }
            Ok(Change { before, after, files })
        };
        match self.with_repo(own_change).await? {
            Ok(change) => (!change.files.is_empty()).then_some(News::BoardChanged(change)),
            Err(notice) => Some(notice),
        }
    }

    async fn with_repo<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Repo) -> Result<T, workspace::Error> + Send + 'static,
    ) -> Option<Result<T, News>> {
        let repo = self.crew.repo.clone()?;
        let notice = |cause| {
            News::Notice(format!("a rewind won't take back this change to the blackboard: {cause}"))
        };
        Some(tokio::task::spawn_blocking(move || work(&repo)).await.ok()?.map_err(notice))
    }
}

/// Whether a path or a command ends a word with this file of the blackboard.
fn names(subjects: &str, file: &str) -> bool {
    let tail = format!("/{file}");
    subjects.match_indices(&tail).any(|(start, _)| {
        subjects[start + tail.len()..]
            .chars()
            .next()
            .is_none_or(|next| " \t\n;&|)\"'".contains(next))
    })
}
