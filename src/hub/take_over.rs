//! Lets the operator work in an agent's place, and hands the result back. These functions block,
//! and must be called within a tokio runtime.
//!
//! The operator's programs run outside the sandbox. They therefore get a worktree with the step's
//! files in which no agent has worked, and so has left no ignored file that a shell could execute.

use std::ffi::OsString;
use std::path::Path;

use tokio::runtime::Handle;

use super::{Client, ClientRole, Update};
use crate::backend::{self, SessionRequest};
use crate::engine::CommandError;
use crate::engine::{ContinuedSession, OperatorCommand, Run, Step, StepId, StepOperation};
use crate::project::{Changes, Error, Project, Result, TryWorktree};
use crate::store::RunId;
use crate::turn::Failure;

/// What the operator works in.
#[derive(Clone)]
pub enum TakeoverTool {
    Shell,
    /// This program, with its arguments.
    Command(Vec<OsString>),
    /// The agent's own session, in its program.
    AgentSession,
}

/// A step that the operator has taken over.
pub struct Takeover {
    project: Project,
    /// The step as it was once its agent had stopped.
    step: Step,
    /// `None` if the run works in place.
    worktree: Option<TryWorktree>,
    tool: TakeoverTool,
}

impl Takeover {
    /// Interrupts the agent of `step` if it is at work, and prepares its files. If its work has
    /// ended, the files are the run's result.
    pub fn begin(project: &Project, id: &RunId, step: StepId, tool: TakeoverTool) -> Result<Self> {
        let run = project.journal()?.replay(id)?;
        run.check_operation(step, StepOperation::Message)
            .map_err(|refusal| Error::Usage(refusal.to_string()))?;
        let step = run.recipient(&run[step]).id;
        if let (TakeoverTool::AgentSession, Some(remote)) = (&tool, project.layout.remote_run(id)?)
        {
            return Err(Error::Usage(format!(
                "the agent's session is on {}; send it a message, or take over in a shell",
                remote.host
            )));
        }
        // A backend without sessions is refused first, so that its agent isn't interrupted in vain.
        if matches!(tool, TakeoverTool::AgentSession)
            && let Some(route) = run[step].history.route.clone().or_else(|| run.route(&run[step]))
        {
            backend::ensure_interactive(&route.backend, &project.catalog.config).map_err(usage)?;
        }
        let run = if run[step].is_running() { interrupt(project, id, step)? } else { run };
        let worktree = lease_files(project, id, &run, &run[step])?;
        Ok(Self { project: project.clone(), step: run[step].clone(), worktree, tool })
    }

    pub fn folder(&self) -> &Path {
        self.worktree.as_ref().map_or(&self.project.catalog.locations.project, TryWorktree::folder)
    }

    /// Runs the operator's program on the terminal. Returns the command that hands the step back,
    /// and the program's failure if it had one. The edits count even then.
    pub fn run(mut self) -> Result<(OperatorCommand, Option<Error>)> {
        let (session, failure) = match self.run_tool() {
            Ok(session) => (session, None),
            Err(failure) => (None, Some(failure)),
        };
        let change = self.worktree.map(TryWorktree::finish).transpose()?.flatten();
        Ok((OperatorCommand::HandBack { step: self.step.id, change, session }, failure))
    }

    fn run_tool(&mut self) -> Result<Option<ContinuedSession>> {
        let command = match &self.tool {
            TakeoverTool::Shell => &[][..],
            TakeoverTool::Command(words) => words,
            TakeoverTool::AgentSession => return self.open_session(),
        };
        match &mut self.worktree {
            Some(worktree) => worktree.run(command)?,
            None => self.project.run_in_place(command)?,
        };
        Ok(None)
    }

    fn open_session(&mut self) -> Result<Option<ContinuedSession>> {
        let Step { id, history, .. } = &self.step;
        let last = history.exchanges.last();
        let Some((backend, conversation)) =
            last.and_then(|last| Some((&last.backend, last.conversation.as_ref()?)))
        else {
            return Err(Error::Usage(format!(
                "step {id} has no session yet; let it work for a moment first"
            )));
        };
        if let Some(worktree) = &mut self.worktree {
            worktree.prepare()?;
        }
        let folder = self.folder();
        let request = SessionRequest {
            conversation: &self.project.journal()?.text(conversation)?,
            model: history.route.as_ref().and_then(|route| route.model.as_deref()),
            root: self.worktree.as_ref().map_or(folder, TryWorktree::root),
            folder,
        };
        let conversation = backend::open_session(backend, &self.project.catalog.config, &request)
            .map_err(usage)?;
        Ok(conversation
            .map(|conversation| ContinuedSession { conversation, folder: folder.to_owned() }))
    }
}

/// Interrupts a running step, and returns the run once the step's attempt has ended.
fn interrupt(project: &Project, id: &RunId, step: StepId) -> Result<Run> {
    let lost = || Error::Usage(format!("no hub is running step {step}; resume the run first"));
    let mut client =
        Client::connect(project, id, ClientRole::Observer)?.ok_or_else(lost)?.caught_up()?;
    let next = |client: &mut Client| Handle::current().block_on(client.next()).ok_or_else(lost);
    // An agent that has a message waiting starts again at once, and is then interrupted once more.
    while client.run()[step].is_running() {
        client.send(OperatorCommand::InterruptStep { step });
        loop {
            match next(&mut client)? {
                Update::Accepted | Update::Refused(CommandError::StepNotRunning(_)) => break,
                Update::Refused(refusal) => return Err(Error::Usage(refusal.to_string())),
                Update::Record(_)
                | Update::Activity(_)
                | Update::Skipped
                | Update::Broken(_)
                | Update::Link(_) => {}
            }
        }
        while client.run()[step].is_running() && client.run()[step].interrupting {
            next(&mut client)?;
        }
    }
    Ok(client.run().clone())
}

fn lease_files(
    project: &Project,
    id: &RunId,
    run: &Run,
    step: &Step,
) -> Result<Option<TryWorktree>> {
    if run.workspace.is_in_place() {
        return Ok(None);
    }
    if let Some(commit) = run.unfinished_work(step) {
        let owner = format!("{id}/take-over-{}", step.id);
        return TryWorktree::lease(project, id, commit, owner).map(Some);
    }
    let changes = Changes::of_run(project, id, run)?;
    let changes = changes
        .ok_or_else(|| Error::Usage(format!("run {id} has no files: its agents have no tools")))?;
    TryWorktree::begin(project, &changes).map(Some)
}

fn usage(failure: Failure) -> Error {
    Error::Usage(failure.to_string())
}
