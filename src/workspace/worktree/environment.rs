//! Keeps a command in a worktree from reaching back into the user's checkout through inherited
//! variables.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

use sha2::{Digest as _, Sha256};

use super::editable_installs;
use crate::environment::Variable;
use crate::workspace::project::Project;

/// Variables that name a Python environment, or a folder to build into.
const FOLDERS: [&str; 4] =
    ["VIRTUAL_ENV", "CONDA_PREFIX", "UV_PROJECT_ENVIRONMENT", "CARGO_TARGET_DIR"];

/// What to change in `inherited` so that a command finds the project in `worktree`, and never in
/// the user's checkout.
pub fn redirect(
    inherited: &BTreeMap<String, String>,
    project: &Project,
    worktree: &Path,
) -> Vec<Variable> {
    // Where a path lies within the checkout, if it does.
    let within = |path: &Path| {
        let relative = |path: &Path| path.strip_prefix(&project.top).ok().map(Path::to_owned);
        relative(path)
            .or_else(|| relative(&path.canonicalize().ok().filter(|_| path.is_absolute())?))
    };
    let entries = |name: &str| -> Vec<PathBuf> {
        inherited.get(name).into_iter().flat_map(env::split_paths).collect()
    };
    let in_worktree = |path: PathBuf| match within(&path) {
        Some(relative) => worktree.components().chain(relative.components()).collect(),
        None => path,
    };

    let mut changes = Vec::new();
    for (name, value) in inherited {
        let is_inside = FOLDERS.contains(&name.as_str()) && within(Path::new(value)).is_some();
        if is_inside || name.starts_with("GIT_") {
            changes.push((name.clone(), None));
        } else if name == "CARGO_TARGET_DIR" && Path::new(value).is_absolute() {
            // Cargo tells builds apart by file times alone, so worktrees that shared a target
            // folder would run each other's programs.
            let own = hex::encode(&Sha256::digest(worktree.as_os_str().as_encoded_bytes())[..6]);
            changes.push((name.clone(), Some(format!("{value}/worktree-{own}"))));
        }
    }

    let home = inherited.get("HOME").map(Path::new);
    let path_folders = entries("PATH");
    let editable =
        editable_installs::import_roots(&project.top, &project.folder(), home, &path_folders);
    let editable = editable.into_iter().map(in_worktree).filter(|root| root.is_dir());
    let search_paths: [(&str, Vec<PathBuf>); 3] = [
        ("PATH", path_folders.iter().cloned().map(in_worktree).collect()),
        (
            "PYTHONPATH",
            entries("PYTHONPATH").into_iter().map(in_worktree).chain(editable).collect(),
        ),
        ("NODE_PATH", entries("NODE_PATH").into_iter().map(in_worktree).collect()),
    ];
    for (name, wanted) in search_paths {
        if wanted != entries(name) {
            let wanted: Vec<_> = wanted.iter().map(|entry| entry.display().to_string()).collect();
            changes
                .push((name.to_owned(), Some(wanted.join(":")).filter(|value| !value.is_empty())));
        }
    }
    changes
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn redirected(inherited: &[(&str, &str)], worktree: &Path) -> Vec<String> {
        let inherited =
            inherited.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
        let project = Project { top: "/code/app".into(), prefix: PathBuf::new(), common_dir: None };
        let show = |(name, value): Variable| {
            value.map_or(format!("-{name}"), |value| format!("{name}={value}"))
        };
        redirect(&inherited, &project, worktree).into_iter().map(show).collect()
    }

    #[test]
    fn only_what_leads_into_the_checkout_is_changed() {
        let inherited = [
            ("VIRTUAL_ENV", "/code/app/.venv"),
            ("PATH", "/code/app/.venv/bin:/code/apple/bin:/usr/bin"),
            ("PYTHONPATH", "/code/app/src"),
            ("NODE_PATH", "lib"),
            ("GIT_DIR", "/code/app/.git"),
            ("CONDA_PREFIX", "/conda"),
        ];
        assert_eq!(
            redirected(&inherited, Path::new("/work")),
            [
                "-GIT_DIR",
                "-VIRTUAL_ENV",
                "PATH=/work/.venv/bin:/code/apple/bin:/usr/bin",
                "PYTHONPATH=/work/src"
            ]
        );
    }

    #[test]
    fn no_two_worktrees_share_a_cargo_target_folder() {
        let target = |worktree| redirected(&[("CARGO_TARGET_DIR", "/cache")], Path::new(worktree));
        assert!(target("/one")[0].starts_with("CARGO_TARGET_DIR=/cache/"));
        assert_ne!(target("/one"), target("/two"));
    }

    #[test]
    fn an_editable_install_of_the_checkout_is_outranked_by_the_worktree() {
        let venv = tempfile::tempdir().unwrap();
        let worktree = tempfile::tempdir().unwrap();
        let packages = venv.path().join("lib/python3.12/site-packages");
        fs::create_dir_all(&packages).unwrap();
        fs::create_dir(worktree.path().join("src")).unwrap();
        let path = format!("{}/bin:/usr/bin", venv.path().display());
        let inherited = [("VIRTUAL_ENV", venv.path().to_str().unwrap()), ("PATH", &path)];
        let root = worktree.path().display();

        fs::write(packages.join("other.pth"), "/code/apple\n").unwrap();
        assert_eq!(redirected(&inherited, worktree.path()), [""; 0]);
        fs::write(packages.join("app.pth"), "/code/app/src\n").unwrap();
        assert_eq!(redirected(&inherited, worktree.path()), [format!("PYTHONPATH={root}/src")]);
        let finder = "MAPPING: dict[str, str] = {'tool': '/code/app/tool'}\n";
        fs::write(packages.join("__editable___tool_1_finder.py"), finder).unwrap();
        assert_eq!(
            redirected(&inherited, worktree.path()),
            [format!("PYTHONPATH={root}:{root}/src")]
        );
    }
}
