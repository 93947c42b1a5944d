//! Handles the messages that clients send to the hub's event loop.

use std::sync::Arc;

use super::Driver;
use crate::config::Catalog;
use crate::engine::{
    Choice, CommandError, Input, OperatorCommand, OperatorPresence, WorkspaceMode,
};
use crate::hub::Update;
use crate::hub::ipc::server::ClientMessage;
use crate::hub::ipc::wire::CommandMessage;
use crate::permissions::{self, Effect, Rule};
use crate::project;
use crate::project::redact::Secrets;
use crate::project::run_context::RunContext;
use crate::project::{Changes, options};
use crate::text::list;

impl Driver {
    pub(super) fn on_client_message(&mut self, message: ClientMessage) -> project::Result<()> {
        let subscription = self.server.subscribe(self.engine.run().seq);
        match message {
            ClientMessage::Join(stream, role) => {
                self.flush()?;
                self.server.add_client(stream, role, subscription);
            }
            ClientMessage::Behind(client) => {
                self.flush()?;
                let _ = client.send(subscription);
            }
            ClientMessage::Command(client_id, message) => {
                let reply = self
                    .on_command_message(message)
                    .map_or_else(Update::Refused, |()| Update::Accepted);
                self.update_presence()?;
                self.server.reply(client_id, reply);
                return Ok(());
            }
            ClientMessage::Leave(client_id) => self.server.leave(client_id),
            ClientMessage::Shutdown => {
                self.handle_input(Input::Command(OperatorCommand::Interrupt))
            }
            ClientMessage::Notice(text) => self.handle_input(Input::Notice(text)),
        }
        self.update_presence()
    }

    /// Tells the engine whether an operator is attached, and then processes the engine's output.
    pub(super) fn update_presence(&mut self) -> project::Result<()> {
        if self.resume.settings.presence != OperatorPresence::Headless {
            self.handle_input(Input::OperatorAttached(self.server.has_operator()));
        }
        self.drain_output()
    }

    fn on_command_message(&mut self, message: CommandMessage) -> Result<(), CommandError> {
        match message.id {
            None => {
                let catalog = &self.context.project.catalog;
                self.on_command(expand_slash_command(catalog, message.command))
            }
            Some(id) if self.engine.run().accepted_commands.contains(&id) => Ok(()),
            // The machine that sent the command has expanded it, since it has the user's files.
            Some(id) => {
                self.on_command(message.command)?;
                self.try_handle_input(Input::CommandAccepted(id))
            }
        }
    }

    fn on_command(&mut self, command: OperatorCommand) -> Result<(), CommandError> {
        let is_message = matches!(
            command,
            OperatorCommand::Message { .. } | OperatorCommand::InterruptWith { .. }
        );
        let warning = if is_message { self.edited_since_apply() } else { None };
        let command = self.context.secrets.redact_in(command);
        let new_agent = match &command {
            OperatorCommand::Resume if self.server.is_shutting_down => {
                return Err(CommandError::Hub("the run's hub is ending; try again".to_owned()));
            }
            OperatorCommand::Resume => {
                self.reload().map_err(|cause| CommandError::Hub(cause.to_string()))?;
                return self.try_handle_input(Input::Resume(self.resume.settings.clone()));
            }
            OperatorCommand::Answer { choice: Choice::Always, text: Some(rules), .. } => {
                let mut rules = rules.lines().map(str::trim).filter(|rule| !rule.is_empty());
                if let Some(bad) = rules.find_map(|rule| Rule::parse(rule, Effect::Allow).err()) {
                    return Err(CommandError::Hub(bad.to_string()));
                }
                None
            }
            OperatorCommand::AddStep { agent, .. } => Some(agent),
            OperatorCommand::Reroute { to, .. } | OperatorCommand::Rewind { to, .. } => {
                to.agent.as_ref()
            }
            _ => None,
        };
        if let Some(name) = new_agent {
            self.add_agent(name)?;
        }
        self.try_handle_input(Input::Command(command))?;
        if let Some(warning) = warning {
            self.handle_input(Input::Notice(warning));
        }
        Ok(())
    }

