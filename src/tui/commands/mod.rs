//! What the operator can do. Each act asks what it must through dialogs, and ends in a command.

mod answer;
mod backends;
mod breakpoints;
mod connection;
mod debug;
mod editor;
mod first_use;
mod menus;
mod overrides;
mod plan;
mod preferences;
mod reading;
mod reports;
mod review;
mod rewind;
mod runs;
mod setup;

pub use backends::describe_billing;
pub use preferences::describe_pace;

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
