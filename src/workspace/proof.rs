//! What the proof of a project's settings needs from git: a broken tree, and rules for a check's litter.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::error::Result;
use super::repo::{Repo, Saved};
use super::toolchains::main_sources;
use super::tree::{Edits, Entry};
use super::{disk, git};
use crate::turn::Commit;

/// A syntax error in every language that we know.
const SYNTAX_ERROR: &[u8] = b")]} this line breaks the file on purpose {[(\n";

/// One file may happen to be unused, so a few are broken together.
const FILES_TO_BREAK: usize = 5;

/// From this many files with one extension on, a rule names the extension.
const ALIKE: usize = 3;

impl Repo {
    /// Commits a syntax error in the project's main source files. Returns `None` if it has none.
    pub fn break_sources(&self, commit: &Commit, keep: &str) -> Result<Option<Saved>> {
        let _writing = self.writing()?;
        let (entries, prefix) = (self.entries(&commit.0)?, &self.project.prefix);
        let files = entries.iter().filter(|(_, entry)| entry.mode.is_regular());
        let paths = files.filter_map(|(path, _)| Some(path.strip_prefix(prefix).ok()?.to_owned()));
        let sources = main_sources(&self.project.folder(), paths.collect());
        let sources = sources.iter().take(FILES_TO_BREAK);
        let chosen: Vec<_> =
            sources.filter_map(|it| entries.get_key_value(&prefix.join(it))).collect();
        if chosen.is_empty() {
            return Ok(None);
        }
        let mut contents =
            self.read_blobs(&Vec::from_iter(chosen.iter().map(|(_, it)| &*it.blob)))?;
        contents.iter_mut().for_each(|bytes| *bytes = [SYNTAX_ERROR, bytes].concat());
        let edits = chosen.into_iter().zip(self.write_blobs(&contents)?);
        let edits: Edits = edits
            .map(|((path, old), blob)| (path.clone(), Some(Entry { blob, mode: old.mode })))
            .collect();
        self.save(&self.edit_tree(&commit.0, &edits)?, commit, "Break the sources", keep).map(Some)
    }

    /// Few ignore rules that cover the files in `added`, and no file that `commit` has.
    pub fn ignore_rules(&self, commit: &Commit, added: &[String]) -> Result<Vec<String>> {
        let tracked = self.paths_in(commit)?;
        let folders: BTreeSet<_> = tracked.iter().flat_map(|path| disk::parents(path)).collect();
        let extensions: BTreeSet<_> = tracked.iter().filter_map(|path| path.extension()).collect();
        let anchored = |path: &Path| format!("/{}", globset::escape(&git::names([path]).concat()));

        let (mut rules, mut by_extension) = (BTreeSet::new(), BTreeMap::<_, Vec<_>>::new());
        for path in added.iter().map(PathBuf::from) {
            let new_folder = disk::parents(&path).filter(|it| !folders.contains(it)).min();
            match (new_folder, path.extension().filter(|it| !extensions.contains(it))) {
                (Some(folder), _) if folder.ends_with("__pycache__") => {
                    rules.insert("__pycache__/".to_owned());
                }
                (Some(folder), _) => drop(rules.insert(anchored(folder) + "/")),
                (None, Some(extension)) => {
                    let extension = globset::escape(&extension.to_string_lossy());
                    by_extension.entry(extension).or_default().push(anchored(&path));
                }
                (None, None) => drop(rules.insert(anchored(&path))),
            }
        }
        for (extension, files) in by_extension {
            rules.extend(if files.len() < ALIKE { files } else { vec![format!("*.{extension}")] });
        }
        Ok(Vec::from_iter(rules))
    }
}
