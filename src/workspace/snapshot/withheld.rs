//! Keeps likely secrets out of the snapshots that go to another machine.

use std::collections::{BTreeMap, BTreeSet};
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

impl Repo {
    /// The same repository, whose snapshots leave out likely secrets and the files that hold one of
    /// `keys`, unless the host's `send` list names them.
    pub fn for_host(self, host: &str, send: &[String], keys: &[String]) -> Result<Self> {
        let send = Globs::new(&self.project, &format!("hosts.{host}.send"), send)?;
        // Git searches line by line.
        let keys = keys.iter().filter(|key| !key.contains('\n')).cloned().collect();
        Ok(Self { send_policy: Some(Arc::new(SendPolicy { send, keys })), ..self })
    }

    /// The files that the host's `send` list names and that `snapshot` lacks, such as ignored ones.
    pub fn files_to_send_beside(&self, snapshot: &Commit) -> Result<BTreeSet<PathBuf>> {
        let Some(policy) = &self.send_policy else { return Ok(BTreeSet::new()) };
        let mut files = policy.send.find(&self.project, &self.excludes_file());
        if !files.is_empty() {
            for path in self.paths_in(snapshot)? {
                files.remove(&path);
            }
        }
        Ok(files)
    }

    /// Whether a file that isn't part of a snapshot must be kept from the host.
    pub fn withholds(&self, path: &Path, contents: &[u8]) -> bool {
        self.send_policy.as_ref().is_some_and(|policy| !policy.send.matches(path))
            && (has_credentials_name(path) || holds_credentials(path, contents))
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
