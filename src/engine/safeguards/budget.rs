//! What a run, a job and a step have used, and whether they may use more.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::engine::{
    Budget, CommandError, Effect, Engine, Event, Run, RunSettings, Step, StepId, Take,
    UNPRICED_TOKENS_PER_DOLLAR,
};
use crate::text::{count, parse_dollars};
use crate::turn::{Pricing, Usage};

/// The part of a run that a budget applies to. A redone step's budget starts from zero, but the
/// run's budget counts every take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BudgetScope {
    Run,
    /// A job that no agent delegated, together with its direct and indirect delegates.
    Job(Take),
    Step(Take),
}

/// The quantity that a budget limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BudgetUnit {
    Steps,
    Dollars,
    Tokens,
    /// Tokens that may cost money, at a price that isn't known.
    UnpricedTokens,
    Seconds,
}

/// The most of one quantity that one scope may use.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct BudgetLimit {
    #[serde(rename = "account")]
    pub scope: BudgetScope,
    #[serde(rename = "measure")]
    pub unit: BudgetUnit,
    pub amount: f64,
}

/// What one [`BudgetScope`] has used so far.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct BudgetUsage {
    /// The number of agent steps that have started.
    pub steps: usize,
    pub usage: Usage,
    /// The part of the dollars that a subscription covers.
    covered_usd: f64,
    /// The tokens that may have cost money, at a price that isn't known.
    pub unpriced_tokens: u64,
    /// The time during which a step in the scope was running and not waiting for an answer.
    pub time: SignedDuration,
}

/// What each scope of a run has used, and the limits that the operator has raised.
#[derive(Clone, Debug, Default, PartialEq)]
pub(in crate::engine) struct BudgetLedger {
    used: BTreeMap<BudgetScope, BudgetUsage>,
    raised_limits: BTreeMap<(BudgetScope, BudgetUnit), f64>,
}

impl BudgetLedger {
    pub(in crate::engine) fn raise(&mut self, limit: BudgetLimit) {
        self.raised_limits.insert((limit.scope, limit.unit), limit.amount);
    }
}

impl Run {
    pub fn usage_of(&self, scope: BudgetScope) -> BudgetUsage {
        self.budgets.used.get(&scope).copied().unwrap_or_default()
    }

    /// The time in which any step was at work.
    pub fn time_worked(&self, now: Timestamp) -> SignedDuration {
        self.time_of(BudgetScope::Run, now)
    }

    /// The limit in force, including any raise by the operator. `None` if there is no limit.
    pub fn budget_limit(&self, scope: BudgetScope, unit: BudgetUnit) -> Option<BudgetLimit> {
        let configured = self.configured_limit(scope, unit)?;
        let amount = self
            .budgets
            .raised_limits
            .get(&(scope, unit))
            .map_or(configured, |to| configured.max(*to));
        Some(BudgetLimit { scope, unit, amount })
    }

    /// Replaces the run's settings. If a configured limit changes, its earlier raise no longer
    /// applies.
    pub(in crate::engine) fn on_settings(&mut self, settings: RunSettings) {
        let raised = std::mem::take(&mut self.budgets.raised_limits).into_iter();
        let raised: Vec<_> =
            raised.map(|(key, to)| (key, to, self.configured_limit(key.0, key.1))).collect();
        self.settings = settings;
        let still_valid =
            raised.into_iter().filter(|(key, _, was)| self.configured_limit(key.0, key.1) == *was);
        self.budgets.raised_limits = still_valid.map(|(key, to, _)| (key, to)).collect();
    }

