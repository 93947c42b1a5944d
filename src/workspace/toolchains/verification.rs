//! Helps to test a project's proposed settings. It commits broken sources, which the check must
//! reject, and writes ignore rules for the files that the check leaves behind.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::main_sources;
use crate::turn::Commit;
use crate::workspace::error::Result;
use crate::workspace::repo::tree::{TreeEdits, TreeEntry};
use crate::workspace::repo::{Repo, SavedCommit};
use crate::workspace::{disk, git};

/// A syntax error in every language that we know.
const SYNTAX_ERROR: &[u8] = b")]} this line breaks the file on purpose {[(\n";

/// How many files are broken at once. The tests may not use every file, so one isn't enough.
const FILES_TO_BREAK: usize = 200;

/// The names of folders that hold only output. A rule may cover a whole folder or extension only if
/// nobody would put their work there.
const OUTPUT_FOLDERS: &[&str] =
    &["_build", "build", "coverage", "dist", "htmlcov", "node_modules", "out", "target", "tmp"];
const OUTPUT_EXTENSIONS: &[&str] = &["a", "class", "gcda", "gcno", "log", "o", "pyc", "so"];

/// A new folder with this many files in it is a tool's output, whatever its name.
const MANY_FILES: usize = 50;

impl Repo {
    /// For each of the project's languages, commits a syntax error in its main source files.
    pub fn break_sources(&self, commit: &Commit, ref_prefix: &str) -> Result<Vec<SavedCommit>> {
        let _objects_lock = self.lock_objects()?;
        let entries = self.entries(&commit.0)?;
        let prefix = &self.project.prefix;
        let files = entries.iter().filter(|(_, entry)| entry.mode.is_regular());
        let paths = files.filter_map(|(path, _)| Some(path.strip_prefix(prefix).ok()?.to_owned()));
        let break_all = |sources: Vec<PathBuf>| {
            let sources = sources.iter().take(FILES_TO_BREAK);
            let chosen: Vec<_> =
                sources.filter_map(|path| entries.get_key_value(&prefix.join(path))).collect();
            let blobs: Vec<_> = chosen.iter().map(|(_, entry)| entry.blob.as_str()).collect();
            let mut contents = self.read_blobs(&blobs)?;
            for bytes in &mut contents {
                *bytes = [SYNTAX_ERROR, bytes].concat();
            }
            let edits = chosen.into_iter().zip(self.write_blobs(&contents)?);
            let edits: TreeEdits = edits
                .map(|((path, old), blob)| (path.clone(), Some(TreeEntry { blob, mode: old.mode })))
                .collect();
            self.commit_if_changed(
                &self.edit_tree(&commit.0, &edits)?,
                commit,
                "Break the sources",
                ref_prefix,
            )
        };
        main_sources(paths.collect()).into_iter().map(break_all).collect()
    }

    /// Ignore rules that cover the files in `added`, and as little else as is practical.
    pub fn ignore_rules(&self, commit: &Commit, added: &[String]) -> Result<Vec<String>> {
        let tracked = self.paths_in(commit)?;
        let folders: BTreeSet<_> = tracked.iter().flat_map(|path| disk::parents(path)).collect();
        let extensions: BTreeSet<_> = tracked.iter().filter_map(|path| path.extension()).collect();
        let anchored =
            |path: &Path| format!("/{}", globset::escape(&git::display_paths([path]).concat()));

        let mut by_folder = BTreeMap::<_, Vec<_>>::new();
        for path in added.iter().map(Path::new) {
            let new_folder = disk::parents(path).filter(|folder| !folders.contains(folder)).min();
            by_folder.entry(new_folder).or_default().push(path);
        }
        let for_file = |path: &&Path| match path
            .extension()
            .filter(|extension| !extensions.contains(extension))
        {
            Some(extension) if OUTPUT_EXTENSIONS.iter().any(|known| extension == *known) => {
                format!("*.{}", extension.display())
            }
            _ => anchored(path),
        };
        let mut rules = BTreeSet::new();
        for (folder, files) in by_folder {
            let is_output = |folder: &&Path| {
                let name = folder.file_name().unwrap_or_default().to_string_lossy();
                let is_cache =
                    name.starts_with('.') && (name.contains("cache") || name.contains("output"));
                is_cache || OUTPUT_FOLDERS.contains(&&*name) || files.len() >= MANY_FILES
            };
            match folder.filter(is_output) {
                Some(folder) => rules.extend([anchored(folder) + "/"]),
                None => rules.extend(files.iter().map(for_file)),
            }
        }
        Ok(rules.into_iter().collect())
    }
}
