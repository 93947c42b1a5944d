//! Feeds an engine as the hub would, and checks after each input that replay gives the same run.

use std::collections::BTreeMap;

use harness_tui::engine::patterns::PatternConfig;
use harness_tui::engine::patterns::fan_out::FanOut;
use harness_tui::engine::patterns::single::Single;
use harness_tui::engine::*;
use harness_tui::engine::{Agent, Limits, Stage, Team};
use harness_tui::turn::{Access, Commit, Failure, PermissionRequest, Reply, Usage};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

/// `lead` only reads; the others write.
pub const AGENTS: [&str; 5] = ["lead", "db", "api", "web", "ios"];

pub struct Bench {
    pub engine: Engine,
    pub now: Timestamp,
    pub records: Vec<EventEnvelope>,
    /// Those of the latest input.
    pub effects: Vec<Effect>,
    /// The model that steps report to have used.
    pub model: Option<&'static str>,
    /// The fold of the records, as the journal stores them.
    replayed: Option<Run>,
}

pub fn id(number: usize) -> StepId {
    StepId::from_index(number - 1)
}

pub fn stage(pattern: PatternConfig) -> Stage {
    let delegates = AGENTS.map(Into::into).into();
    Stage { delegates, ..Stage::new(pattern) }
}

pub fn single(agent: &str) -> Stage {
    stage(PatternConfig::Single(Single { agent: agent.into() }))
}

pub fn fan_out(agents: &[&str], aggregator: Option<&str>) -> Stage {
    let agents = agents.iter().map(|agent| (*agent).to_owned()).collect();
    stage(PatternConfig::FanOut(FanOut { agents, aggregator: aggregator.map(Into::into) }))
}

/// An attached run of `lead`, in worktrees, that stops for nothing.
pub fn launch() -> NewRunSpec {
    let agent = |name: &str| Agent { name: name.into(), ..Agent::default() };
    let access = |name| if name == "lead" { Access::Read } else { Access::Write };
    let backends = [
        ("main".into(), BackendCapabilities::default()),
        (
            "narrow".into(),
            BackendCapabilities { parallel: Some(1), ..BackendCapabilities::default() },
        ),
        (
            "program".into(),
            BackendCapabilities { is_program: true, ..BackendCapabilities::default() },
        ),
    ];
    NewRunSpec {
        task: "Add login".into(),
        review_target: None,
        images: Vec::new(),
        earlier_run: None,
        pasted: None,
        consensus: None,
        team: Team { name: "team".into(), stages: vec![single("lead")], ..Team::default() },
        agents: AGENTS.map(|name| (agent(name), access(name))).into(),
        workspace: WorkspaceMode::Worktrees { base: commit("base"), start: commit("base") },
        settings: RunSettings {
            effort: None,
            fallbacks: Default::default(),
            presence: OperatorPresence::Attached,
            backend: "main".into(),
            model: None,
            backends: BTreeMap::from(backends),
            limits: Limits::default(),
            own_budget: false,
            budget_set: false,
            check: None,
            check_follows_config: false,
            check_retries: 2,
            web: false,
        },
        pace: Pace::Auto,
    }
}

pub fn headless(launch: &mut NewRunSpec) {
    launch.settings.presence = OperatorPresence::Headless;
}

pub fn commit(name: &str) -> Commit {
    let id = || Commit(format!("{:0>64}", hex::encode(name)));
    Commit::try_from(name.to_owned()).unwrap_or_else(|_| id())
}

pub fn change(after: &str, file: &str) -> Change {
    Change { before: commit("before"), after: commit(after), files: vec![file.into()] }
}

pub fn request(kind: &str, agents: &[&str]) -> Value {
    let entry = |agent| json!({"agent": agent, "prompt": format!("Do the {agent} part")});
    json!({"type": kind, "agents": agents.iter().map(entry).collect::<Vec<_>>()})
}

pub fn delegation(request: Value) -> String {
    json!({"delegation_request": request}).to_string()
}

pub const QUESTION: &str = r#"{"question": {"text": "Which database?"}}"#;

pub fn replied(text: &str) -> AttemptResult {
    AttemptResult::Replied { reply: Reply { text: text.into(), ..Reply::default() }, heard: 0 }
}

pub fn conflict() -> AttemptResult {
    AttemptResult::Conflict { files: vec!["shared".into()], edit_in: None }
}

pub fn check_report(commit: Commit) -> CheckReport {
    CheckReport {
        tree: commit.0.clone(),
        commit,
        summary: None,
        changed_tests: Vec::new(),
        named_files: Vec::new(),
        dropped_rewrites: Vec::new(),
        obstacle: None,
    }
}

pub fn spent(usd: f64) -> StepUpdate {
    StepUpdate::Spent(Usage { usd, ..Usage::default() })
}

pub fn permission(call: &str) -> StepUpdate {
    StepUpdate::Permission(PermissionRequest {
        call: call.into(),
        tool: "Bash".into(),
        subject: "make".into(),
        reason: "no rule".into(),
        rules: vec!["Bash(make *)".into()],
        diff: None,
    })
}

pub fn brief(model: Option<&str>) -> StepUpdate {
    let (system, prompt) = (String::new(), "prompt".to_owned());
    StepUpdate::PromptSent(SentPrompt {
        system,
        prompt,
        tools: Vec::new(),
        model: model.map(str::to_owned),
        work_dir: None,
    })
}