    fn configured_limit(&self, scope: BudgetScope, unit: BudgetUnit) -> Option<f64> {
        let limits = &self.settings.limits;
        let mode = if self.settings.budget_set { None } else { self.mode() };
        let budget = match scope {
            BudgetScope::Run => Budget {
                budget_usd: Some(mode.map_or(limits.budget_usd, |mode| mode.budget_usd)),
                ..limits.of_run()
            },
            BudgetScope::Job(_) => limits.job,
            BudgetScope::Step(_) => limits.step,
        };
        Some(match unit {
            BudgetUnit::Steps => budget.steps? as f64,
            BudgetUnit::Dollars => budget.budget_usd?,
            BudgetUnit::Tokens => budget.tokens? as f64,
            BudgetUnit::Seconds => budget.time?.as_secs_f64(),
            // A limit on tokens takes the place of this one, unless the user has set dollars too.
            BudgetUnit::UnpricedTokens
                if scope == BudgetScope::Run
                    && limits.tokens.is_some()
                    && !self.settings.budget_set =>
            {
                return None;
            }
            BudgetUnit::UnpricedTokens => {
                let dollars = self.budget_limit(scope, BudgetUnit::Dollars)?.amount;
                (dollars * UNPRICED_TOKENS_PER_DOLLAR).ceil()
            }
        })
    }

    /// The run's budget in dollars. `None` if the user has set none and a subscription has covered
    /// all usage so far.
    pub fn budget_usd(&self) -> Option<f64> {
        let totals = self.usage_of(BudgetScope::Run);
        let is_covered =
            totals.covered_usd > 0.0 && self.counted_dollars(BudgetScope::Run, totals) <= 0.0;
        if is_covered {
            return None;
        }
        self.budget_limit(BudgetScope::Run, BudgetUnit::Dollars).map(|limit| limit.amount)
    }

    /// The first exhausted budget that applies to the step. `unreported` is an estimate of the
    /// usage that its backend hasn't reported yet. Only time limits apply to a step that calls no
    /// model.
    pub fn exhausted_budget(
        &self,
        step: &Step,
        now: Timestamp,
        unreported: Usage,
    ) -> Option<BudgetLimit> {
        use BudgetUnit::*;
        let route = if step.is_running() { step.history.route.clone() } else { self.route(step) };
        let units: &[BudgetUnit] = match &route {
            Some(_) => &[Steps, Dollars, Tokens, UnpricedTokens, Seconds],
            None if step.spec.kind.merges() => &[],
            None => &[Seconds],
        };
        let is_paid = route.is_some_and(|route| self.capabilities(&route).is_paid);
        let scopes = self.scopes_of(step).into_iter();
        let limits =
            scopes.flat_map(|scope| units.iter().map(move |unit| self.budget_limit(scope, *unit)));
        limits.flatten().find(|&BudgetLimit { scope, unit, amount }| {
            let mut totals = self.usage_of(scope);
            totals.add(unreported, is_paid);
            let used = match unit {
                Steps if !step.history.spans.is_empty() => return false,
                UnpricedTokens if !is_paid => return false,
                Steps => totals.steps as f64,
                Dollars => self.counted_dollars(scope, totals),
                Tokens => totals.usage.tokens() as f64,
                UnpricedTokens => totals.unpriced_tokens as f64,
                Seconds => self.time_of(scope, now).as_secs_f64(),
            };
            used >= amount
        })
    }

    /// When the first of the step's time budgets runs out, if its time is being counted.
    fn time_runs_out(&self, step: &Step) -> Option<Timestamp> {
        let is_waiting = self.is_queued || !step.asks.is_empty();
        if is_waiting || step.spec.kind.merges() && step.history.route.is_none() {
            return None;
        }
        let ends = self.scopes_of(step).into_iter().filter_map(|scope| {
            let limit = SignedDuration::try_from_secs_f64(
                self.budget_limit(scope, BudgetUnit::Seconds)?.amount,
            );
            // The margin keeps a rounded figure from falling just short of the limit.
            let left = limit.ok()?.saturating_sub(self.usage_of(scope).time);
            self.updated.checked_add(left.saturating_add(SignedDuration::from_millis(1))).ok()
        });
        ends.min()
    }

