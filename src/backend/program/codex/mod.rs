//! Codex, through `codex app-server`.

mod approval;
mod descriptor;
mod interactive;
mod message;
mod shell;
mod thread;

use std::collections::HashMap;
use std::path::PathBuf;

use serde_json::{Value, json};

pub(in crate::backend) use self::descriptor::DESCRIPTOR;
use self::message::{EndedTurn, Login, TokenUsageUpdated, TurnCompleted};
use self::shell::PendingPatch;
use super::AgentProgram;
use super::error::ProgramError;
use super::permission_broker::PermissionBroker;
use super::program_turn::ProgramTurn;
use crate::backend::error_class::ErrorClass;
use crate::backend::price_source::PriceSource;
use crate::backend::stdio::{Incoming, RpcPeer};
use crate::backend::temp_files::temp_file_failure;
use crate::backend::value_ext::ValueExt as _;
use crate::backend::{TurnContext, call_limit_failure};
use crate::environment::Lookup;
use crate::turn::Content;
use crate::turn::{Failure, OutageKind, Pricing, Reply, Usage};

async fn turn(
    program: &AgentProgram,
    program_turn: &ProgramTurn,
    ctx: &TurnContext,
) -> Result<Reply, Failure> {
    let mut command =
        program.command("app-server", program_turn.cwd(), &program_turn.environment());
    // If Codex is killed, its sandbox leaves an empty `.git` in each writable folder. A temporary
    // folder of its own keeps that out of /tmp.
    let temp = tempfile::tempdir().map_err(temp_file_failure)?;
    command.env("TMPDIR", temp.path());
    let mut session = Session {
        peer: RpcPeer::new(program.start(command, ctx)?),
        broker: PermissionBroker::new(program_turn, ctx).allow_reading_by_command(),
        state: State::default(),
        program,
        program_turn,
        ctx,
    };
    let outcome = session.run_conversation().await;
    if !session.state.turn.is_empty() {
        program_turn.keep_if_cancelled(&session.state.thread, 0.0, ctx);
    }
    session.peer.child.close().await;
    session.broker.close().await;
    outcome
}

async fn check(program: &AgentProgram, ctx: &TurnContext) -> Result<String, Failure> {
    let mut peer = RpcPeer::new(
        program.start(program.command("app-server", program.folder.path(), &[]), ctx)?,
    );
    let login = handshake(program, &mut peer, ctx).await;
    peer.child.close().await;
    let payer = match login? {
        login if login.is_subscription() => "a ChatGPT subscription",
        Login { requires_openai_auth: true, .. } => "a key, which counts against the budget",
        _ => "a provider of your own, which counts against the budget",
    };
    Ok(format!("{} starts. It uses {payer}", program.with_version("Codex")))
}

/// The variables from which the providers in the user's config for Codex take their keys. Codex
/// needs them even if they are another backend's keys too.
fn provider_keys(env: Lookup<'_>) -> Vec<String> {
    let usual = || Some(PathBuf::from(env("HOME")?).join(".codex"));
    let file = env("CODEX_HOME")
        .map(PathBuf::from)
        .or_else(usual)
        .map(|folder| folder.join("config.toml"));
    let text = file.and_then(|file| std::fs::read_to_string(file).ok()).unwrap_or_default();
    // Codex itself reports a file that can't be read.
    let config: Value = toml::from_str(&text).unwrap_or_default();
    let providers =
        config["model_providers"].as_object().into_iter().flat_map(|table| table.values());
    let names = providers.flat_map(|provider| {
        let in_headers =
            provider["env_http_headers"].as_object().into_iter().flat_map(|table| table.values());
        in_headers.chain([&provider["env_key"]])
    });
    names.filter_map(Value::as_str).map(str::to_owned).collect()
}

async fn handshake(
    program: &AgentProgram,
    peer: &mut RpcPeer<'_>,
    ctx: &TurnContext,
) -> Result<Login, Failure> {
    // Dynamic tools are part of the experimental API.
    let client =
        json!({"clientInfo": RpcPeer::client(), "capabilities": {"experimentalApi": true}});
    let failed = |error| program.failure(program_error(&error));
    let initialized = peer.call("initialize", client).await?.map_err(failed)?;
    program.check_version(async { initialized["userAgent"].text().to_owned() }, ctx).await?;
    peer.child.send(&RpcPeer::notification("initialized", json!({})));
    let login = peer.call("account/read", json!({})).await?.map_err(failed)?;
    match program.parse("an account", &login)? {
        Login { requires_openai_auth: true, account: None } => {
            Err(program.failure(ProgramError::new(Some(401), "it has no account")))
        }
        login => Ok(login),
    }
}

