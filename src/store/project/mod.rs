//! A project's folders: how the project is recognized, where its data lies, and the locks and files
//! that are kept there.

pub(super) mod annotations;
pub(super) mod folder;
pub(super) mod identity;
pub(super) mod layout;
pub(super) mod lock;
pub(super) mod notes;
pub(super) mod progress;
pub(super) mod progress_tracker;
pub(super) mod remote;
pub(super) mod state_files;
pub(super) mod version1;
