//! Starts a hub for a new run or a stored one, after checking everything that can be checked in
//! advance.
//!
//! These functions block, for as long as a snapshot takes, and must be called within a tokio
//! runtime.

use std::sync::Arc;
use std::thread::JoinHandle;

use jiff::Timestamp;

use super::driver::{Driver, Opening, ResumeSettings};
use super::ipc::first_client::FirstClient;
use super::ipc::server::Server;
use super::ipc::token::Token;
use super::new_run::{NewRun, ResolvedRun, RunInput, reviews_pull_request};
use super::queue;
use super::run_setup::{Prepared, RunSetup};
use crate::engine::patterns::consensus_loop::AUTO_MODE;
use crate::engine::{Engine, Input};
use crate::project::options::{RunOptions, rules, settings};
use crate::project::redact::Secrets;
use crate::project::review_target::ChangeAuthor;
use crate::project::run_context::RunContext;
use crate::project::{Error, Project, Result, Start};
use crate::store::{self, JournalWriter, RunId};
use crate::tools;

pub(super) fn launch_new(
    project: &Project,
    new: NewRun,
    first_client: FirstClient,
) -> Result<JoinHandle<()>> {
    launch_prepared(project, prepare(project, new)?, first_client)
}

/// Starts a hub on a host, for a run whose input and commits have come from the user's machine.
pub(super) fn launch_received(
    project: &Project,
    input: RunInput,
    first_client: FirstClient,
) -> Result<JoinHandle<()>> {
    let setup = RunSetup::new(project, &input)?;
    let repo = project.repo_of(&input.id)?;
    project.refuse_checkout_paths(&repo, &setup.settings, &input.team)?;
    launch_prepared(project, setup.begin(project, input, Some(repo)), first_client)
}

pub(super) fn prepare(project: &Project, new: NewRun) -> Result<Prepared> {
    let mut run = ResolvedRun::new(project, new)?;
    let setup = RunSetup::new(&run.project, &run.input)?;
    let needs_snapshot = setup.needs_files(&run.input) || run.start != Start::Snapshot;
    let repo = needs_snapshot.then(|| run.project.repo()).transpose()?;
    if let Some(repo) = &repo {
        if run.start != Start::InPlace {
            run.project.refuse_checkout_paths(repo, &setup.settings, &run.input.team)?;
        }
        run.take_snapshot(repo, &setup.rules)?;
    }
    Ok(setup.begin(&run.project, run.input, repo))
}

fn launch_prepared(
    project: &Project,
    Prepared { mut engine, context, resume }: Prepared,
    first_client: FirstClient,
) -> Result<JoinHandle<()>> {
    clean_up_after_killed_hubs();
    first_client.ensure_connected().map_err(Error::Connection)?;
    let token = Token::read_or_make(&project.catalog.locations)?;
    let _ = engine.handle(Input::Token(token.hash()), Timestamp::now());
    // The runs that were queued before a restart come before this one.
    for problem in queue::restart_lost_processes(project) {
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

/// Starts a hub for a run that lost its own when its pod was replaced. The run goes on at once.
pub(super) fn launch_continued(
    project: &Project,
    id: RunId,
    options: &RunOptions,
    first_client: FirstClient,
) -> Result<JoinHandle<()>> {
    reopen(project, id, options, first_client, Opening::Continued)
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
    clean_up_after_killed_hubs();
    let run = writer.journal().replay(&id)?;
    match &opening {
        Opening::Stored { mode: Some(mode) } => {
            run.mode_named(mode).map_err(|error| Error::Usage(error.to_string()))?;
        }
        Opening::Queued if !run.is_only_queued() => {
            return Err(Error::Usage(format!("run {id} can't go on by itself")));
        }
        Opening::New | Opening::Stored { mode: None } | Opening::Queued | Opening::Continued => {}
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

fn clean_up_after_killed_hubs() {
    tools::process::reap_orphans();
    crate::sandbox::remove_abandoned_temp_dirs();
}
