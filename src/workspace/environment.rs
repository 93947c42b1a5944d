//! Keeps a command in a worktree from reaching back into the user's checkout through inherited variables.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::environment::Variable;

/// Variables that name a Python environment.
const ENVIRONMENTS: [&str; 2] = ["VIRTUAL_ENV", "CONDA_PREFIX"];
/// Variables that name a folder to build or install into.
const FOLDERS: [&str; 2] = ["UV_PROJECT_ENVIRONMENT", "CARGO_TARGET_DIR"];
const SEARCH_PATHS: [&str; 3] = ["PATH", "PYTHONPATH", "NODE_PATH"];

/// What to change so that none of `inherited` leads into `checkout`.
pub fn detach(inherited: &BTreeMap<String, String>, checkout: &Path) -> Vec<Variable> {
    let is_inside = |path: &Path| {
        path.is_absolute()
            && (path.starts_with(checkout)
                || path.canonicalize().is_ok_and(|it| it.starts_with(checkout)))
    };
    let mut changes = Vec::new();
    let mut dropped = Vec::new();
    for (name, value) in inherited {
        let (key, path) = (name.as_str(), Path::new(value));
        if ENVIRONMENTS.contains(&key) && (is_inside(path) || has_installed(path, checkout)) {
            dropped.push(path);
            changes.push((name.clone(), None));
        } else if key.starts_with("GIT_") || (FOLDERS.contains(&key) && is_inside(path)) {
            changes.push((name.clone(), None));
        }
    }
    for (name, value) in SEARCH_PATHS.iter().filter_map(|&name| inherited.get_key_value(name)) {
        let stays = |entry: &PathBuf| {
            !is_inside(entry) && !dropped.iter().any(|gone| entry.starts_with(gone))
        };
        let kept: Vec<_> = env::split_paths(value)
            .filter(stays)
            .map(|entry| entry.display().to_string())
            .collect();
        let kept = kept.join(":");
        if kept != *value {
            changes.push((name.clone(), Some(kept).filter(|kept| !kept.is_empty())));
        }
    }
    changes
}

/// Whether a Python environment elsewhere has an editable install of something in the checkout.
fn has_installed(environment: &Path, checkout: &Path) -> bool {
    let children = |folder: PathBuf| {
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
    };
    let checkout = checkout.to_string_lossy();
    let names_checkout = |text: String| {
        text.match_indices(&*checkout).any(|(at, _)| {
            text[at + checkout.len()..]
                .chars()
                .next()
                .is_none_or(|next| matches!(next, '/' | '\n' | '\'' | '"'))
        })
    };
    children(environment.join("lib"))
        .flat_map(|python| children(python.join("site-packages")))
        .filter(|file| {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            name.ends_with(".pth") || name.starts_with("__editable__")
        })
        .any(|file| fs::read_to_string(file).is_ok_and(names_checkout))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn detached(inherited: &[(&str, &str)]) -> Vec<String> {
        let inherited =
            inherited.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
        let show =
            |(name, value): Variable| value.map_or(format!("-{name}"), |it| format!("{name}={it}"));
        detach(&inherited, Path::new("/code/app")).into_iter().map(show).collect()
    }

    #[test]
    fn only_what_leads_into_the_checkout_goes() {
        let inherited = [
            ("VIRTUAL_ENV", "/code/app/.venv"),
            ("PATH", "/code/app/.venv/bin:/code/apple/bin:/usr/bin"),
            ("PYTHONPATH", "/code/app/src"),
            ("NODE_PATH", "lib"),
            ("GIT_DIR", "/code/app/.git"),
            ("CARGO_TARGET_DIR", "/cache"),
        ];
        assert_eq!(
            detached(&inherited),
            ["-GIT_DIR", "-VIRTUAL_ENV", "PATH=/code/apple/bin:/usr/bin", "-PYTHONPATH"]
        );
    }

    #[test]
    fn a_virtualenv_elsewhere_goes_only_if_it_imports_from_the_checkout() {
        let venv = tempfile::tempdir().unwrap();
        let packages = venv.path().join("lib/python3.12/site-packages");
        fs::create_dir_all(&packages).unwrap();
        let path = format!("{}/bin:/usr/bin", venv.path().display());
        let inherited = [("VIRTUAL_ENV", venv.path().to_str().unwrap()), ("PATH", &path)];

        fs::write(packages.join("other.pth"), "/code/apple\n").unwrap();
        assert_eq!(detached(&inherited), [""; 0]);
        fs::write(packages.join("app.pth"), "/code/app/src\n").unwrap();
        assert_eq!(detached(&inherited), ["-VIRTUAL_ENV", "PATH=/usr/bin"]);
    }
}
