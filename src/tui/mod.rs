//! The terminal app. It draws the state of a run, and turns keys into commands for the run's hub.
//!
//! It restores the terminal on every way out, including a panic, and draws a frame only when
//! something has changed. It never calls a backend or git itself.
//!
//! | Part | Its job |
//! |---|---|
//! | `event_loop`, `screen`, `fatal_signals` | Waiting, frames, signals and the terminal |
//! | `action`, `keymap`, `input` | From a key to an action, and from an action to its handler |
//! | `app`, `frame` | What every page shares, and the lines around the page |
//! | `home`, `run`, `dialog` | The board, the screen of a run, and what opens over them, each with its own state |
//! | `composer` | The text and the attachments of a task or a message |
//! | `review` | The state of an open diff, with its comments and findings |
//! | `commands` | What the operator can do, as chains of dialogs that end in a command |
//! | `view` | Widgets that only draw, and handle no input |

mod action;
mod app;
mod commands;
mod composer;
mod dialog;
mod event_loop;
mod fatal_signals;
mod field;
mod frame;
mod fuzzy;
mod guard;
mod hints;
mod home;
mod input;
mod keymap;
mod list;
mod review;
mod run;
mod saved_state;
mod screen;
mod slash;
mod typing;
pub mod view;

use std::io;

use self::app::App;
pub use self::home::DEFAULT_TEAM;
use self::keymap::Keymap;
use self::saved_state::SavedState;
pub use self::screen::Screen;
use self::view::Theme;
use crate::config::{Catalog, Locations, Problem, Problems};
use crate::engine::{Pace, Run};
use crate::hub::NewRun;
use crate::project;
use crate::project::{Project, RunOptions};
use crate::store::RunId;

/// The screen that the app opens on.
pub enum InitialScreen {
    Home,
    New(NewRun),
    Resume { run: RunId, options: RunOptions, pace: Pace },
    Attach(RunId),
}

/// How the app ended.
pub enum ExitState {
    Home,
    /// The app ended on a run that it had controlled, or that continues without it.
    Run(RunId, Box<Run>),
    /// The run that the app was opened for could not start.
    Refused(project::Error),
}

/// Why the app could not start or continue.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Settings(#[from] Problems),
    #[error("can't use the terminal: {0}")]
    Terminal(#[from] io::Error),
}

/// Takes over the terminal until the operator quits.
pub async fn run(project: Project, initial_screen: InitialScreen) -> Result<ExitState, Error> {
    let mut app = match settings(&project.catalog) {
        Ok((keymap, theme)) => App::new(project, keymap, &theme),
        // A broken config must not stop the operator from attaching to a live run.
        Err(problems) if matches!(initial_screen, InitialScreen::Attach(_)) => {
            let mut app = App::new(project, Keymap::default(), &Theme::default());
            app.toast.error(problems);
            app
        }
        Err(problems) => return Err(problems.into()),
    };
    app.open_initial_screen(initial_screen);
    event_loop::run(&mut app).await?;
    Ok(app.exit_state())
}

/// Checks the app's own settings, `[ui.keys]` and `ui.theme`.
pub fn check(catalog: &Catalog) -> Result<(), Problems> {
    settings(catalog).map(drop)
}

/// The pace that the operator last chose.
pub fn saved_pace(locations: &Locations) -> Pace {
    SavedState::load(locations).pace
}

fn settings(catalog: &Catalog) -> Result<(Keymap, Theme), Problems> {
    let mut problems = Vec::new();
    let keymap = Keymap::load(catalog, &mut problems);
    let theme = catalog.config.ui.theme.as_ref().map(|name| {
        Theme::load(&catalog.locations.config, name).map_err(|problem| {
            if problem.file.exists() {
                problem
            } else {
                setting_problem(catalog, "ui.theme", problem.cause, &problem.hint)
            }
        })
    });
    let theme = theme.transpose().map_err(|problem| problems.push(problem)).ok().flatten();
    if problems.is_empty() {
        Ok((keymap, theme.unwrap_or_default()))
    } else {
        Err(Problems(problems))
    }
}

fn setting_problem(catalog: &Catalog, setting: &str, cause: String, hint: &str) -> Problem {
    match catalog.config.origins.get(setting) {
        Some(origin) => Problem::new(&origin.file, cause, hint).at(origin.line),
        None => Problem::new(catalog.locations.user_config(), cause, hint),
    }
}
