//! Finds Python's editable installs of the user's checkout.
//!
//! After `pip install -e .`, Python imports the project from the checkout wherever it is started,
//! so tests in a worktree would pass on code that the run never touched.

use crate::paths::readable_entries;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

/// Returns the folders of `checkout` that any Python which a command might use adds to its import
/// path.
///
/// `bin_folders` are the entries of `PATH`, and `project` is the folder that may hold a virtualenv.
pub fn import_roots(
    checkout: &Path,
    project: &Path,
    home: Option<&Path>,
    bin_folders: &[PathBuf],
) -> BTreeSet<PathBuf> {
    let mut prefixes = BTreeSet::from([project.join(".venv"), project.join("venv")]);
    for parent in bin_folders.iter().filter_map(|folder| folder.parent()) {
        // The shims of pyenv lie beside its versions.
        prefixes.extend(children(&parent.join("versions")).chain([parent.to_owned()]));
    }
    if let Some(home) = home {
        prefixes.extend(children(&home.join("Library/Python")).chain([home.join(".local")]));
    }
    let libraries = prefixes.iter().flat_map(|prefix| children(&prefix.join("lib")));
    let pythons = libraries.filter(|folder| name(folder).starts_with("python"));
    let packages =
        pythons.flat_map(|python| ["site-packages", "dist-packages"].map(|end| python.join(end)));
    let files = packages.flat_map(|folder| children(&folder));
    files.flat_map(|file| roots_named_in(&file)).filter(|root| root.starts_with(checkout)).collect()
}

/// Returns the import roots that a file in `site-packages` names. A `.pth` file lists them
/// directly. The finder that setuptools or Hatch generates lists each package's own path in quotes.
fn roots_named_in(file: &Path) -> Vec<PathBuf> {
    let name = name(file);
    let is_finder = name.starts_with('_') && name.contains("editable") && name.ends_with(".py");
    if !(is_finder || name.ends_with(".pth")) {
        return Vec::new();
    }
    let text = fs::read_to_string(file).unwrap_or_default();
    if is_finder {
        let mappings = text.lines().filter(|line| !line.starts_with("NAMESPACES"));
        let packages = mappings.flat_map(|line| line.split(['\'', '"'])).map(Path::new);
        packages
            .filter(|path| path.is_absolute())
            .filter_map(Path::parent)
            .map(Into::into)
            .collect()
    } else {
        text.lines().map(|line| Path::new(line.trim()).to_owned()).collect()
    }
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    readable_entries(folder).map(|entry| entry.path())
}

fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
