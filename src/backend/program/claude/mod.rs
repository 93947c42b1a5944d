//! Claude Code, over stream-json.

mod calls;
mod descriptor;
mod interactive;
mod launch;
mod message;
mod meter;

use std::collections::HashSet;
use std::time::Duration;

use serde_json::{Value, json};

pub(in crate::backend) use self::descriptor::DESCRIPTOR;
use self::message::{Account, Initialized, RateLimitEvent, SessionUsage, Settings, TurnResult};
use self::meter::Meter;
use super::AgentProgram;
use super::error::ProgramError;
use super::permission_broker::PermissionBroker;
use super::program_turn::ProgramTurn;
use super::relay::Relay;
use crate::backend::api;
use crate::backend::stdio::Child;
use crate::backend::value_ext::ValueExt as _;
use crate::backend::{TurnContext, call_limit_failure};
use crate::turn::Content;
use crate::turn::{Failure, Pricing, Reply};

async fn turn(
    program: &AgentProgram,
    program_turn: &ProgramTurn,
    ctx: &TurnContext,
) -> Result<Reply, Failure> {
    program.check_version(launch::version(program, &program_turn.environment()), ctx).await?;
    let mut fork = program_turn.earlier.as_ref().map(|earlier| earlier.session.as_str());
    loop {
        let mut session = Session {
            relay: Relay::open(program_turn, ctx)?,
            relayed_calls: HashSet::new(),
            child: program.start(launch::command(program, program_turn, fork)?, ctx)?,
            broker: PermissionBroker::new(program_turn, ctx),
            meter: Meter::new(program, ctx),
            id: None,
            never_started: false,
            resets: None,
            program,
            program_turn,
            ctx,
        };
        let outcome = session.run_conversation(fork.is_some()).await;
        session.meter.bill_cut_call().await;
        if let Some(id) = &session.id {
            program_turn.keep_if_cancelled(id, session.meter.session_usd(), ctx);
        }
        session.child.close().await;
        if let Some(relay) = session.relay {
            relay.close().await;
        }
        session.broker.close().await;
        if !session.never_started || ctx.cancel().is_cancelled() || fork.take().is_none() {
            return outcome;
        }
        ctx.notice("Claude Code no longer has this conversation, so it is sent the earlier prompts and replies")
            .await;
    }
}

async fn check(program: &AgentProgram, ctx: &TurnContext) -> Result<String, Failure> {
    program.check_version(launch::version(program, &[]), ctx).await?;
    let mut child = program.start(launch::for_check(program)?, ctx)?;
    let account = handshake(program, &mut child).await;
    child.close().await;
    match account?.and_then(|account| account.describe()) {
        Some(payer) => {
            Ok(format!("{} starts. It uses {payer}", program.with_version("Claude Code")))
        }
        None => Err(program.failure(ProgramError::new(Some(401), "it has no login and no key"))),
    }
}

/// Finds out which account pays, and checks that our rules will be asked about every call. Returns
/// `None` if Claude Code sent a result instead of an answer, as it does for a session that it can't
/// resume.
async fn handshake(
    program: &AgentProgram,
    child: &mut Child<'_>,
) -> Result<Option<Account>, Failure> {
    for subtype in ["initialize", "get_settings"] {
        child.send(&control(subtype, json!({"subtype": subtype})));
    }
    let mut account = None;
    let mut settings = None;
    while account.is_none() || settings.is_none() {
        let message = child.next().await?;
        let answer = &message["response"]["response"];
        match message["response"]["request_id"].text() {
            "initialize" => {
                account = Some(program.parse::<Initialized>("an account", answer)?.account)
            }
            "get_settings" => {
                settings = Some(program.parse::<Settings>("settings", answer)?.effective)
            }
            _ if message["type"] == "result" => return Ok(None),
            _ => {}
        }
    }
    let settings = settings.unwrap_or_default();
    let obstacle = if settings.permissions.deny_instead_of_prompting {
        "`permissions.denyInsteadOfPrompting`, with which it would deny every tool call; remove that"
    } else if settings.allow_managed_permission_rules_only {
        "`allowManagedPermissionRulesOnly`, with which it would run tools without asking your rules \
         or using the sandbox; ask your administrator"
    } else {
        return Ok(account);
    };
    Err(Failure::Setup(format!("Claude Code's settings have {obstacle}, or use another backend")))
}

struct Session<'a> {
    program: &'a AgentProgram,
    program_turn: &'a ProgramTurn,
    ctx: &'a TurnContext,
    child: Child<'a>,
    broker: PermissionBroker<'a>,
    relay: Option<Relay>,
    /// The ids of the open Bash calls that must come through the relay.
    relayed_calls: HashSet<String>,
    meter: Meter<'a>,
    /// The session's id, once Claude Code has started the session.
    id: Option<String>,
    /// Whether Claude Code sent a result without starting, as it does for a session that it can't
    /// resume.
    never_started: bool,
    resets: Option<i64>,
}

