//! The command line: one file a subcommand, with its wording and its exit code.

mod agents;
mod answer;
mod apply;
mod attach;
mod completions;
mod copy;
mod demo;
mod diff;
mod discard;
mod doctor;
mod error;
mod export;
mod gc;
mod headless;
mod hub;
mod init;
mod launch;
mod log;
mod mcp;
mod memory;
mod reset;
mod resume;
mod rewind;
mod run;
mod runs;
mod serve;
mod show;
mod stats;
mod stop;
mod stopped;
mod teams;
mod trial;
mod trust;
mod validate;
mod verify;

use std::fmt::{Display, Write as _};
use std::io::{self, IsTerminal as _, Write as _};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use crate::catalog::{Catalog, Places};
use crate::engine::Run;
use crate::hub::Project;
use crate::store::{Journal, Layout, RunId};
use crate::text;
pub use error::{Error, Kind, Result};

const EXAMPLES: &str = "\
Examples:
  harness-tui demo
  harness-tui run 'Add sign-in' --backend claude
  harness-tui run 'Fix the flaky test' --team cfn-loop --check 'npm test' --detach
  harness-tui run --team review-team --base main --headless
  harness-tui apply

For a bug report, see ~/.local/state/harness-tui/harness-tui.log";

/// A debugger for teams of AI coding agents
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
    /// Give a task to a team
    Run(run::Args),
    /// Carry out the delegation request in any pasted text, and print hub_results
    Hub(hub::Args),
    /// Go on with a run after a stop or a crash
    Resume(resume::Args),
    /// Watch a live run again
    Attach(attach::Args),
    /// Stop a live run; resume goes on with it
    Stop(stop::Args),
    /// Be the background process of a run
    #[command(hide = true)]
    Serve(serve::Args),
    /// List this project's runs
    Runs(runs::Args),
    /// Show a run's steps, asks and result
    Show(show::Args),
    /// Answer an ask of a live or parked run
    Answer(answer::Args),
    /// Show what a run changed
    Diff(diff::Args),
    /// Open a shell, or run a command, in a worktree of a run's result
    Try(trial::Args),
    /// Merge a run's changes into your files
    Apply(apply::Args),
    /// Let go of a run's changes
    Discard(discard::Args),
    /// Supersede a step and its dependents, for resume to redo
    Rewind(rewind::Args),
    /// Close an agent's circuit breaker
    Reset(reset::Args),
    /// Check that a run's record, or an export of it, is as it was signed
    Verify(verify::Args),
    /// Write a run's record as JSON Lines, Markdown or an HTML page
    Export(export::Args),
    /// List, read, store and delete what agents remember
    Memory(memory::Args),
    /// Serve the memory to an agent program, over MCP (the hub starts this)
    Mcp,
    /// Free the disk space of idle worktrees and old runs
    Gc(gc::Args),
    /// Sum up how the consensus loops went, and what the runs cost
    Stats(stats::Args),
    /// List the agents in force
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
    // Only a panic, which is a bug of ours, gets a report with a backtrace.
    color_eyre::config::HookBuilder::default().into_hooks().0.install();
    log::keep_panics();
    match run(Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            note(&error);
            if error.kind == Kind::Failed {
                log::keep(&error);
            }
            error.kind.into()
        }
    }
}

