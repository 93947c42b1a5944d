//! What an operator who isn't at the app is told of a run.

use jiff::SignedDuration;
use serde_json::{Value, json};

use crate::engine::{Account, Ask, Measure, Pace, Run};
use crate::store::RunId;
use crate::text::headline;

/// What could still stop the run with nobody attached, as a list under a heading.
pub fn hazards(run: &Run) -> String {
    let (limits, mut lines) = (run.settings.limits, Vec::new());
    if run.pace == Pace::Step {
        lines.push("Its pace is step: it pauses once the running steps have ended.".to_owned());
    }
    let open = |ask: &Ask| format!("An open ask: {}", headline(&run.describe(ask), 100));
    lines.extend(run.inbox().map(open));
    if !run.is_headless() {
        let wait = SignedDuration::try_from(limits.permission_wait).unwrap_or(SignedDuration::MAX);
        lines.extend(run.breakpoints.iter().map(|at| format!("A breakpoint on {at}.")));
        lines.push(format!("A tool call that no rule allows, after waiting {wait:#} for you."));
        lines.push("An agent's question.".to_owned());
    }
    lines.push("A conflict, or a step that keeps failing.".to_owned());
    if run.mode().is_some_and(|mode| mode.sign_off) {
        lines.push("The sign-off that its mode needs.".to_owned());
    }
    let measures = [Measure::Steps, Measure::Tokens, Measure::Seconds].into_iter();
    let measures = run.budget_usd().map(|_| Measure::Dollars).into_iter().chain(measures);
    let caps = measures.filter_map(|measure| Some(run.cap(Account::Run, measure)?.to_string()));
    lines.push(format!("A budget: the run may take {}.", Vec::from_iter(caps).join(", ")));
    format!("What could still stop it:\n- {}", lines.join("\n- "))
}

/// An ask as scripts get it.
pub fn ask_json(id: &RunId, run: &Run, ask: &Ask) -> Value {
    json!({
        "id": format!("{id}.{}", ask.id),
        "kind": ask.matter.kind(),
        "choices": ask.matter.choices(),
        "step": ask.step,
        "text": run.describe(ask),
    })
}
