//! Starts an MCP server again if it crashes during a turn.

use super::{Connection, Servers};
use crate::backend::TurnContext;
use crate::tools::ToolContext;

/// A connection to an MCP server, with what is needed to start that server again once.
pub struct SupervisedServer<'a> {
    pub connection: Connection,
    servers: &'a Servers,
    tool_context: ToolContext,
    restart: Restart,
}

enum Restart {
    Available,
    Used,
    /// The server has stopped for good, and the operator has been told so.
    GivenUp,
}

impl<'a> SupervisedServer<'a> {
    pub(in crate::backend) fn new(
        connection: Connection,
        servers: &'a Servers,
        tool_context: ToolContext,
    ) -> Self {
        Self { connection, servers, tool_context, restart: Restart::Available }
    }

    /// Starts the server again the first time that it is found stopped, and tells the operator.
    pub async fn restart_if_stopped(&mut self, ctx: &TurnContext) {
        if !self.connection.has_stopped() {
            return;
        }
        let name = self.connection.name().to_owned();
        match std::mem::replace(&mut self.restart, Restart::GivenUp) {
            Restart::Available => {
                ctx.notice(format!("the MCP server `{name}` has stopped; starting it again")).await;
                let connecting = self.servers.connect(&name, &self.tool_context);
                match ctx.cancel().run_until_cancelled(connecting).await {
                    Some(Ok(connection)) => {
                        self.connection.replace_with(connection).await;
                        self.restart = Restart::Used;
                    }
                    Some(Err(cause)) => ctx.notice(format!("going on without {cause}")).await,
                    None => {}
                }
            }
            Restart::Used => {
                let notice =
                    format!("the MCP server `{name}` has stopped again; going on without it");
                ctx.notice(notice).await;
            }
            Restart::GivenUp => {}
        }
    }
}
