//! The queue that lets at most `limits.runs` runs work at once, across all of the user's projects.
//!
//! No process manages the queue. It is a folder, `STATE/queue/`, with a file for each run in it:
//! `PROJECT.RUN.working` or `PROJECT.RUN.waiting`. The run's hub holds a lock on that file, and the
//! hubs behind it wait for that lock, so they are woken even if the hub is killed. Every change is
//! made under a lock on the folder.
//!
//! Waiting runs are served in the order in which they were started. A waiting file outlives its hub,
//! so that the run can be given a new one after a restart. Until then, other runs pass it.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::private::private_folder;
use super::project::identity::replace;
use super::project::lock::{is_held, on_release};
use super::{Error, Layout, Result, RunId};
use crate::paths::readable_entries;

const WORKING: &str = "working";
const WAITING: &str = "waiting";

/// The content of a waiting run's file.
#[derive(Clone, Serialize, Deserialize)]
pub struct QueueEntry {
    /// When the run was started, which decides its position.
    pub started: Timestamp,
    /// `None` for a run in the foreground, which ends with its process.
    pub restart: Option<RestartInfo>,
}

/// What a new hub for a waiting run needs, besides the run's journal.
#[derive(Clone, Serialize, Deserialize)]
pub struct RestartInfo {
    /// The file that was given with `--config`, as an absolute path.
    pub config_file: Option<OsString>,
    /// The operator's flags.
    pub options: serde_json::Value,
    /// A hash of the environment variables that decide who pays for the run.
    pub billing_hash: String,
}

/// A waiting run that has no hub.
pub struct OrphanedRun {
    pub layout: Layout,
    pub run: RunId,
    pub restart: RestartInfo,
}

/// One run's place in the queue, which only its hub may use. Dropping it is the same as the death
/// of that hub: a slot is freed, but a position among the waiting runs is kept.
pub struct QueuePlace {
    working_file: PathBuf,
    waiting_file: PathBuf,
    state: PlaceState,
}

/// Which of its files a run has locked.
enum PlaceState {
    Outside,
    Waiting { _lock: File },
    Working { _lock: File },
}

impl QueuePlace {
    pub fn new(layout: &Layout, run: &RunId) -> Self {
        Self {
            working_file: file_of(layout, run, WORKING),
            waiting_file: file_of(layout, run, WAITING),
            state: PlaceState::Outside,
        }
    }

    /// Takes one of the `limit` slots if one is free and no earlier run waits, and returns whether
    /// it has one. Otherwise the run waits, and `wake` is called when it is worth trying again.
    pub fn try_to_work(
        &mut self,
        limit: usize,
        entry: &QueueEntry,
        wake: impl Fn() + Clone + Send + 'static,
    ) -> Result<bool> {
        if matches!(self.state, PlaceState::Working { .. }) {
            return Ok(true);
        }
        let mut attempt = || {
            let folder = private_folder(&self.waiting_file)?.to_owned();
            let _folder_lock = lock(File::open(&folder)?)?;
            let blockers = self.blockers(&folder, limit, entry.started);
            if blockers.is_empty() {
                let slot = lock(File::create(&self.working_file)?)?;
                remove_if_present(&self.waiting_file)?;
                self.state = PlaceState::Working { _lock: slot };
                return Ok(true);
            }
            if matches!(self.state, PlaceState::Outside) {
                replace(&self.waiting_file, &serde_json::to_vec(entry)?)?;
                self.state = PlaceState::Waiting { _lock: lock(File::open(&self.waiting_file)?)? };
            }
            blockers.iter().try_for_each(|file| on_release(file, wake.clone())).map(|()| false)
        };
        attempt().map_err(Error::file(&self.waiting_file))
    }

    /// The files of which one must be released before this run can work: that of the waiting run
    /// just before it, or else those of all working runs if no slot is free.
    fn blockers(&self, folder: &Path, limit: usize, started: Timestamp) -> Vec<PathBuf> {
        let own_position = (started, self.waiting_file.clone());
        let waiting = files_in(folder, WAITING).filter(|file| is_held(file));
        let positions = waiting.filter_map(|file| Some((read_entry(&file)?.started, file)));
        if let Some((_, previous)) = positions.filter(|position| *position < own_position).max() {
            return vec![previous];
        }
        let (working, of_dead_hubs): (Vec<_>, Vec<_>) =
            files_in(folder, WORKING).partition(|file| is_held(file));
        for file in of_dead_hubs {
            let _ = fs::remove_file(file);
        }
        if working.len() < limit { Vec::new() } else { working }
    }

    /// Gives up the run's slot, or its position among the waiting runs.
    pub fn leave(&mut self) {
        let folder = self.waiting_file.parent().map(File::open);
        if let Some(Ok(_folder_lock)) = folder.map(|folder| folder.and_then(lock)) {
            // A file that stays is unlocked, and so holds no other run back.
            let _ = fs::remove_file(&self.working_file);
            let _ = fs::remove_file(&self.waiting_file);
        }
        self.state = PlaceState::Outside;
    }
}

impl Layout {
    /// Whether the run keeps its position in the queue without a hub.
    pub(super) fn waits_for_restart(&self, run: &RunId) -> bool {
        read_entry(&file_of(self, run, WAITING)).is_some_and(|entry| entry.restart.is_some())
    }

    /// The waiting runs of all projects that have lost their hubs, in the order of the queue.
    pub fn orphaned_runs(&self) -> Result<Vec<OrphanedRun>> {
        let files = files_in(&queue_folder(self), WAITING).filter(|file| !is_held(file));
        let mut entries: Vec<_> =
            files.filter_map(|file| Some((read_entry(&file)?, file))).collect();
        if entries.is_empty() {
            return Ok(Vec::new());
        }
        entries.sort_by_key(|(entry, _)| entry.started);
        let projects = Self::all(&self.locations)?;
        let orphan = |(entry, file): (QueueEntry, PathBuf)| {
            let (project, run) = file.file_stem()?.to_str()?.split_once('.')?;
            let layout = projects.iter().find(|layout| layout.id() == project)?.clone();
            let run = RunId::from_stored(run.to_owned()).filter(|run| !layout.is_live(run))?;
            Some(OrphanedRun { layout, run, restart: entry.restart? })
        };
        Ok(entries.into_iter().filter_map(orphan).collect())
    }
}

fn queue_folder(layout: &Layout) -> PathBuf {
    layout.locations.state.join("queue")
}

fn file_of(layout: &Layout, run: &RunId, extension: &str) -> PathBuf {
    queue_folder(layout).join(format!("{}.{run}.{extension}", layout.id()))
}

fn files_in(folder: &Path, extension: &'static str) -> impl Iterator<Item = PathBuf> + use<> {
    let files = readable_entries(folder).map(|entry| entry.path());
    files.filter(move |file| file.extension().is_some_and(|found| found == extension))
}

fn read_entry(file: &Path) -> Option<QueueEntry> {
    serde_json::from_slice(&fs::read(file).ok()?).ok()
}

fn lock(file: File) -> io::Result<File> {
    file.lock().map(|()| file)
}

fn remove_if_present(file: &Path) -> io::Result<()> {
    match fs::remove_file(file) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}
