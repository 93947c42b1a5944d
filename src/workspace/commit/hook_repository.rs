//! The repository that hooks see: a worktree with the files of a commit, and a throwaway `.git`.
//!
//! That `.git` borrows the user's objects, and has copies of their refs. So a hook finds the
//! branch, the history and the staged changes as it does under `git commit`, and can stash, reset
//! or restage without touching the user's repository. A hook may have run an agent's code, so git
//! never runs on that `.git` afterwards: only the index, the objects and the message are read.

use std::fs;
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::branches::branch_ref;
use super::hooks::{Hook, HookLocation, UserHooks, is_executable};
use super::scratch_store::ScratchStore;
use super::writer::{CommitWriter, StagedCommit};
use crate::paths::copy_file;
use crate::text;
use crate::turn::Commit;
use crate::workspace::disk;
use crate::workspace::error::{CommitRefusal, Error, PathContext, Result};
use crate::workspace::git::index::Index;
use crate::workspace::git::path_diff::{FileMode, PathDiff};
use crate::workspace::worktree::Worktree;
use crate::workspace::worktree::dot_git::repository_format;

/// The file with the commit's message, relative to the worktree's root.
pub const MESSAGE_FILE: &str = ".git/COMMIT_EDITMSG";

/// The file with the staged changes, relative to the worktree's root.
pub const INDEX_FILE: &str = ".git/index";

/// The settings that hooks get even in the sandbox, because they hold no login.
const HARMLESS_SETTINGS: &str =
    r"^(user\.(name|email)|core\.(autocrlf|eol|whitespace|commentchar|ignorecase|filemode))$";

/// The folders in the user's git directory that filters need.
const FILTER_FOLDERS: &[&str] = &["lfs", "git-crypt"];

/// The folders in which package managers install a project's dependencies.
const DEPENDENCY_FOLDERS: &[&str] = &["node_modules", ".venv"];

/// What hooks get of the user's checkout, beyond its history.
#[derive(Clone, Copy, Debug)]
pub struct HookAccess {
    /// The repository's settings, which may hold logins, and the data of its filters.
    pub has_user_settings: bool,
    /// The dependencies that are installed in the checkout, where the worktree has none.
    pub borrows_dependencies: bool,
}

/// A worktree that has been prepared for hooks. Dropping this removes what was added to it.
pub struct HookRepository<'a> {
    root: &'a Path,
    hooks_folder: PathBuf,
    /// The files and links that were added to the worktree.
    added: Vec<PathBuf>,
    /// The folders outside the worktree that hooks must be able to read.
    pub readable: Vec<PathBuf>,
}

/// The state of the branch that hooks are shown.
struct BranchState<'a> {
    branch: &'a str,
    head: Option<&'a str>,
    /// The tree or commit that is staged, and its files in the private repository.
    staged: &'a str,
    files: &'a Commit,
}

