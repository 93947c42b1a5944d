//! No mix of votes, failures, proposals and debugging passes a tree that hasn't earned it.
//!
//! The test keeps its own books of what each step really did, and trusts none of the hub's sums.

use std::collections::BTreeMap;

use proptest::prelude::*;

use super::*;
use crate::engine::properties::config;
use crate::engine::world::Dice;
use harness_tui::engine::patterns::consensus_loop::Role;

/// What a take's last attempt did.
enum Deed {
    Gate { tree: String, passed: bool },
    Vote { tree: String, seat: usize, score: f64, fails: bool },
}

struct Game {
    bench: Bench,
    dice: Dice,
    books: BTreeMap<Take, Deed>,
}

impl Game {
    fn new(seed: u64) -> Self {
        let mut dice = Dice::new(seed);
        let bench =
            looping(dice.pick(&["auto", "mvp", "mvp", "standard", "enterprise"]), |launch| {
                if dice.one_in(5) {
                    launch.settings.check = None;
                }
                launch.settings.limits.steps = usize::MAX;
                terms(launch).weights =
                    VALIDATORS.map(|name| (name.into(), dice.pick(&[0.0, 1.0, 1.0, 50.0]))).into();
            });
        Self { bench, dice, books: BTreeMap::new() }
    }

    /// A tree is named by the last change that is still part of the run.
    fn tree(&self) -> String {
        let run = self.bench.run();
        let jobs = run.rounds.iter().flat_map(Round::all);
        let changes = jobs.filter_map(|job| run[job].commit().filter(|_| run[job].is_completed()));
        changes.last().cloned().unwrap_or_else(|| commit("base")).0
    }

    fn play(&mut self) {
        let running = self.bench.running();
        let ask = self.bench.run().inbox().next().cloned();
        match (self.dice.below(12), ask) {
            (0, _) => self.meddle(),
            _ if self.bench.run().rewinds.in_progress().is_some() && running.is_empty() => {
                self.bench.feed(Input::Restored(RestoreResult::Done { tip: None })).unwrap();
            }
            _ if !running.is_empty() => {
                let step = self.dice.pick(&running);
                self.end(step);
            }
            (_, Some(ask)) => {
                let choice = self.dice.pick(ask.kind.choices());
                self.try_to(OperatorCommand::Answer {
                    ask: ask.id,
                    choice,
                    text: Some("opus".into()),
                });
            }
            _ if self.bench.run().next_deadline().is_some() => drop(self.bench.sleep()),
            _ => [OperatorCommand::Resume, OperatorCommand::SetPace { pace: Pace::Auto }]
                .into_iter()
                .for_each(|command| self.try_to(command)),
        }
    }

    fn try_to(&mut self, command: OperatorCommand) {
        let _ = self.bench.feed(Input::Command(command));
    }

    fn meddle(&mut self) {
        let steps = self.bench.run().steps.len();
        let step = id(steps - self.dice.below(steps.min(6)));
        let mode = self.dice.pick(&["mvp", "standard", "enterprise"]).into();
        let command = self.dice.pick(&[
            OperatorCommand::SetPace { pace: Pace::Step },
            OperatorCommand::Skip { step },
            OperatorCommand::Cancel { step },
            OperatorCommand::AnswerByHand { step, text: score(1.0) },
            OperatorCommand::AnswerByHand { step, text: proposal("proceed") },
            OperatorCommand::AddStep { agent: "db".into(), prompt: "Also".into(), after: None },
            OperatorCommand::Rewind { step, prompt: None, to: Reroute::default() },
            OperatorCommand::UndoRewind,
            OperatorCommand::SetMode { mode },
            OperatorCommand::Interrupt,
        ]);
        self.try_to(command);
    }

