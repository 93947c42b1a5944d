//! Makes commits that take back the change to one file, or one hunk of it. They are built from the
//! stored bytes, so line endings, encodings and a missing final newline are kept.

use super::Repo;
use super::diff::{ChangeKind, FileChange};
use super::lines::HunkRange;
use super::tree::{TreeEdits, TreeEntry};
use crate::turn::Commit;
use crate::workspace::error::{Error, Result, format_file_list};
use crate::workspace::git;

/// The part of a file's change that is taken back.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RevertedPart {
    /// The whole change, including a rename or a change of mode.
    File,
    /// One hunk of [`Repo::file_diff`].
    Hunk(HunkRange),
}

impl Repo {
    /// Commits, on top of `to`, the reversal of a part of `change`, which is one of the changes
    /// between `from` and `to`.
    pub fn revert(
        &self,
        from: &Commit,
        to: &Commit,
        change: &FileChange,
        part: &RevertedPart,
        ref_prefix: &str,
    ) -> Result<Commit> {
        let _objects_lock = self.lock_objects()?;
        let (old_path, new_path) = (change.real_old_path(), change.real_path());
        let old = self.entry(from, &old_path)?;
        let new = self.entry(to, &new_path)?;
        let edits = match (part, &old, &new) {
            (RevertedPart::Hunk(hunk), Some(old), Some(new))
                if old.mode.is_regular() == new.mode.is_regular() =>
            {
                let hunks = self.file_diff(from, to, change)?;
                if !hunks.lines().filter_map(HunkRange::parse).any(|known| known == *hunk) {
                    return Err(unchanged_lines());
                }
                TreeEdits::from([(new_path, Some(self.revert_hunk(old, new, hunk)?))])
            }
            // The hunks of a file that was added, deleted or given another type are its whole change.
            (RevertedPart::Hunk(_) | RevertedPart::File, ..) => {
                let mut edits = TreeEdits::from([(old_path, old)]);
                if change.kind == ChangeKind::Renamed {
                    edits.insert(new_path, None);
                }
                edits
            }
        };
        let tree = self.edit_tree(&to.0, &edits)?;
        // A restored file replaces any folder of the same name, with the files in it.
        let mut displaced = self.changed_paths(&to.0, &tree)?;
        displaced.retain(|path| !edits.contains_key(path));
        if !displaced.is_empty() {
            let files = format_file_list(&git::display_paths(displaced));
            return Err(Error::Refused(format!("restoring that file would remove {files}")));
        }
        self.commit(&tree, &[&to.0], "Revert a change", ref_prefix)
    }

    /// Stores the new version of a file with the lines of one hunk as they are in the old version.
    fn revert_hunk(&self, old: &TreeEntry, new: &TreeEntry, hunk: &HunkRange) -> Result<TreeEntry> {
        let contents = self.read_blobs(&[&old.blob, &new.blob])?;
        let mut versions = contents
            .iter()
            .map(|bytes| bytes.split_inclusive(|&byte| byte == b'\n').collect::<Vec<_>>());
        let old_lines = versions.next().unwrap_or_default();
        let new_lines = versions.next().unwrap_or_default();
        let (Some(before), Some(restored), Some(after)) = (
            new_lines.get(..hunk.new.start),
            old_lines.get(hunk.old.clone()),
            new_lines.get(hunk.new.end..),
        ) else {
            return Err(unchanged_lines());
        };
        let reverted = [before, restored, after].concat().concat();
        Ok(TreeEntry { mode: new.mode, blob: self.write_blobs(&[reverted])?.concat() })
    }
}

fn unchanged_lines() -> Error {
    Error::Refused("these lines are not part of a change".to_owned())
}
