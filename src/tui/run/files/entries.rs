//! The rows of the files pane: the files that the run has changed, and the shared files on disk.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::engine::{Run, StepId, StepKind};
use crate::paths::readable_entries;
use crate::store::Layout;
use crate::turn::Commit;
use crate::watch::is_internal_file;

const MAX_ENTRIES: usize = 2_000;
/// The folder of the blackboard in which the hub keeps a copy of each step's result.
pub const RESULTS_FOLDER: &str = "results";

/// One row of the files pane.
#[derive(Clone, PartialEq)]
pub enum Entry {
    /// The name of a section or of a folder.
    Heading {
        name: String,
        depth: usize,
    },
    Changed(ChangedFile),
    Shared(SharedFile),
}

/// A file of the project that the run has changed.
#[derive(Clone, PartialEq)]
pub struct ChangedFile {
    /// The path inside the project.
    pub path: String,
    /// The last step that changed the file.
    pub step: StepId,
    pub agent: String,
    /// The commit that the step left. It differs whenever the step's diff does.
    commit: Commit,
}

/// A file on the blackboard, in `.agents/` or in `.harness/`.
#[derive(Clone, PartialEq)]
pub struct SharedFile {
    pub path: PathBuf,
    pub depth: usize,
    pub modified: SystemTime,
    size: u64,
}

impl Entry {
    pub fn is_file(&self) -> bool {
        !matches!(self, Self::Heading { .. })
    }

    pub fn as_shared(&self) -> Option<&SharedFile> {
        match self {
            Self::Shared(file) => Some(file),
            Self::Heading { .. } | Self::Changed(_) => None,
        }
    }

    /// Whether both entries are the same file, even if its contents differ.
    pub fn is_same_file(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Changed(one), Self::Changed(other)) => one.path == other.path,
            (Self::Shared(one), Self::Shared(other)) => one.path == other.path,
            (Self::Heading { .. } | Self::Changed(_) | Self::Shared(_), _) => false,
        }
    }
}

/// The section of the files that the run's steps have changed. It is empty if there are none.
pub fn changed_files(run: &Run) -> Vec<Entry> {
    let mut last_steps = BTreeMap::new();
    // A merge repeats the files of the steps that it joins.
    for step in run.result_steps().filter(|step| step.spec.kind != StepKind::Merge) {
        let Some(commit) = step.commit() else { continue };
        last_steps.extend(step.files().into_iter().map(|path| (path, (step, commit))));
    }
    let files = last_steps.into_iter().take(MAX_ENTRIES).map(|(path, (step, commit))| {
        Entry::Changed(ChangedFile {
            path: path.to_owned(),
            step: step.id,
            agent: step.name().to_owned(),
            commit: commit.clone(),
        })
    });
    under_heading("Changed by this run", 0, files.collect())
}

/// The section of the run's blackboard, followed by `.agents/` and `.harness/`.
pub fn shared_files(layout: &Layout, blackboard: &Path) -> Vec<Entry> {
    let mut scan = Scan { remaining: MAX_ENTRIES };
    let mut entries = under_heading("Blackboard", 0, scan.contents(blackboard, 1));
    for folder in [layout.agents(), layout.harness()] {
        entries.extend(scan.path(folder, 0));
    }
    entries
}

/// Puts a heading above the entries, unless there are none.
fn under_heading(name: &str, depth: usize, mut entries: Vec<Entry>) -> Vec<Entry> {
    if !entries.is_empty() {
        entries.insert(0, Entry::Heading { name: name.to_owned(), depth });
    }
    entries
}

/// A walk over folders, which stops after a fixed number of paths.
struct Scan {
    remaining: usize,
}

impl Scan {
    /// The entries for a file, or for a folder and its contents. Symbolic links are skipped, because
    /// they could point to any of the user's files, or to the blackboard of another run.
    fn path(&mut self, path: PathBuf, depth: usize) -> Vec<Entry> {
        let is_hidden = is_internal_file(&path)
            || path.ends_with(".gitignore")
            || path.ends_with(".agents/skills");
        let Ok(metadata) = path.symlink_metadata() else { return Vec::new() };
        if is_hidden || metadata.is_symlink() || self.remaining == 0 {
            return Vec::new();
        }
        self.remaining -= 1;
        if metadata.is_file() {
            let modified = metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH);
            return vec![Entry::Shared(SharedFile { path, depth, modified, size: metadata.len() })];
        }
        let name = format!("{}/", path.file_name().unwrap_or_default().to_string_lossy());
        under_heading(&name, depth, self.contents(&path, depth + 1))
    }

    /// The entries inside a folder, by name, but with the copies of results last.
    fn contents(&mut self, folder: &Path, depth: usize) -> Vec<Entry> {
        let inside = readable_entries(folder).take(MAX_ENTRIES);
        let mut paths: Vec<_> = inside.map(|entry| entry.path()).collect();
        paths.sort_by_cached_key(|path| (path.ends_with(RESULTS_FOLDER), path.clone()));
        paths.into_iter().flat_map(|path| self.path(path, depth)).collect()
    }
}
