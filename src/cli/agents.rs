//! `agents`: the agents in force.

use serde_json::{Value, json};

use super::{Global, Result, note, print_json, print_table, short_path};
use crate::engine::Agent;
use crate::text;

#[derive(clap::Args)]
pub struct Args {
    /// Print the list as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(global: &Global, args: Args) -> Result {
    let catalog = global.catalog()?;
    let agents = catalog.agents();
    if args.json {
        return print_json(&agents.into_iter().map(to_json).collect::<Vec<_>>());
    }
    let row = |agent: &&Agent| {
        [
            agent.name.clone(),
            text::headline(agent.model.as_deref().unwrap_or("-"), 20),
            text::headline(&tools(agent), 32),
            short_path(&catalog.locations, &agent.source),
            text::headline(&agent.description, 60),
        ]
    };
    print_table(["AGENT", "MODEL", "TOOLS", "SOURCE", "DESCRIPTION"], agents.iter().map(row))?;
    for agent in agents.iter().filter(|agent| catalog.is_replaced_in_built_in_teams(agent)) {
        let name = &agent.name;
        let file = short_path(&catalog.locations, &agent.source);
        note(format_args!(
            "note: the built-in teams don't use this `{name}`; to change that, move {file} to .harness/agents"
        ));
    }
    Ok(())
}

fn to_json(agent: &Agent) -> Value {
    json!({
        "name": agent.name,
        "description": agent.description,
        "model": agent.model,
        "tools": agent.tools.allowed,
        "skills": agent.skills,
        "skills_on_demand": agent.skills_on_demand,
        "color": agent.color,
        "source": agent.source,
        "backend": agent.backend,
        "disallowed_tools": agent.tools.denied,
        "read_only": agent.tools.read_only,
        "writes_as_lead": agent.writes_as_lead,
    })
}

fn tools(agent: &Agent) -> String {
    let limit = &agent.tools;
    let granted = match limit.allowed.as_deref() {
        None => "all".to_owned(),
        Some([]) => "none".to_owned(),
        Some(tools) => tools.join(", "),
    };
    let denied = if limit.denied.is_empty() {
        String::new()
    } else {
        format!(" but {}", limit.denied.join(", "))
    };
    let restriction = match (limit.read_only, agent.writes_as_lead) {
        (true, true) => "read-only unless lead: ",
        (true, false) => "read-only: ",
        (false, _) => "",
    };
    format!("{restriction}{granted}{denied}")
}
