//! Recognizes which project a folder is, even after it has been moved.
//!
//! Each project has a folder `STATE/projects/ID`, with a [`Registration`]. A project is recognized
//! in two ways, so that losing either one loses no run:
//!
//! - By its *marker*, a file that holds the id. It lies in the git directory, where `git clean` and
//!   `git stash` don't reach and no clone gets it. It also survives a move to another file system.
//! - By its folder's inode and birth time, which survive a rename, and which no copy has.
//!
//! A copy has the marker too. It counts as a new project as long as the original is still in its
//! place.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write as _};
use std::os::unix::fs::MetadataExt as _;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use super::version1;
use crate::config::{Locations, ProjectMarker};
use crate::store::private::private_folder;
use crate::store::{Error, Result};

/// A marker file of this size or more is too large to hold only an id.
const MAX_MARKER_BYTES: u64 = 64;

/// How much of the project folder's name is kept in the name of its private repository.
const NAME_CHARS: usize = 32;

const REGISTRATION: &str = "project.json";

/// A project's id and registration. The project may not have been registered yet.
#[derive(Clone, Debug)]
pub(in crate::store) struct ProjectIdentity {
    pub id: String,
    pub registration: Registration,
    pub relocation: Relocation,
    pub is_registered: bool,
}

/// How a project's path has changed, so that data which is stored by path can be moved.
#[derive(Clone, Debug, Default)]
pub struct Relocation {
    /// Set if another project was last seen at this path. It is the placeholder path under which
    /// that project's data is kept until the project is found again.
    pub replaced: Option<PathBuf>,
    /// Where this project was last seen, if that was somewhere else.
    pub moved_from: Option<PathBuf>,
}

/// The content of a project's `project.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::store) struct Registration {
    /// Where the project was last seen. A path needn't be UTF-8.
    path: OsString,
    /// The folder in which the project was first seen.
    first_inode: Option<Inode>,
    /// The folder in which the project was last seen.
    inode: Option<Inode>,
    /// The name of its marker in the git directory, if it has been seen in a repository.
    git_marker: Option<OsString>,
    pub names: StoreNames,
}

/// What the project's private repository and memory are called in the state folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::store) struct StoreNames {
    pub repository: String,
    pub memory: String,
}

/// Identifies a folder across renames. File systems reuse inode numbers, so the birth time is
/// included. The device is not, because its number can change with each boot.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Inode {
    number: u64,
    born: SystemTime,
}

impl Inode {
    /// Returns `None` on a file system that keeps no birth times.
    fn of(path: &Path) -> Option<Self> {
        let metadata = path.metadata().ok()?;
        Some(Self { number: metadata.ino(), born: metadata.created().ok()? })
    }
}

impl StoreNames {
    /// Derives the names from `seed`. That is the project's path, or its id if an earlier project
    /// at that path has taken the path's names.
    pub fn new(project: &Path, seed: &Path) -> Self {
        let hash = |bytes: &[u8]| hex::encode(Sha256::digest(bytes));
        let name = project.file_name().unwrap_or_default().to_string_lossy();
        let name: String = name
            .chars()
            .filter(|&c| c.is_ascii_alphanumeric() || c == '-')
            .take(NAME_CHARS)
            .collect();
        let repository = format!("{name}-{}", &hash(seed.as_os_str().as_encoded_bytes())[..12]);
        Self {
            repository: repository.trim_start_matches('-').to_owned(),
            memory: hash(seed.to_string_lossy().as_bytes())[..32].to_owned(),
        }
    }
}

impl ProjectIdentity {
    /// Finds the project in `locations.project`, and notes where it is now. A folder that is no
    /// project yet gets an identity that is stored only by [`Self::register`].
    pub fn find(locations: &Locations) -> Result<Self> {
        let registry = Registry(locations.state.join("projects"));
        let project = &locations.project;
        let _lock = registry.lock()?;
        let marked = marked_id(&ProjectMarker::of(project, &locations.home));
        let marked = marked.map(|id| registry.load(id)).transpose()?.flatten();
        let identity = match marked {
            Some(identity) if identity.registration.path == *project => Some(identity),
            marked => {
                let by_inode =
                    registry.all()?.into_iter().find(|identity| identity.has_folder(locations));
                by_inode.or(marked.filter(|identity| !identity.is_still_in_place(&locations.home)))
            }
        };
        let Some(mut identity) = identity else { return Self::new(locations, &registry) };

        let last = identity.registration.clone();
        if last.path != *project {
            let moved_from = Some(last.path.clone().into());
            identity.relocation = Relocation { replaced: registry.vacate(project)?, moved_from };
        }
        identity.registration.path = project.into();
        identity.registration.inode = Inode::of(project);
        identity.registration.git_marker = identity.mark(locations).or(last.git_marker.clone());
        if identity.registration != last {
            registry.save(&identity)?;
        }
        Ok(identity)
    }

