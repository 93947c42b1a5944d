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

pub use backends::payer;
pub use preferences::pace_words;

use super::app::App;
use super::run::Session;
use crate::engine::Run;

impl App {
    fn session(&self) -> Option<&Session> {
        self.page.cockpit.as_ref().map(|cockpit| &cockpit.session)
    }

    fn run(&self) -> Option<&Run> {
        self.session().map(Session::run)
    }
}
