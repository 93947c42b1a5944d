//! Works out the paths that a command may read and write.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::usual;
use crate::catalog::{Config, Places, up_to_git_top};
use crate::paths::resolve;

/// Paths as they were named. A hole binds only a grant above it, so one at or below it opens it.
#[derive(Debug)]
pub(super) struct Reach {
    home: PathBuf,
    checkout: PathBuf,
    workspace: PathBuf,
    read: Vec<PathBuf>,
    write: Vec<PathBuf>,
    /// The paths that the config opens, for reading or for writing.
    opened: Vec<PathBuf>,
    /// Holes in both.
    hidden: Vec<PathBuf>,
    /// Holes in `write`.
    sealed: Vec<PathBuf>,
    /// Our own folder, which alone stays a hole inside the workspace.
    state: PathBuf,
}

/// Each path stands for all that is below it. What may be written may be read.
pub(super) struct Grants {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
}

/// What exists of the paths that matter, for a sandbox that can deny as well as allow.
pub struct Outline {
    pub write: Vec<PathBuf>,
    pub hidden: Vec<PathBuf>,
    /// What may be read although it is in there.
    pub opened: Vec<PathBuf>,
}

impl Reach {
    pub fn new(places: &Places, config: &Config, workspace: &Path, shared: &[PathBuf]) -> Self {
        let Places { project, home, state, .. } = places;
        let expand = |path: &str| match path.strip_prefix("~/") {
            Some(rest) => home.join(rest),
            None => path.into(),
        };
        let named = |paths: &[String]| Vec::from_iter(paths.iter().map(|path| expand(path)));
        let configs = [places.user_config()].into_iter().chain(config.flag_file.clone());
        let keys = usual::KEYS.split_whitespace().map(|name| home.join(name));
        // A repository of dotfiles in the home folder is not the project's.
        let top = up_to_git_top(project).pop().filter(|top| !home.starts_with(top));
        let checkout = top.unwrap_or(project).to_owned();
        Self {
            home: home.clone(),
            workspace: workspace.to_owned(),
            // A worktree's `.git` borrows the objects of the private repository and of the checkout.
            read: [
                vec!["/".into(), state.join("workspaces"), checkout.clone()],
                named(&config.sandbox.read),
            ]
            .concat(),
            write: [shared, &named(&config.sandbox.write)].concat(),
            opened: [&config.sandbox.read, &config.sandbox.write]
                .into_iter()
                .flat_map(|paths| named(paths))
                .filter_map(real)
                .collect(),
            hidden: configs.chain(keys).chain(named(&config.sandbox.hide)).collect(),
            sealed: vec![checkout.clone(), project.join(".agents/skills"), places.config.clone()],
            state: state.clone(),
            checkout,
        }
    }

    pub fn workspace(&self) -> &Path {
        &self.workspace
    }

    pub fn opened(&self) -> &[PathBuf] {
        &self.opened
    }

    /// By the disk as it is now, so ask anew for each command.
    pub fn grants(&self, temp: &Path) -> Grants {
        let system = usual::SYSTEM.split_whitespace().map(PathBuf::from);
        let write = self.writable(system.chain([temp.to_owned()]));
        Grants { read: self.open(self.read.clone(), &self.unreadable()), write }
    }

    pub fn outline(&self) -> Outline {
        let existing = |paths: Vec<PathBuf>| paths.into_iter().filter(|it| it.exists()).collect();
        let hidden: Vec<_> = existing(self.unreadable());
        let is_in_hole = |path: &PathBuf| hidden.iter().any(|hole| path.starts_with(hole));
        let opened =
            self.read.iter().chain(&self.write).filter_map(real).filter(is_in_hole).collect();
        Outline { write: existing(self.writable([])), opened: existing(opened), hidden }
    }

    pub fn shortfalls(&self) -> Vec<String> {
        let holes = self.unwritable();
        let shortfall = |path: &PathBuf| {
            let name = path.display();
            let Some(root) = real(path).filter(|root| root.exists()) else {
                return Some(format!("{name} doesn't exist, so it stays closed; make it first"));
            };
            let hole = holes.iter().find(|hole| hole.starts_with(&root) && **hole != root)?;
            Some(format!(
                "{name} holds {}, so nothing can be made directly in it; name a folder inside it",
                hole.display()
            ))
        };
        self.write.iter().filter_map(shortfall).collect()
    }

    fn unwritable(&self) -> Vec<PathBuf> {
        [self.unreadable(), self.outside(self.sealed.clone())].concat()
    }

    fn writable(&self, more: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
        let holes = self.unwritable();
        let mut caches = usual::caches(&self.home);
        // A variable such as `CARGO_TARGET_DIR` may lead into the operator's checkout.
        caches.retain(|cache| !cache.starts_with(&self.checkout));
        self.open(self.write.iter().cloned().chain(caches).chain(more).collect(), &holes)
    }

    fn unreadable(&self) -> Vec<PathBuf> {
        // Keys are often links into a folder of dotfiles.
        let linked = entries(&self.home.join(".ssh")).filter(|path| path.is_symlink());
        let mut holes = self.outside(self.hidden.iter().cloned().chain(linked));
        holes.extend(real(&self.state));
        holes
    }

    /// No file can be made beside a hole, and a workspace would be of no use like that.
    fn outside(&self, holes: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
        let holes = holes.into_iter().filter_map(|hole| real(&hole));
        holes.filter(|hole| !hole.starts_with(&self.workspace)).collect()
    }

    /// The workspace and `roots`, but for the holes.
    fn open(&self, mut roots: Vec<PathBuf>, holes: &[PathBuf]) -> Vec<PathBuf> {
        // In the workspace, a command could have put a link in a root's place.
        roots.retain(|root| !root.starts_with(&self.workspace));
        let roots = roots.iter().chain([&self.workspace]).filter_map(real);
        roots.flat_map(|root| around(root, holes)).collect()
    }
}

fn real(path: impl AsRef<Path>) -> Option<PathBuf> {
    std::path::absolute(path).and_then(|path| resolve(&path)).ok()
}

/// Landlock can only allow. So a folder with a hole in it is given as all that lies beside the way there.
fn around(root: PathBuf, holes: &[PathBuf]) -> Vec<PathBuf> {
    let holes: Vec<_> =
        holes.iter().filter(|hole| hole.starts_with(&root) && **hole != root).collect();
    if holes.is_empty() {
        return vec![root];
    }
    let is_open = |path: &Path| !holes.iter().any(|hole| path.starts_with(hole));
    let ways = holes.iter().flat_map(|hole| hole.ancestors());
    let ways: BTreeSet<_> = ways.filter(|way| way.starts_with(&root) && is_open(way)).collect();
    // What a link leads to has its own say.
    let beside = ways.iter().flat_map(|way| entries(way)).filter(|path| !path.is_symlink());
    beside.filter(|path| is_open(path) && !ways.contains(path.as_path())).collect()
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}
