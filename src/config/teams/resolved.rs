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

/// Which agents have their work checked by a reflector.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reflection {
    /// Only the agents whose own files ask for reflection.
    AsConfigured,
    /// Also the agents that name a reflector or, if none does, all agents that write.
    TurnedOn,
}

impl Catalog {
    /// The team that `team` names, with its agents.
    pub fn resolve_team(&self, team: &str) -> Result<ResolvedTeam, Problems> {
        self.resolve(team, Reflection::AsConfigured)
    }

    /// Like [`Self::resolve_team`]. With `reflect`, reflection is turned on for the agents that
    /// name a reflector or, if none does, for all agents that write.
    pub fn resolve_team_with_reflection(
        &self,
        team: &str,
        reflect: bool,
    ) -> Result<ResolvedTeam, Problems> {
        self.resolve(team, if reflect { Reflection::TurnedOn } else { Reflection::AsConfigured })
    }

    fn resolve(&self, team: &str, reflection: Reflection) -> Result<ResolvedTeam, Problems> {
        let file = self.team(team)?;
        let asker = file.asker();
        let named = file
            .team
            .agents()
            .into_iter()
            .filter_map(|name| self.agent_registry.get(name, asker)?.ok());
        let agents =
            self.with_support_agents(named.collect(), &file.team.leads(), asker, reflection)?;
        Ok(ResolvedTeam { agents, team: file.team })
    }

    /// An agent that joins a run under way, with its reflector and its escalation target. Empty if
    /// no agent has that name.
    pub fn resolve_added_agent(&self, name: &str) -> Result<Vec<Agent>, Problems> {
        let named = self.agent_registry.in_force().filter(|file| file.agent.name == name);
        self.with_support_agents(named.collect(), &[], TeamOrigin::User, Reflection::AsConfigured)
    }

    /// Returns the named agents, together with the reflectors and escalation targets that they
    /// need. `leads` has the names of those that lead the team.
    fn with_support_agents(
        &self,
        named: Vec<&AgentFile>,
        leads: &[&str],
        asker: TeamOrigin,
        reflection: Reflection,
    ) -> Result<Vec<Agent>, Problems> {
        let any_names_reflector =
            named.iter().any(|file| file.agent.safeguards.reflector.is_some());
        let (mut agents, mut support_agents, mut problems) =
            (BTreeMap::new(), Vec::new(), Vec::new());
        for found in named {
            let mut agent = found.agent.clone();
            if agent.writes_as_lead && leads.contains(&agent.name.as_str()) {
                agent.tools.read_only = false;
            }
            let writes = crate::permissions::access(&agent.tools) == crate::turn::Access::Write;
            let guards = &mut agent.safeguards;
            if reflection == Reflection::TurnedOn {
                guards.reflect |=
                    if any_names_reflector { guards.reflector.is_some() } else { writes };
            }
            let reflector = guards.reflector.take().unwrap_or_else(|| REFLECTOR.to_owned());
            let mut exact = |name: String| {
                let support_agent = self
                    .find_support_agent(found, &name, asker)
                    .map_err(|problem| problems.push(problem))
                    .ok()?;
                support_agents.push(support_agent);
                Some(support_agent.name.clone())
            };
            guards.reflector = guards.reflect.then_some(reflector).and_then(&mut exact);
            guards.escalate_to = guards.escalate_to.take().and_then(&mut exact);
            agents.insert(agent.name.clone(), agent);
        }
        for support_agent in support_agents {
            let plain = || Agent { safeguards: Default::default(), ..support_agent.clone() };
            agents.entry(support_agent.name.clone()).or_insert_with(plain);
        }
        Problems::ok_if_none(problems, agents.into_values().collect())
    }

    /// What is wrong with the reflector and the escalation target that an agent's file names.
    pub(in crate::config) fn missing_support_agents(&self, file: &AgentFile) -> Vec<Problem> {
        let guards = &file.agent.safeguards;
        let names = guards.reflector.iter().chain(&guards.escalate_to);
        names
            .filter_map(|name| self.find_support_agent(file, name, TeamOrigin::User).err())
            .collect()
    }

    fn find_support_agent(
        &self,
        of: &AgentFile,
        name: &str,
        asker: TeamOrigin,
    ) -> Result<&Agent, Problem> {
        match self.agent_registry.get(name, asker) {
            Some(found) => found.map(|file| &file.agent).map_err(Clone::clone),
            None => {
                let hint = problem::suggest(
                    name,
                    self.agent_registry.all(asker).map(|file| file.agent.name.as_str()),
                );
                let is_escalation_target = of.agent.safeguards.escalate_to.as_deref() == Some(name);
                let line =
                    if is_escalation_target { of.escalate_to_line } else { of.reflector_line };
                Err(Problem::new(&of.agent.source, format!("unknown agent `{name}`"), hint)
                    .at(line))
            }
        }
    }
}
