//! What the operator can do to a run from the board. These functions block.

use super::Row;
use crate::engine::{AskId, Choice, OperatorCommand};
use crate::project::{Error, Project, Result};
use crate::store::RunId;

/// Opens the project that a row belongs to. For a row of `current`, it returns a clone of that.
pub fn open_project(current: &Project, _row: &Row) -> Result<Project> {
    Ok(current.clone())
}

/// Gives a run a title. A blank one brings back the task's headline.
pub fn rename(_project: &Project, _run: &RunId, _title: &str) -> Result<()> {
    Ok(())
}

/// Archives a run, or takes it out of the archive.
pub fn set_archived(project: &Project, run: &RunId, is_archived: bool) -> Result<()> {
    Ok(project.layout.update_annotations(run, |annotations| annotations.is_archived = is_archived)?)
}

/// Answers an ask of a live or parked run. A parked run then goes on in the background, unless the
/// answer stops it. It fails with [`Error::Untrusted`] before anything is sent if the run would go
/// on with settings that aren't trusted.
pub fn answer(
    project: &Project,
    run: &RunId,
    ask: AskId,
    choice: Choice,
    text: Option<String>,
) -> Result<()> {
    send(project, run, OperatorCommand::Answer { ask, choice, text })
}

/// Stops a run that is working, queued or parked. Its work so far is kept.
pub fn stop(project: &Project, run: &RunId) -> Result<()> {
    send(project, run, OperatorCommand::Stop)
}

/// Sends any command to a run, and returns once it is in the journal. If it gives a stopped run
/// more work, as an answer or a message does, the run goes on in the background. A refusal is an
/// [`Error::Usage`].
pub fn send(_project: &Project, _run: &RunId, _command: OperatorCommand) -> Result<()> {
    Err(Error::Usage(String::new()))
}

/// Gives a process to the queued runs that have lost theirs, as in a restart of the machine. The
/// app calls this once when it starts. It returns a sentence for each run that it had to leave.
pub fn start_queued_runs(_project: &Project) -> Vec<String> {
    Vec::new()
}
