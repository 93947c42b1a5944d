//! The file tools, and the policy that says which paths they and commands may use.

pub(super) mod edit;
pub(super) mod patch_filter;
pub(super) mod path_policy;
pub(super) mod read;
pub(super) mod search;
pub(super) mod secrets;
pub(super) mod walk;
