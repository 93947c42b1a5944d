//! Finds and reads the files of the catalog, on disk and compiled in.

use std::borrow::Cow;
use std::collections::{HashSet, VecDeque};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};

use super::Problem;
use crate::text;

/// The placeholder that is used as the path of a file that is compiled into the program.
pub const BUILT_IN: &str = "built-in";

const MAX_BYTES: u64 = 1024 * 1024;
const MAX_ENTRIES: usize = 50_000;

static TEAMS: Dir = include_dir!("$CARGO_MANIFEST_DIR/teams");

/// A file's text, with `\n` for every line end.
pub(super) struct Source {
    pub path: PathBuf,
    pub text: String,
    pub built_in: bool,
}

impl Source {
    pub fn new(path: &Path, bytes: &[u8]) -> Self {
        let mut text = text::decode(bytes).into_owned();
        if text.contains('\r') {
            text = text.replace("\r\n", "\n").replace('\r', "\n");
        }
        Self { path: path.to_owned(), text, built_in: false }
    }

    pub fn read(path: &Path) -> Result<Self, Problem> {
        let bytes = read_start(path, MAX_BYTES + 1).map_err(|error| {
            Problem::new(
                path,
                format!("can't read this file: {error}"),
                "check the path and its permissions",
            )
        })?;
        if bytes.len() as u64 > MAX_BYTES {
            return Err(Problem::new(path, "this file is over the limit of 1 MiB", "shorten it"));
        }
        Ok(Self::new(path, &bytes))
    }

    /// Reads a file, or returns `None` if it doesn't exist. A dangling link is an error.
    pub fn read_if_present(path: &Path) -> Result<Option<Self>, Problem> {
        match path.symlink_metadata().map_err(|error| error.kind()) {
            Err(io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
            _ => Self::read(path).map(Some),
        }
    }

    /// The compiled-in files whose path under `teams/` is `wanted`.
    pub fn built_ins(wanted: impl Fn(&Path) -> bool) -> Vec<Self> {
        let mut sources = Vec::new();
        let mut folders = vec![&TEAMS];
        while let Some(folder) = folders.pop() {
            folders.extend(folder.dirs());
            sources.extend(folder.files().filter(|file| wanted(file.path())).map(|file| Self {
                built_in: true,
                ..Self::new(&Path::new(BUILT_IN).join(file.path()), file.contents())
            }));
        }
        sources
    }

    /// The path, or `built-in`.
    pub fn label(&self) -> String {
        if self.built_in { BUILT_IN.to_owned() } else { self.path.display().to_string() }
    }

    pub fn problem(
        &self,
        line: usize,
        cause: impl Into<String>,
        hint: impl Into<String>,
    ) -> Problem {
        Problem::new(&self.path, cause, hint).at(line)
    }

    /// A problem for the first line that isn't valid text, if there is one.
    pub fn encoding_problem(&self) -> Option<Problem> {
        let at = self.text.find(char::REPLACEMENT_CHARACTER).or_else(|| self.text.find('\0'))?;
        let line = self.text[..at].matches('\n').count() + 1;
        Some(self.problem(line, "this line is not UTF-8 text", "save the file as UTF-8"))
    }
}

/// Up to `limit` bytes of a regular file. Opening anything else, such as a FIFO, could wait for ever.
pub(super) fn read_start(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let found = fs::metadata(path)?;
    if !found.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::with_capacity(found.len().min(limit) as usize);
    File::open(path)?.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The `wanted` paths under `folder`, the shallowest first and then by name.
///
/// Links are followed, each folder is entered once, and hidden entries are passed over.
pub(super) fn walk(
    folder: &Path,
    wanted: impl Fn(&Path) -> bool,
    warnings: &mut Vec<Problem>,
) -> Vec<PathBuf> {
    let mut found = Vec::new();
    let mut entered = HashSet::new();
    let mut queue = VecDeque::from([folder.to_owned()]);
    let mut seen = 0;
    while let Some(dir) = queue.pop_front() {
        if !dir.canonicalize().is_ok_and(|real| entered.insert(real)) {
            continue;
        }
        let mut entries: Vec<_> = match fs::read_dir(&dir) {
            Ok(entries) => entries.flatten().take(MAX_ENTRIES + 1).collect(),
            Err(error) => {
                warnings.push(Problem::new(
                    dir,
                    format!("can't list this folder: {error}"),
                    "check its permissions",
                ));
                continue;
            }
        };
        seen += entries.len();
        if seen > MAX_ENTRIES {
            let cause =
                format!("the search stopped at the limit of {MAX_ENTRIES} files and folders");
            warnings.push(Problem::new(folder, cause, "move what doesn't belong here elsewhere"));
            break;
        }
        entries.sort_by_cached_key(fs::DirEntry::file_name);
        for entry in entries {
            let path = entry.path();
            let name = name_of(&path);
            if name.starts_with('.') || name == "node_modules" {
                continue;
            }
            if !entry.file_type().is_ok_and(|kind| kind.is_file()) && path.is_dir() {
                queue.push_back(path);
            } else if wanted(&path) {
                found.push(path);
            }
        }
    }
    found
}

/// The file `start`, or the wanted files below the folder `start`.
pub(super) fn files_at(
    start: &Path,
    wanted: impl Fn(&Path) -> bool,
    problems: &mut Vec<Problem>,
) -> Vec<PathBuf> {
    if start.is_file() { vec![start.to_owned()] } else { walk(start, wanted, problems) }
}

pub(super) fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

pub(super) fn name_of(path: &Path) -> Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}

pub(super) fn stem_of(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

/// Replaces the file in one step, so that a reader or a crash finds the old text or the new.
pub(super) fn write_atomically(path: &Path, text: &str) -> Result<(), Problem> {
    let write = || -> io::Result<()> {
        let folder = path.parent().unwrap_or(path);
        fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(text.as_bytes())?;
        if let Ok(old) = fs::metadata(path) {
            file.as_file().set_permissions(old.permissions())?;
        }
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(())
    };
    write().map_err(|error| unwritable(path, &error))
}

pub(super) fn unwritable(path: &Path, error: &io::Error) -> Problem {
    Problem::new(
        path,
        format!("can't write here: {error}"),
        "check the folder's permissions and the free space",
    )
}
