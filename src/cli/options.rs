//! The options that `run`, `hub`, `resume`, `message` and `demo` share.

use std::io::{self, IsTerminal as _};

use super::console::read_input;
use crate::engine::patterns::race::MAX_CONTESTANTS;
use crate::engine::{Pace, Reroute};
use crate::models::Effort;
use crate::project::Attachment;
use crate::project::{Project, RunOptions};
use crate::protocol::RatingLevel;
use crate::turn::Content;
use crate::{text, tui};
use std::path::PathBuf;

/// For any run, new or resumed.
#[derive(clap::Args, Default)]
pub struct SessionArgs {
    /// The backend for agents that name none
    #[arg(long, value_name = "NAME")]
    backend: Option<String>,
    /// The model for every step on that backend
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// How much every model reasons: low, medium, high, xhigh or max
    #[arg(long, value_name = "LEVEL", value_parser = effort)]
    effort: Option<Effort>,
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
    pub frontend: FrontendArgs,
}

#[derive(clap::Args, Clone, Copy, Default)]
pub struct FrontendArgs {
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
#[derive(clap::Args, Default)]
pub struct NewRunArgs {
    /// A team's name, or its file; `auto` has a model pick one [default: hub]
    #[arg(long, value_name = "NAME|FILE")]
    pub team: Option<String>,
    /// Run on this machine or cluster from [hosts] in the config
    #[arg(long, value_name = "HOST", conflicts_with_all = ["in_place", "dry_run"])]
    pub on: Option<String>,
    /// Work in the project folder itself, one writer at a time
    #[arg(long, group = "start")]
    pub in_place: bool,
    /// Go on from an earlier run's result
    #[arg(long, value_name = "RUN", group = "start")]
    pub from: Option<String>,
    /// Start from a branch, tag or commit, not from the files as they stand; a reviewing team reviews all since it
    #[arg(long, value_name = "REF", group = "start")]
    pub base: Option<String>,
    /// Have this many agents each do the task alone, and keep the best result
    #[arg(long, value_name = "N", value_parser = contestant_count, conflicts_with = "race")]
    pub best_of: Option<usize>,
    /// Like --best-of, with one agent on each of these backends, such as claude,codex or claude:opus,claude:sonnet
    #[arg(long, value_name = "BACKEND[:MODEL],…", value_parser = contestant_routes)]
    pub race: Option<RaceRoutes>,
    /// Have a reflector check the implementers' work
    #[arg(long)]
    pub reflect: bool,
    /// Rate the task yourself, for --mode auto: low, medium or high
    #[arg(long, value_name = "LEVEL", value_parser = level)]
    pub complexity: Option<RatingLevel>,
    /// Rate what a fault would cost, likewise
    #[arg(long, value_name = "LEVEL", value_parser = level)]
    pub stakes: Option<RatingLevel>,
    /// Rate the task's compliance needs, likewise
    #[arg(long, value_name = "LEVEL", value_parser = level)]
    pub compliance: Option<RatingLevel>,
    /// Print what each step would be sent, and start nothing
    #[arg(long)]
    pub dry_run: bool,
}

/// The backend and model of each contestant of a race.
#[derive(Clone)]
pub struct RaceRoutes(pub Vec<Reroute>);

/// The files that go with a task or a message.
#[derive(clap::Args, Default)]
pub struct AttachmentArgs {
    /// Show the agents this PNG, JPEG, GIF or WebP image; may be repeated
    #[arg(long, value_name = "FILE")]
    image: Vec<PathBuf>,
    /// Attach this text file or image; may be repeated
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
}

/// What a headless run prints on stdout.
#[derive(Clone, Copy, PartialEq)]
pub enum OutputFormat {
    Text,
    /// Every event, as JSON Lines.
    Json,
}

impl AttachmentArgs {
    /// Joins the argument `text`, or stdin if that is `-`, with the attached files.
    pub fn compose(self, project: &Project, text: String) -> super::Result<Content> {
        // A script may pass on text that a stranger wrote, and that must not choose files to send.
        let is_typed = text != "-" && io::stdin().is_terminal();
        let text = if text == "-" { read_input(None)? } else { text };
        let mentioned = if is_typed { project.mentioned_files(&text) } else { Vec::new() };
        let images = self.image.iter().map(|path| Attachment::read_image(path));
        let files = self.attach.iter().chain(&mentioned).map(|path| Attachment::read(path));
        Ok(Attachment::compose(&text, images.chain(files).collect::<Result<_, _>>()?)?)
    }
}

impl SessionArgs {
    pub fn options(self) -> RunOptions {
        let Self { backend, model, effort, check, allow, budget, mode, web, frontend } = self;
        RunOptions {
            headless: if frontend.detach { frontend.headless } else { frontend.is_headless() },
            backend,
            model,
            effort,
            check,
            allow,
            budget_usd: budget,
            mode,
            web,
            ..RunOptions::default()
        }
    }
}

impl FrontendArgs {
    pub fn pace(self, project: &Project) -> Pace {
        if self.auto || self.detach {
            Pace::Auto
        } else {
            tui::saved_pace(&project.catalog.locations)
        }
    }

    pub fn format(self) -> OutputFormat {
        if self.json { OutputFormat::Json } else { OutputFormat::Text }
    }

    pub fn is_headless(self) -> bool {
        self.headless || self.json || self.detach || !io::stdout().is_terminal()
    }
}

fn level(text: &str) -> Result<RatingLevel, &'static str> {
    let named = |level: &RatingLevel| level.to_string().eq_ignore_ascii_case(text);
    RatingLevel::ALL.into_iter().find(named).ok_or("give low, medium or high")
}

fn effort(text: &str) -> Result<Effort, String> {
    text.parse().map_err(|expected| format!("give {expected}"))
}

pub(super) fn dollars(text: &str) -> Result<f64, &'static str> {
    text::parse_dollars(text).ok_or("give an amount above 0, such as 2.50")
}

fn contestant_count(text: &str) -> Result<usize, String> {
    let count = text.parse().ok().filter(|count| (2..=MAX_CONTESTANTS).contains(count));
    count.ok_or_else(|| format!("give a number from 2 to {MAX_CONTESTANTS}"))
}

fn contestant_routes(text: &str) -> Result<RaceRoutes, String> {
    let route = |entry: &str| {
        // A model's name may hold colons of its own, as Ollama's do.
        let (backend, model) = entry.split_once(':').unwrap_or((entry, ""));
        let named = |name: &str| Some(name.trim().to_owned()).filter(|name| !name.is_empty());
        Some(Reroute { agent: None, backend: Some(named(backend)?), model: named(model) })
    };
    let routes: Option<Vec<_>> = text.split(',').map(route).collect();
    let routes = routes.filter(|routes| (2..=MAX_CONTESTANTS).contains(&routes.len()));
    routes.map(RaceRoutes).ok_or_else(|| {
        format!(
            "give from 2 to {MAX_CONTESTANTS} backends with commas between, such as claude,codex"
        )
    })
}
