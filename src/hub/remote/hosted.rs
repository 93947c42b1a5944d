//! A host's copy of a user's project. It is an ordinary project there, so its runs share worktrees,
//! caches, notes and memory as they would on the user's machine. These functions block.
//!
//! ```text
//! harness-tui-hosted/          beside the state folder
//!   ID/
//!     project.json             which project it is
//!     checkout/NAME/           the latest snapshot, and the files that were sent beside it
//!     sent-files.json          which files those are
//!     runs/RUN                 a run's options and settings, until it is released
//!     state/                   only for a sealed attempt, in the place of the host's state folder
//! ```

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt as _, PermissionsExt as _};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use super::protocol::{ProjectName, SentFile, StartRequest};
use crate::config::{Catalog, Locations, Seal, SharedSettings};
use crate::hub::background::{self, SpawnJob};
use crate::hub::{Client, ClientRole, retry_while_locked};
use crate::paths::{readable_entries, remove_all};
use crate::project::{Error, Project, Result, RunOptions};
use crate::store::{Layout, PublicKey, RunId, Signer, write_private};
use crate::turn::Commit;
use crate::workspace::{self, Repo};

const NAME_FILE: &str = "project.json";
const SENT_FILES: &str = "sent-files.json";
/// The name under which the private repository keeps the checkout's commit, as if it were a run.
const CHECKOUT: &str = "checkout";

/// A project that another machine has sent here.
pub(super) struct HostedProject {
    name: ProjectName,
    folder: PathBuf,
    /// The top of the checkout.
    top: PathBuf,
    /// The host's own folders, with the checkout as the project.
    locations: Locations,
}

/// What a new hub needs in order to go on with a run as the user has asked.
#[derive(Serialize, Deserialize)]
struct HostedRun {
    options: RunOptions,
    settings: SharedSettings,
}

/// The folder of all hosted projects, which is made if need be. It isn't in the state folder,
/// because sandboxes hide that.
pub(super) fn root(locations: &Locations) -> Result<PathBuf> {
    let root = locations.state.with_file_name("harness-tui-hosted");
    let made = fs::DirBuilder::new().recursive(true).mode(0o700).create(&root);
    made.and_then(|()| root.canonicalize()).map_err(file_error(&root))
}

impl HostedProject {
    /// Opens the copy of a project, and makes an empty one on first use.
    pub fn open(locations: &Locations, name: ProjectName) -> Result<Self> {
        let folder = root(locations)?.join(hex::encode(&Sha256::digest(&name.id)[..8]));
        fs::create_dir_all(&folder).map_err(file_error(&folder))?;
        let _lock = lock(&folder)?;
        // The copy keeps its first name, even if the user renames their folder.
        if !folder.join(NAME_FILE).exists() {
            write_json(&folder.join(NAME_FILE), &name)?;
        }
        let hosted = Self::in_folder(locations, folder)?;
        let project = &hosted.locations.project;
        fs::create_dir_all(project).map_err(file_error(project))?;
        Repo::create_checkout_copy(&hosted.top, &hosted.name.object_format)?;
        hosted.load()?.layout.register()?;
        Ok(hosted)
    }

    pub fn all(locations: &Locations) -> Result<Vec<Self>> {
        let folders = readable_entries(root(locations)?).map(|entry| entry.path());
        let folders = folders.filter(|folder| folder.join(NAME_FILE).exists());
        folders.map(|folder| Self::in_folder(locations, folder)).collect()
    }

    fn in_folder(locations: &Locations, folder: PathBuf) -> Result<Self> {
        let name: ProjectName = read_json(&folder.join(NAME_FILE))?;
        let top = folder.join("checkout").join(&name.folder);
        let project = top.components().chain(Path::new(&name.prefix).components()).collect();
        Ok(Self { locations: Locations { project, ..locations.clone() }, name, folder, top })
    }

    /// Keeps other links from changing the checkout or the settings, or starting a hub.
    pub fn lock(&self) -> Result<File> {
        lock(&self.folder)
    }

    /// Loads the project with its present files and settings.
    pub fn load(&self) -> Result<Project> {
        let host = &self.locations;
        if !self.name.is_sealed {
            return Project::open(Catalog::load_unchecked(host.clone(), None));
        }
        // The other hosted projects include later versions of this one.
        let hidden = [root(host)?, host.state.clone(), host.claude().join("projects")];
        let seal = Seal {
            real_project: host.project.clone(),
            real_state: host.state.clone(),
            hidden: hidden.iter().flat_map(|folder| folder.canonicalize()).collect(),
            own_folder: self.folder.clone(),
        };
        Project::open(Catalog::load_sealed(self.own_locations(), None, seal))
    }

    fn own_locations(&self) -> Locations {
        let host = self.locations.clone();
        if self.name.is_sealed {
            Locations { state: self.folder.join("state"), ..host }
        } else {
            host
        }
    }

    pub fn has_live_run(&self) -> Result<bool> {
        let layout = Layout::open(&self.own_locations())?;
        let files = readable_entries(self.folder.join("runs"));
        let mut ids =
            files.filter_map(|file| RunId::try_from(file.file_name().into_string().ok()?).ok());
        Ok(ids.any(|id| layout.is_live(&id)))
    }

    /// The key that signs the project's runs, and the commit that its checkout has.
    pub fn key_and_checkout(&self) -> Result<(PublicKey, Option<Commit>)> {
        let project = self.load()?;
        let checkout = project.repo()?.pinned_commits(CHECKOUT)?.pop_first();
        let key = Signer::open(&project.catalog.locations.state)?.public_key();
        Ok((key, checkout.map(|pin| pin.commit)))
    }

