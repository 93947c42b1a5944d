//! `commit`: commits a run's changes with the user's identity, signing and hooks.

use super::commit_message::{CommitPlanner, MessageArgs};
use super::console::confirm_until_signal;
use super::options::SessionArgs;
use super::runtime::run_cancellable;
use super::{Error, ErrorKind, Global, Result, control, launch, note, print, show};
use crate::engine::{OperatorCommand, Run, StepId, StepOperation};
use crate::project::{Changes, Project};
use crate::ship::commit::{
    self, CheckOutcome, Committed, ConflictSource, HookChange, Mode, Options, PlannedCommit,
    PreparedCommit, Progress, SHORT_ID_DIGITS, Target,
};
use crate::store::RunId;
use crate::text::list;

/// How many times `--fix-hooks` sends a hook's failure to the agent.
const MAX_HOOK_FIXES: usize = 2;

#[derive(clap::Args)]
pub struct Args {
    /// The run's id, or the start of it [default: the latest]
    run: Option<String>,
    /// Commit on a new branch, or on one that the run made earlier, and leave the checkout alone
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    #[command(flatten)]
    message: MessageArgs,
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
    pub accept_hook_changes: bool,
    /// If a git hook fails, send its output to the agent without asking, and try again
    #[arg(long)]
    fix_hooks: bool,
    /// Run the git hooks in the sandbox, without your logins
    #[arg(long)]
    sandbox_hooks: bool,
}

impl HookArgs {
    pub fn mode(self) -> Mode {
        if self.sandbox_hooks { Mode::Unattended } else { Mode::Attended }
    }
}

pub(super) fn run(global: &Global, args: Args) -> Result {
    let (project, id, run) = global.stored_run(args.run.as_deref())?;
    let target = match args.branch {
        Some(name) => Target::Branch { name, remote_tip: None },
        None => Target::CurrentBranch,
    };
    let mut planner = CommitPlanner {
        project: &project,
        id: &id,
        run: &run,
        args: args.message,
        pull_request_template: None,
        drafted: None,
    };
    let request = CommitRequest { target, force: args.force, hooks: args.hooks };
    match request.execute(&project, &id, run.clone(), |prepared| planner.plan(prepared))? {
        Outcome::Committed(committed) => print(summary(&committed)),
        Outcome::Nothing(reason) => print(format_args!("Nothing to commit: {reason}.")),
    }
}

/// How a commit came out, if it didn't fail.
pub(super) enum Outcome {
    Committed(Committed),
    /// There was nothing to commit, for this reason.
    Nothing(commit::Error),
}

/// A commit that a subcommand is to make.
pub(super) struct CommitRequest {
    pub target: Target,
    pub force: bool,
    pub hooks: HookArgs,
}