fn run(Cli { global, command }: Cli) -> Result {
    if let Some(dir) = &global.dir {
        std::env::set_current_dir(dir).map_err(|error| {
            Error::usage(format!("can't enter {}: {error}", dir.display()))
                .hint("give -C a folder that exists")
        })?;
    }
    match command {
        None => launch::home(&global),
        Some(Command::Demo(args)) => demo::run(&global, args),
        Some(Command::Run(args)) => run::run(&global, args),
        Some(Command::Hub(args)) => hub::run(&global, args),
        Some(Command::Resume(args)) => resume::run(&global, args),
        Some(Command::Attach(args)) => attach::run(&global, args),
        Some(Command::Stop(args)) => stop::run(&global, args),
        Some(Command::Serve(args)) => serve::run(&global, args),
        Some(Command::Runs(args)) => runs::run(&global, args),
        Some(Command::Show(args)) => show::run(&global, args),
        Some(Command::Answer(args)) => answer::run(&global, args),
        Some(Command::Diff(args)) => diff::run(&global, args),
        Some(Command::Try(args)) => trial::run(&global, args),
        Some(Command::Apply(args)) => apply::run(&global, args),
        Some(Command::Discard(args)) => discard::run(&global, args),
        Some(Command::Rewind(args)) => rewind::run(&global, args),
        Some(Command::Reset(args)) => reset::run(&global, args),
        Some(Command::Copy(args)) => copy::run(&global, args),
        Some(Command::Verify(args)) => verify::run(&global, args),
        Some(Command::Export(args)) => export::run(&global, args),
        Some(Command::Memory(args)) => memory::run(&global, args),
        Some(Command::Mcp) => mcp::run(),
        Some(Command::Gc(args)) => gc::run(&global, args),
        Some(Command::Stats(args)) => stats::run(&global, args),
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

impl Global {
    fn places(&self) -> Result<Places> {
        Ok(Places::find(Path::new("."))?)
    }

    fn project(&self) -> Result<Project> {
        self.catalog().map(Project::new)
    }

    /// For a review since a ref, which a broken config in the change must not stop. The hub
    /// refuses any other run on it.
    fn project_as_is(&self) -> Result<Project> {
        let as_is = |_| Ok(Catalog::load_as_is(self.places()?, self.config.as_deref()));
        self.catalog().or_else(as_is).map(Project::new)
    }

    /// The run whose id begins with `prefix`, or else the latest.
    fn stored_run(&self, prefix: Option<&str>) -> Result<(Project, RunId, Run)> {
        let project = self.project()?;
        let id = project.journal()?.find(prefix)?;
        let run = stopped::load(&project, &id)?;
        Ok((project, id, run))
    }

    /// Reading history needs no catalog, so it works with a broken config too.
    fn journal(&self) -> Result<Journal> {
        Ok(Journal::open(&Layout::new(&self.places()?.project))?)
    }

    /// Loads the catalog, and prints its warnings.
    fn catalog(&self) -> Result<Catalog> {
        let catalog = Catalog::load(self.places()?, self.config.as_deref())?;
        catalog.warnings().iter().for_each(|warning| note(format_args!("warning: {warning}")));
        Ok(catalog)
    }
}

/// Prints a line of the result.
fn print(line: impl Display) -> Result {
    print_raw(format!("{}\n", text::visible(&line.to_string())).as_bytes())
}

/// A reader that has gone, as after `| head`, is no error.
fn print_raw(bytes: &[u8]) -> Result {
    match io::stdout().write_all(bytes) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::failed(format!("can't write the output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Prints a line for the operator, on stderr.
fn note(line: impl Display) {
    let _ = writeln!(io::stderr(), "{}", text::visible(&line.to_string()));
}

/// Asks on the terminal. With no terminal, the answer is no.
fn agrees(question: &str) -> bool {
    io::stdin().is_terminal() && {
        note(format_args!("{question} [y/N]"));
        let answer = io::stdin().lines().next().and_then(io::Result::ok).unwrap_or_default();
        matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
    }
}

fn print_json(value: &impl Serialize) -> Result {
    let json = json_line(value);
    print(json.map_err(|error| Error::failed(format!("can't write JSON: {error}")))?)
}

/// What could steer a terminal is escaped in JSON's own way, so the data stays exact.
fn json_line(value: &impl Serialize) -> serde_json::Result<String> {
    let json = serde_json::to_string(value)?;
    if text::visible(&json).len() == json.len() {
        return Ok(json);
    }
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        if text::visible(c.encode_utf8(&mut [0; 4])).len() == c.len_utf8() {
            escaped.push(c);
        } else {
            let _ = write!(escaped, "\\u{:04x}", u32::from(c));
        }
    }
    Ok(escaped)
}

/// Prints rows in aligned columns.
fn print_table<const N: usize>(
    heading: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Result {
    print_rows(std::iter::once(heading.map(str::to_owned)).chain(rows).map(Vec::from).collect())
}

fn print_rows(mut rows: Vec<Vec<String>>) -> Result {
    for cell in rows.iter_mut().flatten() {
        *cell = text::visible(cell).replace(['\n', '\t'], " ");
    }
    let width =
        |column| rows.iter().filter_map(|row| row.get(column)).map(|it: &String| it.width()).max();
    let widths: Vec<_> = (0..).map_while(width).collect();
    rows.iter().try_for_each(|row| {
        let padded = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| cell.clone() + &" ".repeat(width - cell.width() + 2));
        print(padded.collect::<String>().trim_end())
    })
}

/// A path as short as it can be told: from the project, or from `~`.
fn short_path(places: &Places, path: impl AsRef<Path>) -> String {
    let path = path.as_ref();
    match (path.strip_prefix(&places.project), path.strip_prefix(&places.home)) {
        (Ok(inside), _) => inside.display().to_string(),
        (_, Ok(inside)) => format!("~/{}", inside.display()),
        _ => path.display().to_string(),
    }
}
