//! Watches folders that may not exist yet, and that may be deleted and created again.
//!
//! A burst of changes is reported once, as the list of the affected folders. Reading a file is
//! never a change. This module knows nothing about runs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use notify::{Config, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

/// How long to collect events before reporting them, because one save in an editor causes several.
const DEBOUNCE: Duration = Duration::from_millis(30);

/// Watches a set of folders, including their subfolders.
pub struct Watch {
    folders: Vec<PathBuf>,
    watcher: RecommendedWatcher,
    watched: BTreeSet<PathBuf>,
    events: mpsc::UnboundedReceiver<PathBuf>,
    /// The paths that have changed, and when to report them.
    batch: Option<(BTreeSet<PathBuf>, Instant)>,
}

impl Watch {
    pub fn new(folders: Vec<PathBuf>) -> notify::Result<Self> {
        let (sender, events) = mpsc::unbounded_channel();
        let wanted = folders.clone();
        let forward = move |event: notify::Result<Event>| {
            let paths = match event {
                Ok(event) if !event.need_rescan() => event.paths,
                _ => wanted.clone(),
            };
            for path in paths {
                if wanted.iter().any(|folder| overlaps(folder, &path)) && !is_internal_file(&path) {
                    let _ = sender.send(path);
                }
            }
        };
        // Without the mask, reading a file to show it would count as a change.
        let config =
            Config::default().with_event_kinds(EventKindMask::CORE).with_follow_symlinks(false);
        let watcher = RecommendedWatcher::new(forward, config)?;
        let mut watch = Self { folders, watcher, watched: BTreeSet::new(), events, batch: None };
        watch.attach()?;
        Ok(watch)
    }

    /// Waits for a change, and returns the folders in which it happened. It is safe to cancel.
    pub async fn next(&mut self) -> Vec<PathBuf> {
        loop {
            let due = self.batch.as_ref().map(|(_, due)| *due);
            tokio::select! {
                biased;
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => break,
                path = self.events.recv() => {
                    let new_batch = || (BTreeSet::new(), Instant::now() + DEBOUNCE);
                    let (paths, _) = self.batch.get_or_insert_with(new_batch);
                    paths.extend(path);
                }
            }
        }
        let paths = self.batch.take().map(|(paths, _)| paths).unwrap_or_default();
        if paths.iter().any(|path| self.folders.iter().any(|folder| folder.starts_with(path))) {
            // A folder that goes away meanwhile causes another event, and so another try.
            let _ = self.attach();
        }
        let changed = |folder: &&PathBuf| paths.iter().any(|path| overlaps(folder, path));
        self.folders.iter().filter(changed).cloned().collect()
    }

    /// Watches each folder, and also its nearest existing ancestor, to notice when the folder is
    /// created or deleted.
    fn attach(&mut self) -> notify::Result<()> {
        for path in std::mem::take(&mut self.watched) {
            let _ = self.watcher.unwatch(&path);
        }
        let mut outcome = Ok(());
        for folder in &self.folders {
            let above = folder.ancestors().skip(1).find(|path| path.is_dir());
            let above = above.map(|path| (path, RecursiveMode::NonRecursive));
            for (path, mode) in above.into_iter().chain([(&**folder, RecursiveMode::Recursive)]) {
                if path.is_dir() && self.watched.insert(path.to_owned()) {
                    outcome = outcome.and(self.watcher.watch(path, mode));
                }
            }
        }
        outcome
    }
}

fn overlaps(folder: &Path, path: &Path) -> bool {
    path.starts_with(folder) || folder.starts_with(path)
}

/// Whether a file is of no interest to a person: a partly written file, a project's id marker, or a
/// leftover from format version 1.
pub fn is_internal_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with("journal.db")
        || name.ends_with(".tmp")
        || path.ends_with(".harness/project-id")
        || path.ancestors().take(2).any(|path| path.ends_with(".harness/locks"))
}
