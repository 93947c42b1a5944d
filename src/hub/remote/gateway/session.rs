//! Connects a mirror to the hub of the run that it follows.

use std::time::Duration;

use tokio::time::Instant;

use super::feed::Feed;
use super::{MirrorLink, out_of_order, receive};
use crate::engine::CommandError;
use crate::hub::driver::{FLUSH_AFTER, sleep_until_optional};
use crate::hub::remote::hosted::HostedProject;
use crate::hub::remote::protocol::{FollowRequest, Report, Request};
use crate::hub::{Client, ClientRole, Update};
use crate::project::{Error, Result, RunOptions};
use crate::remote::Frame;
use crate::store::SentCommand;
use crate::turn::Activity;

/// How long after streamed text the hub has stored it. It doesn't announce that.
const TRANSCRIPT_DELAY: Duration = FLUSH_AFTER.saturating_add(Duration::from_millis(100));

pub(super) struct Session<'a> {
    hosted: &'a HostedProject,
    link: &'a mut MirrorLink,
    feed: Feed,
    options: RunOptions,
    role: ClientRole,
    /// The connection for commands and updates. A stopped run has none until it gets a command.
    hub: Option<Client>,
    /// A second connection while an operator is attached, because a client's role can't change.
    operator: &'a mut Option<Client>,
    /// When to send what the hub has stored.
    news_due: Option<Instant>,
}

impl<'a> Session<'a> {
    /// Serves the mirror until it leaves.
    pub async fn follow(
        hosted: &'a HostedProject,
        link: &'a mut MirrorLink,
        operator: &'a mut Option<Client>,
        FollowRequest { run, seals, pins, options, role }: FollowRequest,
    ) -> Result<()> {
        // Another link, or a new pod, may be starting the run's hub.
        drop(hosted.lock()?);
        let project = hosted.load()?;
        let Some(summary) = project.journal()?.stored_summary(&run)? else {
            link.send(Report::UnknownRun);
            return Ok(());
        };
        let feed = Feed::new(project, run, seals, pins)?;
        let mut session =
            Self { hosted, link, feed, options, role, hub: None, operator, news_due: None };
        if !summary.stopped {
            session.join_hub()?;
        }
        session.feed.send_news(session.link, u64::MAX)?;
        session.link.send(Report::CaughtUp);
        session.serve().await
    }

    async fn serve(&mut self) -> Result<()> {
        loop {
            tokio::select! {
                frame = receive(self.link) => {
                    let Frame { message, payload } = frame?;
                    if matches!(message, Request::Goodbye) {
                        *self.operator = None;
                        return Ok(());
                    }
                    self.on_request(message, payload).await?;
                }
                update = next_update(&mut self.hub) => self.on_update(update)?,
                update = next_update(self.operator) => {
                    self.operator.take_if(|_| update.is_none());
                }
                () = sleep_until_optional(self.news_due) => {
                    self.news_due = None;
                    let last_event = self.hub.as_ref().map_or(u64::MAX, |hub| hub.run().seq);
                    self.feed.send_news(self.link, last_event)?;
                }
            }
        }
    }

    async fn on_request(&mut self, request: Request, payload: Vec<u8>) -> Result<()> {
        match request {
            Request::Role(role) => {
                self.role = role;
                self.update_presence()
            }
            Request::Commits { run, pins } => {
                Ok(self.feed.repo.unpack(run.as_str(), payload, &pins)?)
            }
            Request::Settings(settings) => self.hosted.update_settings(&self.feed.id, *settings),
            Request::Command(command) => {
                let id = command.id.clone();
                let outcome = self.deliver(*command).await?;
                self.feed.send_news(self.link, u64::MAX)?;
                self.link.send(Report::Reply { id, outcome });
                Ok(())
            }
            _ => Err(out_of_order()),
        }
    }

    /// Passes a command to the hub, and waits for its answer.
    async fn deliver(
        &mut self,
        SentCommand { id, command }: SentCommand,
    ) -> Result<std::result::Result<(), CommandError>> {
        if self.hub.is_none() {
            if self.feed.journal.replay(&self.feed.id)?.accepted_commands.contains(&id) {
                return Ok(Ok(()));
            }
            if let Err(cause) = self.open_hub() {
                return Ok(Err(CommandError::Hub(format!("on the host: {cause}"))));
            }
        }
        if let Some(hub) = &self.hub {
            hub.send_once(id, command);
        }
        loop {
            match next_update(&mut self.hub).await {
                Some(Update::Accepted) => return Ok(Ok(())),
                Some(Update::Refused(refusal)) => return Ok(Err(refusal)),
                // The mirror sends the command again over its next link.
                None => return Err(hub_failure("it ended before it had answered".to_owned())),
                update => self.on_update(update)?,
            }
        }
    }

    fn on_update(&mut self, update: Option<Update>) -> Result<()> {
        let Some((update, hub)) = update.zip(self.hub.as_ref()) else {
            self.hub = None;
            return self.feed.send_news(self.link, u64::MAX);
        };
        let delay = match update {
            Update::Activity(entry) => {
                if self.role == ClientRole::Operator
                    && matches!(entry.activity, Activity::ToolEnded { .. })
                {
                    let sent = self.feed.send_work_in_progress(self.link, hub.run(), entry.take);
                    let _ = sent.inspect_err(|cause| tracing::info!("no live diff: {cause}"));
                }
                self.link.send(Report::Activity { after_event: hub.run().seq, entry });
                TRANSCRIPT_DELAY
            }
            Update::Broken(cause) => return Err(hub_failure(cause)),
            Update::Record(_) | Update::Skipped => Duration::ZERO,
            Update::Accepted | Update::Refused(_) | Update::Link(_) => return Ok(()),
        };
        let due = Instant::now() + delay;
        self.news_due = Some(self.news_due.map_or(due, |earlier| earlier.min(due)));
        Ok(())
    }

    /// Connects to the hub of an active run. If that has died, a new one saves the run's work and
    /// leaves it interrupted.
    fn join_hub(&mut self) -> Result<()> {
        let Feed { project, id, journal, .. } = &self.feed;
        self.hub = Client::connect(project, id, ClientRole::Observer)?
            .map(Client::caught_up)
            .transpose()?;
        if self.hub.is_none() && !journal.replay(id)?.is_stopped() {
            return self.open_hub();
        }
        self.update_presence()
    }

    /// Starts a hub with the mirror's options. One that an earlier link still holds is used as it is.
    fn open_hub(&mut self) -> Result<()> {
        let Feed { project, id, .. } = &self.feed;
        let join =
            |error| Client::connect(project, id, ClientRole::Observer)?.ok_or(error)?.caught_up();
        self.hub = Some(self.hosted.open_hub(id, &self.options).or_else(join)?);
        self.update_presence()
    }

    fn update_presence(&mut self) -> Result<()> {
        if self.role != ClientRole::Operator {
            *self.operator = None;
        } else if self.operator.is_none() && self.hub.is_some() {
            let client = Client::connect(&self.feed.project, &self.feed.id, ClientRole::Operator)?;
            *self.operator = client.map(Client::caught_up).transpose()?;
        }
        Ok(())
    }
}

/// Waits for a client's next update, or forever if there is no client.
async fn next_update(client: &mut Option<Client>) -> Option<Update> {
    match client {
        Some(client) => client.next().await,
        None => std::future::pending().await,
    }
}

fn hub_failure(cause: String) -> Error {
    Error::Connection(std::io::Error::other(cause))
}
