//! The private git repository, which holds the commits of a project's runs apart from the user's
//! repository.

pub(super) mod diff;
pub(super) mod gc;
mod history_copy;
pub(super) mod lines;
pub(super) mod revert;
mod review;
pub(super) mod transfer;
pub(super) mod tree;
pub(super) mod tree_builder;

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::fs::DirBuilderExt as _;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::TempDir;

use super::disk::{self, FileLock};
use super::error::{PathContext, Result};
use super::git::index::Index;
use super::git::path_diff::PathDiff;
use super::git::{self, Git};
use super::project::Project;
use super::snapshot::withheld::SendPolicy;
use super::worktree::copy::Globs;
use crate::turn::{Commit, TEMP_FILE_AFFIXES};

/// Overrides every `.gitattributes`, so that a blob is a file's exact bytes.
pub(super) const RAW_BYTES_ATTRIBUTES: &str =
    "* -text -eol -filter -ident -working-tree-encoding\n";

/// A project's private repository. Clones are cheap, and share it.
#[derive(Clone, Debug)]
pub struct Repo {
    /// The folder with the repository, its records and its worktrees.
    pub(super) dir: Arc<Path>,
    pub(super) git: Arc<Git>,
    pub(super) project: Arc<Project>,
    /// The globs of `workspace.copy`.
    pub(super) copies: Arc<Globs>,
    /// The untracked files that one check may leave for the next.
    pub(super) caches: Arc<Globs>,
    /// Set if snapshots are taken for a host, and must leave out likely secrets.
    pub(super) send_policy: Option<Arc<SendPolicy>>,
    /// The lines of `workspace.ignore`.
    pub(super) ignored: Arc<str>,
    /// The path of the private repositories within the project, if the state folder is inside it.
    pub(super) own_path: Option<Arc<Path>>,
}

/// A commit, and the files in which it differs from where the work began.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SavedCommit {
    pub commit: Commit,
    pub files: Vec<String>,
}

