//! Shows what a program does, and answers its permission requests by the operator's rules.

use std::collections::HashMap;
use std::path::Path;

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::action::{ShellCommand, ToolAction};
use super::error::ProgramError;
use super::program_turn::ProgramTurn;
use crate::backend::error_class::ErrorClass;
use crate::backend::folder_instructions::FolderInstructions;
use crate::backend::loop_detector::{self, LoopDetector};
use crate::backend::mcp::memory;
use crate::backend::{TurnContext, todo, tool_executor};
use crate::permissions::ToolLimit;
use crate::text::cut_middle;
use crate::tools::{
    CallPermission, CallReview, FileSnapshot, MAX_OUTPUT_BYTES, PreparedCall, ToolContext,
    ToolOutput, Toolbox,
};
use crate::turn::{Activity, OutageKind, PermissionDecision, Usage};

/// How often a program may retry during an outage before its first tool call.
const EARLY_RETRIES: usize = 2;

/// Tracks the tool calls of an agent program during one turn, and decides whether each may run.
pub(super) struct PermissionBroker<'a> {
    program_turn: &'a ProgramTurn,
    ctx: &'a TurnContext,
    /// The read-only context in which commands are judged for an agent that has `Read` but not
    /// `Bash`, on a program that can read files only with commands.
    reader: Option<ToolContext>,
    /// The calls that have begun, by the program's ids.
    open: HashMap<String, Vec<OpenAction>>,
    action_count: usize,
    loop_detector: LoopDetector,
    instructions: FolderInstructions,
    /// What the program seems to have spent without having reported it yet.
    pub unreported: Usage,
    /// How often the program has said that it is retrying.
    retries: usize,
    was_refused: bool,
}

/// One action of a tool call that has begun and hasn't ended.
struct OpenAction {
    call: String,
    action: ToolAction,
    original: Option<FileSnapshot>,
    denial: Option<String>,
    authorized: Option<AuthorizedCommand>,
}

/// A command that the rules or the operator have allowed, and that we are to run in our sandbox.
pub(super) struct AuthorizedCommand {
    pub command: ShellCommand,
    pub call: PreparedCall,
}

impl<'a> PermissionBroker<'a> {
    pub fn new(program_turn: &'a ProgramTurn, ctx: &'a TurnContext) -> Self {
        Self {
            program_turn,
            ctx,
            reader: None,
            open: HashMap::new(),
            action_count: 0,
            loop_detector: LoopDetector::default(),
            instructions: FolderInstructions::new(&program_turn.turn.tool_context),
            unreported: Usage::default(),
            retries: 0,
            was_refused: false,
        }
    }

    /// Lets an agent that has all of `Read` run plainly read-only commands, even without `Bash`.
    pub fn allow_reading_by_command(mut self) -> Self {
        let tool_context = &self.program_turn.turn.tool_context;
        let is_whole = tool_context
            .limit
            .allowed
            .as_ref()
            .is_none_or(|list| list.iter().any(|entry| entry == "Read"));
        let denied =
            tool_context.limit.denied.iter().filter(|entry| *entry != "Bash").cloned().collect();
        let limit = ToolLimit { allowed: None, denied, read_only: true };
        self.reader = (is_whole && self.program_turn.tools.has("Read"))
            .then(|| ToolContext { limit, ..tool_context.clone() });
        self
    }

    /// A command that starts in `folder`.
    pub fn command(&self, line: &str, folder: &str, timeout: Option<u64>) -> ToolAction {
        ToolAction::command(line, self.program_turn.cwd(), folder, timeout)
    }

    /// The action for a change to a file, for a program that doesn't distinguish writing from
    /// editing.
    pub fn change(&self, path: &str) -> ToolAction {
        let edits =
            self.program_turn.cwd().join(path).exists() && self.program_turn.tools.has("Edit");
        self.file(if edits { "Edit" } else { "Write" }, path)
    }

    /// The action for a call of `tool` on the file at `path`.
    pub fn file(&self, tool: &str, path: &str) -> ToolAction {
        let inside =
            Path::new(path).strip_prefix(self.program_turn.cwd()).ok().and_then(Path::to_str);
        ToolAction { target: path.into(), ..ToolAction::new(tool, inside.unwrap_or(path)) }
    }

    pub async fn show_text(&self, text: &str) {
        self.ctx.show(Activity::Text { text: text.into() }).await;
    }

    pub async fn show_thought(&self, text: &str) {
        self.ctx.show(Activity::Thought { text: text.into() }).await;
    }

