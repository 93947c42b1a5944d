//! Measures teams, backends and models on tasks that are made from a project's own history.
//!
//! Mining turns past commits into [`Task`]s. An evaluation gives every task to every [`Contender`],
//! each time as an ordinary run in a sealed project, and grades the result with the task's hidden
//! tests. The report compares the [`AttemptRecord`]s.

pub mod attempts;
mod grade;
mod hidden_tests;
pub mod mine;
mod record;
pub mod report;
pub mod statistics;
mod task;

pub use grade::{AttemptChanges, Grade, Grader};
pub use record::{AttemptOutcome, AttemptRecord, Contender, Results, StoredAttempt, load_records};
pub use task::{ExpectedResults, Task};
