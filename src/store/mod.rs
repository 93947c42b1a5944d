//! Everything that a project keeps on disk: the signed journal, the memory, and the files that show
//! a run's state. It also mirrors consensus loops to Redis.
//!
//! - `journal` stores and reads runs. A commit is atomic and on disk when it returns, and each run
//!   has one writer at a time.
//! - `record` signs, verifies and exports what the journal holds.
//! - `project` finds a project's folders, and writes the files in them, including those that boards
//!   read.
//! - `queue` decides which runs may work under `limits.runs`.
//! - `memory` is the key-value store that agents share.
//!
//! What an earlier release has stored stays readable. A run is continued only if its record
//! verifies under the user's key. This module never decides what a run does next.

mod journal;
pub mod memory;
mod private;
mod project;
mod queue;
mod record;
mod redis;
mod run_id;

use std::io;
use std::path::{Path, PathBuf};

pub use self::redis::{Redis, RedisLoopState};
pub use journal::replica::JournalReplica;
pub use journal::transcript::TranscriptEntry;
pub use journal::writer::JournalWriter;
pub use journal::{Journal, RunSummary, VerdictKind};
pub use private::{make_secret, write_private};
pub use project::annotations::{
    Annotations, ApplyRecord, PullRequestChecks, PullRequestRecord, PullRequestReview,
    PullRequestState,
};
pub use project::identity::Relocation;
pub use project::layout::{Layout, agent_folder};
pub use project::lock::RunLock;
pub use project::progress::{DailySpending, DiffSize, OpenAsk, RunCommits, RunProgress};
pub use project::progress_tracker::{ProgressTracker, local_day};
pub use project::remote::{BlackboardListing, RemoteRun, SentCommand};
pub use project::state_files::StateFiles;
pub use queue::{OrphanedRun, QueueEntry, QueuePlace, RestartInfo};
pub use record::cursor::RecordCursor;
pub use record::signer::{PublicKey, Signer};
pub use record::verifier::{Reclaim, RecordFault, Verification, Verified};
pub use record::{RecordLine, verify_export};
pub use run_id::RunId;

/// The result of an operation on the store.
pub type Result<T> = std::result::Result<T, Error>;

/// Why the store can't be read or written. Each message says what to try.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("can't use {}: {cause}; check its permissions and the free disk space", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("{} is a symbolic link, which would let agents write elsewhere; make it a real folder or file", .0.display())]
    Link(PathBuf),
    #[error("can't use the journal {}: {cause}; check the free disk space, or move the file away to start a new one", path.display())]
    Journal { path: PathBuf, cause: String },
    #[error("the journal {} was written by a newer harness-tui; upgrade to open it", .0.display())]
    TooNew(PathBuf),
    #[error("run {run} is damaged in the journal: {cause}; `harness-tui verify {run}` says more")]
    Damaged { run: RunId, cause: String },
    #[error(
        "run {run} can't go on, because its record doesn't verify under your key: {fault}. A record says which commands to run, so only one that you signed is continued. Read it with `harness-tui show {run}`"
    )]
    Unverified { run: RunId, fault: RecordFault },
    #[error("what the host sent of run {run} was not stored, because {cause}")]
    BadCopy { run: RunId, cause: String },
    #[error("can't use the signing key {}: {problem}", path.display())]
    Key { path: PathBuf, problem: String },
    #[error("this project has no runs yet; start one with `harness-tui run TASK`")]
    NoRuns,
    #[error("this project has no run `{0}`; `harness-tui runs` lists them")]
    UnknownRun(String),
    #[error("several runs begin with `{0}`; give more of the id")]
    AmbiguousRun(String),
    #[error(
        "run {0} is open in another harness-tui, or goes on in the background; quit that, or use `harness-tui stop {0}`"
    )]
    Busy(RunId),
    #[error("another run is working in this folder; let it end first, or leave out --in-place")]
    ProjectBusy,
}

impl Error {
    fn file(path: impl AsRef<Path>) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::File { path: path.as_ref().to_owned(), cause }
    }
}
