//! Finds the files in which two changes touch the same lines.

use super::TreeMerge;
use crate::turn::{Commit, MergeSide};
use crate::workspace::error::Result;
use crate::workspace::repo::Repo;

impl Repo {
    /// The files that would conflict if both changes were made, each of which is given as its base
    /// and its result. Conflicts that come only from a difference between the bases are left out.
    /// It creates no ref.
    pub fn overlapping_files(
        &self,
        (our_base, ours): (&Commit, &Commit),
        (their_base, theirs): (&Commit, &Commit),
    ) -> Result<Vec<String>> {
        if our_base == their_base {
            // One change may go on from the other, which only their history shows.
            return Ok(self
                .merge_without_ref(&[ours.clone(), theirs.clone()], None)?
                .into_parts()
                .1);
        }
        let _objects_lock = self.lock_objects()?;
        let moved = TreeMerge::three_way(&self.git, &their_base.0, &our_base.0, &theirs.0)?;
        let moved = self.resolve_conflicts(&moved, MergeSide::Theirs)?;
        Ok(TreeMerge::three_way(&self.git, &our_base.0, &ours.0, &moved)?.conflicts())
    }
}
