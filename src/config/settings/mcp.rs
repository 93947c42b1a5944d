//! MCP servers: those under `[mcp]`, and those that were set up for Claude Code.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::declaration::{Declaration, apply_in_table};
use super::layers::Setting;
use super::merge::Table;
use super::{Config, Layer, Origin, values};
use crate::config::claude::files::{ClaudeFiles, read_json};
use crate::config::{Locations, Omission, Problem};
use crate::environment::{self, Lookup, Unset};
use crate::permissions::api_safe_name;
use crate::schema::Schema::{self, List, Port, Text};
use crate::schema::{self, ANY_TEXT, Node, TEXT};

/// An MCP server that agents may use.
#[derive(Clone, Debug, PartialEq)]
pub struct McpServer {
    pub transport: McpTransport,
    pub source: McpSource,
}

/// How a server is reached. Any of its texts may hold `${VARIABLE}`.
#[derive(Clone, Debug, PartialEq)]
pub enum McpTransport {
    Stdio { command: Vec<String>, env: BTreeMap<String, String> },
    Http { url: String, headers: BTreeMap<String, String>, oauth: OAuthClient },
}

/// The OAuth client to log in with, for a server that doesn't let clients register themselves.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OAuthClient {
    pub client_id: Option<String>,
    pub callback_port: Option<u16>,
}

/// Where a server is defined. Of two with one name, the earlier source wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum McpSource {
    Config,
    /// Claude Code's state file, for this project or for all.
    Claude,
    /// The project's `.mcp.json`.
    Project,
    Plugin,
}

/// A server as Claude Code's files describe it.
#[derive(Deserialize)]
struct ClaudeServer {
    #[serde(rename = "type")]
    kind: Option<String>,
    command: Option<String>,
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    url: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    #[serde(default)]
    oauth: OAuthClient,
    #[serde(rename = "headersHelper")]
    headers_helper: Option<Value>,
}

/// The servers of the project's `.mcp.json` files that the user hasn't turned off.
#[derive(Default)]
pub(in crate::config) struct ProjectServers {
    /// Each server by its name, and whether the user has approved it in Claude Code.
    servers: BTreeMap<String, (McpTransport, bool)>,
    /// The servers that aren't approved in Claude Code, as settings that need trust.
    pub needing_trust: Vec<Setting>,
}

impl McpTransport {
    /// The same transport, with the variables in its texts filled in.
    pub fn expanded(&self, env: Lookup<'_>) -> Result<Self, Unset> {
        let mut expanded = self.clone();
        let texts: Vec<&mut String> = match &mut expanded {
            Self::Stdio { command, env } => command.iter_mut().chain(env.values_mut()).collect(),
            Self::Http { url, headers, .. } => headers.values_mut().chain([url]).collect(),
        };
        for text in texts {
            *text = environment::expand(text, env)?;
        }
        Ok(expanded)
    }

    /// The server's environment variables or HTTP headers, which may hold secrets.
    pub fn variables_or_headers(&self) -> &BTreeMap<String, String> {
        let (Self::Stdio { env: values, .. } | Self::Http { headers: values, .. }) = self;
        values
    }

    /// Parses a server in Claude Code's format. The error says why the server is left out.
    fn from_claude(server: &Value) -> Result<Self, String> {
        let server = ClaudeServer::deserialize(server)
            .map_err(|error| format!("it can't be read: {error}"))?;
        if server.headers_helper.is_some() {
            return Err(
                "`headersHelper` isn't supported; use `headers` with `${VARIABLE}`".to_owned()
            );
        }
        match (server.kind.as_deref(), server.command, server.url) {
            (None | Some("stdio"), Some(program), _) => {
                Ok(Self::Stdio { command: [vec![program], server.args].concat(), env: server.env })
            }
            (None | Some("http" | "streamable-http"), _, Some(url)) => {
                Ok(Self::Http { url, headers: server.headers, oauth: server.oauth })
            }
            (Some(kind @ ("sse" | "ws")), ..) => Err(format!(
                "the `{kind}` transport isn't supported; use its Streamable HTTP address"
            )),
            _ => Err("it needs a `command` or a `url`".to_owned()),
        }
    }
}

/// What one `[mcp.NAME]` sets.
#[derive(Default)]
pub(super) struct ServerTable {
    /// Whichever of `command` and `url` was set last, so that a later config layer can replace one
    /// with the other.
    command_or_url: Option<Node>,
    env: BTreeMap<String, String>,
    headers: BTreeMap<String, String>,
    oauth: OAuthClient,
}

/// A web address, which can't be checked until its variables are filled in.
const URL: Schema = Text(|url| if url.contains("${") { Ok(()) } else { values::address(url) });

pub(super) const KEYS: &[Declaration<ServerTable>] = &[
    Declaration::new("command", List(&ANY_TEXT), |server, setting| {
        server.command_or_url = Some(setting.node.clone());
    }),
    Declaration::new("env.*", ANY_TEXT, |server, setting| server.env.extend(setting.entry())),
    Declaration::new("url", URL, |server, setting| {
        server.command_or_url = Some(setting.node.clone());
    }),
    Declaration::new("headers.*", ANY_TEXT, |server, setting| {
        server.headers.extend(setting.entry())
    }),
    Declaration::new("client_id", TEXT, |server, setting| {
        server.oauth.client_id = setting.string()
    }),
    Declaration::new("callback_port", Port, |server, setting| {
        server.oauth.callback_port = setting.count().and_then(|port| port.try_into().ok());
    }),
];