impl CommitRequest {
    /// Commits the run, and prints its progress.
    ///
    /// `plan` gives the messages. It is called again after an agent has fixed a hook's failure.
    pub fn execute(
        &self,
        project: &Project,
        id: &RunId,
        mut run: Run,
        mut plan: impl FnMut(&PreparedCommit) -> Result<Vec<PlannedCommit>>,
    ) -> Result<Outcome> {
        let mut fixes = 0;
        loop {
            let prepared = match commit::prepare(project, id, &run, self.target.clone(), self.force)
            {
                Ok(prepared) => prepared,
                Err(error @ commit::Error::Conflict { with: ConflictSource::Commits, .. })
                    if let Target::Branch { name, remote_tip } = &self.target =>
                {
                    let onto = remote_tip.as_ref().unwrap_or(name);
                    let hint = format!(
                        "`harness-tui rebase {id} --onto {onto}` has the agent resolve that"
                    );
                    return Err(Error::failed(error.to_string()).hint(hint));
                }
                Err(error) => return nothing_or_failure(error, id),
            };
            describe(&prepared, id, &run);
            // The flag can't vouch for what an agent has changed since it was given.
            let is_accepted = self.hooks.accept_hook_changes && fixes == 0;
            let is_confirmed = confirm_hook_changes(prepared.hook_changes(), is_accepted)?;
            let plan = plan(&prepared)?;
            let failure = match self.commit(prepared, plan, is_confirmed)? {
                Ok(committed) => {
                    print_notes(&committed);
                    return Ok(Outcome::Committed(committed));
                }
                Err(commit::Error::HookFailed(failure)) => failure,
                Err(error) => return nothing_or_failure(error, id),
            };
            note(&failure.output);
            let agent = lead_step(&run).filter(|_| failure.is_about_files());
            let wants_fix = match agent {
                None => false,
                Some(_) if self.hooks.fix_hooks => fixes < MAX_HOOK_FIXES,
                Some(_) => confirm_until_signal(format!(
                    "The {} hook failed. Send that to the agent?",
                    failure.name
                ))?,
            };
            let Some(step) = agent.filter(|_| wants_fix) else {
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
            let content = failure.request_to_fix().into();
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
        let mode = self.hooks.mode();
        let committed = run_cancellable(move |cancel| {
            let options =
                Options { mode, hook_changes_confirmed, cancel, on_progress: &show_progress };
            (prepared.commit(&plan, options), cancel.is_cancelled())
        });
        let committed = match committed {
            // The signal came too late to stop the commit, but it stops whatever would follow.
            Ok((Ok(committed), true)) => {
                return Err(Error::new(ErrorKind::Interrupted, summary(&committed)));
            }
            outcome => outcome.map(|(committed, _)| committed),
        };
        committed.map_err(|error| {
            error.hint(
                "`git log` shows whether the commit was made, and `harness-tui commit` finishes it",
            )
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
fn confirm_hook_changes(changes: &[HookChange], is_accepted: bool) -> Result<bool> {
    if changes.is_empty() {
        return Ok(false);
    }
    show_hook_changes(changes);
    if is_accepted || confirm_until_signal("\nRun the hooks with these changes?".to_owned())? {
        return Ok(true);
    }
    Err(Error::failed("nothing was committed, because the changes to hooks were not confirmed")
        .hint("if you trust them, add --accept-hook-changes"))
}

fn show_hook_changes(changes: &[HookChange]) {
    note("These changes affect what your git hooks run:");
    changes.iter().for_each(|change| note(format_args!("\n{change}")));
}

pub(super) fn show_progress(progress: Progress) {
    note(progress);
}

fn print_notes(Committed { verification, changed_by_hooks, notes, .. }: &Committed) {
    notes.iter().for_each(|text| note(format_args!("note: {text}")));
    if !changed_by_hooks.is_empty() {
        note(format_args!("note: hooks changed {}", list(changed_by_hooks)));
    }
    match &verification.check {
        CheckOutcome::NotConfigured => {}
        CheckOutcome::Passed { .. } => note("The check passes on the committed files."),
        CheckOutcome::Failed { .. } => note("warning: the check fails on the committed files"),
    }
}

fn summary(Committed { branch, commits, .. }: &Committed) -> String {
    commits.iter().fold(format!("Committed on {branch}:"), |text, commit| {
        let subject = commit.message.lines().next().unwrap_or_default();
        format!("{text}\n  {:.SHORT_ID_DIGITS$} {subject}", commit.id)
    })
}

/// Having nothing to commit is no failure.
fn nothing_or_failure(error: commit::Error, id: &RunId) -> Result<Outcome> {
    if error.is_nothing_to_commit() { Ok(Outcome::Nothing(error)) } else { Err(failure(error, id)) }
}

/// Turns an error into an exit code and a hint.
pub(super) fn failure(error: commit::Error, id: &RunId) -> Error {
    let cause = error.to_string();
    match error {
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
        commit::Error::HookChangesNotConfirmed(changes) => {
            show_hook_changes(&changes);
            Error::failed(cause).hint("if you trust them, add --accept-hook-changes")
        }
        commit::Error::ReviewOfPullRequest(_) => Error::usage(cause),
        commit::Error::NoChanges(_)
        | commit::Error::AlreadyCommitted { .. }
        | commit::Error::Refused(_) => Error::failed(cause),
        commit::Error::Project(error) => error.into(),
    }
}
