//! The command line. Each subcommand has a file with its arguments and its messages.
//!
//! Results go to stdout, and progress and errors go to stderr. Text for a terminal has its control
//! characters escaped, and every failure has an exit code that [`ErrorKind`] defines. A subcommand
//! never schedules a step itself: it sends commands to the hub of the run.

mod agents;
mod answer;
mod apply;
mod attach;
mod commit;
mod commit_message;
mod completions;
mod console;
mod control;
mod copy;
mod demo;
mod diff;
mod discard;
mod doctor;
mod error;
mod eval;
mod export;
mod gc;
mod headless;
mod help;
mod host;
mod hub;
mod init;
mod launch;
mod log;
mod mcp;
mod memory;
mod message;
mod options;
mod pick;
mod post_review;
mod pr;
mod progress;
mod rebase;
mod reclaim;
mod relay;
mod reset;
mod resume;
mod rewind;
mod run;
mod runs;
mod runtime;
mod serve;
mod setup;
mod show;
mod stats;
mod stop;
mod teams;
mod trust;
mod try_result;
mod validate;
mod verify;

use std::io::IsTerminal as _;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{CommandFactory as _, FromArgMatches as _, Parser, Subcommand};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use self::console::{
    confirm, json_line, note, print, print_json, print_raw, print_rows, print_table, read_input,
    short_path,
};
pub use self::error::{Error, ErrorKind, Result};
use crate::config::{Catalog, Locations};
use crate::engine::Run;
use crate::project::Project;
use crate::store::{Journal, Layout, RunId};

const EXAMPLES: &str = "\
Examples:
  harness-tui demo
  harness-tui setup
  harness-tui run 'Add sign-in' --backend claude
  harness-tui run 'Fix the flaky test' --team cfn-loop --check 'npm test' --detach
  harness-tui run --team review-team --base main --headless
  harness-tui message 'Now do the same for German'
  harness-tui apply
  harness-tui pr --watch

For a bug report, see ~/.local/state/harness-tui/harness-tui.log";

/// Run AI coding agents from one live board
#[derive(Parser)]
#[command(name = "harness-tui", version, after_help = EXAMPLES)]
struct Cli {
    #[command(flatten)]
    global: Global,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
struct Global {
    /// Act as if started in this folder
    #[arg(short = 'C', value_name = "DIR", global = true)]
    dir: Option<PathBuf>,
    /// Layer this config file on top of the others
    #[arg(long, value_name = "FILE", global = true)]
    config: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    /// Watch a whole run on a sample project, with no account
    Demo(demo::Args),
    /// Work out how to install and test the project, prove it, and save it
    Setup(setup::Args),
    /// Give a task to a team
    Run(run::Args),
    /// Carry out a delegation request that you paste, and print its results
    Hub(hub::Args),
    /// Go on with a run after a stop or a crash
    Resume(resume::Args),
    /// Tell or ask an agent something, in its own conversation, and print the reply
    Message(message::Args),
    /// Watch a live run again
    Attach(attach::Args),
    /// Stop a live run; resume goes on with it
    Stop(stop::Args),
    /// Be the background process of a run
    #[command(hide = true)]
    Serve(serve::Args),
    /// Serve a run that another machine sends here
    #[command(hide = true)]
    Host(host::Args),
    /// List this project's runs
    Runs(runs::Args),
    /// Show a run's steps, asks and result
    Show(show::Args),
    /// Answer an ask of a live or parked run
    Answer(answer::Args),
    /// Show what a run changed
    Diff(diff::Args),
    /// Make another contestant the winner of a run's race
    Pick(pick::Args),
    /// Open a shell, or run a command, in a worktree of a run's result
    Try(try_result::Args),
    /// Merge a run's changes into your files
    Apply(apply::Args),
    /// Bring a run onto the project's current state, and check it again
    Rebase(rebase::Args),
    /// Commit a run's changes, with your identity, signing and hooks
    Commit(commit::Args),
    /// Push a run's changes, and open or update its pull request
    Pr(pr::Args),
    /// Post a review's findings on the pull request that it reviewed
    PostReview(post_review::Args),
    /// Throw a run's unapplied changes away
    Discard(discard::Args),
    /// Undo a step and those that depend on it; resume then redoes them
    Rewind(rewind::Args),
    /// Close an agent's circuit breaker
    Reset(reset::Args),
    /// Take a run over after losing the operator token or the signing key
    Reclaim(reclaim::Args),
    /// Check that a run's record, or an export of it, is as it was signed
    Verify(verify::Args),
    /// Write a run's record as JSON Lines, Markdown or an HTML page
    Export(export::Args),
    /// List, read, store and delete what agents remember
    Memory(memory::Args),
    /// List the MCP servers, and log in to them
    Mcp(mcp::Args),
    /// Stand in for an agent program's command, which the hub runs in the sandbox
    #[command(hide = true)]
    Relay(relay::Args),
    /// Free the disk space of idle worktrees and old runs
    Gc(gc::Args),
    /// Sum up how the consensus loops went, and what the runs cost
    Stats(stats::Args),
    /// Measure teams, backends and models on this project's past commits
    Eval(eval::Args),
    /// List the agents that teams can use
    Agents(agents::Args),
    /// List the teams, or show the stages of one
    Teams(teams::Args),
    /// Copy a built-in team or agent into the project, to edit
    Copy(copy::Args),
    /// Check config, agent, skill and team files
    Validate(validate::Args),
    /// Check which backends are installed, logged in and reachable
    Doctor(doctor::Args),
    /// Review this project's config, and let it take effect
    Trust(trust::Args),
    /// Write a commented config for this project
    Init(init::Args),
    /// Print a shell's completion script
    Completions(completions::Args),
    /// Print the manual page, for `man -l -`
    Man,
}

pub fn main() -> ExitCode {
    crate::sandbox::run_if_helper();
    // Only a panic, which is a bug of ours, gets a report with a backtrace.
    color_eyre::config::HookBuilder::default().into_hooks().0.install();
    log::start();
    allow_more_open_files();
    let arguments = help::with_grouped_commands(Cli::command()).get_matches();
    match run(Cli::from_arg_matches(&arguments).unwrap_or_else(|error| error.exit())) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            note(&error);
            if matches!(error.kind, ErrorKind::Failed | ErrorKind::Parked) {
                log::error(&error);
            }
            error.kind.into()
        }
    }
}

