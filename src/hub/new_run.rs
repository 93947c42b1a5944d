//! Turns a request for a run into the run's input: its team, its task and its snapshot.
//!
//! This needs the user's files, repository and logins, so it always happens on their machine, even
//! if the run then goes to a host. These functions block.

use serde::{Deserialize, Serialize};

use super::team_choice;
use crate::config::ResolvedTeam;
use crate::engine::{Agent, Pace, ReviewTarget, Run, Team, WorkspaceMode};
use crate::permissions::Rules;
use crate::project::issues::{self, TaskWithIssues};
use crate::project::pull_request_review::{self, FetchedPullRequest};
use crate::project::redact::Secrets;
use crate::project::review_target::{self, ChangeAuthor};
use crate::project::{Changes, Error, Project, Result, RunOptions, Start, quoted_files};
use crate::store::RunId;
use crate::turn::{Commit, Content};
use crate::workspace::Repo;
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
#[derive(Clone, Serialize, Deserialize)]
pub enum Task {
    Text(Content),
    /// Any text that holds a delegation request.
    Pasted(String),
}

/// What a run begins with, whichever machine it is on. Keys are redacted from its texts.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct RunInput {
    pub id: RunId,
    pub task: Task,
    pub earlier_run: Option<String>,
    pub team: Team,
    pub agents: Vec<Agent>,
    pub workspace: WorkspaceMode,
    pub review_target: Option<ReviewTarget<String>>,
    pub notices: Vec<String>,
    pub pace: Pace,
    pub options: RunOptions,
}

/// A request whose team and task are known. Its input has no workspace until the snapshot is taken.
pub(super) struct ResolvedRun {
    /// The project, with the config that the run uses.
    pub project: Project,
    pub input: RunInput,
    pub start: Start,
    /// The user's commit that a review takes its config from.
    pub review_base: Option<String>,
    pull_request: Option<FetchedPullRequest>,
}

impl ResolvedRun {
    pub fn new(project: &Project, new: NewRun) -> Result<Self> {
        let NewRun { task, team, mut start, pace, options } = new;
        let pull_request = fetch_pull_request(project, &team, &task, &start)?;
        let (project, review_base) = match &pull_request {
            Some(request) => {
                let (project, base) =
                    project.read_from_copy(&request.base, ChangeAuthor::Outsider)?;
                (project, Some(base))
            }
            None => review_target::config_at_base(project, &team, &start)?,
        };
        if review_base.is_some() {
            start = pull_request.as_ref().map_or(Start::Snapshot, |it| Start::Ref(it.head.clone()));
        }
        project.ensure_valid_and_trusted()?;

        let ResolvedTeam { mut team, agents } = resolve_team(&project, &team, &options)?;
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

        let secrets = Secrets::of(&project.catalog.config);
        let earlier_run = match &start {
            Start::Run(earlier) => Some(secrets.redact(describe_earlier_run(&project, earlier)?)),
            Start::Snapshot | Start::Ref(_) | Start::InPlace => None,
        };
        let choices = team_choice::offer_choices(&project, &mut team);
        let (task, notices) = match task {
            Task::Text(Content { text: typed, images }) => {
                let TaskWithIssues { text, notices } =
                    complete_task(&project, &secrets, typed, &team, pull_request.as_ref())?;
                (Task::Text(Content { text: text + &choices, images }), notices)
            }
            Task::Pasted(text) => (Task::Pasted(secrets.redact(text)), Vec::new()),
        };
        let input = RunInput {
            id: RunId::random(),
            task,
            earlier_run,
            team,
            agents,
            workspace: WorkspaceMode::None,
            review_target: None,
            notices,
            pace,
            options,
        };
        Ok(Self { project, input, start, review_base, pull_request })
    }