    /// Shows the program's own to-do list.
    pub async fn show_todos(&self, list: &Value) {
        if let Ok(items) = todo::parse(list) {
            self.ctx.show(Activity::Todos { items }).await;
        }
    }

    /// Takes the new instructions and the operator's new messages, for a program that accepts input
    /// during a turn.
    pub async fn messages(&mut self) -> Vec<String> {
        let messages = self.ctx.take_messages();
        for text in messages.iter().cloned() {
            self.ctx.show(Activity::Message { text }).await;
        }
        self.new_instructions().await.into_iter().chain(messages).collect()
    }

    /// The instructions of the folders that the agent has begun to work in.
    pub async fn new_instructions(&mut self) -> Option<String> {
        self.instructions.take_message(self.ctx).await
    }

    /// Shows a call, unless it has been shown.
    pub async fn begin(&mut self, id: &str, actions: Vec<ToolAction>) {
        if !self.open.contains_key(id) {
            self.open_call(id, actions).await;
        }
    }

    /// Decides whether a call may run. Its actions may differ from those that it was first shown
    /// with.
    pub async fn judge(&mut self, id: &str, actions: Vec<ToolAction>) -> PermissionDecision {
        self.judge_with_arguments(id, actions, None).await
    }

    /// Like [`Self::judge`], for a program whose tools have the names and arguments that rules are
    /// written in.
    pub async fn judge_with_arguments(
        &mut self,
        id: &str,
        actions: Vec<ToolAction>,
        arguments: Option<(&str, &Value)>,
    ) -> PermissionDecision {
        let shown = self.open.get(id).map(|open| open.iter().map(|open| &open.action));
        if !shown.is_some_and(|shown| shown.eq(&actions)) {
            self.end(id, "", false).await;
            self.open_call(id, actions).await;
        }
        let mut open = self.open.remove(id).unwrap_or_default();
        let denial = self.authorize(&mut open, arguments).await.err();
        for action in &mut open {
            action.denial.clone_from(&denial);
        }
        for OpenAction { action, .. } in open.iter().filter(|_| denial.is_none()) {
            self.instructions.note(&action.tool, &action.target);
        }
        self.open.insert(id.into(), open);
        denial.map_or(PermissionDecision::Allow, |reason| PermissionDecision::Deny { reason })
    }

    /// Takes the command that the call `id` was just allowed to run, if we are the ones to run it.
    pub fn take_command(&mut self, id: &str) -> Option<AuthorizedCommand> {
        let open = self.open.get_mut(id)?.iter_mut();
        open.filter(|open| open.denial.is_none()).find_map(|open| open.authorized.take())
    }

    pub fn is_open(&self, id: &str) -> bool {
        self.open.contains_key(id)
    }

    /// Shows the end of a call, and stops the turn if the agent is stuck in a loop.
    pub async fn end(&mut self, id: &str, output: &str, failed: bool) {
        for OpenAction { call, action, original, denial, .. } in
            self.open.remove(id).unwrap_or_default()
        {
            let failed = failed || denial.is_some();
            let output =
                denial.unwrap_or_else(|| cut_middle(output, MAX_OUTPUT_BYTES).into_owned());
            let edit = tokio::task::spawn_blocking(|| original?.edit()).await.unwrap_or_default();
            let diff = edit.as_ref().map(|edit| &edit.diff);
            if action.tool == "Bash" && loop_detector::is_pause(&action.subject) {
                self.loop_detector.note_wait();
            } else if let Err(stuck) =
                self.loop_detector.note(&action.tool, (&action.subject, diff), &output)
            {
                self.ctx.halt(stuck);
            }
            self.ctx.show(Activity::ToolEnded { call, output, failed, edit }).await;
        }
    }

    /// Ends the calls that the program never finished.
    pub async fn close(mut self) {
        for id in self.open.keys().cloned().collect::<Vec<_>>() {
            self.end(&id, "[cut off]", true).await;
        }
    }

    /// Handles a program's report that it is retrying. Returns the error if the turn should end
    /// instead, because retrying is useless or because no work is lost if the hub waits.
    pub async fn retrying(&mut self, program_error: ProgramError) -> Result<(), ProgramError> {
        self.retries += 1;
        match program_error.class {
            // The first refusal may concern a login that the program is about to renew.
            ErrorClass::Key if std::mem::replace(&mut self.was_refused, true) => Err(program_error),
            ErrorClass::Outage(OutageKind::NoCredit) => Err(program_error),
            ErrorClass::Outage(OutageKind::RateLimit) if self.action_count == 0 => {
                Err(program_error)
            }
            ErrorClass::Outage(_) if self.action_count == 0 && self.retries > EARLY_RETRIES => {
                Err(program_error)
            }
            _ => {
                self.ctx.notice(format!("retrying: {}", program_error.words)).await;
                Ok(())
            }
        }
    }

