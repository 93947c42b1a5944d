//! Shows a command its worktree at the path of the user's checkout.
//!
//! Editable installs, copied virtualenvs and absolute paths all name the checkout. With the worktree
//! mounted there, they reach the run's files, and nothing can test the checkout by accident.

use std::path::{Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::Dir;

use super::policy::{Files, View};

/// These write to the project's virtualenv, so the user's own must not be in their way.
const ENVIRONMENT_TOOLS: [&str; 6] = ["uv", "poetry", "pdm", "pipenv", "venv", "virtualenv"];

/// What stays visible of a checkout that a worktree covers.
#[derive(Clone, Debug)]
pub struct Cover {
    /// The folders in the checkout that stay readable at their own paths.
    pub shared: Vec<PathBuf>,
    /// The checkout's virtualenvs. One stays readable for a command that names it by its path, or
    /// if the user has activated it.
    pub virtualenvs: Vec<PathBuf>,
    /// The checkout's git objects, and the empty folder at which the worktree looks for them while
    /// its own `.git` hides them.
    pub git_objects: Option<(PathBuf, PathBuf)>,
}

impl Cover {
    /// Whether covering the checkout leaves the opened paths reachable. A mount needs something to
    /// go on, and a placeholder for a single file would become part of the worktree's changes.
    pub(super) fn can_keep<'a>(
        checkout: &Path,
        worktree: &Path,
        mut opened: impl Iterator<Item = &'a PathBuf>,
    ) -> bool {
        let can_keep = |path: &PathBuf| match path.strip_prefix(checkout) {
            Ok(inside) if inside.as_os_str().is_empty() => false,
            Ok(inside) => path.is_dir() || !path.exists() || worktree.join(inside).is_file(),
            Err(_) => true,
        };
        !worktree.starts_with(checkout) && opened.all(can_keep)
    }

    /// Covers the checkout for one command line, and makes the empty folders that mounts go on.
    pub(super) fn add_to(
        &self,
        files: &mut Files,
        checkout: &Path,
        worktree: &Path,
        opened: &[&PathBuf],
        line: &str,
    ) {
        let search_path = std::env::var("PATH").unwrap_or_default();
        let makes_its_own =
            line.split([' ', ';', '&', '|']).any(|word| ENVIRONMENT_TOOLS.contains(&word));
        let named = self.virtualenvs.iter().filter(|venv| {
            let own = venv.strip_prefix(checkout).map(|path| worktree.join(path));
            let venv = venv.to_string_lossy();
            (line.contains(&*venv) || (search_path.contains(&*venv) && !makes_its_own))
                && own.is_ok_and(|own| !own.join("pyvenv.cfg").exists())
        });
        files.set(checkout, View::Replaced { source: worktree.to_owned(), writable: true });
        for folder in self.shared.iter().chain(named).chain(opened.iter().copied()) {
            if folder.starts_with(checkout) && folder.is_dir() {
                files.read(folder);
            }
        }
        if let Some((objects, target)) = &self.git_objects {
            files.replace(target, objects, false);
        }

        let is_cleaning = cleans(line)
            && !self.shared.iter().any(|folder| line.contains(&*folder.to_string_lossy()));
        let mut outer: Option<&Path> = None;
        let mut unreachable = Vec::new();
        for (path, view) in files.entries().filter(|(path, _)| *path != checkout) {
            let Ok(inside) = path.strip_prefix(checkout) else { continue };
            if outer.is_some_and(|outer| path.starts_with(outer)) {
                continue;
            }
            let is_left_out = is_cleaning && self.shared.iter().any(|it| path.starts_with(it));
            if *view != View::Hidden
                && !is_left_out
                && path.is_dir()
                && make_folder(worktree, inside)
            {
                outer = Some(path);
            } else {
                unreachable.push(path.to_owned());
            }
        }
        unreachable.iter().for_each(|path| files.unset(path));
    }
}

/// Whether a command line may have git remove ignored files. Git would fail on a folder that has a
/// mount on it, or else empty what is mounted there.
pub(super) fn cleans(line: &str) -> bool {
    let has_word = |word| line.split([' ', ';', '&', '|', '\n']).any(|it| it == word);
    has_word("git")
        && (has_word("clean") || (has_word("stash") && (has_word("-a") || has_word("--all"))))
}

/// Whether the worktree now has a real folder at `path`. A command may have put a link there.
pub(super) fn make_folder(worktree: &Path, path: &Path) -> bool {
    let above = path.ancestors().filter(|it| !it.as_os_str().is_empty());
    !above.into_iter().any(|it| worktree.join(it).is_symlink())
        && Dir::open_ambient_dir(worktree, ambient_authority())
            .and_then(|worktree| worktree.create_dir_all(path))
            .is_ok()
}
