//! Where a project's data is: in its own folder under the state folder, and in the `.harness/` and
//! `.agents/` that it shows to people and other tools.
//!
//! The data that a run depends on lies in the state folder, where the user's git can't delete it:
//!
//! ```text
//! STATE/projects/ID/
//!   project.json                which folder the project is
//!   journal.db
//!   locks/RUN
//!   board/                      what boards show of each run
//!   board-cache/RUN             what boards have computed about it
//!   .harness/blackboard/RUN/    the project has a link to it, at the same relative path
//! ```
//!
//! A cloned repository can put symbolic links in `.harness/` and `.agents/`, so every path is opened
//! through a handle that can't leave its folder.

use std::fs;
use std::path::{Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::Dir;
use sha2::{Digest, Sha256};

use super::folder::Folder;
use super::identity::{ProjectIdentity, Relocation};
use crate::config::Locations;
use crate::paths::readable_entries;
use crate::store::{Error, Result, RunId};

/// How much of an unusual agent name is kept in the name of its folder, before the hash.
const SIMPLIFIED_NAME_CHARS: usize = 48;

/// The longest agent name that is used unchanged as the name of its folder.
const MAX_PLAIN_NAME: usize = 64;

/// The most that is read of one file on a blackboard.
const BLACKBOARD_READ_BYTES: u64 = 1 << 20;

/// The `.gitignore` of `.harness/`. It ignores itself too, so that `git status` stays clean while
/// settings and teams can still be committed.
const HARNESS_IGNORES: &str =
    "/.gitignore\n/project-id\n/blackboard/\n/circuit-state.json\n/escalation-log.md\n/*.tmp\n";
const AGENTS_IGNORES: &str = "/.gitignore\n/state.json\n/*.tmp\n";
const BLACKBOARDS: &str = ".harness/blackboard";

/// The locations of one project's data, and access to the files there.
#[derive(Clone, Debug)]
pub struct Layout {
    pub(in crate::store) locations: Locations,
    pub(in crate::store) identity: ProjectIdentity,
}

impl Layout {
    /// Finds the project in `locations.project`, and migrates any runs of format version 1. It
    /// stores nothing for a folder that has never had a run.
    pub fn open(locations: &Locations) -> Result<Self> {
        let mut layout =
            Self { locations: locations.clone(), identity: ProjectIdentity::find(locations)? };
        layout.migrate()?;
        if layout.identity.is_registered && !layout.locations.project.join(BLACKBOARDS).exists() {
            layout.restore_blackboard_links();
        }
        Ok(layout)
    }

    /// All of the user's projects that are still where they were last seen. This changes nothing.
    pub fn all(locations: &Locations) -> Result<Vec<Self>> {
        let layout = |(project, identity)| Self {
            locations: Locations { project, ..locations.clone() },
            identity,
        };
        Ok(ProjectIdentity::all(locations)?.into_iter().map(layout).collect())
    }

    /// How the project's path has changed since it was last used. Only the first call after a
    /// change reports it.
    pub fn relocation(locations: &Locations) -> Result<Relocation> {
        Ok(ProjectIdentity::find(locations)?.relocation)
    }

    /// Registers the folder as a project. Call this before storing anything for it.
    pub fn register(&self) -> Result<()> {
        self.identity.register(&self.locations)
    }

    pub fn id(&self) -> &str {
        &self.identity.id
    }

    pub fn locations(&self) -> &Locations {
        &self.locations
    }

    /// The folder that holds each project's own folder.
    pub fn projects_folder(&self) -> PathBuf {
        self.locations.state.join("projects")
    }

    /// The project's own folder in the state folder.
    pub(in crate::store) fn folder(&self) -> PathBuf {
        self.projects_folder().join(self.id())
    }

    /// The name of the project's private repository.
    pub fn repository_name(&self) -> &str {
        &self.identity.registration.names.repository
    }

    pub(in crate::store) fn memory(&self) -> PathBuf {
        let name = &self.identity.registration.names.memory;
        self.locations.state.join("memory").join(name).with_extension("db")
    }

    pub fn agents(&self) -> PathBuf {
        self.locations.project.join(".agents")
    }

    pub fn harness(&self) -> PathBuf {
        self.locations.project.join(".harness")
    }

    /// The folder for what the project's sandboxes keep from one run to the next. All of it can be
    /// recreated.
    pub fn sandbox(&self) -> PathBuf {
        self.folder().join("sandbox")
    }

    pub fn journal(&self) -> PathBuf {
        self.folder().join("journal.db")
    }

    /// The folder of all the runs' blackboards.
    pub fn blackboards(&self) -> PathBuf {
        self.folder().join(BLACKBOARDS)
    }

    pub fn blackboard(&self, run: &RunId) -> PathBuf {
        self.blackboards().join(run.as_str())
    }

    /// Where people and other tools find the run's blackboard.
    pub fn blackboard_link(&self, run: &RunId) -> PathBuf {
        self.locations.project.join(BLACKBOARDS).join(run.as_str())
    }

    /// Makes the folders that a run needs, or makes them again after a `git clean`.
    pub fn prepare(&self, run: &RunId) -> Result<()> {
        self.register()?;
        let target = self.open_in_state(self.blackboard(run))?.path;
        self.open_in_project(".harness")?.ignore(HARNESS_IGNORES)?;
        self.open_in_project(".agents")?.ignore(AGENTS_IGNORES)?;
        let links = self.open_in_project(BLACKBOARDS)?;
        let link = self.blackboard_link(run);
        match fs::read_link(&link) {
            Ok(known) if known == target => return Ok(()),
            Ok(_) => links.dir.remove_file(run.as_str()).map_err(Error::file(&link))?,
            Err(_) => {}
        }
        // The link is only a convenience, and not every file system has links.
        let _ = links.dir.symlink_contents(&target, run.as_str());
        Ok(())
    }

    /// Recreates the project's links to its blackboards. Failures are ignored, because a project
    /// that can't be written must still be readable.
    fn restore_blackboard_links(&self) {
        let folders = readable_entries(self.blackboards());
        for run in
            folders.filter_map(|folder| RunId::from_stored(folder.file_name().into_string().ok()?))
        {
            let _ = self.prepare(&run);
        }
    }

    /// Writes a file to the `results` folder of a run's blackboard, and returns its path.
    pub fn write_result_file(&self, run: &RunId, name: &str, text: &str) -> Result<PathBuf> {
        let folder = self.open_in_state(self.blackboard(run).join("results"))?;
        folder.replace(name, text)?;
        Ok(folder.path.join(name))
    }

    /// Reads a file of a run's blackboard. Of a large file, it reads the last MiB.
    pub fn read_blackboard_file(&self, run: &RunId, name: &str) -> Option<String> {
        let bytes = self
            .open_in_state(self.blackboard(run))
            .ok()?
            .read_end(name, BLACKBOARD_READ_BYTES)
            .ok()?;
        Some(crate::text::decode(&bytes).into_owned())
    }

    /// Opens a folder of the project, making it if need be.
    pub(in crate::store) fn open_in_project(&self, path: impl AsRef<Path>) -> Result<Folder> {
        open_below(&self.locations.project, path.as_ref())
    }

    /// Opens a folder within the project's state folder, making it if need be.
    pub(in crate::store) fn open_in_state(&self, path: impl AsRef<Path>) -> Result<Folder> {
        self.register()?;
        open_below(&self.folder(), path.as_ref())
    }

    pub(in crate::store) fn open_agent_folder(&self, agent: &str) -> Result<Folder> {
        let folder = self.open_in_project(self.agents().join(agent_folder(agent)))?;
        folder.ignore("*\n")?;
        Ok(folder)
    }
}

/// Opens a folder below `root`, making it if need be. No part of the path below `root` may be a
/// link. `root` itself is never made, so that a project which was moved during a run doesn't
/// reappear at its old path.
fn open_below(root: &Path, path: &Path) -> Result<Folder> {
    root.metadata().map_err(Error::file(root))?;
    let path = root.join(path);
    let mut parts = path.ancestors().take_while(|part| *part != root);
    if let Some(link) = parts.find(|part| part.is_symlink()) {
        return Err(Error::Link(link.to_owned()));
    }
    let dir =
        fs::create_dir_all(&path).and_then(|()| Dir::open_ambient_dir(&path, ambient_authority()));
    Ok(Folder { dir: dir.map_err(Error::file(&path))?, path })
}

/// The name of an agent's folder in `.agents/`. An agent's name can hold any character, so an
/// unusual one is simplified and gets a hash that keeps it unique.
pub fn agent_folder(name: &str) -> String {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || matches!(c, '-' | '_');
    if name.chars().all(plain) && (1..=MAX_PLAIN_NAME).contains(&name.len()) && name != "skills" {
        return name.to_owned();
    }
    let letters = name.chars().take(SIMPLIFIED_NAME_CHARS).map(|c| c.to_ascii_lowercase());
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
