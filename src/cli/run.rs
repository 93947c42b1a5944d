//! `run`: gives a task to a team.

use super::options::AttachmentArgs;
use super::options::{NewRunArgs, SessionArgs};
use super::{Global, Result, launch};
use crate::hub::Task;

#[derive(clap::Args)]
pub struct Args {
    /// What the team should do; `-` reads it from stdin. A reviewing team needs none, or takes a path
    task: Option<String>,
    #[command(flatten)]
    setup: NewRunArgs,
    #[command(flatten)]
    attachments: AttachmentArgs,
    #[command(flatten)]
    session: SessionArgs,
}

pub(super) fn run(global: &Global, Args { task, setup, attachments, session }: Args) -> Result {
    let project =
        if setup.base.is_some() { global.project_unchecked()? } else { global.project()? };
    let task = attachments.compose(&project, task.unwrap_or_default())?;
    launch::start(&project, Task::Text(task), setup, session)
}
