//! Where things are in `.harness/` and `.agents/`.
//!
//! A cloned repository can put symbolic links there, so every path is opened through a handle that
//! can't leave its folder.

use std::fs::{File, TryLockError};
use std::io::{self, Write as _};
use std::path::{Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::{Dir, OpenOptions};
use sha2::{Digest, Sha256};

use super::{Error, Result, RunId};

/// These ignore themselves too, so `git status` stays clean while config and teams stay committable.
const HARNESS_IGNORES: &str = "/.gitignore\n/journal.db*\n/blackboard/\n/locks/\n/circuit-state.json\n/escalation-log.md\n/*.tmp\n";
const AGENTS_IGNORES: &str = "/.gitignore\n/state.json\n/*.tmp\n";

#[derive(Clone, Debug)]
pub struct Layout {
    project: PathBuf,
}

/// While it lives, no other hub can own the run.
pub struct RunLock {
    _file: File,
}

/// A folder that paths can't leave.
pub(super) struct Folder {
    dir: Dir,
    path: PathBuf,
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

    pub fn lock(&self, run: &RunId) -> Result<RunLock> {
        let (file, path) = self.lock_file(run.as_str())?;
        // Someone who only looks holds it for an instant; an owner holds it exclusively.
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(RunLock { _file: file }),
                Err(TryLockError::WouldBlock) if self.is_live(run) => {
                    return Err(Error::Busy(run.clone()));
                }
                Err(TryLockError::WouldBlock) => std::thread::yield_now(),
                Err(TryLockError::Error(cause)) => return Err(Error::File { path, cause }),
            }
        }
    }

    /// For a run that works in the project folder itself, which only one at a time may.
    pub fn lock_project(&self) -> Result<RunLock> {
        let (file, path) = self.lock_file("in-place")?;
        match file.try_lock() {
            Ok(()) => Ok(RunLock { _file: file }),
            Err(TryLockError::WouldBlock) => Err(Error::ProjectBusy),
            Err(TryLockError::Error(cause)) => Err(Error::File { path, cause }),
        }
    }

    fn lock_file(&self, name: &str) -> Result<(File, PathBuf)> {
        let locks = self.open(".harness/locks")?;
        let path = locks.path.join(name);
        let file = locks.dir.open_with(name, OpenOptions::new().create(true).append(true));
        Ok((file.map_err(Error::file(&path))?.into_std(), path))
    }

    /// Whether a hub owns the run right now.
    pub fn is_live(&self, run: &RunId) -> bool {
        let file = File::open(self.harness().join("locks").join(run.as_str()));
        file.is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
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

impl Folder {
    /// Readers see the old text or the new, never a part.
    pub fn replace(&self, name: &str, text: &str) -> Result<()> {
        let draft = format!("{name}.{}.tmp", std::process::id());
        let written = self.dir.write(&draft, text);
        let renamed = written.and_then(|()| self.dir.rename(&draft, &self.dir, name));
        renamed.map_err(Error::file(self.path.join(name)))
    }

    pub fn append(&self, name: &str, text: &str) -> Result<()> {
        let file = self.dir.open_with(name, OpenOptions::new().create(true).append(true));
        let appended = file.and_then(|mut file| file.write_all(text.as_bytes()));
        appended.map_err(Error::file(self.path.join(name)))
    }

    pub fn read_end(&self, name: &str, bytes: u64) -> io::Result<Vec<u8>> {
        use std::io::{Read as _, Seek as _};
        if !self.dir.metadata(name)?.is_file() {
            return Ok(Vec::new());
        }
        let mut file = self.dir.open(name)?;
        file.seek(io::SeekFrom::Start(file.metadata()?.len().saturating_sub(bytes)))?;
        let mut end = Vec::new();
        file.read_to_end(&mut end)?;
        Ok(end)
    }

    /// A `.gitignore` that is there already is the user's.
    fn ignore(&self, patterns: &str) -> Result<()> {
        match self.dir.symlink_metadata(".gitignore") {
            Ok(_) => Ok(()),
            Err(_) => self.replace(".gitignore", patterns),
        }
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
