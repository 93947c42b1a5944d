//! Scans the user's checkout for the project's ecosystems and registries. Every function here
//! blocks.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use ignore::{DirEntry, WalkBuilder};
use jiff::Timestamp;

use super::ecosystems::{ECOSYSTEMS, RegistryFiles};
use super::fields;
use crate::config::{Locations, up_to_git_top};
use crate::paths::readable_entries;
use crate::permissions::matches_wildcard;
use crate::sandbox::network::destination::Destination;

const MAX_DEPTH: usize = 6;
const MAX_FILE_BYTES: u64 = 64 << 20;
const TIMEOUT: Duration = Duration::from_secs(5);

/// The lockfiles in these folders belong to other people's packages.
const DEPENDENCY_FOLDERS: [&str; 4] = ["node_modules", "site-packages", "target", "vendor"];

/// The ecosystems and registries that were found in the user's checkout.
#[derive(Debug, Default)]
pub struct CheckoutScan {
    /// The ecosystem markers, such as `package.json`, that were found in any folder.
    markers: BTreeSet<&'static str>,
    pub registries: BTreeSet<Destination>,
}

impl CheckoutScan {
    /// Reads the project and the rest of its repository.
    ///
    /// A file that has changed after `started` names no registry, because in a run without
    /// worktrees an agent may have written it.
    pub fn read(locations: &Locations, started: Timestamp) -> Self {
        let mut checkout = Self::default();
        let deadline = Instant::now() + TIMEOUT;
        let mut walk = WalkBuilder::new(&locations.project);
        if repository_root(locations) != locations.project {
            walk.add(repository_root(locations));
        }
        let state = locations.state.clone();
        let is_searched = move |entry: &DirEntry| {
            entry.file_type().is_some_and(|kind| kind.is_dir())
                && DEPENDENCY_FOLDERS.iter().all(|name| entry.file_name() != *name)
                && entry.path() != state
        };
        walk.max_depth(Some(MAX_DEPTH)).require_git(false).filter_entry(is_searched);
        // Only folders are walked, since a lockfile counts also if git ignores it.
        for folder in walk.build().flatten().take_while(|_| Instant::now() < deadline) {
            let names = file_names(folder.path());
            checkout.add_markers(&names);
            for source in ECOSYSTEMS.iter().flat_map(|ecosystem| ecosystem.project_files) {
                checkout.add_registries(folder.path(), &names, source, started);
            }
        }
        checkout
    }

    /// Reads only the markers in the project's own folder, which is quick.
    pub fn markers_of(project: &Path) -> Self {
        let mut checkout = Self::default();
        checkout.add_markers(&file_names(project));
        checkout
    }

    pub fn has_any(&self, markers: &[&str]) -> bool {
        markers.iter().any(|marker| self.markers.contains(marker))
    }

    fn add_markers(&mut self, names: &[String]) {
        let markers = ECOSYSTEMS.iter().flat_map(|ecosystem| ecosystem.markers);
        self.markers.extend(
            markers.filter(|marker| names.iter().any(|name| matches_wildcard(marker, name))),
        );
    }

    fn add_registries(
        &mut self,
        folder: &Path,
        names: &[String],
        source: &RegistryFiles,
        started: Timestamp,
    ) {
        for pattern in source.paths {
            let (first, rest) = pattern.split_at(pattern.find('/').unwrap_or(pattern.len()));
            for name in names.iter().filter(|name| matches_wildcard(first, name)) {
                if let Some(text) =
                    read_if_unchanged(&folder.join(format!("{name}{rest}")), started)
                {
                    self.registries
                        .extend(fields::destinations(&fields::values(&text, source.fields)));
                }
            }
        }
    }
}

/// Returns the root of the project's repository, or else the project's folder. A repository of
/// dotfiles in the home folder doesn't count.
pub fn repository_root(locations: &Locations) -> &Path {
    let root = up_to_git_top(&locations.project).pop();
    root.filter(|root| !locations.home.starts_with(root)).unwrap_or(&locations.project)
}

fn file_names(folder: &Path) -> Vec<String> {
    let entries = readable_entries(folder);
    entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
}

/// Reads a regular file of moderate size, unless it has changed after `since` or changes while it
/// is read.
fn read_if_unchanged(file: &Path, since: Timestamp) -> Option<String> {
    let is_usable = || {
        let Ok(metadata) = file.symlink_metadata() else { return false };
        // A program can set a file's modification time, but not its change time.
        let nanoseconds = i32::try_from(metadata.ctime_nsec()).ok();
        let changed = nanoseconds.and_then(|nanos| Timestamp::new(metadata.ctime(), nanos).ok());
        metadata.is_file()
            && metadata.len() <= MAX_FILE_BYTES
            && changed.is_some_and(|changed| changed <= since)
    };
    if !is_usable() {
        return None;
    }
    let text = fs::read_to_string(file).ok()?;
    is_usable().then_some(text)
}