impl UserHooks {
    /// Prepares a worktree that holds the files of a commit that is about to be made.
    pub fn before_commit<'a>(
        &self,
        worktree: &'a Worktree,
        writer: &CommitWriter<'_>,
        staged: &StagedCommit,
        access: HookAccess,
    ) -> Result<HookRepository<'a>> {
        let state = BranchState {
            branch: &writer.plan.branch,
            head: staged.parent.as_deref(),
            staged: &staged.tree,
            files: &staged.files,
        };
        let repository = self.create(worktree, &writer.store, &state, access)?;
        repository.write(MESSAGE_FILE, format!("{}\n", staged.message))?;
        if let Some(merged) = &staged.merged {
            repository.write(".git/MERGE_HEAD", format!("{merged}\n"))?;
            repository.write(".git/MERGE_MSG", format!("{}\n", staged.message))?;
        }
        Ok(repository)
    }

    /// Returns the id and the files of a branch's tip, for [`UserHooks::on_commit`].
    pub fn branch_tip(&self, branch: &str) -> Result<(String, Commit)> {
        let tip = self.repo.user_repository()?.tip_of(branch);
        let tip = tip.ok_or_else(|| CommitRefusal::BranchMoved(branch.to_owned()))?;
        let files = self.repo.files_of(&self.change.run, Some(&tip))?;
        Ok((tip, files))
    }

    /// Prepares a worktree that holds `files`, those of the user's commit `id`.
    pub fn on_commit<'a>(
        &self,
        worktree: &'a Worktree,
        branch: &str,
        (id, files): (&str, &Commit),
        access: HookAccess,
    ) -> Result<HookRepository<'a>> {
        let state = BranchState { branch, head: Some(id), staged: id, files };
        self.create(worktree, &ScratchStore::new(&self.repo)?, &state, access)
    }

    fn create<'a>(
        &self,
        worktree: &'a Worktree,
        store: &ScratchStore,
        state: &BranchState<'_>,
        access: HookAccess,
    ) -> Result<HookRepository<'a>> {
        let root = worktree.root();
        let common_dir = &store.user.common_dir;
        let dot_git = root.join(".git");
        disk::remove(&dot_git)?;
        fs::create_dir_all(dot_git.join("refs/heads")).at(&dot_git)?;
        let (hooks_folder, added) = self.install(root, state.files)?;
        let mut repository = HookRepository { root, hooks_folder, added, readable: Vec::new() };
        if matches!(self.location, HookLocation::Elsewhere) {
            repository.readable.push(self.folder.clone());
        }
        let mut alternates = common_dir.join("objects").as_os_str().as_bytes().to_vec();
        // Only a commit that is still being made has objects outside the user's repository.
        if state.head != Some(state.staged) {
            alternates.extend([b"\n", store.objects.as_os_str().as_bytes()].concat());
            repository.readable.push(store.objects.clone());
        }
        repository.write(".git/objects/info/alternates", alternates)?;

        let branch = branch_ref(state.branch);
        repository.write(".git/HEAD", format!("ref: {branch}\n"))?;
        repository.write(".git/packed-refs", self.repo.project.packed_refs()?)?;
        if let Some(head) = state.head {
            repository.write(&format!(".git/{branch}"), format!("{head}\n"))?;
        }
        if let Ok(shallow) = fs::read(common_dir.join("shallow")) {
            repository.write(".git/shallow", shallow)?;
        }
        let config = config(store, state.files, &repository.hooks_folder, access)?;
        repository.write(".git/config", config)?;
        for name in FILTER_FOLDERS.iter().filter(|_| access.has_user_settings) {
            repository.link(&common_dir.join(name), &Path::new(".git").join(name))?;
        }
        if access.borrows_dependencies {
            let folders = self.repo.project_prefix().ancestors();
            for path in folders.flat_map(|at| DEPENDENCY_FOLDERS.iter().map(|name| at.join(name))) {
                repository.link(&self.repo.top().join(&path), &path)?;
            }
        }
        worktree.write_excludes(&repository.added)?;

        let index = Index::new(&store.git, root.join(INDEX_FILE), root);
        index.read_tree(state.staged)?;
        index.git.command(["update-index", "-q", "--refresh"]).yes_or_no()?;
        Ok(repository)
    }
}

