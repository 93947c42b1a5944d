//! Starts a hub for a new run or a stored one, after checking everything that can be checked in
//! advance.
//!
//! These functions block, for as long as a snapshot takes, and must be called within a tokio
//! runtime.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::thread::JoinHandle;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::driver::{Driver, Opening, ResumeSettings};
use super::ipc::first_client::FirstClient;
use super::ipc::server::Server;
use super::ipc::token::Token;
use super::{queue, team_choice};
use crate::backend::{self, sandbox_status};
use crate::config::ResolvedTeam;
use crate::engine::patterns::consensus_loop::AUTO_MODE;
use crate::engine::{Engine, Input, NewRunSpec, Pace, ReviewTarget, Run, Stage, WorkspaceMode};
use crate::project::Start;
use crate::project::issues::{self, TaskWithIssues};
use crate::project::options::{RunOptions, rules, settings, web_notices};
use crate::project::pull_request_review::{self, FetchedPullRequest};
use crate::project::redact::Secrets;
use crate::project::review_target::ChangeAuthor;
use crate::project::run_context::RunContext;
use crate::project::{Changes, Error, Project, Result, consensus, review_target};
use crate::store::{self, JournalWriter, RunId};
use crate::turn::Content;
use crate::turn::{Access, Commit};
use crate::workspace::Repo;
use crate::{permissions, protocol, tools};
use crate::{prompt, report};

/// A task longer than this is a file that was pasted by mistake.
const MAX_TASK_BYTES: usize = 1 << 20;

/// A request to start a run.
#[derive(Serialize, Deserialize)]
pub struct NewRun {
    pub task: Task,
    /// A team's name, or its file.
    pub team: String,
    pub start: Start,
    pub pace: Pace,
    pub options: RunOptions,
}

/// What a new run is asked to do.
#[derive(Serialize, Deserialize)]
pub enum Task {
    Text(Content),
    /// Any text that holds a delegation request.
    Pasted(String),
}

/// A new run that exists only in memory: no event is stored and no step has started.
pub(super) struct Prepared {
    pub engine: Engine,
    pub context: RunContext,
    resume: ResumeSettings,
}

pub(super) fn launch_new(
    project: &Project,
    new: NewRun,
    first_client: FirstClient,
) -> Result<JoinHandle<()>> {
    let Prepared { mut engine, context, resume } = prepare(project, new)?;
    first_client.ensure_connected().map_err(Error::Connection)?;
    let token = Token::read_or_make(&project.catalog.locations)?;
    let _ = engine.handle(Input::Token(token.hash()), Timestamp::now());
    // The runs that were queued before a restart come before this one.
    for problem in queue::restart_queued_runs(project) {
        let _ = engine.handle(Input::Notice(context.secrets.redact(problem)), Timestamp::now());
    }
    let writer = JournalWriter::create(
        &project.layout,
        &project.catalog.locations.state,
        context.run.clone(),
    )?;
    let server = Server::open(&first_client, &context, &mut engine, &token)?;
    Driver::spawn(engine, writer, Arc::new(context), resume, server, first_client, Opening::New)
}

