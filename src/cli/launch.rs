//! Starts, resumes or joins a run: in the app, headless or in the background.

use std::io::{self, IsTerminal as _};

use super::control::RunController;
use super::control::send_command;
use super::headless::{self, FollowMode};
use super::options::OutputFormat;
use super::options::{FrontendArgs, NewRunArgs, RaceRoutes, SessionArgs};
use super::runtime::{Signals, block_on};
use super::{Error, ErrorKind, Global, Result, note, post_review, print, print_json};
use crate::engine::StepId;
use crate::engine::{OperatorCommand, Pace, Reroute};
use crate::hub::{self, Client, ClientRole, NewRun, Task, background};
use crate::project;
use crate::project::{Project, RunOptions, Start};
use crate::protocol::Rating;
use crate::store::RunId;
use crate::tui::{self, ExitState, InitialScreen};

pub fn home(global: &Global) -> Result {
    if !io::stdout().is_terminal() {
        return Err(Error::usage("the app needs a terminal")
            .hint("try `harness-tui run TASK`, or `harness-tui --help` for the other commands"));
    }
    open_app(&global.project()?, InitialScreen::Home)
}

/// Shows the app until the operator quits, and returns what it showed last.
pub fn view(project: &Project, initial_screen: InitialScreen) -> Result<ExitState> {
    block_on(async {
        tui::run(project.clone(), initial_screen).await.map_err(|error| match error {
            tui::Error::Settings(problems) => problems.into(),
            tui::Error::Terminal(_) => Error::failed(error.to_string()).hint("try --headless"),
        })
    })
}

/// Shows the app, and then reports on the run that was open last.
fn open_app(project: &Project, initial_screen: InitialScreen) -> Result {
    match view(project, initial_screen)? {
        ExitState::Home => Ok(()),
        // The app may not have waited for its last command to take effect.
        ExitState::Run(id, run) if !run.is_stopped() => {
            headless::conclude(project, &id, &project.journal()?.view(&id)?, OutputFormat::Text)
        }
        ExitState::Run(id, run) => headless::conclude(project, &id, &run, OutputFormat::Text),
        ExitState::Refused(error) => Err(error.into()),
    }
}

pub fn start(project: &Project, task: Task, setup: NewRunArgs, session: SessionArgs) -> Result {
    let (frontend, is_dry_run) = (session.frontend, setup.dry_run);
    let new = new_run(project, task, setup, session)?;
    if is_dry_run {
        return print(hub::dry_run_prompts(project, new)?.join("\n\n"));
    }
    if !frontend.is_headless() {
        project.catalog.resolve_team(&new.team)?;
        return open_app(project, InitialScreen::New(new));
    }
    block_on(async {
        let new = hub::pick_team(project, new).await?;
        if frontend.detach {
            let client = start_in_background(project, new)?.caught_up()?;
            headless::suggest_setup(project, client.run());
            client.run().notices.iter().for_each(|text| note(format_args!("note: {text}")));
            return report_detached(&client, frontend);
        }
        let mut signals = Signals::new()?;
        let client = start_interruptibly(project.clone(), new, &mut signals).await?;
        headless::follow(project, client, FollowMode::Start, signals, frontend.format()).await
    })
}

/// Runs the review of a pull request headless, and posts its findings once it has completed.
pub fn review_and_post(
    project: &Project,
    task: Task,
    setup: NewRunArgs,
    mut session: SessionArgs,
) -> Result {
    session.frontend.headless = true;
    let format = session.frontend.format();
    let new = new_run(project, task, setup, session)?;
    let (id, outcome) = block_on(async {
        let mut signals = Signals::new()?;
        let client = start_interruptibly(project.clone(), new, &mut signals).await?;
        let id = client.id().clone();
        Ok((id, headless::follow(project, client, FollowMode::Start, signals, format).await))
    })?;
    // A verdict that blocks the change is the result of a completed review too.
    if outcome.as_ref().err().is_none_or(|error| error.kind == ErrorKind::Blocked) {
        note(post_review::post(project, &id)?);
    } else {
        note(format_args!(
            "nothing was posted; after the review, run `harness-tui post-review {id}`"
        ));
    }
    outcome
}

fn new_run(
    project: &Project,
    task: Task,
    setup: NewRunArgs,
    session: SessionArgs,
) -> Result<NewRun> {
    let start = match (setup.from, setup.base) {
        (Some(run), _) => Start::Run(project.journal()?.find(Some(&run))?),
        (_, Some(name)) => Start::Ref(name),
        _ if setup.in_place => Start::InPlace,
        _ => Start::Snapshot,
    };
    let frontend = session.frontend;
    let pace = match &start {
        Start::Run(earlier) if !(frontend.auto || frontend.detach) => {
            let earlier = project.journal()?.view(earlier)?;
            // Nobody chose the pace of a headless run.
            if earlier.is_headless() { frontend.pace(project) } else { earlier.stepping.pace() }
        }
        Start::Run(_) | Start::Snapshot | Start::Ref(_) | Start::InPlace => frontend.pace(project),
    };
    let NewRunArgs { complexity, stakes, compliance, .. } = setup;
    let rating = Rating { complexity, stakes, compliance, reason: None };
    let race = match (setup.race, setup.best_of) {
        (Some(RaceRoutes(routes)), _) => routes,
        (None, count) => vec![Reroute::default(); count.unwrap_or(0)],
    };
    let default_team = if race.is_empty() { tui::DEFAULT_TEAM } else { "race" };
    let team = setup.team.unwrap_or_else(|| default_team.to_owned());
    let options =
        RunOptions { host: setup.on, rating, race, reflect: setup.reflect, ..session.options() };
    Ok(NewRun { task, team, start, pace, options })
}

