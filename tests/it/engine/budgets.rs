//! Budgets of a run, a job and a step, and agents that get nowhere.

use std::time::Duration;

use harness_tui::engine::*;
use harness_tui::turn::{Pricing, Usage};
use jiff::SignedDuration;

use super::bench::*;

fn used(tokens: u64, usd: f64, pricing: Pricing) -> StepUpdate {
    StepUpdate::Spent(Usage { input: tokens, usd, pricing, ..Usage::default() })
}

/// What the run asks once step 1 has used this and delegated, if it asks anything.
fn asked(news: StepUpdate, adjust: impl FnOnce(&mut NewRunSpec)) -> String {
    let mut bench = Bench::new(adjust);
    bench.news(1, news);
    bench.reply(1, &delegation(request("sequential", &["db"])));
    assert_eq!(bench.is_idle(), !bench.asks().is_empty());
    bench.run().inbox().map(|ask| bench.run().describe(ask)).collect()
}

fn paid(launch: &mut NewRunSpec) {
    launch.settings.backends.get_mut("main").unwrap().is_paid = true;
}

#[test]
fn a_paid_model_with_no_known_price_is_held_by_tokens() {
    let unpriced = || used(3_000_000, 0.0, Pricing::Unknown);
    assert_eq!(
        asked(unpriced(), paid),
        "the run has used 3000000 tokens on a model with no known price"
    );
    assert_eq!(asked(unpriced(), |_| {}), "");
    assert_eq!(asked(used(3_000_000, 1.0, Pricing::Known), paid), "");
    let with_limit = |tokens| {
        asked(unpriced(), |launch| {
            paid(launch);
            launch.settings.limits.tokens = Some(tokens);
        })
    };
    assert_eq!(with_limit(4_000_000), "");
    assert_eq!(with_limit(500), "the run has reached its limit of 500 tokens");
}

#[test]
fn a_subscriptions_dollars_count_only_against_a_budget_that_the_user_set() {
    let spent = "the run has spent its $10 budget";
    assert_eq!(asked(used(1, 50.0, Pricing::Covered), |_| {}), "");
    assert_eq!(asked(used(1, 50.0, Pricing::Covered), |it| it.settings.budget_set = true), spent);
    assert_eq!(asked(used(1, 50.0, Pricing::Estimated), |_| {}), spent);
}

#[test]
fn delegates_draw_on_their_jobs_budget_and_each_has_a_steps() {
    let mut bench = Bench::planned("sequential", &["db", "api"], |launch| {
        launch.settings.limits.job.budget_usd = Some(3.0);
        launch.settings.limits.step.budget_usd = Some(2.0);
    });
    let exhausted = |bench: &Bench, step| {
        bench.run().exhausted_budget(bench.step(step), bench.now, Default::default())
    };
    bench.news(2, spent(2.0));
    assert_eq!(exhausted(&bench, 2).unwrap().scope, BudgetScope::Step(bench.step(2).this_take()));
    bench.reply(2, "Done.");
    assert_eq!((bench.running(), exhausted(&bench, 3)), (vec![3], None));
    bench.news(3, spent(1.0));
    bench.reply(3, "Done.");
    let ask = bench.run().describe(bench.run().inbox().next().unwrap());
    assert_eq!(ask, "the run has reached the limit of $3 for step 1 and its delegates");
    bench.reopen();
    bench.answer(Choice::Raise, Some("$3.50"));
    assert_eq!(bench.running(), [4]);
}

#[test]
fn time_counts_once_while_steps_work_and_not_while_they_wait_for_an_answer() {
    let mut bench = Bench::planned("parallel", &["db", "api"], |launch| {
        launch.settings.limits.time = Some(Duration::from_secs(3600));
    });
    bench.now += SignedDuration::from_mins(40);
    bench.reply(2, "Done.");
    bench.news(3, permission("1"));
    bench.now += SignedDuration::from_hours(9);
    bench.answer(Choice::Allow, None);
    assert_eq!(bench.run().exhausted_budget(bench.step(3), bench.now, Default::default()), None);

    bench.now += SignedDuration::from_mins(20);
    assert_eq!(
        bench
            .run()
            .exhausted_budget(bench.step(3), bench.now, Default::default())
            .unwrap()
            .to_string(),
        "1h"
    );
    bench.reply(3, "Done.");
    let (ask, text) = (AskId::from_index(1), Some("30m".into()));
    bench.refuses(OperatorCommand::Answer { ask, choice: Choice::Raise, text }, "a time above 1h");
    bench.answer(Choice::Raise, Some("90m"));
    assert_eq!(bench.running(), [4]);
}

#[test]
fn a_request_that_is_repeated_to_no_effect_is_refused() {
    let refused_at = |writes: bool| {
        let mut bench = Bench::new(|_| {});
        (0..12).find(|round| {
            let lead = bench.running()[0];
            bench.reply(lead, &delegation(request("sequential", &[["db", "api"][round % 2]])));
            match bench.step(lead).history.failures.last() {
                Some(cause) => return cause.contains("this very request 3 times"),
                None if writes => bench.write(lead + 1, "a.rs"),
                None => bench.reply(lead + 1, "Nothing to do."),
            }
            false
        })
    };
    assert_eq!((refused_at(false), refused_at(true)), (Some(6), None));
}
