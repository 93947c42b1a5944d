//! Turns a team's work into a race, for `--best-of` and `--race`.

use super::resolved::ResolvedTeam;
use crate::config::Catalog;
use crate::engine::patterns::PatternConfig;
use crate::engine::patterns::race::{ContestantConfig, DEFAULT_JUDGE, Race};
use crate::engine::patterns::single::Single;
use crate::engine::{Reroute, Stage};
use crate::permissions;
use crate::turn::Access;

impl Catalog {
    /// Gives the team a race with one contestant for each of `routes`. That replaces the
    /// contestants of the race that it has, or else the one agent that does its work. The error is
    /// for the operator.
    pub fn with_race(
        &self,
        mut team: ResolvedTeam,
        routes: &[Reroute],
    ) -> Result<ResolvedTeam, String> {
        let index = stage_to_race(&team)?;
        let stage = &mut team.team.stages[index];
        let (listed, judge) = match &stage.pattern {
            PatternConfig::Race(race) => (race.contestants.clone(), race.judge.clone()),
            PatternConfig::Single(Single { agent }) => {
                let contestant =
                    ContestantConfig { agent: agent.clone(), backend: None, model: None };
                (vec![contestant], DEFAULT_JUDGE.to_owned())
            }
            pattern => {
                return Err(format!(
                    "the team {} does its work in a {}, which can't be raced; try --team solo or hub",
                    team.team.name,
                    pattern.name()
                ));
            }
        };
        let contestant = |(route, listed): (&Reroute, &ContestantConfig)| match &route.backend {
            Some(_) => ContestantConfig {
                agent: listed.agent.clone(),
                backend: route.backend.clone(),
                model: route.model.clone(),
            },
            None => listed.clone(),
        };
        let contestants = routes.iter().zip(listed.iter().cycle()).map(contestant).collect();
        if team.agents.iter().all(|agent| agent.name != judge) {
            team.agents.extend(self.resolve_added_agent(&judge).map_err(|it| it.to_string())?);
        }
        stage.pattern = PatternConfig::Race(Race { contestants, judge });
        Ok(team)
    }
}

/// The index of the team's race, or else of its only stage that changes files.
fn stage_to_race(ResolvedTeam { team, agents }: &ResolvedTeam) -> Result<usize, String> {
    if let Some(index) = team.stages.iter().position(|stage| Race::of(stage).is_some()) {
        return Ok(index);
    }
    let writes = |name: &str| {
        let mut named = agents.iter().filter(|agent| agent.name == name);
        named.any(|agent| permissions::access(&agent.tools) == Access::Write)
    };
    let builds = |stage: &Stage| {
        let participants = stage.pattern.participants().into_iter().map(|it| it.agent);
        !stage.pattern.only_judges(stage)
            && participants.chain(stage.delegates.iter().map(String::as_str)).any(writes)
    };
    let building: Vec<_> =
        (0..team.stages.len()).filter(|index| builds(&team.stages[*index])).collect();
    match building[..] {
        [index] => Ok(index),
        [] => Err(format!("the team {} changes no files, so there is nothing to race", team.name)),
        _ => Err(format!(
            "the team {} changes files in several stages; give one of them pattern = \"race\", or try --team solo or hub",
            team.name
        )),
    }
}
