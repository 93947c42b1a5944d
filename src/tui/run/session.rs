//! The app's access to the open run, through its hub or from the journal.

use std::collections::VecDeque;

use jiff::Timestamp;

use crate::board::RunKey;
use crate::engine::RunStatus;
use crate::engine::{
    OperatorCommand, ReachedLimit, Run, Step, StepId, StoredText, Wait, WorkspaceMode,
};
use crate::hub::{Client, ClientRole, Update};
use crate::project::{self, Project};
use crate::store::{Journal, RunId};
use crate::tui::review::Deliveries;
use crate::tui::view::{Appearance, Scene};

enum RunSource {
    /// A snapshot from the journal. Viewing it takes no lock and writes nothing.
    Stored(Box<Run>),
    Live(Box<Client>),
}

/// The open run, and the connection to its hub if there is one.
pub struct Session {
    pub id: RunId,
    pub journal: Journal,
    /// Whether this app started the run or sent it a command.
    pub is_controlled_here: bool,
    /// Whether to resume the stopped run once the hub accepts the last command.
    pub resume_if_accepted: bool,
    /// The backends that seemed ready when the run was opened.
    pub ready_backends: Vec<String>,
    /// The review comments that are on their way to the hub.
    pub deliveries: Deliveries,
    /// The host that the run is on, unless that is this machine.
    pub host: Option<String>,
    project_id: String,
    source: RunSource,
    /// The commands that the hub has yet to accept or refuse. It replies in the order of sending.
    awaiting_reply: VecDeque<OperatorCommand>,
}

/// The steps of one delegation request that haven't started.
pub struct Plan<'a> {
    /// The step that made the plan, or `None` for a pasted request.
    pub author: Option<StepId>,
    pub steps: Vec<&'a Step>,
}

impl Session {
    pub fn new(project: &Project, id: RunId, run: Run, journal: Journal) -> Self {
        let source = RunSource::Stored(Box::new(run));
        Self {
            host: project.layout.remote_run(&id).ok().flatten().map(|remote| remote.host),
            id,
            journal,
            is_controlled_here: false,
            resume_if_accepted: false,
            ready_backends: Vec::new(),
            deliveries: Deliveries::default(),
            project_id: project.layout.id().to_owned(),
            source,
            awaiting_reply: VecDeque::new(),
        }
    }

    /// Reads a run from the journal. It blocks.
    pub fn stored(project: &Project, id: RunId) -> project::Result<Self> {
        let journal = project.journal()?;
        let run = journal.view(&id)?;
        Ok(Self::new(project, id, run, journal))
    }

    /// Connects to the run's hub, if it has one. It blocks.
    pub fn connect(&mut self, project: &Project, role: ClientRole) -> project::Result<()> {
        match Client::connect(project, &self.id, role)? {
            Some(client) => self.attach(client.caught_up()?),
            // The hub may have ended since the run was read.
            None if self.is_outdated() => self.store(self.journal.view(&self.id)?),
            None => {}
        }
        Ok(())
    }

    pub fn key(&self) -> RunKey {
        RunKey { project: self.project_id.clone(), run: self.id.clone() }
    }

    /// Waits for the hub's next update, and returns `None` once the hub has ended. If no hub is
    /// connected, it waits forever. It is safe to cancel.
    pub async fn next_update(&mut self) -> Option<Update> {
        match self.client() {
            Some(client) => client.next().await,
            None => std::future::pending().await,
        }
    }

    pub fn attach(&mut self, client: Client) {
        self.source = RunSource::Live(Box::new(client));
        self.awaiting_reply.clear();
    }

    /// Sends a command to the hub, if one is connected.
    pub fn send(&mut self, command: OperatorCommand) {
        if let RunSource::Live(client) = &self.source {
            client.send(command.clone());
            self.awaiting_reply.push_back(command);
        }
    }

    /// The command that the hub has just accepted or refused. Call it once for each reply.
    pub fn take_replied_command(&mut self) -> Option<OperatorCommand> {
        self.awaiting_reply.pop_front()
    }

    pub fn is_awaiting_reply(&self) -> bool {
        !self.awaiting_reply.is_empty()
    }

    pub fn is_awaiting_reply_to(&self, command: &OperatorCommand) -> bool {
        self.awaiting_reply.contains(command)
    }

    pub fn is_sending_comments(&self) -> bool {
        self.deliveries.commands().any(|command| self.is_awaiting_reply_to(&command))
    }

