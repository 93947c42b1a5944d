//! Tells an agent's changes to the blackboard from everyone else's, so that a rewind takes back
//! only those.
//!
//! The folder is live and shared, so it is recorded just before and just after each tool call that
//! names it. A program that reports no tool calls is credited with all that changes while it runs.

use std::collections::HashSet;
use std::sync::Arc;

use super::order::Crew;
use crate::engine::{Change, News, Take};
use crate::turn::{Activity, Commit};
use crate::workspace::Saved;

/// What any path into a blackboard holds, however it begins.
const SIGN: &str = "blackboard";

pub(super) struct Board {
    crew: Arc<Crew>,
    take: Take,
    /// The calls under way that may write to it.
    calls: HashSet<String>,
    before: Option<Commit>,
}

impl Board {
    pub fn new(crew: Arc<Crew>, take: Take) -> Self {
        Self { crew, take, calls: HashSet::new(), before: None }
    }

    pub async fn observe(&mut self, activity: &Activity) -> Option<News> {
        match activity {
            Activity::ToolStarted { call, tool, subject } => {
                if self.calls.is_empty() {
                    self.before = None;
                }
                let reads = matches!(tool.as_str(), "Read" | "Glob" | "Grep");
                if reads || !subject.contains(SIGN) {
                    return None;
                }
                self.calls.insert(call.clone());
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
        match self.record(None).await? {
            Ok(saved) => self.before = Some(saved.commit),
            Err(notice) => return Some(notice),
        }
        None
    }

    pub async fn end(&mut self) -> Option<News> {
        let before = self.before.take()?;
        match self.record(Some(before.clone())).await? {
            Ok(Saved { files, .. }) if files.is_empty() => None,
            Ok(Saved { commit: after, files }) => {
                Some(News::BoardChanged(Change { before, after, files }))
            }
            Err(notice) => Some(notice),
        }
    }

    async fn record(&self, parent: Option<Commit>) -> Option<Result<Saved, News>> {
        let (repo, folder, owner) =
            (self.crew.repo.clone()?, self.crew.blackboard(), self.crew.owner(self.take));
        let saved = tokio::task::spawn_blocking(move || {
            repo.snapshot_folder(&folder, parent.as_ref(), &owner)
        });
        let notice = |cause| {
            News::Notice(format!("a rewind won't take back this change to the blackboard: {cause}"))
        };
        Some(saved.await.ok()?.map_err(notice))
    }
}
