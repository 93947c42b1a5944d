//! Watches the files directly in some folders, which may not exist yet.
//!
//! Unlike [`crate::watch`], this names each changed file, reports it without delay, and lets the
//! set of folders change.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use notify::{Config, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

/// Watches each folder, or else its nearest existing ancestor, in order to see it appear.
pub(super) struct FolderWatch {
    watcher: RecommendedWatcher,
    watched: BTreeSet<PathBuf>,
}

impl FolderWatch {
    /// `report` is called with each changed path, or with `None` if changes have been missed.
    pub fn new(report: impl Fn(Option<PathBuf>) + Send + 'static) -> notify::Result<Self> {
        let forward = move |event: notify::Result<Event>| match event {
            Ok(event) if !event.need_rescan() => {
                event.paths.into_iter().for_each(|path| report(Some(path)));
            }
            Ok(_) | Err(_) => report(None),
        };
        // Without the mask, reading a file would count as a change.
        let config = Config::default().with_event_kinds(EventKindMask::CORE);
        Ok(Self { watcher: RecommendedWatcher::new(forward, config)?, watched: BTreeSet::new() })
    }

    /// Watches these folders from now on. Call it again whenever one of them, or one of their
    /// ancestors, has changed. Returns the paths whose watch is new.
    pub fn set_folders(&mut self, folders: &[PathBuf]) -> notify::Result<Vec<PathBuf>> {
        let mut added = Vec::new();
        // A folder that appears just before its parent is watched causes no event, so look again.
        loop {
            let existing = folders.iter().filter_map(|folder| nearest_existing(folder));
            let wanted: BTreeSet<_> = existing.map(Path::to_owned).collect();
            if wanted == self.watched {
                return Ok(added);
            }
            for path in self.watched.extract_if(.., |path| !wanted.contains(path)) {
                let _ = self.watcher.unwatch(&path);
            }
            for path in wanted {
                if !self.watched.contains(&path) {
                    self.watcher.watch(&path, RecursiveMode::NonRecursive)?;
                    self.watched.insert(path.clone());
                    added.push(path);
                }
            }
        }
    }
}

fn nearest_existing(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|path| path.is_dir())
}
