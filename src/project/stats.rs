//! Statistics over a project's runs: how their consensus loops ended, and what they cost.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Result;
use crate::engine::patterns::consensus_loop::{ApplyStatus, DecisionCause, ModeChangeReason};
use crate::engine::{Event, EventEnvelope, Run, StageRun};
use crate::protocol::ProposedAction;
use crate::store::Journal;
use crate::turn::Usage;

/// Totals over all of a project's stored runs.
#[derive(Default, Serialize)]
pub struct Stats {
    pub runs: usize,
    /// Runs in which a step or a loop escalated.
    pub escalated: usize,
    /// Runs whose journal is damaged, and which are left out.
    pub unreadable: usize,
    /// Consensus loops, grouped by the mode that they ended in.
    pub loops: BTreeMap<String, LoopStats>,
    /// Consensus loops, grouped by the change of mode and its cause.
    pub switches: BTreeMap<String, LoopStats>,
    /// Consensus loops, grouped by the month in which their run began, in UTC.
    pub months: BTreeMap<String, LoopStats>,
    pub cost_by_team: BTreeMap<String, Usage>,
    pub cost_by_agent: BTreeMap<String, Usage>,
    pub cost_by_model: BTreeMap<String, Usage>,
}

/// Counts for one group of consensus loops.
#[derive(Clone, Copy, Default, Serialize)]
pub struct LoopStats {
    pub loops: usize,
    /// The loops that were accepted without an override.
    pub passed: usize,
    pub overridden: usize,
    pub escalated: usize,
    /// The total number of iterations in the loops that passed.
    pub iterations_to_pass: usize,
    /// The number of proposals that the loops' owners made. `corrected` counts those that the hub
    /// had to correct.
    pub proposals: usize,
    pub corrected: usize,
    /// The loops that passed and whose changes were applied. `discarded` counts those whose changes
    /// were discarded.
    pub applied: usize,
    pub discarded: usize,
}

/// A titled table of statistics, ready to print.
pub struct Table {
    pub title: &'static str,
    /// The rows, of which the first holds the column headings.
    pub rows: Vec<Vec<String>>,
}

impl Stats {
    /// Computes the statistics, reading one run at a time. It blocks.
    pub fn gather(journal: &Journal) -> Result<Self> {
        let mut stats = Self::default();
        for (id, _) in journal.runs()? {
            let read = journal.events(&id).ok().and_then(|records| replay(&records));
            let Some((run, spent)) = read else {
                stats.unreadable += 1;
                continue;
            };
            stats.add(&run, journal.apply_status(&id)?);
            for (agent, model, usage) in spent {
                *stats.cost_by_agent.entry(agent).or_default() += usage;
                *stats.cost_by_model.entry(model).or_default() += usage;
            }
        }
        Ok(stats)
    }

    fn add(&mut self, run: &Run, apply_status: Option<ApplyStatus>) {
        self.runs += 1;
        self.escalated +=
            usize::from(run.asks.all().iter().any(|ask| ask.kind.name() == "escalation"));
        *self.cost_by_team.entry(run.team.name.clone()).or_default() += run.usage;
        let month = run.started.strftime("%Y-%m").to_string();
        for stage_run in run.current_stage_runs() {
            let Some(mode) = stage_run.iteration().and_then(|last| last.mode()) else { continue };
            self.loops.entry(mode.name.clone()).or_default().add(stage_run, apply_status);
            self.months.entry(month.clone()).or_default().add(stage_run, apply_status);
            for (from, to) in
                run.consensus.mode_changes.iter().zip(run.consensus.mode_changes.iter().skip(1))
            {
                let cause = match to.why {
                    ModeChangeReason::Named | ModeChangeReason::Rated(_) => "rating",
                    ModeChangeReason::Sensitive(_) => "sensitive path",
                    ModeChangeReason::Risk(_) => "risk",
                    ModeChangeReason::Operator => "operator",
                };
                let switch = format!("{} to {} ({cause})", from.mode.name, to.mode.name);
                self.switches.entry(switch).or_default().add(stage_run, apply_status);
            }
        }
    }

