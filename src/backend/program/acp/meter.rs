//! Bills an ACP agent's turn: from its own records while it works, and from its report at the end.

use serde::Deserialize;
use serde_json::Value;

use super::Profile;
use super::records::{Records, UsageRecord};
use crate::backend::TurnContext;
use crate::backend::price_source::PriceSource;
use crate::backend::program::AgentProgram;
use crate::backend::value_ext::ValueExt as _;
use crate::turn::{Failure, Pricing, Usage};

const BYTES_PER_TOKEN: usize = 4;

/// Bills one turn of an ACP agent.
pub(super) struct Meter<'a> {
    /// The model that the session has said it uses.
    pub model: String,
    /// The session's running total in dollars, which a fork inherits.
    pub session_usd: f64,
    program: &'a AgentProgram,
    profile: Option<Profile>,
    ctx: &'a TurnContext,
    records: Option<Records>,
    /// The tokens that have been billed for the current prompt.
    billed_tokens: Usage,
    /// The dollars that have been billed since the agent last gave its running total.
    billed_usd: f64,
    reports_cost: bool,
    estimate: Estimate,
}

/// Guesses the tokens of the model calls that nothing has counted yet, from what can be seen of them.
#[derive(Default)]
struct Estimate {
    usage: Usage,
    /// The tokens in the model's context now, and at its last call.
    context: u64,
    last_prompt: u64,
    /// Whether the next thing that the agent says or does comes from a new model call.
    awaits_call: bool,
}

/// The `usage` of a prompt's result.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Tokens {
    input_tokens: u64,
    output_tokens: u64,
    total_tokens: u64,
    thought_tokens: Option<u64>,
    cached_read_tokens: Option<u64>,
    cached_write_tokens: Option<u64>,
}

#[derive(Deserialize)]
struct UsageUpdate {
    /// The tokens in the model's context.
    used: u64,
    cost: Option<Cost>,
}

#[derive(Deserialize)]
struct Cost {
    amount: f64,
    currency: String,
}

impl<'a> Meter<'a> {
    pub fn new(program: &'a AgentProgram, profile: Option<Profile>, ctx: &'a TurnContext) -> Self {
        Self {
            model: String::new(),
            session_usd: 0.0,
            program,
            profile,
            ctx,
            records: None,
            billed_tokens: Usage::default(),
            billed_usd: 0.0,
            reports_cost: false,
            estimate: Estimate::default(),
        }
    }

    /// Starts reading a session's records. It skips those that exist already, which a fork has
    /// inherited.
    pub async fn follow(&mut self, records: Option<Records>) {
        self.records = records;
        self.read_records().await;
    }

    /// Notes a prompt or a tool's result, which the model is called with next.
    pub fn on_input(&mut self, bytes: usize) {
        self.estimate.context += bytes.div_ceil(BYTES_PER_TOKEN) as u64;
        self.estimate.awaits_call = true;
    }

    /// Notes something that the model has written.
    pub fn on_output(&mut self, bytes: usize) {
        let Estimate { usage, context, last_prompt, awaits_call } = &mut self.estimate;
        if std::mem::take(awaits_call) {
            let cache_read = std::mem::replace(last_prompt, *context).min(*context);
            *usage += Usage { input: *context - cache_read, cache_read, ..Usage::default() };
        }
        let output = bytes.div_ceil(BYTES_PER_TOKEN) as u64;
        *usage += Usage { output, ..Usage::default() };
        *context = context.saturating_add(output);
    }

    /// Bills what the records have added, and returns an estimate of what is still unbilled.
    pub async fn catch_up(&mut self) -> Usage {
        for UsageRecord { model, usage } in self.read_records().await.unwrap_or_default() {
            if usage.tokens() > 0 {
                let price_source = self.price_source(model.as_deref());
                let billed = match model {
                    Some(_) => price_source.bill_call(usage, None),
                    None if usage.usd > 0.0 => price_source.bill_call(usage, Some(usage.usd)),
                    None => price_source.bill_sum(usage),
                };
                self.bill(billed).await;
                self.estimate.usage = Usage::default();
            }
        }
        self.price_source(None)
            .bill_sum(Usage { pricing: Pricing::Estimated, ..self.estimate.usage })
    }