    async fn open_call(&mut self, id: &str, actions: Vec<ToolAction>) {
        // A tool call means another model call, and this is the last moment to stop that.
        if self.ctx.is_out_of_budget(self.unreported).await {
            self.ctx.cancel().cancel();
        }
        let mut open = Vec::new();
        for action in actions {
            self.action_count += 1;
            let call = format!("{}.{}", self.program_turn.turn.ordinal, self.action_count);
            let tool = if self.is_memory_tool(&action.tool) { memory::TOOL } else { &action.tool }
                .to_owned();
            let subject = action.subject.clone();
            self.ctx.show(Activity::ToolStarted { call: call.clone(), tool, subject }).await;
            open.push(OpenAction { call, action, original: None, denial: None, authorized: None });
        }
        self.open.insert(id.into(), open);
    }

    async fn authorize(
        &self,
        open: &mut [OpenAction],
        mut arguments: Option<(&str, &Value)>,
    ) -> Result<(), String> {
        if open.is_empty() {
            return Err("This call doesn't say what it would do. Use another tool.".into());
        }
        for OpenAction { call, action, original, authorized, .. } in open {
            let description = if action.tool == "Bash" { &action.target } else { &action.tool };
            let (mut ruling, command) = if action.tool == "Bash" {
                self.review_command(action).await
            } else {
                (self.review(action).await, None)
            };
            *authorized = command;
            if let Some((tool, input)) =
                arguments.take().filter(|(tool, _)| !self.is_memory_tool(tool))
            {
                ruling = self.program_turn.tools.review_arguments(ruling, tool, input);
            }
            tool_executor::authorize(ruling, call, description, self.ctx).await?;
            if matches!(action.tool.as_str(), "Write" | "Edit") {
                let tools = self.program_turn.tools.clone();
                let path = action.target.clone();
                let read =
                    tokio::task::spawn_blocking(move || tools.snapshot_file(Path::new(&path)));
                *original = read.await.unwrap_or_default();
            }
        }
        Ok(())
    }

    fn is_memory_tool(&self, tool: &str) -> bool {
        tool == memory::FULL_TOOL_NAME && self.program_turn.servers.has_memory()
    }

    /// Judges a command. Only one that we will run ourselves is judged as sandboxed.
    async fn review_command(&self, action: &ToolAction) -> (CallReview, Option<AuthorizedCommand>) {
        let command = if self.program_turn.is_sandboxed() { action.command.clone() } else { None };
        let tool_context = &self.program_turn.turn.tool_context;
        let input = action.bash_input();
        let prepare = async |tool_context: &ToolContext, is_sandboxed: bool| {
            let sandbox = if is_sandboxed { tool_context.sandbox.clone() } else { None };
            Toolbox::new(ToolContext { sandbox, ..tool_context.clone() })
                .prepare("Bash", &input)
                .await
        };
        let mut call = prepare(tool_context, command.is_some()).await;
        let mut ruling = call.review();
        if let (CallPermission::Refused(_), Some(reader)) = (&ruling.permission, &self.reader) {
            // Without a sandbox, only plainly read-only commands pass. They still run inside it.
            ruling = prepare(reader, false).await.review();
            call = prepare(reader, true).await;
        }
        (ruling, command.map(|command| AuthorizedCommand { command, call }))
    }

    async fn review(&self, ToolAction { tool, target, search, .. }: &ToolAction) -> CallReview {
        // Our memory server judges this call itself, whether or not the program asks.
        if self.is_memory_tool(tool) {
            return CallReview { permission: CallPermission::Allowed, has_external_effects: false };
        }
        // A search of one file shows it as well as reading would.
        let reads = tool == "Grep" && self.program_turn.cwd().join(target).is_file();
        let ruling =
            self.program_turn.tools.review(if reads { "Read" } else { tool }, target).await;
        match (&ruling.permission, search) {
            (CallPermission::Allowed, Some(search)) => CallReview {
                permission: self.program_turn.tools.review_search(search, target).await,
                ..ruling
            },
            _ => ruling,
        }
    }
}

/// Runs a call of the Bash tool that has been authorized, and returns the output that the model may
/// see.
pub(super) async fn run_command(
    call: PreparedCall,
    tools: &Toolbox,
    ctx: &TurnContext,
    cancel: &CancellationToken,
) -> ToolOutput {
    let output = tools.redact(call.run(cancel).await);
    if let Some(hint) = output.hint() {
        ctx.notice(hint).await;
    }
    output
}
