//! Carries out the engine's effects, once the events that caused them are on disk.

use std::collections::HashMap;

use tokio::sync::{oneshot, watch};
use tokio_util::sync::CancellationToken;
use tracing::Instrument as _;

use super::{Driver, WorkerMessage};
use crate::config::save;
use crate::engine::{Effect, Input};
use crate::executor::request::StepRequest;
use crate::executor::{self, restore};
use crate::store;
use crate::turn::{PermissionDecision, PermissionRequest};

/// The hub's channels to a running attempt.
pub(super) struct AttemptHandle {
    pub cancel: CancellationToken,
    messages: watch::Sender<Vec<String>>,
    /// Where to send the decision for each open permission request, keyed by the tool call's id.
    pub permissions: HashMap<String, oneshot::Sender<PermissionDecision>>,
}

impl Driver {
    /// Performs one effect. Returns a warning for a problem that doesn't need to stop the run.
    pub(super) fn perform_effect(&mut self, effect: Effect) -> store::Result<Option<String>> {
        match effect {
            Effect::Start { step } => {
                self.has_worked = true;
                let request = StepRequest::new(
                    &self.context,
                    self.engine.run(),
                    step,
                    self.writer.journal(),
                )?;
                let (messages, inbox) = watch::channel(Vec::new());
                let cancel = CancellationToken::new();
                let span =
                    tracing::info_span!("step", id = %step, name = self.engine.run()[step].name());
                tokio::spawn(
                    executor::run(
                        request,
                        self.context.clone(),
                        self.worker_sender.clone(),
                        inbox,
                        cancel.clone(),
                    )
                    .instrument(span),
                );
                self.attempts
                    .insert(step, AttemptHandle { cancel, messages, permissions: HashMap::new() });
            }
            Effect::Cancel { step } => {
                if let Some(attempt) = self.attempts.get(&step) {
                    attempt.cancel.cancel();
                }
            }
            Effect::SendMessage { step, text } => {
                if let Some(attempt) = self.attempts.get(&step) {
                    attempt.messages.send_modify(|messages| messages.push(text));
                }
            }
            permit @ Effect::Permit { .. } if self.engine.run().is_queued => {
                self.deferred_permits.push(permit);
            }
            Effect::Permit { step, call, verdict } => {
                let attempt = self.attempts.get_mut(&step);
                if let Some(answer) = attempt.and_then(|attempt| attempt.permissions.remove(&call))
                {
                    let _ = answer.send(verdict);
                }
            }
            Effect::SaveRules { rules } => {
                return Ok(rules.iter().try_for_each(|rule| self.allow(rule)).err());
            }
            Effect::SaveHostEverywhere { host } => return Ok(self.allow_everywhere(&host).err()),
            Effect::Restore { files, board, side } => {
                let context = self.context.clone();
                let worker_sender = self.worker_sender.clone();
                let tip = self.engine.run().tip.clone();
                tokio::task::spawn_blocking(move || {
                    let restored = restore::restore(&context, tip, &files, &board, side);
                    let _ = worker_sender
                        .blocking_send(WorkerMessage::Input(Input::Restored(restored)));
                });
            }
        }
        Ok(None)
    }

    /// Allows a rule for this run, and saves it for the project's later runs.
    fn allow(&self, rule: &str) -> Result<(), String> {
        self.context.rules.allow(rule).map_err(|cause| cause.to_string())?;
        let locations = &self.context.project.catalog.locations;
        let saved = match PermissionRequest::host_of_rule(rule) {
            Some(host) => save::allow_host(locations, host),
            None => save::allow_rule(locations, rule),
        };
        saved.map_err(|cause| format!("{rule} holds for this run only: {cause}"))
    }

    /// Allows a host for this run, and saves it for all projects.
    fn allow_everywhere(&self, host: &str) -> Result<(), String> {
        let rule = PermissionRequest::network_rule(host);
        self.context.rules.allow(&rule).map_err(|cause| cause.to_string())?;
        let saved = save::allow_host_everywhere(&self.context.project.catalog.locations, host);
        saved.map_err(|cause| format!("{host} is allowed for this run only: {cause}"))
    }
}
