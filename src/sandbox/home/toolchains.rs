//! Finds the compilers, interpreters and libraries that the user has installed for themselves.

use std::collections::BTreeSet;
use std::env;
use std::path::{Path, PathBuf};

use super::locations::{TOOLCHAIN_VARIABLES, TOOLCHAINS};
use crate::paths::readable_entries;

/// The system's program folders. They aren't searched, because they hold thousands of links and
/// none leads into a home folder.
const SYSTEM_PROGRAMS: &[&str] = &["/bin", "/sbin", "/usr/bin", "/usr/sbin"];

/// The files that mark a folder as a dedicated toolchain, which is then readable as a whole.
const MARKERS: &[&str] = &["conda-meta", "go.env", "release", "lib/rustlib"];

/// What the programs in a `bin` folder need from beside it. The rest of that parent folder stays
/// hidden, because many tools keep their login there.
const BESIDE_PROGRAMS: &[&str] = &["lib", "lib64", "libexec", "include"];

/// A variable with one of these in its name points to certificate authorities.
const CERTIFICATES: &[&str] = &["_CERT", "CA_BUNDLE", "CAINFO", "CAFILE"];

/// Returns the toolchain paths that commands must be able to read in order to build and test.
pub(super) fn find(home: &Path) -> BTreeSet<PathBuf> {
    let mut found: BTreeSet<_> = TOOLCHAINS.iter().map(|location| location.resolve(home)).collect();
    found.extend(TOOLCHAIN_VARIABLES.iter().flat_map(|name| folders_in(name)));
    for (name, value) in env::vars_os() {
        let name = name.to_string_lossy().to_uppercase();
        if CERTIFICATES.iter().any(|word| name.contains(word)) && !name.contains("CLIENT") {
            found.extend(Some(PathBuf::from(value)).filter(|path| path.is_absolute()));
        }
    }
    for folder in folders_in("PATH") {
        if SYSTEM_PROGRAMS.iter().all(|system| folder != Path::new(system)) {
            found.extend(installation_paths(&folder, home));
            found.extend(linked_programs(&folder, home));
            found.insert(folder);
        }
    }
    found.retain(|path| path.canonicalize().is_ok_and(|real| !home.starts_with(real)));
    found
}

fn folders_in(variable: &str) -> Vec<PathBuf> {
    let list = env::var_os(variable).unwrap_or_default();
    env::split_paths(&list).filter(|folder| folder.is_absolute()).collect()
}

/// The programs that are links into other folders, as pipx and npm make them, and what they need.
fn linked_programs(folder: &Path, home: &Path) -> Vec<PathBuf> {
    let entries = readable_entries(folder);
    let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
    let mut found = Vec::new();
    for link in links.map(|entry| entry.path()) {
        let Some(real) = link.canonicalize().ok().filter(|real| real.is_file()) else { continue };
        if let Some(elsewhere) = real.parent().filter(|parent| *parent != folder) {
            found.extend(installation_paths(elsewhere, home));
            found.push(link);
        }
    }
    found
}

/// Returns the paths that the programs in the folder `bin_folder` need in order to run.
fn installation_paths(bin_folder: &Path, home: &Path) -> Vec<PathBuf> {
    if let Some(packages) =
        bin_folder.ancestors().filter(|folder| folder.ends_with("node_modules")).last()
    {
        return vec![packages.to_owned()];
    }
    let prefix =
        bin_folder.parent().filter(|prefix| bin_folder.ends_with("bin") && *prefix != home);
    match prefix {
        // A virtualenv, such as pipx makes, also needs the Python that it was made with.
        Some(prefix) if prefix.join("pyvenv.cfg").exists() => {
            let python = bin_folder.join("python");
            let real = python.canonicalize().ok().filter(|real| !real.starts_with(prefix));
            let base = real
                .as_deref()
                .and_then(Path::parent)
                .filter(|base| !base.with_file_name("pyvenv.cfg").exists());
            let base =
                base.filter(|base| SYSTEM_PROGRAMS.iter().all(|system| *base != Path::new(system)));
            let base = base.map(|base| installation_paths(base, home)).unwrap_or_default();
            [vec![prefix.to_owned(), python], base].concat()
        }
        Some(prefix) if MARKERS.iter().any(|marker| prefix.join(marker).exists()) => {
            vec![prefix.to_owned()]
        }
        Some(prefix) => {
            let beside = BESIDE_PROGRAMS.iter().map(|name| prefix.join(name));
            beside.chain([bin_folder.to_owned()]).collect()
        }
        None => Vec::new(),
    }
}
