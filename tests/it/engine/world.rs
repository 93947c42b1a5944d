//! A random team, random agents and a random operator, with the rules checked after each input.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use harness_tui::engine::*;
use harness_tui::protocol::OutputSchema;
use harness_tui::turn::{Access, Commit, Failure, Outage, OutageKind};

use super::bench::*;
use super::blackboard::check_turns;
pub use super::dice::Dice;
use super::patterns::pages;
use super::race::{check_only_winners_count, diff_of};

pub struct World {
    pub bench: Bench,
    dice: Dice,
    /// The attempts that the engine has had started, and that haven't finished.
    live: BTreeSet<StepId>,
    restoring: bool,
    /// The steps that a key has let go, or that need none.
    keyed: BTreeSet<StepId>,
    /// The agents whose breakers are open.
    resting: BTreeSet<String>,
    pace: Pace,
    seen: usize,
    files: Files,
}

/// What git and the check would know, kept apart from the engine so that it can judge the engine.
#[derive(Default)]
struct Files {
    /// A commit's files are modelled as the set of all the edits that it holds.
    edits_in: BTreeMap<Commit, BTreeSet<u64>>,
    /// In place: the edits that the project folder holds.
    folder: BTreeSet<u64>,
    /// Each command that has passed, with the files that it ran on.
    passed: BTreeSet<(String, BTreeSet<u64>)>,
}

impl Files {
    fn merge(&self, commits: &[Commit]) -> BTreeSet<u64> {
        commits.iter().filter_map(|commit| self.edits_in.get(commit)).flatten().copied().collect()
    }

    fn seen_by(&self, run: &Run, step: &Step) -> BTreeSet<u64> {
        match step.commit() {
            _ if run.workspace.is_in_place() => self.folder.clone(),
            Some(own) => self.merge(std::slice::from_ref(own)),
            None => self.merge(&run.parents(step)),
        }
    }

    /// Makes a commit of `files`, with one more edit if the step has written.
    fn commit(&mut self, run: &Run, mut files: BTreeSet<u64>, wrote: bool) -> Change {
        let change = change(&format!("c{}", run.seq), "shared");
        files.extend(wrote.then_some(run.seq));
        self.edits_in.insert(change.after.clone(), files.clone());
        self.folder = files;
        change
    }

    /// A run may exit with 0 only if the configured check has passed on what `apply` would bring.
    fn check_verdict(&self, run: &Run) {
        let (Some(verdict), Some(check)) = (run.verdict(), &run.settings.check) else { return };
        let result = if run.workspace.is_in_place() {
            self.folder.clone()
        } else {
            self.merge(&run.heads())
        };
        match verdict {
            RunVerdict::Blocked(_) => {}
            RunVerdict::Untested(_) => assert_eq!(result, BTreeSet::new(), "unchecked changes"),
            RunVerdict::Passed { .. } => {
                assert!(
                    self.passed.contains(&(check.clone(), result)),
                    "the check never passed this"
                );
            }
        }
    }
}

impl World {
    pub fn new(seed: u64) -> Self {
        let mut dice = Dice::new(seed);
        let bench = Bench::new(|launch| dice.launch(launch));
        let (live, keyed, resting) = Default::default();
        let mut world = Self {
            bench,
            dice,
            live,
            restoring: false,
            keyed,
            resting,
            pace: Pace::Auto,
            seen: 0,
            files: Files::default(),
        };
        world.observe(false);
        world
    }

    pub fn act(&mut self) {
        match self.dice.below(40) {
            0 => self.crash(),
            1..12 => {
                let command = self.command();
                self.feed(Input::Command(command));
            }
            12 => {
                let check = self.dice.pick(&[None, Some("make"), Some("lint")]).map(Into::into);
                self.feed(Input::Resume(RunSettings {
                    check,
                    ..self.bench.run().settings.clone()
                }));
            }
            13..17 => self.remark(),
            17..20 => {
                let [a, b] = [(); 2].map(|()| self.dice.pick(&["", "one", "two"]));
                self.feed(pages(a, b));
                self.feed(Input::Tick);
            }
            _ => self.go_on(true),
        }
    }

