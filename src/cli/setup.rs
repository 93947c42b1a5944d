//! `setup`: works out how to install and test the project, proves it, and saves it.

use std::io::{self, IsTerminal as _, Write as _};
use std::time::{Duration, Instant};

use tokio::sync::mpsc::{self, error::TryRecvError};
use tokio_util::sync::CancellationToken;

use super::console::indented;
use super::runtime::{Signals, block_on};
use super::{Error, ErrorKind, Global, Result, confirm, note, print, short_path};
use crate::config::WorkspaceConfig;
use crate::project::{Project, RunOptions};
use crate::setup::{self, AGENT_BUDGET_USD, Conclusion, Decision, Event, Offer, Review};

/// How often the time of a wait is shown anew on a terminal.
const TICK: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Args {
    /// Run the commands that are found, and take each offer that is needed, without asking
    #[arg(long, short)]
    yes: bool,
    /// The backend of the agent that looks for the commands, if detection fails
    #[arg(long, value_name = "NAME")]
    backend: Option<String>,
}

pub(super) fn run(global: &Global, Args { yes, backend }: Args) -> Result {
    let project = global.project()?;
    let prompter = Prompter {
        yes,
        // `--yes` never replaces a check that the user wrote.
        may_ask_agent: !yes || project.catalog.config.workspace.check.is_none(),
        has_problem: false,
    };
    let (conclusion, has_problem) = block_on(async {
        let (events, received) = mpsc::unbounded_channel();
        let cancel = CancellationToken::new();
        let mut signals = Signals::new()?;
        // Questions block on the terminal, so they get a thread of their own.
        let prompter = std::thread::spawn(move || prompter.handle_events(received));
        let options = RunOptions { backend, ..RunOptions::default() };
        let mut procedure =
            std::pin::pin!(setup::run(project.clone(), options, events, cancel.clone()));
        let conclusion = tokio::select! {
            conclusion = &mut procedure => conclusion?,
            () = signals.next() => {
                cancel.cancel();
                note("");
                return Ok((procedure.await?, false));
            }
        };
        Ok((conclusion, prompter.join().unwrap_or(true)))
    })?;
    conclude(&project, conclusion, has_problem)
}

fn conclude(project: &Project, conclusion: Conclusion, has_problem: bool) -> Result {
    let catalog = &project.catalog;
    let file = short_path(&catalog.locations, catalog.locations.user_config());
    match conclusion {
        Conclusion::Saved { is_verified } => {
            let proven = if is_verified { "Proven" } else { "Not proven" };
            let settings = indented(&catalog.reload()?.config.workspace);
            print(format_args!("{proven}, and saved for this project in {file}:\n\n{settings}"))
        }
        Conclusion::NothingSaved if has_problem => Err(Error::failed("nothing was saved").hint(
            "write or mend `setup` and `check` under [workspace] in the config, and run `harness-tui setup` to prove them",
        )),
        Conclusion::NothingSaved => Err(Error::usage("nothing was run or saved")
            .hint("if you agree to these commands, run `harness-tui setup --yes`")),
        Conclusion::Cancelled => Err(Error::new(ErrorKind::Interrupted, "nothing was saved")),
    }
}

/// Shows the procedure's progress, and answers its questions.
struct Prompter {
    yes: bool,
    may_ask_agent: bool,
    has_problem: bool,
}

impl Prompter {
    /// Handles events until the procedure ends, and returns whether any settings had a problem.
    fn handle_events(mut self, mut events: mpsc::UnboundedReceiver<Event>) -> bool {
        let mut wait = None;
        let mut last_finding = String::new();
        while let Some(event) = next_event(&mut events, wait.take()) {
            match event {
                Event::Started(what) if io::stderr().is_terminal() => wait = Some(what),
                Event::Started(what) => note(what),
                Event::Found(finding) => {
                    note(format_args!("- {finding}"));
                    last_finding = finding;
                }
                Event::Review(review, answer) => {
                    if let Some(problem) = &review.problem
                        && *problem != last_finding
                    {
                        note(format_args!("- {problem}"));
                    }
                    let _ = answer.send(self.decide(review));
                }
                Event::Offer(offer, answer) => {
                    let _ = answer.send(self.accepts(&offer));
                }
            }
        }
        self.has_problem
    }

    fn decide(&mut self, Review { proposal, problem, backend }: Review) -> Decision {
        let settings = indented(&proposal.workspace);
        if problem.is_none() {
            note(format_args!("\nFrom {}:\n\n{settings}\n", proposal.source));
            let question =
                "Try them in a worktree? The set-up has your registry logins and the network.";
            let runs_nothing = proposal.workspace.check.is_none();
            let agreed = self.yes || runs_nothing || confirm(question);
            return if agreed { Decision::Verify(proposal) } else { Decision::GiveUp };
        }
        self.has_problem = true;
        match backend {
            Some(backend) if self.may_ask_agent => {
                let question = format!(
                    "Have an agent on {backend} work it out from the README and the CI files, for at most ${AGENT_BUDGET_USD}?"
                );
                if self.yes || confirm(&question) {
                    self.may_ask_agent = !self.yes;
                    return Decision::AskAgent;
                }
            }
            Some(_) => {}
            None => note(
                "With --backend NAME, an agent can work it out from the README and the CI files.",
            ),
        }
        let is_empty = proposal.workspace == WorkspaceConfig::default();
        if !self.yes && !is_empty && confirm(&format!("\n{settings}\n\nSave these all the same?")) {
            return Decision::SaveUnverified(proposal);
        }
        Decision::GiveUp
    }

    fn accepts(&self, Offer { grant: opening, is_needed, is_risky }: &Offer) -> bool {
        if !self.yes {
            return confirm(&format!(
                "The sandbox doesn't let commands {opening}. Allow that in this project?"
            ));
        }
        let accepts = *is_needed && !is_risky;
        if accepts {
            note(format_args!("- commands may now {opening}"))
        } else {
            note(format_args!("- commands may not {opening}; without --yes, you are asked"))
        }
        accepts
    }
}

/// Waits for the next event. If `wait` is given, it is shown with the elapsed time meanwhile.
fn next_event(events: &mut mpsc::UnboundedReceiver<Event>, wait: Option<String>) -> Option<Event> {
    const CLEAR_LINE: &str = "\r\x1b[K";
    let Some(what) = wait else { return events.blocking_recv() };
    let since = Instant::now();
    let event = loop {
        match events.try_recv() {
            Err(TryRecvError::Empty) => {}
            received => break received.ok(),
        }
        let _ = write!(io::stderr(), "{CLEAR_LINE}{what} ({} s)", since.elapsed().as_secs());
        std::thread::sleep(TICK);
    };
    let _ = write!(io::stderr(), "{CLEAR_LINE}");
    event
}
