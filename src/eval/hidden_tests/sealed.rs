//! Runs the hidden tests in a sealed project. They run an attempt's code, which could otherwise
//! look the solution up while it is being graded.

use super::{FileRole, Fix, HiddenTests, RunError, TestRun, evidence};
use crate::eval::attempts::AttemptFolders;
use crate::executor::CheckedTree;
use crate::project::Project;
use crate::turn::Commit;

/// Where the sealed projects for one task's tests are made, and from which commit.
pub(in crate::eval) struct SealedGrading {
    pub folders: AttemptFolders,
    /// The task's parent, as a commit of the user's repository.
    pub parent: String,
}

impl HiddenTests {
    /// Runs the tests on `fix` in a new sealed project, which is removed afterwards.
    pub(super) fn run_sealed(
        &self,
        fix: Fix<'_>,
        SealedGrading { folders, parent }: &SealedGrading,
    ) -> Result<TestRun, RunError> {
        folders.with_temporary_project(parent, |sealed| self.run_in(sealed, fix))?
    }

    fn run_in(&self, sealed: &Project, fix: Fix<'_>) -> Result<TestRun, RunError> {
        let tests = Self::open(sealed, "HEAD", "HEAD", &self.cancel)?;
        let owner = tests.context.run.as_str();
        // Unlike `HEAD`, a snapshot has the files of submodules.
        let parent = tests.repo.snapshot(owner)?;
        let copy_with = |fix| -> Result<Commit, RunError> {
            let mut files = tests.repo.tree_builder(&parent)?;
            files.apply_changes(&self.repo, &self.parent, &self.files_with(fix)?)?;
            Ok(files.commit("Run the hidden tests", owner)?)
        };

        // Only files that no agent has written get the registries. These are the parent's, with the
        // dependencies that the hidden tests need. The tests themselves may not even build there.
        let with_tests = copy_with(Fix::Nothing)?;
        let mut base = tests.repo.tree_builder(&parent)?;
        let settings = base.paths_differing_from(&with_tests)?.into_iter();
        let settings = settings.filter(|path| !matches!(self.role_of(path), FileRole::Test));
        base.take_from(&with_tests, &settings.collect())?;
        let base = base.commit("Download the dependencies", owner)?;
        let untouched =
            CheckedTree { commit: base.clone(), base: base.clone(), is_untouched: true };
        tests.run_command("true", untouched)?;

        let tree = CheckedTree { commit: copy_with(fix)?, base, is_untouched: false };
        tests.run_command(&evidence::with_test_names(&tests.check), tree)
    }
}
