//! A git index over a folder, which turns files into trees and trees into files.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::{OsStrExt as _, OsStringExt as _};
use std::os::unix::fs::MetadataExt as _;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Git;
use super::path_diff::{FileMode, PathDiff};
use crate::workspace::error::{Error, Result};
use crate::workspace::{disk, git};

/// The permission bit by which git decides that a file is executable.
const OWNER_EXECUTE: u32 = 0o100;

/// The number of new files from which one pack is cheaper than a loose object for each.
const PACK_FROM: usize = 200;

/// A file that was modified this recently may still be changing.
const RECENT: Duration = Duration::from_secs(2);

/// An index file and the folder that it describes. The caller must make sure that nobody else uses
/// the file at the same time.
pub struct Index {
    pub git: Git,
    pub file: PathBuf,
    pub folder: PathBuf,
}

/// The result of comparing an index with its folder.
pub struct IndexScan {
    /// The paths that the index has.
    known: BTreeSet<PathBuf>,
    /// The entries whose files may have changed.
    changed: Vec<PathBuf>,
    /// The entries whose files no longer exist.
    deleted: Vec<PathBuf>,
}

impl IndexScan {
    /// Returns those of `paths` that the index lacks, and the entries whose files are gone. Any of
    /// them could be a nested repository.
    pub fn unseen(&self, paths: &BTreeSet<PathBuf>) -> Vec<PathBuf> {
        paths.difference(&self.known).chain(&self.deleted).cloned().collect()
    }
}

/// Whether work on an index is tried for the first time, or again after the index was emptied.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Attempt {
    First,
    Retry,
}

impl Index {
    pub fn new(git: &Git, file: PathBuf, folder: &Path) -> Self {
        let git = git.clone().working_in(folder).with_env("GIT_INDEX_FILE", &file);
        Self { git, file, folder: folder.to_owned() }
    }

    /// Runs `work`. If it fails, empties the index and runs it once more.
    ///
    /// An index is only a cache. A crash can leave it locked or torn, and a file can vanish while
    /// git reads it.
    pub fn retry_with_empty_index<T>(&self, work: impl Fn(Attempt) -> Result<T>) -> Result<T> {
        work(Attempt::First).or_else(|_| self.clear().and_then(|()| work(Attempt::Retry)))
    }

    fn clear(&self) -> Result<()> {
        disk::remove(&self.file.with_added_extension("lock"))?;
        disk::remove(&self.file)
    }

    pub fn read_tree(&self, tree: &str) -> Result<()> {
        self.git.command(["read-tree", tree]).run()
    }

    pub fn write_tree(&self) -> Result<String> {
        self.git.command(["write-tree"]).text()
    }

    /// Like [`Index::write_tree`], for the user's repository. In a partial clone, git would
    /// otherwise fetch every blob to see that it exists.
    pub fn write_tree_of_partial_clone(&self) -> Result<String> {
        self.git.command(["write-tree", "--missing-ok"]).text()
    }

    pub fn paths(&self) -> Result<BTreeSet<PathBuf>> {
        self.git.command(["ls-files", "-z"]).paths().map(BTreeSet::from_iter)
    }

