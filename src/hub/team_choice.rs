//! Turns the team `auto` into a vote among the other teams.

use crate::engine::{RequiredOutput, Team};
use crate::project::Project;
use crate::text::headline;

/// The name of the team that chooses a team for the task.
pub const AUTO: &str = "auto";

/// If `team` is `auto`, requires its last stage to choose a team, and returns the list of options
/// to append to the task. Returns an empty string for any other team.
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

pub(super) fn candidates(project: &Project) -> Vec<&Team> {
    let teams = project.catalog.teams().into_iter().map(|file| &file.team);
    teams.filter(|team| team.name != AUTO).collect()
}