    pub async fn on_usage_update(&mut self, update: &Value) -> Result<(), Failure> {
        let UsageUpdate { used, cost } = self.program.parse("a cost", update)?;
        self.estimate.context = used;
        let cost = cost.filter(|cost| cost.currency == "USD" && cost.amount > self.session_usd);
        if let Some(cost) = cost
            && !matches!(self.price_source(None), PriceSource::Configured(_))
        {
            self.catch_up().await;
            let added = cost.amount - std::mem::replace(&mut self.session_usd, cost.amount);
            let due = added - std::mem::take(&mut self.billed_usd);
            if due.abs() > 1e-9 {
                self.ctx.report_usage(Usage { usd: due, ..Usage::default() }).await;
            }
            self.reports_cost = true;
            self.estimate.usage = Usage::default();
        }
        Ok(())
    }

    /// Bills the rest of a prompt that has ended. `result` is null if it has failed.
    pub async fn on_result(&mut self, result: &Value) -> Result<(), Failure> {
        let estimate = self.catch_up().await;
        let tokens: Option<Tokens> = self.program.parse("a token count", &result["usage"])?;
        let mut rest = match tokens.map(Usage::from) {
            Some(reported) => reported.since(self.billed_tokens),
            None if self.billed_tokens.tokens() > 0 => Usage::default(),
            None => estimate,
        };
        // opencode reports only the last call of a prompt.
        let is_partial = self.profile == Some(Profile::Opencode);
        if is_partial && self.billed_tokens.tokens() == 0 && estimate.tokens() > rest.tokens() {
            rest = estimate;
        }
        if rest.tokens() > 0 {
            let used = result["_meta"]["quota"]["model_usage"].items().iter();
            let used = used.max_by_key(|used| used["token_count"]["input_tokens"].count());
            let priced = if self.reports_cost {
                rest
            } else {
                self.price_source(used.map(|used| used["model"].text())).bill_sum(rest)
            };
            self.bill(priced).await;
        }
        self.billed_tokens = Usage::default();
        self.estimate.usage = Usage::default();
        Ok(())
    }

    async fn bill(&mut self, usage: Usage) {
        if usage.pricing == Pricing::Unknown {
            self.ctx.report_unpriced(&self.model).await;
        }
        self.billed_tokens += usage;
        self.billed_usd += usage.usd;
        self.ctx.report_usage(usage).await;
    }

    fn price_source(&self, model: Option<&str>) -> PriceSource {
        let at_vendor = self.profile == Some(Profile::GeminiCli);
        self.program
            .price_source(model.unwrap_or(&self.model).trim_end_matches("-customtools"), at_vendor)
    }

    async fn read_records(&mut self) -> Option<Vec<UsageRecord>> {
        let mut records = self.records.take()?;
        let read = tokio::task::spawn_blocking(move || (records.read_new(), records));
        let (entries, records) = read.await.ok()?;
        self.records = Some(records);
        entries
    }
}

impl From<Tokens> for Usage {
    fn from(tokens: Tokens) -> Self {
        let output = tokens.output_tokens.saturating_add(tokens.thought_tokens.unwrap_or(0));
        let cache_read = tokens.cached_read_tokens.unwrap_or(0);
        let cache_write = tokens.cached_write_tokens.unwrap_or(0);
        // Agents differ on whether the input counts cached tokens, and the total settles it.
        let parts = [output, cache_read, cache_write];
        let uncached = parts.into_iter().fold(tokens.total_tokens, u64::saturating_sub);
        let input = if tokens.total_tokens == 0 {
            tokens.input_tokens
        } else {
            tokens.input_tokens.min(uncached)
        };
        Self { input, output, cache_read, cache_write, ..Self::default() }
    }
}
