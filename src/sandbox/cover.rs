//! Works out how a worktree is laid over the user's checkout, and what of the checkout stays visible.

use std::path::{Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::Dir;

/// These write to the project's virtualenv, so the user's own must not be in their way.
const ENVIRONMENT_TOOLS: [&str; 6] = ["uv", "poetry", "pdm", "pipenv", "venv", "virtualenv"];

/// The checkout that a worktree stands in for.
#[derive(Clone, Debug)]
pub struct Cover {
    pub checkout: PathBuf,
    /// The folders in the checkout that stay readable at their own paths.
    pub shared: Vec<PathBuf>,
    /// The checkout's virtualenvs. One stays readable for a command that names it by its path, or
    /// if the user has activated it.
    pub virtualenvs: Vec<PathBuf>,
    /// The checkout's git objects, and the empty folder at which the worktree looks for them while
    /// its own `.git` hides them.
    pub git_objects: Option<(PathBuf, PathBuf)>,
}

/// The mounts for one command.
pub(super) struct Mounts {
    pub worktree: PathBuf,
    pub checkout: PathBuf,
    /// In order, after the worktree has been mounted over the checkout.
    pub kept: Vec<Mount>,
}

pub(super) struct Mount {
    /// Relative to the real checkout.
    pub source: PathBuf,
    pub target: PathBuf,
    pub writable: bool,
}

impl Cover {
    /// Whether covering the checkout leaves these paths reachable. A mount needs a folder to go on,
    /// and a placeholder for a single file would become part of the worktree's changes.
    pub(super) fn can_keep(&self, worktree: &Path, opened: &[PathBuf]) -> bool {
        let mut inside = opened.iter().filter(|path| path.starts_with(&self.checkout));
        !worktree.starts_with(&self.checkout)
            && inside.all(|path| *path != self.checkout && (path.is_dir() || !path.exists()))
    }

    /// Plans the mounts for a command line, and makes the empty folders that they go on.
    pub(super) fn mounts(
        &self,
        worktree: &Path,
        command_line: &str,
        search_path: &str,
        readable: &[PathBuf],
        writable: &[PathBuf],
    ) -> Mounts {
        let makes_its_own =
            command_line.split([' ', ';', '&', '|']).any(|word| ENVIRONMENT_TOOLS.contains(&word));
        let named = self.virtualenvs.iter().filter(|venv| {
            let own = venv.strip_prefix(&self.checkout).map(|path| worktree.join(path));
            let venv = venv.to_string_lossy();
            (command_line.contains(&*venv) || (search_path.contains(&*venv) && !makes_its_own))
                && own.is_ok_and(|own| !own.join("pyvenv.cfg").exists())
        });
        let readable = self.shared.iter().chain(named).chain(readable).map(|path| (path, false));
        let mut paths: Vec<_> = readable.chain(writable.iter().map(|path| (path, true))).collect();
        paths.sort();

        let mut kept: Vec<Mount> = Vec::new();
        for (target, writable) in paths {
            let Ok(source) = target.strip_prefix(&self.checkout) else { continue };
            let is_in_mount = kept.iter().any(|outer| target.starts_with(&outer.target));
            if target.exists()
                && (is_in_mount || (target.is_dir() && make_folder(worktree, source)))
            {
                kept.push(Mount { source: source.to_owned(), target: target.clone(), writable });
            }
        }
        if let Some((objects, target)) = self.git_objects.as_ref().filter(|it| it.0.is_dir())
            && let Ok(source) = objects.strip_prefix(&self.checkout)
        {
            kept.push(Mount { source: source.to_owned(), target: target.clone(), writable: false });
        }
        Mounts { worktree: worktree.to_owned(), checkout: self.checkout.clone(), kept }
    }
}

/// Whether the worktree now has a real folder at `path`. A command may have put a link there.
fn make_folder(worktree: &Path, path: &Path) -> bool {
    let above = path.ancestors().filter(|it| !it.as_os_str().is_empty());
    !above.into_iter().any(|it| worktree.join(it).is_symlink())
        && Dir::open_ambient_dir(worktree, ambient_authority())
            .and_then(|worktree| worktree.create_dir_all(path))
            .is_ok()
}
