//! A connection to one MCP server, over stdio or Streamable HTTP.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use reqwest::Url;
use rmcp::model::{CallToolRequestParams, ClientCapabilities, ClientConfig, ProtocolVersion};
use rmcp::service::{ClientInitializeError, RequestContext, RunningService, ServiceError};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::auth::AuthClient;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{ClientHandler, ErrorData, RoleClient, ServiceExt as _};
use serde_json::Value;
use tokio::time::timeout;

use super::tools::{self, McpTool};
use super::{ServerLaunch, implementation, oauth};
use crate::backend::stdio::{self, StderrTail};
use crate::config::McpTransport;
use crate::text::{cut_middle, headline};
use crate::tools::process::ProcessTree;
use crate::tools::{ToolOutput, http};

/// How much of the cause is quoted when a server can't be started or reached.
const CONNECT_ERROR_CHARS: usize = 400;

/// How much of the error of a failed tool call is given to the agent.
const CALL_ERROR_BYTES: usize = 2000;

const START_TIMEOUT: Duration = Duration::from_secs(60);
const CALL_TIMEOUT: Duration = Duration::from_secs(600);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);
/// How much of a server's own instructions goes into the system prompt.
const INSTRUCTION_BYTES: usize = 4000;

type Service = RunningService<RoleClient, Client>;

/// A connection to an MCP server, with the tools that the server listed.
pub struct Connection {
    name: String,
    service: Service,
    tools: Vec<McpTool>,
    /// The server's processes, if we started it.
    process: Option<(ProcessTree, StderrTail)>,
    /// Whether a call has found the connection closed.
    is_disconnected: bool,
}

/// Our side of the protocol. It offers the server nothing but the folder to work on.
struct Client {
    root: Option<Url>,
}

impl Connection {
    /// Connects, and lists the server's tools. The error says what to try.
    pub(super) async fn open(
        name: &str,
        transport: &McpTransport,
        launch: &ServerLaunch<'_>,
        logins: &Path,
    ) -> Result<Self, String> {
        let open = async {
            let (service, process) = match transport {
                McpTransport::Stdio { command, env } => {
                    let (service, process) = start(command, env, launch).await?;
                    (service, Some(process))
                }
                McpTransport::Http { url, headers, .. } => {
                    (connect(name, url, headers, logins).await?, None)
                }
            };
            let has_tools =
                service.peer_info().is_none_or(|info| info.capabilities.tools.is_some());
            let listed = if has_tools { service.list_all_tools().await } else { Ok(Vec::new()) };
            let listed = listed.map_err(|error| format!("it didn't list its tools ({error})"))?;
            Ok(Self {
                name: name.to_owned(),
                tools: tools::adapt(name, listed),
                service,
                process,
                is_disconnected: false,
            })
        };
        let timeout_error =
            |_| Err(format!("it wasn't ready after {START_TIMEOUT:?}; try it by itself"));
        timeout(START_TIMEOUT, open).await.unwrap_or_else(timeout_error)
    }

    pub fn tools(&self) -> &[McpTool] {
        &self.tools
    }

    /// The tool that the model knows as `name`.
    pub fn find(&self, name: &str) -> Option<&McpTool> {
        self.tools.iter().find(|tool| tool.spec.name == name)
    }

    /// What the server says about how to use it, as a section for the system prompt.
    pub fn instructions(&self) -> Option<String> {
        let text = self.service.peer_info()?.instructions.clone()?;
        let text = tools::without_colour(&text);
        let text = cut_middle(text.trim(), INSTRUCTION_BYTES);
        Some(format!("\n\n# What the MCP server `{}` says about its tools\n\n{text}", self.name))
    }

