//! The process that stands in for a remote run's hub on the user's machine.
//!
//! It lives while the run is active, a command is unconfirmed, or a client is attached. It never
//! waits for the link: clients are served from the local copy, and a dropped link is opened again in
//! the background.

mod connection;
mod copy;
mod outbox;
mod start;
mod upload;

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::time::Instant;

use self::connection::{Connection, LinkEvent};
use self::copy::{Received, RunCopy};
use self::outbox::Outbox;
pub(in crate::hub) use self::start::{open, start};
use super::host_link::HostLink;
use super::protocol::{Report, Request};
use crate::engine::{AskKind, Choice, CommandError, OperatorCommand, Run};
use crate::hub::driver::{FLUSH_AFTER, expand_slash_command, sleep_until_optional};
use crate::hub::ipc::first_client::{FirstClient, HubLifetime};
use crate::hub::ipc::server::{ClientId, ClientMessage, Server};
use crate::hub::ipc::socket::Address;
use crate::hub::ipc::token::Token;
use crate::hub::observers::board::BoardPublisher;
use crate::hub::observers::hooks::Hooks;
use crate::hub::{ClientRole, LinkState, Update};
use crate::permissions::Rules;
use crate::project::redact::Secrets;
use crate::project::run_context::RunContext;
use crate::project::{Error, Project, Result, RunOptions};
use crate::remote::Frame;
use crate::text::list;
use crate::turn::Commit;

/// How long a link stays open for a stopped run that a client is looking at. On a cluster, an open
/// link keeps a pod.
const IDLE_LINK_TIMEOUT: Duration = Duration::from_secs(60);

struct Mirror {
    context: Arc<RunContext>,
    run: Run,
    copy: RunCopy,
    /// The options for a hub that the host has to start.
    options: RunOptions,
    server: Server,
    outbox: Outbox,
    connection: Connection,
    state: LinkState,
    /// The role that the host was last told.
    role: ClientRole,
    board: BoardPublisher,
    hooks: Hooks,
    publish_at: Option<Instant>,
    close_link_at: Option<Instant>,
}

impl Mirror {
    /// Starts the event loop on its own thread. `link` is one that follows the run already.
    fn spawn(
        project: &Project,
        (copy, run): (RunCopy, Run),
        link: Option<HostLink>,
        options: RunOptions,
        first_client: FirstClient,
    ) -> Result<JoinHandle<()>> {
        let id = copy.id.clone();
        let token = Token::read_or_make(&project.catalog.locations)?;
        let socket = Address::of(project, &id).bind().map_err(Error::Connection)?;
        let HubLifetime::Background { role, shutdown } = &first_client.lifetime else {
            return Err(Error::Usage("a run on a host needs a background process".to_owned()));
        };
        let server = Server::new(id.clone(), Some(socket), token.hash(), shutdown.clone());
        let secrets = Secrets::of(&project.catalog.config);
        let repo = Some(copy.repo.clone());
        let context =
            Arc::new(RunContext::new(project.clone(), id.clone(), repo, Rules::default(), secrets));
        let is_new = link.is_some();
        let mut mirror = Self {
            outbox: Outbox::load(&project.layout, &id)?,
            board: BoardPublisher::new(&context, &run, copy.journal()),
            hooks: Hooks::new(context.clone(), server.sender.clone(), !run.is_stopped()),
            connection: Connection::new(link),
            state: LinkState::UpToDate,
            role: *role,
            publish_at: None,
            close_link_at: None,
            context,
            run,
            copy,
            options,
            server,
        };
        if is_new {
            // These events arrived before there was anybody to observe them.
            for record in mirror.copy.journal().events(&id)? {
                mirror.board.observe_event(&record);
                mirror.hooks.observe(&mirror.run, &record);
            }
        } else if mirror.needs_link() {
            mirror.state = LinkState::Connecting;
        }
        mirror.board.publish(&mirror.context, &mirror.run);
        let subscription = mirror.server.subscribe(mirror.run.seq);
        let client = mirror
            .server
            .add_first_client(first_client, subscription)
            .map_err(Error::Connection)?;
        mirror.welcome(client);

        let runtime = Handle::current();
        let serve = move || runtime.block_on(mirror.serve());
        std::thread::Builder::new().name("mirror".to_owned()).spawn(serve).map_err(Error::Thread)
    }

