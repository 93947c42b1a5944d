//! Lets the file tools read installed dependencies, as far as the sandbox lets commands read them.

use std::path::{Path, PathBuf};

use super::policy::{FilePolicy, PathView};
use super::{AttemptResources, Privilege, Sandbox};
use crate::paths::resolve;

/// Where the system's own libraries and headers are installed.
const SYSTEM_FOLDERS: &[&str] = &["/usr", "/nix/store", "/opt/homebrew"];

/// The location of a file or folder that belongs to an installed dependency.
pub struct DependencyPath {
    /// The path at which commands find it.
    pub visible_path: PathBuf,
    /// A folder that holds it, by the path at which this process can open that folder.
    pub folder: PathBuf,
    /// The dependency's path relative to `folder`. It may contain symlinks.
    pub relative_path: PathBuf,
}

impl Sandbox {
    /// Looks for `path`, relative to `cwd`, in a package cache, a toolchain or a folder that the
    /// config opens. Returns `None` unless commands can read everything at and below it. This call
    /// blocks.
    pub fn dependency(&self, cwd: &Path, path: &str) -> Option<DependencyPath> {
        let policy_builder = &self.shared.policy_builder;
        let named = path
            .strip_prefix("~/")
            .map_or_else(|| cwd.join(path), |rest| policy_builder.home.join(rest));
        let named = resolve(&named).ok()?;
        let resources = self.resources().ok()?;
        let mut files = policy_builder.build(&resources, Privilege::Minimal, "");
        policy_builder.apply_path_rules(&mut files, &resources.restricted, Privilege::Minimal);
        let checkout = &policy_builder.spec.checkout;
        let differs_below = files.entries().any(|(entry, view)| {
            entry.starts_with(&named)
                && entry != named
                && !matches!(view, PathView::ReadOnly | PathView::Link(_))
        });
        if differs_below || named.starts_with(checkout) || checkout.starts_with(&named) {
            return None;
        }
        let (start, folder) =
            in_cache(&named, &files, &resources, &policy_builder.home).or_else(|| {
                let system = SYSTEM_FOLDERS.iter().map(Path::new);
                let roots = resources
                    .home
                    .toolchains()
                    .chain(policy_builder.opened_for_reading())
                    .chain(system);
                let root = roots.flat_map(resolve).find(|root| named.starts_with(root))?;
                let folder = if root.is_dir() { &root } else { root.parent()? };
                files.is_visible(&named).then(|| (folder.to_owned(), folder.to_owned()))
            })?;
        Some(DependencyPath {
            relative_path: named.strip_prefix(start).ok()?.to_owned(),
            visible_path: named,
            folder,
        })
    }
}

/// Finds the cache that holds `path`. Returns the cache's folder twice: at the path that commands
/// see, and at the path that this process can open.
fn in_cache(
    path: &Path,
    files: &FilePolicy,
    AttemptResources { caches, .. }: &AttemptResources,
    home: &Path,
) -> Option<(PathBuf, PathBuf)> {
    caches.layers().find_map(|(location, layer)| {
        let start = match files.view(path) {
            PathView::Replaced { source, .. } if source == layer => {
                resolve(&location.resolve(home)).ok()?
            }
            PathView::Writable => layer.to_owned(),
            PathView::Replaced { .. }
            | PathView::Hidden
            | PathView::ReadOnly
            | PathView::Link(_) => return None,
        };
        let folder = caches
            .overlays()
            .map_or_else(|| layer.to_owned(), |overlays| overlays.path_from_outside(layer));
        path.starts_with(&start).then_some((start, folder))
    })
}
