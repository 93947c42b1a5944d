//! Checks that a contender's attempts can be sealed, and describes the settings that they depend on.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use sha2::{Digest as _, Sha256};

use crate::backend::sandbox_status;
use crate::config::{BackendConfig, Config, ResolvedTeam};
use crate::engine::{Agent, Limits, Team};
use crate::hub::AUTO;
use crate::project::options::settings;
use crate::project::{Error, Project, Result, RunOptions};

/// Returns a hash of the contender's team, agents, models, limits and check. It fails if the
/// contender can't make a sealed attempt.
pub(super) fn fingerprint(project: &Project, name: &str, options: &RunOptions) -> Result<String> {
    let config = &project.catalog.config;
    // Attempts are graded on this machine, wherever they are made.
    sandbox_status::ensure_full_sandbox(config).map_err(Error::Usage)?;
    let ResolvedTeam { team, agents } = building_team(project, name)?;
    let mut conditions = json!({
        "name": name,
        "team": team,
        "agents": Vec::from_iter(agents.iter().map(describe_agent)),
        "mode": config.consensus.mode,
    });
    conditions["settings"] = match &options.host {
        // A host checks its own backends when an attempt starts.
        Some(host) => {
            project.ensure_valid_and_trusted()?;
            project.catalog.host(host).map_err(Error::Usage)?;
            let limits = Limits { runs: None, ..config.limits };
            json!([options, limits, config.workspace.check, config.check_retries])
        }
        None => local_settings(project, &team, &agents, options)?,
    };
    Ok(hex::encode(Sha256::digest(conditions.to_string())))
}

/// Describes the backends and settings of an attempt on this machine, and checks that they can be
/// sealed.
fn local_settings(
    project: &Project,
    team: &Team,
    agents: &[Agent],
    options: &RunOptions,
) -> Result<Value> {
    let config = &project.catalog.config;
    let settings = settings(project, options, None)?;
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
    Ok(json!({
        "backend": settings.backend,
        "model": settings.model,
        "backends": backends,
        "limits": Limits { runs: None, ..settings.limits },
        "check": settings.check,
        "check_retries": settings.check_retries,
    }))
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
