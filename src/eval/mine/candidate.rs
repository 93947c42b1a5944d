//! Picks the commits whose tests are worth running, by their files and their message alone.

use std::path::Path;

use super::rejection::{MAX_FILES, Rejection};
use super::statement;
use crate::eval::hidden_tests::file_role::FileRole;
use crate::project::Result;
use crate::workspace::{UserCommit, UserHistory};

/// Matches Rust's `#[test]`, `#[tokio::test]` and `#[cfg(test)]`.
const RUST_TEST_ATTRIBUTE: &str = r"#\[(cfg\(|[a-z_]+::)?test";

/// A commit that changes both code and tests.
pub(super) struct Candidate {
    pub parent: String,
    pub hidden_tests: Vec<String>,
    pub statement: String,
}

impl Candidate {
    /// `project` is the project's folder, relative to the top of the repository. Only tests in that
    /// folder count.
    pub fn of(
        commit: &UserCommit,
        history: &UserHistory,
        project: &Path,
        check: &str,
    ) -> Result<std::result::Result<Self, Rejection>> {
        let parent = match commit.parents.as_slice() {
            [parent] => parent.clone(),
            [] if history.is_shallow => return Ok(Err(Rejection::ShallowBoundary)),
            [] => return Ok(Err(Rejection::Root)),
            _ => return Ok(Err(Rejection::Merge)),
        };
        let paths = history.changed_paths(&parent, &commit.hash)?;
        if paths.len() > MAX_FILES {
            return Ok(Err(Rejection::TooManyFiles));
        }
        let role = |path: &Path| FileRole::of(path, project, check);
        let tests =
            paths.iter().filter(|path| path.starts_with(project) && role(path) == FileRole::Test);
        let hidden_tests: Vec<_> = tests.map(|path| path.display().to_string()).collect();
        if hidden_tests.is_empty() {
            let is_inline =
                history.changes_line(&parent, &commit.hash, "*.rs", RUST_TEST_ATTRIBUTE)?;
            return Ok(Err(if is_inline { Rejection::InlineTests } else { Rejection::NoTests }));
        }
        if !paths.iter().any(|path| matches!(role(path), FileRole::Code | FileRole::Manifest(_))) {
            return Ok(Err(Rejection::NoCode));
        }
        let statement = statement::from_message(&commit.message);
        if statement.is_empty() {
            return Ok(Err(Rejection::NoStatement));
        }
        Ok(Ok(Self { parent, hidden_tests, statement }))
    }
}