    /// A warning for a message to a completed run, if the operator has edited lines that they
    /// applied from it. The agent won't see those edits.
    fn edited_since_apply(&self) -> Option<String> {
        let run = self.engine.run();
        if !run.is_completed() {
            return None;
        }
        let changes =
            Changes::of_run(&self.context.project, &self.context.run, run).ok().flatten()?;
        let files = changes.replaced_files().ok().filter(|files| !files.is_empty())?;
        Some(self.context.secrets.redact(format!(
            "you have edited {} since this run was applied, and the agent sees only the run's version. \
             To work on yours, start a new run",
            list(&files)
        )))
    }

    /// Reloads the config, agents and teams, so that a setting which the operator has fixed takes
    /// effect. It does nothing while steps are running, because they share the old settings, or for
    /// a review that takes its settings from its base commit.
    fn reload(&mut self) -> project::Result<()> {
        let run = self.engine.run();
        if !self.attempts.is_empty()
            || run.review_target.as_ref().is_some_and(|target| target.base.is_some())
        {
            return Ok(());
        }
        let options = &self.resume.options;
        let old = &self.context;
        let project = old.project.with_catalog(old.project.catalog.reload()?);
        let settings = options::settings(&project, options, Some(&run.settings))?;
        let repo = old.repo.as_ref().map(|_| project.repo_of(&old.run)).transpose()?;
        if let Some(repo) = repo.as_ref()
            && !run.workspace.is_in_place()
        {
            project.refuse_checkout_paths(repo, &settings, &run.team)?;
        }
        let rules = options::rules(&project, options, &settings)?;
        let secrets = Secrets::of(&project.catalog.config);
        self.context = Arc::new(RunContext::new(project, old.run.clone(), repo, rules, secrets));
        self.resume.settings = settings;
        Ok(())
    }

    /// Adds an agent to the run, together with its reflection and escalation agents. They must pass
    /// the same checks as the agents that a run starts with. The engine refuses an unknown name.
    fn add_agent(&mut self, name: &str) -> Result<(), CommandError> {
        let run = self.engine.run();
        let catalog = &self.context.project.catalog;
        if run.agents.contains_key(name) {
            return Ok(());
        }
        let mut agents = catalog
            .resolve_added_agent(name)
            .map_err(|problems| CommandError::Hub(problems.to_string()))?;
        agents.retain(|agent| !run.agents.contains_key(&agent.name));
        let untrusted = catalog
            .untrusted()
            .filter(|untrusted| !untrusted.has_files_accepted(&catalog.locations));
        if let Some(file) = untrusted.and_then(|untrusted| untrusted.file_of_agents(&agents)) {
            let cause = project::Error::Untrusted(file.display().to_string());
            return Err(CommandError::Hub(format!("{cause}; review it with `harness-tui trust`")));
        }
        let is_program = |backend: &&String| {
            self.resume
                .settings
                .backends
                .get(*backend)
                .is_some_and(|capabilities| capabilities.is_program)
        };
        let program = agents.iter().flat_map(|agent| &agent.backend).find(is_program);
        if let Some(backend) = program
            && run.workspace == WorkspaceMode::None
        {
            return Err(CommandError::Hub(format!(
                "{name} needs {backend}, which starts a program, and this run took no snapshot \
                 of the project; start a new run with it"
            )));
        }
        for agent in agents {
            let access = permissions::access(&agent.tools);
            self.handle_input(Input::AddAgent(agent, access));
        }
        Ok(())
    }
}

/// If the command is a message that calls a slash command, this adds that one's text.
pub(in crate::hub) fn expand_slash_command(
    catalog: &Catalog,
    mut command: OperatorCommand,
) -> OperatorCommand {
    if let OperatorCommand::Message { content, .. }
    | OperatorCommand::InterruptWith { content, .. } = &mut command
    {
        content.text = catalog.expand_command(std::mem::take(&mut content.text));
    }
    command
}
