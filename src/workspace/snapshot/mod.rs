//! Takes snapshots: commits of the user's files as they are now, or as they were at a ref.

pub(super) mod credentials;
mod ignored;
mod index_reuse;
pub(super) mod withheld;

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use ignore::WalkBuilder;

use super::disk::{self, FileLock};
use super::error::{Error, PathContext, Result, format_file_list};
use super::git::index::{Index, IndexScan};
use super::git::path_diff::{FileMode, PathDiff};
use super::git::{self, Git};
use super::project::FileListing;
use super::project::user_git::fetch_missing_blobs;
use super::repo::{Repo, SavedCommit};
use crate::turn::Commit;

/// The trailer that names the user's commit on which a snapshot was taken. Making that commit a
/// parent would tie the private repository to the user's objects.
const TAKEN_ON: &str = "Taken-on: ";
/// The trailer that names the files which a snapshot couldn't read.
const LEFT_OUT: &str = "Left-out: ";
/// The trailer that names the likely secrets which a snapshot for a host leaves out.
const WITHHELD: &str = "Withheld: ";

/// A folder's contents as a tree.
pub(super) struct FolderContents {
    pub folder: PathBuf,
    pub tree: String,
    /// The files and folders that are missing from `tree` because they couldn't be read.
    unreadable: BTreeSet<PathBuf>,
}

impl FolderContents {
    pub fn is_unreadable(&self, path: &Path) -> bool {
        path.ancestors().any(|part| self.unreadable.contains(part))
    }

    /// Fails if one of `paths` couldn't be read, because a merge would take it for deleted.
    pub fn require_readable(&self, paths: &BTreeSet<PathBuf>) -> Result<()> {
        let files = git::display_paths(paths.iter().filter(|path| self.is_unreadable(path)));
        if files.is_empty() {
            return Ok(());
        }
        Err(Error::Unreadable { place: self.folder.clone(), files })
    }
}

/// The snapshot that a commit descends from.
pub(super) struct SnapshotOrigin {
    pub snapshot: String,
    /// The user's commit that it was taken on.
    pub head: Option<String>,
}

impl Repo {
    /// Commits the project as it stands: unpushed commits, uncommitted edits and untracked files.
    ///
    /// A file that can't be read is left out, and [`Repo::snapshot_notices`] names it.
    pub fn snapshot(&self, ref_prefix: &str) -> Result<Commit> {
        self.snapshot_with(&BTreeSet::new(), ref_prefix)
    }

    /// Like [`Repo::snapshot`], for a run in place. That can overwrite ignored files, so they are
    /// recorded too.
    pub fn snapshot_in_place(&self, ref_prefix: &str) -> Result<Commit> {
        let include = |path: &Path| self.may_commit(path);
        let mut listing = self.project.files(&self.excludes_file(), &include)?;
        let candidates = listing.files.iter().cloned().collect();
        self.project.expand_nested_repositories(&mut listing, candidates, &include)?;
        self.snapshot_with(&self.ignored_files(&listing), ref_prefix)
    }

    fn snapshot_with(&self, ignored: &BTreeSet<PathBuf>, ref_prefix: &str) -> Result<Commit> {
        let _objects_lock = self.lock_objects()?;
        let _project_lock = self.lock_project()?;
        let head = self.project.head();
        let on_disk = self.read_project(ignored)?;
        let mut message = "Uncommitted work when the run began".to_owned();
        if !on_disk.unreadable.is_empty() {
            let files =
                format_file_list(&git::display_paths(&on_disk.unreadable)).replace('\n', " ");
            message.push_str(&format!("\n\n{LEFT_OUT}{files}"));
        }
        self.first_commit(&on_disk.tree, &message, head, ref_prefix)
    }

    /// What the operator should know about a run that starts from `snapshot`: the files that it
    /// left out, and any interrupted command whose half-made changes it may hold.
    pub fn snapshot_notices(&self, snapshot: &Commit) -> Result<Vec<String>> {
        let body = self.git.command(["log", "-1", "--format=%b", &snapshot.0, "--"]).text()?;
        let left_out = body
            .lines()
            .filter_map(|line| line.strip_prefix(LEFT_OUT))
            .map(|files| format!("the run's snapshot leaves out what couldn't be read: {files}"));
        let withheld = body.lines().filter_map(|line| line.strip_prefix(WITHHELD)).map(|files| {
            format!(
                "these files look like secrets, so the host doesn't get them: {files}. If the run \
                 needs one, name it in the host's `send` list"
            )
        });
        Ok(left_out
            .chain(withheld)
            .chain(self.interrupted_transactions()?.iter().map(ToString::to_string))
            .collect())
    }

