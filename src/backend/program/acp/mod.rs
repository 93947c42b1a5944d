//! Any agent that speaks version 1 of the Agent Client Protocol.

pub(in crate::backend) mod descriptors;
mod meter;
mod plugins;
mod profile;
mod records;
mod session_setup;
mod tool_call;

use std::collections::HashMap;
use std::time::Duration;

use serde_json::{Value, json};

use self::descriptors::Profile;
use self::meter::Meter;
pub(super) use self::profile::OPENCODE_CONFIG;
use self::session_setup::check;
use self::tool_call::ToolCallState;
use super::AgentProgram;
use super::error::ProgramError;
use super::permission_broker::PermissionBroker;
use super::program_turn::ProgramTurn;
use super::relay::{Arrival, Relay};
use crate::backend::TurnContext;
use crate::backend::stdio::{Incoming, RpcPeer};
use crate::backend::value_ext::ValueExt as _;
use crate::turn::Content;

use crate::turn::{Failure, PermissionDecision, Reply};

const AUTH_REQUIRED: i64 = -32000;
/// How long a permission request waits for the update that says what its call does.
const CALL_DETAILS_TIMEOUT: Duration = Duration::from_secs(5);
/// Some agents end their turn when a call is denied. They are told to continue at most this many
/// times.
const MAX_CONTINUATIONS: usize = 5;
const REPLY_MIB: usize = 4;
const REVIEW_BY_INSTRUCTIONS: &str = "You have already replied, but nobody has seen that reply. \
    Change whatever in your work goes against these instructions, and give your whole reply again.";

async fn turn(
    program: &AgentProgram,
    profile: Option<Profile>,
    program_turn: &ProgramTurn,
    ctx: &TurnContext,
) -> Result<Reply, Failure> {
    let relay = Relay::open(program_turn, ctx)?;
    let command = profile::command(program, profile, program_turn, relay.as_ref(), ctx).await?;
    let mut session = Session {
        peer: RpcPeer::new(program.start(command, ctx)?),
        broker: PermissionBroker::new(program_turn, ctx),
        meter: Meter::new(program, profile, ctx),
        state: State::default(),
        relay,
        program,
        profile,
        program_turn,
        ctx,
    };
    let outcome = session.run_conversation().await;
    session.peer.child.close().await;
    // A turn that broke off is billed too.
    session.meter.on_result(&Value::Null).await?;
    if session.state.is_prompted {
        program_turn.keep_if_cancelled(&session.state.id, session.meter.session_usd, ctx);
    }
    if let Some(relay) = session.relay {
        relay.close().await;
    }
    session.broker.close().await;
    outcome
}

struct Session<'a> {
    program: &'a AgentProgram,
    profile: Option<Profile>,
    program_turn: &'a ProgramTurn,
    ctx: &'a TurnContext,
    peer: RpcPeer<'a>,
    broker: PermissionBroker<'a>,
    meter: Meter<'a>,
    relay: Option<Relay>,
    state: State,
}

#[derive(Default)]
struct State {
    id: String,
    /// Whether the session has been sent the prompt of this turn.
    is_prompted: bool,
    /// The agent's text since its last tool call.
    reply: String,
    calls: HashMap<String, ToolCallState>,
    /// Permission requests that wait for an answer: their ids and parameters.
    requests: Vec<(Value, Value)>,
    denial: Option<String>,
}