    /// The dollars that count against the scope's budget. Those that a subscription covers count
    /// only against a budget that the user has set.
    fn counted_dollars(&self, scope: BudgetScope, totals: BudgetUsage) -> f64 {
        let is_default = scope == BudgetScope::Run && !self.settings.budget_set;
        totals.usage.usd - if is_default { totals.covered_usd } else { 0.0 }
    }

    fn time_of(&self, scope: BudgetScope, now: Timestamp) -> SignedDuration {
        let ticking =
            self.active_scopes().contains(&scope).then(|| now.duration_since(self.updated));
        self.usage_of(scope)
            .time
            .saturating_add(ticking.unwrap_or_default().max(SignedDuration::ZERO))
    }

    fn scopes_of(&self, step: &Step) -> [BudgetScope; 3] {
        let mut job = &self[step.job];
        while let Some(requester) = job.requester() {
            job = &self[self[requester].job];
        }
        [BudgetScope::Run, BudgetScope::Job(job.this_take()), BudgetScope::Step(step.this_take())]
    }

    /// The scopes whose time is being counted because one of their steps is working, without
    /// duplicates. No time is counted while the run is queued.
    fn active_scopes(&self) -> Vec<BudgetScope> {
        if self.is_queued {
            return Vec::new();
        }
        let working = self.running.iter().map(|id| &self[*id]).filter(|step| step.asks.is_empty());
        let mut scopes: Vec<_> = working.flat_map(|step| self.scopes_of(step)).collect();
        scopes.sort_unstable();
        scopes.dedup();
        scopes
    }

    /// Adds the time since the previous event to the active scopes. It is called before each event
    /// is folded.
    pub(in crate::engine) fn count_time(&mut self, at: Timestamp) {
        let passed = at.duration_since(self.updated);
        if passed.is_positive() {
            for scope in self.active_scopes() {
                let totals = self.budgets.used.entry(scope).or_default();
                totals.time = totals.time.saturating_add(passed);
            }
        }
    }

    pub(in crate::engine) fn count_step(&mut self, id: StepId) {
        for scope in self.scopes_of(&self[id]) {
            self.budgets.used.entry(scope).or_default().steps += 1;
        }
    }

    /// Counts usage that belongs to no step against the run's own budget.
    pub(in crate::engine) fn count_run_usage(&mut self, backend: &str, usage: Usage) {
        let is_paid = self.settings.backends.get(backend).is_some_and(|backend| backend.is_paid);
        self.budgets.used.entry(BudgetScope::Run).or_default().add(usage, is_paid);
    }

    pub(in crate::engine) fn count_usage(&mut self, id: StepId, usage: Usage) {
        let is_paid =
            self[id].history.route.as_ref().is_some_and(|route| self.capabilities(route).is_paid);
        for scope in self.scopes_of(&self[id]) {
            self.budgets.used.entry(scope).or_default().add(usage, is_paid);
        }
    }
}

impl BudgetUsage {
    fn add(&mut self, usage: Usage, is_paid: bool) {
        self.usage += usage;
        match usage.pricing {
            Pricing::Covered => self.covered_usd += usage.usd,
            Pricing::Unknown if is_paid => {
                self.unpriced_tokens = self.unpriced_tokens.saturating_add(usage.tokens());
            }
            Pricing::Known | Pricing::Estimated | Pricing::Unknown => {}
        }
    }
}

impl Engine {
    /// When a time budget next runs out for a step that is at work.
    pub fn next_time_limit(&self) -> Option<Timestamp> {
        self.time_limits().map(|(_, at)| at).min()
    }

    fn time_limits(&self) -> impl Iterator<Item = (StepId, Timestamp)> {
        let steps = self.run.running.difference(&self.out_of_time);
        steps.filter_map(|&id| Some((id, self.run.time_runs_out(&self.run[id])?)))
    }

    /// Interrupts the calls and the commands for which no time is left.
    pub(in crate::engine) fn stop_steps_out_of_time(&mut self) {
        let due = self.time_limits().filter(|(_, at)| *at <= self.now);
        for step in due.map(|(step, _)| step).collect::<Vec<_>>() {
            self.out_of_time.insert(step);
            self.push_effect(Effect::Cancel { step });
        }
    }

