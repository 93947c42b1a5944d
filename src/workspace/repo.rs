//! The private git repository, which holds the commits of a project's runs apart from the user's.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::fs::DirBuilderExt as _;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::TempDir;

use super::copy::Globs;
use super::delta::Delta;
use super::disk::{self, Lock};
use super::error::{At, Result};
use super::git::{self, Git};
use super::index::Index;
use super::project::Project;
use crate::turn::{Commit, DRAFT};

/// Overrides every `.gitattributes`, so that a blob is a file's exact bytes.
pub(super) const RAW_BYTES: &str = "* -text -eol -filter -ident -working-tree-encoding\n";

/// A project's private repository. Clones are cheap, and share it.
#[derive(Clone, Debug)]
pub struct Repo {
    /// The folder with the repository, its records and its worktrees.
    pub(super) home: Arc<Path>,
    pub(super) git: Arc<Git>,
    pub(super) project: Arc<Project>,
    /// The globs of `workspace.copy`.
    pub(super) copies: Arc<Globs>,
    /// The untracked files that one check may leave for the next.
    pub(super) caches: Arc<Globs>,
    /// The lines of `workspace.ignore`.
    ignored: Arc<str>,
    /// The path of the private repositories within the project, if the state folder is inside it.
    own_path: Option<Arc<Path>>,
}