    async fn serve(mut self) {
        while self.server.is_wanted() || self.needs_link() {
            self.server.drop_departed_clients();
            self.update_link();
            tokio::select! {
                message = self.server.next() => match message {
                    // The run goes on at its host.
                    ClientMessage::Shutdown => break,
                    message => self.on_client_message(message),
                },
                event = self.connection.next() => {
                    if let Err(error) = self.on_link_event(event) {
                        self.on_link_failed(&error);
                    }
                }
                () = sleep_until_optional(self.publish_at) => {
                    self.publish_at = None;
                    self.board.publish(&self.context, &self.run);
                }
                () = sleep_until_optional(self.close_link_at) => {
                    self.close_link_at = None;
                    tokio::spawn(self.connection.close());
                }
            }
            for (client, reply) in self.outbox.take_replies() {
                self.server.reply(client, reply);
            }
        }
        self.board.publish(&self.context, &self.run);
        self.server.stop_listening();
        let goodbye = tokio::spawn(self.connection.close());
        // Release the run first, so that a client which sees its connection close can open it again.
        drop(self.copy);
        self.server.close(self.hooks.finish()).await;
        let _ = goodbye.await;
    }

    /// Whether the run may change at its host without another command from here.
    fn needs_link(&self) -> bool {
        let awaits_answer =
            self.run.inbox().any(|ask| matches!(ask.kind, AskKind::RewindConflict { .. }));
        let is_rewinding = self.run.rewinds.in_progress().is_some() && !awaits_answer;
        let may_change = !self.run.is_stopped() || is_rewinding || !self.outbox.is_empty();
        let is_discarded = || {
            let annotations = self.context.project.layout.annotations(&self.context.run);
            annotations.is_ok_and(|annotations| annotations.is_discarded)
        };
        may_change && !(self.state.problem().is_some() && is_discarded())
    }

    /// Opens the link or lets it idle, and tells the host whether an operator is attached.
    fn update_link(&mut self) {
        let role =
            if self.server.has_operator() { ClientRole::Operator } else { ClientRole::Observer };
        if std::mem::replace(&mut self.role, role) != role
            && let Some(link) = self.connection.link()
        {
            link.send(Request::Role(role));
        }
        if self.needs_link() {
            self.close_link_at = None;
            self.connection.open(&self.context, &self.copy.remote);
        } else if self.connection.link().is_some() {
            self.close_link_at.get_or_insert_with(|| Instant::now() + IDLE_LINK_TIMEOUT);
        } else {
            tokio::spawn(self.connection.close());
            self.set_state(LinkState::UpToDate);
        }
    }

    fn on_client_message(&mut self, message: ClientMessage) {
        match message {
            ClientMessage::Join(stream, role) => {
                let client =
                    self.server.add_client(stream, role, self.server.subscribe(self.run.seq));
                self.welcome(client);
                self.connection.retry_now();
            }
            ClientMessage::Behind(client) => drop(client.send(self.server.subscribe(self.run.seq))),
            ClientMessage::Command(client, message) => {
                let command = self.prepare_command(message.command);
                self.outbox
                    .push(client, command.map_err(|cause| CommandError::Hub(cause.to_string())));
                self.connection.retry_now();
                if let Err(error) = self.send_commands(false) {
                    self.on_link_failed(&error);
                }
            }
            ClientMessage::Leave(client) => self.server.leave(client),
            ClientMessage::Notice(text) => tracing::warn!("{text}"),
            ClientMessage::Shutdown => {}
        }
    }

    /// Sends a new client what the journal can't tell it.
    fn welcome(&self, client: ClientId) {
        for entry in self.copy.unstored_activity() {
            self.server.reply(client, Update::Activity(entry.clone()));
        }
        self.server.reply(client, Update::Link(self.state.clone()));
    }

    /// Makes a command ready to leave this machine, or says why it can't.
    fn prepare_command(&self, command: OperatorCommand) -> Result<OperatorCommand> {
        let RunContext { project, secrets, .. } = &*self.context;
        let host = &self.copy.remote.host;
        match &command {
            OperatorCommand::Answer { choice: Choice::Edit, .. } => {
                return Err(Error::Usage(format!(
                    "the conflicting files are on {host}; choose a side or an agent, and edit the result afterwards"
                )));
            }
            OperatorCommand::Message { content, .. }
            | OperatorCommand::InterruptWith { content, .. } => {
                let repo = current(project).repo_for_host(host)?;
                upload::ensure_no_secret_attached(&repo, host, &content.text)?;
            }
            OperatorCommand::Resume => {
                project.with_catalog(project.catalog.reload()?).ensure_valid_and_trusted()?;
            }
            _ => {}
        }
        if let commits @ [_, ..] = &command.commits()[..] {
            let repo = current(project).repo_for_host(host)?;
            if let files @ [_, ..] = &repo.secrets_in(commits, &self.commits_on_host())?[..] {
                return Err(Error::Usage(format!(
                    "nothing was sent to {host}, because these files look like secrets: {}. Name \
                     them in the host's `send` list, or open your edits again and take them out",
                    secrets.redact(list(files))
                )));
            }
        }
        Ok(secrets.redact_in(expand_slash_command(&project.catalog, command)))
    }