    /// The registered projects that are still where they were last seen, with their folders.
    pub fn all(locations: &Locations) -> Result<Vec<(PathBuf, Self)>> {
        let registry = Registry(locations.state.join("projects"));
        let all = registry.all()?.into_iter();
        let located = all.map(|identity| (PathBuf::from(&identity.registration.path), identity));
        Ok(located.filter(|(path, _)| path.is_dir() && !path.starts_with(&registry.0)).collect())
    }

    /// Stores a new project's identity. If two processes start in one folder at once, both compute
    /// the same identity.
    pub fn register(&self, locations: &Locations) -> Result<()> {
        let registry = Registry(locations.state.join("projects"));
        let file = registry.file(&self.id);
        if file.exists() {
            return Ok(());
        }
        private_folder(&file).map_err(Error::file(&file))?;
        let _lock = registry.lock()?;
        let mut marked = self.clone();
        marked.registration.git_marker = self.mark(locations);
        registry.save(&marked)
    }

    /// Takes over the stores of format version 1 that are named after an earlier path of the
    /// project, unless they belong to another project.
    pub fn adopt(&mut self, locations: &Locations, names: StoreNames) -> Result<()> {
        let registry = Registry(locations.state.join("projects"));
        let _lock = registry.lock()?;
        if registry
            .all()?
            .iter()
            .any(|other| other.registration.names.repository == names.repository)
        {
            return Ok(());
        }
        self.registration.names = names;
        self.registration.git_marker = self.mark(locations);
        registry.save(self)
    }

    fn new(locations: &Locations, registry: &Registry) -> Result<Self> {
        let project = &locations.project;
        let others = registry.all()?;
        let inode = Inode::of(project);
        let id_for = |attempt: usize| {
            hex::encode(&Sha256::digest(format!("{project:?} {inode:?} {attempt}"))[..8])
        };
        // A marker that this state folder doesn't know may be in use by another, so it is kept.
        let marked = marked_id(&ProjectMarker::of(project, &locations.home));
        let mut attempts = marked.into_iter().chain((0..).map(id_for));
        let id = attempts.find(|id| !registry.file(id).exists()).unwrap_or_default();

        let mut names = StoreNames::new(project, project);
        if others.iter().any(|other| other.registration.names == names)
            || version1::is_of_earlier_project(locations, &names)
        {
            names = StoreNames::new(project, id.as_ref());
        }
        let registration = Registration {
            path: project.into(),
            first_inode: inode,
            inode,
            git_marker: None,
            names,
        };
        let relocation = Relocation { replaced: registry.vacate(project)?, moved_from: None };
        Ok(Self { id, registration, relocation, is_registered: false })
    }

    /// Whether `locations.project` is the same folder, by its inode, as the one in which this
    /// project was first or last seen.
    fn has_folder(&self, locations: &Locations) -> bool {
        let Registration { path, first_inode, inode, git_marker, .. } = &self.registration;
        let current_inode = Inode::of(&locations.project);
        // A snapshot of a file system has the same inodes, on another device.
        let device = |path: &Path| path.metadata().ok().map(|found| found.dev());
        let is_snapshot = Inode::of(path.as_ref()) == current_inode
            && device(path.as_ref()) != device(&locations.project);
        // A folder that was emptied, and then given another repository, is another project. If only
        // its `.git` is new, it still has the links to this project's blackboards.
        let links = locations.project.join(".harness/blackboard").read_dir().into_iter().flatten();
        let mut targets = links.filter_map(|link| fs::read_link(link.ok()?.path()).ok());
        let is_emptied = !targets.any(|target| target.iter().any(|part| *part == *self.id));
        let has_other_repository =
            match (ProjectMarker::of(&locations.project, &locations.home), git_marker) {
                (ProjectMarker::InRepository(file), Some(name)) => {
                    marked_id(&ProjectMarker::InRepository(file.with_file_name(name))).as_ref()
                        != Some(&self.id)
                }
                _ => false,
            };
        current_inode.is_some()
            && [*first_inode, *inode].contains(&current_inode)
            && !is_snapshot
            && !(is_emptied && has_other_repository)
    }

    fn is_still_in_place(&self, home: &Path) -> bool {
        let path = Path::new(&self.registration.path);
        marked_id(&ProjectMarker::of(path, home)).as_ref() == Some(&self.id)
    }

