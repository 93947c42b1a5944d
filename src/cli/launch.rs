//! What `run`, `hub`, `resume`, `attach` and `demo` share: their options, and the choice of a front end.

use std::io::{self, IsTerminal as _, Read as _};
use std::path::Path;

use tokio::runtime::Runtime;

use super::headless::{self, Part, Signals};
use super::stopped::order;
use super::{Error, Global, Result, note, print, print_json};
use crate::engine::{Command, Pace};
use crate::hub::{self, Client, NewRun, Options, Presence, Project, Start, Task, background};
use crate::reply::{Level, Rating};
use crate::store::RunId;
use crate::text;
use crate::tui::{self, Closing, Opening};

/// More than this on stdin or in a file is refused before it is all read.
const INPUT_BYTES: u64 = 8 << 20;

/// For any run, new or resumed.
#[derive(clap::Args, Default)]
pub struct Session {
    /// The backend for agents that name none
    #[arg(long, value_name = "NAME")]
    backend: Option<String>,
    /// The model for every step on that backend
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// The command that says whether the project works
    #[arg(long, value_name = "CMD")]
    check: Option<String>,
    /// Allow what this rule covers, such as 'Bash(npm test *)'; may be repeated
    #[arg(long, value_name = "RULE")]
    allow: Vec<String>,
    /// Ask before spending more than this many US dollars
    #[arg(long, value_name = "USD", value_parser = dollars)]
    budget: Option<f64>,
    /// How strict a consensus loop is: auto, mvp, standard, enterprise, or one of your own
    #[arg(long, value_name = "NAME")]
    mode: Option<String>,
    /// Let agents search the web and fetch any page
    #[arg(long)]
    web: bool,
    #[command(flatten)]
    pub front: Front,
}

#[derive(clap::Args, Clone, Copy, Default)]
pub struct Front {
    /// Don't stop before each step
    #[arg(long)]
    pub auto: bool,
    /// Run without the app: progress on stderr, the result on stdout
    #[arg(long)]
    pub headless: bool,
    /// Run headless, and print the events as JSON Lines
    #[arg(long)]
    pub json: bool,
    /// Run in the background, and print the run's id
    #[arg(long)]
    pub detach: bool,
}

/// For a new run.
#[derive(clap::Args)]
pub struct Setup {
    /// A team's name, or its file; `auto` has a model pick one
    #[arg(long, value_name = "NAME|FILE", default_value = "hub")]
    team: String,
    /// Work in the project folder itself, one writer at a time
    #[arg(long, group = "start")]
    in_place: bool,
    /// Go on from an earlier run's result
    #[arg(long, value_name = "RUN", group = "start")]
    from: Option<String>,
    /// Start from a branch, tag or commit, not from the files as they stand; a reviewing team reviews all since it
    #[arg(long, value_name = "REF", group = "start")]
    pub base: Option<String>,
    /// Have a reflector check the implementers' work
    #[arg(long)]
    reflect: bool,
    /// Rate the task yourself, for --mode auto: low, medium or high
    #[arg(long, value_name = "LEVEL", value_parser = level)]
    complexity: Option<Level>,
    /// Rate what a fault would cost, likewise
    #[arg(long, value_name = "LEVEL", value_parser = level)]
    stakes: Option<Level>,
    /// Rate the task's compliance needs, likewise
    #[arg(long, value_name = "LEVEL", value_parser = level)]
    compliance: Option<Level>,
    /// Print what each step would be sent, and start nothing
    #[arg(long)]
    dry_run: bool,
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            team: "hub".to_owned(),
            in_place: false,
            from: None,
            base: None,
            reflect: false,
            complexity: None,
            stakes: None,
            compliance: None,
            dry_run: false,
        }
    }
}

impl Session {
    fn options(self) -> Options {
        let Self { backend, model, check, allow, budget, mode, web, front } = self;
        Options {
            headless: if front.detach { front.headless } else { front.is_headless() },
            backend,
            model,
            check,
            allow,
            budget_usd: budget,
            mode,
            web,
            ..Options::default()
        }
    }
}