/// Reads one `[mcp.NAME]`.
pub(super) fn from_table(
    name: &str,
    table: &Table,
    problems: &mut Vec<Problem>,
) -> Option<McpServer> {
    let mut server = ServerTable::default();
    for setting in table {
        apply_in_table(KEYS, &mut server, setting);
    }
    let ServerTable { command_or_url, env, headers, oauth } = server;
    let transport = match command_or_url.as_ref().and_then(Node::string) {
        Some(url) => McpTransport::Http { url, headers, oauth },
        None => {
            let command = command_or_url.as_ref().map(Node::strings).unwrap_or_default();
            McpTransport::Stdio { command, env }
        }
    };
    // The name becomes part of its tools' names, as in `mcp__docs__search`.
    let is_plain = name.split('_').all(|part| {
        !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    });
    let is_empty = matches!(&transport, McpTransport::Stdio { command, .. } if command.is_empty());
    let first = table.first()?;
    if !is_plain {
        let hint = "use letters, digits and `-`, with single `_` between them";
        problems.push(first.problem(format!("an MCP server can't be called `{name}`"), hint));
    } else if is_empty && !command_or_url.is_some_and(|node| node.is_bad()) {
        let hint =
            r#"add its address as `url`, or the program: command = ["my-server", "--stdio"]"#;
        problems.push(first.problem(format!("the MCP server `{name}` has no `command`"), hint));
    }
    Some(McpServer { transport, source: McpSource::Config })
}

impl ProjectServers {
    pub fn find(
        locations: &Locations,
        claude: &ClaudeFiles,
        omissions: &mut Vec<Omission>,
    ) -> Self {
        let mut found = Self::default();
        for file in locations.roots().into_iter().map(|root| root.join(".mcp.json")) {
            let listed = read_json(&file, omissions);
            for (name, server) in listed["mcpServers"].as_object().into_iter().flatten() {
                let key = safe_name(name);
                if claude.is_server_disabled(name) || found.servers.contains_key(&key) {
                    continue;
                }
                let Some(transport) = read_server(name, server, &file, omissions) else { continue };
                let is_approved = claude.is_project_server_approved(name);
                if !is_approved {
                    let origin = Origin { layer: Layer::Project, file: file.clone(), line: 1 };
                    let path = vec!["mcpServers".to_owned(), name.clone()];
                    found.needing_trust.extend(as_settings(path, server, &origin));
                }
                found.servers.insert(key, (transport, is_approved));
            }
        }
        found
    }
}

/// Flattens JSON into one setting for each value, so that `trust` shows it as it shows a config file.
fn as_settings(key: Vec<String>, json: &Value, origin: &Origin) -> Vec<Setting> {
    let Value::Object(fields) = json else {
        return vec![Setting { key, node: as_node(json), origin: origin.clone() }];
    };
    let of_field = |(name, value): (&String, &Value)| {
        as_settings([key.as_slice(), std::slice::from_ref(name)].concat(), value, origin)
    };
    fields.iter().filter(|(_, value)| !value.is_null()).flat_map(of_field).collect()
}

fn as_node(json: &Value) -> Node {
    let value = match json {
        Value::String(text) => schema::Value::Text(text.clone()),
        Value::Bool(flag) => schema::Value::Flag(*flag),
        Value::Number(number) => schema::Value::Number(number.as_f64().unwrap_or_default()),
        Value::Array(items) => schema::Value::List(items.iter().map(as_node).collect()),
        Value::Null | Value::Object(_) => schema::Value::Text(json.to_string()),
    };
    Node { line: 1, value }
}

/// Adds the servers that were set up for Claude Code, in its order of precedence.
pub(in crate::config) fn adopt_servers(
    config: &mut Config,
    claude: &ClaudeFiles,
    project: ProjectServers,
    is_project_trusted: bool,
    omissions: &mut Vec<Omission>,
) {
    let mut listed = |servers: &Map<String, Value>, prefix: &str, file: &Path, source| {
        let enabled = servers.iter().map(|(name, server)| (format!("{prefix}{name}"), server));
        let enabled = enabled.filter(|(name, _)| !claude.is_server_disabled(name));
        let read = enabled.filter_map(|(name, server)| {
            Some((safe_name(&name), read_server(&name, server, file, omissions)?, source))
        });
        read.collect::<Vec<_>>()
    };
    let mut all = listed(&claude.project.mcp_servers, "", &claude.state_file, McpSource::Claude);
    let allowed =
        project.servers.into_iter().filter(|(_, (_, approved))| *approved || is_project_trusted);
    all.extend(allowed.map(|(name, (transport, _))| (name, transport, McpSource::Project)));
    all.extend(listed(&claude.user_servers, "", &claude.state_file, McpSource::Claude));
    for plugin in &claude.plugins {
        let prefix = format!("plugin:{}:", plugin.name);
        all.extend(listed(&plugin.servers, &prefix, &plugin.root, McpSource::Plugin));
    }
    for (name, transport, source) in all {
        config.mcp.entry(name).or_insert(McpServer { transport, source });
    }
}

fn read_server(
    name: &str,
    server: &Value,
    file: &Path,
    omissions: &mut Vec<Omission>,
) -> Option<McpTransport> {
    let leave_out =
        |why| omissions.push(Omission::new(format!("The MCP server `{name}`"), file, why));
    McpTransport::from_claude(server).map_err(leave_out).ok()
}

/// A server's name as Claude Code spells it in its tools' names. `__` would end the name there.
fn safe_name(name: &str) -> String {
    let name = api_safe_name(name);
    name.split('_').filter(|part| !part.is_empty()).collect::<Vec<_>>().join("_")
}
