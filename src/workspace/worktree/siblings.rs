//! Makes `../name` lead from a worktree to the folder that it leads to from the checkout.

use std::os::unix::fs::symlink;

use super::slot::Slot;

/// The most entries beside the checkout that are looked at. A folder with more is unlikely to hold
/// projects.
const LIMIT: usize = 1_000;

impl Slot {
    /// Creates, beside the worktree, a link to each folder that is beside the checkout. The sandbox
    /// decides which of them a command can follow. If a link can't be made, its folder just appears
    /// to be missing.
    pub fn link_siblings(&self) {
        let top = self.repo.top();
        let root = &self.index.folder;
        let Some(entries) = top.parent().and_then(|parent| parent.read_dir().ok()) else { return };
        for entry in entries.flatten().take(LIMIT) {
            let name = entry.file_name();
            // Tools look for these in every folder above a project.
            let is_searched_for =
                name.as_encoded_bytes().starts_with(b".") || name == "node_modules";
            let link = root.with_file_name(&name);
            if !is_searched_for && link.symlink_metadata().is_err() && entry.path().is_dir() {
                let _ = symlink(entry.path(), link);
            }
        }
    }
}
