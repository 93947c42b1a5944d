//! The report as JSON. `docs/reference/eval-report.md` describes its fields.

use serde_json::{Value, json};

use crate::eval::report::{Comparison, Conclusion, ContenderSummary, Cost, Report};

pub fn report_json(report: &Report) -> Value {
    let sample_size = match report.conclusion {
        Conclusion::Undecided { closest } => {
            let pair = &report.comparisons[closest];
            let size = pair.sample_size(report.comparisons.len());
            let between = [pair.ahead, pair.behind].map(|index| &report.contenders[index].name);
            json!({"tasks": size.tasks, "between": between, "assumed_gap": size.assumed_gap})
        }
        _ => Value::Null,
    };
    let comparisons = report.comparisons.iter().map(|pair| comparison_json(report, pair));
    json!({
        "teams": report.contenders.iter().map(contender_json).collect::<Vec<_>>(),
        "winner": report.winner().map(|winner| &winner.name),
        "comparisons": comparisons.collect::<Vec<_>>(),
        "sample_size": sample_size,
        "tasks": report.tasks,
        "repeats": report.repeats,
        "missing_attempts": report.missing_attempts(),
    })
}

fn contender_json(summary: &ContenderSummary) -> Value {
    let results = summary.records.iter().map(|record| {
        json!({
            "task": record.task,
            "repeat": record.repeat,
            "run": record.run,
            "outcome": record.outcome,
            "cost_usd": record.cost_usd,
            "seconds": record.seconds,
        })
    });
    json!({
        "name": summary.name,
        "team": summary.contender.team,
        "backend": summary.contender.backend,
        "model": summary.contender.model,
        "solved": summary.solved(),
        "attempts": summary.attempts(),
        "tasks": summary.tasks(),
        "solve_rate": summary.solve_rate(),
        "interval": summary.interval(),
        "cost_usd": summary.cost().usd(),
        "cost_per_solved_usd": summary.cost_per_solved().and_then(Cost::usd),
        "median_seconds": summary.median_seconds(),
        "false_claims": summary.false_claims(),
        "infrastructure_failures": summary.infrastructure_failures().len(),
        "infrastructure_cost_usd": summary.infrastructure_cost().usd(),
        "results": results.collect::<Vec<_>>(),
    })
}

fn comparison_json(report: &Report, pair: &Comparison) -> Value {
    json!({
        "ahead": report.contenders[pair.ahead].name,
        "behind": report.contenders[pair.behind].name,
        "tasks": pair.tasks(),
        "wins": pair.wins(),
        "losses": pair.losses(),
        "p_value": pair.p_value,
        "adjusted_p_value": pair.adjusted_p_value,
        "significant": pair.is_significant(),
    })
}
