//! What the operator can do. Each act asks what it must through dialogs, and ends in a command.

mod answer;
mod breakpoints;
mod consensus;
mod debug;
mod editor;
mod first_use;
mod menus;
mod plan;
mod reading;
mod review;
mod rewind;
mod runs;
mod steer;

pub use first_use::payer;
pub use menus::pace_words;

use super::app::App;
use super::cockpit::Session;

impl App {
    fn session(&self) -> Option<&Session> {
        self.page.cockpit.as_ref().map(|cockpit| &cockpit.session)
    }
}