    /// Writes these entries into the folder.
    pub fn export(&self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<()> {
        self.git.command(["checkout-index", "--force", "-z", "--stdin"]).input_paths(paths).run()
    }

    /// Makes the index hold those of `wanted` that are files or symlinks, as they are now, and
    /// nothing else.
    ///
    /// Returns their tree, and the files that are left out of it because they can't be read.
    ///
    /// Git gives up, or dies of SIGBUS, if a file shrinks while git reads it. It also reads
    /// recently modified files again whenever it writes the index. So after a failure this starts
    /// afresh, and keeps git away from the files that may be changing.
    pub fn mirror(
        &self,
        wanted: &BTreeSet<PathBuf>,
        scan: Result<IndexScan>,
    ) -> Result<(String, BTreeSet<PathBuf>)> {
        let update = |scan: Result<IndexScan>, attempt| {
            let unreadable = self.update_to(wanted, scan?, attempt)?;
            Ok((self.write_tree()?, unreadable))
        };
        let from_scratch = |_| self.clear().and_then(|()| update(self.scan(), Attempt::Retry));
        // A file can also begin to change during the retry, so there is a second retry.
        update(scan, Attempt::First).or_else(from_scratch).or_else(from_scratch)
    }

    pub fn scan(&self) -> Result<IndexScan> {
        let (known, stale) = disk::in_parallel(|| self.paths(), || self.changed_and_deleted());
        let (changed, deleted) = stale?;
        Ok(IndexScan { known: known?, changed, deleted })
    }

    /// Updates the index to hold `wanted`, and returns the files that couldn't be read. On a retry,
    /// git isn't given the files that may still be changing.
    fn update_to(
        &self,
        wanted: &BTreeSet<PathBuf>,
        IndexScan { known, mut changed, mut deleted }: IndexScan,
        attempt: Attempt,
    ) -> Result<BTreeSet<PathBuf>> {
        // Git keeps the old entry of a file in a folder that it may not enter, and only warns.
        let mut closed: Vec<_> = wanted.iter().filter_map(|path| path.parent()).collect();
        closed.dedup_by_key(|folder| folder.as_os_str());
        closed.retain(|folder| is_denied(self.folder.join(folder).join(".").metadata()));
        let closed: HashSet<_> = closed.into_iter().collect();
        let is_closed = |path: &&PathBuf| {
            !closed.is_empty() && path.parent().is_some_and(|folder| closed.contains(folder))
        };
        let mut unreadable: BTreeSet<_> = wanted.iter().filter(is_closed).cloned().collect();

        changed.retain(|path| wanted.contains(path));
        deleted.extend(known.difference(wanted).chain(&unreadable).cloned());
        let is_file = |path: &&PathBuf| {
            disk::metadata_no_follow(&self.folder, path)
                .is_some_and(|found| found.is_file() || found.is_symlink())
        };
        changed.extend(wanted.difference(&known).filter(is_file).cloned());
        self.remove(&deleted)?;
        let mut busy = Vec::new();
        let mut denied = Vec::new();
        let mut quiet = Vec::new();
        for path in changed {
            let found = disk::metadata_no_follow(&self.folder, &path).filter(fs::Metadata::is_file);
            match found {
                Some(_) if is_denied(fs::File::open(self.folder.join(&path))) => denied.push(path),
                Some(found) if attempt == Attempt::Retry && is_recent(&found) => busy.push(path),
                _ => quiet.push(path),
            }
        }
        self.remove(&denied)?;
        unreadable.extend(denied);
        if attempt == Attempt::Retry {
            self.add_by_halves(&quiet, &mut unreadable)?;
        } else {
            self.add(&quiet)?;
        }
        busy.iter().try_for_each(|path| self.add_from_memory(path, &mut unreadable))?;
        Ok(unreadable)
    }

    /// Adds these files, and splits the list to find any that makes git give up on all of them.
    fn add_by_halves(&self, paths: &[PathBuf], unreadable: &mut BTreeSet<PathBuf>) -> Result<()> {
        if self.add(paths).is_ok() {
            return Ok(());
        }
        // If git died of a signal, it has left its lock.
        disk::remove(&self.file.with_added_extension("lock"))?;
        if let [path] = paths {
            return self.add_from_memory(path, unreadable);
        }
        let (first, second) = paths.split_at(paths.len() / 2);
        self.add_by_halves(first, unreadable)?;
        self.add_by_halves(second, unreadable)
    }

    /// Reads a file and then stores it, so that it can't change under git, and so that a failure
    /// to read it is told apart from a failure to store it, such as a full disk.
    fn add_from_memory(&self, path: &Path, unreadable: &mut BTreeSet<PathBuf>) -> Result<()> {
        let file = self.folder.join(path);
        let read = match disk::metadata_no_follow(&self.folder, path) {
            Some(found) if found.is_symlink() => fs::read_link(&file)
                .map(|target| (FileMode::Symlink, target.into_os_string().into_vec())),
            Some(found) if found.is_file() => {
                let mode = if found.mode() & OWNER_EXECUTE == 0 {
                    FileMode::File
                } else {
                    FileMode::Executable
                };
                fs::read(&file).map(|contents| (mode, contents))
            }
            _ => Err(ErrorKind::NotFound.into()),
        };
        match read {
            Ok((mode, contents)) => {
                let blob =
                    self.git.command(["hash-object", "-w", "--stdin"]).input(contents).text()?;
                self.set_entries([(path, Some(mode), blob.as_str())])
            }
            Err(error) => {
                if error.kind() != ErrorKind::NotFound {
                    unreadable.insert(path.to_owned());
                }
                self.remove(&[path])
            }
        }
    }

    /// Stages every edit and removal, and every new file that git doesn't ignore and `include`
    /// accepts. `select` may take paths out of the lists of edits and of removals.
    pub fn stage_changes(
        &self,
        include: impl Fn(&Path) -> bool,
        select: impl Fn(&mut Vec<PathBuf>),
    ) -> Result<()> {
        let (stale, mut untracked) =
            disk::in_parallel(|| self.changed_and_deleted(), || self.untracked());
        let (mut changed, mut deleted) = stale?;
        select(&mut changed);
        select(&mut deleted);
        for (old, new) in self.renamed_in_case()? {
            changed.retain(|path| *path != old);
            changed.push(new);
            deleted.push(old);
        }
        self.remove(&deleted)?;
        // The entry of a file hides a repository that took its place.
        if deleted.iter().any(|path| self.folder.join(path).is_dir()) {
            untracked = self.untracked();
        }
        changed.extend(untracked?.into_iter().filter(|path| include(path)));
        self.add(&changed)
    }

    /// The entries whose files now have the same name in other letter case, each with its new path.
    ///
    /// Where the file system ignores case, as on macOS, git sees no change in such a file.
    fn renamed_in_case(&self) -> Result<Vec<(PathBuf, PathBuf)>> {
        if !self.folder.join(".GIT").exists() {
            return Ok(Vec::new());
        }
        let folded = |path: &Path| {
            path.with_file_name(
                path.file_name().unwrap_or_default().to_string_lossy().to_lowercase(),
            )
        };
        let exact = self.git.clone().with_config("core.ignoreCase", "false");
        let found = exact.command(["ls-files", "-z", "--others", "--exclude-standard"]).paths()?;
        let mut found: BTreeMap<_, _> =
            found.into_iter().map(|path| (folded(&path), path)).collect();
        let renames = self.paths()?.into_iter().filter_map(|old| {
            let new = found.remove(&folded(&old))?;
            (!disk::is_spelled_as(&self.folder, &old)).then_some((old, new))
        });
        Ok(renames.collect())
    }

    /// The entries whose files may have changed, and those whose files are gone.
    pub fn changed_and_deleted(&self) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
        let mut changed = Vec::new();
        let mut deleted = Vec::new();
        for diff in PathDiff::parse(&self.git.command(["diff-files", "-z"]).bytes()?) {
            match diff.after {
                None | Some(FileMode::Submodule) => deleted.push(diff.path),
                Some(_) => changed.push(diff.path),
            }
        }
        Ok((changed, deleted))
    }

