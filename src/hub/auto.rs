//! Implements `--team auto`: a short, separate run in which a model chooses the team for the task.

use super::team_choice::{AUTO, candidates};
use super::{NewRun, Task, start};
use crate::engine::{Pace, StopReason};
use crate::project::{Error, Project, Result, RunOptions, Start};
use crate::text::headline;

/// Replaces the team `auto` in `new` with a model's choice, and adds the model's reason as a
/// notice. A run that names another team, or has a pasted task, is returned unchanged.
pub async fn pick_team(project: &Project, mut new: NewRun) -> Result<NewRun> {
    let (AUTO, Task::Text(task)) = (new.team.as_str(), &new.task) else { return Ok(new) };
    let picking = NewRun {
        task: Task::Text(task.clone()),
        team: AUTO.to_owned(),
        start: Start::Snapshot,
        pace: Pace::Auto,
        options: RunOptions { headless: true, ..new.options.clone() },
    };
    let mut client = start(project, picking)?;
    while client.next().await.is_some() {
        if client.run().is_stopped() {
            client.hang_up();
        }
    }
    let id = client.id();
    let run = client.run();
    let vote = run.latest_stage_run().and_then(|stage_run| run.vote(stage_run.jobs().next_back()?));
    let Some((vote, team)) =
        vote.and_then(|vote| Some((vote, *candidates(project).get(vote.option?)?)))
    else {
        let cause =
            match (run.stop(), run.steps.last().and_then(|step| step.history.failures.last())) {
                (Some(StopReason::Failed { reason: cause }), _) | (_, Some(cause)) => {
                    headline(cause, 300)
                }
                _ => format!("it is {}", run.status()),
            };
        return Err(Error::Usage(format!(
            "run {id} picked no team, so name one yourself: {cause}"
        )));
    };
    new.team.clone_from(&team.name);
    new.options.notice = Some(format!("run {id} picked the team {}: {}", team.name, vote.reason));
    Ok(new)
}
