//! What one command may reach, as plain data. Each system's sandbox enforces the same policy.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::paths::resolve_with_links;

/// How a path, and everything below it, appears to a command.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum PathView {
    Hidden,
    ReadOnly,
    Writable,
    /// Another file or folder appears at this path. Only a sandbox that can mount supports this.
    Replaced {
        source: PathBuf,
        writable: bool,
    },
    /// A symbolic link in a hidden folder, which is kept because a visible path leads through it.
    Link(PathBuf),
}

/// How a command is connected to the network.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum NetworkAccess {
    /// The command reaches only our proxy, these ports of this machine, and the servers that it
    /// starts.
    Isolated { local_ports: Vec<u16> },
    /// The command has the machine's own network.
    Open,
}

/// How each path appears to a command. A path without an entry has the view of the nearest folder
/// above it that has one, and is read-only if there is none. Every entry's path is absolute and
/// free of symlinks.
#[derive(Clone, Debug, Default)]
pub(super) struct FilePolicy {
    views: BTreeMap<PathBuf, PathView>,
    workspace: Option<PathBuf>,
    /// The paths, relative to the workspace, that a rule protects or that may hold secrets.
    pub protected: Vec<PathBuf>,
}

/// The files and the network that one command may reach.
#[derive(Clone, Debug)]
pub(super) struct SandboxPolicy {
    pub files: FilePolicy,
    pub network: NetworkAccess,
}

impl PathView {
    pub fn is_writable(&self) -> bool {
        matches!(self, Self::Writable | Self::Replaced { writable: true, .. })
    }
}

impl FilePolicy {
    /// The entries, with each folder before the paths in it.
    pub fn entries(&self) -> impl Iterator<Item = (&Path, &PathView)> {
        self.views.iter().map(|(path, view)| (path.as_path(), view))
    }

    pub fn view(&self, path: &Path) -> &PathView {
        path.ancestors().find_map(|folder| self.views.get(folder)).unwrap_or(&PathView::ReadOnly)
    }

    /// Whether a command finds the real file at this path, which is so unless it is hidden or
    /// replaced.
    pub fn is_visible(&self, path: &Path) -> bool {
        matches!(self.view(path), PathView::ReadOnly | PathView::Writable)
    }

    /// Sets the view of exactly this path, without looking at the disk.
    pub fn set(&mut self, path: impl Into<PathBuf>, view: PathView) {
        self.views.insert(path.into(), view);
    }

    pub fn unset(&mut self, path: &Path) {
        self.views.remove(path);
    }

    /// Removes each entry whose path, or whose replacement's path, is one that `is_unwanted` accepts.
    pub fn remove_entries(&mut self, is_unwanted: impl Fn(&Path) -> bool) {
        self.views.retain(|path, view| match view {
            PathView::Replaced { source, .. } if is_unwanted(source) => false,
            _ => !is_unwanted(path),
        });
    }

    /// Makes the folder in which commands work writable.
    pub fn set_workspace(&mut self, folder: &Path) {
        self.set(folder, PathView::Writable);
        self.workspace = Some(folder.to_owned());
    }

    pub fn workspace(&self) -> Option<&Path> {
        self.workspace.as_deref()
    }

    /// Whether a path exists on the disk but is kept from commands.
    pub fn conceals(&self, path: &Path) -> bool {
        let Ok(real) = path.canonicalize() else { return false };
        // A hidden folder still appears if it is on the way to something visible.
        let has_visible_child = self
            .entries()
            .any(|(entry, view)| entry.starts_with(&real) && *view != PathView::Hidden);
        match self.view(&real) {
            PathView::Hidden => !has_visible_child,
            PathView::Replaced { source, .. } => {
                real.starts_with("/tmp")
                    && !has_visible_child
                    && Some(&**source) != self.workspace()
            }
            PathView::ReadOnly | PathView::Writable | PathView::Link(_) => false,
        }
    }

    /// Hides a path, if it exists and would be visible.
    pub fn hide(&mut self, path: &Path) {
        if let Ok(real) = path.canonicalize()
            && self.is_visible(&real)
            && real.parent().is_some()
        {
            self.set(real, PathView::Hidden);
        }
    }

    /// Makes a path readable if it exists. A path that is already writable stays writable.
    pub fn allow_read(&mut self, path: &Path) {
        if let Some(real) = self.follow(path).filter(|real| real.exists() && !self.is_visible(real))
        {
            self.set(real, PathView::ReadOnly);
        }
    }

    /// Makes a path writable if it exists.
    pub fn allow_write(&mut self, path: &Path) {
        if let Some(real) = self.follow(path).filter(|real| real.exists()) {
            self.set(real, PathView::Writable);
        }
    }

    /// Shows `source` in the place of a path, and lets commands only read it.
    pub fn replace_read_only(&mut self, path: &Path, source: &Path) {
        self.replace(path, source, |source| PathView::Replaced { source, writable: false });
    }

    /// Shows `source` in the place of a path, and lets commands write to it.
    pub fn replace_writable(&mut self, path: &Path, source: &Path) {
        self.replace(path, source, |source| PathView::Replaced { source, writable: true });
    }

    fn replace(&mut self, path: &Path, source: &Path, view_of: fn(PathBuf) -> PathView) {
        let (Some(real), Ok(source)) = (self.follow(path), source.canonicalize()) else { return };
        // A visible folder is read-only, so no mount point can be made in it.
        if real.exists() || !self.is_visible(&real) {
            self.set(real, view_of(source));
        }
    }

    /// Returns the real path that `path` leads to, and keeps the links on the way there.
    fn follow(&mut self, path: &Path) -> Option<PathBuf> {
        let (real, links) = resolve_with_links(&std::path::absolute(path).ok()?).ok()?;
        for (link, target) in links {
            if !self.is_visible(&link) {
                self.set(link, PathView::Link(target));
            }
        }
        Some(real)
    }
}
