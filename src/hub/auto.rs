//! `--team auto`: a short run of its own, whose result is the choice of a team.

use super::{Error, NewRun, Project, Result, RunOptions, Start, Task, start};
use crate::engine::{Pace, RequiredOutput, StopReason, Team};
use crate::text::headline;

pub const AUTO: &str = "auto";

/// The run that was asked for, with a model's choice in the place of `auto`, and its reason as a notice.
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
        if client.run().stop.is_some() {
            client.hang_up();
        }
    }
    let (id, run) = (client.id(), client.run());
    let vote = run.latest_stage_run().and_then(|pass| run.vote(pass.jobs().next_back()?));
    let Some((vote, team)) =
        vote.and_then(|vote| Some((vote, *candidates(project).get(vote.option?)?)))
    else {
        let cause =
            match (&run.stop, run.steps.last().and_then(|step| step.history.failures.last())) {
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

/// Has the team `auto` owe a choice, and gives back what its task must say of the options.
pub(super) fn offer_choices(project: &Project, team: &mut Team) -> String {
    let Some(stage) = team.stages.last_mut().filter(|_| team.name == AUTO) else {
        return String::new();
    };
    let teams = candidates(project);
    stage.required_output = Some(RequiredOutput::Choice(teams.len()));
    let line = |(number, team): (usize, &Team)| {
        format!("\n{number}. {}: {}", team.name, headline(&team.description, 240))
    };
    let lines: String = (1..).zip(teams).map(line).collect();
    format!("\n\nWhich team should be given this task?\n{lines}")
}

fn candidates(project: &Project) -> Vec<&Team> {
    let teams = project.catalog.teams().into_iter().map(|file| &file.team);
    teams.filter(|team| team.name != AUTO).collect()
}
