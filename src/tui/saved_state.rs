//! What the app remembers between sessions: the operator's pace, and the tasks typed before.

use std::io::{self, Write as _};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::config::Locations;
use crate::engine::Pace;

const TASKS_KEPT: usize = 100;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    pub pace: Pace,
    /// Oldest first.
    pub tasks: Vec<String>,
}

impl Memory {
    pub fn load(places: &Locations) -> Self {
        let bytes = std::fs::read(file(&places.state)).unwrap_or_default();
        serde_json::from_slice(&bytes).unwrap_or_default()
    }

    /// Changes the file as it is now, since another app may have saved meanwhile.
    pub fn update(places: &Locations, change: impl FnOnce(&mut Self)) -> io::Result<()> {
        let mut memory = Self::load(places);
        change(&mut memory);
        std::fs::create_dir_all(&places.state)?;
        // A temp file is private to the user, as tasks should be.
        let mut draft = tempfile::NamedTempFile::new_in(&places.state)?;
        draft.write_all(&serde_json::to_vec(&memory)?)?;
        draft.persist(file(&places.state))?;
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
