//! Shows a command its worktree at the path of the user's checkout.
//!
//! Editable installs, copied virtualenvs and absolute paths all name the checkout. With the
//! worktree mounted there, they reach the run's files, and nothing can test the checkout by
//! accident.

use std::path::{Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::Dir;

use super::policy::{FilePolicy, PathView};

/// The tools that write to the project's virtualenv. A command that runs one must not find the
/// user's read-only virtualenv mounted there.
const ENVIRONMENT_TOOLS: [&str; 6] = ["uv", "poetry", "pdm", "pipenv", "venv", "virtualenv"];

/// Describes the mount of a worktree at the checkout's path: which parts of the real checkout stay
/// visible through it.
#[derive(Clone, Debug)]
pub struct CheckoutMount {
    /// The folders in the checkout that stay readable at their own paths.
    pub shared: Vec<PathBuf>,
    /// The checkout's virtualenvs. One stays readable for a command that names it by its path, or
    /// if the user has activated it.
    pub virtualenvs: Vec<PathBuf>,
    /// The checkout's git objects, and the empty folder on which to mount them. The worktree's git
    /// looks there, because the mount hides the checkout's `.git`.
    pub git_objects: Option<(PathBuf, PathBuf)>,
}

impl CheckoutMount {
    /// Whether the paths that the config has `opened` stay reachable under the mount.
    ///
    /// A single file that the worktree lacks doesn't: it would need a placeholder to be mounted on,
    /// and that would become part of the worktree's changes.
    pub(super) fn keeps_reachable<'a>(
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

    /// Adds the mount to the policy of the command `line`, and creates the mount points in the
    /// worktree.
    pub(super) fn add_to(
        &self,
        files: &mut FilePolicy,
        checkout: &Path,
        worktree: &Path,
        opened: &[&PathBuf],
        line: &str,
    ) {
        let search_path = std::env::var("PATH").unwrap_or_default();
        let makes_its_own =
            line.split([' ', ';', '&', '|']).any(|word| ENVIRONMENT_TOOLS.contains(&word));
        let named = self.virtualenvs.iter().filter(|venv| {
            let in_worktree = venv.strip_prefix(checkout).map(|path| worktree.join(path));
            let venv = venv.to_string_lossy();
            (line.contains(&*venv) || (search_path.contains(&*venv) && !makes_its_own))
                && in_worktree.is_ok_and(|in_worktree| !in_worktree.join("pyvenv.cfg").exists())
        });
        files.set(checkout, PathView::Replaced { source: worktree.to_owned(), writable: true });
        for folder in self.shared.iter().chain(named).chain(opened.iter().copied()) {
            if folder.starts_with(checkout) && folder.is_dir() {
                files.allow_read(folder);
            }
        }
        if let Some((objects, target)) = &self.git_objects {
            files.replace_read_only(target, objects);
        }

        let is_cleaning = removes_ignored_files(line)
            && !self.shared.iter().any(|folder| line.contains(&*folder.to_string_lossy()));
        let mut outer: Option<&Path> = None;
        let mut unreachable = Vec::new();
        for (path, view) in files.entries().filter(|(path, _)| *path != checkout) {
            let Ok(inside) = path.strip_prefix(checkout) else { continue };
            if outer.is_some_and(|outer| path.starts_with(outer)) {
                continue;
            }
            let is_left_out =
                is_cleaning && self.shared.iter().any(|shared| path.starts_with(shared));
            if *view != PathView::Hidden
                && !is_left_out
                && path.is_dir()
                && create_real_folder(worktree, inside)
            {
                outer = Some(path);
            } else {
                unreachable.push(path.to_owned());
            }
        }
        for path in unreachable {
            files.unset(&path);
        }
    }
}

/// Whether a command line may make git remove ignored files, as `git clean` and `git stash --all`
/// do. Git would then fail on a mount point, or delete the files that are mounted there.
pub(super) fn removes_ignored_files(line: &str) -> bool {
    let has_word = |word| line.split([' ', ';', '&', '|', '\n']).any(|found| found == word);
    has_word("git")
        && (has_word("clean") || (has_word("stash") && (has_word("-a") || has_word("--all"))))
}

/// Creates the folder `path` in the worktree, and returns whether that worked. It refuses to follow
/// a symlink, which a command may have put on the way.
pub(super) fn create_real_folder(worktree: &Path, path: &Path) -> bool {
    let mut above = path.ancestors().filter(|folder| !folder.as_os_str().is_empty());
    !above.any(|folder| worktree.join(folder).is_symlink())
        && Dir::open_ambient_dir(worktree, ambient_authority())
            .and_then(|worktree| worktree.create_dir_all(path))
            .is_ok()
}
