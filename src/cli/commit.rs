//! `commit`: commits a run's changes with the user's identity, signing and hooks.

use tokio_util::sync::CancellationToken;

use super::options::SessionArgs;
use super::runtime::{Signals, block_on};
use super::{Error, ErrorKind, Global, Result, confirm, control, launch, note, print, show};
use crate::engine::{OperatorCommand, Run, StepId, StepOperation};
use crate::project::{Attachment, Changes, Project};
use crate::ship::commit::{
    self, CheckOutcome, Committed, ConflictSource, HookChange, Mode, Options, PlannedCommit,
    PreparedCommit, Progress, Target,
};
use crate::store::RunId;
use crate::text::{headline, list};

/// The length of a commit subject that git's tools show in full.
const SUBJECT_CHARS: usize = 72;

/// How many digits of a commit's id are shown.
const SHORT_ID_DIGITS: usize = 10;

/// How many times `--fix-hooks` sends a hook's failure to the agent.
const MAX_HOOK_FIXES: usize = 2;

#[derive(clap::Args)]
pub struct Args {
    /// The run's id, or the start of it [default: the latest]
    run: Option<String>,
    /// Commit on a new branch, or on one that the run made earlier, and leave the checkout alone
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    /// The commit message
    #[arg(long, short, value_name = "TEXT")]
    message: Option<String>,
    /// Commit even if the run is blocked, or the check fails on the files to commit
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    hooks: HookArgs,
}

/// How a commit treats the user's git hooks.
#[derive(clap::Args, Clone, Copy)]
pub struct HookArgs {
    /// Run the git hooks even though the run changed what they do
    #[arg(long)]
    accept_hook_changes: bool,
    /// If a git hook fails, send its output to the agent without asking, and try again
    #[arg(long)]
    fix_hooks: bool,
    /// Run the git hooks in the sandbox, without your logins
    #[arg(long)]
    sandbox_hooks: bool,
}

pub(super) fn run(global: &Global, args: Args) -> Result {
    let (project, id, run) = global.stored_run(args.run.as_deref())?;
    let target = match args.branch {
        Some(name) => Target::Branch { name, remote_tip: None },
        None => Target::CurrentBranch,
    };
    let message = args.message.unwrap_or_else(|| headline(&run.task.headline(), SUBJECT_CHARS - 1));
    let request = CommitRequest { target, force: args.force, hooks: args.hooks };
    let plan = |_: &PreparedCommit| Ok(PlannedCommit::single(&message));
    request.execute(&project, &id, run, plan).map(drop)
}

/// A commit that a subcommand is to make.
pub(super) struct CommitRequest {
    pub target: Target,
    pub force: bool,
    pub hooks: HookArgs,
}

impl CommitRequest {
    /// Commits the run, and prints the result. It returns `None` if there was nothing to commit.
    ///
    /// `plan` gives the messages. It is called again after an agent has fixed a hook's failure.
    pub fn execute(
        &self,
        project: &Project,
        id: &RunId,
        mut run: Run,
        mut plan: impl FnMut(&PreparedCommit) -> Result<Vec<PlannedCommit>>,
    ) -> Result<Option<Committed>> {
        let mut fixes = 0;
        loop {
            let prepared = match commit::prepare(project, id, &run, self.target.clone(), self.force)
            {
                Ok(prepared) => prepared,
                Err(error) => return report_failure(error, id).map(|()| None),
            };
            describe(&prepared, id, &run);
            // The flag can't vouch for what an agent has changed since it was given.
            let is_accepted = self.hooks.accept_hook_changes && fixes == 0;
            let is_confirmed = confirm_hook_changes(prepared.hook_changes(), is_accepted)?;
            let plan = plan(&prepared)?;
            let failure = match self.commit(prepared, plan, is_confirmed)? {
                Ok(committed) => return report(&committed).map(|()| Some(committed)),
                Err(commit::Error::HookFailed(failure)) => failure,
                Err(error) => return report_failure(error, id).map(|()| None),
            };
            note(&failure.output);
            let agent = lead_step(&run).filter(|_| failure.is_about_files());
            let wants_fix = |_: &StepId| match self.hooks.fix_hooks {
                true => fixes < MAX_HOOK_FIXES,
                false => {
                    confirm(&format!("The {} hook failed. Send that to the agent?", failure.name))
                }
            };
            let Some(step) = agent.filter(wants_fix) else {
                let hint = match agent {
                    Some(_) if !self.hooks.fix_hooks => {
                        "--fix-hooks sends that to the agent, and tries again".to_owned()
                    }
                    _ if !failure.is_about_files() => {
                        "give another message with --message".to_owned()
                    }
                    _ => format!("`harness-tui try {id}` lets you fix it by hand"),
                };
                return Err(
                    Error::failed(format!("nothing was committed, because {failure}")).hint(hint)
                );
            };
            fixes += 1;
            let content = Attachment::compose(&failure.request_to_fix(), Vec::new())?;
            let command = OperatorCommand::Message { step, content };
            match launch::message(project, id.clone(), step, command, SessionArgs::default()) {
                // Whether a blocked run is committed is decided when it is prepared again.
                Ok(()) | Err(Error { kind: ErrorKind::Blocked, .. }) => {}
                Err(error) => return Err(error),
            }
            run = control::load(project, id)?;
        }
    }