    /// The files that are neither in the index nor ignored, those in nested repositories too.
    pub fn untracked(&self) -> Result<Vec<PathBuf>> {
        self.untracked_files_and_repositories().map(|(files, _)| files)
    }

    /// Checks out `commit` in the folder. Untracked files are removed, unless git ignores them or
    /// `include` rejects them.
    ///
    /// If the index and the folder are known to match the commit `current`, only the difference is
    /// looked at.
    pub fn switch(
        &self,
        current: Option<&str>,
        commit: &str,
        include: impl Fn(&Path) -> bool,
    ) -> Result<()> {
        if let Some(current) = current {
            let diffs = PathDiff::between(&self.git, current, commit)?;
            // New rules can uncover files, and removing a nested repository's files uncovers its
            // `.git`.
            let uncovers = |diff: &PathDiff| {
                diff.path.ends_with(".gitignore")
                    || disk::parents(&diff.path)
                        .any(|folder| self.folder.join(folder).join(".git").exists())
            };
            if diffs.is_empty() || (!diffs.iter().any(uncovers) && self.apply_diffs(&diffs).is_ok())
            {
                return Ok(());
            }
        }
        self.retry_with_empty_index(|_| {
            self.git.command(["read-tree", "--reset", "-u", commit]).run()
        })?;
        let (files, repositories) = self.untracked_files_and_repositories()?;
        let mut untracked = files.iter().chain(&repositories).filter(|path| include(path));
        untracked.try_for_each(|path| disk::remove_with_empty_parents(&self.folder, path))
    }