impl Session<'_> {
    async fn run_conversation(&mut self, forked: bool) -> Result<Reply, Failure> {
        let Some(account) = handshake(self.program, &mut self.child).await? else {
            self.never_started = true;
            return Err(self
                .program
                .failure(ProgramError::new(None, "it couldn't open its session")));
        };
        if account.is_subscription() {
            self.meter.pricing = Pricing::Covered;
        }
        self.ask_for_cost();
        self.send_user_message(&self.program_turn.prompt(forked));
        self.child.interrupt = Some(control("interrupt", json!({"subtype": "interrupt"})));
        loop {
            let message = self.child.next().await?;
            let blocks = message["message"]["content"].items();
            match message["type"].text() {
                "system" => self.on_system(&message).await?,
                "stream_event" => self.on_stream(&message["event"]).await,
                "assistant" => {
                    for block in blocks.iter().filter(|block| block["type"] == "tool_use") {
                        self.on_tool_use(block).await;
                    }
                }
                "user" => {
                    for block in blocks.iter().filter(|block| block["type"] == "tool_result") {
                        self.on_tool_result(block).await;
                    }
                }
                "control_request" => self.on_request(&message).await,
                "control_response" if message["response"]["request_id"] == "cost" => {
                    if let Some(answer) = message["response"].get("response") {
                        let usage: SessionUsage = self.program.parse("a cost", answer)?;
                        self.meter.on_running_total(usage.session.total_cost_usd).await;
                    }
                }
                "rate_limit_event" => {
                    let event: RateLimitEvent = self.program.parse("a rate limit", &message)?;
                    let limit = event.rate_limit_info;
                    self.resets = limit.resets_at.filter(|_| limit.status == "rejected");
                    if limit.is_using_overage {
                        self.meter.pricing = Pricing::Known;
                    }
                }
                "result" => {
                    self.never_started = self.id.is_none();
                    let result: TurnResult = self.program.parse("a result", &message)?;
                    let outcome = self.on_result(&result).await;
                    if outcome.is_err() || result.queued_turn_count == 0 {
                        return outcome;
                    }
                }
                _ => {}
            }
        }
    }

    /// Sends a user message. It is marked as composed, because otherwise an `@path` in it would
    /// attach that file without asking.
    fn send_user_message(&self, Content { text, images }: &Content) {
        let message = json!({"role": "user", "content": api::content_blocks(text, images)});
        self.child.send(&json!({"type": "user", "message": message, "client_composed": true}));
    }

    async fn on_system(&mut self, message: &Value) -> Result<(), Failure> {
        match message["subtype"].text() {
            "init" => self.id = Some(message["session_id"].text().to_owned()),
            "api_retry" => {
                let retry_after = message["retry_delay_ms"]
                    .as_f64()
                    .and_then(|ms| Duration::try_from_secs_f64(ms / 1e3).ok());
                let program_error =
                    ProgramError::new(message["error_status"].as_u64(), message["error"].text());
                // Its own first delays are shorter than the hub's, so only the server's are passed on.
                let program_error = ProgramError {
                    retry_after: retry_after.filter(|wait| wait.as_secs() >= 1),
                    ..program_error
                };
                let retrying =
                    self.broker.retrying(program_error.with_reset_time(self.resets)).await;
                retrying.map_err(|program_error| self.program.failure(program_error))?;
            }
            "model_fallback" => self.ctx.notice("Claude Code fell back to another model").await,
            "compact_boundary" => self.ctx.notice("Claude Code compacted the conversation").await,
            _ => {}
        }
        Ok(())
    }

    async fn on_stream(&mut self, event: &Value) {
        match (event["type"].text(), event["delta"]["type"].text()) {
            (_, "text_delta") => self.broker.show_text(event["delta"]["text"].text()).await,
            (_, "thinking_delta") => {
                self.broker.show_thought(event["delta"]["thinking"].text()).await
            }
            (kind, _) => {
                self.meter.on_stream_event(event).await;
                if kind == "message_stop" && self.meter.needs_reported_cost() {
                    self.ask_for_cost();
                }
            }
        }
    }

    async fn on_result(&mut self, result: &TurnResult) -> Result<Reply, Failure> {
        let forked_at = self.program_turn.earlier.as_ref().map(|earlier| earlier.usd);
        self.meter.on_result(result.usage.into(), result.total_cost_usd, forked_at).await;
        if result.subtype == "error_max_turns" {
            return Err(call_limit_failure(self.program_turn.turn.call_limit));
        }
        if result.is_error {
            let mut reasons =
                result.result.iter().chain(&result.errors).chain(&result.terminal_reason);
            let words = reasons.next().map_or("it gave no reason", String::as_str);
            let program_error = ProgramError::new(result.api_error_status, words);
            return Err(self.program.failure(program_error.with_reset_time(self.resets)));
        }
        let text = result.result.as_deref().unwrap_or_default();
        let cut_short = result.stop_reason.as_deref() == Some("max_tokens");
        Ok(self.program_turn.reply(text, cut_short, &result.session_id, result.total_cost_usd))
    }

    fn ask_for_cost(&self) {
        self.child.send(&control("cost", json!({"subtype": "get_usage", "skip_behaviors": true})));
    }
}

fn control(id: &str, request: Value) -> Value {
    json!({"type": "control_request", "request_id": id, "request": request})
}