    /// Starts a run whose commits have arrived, and returns the first client of its hub. Returns
    /// `None` if an earlier link has started the run.
    pub fn start(
        &self,
        request: StartRequest,
        files: Vec<(SentFile, Vec<u8>)>,
    ) -> Result<Option<Client>> {
        let StartRequest { mut input, checkout, excludes, settings, is_trusted, skills, role } =
            request;
        let _lock = self.lock()?;
        let project = self.load()?;
        if project.layout.is_live(&input.id)
            || project.journal()?.stored_summary(&input.id)?.is_some()
        {
            return Ok(None);
        }
        self.replace_checkout(&project.repo()?, &checkout, &excludes, files)?;
        self.save_run(&input.id, HostedRun { options: input.options.clone(), settings })?;

        let project = self.load()?;
        if let Some(untrusted) = project.catalog.untrusted().filter(|_| is_trusted) {
            untrusted.accept(&self.locations)?;
        }
        input.notices.extend(skills.iter().filter(|name| !project.catalog.has_skill(name)).map(|name| {
            format!(
                "the host doesn't have the skill {name}; install it there, or move it into the project"
            )
        }));
        background::spawn_hub(&project, SpawnJob::StartReceived(Box::new(input)), role).map(Some)
    }

    /// Starts a hub for a stopped run, or for one whose hub has died.
    pub fn open_hub(&self, id: &RunId, options: &RunOptions) -> Result<Client> {
        let _lock = self.lock()?;
        let HostedRun { settings, .. } = self.run(id)?;
        self.save_run(id, HostedRun { options: options.clone(), settings })?;
        background::open(&self.load()?, id, options.clone(), ClientRole::Observer)
    }

    /// Starts a hub that goes on with a run whose pod was replaced. The caller holds the lock.
    pub fn continue_run(&self, id: &RunId, role: ClientRole) -> Result<Client> {
        let HostedRun { options, settings } = self.run(id)?;
        settings.install(&self.locations)?;
        background::spawn_hub(&self.load()?, SpawnJob::Continue { run: id.clone(), options }, role)
    }

    /// Gives a run the user's present settings. They take effect when it is resumed.
    pub fn update_settings(&self, id: &RunId, settings: SharedSettings) -> Result<()> {
        let _lock = self.lock()?;
        self.save_run(id, HostedRun { settings, ..self.run(id)? })
    }

    /// Frees a run's commits and the idle worktrees. With the last run, the checkout's files go too.
    pub fn release(&self, id: &RunId) -> Result<()> {
        let _lock = self.lock()?;
        let project = self.load()?;
        retry_while_locked(|| project.discard(id))?;
        remove_all(&self.run_file(id)).map_err(file_error(&self.run_file(id)))?;
        if readable_entries(self.folder.join("runs")).next().is_some() {
            return project.collect_garbage().map(drop);
        }
        if self.name.is_sealed {
            return remove_all(&self.folder).map_err(file_error(&self.folder));
        }
        let repo = project.repo()?;
        self.remove_sent_files_except(&[])?;
        repo.update_checkout_copy(&repo.empty_tree()?, "")?;
        repo.forget(CHECKOUT)?;
        project.collect_garbage().map(drop)
    }

    fn replace_checkout(
        &self,
        repo: &Repo,
        commit: &Commit,
        excludes: &str,
        files: Vec<(SentFile, Vec<u8>)>,
    ) -> Result<()> {
        repo.forget(CHECKOUT)?;
        repo.pin(commit, &format!("{CHECKOUT}/latest"))?;
        // A file that was sent by itself last time may be in the snapshot now, or the reverse.
        self.remove_sent_files_except(&files)?;
        repo.update_checkout_copy(commit, excludes)?;
        files.iter().try_for_each(|(SentFile { path, is_executable }, contents)| {
            let path = self.top.join(path);
            let mode = fs::Permissions::from_mode(if *is_executable { 0o700 } else { 0o600 });
            let written =
                write_private(&path, contents).and_then(|()| fs::set_permissions(&path, mode));
            written.map_err(file_error(&path))
        })
    }

    /// Removes the files that came beside the last snapshot, unless they have come again.
    fn remove_sent_files_except(&self, files: &[(SentFile, Vec<u8>)]) -> Result<()> {
        let list = self.folder.join(SENT_FILES);
        let earlier: Vec<String> = if list.exists() { read_json(&list)? } else { Vec::new() };
        let paths: Vec<_> = files.iter().map(|(file, _)| &file.path).collect();
        for path in
            earlier.iter().filter(|path| !paths.contains(path)).map(|path| self.top.join(path))
        {
            remove_all(&path).map_err(file_error(&path))?;
        }
        write_json(&list, &paths)
    }

    fn run(&self, id: &RunId) -> Result<HostedRun> {
        read_json(&self.run_file(id))
    }

    /// Stores what a run was given, and puts its settings in force.
    fn save_run(&self, id: &RunId, run: HostedRun) -> Result<()> {
        write_json(&self.run_file(id), &run)?;
        Ok(run.settings.install(&self.locations)?)
    }

    fn run_file(&self, id: &RunId) -> PathBuf {
        self.folder.join("runs").join(id.as_str())
    }
}

fn lock(folder: &Path) -> Result<File> {
    File::open(folder).and_then(|file| file.lock().map(|()| file)).map_err(file_error(folder))
}

fn read_json<T: DeserializeOwned>(file: &Path) -> Result<T> {
    fs::read(file).and_then(|json| Ok(serde_json::from_slice(&json)?)).map_err(file_error(file))
}

fn write_json(file: &Path, value: &impl Serialize) -> Result<()> {
    let json = serde_json::to_vec(value).map_err(io::Error::from);
    json.and_then(|json| write_private(file, &json)).map_err(file_error(file))
}

pub(super) fn file_error(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| workspace::Error::Io { path: path.to_owned(), cause }.into()
}
