//! The tools that replace Codex's own shell, so that its commands run in our sandbox.
//!
//! Codex's shell tool is turned off, and we offer ours as a dynamic tool, whose calls Codex sends
//! to us. Neither the shell that a model names nor Codex's own allow rules can then start a command.

use serde_json::{Value, json};

use super::Session;
use crate::backend::program::action::ToolAction;
use crate::backend::program::permission_broker::run_command;
use crate::backend::stdio::ProgramLabel;
use crate::backend::value_ext::ValueExt as _;
use crate::tools::ToolOutput;
use crate::turn::{Failure, PermissionDecision};

/// Our tool needs a name of its own, because Codex reserves those of its shell tools, such as
/// `exec_command`, even while they are turned off.
const SHELL: &str = "shell";
/// For a model that Codex doesn't know, patches go through its shell tool. Such a model needs this
/// tool instead. For other models, Codex keeps its own tool of this name.
const PATCH: &str = "apply_patch";

/// The lines of a patch that name a file to change.
const FILE_HEADERS: [&str; 4] =
    ["*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:"];

/// A call of the patch tool that waits for Codex to apply the patch.
pub(super) struct PendingPatch {
    request: Value,
    call: String,
}

/// The `dynamicTools` of a new thread. Its forks inherit them.
pub(super) fn tools() -> Value {
    let tool = |name: &str, description: &str, required: &str, properties: Value| {
        let schema = json!({"type": "object", "properties": properties, "required": [required]});
        json!({"type": "function", "name": name, "description": description, "inputSchema": schema})
    };
    let field = |kind: &str, description: &str| json!({"type": kind, "description": description});
    json!([
        tool(
            SHELL,
            "Runs a command with bash until it ends, and returns its output. Use it wherever your \
             instructions mention `exec_command`. It has no terminal and no input.",
            "cmd",
            json!({
                "cmd": field("string", "Shell command to execute."),
                "workdir": field("string", "Working directory. Defaults to the turn cwd."),
                "timeout": field("integer", "In milliseconds. Defaults to 120000, at most 600000."),
            }),
        ),
        tool(
            PATCH,
            "Edits files. A patch starts with the line `*** Begin Patch` and ends with `*** End \
             Patch`. Each file starts with `*** Add File: PATH`, `*** Delete File: PATH` or `*** \
             Update File: PATH`. An update has hunks that start with `@@`, whose lines start with \
             a space, `-` or `+`. Each line of a new file starts with `+`.",
            "input",
            json!({"input": field("string", "The whole patch.")}),
        ),
    ])
}

impl Session<'_> {
    /// Answers the request `item/tool/call`, now or when its patch has been applied.
    pub(super) async fn on_tool_call(&mut self, request: Value, params: &Value) {
        let call = params["callId"].text();
        let arguments = &params["arguments"];
        self.state.reply.clear();
        let output = match params["tool"].text() {
            SHELL => self.run_shell(call, arguments).await,
            PATCH => match self.start_patch(call, arguments["input"].text()).await {
                Ok(sent) => {
                    self.state.patches.insert(sent, PendingPatch { request, call: call.into() });
                    return;
                }
                Err(reason) => ToolOutput::failure(reason),
            },
            _ => return self.peer.refuse(request),
        };
        self.finish_call(request, call, output).await;
    }

    /// Handles Codex's response to the request that [`Session::start_patch`] has sent.
    pub(super) async fn on_patch_applied(&mut self, request_id: u64, answer: Result<Value, Value>) {
        let Some(PendingPatch { request, call }) = self.state.patches.remove(&request_id) else {
            return;
        };
        let output = match answer {
            Ok(ran) => {
                let text = [ran["stdout"].text(), ran["stderr"].text()].concat();
                ToolOutput { text, failed: ran["exitCode"] != 0, ..ToolOutput::default() }
            }
            Err(error) => ToolOutput::failure(error["message"].text().to_owned()),
        };
        self.finish_call(request, &call, self.program_turn.tools.redact(output)).await;
    }

    /// The failure for a Codex that starts a command itself, although its shell is turned off.
    pub(super) fn own_shell_failure(&self) -> Failure {
        let ProgramLabel { program, table } = &self.program.label;
        Failure::Setup(format!(
            "`{program}` started a command outside the sandbox, so this step was stopped. It ignores \
             `features.shell_tool = false`; set `command` under {table} to a supported version. Or set \
             `enabled = false` under [sandbox], to be asked before commands run"
        ))
    }

    async fn run_shell(&mut self, call: &str, arguments: &Value) -> ToolOutput {
        let line = arguments["cmd"].text();
        let folder = arguments["workdir"].text();
        let action = ToolAction::command(
            line,
            self.program_turn.cwd(),
            folder,
            arguments["timeout"].as_u64(),
        );
        match (self.broker.judge(call, vec![action]).await, self.broker.take_command(call)) {
            (PermissionDecision::Deny { reason }, _) => ToolOutput::failure(reason),
            (PermissionDecision::Allow, Some(authorized)) => {
                run_command(authorized.call, &self.program_turn.tools, self.ctx, self.ctx.cancel())
                    .await
            }
            (PermissionDecision::Allow, None) => {
                ToolOutput::failure("The command was not run, because this step has no sandbox to run it in. Go on without it.".into())
            }
        }
    }

    /// Judges a patch, and has Codex apply it in its own sandbox. Returns the id of that request.
    async fn start_patch(&mut self, call: &str, patch: &str) -> Result<u64, String> {
        let actions = changed_files(patch).map(|path| self.broker.change(path)).collect();
        if let PermissionDecision::Deny { reason } = self.broker.judge(call, actions).await {
            return Err(reason);
        }
        let params = json!({
            "command": [PATCH, patch],
            "cwd": self.program_turn.cwd().to_string_lossy(),
            "sandboxPolicy": self.sandbox_policy(),
        });
        Ok(self.peer.send("command/exec", params))
    }

    async fn finish_call(&mut self, request: Value, call: &str, output: ToolOutput) {
        self.broker.end(call, &output.text, output.failed).await;
        let messages = self.broker.messages().await;
        self.steer(&messages);
        let content = json!([{"type": "inputText", "text": output.text}]);
        self.peer.respond(request, json!({"contentItems": content, "success": !output.failed}));
    }
}

/// The paths that a patch changes. Codex ignores the space around a header, so this does too.
fn changed_files(patch: &str) -> impl Iterator<Item = &str> {
    let lines = patch.lines().map(str::trim);
    lines
        .filter_map(|line| FILE_HEADERS.iter().find_map(|header| line.strip_prefix(header)))
        .map(|path| path.strip_prefix(' ').unwrap_or(path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_file_of_a_patch_is_found() {
        let patch = "*** Begin Patch\n  *** Add File: a \n+*** Add File: text\n\
                     *** Update File: b\r\n*** Move to: c\n*** Delete File: d e\n*** End Patch";
        assert_eq!(changed_files(patch).collect::<Vec<_>>(), ["a", "b", "c", "d e"]);
    }
}