    /// Writes the marker unless it is there, and returns its name if it lies in a git directory. If
    /// it can't be written, the folder is recognized by its inode alone.
    fn mark(&self, locations: &Locations) -> Option<OsString> {
        let marker = ProjectMarker::of(&locations.project, &locations.home);
        if marked_id(&marker).as_ref() != Some(&self.id) {
            let folder = marker.file().parent().filter(|folder| !folder.is_symlink())?;
            fs::create_dir_all(folder)
                .and_then(|()| replace(marker.file(), self.id.as_bytes()))
                .ok()?;
        }
        match marker {
            ProjectMarker::InRepository(file) => file.file_name().map(Into::into),
            ProjectMarker::InFolder(_) => None,
        }
    }
}

/// The id in a marker. It becomes part of a path, so anything but an id is ignored.
fn marked_id(marker: &ProjectMarker) -> Option<String> {
    let is_small_file = marker
        .file()
        .symlink_metadata()
        .is_ok_and(|metadata| metadata.is_file() && metadata.len() < MAX_MARKER_BYTES);
    if !is_small_file {
        return None;
    }
    let text = fs::read_to_string(marker.file()).ok()?;
    let id = text.trim();
    (!id.is_empty() && id.bytes().all(|byte| byte.is_ascii_hexdigit())).then(|| id.to_owned())
}

/// The folder that holds every project's folder.
struct Registry(PathBuf);

impl Registry {
    /// Locks the registry until the file is dropped. Returns `None` if no project has been
    /// registered yet.
    fn lock(&self) -> Result<Option<File>> {
        match File::open(&self.0) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            opened => opened
                .and_then(|folder| folder.lock().map(|()| Some(folder)))
                .map_err(Error::file(&self.0)),
        }
    }

    fn file(&self, id: &str) -> PathBuf {
        self.0.join(id).join(REGISTRATION)
    }

    fn load(&self, id: String) -> Result<Option<ProjectIdentity>> {
        let file = self.file(&id);
        let registration = match fs::read(&file) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)),
        };
        let registration = registration.map_err(Error::file(&file))?;
        Ok(Some(ProjectIdentity {
            id,
            registration,
            relocation: Relocation::default(),
            is_registered: true,
        }))
    }

    /// All registered projects. A damaged registration affects only its own project, so it is
    /// skipped.
    fn all(&self) -> Result<Vec<ProjectIdentity>> {
        let folders = match self.0.read_dir() {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            listed => listed.map_err(Error::file(&self.0))?,
        };
        let ids = folders.flatten().filter_map(|folder| folder.file_name().into_string().ok());
        Ok(ids.filter_map(|id| self.load(id).ok().flatten()).collect())
    }

    /// Records that the project which was last seen at `path` is no longer there, and returns the
    /// placeholder path that it gets.
    fn vacate(&self, path: &Path) -> Result<Option<PathBuf>> {
        let Some(mut earlier) =
            self.all()?.into_iter().find(|identity| identity.registration.path == *path)
        else {
            return Ok(None);
        };
        let placeholder = self.0.join(&earlier.id);
        earlier.registration.path = placeholder.clone().into();
        self.save(&earlier).map(|()| Some(placeholder))
    }

    fn save(&self, identity: &ProjectIdentity) -> Result<()> {
        let file = self.file(&identity.id);
        let json = serde_json::to_vec(&identity.registration).map_err(io::Error::from);
        json.and_then(|json| replace(&file, &json)).map_err(Error::file(&file))
    }
}

/// Writes a small file so that a crash leaves either the old contents or the new.
pub(in crate::store) fn replace(file: &Path, contents: &[u8]) -> io::Result<()> {
    replace_through(&tempfile::Builder::new(), file, contents)
}

/// Like [`replace`], for a caller that holds a lock on the file's folder. The temporary file then
/// always has the same name, so those of killed processes don't pile up.
pub(super) fn replace_in_locked_folder(file: &Path, contents: &[u8]) -> io::Result<()> {
    const UNFINISHED: &str = "unfinished";
    let _ = fs::remove_file(file.with_file_name(UNFINISHED));
    replace_through(tempfile::Builder::new().prefix(UNFINISHED).rand_bytes(0), file, contents)
}

fn replace_through(temporary: &tempfile::Builder, file: &Path, contents: &[u8]) -> io::Result<()> {
    let folder = file.parent().ok_or(io::ErrorKind::NotFound)?;
    let mut temporary = temporary.tempfile_in(folder)?;
    temporary.write_all(contents)?;
    temporary.as_file().sync_all()?;
    temporary.persist(file)?;
    File::open(folder)?.sync_all()
}