fn start_in_background(project: &Project, new: NewRun) -> project::Result<Client> {
    background::start(project, new, ClientRole::Observer, &Default::default(), &note)
}

/// Starts the run. If the snapshot takes long, this says so and lets a signal end the wait.
async fn start_interruptibly(
    project: Project,
    new: NewRun,
    signals: &mut Signals,
) -> Result<Client> {
    let slow_part = match &new.options.host {
        Some(host) => format!("starting the run on {host}"),
        None => "taking a snapshot of the project".to_owned(),
    };
    let mut starting = tokio::task::spawn_blocking(move || match new.options.host {
        Some(_) => start_in_background(&project, new),
        None => hub::start(&project, new),
    });
    let started = match tokio::time::timeout(project::SLOW_WAIT_THRESHOLD, &mut starting).await {
        Ok(started) => started,
        Err(_) => {
            note(slow_part);
            tokio::select! {
                biased;
                started = starting => started,
                () = signals.next() => return Err(Error::new(ErrorKind::Interrupted, "the run had not started yet")),
            }
        }
    };
    let client = started.map_err(|panic| project::Error::Thread(panic.into()))?;
    Ok(client?)
}

pub fn resume(project: &Project, run: RunId, session: SessionArgs) -> Result {
    let frontend = session.frontend;
    let options = session.options();
    if !frontend.is_headless() {
        return open_app(
            project,
            InitialScreen::Resume { run, options, pace: frontend.pace(project) },
        );
    }
    block_on(async {
        if frontend.detach {
            let client = background::open(project, &run, options, ClientRole::Observer)?;
            return resume_detached(project, client, frontend).await;
        }
        let signals = Signals::new()?;
        let client = hub::retry_while_locked(|| hub::open(project, run.clone(), &options))?;
        headless::follow(project, client, FollowMode::Resume, signals, frontend.format()).await
    })
}

/// Sends a command that gives a run more to do, and goes on with the run as `resume` does.
pub fn resume_after(
    project: &Project,
    id: RunId,
    command: OperatorCommand,
    session: SessionArgs,
) -> Result {
    let mut controller = RunController::connect(project, id.clone())?;
    controller.send_command(command)?;
    controller.wait_for_rewind()?;
    if controller.owns_run() {
        controller.close()?;
        return resume(project, id, session);
    }
    if controller.run().is_stopped() {
        controller.send_command(OperatorCommand::Resume)?;
    }
    controller.close()?;
    attach(project, id, session.frontend)
}

/// Sends the command that holds a message for the conversation of `step`, and lets the run go on until it is answered.
pub fn message(
    project: &Project,
    run: RunId,
    step: StepId,
    command: OperatorCommand,
    session: SessionArgs,
) -> Result {
    let frontend = session.frontend;
    let mut options = session.options();
    options.headless |= !frontend.detach;
    block_on(async {
        let live = Client::connect(project, &run, ClientRole::Observer)?
            .map(Client::caught_up)
            .transpose()?;
        if frontend.detach {
            let mut client = match live {
                Some(client) => client,
                None => background::open(project, &run, options, ClientRole::Observer)?,
            };
            send_command(&mut client, command).await?;
            if client.run().is_stopped() {
                return resume_detached(project, client, frontend).await;
            }
            return report_detached(&client, frontend);
        }
        let signals = Signals::new()?;
        let client = match live {
            Some(client) => client,
            None => hub::retry_while_locked(|| hub::open(project, run.clone(), &options))?,
        };
        headless::follow(
            project,
            client,
            FollowMode::Message(step, command),
            signals,
            frontend.format(),
        )
        .await
    })
}

async fn resume_detached(project: &Project, mut client: Client, frontend: FrontendArgs) -> Result {
    let commands = [OperatorCommand::SetPace { pace: Pace::Auto }, OperatorCommand::Resume];
    for command in commands {
        match send_command(&mut client, command).await {
            // Resuming a completed run only reports it again, unless its check must still run.
            Err(_) if client.run().verdict().is_some() => break,
            outcome => outcome?,
        }
    }
    // An ask that is still open stops the run again at once.
    match client.run().stop() {
        Some(_) => headless::conclude(project, client.id(), client.run(), frontend.format()),
        None => report_detached(&client, frontend),
    }
}

fn report_detached(client: &Client, frontend: FrontendArgs) -> Result {
    let id = client.id();
    headless::print_detach_notice(id, client.run());
    if frontend.json { print_json(&serde_json::json!({"run": id})) } else { print(id) }
}

pub fn attach(project: &Project, run: RunId, frontend: FrontendArgs) -> Result {
    if !frontend.is_headless() {
        return open_app(project, InitialScreen::Attach(run));
    }
    block_on(async {
        match Client::connect(project, &run, ClientRole::Observer)? {
            Some(client) => {
                headless::follow(
                    project,
                    client,
                    FollowMode::Watch,
                    Signals::new()?,
                    frontend.format(),
                )
                .await
            }
            None => headless::replay_events(project, &run, frontend.format()),
        }
    })
}
