//! Prepares the files for the steps of a race that involve more than one contestant.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt as _;

use super::checkout::StepWorkspace;
use crate::engine::{Run, StepId, is_test};
use crate::project::run_context::RunContext;
use crate::text::decode;
use crate::turn::Commit;
use crate::workspace::{Error, Repo};

/// The test files that one contestant has added or changed.
pub(crate) struct ContestantTests {
    commit: Commit,
    files: Vec<String>,
}

impl ContestantTests {
    /// The tests in the diff that this gate has captured.
    pub fn captured_by(run: &Run, gate: StepId) -> Option<Self> {
        let diff = run[gate].history.gate_diff.as_ref()?;
        let files = diff.files.iter().filter(|file| is_test(file)).cloned().collect();
        Some(Self { commit: diff.commit.clone(), files })
    }

    /// Makes a commit that has these tests on top of another contestant's `code`. It blocks.
    pub fn add_to(&self, repo: &Repo, code: &Commit, owner: &str) -> Result<Commit, Error> {
        repo.commit_only_files(code, &self.commit, &self.files, owner)
    }
}

/// Writes each candidate as a patch, `candidates/N.patch`, into the `.git` of the judge's worktree.
/// Unlike a commit, a patch doesn't say who made it. It blocks.
pub(super) fn write_candidates(
    context: &RunContext,
    workspace: &StepWorkspace,
    candidates: &[Commit],
    owner: &str,
) -> Result<(), Error> {
    let Some(worktree) = &workspace.worktree else { return Ok(()) };
    let (repo, start) = (&workspace.repo, &workspace.work_dir.commit);
    let filter = context.project.patch_filter(repo, &context.rules);
    for (number, candidate) in (1..).zip(candidates) {
        // The files that no model may read stay as they were.
        let withheld = filter.apply(&decode(&repo.text_patch(start, candidate, None)?)).left_out;
        let changes = repo.changes(start, candidate)?;
        let withheld = changes.iter().filter(|file| {
            file.old_path.iter().chain([&file.path]).any(|path| withheld.contains(path))
        });
        let paths = withheld.flat_map(|file| &file.real_paths).map(|path| OsStr::from_bytes(path));
        let readable =
            repo.commit_only_files(candidate, start, &paths.collect::<Vec<_>>(), owner)?;
        worktree.write_git_file(
            &format!("candidates/{number}.patch"),
            &repo.patch(start, &readable)?,
        )?;
    }
    Ok(())
}
