//! Starts a hub, on a new run or a stored one, once all that can be checked beforehand has been.
//!
//! Both block, for as long as a snapshot takes, and must be called within a tokio runtime.

use std::sync::Arc;

use jiff::Timestamp;

use super::driver::Driver;
use super::order::Crew;
use super::redact::Secrets;
use super::{Changes, Client, Error, Project, Result};
use crate::catalog::{BackendKind, Cast};
use crate::engine::{Attendance, Engine, Ground, Input, Launch, Pace, Settings, Traits};
use crate::store::{RunId, Writer};
use crate::text::nearest;
use crate::tools::{self, Rules};
use crate::turn::{Access, Commit};
use crate::workspace::Repo;
use crate::{backend, reply};

/// A task longer than this is a file that was pasted by mistake.
const TASK_BYTES: usize = 1 << 20;

pub struct NewRun {
    pub task: Task,
    /// A team's name, or its file.
    pub team: String,
    pub start: Start,
    pub pace: Pace,
    pub options: Options,
}

pub enum Task {
    Text(String),
    /// Any text that holds a delegation request.
    Pasted(String),
}

/// What a run's steps start from.
#[derive(Clone, Debug, Default, PartialEq)]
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

/// What the operator sets over the config.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub headless: bool,
    pub backend: Option<String>,
    pub model: Option<String>,
    pub check: Option<String>,
    pub allow: Vec<String>,
    pub budget_usd: Option<f64>,
}

pub fn start(project: &Project, new: NewRun) -> Result<Client> {
    let NewRun { task, team, start, pace, options } = new;
    let settings = settings(project, &options, None)?;
    let Cast { team, agents } = project.catalog.cast(&team)?;
    let secrets = Secrets::of(&project.catalog.config);

    let (task, pasted, notices) = match task {
        Task::Text(task) => (checked_task(secrets.redact(task))?, None, Vec::new()),
        Task::Pasted(text) => {
            let names: Vec<_> = agents.iter().map(|agent| agent.name.clone()).collect();
            let read = reply::read_pasted(&secrets.redact(text), &names);
            let (request, notices) = read.map_err(|cause| Error::Usage(cause.to_string()))?;
            let task = request.plan.clone().or(request.task_id.clone());
            (
                task.unwrap_or_else(|| "Carry out a delegation request".to_owned()),
                Some(request),
                notices,
            )
        }
    };

    let named = agents.iter().map(|agent| &agent.backend);
    let named = named.chain(team.stages.iter().map(|stage| &stage.backend)).flatten();
    let uses_program = named
        .chain([&settings.backend])
        .any(|name| settings.backends.get(name).is_some_and(|traits| traits.program));
    let agents: Vec<_> =
        agents.into_iter().map(|agent| (tools::access(&agent.tools), agent)).collect();
    let needs_files = uses_program || agents.iter().any(|(access, _)| *access != Access::None);

    tools::process::reap_orphans();
    let id = RunId::random();
    let rules = rules(project, &options)?;
    let repo = (needs_files || start != Start::Snapshot).then(|| project.repo()).transpose()?;
    let ground =
        repo.as_ref().map_or(Ok(Ground::None), |repo| ground(project, repo, &id, start))?;
    let writer = Writer::create(&project.layout, id.clone())?;

    let agents = agents.into_iter().map(|(access, agent)| (agent, access)).collect();
    let launch = Launch { task, pasted, team, agents, ground, settings: settings.clone(), pace };
    let mut engine = Engine::start(launch, Timestamp::now());
    for notice in notices {
        let _ = engine.handle(Input::Notice(notice), Timestamp::now());
    }
    let crew = Arc::new(Crew::new(project.clone(), id, repo, rules, secrets));
    Driver::spawn(engine, writer, crew, settings)
}

/// Takes over a stored run, which stays stopped until it is sent [`Resume`](crate::engine::Command::Resume).
pub fn open(project: &Project, id: RunId, options: &Options) -> Result<Client> {
    let writer = Writer::reopen(&project.layout, id.clone())?;
    tools::process::reap_orphans();
    let run = writer.journal().replay(&id)?;
    let settings = settings(project, options, Some(&run.settings))?;
    let repo = run.ground.base().map(|_| project.repo_of(&id)).transpose()?;
    let secrets = Secrets::of(&project.catalog.config);
    let crew = Arc::new(Crew::new(project.clone(), id, repo, rules(project, options)?, secrets));
    Driver::spawn(Engine::reopen(run), writer, crew, settings)
}

