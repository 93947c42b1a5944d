//! Follows Claude Code's tool calls, and answers its permission requests.

use std::path::Path;

use serde_json::{Value, json};

use super::Session;
use crate::backend::program::action::ToolAction;
use crate::backend::value_ext::ValueExt as _;
use crate::sandbox::UNSANDBOXED;
use crate::tools::ExternalSearch;
use crate::turn::PermissionDecision;

/// The longest time that Claude Code waits for a command, in milliseconds. The relay gets this
/// much, so that the Bash tool's own timeout ends the command and can still return its output.
const MAX_TIMEOUT_MS: u64 = 600_000;

const FILE_TOOLS: [&str; 6] = ["Read", "Write", "Edit", "NotebookEdit", "Glob", "Grep"];

impl Session<'_> {
    pub(super) async fn on_tool_use(&mut self, block: &Value) {
        let id = block["id"].text();
        let tool = block["name"].text();
        if !self.broker.is_open(id) && tool == "Bash" {
            self.relayed_calls.insert(id.to_owned());
        }
        self.broker.begin(id, self.actions(tool, &block["input"])).await;
    }

    pub(super) async fn on_tool_result(&mut self, block: &Value) {
        let parts = block["content"].items().iter().map(|part| part["text"].text());
        let output: String = parts.chain([block["content"].text()]).collect();
        let id = block["tool_use_id"].text();
        let failed = block["is_error"] == true;
        let is_relayed = self.relayed_calls.remove(id);
        if let Some(relay) = &self.relay {
            // Any other error means that the call was refused before its command could start.
            let has_run = is_relayed && (!failed || output.starts_with("Exit code"));
            relay.finish(self.program, id, has_run);
        }
        self.broker.end(id, &output, failed).await;
    }

    pub(super) async fn on_request(&mut self, message: &Value) {
        let id = &message["request_id"];
        let request = &message["request"];
        let response = if request["subtype"] == "can_use_tool" {
            let answer = self.decide(request).await;
            // Claude Code adds the messages that come during a tool call to the current turn.
            for text in self.broker.messages().await {
                self.send_user_message(&text.into());
            }
            json!({"subtype": "success", "request_id": id, "response": answer})
        } else {
            json!({"subtype": "error", "request_id": id, "error": "not supported"})
        };
        self.child.send(&json!({"type": "control_response", "response": response}));
    }

    async fn decide(&mut self, request: &Value) -> Value {
        let id = request["tool_use_id"].text();
        let tool = request["tool_name"].text();
        let input = &request["input"];
        if let Some(relay) = self.relay.as_ref()
            && FILE_TOOLS.contains(&tool)
        {
            relay.hold_commands(id).await;
        }
        let verdict = match tool {
            "Read" if self.is_saved_tool_output(input["file_path"].text()) => {
                PermissionDecision::Allow
            }
            // The user's settings have turned its own sandbox on, and the command was allowed.
            "SandboxNetworkAccess" => PermissionDecision::Allow,
            _ => {
                let actions = self.actions(tool, input);
                self.broker.judge_with_arguments(id, actions, Some((tool, input))).await
            }
        };
        if let PermissionDecision::Deny { reason } = verdict {
            return json!({"behavior": "deny", "message": reason});
        }
        let input = match (self.broker.take_command(id), &self.relay) {
            (Some(authorized), Some(relay)) => {
                self.relayed_calls.insert(id.to_owned());
                // The other arguments are dropped, because the hub runs the command and applies them.
                json!({"command": relay.expect(id, authorized), "timeout": MAX_TIMEOUT_MS})
            }
            _ => {
                self.relayed_calls.remove(id);
                input.clone()
            }
        };
        json!({"behavior": "allow", "updatedInput": input})
    }

    /// A command that asks to leave the sandbox is judged as an unsandboxed command. It also needs
    /// a separate permission to leave, which no rule for a command gives.
    fn actions(&self, tool: &str, input: &Value) -> Vec<ToolAction> {
        let flag = &input["dangerouslyDisableSandbox"];
        let leaves = tool == "Bash" && !(flag.is_null() || *flag == false);
        if leaves && self.program_turn.is_sandboxed() {
            return [tool, UNSANDBOXED]
                .map(|tool| ToolAction::new(tool, input["command"].text()))
                .into();
        }
        vec![self.action(tool, input)]
    }

    fn action(&self, tool: &str, input: &Value) -> ToolAction {
        let path = input["path"].text();
        let pattern = input["pattern"].text();
        match tool {
            "Read" | "Write" | "Edit" => self.broker.file(tool, input["file_path"].text()),
            "NotebookEdit" => self.broker.file("Edit", input["notebook_path"].text()),
            "Glob" => self.broker.file(tool, &Path::new(path).join(pattern).to_string_lossy()),
            "Grep" => {
                let patterns = vec![pattern.into()];
                let globs = input["glob"].text().into();
                ToolAction::search(
                    pattern,
                    path,
                    ExternalSearch { patterns, globs, hides_denied: true },
                )
            }
            "Bash" => self.broker.command(input["command"].text(), "", input["timeout"].as_u64()),
            "WebFetch" => ToolAction::new(tool, input["url"].text()),
            "WebSearch" => ToolAction::new(tool, input["query"].text()),
            _ => ToolAction::new(tool, &input.to_string()),
        }
    }

    /// Whether `path` is a file in which Claude Code has saved a tool's long output for the model
    /// to read. Its folder is recognized by the session's random id.
    fn is_saved_tool_output(&self, path: &str) -> bool {
        let (Ok(real), Some(id)) = (Path::new(path).canonicalize(), &self.id) else { return false };
        real.parent().is_some_and(|folder| folder.ends_with(Path::new(id).join("tool-results")))
    }
}