impl HookRepository<'_> {
    /// The file to run for a hook, if there is one.
    pub fn program(&self, hook: Hook) -> Option<PathBuf> {
        Some(self.hooks_folder.join(hook.name())).filter(|file| is_executable(file))
    }

    /// Returns the staged commit with the message and the files as the hooks left them. Hooks can't
    /// change the files of a merge commit.
    pub fn read_back(
        &self,
        writer: &CommitWriter<'_>,
        staged: StagedCommit,
    ) -> Result<StagedCommit> {
        let message_file = self.regular_file(MESSAGE_FILE)?;
        let message = fs::read(&message_file).at(&message_file)?;
        let message = writer.clean_message(&text::decode(&message))?;
        if staged.is_merge() {
            return Ok(StagedCommit { message, ..staged });
        }
        let repo = writer.repo;
        let (scratch, ours) = repo.scratch_index(&repo.git)?;
        let objects = quote(self.root.join(".git/objects").as_os_str().as_bytes());
        let git = (writer.store.git.clone())
            .with_env("GIT_ALTERNATE_OBJECT_DIRECTORIES", std::ffi::OsStr::from_bytes(&objects));
        let theirs = Index::new(&git, scratch.path().join("theirs"), &ours.folder);
        copy_file(&self.regular_file(INDEX_FILE)?, &theirs.file).at(&theirs.file)?;
        let tree = theirs.write_tree_of_partial_clone()?;
        let mut diffs = PathDiff::between(&git, &staged.tree, &tree)?;
        diffs.retain(|diff| {
            ![diff.before, diff.after].contains(&Some(FileMode::Submodule))
                && (diff.before.is_some() || repo.may_commit(&diff.path))
        });
        if diffs.is_empty() {
            return Ok(StagedCommit { message, ..staged });
        }
        // The files are checked out and converted again, because in the sandbox the hooks had none
        // of the user's filters.
        let written = diffs.iter().filter(|diff| diff.after.is_some());
        let written: Vec<_> = written.map(|diff| &diff.path).collect();
        theirs.read_tree(&tree)?;
        theirs.export(&written)?;
        ours.add(&written)?;
        let paths = diffs.iter().map(|diff| diff.path.clone()).collect();
        writer.stage_tree(&repo.take_paths(&staged.files.0, &ours.write_tree()?, &paths)?, &message)
    }

    /// Returns the full path of a file, unless a hook has removed it or put a link in its place.
    fn regular_file(&self, path: &str) -> Result<PathBuf> {
        match disk::metadata_no_follow(self.root, Path::new(path)) {
            Some(found) if found.is_file() => Ok(self.root.join(path)),
            _ => Err(Error::Refused(format!("a hook removed or replaced {path}. Fix that hook"))),
        }
    }

    fn write(&self, path: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        let file = self.root.join(path);
        disk::make_parent(&file)?;
        fs::write(&file, contents).at(&file)
    }

    /// Links `path` to one of the user's folders, if that exists and nothing is at `path`.
    fn link(&mut self, folder: &Path, path: &Path) -> Result<()> {
        let link = self.root.join(path);
        let is_free =
            link.symlink_metadata().is_err() && disk::non_folder_above(self.root, path).is_none();
        if folder.is_dir() && is_free {
            symlink(folder, &link).at(&link)?;
            self.added.push(path.to_owned());
        }
        Ok(())
    }
}

impl Drop for HookRepository<'_> {
    fn drop(&mut self) {
        // The worktree's next lease replaces or removes whatever is left.
        for path in self.added.iter().map(PathBuf::as_path).chain([Path::new(".git")]) {
            let _ = disk::remove_with_empty_parents(self.root, path);
        }
    }
}

/// Returns the config file of the hooks' repository.
fn config(
    store: &ScratchStore,
    files: &Commit,
    hooks: &Path,
    access: HookAccess,
) -> Result<Vec<u8>> {
    let mut config = format!("{}\n", repository_format(files)).into_bytes();
    let mut set = |key: &str, value: &[u8]| {
        let (section, name) = key.split_once('.').unwrap_or_default();
        config
            .extend([format!("[{section}]\n{name} = ").as_bytes(), &quote(value), b"\n"].concat());
    };
    if access.has_user_settings {
        set("include.path", store.user.common_dir.join("config").as_os_str().as_bytes());
    }
    // These are copied, because the user's `includeIf` sections don't match this repository's path.
    let harmless = store.user.git.command(["config", "-z", "--get-regexp", HARMLESS_SETTINGS]);
    let (_, harmless) = harmless.yes_or_no()?;
    for setting in text::decode(&harmless).split_terminator('\0') {
        let (key, value) = setting.split_once('\n').unwrap_or((setting, "true"));
        set(key, value.as_bytes());
    }
    set("core.hooksPath", hooks.as_os_str().as_bytes());
    for key in [
        "core.bare",
        "core.sparseCheckout",
        "core.splitIndex",
        "core.fsmonitor",
        "maintenance.auto",
    ] {
        set(key, b"false");
    }
    set("gc.auto", b"0");
    Ok(config)
}

/// Quotes a value for a git config file, or for a list of object folders.
fn quote(value: &[u8]) -> Vec<u8> {
    let mut quoted = vec![b'"'];
    for &byte in value {
        match byte {
            b'"' | b'\\' => quoted.extend([b'\\', byte]),
            b'\n' => quoted.extend(br"\n"),
            _ => quoted.push(byte),
        }
    }
    quoted.push(b'"');
    quoted
}
