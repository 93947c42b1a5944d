//! Codex, through `codex app-server`.

mod approval;
mod shell;
mod thread;

use std::collections::HashMap;

use serde_json::{Value, json};

use self::shell::PendingPatch;
use super::Program;
use super::briefing::{Briefing, unwritable};
use super::trouble::Trouble;
use super::warden::Warden;
use crate::backend::api::Kind;
use crate::backend::loose::Loose as _;
use crate::backend::stdio::{Incoming, Peer};
use crate::backend::{Link, unfinished};
use crate::turn::{Failure, Pricing, Reply, Usage};

pub(super) async fn turn(
    program: &Program,
    briefing: &Briefing,
    link: &Link,
) -> Result<Reply, Failure> {
    let mut command = program.command("app-server", briefing.cwd(), &briefing.environment());
    // If it is killed, its sandbox leaves an empty `.git` in each writable folder: not in /tmp, then.
    let temp = tempfile::tempdir().map_err(unwritable)?;
    command.env("TMPDIR", temp.path());
    let mut session = Session {
        peer: Peer::new(program.start(command, link)?),
        warden: Warden::new(briefing, link).reading_by_command(),
        state: State::default(),
        program,
        briefing,
        link,
    };
    let outcome = session.converse().await;
    session.peer.child.close().await;
    session.warden.close().await;
    outcome
}

pub(super) async fn check(program: &Program, link: &Link) -> Result<String, Failure> {
    let mut peer =
        Peer::new(program.start(program.command("app-server", program.folder.path(), &[]), link)?);
    let account = greet(program, &mut peer).await;
    peer.child.close().await;
    Ok(match account?["type"].text() {
        "" => "Codex starts, and its provider needs no login".to_owned(),
        kind => format!("Codex starts, and is logged in ({kind})"),
    })
}

/// Gives the account that it is logged in with, if it needs one.
async fn greet(program: &Program, peer: &mut Peer<'_>) -> Result<Value, Failure> {
    // Dynamic tools are part of the experimental API.
    let client = json!({"clientInfo": Peer::client(), "capabilities": {"experimentalApi": true}});
    let greeted = peer.call("initialize", client).await?;
    greeted.map_err(|error| program.failure(trouble(&error)))?;
    peer.child.send(&Peer::notification("initialized", json!({})));
    let login = peer.call("account/read", json!({})).await?.unwrap_or_default();
    if login["requiresOpenaiAuth"] == true && login["account"].is_null() {
        return Err(program.failure(Trouble::new(Some(401), "it has no account")));
    }
    Ok(login["account"].clone())
}

struct Session<'a> {
    program: &'a Program,
    briefing: &'a Briefing,
    link: &'a Link,
    peer: Peer<'a>,
    warden: Warden<'a>,
    state: State,
}

#[derive(Default)]
struct State {
    thread: String,
    turn: String,
    model: String,
    pricing: Pricing,
    /// The last message since a tool call.
    reply: String,
    /// What it asked the user along the way.
    question: Option<Value>,
    /// The running items, since a request names one without saying what it does.
    items: HashMap<String, Value>,
    /// The patches that it is applying for us, by the ids of our requests.
    patches: HashMap<u64, PendingPatch>,
    /// The table `sandbox_workspace_write` of the user's config for Codex.
    users_sandbox: Value,
    tokens: u64,
    calls: usize,
    resets: Option<i64>,
}

