//! Runs to draw: a real engine on a pretend clock, and what its agents stream.

use harness_tui::engine::patterns::PatternConfig;
use harness_tui::engine::patterns::fan_out::FanOut;
use harness_tui::engine::patterns::single::Single;
use harness_tui::engine::{
    Agent, AttemptResult, BackendCapabilities, Breakpoint, Engine, Input, Limits, NewRunSpec,
    OperatorCommand, OperatorPresence, Pace, Reroute, RestoreResult, RunSettings, Stage, Step,
    StepId, StepUpdate, Take, Team, WorkspaceMode,
};
use harness_tui::store::TranscriptEntry;
use harness_tui::tui::view::{Appearance, Diff, Scene, Transcript};
use harness_tui::turn::{Access, Activity, Failure, FileEdit, PermissionRequest, Reply, Usage};
use harness_tui::workspace::{ChangeKind, FileChange, LineMap};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

pub struct Play {
    pub engine: Engine,
    pub now: Timestamp,
    pub look: Appearance,
}

pub fn id(number: usize) -> StepId {
    StepId::from_index(number - 1)
}

pub fn agent(name: &str, color: Option<&str>) -> Agent {
    Agent { name: name.into(), color: color.map(Into::into), ..Agent::default() }
}

pub fn stage(pattern: PatternConfig, delegates: &[Agent]) -> Stage {
    let delegates = delegates.iter().map(|agent| agent.name.clone()).collect();
    Stage { delegates, ..Stage::new(pattern) }
}

pub fn specialists() -> Vec<Agent> {
    let names = ["architect", "backend", "database", "designer", "devops", "frontend", "ios"];
    let colors = ["blue", "red", "green", "yellow", "orange", "cyan", "pink"];
    names.into_iter().zip(colors).map(|(name, color)| agent(name, Some(color))).collect()
}

impl Play {
    pub fn start(stage: Stage, agents: Vec<Agent>, parallel: usize) -> Self {
        Self::staged(vec![stage], agents, parallel)
    }

    pub fn staged(stages: Vec<Stage>, agents: Vec<Agent>, parallel: usize) -> Self {
        let settings = RunSettings {
            effort: None,
            fallbacks: Default::default(),
            presence: OperatorPresence::Attached,
            backend: "claude".into(),
            model: None,
            backends: ["claude", "local"]
                .map(|name| (name.into(), BackendCapabilities::default()))
                .into(),
            limits: Limits { parallel, steps: 5_000, ..Limits::default() },
            own_budget: false,
            budget_set: false,
            check: None,
            check_follows_config: false,
            check_retries: 2,
            web: false,
        };
        let launch = NewRunSpec {
            task: "Add user authentication".into(),
            review_target: None,
            images: Vec::new(),
            earlier_run: None,
            pasted: None,
            team: Team { name: "hub".into(), stages, ..Team::default() },
            consensus: None,
            agents: agents.into_iter().map(|agent| (agent, Access::None)).collect(),
            workspace: WorkspaceMode::None,
            settings,
            pace: Pace::Auto,
        };
        let now = Timestamp::from_second(1_800_000_000).unwrap();
        Self { engine: Engine::start(launch, now), now, look: Appearance::default() }
    }

    pub fn fan_out(names: impl IntoIterator<Item = String>, parallel: usize) -> Self {
        let names: Vec<_> = names.into_iter().collect();
        let agents = names.iter().map(|name| agent(name, None)).collect();
        Self::start(
            stage(PatternConfig::FanOut(FanOut { agents: names, aggregator: None }), &[]),
            agents,
            parallel,
        )
    }

    pub fn crowd(size: usize, parallel: usize) -> Self {
        Self::fan_out((1..=size).map(|number| format!("worker-{number:02}")), parallel)
    }

    /// The architect is at work on step 1.
    pub fn hub() -> Self {
        let agents = specialists();
        Self::start(
            stage(PatternConfig::Single(Single { agent: "architect".into() }), &agents[1..]),
            agents,
            4,
        )
    }

    /// A plan is half done, with a long pause in it, a second attempt, a nested request and an ask.
    pub fn midway() -> Self {
        let mut play = Self::hub();
        play.command(OperatorCommand::SetPace { pace: Pace::Step });
        play.after(22).reply(1, &plan());
        play.after(900).command(OperatorCommand::Dispatch { step: Some(id(2)) });
        play.command(OperatorCommand::Dispatch { step: Some(id(4)) });
        play.after(12).fail(2, Failure::Fault("the server answered 500".into()));
        let request = json!({"delegation_request": {"agent": "designer", "prompt": "Pick the form's colours"}});
        play.after(8).reply(4, &request.to_string());
        play.command(OperatorCommand::Dispatch { step: Some(id(8)) });
        play.after(28).reply(2, "The table is in.");
        play.command(OperatorCommand::Dispatch { step: Some(id(3)) });
        play.command(OperatorCommand::SetBreakpoint { breakpoint: Breakpoint::Step(id(5)) });
        let to = Reroute { backend: Some("local".into()), ..Reroute::default() };
        play.command(OperatorCommand::Reroute { step: id(5), to });
        let permission = PermissionRequest {
            call: "npm".into(),
            tool: "Bash".into(),
            subject: "npm test".into(),
            reason: String::new(),
            rules: Vec::new(),
            diff: None,
        };
        play.after(31).handle(Input::Step(id(3), StepUpdate::Permission(permission)));
        play
    }