    /// Makes the commits. A signal stops the hooks and the check, but never the change to the
    /// user's files.
    fn commit(
        &self,
        prepared: PreparedCommit,
        plan: Vec<PlannedCommit>,
        hook_changes_confirmed: bool,
    ) -> Result<commit::Result<Committed>> {
        let mode = if self.hooks.sandbox_hooks { Mode::Unattended } else { Mode::Attended };
        block_on(async {
            let mut signals = Signals::new()?;
            let cancel = CancellationToken::new();
            let token = cancel.clone();
            let committing = tokio::task::spawn_blocking(move || {
                let options = Options {
                    mode,
                    hook_changes_confirmed,
                    cancel: &token,
                    on_progress: &show_progress,
                };
                prepared.commit(&plan, options)
            });
            let second_signal = async {
                signals.next().await;
                cancel.cancel();
                signals.next().await;
            };
            tokio::select! {
                biased;
                done = committing => done.map_err(|cause| Error::failed(cause.to_string())),
                () = second_signal => {
                    Err(Error::new(ErrorKind::Interrupted, "the commit may not have been made")
                        .hint("`git log` shows whether it was, and `harness-tui commit` finishes it"))
                }
            }
        })
    }
}

/// The step through which the run's lead can be sent a message.
fn lead_step(run: &Run) -> Option<StepId> {
    let step = run.lead()?.id;
    run.check_operation(step, StepOperation::Message).is_ok().then_some(step)
}

fn describe(prepared: &PreparedCommit, id: &RunId, run: &Run) {
    note(show::verdict_lines(run).unwrap_or_else(|| {
        let status = run.status();
        format!("note: run {id} is {status}, so this is its work so far, and it has no verdict")
    }));
    if let Some(caution) = Changes::agent_config_warning(prepared.files()) {
        note(format_args!("note: {caution}"));
    }
    if let ignored @ [_, ..] = prepared.ignored_files() {
        note(format_args!("note: the commit leaves out what git ignores: {}", list(ignored)));
    }
}

/// Shows the run's changes to what hooks run, and fails unless they are confirmed. Returns whether
/// there were any.
pub(super) fn confirm_hook_changes(changes: &[HookChange], is_accepted: bool) -> Result<bool> {
    if changes.is_empty() {
        return Ok(false);
    }
    note("These changes affect what your git hooks run:");
    for HookChange { file, hunks } in changes {
        let old = file.old_path.as_ref().map(|old| format!("{old} -> ")).unwrap_or_default();
        note(format_args!("\n{old}{}\n{}", file.path, hunks.trim_end()));
    }
    if is_accepted || confirm("\nRun the hooks with these changes?") {
        return Ok(true);
    }
    Err(Error::failed("nothing was committed, because the changes to hooks were not confirmed")
        .hint("if you trust them, add --accept-hook-changes"))
}

pub(super) fn show_progress(progress: Progress) {
    match progress {
        Progress::Setup => note("running the set-up for the hooks"),
        Progress::Hook { name } => note(format_args!("running the {name} hook")),
        Progress::Check { command } => {
            note(format_args!("running `{}` on the files to commit", headline(&command, 120)));
        }
        Progress::Signing => note("signing"),
    }
}

fn report(
    Committed { branch, commits, verification, changed_by_hooks, notes }: &Committed,
) -> Result {
    notes.iter().for_each(|text| note(format_args!("note: {text}")));
    if !changed_by_hooks.is_empty() {
        note(format_args!("note: hooks changed {}", list(changed_by_hooks)));
    }
    match &verification.check {
        CheckOutcome::NotConfigured => {}
        CheckOutcome::Passed { .. } => note("The check passes on the committed files."),
        CheckOutcome::Failed { .. } => note("warning: the check fails on the committed files"),
    }
    print(format_args!("Committed on {branch}:"))?;
    commits.iter().try_for_each(|commit| {
        let subject = commit.message.lines().next().unwrap_or_default();
        print(format_args!("  {:.SHORT_ID_DIGITS$} {subject}", commit.id))
    })
}

/// Turns an error into an exit code and a hint. Having nothing to commit is no failure.
pub(super) fn report_failure(error: commit::Error, id: &RunId) -> Result {
    let cause = error.to_string();
    Err(match error {
        commit::Error::NoChanges(_) | commit::Error::AlreadyCommitted { .. } => {
            return print(format_args!("Nothing to commit: {cause}."));
        }
        commit::Error::Blocked { .. } => Error::new(ErrorKind::Blocked, cause).hint(format!(
            "`harness-tui show {id}` says more; to commit it all the same, add --force"
        )),
        commit::Error::CheckFailed { output, .. } => {
            note(output);
            Error::new(ErrorKind::Blocked, cause).hint(format!(
                "commit any work of yours that the run needs, or bring the run up to date with `harness-tui rebase {id}`; to commit it all the same, add --force"
            ))
        }
        commit::Error::Conflict { with: ConflictSource::Commits, .. } => Error::failed(cause)
            .hint(format!("`harness-tui rebase {id}` has the agent resolve that")),
        commit::Error::Conflict { with: ConflictSource::UncommittedChanges, .. } => {
            Error::failed(cause).hint("set those changes aside, or commit with --branch NAME")
        }
        commit::Error::BuildsOnUncommittedWork(_) => Error::failed(cause)
            .hint("commit that work first, or apply the run and commit both together"),
        commit::Error::NoSandbox => Error::usage(cause).hint("`harness-tui doctor` says why"),
        commit::Error::EmptyMessage => Error::usage(cause).hint("give one with --message"),
        commit::Error::Cancelled => Error::new(ErrorKind::Interrupted, "nothing was committed"),
        commit::Error::HookFailed(failure) => {
            note(failure.output);
            Error::failed(cause)
        }
        commit::Error::HookChangesNotConfirmed(_) | commit::Error::Refused(_) => {
            Error::failed(cause)
        }
        commit::Error::Project(error) => error.into(),
    })
}
