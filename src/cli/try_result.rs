//! `try`: a shell, or a command, in a worktree of a run's result.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt as _;

use super::runtime::{Signals, runtime};
use super::{Error, Global, Result, control, note};
use crate::engine::OperatorCommand;
use crate::project::DevServer;
use crate::project::{Changes, TryWorktree};
use crate::text::count;

/// The exit code of a shell whose command was ended by Ctrl-C.
const INTERRUPTED: i32 = 130;

#[derive(clap::Args)]
pub struct Args {
    /// The run's id, or the start of it [default: the latest]
    run: Option<String>,
    /// Start the dev server that `workspace.run` names, on a free port
    #[arg(long, conflicts_with = "command")]
    serve: bool,
    /// What to run there [default: your shell]
    #[arg(last = true)]
    command: Vec<OsString>,
}

pub(super) fn run(global: &Global, args: Args) -> Result {
    let (project, id, run) = global.stored_run(args.run.as_deref())?;
    let changes = Changes::of_run(&project, &id, &run)?;
    let changes = changes.ok_or_else(|| {
        Error::usage(format!("run {id} has no files to try: its agents have no tools"))
    })?;
    // Ctrl-C is for the operator's program. This process must live on to record what it did.
    let runtime = runtime()?;
    let _signals = runtime.block_on(async { Signals::new() })?;
    if args.serve {
        let server = DevServer::prepare(&project, &changes)?;
        note(server.announcement());
        return match server.run()?.code() {
            Some(0 | INTERRUPTED) | None => Ok(()),
            Some(code) => Err(Error::failed(format!("the dev server ended with exit code {code}"))
                .hint("check `run` under [workspace] in the config")),
        };
    }
    let mut worktree = TryWorktree::begin(&project, &changes)?;
    if args.command.is_empty() {
        let folder = worktree.folder().display();
        note(format_args!(
            "You are in {folder}, with the result of run {id}. Your edits join the run when you exit."
        ));
    }
    let status = worktree.run(&args.command)?;

    let mut outcome = Ok(());
    if let Some(change) = worktree.finish()? {
        let files = count(change.files.len(), "file");
        let are_kept = |refusal: Error| {
            refusal
                .hint(format!("your edits are kept, and `harness-tui try {id}` starts with them"))
        };
        let mut controller =
            control::RunController::connect(&project, id.clone()).map_err(are_kept)?;
        // All that a completed run has left to do is to merge the edits and check them.
        let was_completed = controller.run().is_completed();
        controller.wait_until(|run| run.rewinds.in_progress().is_none())?;
        controller.send_command(OperatorCommand::Adopt { change }).map_err(are_kept)?;
        note(format_args!("Your edits to {files} are a step of run {id} now."));
        if was_completed && controller.owns_run() {
            outcome = controller.resume(&project);
        } else {
            if was_completed {
                controller.send_command(OperatorCommand::Resume)?;
            }
            note(control::resume_hint(&id, &controller.close()?));
        }
    }
    match status.code().or(status.signal().map(|signal| 128 + signal)) {
        Some(code) if code != 0 && !args.command.is_empty() => std::process::exit(code),
        _ => outcome,
    }
}
