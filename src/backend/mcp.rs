//! A client for an MCP server on stdio, whose tools the built-in agent may use.

use std::time::Duration;

use serde_json::{Value, json};
use sha2::{Digest as _, Sha256};

use super::Link;
use super::loose::Loose as _;
use super::stdio::{self, Child, Label, Peer};
use crate::catalog::McpServer;
use crate::rules::api_safe_name;
use crate::text::cut_middle;
use crate::tools::{OUTPUT_LIMIT, Output, Scope, Spec};
use crate::turn::Failure;

pub const VERSION: &str = "2025-06-18";
const START_TIMEOUT: Duration = Duration::from_secs(60);
const STALL_TIMEOUT: Duration = Duration::from_secs(600);
/// What every model API takes as a tool's name.
const NAME_LIMIT: usize = 64;

pub struct Server<'a> {
    peer: Peer<'a>,
    tools: Vec<ServedTool>,
}

/// One tool of an MCP server.
pub struct ServedTool {
    /// The tool as the model sees it, under a name that every model API takes.
    pub spec: Spec,
    /// `mcp__SERVER__TOOL`, with the name that the server gave. Rules and the operator go by this.
    pub full_name: String,
    own_name: String,
}

impl<'a> Server<'a> {
    pub async fn start(
        name: &str,
        config: &McpServer,
        scope: &Scope,
        link: &'a Link,
    ) -> Result<Self, Failure> {
        let mut command = stdio::command(&config.command, &scope.cwd, &scope.env);
        command.envs(&config.env);
        let label = Label {
            program: config.command.first().cloned().unwrap_or_default(),
            table: format!("[mcp.{name}]"),
        };
        let peer = Peer::new(Child::start(command, label, STALL_TIMEOUT, link)?);
        let mut server = Self { peer, tools: Vec::new() };
        let listed = tokio::time::timeout(START_TIMEOUT, server.list(name)).await;
        let late = || Failure::Fault(format!("[mcp.{name}] listed no tools in {START_TIMEOUT:?}"));
        listed.map_err(|_| late())?.map(|()| server)
    }

    pub fn tools(&self) -> &[ServedTool] {
        &self.tools
    }

    /// The tool that the model knows as `name`.
    pub fn find(&self, name: &str) -> Option<&ServedTool> {
        self.tools.iter().find(|tool| tool.spec.name == name)
    }

    /// Calls the tool that the model knows as `tool`.
    pub async fn call(&mut self, tool: &str, input: &Value) -> Result<Output, String> {
        let name = self.find(tool).map(|tool| tool.own_name.clone());
        let result = self.ask("tools/call", json!({"name": name, "arguments": input})).await;
        let result = result.map_err(|failure| failure.to_string())?;
        let parts = result["content"].items().iter().map(|part| {
            let text = part["text"]
                .as_str()
                .or(part["resource"]["text"].as_str())
                .or(part["uri"].as_str());
            text.map_or_else(
                || format!("[content of type {} left out]", part["type"]),
                str::to_owned,
            )
        });
        let mut text = parts.collect::<Vec<_>>().join("\n");
        if text.is_empty() {
            text =
                result.get("structuredContent").map_or("[no output]".to_owned(), Value::to_string);
        }
        let text = cut_middle(&text, OUTPUT_LIMIT).into_owned();
        Ok(Output { text, failed: result["isError"] == true, edit: None, denials: Vec::new() })
    }

    pub async fn close(self) {
        self.peer.child.close().await;
    }

    async fn list(&mut self, server: &str) -> Result<(), Failure> {
        let hello =
            json!({"protocolVersion": VERSION, "capabilities": {}, "clientInfo": Peer::client()});
        self.ask("initialize", hello).await?;
        self.peer.child.send(&Peer::notification("notifications/initialized", json!({})));
        let mut params = json!({});
        loop {
            let (page, known) = (self.ask("tools/list", params).await?, self.tools.len());
            for tool in page["tools"].items() {
                let Some(own) = tool["name"].as_str() else { continue };
                let full_name = format!("mcp__{server}__{own}");
                let name = name_for_model(&full_name);
                if self.find(&name).is_none() {
                    let description = tool["description"].as_str().unwrap_or(own).to_owned();
                    let schema = tool
                        .get("inputSchema")
                        .cloned()
                        .unwrap_or_else(|| json!({"type": "object"}));
                    let spec = Spec { name, description, schema };
                    self.tools.push(ServedTool { spec, full_name, own_name: own.to_owned() });
                }
            }
            match page["nextCursor"].as_str().filter(|_| self.tools.len() > known) {
                Some(cursor) => params = json!({"cursor": cursor}),
                None => return Ok(()),
            }
        }
    }

    async fn ask(&mut self, method: &str, params: Value) -> Result<Value, Failure> {
        self.peer.call(method, params).await?.map_err(|error| {
            let words = error["message"].text();
            Failure::Fault(format!(
                "the MCP server refused `{method}`: {}",
                cut_middle(words, 2000)
            ))
        })
    }
}

/// A name that has to be changed or cut ends in a hash of the real one, so that no two collide.
fn name_for_model(full_name: &str) -> String {
    let mut name = api_safe_name(full_name);
    if name != full_name || name.len() > NAME_LIMIT {
        let hash = format!("_{}", hex::encode(&Sha256::digest(full_name)[..4]));
        name.truncate(NAME_LIMIT - hash.len());
        name += &hash;
    }
    name
}