/// Each agent at work holds pipes, sockets and locks, and macOS allows only 256 by default.
fn allow_more_open_files() {
    const WANTED: u64 = 8192;
    let limit = getrlimit(Resource::Nofile);
    if limit.current.is_some_and(|current| current < WANTED) {
        let current = Some(limit.maximum.unwrap_or(WANTED).min(WANTED));
        // Most runs fit into the old limit, too.
        let _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
    }
}

fn run(Cli { global, command }: Cli) -> Result {
    if let Some(dir) = &global.dir {
        std::env::set_current_dir(dir).map_err(|error| {
            Error::usage(format!("can't enter {}: {error}", dir.display()))
                .hint("give -C a folder that exists")
        })?;
    }
    if command.as_ref().is_some_and(Command::reads_runs) {
        global.catch_up_with_hosts();
    }
    match command {
        None => launch::home(&global),
        Some(Command::Demo(args)) => demo::run(&global, args),
        Some(Command::Setup(args)) => setup::run(&global, args),
        Some(Command::Run(args)) => run::run(&global, args),
        Some(Command::Hub(args)) => hub::run(&global, args),
        Some(Command::Resume(args)) => resume::run(&global, args),
        Some(Command::Message(args)) => message::run(&global, args),
        Some(Command::Attach(args)) => attach::run(&global, args),
        Some(Command::Stop(args)) => stop::run(&global, args),
        Some(Command::Serve(args)) => serve::run(&global, args),
        Some(Command::Host(args)) => host::run(args),
        Some(Command::Runs(args)) => runs::run(&global, args),
        Some(Command::Show(args)) => show::run(&global, args),
        Some(Command::Answer(args)) => answer::run(&global, args),
        Some(Command::Diff(args)) => diff::run(&global, args),
        Some(Command::Pick(args)) => pick::run(&global, args),
        Some(Command::Try(args)) => try_result::run(&global, args),
        Some(Command::Apply(args)) => apply::run(&global, args),
        Some(Command::Rebase(args)) => rebase::run(&global, args),
        Some(Command::PostReview(args)) => post_review::run(&global, args),
        Some(Command::Commit(args)) => commit::run(&global, args),
        Some(Command::Pr(args)) => pr::run(&global, args),
        Some(Command::Discard(args)) => discard::run(&global, args),
        Some(Command::Rewind(args)) => rewind::run(&global, args),
        Some(Command::Reset(args)) => reset::run(&global, args),
        Some(Command::Reclaim(args)) => reclaim::run(&global, args),
        Some(Command::Copy(args)) => copy::run(&global, args),
        Some(Command::Verify(args)) => verify::run(&global, args),
        Some(Command::Export(args)) => export::run(&global, args),
        Some(Command::Memory(args)) => memory::run(&global, args),
        Some(Command::Mcp(args)) => mcp::run(&global, args),
        Some(Command::Relay(args)) => relay::run(args),
        Some(Command::Gc(args)) => gc::run(&global, args),
        Some(Command::Stats(args)) => stats::run(&global, args),
        Some(Command::Eval(args)) => eval::run(&global, args),
        Some(Command::Agents(args)) => agents::run(&global, args),
        Some(Command::Teams(args)) => teams::run(&global, args),
        Some(Command::Validate(args)) => validate::run(&global, args),
        Some(Command::Doctor(args)) => doctor::run(&global, args),
        Some(Command::Trust(args)) => trust::run(&global, args),
        Some(Command::Completions(args)) => completions::run(args),
        Some(Command::Man) => completions::man(),
        Some(Command::Init(args)) => init::run(&global, args),
    }
}

