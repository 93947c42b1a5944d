//! The operator's commands. Each collects its input through dialogs, and most end by sending a
//! command to the hub.

mod answer;
mod attachments;
mod backends;
mod board;
mod breakpoints;
mod connection;
mod debug;
mod dev_server;
mod editor;
mod first_use;
mod menus;
mod messages;
mod overrides;
mod pickers;
mod plan;
mod preferences;
mod quit;
mod race;
mod reading;
mod reports;
mod review;
mod rewind;
mod runs;
mod setup;
mod ship;
mod start;
mod take_over;
mod task_options;

pub use backends::describe_billing;
pub use preferences::describe_pace;
pub use ship::PullRequestPolling;
pub use start::BackgroundStarts;

use super::app::App;
use super::run::Session;
use crate::engine::Run;

impl App {
    fn session(&self) -> Option<&Session> {
        self.page.run_screen.as_ref().map(|run_screen| &run_screen.session)
    }

    fn run(&self) -> Option<&Run> {
        self.session().map(Session::run)
    }
}
