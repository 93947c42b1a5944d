//! Finds the user's project and its repository, and lists the project's files.

pub(super) mod history;
pub(super) mod user_git;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy as _;
use ignore::WalkBuilder;

use super::disk;
use super::error::{Error, PathContext, Result};
use super::git::Git;

/// What a folder without a repository leaves out, besides what its `.gitignore` files name.
const DEFAULT_EXCLUDES: &str = "\
node_modules/\n.next/\n.nuxt/\n.svelte-kit/\n.turbo/\n.parcel-cache/\ntarget/\n.gradle/\n.terraform/\n\
.venv/\nvenv/\n__pycache__/\n*.egg-info/\n.tox/\n.mypy_cache/\n.pytest_cache/\n.ruff_cache/\n\
.hg/\n.svn/\n.jj/\n.direnv/\n.DS_Store\n.env\n.env.*\n!.env.example\n!.env.sample\n!.env.template\n";

/// The limits on the size of a folder without a repository. A larger one is refused.
const MAX_FILES: usize = 100_000;
const MAX_BYTES: u64 = 2 << 30;

/// The parts of `.harness` that people write and commit.
const COMMITTED: [&str; 5] = ["config.toml", "rules.md", "agents", "skills", "teams"];

/// The location of the user's project, and of its git repository if it has one.
#[derive(Debug)]
pub struct Project {
    /// The folder that commits cover: the root of the repository, or else the project's folder.
    pub top: PathBuf,
    /// The relative path from `top` to the folder that the user started in.
    pub prefix: PathBuf,
    /// The git directory that the repository's worktrees share, if there is a repository.
    pub common_dir: Option<PathBuf>,
}

/// The paths of a project's files.
#[derive(Default)]
pub struct FileListing {
    pub files: BTreeSet<PathBuf>,
    /// The folders that couldn't be listed.
    pub unreadable: BTreeSet<PathBuf>,
}

impl Project {
    pub fn find(folder: &Path) -> Result<Self> {
        let folder = folder.canonicalize().at(folder)?;
        if is_home_or_above(&folder) {
            return Err(Error::Refused(format!(
                "{} holds far more than one project. Start in the project's own folder, or name it with -C",
                folder.display()
            )));
        }
        let plain = Self { top: folder.clone(), prefix: PathBuf::new(), common_dir: None };
        let git = Git::for_user(&folder);
        git.check_version()?;
        let top = match git.command(["rev-parse", "--show-toplevel"]).path() {
            Err(Error::Git { message, .. }) if message.contains("not a git repository") => {
                return Ok(plain);
            }
            top => top?,
        };
        let top = top.canonicalize().at(&top)?;
        // A repository of dotfiles in the home folder, or one that ignores the project, is not
        // treated as the project's repository.
        let Ok(prefix) = folder.strip_prefix(&top) else { return Ok(plain) };
        if is_home_or_above(&top) || (top != folder && is_ignored(&top, prefix)?) {
            return Ok(plain);
        }
        let common_dir =
            git.command(["rev-parse", "--path-format=absolute", "--git-common-dir"]).path()?;
        Ok(Self { prefix: prefix.to_owned(), common_dir: Some(common_dir), top })
    }

    /// Returns the folder that the user started in.
    pub fn folder(&self) -> PathBuf {
        self.folder_in(&self.top)
    }

    /// The project's folder in a checkout at `root`.
    pub fn folder_in(&self, root: &Path) -> PathBuf {
        root.components().chain(self.prefix.components()).collect()
    }

    /// Git on the user's repository, if there is one and it is still there.
    pub fn git(&self) -> Option<Git> {
        self.common_dir.as_ref().filter(|dir| dir.exists()).map(|_| Git::for_user(&self.top))
    }

    /// The commit that the user is on; `None` without a repository, or before its first commit.
    pub fn head(&self) -> Option<String> {
        self.git()?.command(["rev-parse", "--quiet", "--verify", "HEAD^{commit}"]).text().ok()
    }

    /// The ignore rules that are not in the tree, weakest first.
    pub fn excludes(&self) -> Vec<u8> {
        let configured =
            Git::for_user(&self.top).command(["config", "--path", "core.excludesFile"]).path().ok();
        let global = configured.or_else(|| {
            Some(etcetera::choose_base_strategy().ok()?.config_dir().join("git/ignore"))
        });
        let local = self.common_dir.as_ref().map(|dir| dir.join("info/exclude"));
        let mut rules = Vec::from(if self.git().is_none() { DEFAULT_EXCLUDES } else { "" });
        for contents in [global, local]
            .into_iter()
            .flatten()
            .filter_map(|file| fs::read(self.top.join(file)).ok())
        {
            rules.extend(crate::text::decode(&contents).bytes().chain(*b"\n"));
        }
        rules
    }

    /// The tracked files, and the untracked ones that aren't ignored and that `include` accepts.
    /// A submodule or a nested repository is one entry, until
    /// [`Project::expand_nested_repositories`] lists it.
    pub fn files(&self, excludes: &Path, include: &dyn Fn(&Path) -> bool) -> Result<FileListing> {
        if self.git().is_some() {
            return self.list_repository(Path::new(""), include);
        }
        let mut listing = FileListing::default();
        self.list_folder(excludes, include, &mut listing)?;
        listing.files.retain(|path| !self.is_runtime_file(path));
        listing.unreadable.retain(|path| include(path));
        Ok(listing)
    }

