//! `pr`: commits a run, pushes it, and opens or updates its pull request.

mod watch;

use std::io::{self, IsTerminal};

use super::commit::{self, CommitRequest, HookArgs};
use super::commit_message::{CommitPlanner, MessageArgs};
use super::console::{Decision, decide, indented};
use super::runtime::{run_cancellable, run_until_signal};
use super::{Error, ErrorKind, Global, Result, control, note, print};
use crate::editor;
use crate::engine::Run;
use crate::project::Project;
use crate::ship::commit::Options;
use crate::ship::pull_request::{self, BranchChoices, Preview, Published, RequestText, Submission};
use crate::store::RunId;
use crate::text::count;

#[derive(clap::Args)]
pub struct Args {
    /// The run's id, or the start of it [default: the latest]
    run: Option<String>,
    /// The branch to push [default: the run's own, or one named after its task]
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    /// The branch to merge into [default: the one you are on, if the remote has it]
    #[arg(long, value_name = "NAME")]
    base: Option<String>,
    /// Open the request as a draft
    #[arg(long)]
    draft: bool,
    /// Go on even if the run is blocked, or the check fails on the files to commit
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    message: MessageArgs,
    #[command(flatten)]
    hooks: HookArgs,
    /// Send the request's failing checks and new comments to the agent, and push nothing
    #[arg(long, conflicts_with = "watch")]
    fix: bool,
    /// Then follow the request, have the agent fix what comes up, and push the fixes
    #[arg(long)]
    watch: bool,
    #[command(flatten)]
    limits: watch::WatchLimits,
}

pub(super) fn run(global: &Global, args: Args) -> Result {
    let (project, id, run) = global.stored_run(args.run.as_deref())?;
    if args.fix {
        return watch::fix_once(&project, &id);
    }
    if args.watch && run.settings.check.is_none() {
        return Err(Error::usage(
            "--watch pushes only what a check has passed, and this run has none",
        )
        .hint(format!("give it one with `harness-tui resume {id} --check CMD`")));
    }
    let choices = BranchChoices { branch: args.branch.clone(), base: args.base.clone() };
    let opening = (project.clone(), id.clone(), run.clone());
    let submission =
        run_until_signal(move || Submission::open(&opening.0, &opening.1, &opening.2, choices))?;
    let submission = submission.map_err(|error| failure(error, &id))?;
    // A watch that is started again by a script must not push what it has held back.
    if args.watch && submission.is_published() && !args.message.yes && !io::stdin().is_terminal() {
        return watch::watch(&project, &id, args.limits, watch::Start::WithUpdate);
    }
    let request = Request { project: &project, id: &id, submission, args: &args };
    request.commit(&run)?;
    request.publish(control::load(&project, &id)?)?;
    if args.watch { watch::watch(&project, &id, args.limits, watch::Start::Pushed) } else { Ok(()) }
}

/// One use of `pr` on a run.
struct Request<'a> {
    project: &'a Project,
    id: &'a RunId,
    submission: Submission,
    args: &'a Args,
}

