//! An MCP server that gives an outside program the `Memory` tool for one turn.
//!
//! The program starts `harness-tui mcp`, which only joins its stdio to a socket here. Whose rights
//! a call has is settled on this side, and the socket and its ticket end with the turn.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt as _;
use std::path::Path;
use std::sync::Arc;

use futures::StreamExt as _;
use serde_json::{Value, json};
use sha2::{Digest as _, Sha256};
use tempfile::TempDir;
use tokio::io::AsyncWriteExt as _;
use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinSet;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::backend::loose::Loose as _;
use crate::backend::mcp::VERSION;
use crate::backend::stdio::Peer;
use crate::tools::{Clearance, Output, Spec, Toolbox};

/// The variables that tell `harness-tui mcp` where to go, and what to say first.
pub const SOCKET: &str = "HARNESS_MCP_SOCKET";
pub const TICKET: &str = "HARNESS_MCP_TICKET";

pub(super) const SERVER: &str = "harness";
pub(super) const TOOL: &str = "Memory";
/// The tool, as the warden hears of it.
pub(super) const SERVED_AS: &str = "mcp__harness__memory";

const LINE_BYTES: usize = 1 << 20;

pub(super) struct Door {
    /// The `command`, `args` and `env` that start its server, as most programs write them.
    pub server: Value,
    folder: TempDir,
    _listener: AbortOnDropHandle<()>,
}

struct Keeper {
    ticket: String,
    tools: Toolbox,
    spec: Spec,
}

impl Door {
    /// `None` for an agent that doesn't have the tool.
    pub fn open(tools: &Toolbox) -> io::Result<Option<Self>> {
        let Some(spec) = tools.specs().into_iter().find(|spec| spec.name == TOOL) else {
            return Ok(None);
        };
        let mut ticket = [0; 32];
        getrandom::fill(&mut ticket).map_err(|cause| io::Error::other(cause.to_string()))?;
        let ticket = hex::encode(ticket);
        let private = Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("harness-").permissions(private).tempdir()?;
        let socket = folder.path().join("mcp");
        let listener = UnixListener::bind(&socket)?;
        let server = json!({
            "command": std::env::current_exe()?.to_string_lossy(),
            "args": ["mcp"],
            "env": {SOCKET: socket.to_string_lossy(), TICKET: ticket},
        });
        let keeper = Arc::new(Keeper { ticket, tools: tools.clone(), spec });
        let listen = async move {
            // Dropped with this task, which ends every connection.
            let mut visits = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                visits.spawn(keeper.clone().serve(stream));
            }
        };
        Ok(Some(Self { server, folder, _listener: AbortOnDropHandle::new(tokio::spawn(listen)) }))
    }

    /// For a file that holds the ticket.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }
}

impl Keeper {
    async fn serve(self: Arc<Self>, stream: UnixStream) -> Option<()> {
        let (input, mut output) = stream.into_split();
        let mut lines = FramedRead::new(input, LinesCodec::new_with_max_length(LINE_BYTES));
        // By their hashes, so that the time this takes says nothing of the ticket.
        let shown = lines.next().await?.ok()?;
        (Sha256::digest(shown) == Sha256::digest(&self.ticket)).then_some(())?;
        output.write_all(b"\n").await.ok()?;
        loop {
            let (id, answer) =
                match lines.next().await?.map(|line| serde_json::from_str::<Value>(&line)) {
                    Ok(Ok(message)) if message["id"].is_null() || message["method"].is_null() => {
                        continue;
                    }
                    Ok(Ok(message)) => (message["id"].clone(), self.answer(&message).await),
                    Ok(Err(_)) => (Value::Null, Err((-32700, "Parse error"))),
                    Err(_) => (Value::Null, Err((-32600, "A message may have 1 MiB at most"))),
                };
            let response = match answer {
                Ok(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
                Err((code, words)) => {
                    json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": words}})
                }
            };
            output.write_all(format!("{response}\n").as_bytes()).await.ok()?;
        }
    }

    async fn answer(&self, request: &Value) -> Result<Value, (i32, &'static str)> {
        let (Spec { description, schema, .. }, params) = (&self.spec, &request["params"]);
        match request["method"].text() {
            "initialize" => Ok(json!({
                "protocolVersion": VERSION,
                "capabilities": {"tools": {}},
                "serverInfo": Peer::client(),
            })),
            "ping" => Ok(json!({})),
            "tools/list" => Ok(
                json!({"tools": [{"name": "memory", "description": description, "inputSchema": schema}]}),
            ),
            "tools/call" if params["name"] == "memory" => {
                let call = self.tools.prepare(TOOL, &params["arguments"]).await;
                let output = match call.clearance() {
                    Clearance::Ask(ask) => Output::failure(format!(
                        "This needs permission, since {}, and it can't be asked for from here. \
                         Do without it.",
                        ask.reason
                    )),
                    _ => call.run(&CancellationToken::new()).await,
                };
                Ok(
                    json!({"content": [{"type": "text", "text": output.text}], "isError": output.failed}),
                )
            }
            "tools/call" => Err((-32602, "Unknown tool")),
            _ => Err((-32601, "Method not found")),
        }
    }
}
