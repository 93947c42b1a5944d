//! What a gate finds in the tree that it checks.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Iteration;
use crate::catalog::Validator;
use crate::engine::Text;
use crate::turn::Commit;

/// Files that say how tests are built, found or judged.
const CHECK_FILES: &str = "package.json makefile gnumakefile justfile taskfile.yml cargo.toml \
    build.rs pyproject.toml setup.cfg tox.ini noxfile.py pytest.ini conftest.py go.mod pom.xml \
    build.gradle build.gradle.kts cmakelists.txt rakefile package.swift tsconfig.json clippy.toml";
/// Words in a path that do the same, or that mark a test.
const CHECK_WORDS: &str = "test tests spec specs e2e fixtures snapshots snap testdata jest vitest \
    playwright cypress mocharc eslint eslintrc rspec nextest";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evidence<T = Text> {
    pub commit: Commit,
    /// Equal for any two commits that hold the same files.
    pub tree: String,
    /// All that the run has changed. A renamed file is here under both its names.
    pub files: BTreeSet<String>,
    pub diff: T,
    /// What has changed since each of the commits that a validator last voted on.
    pub since: BTreeMap<Commit, T>,
}

impl<T> Evidence<T> {
    pub(in crate::engine) fn map<U>(self, mut store: impl FnMut(T) -> U) -> Evidence<U> {
        let Self { commit, tree, files, diff, since } = self;
        let diff = store(diff);
        let since = since.into_iter().map(|(commit, diff)| (commit, store(diff))).collect();
        Evidence { commit, tree, files, diff, since }
    }
}

impl<'a> Iteration<'a> {
    /// The changed files through which the work could have bent its own check.
    pub fn touched_checks(self) -> Vec<&'a str> {
        let validators = self.panel.validators.iter().filter_map(Validator::command);
        let commands: Vec<_> = self.check().into_iter().chain(validators).collect();
        let files = self.evidence().into_iter().flat_map(|evidence| &evidence.files);
        let is_named = |file: &str| commands.iter().any(|command| names(command, file));
        files.map(String::as_str).filter(|file| bears_on_tests(file) || is_named(file)).collect()
    }
}

fn bears_on_tests(file: &str) -> bool {
    let (name, lower) = (file.rsplit('/').next().unwrap_or(file), file.to_lowercase());
    let mut words = lower.split(|c: char| !c.is_alphanumeric());
    // As in `LoginTest.java` and `AppTests/`.
    let is_marked = |part: &str| ["Test", "Tests", "Spec"].iter().any(|end| part.ends_with(end));
    CHECK_FILES.split(' ').any(|known| known.eq_ignore_ascii_case(name))
        || words.any(|word| CHECK_WORDS.split(' ').any(|known| known == word))
        || file.split(['/', '.']).any(is_marked)
}

/// A command's paths count from the project, which may be a folder inside its repository.
fn names(command: &str, file: &str) -> bool {
    let words = command.split(|c: char| c.is_whitespace() || "'\"();&|<>=".contains(c));
    let mut paths = words.map(|word| word.trim_start_matches("./")).filter(|word| !word.is_empty());
    paths.any(|path| Path::new(file).ends_with(path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tests_and_their_settings_are_told_from_code() {
        for file in
            ["tests/a.rs", "a/b.test.ts", "test_a.py", "a_test.go", "LoginTest.java", "Makefile"]
        {
            assert!(bears_on_tests(file), "{file}");
        }
        for file in ["src/latest.rs", "contest/a.py", "inspector.ts"] {
            assert!(!bears_on_tests(file), "{file}");
        }
        assert!(names("sh ./ci/check.sh&&true", "app/ci/check.sh"));
        assert!(!names("sh ./ci/check.sh", "ci/recheck.sh"));
    }
}