impl Request<'_> {
    /// Commits what is new in the run, and has the request's text drafted if it needs one.
    fn commit(&self, run: &Run) -> Result {
        let Self { project, id, args, .. } = *self;
        let failed = |error| failure(error, id);
        let template = self.submission.template_to_fill().map_err(failed)?;
        let mut planner = CommitPlanner {
            project,
            id,
            run,
            args: args.message.clone(),
            pull_request_template: template.clone(),
            drafted: None,
        };
        let target = self.submission.commit_target();
        let mut is_whole_change = false;
        CommitRequest { target, force: args.force, hooks: args.hooks }.execute(
            project,
            id,
            run.clone(),
            |prepared| {
                is_whole_change = !prepared.is_addition();
                planner.plan(prepared)
            },
        )?;

        if let Some(drafted) =
            planner.drafted.as_ref().filter(|_| is_whole_change && template.is_some())
        {
            self.submission.save_draft(run, drafted).map_err(failed)?;
        }
        let Some(wanted) = self.submission.missing_draft(run).map_err(failed)? else {
            return Ok(());
        };
        self.submission.save_draft(run, &planner.draft(wanted)?).map_err(failed)
    }

    fn publish(&self, run: Run) -> Result {
        let failed = |error| failure(error, self.id);
        let mut preview = self.submission.preview(&run).map_err(failed)?;
        if !preview.commits.is_empty() || preview.text.is_some() {
            self.review(&mut preview)?;
        }
        let (submission, is_draft, hooks) =
            (self.submission.clone(), self.args.draft, self.args.hooks);
        let published = run_cancellable(move |cancel| {
            let options = Options {
                mode: hooks.mode(),
                hook_changes_confirmed: hooks.accept_hook_changes,
                cancel,
                on_progress: &commit::show_progress,
            };
            submission.publish(&run, &preview, is_draft, options)
        })?;
        report(&published.map_err(failed)?)
    }

    /// Shows what would be pushed and opened, and lets the operator edit the text until they accept.
    fn review(&self, preview: &mut Preview) -> Result {
        loop {
            show(&self.submission, preview);
            if self.args.message.yes {
                return Ok(());
            }
            if preview.other_commits > 0 && !io::stdin().is_terminal() {
                let commits = count(preview.other_commits, "commit");
                return Err(Error::usage(format!("nothing was pushed, because that would also publish {commits} that the run didn't make"))
                    .hint("add --yes to push them too, or leave them out with `harness-tui rebase --onto REF` and a new --branch"));
            }
            match (decide("Push?")?, &mut preview.text) {
                (Decision::Yes, _) => return Ok(()),
                (Decision::No, _) => {
                    return Err(Error::failed("nothing was pushed").hint(format!(
                        "the commits and the text are kept for `harness-tui pr {}`",
                        self.id
                    )));
                }
                (Decision::Edit, None) => {
                    note("There is no text to edit, because no request is being opened.")
                }
                (Decision::Edit, Some(text)) => self.edit(text)?,
            }
        }
    }

    fn edit(&self, text: &mut RequestText) -> Result {
        let edited = editor::edit_text(&text.to_editable()).map_err(|cause| cause.to_string());
        match edited.and_then(|edited| {
            RequestText::from_editable(&edited).map_err(|cause| cause.to_string())
        }) {
            Ok(edited) => *text = edited,
            Err(cause) => note(format_args!("warning: {cause}")),
        }
        self.submission.save_text(text.clone()).map_err(|error| failure(error, self.id))
    }
}

fn show(submission: &Submission, preview: &Preview) {
    if let Some(text) = &preview.text {
        note(format_args!("\n{}", indented(&text.to_editable())));
    }
    note(format_args!("\n{}", submission.describe_push(preview)));
}

fn report(Published { summary, url, notes }: &Published) -> Result {
    notes.iter().for_each(|text| note(format_args!("note: {text}")));
    note(summary);
    url.iter().try_for_each(print)
}

/// Turns an error into an exit code and a hint.
fn failure(error: pull_request::Error, id: &RunId) -> Error {
    use pull_request::Error::*;
    let cause = error.to_string();
    match error {
        SameAsBase { .. }
        | NoBaseBranch { .. }
        | Ended { .. }
        | EmptyTitle
        | NoPullRequest(_)
        | RewrittenOnRemote { .. }
        | RewrittenHere { .. } => Error::usage(cause),
        NotCommitted(_) | AlreadyInBase(_) => Error::failed(cause),
        Held(_) => Error::new(ErrorKind::Parked, cause)
            .hint(format!("read `harness-tui diff {id}`, then push it with `harness-tui pr {id}`")),
        Cancelled | Commit(crate::ship::commit::Error::Cancelled) => {
            Error::new(ErrorKind::Interrupted, "nothing more was pushed")
        }
        Forge(_) => Error::failed(cause)
            .hint(format!("nothing is lost, and `harness-tui pr {id}` goes on from here")),
        Commit(error) => commit::failure(error, id),
        Project(error) => error.into(),
    }
}
