//! Claude Code, over stream-json.

mod calls;
mod launch;

use std::collections::HashSet;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::Program;
use super::briefing::Briefing;
use super::relay::Relay;
use super::trouble::Trouble;
use super::warden::Warden;
use crate::backend::loose::Loose as _;
use crate::backend::stdio::Child;
use crate::backend::{Link, unfinished};
use crate::turn::{Failure, Pricing, Reply, Usage};

/// How often at most it is asked what the turn has cost so far.
const METER_INTERVAL: Duration = Duration::from_secs(5);

pub(super) async fn turn(
    program: &Program,
    briefing: &Briefing,
    link: &Link,
) -> Result<Reply, Failure> {
    let mut fork = briefing.earlier.as_ref().map(|earlier| earlier.session.as_str());
    loop {
        let mut session = Session {
            relay: Relay::open(briefing, link)?,
            relayed_calls: HashSet::new(),
            child: program.start(launch::command(program, briefing, fork)?, link)?,
            warden: Warden::new(briefing, link),
            meter: Meter { pricing: program.pricing(), ..Meter::default() },
            id: None,
            never_started: false,
            resets: None,
            program,
            briefing,
            link,
        };
        let outcome = session.converse(fork.is_some()).await;
        session.child.close().await;
        if let Some(relay) = session.relay {
            relay.close().await;
        }
        session.warden.close().await;
        if !session.never_started || link.cancel().is_cancelled() || fork.take().is_none() {
            return outcome;
        }
        link.notice("Claude Code no longer has this conversation, so it is told what was said")
            .await;
    }
}

pub(super) async fn check(program: &Program, link: &Link) -> Result<String, Failure> {
    let mut command = program.command("-p", program.folder.path(), &[]);
    command
        .args(launch::FLAGS.split(' '))
        .args(["--strict-mcp-config", "--no-session-persistence"]);
    let mut child = program.start(command, link)?;
    child.send(&control("hello", json!({"subtype": "initialize"})));
    let answer = loop {
        let mut message = child.next().await?;
        if message["type"] == "control_response" {
            break message["response"].take();
        }
    };
    child.close().await;
    let account = &answer["response"]["account"];
    let has = |key: &str| !matches!(account[key].text(), "" | "none" | "firstParty");
    if ["tokenSource", "apiKeySource", "subscriptionType", "email", "apiProvider"]
        .into_iter()
        .any(has)
    {
        Ok("Claude Code starts, and has a login or a key".to_owned())
    } else {
        Err(program.failure(Trouble::new(Some(401), "it has neither")))
    }
}

struct Session<'a> {
    program: &'a Program,
    briefing: &'a Briefing,
    link: &'a Link,
    child: Child<'a>,
    warden: Warden<'a>,
    relay: Option<Relay>,
    /// The ids of the open Bash calls that must come through the relay.
    relayed_calls: HashSet<String>,
    meter: Meter,
    /// Known once it has started.
    id: Option<String>,
    /// It gave a result without having started, as it does for a session that it can't resume.
    never_started: bool,
    resets: Option<i64>,
}

/// Tokens come with each model call; dollars only as a running total that forks inherit.
#[derive(Default)]
struct Meter {
    model: String,
    call: Usage,
    pricing: Pricing,
    inherited: Option<f64>,
    billed: f64,
    asked: Option<Instant>,
}

