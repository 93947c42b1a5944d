//! Describes a run to an operator who isn't attached to it.

use jiff::SignedDuration;
use serde_json::{Value, json};

use crate::engine::{Ask, AskKind, Budget, BudgetScope, BudgetUnit, Pace, Run};
use crate::store::RunId;
use crate::text::headline;
use crate::turn::PermissionRequest;

/// Lists, under a heading, what could still stop the run while nobody is attached.
pub fn detach_warnings(run: &Run) -> String {
    let limits = run.settings.limits;
    let mut lines = Vec::new();
    if run.stepping.pace() == Pace::Step {
        lines.push("Its pace is step: it pauses once the running steps have ended.".to_owned());
    }
    let open = |ask: &Ask| format!("An open ask: {}", headline(&run.describe(ask), 100));
    // With nobody attached, the hub approves these asks itself, unless the pace is `step`.
    let goes_ahead = |ask: &&Ask| {
        let is_replan = matches!(ask.kind, AskKind::Escalation { escalation_agent: Some(_), .. });
        run.stepping.pace() != Pace::Step
            && (is_replan || matches!(ask.kind, AskKind::Plan | AskKind::Approval))
    };
    lines.extend(run.inbox().filter(|ask| !goes_ahead(ask)).map(open));
    if !run.is_headless() {
        let wait = SignedDuration::try_from(limits.permission_wait).unwrap_or(SignedDuration::MAX);
        lines.extend(run.stepping.breakpoints().iter().map(|at| format!("A breakpoint on {at}.")));
        lines.push(format!("A tool call that no rule allows, after waiting {wait:#} for you."));
        lines.push("An agent's question.".to_owned());
    }
    lines.push("A conflict, or a step that keeps failing.".to_owned());
    if run.mode().is_some_and(|mode| mode.sign_off) {
        lines.push("The sign-off that its mode needs.".to_owned());
    }
    let units = [BudgetUnit::Steps, BudgetUnit::Tokens, BudgetUnit::Seconds].into_iter();
    let units = run.budget_usd().map(|_| BudgetUnit::Dollars).into_iter().chain(units);
    let caps = units.filter_map(|unit| Some(run.budget_limit(BudgetScope::Run, unit)?.to_string()));
    lines.push(format!("A budget: the run may take {}.", caps.collect::<Vec<_>>().join(", ")));
    let is_paid =
        run.settings.backends.get(&run.settings.backend).is_some_and(|backend| backend.is_paid);
    let unpriced =
        if is_paid { run.budget_limit(BudgetScope::Run, BudgetUnit::UnpricedTokens) } else { None };
    lines.extend(
        unpriced.map(|cap| format!("On a model with no known price, {cap} instead of dollars.")),
    );
    if [limits.job, limits.step] != [Budget::default(); 2] {
        lines.push("The budget of one job or step.".to_owned());
    }
    let queued = if run.is_queued { "It is queued, because of limits.runs. " } else { "" };
    format!("{queued}What could still stop it:\n- {}", lines.join("\n- "))
}

/// Returns an ask in the JSON form that scripts and hooks receive.
pub fn ask_json(id: &RunId, run: &Run, ask: &Ask) -> Value {
    let mut json = json!({
        "id": format!("{id}.{}", ask.id),
        "kind": ask.kind.name(),
        "choices": ask.kind.choices(),
        "step": ask.step,
        "text": run.describe(ask),
    });
    if let AskKind::Permission(PermissionRequest { reason, diff: Some(diff), .. }) = &ask.kind {
        json["reason"] = json!(reason);
        json["diff"] = json!(diff);
    }
    json
}