    pub fn scene(&self) -> Scene<'_> {
        Scene { run: self.engine.run(), appearance: &self.look, now: self.now }
    }

    pub fn step(&self, number: usize) -> &Step {
        &self.engine.run()[id(number)]
    }

    pub fn after(&mut self, seconds: i64) -> &mut Self {
        self.now += SignedDuration::from_secs(seconds);
        self
    }

    pub fn command(&mut self, command: OperatorCommand) {
        self.handle(Input::Command(command));
    }

    pub fn reply(&mut self, step: usize, text: &str) {
        let usage = Usage { output: 900, usd: 0.07 + step as f64 / 50.0, ..Usage::default() };
        self.handle(Input::Step(id(step), StepUpdate::Spent(usage)));
        let reply = Reply { text: text.into(), ..Reply::default() };
        self.finish(step, AttemptResult::Replied { reply, heard: 0 });
    }

    pub fn rewind(&mut self, step: usize) {
        self.command(OperatorCommand::Rewind {
            step: id(step),
            prompt: None,
            to: Reroute::default(),
        });
        self.handle(Input::Restored(RestoreResult::Done { tip: None }));
    }

    pub fn fail(&mut self, step: usize, failure: Failure) {
        self.finish(step, AttemptResult::Failed(failure));
    }

    fn finish(&mut self, step: usize, outcome: AttemptResult) {
        assert!(self.step(step).is_running(), "step {step} isn't running");
        self.handle(Input::Step(id(step), StepUpdate::Finished { outcome, files: None }));
    }

    pub fn handle(&mut self, input: Input) {
        self.engine.handle(input, self.now).unwrap();
    }
}

pub fn plan() -> String {
    let request = json!({"plan": "Store users first, then build on them.", "delegation_request": {
    "type": "parallel",
    "agents": [
        {"agent": "database", "prompt": "Add the `users` table"},
        {"agent": "backend", "prompt": "Write the login and logout endpoints", "depends_on": "database"},
        {"agent": "frontend", "prompt": "Build the login form"},
        {"agent": "ios", "prompt": "Build the login screen", "depends_on": "backend"},
        {"agent": "devops", "prompt": "Add the session secret to the deployment"},
    ]}});
    format!("Here is the plan.\n\n```json\n{request:#}\n```\n")
}

pub const HUNKS: &str = "\
@@ -8,5 +8,6 @@ export function routes(app) {
   // Sessions last a day.
-  const ttl = 3600;
-  app.post('/login', checkPassword);
+  const ttl = 86400;
+  app.post('/login', rateLimit(5), checkPassword);
+  app.post('/logout', endSession);
   return app;
 }
@@ -98,2 +99,2 @@
-export default routes;
+export { routes };
 // 完了
";

pub const MARKDOWN: &str = r#"## The login route

The schema is in, so **the route** is next. It follows [the guide](https://example.com/auth) and uses `argon2id`.

1. Look the user up
   - without case
2. Compare the hash

> Never log a password.

| Route | Status | Meaning |
|---|--:|---|
| `/login` | 200 | A session begins, and its cookie is set |
| `/logout` | 204 | It ends |

```rust
/// Whether the password fits.
fn check(user: &User, password: &str) -> bool {
    verify(&user.hash, password, 3).is_ok() && password != "secret"
}
```
"#;

pub fn say(text: &str) -> Activity {
    Activity::Text { text: text.into() }
}

pub fn call(id: &str, tool: &str, subject: &str) -> Activity {
    Activity::ToolStarted { call: id.into(), tool: tool.into(), subject: subject.into() }
}

pub fn result(id: &str, output: &str) -> Activity {
    Activity::ToolEnded { call: id.into(), output: output.into(), failed: false, edit: None }
}

pub fn entries(activities: impl IntoIterator<Item = Activity>) -> Vec<TranscriptEntry> {
    let take = Take { step: id(1), take: 0 };
    activities
        .into_iter()
        .zip(0..)
        .map(|(activity, position)| TranscriptEntry { take, position, activity })
        .collect()
}

pub fn transcript(activities: impl IntoIterator<Item = Activity>) -> Transcript {
    let mut transcript = Transcript::agent();
    entries(activities).into_iter().for_each(|entry| transcript.push(entry));
    transcript
}

/// What step 3 of [`Play::midway`] has streamed.
pub fn backend_at_work() -> Transcript {
    let edit = FileEdit { path: "src/routes.js".into(), diff: HUNKS.into(), added: 4, removed: 3 };
    let mut transcript = transcript([
        Activity::Thought { text: "The routes are all in one file.\nStart there.".into() },
        call("read", "Read", "src/routes.js"),
        result("read", "import express from 'express';\nconst needle = 1;\n"),
        call("grep", "Grep", "session("),
        Activity::ToolEnded {
            call: "grep".into(),
            output: "unclosed group".into(),
            failed: true,
            edit: None,
        },
        say("The schema is in, so the **login route** is next."),
        call("edit", "Edit", "src/routes.js"),
        Activity::ToolEnded {
            call: "edit".into(),
            output: String::new(),
            failed: false,
            edit: Some(edit),
        },
        Activity::Message { text: "Run the tests before you go on.".into() },
        Activity::Notice { text: "The stream was cut; trying again.".into() },
        call("npm", "Bash", "npm test"),
    ]);
    transcript.set_header("Asked by architect", "Write the login and logout endpoints");
    transcript
}

pub fn changes() -> Diff {
    let file = |path: &str, kind, added, removed| FileChange {
        path: path.into(),
        old_path: None,
        kind,
        added,
        removed,
        binary: added + removed == 0,
        real_paths: Vec::new(),
    };
    let mut diff = Diff::new(vec![
        file("src/routes.js", ChangeKind::Modified, 4, 3),
        file("src/server/middleware/security/rate-limit.js", ChangeKind::Added, 84, 0),
        file("web/logo.png", ChangeKind::Deleted, 0, 0),
    ]);
    diff.set_hunks(HUNKS, &[], &LineMap::default());
    diff
}
