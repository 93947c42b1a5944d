//! Walks a folder in a stable order, without following links.
//!
//! The `ignore` crate's own walker would obey ignore files above the workspace, and would hang on
//! one that is a pipe or a link to a device.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::path_policy::ResolvedPath;
use crate::paths::readable_entries;

/// The ignore files, from the highest precedence to the lowest, as ripgrep ranks them.
const IGNORE_FILES: [&str; 4] = [".rgignore", ".ignore", ".gitignore", ".git/info/exclude"];

/// A file or folder that a walk has found.
pub(in crate::tools) struct WalkEntry {
    pub path: PathBuf,
    pub kind: std::fs::FileType,
    /// How many levels it lies below the start of the walk.
    pub depth: usize,
    /// Whether the ignore files exclude it, include it, or don't mention it.
    pub ignore_match: Match<()>,
    ignores: Ignores,
}

impl WalkEntry {
    pub fn name(&self) -> std::borrow::Cow<'_, str> {
        self.path.file_name().unwrap_or_default().to_string_lossy()
    }
}

/// Yields `start` and all below it that `keep` accepts. A rejected folder is not entered.
pub(in crate::tools) fn walk(
    start: &ResolvedPath,
    keep: impl Fn(&WalkEntry) -> bool,
) -> impl Iterator<Item = WalkEntry> {
    let above = start.real.ancestors().skip(1).take_while(|folder| folder.starts_with(&start.root));
    let above: Vec<_> = above.collect();
    let ignores = above.into_iter().rfold(Ignores::default(), Ignores::enter);
    let first = start.real.metadata().map(|found| WalkEntry {
        path: start.real.clone(),
        kind: found.file_type(),
        depth: 0,
        ignore_match: Match::None,
        ignores,
    });
    let mut pending: Vec<_> = first.into_iter().collect();
    std::iter::from_fn(move || {
        let entry = pending.pop()?;
        if entry.kind.is_dir() {
            let ignores = entry.ignores.clone().enter(&entry.path);
            let children = readable_entries(&entry.path).filter_map(|child| {
                let path = child.path();
                let kind = child.file_type().ok()?;
                let ignore_match = ignores.matched(&path, kind.is_dir());
                Some(WalkEntry {
                    path,
                    kind,
                    depth: entry.depth + 1,
                    ignore_match,
                    ignores: ignores.clone(),
                })
            });
            let siblings = pending.len();
            pending.extend(children.filter(&keep));
            pending[siblings..].sort_by(|a, b| b.path.cmp(&a.path));
        }
        Some(entry)
    })
}

/// The ignore files that apply in a folder, each with its index in [`IGNORE_FILES`]. They are
/// ordered by precedence, and then with the nearest first.
#[derive(Clone, Default)]
struct Ignores(Arc<Vec<(usize, Arc<Gitignore>)>>);

impl Ignores {
    /// Adds the ignore files of `folder`.
    fn enter(mut self, folder: &Path) -> Self {
        if folder.join(".git").exists() {
            // A repository doesn't inherit git's rules from the one around it.
            Arc::make_mut(&mut self.0).retain(|(rank, _)| !IGNORE_FILES[*rank].starts_with(".git"));
        }
        for (rank, name) in IGNORE_FILES.into_iter().enumerate() {
            let file = folder.join(name);
            if file.is_file() {
                let mut rules = GitignoreBuilder::new(folder);
                // A bad line is skipped, as git skips it.
                rules.add(file);
                let at = self.0.partition_point(|(other, _)| *other < rank);
                let rules = rules.build().unwrap_or_else(|_| Gitignore::empty());
                Arc::make_mut(&mut self.0).insert(at, (rank, rules.into()));
            }
        }
        self
    }

    fn matched(&self, path: &Path, is_folder: bool) -> Match<()> {
        let mut verdicts = self.0.iter().map(|(_, rules)| rules.matched(path, is_folder).map(drop));
        verdicts.find(|verdict| !verdict.is_none()).unwrap_or(Match::None)
    }
}
