//! A run's state, and the questions that can be asked of it. Only the fold in `events` changes it.

pub(super) mod asks;
pub(super) mod blackboard;
pub(super) mod contestants;
pub(super) mod conversation;
pub(super) mod graph;
pub(super) mod history;
pub(super) mod inherited_route;
pub(super) mod lifecycle;
pub(super) mod role;
pub(super) mod run;
pub(super) mod spec;
pub(super) mod stage_run;
pub(super) mod status;
pub(super) mod step;
pub(super) mod stepping;