/// A commit, and the files in which it differs from where the work began.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Saved {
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
        let home = home_of(&mut project, &all, name);
        let repo = Self {
            git: Git::private(&home.join("git")).into(),
            copies: Globs::new(&project, "copy", copy)?.into(),
            caches: Globs::new(&project, "cache", &[])?.into(),
            ignored: "".into(),
            own_path: all.strip_prefix(&project.top).ok().map(Arc::from),
            home: home.into(),
            project: project.into(),
        };
        for folder in ["slots", "tmp"].map(|name| repo.home.join(name)) {
            fs::create_dir_all(&folder).at(&folder)?;
        }
        repo.create()?;
        if !repo.excludes().exists() {
            repo.refresh_excludes()?;
        }
        Ok(repo)
    }

    /// Lets checks keep the untracked files that these globs name.
    pub fn with_caches(self, globs: &[String]) -> Result<Self> {
        Ok(Self { caches: Globs::new(&self.project, "cache", globs)?.into(), ..self })
    }

    /// Adds the rules of `workspace.ignore` to those that the user's git ignores.
    pub fn ignoring(self, rules: &[String]) -> Result<Self> {
        let repo = Self { ignored: (rules.join("\n") + "\n").into(), ..self };
        repo.refresh_excludes()?;
        Ok(repo)
    }

    /// The folder that commits cover, and that every reported path is relative to.
    pub fn top(&self) -> &Path {
        &self.project.top
    }

    /// The user's git directory. In a linked worktree or a submodule, it lies outside the checkout.
    pub fn users_git_dir(&self) -> Option<&Path> {
        self.project.common_dir.as_deref()
    }

    /// Creates a ref that keeps `commit` from being pruned until the run that `ref_prefix` names is
    /// forgotten.
    pub fn hold(&self, commit: &Commit, keep: &str) -> Result<()> {
        self.git.call(["update-ref", &format!("{}/{commit}", refs_of(keep)), &commit.0]).run()
    }

    /// Whether the run has any commits here.
    pub fn holds(&self, run: &str) -> Result<bool> {
        Ok(!self.git.call(["for-each-ref", "--count=1", &refs_of(run)]).line()?.is_empty())
    }

    /// Removes the locks that a power cut left on a run's refs. The caller must own the run.
    pub fn unlock(&self, run: &str) -> Result<()> {
        let refs = ignore::WalkBuilder::new(self.home.join("git").join(refs_of(run)))
            .standard_filters(false)
            .build();
        let is_lock = |file: &ignore::DirEntry| {
            file.path().extension().is_some_and(|extension| extension == "lock")
        };
        refs.flatten().filter(is_lock).try_for_each(|lock| disk::remove(lock.path()))
    }

    fn create(&self) -> Result<()> {
        let _writing = self.writing()?;
        let _creating = Lock::exclusive(&self.home.join("create.lock"))?;
        let target = self.home.join("git");
        if target.exists() {
            return Ok(());
        }
        // With the user's hash function, a worktree can show the user's history.
        let format = match self.project.git() {
            Some(git) => git.call(["rev-parse", "--show-object-format"]).line()?,
            None => "sha1".to_owned(),
        };
        let draft = self.scratch()?;
        Git::private(draft.path())
            .call(["init", "--bare", "--template=", "--object-format", &format])
            .run()?;
        let attributes = format!("{RAW_BYTES}* !diff !merge !conflict-marker-size\n");
        disk::replace(&draft.path().join("info/attributes"), attributes.as_bytes())?;
        fs::rename(draft.keep(), &target).at(&target)
    }

    pub(super) fn excludes(&self) -> PathBuf {
        self.home.join("git/info/exclude")
    }

    pub(super) fn refresh_excludes(&self) -> Result<()> {
        let rules = [&self.project.excludes(), self.ignored.as_bytes()].concat();
        if fs::read(self.excludes()).is_ok_and(|known| known == rules) {
            return Ok(());
        }
        disk::replace(&self.excludes(), &rules)
    }

    /// Whether an untracked file may enter a commit.
    pub(super) fn admits(&self, path: &Path) -> bool {
        self.is_project_file(path) && !self.copies.matches(path)
    }

    /// Whether a file is the project's, and not one that this program keeps there.
    pub(super) fn is_project_file(&self, path: &Path) -> bool {
        let is_ours = self.own_path.as_ref().is_some_and(|own| path.starts_with(own));
        // A crash can leave one of our temporary files behind.
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_draft = name.starts_with(DRAFT.0) && name.ends_with(DRAFT.1);
        !is_ours && !is_draft && !self.project.is_run_time(path)
    }

    /// Takes the shared lock that keeps `gc` from pruning objects that have no ref yet. It must be
    /// taken before any other lock.
    pub(super) fn writing(&self) -> Result<Lock> {
        Lock::shared(&self.home.join("objects.lock"))
    }

    pub(super) fn scratch(&self) -> Result<TempDir> {
        let folder = self.home.join("tmp");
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
        keep: &str,
    ) -> Result<Commit> {
        let commit = Commit(self.git.commit(tree, parents, message)?);
        self.hold(&commit, keep)?;
        Ok(commit)
    }

    /// Commits `tree` on top of `parent`, unless that would change nothing.
    pub(super) fn save(
        &self,
        tree: &str,
        parent: &Commit,
        message: &str,
        keep: &str,
    ) -> Result<Saved> {
        let files = self.changed_files(&parent.0, tree)?;
        if files.is_empty() {
            self.hold(parent, keep)?;
            return Ok(Saved { commit: parent.clone(), files });
        }
        Ok(Saved { commit: self.commit(tree, &[&parent.0], message, keep)?, files })
    }

    /// The bytes of one file of a commit.
    pub fn contents(&self, commit: &Commit, path: &OsStr) -> Result<Vec<u8>> {
        let name = OsString::from_iter([format!("{commit}:").as_ref(), path]);
        self.git.call(["cat-file", "blob"]).args([name]).bytes()
    }

    pub(super) fn paths_in(&self, commit: &Commit) -> Result<Vec<PathBuf>> {
        self.git.call(["ls-tree", "-r", "-z", "--name-only", &commit.0]).paths()
    }

    /// The paths on which two commits or trees differ.
    pub fn changed_files(&self, from: &str, to: &str) -> Result<Vec<String>> {
        Ok(git::names(Delta::between(&self.git, from, to)?.iter().map(|delta| &delta.path)))
    }

    /// Returns the path of a record about a run or one of its steps.
    pub(super) fn record(&self, owner: &str, name: &str) -> PathBuf {
        self.home.join("runs").join(escape(owner)).join(name)
    }
}

/// Returns the folder of a project's private repository. Its name includes the project's depth
/// below `top`, so that all trees in one repository have the same root.
fn home_of(project: &mut Project, all: &Path, name: &str) -> PathBuf {
    let folder = project.folder();
    let home = |depth: usize| all.join(format!("{name}-{depth}"));
    // The runs of a subfolder stay usable when the repository around it is deleted.
    if project.common_dir.is_none()
        && let Some((_, top)) =
            folder.ancestors().enumerate().find(|&(depth, _)| home(depth).exists())
        && let Ok(prefix) = folder.strip_prefix(top)
    {
        project.top = top.to_owned();
        project.prefix = prefix.to_owned();
    }
    home(project.prefix.iter().count())
}

/// Returns the full name under which the refs of `ref_prefix` are kept.
pub(super) fn refs_of(keep: &str) -> String {
    format!("refs/runs/{}", escape(keep))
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
