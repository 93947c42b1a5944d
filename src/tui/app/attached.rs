//! The runs that the app stays attached to while they are not open.
//!
//! A run that nobody is attached to approves its own plans, gives up on a permission after a while,
//! and stops at the Step pace. None of that may happen to a run that the operator has merely left
//! for the board. So the app keeps its connection to each run that it has started or opened, until
//! that run stops.

use std::collections::BTreeMap;

use futures::FutureExt as _;
use futures::future::select_all;

use crate::board::RunKey;
use crate::engine::{Event, OperatorCommand};
use crate::hub::Update;
use crate::tui::run::Session;

/// The connections to the active runs that are not open.
#[derive(Default)]
pub struct AttachedRuns {
    sessions: BTreeMap<RunKey, Session>,
}

/// Something that the operator has to be told about a run that is not open. The board announces
/// asks and the ends of runs itself.
pub enum RunNotice {
    Error(String),
    Warning(String),
    /// A text for a terminal notification.
    Alert(String),
}

impl AttachedRuns {
    /// Keeps the session's connection, unless its run has stopped or has no hub.
    pub fn keep(&mut self, session: Session) {
        if is_needed(&session) {
            self.sessions.insert(session.key(), session);
        }
    }

    pub fn remove(&mut self, key: &RunKey) -> Option<Session> {
        self.sessions.remove(key)
    }

    pub fn sessions(&self) -> impl Iterator<Item = &Session> {
        self.sessions.values()
    }

    pub fn take_all(&mut self) -> Vec<Session> {
        std::mem::take(&mut self.sessions).into_values().collect()
    }

    /// Follows all the runs, and leaves each one when it stops. It returns only with a notice, so
    /// the runs' progress causes no frame. It is safe to cancel.
    pub async fn next_notice(&mut self) -> RunNotice {
        loop {
            if self.sessions.is_empty() {
                return std::future::pending().await;
            }
            let updates = self.sessions.iter_mut().map(|(key, session)| {
                session.next_update().map(move |update| (key.clone(), update)).boxed_local()
            });
            let (key, update) = select_all(updates).await.0;
            let Some(mut session) = self.sessions.remove(&key) else { continue };
            let Some(update) = update else { continue };
            let notice = on_update(&mut session, update);
            self.keep(session);
            if let Some(notice) = notice {
                return notice;
            }
        }
    }
}

fn is_needed(session: &Session) -> bool {
    session.is_active() || session.is_awaiting_reply()
}

/// Handles an update, which may be the reply to a command that was sent before the run was left.
fn on_update(session: &mut Session, update: Update) -> Option<RunNotice> {
    let task = |session: &Session| session.run().task.headline();
    match update {
        Update::Accepted => {
            session.take_replied_command();
            if std::mem::take(&mut session.resume_if_accepted) && !session.is_active() {
                session.send(OperatorCommand::Resume);
            }
            None
        }
        Update::Refused(refusal) => {
            session.take_replied_command();
            session.resume_if_accepted = false;
            Some(RunNotice::Error(format!("Not done in \"{}\": {refusal}", task(session))))
        }
        Update::Broken(cause) => {
            session.detach();
            Some(RunNotice::Error(format!(
                "The hub of \"{}\" can't go on: {cause}. The work so far is kept.",
                task(session)
            )))
        }
        Update::Record(record) => match record.event {
            Event::NoticeAdded { step: None, text } => {
                Some(RunNotice::Warning(format!("In \"{}\": {text}", task(session))))
            }
            Event::RewindAbandoned { cause } => {
                Some(RunNotice::Error(format!("In \"{}\": {cause}", task(session))))
            }
            Event::BreakpointHit { breakpoint, .. } => Some(RunNotice::Alert(format!(
                "{}: paused at a breakpoint on {breakpoint}",
                task(session)
            ))),
            _ => None,
        },
        Update::Activity(_) | Update::Skipped | Update::Link(_) => None,
    }
}
