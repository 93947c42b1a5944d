//! Prepares the operator's own edits to a run's result, from a place in a diff.

use std::path::{Path, PathBuf};

use super::{FilePath, ReviewDiff};
use crate::engine::Change;
use crate::project::redact::Secrets;
use crate::project::{Changes, Error, Result};
use crate::workspace::{FileChange, MergeOutcome, RevertedPart};

/// A line of a file in a worktree of the result.
pub struct EditorTarget {
    /// The path from the project's folder. It begins with `.`, so it can't be taken for an option.
    pub path: PathBuf,
    pub line: usize,
}

impl ReviewDiff {
    /// Makes the edit that takes a part of one file's change out of the run's `result`, for
    /// [`OperatorCommand::Adopt`](crate::engine::OperatorCommand::Adopt).
    pub fn drop_from(
        &self,
        result: &Changes,
        file: &FileChange,
        part: &RevertedPart,
    ) -> Result<Change> {
        result.ensure_not_in_place()?;
        let refused = |cause: &str| Error::Usage(format!("Nothing was dropped: {cause}."));
        let prefix = self.ref_prefix();
        let reverted = self.repo.revert(&self.from, &self.to, file, part, &prefix);
        let reverted =
            reverted.map_err(|cause| refused(&self.project.redact(cause.to_string())))?;
        // The result differs from what is shown if steps are running, or in the diff of one step.
        let before = result.to.clone();
        let after = match self.repo.cherry_pick(&before, &self.to, &reverted, None, &prefix)? {
            MergeOutcome::Clean(after) => after,
            MergeOutcome::Conflict { .. } => {
                return Err(refused(
                    "another step has changed the same lines, or is changing them",
                ));
            }
        };
        let mut files = self.repo.changed_files(&before.0, &after.0)?;
        if files.is_empty() {
            return Err(refused(if self.has_work_in_progress() {
                "the step that makes this change is still running"
            } else {
                "this change isn't in the run's result"
            }));
        }
        Secrets::of(&self.project.catalog.config).redact_each(&mut files);
        Ok(Change { before, after, files })
    }

    /// Finds a line of this diff's new version in the run's `result`. A symbolic link is
    /// refused, because an editor would follow it out of the worktree.
    pub fn editor_target(
        &self,
        result: &Changes,
        path: &FilePath,
        line: usize,
    ) -> Result<EditorTarget> {
        if !self.repo.has_regular_file(&result.to, path.real())? {
            let path = &path.shown;
            return Err(Error::Usage(format!("The run's result has no regular file at {path}.")));
        }
        Ok(EditorTarget {
            path: Path::new(".").join(self.path_from_project(path.real())),
            line: self.repo.line_map(&self.to, &result.to, path.real())?.line(line),
        })
    }
}
