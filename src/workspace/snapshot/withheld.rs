//! Keeps likely secrets out of the snapshots that go to another machine.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::credentials::{MARKERS, has_credentials_name, holds_credentials};
use crate::text::decode;
use crate::turn::Commit;
use crate::workspace::error::Result;
use crate::workspace::git;
use crate::workspace::repo::Repo;
use crate::workspace::repo::tree::TreeEntry;
use crate::workspace::worktree::copy::Globs;

/// Decides which files a host may be sent.
pub(in crate::workspace) struct SendPolicy {
    /// The files that are sent although they are ignored or look like secrets.
    send: Globs,
    /// The user's keys. A file that holds one is a secret, whatever its name.
    keys: Vec<String>,
}

impl std::fmt::Debug for SendPolicy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("SendPolicy").field("send", &self.send).finish_non_exhaustive()
    }
}

/// The project's files that a host's `send` list names, whether git ignores them or not.
pub struct FilesToSend<'a> {
    repo: &'a Repo,
    paths: BTreeSet<PathBuf>,
}

impl FilesToSend<'_> {
    /// Those that must be sent by themselves, because `snapshot` lacks them.
    pub fn beside(&self, snapshot: &Commit) -> Result<BTreeSet<PathBuf>> {
        let mut paths = self.paths.clone();
        if !paths.is_empty() {
            for path in self.repo.paths_in(snapshot)? {
                paths.remove(&path);
            }
        }
        Ok(paths)
    }

    /// Whether one of them matches this glob of the list.
    pub fn has_match_for(&self, glob: &str) -> Result<bool> {
        let globs = Globs::new(&self.repo.project, "the config", &[glob.to_owned()])?;
        Ok(self.paths.iter().any(|path| globs.matches(path)))
    }

    /// Whether one of them has this name and, apart from white space at its end, this text.
    pub fn has_file(&self, name: &str, text: &str) -> bool {
        let namesakes = self.paths.iter().filter(|path| path.ends_with(name));
        namesakes
            .filter_map(|path| fs::read(self.repo.top().join(path)).ok())
            .any(|contents| decode(&contents).trim_end() == text.trim_end())
    }
}

impl Repo {
    /// The same repository, whose snapshots leave out likely secrets and the files that hold one of
    /// `keys`, unless the host's `send` list names them.
    pub fn for_host(self, host: &str, send: &[String], keys: &[String]) -> Result<Self> {
        let send = Globs::new(&self.project, &format!("hosts.{host}.send"), send)?;
        // Git searches line by line.
        let keys = keys.iter().filter(|key| !key.contains('\n')).cloned().collect();
        Ok(Self { send_policy: Some(Arc::new(SendPolicy { send, keys })), ..self })
    }

    /// Finds the files that the host's `send` list names.
    pub fn files_to_send(&self) -> FilesToSend<'_> {
        let find = |policy: &SendPolicy| policy.send.find(&self.project, &self.excludes_file());
        FilesToSend { repo: self, paths: self.send_policy.as_deref().map(find).unwrap_or_default() }
    }

    /// The secret files that a host with the `known` commits would learn from the `wanted` ones or
    /// from their history.
    pub fn secrets_in(&self, wanted: &[Commit], known: &[Commit]) -> Result<Vec<String>> {
        let revisions = wanted.iter().map(Commit::to_string);
        let revisions = revisions.chain(known.iter().map(|commit| format!("^{commit}")));
        let commits = self.git.command(["rev-list", "--stdin"]).input_lines(revisions).text()?;
        let mut secrets = Vec::new();
        for commit in commits.lines() {
            secrets.extend(self.secret_files(commit)?);
        }
        for commit in known {
            if !secrets.is_empty() {
                let entries = self.entries(&commit.0)?;
                secrets.retain(|(path, entry)| entries.get(path) != Some(entry));
            }
        }
        Ok(git::display_paths(BTreeSet::from_iter(secrets.into_iter().map(|(path, _)| path))))
    }

    /// Returns `tree` without its secret files, and the paths of those. If the host already has
    /// the tree `known`, they keep the versions that they have there.
    pub(in crate::workspace) fn withhold_secrets(
        &self,
        tree: &str,
        known: Option<&str>,
    ) -> Result<(String, BTreeSet<PathBuf>)> {
        let paths: BTreeSet<_> = self.secret_files(tree)?.into_keys().collect();
        let tree = match known {
            Some(known) => self.take_paths(tree, known, &paths)?,
            None => {
                self.edit_tree(tree, &paths.iter().map(|path| (path.clone(), None)).collect())?
            }
        };
        Ok((tree, paths))
    }

    fn secret_files(&self, tree: &str) -> Result<BTreeMap<PathBuf, TreeEntry>> {
        let Some(policy) = &self.send_policy else { return Ok(BTreeMap::new()) };
        let texts = policy.keys.iter().map(String::as_str).chain(MARKERS.iter().copied());
        let search = self.git.command(["grep", "-l", "-z", "--fixed-strings", "-f", "-", tree]);
        let (_, found) = search.input_lines(texts).yes_or_no()?;
        // Each path follows the tree's name and a colon.
        let suspects: BTreeSet<_> = git::fields(&found)
            .filter_map(|hit| hit.get(tree.len() + 1..))
            .map(git::path)
            .collect();

        let holds_secret = |path: &Path, contents: &[u8]| {
            let text = decode(contents);
            holds_credentials(path, contents) || policy.keys.iter().any(|key| text.contains(key))
        };
        let mut entries = self.entries(tree)?;
        entries.retain(|path, _| !policy.send.matches(path));
        let suspects: Vec<_> =
            entries.iter().filter(|(path, _)| suspects.contains(*path)).collect();
        let blobs: Vec<_> = suspects.iter().map(|(_, entry)| entry.blob.as_str()).collect();
        let confirmed: BTreeSet<_> = std::iter::zip(suspects, self.read_blobs(&blobs)?)
            .filter(|((path, _), contents)| holds_secret(path, contents))
            .map(|((path, _), _)| path.clone())
            .collect();
        entries.retain(|path, _| has_credentials_name(path) || confirmed.contains(path));
        Ok(entries)
    }
}
