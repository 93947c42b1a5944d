//! Whether a run is active, stopping or stopped, and why.

use serde::{Deserialize, Serialize};

use super::status::RunStatus;

/// Where a run is in its life cycle. A rewind can be under way in any of these states.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum RunState {
    #[default]
    Active,
    /// No more steps start, and the run stops as soon as its running steps have ended.
    Stopping(StopReason),
    Stopped(StopReason),
}

impl RunState {
    /// Why the run has stopped or is about to. `None` while it is active.
    pub fn reason(&self) -> Option<&StopReason> {
        match self {
            Self::Active => None,
            Self::Stopping(reason) | Self::Stopped(reason) => Some(reason),
        }
    }
}

/// Why a run has stopped.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum StopReason {
    /// The run can't continue until the operator answers an ask.
    Waiting,
    Interrupted,
    /// `blocking` tells readers of the event stream why the run is blocked. Within this program,
    /// ask [`Run::verdict`](crate::engine::Run::verdict).
    Completed {
        blocking: Option<String>,
    },
    Failed {
        reason: String,
    },
    Cancelled,
}

impl StopReason {
    pub fn status(&self) -> RunStatus {
        match self {
            Self::Waiting => RunStatus::Waiting,
            Self::Interrupted => RunStatus::Interrupted,
            Self::Completed { .. } => RunStatus::Completed,
            Self::Failed { .. } => RunStatus::Failed,
            Self::Cancelled => RunStatus::Cancelled,
        }
    }
}
