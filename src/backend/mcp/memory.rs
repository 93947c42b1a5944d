//! An MCP server that gives an agent program the `Memory` tool for one turn.
//!
//! The program starts `harness-tui mcp`, which only connects its stdio to a socket here. This side
//! decides what a call may do, and the socket and its access token end with the turn.

use std::collections::BTreeMap;
use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt as _;
use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt as _};
use serde_json::Value;
use sha2::{Digest as _, Sha256};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};
use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::implementation;
use crate::config::McpTransport;
use crate::tools::{CallPermission, ToolOutput, ToolSpec, Toolbox};

/// The variable that gives `harness-tui mcp` the path of the socket.
pub const SOCKET_VARIABLE: &str = "HARNESS_MCP_SOCKET";
/// The variable with the access token, which `harness-tui mcp` has to send first.
pub const TOKEN_VARIABLE: &str = "HARNESS_MCP_TICKET";

pub const SERVER: &str = "harness";
pub const TOOL: &str = "Memory";
/// The tool's name in an agent program's permission requests.
pub const FULL_TOOL_NAME: &str = "mcp__harness__memory";

/// The MCP server for one turn's `Memory` tool. It serves until it is dropped.
pub struct MemoryServer {
    /// How an agent program starts its end of the connection.
    pub transport: McpTransport,
    _folder: TempDir,
    _listener: AbortOnDropHandle<()>,
}

struct Handler {
    token: String,
    tools: Toolbox,
    spec: ToolSpec,
}

impl MemoryServer {
    /// Starts the server. Returns `None` for an agent that doesn't have the tool.
    pub fn open(tools: &Toolbox) -> io::Result<Option<Self>> {
        let Some(spec) = tools.specs().into_iter().find(|spec| spec.name == TOOL) else {
            return Ok(None);
        };
        let mut token = [0; 32];
        getrandom::fill(&mut token).map_err(|cause| io::Error::other(cause.to_string()))?;
        let token = hex::encode(token);
        let private = Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("harness-").permissions(private).tempdir()?;
        let socket = folder.path().join("mcp");
        let listener = UnixListener::bind(&socket)?;
        let transport = McpTransport::Stdio {
            command: vec![std::env::current_exe()?.display().to_string(), "mcp".to_owned()],
            env: BTreeMap::from([
                (SOCKET_VARIABLE.to_owned(), socket.display().to_string()),
                (TOKEN_VARIABLE.to_owned(), token.clone()),
            ]),
        };
        let handler = Arc::new(Handler { token, tools: tools.clone(), spec });
        let listen = async move {
            // Dropped with this task, which ends every connection.
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                connections.spawn(serve(handler.clone(), stream));
            }
        };
        let listener = AbortOnDropHandle::new(tokio::spawn(listen));
        Ok(Some(Self { transport, _folder: folder, _listener: listener }))
    }
}

async fn serve(handler: Arc<Handler>, mut stream: UnixStream) -> Option<()> {
    let expected = format!("{}\n", handler.token);
    let mut shown = vec![0; expected.len()];
    stream.read_exact(&mut shown).await.ok()?;
    // The hashes are compared, so that the time this takes says nothing about the token.
    if Sha256::digest(shown) != Sha256::digest(expected) {
        return None;
    }
    stream.write_all(b"\n").await.ok()?;
    handler.serve(stream).await.ok()?.waiting().await.ok().map(drop)
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder().enable_tools().build();
        ServerConfig::new(capabilities).with_server_info(implementation())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let schema = self.spec.schema.as_object().cloned().unwrap_or_default();
        let tool = Tool::new("memory", self.spec.description.clone(), schema);
        Ok(ListToolsResult::with_all_items(vec![tool]))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if request.name != "memory" {
            return Err(ErrorData::invalid_params("Unknown tool", None));
        }
        let arguments = Value::Object(request.arguments.unwrap_or_default());
        let call = self.tools.prepare(TOOL, &arguments).await;
        let output = match call.permission() {
            CallPermission::Ask(ask) => ToolOutput::failure(format!(
                "This needs permission, since {}, and it can't be asked for from here. Do without it.",
                ask.reason
            )),
            CallPermission::Allowed | CallPermission::Refused(_) => {
                call.run(&CancellationToken::new()).await
            }
        };
        let result = if output.failed { CallToolResult::error } else { CallToolResult::success };
        Ok(result(vec![ContentBlock::text(output.text)]).into())
    }
}