struct Session<'a> {
    program: &'a AgentProgram,
    program_turn: &'a ProgramTurn,
    ctx: &'a TurnContext,
    peer: RpcPeer<'a>,
    broker: PermissionBroker<'a>,
    state: State,
}

#[derive(Default)]
struct State {
    thread: String,
    turn: String,
    price_source: PriceSource,
    is_subscription: bool,
    /// The last message since a tool call.
    reply: String,
    /// A question that Codex asked the user during the turn.
    question: Option<Value>,
    /// The running items, since a request names one without saying what it does.
    items: HashMap<String, Value>,
    /// The patches that Codex is applying for us, by the ids of our requests.
    patches: HashMap<u64, PendingPatch>,
    /// The table `sandbox_workspace_write` of the user's config for Codex.
    users_sandbox: Value,
    tokens: u64,
    calls: usize,
    resets: Option<i64>,
}

impl Session<'_> {
    async fn run_conversation(&mut self) -> Result<Reply, Failure> {
        let login = handshake(self.program, &mut self.peer, self.ctx).await?;
        self.state.is_subscription = login.is_subscription();
        self.read_users_sandbox().await?;
        let prompt = self.open_thread().await?;
        let params = json!({
            "threadId": self.state.thread,
            "input": input(&prompt),
            "sandboxPolicy": self.sandbox_policy(),
            "effort": self.program_turn.effort,
        });
        let started = self.peer.send("turn/start", params);
        loop {
            match self.peer.next().await? {
                Incoming::Response { id, answer } if id == started => {
                    let answer =
                        answer.map_err(|error| self.program.failure(program_error(&error)))?;
                    self.on_turn(answer["turn"]["id"].text());
                }
                Incoming::Response { id, answer } => self.on_patch_applied(id, answer).await,
                Incoming::Request { id, method, params } if method == "item/tool/call" => {
                    self.on_tool_call(id, &params).await;
                }
                Incoming::Request { id, method, params } => {
                    match self.answer(&method, &params).await {
                        Some(result) => self.peer.respond(id, result),
                        None => self.peer.refuse(id),
                    }
                }
                Incoming::Notification { method, params } if method == "turn/completed" => {
                    let TurnCompleted { turn } = self.program.parse("a result", &params)?;
                    return self.finish_turn(&turn);
                }
                Incoming::Notification { method, params } => {
                    self.on_notification(&method, &params).await?
                }
            }
        }
    }

    fn on_turn(&mut self, id: &str) {
        self.state.turn = id.to_owned();
        let params = json!({"threadId": self.state.thread, "turnId": id});
        self.peer.child.interrupt = Some(self.peer.request("turn/interrupt", params));
    }

    async fn on_notification(&mut self, method: &str, params: &Value) -> Result<(), Failure> {
        let item = &params["item"];
        match method {
            "turn/started" => self.on_turn(params["turn"]["id"].text()),
            "item/agentMessage/delta" => self.broker.show_text(params["delta"].text()).await,
            "item/reasoning/summaryTextDelta" | "item/reasoning/textDelta" => {
                self.broker.show_thought(params["delta"].text()).await;
            }
            "item/started"
                if item["type"] == "commandExecution" && self.program_turn.is_sandboxed() =>
            {
                self.ctx.halt(self.own_shell_failure());
            }
            "item/started" => {
                let actions = self.actions(item);
                if !actions.is_empty() {
                    self.state.reply.clear();
                    self.state.items.insert(item["id"].text().into(), item.clone());
                    self.broker.begin(item["id"].text(), actions).await;
                }
            }
            "item/completed" if item["type"] == "agentMessage" => {
                self.state.reply = item["text"].text().to_owned();
                if let Some(asked) = item["questions"].items().first() {
                    self.state.question =
                        Some(json!({"text": asked["title"], "options": asked["options"].items()}));
                }
            }
            "item/completed" => {
                let parts = item["result"]["content"].items().iter().map(|part| &part["text"]);
                let parts = parts.chain([&item["aggregatedOutput"], &item["error"]["message"]]);
                let output: String = parts.map(Value::text).collect();
                let failed = matches!(item["status"].text(), "failed" | "declined");
                self.state.items.remove(item["id"].text());
                self.broker.end(item["id"].text(), &output, failed).await;
            }
            "turn/plan/updated" => self.broker.show_todos(&params["plan"]).await,
            "thread/tokenUsage/updated" => {
                self.on_usage(self.program.parse("a token count", params)?).await?;
            }
            "account/rateLimits/updated" => {
                let windows = ["primary", "secondary"].map(|window| &params["rateLimits"][window]);
                let spent = windows
                    .into_iter()
                    .filter(|window| window["usedPercent"].as_f64() >= Some(100.0));
                self.state.resets = spent.filter_map(|window| window["resetsAt"].as_i64()).max();
            }
            "error" if params["willRetry"] == true => {
                let retrying = self
                    .broker
                    .retrying(program_error(&params["error"]).with_reset_time(self.state.resets))
                    .await;
                retrying.map_err(|program_error| self.program.failure(program_error))?;
            }
            _ => {}
        }
        Ok(())
    }

    async fn on_usage(&mut self, update: TokenUsageUpdated) -> Result<(), Failure> {
        let total = update.token_usage.total.total_tokens;
        let last = update.token_usage.last;
        if update.turn_id != self.state.turn
            || std::mem::replace(&mut self.state.tokens, total) == total
        {
            return Ok(());
        }
        // A call that succeeds although a usage limit is reached is paid for with credits.
        let is_covered = self.state.is_subscription && self.state.resets.is_none();
        let pricing = if is_covered { Pricing::Covered } else { Pricing::Known };
        self.ctx
            .report_usage(self.state.price_source.bill_call(Usage { pricing, ..last.into() }, None))
            .await;
        self.state.calls += 1;
        if self.state.calls > self.program_turn.turn.call_limit {
            Err(call_limit_failure(self.program_turn.turn.call_limit))
        } else {
            Ok(())
        }
    }

    fn finish_turn(&self, turn: &EndedTurn) -> Result<Reply, Failure> {
        let State { reply, question, thread, resets, .. } = &self.state;
        if turn.status != "completed" {
            return Err(self.program.failure(program_error(&turn.error).with_reset_time(*resets)));
        }
        let text = match question.as_ref().filter(|_| !reply.contains("```json")) {
            Some(question) => format!("{reply}\n\n```json\n{}\n```", json!({"question": question})),
            None => reply.clone(),
        };
        Ok(self.program_turn.reply(&text, false, thread, 0.0))
    }
}