pub(super) fn prepare(project: &Project, new: NewRun) -> Result<Prepared> {
    let NewRun { task, team, mut start, pace, options } = new;
    let pull_request = fetch_pull_request(project, &team, &task, &start)?;
    let (project, base) = &match &pull_request {
        Some(request) => {
            let (project, base) = project.read_from_copy(&request.base, ChangeAuthor::Outsider)?;
            (project, Some(base))
        }
        None => review_target::config_at_base(project, &team, &start)?,
    };
    if base.is_some() {
        start = pull_request.as_ref().map_or(Start::Snapshot, |it| Start::Ref(it.head.clone()));
    }
    let settings = settings(project, &options, None)?;
    let mut resolved = project.catalog.resolve_team_with_reflection(&team, options.reflect)?;
    if !options.race.is_empty() {
        // Open each backend now, so that a wrong name is refused before any contestant is paid for.
        for name in options.race.iter().filter_map(|route| route.backend.as_ref()) {
            backend::open(name, &project.catalog.config)
                .map_err(|cause| Error::Usage(cause.to_string()))?;
        }
        resolved = project.catalog.with_race(resolved, &options.race).map_err(Error::Usage)?;
    }
    if let Some(file) = project
        .catalog
        .untrusted()
        .and_then(|untrusted| untrusted.file_of_team(&team, &resolved.agents))
    {
        return Err(Error::Untrusted(file.display().to_string()));
    }
    let ResolvedTeam { mut team, agents } = resolved;
    if pull_request.is_some() && !team.reviews {
        return Err(Error::Usage(format!(
            "the team {} doesn't review changes on the request's base branch; name one that does",
            team.name
        )));
    }
    let mut separate = team.stages.iter().filter(|stage| stage.pattern.needs_worktrees());
    if let (Start::InPlace, Some(stage)) = (&start, separate.next()) {
        return Err(Error::Usage(format!(
            "the agents of a {} each need a worktree of their own; leave out --in-place",
            stage.pattern.name()
        )));
    }
    let choices = team_choice::offer_choices(project, &mut team);
    let consensus_settings = consensus::resolve_settings(project, &team, &options)?;
    let secrets = Secrets::of(&project.catalog.config);

    let images = match &task {
        Task::Text(content) => content.images.clone(),
        Task::Pasted(_) => Vec::new(),
    };
    let earlier_run = match &start {
        Start::Run(earlier) => Some(secrets.redact(describe_earlier_run(project, earlier)?)),
        Start::Snapshot | Start::Ref(_) | Start::InPlace => None,
    };
    let (task, pasted, mut notices) = match task {
        Task::Text(_) if let Some(request) = &pull_request => {
            let TaskWithIssues { text, notices } = request.task(&secrets);
            (checked_task(text)?, None, notices)
        }
        Task::Text(task) if team.reviews && task.text.trim().is_empty() => {
            ("Review the changes".to_owned(), None, Vec::new())
        }
        Task::Text(Content { text: typed, .. }) => {
            let task = checked_task(secrets.redact(project.catalog.expand_command(typed.clone())))?;
            let TaskWithIssues { text, mut notices } =
                issues::attach(project, &secrets, &typed, task, team.reviews)?;
            notices.extend(project.catalog.unknown_command(&typed));
            (text + &choices, None, notices)
        }
        Task::Pasted(text) => {
            let names: Vec<_> = agents.iter().map(|agent| agent.name.clone()).collect();
            let read = protocol::read_pasted(&secrets.redact(text), &names);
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
    let named = named.chain(team.stages.iter().flat_map(|stage| stage.pattern.backends()));
    let with_fallbacks = |name| settings.fallbacks.get(name).into_iter().flatten().chain([name]);
    let used: BTreeSet<_> =
        named.chain([&settings.backend]).flat_map(with_fallbacks).cloned().collect();
    let uses_program = used.iter().any(|name| {
        settings.backends.get(name).is_some_and(|capabilities| capabilities.is_program)
    });
    let agents: Vec<_> =
        agents.into_iter().map(|agent| (permissions::access(&agent.tools), agent)).collect();
    let uses_files =
        |stage: &Stage| stage.pattern.needs_project_files() || stage.pattern.needs_worktrees();
    let needs_files = uses_program
        || team.reviews
        || consensus_settings.is_some()
        || team.commands().next().is_some()
        || team.stages.iter().any(uses_files)
        || agents.iter().any(|(access, _)| *access != Access::None);

    tools::process::reap_orphans();
    crate::sandbox::remove_abandoned_temp_dirs();
    let id = RunId::random();
    let rules = rules(project, &options, &settings)?;
    let repo = (needs_files || start != Start::Snapshot).then(|| project.repo()).transpose()?;
    if let Some(repo) = repo.as_ref()
        && start != Start::InPlace
    {
        project.refuse_checkout_paths(repo, &settings, &team)?;
    }
    let mut workspace = repo
        .as_ref()
        .map_or(Ok(WorkspaceMode::None), |repo| prepare_workspace(project, repo, &id, start))?;
    if let (Some(repo), Some(base)) = (&repo, workspace.base()) {
        notices
            .extend(repo.snapshot_notices(base)?.into_iter().map(|notice| secrets.redact(notice)));
    }
    let mut target = None;
    if let (Some(repo), Some(tip)) = (&repo, &workspace.start().cloned()) {
        review_target::list_files_for_stages(project, repo, tip, &mut team)?;
        if team.reviews {
            let ref_name = format!("{id}/since");
            let fork = match (&pull_request, base) {
                (Some(request), _) => Some(repo.snapshot_ref(&request.fork_point, &ref_name)?),
                (None, Some(base)) => Some(repo.snapshot_fork_point(base, &ref_name)?),
                (None, None) => None,
            };
            let focus = pull_request.as_ref().map_or(&task, |request| &request.focus);
            let since = fork.clone().or(workspace.base().filter(|base| *base != tip).cloned());
            let diff = review_target::diff(project, repo, &rules, tip, since, focus, &ref_name)?;
            notices.extend(diff.notice().map(|notice| secrets.redact(notice)));
            // The check runs the change's own code, which may be a stranger's or may rewrite files.
            let is_contained = base.is_none() || project.has_sandbox() || options.check.is_some();
            target = Some(ReviewTarget {
                is_checked: is_contained && !workspace.is_in_place(),
                diff: secrets.redact(diff.text),
                base: base.clone(),
                pull_request: pull_request.as_ref().map(FetchedPullRequest::record),
            });
            if let Some(fork) = fork {
                let base = repo.with_instructions_of(&fork, tip, &format!("{id}/judged"))?;
                workspace = WorkspaceMode::Worktrees { start: base.clone(), base };
            }
        }
    }
    if workspace.base().is_some() {
        notices.extend(sandbox_status::gaps(
            &project.catalog.config,
            &used,
            workspace.is_in_place(),
        ));
    }
    if team.web {
        notices.extend(web_notices(project, &settings, &options));
    }
    notices.extend(
        project.catalog.untrusted().and_then(|untrusted| untrusted.file_of_servers()).map(|file| {
            format!("the MCP servers of {} are left out until `harness-tui trust`", file.display())
        }),
    );
    notices.extend(options.notice.clone());

    let agents = agents.into_iter().map(|(access, agent)| (agent, access)).collect();
    let spec = NewRunSpec {
        task,
        images,
        earlier_run,
        review_target: target,
        pasted,
        consensus: consensus_settings,
        team,
        agents,
        workspace,
        settings: settings.clone(),
        pace,
    };
    let mut engine = Engine::start(spec, Timestamp::now());
    for notice in notices {
        let _ = engine.handle(Input::Notice(notice), Timestamp::now());
    }
    Ok(Prepared {
        engine,
        context: RunContext::new(project.clone(), id, repo, rules, secrets),
        resume: ResumeSettings { options, settings },
    })
}

pub(super) fn launch_stored(
    project: &Project,
    id: RunId,
    options: &RunOptions,
    first_client: FirstClient,
) -> Result<JoinHandle<()>> {
    let mode = options.mode.clone().filter(|mode| mode != AUTO_MODE);
    reopen(project, id, options, first_client, Opening::Stored { mode })
}

/// Starts a hub for a queued run that has lost its own. It fails if the run is no longer queued.
pub(super) fn launch_queued(
    project: &Project,
    id: RunId,
    options: &RunOptions,
    first_client: FirstClient,
) -> Result<JoinHandle<()>> {
    reopen(project, id, options, first_client, Opening::Queued)
}

fn reopen(
    project: &Project,
    id: RunId,
    options: &RunOptions,
    first_client: FirstClient,
    opening: Opening,
) -> Result<JoinHandle<()>> {
    let locations = &project.catalog.locations;
    let writer = JournalWriter::reopen(&project.layout, &locations.state, id.clone());
    // If `keys/` can't be read, as in a sandbox, report the missing token as the cause.
    if let Err(store::Error::Key { .. } | store::Error::File { .. }) = writer {
        Token::read(locations)?;
    }
    let writer = writer?;
    tools::process::reap_orphans();
    crate::sandbox::remove_abandoned_temp_dirs();
    let run = writer.journal().replay(&id)?;
    match &opening {
        Opening::Stored { mode: Some(mode) } => {
            run.mode_named(mode).map_err(|error| Error::Usage(error.to_string()))?;
        }
        Opening::Queued if !run.is_only_queued() => {
            return Err(Error::Usage(format!("run {id} can't go on by itself")));
        }
        Opening::New | Opening::Stored { mode: None } | Opening::Queued => {}
    }
    let base = run.review_target.as_ref().and_then(|target| target.base.as_ref());
    let author =
        if reviews_pull_request(&run) { ChangeAuthor::Outsider } else { ChangeAuthor::User };
    let project = &match base {
        Some(base) => project.read_from_copy(base, author)?.0,
        None => project.clone(),
    };
    let settings = settings(project, options, Some(&run.settings))?;
    let repo = run.workspace.base().map(|_| project.repo_of(&id)).transpose()?;
    if let Some(repo) = &repo {
        repo.remove_stale_ref_locks(id.as_str())?;
    }
    if let Some(repo) = repo.as_ref()
        && options.check.is_some()
        && !run.workspace.is_in_place()
    {
        project.refuse_checkout_paths(repo, &settings, &run.team)?;
    }
    let token = Token::of_run(locations, writer.journal(), &id)?;
    let secrets = Secrets::of(&project.catalog.config);
    let context = Arc::new(RunContext::new(
        project.clone(),
        id,
        repo,
        rules(project, options, &settings)?,
        secrets,
    ));
    let mut engine = Engine::reopen(run);
    let server = Server::open(&first_client, &context, &mut engine, &token)?;
    Driver::spawn(
        engine,
        writer,
        context,
        ResumeSettings { options: options.clone(), settings },
        server,
        first_client,
        opening,
    )
}

/// Fetches the pull request that a reviewing team's task names, if it names one.
fn fetch_pull_request(
    project: &Project,
    team: &str,
    task: &Task,
    start: &Start,
) -> Result<Option<FetchedPullRequest>> {
    let Task::Text(task) = task else { return Ok(None) };
    let Some(named) = pull_request_review::find(project, team, &task.text)? else {
        return Ok(None);
    };
    if *start != Start::Snapshot {
        return Err(Error::Usage(
            "a pull request is reviewed against its own base; leave out --base, --from and --in-place"
                .to_owned(),
        ));
    }
    named.fetch(project).map(Some)
}

fn reviews_pull_request(run: &Run) -> bool {
    run.review_target.as_ref().is_some_and(|target| target.pull_request.is_some())
}

fn checked_task(task: String) -> Result<String> {
    match task.trim() {
        "" => Err(Error::Usage("the task is empty; say what the team should do".to_owned())),
        long if long.len() > MAX_TASK_BYTES => Err(Error::Usage(
            "the task is longer than 1 MiB; put the text in a file, and name the file".to_owned(),
        )),
        task => Ok(task.to_owned()),
    }
}

fn describe_earlier_run(project: &Project, id: &RunId) -> Result<String> {
    let journal = project.journal()?;
    let run = journal.replay(id)?;
    // The new run would take the request's files for the user's own, and set them up with logins.
    if reviews_pull_request(&run) {
        return Err(Error::Usage(format!(
            "run {id} reviewed a pull request; to work on that, check it out with `gh pr checkout`, and start a new run"
        )));
    }
    let files = Changes::of_run(project, id, &run)?.map(|changes| changes.files()).transpose()?;
    let diffstat = files.filter(|files| !files.is_empty()).map(|files| prompt::diffstat(&files));
    Ok(report::hand_off::earlier_run(&run, &journal, &diffstat.unwrap_or_default())?)
}

/// Takes the snapshot that the run starts from, and decides where its steps work.
fn prepare_workspace(
    project: &Project,
    repo: &Repo,
    id: &RunId,
    start: Start,
) -> Result<WorkspaceMode> {
    let ref_name = format!("{id}/base");
    let fresh = |base: Commit| WorkspaceMode::Worktrees { start: base.clone(), base };
    Ok(match start {
        Start::Snapshot => fresh(repo.snapshot(&ref_name)?),
        Start::Ref(name) => fresh(repo.snapshot_ref(&name, &ref_name)?),
        Start::InPlace => WorkspaceMode::InPlace { base: repo.snapshot_in_place(&ref_name)? },
        Start::Run(earlier) => {
            let run = project.journal()?.replay(&earlier)?;
            let changes = Changes::of_run(project, &earlier, &run)?;
            // A run in place has left its result in the project.
            let (WorkspaceMode::Worktrees { base, .. }, Some(Changes { to: start, .. })) =
                (run.workspace, changes)
            else {
                return Ok(fresh(repo.snapshot(&ref_name)?));
            };
            repo.pin(&start, &ref_name)?;
            WorkspaceMode::Worktrees { base, start }
        }
    })
}