    fn commits_on_host(&self) -> Vec<Commit> {
        self.run.heads().into_iter().chain(self.run.workspace.base().cloned()).collect()
    }

    /// Sends the waiting commands, if there is a link. A new link gets the unconfirmed ones too.
    fn send_commands(&mut self, is_new_link: bool) -> Result<()> {
        let Some(link) = self.connection.link() else { return Ok(()) };
        for sent in self.outbox.take_for_sending(is_new_link)? {
            let commits = sent.command.commits();
            if !commits.is_empty() {
                upload::send_commits(
                    link,
                    &self.copy.repo,
                    &self.copy.id,
                    &commits,
                    &self.commits_on_host(),
                )?;
            }
            if sent.command == OperatorCommand::Resume {
                upload::send_settings(
                    link,
                    &current(&self.context.project),
                    &self.copy.remote.host,
                    &self.run,
                )?;
            }
            link.send(Request::Command(Box::new(sent)));
        }
        Ok(())
    }

    fn on_link_event(&mut self, event: LinkEvent) -> Result<()> {
        match event {
            LinkEvent::RetryDue => {}
            LinkEvent::Waiting(reason) => self.set_state(LinkState::Waiting(reason)),
            LinkEvent::Opened => {
                let request = self.copy.follow_request(self.options.clone(), self.role)?;
                if let Some(link) = self.connection.link() {
                    link.send(request);
                }
                self.send_commands(true)?;
            }
            LinkEvent::Report(frame) => self.on_report(frame)?,
            LinkEvent::Failed(error) => return Err(error),
        }
        Ok(())
    }

    fn on_report(&mut self, frame: Frame<Report>) -> Result<()> {
        let updates = match self.copy.receive(frame, Some(&mut self.run))? {
            Received::Updates(updates) => updates,
            Received::CaughtUp { has_missed_activity } => {
                self.connection.on_caught_up();
                if has_missed_activity {
                    self.server.publish(Update::Skipped);
                }
                self.set_state(LinkState::UpToDate);
                return Ok(());
            }
            Received::Reply { id, outcome } => {
                // The first hub has switched the run's mode, and a later one must not switch it back.
                self.options.mode = None;
                return self.outbox.settle(&id, outcome);
            }
            Received::UnknownRun => {
                let (host, id) = (&self.copy.remote.host, &self.copy.id);
                return Err(Error::Usage(format!(
                    "{host} no longer has this run; go on with `harness-tui run TASK --from {id}`"
                )));
            }
        };
        for update in updates {
            match &update {
                Update::Record(record) => {
                    self.board.observe_event(record);
                    self.hooks.observe(&self.run, record);
                }
                Update::Activity(entry) => {
                    let Some(step) = self.run.step(entry.take.step) else { continue };
                    self.board.observe_activity(step, &entry.activity);
                }
                _ => {}
            }
            self.server.publish(update);
        }
        if self.board.is_urgent(&self.run) {
            self.board.publish(&self.context, &self.run);
        } else if self.board.is_stale() {
            self.publish_at.get_or_insert_with(|| Instant::now() + FLUSH_AFTER);
        }
        Ok(())
    }

    fn on_link_failed(&mut self, error: &Error) {
        tracing::info!("run {}: {error}", self.copy.id);
        let cause = self.context.secrets.redact(error.to_string());
        // One drop of a working link isn't worth telling, because the next attempt follows at once.
        let was_working = self.connection.on_failure();
        if was_working {
            return self.set_state(LinkState::Connecting);
        }
        self.outbox.on_failed_attempt(&cause);
        self.set_state(LinkState::Unreachable(cause));
    }

    fn set_state(&mut self, state: LinkState) {
        if let Err(cause) = self.copy.set_problem(state.problem()) {
            tracing::warn!("boards won't show the state of this run's link: {cause}");
        }
        if self.state != state {
            self.server.publish(Update::Link(state.clone()));
            self.state = state;
        }
    }
}

/// The project with its config as it is now, so that a correction takes effect. If that can't be
/// read, it is the config that the mirror started with.
fn current(project: &Project) -> Project {
    project
        .catalog
        .reload()
        .map_or_else(|_| project.clone(), |catalog| project.with_catalog(catalog))
}
