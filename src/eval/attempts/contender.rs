//! Checks that a contender's attempts can be sealed, and describes the settings that they depend on.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use sha2::{Digest as _, Sha256};

use crate::backend::sandbox_status;
use crate::config::{BackendConfig, Config, ResolvedTeam};
use crate::engine::{Agent, Limits};
use crate::eval::record::Contender;
use crate::hub::AUTO;
use crate::project::options::settings;
use crate::project::{Error, Project, Result, RunOptions};
use crate::sandbox::{Mechanism, Protection};

pub(super) fn run_options(contender: &Contender, budget_usd: f64) -> RunOptions {
    RunOptions {
        headless: true,
        backend: contender.backend.clone(),
        model: contender.model.clone(),
        budget_usd: Some(budget_usd),
        ..RunOptions::default()
    }
}

/// Returns a hash of the contender's team, agents, models, limits and check. It fails if the
/// contender can't make a sealed attempt.
pub(super) fn fingerprint(
    project: &Project,
    contender: &Contender,
    budget_usd: f64,
) -> Result<String> {
    let config = &project.catalog.config;
    ensure_full_sandbox(config)?;
    let settings = settings(project, &run_options(contender, budget_usd), None)?;
    let ResolvedTeam { team, agents } = building_team(project, &contender.team)?;

    let of_agents = agents.iter().map(|agent| &agent.backend);
    let of_stages = team.stages.iter().map(|stage| &stage.backend);
    let of_patterns = team.stages.iter().flat_map(|stage| stage.pattern.backends());
    let names: BTreeSet<_> = of_agents
        .chain(of_stages)
        .flatten()
        .chain(of_patterns)
        .chain([&settings.backend])
        .collect();
    let mut backends = Vec::new();
    for (name, backend) in config.backends.iter().filter(|(name, _)| names.contains(name)) {
        sandbox_status::ensure_sealable(name, config).map_err(Error::Usage)?;
        backends.push(describe_backend(name, backend));
    }
    let conditions = json!({
        "name": contender.team,
        "team": team,
        "agents": Vec::from_iter(agents.iter().map(describe_agent)),
        "backend": settings.backend,
        "model": settings.model,
        "backends": backends,
        "limits": Limits { runs: None, ..settings.limits },
        "check": settings.check,
        "check_retries": settings.check_retries,
        "mode": config.consensus.mode,
    });
    Ok(hex::encode(Sha256::digest(conditions.to_string())))
}

/// The user's settings that have no effect in a sealed attempt, although the project may need them.
pub fn unavailable_settings(config: &Config) -> Vec<&'static str> {
    let sandbox = &config.sandbox;
    let copies_only_env_files = config.workspace.copy.iter().all(|glob| glob.contains(".env"));
    let settings = [
        ("sandbox.read", sandbox.read.is_empty()),
        ("sandbox.write", sandbox.write.is_empty()),
        ("sandbox.hosts", sandbox.hosts.is_empty()),
        ("sandbox.ports", sandbox.ports.is_empty()),
        ("sandbox.env", sandbox.env.is_empty()),
        ("workspace.copy (except for .env files)", copies_only_env_files),
    ];
    settings.into_iter().filter(|(_, is_unused)| !is_unused).map(|(name, _)| name).collect()
}

fn ensure_full_sandbox(config: &Config) -> Result<()> {
    let remedy = Protection::REMEDY;
    let why = match Protection::detect() {
        _ if !config.sandbox.enabled => {
            "the sandbox is turned off. Remove `sandbox.enabled = false` from the config".to_owned()
        }
        Protection::Full(Mechanism::Namespaces) => return Ok(()),
        Protection::Full(mechanism) => {
            format!("that takes Linux namespaces, and this system has {mechanism}. Run it on Linux")
        }
        Protection::FilesOnly { cause, .. } | Protection::None { cause } => {
            format!("the full sandbox doesn't work here ({cause}). To get it, {remedy}")
        }
    };
    Err(Error::Usage(format!("attempts can't be kept from reading the answer, because {why}")))
}

/// Resolves a team that can be given a task, and that the user has trusted if it needs that.
fn building_team(project: &Project, name: &str) -> Result<ResolvedTeam> {
    let resolved = project.catalog.resolve_team(name)?;
    let untrusted = project.catalog.untrusted();
    if let Some(file) = untrusted.and_then(|it| it.file_of_team(name, &resolved.agents)) {
        return Err(Error::Untrusted(file.display().to_string()));
    }
    if resolved.team.reviews || name == AUTO {
        return Err(Error::Usage(format!(
            "the team {name} doesn't build anything, so it can't solve a task; `harness-tui teams` lists the others"
        )));
    }
    Ok(resolved)
}

/// Describes an agent without the path of its file, which changes when the project is moved.
fn describe_agent(agent: &Agent) -> Value {
    let Agent { name, description, prompt, tools, skills, backend, model, effort, .. } = agent;
    let skills = [skills, &agent.skills_on_demand];
    json!([name, description, prompt, tools, skills, backend, model, effort, agent.safeguards])
}

/// Describes what decides a backend's answers. Its address and key are left out, so that correcting
/// them after an infrastructure failure keeps the results so far.
fn describe_backend(name: &str, backend: &BackendConfig) -> Value {
    let BackendConfig { kind, model, models, effort, context, script, .. } = backend;
    let script = script.as_ref().and_then(|file| std::fs::read(file).ok());
    let script = script.map(|bytes| hex::encode(Sha256::digest(bytes)));
    json!([name, kind.id, model, models, effort, context, script])
}
