//! The project of one attempt: a repository that ends at the task's parent commit, and a state
//! folder with no other run, note or memory in it.
//!
//! ```text
//! STATE/attempts/EVALUATION/KEY/
//!   checkout/NAME/   the repository, under the name that the user's has
//!   state/           the attempt's own state folder, with its journal and worktrees
//! ```

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::DirBuilderExt as _;
use std::path::{Path, PathBuf};

use sha2::{Digest as _, Sha256};

use crate::config::{Catalog, Locations, Seal};
use crate::environment::process_variable;
use crate::paths::{copy_file, readable_entries, remove_all};
use crate::project::{Error, Project, Result};
use crate::store::RunId;
use crate::workspace::Repo;

const ATTEMPTS_FOLDER: &str = "attempts";

/// The key of the project that [`AttemptFolders::with_temporary_project`] makes.
const TEMPORARY_KEY: &str = "temporary";

/// The place in the state folder that holds the attempts at the tasks of one task folder.
#[derive(Clone)]
pub struct AttemptFolders {
    /// The user's own project.
    project: Project,
    task_folder: PathBuf,
    folder: PathBuf,
}

impl AttemptFolders {
    /// `id` is the one in the task folder's results.
    pub fn new(project: &Project, task_folder: &Path, id: &str) -> Self {
        let folder = project.catalog.locations.state.join(ATTEMPTS_FOLDER).join(folder_name(id));
        Self { project: project.clone(), task_folder: task_folder.to_owned(), folder }
    }

    /// Keeps [`remove_attempts`] and other evaluations away, until the result is dropped.
    pub(super) fn lock(&self) -> Result<File> {
        let created = fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.folder);
        created.map_err(file_error(&self.folder))?;
        lock(&self.folder)
    }

    /// Opens the project of the attempt with this key, and finds its run. Returns `None` if the
    /// attempt has no run, or has been removed.
    pub fn open(&self, key: &str) -> Result<Option<(Project, RunId)>> {
        let Ok(folder) = self.folder.join(folder_name(key)).canonicalize() else { return Ok(None) };
        if !folder.join("state").exists() {
            return Ok(None);
        }
        let sealed = self.load(&self.project.repo()?, folder)?;
        // The list has the newest run first, and the operator may have started more in the app.
        let first_run = sealed.journal()?.runs()?.pop();
        Ok(first_run.map(|(run, _)| (sealed, run)))
    }

    /// Makes a new project for the attempt with this key, at the user's commit `parent`.
    pub(super) fn create(&self, key: &str, parent: &str) -> Result<Project> {
        let folder = self.folder.join(folder_name(key));
        let emptied = remove_all(&folder).and_then(|()| fs::create_dir(&folder));
        let folder = emptied.and_then(|()| folder.canonicalize()).map_err(file_error(&folder))?;
        let repo = self.project.repo()?;
        let top = checkout_in(&folder, &repo);
        repo.copy_history(parent, &top)?;
        copy_env_files(&repo, &top).map_err(file_error(&top))?;
        for needed in [top.join(repo.project_prefix()), folder.join("state")] {
            fs::create_dir_all(&needed).map_err(file_error(&needed))?;
        }
        self.load(&repo, folder)
    }

    /// Does `work` in a new sealed project at the user's commit `parent`, and removes that again.
    pub(in crate::eval) fn with_temporary_project<T>(
        &self,
        parent: &str,
        work: impl FnOnce(&Project) -> T,
    ) -> Result<T> {
        let result = work(&self.create(TEMPORARY_KEY, parent)?);
        let folder = self.folder.join(folder_name(TEMPORARY_KEY));
        remove_all(&folder).map_err(file_error(&folder))?;
        Ok(result)
    }

    /// Removes the attempts, and returns how many there were.
    pub fn remove(&self) -> Result<usize> {
        if self.folder.exists() { remove_evaluation(&self.folder) } else { Ok(0) }
    }

    fn load(&self, repo: &Repo, own_folder: PathBuf) -> Result<Project> {
        let real = &self.project.catalog.locations;
        let top = checkout_in(&own_folder, repo);
        let locations = Locations {
            project: top.components().chain(repo.project_prefix().components()).collect(),
            state: own_folder.join("state"),
            ..real.clone()
        };
        let seal = Seal {
            real_project: real.project.clone(),
            real_state: real.state.clone(),
            hidden: self.hidden_folders(repo)?,
            own_folder,
        };
        let config_file = self.project.catalog.config.config_file.as_deref();
        Project::open(Catalog::load_sealed(locations, config_file, seal))
    }

    /// The folders that hold the answer to a task, or something made from it.
    fn hidden_folders(&self, repo: &Repo) -> Result<Vec<PathBuf>> {
        let real = &self.project.catalog.locations;
        let claude_sessions = real.claude().join("projects");
        let others = [self.task_folder.clone(), real.state.clone(), claude_sessions];
        let build_folder = process_variable("CARGO_TARGET_DIR").map(PathBuf::from);
        let others = others.into_iter().chain(build_folder).flat_map(|path| path.canonicalize());
        Ok(repo.folders_with_history()?.into_iter().chain(others).collect())
    }
}

/// Removes the attempts of every evaluation, of any project, and returns how many there were.
pub fn remove_attempts(locations: &Locations) -> Result<usize> {
    let evaluations = readable_entries(locations.state.join(ATTEMPTS_FOLDER));
    evaluations.map(|entry| remove_evaluation(&entry.path())).sum()
}

fn remove_evaluation(folder: &Path) -> Result<usize> {
    let _lock = lock(folder)?;
    let count = readable_entries(folder).count();
    remove_all(folder).map_err(file_error(folder))?;
    Ok(count)
}

fn lock(folder: &Path) -> Result<File> {
    let lock = File::open(folder).map_err(file_error(folder))?;
    lock.try_lock().map_err(|cause| {
        Error::Usage(format!(
            "can't lock {}: {cause}; if an evaluation is using it, wait for that to end",
            folder.display()
        ))
    })?;
    Ok(lock)
}

/// A folder's name for an id from `results.json`. It is a hash, so no id can lead to another path.
fn folder_name(id: &str) -> String {
    hex::encode(&Sha256::digest(id)[..8])
}

fn checkout_in(attempt_folder: &Path, repo: &Repo) -> PathBuf {
    attempt_folder.join("checkout").join(repo.top().file_name().unwrap_or_default())
}

/// Copies the `.env` files that `workspace.copy` names. Any other file there, such as a build's
/// output or an installed package, may have been made from a later version of the project.
fn copy_env_files(repo: &Repo, top: &Path) -> io::Result<()> {
    for path in repo.copied_files() {
        let (source, target) = (repo.top().join(&path), top.join(&path));
        let is_env_file =
            path.file_name().is_some_and(|it| it.to_string_lossy().starts_with(".env"));
        // The old commit may have a file or a link in the place of the file, or of its folder.
        let is_free = target.symlink_metadata().is_err()
            && target.parent().is_some_and(|it| it.canonicalize().is_ok_and(|real| real == it));
        if is_env_file && is_free && source.is_file() {
            copy_file(&source, &target)?;
        }
    }
    Ok(())
}

fn file_error(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| crate::workspace::Error::Io { path: path.to_owned(), cause }.into()
}
