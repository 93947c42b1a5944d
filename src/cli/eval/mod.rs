//! `eval`: measures teams, backends and models on the project's own past commits.

mod clean;
mod mine;
mod open;
mod report;
mod run;

use super::{Global, Result};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Turn the project's past commits into tasks with hidden tests
    Mine(mine::Args),
    /// Give every task to every team, and compare the results
    Run(run::Args),
    /// Show the results of an evaluation again
    Report(report::Args),
    /// Open one attempt in the app
    Open(open::Args),
    /// Free the disk space of attempts, and keep their results
    Clean(clean::Args),
}

pub(super) fn run(global: &Global, args: Args) -> Result {
    match args.command {
        Command::Mine(args) => mine::run(global, args),
        Command::Run(args) => run::run(global, args),
        Command::Report(args) => report::run(global, args),
        Command::Open(args) => open::run(global, args),
        Command::Clean(args) => clean::run(global, args),
    }
}
