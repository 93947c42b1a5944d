//! Checks a new run's input against the backends and settings of the machine that it is on, and
//! begins the run in memory.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::driver::ResumeSettings;
use super::new_run::{RunInput, Task};
use crate::backend::{self, sandbox_status};
use crate::engine::patterns::consensus_loop::ConsensusSettings;
use crate::engine::{Engine, Input, NewRunSpec, RunSettings, Stage};
use crate::permissions::{self, Rules};
use crate::project::options::{rules, settings, web_notices};
use crate::project::redact::Secrets;
use crate::project::run_context::RunContext;
use crate::project::{Error, Project, Result, consensus};
use crate::protocol::{self, DelegationRequest};
use crate::turn::{Access, Content};
use crate::workspace::Repo;

/// What this machine's config adds to a run's input.
pub(super) struct RunSetup {
    pub settings: RunSettings,
    pub rules: Rules,
    consensus: Option<ConsensusSettings>,
    /// The backends that the run may use, with their fallbacks.
    backends: BTreeSet<String>,
    /// The pasted request, if the task is one, and the notices from reading it.
    pasted: Option<(DelegationRequest, Vec<String>)>,
}

/// A new run that exists only in memory: no event is stored and no step has started.
pub(super) struct Prepared {
    pub engine: Engine,
    pub context: RunContext,
    pub resume: ResumeSettings,
}

impl RunSetup {
    pub fn new(project: &Project, input: &RunInput) -> Result<Self> {
        let RunInput { task, team, agents, options, .. } = input;
        let config = &project.catalog.config;
        let settings = settings(project, options, None)?;
        // Open each backend now, so that a wrong name is refused before any contestant is paid for.
        for name in options.race.iter().filter_map(|route| route.backend.as_ref()) {
            backend::open(name, config).map_err(|cause| Error::Usage(cause.to_string()))?;
        }

        let named = agents.iter().map(|agent| &agent.backend);
        let named = named.chain(team.stages.iter().map(|stage| &stage.backend)).flatten();
        let named = named.chain(team.stages.iter().flat_map(|stage| stage.pattern.backends()));
        let with_fallbacks =
            |name| settings.fallbacks.get(name).into_iter().flatten().chain([name]);
        let backends: BTreeSet<_> =
            named.chain([&settings.backend]).flat_map(with_fallbacks).cloned().collect();
        // The team was checked against the backends of the user's machine, which may be another.
        if let Some(name) = backends.iter().find(|name| !config.backends.contains_key(*name)) {
            return Err(Error::Usage(format!(
                "the team {} uses the backend `{name}`; add [backends.{name}] to {}",
                team.name,
                project.catalog.locations.user_config().display()
            )));
        }
        if project.is_sealed() {
            sandbox_status::ensure_full_sandbox(config).map_err(Error::Usage)?;
            for name in &backends {
                sandbox_status::ensure_sealable(name, config).map_err(Error::Usage)?;
            }
        }

        let pasted = match task {
            Task::Text(_) => None,
            Task::Pasted(text) => {
                let names: Vec<_> = agents.iter().map(|agent| agent.name.clone()).collect();
                let read = protocol::read_pasted(text, &names);
                Some(read.map_err(|cause| Error::Usage(cause.to_string()))?)
            }
        };
        Ok(Self {
            consensus: consensus::resolve_settings(project, team, options)?,
            rules: rules(project, options, &settings)?,
            settings,
            backends,
            pasted,
        })
    }

    /// Whether anything in the run can read or write the project's files.
    pub fn needs_files(&self, RunInput { team, agents, .. }: &RunInput) -> bool {
        let is_program = |name| self.settings.backends.get(name).is_some_and(|it| it.is_program);
        let uses_files =
            |stage: &Stage| stage.pattern.needs_project_files() || stage.pattern.needs_worktrees();
        self.backends.iter().any(is_program)
            || team.reviews
            || self.consensus.is_some()
            || team.commands().next().is_some()
            || team.stages.iter().any(uses_files)
            || agents.iter().any(|agent| permissions::access(&agent.tools) != Access::None)
    }

    pub fn begin(self, project: &Project, input: RunInput, repo: Option<Repo>) -> Prepared {
        let notices = self.notices(project, &input);
        let Self { settings, rules, consensus, pasted, .. } = self;
        let pasted = pasted.map(|(request, _)| request);
        let Content { text: task, images } = match input.task {
            Task::Text(content) => content,
            Task::Pasted(_) => {
                let title = pasted.as_ref().and_then(|it| it.plan.clone().or(it.task_id.clone()));
                title.unwrap_or_else(|| "Carry out a delegation request".to_owned()).into()
            }
        };
        let agents = input.agents.into_iter().map(|agent| {
            let access = permissions::access(&agent.tools);
            (agent, access)
        });
        let spec = NewRunSpec {
            task,
            images,
            earlier_run: input.earlier_run,
            review_target: input.review_target,
            pasted,
            consensus,
            team: input.team,
            agents: agents.collect(),
            workspace: input.workspace,
            settings: settings.clone(),
            pace: input.pace,
        };
        let mut engine = Engine::start(spec, Timestamp::now());
        for notice in notices {
            let _ = engine.handle(Input::Notice(notice), Timestamp::now());
        }
        let secrets = Secrets::of(&project.catalog.config);
        Prepared {
            engine,
            context: RunContext::new(project.clone(), input.id, repo, rules, secrets),
            resume: ResumeSettings { options: input.options, settings },
        }
    }

    /// What the operator is told when the run starts.
    fn notices(&self, project: &Project, input: &RunInput) -> Vec<String> {
        let catalog = &project.catalog;
        let mut notices = self.pasted.as_ref().map(|(_, read)| read.clone()).unwrap_or_default();
        notices.extend(input.notices.iter().cloned());
        if input.workspace.base().is_some() {
            let is_in_place = input.workspace.is_in_place();
            notices.extend(sandbox_status::gaps(&catalog.config, &self.backends, is_in_place));
        }
        if input.team.web {
            notices.extend(web_notices(project, &self.settings, &input.options));
        }
        notices.extend(catalog.untrusted().and_then(|it| it.file_of_servers()).map(|file| {
            format!("the MCP servers of {} are left out until `harness-tui trust`", file.display())
        }));
        notices.extend(input.options.notice.clone());
        notices
    }
}