    /// Takes the snapshot that the run starts from, and reads from it what the team needs.
    pub fn take_snapshot(&mut self, repo: &Repo, rules: &Rules) -> Result<()> {
        let Self { project, input, .. } = self;
        input.workspace = prepare_workspace(project, repo, &input.id, self.start.clone())?;
        let (Some(base), Some(tip)) = (input.workspace.base(), input.workspace.start()) else {
            return Ok(());
        };
        let (base, tip) = (base.clone(), tip.clone());
        let secrets = Secrets::of(&project.catalog.config);
        input
            .notices
            .extend(repo.snapshot_notices(&base)?.into_iter().map(|it| secrets.redact(it)));
        review_target::list_files_for_stages(project, repo, &tip, &mut input.team)?;
        if input.team.reviews {
            self.read_change_to_review(repo, rules, &secrets, base, &tip)?;
        }
        Ok(())
    }

    fn read_change_to_review(
        &mut self,
        repo: &Repo,
        rules: &Rules,
        secrets: &Secrets,
        base: Commit,
        tip: &Commit,
    ) -> Result<()> {
        let Self { project, input, review_base, pull_request, .. } = self;
        let id = &input.id;
        let ref_name = format!("{id}/since");
        let fork = match (&pull_request, &review_base) {
            (Some(request), _) => Some(repo.snapshot_ref(&request.fork_point, &ref_name)?),
            (None, Some(base)) => Some(repo.snapshot_fork_point(base, &ref_name)?),
            (None, None) => None,
        };
        let focus = match (&pull_request, &input.task) {
            (Some(request), _) => &request.focus,
            (None, Task::Text(task)) => &task.text,
            (None, Task::Pasted(_)) => "",
        };
        let since = fork.clone().or(Some(base).filter(|base| base != tip));
        let diff = review_target::diff(project, repo, rules, tip, since, focus, &ref_name)?;
        input.notices.extend(diff.notice().map(|notice| secrets.redact(notice)));
        // The check runs the change's own code, which may be a stranger's or may rewrite files.
        let is_contained =
            review_base.is_none() || project.has_sandbox() || input.options.check.is_some();
        input.review_target = Some(ReviewTarget {
            is_checked: is_contained && !input.workspace.is_in_place(),
            diff: secrets.redact(diff.text),
            base: review_base.clone(),
            pull_request: pull_request.as_ref().map(FetchedPullRequest::record),
        });
        if let Some(fork) = fork {
            let base = repo.with_instructions_of(&fork, tip, &format!("{id}/judged"))?;
            input.workspace = WorkspaceMode::Worktrees { start: base.clone(), base };
        }
        Ok(())
    }
}

/// Resolves a team as the options change it. It fails if one of its files waits for trust.
fn resolve_team(project: &Project, name: &str, options: &RunOptions) -> Result<ResolvedTeam> {
    let catalog = &project.catalog;
    let mut resolved = catalog.resolve_team_with_reflection(name, options.reflect)?;
    if !options.race.is_empty() {
        resolved = catalog.with_race(resolved, &options.race).map_err(Error::Usage)?;
    }
    match catalog.untrusted().and_then(|untrusted| untrusted.file_of_team(name, &resolved.agents)) {
        Some(file) => Err(Error::Untrusted(file.display().to_string())),
        None => Ok(resolved),
    }
}

/// Adds to a typed task what it refers to: a slash command, issues or a pull request.
fn complete_task(
    project: &Project,
    secrets: &Secrets,
    typed: String,
    team: &Team,
    pull_request: Option<&FetchedPullRequest>,
) -> Result<TaskWithIssues> {
    if let Some(request) = pull_request {
        let TaskWithIssues { text, notices } = request.task(secrets);
        return Ok(TaskWithIssues { text: checked_task(text)?, notices });
    }
    if team.reviews && typed.trim().is_empty() {
        return Ok(TaskWithIssues { text: "Review the changes".to_owned(), notices: Vec::new() });
    }
    let task = checked_task(secrets.redact(project.catalog.expand_command(typed.clone())))?;
    let mut task = issues::attach(project, secrets, &typed, task, team.reviews)?;
    task.notices.extend(project.catalog.unknown_command(&typed));
    Ok(task)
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

pub(super) fn reviews_pull_request(run: &Run) -> bool {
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
    // The new run may go to a host or to a vendor for which an attached secret wasn't meant.
    let clean = quoted_files::without_secrets;
    Ok(report::hand_off::earlier_run(&run, &journal, &diffstat.unwrap_or_default(), clean)?)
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
