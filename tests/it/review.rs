//! Runs in worktrees and in place, and what the operator does with their changes.

mod apply;
mod checks;
mod conflicts;
mod discard;
mod in_place;
mod interruptions;
mod rewind;
mod unreadable;
mod worktrees;

use std::process::Command;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::model::{Answer, Model, Request};
use crate::support::sandbox::{Ran, Sandbox};

const AGENTS: [&str; 5] = ["lead", "ann", "bob", "cat", "dan"];

/// A repository with one commit, and a team whose `lead` may ask the others for help.
///
/// The mock does what a prompt says: `sh: COMMAND` runs a command, `write: PATH TEXT` uses the
/// Write tool. So a test's plan is its whole script.
struct Fixture {
    sandbox: Sandbox,
    model: Model,
    plan: Arc<Mutex<Value>>,
}

impl Fixture {
    fn new() -> Self {
        let fixture = Self::without_git();
        fixture.git(&["init", "--quiet", "--initial-branch=main"]);
        fixture.git(&["add", "--all"]);
        fixture.git(&["commit", "--quiet", "--message=Begin"]);
        fixture
    }

    fn without_git() -> Self {
        let sandbox = Sandbox::new();
        sandbox.write("notes.txt", "one\ntwo\nthree\nfour\nfive\n");
        let own = sandbox.places().config;
        for agent in AGENTS {
            let tools = if agent == "lead" { "Read" } else { "Read, Write, Bash" };
            let file = format!(
                "---\nname: {agent}\ndescription: Helps.\ntools: {tools}\n---\nI am {agent}."
            );
            sandbox.write(own.join(format!("agents/{agent}.md")), file);
        }
        let team = "[[stage]]\nagent = \"lead\"\ndelegates = [\"ann\", \"bob\", \"cat\", \"dan\"]";
        sandbox.write(own.join("teams/crew.toml"), team);
        let plan = Arc::new(Mutex::new(Value::Null));
        let current = plan.clone();
        let model = Model::start(move |request| {
            let plan = current.lock().unwrap().clone();
            obey(request, &plan)
        });
        let fixture = Self { sandbox, model, plan };
        fixture.configure("");
        fixture
    }

    fn configure(&self, more: &str) {
        let model = self.model.config("openai");
        self.sandbox.config(&format!("{model}\n[permissions]\nallow = [\"Bash\"]\n{more}"));
    }

    /// The config that lets commands leave signs for the test in `~/signs`.
    fn signs(&self) -> &'static str {
        std::fs::create_dir_all(self.sandbox.home().join("signs")).unwrap();
        "[sandbox]\nwrite = '~/signs'\n"
    }

    /// Each entry is an agent, its prompt, and the agents that it waits for.
    fn set_plan(&self, entries: &[(&str, &str, &[&str])]) {
        let entry = |(agent, prompt, after): &(&str, &str, &[&str])| json!({"agent": agent, "prompt": prompt, "depends_on": after});
        let agents: Vec<_> = entries.iter().map(entry).collect();
        *self.plan.lock().unwrap() =
            json!({"delegation_request": {"type": "parallel", "agents": agents}});
    }

    /// Starts a run, and checks its exit code.
    #[track_caller]
    fn run(&self, code: i32, flags: &[&str], entries: &[(&str, &str, &[&str])]) -> Ran {
        self.set_plan(entries);
        self.cli(code, &[&["run", "Do it", "--team", "crew"], flags].concat())
    }

    #[track_caller]
    fn cli(&self, code: i32, args: &[&str]) -> Ran {
        self.sandbox.exits(code, args)
    }

    fn show(&self) -> Value {
        self.cli(0, &["show", "--json"]).json()
    }

    /// Answers the one open ask, which must be of this kind.
    #[track_caller]
    fn answer(&self, kind: &str, choice: &str) {
        let asks = self.show()["asks"].take();
        assert_eq!((asks.as_array().unwrap().len(), asks[0]["kind"].as_str()), (1, Some(kind)));
        self.cli(0, &["answer", asks[0]["id"].as_str().unwrap(), choice]);
    }

    fn changed(&self, args: &[&str]) -> Vec<String> {
        let files = self.cli(0, &[&["diff", "--json"], args].concat()).json();
        files
            .as_array()
            .unwrap()
            .iter()
            .map(|file| file["path"].as_str().unwrap().to_owned())
            .collect()
    }

    /// The first request of each of an agent's turns.
    fn turns(&self, agent: &str) -> Vec<Request> {
        let mut requests = self.model.requests();
        requests.retain(|request| is_for(request, agent) && request.tool_results().is_empty());
        requests
    }

    fn exists(&self, path: &str) -> bool {
        self.sandbox.project().join(path).exists()
    }

    #[track_caller]
    fn git(&self, args: &[&str]) -> String {
        let mut git = Command::new("git");
        git.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", self.sandbox.home());
        git.args(["-c", "user.name=Test", "-c", "user.email=test@example.com"]);
        let output = git.args(args).current_dir(self.sandbox.project()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }
}

fn is_for(request: &Request, agent: &str) -> bool {
    request.system.starts_with(&format!("I am {agent}."))
}

fn obey(request: &Request, plan: &Value) -> Answer {
    let prompt = request.last_user_text();
    if is_for(request, "lead") {
        return Answer::text(if prompt.contains("hub_results") {
            "All done.".to_owned()
        } else {
            plan.to_string()
        });
    }
    let board = prompt.split("the blackboard, ").nth(1).and_then(|rest| rest.split(", for").next());
    let mut orders = prompt
        .lines()
        .map(|line| line.replace("BOARD", board.unwrap_or_default()))
        .filter_map(|line| {
            Some(match line.split_once(": ")? {
                ("sh", command) => Answer::tool("Bash", json!({"command": command})),
                ("write", rest) => {
                    let (path, text) = rest.split_once(' ')?;
                    Answer::tool(
                        "Write",
                        json!({"file_path": path, "content": text.replace("\\n", "\n")}),
                    )
                }
                ("fail", _) => Answer::status(400, &[]),
                _ => return None,
            })
        });
    let done = request.tool_results();
    // The first go at a conflict forgets to resolve it.
    if request.messages.iter().any(|message| message.text.contains("their merge conflicts in"))
        && done.is_empty()
    {
        return match prompt.contains("conflict markers are left") {
            true => Answer::tool("Write", json!({"file_path": "notes.txt", "content": "both\n"})),
            false => Answer::text("Resolved."),
        };
    }
    orders
        .nth(done.len())
        .unwrap_or_else(|| Answer::text(format!("Saw {}", done.join(" ").replace('\n', " "))))
}