    /// Makes these changes in the index and the folder, which is quicker than comparing every
    /// entry.
    fn apply_diffs(&self, diffs: &[PathDiff]) -> Result<()> {
        let (written, removed): (Vec<_>, Vec<_>) =
            diffs.iter().partition(|diff| diff.after.is_some());
        removed
            .iter()
            .try_for_each(|diff| disk::remove_with_empty_parents(&self.folder, &diff.path))?;
        self.set_changes(diffs)?;
        let write = self.git.command(["checkout-index", "--force", "--index", "-z", "--stdin"]);
        write.input_paths(written.iter().map(|diff| &diff.path)).run()
    }

    /// The untracked files, and the `.git` of each untracked repository.
    fn untracked_files_and_repositories(&self) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
        let mut placeholders = Vec::new();
        loop {
            let list = self.git.command(["ls-files", "-z", "--others", "--exclude-standard"]);
            let (found, unreadable) = list.paths_and_unreadable_folders()?;
            // In a worktree, such a folder may hold an agent's work, which must not be left out.
            if !unreadable.is_empty() {
                self.remove(&placeholders)?;
                let place = self.folder.clone();
                let files = git::display_paths(unreadable);
                return Err(Error::Unreadable { place, files });
            }
            let nested = found.iter().filter(|path| path.as_os_str().as_bytes().ends_with(b"/"));
            let new: Vec<_> = nested
                .map(|path| path.join(".harness-decoy"))
                .filter(|placeholder| !placeholders.contains(placeholder))
                .collect();
            if new.is_empty() {
                self.remove(&placeholders)?;
                return Ok((
                    found,
                    placeholders
                        .iter()
                        .map(|placeholder| placeholder.with_file_name(".git"))
                        .collect(),
                ));
            }
            // Git looks into a nested repository only if the index has an entry there.
            let blob = self.git.command(["hash-object", "-w", "--stdin"]).text()?;
            self.set_entries(
                new.iter().map(|path| (path.as_path(), Some(FileMode::File), blob.as_str())),
            )?;
            placeholders.extend(new);
        }
    }

    /// Reads these files from the folder into the index.
    pub fn add(&self, paths: &[impl AsRef<Path>]) -> Result<()> {
        let git = match paths.len() {
            0 => return Ok(()),
            1..PACK_FROM => self.git.clone(),
            _ => self.git.clone().with_config("core.bigFileThreshold", "1"),
        };
        git.command(["update-index", "--add", "--remove", "--replace", "-z", "--stdin"])
            .input_paths(paths)
            .run()
    }

    pub fn remove(&self, paths: &[impl AsRef<Path>]) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        self.git
            .command(["update-index", "--force-remove", "-z", "--stdin"])
            .input_paths(paths)
            .run()
    }

    /// Makes these changes in the index alone.
    pub fn set_changes(&self, diffs: &[PathDiff]) -> Result<()> {
        self.set_entries(
            diffs.iter().map(|diff| (diff.path.as_path(), diff.after, diff.blob.as_str())),
        )
    }

    /// Adds entries for blobs that are already stored, replacing any entry that is in their way. A
    /// mode of `None` removes the entry.
    pub fn set_entries<'a>(
        &self,
        entries: impl IntoIterator<Item = (&'a Path, Option<FileMode>, &'a str)>,
    ) -> Result<()> {
        let mut input = Vec::new();
        for (path, mode, blob) in entries {
            input.extend(
                [
                    format!("{} {blob}\t", mode.map_or("0", FileMode::octal)).as_bytes(),
                    path.as_os_str().as_bytes(),
                    b"\0",
                ]
                .concat(),
            );
        }
        self.git.command(["update-index", "-z", "--index-info"]).input(input).run()
    }
}

fn is_denied<T>(attempt: io::Result<T>) -> bool {
    attempt.is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
}

fn is_recent(file: &fs::Metadata) -> bool {
    file.modified().is_ok_and(|time| time.elapsed().unwrap_or_default() < RECENT)
}
