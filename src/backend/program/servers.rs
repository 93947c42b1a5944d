//! The MCP servers that we add to a program's own, and how each program wants them described.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::AgentProgram;
use crate::backend::TurnContext;
use crate::backend::mcp::memory::{self, MemoryServer};
use crate::config::McpTransport;
use crate::tools::{ToolContext, Toolbox};

/// Our memory server and the trusted servers of the project's `.mcp.json`, by name. A program can't
/// be left to read that file, because it would then obey all of the project's settings.
pub(super) struct AddedServers {
    servers: BTreeMap<String, McpTransport>,
    memory: Option<MemoryServer>,
}

impl AddedServers {
    pub async fn open(
        program: &AgentProgram,
        tool_context: &ToolContext,
        ctx: &TurnContext,
    ) -> Self {
        let tools = Toolbox::new(tool_context.clone());
        let mut servers = BTreeMap::new();
        for (name, transport) in program.servers.of_project() {
            match transport {
                _ if !tools.may_use_server(name) => {}
                Ok(transport) => {
                    servers.insert(name.to_owned(), in_checkout(transport, tool_context));
                }
                Err(cause) => ctx.notice(format!("going on without {cause}")).await,
            }
        }
        let memory = MemoryServer::open(&tools);
        if let Err(cause) = &memory {
            ctx.notice(format!("going on without the Memory tool: {cause}; check TMPDIR")).await;
        }
        let memory = memory.unwrap_or_default();
        servers.extend(
            memory.iter().map(|server| (memory::SERVER.to_owned(), server.transport.clone())),
        );
        Self { servers, memory }
    }

    pub fn has_memory(&self) -> bool {
        self.memory.is_some()
    }

    pub fn for_claude(&self) -> impl Iterator<Item = (String, Value)> {
        self.described(|url, headers| json!({"type": "http", "url": url, "headers": headers}))
    }

    pub fn for_codex(&self) -> impl Iterator<Item = (String, Value)> {
        self.described(|url, headers| json!({"url": url, "http_headers": headers}))
    }

    /// `takes_http` says whether the agent can connect to an address.
    pub fn for_acp(&self, takes_http: bool) -> Vec<Value> {
        let pairs = |map: &BTreeMap<String, String>| {
            Value::from_iter(map.iter().map(|(name, value)| json!({"name": name, "value": value})))
        };
        let describe = |(name, transport): (&String, &McpTransport)| match transport {
            McpTransport::Stdio { command, env } => {
                let (program, args) = command.split_first()?;
                Some(json!({"name": name, "command": program, "args": args, "env": pairs(env)}))
            }
            McpTransport::Http { url, headers, .. } => takes_http.then(
                || json!({"type": "http", "name": name, "url": url, "headers": pairs(headers)}),
            ),
        };
        self.servers.iter().filter_map(describe).collect()
    }

    fn described(
        &self,
        http: fn(&str, &BTreeMap<String, String>) -> Value,
    ) -> impl Iterator<Item = (String, Value)> {
        self.servers.iter().filter_map(move |(name, transport)| {
            let described = match transport {
                McpTransport::Stdio { command, env } => {
                    let (program, args) = command.split_first()?;
                    json!({"command": program, "args": args, "env": env})
                }
                McpTransport::Http { url, headers, .. } => http(url, headers),
            };
            Some((name.clone(), described))
        })
    }
}

/// Makes a server start in the user's checkout. It runs outside the sandbox, and an agent could have
/// changed its script in the worktree.
fn in_checkout(transport: &McpTransport, tool_context: &ToolContext) -> McpTransport {
    let mut transport = transport.clone();
    if let McpTransport::Stdio { command, .. } = &mut transport {
        let folder = tool_context.cwd_in_checkout().display().to_string();
        let change_folder = ["/bin/sh", "-c", r#"cd "$0" && exec "$@""#, &folder];
        command.splice(..0, change_folder.map(str::to_owned));
    }
    transport
}
