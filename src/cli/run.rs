//! `run`: gives a task to a team.

use super::options::AttachmentArgs;
use super::options::{NewRunArgs, SessionArgs};
use super::{Error, Global, Result, launch};
use crate::hub::Task;
use crate::project::pull_request_review;

#[derive(clap::Args)]
pub struct Args {
    /// What the team should do, or an issue such as '#12'; `-` reads it from stdin. A reviewing team needs none, or takes a path or a pull request
    task: Option<String>,
    #[command(flatten)]
    setup: NewRunArgs,
    #[command(flatten)]
    attachments: AttachmentArgs,
    #[command(flatten)]
    session: SessionArgs,
    /// Review a pull request headless, and post the findings on it
    #[arg(long, conflicts_with_all = ["detach", "dry_run"])]
    post_review: bool,
}

pub(super) fn run(global: &Global, args: Args) -> Result {
    let Args { task, setup, attachments, session, post_review } = args;
    let project =
        if setup.base.is_some() { global.project_unchecked()? } else { global.project()? };
    let task = attachments.compose(&project, task.unwrap_or_default())?;
    if post_review {
        let team = setup.team.as_deref().unwrap_or_default();
        if pull_request_review::find(&project, team, &task.text)?.is_none() {
            return Err(Error::usage("--post-review needs a reviewing team and a pull request")
                .hint("try `harness-tui run --team review-team '#NUMBER' --post-review`"));
        }
        return launch::review_and_post(&project, Task::Text(task), setup, session);
    }
    launch::start(&project, Task::Text(task), setup, session)
}