    /// Commits the files of a branch, tag or commit in the user's repository, as their git would
    /// check them out.
    pub fn snapshot_ref(&self, user_ref: &str, ref_prefix: &str) -> Result<Commit> {
        let head = self.resolve_user_ref(user_ref)?;
        let _objects_lock = self.lock_objects()?;
        let tree = match self.derive_tree(&head) {
            Ok(Some(tree)) => tree,
            Ok(None) | Err(_) => {
                let (_scratch, index) = self.scratch_index(&self.git)?;
                self.export(Path::new(""), &head, &index.folder)?;
                self.read_export(index)?
            }
        };
        self.first_commit(&tree, &format!("Start from {user_ref}"), Some(head), ref_prefix)
    }

    fn read_export(&self, index: Index) -> Result<String> {
        let mut files = all_files(&index.folder)?;
        files.retain(|path| !self.project.is_runtime_file(path));
        Ok(read_all(index, files)?.tree)
    }

    /// Builds the tree that a checkout of the user's commit would give, from the project's latest
    /// index and only the files that differ from it. Returns `None` if that shortcut could be
    /// wrong, because a submodule or a `.gitattributes` is among those files.
    fn derive_tree(&self, commit: &str) -> Result<Option<String>> {
        let latest = self.project_index();
        let project_lock = self.lock_project()?;
        let Some(with_user_objects) = self.git_with_user_objects().filter(|_| latest.file.exists())
        else {
            return Ok(None);
        };
        let tree = latest.write_tree()?;
        drop(project_lock);
        let mut diffs = PathDiff::between(&with_user_objects, &tree, commit)?;
        diffs.retain(|diff| !self.project.is_runtime_file(&diff.path));
        let is_special = |diff: &PathDiff| {
            diff.after == Some(FileMode::Submodule) || diff.path.ends_with(".gitattributes")
        };
        if diffs.iter().any(is_special) {
            return Ok(None);
        }
        let (_scratch, index) = self.scratch_index(&self.git)?;
        let written = diffs.iter().filter(|diff| diff.after.is_some());
        let written: Vec<_> = written.map(|diff| diff.path.clone()).collect();
        self.export_files(self.top(), commit, &index.folder, Some(written))?;
        let exported = self.entries(&self.read_export(index)?)?;
        let edits =
            diffs.into_iter().map(|diff| (diff.path.clone(), exported.get(&diff.path).cloned()));
        self.edit_tree(&tree, &edits.collect()).map(Some)
    }

    pub(super) fn resolve_user_ref(&self, user_ref: &str) -> Result<String> {
        let top = self.top().display();
        let git = self.project.git().ok_or_else(|| {
            Error::Refused(format!(
                "{top} is not a git repository, so it has no `{user_ref}`. Leave out --base"
            ))
        })?;
        let verify = |name: &str| {
            git.command(["rev-parse", "--quiet", "--verify", "--end-of-options", name]).text()
        };
        let head = verify(user_ref).and_then(|object| verify(&format!("{object}^{{commit}}"))).ok();
        head.filter(|head| !head.starts_with('^')).ok_or_else(|| {
            Error::Refused(format!(
                "`{user_ref}` is no commit in {top}. `git branch --all` lists the branches"
            ))
        })
    }

    /// Commits what has changed in the project's own folder since `parent`. Also returns the commit
    /// that the changes count from, which adds to `parent` any ignored file that was overwritten.
    ///
    /// A file that can't be read counts as unchanged.
    pub fn record_in_place(
        &self,
        parent: &Commit,
        message: &str,
        ref_prefix: &str,
    ) -> Result<(Commit, SavedCommit)> {
        let _objects_lock = self.lock_objects()?;
        let _project_lock = self.lock_project()?;
        let (parent, known) = self.start_of_changes(ref_prefix, parent)?;
        let tree = self.tree_in_place(&parent, known)?;
        let saved = self.commit_if_changed(&tree, &parent, message, ref_prefix)?;
        Ok((parent, saved))
    }

    /// Like [`Repo::work_in_progress`], for a step that began at `parent` in the project itself.
    pub fn work_in_progress_in_place(&self, parent: &Commit) -> Result<Commit> {
        let _objects_lock = self.lock_objects()?;
        let _project_lock = self.lock_project()?;
        self.commit_work_in_progress(&self.tree_in_place(parent, BTreeSet::new())?, parent)
    }

