//! Starts, resumes or joins a run: in the app, headless or in the background.

use std::io::{self, IsTerminal as _};

use super::control::order;
use super::headless::{self, Part};
use super::options::{Front, Session, Setup};
use super::runtime::{Signals, block_on};
use super::{Error, Global, Kind, Result, note, print, print_json};
use crate::engine::{Command, Pace};
use crate::hub::{self, Client, ClientRole, NewRun, Task, background};
use crate::project;
use crate::project::{Project, RunOptions, Start};
use crate::protocol::Rating;
use crate::store::RunId;
use crate::tui::{self, Closing, Opening};

pub fn home(global: &Global) -> Result {
    if !io::stdout().is_terminal() {
        return Err(Error::usage("the app needs a terminal")
            .hint("try `harness-tui run TASK`, or `harness-tui --help` for the other commands"));
    }
    open_app(&global.project()?, Opening::Home)
}

fn open_app(project: &Project, opening: Opening) -> Result {
    let closing = block_on(async {
        tui::run(project.clone(), opening).await.map_err(|error| match error {
            tui::Error::Settings(problems) => problems.into(),
            tui::Error::Terminal(_) => Error::failed(error.to_string()).hint("try --headless"),
        })
    });
    match closing? {
        Closing::Home => Ok(()),
        // The app may not have waited for its last command to take effect.
        Closing::Run(id, run) if run.stop.is_none() => {
            headless::conclude(project, &id, &project.journal()?.view(&id)?, true)
        }
        Closing::Run(id, run) => headless::conclude(project, &id, &run, true),
        Closing::Refused(error) => Err(error.into()),
    }
}

pub fn start(project: &Project, task: Task, setup: Setup, session: Session) -> Result {
    let start = match (setup.from, setup.base) {
        (Some(run), _) => Start::Run(project.journal()?.find(Some(&run))?),
        (_, Some(name)) => Start::Ref(name),
        _ if setup.in_place => Start::InPlace,
        _ => Start::Snapshot,
    };
    let front = session.front;
    let pace = front.pace(project);
    let Setup { complexity, stakes, compliance, .. } = setup;
    let rating = Rating { complexity, stakes, compliance, reason: None };
    let options = RunOptions { rating, reflect: setup.reflect, ..session.options() };
    let team = setup.team.unwrap_or_else(|| tui::USUAL_TEAM.to_owned());
    let new = NewRun { task, team, start, pace, options };
    if setup.dry_run {
        return print(hub::rehearse(project, new)?.join("\n\n"));
    }
    if !front.is_headless() {
        project.catalog.resolve_team(&new.team)?;
        return open_app(project, Opening::New(new));
    }
    block_on(async {
        let new = hub::pick_team(project, new).await?;
        if front.detach {
            let client = background::start(project, new, ClientRole::Observer)?.caught_up()?;
            headless::propose(project, client.run());
            client.run().notices.iter().for_each(|text| note(format_args!("note: {text}")));
            return leave(&client, front);
        }
        let mut signals = Signals::new()?;
        let client = begin(project.clone(), new, &mut signals).await?;
        headless::follow(project, client, Part::Starts, signals, front.json).await
    })
}

/// Starts the run. Its snapshot can take long, so that is said, and a signal ends the wait.
async fn begin(project: Project, new: NewRun, signals: &mut Signals) -> Result<Client> {
    let mut starting = tokio::task::spawn_blocking(move || hub::start(&project, new));
    let started = match tokio::time::timeout(project::PATIENCE, &mut starting).await {
        Ok(started) => started,
        Err(_) => {
            note("taking a snapshot of the project");
            tokio::select! {
                biased;
                started = starting => started,
                () = signals.next() => return Err(Error::new(Kind::Interrupted, "no step had begun")),
            }
        }
    };
    Ok(started.map_err(|panic| project::Error::Thread(panic.into()))??)
}

pub fn resume(project: &Project, run: RunId, session: Session) -> Result {
    let (front, options) = (session.front, session.options());
    if !front.is_headless() {
        return open_app(project, Opening::Resume { run, options, pace: front.pace(project) });
    }
    block_on(async {
        if front.detach {
            let client = background::open(project, &run, options, ClientRole::Observer)?;
            return resume_detached(project, client, front).await;
        }
        let signals = Signals::new()?;
        let client = hub::patiently(|| hub::open(project, run.clone(), &options))?;
        headless::follow(project, client, Part::Resumes, signals, front.json).await
    })
}

async fn resume_detached(project: &Project, mut client: Client, front: Front) -> Result {
    let commands = [Command::SetPace { pace: Pace::Auto }, Command::Resume];
    for command in commands {
        match order(&mut client, command).await {
            // Resuming a completed run only reports it again, unless its check is due.
            Err(_) if client.run().verdict().is_some() => break,
            outcome => outcome?,
        }
    }
    // An ask that is still open parks it again at once.
    match client.run().stop {
        Some(_) => headless::conclude(project, client.id(), client.run(), !front.json),
        None => leave(&client, front),
    }
}

fn leave(client: &Client, front: Front) -> Result {
    let id = client.id();
    headless::part_from(id, client.run());
    if front.json { print_json(&serde_json::json!({"run": id})) } else { print(id) }
}

pub fn attach(project: &Project, run: RunId, front: Front) -> Result {
    if !front.is_headless() {
        return open_app(project, Opening::Attach(run));
    }
    block_on(async {
        match Client::connect(project, &run, ClientRole::Observer)? {
            Some(client) => {
                headless::follow(project, client, Part::Watches, Signals::new()?, front.json).await
            }
            None => headless::recount(project, &run, front.json),
        }
    })
}
