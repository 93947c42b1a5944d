//! Lets the operator work in an agent's place, and hands the result back. These functions block,
//! and must be called within a tokio runtime.
//!
//! The operator's programs run outside the sandbox. They therefore get a worktree with the step's
//! files in which no agent has worked, and so has left no ignored file that a shell could execute.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use tokio::runtime::Handle;

use super::{Client, ClientRole, Update};
use crate::backend::{self, SessionRequest};
use crate::engine::CommandError;
use crate::engine::{ContinuedSession, OperatorCommand, Run, Step, StepId, StepOperation};
use crate::project::{Changes, Error, Project, Result, TryWorktree};
use crate::store::RunId;
use crate::{environment, turn::Failure};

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
    step: StepId,
    /// `None` if the run works in place.
    worktree: Option<TryWorktree>,
    program: Program,
}

enum Program {
    Command(Vec<OsString>),
    Session { backend: String, conversation: String, model: Option<String> },
}

impl Takeover {
    /// Interrupts the agent of `step` if it is at work, and prepares its files. If its work has
    /// ended, the files are the run's result.
    pub fn begin(project: &Project, id: &RunId, step: StepId, tool: TakeoverTool) -> Result<Self> {
        let journal = project.journal()?;
        let run = journal.replay(id)?;
        run.check_operation(step, StepOperation::Message)
            .map_err(|refusal| Error::Usage(refusal.to_string()))?;
        let step = run.recipient(&run[step]).id;
        if matches!(tool, TakeoverTool::AgentSession) {
            ensure_interactive(project, &run, &run[step])?;
        }
        let run = if run[step].is_running() { interrupt(project, id, step)? } else { run };
        let program = match tool {
            TakeoverTool::Shell => Program::Command(vec![environment::shell()]),
            TakeoverTool::Command(words) => Program::Command(words),
            TakeoverTool::AgentSession => {
                let exchange = run[step].history.exchanges.last();
                let session =
                    exchange.and_then(|last| Some((&last.backend, last.conversation.as_ref()?)));
                let Some((backend, conversation)) = session else {
                    return Err(Error::Usage(format!(
                        "step {step} has no session yet; let it work for a moment first"
                    )));
                };
                let model = run[step].history.route.as_ref().and_then(|route| route.model.clone());
                Program::Session {
                    backend: backend.clone(),
                    conversation: journal.text(conversation)?,
                    model,
                }
            }
        };
        let worktree = lease_files(project, id, &run, &run[step])?;
        Ok(Self { project: project.clone(), step, worktree, program })
    }

    pub fn folder(&self) -> &Path {
        self.worktree.as_ref().map_or(&self.project.catalog.locations.project, TryWorktree::folder)
    }

    /// Runs the operator's program on the terminal. Returns the command that hands the step back,
    /// and the program's failure if it had one. The edits count even then.
    pub fn run(mut self) -> Result<(OperatorCommand, Option<Error>)> {
        let (session, failure) = match self.run_program() {
            Ok(session) => (session, None),
            Err(failure) => (None, Some(failure)),
        };
        let change = self.worktree.map(TryWorktree::finish).transpose()?.flatten();
        Ok((OperatorCommand::HandBack { step: self.step, change, session }, failure))
    }

    fn run_program(&mut self) -> Result<Option<ContinuedSession>> {
        let folder = self.folder().to_owned();
        match (&self.program, &mut self.worktree) {
            (Program::Command(words), Some(worktree)) => worktree.run(words).map(|_| None),
            (Program::Command(words), None) => {
                let Some((program, arguments)) = words.split_first() else { return Ok(None) };
                let status = Command::new(program).args(arguments).current_dir(folder).status();
                status.map(|_| None).map_err(|cause| {
                    Error::Usage(format!(
                        "can't start {}: {cause}; check its name",
                        program.display()
                    ))
                })
            }
            (Program::Session { backend, conversation, model }, worktree) => {
                let root = match worktree {
                    Some(worktree) => {
                        worktree.prepare()?;
                        worktree.root()
                    }
                    None => &folder,
                };
                let request =
                    SessionRequest { conversation, model: model.as_deref(), root, folder: &folder };
                let opened = backend::open(backend, &self.project.catalog.config).map_err(usage)?;
                let interactive = opened.interactive().ok_or_else(|| not_interactive(backend))?;
                let conversation = interactive.run(&request).map_err(usage)?;
                Ok(conversation.map(|conversation| ContinuedSession { conversation, folder }))
            }
        }
    }
}

/// Refuses a step whose backend has no session to open, before its agent is interrupted for nothing.
fn ensure_interactive(project: &Project, run: &Run, step: &Step) -> Result<()> {
    let Some(route) = step.history.route.clone().or_else(|| run.route(step)) else { return Ok(()) };
    let backend = backend::open(&route.backend, &project.catalog.config).map_err(usage)?;
    if backend.interactive().is_some() { Ok(()) } else { Err(not_interactive(&route.backend)) }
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
                Update::Record(_) | Update::Activity(_) | Update::Skipped | Update::Broken(_) => {}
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
        return TryWorktree::lease(project, project.repo_of(id)?, commit, owner).map(Some);
    }
    let changes = Changes::of_run(project, id, run)?;
    let changes = changes
        .ok_or_else(|| Error::Usage(format!("run {id} has no files: its agents have no tools")))?;
    TryWorktree::begin(project, &changes).map(Some)
}

fn not_interactive(backend: &str) -> Error {
    Error::Usage(format!(
        "only sessions of Claude Code and Codex can be opened, and this step is on `{backend}`; send its agent a message instead"
    ))
}

fn usage(failure: Failure) -> Error {
    Error::Usage(failure.to_string())
}
