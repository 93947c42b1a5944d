//! Decides which changes must not be pushed before the operator has seen them.

use crate::engine::{bears_on_check, is_test_setting};
use crate::ship::commit::PreparedCommit;
use crate::text::list;
use crate::workspace::{ChangeKind, FileChange};

/// The folders and files, in lower case, in which CI services keep their settings.
const CI_PATHS: &[&str] = &[
    ".github",
    ".gitlab",
    ".gitlab-ci.yml",
    ".gitea",
    ".forgejo",
    ".circleci",
    ".buildkite",
    ".ci",
    "ci",
    ".travis.yml",
    ".drone.yml",
    ".cirrus.yml",
    ".woodpecker",
    ".woodpecker.yml",
    ".semaphore",
    ".teamcity",
    "jenkinsfile",
    "azure-pipelines.yml",
    "bitbucket-pipelines.yml",
    "appveyor.yml",
    ".appveyor.yml",
    "cloudbuild.yaml",
    "buildspec.yml",
    "codecov.yml",
    ".codecov.yml",
    "action.yml",
    "action.yaml",
];

/// Why a change has to wait for the operator.
#[derive(Debug, thiserror::Error)]
pub enum Hold {
    #[error("no check has passed on the change")]
    NotPassed,
    #[error("it changes how CI runs, in {}", list(.0))]
    CiFiles(Vec<String>),
    #[error("it changes existing tests or their settings, in {}", list(.0))]
    Tests(Vec<String>),
    #[error("it changes what your git hooks run, in {}", list(.0))]
    Hooks(Vec<String>),
    #[error("the branch is checked out, so a commit would change your files")]
    CheckedOut,
    #[error("the branch has other commits that you haven't pushed")]
    OtherCommits,
}

/// Judges the files of a commit. `check` is the command that tests the project.
pub(super) fn check_files(prepared: &PreparedCommit, check: &str) -> Result<(), Hold> {
    let hooks: Vec<_> =
        prepared.hook_changes().iter().map(|change| change.file.path.clone()).collect();
    if !hooks.is_empty() {
        return Err(Hold::Hooks(hooks));
    }
    let paths = prepared.files().iter().flat_map(|FileChange { path, old_path, kind, .. }| {
        let existed = *kind != ChangeKind::Added;
        old_path.iter().chain([path]).map(move |path| (path.as_str(), existed))
    });
    check_paths(paths, check)
}

/// Judges the paths of changed files, each of which comes with whether the file existed before.
pub(super) fn check_paths<'a>(
    paths: impl Iterator<Item = (&'a str, bool)>,
    check: &str,
) -> Result<(), Hold> {
    let mut ci_files = Vec::new();
    let mut tests = Vec::new();
    for (path, existed) in paths {
        if path.to_lowercase().split('/').any(|part| CI_PATHS.contains(&part)) {
            ci_files.push(path.to_owned());
        } else if is_test_setting(path) || (existed && bears_on_check(path, &[check])) {
            tests.push(path.to_owned());
        }
    }
    match (ci_files.is_empty(), tests.is_empty()) {
        (false, _) => Err(Hold::CiFiles(ci_files)),
        (true, false) => Err(Hold::Tests(tests)),
        (true, true) => Ok(()),
    }
}
