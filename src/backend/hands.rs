//! Carries out an agent's tool calls in view of the operator.

use std::collections::BTreeMap;

use futures::future::join_all;
use serde_json::Value;

use super::Link;
use super::mcp::Server;
use crate::catalog::McpServer;
use crate::tools::{Clearance, Output, Ruling, Scope, Spec, Toolbox};
use crate::turn::{Activity, Failure, Permission, Verdict};

pub struct Hands<'a> {
    toolbox: Toolbox,
    servers: Vec<Server<'a>>,
    link: &'a Link,
    ordinal: usize,
    calls: usize,
}

impl<'a> Hands<'a> {
    /// `ordinal` keeps the calls of one step's attempts apart.
    pub fn new(scope: Scope, ordinal: usize, link: &'a Link) -> Self {
        Self { toolbox: Toolbox::new(scope), servers: Vec::new(), link, ordinal, calls: 0 }
    }

    /// Starts the MCP servers that the agent may use. It does without one that fails.
    pub async fn connect(&mut self, servers: &BTreeMap<String, McpServer>, scope: &Scope) {
        let wanted = servers.iter().filter(|(name, _)| self.toolbox.may_use_server(name));
        for started in
            join_all(wanted.map(|(name, config)| Server::start(name, config, scope, self.link)))
                .await
        {
            match started {
                Ok(server) => self.servers.push(server),
                Err(Failure::Cancelled) => {}
                Err(cause) => {
                    self.link.notice(format!("going on without an MCP server: {cause}")).await
                }
            }
        }
    }

    pub async fn disconnect(self) {
        join_all(self.servers.into_iter().map(Server::close)).await;
    }

    pub fn specs(&self) -> Vec<Spec> {
        let served = self.servers.iter().flat_map(Server::tools);
        let served = served.filter(|tool| self.toolbox.has(&tool.full_name));
        self.toolbox.specs().into_iter().chain(served.map(|tool| tool.spec.clone())).collect()
    }

    /// Runs a tool if the rules or the operator allow it. Fails only when cancelled.
    pub async fn run(&mut self, tool: &str, input: &Value) -> Result<Output, Failure> {
        self.unless_cancelled()?;
        let mut servers = self.servers.iter().enumerate();
        let served =
            servers.find_map(|(at, server)| Some((at, server.find(tool)?.full_name.clone())));
        let (id, output) = match served {
            Some((server, full_name)) => {
                let subject = input.to_string();
                let ruling = self.toolbox.review(&full_name, &subject).await;
                let id = self.start(&full_name, subject).await;
                match clear(ruling, &id, &full_name, self.link).await {
                    Ok(()) => (
                        id,
                        self.servers[server]
                            .call(tool, input)
                            .await
                            .unwrap_or_else(Output::failure),
                    ),
                    Err(reason) => (id, Output::failure(reason)),
                }
            }
            None => {
                let call = self.toolbox.prepare(tool, input).await;
                let id = self.start(tool, call.subject().to_owned()).await;
                match clear(call.ruling(), &id, call.subject(), self.link).await {
                    Ok(()) => (id, call.run(self.link.cancel()).await),
                    Err(reason) => (id, Output::failure(reason)),
                }
            }
        };
        let output = self.toolbox.redact(output);
        self.end(id, &output).await;
        if let Some(hint) = output.hint() {
            self.link.notice(hint).await;
        }
        self.unless_cancelled().map(|()| output)
    }

    /// Shows a call that isn't fit to run.
    pub async fn decline(&mut self, tool: &str, reason: String) -> Output {
        let id = self.start(tool, String::new()).await;
        let output = Output::failure(reason);
        self.end(id, &output).await;
        output
    }

    async fn start(&mut self, tool: &str, subject: String) -> String {
        self.calls += 1;
        let id = format!("{}.{}", self.ordinal, self.calls);
        let tool = tool.to_owned();
        self.link.show(Activity::ToolStarted { call: id.clone(), tool, subject }).await;
        id
    }

    async fn end(&self, call: String, Output { text, failed, edit, .. }: &Output) {
        let (output, failed, edit) = (text.clone(), *failed, edit.clone());
        self.link.show(Activity::ToolEnded { call, output, failed, edit }).await;
    }

    fn unless_cancelled(&self) -> Result<(), Failure> {
        if self.link.cancel().is_cancelled() { Err(Failure::Cancelled) } else { Ok(()) }
    }
}

/// Carries out a ruling up to the moment when the call may run. The error is for the agent.
///
/// `deed` is what the journal notes of a call that reaches out.
pub async fn clear(ruling: Ruling, call: &str, deed: &str, link: &Link) -> Result<(), String> {
    match ruling.clearance {
        Clearance::Allowed => {}
        Clearance::Refused(reason) => return Err(reason),
        Clearance::Ask(permission) => {
            let permission = Permission { call: call.to_owned(), ..permission };
            if let Verdict::Deny { reason } = link.ask(permission).await {
                return Err(format!("Permission denied: {reason}"));
            }
        }
    }
    if link.cancel().is_cancelled() {
        return Err("[cancelled]".to_owned());
    }
    if ruling.reaches_out {
        link.announce(deed).await;
    }
    Ok(())
}
