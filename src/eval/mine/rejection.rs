//! The reasons why a commit doesn't become a task.

/// The most files that a commit may change. Larger changes are rarely one task that a short
/// statement can describe.
pub(super) const MAX_FILES: usize = 15;

/// Why a commit doesn't become a task. The wording is stored in the log, and the summary counts
/// commits by it, so it holds nothing that is particular to one commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Rejection {
    #[error("it is a merge, whose commits are examined one by one")]
    Merge,
    #[error("it has no parent")]
    Root,
    #[error("its parent is not in this shallow clone")]
    ShallowBoundary,
    #[error("it changes more than {MAX_FILES} files")]
    TooManyFiles,
    #[error("it changes no tests")]
    NoTests,
    #[error("its tests are inside source files, so they can't be hidden")]
    InlineTests,
    #[error("it changes no code")]
    NoCode,
    #[error("its message has no text for a statement")]
    NoStatement,
    #[error("its files can't be checked out")]
    NoCheckout,
    #[error("it adds a test dependency, which an attempt couldn't know about")]
    NewTestDependency,
    #[error("the set-up fails on it")]
    SetupFails,
    #[error("the set-up fails on its parent")]
    SetupFailsOnParent,
    #[error("the check fails on it")]
    CheckFails,
    #[error("the check's output neither names nor counts the tests that pass")]
    NoEvidence,
    #[error("its tests pass on its parent too")]
    PassesOnParent,
    #[error("no test in a test file fails on its parent and passes on it")]
    NoFailToPass,
    #[error("its tests give different results from run to run")]
    Flaky,
}