    /// With agents that succeed and an operator who says yes, the run must come to an end.
    pub fn wind_down(&mut self) {
        for _ in 0..2_000 {
            let run = self.bench.run();
            let settled = run.live_steps().all(|step| step.result().is_some());
            let ended = matches!(run.status().name(), "completed" | "failed" | "cancelled");
            if ended && settled && run.rewinds.in_progress().is_none() {
                return;
            }
            self.go_on(false);
        }
        panic!("the run never ends: {}", self.bench.statuses());
    }

    fn go_on(&mut self, wild: bool) {
        let run = self.bench.run();
        if self.restoring && (self.live.is_empty() || self.dice.one_in(2)) {
            self.restoring = false;
            let restored = match self.dice.below(8) {
                0 if wild => RestoreResult::Conflict { files: vec!["shared".into()] },
                1 if wild => RestoreResult::Failed { cause: "disk full".into() },
                _ if run.workspace.is_in_place() => {
                    // Whatever is taken back, the folder is then not as any check has seen it.
                    let restored = self.files.commit(run, self.files.folder.clone(), true);
                    RestoreResult::Done { tip: Some(restored.after) }
                }
                _ => RestoreResult::Done { tip: None },
            };
            self.feed(Input::Restored(restored));
        } else if !self.live.is_empty() {
            let step = self.dice.pick(&Vec::from_iter(self.live.clone()));
            let outcome = self.outcome(step, wild);
            self.finish(step, outcome);
        } else if let Some(ask) = run.asks.open().first().and_then(|ask| run.ask(*ask)) {
            let (choice, text) = match ask.kind {
                AskKind::Conflict { .. } => (Choice::Ours, None),
                AskKind::Question(_) => (Choice::Answer, Some("Yes".into())),
                _ => (ask.kind.choices()[0], None),
            };
            self.feed(Input::Command(OperatorCommand::Answer { ask: ask.id, choice, text }));
        } else if run.is_stopped() {
            self.feed(Input::Command(OperatorCommand::Resume));
        } else if let Some(deadline) = run.next_deadline() {
            self.bench.now = deadline;
            self.feed(Input::Tick);
        } else {
            assert!(
                run.awaiting_manual_start().next().is_some(),
                "stuck: {}",
                self.bench.statuses()
            );
            self.feed(Input::Command(OperatorCommand::DispatchReady));
        }
    }

    fn outcome(&mut self, id: StepId, wild: bool) -> AttemptResult {
        let (run, dice) = (self.bench.run(), &mut self.dice);
        let step = &run[id];
        let merged = step.spec.after.iter().any(|job| run[*job].spec.kind == StepKind::Merge);
        let forked = run.parents(step).len() > 1 && !merged;
        let retry_after = dice.one_in(2).then_some(Duration::from_secs(9));
        match (&step.spec.kind, if wild { dice.below(24) } else { usize::MAX }) {
            (_, 0..4) => AttemptResult::Failed(Failure::Fault("boom".into())),
            (_, 4) => AttemptResult::Failed(Failure::Setup("set KEY".into())),
            (_, 5) => AttemptResult::Failed(Failure::Cancelled),
            (_, 6) => AttemptResult::Failed(Failure::Outage(Outage {
                kind: OutageKind::RateLimit,
                message: "429".into(),
                retry_after,
            })),
            (_, 7..16) if forked => conflict(),
            (StepKind::Gate { check: None }, _) => {
                AttemptResult::Checked { output: String::new(), error: None }
            }
            (StepKind::Check { .. } | StepKind::Gate { .. } | StepKind::CrossCheck { .. }, _) => {
                let error = dice.one_in(2).then(|| "exit 1".into());
                AttemptResult::Checked { output: String::new(), error }
            }
            _ if step.agent().is_none() => AttemptResult::Merged,
            _ if wild && (run.output_schema(step).is_none() || dice.one_in(3)) => {
                replied(&dice.reply())
            }
            _ => replied(&dice.structured_output(run.output_schema(step), wild)),
        }
    }

