//! The messages between a mirror and a gateway.
//!
//! The gateway opens with a greeting. The mirror asks for a check of the host, or opens a project.
//! It may then send a new run, and ends by following one. From there on, the link carries the
//! commands and the updates of a hub's client, with the signed record in place of bare events.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::HostReport;
use crate::config::SharedSettings;
use crate::engine::{CommandError, Take};
use crate::hub::ClientRole;
use crate::hub::new_run::RunInput;
use crate::project::{Project, Relayed, Result, RunOptions};
use crate::store::{PublicKey, RecordLine, RunId, SentCommand, TranscriptEntry};
use crate::turn::Commit;
use crate::workspace::PinnedCommit;

/// A message from the user's machine to a host.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Request {
    Check,
    Open(ProjectName),
    /// The payload is a git pack with these commits.
    Commits {
        run: RunId,
        pins: Vec<PinnedCommit>,
    },
    /// The payload is a file that goes beside the next run's snapshot.
    File(SentFile),
    /// Starts a run, unless an earlier link has.
    Start(Box<StartRequest>),
    Follow(Box<FollowRequest>),
    /// Whether an operator is attached to the mirror from now on.
    Role(ClientRole),
    /// The project's settings as they are now, for the command that follows.
    Settings(Box<SharedSettings>),
    Command(Box<SentCommand>),
    Release(RunId),
    /// The mirror is leaving on purpose, so the operator isn't expected back.
    Goodbye,
}

/// A message from a host to the user's machine.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Report {
    /// The form of this must never change, so that any two versions can detect that they differ.
    Greeting {
        version: String,
    },
    Checked(HostReport),
    Opened {
        /// The key that signs the project's runs there.
        key: PublicKey,
        /// The snapshot that the host was sent last, so that the next can leave out what that has.
        checkout: Option<Commit>,
    },
    /// The payload is a git pack with these commits. They come before the events that name them.
    Commits(Vec<PinnedCommit>),
    /// The next line of the run's record.
    Line(RecordLine),
    /// Every file on the blackboard, with its text if that has changed since the last report.
    Blackboard(BTreeMap<String, Option<String>>),
    /// The lines so far are the whole record. `summary` is the run's row in the list of runs.
    Sealed {
        summary: String,
        signed_end: Option<RecordLine>,
    },
    /// Everything that the run had when it was first followed has been sent.
    CaughtUp,
    /// Streamed output, which the hub published after the event with this number.
    Activity {
        after_event: u64,
        entry: TranscriptEntry,
    },
    /// The files of a running step, as a commit that has been sent.
    WorkInProgress {
        take: Take,
        commit: Commit,
    },
    /// The answer to the command with this id. Its events have been sent.
    Reply {
        id: String,
        outcome: std::result::Result<(), CommandError>,
    },
    UnknownRun,
    Released,
    /// The gateway can't go on.
    Failed(Relayed),
}

/// Tells a host which project a link is about.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct ProjectName {
    pub id: String,
    /// The name of the repository's top folder.
    pub folder: String,
    /// The path from that to the project's folder.
    pub prefix: String,
    pub object_format: String,
    /// Whether the project is an evaluation's attempt.
    pub is_sealed: bool,
}

/// A file that the host's `send` list names, and that is in no commit.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SentFile {
    /// The path from the top of the repository.
    pub path: String,
    pub is_executable: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct StartRequest {
    pub input: RunInput,
    /// The user's files as they stand, which instructions are read from. The run may start from
    /// another commit.
    pub checkout: Commit,
    pub excludes: String,
    pub settings: SharedSettings,
    /// Whether the user has trusted all of the project's teams, agents and MCP servers.
    pub is_trusted: bool,
    /// The skills that the team's agents list, and that the user's machine has.
    pub skills: BTreeSet<String>,
    pub role: ClientRole,
}

#[derive(Serialize, Deserialize)]
pub(super) struct FollowRequest {
    pub run: RunId,
    /// How many of the record's transactions the mirror has.
    pub seals: u64,
    /// The commits that the mirror has.
    pub pins: BTreeSet<PinnedCommit>,
    /// The options for the run's hub, if a command has to start one.
    pub options: RunOptions,
    pub role: ClientRole,
}

impl ProjectName {
    pub fn of(project: &Project) -> Result<Self> {
        let repo = project.repo()?;
        Ok(Self {
            id: project.layout.id().to_owned(),
            folder: repo.top().file_name().unwrap_or_default().to_string_lossy().into_owned(),
            prefix: repo.project_prefix().to_string_lossy().into_owned(),
            object_format: repo.object_format()?,
            is_sealed: project.is_sealed(),
        })
    }
}
