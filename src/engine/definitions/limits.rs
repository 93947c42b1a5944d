//! The limits that the operator sets on a run, on its jobs and on its steps.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// All the limits that apply to a run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    /// How deep delegation may go. The first agent is at depth 0.
    pub depth: usize,
    pub steps: usize,
    pub parallel: usize,
    /// How many of the user's runs may work at once, across all projects.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runs: Option<usize>,
    /// Model calls in one attempt of the built-in agent.
    pub turns: usize,
    pub budget_usd: f64,
    pub tokens: Option<usize>,
    pub time: Option<Duration>,
    /// The budget of each job, together with all that it delegates.
    pub job: Budget,
    pub step: Budget,
    /// How long a detached run's step waits for a permission.
    pub permission_wait: Duration,
    pub breaker: BreakerSettings,
}

/// For each dollar of a budget, this many tokens may be bought at an unknown price.
pub const UNPRICED_TOKENS_PER_DOLLAR: f64 = 300_000.0;

/// The most that a run, a job or a step may use. `None` means no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Budget {
    pub budget_usd: Option<f64>,
    pub tokens: Option<usize>,
    pub steps: Option<usize>,
    pub time: Option<Duration>,
}

impl Limits {
    /// The budget of the whole run.
    pub fn of_run(&self) -> Budget {
        let Self { budget_usd, tokens, steps, time, .. } = *self;
        Budget { budget_usd: Some(budget_usd), tokens, steps: Some(steps), time }
    }
}

/// When a circuit breaker opens: after `failures` consecutive failed attempts within `window`. It
/// then stays open for `cooldown`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct BreakerSettings {
    pub failures: usize,
    pub window: Duration,
    pub cooldown: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        let minute = Duration::from_secs(60);
        let breaker = BreakerSettings { failures: 3, window: minute, cooldown: minute };

        Self {
            depth: 2,
            steps: 200,
            parallel: 4,
            runs: None,
            turns: 100,
            budget_usd: 10.0,
            tokens: None,
            time: None,
            job: Budget::default(),
            step: Budget::default(),
            permission_wait: 10 * minute,
            breaker,
        }
    }
}
