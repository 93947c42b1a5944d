//! What the operator can do to a run: commands, answers to asks, breakpoints and added steps.

pub(super) mod added_steps;
pub(super) mod answers;
pub(super) mod ask;
pub(super) mod breakpoint;
mod checked_answer;
pub(super) mod command;
pub(super) mod dispatch;
pub(super) mod error;
mod hand_back;
mod messages;
pub(super) mod pick;
pub(super) mod preconditions;
pub(super) mod presence;
mod rebase;
