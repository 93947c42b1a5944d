//! Runs an agent's tool calls, asks for permission where needed, and shows each call to the
//! operator.

use futures::future::join_all;
use serde_json::{Value, json};

use super::folder_instructions::FolderInstructions;
use super::mcp::{Servers, SupervisedServer};
use super::{TurnContext, loop_detector, todo};
use crate::text::headline;
use crate::tools::CANCELLED;
use crate::tools::{CallPermission, CallReview, Jobs, ToolContext, ToolOutput, ToolSpec, Toolbox};
use crate::turn::{Activity, PermissionDecision, PermissionRequest};

/// Runs the tool calls of one turn of the built-in agent or of a script.
pub struct ToolExecutor<'a> {
    toolbox: Toolbox,
    servers: Vec<SupervisedServer<'a>>,
    jobs: Jobs,
    instructions: FolderInstructions,
    ctx: &'a TurnContext,
    ordinal: usize,
    calls: usize,
}

impl<'a> ToolExecutor<'a> {
    /// `ordinal` is part of each call's id, so that two attempts at a step never share an id.
    pub fn new(tool_context: ToolContext, ordinal: usize, ctx: &'a TurnContext) -> Self {
        Self {
            instructions: FolderInstructions::new(&tool_context),
            toolbox: Toolbox::new(tool_context).with_background_jobs(),
            servers: Vec::new(),
            jobs: Jobs::default(),
            ctx,
            ordinal,
            calls: 0,
        }
    }

    /// Connects to the MCP servers that the agent may use. A server that fails is left out, with a
    /// notice.
    pub async fn connect(&mut self, servers: &'a Servers, tool_context: &ToolContext) {
        let wanted = servers.names().filter(|name| self.toolbox.may_use_server(name));
        let connecting = join_all(wanted.map(|name| servers.connect(name, tool_context)));
        let connected = self.ctx.cancel().run_until_cancelled(connecting).await;
        for outcome in connected.unwrap_or_default() {
            match outcome {
                Ok(connection) => self.servers.push(SupervisedServer::new(
                    connection,
                    servers,
                    tool_context.clone(),
                )),
                Err(cause) => self.ctx.notice(format!("going on without {cause}")).await,
            }
        }
    }

    /// Ends the background jobs and the MCP servers.
    pub async fn close(self) {
        let closing = self.servers.into_iter().map(|server| server.connection.close());
        tokio::join!(self.jobs.end(), join_all(closing));
    }

    /// The definitions of all tools that the agent is offered.
    pub fn specs(&self) -> Vec<ToolSpec> {
        let served = self.servers.iter().flat_map(|server| server.connection.tools());
        let served = served.filter(|tool| self.toolbox.offers(&tool.full_name));
        let mut specs = self.toolbox.specs();
        specs.extend(self.has_jobs().then(Jobs::spec));
        specs.extend(self.toolbox.offers(todo::TOOL).then(todo::spec));
        specs.extend(served.map(|tool| tool.spec.clone()));
        specs
    }

    /// What the MCP servers say about how to use them, as sections for the system prompt.
    pub fn server_instructions(&self) -> String {
        self.servers.iter().filter_map(|server| server.connection.instructions()).collect()
    }

    /// The instructions of the folders that the agent has begun to work in.
    pub async fn new_instructions(&mut self) -> Option<String> {
        self.instructions.take_message(self.ctx).await
    }

    /// A line for each background job that is still running, such as `job 1: npm run dev`.
    pub fn running_jobs(&self) -> Vec<String> {
        let all = (1_usize..).map(|number| json!({"job": number}));
        let started = all.take_while(|job| !self.jobs.describe(job).is_empty());
        let running = started.filter(|job| self.jobs.is_running(job));
        running.map(|job| self.jobs.describe(&job)).collect()
    }

    /// Whether a call that has just run only waited for something slow.
    pub fn is_waiting(&self, tool: &str, input: &Value) -> bool {
        match tool {
            Jobs::TOOL => self.jobs.is_running(input),
            "Bash" => input["command"].as_str().is_some_and(loop_detector::is_pause),
            _ => false,
        }
    }

    /// Runs a tool if the rules or the operator allow it.
    pub async fn run(&mut self, tool: &str, input: &Value) -> ToolOutput {
        if self.ctx.cancel().is_cancelled() {
            return ToolOutput::failure("Not run: the step was stopped.".to_owned());
        }
        let mut servers = self.servers.iter().enumerate();
        let served = servers
            .find_map(|(at, server)| Some((at, server.connection.find(tool)?.full_name.clone())));
        let (id, output) = match served {
            Some((server, full_name)) => self.run_mcp_tool(server, &full_name, tool, input).await,
            None if tool == todo::TOOL && self.toolbox.offers(tool) => {
                return self.write_todos(input).await;
            }
            None if tool == Jobs::TOOL && self.has_jobs() => {
                let id = self.start(tool, self.jobs.describe(input)).await;
                (id, self.jobs.read(input, self.ctx.cancel()).await)
            }
            None => self.run_built_in(tool, input).await,
        };
        let output = self.toolbox.redact(output);
        self.end(id, &output).await;
        if let Some(hint) = output.hint() {
            self.ctx.notice(hint).await;
        }
        output
    }