impl Session<'_> {
    async fn run_conversation(&mut self) -> Result<Reply, Failure> {
        let mut prompt = self.open_session().await?;
        self.peer.child.interrupt =
            Some(RpcPeer::notification("session/cancel", json!({"sessionId": self.state.id})));
        let mut continuations = 0;
        let stop = loop {
            let result = self.prompt(&prompt).await?;
            self.meter.on_result(&result).await?;
            if self.ctx.cancel().is_cancelled() {
                return Err(Failure::Cancelled);
            }
            match self.state.denial.take().filter(|_| self.state.reply.trim().is_empty()) {
                Some(reason) if continuations < MAX_CONTINUATIONS => {
                    continuations += 1;
                    prompt = format!("Your tool call was not run. {reason}").into();
                }
                // These agents can't be told anything while they work.
                _ if result["stopReason"] == "end_turn"
                    && let Some(instructions) = self.broker.new_instructions().await =>
                {
                    prompt = format!("{instructions}\n\n{REVIEW_BY_INSTRUCTIONS}").into();
                    self.state.reply.clear();
                }
                _ => break result["stopReason"].text().to_owned(),
            }
        };
        let State { reply, id, .. } = &self.state;
        match stop.as_str() {
            "refusal" | "cancelled" | "max_turn_requests" => Err(self
                .program
                .failure(ProgramError::new(None, &format!("it stopped early ({stop})")))),
            _ => {
                Ok(self.program_turn.reply(reply, stop == "max_tokens", id, self.meter.session_usd))
            }
        }
    }

    async fn prompt(&mut self, Content { text, images }: &Content) -> Result<Value, Failure> {
        let images = images.iter().map(
            |image| json!({"type": "image", "mimeType": image.media_type, "data": image.base64}),
        );
        let blocks: Value =
            [json!({"type": "text", "text": text})].into_iter().chain(images).collect();
        let params = json!({"sessionId": self.state.id, "prompt": blocks});
        self.state.is_prompted = true;
        self.meter.on_input(text.len());
        let sent = self.peer.send("session/prompt", params);
        loop {
            let incoming = if self.state.requests.is_empty() {
                Some(self.peer.next().await?)
            } else {
                tokio::time::timeout(CALL_DETAILS_TIMEOUT, self.peer.next())
                    .await
                    .ok()
                    .transpose()?
            };
            let waited = incoming.is_none();
            match incoming {
                Some(Incoming::Response { id, answer }) if id == sent => {
                    return answer.map_err(|error| failure(self.program, &error));
                }
                Some(Incoming::Request { id, method, params })
                    if method == "session/request_permission" =>
                {
                    self.state.requests.push((id, params));
                }
                Some(Incoming::Request { id, .. }) => self.peer.refuse(id),
                Some(Incoming::Notification { method, params }) if method == "session/update" => {
                    self.on_update(&params["update"]).await?;
                }
                Some(Incoming::Response { .. } | Incoming::Notification { .. }) | None => {}
            }
            for (id, params) in std::mem::take(&mut self.state.requests) {
                if waited || self.is_described(params["toolCall"]["toolCallId"].text()) {
                    let outcome = self.decide(&params).await;
                    self.peer.respond(id, json!({"outcome": outcome}));
                } else {
                    self.state.requests.push((id, params));
                }
            }
        }
    }

    /// Whether we know what the call `id` does. opencode may ask for permission before it has sent
    /// the arguments.
    fn is_described(&self, id: &str) -> bool {
        self.profile != Some(Profile::Opencode)
            || self.state.calls.get(id).is_some_and(ToolCallState::has_begun)
    }

    async fn decide(&mut self, request: &Value) -> Value {
        let id = request["toolCall"]["toolCallId"].text();
        self.meter.on_output(0);
        self.broker.unreported = self.meter.catch_up().await;
        let call = self.state.calls.entry(id.to_owned()).or_default();
        call.update(&request["toolCall"]);
        let actions = call.actions(&self.broker, self.profile);
        self.state.reply.clear();
        let is_command = call.is_command(self.profile);
        if let Some(relay) = self.relay.as_ref()
            && !is_command
        {
            relay.hold_commands(id).await;
        }
        // An "allow always" would be written into the program's own config, so we only ever answer
        // for one call.
        let kind = match self.broker.judge(id, actions).await {
            PermissionDecision::Allow => "allow_once",
            PermissionDecision::Deny { reason } => {
                self.state.denial = Some(reason);
                "reject_once"
            }
        };
        if let Some(relay) = &self.relay {
            if let Some(authorized) = self.broker.take_command(id) {
                relay.expect(id, authorized);
            } else if kind == "reject_once" {
                relay.finish(self.program, id, false);
            }
        }
        match request["options"].items().iter().find(|option| option["kind"] == kind) {
            Some(option) => json!({"outcome": "selected", "optionId": option["optionId"]}),
            None => json!({"outcome": "cancelled"}),
        }
    }

    async fn on_update(&mut self, update: &Value) -> Result<(), Failure> {
        let text = update["content"]["text"].text();
        if !text.is_empty() {
            self.meter.on_output(text.len());
        }
        match update["sessionUpdate"].text() {
            "agent_message_chunk" if self.state.reply.len() + text.len() > REPLY_MIB << 20 => {
                let words = format!("its reply is longer than {REPLY_MIB} MiB");
                return Err(self.program.failure(ProgramError::new(None, &words)));
            }
            "agent_message_chunk" => {
                self.state.reply += text;
                self.broker.show_text(text).await;
            }
            // Gemini CLI reports a retry only as a thought.
            "agent_thought_chunk" if text.starts_with("[Retry ") => {
                let retrying =
                    self.broker.retrying(ProgramError::new(None, &text.replace('\n', " "))).await;
                retrying.map_err(|program_error| self.program.failure(program_error))?;
            }
            "agent_thought_chunk" => self.broker.show_thought(text).await,
            "tool_call" | "tool_call_update" => self.on_call(update).await,
            "usage_update" => self.meter.on_usage_update(update).await?,
            "plan" => self.broker.show_todos(&update["entries"]).await,
            _ => {}
        }
        Ok(())
    }

    async fn on_call(&mut self, update: &Value) {
        let id = update["toolCallId"].text();
        if update["sessionUpdate"] == "tool_call" {
            self.state.reply.clear();
            self.meter.on_output(update["rawInput"].to_string().len());
            self.broker.unreported = self.meter.catch_up().await;
        }
        let call = self.state.calls.entry(id.to_owned()).or_default();
        call.update(update);
        let status = update["status"].text();
        let has_ended = matches!(status, "completed" | "failed");
        let is_command = call.is_command(self.profile);
        if let Some(relay) = self.relay.as_ref()
            && has_ended
        {
            let arrival = relay.finish(self.program, id, is_command && call.has_run());
            if arrival == Some(Arrival::Unexpected) && !self.broker.is_open(id) {
                self.state.calls.remove(id);
                return;
            }
        }
        // opencode begins before it asks, and only its request names a patch's files.
        if has_ended || (call.has_begun() && self.profile != Some(Profile::Opencode)) {
            let actions = call.actions(&self.broker, self.profile);
            self.broker.begin(id, actions).await;
        }
        if has_ended {
            let output = call.output();
            self.meter.on_input(output.len());
            self.broker.end(id, &output, status == "failed").await;
            self.state.calls.remove(id);
        }
    }
}

fn failure(program: &AgentProgram, error: &Value) -> Failure {
    let status = if error["code"] == AUTH_REQUIRED { Some(401) } else { error["code"].as_u64() };
    let words = [
        &error["message"],
        &error["data"]["details"],
        &error["data"]["message"],
        &error["data"]["errorName"],
    ]
    .map(Value::text);
    program.failure(ProgramError::new(status, &words.join(" ").replace('\n', " ")))
}