impl Command {
    /// Whether the command starts from this machine's copy of a run, which may be on a host.
    fn reads_runs(&self) -> bool {
        use Command::*;
        matches!(
            self,
            Resume(_)
                | Message(_)
                | Runs(_)
                | Show(_)
                | Answer(_)
                | Diff(_)
                | Pick(_)
                | Try(_)
                | Apply(_)
                | Rebase(_)
                | Commit(_)
                | Pr(_)
                | Discard(_)
                | Rewind(_)
                | Verify(_)
                | Export(_)
                | Gc(_)
        )
    }
}

impl Global {
    /// Brings the copies of the project's remote runs up to date, or warns that they aren't.
    fn catch_up_with_hosts(&self) {
        // The command itself reports what is wrong with the project.
        let Ok(Ok(layout)) = self.locations().map(|locations| Layout::open(&locations)) else {
            return;
        };
        for warning in crate::hub::remote::catch_up(&[layout]) {
            note(format_args!("warning: {warning}"));
        }
    }

    fn locations(&self) -> Result<Locations> {
        Ok(crate::project::locate(Path::new("."))?)
    }

    fn project(&self) -> Result<Project> {
        Ok(Project::open(self.catalog()?)?)
    }

    /// Opens the project even if its config is broken. This is for reaching a live run, and for
    /// reviewing the change that broke the config. The hub refuses any other run with such a
    /// config.
    fn project_unchecked(&self) -> Result<Project> {
        let as_is =
            |_| Ok::<_, Error>(Catalog::load_unchecked(self.locations()?, self.config.as_deref()));
        Ok(Project::open(self.catalog().or_else(as_is)?)?)
    }

    /// Finds the run whose id begins with `prefix`, or else the latest. It works with a broken
    /// config.
    fn find_run(&self, prefix: Option<&str>) -> Result<(Project, RunId)> {
        let project = self.project_unchecked()?;
        let id = project.journal()?.find(prefix)?;
        Ok((project, id))
    }

    /// Like [`Global::find_run`], but it also loads the run's state, and needs a valid config.
    fn stored_run(&self, prefix: Option<&str>) -> Result<(Project, RunId, Run)> {
        let project = self.project()?;
        let id = project.journal()?.find(prefix)?;
        let run = control::load(&project, &id)?;
        // With several runs at once, the latest may not be the one that the operator has in mind.
        if prefix.is_none() && std::io::stderr().is_terminal() {
            note(format_args!("The latest run is {id}: {}", run.task.headline()));
        }
        Ok((project, id, run))
    }

    /// Reading history needs no catalog, so it works with a broken config too.
    fn journal(&self) -> Result<Journal> {
        Ok(Journal::open(&Layout::open(&self.locations()?)?)?)
    }

    /// Loads the catalog, and prints its warnings.
    fn catalog(&self) -> Result<Catalog> {
        let catalog = Catalog::load(self.locations()?, self.config.as_deref())?;
        catalog.warnings().iter().for_each(|warning| note(format_args!("warning: {warning}")));
        Ok(catalog)
    }
}
