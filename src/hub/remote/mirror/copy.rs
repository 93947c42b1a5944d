//! This machine's copy of a remote run. Whatever a host reports is checked here before it is stored.

use std::collections::VecDeque;

use crate::engine::{CommandError, Event, EventEnvelope, Run, WorkspaceMode};
use crate::hub::remote::protocol::{FollowRequest, Report, Request};
use crate::hub::{ClientRole, Update};
use crate::project::run_context::owner_of;
use crate::project::{Error, Project, Result, RunOptions};
use crate::remote::Frame;
use crate::store::{
    Journal, JournalReplica, Layout, PublicKey, RecordLine, RemoteRun, RunId, RunLock,
    TranscriptEntry,
};
use crate::workspace::Repo;

/// The journal rows, commits and blackboard of one remote run. It holds the run's lock.
pub(super) struct RunCopy {
    pub id: RunId,
    pub remote: RemoteRun,
    pub repo: Repo,
    layout: Layout,
    replica: JournalReplica,
    /// The lines that wait for their [`Report::Sealed`].
    lines: Vec<RecordLine>,
    /// Streamed output that waits for the event which it came after.
    held_activity: VecDeque<(u64, TranscriptEntry)>,
    /// Streamed output that clients have been sent, and that isn't in the journal yet.
    unstored_activity: Vec<TranscriptEntry>,
    /// Whether this link has brought transcript entries that were never streamed.
    has_missed_activity: bool,
}

/// What a report means for the mirror.
pub(super) enum Received {
    /// What to pass on to clients, in order. It is stored already, except for streamed output.
    Updates(Vec<Update>),
    CaughtUp {
        has_missed_activity: bool,
    },
    Reply {
        id: String,
        outcome: std::result::Result<(), CommandError>,
    },
    UnknownRun,
}

impl RunCopy {
    pub fn open(
        project: &Project,
        id: RunId,
        remote: RemoteRun,
        key: PublicKey,
        lock: RunLock,
    ) -> Result<Self> {
        Ok(Self {
            repo: project.repo_of(&id)?,
            replica: JournalReplica::open(&project.layout, id.clone(), key, lock)?,
            layout: project.layout.clone(),
            lines: Vec::new(),
            held_activity: VecDeque::new(),
            unstored_activity: Vec::new(),
            has_missed_activity: false,
            id,
            remote,
        })
    }

    pub fn journal(&self) -> &Journal {
        self.replica.journal()
    }

    /// Whether nothing of the run has arrived yet.
    pub fn is_empty(&self) -> bool {
        self.replica.seals() == 0
    }

    pub fn unstored_activity(&self) -> &[TranscriptEntry] {
        &self.unstored_activity
    }

    /// Forgets what the last link left unfinished, and asks a new one for the rest of the run.
    pub fn follow_request(&mut self, options: RunOptions, role: ClientRole) -> Result<Request> {
        self.lines.clear();
        self.held_activity.clear();
        self.has_missed_activity = false;
        let pins = self.repo.pinned_commits(self.id.as_str())?;
        let (run, seals) = (self.id.clone(), self.replica.seals());
        Ok(Request::Follow(Box::new(FollowRequest { run, seals, pins, options, role })))
    }

    /// Checks and stores a report. New events are applied to `run`, which is the state of the copy
    /// if the caller has one yet.
    pub fn receive(
        &mut self,
        Frame { message, payload }: Frame<Report>,
        run: Option<&mut Run>,
    ) -> Result<Received> {
        let mut updates = Vec::new();
        match message {
            Report::Line(line) => self.lines.push(line),
            Report::Commits(pins) => self.repo.unpack(self.id.as_str(), payload, &pins)?,
            Report::Blackboard(files) => self.layout.update_blackboard_copy(&self.id, &files)?,
            Report::WorkInProgress { take, commit } => {
                self.repo.save_copied_progress(&owner_of(&self.id, take), &commit)?;
            }
            Report::Activity { after_event, entry } => {
                self.held_activity.push_back((after_event, entry));
                updates = self.release_activity(run.map_or(0, |run| run.seq));
            }
            Report::Sealed { summary, signed_end } => {
                for record in self.append(&summary, signed_end, run)? {
                    let seq = record.seq;
                    updates.push(Update::Record(Box::new(record)));
                    updates.extend(self.release_activity(seq));
                }
                self.unstored_activity.retain(|entry| !self.replica.has_stored(entry));
            }
            Report::CaughtUp => {
                return Ok(Received::CaughtUp { has_missed_activity: self.has_missed_activity });
            }
            Report::Reply { id, outcome } => return Ok(Received::Reply { id, outcome }),
            Report::UnknownRun => return Ok(Received::UnknownRun),
            Report::Greeting { .. }
            | Report::Checked(_)
            | Report::Opened { .. }
            | Report::Released
            | Report::Failed(_) => {
                let host = &self.remote.host;
                return Err(Error::Usage(format!(
                    "{host} sent something that is no part of the run"
                )));
            }
        }
        Ok(Received::Updates(updates))
    }

    /// Notes for boards why the copy may be out of date.
    pub fn set_problem(&mut self, problem: Option<&str>) -> Result<()> {
        if self.remote.problem.as_deref() == problem {
            return Ok(());
        }
        self.remote.problem = problem.map(str::to_owned);
        Ok(self.layout.save_remote_run(&self.id, &self.remote)?)
    }

    fn append(
        &mut self,
        summary: &str,
        signed_end: Option<RecordLine>,
        mut run: Option<&mut Run>,
    ) -> Result<Vec<EventEnvelope>> {
        let lines = std::mem::take(&mut self.lines);
        self.has_missed_activity |=
            lines.iter().any(|line| matches!(line, RecordLine::Entry { .. }));
        let appended = self.replica.append(&lines, summary, |records| {
            records.iter().try_for_each(|record| ensure_harmless(&record.event))?;
            let folded = match &mut run {
                Some(run) => records.iter().try_for_each(|record| run.apply(record)),
                None => Run::replay(records).map(drop),
            };
            folded.map_err(|cause| cause.to_string())
        });
        if let (Err(_), Some(run)) = (&appended, run) {
            *run = self.journal().replay(&self.id)?;
        }
        let records = appended?;
        let signed_end = signed_end.filter(|line| matches!(line, RecordLine::End { .. }));
        if signed_end.is_some() || self.remote.signed_end.is_some() {
            self.remote.signed_end = signed_end;
            self.layout.save_remote_run(&self.id, &self.remote)?;
        }
        Ok(records)
    }

    /// Takes the streamed output that may follow the event with the number `seq`.
    fn release_activity(&mut self, seq: u64) -> Vec<Update> {
        let mut released = Vec::new();
        while let Some((_, entry)) = self.held_activity.pop_front_if(|(after, _)| *after <= seq) {
            self.unstored_activity.push(entry.clone());
            released.push(Update::Activity(entry));
        }
        released
    }
}

/// Refuses the events that would make this machine act outside the run's own commits. No run on a
/// host has them.
fn ensure_harmless(event: &Event) -> std::result::Result<(), String> {
    match event {
        Event::RunStarted { workspace: WorkspaceMode::InPlace { .. }, .. } => {
            Err("it claims to work in your own folder".to_owned())
        }
        Event::ReviewTargetSet { target }
            if target.pull_request.is_some() || target.base.is_some() =>
        {
            Err("it claims to review a pull request or a branch".to_owned())
        }
        _ => Ok(()),
    }
}
