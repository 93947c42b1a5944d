//! Talks to the code host through the user's own `git` and `gh` programs. It knows nothing about
//! runs.
//!
//! [`LocalRepository`] finds out where a branch goes, and fetches and pushes. That works with any
//! code host. [`GitHub`] reads and writes pull requests and issues, with `gh api`. It needs gh 2.23
//! or newer.
//!
//! # Guarantees
//!
//! - Every call blocks, has a time limit, and never prompts.
//! - No shell is involved, and no text can become an option of `git` or `gh`.
//! - This module never reads the login. `gh` is only pointed at a host that is GitHub's own, or
//!   that the user has set `gh` up for.
//! - A fetch adds objects to the user's repository, and changes no ref, index or file.
//! - A push is never forced, and sends one commit and its ancestors to one branch.
//! - Creating a pull request or posting a review again finds the first one, and adds nothing.
//!
//! # Outside text
//!
//! Titles, descriptions, comments, logs and the names of checks are written by other people, and
//! are returned unredacted. Before an agent reads them, redact them and pass them through
//! [`outside_text`]. Commit ids are those of the user's repository, not of the private one.

mod address;
mod error;
mod git;
mod github;
pub mod outside_text;
mod process;

pub use address::{Reference, Repository};
pub use error::{Error, PushRejection, Result};
pub use git::remotes::{Destination, Remote};
pub use git::{CommitSummary, LocalRepository, PrePushHook, Pushed};
pub use github::GitHub;
pub use github::checks::{Check, CheckOutcome, ChecksState};
pub use github::comments::{Author, Comment, ReviewThread};
pub use github::issues::{Issue, IssueSummary};
pub use github::pull_requests::{NewPullRequest, PullRequest, PullRequestState};
pub use github::reviews::{NewReview, PostedReview, ReviewComment};
pub use github::status::{PullRequestStatus, ReviewDecision};
