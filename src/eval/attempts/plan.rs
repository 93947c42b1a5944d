//! Lists the attempts of an evaluation.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::json;
use sha2::{Digest as _, Sha256};

use super::contender;
use crate::engine::Pace;
use crate::eval::record::{AttemptOutcome, AttemptRecord, Contender};
use crate::eval::task::Task;
use crate::hub::{self, NewRun};
use crate::project::{Error, Project, Result, RunOptions, Start};

/// How many bytes of its hash an attempt's key keeps.
const KEY_BYTES: usize = 8;

/// What the user has asked an evaluation to do.
pub struct EvaluationRequest {
    pub task_folder: PathBuf,
    pub contenders: Vec<Contender>,
    /// How many attempts each contender makes at each task.
    pub repeats: usize,
    /// The budget of each attempt.
    pub budget_usd: f64,
    /// The host that makes the attempts, unless that is this machine.
    pub host: Option<String>,
}

/// One attempt of a contender at a task, before it is made.
pub struct PlannedAttempt {
    pub task: Arc<Task>,
    pub contender: Contender,
    /// Which of the contender's attempts at this task it is, counted from 1.
    pub repeat: usize,
    /// Identifies the attempt together with all the conditions under which it is made.
    pub(super) key: String,
    /// The [`contender::fingerprint`] that went into the key.
    fingerprint: String,
    options: RunOptions,
}

/// Returns the attempts in the order in which to make them. All contenders get a task before any
/// gets the next, so that an evaluation which stops early can still be compared task by task.
pub(super) fn attempts(
    project: &Project,
    tasks: Vec<Task>,
    request: &EvaluationRequest,
) -> Result<Vec<PlannedAttempt>> {
    let mut contenders: Vec<(&Contender, RunOptions, String)> = Vec::new();
    for contender in &request.contenders {
        let options = RunOptions {
            headless: true,
            host: request.host.clone(),
            backend: contender.backend.clone(),
            model: contender.model.clone(),
            budget_usd: Some(request.budget_usd),
            ..RunOptions::default()
        };
        let fingerprint = contender::fingerprint(project, &contender.team, &options)?;
        if contenders.iter().all(|(.., known)| *known != fingerprint) {
            contenders.push((contender, options, fingerprint));
        }
    }
    let tasks: Vec<_> = tasks.into_iter().map(Arc::new).collect();
    let mut attempts = Vec::new();
    for repeat in 1..=request.repeats {
        for task in &tasks {
            for (contender, options, fingerprint) in &contenders {
                let conditions = json!([task.id, task.statement, &**task, fingerprint, repeat]);
                attempts.push(PlannedAttempt {
                    task: task.clone(),
                    contender: (*contender).clone(),
                    repeat,
                    key: hex::encode(&Sha256::digest(conditions.to_string())[..KEY_BYTES]),
                    fingerprint: fingerprint.clone(),
                    options: options.clone(),
                });
            }
            // Whoever goes first may fill a provider's cache for the others, so they take turns.
            contenders.rotate_left(usize::from(!request.contenders.is_empty()));
        }
    }
    Ok(attempts)
}

impl PlannedAttempt {
    /// Fails if the contender's files have been edited since the evaluation was planned. Each
    /// attempt reads them anew, so its result would be stored under the wrong key.
    pub(super) fn ensure_unchanged(&self, project: &Project) -> Result<()> {
        let now = project.with_catalog(project.catalog.reload()?);
        if contender::fingerprint(&now, &self.contender.team, &self.options)? == self.fingerprint {
            return Ok(());
        }
        Err(Error::Usage(format!(
            "the team {}, its agents or its settings changed during the evaluation; undo the change \
             to go on, or run the evaluation again to measure the new version",
            self.contender.team
        )))
    }

    pub(super) fn new_run(&self) -> NewRun {
        NewRun {
            task: hub::Task::Text(self.task.statement.clone().into()),
            team: self.contender.team.clone(),
            start: Start::Snapshot,
            pace: Pace::Auto,
            options: self.options.clone(),
        }
    }

    /// The record of an attempt that couldn't be started or resumed. It keeps the run, the cost and
    /// the time of the `earlier` record.
    pub(super) fn infrastructure_failure(
        &self,
        reason: String,
        earlier: Option<&AttemptRecord>,
    ) -> AttemptRecord {
        AttemptRecord {
            task: self.task.id.clone(),
            contender: self.contender.clone(),
            repeat: self.repeat,
            run: earlier.and_then(|earlier| earlier.run.clone()),
            outcome: AttemptOutcome::InfrastructureFailure { reason },
            cost_usd: earlier.map_or(Some(0.0), |earlier| earlier.cost_usd),
            seconds: earlier.map_or(0.0, |earlier| earlier.seconds),
        }
    }
}
