//! The JSON files in `.agents/` and `.harness/` that show the latest active run to people and other
//! tools.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::notes::PLANNER;
use crate::engine::{Circuit, DelegationPlan, Event, RoundPhase, Run, Step, StepId, StepResult};
use crate::store::{Journal, Layout, Result, RunId};

/// Writes the state files, and tracks what has changed since it last did.
#[derive(Default)]
pub struct StateFiles {
    stale: bool,
    /// For each agent, its step that changed last.
    agents: BTreeMap<String, StepId>,
    /// The top-level step whose plan is the current one.
    planner: Option<StepId>,
}

impl StateFiles {
    /// Whether the files need to be written again.
    pub fn is_stale(&self) -> bool {
        self.stale
    }

    /// Records an event's effect on the files. `run` is the state after the event.
    pub fn observe(&mut self, run: &Run, event: &Event) {
        match event {
            Event::AttemptStarted { step, .. }
            | Event::AttemptEnded { step, .. }
            | Event::StepEnded { step, .. } => {
                self.agents.extend(run[*step].agent().map(|agent| (agent.to_owned(), *step)));
            }
            Event::Delegated { step: Some(step), .. } if run[*step].spec.depth == 0 => {
                self.planner = Some(*step);
            }
            Event::RunResumed { .. } | Event::Rewound { .. } => {
                let planned = |step: &&Step| step.spec.depth == 0 && step.history.plan.is_some();
                self.planner = run.live_steps().filter(planned).last().map(|step| step.id);
            }
            Event::RunStarted { .. }
            | Event::RunStopped { .. }
            | Event::PromptEdited { .. }
            | Event::CircuitSet { .. } => {}
            _ => return,
        }
        self.stale = true;
    }

    /// Brings the files up to date.
    pub fn write(
        &mut self,
        layout: &Layout,
        journal: &Journal,
        id: &RunId,
        run: &Run,
    ) -> Result<()> {
        self.stale = false;
        layout.prepare(id)?;
        let running = || run.running.iter().map(|step| &run[*step]);
        let is_checking = match run.rounds.last().map(|round| round.phase) {
            Some(RoundPhase::Baseline | RoundPhase::Check | RoundPhase::Closing) => true,
            Some(
                RoundPhase::Stage(_)
                | RoundPhase::Pasted
                | RoundPhase::Repair
                | RoundPhase::FollowUp
                | RoundPhase::Rebase,
            )
            | None => false,
        };
        let phase = if run.is_stopped() {
            run.status().name()
        } else if is_checking {
            "checking"
        } else if running().any(|step| step.spec.depth > 0) {
            "implementing"
        } else if run.steps.iter().any(|step| step.history.plan.is_some()) {
            "reviewing"
        } else {
            "planning"
        };
        let state = json!({
            "current_task": {"id": id, "description": journal.text(&run.task)?, "status": run.status().name()},
            "active_agent": running().find_map(Step::agent),
            "phase": phase,
        });
        layout.open_in_project(".agents")?.replace("state.json", &pretty(&state))?;

        let circuits = run.circuits.iter().map(|(agent, Circuit { state, failures, opened_at })| {
            let view = json!({"state": state, "failures": failures.len(), "last_failure": failures.last(), "opened_at": opened_at});
            (agent.clone(), view)
        });
        layout
            .open_in_project(".harness")?
            .replace("circuit-state.json", &pretty(&Value::Object(circuits.collect())))?;

        for (agent, latest) in std::mem::take(&mut self.agents) {
            let step = running().find(|step| step.agent() == Some(&agent)).unwrap_or(&run[latest]);
            let status = json!({
                "agent": agent,
                "status": step.status().name(),
                "current_task": step.title(),
                "last_run": step.history.spans.last().map(|(start, end)| end.unwrap_or(*start)),
                "files_modified": run.job(step.job).flat_map(Step::files).collect::<BTreeSet<_>>(),
            });
            layout.open_agent_folder(&agent)?.replace("status.json", &pretty(&status))?;
        }

        let pasted = run.rounds.first().filter(|round| round.phase == RoundPhase::Pasted);
        let current = match self.planner.map(|step| &run[step].history) {
            Some(progress) => progress.plan.as_ref().map(|plan| (plan, &progress.delegates)),
            None => match (&run.pasted, pasted) {
                (Some(plan), Some(round)) => Some((plan, &round.jobs)),
                _ => None,
            },
        };
        if let Some((plan, jobs)) = current {
            let plan = plan_view(journal, id, run, plan, jobs)?;
            layout.open_agent_folder(PLANNER)?.replace("current-plan.json", &pretty(&plan))?;
        }
        Ok(())
    }
}

fn plan_view(
    journal: &Journal,
    id: &RunId,
    run: &Run,
    plan: &DelegationPlan,
    jobs: &[StepId],
) -> Result<Value> {
    let entry = |job: &StepId| {
        let step = &run[*job];
        let last = run.last_of(*job);
        let delegating = step.result() == Some(&StepResult::Completed) && last.result().is_none();
        Ok(json!({
            "id": step.id,
            "agent": step.name(),
            "prompt": step.prompt().map(|prompt| journal.text(prompt)).transpose()?,
            "depends_on": step.spec.after,
            "status": if delegating { "running" } else { last.status().name() },
        }))
    };
    Ok(json!({
        "run": id,
        "task_id": plan.task_id,
        "plan": plan.summary.as_ref().map(|summary| journal.text(summary)).transpose()?,
        "steps": jobs.iter().map(entry).collect::<Result<Vec<_>>>()?,
    }))
}

fn pretty(value: &Value) -> String {
    format!("{value:#}\n")
}
