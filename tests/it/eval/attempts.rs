//! `eval run`, `eval open` and `eval clean`, through the real binary.

mod resuming;
#[cfg(target_os = "linux")]
mod sealing;

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::model::{Answer, Model, Request};
use crate::support::sandbox::{Ran, Sandbox};
use crate::support::terminal::Terminal;

/// A test runner that runs each file in `tests/` with the functions of `lib.sh`, and prints TAP.
const RUNNER: &str = r#". ./lib.sh
status=0
for test in tests/*.sh; do
  if (. "./$test"); then echo "ok 1 - $test"; else echo "not ok 1 - $test"; status=1; fi
done
exit $status
"#;

/// The true fixes of the two tasks. Nothing in their parents or statements gives the numbers away.
const FIXES: [&str; 2] = ["first() { echo 48151; }", "second() { echo 62342; }"];

/// A shell project whose latest commits each add a function and its test.
pub struct Tasks<'a> {
    sandbox: &'a Sandbox,
}

impl<'a> Tasks<'a> {
    /// Makes the project with `count` tasks, and mines them. The config must have the check
    /// `sh check.sh`.
    pub fn mine(sandbox: &'a Sandbox, count: usize) -> Self {
        let tasks = Self { sandbox };
        sandbox.write("check.sh", RUNNER);
        sandbox.write("lib.sh", "zero() { echo 0; }\n");
        sandbox.write("tests/zero.sh", "[ \"$(zero)\" = 0 ]\n");
        tasks.sh("git init -q -b main; git config user.name T; git config user.email t@example.com
                  git add -A; git commit -qm Begin; git tag -am Start v0");
        for (name, number) in [("first", 48151), ("second", 62342)].into_iter().take(count) {
            tasks.sh(&format!(
                r#"echo '{name}() {{ echo {number}; }}' >> lib.sh
                   echo '[ "$({name})" = {number} ]' > tests/{name}.sh
                   git add -A; git commit -qm 'Add the function {name}, which prints its number'
                   git tag after-{name}"#
            ));
        }
        sandbox.exits(0, &["eval", "mine", "--output", &tasks.folder()]);
        tasks
    }

    pub fn folder(&self) -> String {
        self.sandbox.home().join("tasks").display().to_string()
    }

    #[track_caller]
    fn sh(&self, commands: &str) {
        let mut shell = Command::new("bash");
        shell.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", self.sandbox.home());
        let output = shell.args(["-ec", commands]).current_dir(self.sandbox.project()).output();
        assert!(output.as_ref().unwrap().status.success(), "{commands}: {output:?}");
    }

    /// Defines a team of one agent, both called `name`. `header` holds more lines for the agent.
    fn add_team(&self, name: &str, header: &str) {
        let config = self.sandbox.places().config;
        let agent =
            format!("---\nname: {name}\ndescription: A test\n{header}---\nYou are {name}.\n");
        self.sandbox.write(config.join(format!("agents/{name}.md")), agent);
        let team = format!("[[stage]]\nagent = '{name}'\n");
        self.sandbox.write(config.join(format!("teams/{name}.toml")), team);
    }

    #[track_caller]
    fn eval(&self, code: i32, subcommand: &str, flags: &[&str]) -> Ran {
        self.sandbox.exits(code, &[&["eval", subcommand, &self.folder()], flags].concat())
    }

    /// Evaluates these teams without an ask, and with the report as JSON.
    #[track_caller]
    pub fn run(&self, code: i32, teams: &[&str], flags: &[&str]) -> Ran {
        let teams: Vec<_> = teams.iter().flat_map(|team| ["--team", team]).collect();
        self.eval(code, "run", &[&teams[..], &["--yes", "--json"], flags].concat())
    }

    /// Every file or folder of this name among the attempts in the state folder.
    fn stored(&self, name: &str) -> Vec<PathBuf> {
        let mut walk = ignore::WalkBuilder::new(self.sandbox.places().state.join("attempts"));
        let entries = walk.standard_filters(false).build().flatten();
        entries.filter(|entry| entry.file_name() == name).map(|entry| entry.into_path()).collect()
    }
}

/// A project whose backend is `model`. `workspace` goes on in the table `[workspace]`.
fn project(model: &Model, workspace: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    configure(&sandbox, model, workspace);
    sandbox
}

fn configure(sandbox: &Sandbox, model: &Model, workspace: &str) {
    let backend = model.config("openai");
    sandbox.config(&format!("{backend}[workspace]\ncheck = 'sh check.sh'\n{workspace}"));
}

fn bash(command: &str) -> Answer {
    Answer::tool("Bash", json!({"command": command}))
}

fn append_command(line: &str) -> String {
    format!("echo '{line}' >> lib.sh")
}

/// Applies the true fix of the task in the request, and then says so.
fn solve(request: &Request) -> Answer {
    if !request.tool_results().is_empty() {
        return Answer::text("Done.");
    }
    let is_second = request.body.to_string().contains("Add the function second");
    bash(&append_command(FIXES[usize::from(is_second)]))
}

/// A team's entry in the report.
#[track_caller]
fn team(report: &Value, name: &str) -> Value {
    let found = report["teams"].as_array().unwrap().iter().find(|team| team["team"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {report:#}")).clone()
}

/// How many attempts a team has solved, has had graded, and has wrongly claimed to have solved.
#[track_caller]
fn score(report: &Value, name: &str) -> [u64; 3] {
    let team = team(report, name);
    ["solved", "attempts", "false_claims"].map(|key| team[key].as_u64().unwrap())
}

#[track_caller]
fn says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn it_states_the_most_that_it_can_spend_and_asks_first() {
    let model = Model::start(solve);
    let sandbox = project(&model, "[sandbox]\nports = [5432]\n");
    let tasks = Tasks::mine(&sandbox, 2);
    let folder = tasks.folder();
    let flags = ["--team", "solo", "--team", "hub", "--team", "solo", "--repeat", "3"];
    let refused = tasks.eval(2, "run", &[&flags[..], &["--budget", "1.50"]].concat());
    says(
        &refused.stderr,
        &[
            "12 attempts",
            "$1.50 each",
            "at most $18.00",
            "--yes",
            "sandbox.ports",
            "statement of 2 tasks",
        ],
    );

    let command = sandbox.command(["eval", "run", &folder, "--team", "solo"]);
    let mut declined = Terminal::start(&command, (120, 40));
    assert_eq!(declined.see("at most $10.00").see("[y/N]").press("n\r").exit(), 2);
    assert!(model.requests().is_empty());

    let mut agreed = Terminal::start(&command, (120, 60));
    assert_eq!(agreed.see("[y/N]").press("y\r").exit(), 0);
    says(&agreed.output(), &["[2/2]", "solved", "eval open"]);
    assert_eq!(score(&tasks.eval(0, "report", &["--json"]).json(), "solo"), [2, 2, 0]);
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn an_attempt_opens_in_the_app_and_stays_out_of_the_users_own_runs() {
    let model = Model::start(solve);
    let sandbox = project(&model, "");
    let tasks = Tasks::mine(&sandbox, 1);
    let report = tasks.run(0, &["solo"], &[]).json();
    let id = team(&report, "solo")["results"][0]["run"].as_str().unwrap().to_owned();

    let shown = tasks.eval(0, "open", &[&id[..4]]).stdout;
    says(&shown, &["completed: team solo", "Add the function first", "developer", ": solved"]);
    says(&tasks.eval(0, "open", &[&id, "--diff"]).stdout, &[&format!("+{}", FIXES[0])]);
    says(&tasks.eval(2, "open", &["nothing"]).stderr, &["no attempt"]);
    let mut app =
        Terminal::start(&sandbox.command(["eval", "open", &tasks.folder(), &id]), (120, 40));
    assert_eq!(app.see("Add the function first").see("developer").press("q").exit(), 0);

    assert_eq!(sandbox.exits(0, &["runs", "--all", "--json"]).json(), json!([]));
    assert!(!sandbox.project().join(".agents").exists());
    // Only the attempt's own checkout is left, and none of its worktrees.
    assert_eq!(tasks.stored("lib.sh").len(), 1);

    says(&tasks.eval(0, "clean", &[]).stdout, &["Removed 1 attempt"]);
    assert_eq!(tasks.stored("journal.db"), [] as [PathBuf; 0]);
    says(&tasks.eval(2, "open", &[&id]).stderr, &["has been removed"]);
    let calls = model.requests().len();
    assert_eq!(tasks.run(0, &["solo"], &[]).json(), report);
    assert_eq!(model.requests().len(), calls);
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn backends_and_models_are_compared_like_teams() {
    let model = Model::start(|request| match &*request.model {
        "strong" => solve(request),
        _ => Answer::text("Done."),
    });
    let other = format!("[backends.other]\nkind = 'anthropic'\nbase_url = '{}'\n", model.url());
    let sandbox = project(&model, &other);
    let flags = ["--backend", "mock", "--backend", "other", "--model", "strong", "--model", "weak"];
    let report = Tasks::mine(&sandbox, 1).run(0, &["solo"], &flags).json();
    let teams = report["teams"].as_array().unwrap().iter();
    let mut scores: Vec<_> =
        teams.map(|it| format!("{} {} {}", it["backend"], it["model"], it["solved"])).collect();
    scores.sort();
    let expected = r#""mock" "strong" 1, "mock" "weak" 0, "other" "strong" 1, "other" "weak" 0"#;
    assert_eq!(scores.join(", "), expected);
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn asks_are_decided_without_an_operator() {
    let model = Model::start(|request| {
        let is = |name: &str| request.system.contains(&format!("You are {name}."));
        match request.tool_results().len() {
            calls if is("spender") => bash(&format!("echo {calls}")),
            _ if is("quitter") => Answer::status(400, &[]),
            0 if request.last_user_text().contains("conflict") => bash("echo both > side"),
            0 if is("left") => bash(&format!("{}; echo left > side", append_command(FIXES[0]))),
            0 if is("right") => bash("echo right > side"),
            _ => Answer::text("Done."),
        }
    });
    let sandbox = project(&model, "");
    let tasks = Tasks::mine(&sandbox, 1);
    for name in ["spender", "quitter", "left", "right", "planner"] {
        tasks.add_team(name, "");
    }
    let stages = "[[stage]]\nagent = 'planner'\napprove = true\n\
                  [[stage]]\npattern = 'fan-out'\nagents = ['left', 'right']\n";
    sandbox.write(sandbox.places().config.join("teams/planner.toml"), stages);

    let report = tasks.run(0, &["planner", "spender", "quitter"], &["--budget", "0.5"]).json();
    assert_eq!(score(&report, "planner"), [1, 1, 0], "{report:#}");
    assert_eq!(score(&report, "quitter"), [0, 1, 0], "{report:#}");
    assert_eq!(score(&report, "spender"), [0, 1, 0], "{report:#}");
    let spender = team(&report, "spender");
    says(spender["results"][0]["outcome"]["reason"].as_str().unwrap(), &["$0.5 budget"]);
    assert!((0.5..0.6).contains(&spender["cost_usd"].as_f64().unwrap()), "{spender:#}");
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn a_consensus_loop_that_needs_a_sign_off_is_graded() {
    let model = Model::start(|request| {
        if request.tools.iter().any(|tool| tool == "Edit") {
            return solve(request);
        }
        let object = match request.last_user_text().contains("\"decision\"") {
            true => json!({"decision": {"action": "proceed", "reason": "It works"}}),
            false => {
                json!({"vote": {"verdict": "pass", "score": 1.0, "issues": [], "risk": "low"}})
            }
        };
        Answer::text(format!("```json\n{object}\n```"))
    });
    let sandbox = project(&model, "[consensus]\nmode = 'enterprise'\n");
    let report = Tasks::mine(&sandbox, 1).run(0, &["cfn-loop"], &[]).json();
    assert_eq!(score(&report, "cfn-loop"), [1, 1, 0], "{report:#}");
}

#[test]
fn it_refuses_to_run_without_the_sandbox() {
    let model = Model::start(solve);
    let sandbox = project(&model, "[sandbox]\nenabled = false\n");
    let refused = Tasks::mine(&sandbox, 1).run(2, &["solo"], &[]);
    says(&refused.stderr, &["reading the answer", "`sandbox.enabled = false`"]);
    assert!(model.requests().is_empty());
}
