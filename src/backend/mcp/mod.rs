//! The Model Context Protocol: a client for the user's servers, and our own server for memory.

mod client;
pub(super) mod memory;
pub mod oauth;
mod supervisor;
mod tools;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rmcp::model::Implementation;

pub use self::client::Connection;
pub use self::memory::{SOCKET_VARIABLE, TOKEN_VARIABLE};
pub(super) use self::supervisor::SupervisedServer;
use crate::config::{Config, McpSource, McpTransport};
use crate::environment::{Lookup, Unset, Variable};
use crate::tools::ToolContext;

/// The servers of the config, with the variables in their settings filled in.
pub struct Servers {
    all: BTreeMap<String, (McpSource, Result<McpTransport, Unset>)>,
    logins: PathBuf,
}

/// Why a server can't be used. `Display` begins with "the MCP server `NAME`".
#[derive(Debug, thiserror::Error)]
#[error("the MCP server `{name}`: {cause}")]
pub struct ServerError {
    name: String,
    pub cause: String,
}

/// Where a server's process starts, and the folder that it is asked to work on.
pub struct ServerLaunch<'a> {
    pub cwd: &'a Path,
    pub root: &'a Path,
    pub env: &'a [Variable],
}

impl Servers {
    pub fn new(config: &Config, env: Lookup<'_>) -> Self {
        let all = config
            .mcp
            .iter()
            .map(|(name, server)| (name.clone(), (server.source, server.transport.expanded(env))));
        Self { all: all.collect(), logins: config.mcp_logins.clone() }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.all.keys().map(String::as_str)
    }

    /// The servers that come from the project's `.mcp.json`, for an agent program to connect to by
    /// itself.
    pub(super) fn of_project(
        &self,
    ) -> impl Iterator<Item = (&str, Result<&McpTransport, ServerError>)> {
        let of_project = self.all.iter().filter(|(_, (source, _))| *source == McpSource::Project);
        of_project.map(|(name, _)| (name.as_str(), self.transport(name)))
    }

    /// Connects for one turn of an agent.
    ///
    /// A server runs outside the sandbox. One that was set up for Claude Code may be a script of the
    /// project, so it starts in the user's checkout, where no agent can have changed that script.
    pub(super) async fn connect(
        &self,
        name: &str,
        tool_context: &ToolContext,
    ) -> Result<Connection, ServerError> {
        let is_from_config =
            self.all.get(name).is_some_and(|(source, _)| *source == McpSource::Config);
        let cwd =
            if is_from_config { tool_context.cwd.clone() } else { tool_context.cwd_in_checkout() };
        let env = super::program::environment::outside_the_sandbox(tool_context);
        self.connect_in(name, &ServerLaunch { cwd: &cwd, root: &tool_context.workspace, env: &env })
            .await
    }

    /// Connects to a server, starting it in the given folder if it runs as a subprocess.
    pub async fn connect_in(
        &self,
        name: &str,
        launch: &ServerLaunch<'_>,
    ) -> Result<Connection, ServerError> {
        let connection = Connection::open(name, self.transport(name)?, launch, &self.logins);
        connection.await.map_err(|cause| ServerError { name: name.to_owned(), cause })
    }

    /// How a server is reached, or why it can't be used.
    pub fn transport(&self, name: &str) -> Result<&McpTransport, ServerError> {
        let cause = match self.all.get(name) {
            Some((_, Ok(transport))) => return Ok(transport),
            Some((_, Err(unset))) => format!("{unset}; set it, and start again"),
            None => {
                "no setting defines it; `harness-tui mcp list` shows those that exist".to_owned()
            }
        };
        Err(ServerError { name: name.to_owned(), cause })
    }
}

/// The name and version with which we introduce ourselves, as a client and as a server.
fn implementation() -> Implementation {
    Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"))
}
