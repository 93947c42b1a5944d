//! What the hub's loop does for its clients.

use super::Driver;
use crate::engine::{Attendance, Choice, Command, Input, Refusal};
use crate::hub::server::Call;
use crate::hub::{self, Update};
use crate::rules::{self, Effect, Rule};

impl Driver {
    pub(super) fn on_call(&mut self, call: Call) -> hub::Result<()> {
        let feed = self.server.feed(self.engine.run().seq);
        match call {
            Call::Join(line, presence) => {
                self.flush()?;
                self.server.seat(line, presence, feed);
            }
            Call::Behind(client) => {
                self.flush()?;
                let _ = client.send(feed);
            }
            Call::Command(seat, command) => {
                let reply =
                    self.on_command(command).map_or_else(Update::Refused, |()| Update::Accepted);
                self.attend()?;
                self.server.reply(seat, reply);
                return Ok(());
            }
            Call::Leave(seat) => self.server.leave(seat),
            Call::Dismiss => self.feed(Input::Command(Command::Interrupt)),
            Call::Notice(text) => self.feed(Input::Notice(text)),
        }
        self.attend()
    }

    /// Tells the engine who is there, and settles.
    pub(super) fn attend(&mut self) -> hub::Result<()> {
        if self.settings.attendance != Attendance::Headless {
            self.feed(Input::Attended(self.server.has_operator()));
        }
        self.settle()
    }

    fn on_command(&mut self, command: Command) -> Result<(), Refusal> {
        let command = self.crew.secrets.redact_in(command);
        let newcomer = match &command {
            Command::Resume if self.server.dismissed => {
                return Err(Refusal("the run's hub is ending; try again".to_owned()));
            }
            Command::Resume => return self.offer(Input::Resume(self.settings.clone())),
            Command::Answer { choice: Choice::Always, text: Some(rules), .. } => {
                let mut rules = rules.lines().map(str::trim).filter(|rule| !rule.is_empty());
                if let Some(bad) = rules.find_map(|rule| Rule::parse(rule, Effect::Allow).err()) {
                    return Err(Refusal(bad.to_string()));
                }
                None
            }
            Command::AddStep { agent, .. } => Some(agent),
            Command::Reroute { to, .. } | Command::Rewind { to, .. } => to.agent.as_ref(),
            _ => None,
        };
        if let Some(name) = newcomer.filter(|name| !self.engine.run().roles.contains_key(*name))
            && let Some(agent) =
                self.crew.project.catalog.agents().into_iter().find(|a| a.name == *name)
        {
            self.feed(Input::Enroll(agent.clone(), rules::access(&agent.tools)));
        }
        self.offer(Input::Command(command))
    }
}