impl Drop for Bench {
    fn drop(&mut self) {
        let briefing = |record: &&EventEnvelope| matches!(record.event, Event::PromptSent { .. });
        for record in self.records.iter().filter(|r| std::thread::panicking() && !briefing(r)) {
            println!("{}", json!(record.event));
        }
    }
}

impl Bench {
    pub fn new(adjust: impl FnOnce(&mut NewRunSpec)) -> Self {
        let mut launch = launch();
        adjust(&mut launch);
        let now = Timestamp::UNIX_EPOCH;
        let engine = Engine::start(launch, now);
        let mut bench = Self {
            engine,
            now,
            records: Vec::new(),
            effects: Vec::new(),
            model: Some("sonnet"),
            replayed: None,
        };
        bench.store();
        bench
    }

    /// Step 1 has asked for these agents, which are steps 2 and up; the next gets their results.
    pub fn planned(kind: &str, agents: &[&str], adjust: impl FnOnce(&mut NewRunSpec)) -> Self {
        let mut bench = Self::new(adjust);
        bench.reply(1, &delegation(request(kind, agents)));
        bench
    }

    pub fn run(&self) -> &Run {
        self.engine.run()
    }

    pub fn step(&self, number: usize) -> &Step {
        &self.run()[id(number)]
    }

    pub fn feed(&mut self, input: Input) -> Result<(), CommandError> {
        self.now += SignedDuration::from_millis(1);
        let (handled, stored) = (self.engine.handle(input, self.now), self.records.len());
        self.store();
        if handled.is_err() {
            assert_eq!((self.records.len(), &self.effects), (stored, &Vec::new()));
        }
        handled
    }

    fn store(&mut self) {
        let output = self.engine.take_output().unwrap();
        for record in output.records {
            let record = serde_json::from_str(&serde_json::to_string(&record).unwrap()).unwrap();
            match &mut self.replayed {
                Some(run) => run.apply(&record).unwrap(),
                None => self.replayed = Some(Run::new(&record).unwrap()),
            }
            self.records.push(record);
        }
        assert_eq!(self.replayed.as_ref(), Some(self.engine.run()));
        self.effects = output.effects;
    }

    /// The hub dies, and the next one finds only the journal.
    pub fn reopen(&mut self) {
        self.engine = Engine::reopen(self.replayed.clone().unwrap());
    }

    #[track_caller]
    pub fn command(&mut self, command: OperatorCommand) {
        self.feed(Input::Command(command)).unwrap();
    }

    #[track_caller]
    pub fn refuses(&mut self, command: OperatorCommand, cause: &str) {
        let said = self.feed(Input::Command(command)).unwrap_err().to_string();
        assert!(said.contains(cause), "{said}");
    }

    #[track_caller]
    pub fn news(&mut self, step: usize, news: StepUpdate) {
        assert!(self.step(step).is_running(), "step {step} is {}", self.step(step).status().name());
        self.feed(Input::Step(id(step), news)).unwrap();
    }

    #[track_caller]
    pub fn finish(&mut self, step: usize, outcome: AttemptResult, files: Option<Change>) {
        self.news(step, brief(self.model));
        self.news(step, StepUpdate::Finished { outcome, files });
    }

    #[track_caller]
    pub fn reply(&mut self, step: usize, text: &str) {
        self.finish(step, replied(text), None);
    }

    /// The step completes, as the commit `cSTEP`.
    #[track_caller]
    pub fn write(&mut self, step: usize, file: &str) {
        self.finish(step, replied("Written."), Some(change(&format!("c{step}"), file)));
    }

    #[track_caller]
    pub fn fail(&mut self, step: usize, failure: Failure) {
        self.finish(step, AttemptResult::Failed(failure), None);
    }

    #[track_caller]
    pub fn keep_failing(&mut self, step: usize) {
        for _ in 0..MAX_ATTEMPTS {
            self.fail(step, Failure::Fault("boom".into()));
        }
    }

    #[track_caller]
    pub fn check(&mut self, step: usize, error: Option<&str>) {
        let outcome =
            AttemptResult::Checked { output: String::new(), error: error.map(Into::into) };
        self.finish(step, outcome, None);
    }

    /// Answers the oldest open ask.
    #[track_caller]
    pub fn answer(&mut self, choice: Choice, text: Option<&str>) {
        let ask = self.run().inbox().next().expect("an open ask").id;
        self.command(OperatorCommand::Answer { ask, choice, text: text.map(Into::into) });
    }

    /// Jumps to the next deadline, and says how many seconds away it was.
    pub fn sleep(&mut self) -> i64 {
        let deadline = self.run().next_deadline().unwrap();
        let seconds = deadline.duration_since(self.now).as_secs();
        self.now = deadline;
        self.feed(Input::Tick).unwrap();
        seconds
    }

    pub fn running(&self) -> Vec<usize> {
        self.run().running.iter().map(|step| step.index() + 1).collect()
    }

    pub fn is_idle(&self) -> bool {
        self.run().running.is_empty()
    }

    pub fn statuses(&self) -> String {
        self.run().steps.iter().map(|step| step.status().name()).collect::<Vec<_>>().join(" ")
    }

    pub fn asks(&self) -> String {
        self.run().inbox().map(|ask| ask.kind.name()).collect::<Vec<_>>().join(" ")
    }

    pub fn wait(&self, step: usize) -> String {
        self.run().wait(self.step(step)).unwrap().to_string()
    }

    /// What the step's agent remembers having said.
    pub fn conversation(&self, step: usize) -> Vec<String> {
        let exchanges = self.run().conversation(self.step(step));
        exchanges.iter().map(|exchange| exchange.reply.headline()).collect()
    }
}
