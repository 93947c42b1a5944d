//! Seeded random choices: teams, settings and agents' replies.

use harness_tui::engine::patterns::PatternConfig;
use harness_tui::engine::patterns::command;
use harness_tui::engine::patterns::debate::Debate;
use harness_tui::engine::patterns::expert_pool::ExpertPool;
use harness_tui::engine::patterns::vote::Vote;
use harness_tui::engine::*;
use harness_tui::protocol::{OutputSchema, read_pasted};
use proptest::prelude::RngExt as _;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::{Value, json};

use super::bench::*;
use super::patterns::{ballot, board, vote};
use super::race::race;
use super::safeguards::{CLEAN, HIGH};

pub struct Dice(TestRng);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4)))
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.0.random_range(0..bound)
    }

    pub fn one_in(&mut self, n: usize) -> bool {
        self.below(n) == 0
    }

    pub fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }

    fn agents(&mut self) -> Vec<&'static str> {
        (0..=self.below(3)).map(|_| self.pick(&AGENTS)).collect()
    }

    fn request(&mut self) -> Value {
        let mut request = request(self.pick(&["sequential", "parallel"]), &self.agents());
        if self.one_in(3) {
            request["agents"][0]["depends_on"] = json!(self.pick(&AGENTS));
        }
        if self.one_in(5) {
            request["return_to"] = json!(self.pick(&AGENTS));
        }
        request["blocking"] = json!(!self.one_in(4));
        request
    }

    pub fn reply(&mut self) -> String {
        match self.below(8) {
            0..3 => delegation(self.request()),
            3 => QUESTION.into(),
            _ => "Done.".into(),
        }
    }

    pub fn reroute(&mut self) -> Reroute {
        let agent = self.one_in(3).then(|| self.pick(&AGENTS).into());
        Reroute { agent, backend: self.one_in(3).then(|| "narrow".into()), model: None }
    }

    fn stage(&mut self, index: usize) -> Stage {
        let (lead, agents) =
            (String::from("lead"), self.agents().into_iter().map(String::from).collect());
        let stage = match self.below(13) {
            0..3 => fan_out(&self.agents(), self.one_in(2).then_some("lead")),
            3 => stage(PatternConfig::Command(command::Command { run: "lint".into() })),
            4 => stage(PatternConfig::ExpertPool(ExpertPool {
                router: lead,
                experts: agents,
                optional: true,
            })),
            5 => stage(PatternConfig::Vote(Vote { mediator: lead, voters: agents })),
            6 => stage(PatternConfig::Debate(Debate {
                advocates: ["db", "api"].map(Into::into),
                challenger: lead,
                judges: agents,
            })),
            7 => board(
                &[("db", &["b"], &["a"]), ("api", &["a"], &["a", "b"]), ("web", &["b"], &[])],
                &[],
            ),
            8 => return Stage { approve: self.one_in(4), ..race(2 + self.below(2)) },
            _ => single(self.pick(&AGENTS)),
        };
        let on_fail = self.one_in(3).then(|| self.below(index + 1));
        Stage {
            on_fail,
            required_output: on_fail.map(|_| RequiredOutput::Verdict),
            approve: self.one_in(4),
            max_rounds: 2,
            ..stage
        }
    }

    /// What the step owes.
    pub fn structured_output(&mut self, form: Option<OutputSchema>, wild: bool) -> String {
        match form {
            None => "Done.".into(),
            Some(OutputSchema::Review | OutputSchema::Verdict) => {
                if wild && self.one_in(2) { HIGH } else { CLEAN }.into()
            }
            Some(OutputSchema::Ballot | OutputSchema::Sides) => ballot(),
            Some(OutputSchema::Vote { .. } | OutputSchema::Ruling { .. }) => {
                vote(1 + self.below(2))
            }
            Some(_) => unreachable!("loops have a game of their own"),
        }
    }

    pub fn launch(&mut self, launch: &mut NewRunSpec) {
        launch.team.stages = (0..=self.below(3)).map(|index| self.stage(index)).collect();
        for (agent, _) in &mut launch.agents {
            agent.safeguards.reflector = self.one_in(5).then(|| self.pick(&AGENTS).into());
            agent.safeguards.escalate_to = self.one_in(3).then(|| self.pick(&AGENTS).into());
        }
        launch.settings.limits.breaker.failures = 1 + self.below(4);
        if self.one_in(8) {
            let read = read_pasted(&delegation(self.request()), &AGENTS.map(String::from));
            launch.pasted = read.ok().map(|(request, _)| request);
        }
        let can_be_in_place = !launch.team.stages.iter().any(|it| it.pattern.needs_worktrees());
        if self.one_in(3) && can_be_in_place {
            launch.workspace = WorkspaceMode::InPlace { base: commit("base") };
        }
        if self.one_in(3) {
            headless(launch);
        }
        launch.agents[self.below(5)].0.backend = Some("narrow".into());
        launch.pace = self.pick(&[Pace::Step, Pace::Plan, Pace::Auto, Pace::Auto]);
        launch.settings.check = (!self.one_in(3)).then(|| self.pick(&["make", "lint"]).into());
        let limits = &mut launch.settings.limits;
        (limits.depth, limits.parallel) = (1 + self.below(3), 1 + self.below(4));
        limits.steps = self.pick(&[3, 200]);
    }
}
