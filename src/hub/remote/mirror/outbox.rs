//! The commands on their way to a host.
//!
//! A command is on disk before it is sent, and is sent over every new link until the host has
//! answered. Its id keeps the hub from carrying it out twice. A command that has never been sent is
//! refused if the host stays unreachable, so that it doesn't take effect hours later.

use std::collections::VecDeque;

use crate::engine::{CommandError, OperatorCommand};
use crate::hub::Update;
use crate::hub::ipc::server::ClientId;
use crate::project::Result;
use crate::store::{Layout, RunId, SentCommand};

/// How many failed attempts to connect a command waits for.
const MAX_FAILED_ATTEMPTS: u32 = 3;

pub(super) struct Outbox {
    layout: Layout,
    run: RunId,
    /// Oldest first. A client gets its replies in the order of its commands.
    entries: VecDeque<Entry>,
}

struct Entry {
    /// `None` if an earlier mirror took the command.
    client: Option<ClientId>,
    delivery: Delivery,
}

enum Delivery {
    Unsent { command: OperatorCommand, failed_attempts: u32 },
    Unconfirmed(SentCommand),
    Settled(std::result::Result<(), CommandError>),
}

impl Outbox {
    pub fn load(layout: &Layout, run: &RunId) -> Result<Self> {
        let entry = |sent| Entry { client: None, delivery: Delivery::Unconfirmed(sent) };
        let entries = layout.unconfirmed_commands(run)?.into_iter().map(entry).collect();
        Ok(Self { layout: layout.clone(), run: run.clone(), entries })
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Adds a client's command, or the refusal that it gets when its turn comes.
    pub fn push(
        &mut self,
        client: ClientId,
        command: std::result::Result<OperatorCommand, CommandError>,
    ) {
        let delivery = match command {
            Ok(command) => Delivery::Unsent { command, failed_attempts: 0 },
            Err(refusal) => Delivery::Settled(Err(refusal)),
        };
        self.entries.push_back(Entry { client: Some(client), delivery });
    }

    /// Stores the unsent commands, and returns them. For a new link, the unconfirmed ones come too.
    pub fn take_for_sending(&mut self, is_new_link: bool) -> Result<Vec<SentCommand>> {
        let mut to_send = Vec::new();
        for Entry { delivery, .. } in &mut self.entries {
            match delivery {
                Delivery::Unsent { command, .. } => {
                    let id = format!("{}{}", RunId::random(), RunId::random());
                    let sent = SentCommand { id, command: command.clone() };
                    to_send.push(sent.clone());
                    *delivery = Delivery::Unconfirmed(sent);
                }
                Delivery::Unconfirmed(sent) if is_new_link => to_send.push(sent.clone()),
                Delivery::Unconfirmed(_) | Delivery::Settled(_) => {}
            }
        }
        if !to_send.is_empty() {
            self.save()?;
        }
        Ok(to_send)
    }

    /// Notes the host's answer to a command.
    pub fn settle(
        &mut self,
        id: &str,
        outcome: std::result::Result<(), CommandError>,
    ) -> Result<()> {
        let mut deliveries = self.entries.iter_mut().map(|entry| &mut entry.delivery);
        if let Some(delivery) =
            deliveries.find(|it| matches!(it, Delivery::Unconfirmed(sent) if sent.id == id))
        {
            *delivery = Delivery::Settled(outcome);
        }
        self.save()
    }

    pub fn on_failed_attempt(&mut self, cause: &str) {
        for Entry { delivery, .. } in &mut self.entries {
            if let Delivery::Unsent { failed_attempts, .. } = delivery {
                *failed_attempts += 1;
                if *failed_attempts == MAX_FAILED_ATTEMPTS {
                    let refusal = CommandError::Hub(format!("{cause}. Nothing was sent"));
                    *delivery = Delivery::Settled(Err(refusal));
                }
            }
        }
    }

    /// Removes the settled commands at the front, and returns the replies for their clients.
    pub fn take_replies(&mut self) -> Vec<(ClientId, Update)> {
        let mut replies = Vec::new();
        while let Some(Entry { client, delivery: Delivery::Settled(outcome) }) =
            self.entries.pop_front_if(|entry| matches!(entry.delivery, Delivery::Settled(_)))
        {
            let reply = outcome.map_or_else(Update::Refused, |()| Update::Accepted);
            replies.extend(client.map(|client| (client, reply)));
        }
        replies
    }

    fn save(&self) -> Result<()> {
        let unconfirmed = self.entries.iter().filter_map(|entry| match &entry.delivery {
            Delivery::Unconfirmed(sent) => Some(sent),
            Delivery::Unsent { .. } | Delivery::Settled(_) => None,
        });
        Ok(self.layout.save_unconfirmed_commands(&self.run, &Vec::from_iter(unconfirmed))?)
    }
}