    fn finish(&mut self, step: StepId, outcome: AttemptResult) {
        let run = self.bench.run();
        let mut seen = self.files.seen_by(run, &run[step]);
        let mut files = None;
        let is_gate = matches!(run[step].spec.kind, StepKind::Gate { .. });
        let diff = (is_gate && matches!(outcome, AttemptResult::Checked { .. })).then(|| {
            let start =
                run[step].contestant.map(|first| self.files.merge(&run.parents(&run[first])));
            let file = self.dice.pick(&["shared", "tests/new.py"]);
            diff_of(
                &format!("{seen:?}"),
                if start == Some(seen.clone()) { &[] } else { std::slice::from_ref(&file) },
            )
        });
        if let Some(command) = run[step].command().map(str::to_owned) {
            // A formatter's rewrites are kept, and then it runs again on them.
            let (has_run, rewrites) =
                (matches!(outcome, AttemptResult::Checked { .. }), self.dice.one_in(4));
            if has_run && rewrites && run.is_project_check(&run[step]) && !run.is_baseline(step) {
                files = Some(self.files.commit(run, seen, true));
                seen = self.files.folder.clone();
            }
            if let AttemptResult::Checked { error: None, .. } = outcome {
                self.files.passed.insert((command, seen));
            }
            if let Some(kept) = &files {
                self.feed(Input::Step(
                    step,
                    StepUpdate::CheckReported(check_report(kept.after.clone())),
                ));
            }
        } else if run.access(&run[step]) == Access::Write
            && !run[step].spec.kind.is_command()
            && (run.workspace.is_in_place() || !run.policy(&run[step]).judges())
            && !self.dice.one_in(4)
        {
            files = Some(self.files.commit(run, seen, true));
        }
        if let Some(diff) = diff {
            self.feed(Input::Step(step, diff));
        }
        self.feed(Input::Step(step, brief(Some("sonnet"))));
        self.live.remove(&step);
        self.feed(Input::Step(step, StepUpdate::Finished { outcome, files }));
    }

    fn remark(&mut self) {
        let Some(&step) = self.live.first() else { return };
        let news = match self.dice.below(3) {
            0 => permission("call"),
            1 => spent(4.1),
            _ => StepUpdate::CommandRun("deploy".into()),
        };
        self.feed(Input::Step(step, news));
    }

    fn crash(&mut self) {
        self.bench.reopen();
        self.restoring = false;
        self.feed(Input::Command(OperatorCommand::Interrupt));
        for step in self.live.clone() {
            self.finish(step, AttemptResult::Failed(Failure::Cancelled));
        }
    }