    fn end(&mut self, number: usize) {
        let step = self.bench.step(number);
        let (take, is_gate, is_check) =
            (step.this_take(), step.spec.role == StepRole::Gate, step.spec.kind.is_command());
        let role = Role::of(step);
        let is_merge = step.spec.kind.merges();
        // A vote is on the tree that its gate saw, even if an added step has changed it since.
        let earlier = self.bench.run().live_steps().filter(|earlier| earlier.id < step.id);
        let gate_diff = earlier.filter_map(|earlier| earlier.history.gate_diff.as_ref()).last();
        let tree = match (role, gate_diff) {
            (Some(Role::Score(_)), Some(gate_diff)) => gate_diff.commit.0.clone(),
            _ => self.tree(),
        };
        let dice = &mut self.dice;
        self.books.remove(&take);
        match role {
            _ if is_merge => self.bench.finish(number, AttemptResult::Merged, None),
            _ if is_gate => {
                let (passed, files) = (!dice.one_in(5), ["a.rs"]);
                self.bench.news(number, evidence(&tree, if tree == "base" { &[] } else { &files }));
                self.books.insert(take, Deed::Gate { tree, passed });
                self.bench.check(number, (!passed).then_some("exit code 1"));
            }
            _ if is_check => self.bench.check(number, None),
            _ if dice.one_in(12) => {
                let failure = dice.pick(&[Failure::Fault("boom".into()), Failure::Cancelled]);
                self.bench.fail(number, failure);
            }
            _ if dice.one_in(12) => self.bench.reply(number, "All good. PASS, 1.0, proceed."),
            Some(Role::Score(seat)) => {
                let score = dice.pick(&[1.0, 1.0, 1.0, 1.0, 0.97, 0.95, 0.9, 0.85, 0.6, 7.0]);
                let (fails, risk) = (dice.one_in(15), dice.one_in(20).then_some("high"));
                let verdict = if fails { "fail" } else { "pass" };
                let vote = json!({"vote": {"verdict": verdict, "score": score, "risk": risk}});
                if score <= 1.0 {
                    self.books.insert(take, Deed::Vote { tree, seat, score, fails });
                }
                self.bench.reply(number, &vote.to_string());
            }
            Some(Role::Decide) => {
                let action = ["proceed", "proceed", "proceed", "iterate", "escalate", "abort"];
                self.bench.reply(number, &proposal(dice.pick(&action)));
            }
            _ => {
                let files = change(dice.pick(&["a", "b", "c", "d", "e", "base"]), "a.rs");
                self.bench.finish(number, replied("Done."), Some(files));
            }
        }
    }

    /// Holds the books against the run, at the moment when its loop lets the work through.
    fn audit(&self, decision: &Decision) {
        let (run, tree, mode) = (self.bench.run(), self.tree(), &decision.mode);
        let jobs = run.rounds.iter().flat_map(|round| &round.jobs).map(|job| &run[*job]);
        let deeds: Vec<_> = jobs.filter_map(|job| self.books.get(&job.this_take())).collect();
        let gate = deeds.iter().rfind(|deed| matches!(deed, Deed::Gate { .. }));
        assert!(matches!(gate, Some(Deed::Gate { tree: seen, passed: true }) if *seen == tree));
        assert_ne!(tree, "base");
        assert!(run.settings.check.is_some() || mode.name == "mvp");

        let vote = |wanted| {
            deeds.iter().rev().find_map(|deed| match deed {
                Deed::Vote { tree: seen, seat, score, fails }
                    if *seen == tree && *seat == wanted =>
                {
                    Some(if *fails { f64::MIN } else { *score })
                }
                _ => None,
            })
        };
        let sum: f64 = (0..mode.validators).map(|seat| vote(seat).expect("an empty seat")).sum();
        assert!(sum / mode.validators as f64 > mode.threshold - 1e-6);
        assert_eq!(Some(mode), run.mode());
    }
}

/// Whether the work was accepted with no override.
fn played(seed: u64) -> bool {
    let mut game = Game::new(seed);
    for _ in 0..150 {
        let seen = game.bench.records.len();
        game.play();
        for record in &game.bench.records[seen..] {
            if let Event::Decided { decision } = &record.event
                && decision.action == ProposedAction::Proceed
                && decision.cause != DecisionCause::Override
            {
                game.audit(decision);
            }
        }
        let run = game.bench.run();
        if run.status().name() == "completed" {
            let last =
                run.loops().next().and_then(StageRun::iteration).and_then(Iteration::decision);
            let Decision { action, cause, mode, .. } = last.expect("a decision");
            assert!(*action == ProposedAction::Proceed && (cause.is_operators() || !mode.sign_off));
            return *cause != DecisionCause::Override;
        }
    }
    false
}

proptest! {
    #![proptest_config(ProptestConfig { cases: config().cases / 4, ..config() })]

    #[test]
    fn no_tree_passes_that_failed_its_check_or_missed_the_threshold(seed: u64) {
        played(seed);
    }
}

#[test]
fn the_random_games_do_reach_honest_passes() {
    assert!((0..12).filter(|seed| played(*seed)).count() >= 3);
}