fn input(Content { text, images }: &Content) -> Value {
    let images = images.iter().map(|image| json!({"type": "image", "url": image.data_url()}));
    [json!({"type": "text", "text": text})].into_iter().chain(images).collect()
}

fn program_error(error: &Value) -> ProgramError {
    let info = &error["codexErrorInfo"];
    let status = info.as_object().and_then(|info| info.values().next()?["httpStatusCode"].as_u64());
    let words =
        [&error["additionalDetails"], &error["message"]].into_iter().find_map(Value::as_str);
    let program_error = ProgramError::new(status, words.unwrap_or("the turn was interrupted"));
    let is_unexplained = program_error.class == ErrorClass::Rejected && status.is_none();
    let name =
        info.as_object().and_then(|info| info.keys().next()).map_or(info.text(), String::as_str);
    let class = match name {
        _ if program_error.class == ErrorClass::Outage(OutageKind::NoCredit) => program_error.class,
        "contextWindowExceeded" => ErrorClass::Overflow,
        "usageLimitExceeded" | "rateLimitExceeded" => ErrorClass::Outage(OutageKind::RateLimit),
        "serverOverloaded" => ErrorClass::Outage(OutageKind::Overload),
        "internalServerError" => ErrorClass::Outage(OutageKind::ServerError),
        "httpConnectionFailed"
        | "responseStreamConnectionFailed"
        | "responseStreamDisconnected"
            if is_unexplained =>
        {
            ErrorClass::Outage(OutageKind::ServerError)
        }
        "unauthorized" => ErrorClass::Key,
        "modelNotFound" => ErrorClass::NotFound,
        _ if name.ends_with("SpendLimitExceeded") => ErrorClass::Outage(OutageKind::NoCredit),
        _ if name.contains("Policy") => ErrorClass::Refusal,
        _ => program_error.class,
    };
    ProgramError { class, ..program_error }
}
