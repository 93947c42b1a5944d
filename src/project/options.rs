//! Works out a run's settings. The operator's flags override the run's earlier settings, which
//! override the config.

use serde::{Deserialize, Serialize};

use super::{Error, Project, Result};
use crate::backend;
use crate::engine::{BackendCapabilities, OperatorPresence, Reroute, RunSettings};
use crate::models::Effort;
use crate::permissions::{Effect, Rules, WrittenRules};
use crate::protocol::Rating;
use crate::store::RunId;

/// How many times a failing check goes back to an agent, unless the config says otherwise.
const CHECK_RETRIES: usize = 2;

/// What a run's steps start from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Start {
    /// A snapshot of the project as it stands.
    #[default]
    Snapshot,
    InPlace,
    /// A branch, tag or commit of the user's.
    Ref(String),
    /// An earlier run's result.
    Run(RunId),
}

/// The operator's flags for a run, which override the config.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RunOptions {
    pub headless: bool,
    /// The host that a new run goes to. Without one, it stays on this machine.
    #[serde(default)]
    pub host: Option<String>,
    pub backend: Option<String>,
    pub model: Option<String>,
    pub effort: Option<Effort>,
    pub check: Option<String>,
    pub allow: Vec<String>,
    pub budget_usd: Option<f64>,
    pub reflect: bool,
    /// The backend and model of each contestant, if the team's work is to be a race.
    #[serde(default)]
    pub race: Vec<Reroute>,
    /// The mode of the team's consensus loops.
    pub mode: Option<String>,
    pub rating: Rating,
    /// Allows searching and fetching.
    pub web: bool,
    /// A notice to show at the start of the run.
    pub notice: Option<String>,
}

/// Returns the settings for a new run, or for a stored run that had the settings `earlier`. Flags
/// take precedence. A stored run then keeps the choices that the config would otherwise change
/// silently, such as its backend.
pub(crate) fn settings(
    project: &Project,
    options: &RunOptions,
    earlier: Option<&RunSettings>,
) -> Result<RunSettings> {
    let config = &project.catalog.config;
    project.ensure_valid_and_trusted()?;
    let kept = if options.backend.is_none() { earlier } else { None };
    let backend =
        options.backend.as_ref().or(kept.map(|kept| &kept.backend)).or(config.backend.as_ref());
    // Without a default, the judge of a race runs on the first contestant's backend.
    let backend = backend.or(options.race.first().and_then(|route| route.backend.as_ref()));
    let backend = backend.ok_or(Error::NoBackend)?;
    match config.backends.get(backend).map(|backend| backend.kind) {
        // A stored run can be answered or rewound without its backend.
        None if kept.is_some() => {}
        Some(kind) if kind.calls_a_model() => {}
        // Open the backend now, so that an unknown name or a mistake in a script fails before the
        // run starts.
        None | Some(_) => {
            backend::open(backend, config).map_err(|cause| Error::Usage(cause.to_string()))?;
        }
    }

    let capabilities = config.backends.iter().map(|(name, backend)| {
        // Even Ollama counts as paid: it forwards some models to a hosted service, and prices the
        // others at zero.
        let paid = backend.kind.calls_a_model();
        let parallel = backend.parallel;
        let program = backend.kind.is_program();
        (name.clone(), BackendCapabilities { parallel, is_program: program, is_paid: paid })
    });
    let with_fallback = config.backends.iter().filter(|(_, backend)| !backend.fallback.is_empty());
    let own_budget =
        earlier.filter(|earlier| earlier.own_budget).map(|earlier| earlier.limits.budget_usd);
    let own_budget = options.budget_usd.or(own_budget);
    let mut limits = config.limits;
    limits.budget_usd = own_budget.unwrap_or(limits.budget_usd);
    // A run never loses its check, which would let it end untested.
    let earlier_check =
        earlier.and_then(|earlier| Some((earlier.check.as_ref()?, earlier.check_follows_config)));
    let configured = config.workspace.check.as_ref().filter(|check| !check.trim().is_empty());
    let (check, check_follows_config) = match (&options.check, earlier_check) {
        (Some(flag), _) => (Some(flag), false),
        (None, Some((earlier, false))) => (Some(earlier), false),
        (None, earlier) => (configured.or(earlier.map(|(check, _)| check)), true),
    };
    Ok(RunSettings {
        presence: if options.headless {
            OperatorPresence::Headless
        } else {
            OperatorPresence::Attached
        },
        backend: backend.clone(),
        model: options.model.clone().or(kept.and_then(|kept| kept.model.clone())),
        effort: options.effort.or(earlier.and_then(|earlier| earlier.effort)),
        backends: capabilities.collect(),
        fallbacks: with_fallback
            .map(|(name, backend)| (name.clone(), backend.fallback.clone()))
            .collect(),
        limits,
        own_budget: own_budget.is_some(),
        budget_set: own_budget.is_some() || config.budget_set,
        web: options.web || earlier.is_some_and(|earlier| earlier.web),
        check: check.filter(|check| !check.trim().is_empty()).cloned(),
        check_follows_config: check_follows_config && check.is_some(),
        check_retries: config.check_retries.unwrap_or(CHECK_RETRIES),
    })
}

pub(crate) fn rules(
    project: &Project,
    options: &RunOptions,
    settings: &RunSettings,
) -> Result<Rules> {
    let mut permissions = project.catalog.config.permissions.clone();
    permissions.add(Effect::Allow, &options.allow);
    if settings.web {
        permissions.add(Effect::Allow, ["WebSearch", "WebFetch"]);
    }
    parse_rules(&permissions)
}

pub(crate) fn parse_rules(permissions: &WrittenRules) -> Result<Rules> {
    Rules::new(permissions).map_err(|cause| Error::Usage(cause.to_string()))
}

pub(crate) fn web_notices(
    project: &Project,
    settings: &RunSettings,
    options: &RunOptions,
) -> Vec<String> {
    let config = &project.catalog.config;
    let backend = &settings.backend;
    let kind = config.backends.get(backend).map(|backend| backend.kind);
    let searches = kind.is_some_and(|kind| kind.capabilities.has_web_search);
    let no_search = (!searches && config.mcp.is_empty()).then(|| {
        format!("{backend} has no web search and no MCP server is configured, so this team can only fetch addresses that it knows")
    });
    let rules_only = (options.headless && !options.web).then(|| {
        "only the sites that a rule allows can be reached; --web allows all, for this run"
            .to_owned()
    });
    no_search.into_iter().chain(rules_only).collect()
}