impl Repo {
    /// Opens the private repository called `name` under `state`, and creates it on first use.
    pub fn open(project: &Path, state: &Path, name: &str, copy: &[String]) -> Result<Self> {
        let mut project = Project::find(project)?;
        let all = state.join("workspaces");
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&all).at(&all)?;
        let all = all.canonicalize().at(&all)?;
        let dir = repository_dir(&mut project, &all, name);
        let repo = Self {
            git: Git::private(&dir.join("git")).into(),
            copies: Globs::new(&project, "workspace.copy", copy)?.into(),
            caches: Globs::new(&project, "workspace.cache", &[])?.into(),
            send_policy: None,
            ignored: "".into(),
            own_path: all.strip_prefix(&project.top).ok().map(Arc::from),
            dir: dir.into(),
            project: project.into(),
        };
        for folder in ["slots", "tmp"].map(|name| repo.dir.join(name)) {
            fs::create_dir_all(&folder).at(&folder)?;
        }
        repo.create()?;
        if !repo.excludes_file().exists() {
            repo.refresh_excludes()?;
        }
        Ok(repo)
    }

    /// Lets checks keep the untracked files that these globs name.
    pub fn with_caches(self, globs: &[String]) -> Result<Self> {
        Ok(Self { caches: Globs::new(&self.project, "workspace.cache", globs)?.into(), ..self })
    }

    /// Adds the rules of `workspace.ignore` to those that the user's git ignores.
    pub fn with_ignore_rules(self, rules: &[String]) -> Result<Self> {
        let repo = Self { ignored: (rules.join("\n") + "\n").into(), ..self };
        repo.refresh_excludes()?;
        Ok(repo)
    }

    /// The folder that commits cover, and that every reported path is relative to.
    pub fn top(&self) -> &Path {
        &self.project.top
    }

    /// The path from [`Repo::top`] to the project's folder. It is empty if they are the same.
    pub fn project_prefix(&self) -> &Path {
        &self.project.prefix
    }

    /// The user's git directory. In a linked worktree or a submodule, it lies outside the checkout.
    pub fn user_git_dir(&self) -> Option<&Path> {
        self.project.common_dir.as_deref()
    }

    /// Creates a ref that keeps `commit` from being pruned until the run that `ref_prefix` names is
    /// forgotten.
    pub fn pin(&self, commit: &Commit, ref_prefix: &str) -> Result<()> {
        self.git
            .command(["update-ref", &format!("{}/{commit}", refs_of(ref_prefix)), &commit.0])
            .run()
    }

    /// Whether the run has any commits here.
    pub fn has_commits(&self, run: &str) -> Result<bool> {
        Ok(!self.git.command(["for-each-ref", "--count=1", &refs_of(run)]).text()?.is_empty())
    }

    /// Removes the locks that a power cut left on a run's refs. The caller must own the run.
    pub fn remove_stale_ref_locks(&self, run: &str) -> Result<()> {
        let refs = ignore::WalkBuilder::new(self.dir.join("git").join(refs_of(run)))
            .standard_filters(false)
            .build();
        let is_lock = |file: &ignore::DirEntry| {
            file.path().extension().is_some_and(|extension| extension == "lock")
        };
        refs.flatten().filter(is_lock).try_for_each(|lock| disk::remove(lock.path()))
    }

    fn create(&self) -> Result<()> {
        let _objects_lock = self.lock_objects()?;
        let _creating = FileLock::exclusive(&self.dir.join("create.lock"))?;
        let target = self.dir.join("git");
        if target.exists() {
            return Ok(());
        }
        // With the user's hash function, a worktree can show the user's history.
        let format = match self.project.git() {
            Some(git) => git.command(["rev-parse", "--show-object-format"]).text()?,
            None => "sha1".to_owned(),
        };
        let draft = self.scratch()?;
        Git::private(draft.path())
            .command(["init", "--bare", "--template=", "--object-format", &format])
            .run()?;
        let attributes = format!("{RAW_BYTES_ATTRIBUTES}* !diff !merge !conflict-marker-size\n");
        disk::write_atomically(&draft.path().join("info/attributes"), attributes.as_bytes())?;
        fs::rename(draft.keep(), &target).at(&target)
    }

    pub(super) fn excludes_file(&self) -> PathBuf {
        self.dir.join("git/info/exclude")
    }

    pub(super) fn refresh_excludes(&self) -> Result<()> {
        let rules = [&self.project.excludes(), self.ignored.as_bytes()].concat();
        if fs::read(self.excludes_file()).is_ok_and(|known| known == rules) {
            return Ok(());
        }
        disk::write_atomically(&self.excludes_file(), &rules)
    }

    /// Whether an untracked file may enter a commit.
    pub(super) fn may_commit(&self, path: &Path) -> bool {
        self.is_project_file(path) && !self.copies.matches(path)
    }

    /// Whether a file belongs to the project, and is not one that harness-tui keeps there.
    pub(super) fn is_project_file(&self, path: &Path) -> bool {
        let is_harness_file = self.own_path.as_ref().is_some_and(|own| path.starts_with(own));
        // A crash can leave one of our temporary files behind.
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_temp_file =
            name.starts_with(TEMP_FILE_AFFIXES.0) && name.ends_with(TEMP_FILE_AFFIXES.1);
        !is_harness_file && !is_temp_file && !self.project.is_runtime_file(path)
    }

    /// Takes the shared lock that keeps `gc` from pruning objects that have no ref yet. It must be
    /// taken before any other lock.
    pub(super) fn lock_objects(&self) -> Result<FileLock> {
        FileLock::shared(&self.dir.join("objects.lock"))
    }

    pub(super) fn scratch(&self) -> Result<TempDir> {
        let folder = self.dir.join("tmp");
        TempDir::new_in(&folder).at(&folder)
    }

    /// An empty index over an empty folder, which last as long as the `TempDir`.
    pub(super) fn scratch_index(&self, git: &Git) -> Result<(TempDir, Index)> {
        let scratch = self.scratch()?;
        let folder = scratch.path().join("files");
        fs::create_dir(&folder).at(&folder)?;
        let index = Index::new(git, scratch.path().join("index"), &folder);
        Ok((scratch, index))
    }

    /// Makes a commit that is synced to disk and pinned under `ref_prefix`.
    pub(super) fn commit(
        &self,
        tree: &str,
        parents: &[&str],
        message: &str,
        ref_prefix: &str,
    ) -> Result<Commit> {
        let commit = Commit(self.git.commit(tree, parents, message)?);
        self.pin(&commit, ref_prefix)?;
        Ok(commit)
    }

    /// Commits `tree` on top of `parent`, unless that would change nothing.
    pub(super) fn commit_if_changed(
        &self,
        tree: &str,
        parent: &Commit,
        message: &str,
        ref_prefix: &str,
    ) -> Result<SavedCommit> {
        let files = self.changed_files(&parent.0, tree)?;
        if files.is_empty() {
            self.pin(parent, ref_prefix)?;
            return Ok(SavedCommit { commit: parent.clone(), files });
        }
        Ok(SavedCommit { commit: self.commit(tree, &[&parent.0], message, ref_prefix)?, files })
    }

    /// The bytes of one file of a commit.
    pub fn contents(&self, commit: &Commit, path: &OsStr) -> Result<Vec<u8>> {
        let name = OsString::from_iter([format!("{commit}:").as_ref(), path]);
        self.git.command(["cat-file", "blob"]).args([name]).bytes()
    }

    /// The paths of all files and symlinks in a commit.
    pub fn paths_in(&self, commit: &Commit) -> Result<Vec<PathBuf>> {
        self.git.command(["ls-tree", "-r", "-z", "--name-only", &commit.0]).paths()
    }

    /// The paths on which two commits or trees differ.
    pub fn changed_files(&self, from: &str, to: &str) -> Result<Vec<String>> {
        Ok(git::display_paths(
            PathDiff::between(&self.git, from, to)?.iter().map(|diff| &diff.path),
        ))
    }

    /// Reads a record that [`Repo::save_record`] has stored, or else returns the default value.
    pub fn load_record<T: DeserializeOwned + Default>(&self, run: &str, name: &str) -> Result<T> {
        disk::load(&self.record_path(run, name))
    }

    /// Stores a record about a run atomically. It is removed when the run is forgotten.
    pub fn save_record(&self, run: &str, name: &str, record: &impl Serialize) -> Result<()> {
        disk::save(&self.record_path(run, name), record)
    }

    /// Returns the path of a record about a run or one of its steps.
    pub(super) fn record_path(&self, owner: &str, name: &str) -> PathBuf {
        self.dir.join("runs").join(escape(owner)).join(name)
    }
}