    pub fn detach(&mut self) -> Option<Client> {
        self.awaiting_reply.clear();
        let stored = RunSource::Stored(Box::new(self.run().clone()));
        match std::mem::replace(&mut self.source, stored) {
            RunSource::Live(client) => Some(*client),
            RunSource::Stored(_) => None,
        }
    }

    pub fn store(&mut self, run: Run) {
        self.source = RunSource::Stored(Box::new(run));
    }

    pub fn client(&mut self) -> Option<&mut Client> {
        match &mut self.source {
            RunSource::Live(client) => Some(client),
            RunSource::Stored(_) => None,
        }
    }

    pub fn run(&self) -> &Run {
        match &self.source {
            RunSource::Live(client) => client.run(),
            RunSource::Stored(run) => run,
        }
    }

    pub fn is_live(&self) -> bool {
        matches!(self.source, RunSource::Live(_))
    }

    /// Whether another process has added events since the snapshot was read.
    pub fn is_outdated(&self) -> bool {
        !self.is_live() && self.journal.length(&self.id).is_ok_and(|events| events > self.run().seq)
    }

    /// Why what is shown of a run on a host may be out of date.
    pub fn link_problem(&self) -> Option<&str> {
        match &self.source {
            RunSource::Live(client) => client.link().problem(),
            RunSource::Stored(_) => None,
        }
    }

    pub fn is_active(&self) -> bool {
        self.is_live() && !self.run().is_stopped()
    }

    pub fn is_completed(&self) -> bool {
        self.run().is_completed()
    }

    /// Whether the run is making progress without the operator.
    pub fn is_working(&self) -> bool {
        self.is_live() && self.run().status() == RunStatus::Running
    }

    /// The first step that would start, but for an outage or an open breaker.
    pub fn held_step(&self) -> Option<&Step> {
        let run = self.run();
        let mut ready = run.ready.iter().map(|id| &run[*id]);
        ready.find(|step| matches!(run.wait(step), Some(Wait::Held { .. } | Wait::Breaker { .. })))
    }

    /// The steps that would start, but for an outage of their backend.
    pub fn steps_in_outage(&self) -> impl Iterator<Item = &Step> {
        let run = self.run();
        let is_held = |step: &&Step| {
            matches!(run.wait(step), Some(Wait::Held { .. } | Wait::Limit(ReachedLimit::Outage(_))))
        };
        run.ready.iter().map(|id| &run[*id]).filter(is_held)
    }

    /// The backends that seem ready, and that have had no outage in this run.
    pub fn alternative_backends(&self) -> impl Iterator<Item = &String> {
        let run = self.run();
        let fits = move |name: &&String| {
            let capabilities = run.settings.backends.get(*name);
            run.holds.get(name).is_none()
                && capabilities.is_some_and(|backend| {
                    !backend.is_program || run.workspace != WorkspaceMode::None
                })
        };
        self.ready_backends.iter().filter(fits)
    }

    /// The run as it is to be drawn. Its clocks stop while the run waits for the operator.
    pub fn scene<'a>(&'a self, appearance: &'a Appearance) -> Scene<'a> {
        let run = self.run();
        Scene {
            run,
            appearance,
            now: if self.is_working() { Timestamp::now() } else { run.updated },
        }
    }

    /// Reads a stored text for display. If it can't be read, the error message is returned in its
    /// place.
    pub fn show(&self, text: &StoredText) -> String {
        self.journal.text(text).unwrap_or_else(|cause| cause.to_string())
    }

    /// The pending plan that the step `near` made or belongs to, or else the newest pending plan.
    pub fn plan(&self, near: Option<StepId>) -> Option<Plan<'_>> {
        let run = self.run();
        let of = |author: Option<StepId>| {
            let is_part = |step: &&Step| step.is_delegate() && step.requester() == author;
            let steps: Vec<_> =
                run.live_steps().filter(is_part).filter(|step| step.is_pending()).collect();
            (!steps.is_empty()).then_some(Plan { author, steps })
        };
        let near = near.and_then(|id| run.step(id));
        let newest =
            || run.live_steps().filter(|step| step.is_delegate() && step.is_pending()).last();
        (near.and_then(|step| of(Some(step.id))))
            .or_else(|| of(near.filter(|step| step.is_delegate())?.requester()))
            .or_else(|| of(newest()?.requester()))
    }
}
