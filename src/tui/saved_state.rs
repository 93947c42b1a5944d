//! What the app remembers between sessions: the operator's pace, and the tasks typed before.

use std::io::{self, Write as _};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::config::Locations;
use crate::engine::Pace;

const TASKS_KEPT: usize = 100;

/// The contents of `app.json` in the state folder.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SavedState {
    pub pace: Pace,
    /// Earlier tasks, oldest first.
    pub tasks: Vec<String>,
}

impl SavedState {
    pub fn load(locations: &Locations) -> Self {
        let bytes = std::fs::read(file(&locations.state)).unwrap_or_default();
        serde_json::from_slice(&bytes).unwrap_or_default()
    }

    /// Reads the file again, changes it and saves it, because another instance may have saved since
    /// it was loaded.
    pub fn update(locations: &Locations, change: impl FnOnce(&mut Self)) -> io::Result<()> {
        let mut saved = Self::load(locations);
        change(&mut saved);
        std::fs::create_dir_all(&locations.state)?;
        // A temp file is private to the user, as tasks should be.
        let mut temp_file = tempfile::NamedTempFile::new_in(&locations.state)?;
        temp_file.write_all(&serde_json::to_vec(&saved)?)?;
        temp_file.persist(file(&locations.state))?;
        Ok(())
    }

    pub fn add_task(&mut self, task: &str) {
        self.tasks.retain(|earlier| earlier != task);
        self.tasks.push(task.to_owned());
        self.tasks.drain(..self.tasks.len().saturating_sub(TASKS_KEPT));
    }
}

fn file(state: &Path) -> PathBuf {
    state.join("app.json")
}