    /// Calls the tool that the model knows as `name`.
    pub async fn call(&mut self, name: &str, input: &Value) -> ToolOutput {
        if self.has_stopped() {
            let server = &self.name;
            return ToolOutput::failure(format!(
                "The MCP server `{server}` has stopped, and won't be started again. Do without its tools."
            ));
        }
        let name_on_server =
            self.find(name).map(|tool| tool.name_on_server.clone()).unwrap_or_default();
        let arguments = input.as_object().cloned().unwrap_or_default();
        let request = CallToolRequestParams::new(name_on_server).with_arguments(arguments);
        let cause = match timeout(CALL_TIMEOUT, self.service.call_tool(request)).await {
            Ok(Ok(result)) => return tools::output(result),
            Ok(Err(error)) if error.is_authorization_required() => needs_login(&self.name),
            Ok(Err(error)) if self.is_disconnection(&error) => {
                self.is_disconnected = true;
                "it stopped during this call, which may or may not have taken effect".to_owned()
            }
            Ok(Err(error)) => {
                cut_middle(&tools::without_colour(&error.to_string()), CALL_ERROR_BYTES)
                    .into_owned()
            }
            Err(_) => format!("no answer in {CALL_TIMEOUT:?}"),
        };
        ToolOutput::failure(format!("The MCP server failed: {cause}"))
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether the server has crashed or has closed the connection.
    pub fn has_stopped(&self) -> bool {
        self.is_disconnected || self.service.is_transport_closed()
    }

    /// Replaces this connection by a new one to the same server. The list of tools stays, because
    /// the model has already been offered those.
    pub async fn replace_with(&mut self, mut new: Self) {
        std::mem::swap(&mut self.tools, &mut new.tools);
        std::mem::replace(self, new).close().await;
    }

    /// Over HTTP, a request that can't be sent says nothing about the next one. A pipe stays broken.
    fn is_disconnection(&self, error: &ServiceError) -> bool {
        matches!(error, ServiceError::TransportClosed)
            || self.process.is_some() && matches!(error, ServiceError::TransportSend(_))
    }

    pub async fn close(mut self) {
        let _ = self.service.close_with_timeout(CLOSE_TIMEOUT).await;
        if let Some((mut tree, _)) = self.process {
            let _ = timeout(CLOSE_TIMEOUT, tree.wait()).await;
            tree.end().await;
        }
    }
}

async fn start(
    words: &[String],
    env: &BTreeMap<String, String>,
    launch: &ServerLaunch<'_>,
) -> Result<(Service, (ProcessTree, StderrTail)), String> {
    let program = words.first().map_or("", String::as_str);
    let mut command = stdio::command(words, launch.cwd, launch.env);
    command.envs(env);
    let mut tree = ProcessTree::spawn(command, Stdio::piped())
        .map_err(|error| format!("can't start `{program}` ({error}); check its `command`"))?;
    let mut stderr = StderrTail::follow(tree.stderr.take());
    let (Some(stdout), Some(stdin)) = (tree.stdout.take(), tree.stdin.take()) else {
        return Err("can't open the server's standard input and output".into());
    };
    match (Client { root: Url::from_file_path(launch.root).ok() }).serve((stdout, stdin)).await {
        Ok(service) => Ok((service, (tree, stderr))),
        Err(error) => {
            tree.end().await;
            let printed = stderr.text().await;
            let last_line = printed.lines().rfind(|line| !line.trim().is_empty());
            let cause = headline(last_line.unwrap_or(&error.to_string()), CONNECT_ERROR_CHARS);
            Err(format!("`{program}` didn't answer as an MCP server ({cause}); try it by itself"))
        }
    }
}

async fn connect(
    name: &str,
    address: &str,
    headers: &BTreeMap<String, String>,
    logins: &Path,
) -> Result<Service, String> {
    let (url, http) = http_client(address)?;
    let headers = headers.iter().map(|(name, value)| http::header(name, value));
    let headers: HashMap<_, _> = headers.collect::<Result<_, _>>()?;
    let has_own_login = headers.contains_key(&reqwest::header::AUTHORIZATION);
    let config =
        StreamableHttpClientTransportConfig::with_uri(url.as_str()).custom_headers(headers);
    // A server elsewhere has no use for a path of this machine.
    let client = Client { root: None };
    let login = if has_own_login { None } else { oauth::resume(&url, logins).await? };
    let served = match login {
        Some(login) => {
            let http = AuthClient::new(http, login);
            client.serve(StreamableHttpClientTransport::with_client(http, config)).await
        }
        None => client.serve(StreamableHttpClientTransport::with_client(http, config)).await,
    };
    served.map_err(|error: ClientInitializeError| {
        let origin = url.origin().ascii_serialization();
        let cause =
            headline(&http::root_cause(&error).replace(url.as_str(), &origin), CONNECT_ERROR_CHARS);
        if !error.is_authorization_required() {
            format!("can't connect to {origin} ({cause}); check its `url`")
        } else if has_own_login {
            format!("{origin} refused its `Authorization` header; check it")
        } else {
            needs_login(name)
        }
    })
}

/// A server's address, and a client that never carries its headers to another one.
pub(super) fn http_client(address: &str) -> Result<(Url, reqwest::Client), String> {
    let url = Url::parse(address)
        .map_err(|error| format!("its `url` isn't a valid address ({error})"))?;
    let client = http::client_for_one_server(&url).build();
    Ok((url, client.map_err(|error| http::root_cause(&error))?))
}

fn needs_login(name: &str) -> String {
    format!("it needs a login; run `harness-tui mcp login {name}`")
}

#[expect(
    deprecated,
    reason = "servers such as the one for files still learn their folder by roots"
)]
impl ClientHandler for Client {
    fn get_info(&self) -> ClientConfig {
        let mut capabilities = ClientCapabilities::default();
        capabilities.roots = self.root.as_ref().map(|_| Default::default());
        ClientConfig::new(capabilities, implementation())
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn list_roots(
        &self,
        _: RequestContext<RoleClient>,
    ) -> Result<rmcp::model::ListRootsResult, ErrorData> {
        let roots = self.root.iter().map(|root| rmcp::model::Root::new(root.as_str()));
        Ok(rmcp::model::ListRootsResult::new(roots.collect()))
    }
}
