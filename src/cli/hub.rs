//! `hub`: carries out a delegation request from any other conversation.

use std::io::{self, IsTerminal as _};
use std::path::PathBuf;

use super::options::{NewRunArgs, SessionArgs};
use super::{Global, Result, launch, note, read_input};
use crate::hub::Task;

#[derive(clap::Args)]
pub struct Args {
    /// Any text that holds a delegation_request [default: stdin]
    file: Option<PathBuf>,
    #[command(flatten)]
    setup: NewRunArgs,
    #[command(flatten)]
    session: SessionArgs,
}

pub(super) fn run(global: &Global, Args { file, setup, session }: Args) -> Result {
    let project = global.project()?;
    let file = file.filter(|file| file.as_os_str() != "-");
    if file.is_none() && io::stdin().is_terminal() {
        note("Paste the text that holds the request, then press Ctrl-D.");
    }
    launch::start(&project, Task::Pasted(read_input(file.as_deref())?), setup, session)
}