    pub(in crate::engine) fn is_stopped_by_budget(&self, id: StepId) -> bool {
        self.run.can_start_steps()
            && self.run.exhausted_budget(&self.run[id], self.now, Usage::default()).is_some()
    }

    /// Adds a notice, once for each unpriced model, that a token limit replaces the budget in
    /// dollars.
    pub(in crate::engine) fn announce_token_limit(&mut self, model: &str) {
        let limits = [BudgetUnit::UnpricedTokens, BudgetUnit::Tokens]
            .map(|unit| self.run.budget_limit(BudgetScope::Run, unit));
        let Some(limit) = limits.into_iter().flatten().min_by(|a, b| a.amount.total_cmp(&b.amount))
        else {
            return;
        };
        let model =
            if model.is_empty() { "the agent's model".to_owned() } else { format!("`{model}`") };
        let text = format!(
            "no price is known for {model}, so the run stops to ask after {limit}; \
             [prices] in the config gives a model its price, which may be 0"
        );
        if !self.run.notices.contains(&text) {
            self.emit(Event::NoticeAdded { step: None, text });
        }
    }
}

impl BudgetLimit {
    /// This limit with twice the amount, and at least one cent or one unit.
    pub fn doubled(self) -> Self {
        let least = if self.unit == BudgetUnit::Dollars { 0.01 } else { 1.0 };
        Self { amount: (self.amount * 2.0).clamp(least, f64::MAX), ..self }
    }

    /// This limit, raised to the amount that the operator has typed, or else doubled.
    pub(in crate::engine) fn raised(self, to: Option<&str>) -> Result<Self, CommandError> {
        let Some(to) = to.map(str::trim) else { return Ok(self.doubled()) };
        let amount = match self.unit {
            BudgetUnit::Dollars => parse_dollars(to),
            BudgetUnit::Seconds => to.parse().ok().map(|time: SignedDuration| time.as_secs_f64()),
            BudgetUnit::Steps | BudgetUnit::Tokens | BudgetUnit::UnpricedTokens => {
                to.replace(['_', ','], "").parse().ok().map(|count: u64| count as f64)
            }
        };
        let amount = amount.filter(|amount| amount.is_finite() && *amount > self.amount);
        amount
            .map(|amount| Self { amount, ..self })
            .ok_or(CommandError::LimitNotRaised { limit: self })
    }

    /// Says that this limit was reached, as the rest of a sentence that begins with "the run".
    pub(in crate::engine) fn reached_phrase(self) -> String {
        match (self.scope, self.unit) {
            (BudgetScope::Run, BudgetUnit::Dollars) => format!("has spent its {self} budget"),
            (BudgetScope::Run, BudgetUnit::UnpricedTokens) => {
                format!("has used {self} on a model with no known price")
            }
            (BudgetScope::Run, _) => format!("has reached its limit of {self}"),
            (BudgetScope::Job(job), _) => {
                format!("has reached the limit of {self} for step {} and its delegates", job.step)
            }
            (BudgetScope::Step(take), _) => {
                format!("has reached the limit of {self} for step {}", take.step)
            }
        }
    }
}

/// The amount, with its unit.
impl fmt::Display for BudgetLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.unit {
            BudgetUnit::Steps => f.write_str(&count(self.amount as usize, "step")),
            BudgetUnit::Dollars => write!(f, "${}", self.amount),
            BudgetUnit::Tokens | BudgetUnit::UnpricedTokens => {
                f.write_str(&count(self.amount as usize, "token"))
            }
            BudgetUnit::Seconds => {
                let time = Duration::try_from_secs_f64(self.amount).ok();
                let time = time.and_then(|time| SignedDuration::try_from(time).ok());
                write!(f, "{:#}", time.unwrap_or(SignedDuration::MAX))
            }
        }
    }
}
