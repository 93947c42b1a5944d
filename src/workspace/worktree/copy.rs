//! `workspace.copy`: untracked files, such as `.env`, that a worktree needs and no commit may hold.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::{MetadataExt as _, symlink};
use std::path::{Component, Path, PathBuf};

use ignore::overrides::{Override, OverrideBuilder};

use crate::workspace::disk;
use crate::workspace::error::{Error, PathContext, Result};
use crate::workspace::project::Project;
use crate::workspace::repo::Repo;

impl Repo {
    /// Returns the files that `workspace.copy` names, relative to the root of the repository.
    pub fn copied_files(&self) -> BTreeSet<PathBuf> {
        self.copies.find(&self.project, &self.excludes_file())
    }
}

/// A list of globs from the config, which can be matched against a path or searched for.
#[derive(Debug)]
pub struct Globs {
    globs: Override,
    /// Where to search: each glob, up to its first wildcard.
    starts: BTreeSet<PathBuf>,
}

impl Globs {
    /// Compiles the globs of the setting `key`. They are relative to the project's
    /// folder, and one that names a folder matches everything in it.
    pub fn new(project: &Project, key: &str, globs: &[String]) -> Result<Self> {
        let mut builder = OverrideBuilder::new(&project.top);
        let mut starts = BTreeSet::new();
        for glob in globs {
            let refuse = |why: String| Error::Refused(format!("`{glob}` in {key} {why}"));
            let mut start = project.prefix.clone();
            let mut rest = Vec::new();
            for part in Path::new(glob).components() {
                let name = part.as_os_str().to_string_lossy();
                match part {
                    Component::CurDir => {}
                    Component::ParentDir if rest.is_empty() && start.pop() => {}
                    Component::Normal(_)
                        if rest.is_empty() && !name.contains(['*', '?', '[', '{']) =>
                    {
                        start.push(part)
                    }
                    Component::Normal(_) => rest.push(name),
                    _ => {
                        return Err(refuse(
                            "leaves the project. Write it relative to the project's folder".into(),
                        ));
                    }
                }
            }
            if rest.is_empty() && project.prefix.starts_with(&start) {
                return Err(refuse(
                    "names the whole project. Name the ignored files that a worktree needs".into(),
                ));
            }
            let fixed = start.iter().map(|name| globset::escape(&name.to_string_lossy()).into());
            let whole = fixed.chain(rest).collect::<Vec<_>>().join("/");
            for pattern in [format!("/{whole}"), format!("/{whole}/**")] {
                builder.add(&pattern).map_err(|error| refuse(format!("is not a glob: {error}")))?;
            }
            starts.insert(start);
        }
        let globs = builder.build().map_err(|error| Error::Refused(format!("{key}: {error}")))?;
        Ok(Self { globs, starts })
    }

    pub fn matches(&self, path: &Path) -> bool {
        self.globs.matched(path, false).is_whitelist()
    }

    /// The matching files in the project. A wildcard doesn't search ignored folders such as
    /// `node_modules`.
    pub fn find(&self, project: &Project, excludes: &Path) -> BTreeSet<PathBuf> {
        let mut found = BTreeSet::new();
        for start in &self.starts {
            let mut walk = project.walk(&project.top.join(start), excludes);
            // A folder that can't be read, such as a database's volume, is skipped.
            found.extend(disk::files(walk.overrides(self.globs.clone()), &project.top).flatten());
        }
        found.retain(|path| self.matches(path) && !project.is_runtime_file(path));
        found
    }
}

/// Copies one file from the checkout at `top` to the worktree at `root`, unless the copy is up to
/// date.
pub fn refresh(copies: &Globs, top: &Path, root: &Path, path: &Path) -> Result<()> {
    let source = top.join(path);
    let target = root.join(path);
    if disk::non_folder_above(root, path).is_some() {
        return Ok(());
    }
    if let Some(destination) = link_in_worktree(copies, top, root, &source) {
        if fs::read_link(&target).is_ok_and(|known| known == destination) {
            return Ok(());
        }
        disk::remove(&target)?;
        disk::make_parent(&target)?;
        return symlink(destination, &target).at(&target);
    }
    let Some(original) = source.metadata().ok().filter(fs::Metadata::is_file) else {
        return Ok(());
    };
    let modified = original.modified().at(&source)?;
    let is_fresh =
        |copy: fs::Metadata| copy.len() == original.len() && copy.modified().ok() == Some(modified);
    if disk::metadata_no_follow(root, path).is_some_and(is_fresh) {
        return Ok(());
    }
    disk::remove(&target)?;
    disk::make_parent(&target)?;
    fs::copy(&source, &target).at(&source)?;
    fs::File::open(&target).and_then(|copy| copy.set_modified(modified)).at(&target)
}

/// Where the copy of a symlink should lead, if it is to stay a link.
///
/// Package managers rely on their links. One that leads to a file which the worktree also has leads
/// to the worktree's own, and one to a program elsewhere, such as a virtualenv's Python, stays as
/// it is. Any other is followed, so that no write can go through it to the original.
fn link_in_worktree(copies: &Globs, top: &Path, root: &Path, link: &Path) -> Option<PathBuf> {
    if !link.is_symlink() {
        return None;
    }
    let real = link.canonicalize().ok()?;
    let Ok(inside) = real.strip_prefix(top) else {
        let is_program =
            real.metadata().is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0);
        return is_program.then_some(real);
    };
    let up = link.parent()?.strip_prefix(top).ok()?.iter().map(|_| Component::ParentDir);
    (copies.matches(inside) || root.join(inside).exists())
        .then(|| up.chain([Component::CurDir]).chain(inside.components()).collect())
}