    /// Reads the project into a tree. The files of `parent` and those in `known` are included even
    /// if they are ignored, and a file that can't be read stays as it is in `parent`.
    fn tree_in_place(&self, parent: &Commit, mut known: BTreeSet<PathBuf>) -> Result<String> {
        known.extend(self.paths_in(parent)?);
        let on_disk = self.read_project(&known)?;
        if on_disk.unreadable.is_empty() {
            return Ok(on_disk.tree);
        }
        let entries = self.entries(&parent.0)?.into_iter();
        let unread = entries.filter(|(path, _)| on_disk.is_unreadable(path));
        self.edit_tree(&on_disk.tree, &unread.map(|(path, entry)| (path, Some(entry))).collect())
    }

    /// Commits every file in a plain folder, such as a blackboard. A missing folder counts as
    /// empty.
    pub fn snapshot_folder(
        &self,
        dir: &Path,
        parent: Option<&Commit>,
        ref_prefix: &str,
    ) -> Result<SavedCommit> {
        const MESSAGE: &str = "Record a folder";
        let _objects_lock = self.lock_objects()?;
        let tree =
            if dir.exists() { self.read_folder(dir)?.tree } else { self.git.empty_tree()? };
        match parent {
            Some(parent) => self.commit_if_changed(&tree, parent, MESSAGE, ref_prefix),
            None => Ok(SavedCommit {
                files: self.changed_files(&self.git.empty_tree()?, &tree)?,
                commit: self.commit(&tree, &[], MESSAGE, ref_prefix)?,
            }),
        }
    }

    /// A commit on top of `before` that has only these of the files that `after` changed.
    pub fn commit_only_files(
        &self,
        before: &Commit,
        after: &Commit,
        files: &[impl AsRef<OsStr>],
        ref_prefix: &str,
    ) -> Result<Commit> {
        let _objects_lock = self.lock_objects()?;
        let (_scratch, index) = self.scratch_index(&self.git)?;
        index.read_tree(&before.0)?;
        for files in files.chunks(git::PATHS_PER_COMMAND) {
            index
                .git
                .command(["reset", "--quiet", &after.0, "--"])
                .args(files.iter().map(git::literal))
                .run()?;
        }
        Ok(self
            .commit_if_changed(&index.write_tree()?, before, "Record part of a folder", ref_prefix)?
            .commit)
    }

    /// Takes the lock that allows one reader or writer of the project's folder at a time.
    pub(super) fn lock_project(&self) -> Result<FileLock> {
        FileLock::exclusive(&self.dir.join("project.lock"))
    }

    /// Reads the project. The `known` paths count as tracked, even if they are ignored.
    ///
    /// The caller must hold the project's lock.
    pub(super) fn read_project(&self, known: &BTreeSet<PathBuf>) -> Result<FolderContents> {
        self.refresh_excludes()?;
        let index = self.project_index();
        let include = |path: &Path| self.may_commit(path);
        self.reuse_user_index(&index);
        let (scan, listing) = disk::in_parallel(
            || index.scan(),
            || self.project.files(&self.excludes_file(), &include),
        );
        let mut listing = listing?;
        let candidates = match &scan {
            Ok(scan) => scan.unseen(&listing.files),
            Err(_) => listing.files.iter().cloned().collect(),
        };
        self.project.expand_nested_repositories(&mut listing, candidates, &include)?;
        if !known.is_subset(&listing.files) {
            listing.files.extend(known.iter().cloned());
            drop_other_spellings(self.top(), &mut listing.files);
        }
        read(index, listing, scan)
    }

    /// Returns the index that was left when the project was last read.
    fn project_index(&self) -> Index {
        Index::new(&self.git, self.dir.join("index"), self.top())
    }

    pub(super) fn read_folder(&self, dir: &Path) -> Result<FolderContents> {
        let scratch = self.scratch()?;
        let dir = dir.canonicalize().at(dir)?;
        read_all(Index::new(&self.git, scratch.path().join("index"), &dir), all_files(&dir)?)
    }

    pub(super) fn origin(&self, commit: &Commit) -> Result<SnapshotOrigin> {
        let first = self
            .git
            .command([
                "log",
                "--first-parent",
                "--max-parents=0",
                "--format=%H%n%b",
                &commit.0,
                "--",
            ])
            .text()?;
        Ok(SnapshotOrigin {
            snapshot: first.lines().next().unwrap_or_default().to_owned(),
            head: first.lines().find_map(|line| line.strip_prefix(TAKEN_ON)).map(str::to_owned),
        })
    }

