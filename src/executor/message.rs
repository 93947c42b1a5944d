//! What a running attempt tells whoever started it.

use tokio::sync::oneshot;

use crate::engine::{Input, StepId, Take};
use crate::turn::{Activity, PermissionDecision, PermissionRequest, Usage};

/// From an attempt, or a restore, to the hub.
#[allow(clippy::large_enum_variant, reason = "they pass through a short, bounded queue")]
pub(crate) enum WorkerMessage {
    Input(Input),
    Activity(Take, Activity),
    Permission(StepId, PermissionRequest, oneshot::Sender<PermissionDecision>),
    /// The step is about to call its model. The sender forbids it.
    BudgetCheck(StepId, Usage, oneshot::Sender<()>),
    /// Answered once all notes before it are on disk.
    Barrier(oneshot::Sender<()>),
}