impl Front {
    fn pace(self, project: &Project) -> Pace {
        if self.auto || self.detach { Pace::Auto } else { tui::usual_pace(&project.catalog.places) }
    }

    pub fn is_headless(self) -> bool {
        self.headless || self.json || self.detach || !io::stdout().is_terminal()
    }
}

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
    let options = Options { rating, reflect: setup.reflect, ..session.options() };
    let new = NewRun { task, team: setup.team, start, pace, options };
    if setup.dry_run {
        return print(hub::rehearse(project, new)?.join("\n\n"));
    }
    if !front.is_headless() {
        project.catalog.cast(&new.team)?;
        return open_app(project, Opening::New(new));
    }
    block_on(async {
        let new = hub::pick_team(project, new).await?;
        if front.detach {
            let client = background::start(project, new, Presence::Visitor)?.caught_up()?;
            headless::propose(project, client.run());
            client.run().notices.iter().for_each(|text| note(format_args!("note: {text}")));
            return leave(&client, front);
        }
        let signals = Signals::new()?;
        headless::follow(project, hub::start(project, new)?, Part::Starts, signals, front.json)
            .await
    })
}

pub fn resume(project: &Project, run: RunId, session: Session) -> Result {
    let (front, options) = (session.front, session.options());
    if !front.is_headless() {
        return open_app(project, Opening::Resume { run, options, pace: front.pace(project) });
    }
    block_on(async {
        if front.detach {
            let client = background::open(project, &run, options, Presence::Visitor)?;
            return resume_detached(project, client, front).await;
        }
        let signals = Signals::new()?;
        let client = hub::patiently(|| hub::open(project, run.clone(), &options))?;
        headless::follow(project, client, Part::Resumes, signals, front.json).await
    })
}

async fn resume_detached(project: &Project, mut client: Client, front: Front) -> Result {
    if client.run().status() == "completed" {
        return headless::conclude(project, client.id(), client.run(), !front.json);
    }
    for command in [Command::SetPace { pace: Pace::Auto }, Command::Resume] {
        order(&mut client, command).await?;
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
        match Client::connect(project, &run, Presence::Visitor)? {
            Some(client) => {
                headless::follow(project, client, Part::Watches, Signals::new()?, front.json).await
            }
            None => headless::recount(project, &run, front.json),
        }
    })
}

pub fn runtime() -> Result<Runtime> {
    Runtime::new().map_err(|cause| Error::failed(format!("can't start a runtime: {cause}")))
}

fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = runtime()?;
    let outcome = runtime.block_on(work);
    // After a second Ctrl-C, whatever still runs is not waited for.
    runtime.shutdown_timeout(std::time::Duration::from_millis(500));
    outcome
}

/// The text of a file, or of stdin.
pub fn read_input(file: Option<&Path>) -> Result<String> {
    let name = file.map_or("stdin".into(), Path::to_string_lossy);
    let mut bytes = Vec::new();
    let read = match file {
        Some(file) => std::fs::File::open(file)
            .and_then(|file| file.take(INPUT_BYTES + 1).read_to_end(&mut bytes)),
        None => io::stdin().take(INPUT_BYTES + 1).read_to_end(&mut bytes),
    };
    match read {
        Err(cause) => {
            Err(Error::usage(format!("can't read {name}: {cause}")).hint("check the path"))
        }
        Ok(size) if size as u64 > INPUT_BYTES => {
            Err(Error::usage(format!("{name} holds more than 8 MiB"))
                .hint("give only the part that matters"))
        }
        Ok(_) => Ok(text::decode(&bytes).replace("\r\n", "\n")),
    }
}

fn level(text: &str) -> std::result::Result<Level, &'static str> {
    let named = |level: &Level| level.to_string().eq_ignore_ascii_case(text);
    Level::ALL.into_iter().find(named).ok_or("give low, medium or high")
}

fn dollars(text: &str) -> std::result::Result<f64, &'static str> {
    let usd = text.trim_start_matches('$').parse().ok();
    usd.filter(|usd: &f64| usd.is_finite() && *usd > 0.0)
        .ok_or("give an amount above 0, such as 2.50")
}