impl Session<'_> {
    async fn converse(&mut self, forked: bool) -> Result<Reply, Failure> {
        self.ask_for_cost();
        self.tell(&self.briefing.prompt(forked));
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
                "control_response" => {
                    if let Some(total) =
                        message["response"]["response"]["session"]["total_cost_usd"].as_f64()
                    {
                        let inherited = *self.meter.inherited.get_or_insert(total);
                        self.bill_up_to(total - inherited).await;
                    }
                }
                "rate_limit_event" => {
                    let limit = &message["rate_limit_info"];
                    self.resets =
                        limit["resetsAt"].as_i64().filter(|_| limit["status"] == "rejected");
                }
                "result" => {
                    self.never_started = self.id.is_none();
                    let outcome = self.on_result(&message).await;
                    // A message that came too late for this turn gets one of its own.
                    if outcome.is_err() || message["queued_turn_count"].count() == 0 {
                        return outcome;
                    }
                }
                _ => {}
            }
        }
    }

    /// Unless marked as composed, a text's `@path` would attach that file without a question.
    fn tell(&self, text: &str) {
        let message = json!({"role": "user", "content": text});
        self.child.send(&json!({"type": "user", "message": message, "client_composed": true}));
    }

    async fn on_system(&mut self, message: &Value) -> Result<(), Failure> {
        match message["subtype"].text() {
            "init" => {
                self.id = Some(message["session_id"].text().to_owned());
                let by_login = message["apiKeySource"] == "none";
                self.meter.pricing = if by_login { Pricing::Covered } else { Pricing::Known };
            }
            "api_retry" => {
                let retry_after = message["retry_delay_ms"]
                    .as_f64()
                    .and_then(|ms| Duration::try_from_secs_f64(ms / 1e3).ok());
                let trouble =
                    Trouble::new(message["error_status"].as_u64(), message["error"].text());
                // Its own first delays are shorter than the hub's, so only the server's are passed on.
                let trouble = Trouble {
                    retry_after: retry_after.filter(|wait| wait.as_secs() >= 1),
                    ..trouble
                };
                let retrying = self.warden.retrying(trouble.until(self.resets)).await;
                retrying.map_err(|trouble| self.program.failure(trouble))?;
            }
            "model_fallback" => self.link.notice("Claude Code fell back to another model").await,
            "compact_boundary" => self.link.notice("Claude Code compacted the conversation").await,
            _ => {}
        }
        Ok(())
    }

    async fn on_stream(&mut self, event: &Value) {
        match (event["type"].text(), event["delta"]["type"].text()) {
            (_, "text_delta") => self.warden.say(event["delta"]["text"].text()).await,
            (_, "thinking_delta") => self.warden.think(event["delta"]["thinking"].text()).await,
            ("message_start", _) => {
                let usage = &event["message"]["usage"];
                self.meter.model = event["message"]["model"].text().to_owned();
                self.meter.call = Usage {
                    input: usage["input_tokens"].count(),
                    cache_read: usage["cache_read_input_tokens"].count(),
                    cache_write: usage["cache_creation_input_tokens"].count(),
                    pricing: self.meter.pricing,
                    ..Usage::default()
                };
            }
            ("message_delta", _) => {
                self.meter.call.output = event["usage"]["output_tokens"].count()
            }
            ("message_stop", _) if self.has_own_price() => {
                self.link.spent(self.program.bill(&self.meter.model, self.meter.call)).await;
            }
            ("message_stop", _) => {
                self.link.spent(self.meter.call).await;
                if self.meter.asked.is_none_or(|asked| asked.elapsed() > METER_INTERVAL) {
                    self.meter.asked = Some(Instant::now());
                    self.ask_for_cost();
                }
            }
            _ => {}
        }
    }

    async fn on_result(&mut self, result: &Value) -> Result<Reply, Failure> {
        let total = result["total_cost_usd"].as_f64().unwrap_or_default();
        let forked_at =
            self.briefing.earlier.as_ref().map(|earlier| earlier.usd).filter(|usd| *usd <= total);
        self.bill_up_to(total - self.meter.inherited.or(forked_at).unwrap_or_default()).await;

        if result["subtype"] == "error_max_turns" {
            return Err(unfinished(self.briefing.turn.call_limit));
        }
        // A failed model call has the subtype `success`.
        if result["is_error"] == true {
            let said = [&result["result"], &result["errors"][0], &result["terminal_reason"]];
            let words = said.into_iter().find_map(Value::as_str).unwrap_or("it gave no reason");
            let trouble = Trouble::new(result["api_error_status"].as_u64(), words);
            return Err(self.program.failure(trouble.until(self.resets)));
        }
        let cut_short = result["stop_reason"] == "max_tokens";
        Ok(self.briefing.reply(
            result["result"].text(),
            cut_short,
            result["session_id"].text(),
            total,
        ))
    }

    fn has_own_price(&self) -> bool {
        self.program.prices.contains_key(&self.meter.model)
    }

    fn ask_for_cost(&self) {
        self.child.send(&control("cost", json!({"subtype": "get_usage", "skip_behaviors": true})));
    }

    async fn bill_up_to(&mut self, usd: f64) {
        let due = usd - self.meter.billed;
        if due > 0.0 && !self.has_own_price() {
            self.meter.billed = usd;
            self.link
                .spent(Usage { usd: due, pricing: self.meter.pricing, ..Usage::default() })
                .await;
        }
    }
}

fn control(id: &str, request: Value) -> Value {
    json!({"type": "control_request", "request_id": id, "request": request})
}
