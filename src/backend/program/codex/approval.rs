//! Answers Codex's approval requests, by translating its items into actions that our rules can
//! judge.

use std::path::Path;

use serde_json::{Value, json};

use super::{Session, State, input};
use crate::backend::program::action::ToolAction;
use crate::backend::value_ext::ValueExt as _;
use crate::turn::PermissionDecision;

/// The model may name any shell, so only a system's own is taken to mean what bash would.
const SHELL_FOLDERS: [&str; 5] =
    ["/bin", "/usr/bin", "/usr/local/bin", "/opt/homebrew/bin", "/run/current-system/sw/bin"];

const ASK_THE_HUB: &str =
    "Nobody can answer here. To ask the operator, end your reply with the hub's `question` object.";

impl Session<'_> {
    /// The result for a request from Codex, or `None` if we don't support its method.
    pub(super) async fn answer(&mut self, method: &str, params: &Value) -> Option<Value> {
        let id = params["itemId"].text();
        let (field, id, actions) = match method {
            "item/commandExecution/requestApproval" if self.program_turn.is_sandboxed() => {
                self.ctx.halt(self.own_shell_failure());
                return Some(json!({"decision": "cancel"}));
            }
            "item/commandExecution/requestApproval" => match params["kind"].text() {
                "" | "command" => ("decision", id.to_owned(), vec![self.command(params)]),
                kind => (
                    "decision",
                    format!("{id} {kind}"),
                    vec![ToolAction::new(kind, params["command"].text())],
                ),
            },
            "item/fileChange/requestApproval" => (
                "decision",
                id.to_owned(),
                self.state.items.get(id).map(|item| self.actions(item)).unwrap_or_default(),
            ),
            "mcpServer/elicitation/request" => {
                let about = &params["_meta"];
                let is_it = |item: &&Value| {
                    about["codex_approval_kind"] == "mcp_tool_call"
                        && item["server"] == params["serverName"]
                        && (about["tool_name"].is_null() || item["tool"] == about["tool_name"])
                        && (about["tool_params"].is_null()
                            || item["arguments"] == about["tool_params"])
                };
                let Some(item) = self.state.items.values().find(is_it) else {
                    return Some(json!({"action": "decline"}));
                };
                ("action", item["id"].text().to_owned(), self.actions(item))
            }
            "item/permissions/requestApproval" => return Some(json!({"permissions": {}})),
            "item/tool/requestUserInput" => {
                let ids = params["questions"].items().iter().map(|question| question["id"].text());
                let answers = ids.map(|id| (id, json!({"answers": [ASK_THE_HUB]})));
                return Some(json!({"answers": Value::from_iter(answers)}));
            }
            _ => return None,
        };
        let verdict = self.broker.judge(&id, actions).await;
        let mut words = self.broker.messages().await;
        if let PermissionDecision::Deny { reason } = &verdict {
            // The response has no field for the reason, so it is sent as a message.
            words.push(format!("Your tool call was not run. {reason}"));
        }
        self.steer(&words);
        Some(
            json!({field: if verdict == PermissionDecision::Allow { "accept" } else { "decline" }}),
        )
    }

    /// Adds messages to the running turn.
    pub(super) fn steer(&mut self, messages: &[String]) {
        if !messages.is_empty() && !self.ctx.cancel().is_cancelled() {
            let State { thread, turn, .. } = &self.state;
            let input = input(&messages.join("\n\n").into());
            let params = json!({"threadId": thread, "expectedTurnId": turn, "input": input});
            self.peer.send("turn/steer", params);
        }
    }

    pub(super) fn actions(&self, item: &Value) -> Vec<ToolAction> {
        match item["type"].text() {
            "commandExecution" => vec![self.command(item)],
            "fileChange" => {
                let changes = item["changes"].items().iter();
                let paths =
                    changes.flat_map(|change| [&change["path"], &change["kind"]["move_path"]]);
                paths.filter_map(Value::as_str).map(|path| self.broker.change(path)).collect()
            }
            "mcpToolCall" => {
                let name = format!("mcp__{}__{}", item["server"].text(), item["tool"].text());
                vec![ToolAction::new(&name, &item["arguments"].to_string())]
            }
            "webSearch" => vec![ToolAction::new("WebSearch", item["query"].text())],
            "imageView" => vec![self.broker.file("Read", item["path"].text())],
            _ => Vec::new(),
        }
    }

    fn command(&self, item: &Value) -> ToolAction {
        self.broker.command(&without_shell(item["command"].text()), item["cwd"].text(), None)
    }
}

/// The line inside `/bin/bash -lc '…'`.
fn without_shell(command: &str) -> String {
    let is_shell = |shell: &Path| {
        ["bash", "zsh", "sh"]
            .iter()
            .any(|name| SHELL_FOLDERS.iter().any(|folder| shell == Path::new(folder).join(name)))
    };
    match shlex::split(command).as_deref() {
        Some([shell, flag, line])
            if is_shell(Path::new(shell)) && matches!(flag.as_str(), "-lc" | "-c") =>
        {
            line.clone()
        }
        _ => command.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_systems_shell_is_seen_through() {
        assert_eq!(without_shell("/bin/bash -lc 'ls -l'"), "ls -l");
        for command in
            ["./bash -lc ls", "/tmp/bash -c ls", "/bin/bash -lc ls extra", "/bin/bash -ic ls"]
        {
            assert_eq!(without_shell(command), command);
        }
    }
}
