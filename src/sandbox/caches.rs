//! The package caches of sandboxed commands.
//!
//! A cache has up to three layers. The user's own cache and the downloads of a trusted set-up are
//! only read. All writes go to a layer that belongs to one worktree, so an agent can't change what
//! the user, the check or another agent builds with. Where the layers can't be mounted over each
//! other, the worktree's layer starts as a copy of the downloads.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::Downloads;
use super::home::locations::{CACHES, SCRATCH, TOOL_CACHES, ToolPath};
use super::system;
use crate::paths::{copy_folder, remove_all};

/// The name of the subfolder that holds a layer's files.
const FILES: &str = "files";

/// The folders that hold a sandbox's package caches.
#[derive(Clone, Debug)]
pub struct CacheFolders {
    /// The folder for the layers that commands write to. It lasts from one attempt to the next.
    pub private: PathBuf,
    /// The packages that a trusted set-up has downloaded, which commands only read.
    pub downloads: Option<Downloads>,
}

/// Folders to be mounted over each other, in the terms of Linux's overlay file system.
#[derive(Clone, Debug)]
#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux mounts overlays"))]
pub(super) struct Overlay {
    /// The read-only layers, topmost first.
    pub lower: Vec<PathBuf>,
    pub upper: PathBuf,
    pub work: PathBuf,
    pub merged: PathBuf,
}

/// The caches of one attempt, ready for use.
#[derive(Debug)]
pub(super) struct Caches {
    /// This field is declared first, so that the overlays are unmounted before the locks are
    /// released.
    overlays: Option<system::Overlays>,
    folder: PathBuf,
    /// Each cache, and the folder that commands use for it.
    layers: Vec<(ToolPath, PathBuf)>,
    _locks: Vec<File>,
}

impl Caches {
    /// Prepares the layers of every cache. `temp` takes the place of the private folder if another
    /// attempt has locked that. A sealed attempt gets only those of the user's caches that hold
    /// tools, because any other may hold a later release of the project.
    pub fn open(
        folders: &CacheFolders,
        temp: &Path,
        home: &Path,
        can_mount: bool,
        is_sealed: bool,
    ) -> io::Result<Self> {
        fs::create_dir_all(&folders.private)?;
        let lock = File::create(folders.private.join("lock"))?;
        let folder = if lock.try_lock().is_ok() { &folders.private } else { temp };
        let folder = folder.canonicalize()?;
        let (downloads, in_use) = folders.downloads.as_ref().and_then(Downloads::current).unzip();

        let mut layers = Vec::new();
        let mut overlays = Vec::new();
        let is_shared = |cache: &ToolPath| !is_sealed || TOOL_CACHES.contains(&cache.default_path);
        let shared = CACHES.iter().map(|it| (*it, is_shared(it).then(|| it.resolve(home))));
        for (location, users) in shared.chain(SCRATCH.iter().map(|scratch| (*scratch, None))) {
            let name = location.default_path.replace('/', "_");
            let cache_folder = folder.join(&name);
            fs::create_dir_all(cache_folder.join(FILES))?;
            let downloaded = downloads.as_ref().map(|downloads| downloads.join(&name).join(FILES));
            let has_files = |folder: &PathBuf| {
                folder.read_dir().is_ok_and(|mut entries| entries.next().is_some())
            };
            let downloaded = downloaded.filter(has_files);
            let lower: Vec<_> = downloaded.iter().cloned().chain(users.filter(has_files)).collect();
            if !lower.is_empty() {
                let upper = cache_folder.join(FILES);
                let work = cache_folder.join("work");
                let merged = cache_folder.join("merged");
                overlays.push((layers.len(), downloaded, Overlay { lower, upper, work, merged }));
            }
            layers.push((location, cache_folder.join(FILES)));
        }

        let wanted: Vec<_> = overlays.iter().map(|(.., overlay)| overlay.clone()).collect();
        let mounted = if can_mount && !wanted.is_empty() {
            Some(system::Overlays::mount(&wanted)?)
        } else {
            None
        };
        for (index, downloaded, overlay) in overlays {
            if mounted.as_ref().is_some_and(|mounted| mounted.is_mounted(&overlay.merged)) {
                layers[index].1 = overlay.merged;
            } else if let Some(downloaded) = downloaded {
                start_as_copy(&overlay.upper, &downloaded)?;
            }
        }
        let locks = [lock].into_iter().chain(in_use).collect();
        Ok(Self { overlays: mounted, folder, layers, _locks: locks })
    }

    /// The folder that holds the private layers. Commands can write only to the layers in it.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn layers(&self) -> impl Iterator<Item = (ToolPath, &Path)> {
        self.layers.iter().map(|(location, folder)| (*location, folder.as_path()))
    }

    pub fn overlays(&self) -> Option<&system::Overlays> {
        self.overlays.as_ref()
    }
}

/// Replaces a layer by a copy of the downloads, unless it began as a copy of the same ones.
fn start_as_copy(layer: &Path, downloaded: &Path) -> io::Result<()> {
    let origin = layer.with_file_name("copy-of");
    if origin.read_link().is_ok_and(|origin| origin == downloaded) {
        return Ok(());
    }
    remove_all(&origin)?;
    remove_all(layer)?;
    copy_folder(downloaded, layer, &[])?;
    symlink(downloaded, origin)
}
