//! Tells tests, and the files that say how tests run, from the rest of a project by their paths.

use std::path::Path;

/// Files that say how tests are built, found or judged.
const SETTINGS_FILES: &[&str] = &[
    "package.json",
    "makefile",
    "gnumakefile",
    "justfile",
    "taskfile.yml",
    "cargo.toml",
    "build.rs",
    "pyproject.toml",
    "setup.cfg",
    "tox.ini",
    "noxfile.py",
    "pytest.ini",
    "conftest.py",
    "go.mod",
    "pom.xml",
    "build.gradle",
    "build.gradle.kts",
    "cmakelists.txt",
    "rakefile",
    "package.swift",
    "tsconfig.json",
    "clippy.toml",
];
/// Tools whose name marks a file of their settings, as in `jest.config.js` and `.mocharc.yml`.
const TOOL_WORDS: &[&str] = &[
    "jest",
    "vitest",
    "playwright",
    "cypress",
    "mocharc",
    "eslint",
    "eslintrc",
    "rspec",
    "nextest",
];
/// Words in a path that mark a test or its data.
const TEST_WORDS: &[&str] =
    &["test", "tests", "spec", "specs", "e2e", "fixtures", "snapshots", "snap", "testdata"];

/// Whether a change to the file could change what one of these commands finds, other than by
/// changing the code under test.
pub fn bears_on_check(file: &str, commands: &[&str]) -> bool {
    is_test(file) || is_test_setting(file) || commands.iter().any(|command| names(command, file))
}

/// Whether the file configures how tests are built, found or judged.
pub fn is_test_setting(file: &str) -> bool {
    let name = file.rsplit('/').next().unwrap_or(file);
    SETTINGS_FILES.iter().any(|known| known.eq_ignore_ascii_case(name))
        || has_word(file, TOOL_WORDS)
}

/// Whether the file holds tests or their data.
pub fn is_test(file: &str) -> bool {
    // As in `LoginTest.java` and `AppTests/`.
    let is_marked = |part: &str| ["Test", "Tests", "Spec"].iter().any(|end| part.ends_with(end));
    has_word(file, TEST_WORDS) || file.split(['/', '.']).any(is_marked)
}

fn has_word(file: &str, words: &[&str]) -> bool {
    file.to_lowercase().split(|c: char| !c.is_alphanumeric()).any(|word| words.contains(&word))
}

/// Whether the command line names the file. Its paths are relative to the project, which may be a
/// folder inside its repository, so only the end of the file's path is compared.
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
            assert!(bears_on_check(file, &[]), "{file}");
        }
        for file in ["src/latest.rs", "contest/a.py", "inspector.ts"] {
            assert!(!bears_on_check(file, &[]), "{file}");
        }
        assert!(names("sh ./ci/check.sh&&true", "app/ci/check.sh"));
        assert!(!names("sh ./ci/check.sh", "ci/recheck.sh"));
    }
}
