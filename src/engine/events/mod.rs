//! The events that a journal stores, and the fold that turns them into a run's state.

pub(super) mod event;
pub(super) mod fold;
pub(super) mod id;
pub(super) mod stored_text;
