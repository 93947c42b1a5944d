//! Finds a repository's pull request template.

use super::{LocalRepository, commit_id};
use crate::forge::Result;

/// The folders in which GitHub looks, in its order.
const FOLDERS: [&str; 3] = [".github/", "", "docs/"];
const NAME: &str = "pull_request_template";

impl LocalRepository {
    /// The text of the pull request template in a commit, if it has one.
    ///
    /// That is the file `pull_request_template`, in any case and with or without the extension `.md`
    /// or `.txt`, in `.github/`, the top folder or `docs/`. Without such a file, a folder of that
    /// name counts if it holds a single template, or one called `default`.
    pub fn pull_request_template(&self, commit: &str) -> Result<Option<String>> {
        let listing = self.query(&["ls-tree", "-r", "-z", "--full-tree", commit_id(commit)?])?;
        // Each record is `MODE TYPE ID\tPATH`. The mode leaves out links and submodules.
        let regular_files = listing.split('\0').filter(|record| record.starts_with("100"));
        let files: Vec<_> = regular_files
            .filter_map(|record| {
                let (entry, path) = record.split_once('\t')?;
                let path = path.to_lowercase();
                let stem = path.strip_suffix(".md").or(path.strip_suffix(".txt")).unwrap_or(&path);
                stem.contains(NAME).then_some((stem.to_owned(), entry.rsplit(' ').next()?))
            })
            .collect();
        let named = |stem: String| files.iter().find(|(found, _)| *found == stem);
        let in_folder = |folder: &&str| {
            let prefix = format!("{folder}{NAME}/");
            let inside: Vec<_> =
                files.iter().filter(|(stem, _)| stem.starts_with(&prefix)).collect();
            if let [only] = inside[..] { Some(only) } else { named(prefix + "default") }
        };
        let single = FOLDERS.iter().find_map(|folder| named(format!("{folder}{NAME}")));
        let template = single.or_else(|| FOLDERS.iter().find_map(in_folder));
        template.map(|(_, blob)| self.query(&["cat-file", "blob", blob])).transpose()
    }
}