    /// Returns the statistics as tables, and leaves out the empty ones.
    pub fn tables(&self) -> Vec<Table> {
        let mut runs = vec![
            vec!["Runs".to_owned(), "Escalated".to_owned()],
            vec![self.runs.to_string(), share(self.escalated, self.runs)],
        ];
        if self.unreadable > 0 {
            runs[0].push("Unreadable".to_owned());
            runs[1].push(self.unreadable.to_string());
        }
        let outcomes = ["Loops", "Consensus", "Iterations", "Escalated", "Overridden"];
        let quality = ["Loops", "Consensus", "Proposals corrected", "Passes applied"];
        let cost = ["Cost", "Tokens"];
        let spend = |usage: &Usage| [usage.to_string(), usage.tokens().to_string()];
        let by_cost = |title, first, all: &BTreeMap<String, Usage>| {
            let mut all: Vec<_> = all.iter().collect();
            all.sort_by(|a, b| b.1.usd.total_cmp(&a.1.usd));
            table(title, first, cost, all, spend)
        };
        let tables = [
            Table { title: "All runs", rows: runs },
            table("Consensus loops", "Mode", outcomes, &self.loops, LoopStats::outcomes),
            table("Mode switches", "Switch", outcomes, &self.switches, LoopStats::outcomes),
            table("Decision quality", "Month", quality, &self.months, LoopStats::quality),
            by_cost("Cost by team", "Team", &self.cost_by_team),
            by_cost("Cost by agent", "Agent", &self.cost_by_agent),
            by_cost("Cost by model", "Model", &self.cost_by_model),
        ];
        tables.into_iter().filter(|table| table.rows.len() > 1).collect()
    }
}

impl LoopStats {
    fn add(&mut self, stage_run: StageRun, apply_status: Option<ApplyStatus>) {
        let iterations = stage_run.iterations();
        let decisions: Vec<_> =
            iterations.iter().flat_map(|iteration| iteration.decisions()).collect();
        let accepted = iterations.last().is_some_and(|last| last.is_accepted());
        let overridden = decisions.last().is_some_and(|last| last.cause == DecisionCause::Override);
        self.loops += 1;
        self.overridden += usize::from(overridden);
        self.escalated += usize::from(
            decisions.iter().any(|decision| decision.action == ProposedAction::Escalate),
        );
        // A proposal is decided on again when the operator changes the mode.
        for decision in stage_run.rounds.iter().filter_map(|round| round.decisions.first()) {
            self.proposals += usize::from(decision.proposed.is_some());
            self.corrected += usize::from(decision.overruled_proposal().is_some());
        }
        if accepted && !overridden {
            self.passed += 1;
            self.iterations_to_pass += iterations.len();
            self.applied += usize::from(apply_status == Some(ApplyStatus::Applied));
            self.discarded += usize::from(apply_status == Some(ApplyStatus::Discarded));
        }
    }

    fn outcomes(&self) -> [String; 5] {
        let iterations = match self.passed {
            0 => "-".to_owned(),
            passed => format!("{:.1}", self.iterations_to_pass as f64 / passed as f64),
        };
        let of_all = |part| share(part, self.loops);
        let escalated = of_all(self.escalated);
        let overridden = of_all(self.overridden);
        [self.loops.to_string(), of_all(self.passed), iterations, escalated, overridden]
    }

    fn quality(&self) -> [String; 4] {
        [
            self.loops.to_string(),
            share(self.passed, self.loops),
            share(self.corrected, self.proposals),
            share(self.applied, self.applied + self.discarded),
        ]
    }
}

/// The agent, the model and the usage of each expense. It includes rewound takes, which were paid
/// for too.
type Spent = Vec<(String, String, Usage)>;

fn replay(records: &[EventEnvelope]) -> Option<(Run, Spent)> {
    let mut run = Run::new(records.first()?).ok()?;
    let mut spent = Vec::new();
    for record in &records[1..] {
        run.apply(record).ok()?;
        if let Event::Spent { step, usage } = record.event {
            let history = &run[step].history;
            let route = history.route.as_ref()?;
            let model =
                history.sent_prompt.as_ref().and_then(|sent_prompt| sent_prompt.model.as_ref());
            let model =
                model.map_or(route.backend.clone(), |model| format!("{}/{model}", route.backend));
            spent.push((route.agent.clone(), model, usage));
        } else if let Event::DraftPaid { backend, usage } = &record.event {
            spent.push(("commit messages".to_owned(), backend.clone(), *usage));
        }
    }
    Some((run, spent))
}

fn table<'a, T: 'a, const N: usize>(
    title: &'static str,
    first: &str,
    heading: [&str; N],
    all: impl IntoIterator<Item = (&'a String, &'a T)>,
    cells: impl Fn(&T) -> [String; N],
) -> Table {
    let heading = std::iter::once(first).chain(heading).map(str::to_owned).collect();
    let row = |(name, totals): (&String, &T)| {
        std::iter::once(name.clone()).chain(cells(totals)).collect()
    };
    Table { title, rows: std::iter::once(heading).chain(all.into_iter().map(row)).collect() }
}

fn share(part: usize, whole: usize) -> String {
    match (100 * part).checked_div(whole) {
        Some(percent) => format!("{percent}% ({part}/{whole})"),
        None => "-".to_owned(),
    }
}
