//! What the operator can do to a run from the board. These functions block.

use std::io;

use futures::executor::block_on;

use super::Row;
use crate::config::{Catalog, Locations};
use crate::engine::{Choice, CommandError, OperatorCommand, RunStatus};
use crate::hub::{self, Client, ClientRole, Update, background};
use crate::project::{Error, Project, Result, RunOptions};
use crate::store::{Layout, RunId};
use crate::text::headline;

const MAX_TITLE_CHARS: usize = 120;

/// Opens the project that a row belongs to. For a row of `current`, it returns a clone of that.
pub fn open_project(current: &Project, row: &Row) -> Result<Project> {
    if row.key.project == current.layout.id() {
        return Ok(current.clone());
    }
    let folder = &row.project.folder;
    let moved = || {
        Error::Usage(format!(
            "the project of run {} is no longer in {}; start harness-tui where it is now",
            row.key.run,
            folder.display()
        ))
    };
    if !folder.is_dir() {
        return Err(moved());
    }
    let Catalog { locations, config, .. } = &*current.catalog;
    let locations = Locations { project: folder.clone(), ..locations.clone() };
    // A live run can be reached even if its project's config is broken.
    let project = Project::open(Catalog::load_unchecked(locations, config.config_file.as_deref()))?;
    if project.layout.id() == row.key.project { Ok(project) } else { Err(moved()) }
}

/// Gives a run a title. A blank one brings back the task's headline.
pub fn rename(project: &Project, run: &RunId, title: &str) -> Result<()> {
    let title = headline(&project.redact(title.to_owned()), MAX_TITLE_CHARS);
    let title = Some(title).filter(|title| !title.is_empty());
    Ok(project.layout.update_annotations(run, |annotations| annotations.title = title)?)
}

/// Archives a run, or takes it out of the archive. A run that is working, queued or waiting for an
/// answer can't be archived.
pub fn set_archived(project: &Project, id: &RunId, is_archived: bool) -> Result<()> {
    if is_archived && !project.layout.annotations(id)?.is_discarded {
        let run = project.journal()?.view(id)?;
        let is_active = match run.status() {
            RunStatus::Running | RunStatus::Queued => true,
            RunStatus::Cancelled => false,
            RunStatus::Waiting
            | RunStatus::Interrupted
            | RunStatus::Completed
            | RunStatus::Failed => run.inbox().next().is_some(),
        };
        if is_active {
            return Err(Error::Usage(format!("run {id} hasn't ended; stop it, then archive it")));
        }
    }
    Ok(project
        .layout
        .update_annotations(id, |annotations| annotations.is_archived = is_archived)?)
}

/// Stops a run that is working, queued or parked. Its work so far is kept.
pub fn stop(project: &Project, run: &RunId) -> Result<()> {
    send(project, run, OperatorCommand::Stop)
}

/// Sends any command to a run, and returns once it is in the journal. If it gives a stopped run
/// more work, as an answer or a message does, the run goes on in the background. A refusal is an
/// [`Error::Usage`].
pub fn send(project: &Project, run: &RunId, command: OperatorCommand) -> Result<()> {
    let refused = |refusal: CommandError| Error::Usage(refusal.to_string());
    let mut client = connect(project, run)?;
    let should_resume = gives_work(&command);
    request(&mut client, command)?.map_err(refused)?;
    if !should_resume || !client.run().is_stopped() {
        return Ok(());
    }
    match request(&mut client, OperatorCommand::Resume)? {
        Ok(()) | Err(CommandError::AlreadyCompleted | CommandError::AlreadyRunning) => Ok(()),
        Err(refusal) => Err(refused(refusal)),
    }
}

/// Whether a stopped run should be resumed once its hub has accepted this command.
pub fn gives_work(command: &OperatorCommand) -> bool {
    match command {
        OperatorCommand::Answer { choice, .. } => !matches!(choice, Choice::Abort | Choice::Stop),
        other => matches!(
            other,
            OperatorCommand::Rewind { .. }
                | OperatorCommand::EditMessage { .. }
                | OperatorCommand::UndoRewind
                | OperatorCommand::Pick { .. }
                | OperatorCommand::AddStep { .. }
                | OperatorCommand::Adopt { .. }
                | OperatorCommand::Rebase { .. }
                | OperatorCommand::Message { .. }
                | OperatorCommand::InterruptWith { .. }
                | OperatorCommand::Dispatch { .. }
                | OperatorCommand::DispatchReady
                | OperatorCommand::ApprovePlan { .. }
                | OperatorCommand::AnswerPlan { .. }
        ),
    }
}

/// Gives a process to the queued runs and the remote runs that have lost theirs, as in a restart of
/// the machine. The app calls this once when it starts. It returns a sentence for each queued run
/// that it had to leave.
pub fn restart_lost_processes(project: &Project) -> Vec<String> {
    let problems = hub::restart_lost_processes(project);
    // A row says itself why its host can't be reached.
    hub::remote::catch_up(&Layout::all(&project.catalog.locations).unwrap_or_default());
    problems
}

/// Connects to the run's hub, and starts one in the background if it has none.
fn connect(project: &Project, run: &RunId) -> Result<Client> {
    let join = || Client::connect(project, run, ClientRole::Observer);
    if let Some(client) = join()? {
        return client.caught_up();
    }
    let untrusted = project.catalog.untrusted().filter(|untrusted| untrusted.has_config_settings());
    if let Some(untrusted) = untrusted {
        return Err(Error::Untrusted(untrusted.file.display().to_string()));
    }
    // If this fails, another process may just have started a hub for the run.
    background::open(project, run, RunOptions::default(), ClientRole::Observer)
        .or_else(|error| join()?.ok_or(error)?.caught_up())
}

/// Sends a command, and waits until the hub has accepted or refused it.
fn request(
    client: &mut Client,
    command: OperatorCommand,
) -> Result<std::result::Result<(), CommandError>> {
    client.send(command);
    loop {
        let cause = match block_on(client.next()) {
            Some(Update::Accepted) => return Ok(Ok(())),
            Some(Update::Refused(refusal)) => return Ok(Err(refusal)),
            Some(Update::Record(_) | Update::Activity(_) | Update::Skipped | Update::Link(_)) => {
                continue;
            }
            Some(Update::Broken(cause)) => cause,
            None => "it ended before it had answered; try again".to_owned(),
        };
        return Err(Error::Connection(io::Error::other(cause)));
    }
}
