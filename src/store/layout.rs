//! Where things are in `.harness/` and `.agents/`.
//!
//! A cloned repository can put symbolic links there, so every path is opened through a handle that
//! can't leave its folder.

use std::path::{Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::Dir;
use sha2::{Digest, Sha256};

use super::folder::Folder;
use super::{Error, Result, RunId};

/// These ignore themselves too, so `git status` stays clean while config and teams stay committable.
const HARNESS_IGNORES: &str = "/.gitignore\n/journal.db*\n/blackboard/\n/locks/\n/circuit-state.json\n/escalation-log.md\n/*.tmp\n";
const AGENTS_IGNORES: &str = "/.gitignore\n/state.json\n/*.tmp\n";

#[derive(Clone, Debug)]
pub struct Layout {
    project: PathBuf,
}

impl Layout {
    pub fn new(project: &Path) -> Self {
        Self { project: project.to_owned() }
    }

    pub fn agents(&self) -> PathBuf {
        self.project.join(".agents")
    }

    pub fn harness(&self) -> PathBuf {
        self.project.join(".harness")
    }

    pub fn journal(&self) -> PathBuf {
        self.harness().join("journal.db")
    }

    pub fn blackboard(&self, run: &RunId) -> PathBuf {
        self.harness().join("blackboard").join(run.as_str())
    }

    /// Makes the folders that a run needs.
    pub fn prepare(&self, run: &RunId) -> Result<()> {
        self.open(".harness")?.ignore(HARNESS_IGNORES)?;
        self.open(".agents")?.ignore(AGENTS_IGNORES)?;
        self.open(self.blackboard(run)).map(drop)
    }

    /// Puts a file of the hub's on the blackboard, and says where.
    pub fn post(&self, run: &RunId, name: &str, text: &str) -> Result<PathBuf> {
        let folder = self.open(self.blackboard(run).join("results"))?;
        folder.replace(name, text)?;
        Ok(folder.path.join(name))
    }

    /// A file of the blackboard, or the last MiB of it.
    pub fn page(&self, run: &RunId, name: &str) -> Option<String> {
        let bytes = self.open(self.blackboard(run)).ok()?.read_end(name, 1 << 20).ok()?;
        Some(crate::text::decode(&bytes).into_owned())
    }

    /// Opens a folder of the project, making it if need be. No part of the path may be a link.
    pub(super) fn open(&self, path: impl AsRef<Path>) -> Result<Folder> {
        let path = self.project.join(path);
        let mut parts = path.ancestors().take_while(|part| *part != self.project);
        if let Some(link) = parts.find(|part| part.is_symlink()) {
            return Err(Error::Link(link.to_owned()));
        }
        let dir = std::fs::create_dir_all(&path)
            .and_then(|()| Dir::open_ambient_dir(&path, ambient_authority()));
        Ok(Folder { dir: dir.map_err(Error::file(&path))?, path })
    }

    pub(super) fn open_agent(&self, agent: &str) -> Result<Folder> {
        let folder = self.open(self.agents().join(agent_folder(agent)))?;
        folder.ignore("*\n")?;
        Ok(folder)
    }
}

/// An agent's folder in `.agents/`. A name can hold anything, so an odd one is spelled plainly and
/// kept apart from the others by a hash.
pub fn agent_folder(name: &str) -> String {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || matches!(c, '-' | '_');
    if name.chars().all(plain) && (1..=64).contains(&name.len()) && name != "skills" {
        return name.to_owned();
    }
    let letters = name.chars().take(48).map(|c| c.to_ascii_lowercase());
    let stem: String = letters.map(|c| if plain(c) { c } else { '-' }).collect();
    format!("{stem}.{}", hex::encode(&Sha256::digest(name)[..3]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_odd_name_is_one_plain_folder_of_its_own() {
        assert_eq!(agent_folder("backend"), "backend");
        let folders = ["../..", "a/b", "A/b", "skills", "state.json"].map(agent_folder);
        let stems = folders.each_ref().map(|folder| folder.split_once('.').unwrap().0);
        assert_eq!(stems, ["-----", "a-b", "a-b", "skills", "state-json"]);
        assert_ne!(folders[1], folders[2]);
    }
}
