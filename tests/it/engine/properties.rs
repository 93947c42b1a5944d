//! What holds for every run. `PROPTEST_CASES` sets how many are tried.

use harness_tui::engine::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::world::{Dice, World};

pub fn config() -> ProptestConfig {
    let usual = ProptestConfig::default();
    ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..usual
    }
}

fn played(seed: u64, moves: usize) -> World {
    let mut world = World::new(seed);
    (0..moves).for_each(|_| world.act());
    world
}

/// Reads all that a screen or a listing would.
fn look_at(run: &Run) {
    for step in &run.steps {
        let _ = (run.wait(step), run.conversation(step), run.parents(step), run.job_files(step.id));
        let _ = (
            run.output_schema(step),
            run.stage_run_of(step.id).map(|pass| (pass.inputs().len(), pass.winner())),
        );
        if let Some(StepResult::Blocked { by }) = step.result() {
            assert!(run.step(*by).is_some());
        }
    }
    run.steps.iter().take(2).for_each(|step| drop(run.plan_rewind(step.id)));
    let _ = (
        run.heads(),
        run.status().name(),
        run.inbox().map(|ask| run.describe(ask)).collect::<Vec<_>>(),
    );
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn every_run_keeps_the_rules_and_ends(seed: u64, moves in 0..120_usize) {
        played(seed, moves).wind_down();
    }

    /// The world holds each verdict to its own record of what the check has passed. This makes sure
    /// that the operator goes on meddling after the run has ended, too.
    #[test]
    fn no_commands_of_the_operator_pass_files_that_the_check_has_not(seed: u64) {
        let mut world = played(seed, 20);
        for _ in 0..3 {
            world.wind_down();
            (0..12).for_each(|_| world.act());
        }
        world.wind_down();
    }

    #[test]
    fn a_shuffled_journal_is_refused_or_safe_to_read_and_resume(seed: u64) {
        let bench = played(seed, 40).bench;
        let (records, mut dice) = (&bench.records, Dice::new(seed));
        let mut run = Run::new(&records[0]).unwrap();
        for next in &records[1..] {
            let event = match dice.below(12) {
                0 => continue,
                1 => records[dice.below(records.len())].event.clone(),
                _ => next.event.clone(),
            };
            let mut further = run.clone();
            if further.apply(&EventEnvelope { seq: run.seq + 1, at: next.at, event }).is_ok() {
                run = further;
            }
        }
        look_at(&run);
        let mut engine = Engine::reopen(run);
        for command in [OperatorCommand::Interrupt, OperatorCommand::Resume, OperatorCommand::DispatchReady] {
            let _ = engine.handle(Input::Command(command), bench.now);
        }
        look_at(engine.run());
    }
}
