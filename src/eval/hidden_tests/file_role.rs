//! Decides from a file's path whether it is part of a fix, or of the tests that judge the fix.

use std::path::Path;

use super::manifest::Manifest;
use crate::engine::{bears_on_check, is_test};
use crate::workspace::{is_lockfile, is_manifest};

/// Files that pytest or Python loads without being asked to, and that a run's verdict doesn't
/// count as test settings.
const PYTHON_HOOKS: &[&str] =
    &[".pytest.ini", "pytest.toml", ".pytest.toml", "sitecustomize.py", "usercustomize.py"];

const DOCUMENTATION_EXTENSIONS: &[&str] = &["md", "rst", "adoc"];

/// The part that a file plays when a fix is graded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::eval) enum FileRole {
    /// The file is graded as the fix left it. This includes lockfiles, and the manifests that
    /// [`Manifest`] can't read.
    Code,
    /// Like code, but a change to it alone makes no task.
    Documentation,
    /// A test or its data. It is replaced by the solution's version.
    Test,
    /// A file that says how tests run. It is replaced by the solution's version.
    TestSetting,
    /// A file with both dependencies and test settings. Only the settings are replaced.
    Manifest(Manifest),
}

impl FileRole {
    /// `path` and `project` are relative to the top of the repository. The name of the project's
    /// own folder says nothing about its files, even if it is `tests`.
    pub fn of(path: &Path, project: &Path, check: &str) -> Self {
        let path = path.strip_prefix(project).unwrap_or(path);
        let file = path.to_string_lossy();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let extension = path.extension().unwrap_or_default().to_string_lossy();
        if is_test(&file) {
            // A hidden folder holds settings, such as `.github/workflows/test.yml`.
            if file.starts_with('.') { Self::TestSetting } else { Self::Test }
        } else if let Some(manifest) = Manifest::named(&name) {
            Self::Manifest(manifest)
        } else if is_manifest(path) || is_lockfile(path) || name == "pom.xml" {
            Self::Code
        } else if bears_on_check(&file, &[check]) || PYTHON_HOOKS.contains(&&*name) {
            Self::TestSetting
        } else if DOCUMENTATION_EXTENSIONS.contains(&&*extension) {
            Self::Documentation
        } else {
            Self::Code
        }
    }
}