impl Session<'_> {
    async fn converse(&mut self) -> Result<Reply, Failure> {
        if greet(self.program, &mut self.peer).await?["type"] == "chatgpt" {
            self.state.pricing = Pricing::Covered;
        }
        self.read_users_sandbox().await?;
        let prompt = self.open_thread().await?;
        let params = json!({
            "threadId": self.state.thread,
            "input": input(&prompt),
            "sandboxPolicy": self.sandbox_policy(),
        });
        let started = self.peer.send("turn/start", params);
        loop {
            match self.peer.next().await? {
                Incoming::Response { id, answer } if id == started => {
                    let answer = answer.map_err(|error| self.program.failure(trouble(&error)))?;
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
                    return self.conclude(&params["turn"]);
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
            "item/agentMessage/delta" => self.warden.say(params["delta"].text()).await,
            "item/reasoning/summaryTextDelta" | "item/reasoning/textDelta" => {
                self.warden.think(params["delta"].text()).await;
            }
            "item/started"
                if item["type"] == "commandExecution" && self.briefing.is_sandboxed() =>
            {
                self.link.halt(self.kept_its_shell());
            }
            "item/started" => {
                let acts = self.acts(item);
                if !acts.is_empty() {
                    self.state.reply.clear();
                    self.state.items.insert(item["id"].text().into(), item.clone());
                    self.warden.begin(item["id"].text(), acts).await;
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
                self.warden.end(item["id"].text(), &output, failed).await;
            }
            "thread/tokenUsage/updated" if params["turnId"] == self.state.turn => {
                self.on_usage(&params["tokenUsage"]).await?;
            }
            "account/rateLimits/updated" => {
                let windows = ["primary", "secondary"].map(|window| &params["rateLimits"][window]);
                let spent = windows
                    .into_iter()
                    .filter(|window| window["usedPercent"].as_f64() >= Some(100.0));
                self.state.resets = spent.filter_map(|window| window["resetsAt"].as_i64()).max();
            }
            "error" if params["willRetry"] == true => {
                let retrying =
                    self.warden.retrying(trouble(&params["error"]).until(self.state.resets)).await;
                retrying.map_err(|trouble| self.program.failure(trouble))?;
            }
            _ => {}
        }
        Ok(())
    }

    /// The total covers the threads that this was forked from; only `last` is this call's.
    async fn on_usage(&mut self, usage: &Value) -> Result<(), Failure> {
        let (total, last) = (usage["total"]["totalTokens"].count(), &usage["last"]);
        if std::mem::replace(&mut self.state.tokens, total) == total {
            return Ok(());
        }
        let (cache_read, cache_write) =
            (last["cachedInputTokens"].count(), last["cacheWriteInputTokens"].count());
        let tokens = Usage {
            input: last["inputTokens"]
                .count()
                .saturating_sub(cache_read)
                .saturating_sub(cache_write),
            output: last["outputTokens"].count(),
            cache_read,
            cache_write,
            usd: 0.0,
            pricing: self.state.pricing,
        };
        self.link.spent(self.program.bill(&self.state.model, tokens)).await;
        self.state.calls += 1;
        if self.state.calls > self.briefing.turn.call_limit {
            Err(unfinished(self.briefing.turn.call_limit))
        } else {
            Ok(())
        }
    }

    fn conclude(&self, turn: &Value) -> Result<Reply, Failure> {
        let State { reply, question, thread, resets, .. } = &self.state;
        if turn["status"] != "completed" {
            return Err(self.program.failure(trouble(&turn["error"]).until(*resets)));
        }
        let text = match question.as_ref().filter(|_| !reply.contains("```json")) {
            Some(question) => format!("{reply}\n\n```json\n{}\n```", json!({"question": question})),
            None => reply.clone(),
        };
        Ok(self.briefing.reply(&text, false, thread, 0.0))
    }
}

fn input(text: &str) -> Value {
    json!([{"type": "text", "text": text}])
}

fn trouble(error: &Value) -> Trouble {
    let info = &error["codexErrorInfo"];
    let status = info.as_object().and_then(|info| info.values().next()?["httpStatusCode"].as_u64());
    let words =
        [&error["additionalDetails"], &error["message"]].into_iter().find_map(Value::as_str);
    let trouble = Trouble::new(status, words.unwrap_or("the turn was interrupted"));
    let kind = match info.text() {
        "contextWindowExceeded" => Kind::Overflow,
        "usageLimitExceeded" | "rateLimitExceeded" => Kind::RateLimit,
        "unauthorized" => Kind::Key,
        "modelNotFound" => Kind::NotFound,
        spent if spent.ends_with("SpendLimitExceeded") => Kind::Credit,
        _ => trouble.kind,
    };
    Trouble { kind, ..trouble }
}