    /// Replaces those of the `candidates` that are repositories by their files, as their own rules
    /// list them.
    pub fn expand_nested_repositories(
        &self,
        listing: &mut FileListing,
        mut candidates: Vec<PathBuf>,
        include: &dyn Fn(&Path) -> bool,
    ) -> Result<()> {
        while let Some(path) = candidates.pop() {
            let inner = self.top.join(&path).join(".git");
            let is_repository = inner.exists()
                && disk::metadata_no_follow(&self.top, &path).is_some_and(|found| found.is_dir());
            if is_repository && listing.files.remove(&path) && !is_linked_worktree(&inner) {
                let FileListing { files, unreadable } = self.list_repository(&path, include)?;
                candidates.extend(files.iter().cloned());
                listing.files.extend(files);
                listing.unreadable.extend(unreadable);
            }
        }
        Ok(())
    }

    fn list_repository(&self, at: &Path, include: &dyn Fn(&Path) -> bool) -> Result<FileListing> {
        let folder = self.top.join(at);
        let git =
            Git::for_user(&folder).with_env("GIT_DIR", folder.join(".git")).working_in(&folder);
        let (tracked, untracked) = disk::in_parallel(
            || git.command(["ls-files", "-z", "--cached"]).paths(),
            || {
                git.command(["ls-files", "-z", "--others", "--exclude-standard"])
                    .paths_and_unreadable_folders()
            },
        );
        let (untracked, unreadable) = untracked?;
        let admitted = |paths: Vec<PathBuf>| {
            paths.into_iter().map(|path| at.join(path)).filter(|path| include(path))
        };
        let files = tracked?.into_iter().map(|path| at.join(path)).chain(admitted(untracked));
        Ok(FileListing {
            files: files.filter(|path| !self.is_runtime_file(path)).collect(),
            unreadable: admitted(unreadable).collect(),
        })
    }

    fn list_folder(
        &self,
        excludes: &Path,
        include: &dyn Fn(&Path) -> bool,
        listing: &mut FileListing,
    ) -> Result<()> {
        let mut bytes = 0;
        for path in disk::files(&mut self.walk(&self.top, excludes), &self.top) {
            let path = match path {
                Err(Error::Io { path, .. }) if path != self.top => {
                    listing.unreadable.extend(path.strip_prefix(&self.top).map(Path::to_owned));
                    continue;
                }
                path => path?,
            };
            if include(&path) {
                bytes += self.top.join(&path).symlink_metadata().map_or(0, |found| found.len());
                listing.files.insert(path);
            }
            if listing.files.len() > MAX_FILES || bytes > MAX_BYTES {
                return Err(Error::Refused(format!(
                    "{} is not a git repository, and holds over {MAX_FILES} files or {} GiB. Start in the project's own \
                     folder, list what agents don't need in a .gitignore, or run `git init` there",
                    self.top.display(),
                    MAX_BYTES >> 30
                )));
            }
        }
        Ok(())
    }

    /// A walk from `start` that skips what the `.gitignore` files and `excludes` name.
    pub fn walk(&self, start: &Path, excludes: &Path) -> WalkBuilder {
        let mut walk = WalkBuilder::new(start);
        walk.standard_filters(false).git_ignore(true).require_git(false).parents(start != self.top);
        // A rule that can't be read is skipped, as git skips it.
        let _ = walk.current_dir(&self.top).add_ignore(excludes);
        walk
    }

    /// Whether a path is one of the files that runs write in `.agents` or `.harness`. No private
    /// commit holds those.
    pub fn is_runtime_file(&self, path: &Path) -> bool {
        let mut parts = path.strip_prefix(&self.prefix).into_iter().flatten();
        match (parts.next(), parts.next()) {
            (Some(first), Some(second)) if first == ".agents" => second != "skills",
            (Some(first), Some(second)) if first == ".harness" => {
                !COMMITTED.iter().any(|name| second == *name)
            }
            _ => false,
        }
    }
}

/// Whether a folder is the home folder or one above it.
fn is_home_or_above(folder: &Path) -> bool {
    let home = etcetera::home_dir().ok().and_then(|home| home.canonicalize().ok());
    folder.parent().is_none() || home.is_some_and(|home| home.starts_with(folder))
}

/// Whether git ignores a folder, which it says only if it tracks nothing in it.
fn is_ignored(top: &Path, folder: &Path) -> Result<bool> {
    let git = Git::for_user(top);
    Ok(git
        .command(["check-ignore", "-z", "--stdin"])
        .input_paths([Path::new(".").join(folder)])
        .yes_or_no()?
        .0)
}

/// Whether a `.git` file belongs to a linked worktree. Some tools keep one inside the checkout, and
/// it is not part of the project.
fn is_linked_worktree(dot_git: &Path) -> bool {
    let Ok(pointer) = fs::read_to_string(dot_git) else { return false };
    let target = pointer.trim_end().trim_start_matches("gitdir: ");
    let git_dir = dot_git.with_file_name(target);
    git_dir.join("commondir").exists() || !git_dir.exists()
}