    fn command(&mut self) -> OperatorCommand {
        let (run, dice) = (self.bench.run(), &mut self.dice);
        let step = StepId::from_index(dice.below(run.steps.len() + 1));
        let text = dice.pick(&["Text", "web", "99", " "]).to_owned();
        let breakpoint = dice.pick(&[
            Breakpoint::Step(step),
            Breakpoint::Agent("api".into()),
            Breakpoint::Depth(2),
            Breakpoint::Plan,
            Breakpoint::Cost(5.0),
            Breakpoint::Failure,
            Breakpoint::Path("shared".into()),
        ]);
        match (dice.below(34), run.inbox().last()) {
            (0, _) => {
                OperatorCommand::SetPace { pace: dice.pick(&[Pace::Step, Pace::Plan, Pace::Auto]) }
            }
            (1, _) => OperatorCommand::Dispatch { step: dice.one_in(2).then_some(step) },
            (2, _) => OperatorCommand::EditPrompt { step, prompt: text },
            (3, _) => OperatorCommand::Reroute { step, to: dice.reroute() },
            (4, _) => OperatorCommand::Skip { step },
            (5, _) => OperatorCommand::AnswerByHand { step, text: dice.reply() },
            (6, _) => OperatorCommand::Unset { step },
            (7 | 8, _) => {
                let after = (!dice.one_in(3)).then_some(step);
                OperatorCommand::AddStep { agent: dice.pick(&AGENTS).into(), prompt: text, after }
            }
            (9, _) => {
                OperatorCommand::Adopt { change: change(&format!("mine{}", run.seq), "shared") }
            }
            (10, _) => OperatorCommand::Message { step, content: text.into() },
            (25, _) => OperatorCommand::InterruptStep { step },
            (26, _) => OperatorCommand::InterruptWith { step, content: text.into() },
            (27, _) => {
                let before = run.step(step).and_then(|step| run.unfinished_work(step)).cloned();
                let change = change(&format!("taken{}", run.seq), "shared");
                let change = Change { before: before.unwrap_or(change.before), ..change };
                let session = ContinuedSession { conversation: text, folder: "/elsewhere".into() };
                OperatorCommand::HandBack {
                    step,
                    change: dice.one_in(2).then_some(change),
                    session: dice.one_in(2).then_some(session),
                }
            }
            (28, _) => OperatorCommand::EditMessage { step, index: dice.below(2), text },
            (29, _) if let Some(race) = run.latest_race() => {
                OperatorCommand::Pick { contestant: dice.pick(&race.contestants).first.id }
            }
            (11, _) => OperatorCommand::Cancel { step },
            (12, _) => OperatorCommand::ApprovePlan { step },
            (13, _) => OperatorCommand::AnswerPlan { step, text },
            (14, _) => OperatorCommand::SetBreakpoint { breakpoint },
            (15, _) => OperatorCommand::ClearBreakpoint { breakpoint },
            (16, _) => dice.pick(&[OperatorCommand::Interrupt, OperatorCommand::Stop]),
            (17..21, _) => OperatorCommand::Rewind {
                step,
                prompt: dice.one_in(3).then_some(text),
                to: dice.reroute(),
            },
            (21..24, _) => OperatorCommand::UndoRewind,
            (24, _) => OperatorCommand::ResetBreaker { agent: dice.pick(&AGENTS).into() },
            (_, Some(ask)) => {
                let choice = dice.pick(ask.kind.choices());
                OperatorCommand::Answer {
                    ask: ask.id,
                    choice,
                    text: dice.one_in(2).then_some(text),
                }
            }
            (_, None) => OperatorCommand::Resume,
        }
    }

    fn feed(&mut self, input: Input) {
        let by_operator =
            matches!(input, Input::Command(_) | Input::Resume(_) | Input::Restored(_));
        let _ = self.bench.feed(input);
        self.observe(by_operator);
    }

    fn observe(&mut self, by_operator: bool) {
        self.check_records(by_operator);
        let run = self.bench.run();
        for effect in &self.bench.effects {
            match effect {
                Effect::Start { step } => assert!(self.live.insert(*step), "{step} runs twice"),
                Effect::Restore { .. } => assert!(!std::mem::replace(&mut self.restoring, true)),
                _ => {}
            }
        }
        assert_eq!(run.running, self.live);
        check_limits(run);
        check_graph(run);
        check_patterns(run);
        check_turns(run);
        check_only_winners_count(run);
        self.files.check_verdict(run);
    }

    fn check_records(&mut self, by_operator: bool) {
        let run = self.bench.run();
        for record in &self.bench.records[self.seen..] {
            match &record.event {
                Event::RunStopped { stop: StopReason::Waiting } => {
                    assert!(run.inbox().next().is_some(), "parked on nothing");
                }
                Event::CircuitSet { agent, circuit } if circuit.state == CircuitState::Open => {
                    self.resting.insert(agent.clone());
                }
                Event::CircuitSet { agent, .. } => drop(self.resting.remove(agent)),
                Event::PaceSet { pace } => self.pace = *pace,
                Event::BreakpointHit { .. } => self.pace = Pace::Step,
                Event::PlanApproved { step } => self.keyed.extend(&run[*step].history.delegates),
                Event::StepReleased { step } => {
                    let StepSpec { kind, stage, origin, .. } = &run[*step].spec;
                    let free = kind.merges() || *stage == 0 && *origin == StepOrigin::Round;
                    assert!(by_operator || free || run.is_headless(), "{step} released itself");
                    self.keyed.insert(*step);
                }
                Event::AttemptStarted { step, .. } => {
                    assert!(
                        !self.resting.contains(run[*step].name()),
                        "{step} ignored the breaker"
                    );
                    let unkeyed = self.keyed.insert(*step);
                    assert!(!(unkeyed && self.pace == Pace::Step), "{step} started without a key");
                }
                _ => {}
            }
        }
        self.seen = self.bench.records.len();
    }
}