    pub(super) fn first_commit(
        &self,
        tree: &str,
        message: &str,
        head: Option<String>,
        ref_prefix: &str,
    ) -> Result<Commit> {
        let mut trailers = head.map(|head| format!("{TAKEN_ON}{head}\n")).unwrap_or_default();
        let (tree, withheld) = self.withhold_secrets(tree, None)?;
        if !withheld.is_empty() {
            let files = format_file_list(&git::display_paths(&withheld)).replace('\n', " ");
            trailers += &format!("{WITHHELD}{files}");
        }
        self.commit(&tree, &[], &format!("{message}\n\n{trailers}"), ref_prefix)
    }

    /// Checks out a commit of the repository at `at`, and of the submodules that the user has,
    /// under `root`.
    pub(super) fn export(&self, at: &Path, commit: &str, root: &Path) -> Result<()> {
        let source = self.top().join(at);
        let target = root.join(at);
        let git = self.export_files(&source, commit, &target, None)?;
        for (path, commit) in submodules(&git, commit)? {
            if source.join(&path).join(".git").exists() {
                self.export(&at.join(path), &commit, root)?;
            }
        }
        Ok(())
    }

    /// Checks out `only` these files of a commit of the repository at `source`, or else all of
    /// them.
    fn export_files(
        &self,
        source: &Path,
        commit: &str,
        target: &Path,
        only: Option<Vec<PathBuf>>,
    ) -> Result<Git> {
        fs::create_dir_all(target).at(target)?;
        let scratch = self.scratch()?;
        let git = Git::for_user(source).with_env("GIT_DIR", source.join(".git"));
        let index = Index::new(&git, scratch.path().join("index"), target);
        index.read_tree(commit).map_err(|error| {
            Error::Refused(format!(
                "{error}. Fetch {commit} into {}, or leave out --base",
                source.display()
            ))
        })?;
        fetch_missing_blobs(&git, commit, |_| true)?;
        match only {
            Some(paths) => index.export(paths)?,
            None => index.export(index.paths()?)?,
        }
        Ok(git)
    }
}

fn read(
    index: Index,
    FileListing { files, mut unreadable }: FileListing,
    scan: Result<IndexScan>,
) -> Result<FolderContents> {
    let (tree, left_out) = index.mirror(&files, scan)?;
    unreadable.extend(left_out);
    Ok(FolderContents { folder: index.folder, tree, unreadable })
}

/// Reads `files`, and fails unless every one of them can be read.
fn read_all(index: Index, files: BTreeSet<PathBuf>) -> Result<FolderContents> {
    let scan = index.scan();
    let on_disk = read(index, FileListing { files, ..FileListing::default() }, scan)?;
    on_disk.require_readable(&on_disk.unreadable)?;
    Ok(on_disk)
}

/// Of paths that differ only in case, keeps those that are on disk under exactly that name.
///
/// Where names ignore case, one file would otherwise be read as two, and removing either would
/// remove both.
fn drop_other_spellings(root: &Path, files: &mut BTreeSet<PathBuf>) {
    let folded = |path: &Path| path.to_string_lossy().to_lowercase();
    let mut spellings = HashMap::<_, usize>::new();
    for path in files.iter() {
        *spellings.entry(folded(path)).or_default() += 1;
    }
    files
        .retain(|path| spellings.get(&folded(path)) == Some(&1) || disk::is_spelled_as(root, path));
}

fn all_files(folder: &Path) -> Result<BTreeSet<PathBuf>> {
    disk::files(WalkBuilder::new(folder).standard_filters(false), folder).collect()
}

/// The path and commit of each submodule in one of the user's trees.
pub(super) fn submodules(git: &Git, tree: &str) -> Result<Vec<(PathBuf, String)>> {
    let listing = git.command(["ls-tree", "-r", "-d", "-z", "--full-tree", tree]).bytes()?;
    let parse = |entry: &[u8]| {
        let mut parts = entry.strip_prefix(b"160000 commit ")?.splitn(2, |&byte| byte == b'\t');
        let commit = crate::text::decode(parts.next()?).into_owned();
        Some((git::path(parts.next()?), commit))
    };
    Ok(git::fields(&listing).filter_map(parse).collect())
}