    fn has_jobs(&self) -> bool {
        self.toolbox.has("Bash")
    }

    async fn run_built_in(&mut self, tool: &str, input: &Value) -> (String, ToolOutput) {
        let call = self.toolbox.prepare(tool, input).await;
        let id = self.start(tool, call.subject().to_owned()).await;
        if let Err(reason) = authorize(call.review(), &id, call.subject(), self.ctx).await {
            return (id, ToolOutput::failure(self.unknown_tool(tool).unwrap_or(reason)));
        }
        self.instructions.note(tool, call.subject());
        (id, call.run_or_start(&mut self.jobs, self.ctx.cancel()).await)
    }

    /// The error for a tool that isn't on offer. The toolbox's own error would list only its tools,
    /// without `BashOutput`, `TodoWrite` and those of MCP servers.
    fn unknown_tool(&self, tool: &str) -> Option<String> {
        let names: Vec<_> = self.specs().into_iter().map(|spec| spec.name).collect();
        if names.is_empty() || names.iter().any(|name| name == tool) {
            return None;
        }
        let tool = headline(tool, 200);
        Some(format!("You have no tool called `{tool}`. Use one of {}.", names.join(", ")))
    }

    async fn run_mcp_tool(
        &mut self,
        server: usize,
        full_name: &str,
        tool: &str,
        input: &Value,
    ) -> (String, ToolOutput) {
        let subject = input.to_string();
        let ruling = self.toolbox.review(full_name, &subject).await;
        let id = self.start(full_name, subject).await;
        if let Err(reason) = authorize(ruling, &id, full_name, self.ctx).await {
            return (id, ToolOutput::failure(reason));
        }
        let server = &mut self.servers[server];
        server.restart_if_stopped(self.ctx).await;
        let called =
            self.ctx.cancel().run_until_cancelled(server.connection.call(tool, input)).await;
        // The call isn't repeated after a restart, because it may have taken effect.
        server.restart_if_stopped(self.ctx).await;
        (id, called.unwrap_or_else(|| ToolOutput::failure(CANCELLED.to_owned())))
    }

    async fn write_todos(&mut self, input: &Value) -> ToolOutput {
        match todo::parse(&input["todos"]) {
            Ok(items) => {
                self.ctx.show(Activity::Todos { items }).await;
                ToolOutput::success("The list is updated.".to_owned())
            }
            Err(reason) => self.decline(todo::TOOL, reason).await,
        }
    }

    /// Shows a call as failed for `reason`, without running it.
    pub async fn decline(&mut self, tool: &str, reason: String) -> ToolOutput {
        let id = self.start(tool, String::new()).await;
        let output = ToolOutput::failure(reason);
        self.end(id, &output).await;
        output
    }

    async fn start(&mut self, tool: &str, subject: String) -> String {
        self.calls += 1;
        let id = format!("{}.{}", self.ordinal, self.calls);
        let tool = tool.to_owned();
        self.ctx.show(Activity::ToolStarted { call: id.clone(), tool, subject }).await;
        id
    }

    async fn end(&self, call: String, ToolOutput { text, failed, edit, .. }: &ToolOutput) {
        let output = text.clone();
        let failed = *failed;
        let edit = edit.clone();
        self.ctx.show(Activity::ToolEnded { call, output, failed, edit }).await;
    }
}

/// Acts on a permission ruling, asking the operator if it says so, and returns once the call may
/// run. The error is the reason to give the agent.
///
/// `description` is what the journal records if the call has effects outside the workspace.
pub async fn authorize(
    ruling: CallReview,
    call: &str,
    description: &str,
    ctx: &TurnContext,
) -> Result<(), String> {
    match ruling.permission {
        CallPermission::Allowed => {}
        CallPermission::Refused(reason) => return Err(reason),
        CallPermission::Ask(permission) => {
            let permission = PermissionRequest { call: call.to_owned(), ..permission };
            if let PermissionDecision::Deny { reason } = ctx.ask(permission).await {
                return Err(format!("Permission denied: {reason}"));
            }
        }
    }
    if ctx.cancel().is_cancelled() {
        return Err(CANCELLED.to_owned());
    }
    if ruling.has_external_effects {
        ctx.record_command(description).await;
    }
    Ok(())
}
