//! What this machine keeps about a run on a host, besides the copy of its record: which host it is,
//! the commands that the host has yet to confirm, and a copy of its blackboard.
//!
//! Only the holder of the run's lock writes these files.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt as _;
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use ignore::WalkBuilder;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::identity::replace;
use super::progress::REMOTE;
use crate::engine::OperatorCommand;
use crate::paths::readable_entries;
use crate::store::{Error, Layout, PublicKey, RecordLine, Result, RunId};

/// The most files of a blackboard that are copied.
const MAX_BLACKBOARD_FILES: usize = 1_000;

/// Says that a run's hub is on a host. It is stored as `board/RUN.remote`, which boards watch.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RemoteRun {
    /// The host's name in the config.
    pub host: String,
    /// The key that the host signed with when the run started. `None` until the host has answered.
    pub key: Option<PublicKey>,
    /// On a cluster, the context and the namespace in which the run started.
    pub place: Option<String>,
    /// The variables with which the latest mirror has tried to log in to the host.
    pub login_variables: BTreeMap<String, String>,
    /// The `--config` file that the run was started with, which may define the host.
    pub config_file: Option<OsString>,
    /// The operator's `--check`. This machine never takes a command to run from the host's record.
    pub check: Option<String>,
    /// Why the copy may be out of date.
    pub problem: Option<String>,
    /// The host's signature on the end of the record, while the run is stopped.
    pub signed_end: Option<RecordLine>,
    /// Whether `gc` has freed what the host kept of the run.
    pub is_released: bool,
}

/// A command that was sent to a host, which may or may not have received it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SentCommand {
    /// By this, the hub recognizes a command that it has carried out already.
    pub id: String,
    pub command: OperatorCommand,
}

/// The size and the modification time of each file on a blackboard, by its relative path.
pub type BlackboardListing = BTreeMap<String, (u64, SystemTime)>;

impl Layout {
    pub fn is_remote(&self, run: &RunId) -> bool {
        self.remote_file(run).exists()
    }

    /// Returns `None` for a run whose hub is on this machine.
    pub fn remote_run(&self, run: &RunId) -> Result<Option<RemoteRun>> {
        read_if_present(&self.remote_file(run))
    }

    /// The project's runs on hosts, including those whose start hasn't been confirmed.
    pub fn remote_runs(&self) -> Vec<RunId> {
        let files = readable_entries(self.board_folder()).map(|entry| entry.path());
        let of_remote_runs = files.filter(|file| file.extension().is_some_and(|it| it == REMOTE));
        of_remote_runs.filter_map(|file| Self::run_of_board_file(&file)).collect()
    }

    pub fn save_remote_run(&self, run: &RunId, remote: &RemoteRun) -> Result<()> {
        self.open_in_state(self.board_folder())?;
        write_durably(&self.remote_file(run), remote)
    }

    /// Forgets a run that never started on its host.
    pub fn remove_remote_run(&self, run: &RunId) -> Result<()> {
        fs::remove_file(self.remote_file(run)).map_err(Error::file(self.remote_file(run)))
    }

    /// The commands that the run's host has yet to confirm, oldest first.
    pub fn unconfirmed_commands(&self, run: &RunId) -> Result<Vec<SentCommand>> {
        Ok(read_if_present(&self.outbox_folder().join(run.as_str()))?.unwrap_or_default())
    }

    pub fn save_unconfirmed_commands(&self, run: &RunId, commands: &[&SentCommand]) -> Result<()> {
        write_durably(&self.open_in_state(self.outbox_folder())?.path.join(run.as_str()), &commands)
    }

    /// Lists the regular files of a run's blackboard.
    pub fn blackboard_listing(&self, run: &RunId) -> BlackboardListing {
        let root = self.blackboard(run);
        let mut walk = WalkBuilder::new(&root);
        let entries = walk.standard_filters(false).sort_by_file_name(Ord::cmp).build().flatten();
        let files = entries.filter_map(|entry| {
            let file = entry.metadata().ok().filter(fs::Metadata::is_file)?;
            let name = entry.path().strip_prefix(&root).ok()?.to_str()?.to_owned();
            Some((name, (file.len(), file.modified().ok()?)))
        });
        files.take(MAX_BLACKBOARD_FILES).collect()
    }

    /// Makes the copy of a blackboard hold these files and no others. A file without a text stays
    /// as it is. The files are read-only, because an edit wouldn't reach the host.
    pub fn update_blackboard_copy(
        &self,
        run: &RunId,
        files: &BTreeMap<String, Option<String>>,
    ) -> Result<()> {
        let root = self.open_in_state(self.blackboard(run))?;
        for name in self.blackboard_listing(run).keys().filter(|name| !files.contains_key(*name)) {
            root.dir.remove_file(name).map_err(Error::file(root.path.join(name)))?;
        }
        for (name, text) in files.iter().take(MAX_BLACKBOARD_FILES) {
            let is_inside =
                Path::new(name).components().all(|it| matches!(it, Component::Normal(_)));
            let Some(text) = text.as_ref().filter(|_| is_inside) else { continue };
            let (folder, file) = name.rsplit_once('/').unwrap_or(("", name));
            let folder = self.open_in_state(root.path.join(folder))?;
            // A folder that has become a file on the host is empty here by now.
            let _ = folder.dir.remove_dir(file);
            folder.replace(file, text)?;
            let path = folder.path.join(file);
            fs::set_permissions(&path, fs::Permissions::from_mode(0o444))
                .map_err(Error::file(path))?;
        }
        Ok(())
    }

    fn remote_file(&self, run: &RunId) -> PathBuf {
        self.board_folder().join(format!("{run}.{REMOTE}"))
    }

    fn outbox_folder(&self) -> PathBuf {
        self.folder().join("outbox")
    }
}

fn read_if_present<T: DeserializeOwned>(file: &Path) -> Result<Option<T>> {
    let read = match fs::read(file) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        read => read.and_then(|bytes| Ok(Some(serde_json::from_slice(&bytes)?))),
    };
    read.map_err(Error::file(file))
}

fn write_durably(file: &Path, value: &impl Serialize) -> Result<()> {
    let json = serde_json::to_vec(value).map_err(io::Error::from);
    json.and_then(|json| replace(file, &json)).map_err(Error::file(file))
}