fn check_limits(run: &Run) {
    let limits = run.settings.limits;
    let count =
        |wanted: &dyn Fn(&Step) -> bool| run.running.iter().filter(|id| wanted(&run[**id])).count();
    assert!(count(&|step| !run.is_baseline(step.id)) <= limits.parallel);
    let steps = run.budget_limit(BudgetScope::Run, BudgetUnit::Steps).unwrap().amount;
    assert!(run.usage_of(BudgetScope::Run).steps as f64 <= steps);
    assert!(count(&|step| step.history.route.as_ref().is_some_and(|r| r.backend == "narrow")) <= 1);
    assert!(!run.workspace.is_in_place() || count(&|step| run.access(step) == Access::Write) <= 1);
    assert!(run.steps.iter().all(|step| step.spec.depth <= limits.depth));
}

fn check_graph(run: &Run) {
    for step in run.live_steps() {
        assert_eq!(step.is_running(), run.running.contains(&step.id));
        assert!(step.history.consecutive_failures <= MAX_ATTEMPTS);
        assert!(step.spec.after.iter().all(|job| run[*job].job == *job));
        let began = step.is_running() || step.is_completed();
        for dependency in run.depends_on(step) {
            let (id, ending) = (step.id, run[dependency].result());
            assert!(!run[dependency].is_superseded(), "{id} follows superseded {dependency}");
            assert!(!began || ending.is_some(), "{id} began before {dependency} ended");
        }
        if began && step.is_delegate() && step.spec.role != StepRole::FollowUp {
            assert!(
                step.spec
                    .after
                    .iter()
                    .all(|job| run.job_result(*job).unwrap().unblocks_dependents())
            );
        }
        assert!(run.lineage(step).all(|earlier| !earlier.is_superseded()));
    }
    for ask in run.inbox() {
        let step = ask.step.map(|step| &run[step]);
        assert!(step.is_none_or(|step| !step.is_superseded() && step.asks.contains(&ask.id)));
    }
    if run.status().name() == "completed" {
        assert!(run.live_steps().all(|step| step.result().is_some()), "completed too early");
    }
}

fn check_patterns(run: &Run) {
    assert!(run.rounds.iter().flat_map(|round| &round.jobs).is_sorted());
    assert!(run.rounds.iter().all(|round| !round.jobs.is_empty()));
    for (index, stage) in run.team.stages.iter().enumerate() {
        assert!(run.send_backs(index) <= stage.send_back_limit());
    }
    for pass in run.current_stage_runs() {
        assert!(pass.polls().count() <= pass.stage.max_rounds + 1);
    }
    for step in run.live_steps().filter(|step| step.is_completed() && step.next.is_none()) {
        assert!(
            run.output_schema(step).is_none() || step.history.structured_output.is_some(),
            "{} passed with no answer",
            step.id
        );
    }
    if run.verdict().is_some_and(|verdict| verdict.blocker().is_none()) {
        assert_eq!(run.stop().cloned(), Some(StopReason::Completed { blocking: None }));
        assert_eq!(run.objection(), None);
        let outputs = run.current_stage_runs().into_iter().flat_map(StageRun::outputs);
        let mut judges =
            outputs.filter(|job| run.output_schema(&run[*job]) == Some(OutputSchema::Verdict));
        assert!(judges.all(|job| run.review(job).is_some()));
    }
}
