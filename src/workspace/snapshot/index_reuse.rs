//! Speeds up the first snapshot by reusing what the user's git has already hashed and compressed.
//!
//! The user's index says which files are unchanged, and their objects are copied as they are
//! stored. Because they are copied, no `git gc` of the user's can hurt a run.

use std::fs;
use std::path::{Path, PathBuf};

use crate::paths::copy_file;
use crate::text::decode;
use crate::workspace::disk;
use crate::workspace::error::{PathContext, Result};
use crate::workspace::git::index::Index;
use crate::workspace::git::{self, Git};
use crate::workspace::repo::Repo;

/// The smallest index that is worth reusing. For a smaller one, hashing the files again is as
/// quick.
const MIN_INDEX_BYTES: u64 = 16 << 10;

/// A pathspec for the files that a filter or an encoding may convert without changing their size.
const CONVERTED: &str = ":(exclude,attr:!filter !working-tree-encoding !ident)";

/// An entry of the user's index.
struct UserIndexEntry<'a> {
    path: PathBuf,
    blob: &'a [u8],
    /// Whether the entry is a file or a link without a conflict, which git doesn't just assume to
    /// be unchanged.
    is_ordinary: bool,
}

impl Repo {
    /// Gives `index` the entries of the user's index whose blobs are the files' exact bytes.
    ///
    /// This only saves time. If it fails, as for a split or sparse index, every file is read.
    pub(in crate::workspace) fn reuse_user_index(&self, index: &Index) {
        if !index.file.exists() {
            let _ = self.copy_user_index(&index.file);
        }
    }

    fn copy_user_index(&self, target: &Path) -> Result<()> {
        let (Some(user_git), Some(with_user_objects)) =
            (self.project.git(), self.git_with_user_objects())
        else {
            return Ok(());
        };
        let theirs = user_git
            .command(["rev-parse", "--path-format=absolute", "--git-path", "index"])
            .path()?;
        if theirs.metadata().at(&theirs)?.len() < MIN_INDEX_BYTES {
            return Ok(());
        }
        let scratch = self.scratch()?;
        let draft = Index::new(&with_user_objects, scratch.path().join("index"), self.top());
        // The copy keeps the index's modification time, by which git decides which entries it can
        // trust.
        copy_file(&theirs, &draft.file).at(&theirs)?;

        let (listing, converted) = disk::in_parallel(
            || draft.git.command(["ls-files", "-z", "-v", "--stage"]).bytes(),
            || user_git.command(["ls-files", "-z", "--", ".", CONVERTED]).paths(),
        );
        let listing = listing?;
        let entries: Vec<_> = git::fields(&listing).filter_map(UserIndexEntry::parse).collect();
        let (exact, others) = self.partition_by_size(&with_user_objects, entries)?;
        let unusable = [converted?, others.into_iter().map(|entry| entry.path).collect()].concat();

        let trees = self.project.head().map(|head| {
            with_user_objects
                .command(["ls-tree", "-r", "-d", "--format=%(objecttype) %(objectname)", &head])
                .text()
        });
        let trees = trees.transpose()?.unwrap_or_default();
        let trees = trees.lines().filter_map(|line| line.strip_prefix("tree ")).map(str::as_bytes);
        let objects = exact.iter().map(|entry| entry.blob).chain(trees);
        let pack = with_user_objects.command(["pack-objects", "--quiet", "--window=0"]);
        pack.args([self.dir.join("git/objects/pack/pack")]).input_lines(objects).run()?;
        draft.remove(&unusable)?;
        fs::rename(&draft.file, target).at(target)
    }

    /// Splits the entries into the ordinary ones whose blobs are as large as their files, and the
    /// rest. A file whose line endings were converted has another size than its blob.
    fn partition_by_size<'a>(
        &self,
        git: &Git,
        entries: Vec<UserIndexEntry<'a>>,
    ) -> Result<(Vec<UserIndexEntry<'a>>, Vec<UserIndexEntry<'a>>)> {
        let size_of = |entry: &UserIndexEntry<'_>| {
            self.top().join(&entry.path).symlink_metadata().ok().map(|file| file.len())
        };
        let (of_blobs, of_files) = disk::in_parallel(
            || {
                let sizes = git.command(["cat-file", "--buffer", "--batch-check=%(objectsize)"]);
                sizes.input_lines(entries.iter().map(|entry| entry.blob)).bytes()
            },
            || entries.iter().map(size_of).collect::<Vec<_>>(),
        );
        let of_blobs = of_blobs?;
        let of_blobs = decode(&of_blobs);
        let mut sizes = of_blobs.lines().map(|size| size.parse().ok()).zip(of_files);
        Ok(entries.into_iter().partition(|entry| {
            let is_same = sizes.next().is_some_and(|(blob, file)| blob.is_some() && blob == file);
            is_same && entry.is_ordinary
        }))
    }

    /// Returns git on the private repository, with read access to the user's objects too. Nothing
    /// that it writes may depend on those objects.
    pub(in crate::workspace) fn git_with_user_objects(&self) -> Option<Git> {
        let objects = self.project.common_dir.as_ref()?.join("objects");
        // The quotes keep a colon in the path from splitting it.
        let quoted =
            format!("\"{}\"", objects.to_str()?.replace('\\', "\\\\").replace('"', "\\\""));
        Some(Git::clone(&self.git).with_env("GIT_ALTERNATE_OBJECT_DIRECTORIES", quoted))
    }
}

impl<'a> UserIndexEntry<'a> {
    /// Reads `TAG MODE BLOB STAGE\tPATH`.
    fn parse(record: &'a [u8]) -> Option<Self> {
        let mut parts = record.splitn(5, |&byte| byte == b' ' || byte == b'\t');
        let (tag, mode, blob, stage) = (parts.next()?, parts.next()?, parts.next()?, parts.next()?);
        // The tag `H` marks a plain tracked entry, mode 160000 a submodule, and stage 0 no
        // conflict.
        let is_ordinary = tag == b"H" && mode != b"160000" && stage == b"0";
        Some(Self { path: git::path(parts.next()?), blob, is_ordinary })
    }
}