/// Returns the folder of a project's private repository. Its name includes the project's depth
/// below `top`, so that all trees in one repository have the same root.
fn repository_dir(project: &mut Project, all: &Path, name: &str) -> PathBuf {
    let folder = project.folder();
    let dir = |depth: usize| all.join(format!("{name}-{depth}"));
    // The runs of a subfolder stay usable when the repository around it is deleted.
    if project.common_dir.is_none()
        && let Some((_, top)) =
            folder.ancestors().enumerate().find(|&(depth, _)| dir(depth).exists())
        && let Ok(prefix) = folder.strip_prefix(top)
    {
        project.top = top.to_owned();
        project.prefix = prefix.to_owned();
    }
    dir(project.prefix.iter().count())
}

/// Returns the full name under which the refs of `ref_prefix` are kept.
pub(super) fn refs_of(ref_prefix: &str) -> String {
    format!("refs/runs/{}", escape(ref_prefix))
}

/// Escapes a name, so that it is valid in a ref and in a path.
fn escape(name: &str) -> String {
    let part = |part: &str| match part {
        "" => "%".to_owned(),
        _ => part
            .bytes()
            .map(|byte| match byte {
                b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'-' | b'_' => {
                    char::from(byte).to_string()
                }
                _ => format!("%{byte:02x}"),
            })
            .collect(),
    };
    name.split('/').map(part).collect::<Vec<_>>().join("/")
}