fn checked_task(task: String) -> Result<String> {
    match task.trim() {
        "" => Err(Error::Usage("the task is empty; say what the team should do".to_owned())),
        long if long.len() > TASK_BYTES => Err(Error::Usage(
            "the task is longer than 1 MiB; put the text in a file, and name the file".to_owned(),
        )),
        task => Ok(task.to_owned()),
    }
}

/// Flags win; then what the run had, where the config would otherwise change it unasked.
fn settings(project: &Project, options: &Options, earlier: Option<&Settings>) -> Result<Settings> {
    let (catalog, config) = (&project.catalog, &project.catalog.config);
    if let Some(untrusted) = catalog.untrusted() {
        return Err(Error::Untrusted(untrusted.file.display().to_string()));
    }
    let kept = earlier.filter(|_| options.backend.is_none());
    let backend =
        options.backend.as_ref().or(kept.map(|kept| &kept.backend)).or(config.backend.as_ref());
    let backend = backend.ok_or(Error::NoBackend)?;
    match config.backends.get(backend).map(|backend| backend.kind) {
        // A stored run can be answered or rewound without its backend.
        None if kept.is_some() => {}
        None => {
            let known = || config.backends.keys().map(String::as_str);
            let hint = match nearest(backend, known()) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => format!("choose from {}", known().collect::<Vec<_>>().join(", ")),
            };
            return Err(Error::Usage(format!("there is no backend `{backend}`; {hint}")));
        }
        // A mistake in a script is one in the config, and no reason to begin a run.
        Some(BackendKind::Script) => {
            backend::open(backend, config).map_err(|cause| Error::Usage(cause.to_string()))?;
        }
        Some(_) => {}
    }

    let traits = config.backends.iter().map(|(name, backend)| {
        (name.clone(), Traits { parallel: backend.parallel, program: backend.kind.is_program() })
    });
    let own_budget =
        earlier.filter(|earlier| earlier.own_budget).map(|earlier| earlier.limits.budget_usd);
    let own_budget = options.budget_usd.or(own_budget);
    let mut limits = config.limits;
    limits.budget_usd = own_budget.unwrap_or(limits.budget_usd);
    let check = options.check.as_ref().or(earlier.and_then(|earlier| earlier.check.as_ref()));
    Ok(Settings {
        attendance: if options.headless { Attendance::Headless } else { Attendance::Attached },
        backend: backend.clone(),
        model: options.model.clone().or(kept.and_then(|kept| kept.model.clone())),
        backends: traits.collect(),
        limits,
        own_budget: own_budget.is_some(),
        check: check
            .or(config.workspace.check.as_ref())
            .filter(|check| !check.trim().is_empty())
            .cloned(),
    })
}

fn rules(project: &Project, options: &Options) -> Result<Rules> {
    let mut permissions = project.catalog.config.permissions.clone();
    permissions.allow.extend(options.allow.iter().cloned());
    Rules::new(&permissions).map_err(|cause| Error::Usage(cause.to_string()))
}

fn ground(project: &Project, repo: &Repo, id: &RunId, start: Start) -> Result<Ground> {
    let keep = format!("{id}/base");
    let fresh = |base: Commit| Ground::Worktrees { start: base.clone(), base };
    Ok(match start {
        Start::Snapshot => fresh(repo.snapshot(&keep)?),
        Start::Ref(name) => fresh(repo.resolve(&name, &keep)?),
        Start::InPlace => Ground::InPlace { base: repo.snapshot(&keep)? },
        Start::Run(earlier) => {
            let run = project.journal()?.replay(&earlier)?;
            let changes = Changes::of_run(project, &earlier, &run)?;
            // A run in place has left its result in the project.
            let (Ground::Worktrees { base, .. }, Some(Changes { to: start, .. })) =
                (run.ground, changes)
            else {
                return Ok(fresh(repo.snapshot(&keep)?));
            };
            repo.hold(&start, &keep)?;
            Ground::Worktrees { base, start }
        }
    })
}
