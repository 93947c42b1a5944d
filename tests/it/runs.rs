//! Whole runs through the real binary, against a mock model.

mod asks;
mod attachments;
mod background;
mod board;
mod budgets;
mod commands;
mod delegation;
mod disasters;
mod hooks;
#[cfg(target_os = "linux")]
mod hosts;
mod leftovers;
mod like_the_checkout;
mod local_model;
mod long_tasks;
mod mcp;
mod messages;
mod newcomers;
mod outages;
mod own_setup;
mod projects;
mod queue;
mod rebase;
mod recovery;
mod remote;
mod repairs;
mod safety;
mod sdks;
mod setup;
mod stored;
mod story;
mod token;
mod traces;
mod transcripts;
mod verdicts;

use std::fs;
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::support::model::{Answer, Model, Request};
use crate::support::sandbox::{Ran, Sandbox};
use crate::support::until;

const TASK: &str = "Add user authentication";

/// A project whose backend is a mock.
struct Stage {
    sandbox: Sandbox,
    model: Model,
}

impl Stage {
    fn new(model: Model) -> Self {
        Self::with(model, "")
    }

    /// `more` goes on in the backend's table.
    fn with(model: Model, more: &str) -> Self {
        let sandbox = Sandbox::new();
        sandbox.ask_before_commands();
        sandbox.config(&(model.config("openai") + more));
        Self { sandbox, model }
    }

    /// In each turn, the agent runs the next of `turns` and says that it is done. The last command
    /// serves for all later turns. Commands can leave signs for the test in `~/signs`.
    fn scripted(turns: &[&str], config: &str) -> Self {
        let (turns, begun) = (Vec::from_iter(turns.iter().map(|it| bash(it))), AtomicUsize::new(0));
        let model = Model::start(move |request| match request.tool_results().is_empty() {
            true => turns[begun.fetch_add(1, Ordering::Relaxed).min(turns.len() - 1)].clone(),
            false => Answer::text("Done."),
        });
        let access = "[permissions]\nallow = ['Bash']\n[sandbox]\nwrite = '~/signs'\n";
        let stage = Self::with(model, &format!("{access}{config}"));
        fs::create_dir(stage.sign("")).unwrap();
        stage
    }

    fn sign(&self, name: &str) -> PathBuf {
        self.sandbox.home().join("signs").join(name)
    }

    /// The architect says `plan` and then sums up; the others get `delegate`'s answers.
    fn led(plan: String, delegate: impl Fn(&Request) -> Answer + Send + Sync + 'static) -> Self {
        Self::new(Model::start(move |request| match agent(request) {
            "architect" if has_results(request) => Answer::text("All done."),
            "architect" => Answer::text(&plan),
            _ => delegate(request),
        }))
    }

    #[track_caller]
    fn exits(&self, code: i32, args: &[&str]) -> Ran {
        self.sandbox.exits(code, args)
    }

    #[track_caller]
    fn solo(&self, code: i32, more: &[&str]) -> Ran {
        self.exits(code, &[&["run", TASK, "--team", "solo"], more].concat())
    }

    fn spawn(&self, args: &[&str]) -> Child {
        let mut command = self.sandbox.command(args);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    #[track_caller]
    fn show(&self) -> Value {
        self.exits(0, &["show", "--json"]).json()
    }

    /// Starts the team `solo` in the background, and gives the run's id.
    #[track_caller]
    fn detach(&self) -> String {
        self.solo(0, &["--detach"]).stdout.trim().to_owned()
    }

    /// The latest run, once no background process is left.
    #[track_caller]
    fn at_rest(&self) -> Value {
        until(|| self.sandbox.hubs().is_empty());
        self.show()
    }

    /// The id of the latest run's first open ask, once it has one.
    #[track_caller]
    fn ask(&self) -> String {
        until(|| self.sandbox.run(["show", "--json"]).stdout.contains("\"choices\""));
        self.show()["asks"][0]["id"].as_str().unwrap().to_owned()
    }

    /// What the agent was sent last.
    #[track_caller]
    fn last_of(&self, name: &str) -> Request {
        self.model.requests().into_iter().rfind(|request| agent(request) == name).unwrap()
    }

    fn read_json(&self, path: &str) -> Value {
        serde_json::from_str(&self.sandbox.read(path)).unwrap()
    }

    fn git(&self, args: &[&str]) -> String {
        let mut git = std::process::Command::new("git");
        git.env_clear().env("PATH", "/usr/bin:/bin").current_dir(self.sandbox.project());
        let ran = Ran::from(git.args(args).output().unwrap());
        assert_eq!(ran.code, 0, "{ran:?}");
        ran.stdout
    }

    /// Runs a script in the project, as the user would.
    #[track_caller]
    fn shell(&self, script: &str) {
        let identity = "[user]\nname = Test\nemail = test@example.com\n";
        self.sandbox.write(self.sandbox.home().join(".gitconfig"), identity);
        let mut shell = std::process::Command::new("sh");
        shell.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", self.sandbox.home());
        let ran = Ran::from(
            shell.args(["-c", script]).current_dir(self.sandbox.project()).output().unwrap(),
        );
        assert_eq!(ran.code, 0, "{script}: {ran:?}");
    }

    fn journal(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.sandbox.layout().journal()).unwrap()
    }
}

/// The built-in agent whose prompt opens the request.
fn agent(request: &Request) -> &'static str {
    let opening = request.system.lines().next().unwrap();
    let file = |name| format!("{}/teams/agents/{name}.md", env!("CARGO_MANIFEST_DIR"));
    let names = ["architect", "database", "backend", "frontend", "ios", "developer"];
    let speaks = |name: &&'static str| fs::read_to_string(file(*name)).unwrap().contains(opening);
    names.into_iter().find(speaks).unwrap_or("other")
}

fn has_results(request: &Request) -> bool {
    request.last_user_text().contains("\"hub_results\"")
}

/// The object in the fence of a prompt that carries results.
#[track_caller]
fn hub_results(request: &Request) -> Value {
    let (_, fenced) = request.last_user_text().split_once("```json\n").unwrap();
    let object: Value = serde_json::from_str(fenced.split_once("\n```").unwrap().0).unwrap();
    object["hub_results"].clone()
}

fn delegation(request: Value) -> String {
    format!("Here is my plan.\n\n```json\n{}\n```", json!({"delegation_request": request}))
}

fn entry(agent: &str) -> Value {
    json!({"agent": agent, "prompt": format!("Do the {agent} part")})
}

fn write(path: &str, content: &str) -> Answer {
    Answer::tool("Write", json!({"file_path": path, "content": content}))
}

fn read(path: &str) -> Answer {
    Answer::tool("Read", json!({"file_path": path}))
}

fn bash(command: &str) -> Answer {
    Answer::tool("Bash", json!({"command": command}))
}

fn ended(child: Child) -> Ran {
    child.wait_with_output().unwrap().into()
}

/// One field of each of a list's objects.
fn column(list: &Value, key: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[key].clone()).collect()
}

#[track_caller]
fn says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}
