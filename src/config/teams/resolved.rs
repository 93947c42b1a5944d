//! A team together with every agent that a run of it can reach.

use std::collections::BTreeMap;

use crate::config::agents::file::AgentFile;
use crate::config::agents::registry::TeamOrigin;
use crate::config::{Catalog, Problem, Problems, problem};
use crate::engine::{Agent, Team};

/// The reflector of an agent that names none.
const REFLECTOR: &str = "reflector";

/// In its agents, `reflector` is set exactly where reflection is on, and every name is exact.
#[derive(Clone, Debug, PartialEq)]
pub struct ResolvedTeam {
    pub team: Team,
    pub agents: Vec<Agent>,
}

impl Catalog {
    /// The team that `team` names, with its agents.
    pub fn resolve_team(&self, team: &str) -> Result<ResolvedTeam, Problems> {
        self.resolve_team_with_reflection(team, false)
    }

    /// `reflect` turns reflection on: for the agents that name a reflector, or else for all that write.
    pub fn resolve_team_with_reflection(
        &self,
        team: &str,
        reflect: bool,
    ) -> Result<ResolvedTeam, Problems> {
        let file = self.team(team)?;
        let asker = file.asker();
        let named = file
            .team
            .agents()
            .into_iter()
            .filter_map(|name| self.agent_registry.get(name, asker)?.ok());
        let agents = self.with_aides(named.collect(), asker, reflect)?;
        Ok(ResolvedTeam { agents, team: file.team })
    }

    /// An agent that joins a run under way, with its reflector and its senior. Empty if no agent
    /// has that name.
    pub fn newcomer(&self, name: &str) -> Result<Vec<Agent>, Problems> {
        let named = self.agent_registry.in_force().filter(|file| file.agent.name == name);
        self.with_aides(named.collect(), TeamOrigin::User, false)
    }

    fn with_aides(
        &self,
        named: Vec<&AgentFile>,
        asker: TeamOrigin,
        reflect: bool,
    ) -> Result<Vec<Agent>, Problems> {
        let has_own = named.iter().any(|file| file.agent.safeguards.reflector.is_some());
        let (mut agents, mut aides, mut problems) = (BTreeMap::new(), Vec::new(), Vec::new());
        for found in named {
            let mut agent = found.agent.clone();
            let writes = crate::permissions::access(&agent.tools) == crate::turn::Access::Write;
            let guards = &mut agent.safeguards;
            guards.reflect |= reflect && if has_own { guards.reflector.is_some() } else { writes };
            let reflector = guards.reflector.take().unwrap_or_else(|| REFLECTOR.to_owned());
            let mut exact = |name: String| {
                let aide = self
                    .aide(found, &name, asker)
                    .map_err(|problem| problems.push(problem))
                    .ok()?;
                aides.push(aide);
                Some(aide.name.clone())
            };
            guards.reflector = guards.reflect.then_some(reflector).and_then(&mut exact);
            guards.escalate_to = guards.escalate_to.take().and_then(&mut exact);
            agents.insert(agent.name.clone(), agent);
        }
        for aide in aides {
            let plain = || Agent { safeguards: Default::default(), ..aide.clone() };
            agents.entry(aide.name.clone()).or_insert_with(plain);
        }
        Problems::ok_if_none(problems, agents.into_values().collect())
    }

    /// What is wrong with the reflector and the senior that an agent's file names.
    pub(in crate::config) fn missing_aides(&self, file: &AgentFile) -> Vec<Problem> {
        let guards = &file.agent.safeguards;
        let names = guards.reflector.iter().chain(&guards.escalate_to);
        names.filter_map(|name| self.aide(file, name, TeamOrigin::User).err()).collect()
    }

    fn aide(&self, of: &AgentFile, name: &str, asker: TeamOrigin) -> Result<&Agent, Problem> {
        match self.agent_registry.get(name, asker) {
            Some(found) => found.map(|file| &file.agent).map_err(Clone::clone),
            None => {
                let hint = problem::suggest(
                    name,
                    self.agent_registry.all(asker).map(|file| file.agent.name.as_str()),
                );
                let is_senior = of.agent.safeguards.escalate_to.as_deref() == Some(name);
                let line = if is_senior { of.escalate_to_line } else { of.reflector_line };
                Err(Problem::new(&of.agent.source, format!("unknown agent `{name}`"), hint)
                    .at(line))
            }
        }
    }
}
