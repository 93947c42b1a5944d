//! What a run's hub publishes for boards.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::engine::{AskId, AskKind, StepId};

/// An ask that waits for the operator.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenAsk {
    pub id: AskId,
    pub opened: Timestamp,
    /// The step that the ask is about. `None` if it is about the whole run.
    pub step: Option<StepId>,
    /// The name of the step, or "the run". The text of `kind` completes the sentence.
    pub subject: String,
    pub kind: AskKind,
}
