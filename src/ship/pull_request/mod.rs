//! Takes a run to a pull request, and brings the request's feedback back to the run.
//!
//! A [`Submission`] finds out where the run's branch goes. The caller commits the run to
//! [`Submission::commit_target`], shows the [`Preview`], and publishes it. A [`Tracker`] then
//! follows the request, and turns failing checks and comments into [`Feedback`] for the agent. A
//! [`Watcher`] does the same while nobody is present, under stricter rules.
//!
//! Every function blocks. Nothing is pushed except by [`Submission::publish`], which pushes exactly
//! the commit of its preview and never forces. Each stage stores what it has done, so that after any
//! error the same calls go on from there.

mod backoff;
mod branch;
mod description;
mod error;
mod feedback;
mod hold;
mod record;
mod submission;
mod watcher;

pub use backoff::Backoff;
pub use branch::branch_name;
pub use description::RequestText;
pub use error::{Error, Result};
pub use feedback::{Authors, Feedback, Tracker};
pub use hold::Hold;
pub use submission::{BranchChoices, Preview, Published, Submission};
pub use watcher::{News, Watcher};
