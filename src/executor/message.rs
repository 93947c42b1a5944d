//! What a running attempt tells whoever started it.

use tokio::sync::oneshot;

use crate::engine::{Input, StepId, Take};
use crate::turn::{Activity, PermissionDecision, PermissionRequest, Usage};

/// A message to the hub from an attempt, or from the task that restores files for a rewind.
#[allow(clippy::large_enum_variant, reason = "they pass through a short, bounded queue")]
pub(crate) enum WorkerMessage {
    Input(Input),
    Activity(Take, Activity),
    Permission(StepId, PermissionRequest, oneshot::Sender<PermissionDecision>),
    /// The step is about to call its model, and has this usage that isn't reported yet. The hub
    /// forbids the call by sending on the channel.
    BudgetCheck(StepId, Usage, oneshot::Sender<()>),
    /// The hub answers once all earlier messages are on disk.
    Barrier(oneshot::Sender<()>),
}
