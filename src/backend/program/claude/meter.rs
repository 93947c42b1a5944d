//! Bills a Claude Code turn as it goes.
//!
//! Its stream gives the tokens of each model call, which are billed at once at the list price so
//! that a budget can stop the next call. Its own dollars come later, and correct that figure.

use serde_json::Value;

use crate::backend::TurnContext;
use crate::backend::price_source::PriceSource;
use crate::backend::program::AgentProgram;
use crate::backend::value_ext::ValueExt as _;
use crate::turn::{Pricing, Usage};

/// Bills one turn of Claude Code.
pub(super) struct Meter<'a> {
    /// `Covered` for as long as a subscription is known to pay.
    pub pricing: Pricing,
    program: &'a AgentProgram,
    ctx: &'a TurnContext,
    price_source: PriceSource,
    /// The call whose reply is arriving.
    open_call: Option<Usage>,
    /// The session's running total when the turn began.
    inherited: Option<f64>,
    billed_usd: f64,
    /// The tokens that were billed since the last result.
    billed_tokens: Usage,
}

impl<'a> Meter<'a> {
    pub fn new(program: &'a AgentProgram, ctx: &'a TurnContext) -> Self {
        Self {
            pricing: Pricing::Known,
            program,
            ctx,
            price_source: PriceSource::Unknown,
            open_call: None,
            inherited: None,
            billed_usd: 0.0,
            billed_tokens: Usage::default(),
        }
    }

    /// The session's total cost so far, including what it inherited from earlier turns.
    pub fn session_usd(&self) -> f64 {
        self.inherited.unwrap_or(0.0) + self.billed_usd
    }

    /// Whether a budget depends on asking Claude Code what the last call cost.
    pub fn needs_reported_cost(&self) -> bool {
        matches!(self.price_source, PriceSource::Unknown | PriceSource::Estimated(_))
    }

    /// Reads an event of the API's own stream. A gateway may leave counts out of these, so the
    /// turn's result has the last word.
    pub async fn on_stream_event(&mut self, event: &Value) {
        match event["type"].text() {
            "message_start" => {
                self.bill_cut_call().await;
                self.price_source =
                    self.program.price_source(event["message"]["model"].text(), true);
                add_counts(self.open_call.insert(Usage::default()), &event["message"]["usage"]);
            }
            "message_delta" => {
                if let Some(call) = &mut self.open_call {
                    add_counts(call, &event["usage"]);
                }
            }
            "message_stop" => {
                if let Some(tokens) = self.open_call.take() {
                    self.bill_tokens(tokens).await;
                }
            }
            _ => {}
        }
    }

    /// Bills the call whose reply never ended, if there is one.
    pub async fn bill_cut_call(&mut self) {
        if let Some(tokens) = self.open_call.take() {
            let pricing = self.pricing.max(Pricing::Estimated);
            self.ctx
                .report_usage(self.price_source.bill_call(Usage { pricing, ..tokens }, None))
                .await;
            self.billed_tokens += tokens;
        }
    }

    /// Bills the increase in the session's total cost. The first total arrives before the turn's
    /// first call.
    pub async fn on_running_total(&mut self, total: f64) {
        let due = total - *self.inherited.get_or_insert(total) - self.billed_usd;
        self.bill_dollars(due.max(0.0)).await;
    }

    /// Bills whatever a result reports and hasn't been billed yet. `forked_at` is the total cost at
    /// the end of the previous turn.
    pub async fn on_result(&mut self, tokens: Usage, total: f64, forked_at: Option<f64>) {
        self.bill_cut_call().await;
        let missing = tokens.since(self.billed_tokens);
        if missing.tokens() > 0 {
            self.bill_tokens(missing).await;
        }
        self.billed_tokens = Usage::default();
        let inherited = self.inherited.or(forked_at.filter(|usd| *usd <= total)).unwrap_or(0.0);
        // A turn that crashed may report nothing at all.
        if total > inherited {
            self.bill_dollars(total - inherited - self.billed_usd).await;
        }
    }

    async fn bill_tokens(&mut self, tokens: Usage) {
        let tokens = Usage { pricing: self.pricing, ..tokens };
        let usage = if self.needs_reported_cost() {
            tokens
        } else {
            self.price_source.bill_call(tokens, None)
        };
        self.billed_usd += usage.usd;
        self.billed_tokens += tokens;
        self.ctx.report_usage(usage).await;
    }

    async fn bill_dollars(&mut self, usd: f64) {
        const ROUNDING_ERROR: f64 = 1e-9;
        if usd.abs() > ROUNDING_ERROR && !matches!(self.price_source, PriceSource::Configured(_)) {
            self.billed_usd += usd;
            self.ctx.report_usage(Usage { usd, pricing: self.pricing, ..Usage::default() }).await;
        }
    }
}

/// A zero in a later event means that the figure was left out.
fn add_counts(call: &mut Usage, usage: &Value) {
    let fields = [
        (&mut call.input, "input_tokens"),
        (&mut call.output, "output_tokens"),
        (&mut call.cache_read, "cache_read_input_tokens"),
        (&mut call.cache_write, "cache_creation_input_tokens"),
    ];
    for (count, key) in fields.into_iter().filter(|(_, key)| usage[key].count() > 0) {
        *count = usage[key].count();
    }
}
