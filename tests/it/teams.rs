//! The shipped teams and users' own, through the real binary, against a mock model.

mod base;
mod board;
mod budgets;
mod building;
mod consensus;
mod hub;
mod own;
mod pair;
mod race;
mod reading;
mod redis;
mod review;
mod review_input;
mod safeguards;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::support::model::{Answer, Model, Request};
use crate::support::sandbox::{Ran, Sandbox};

const TASK: &str = "Add user authentication";

/// A project whose backend is a mock.
struct Rig {
    sandbox: Sandbox,
    model: Model,
}

impl Rig {
    /// An agent for which `answer` has nothing says "Result of NAME.", and finds no fault.
    fn new(answer: impl Fn(&str, &Request) -> Option<Answer> + Send + Sync + 'static) -> Self {
        let model = Model::start(move |request| {
            let name = agent(request);
            let reviews = request.last_user_text().contains("<HIGH, MEDIUM or LOW>");
            let clean = "\n\n```json\n{\"findings\": [], \"verdict\": \"pass\"}\n```";
            let findings = if reviews { clean } else { "" };
            answer(name, request)
                .unwrap_or_else(|| Answer::text(format!("Result of {name}.{findings}")))
        });
        let sandbox = Sandbox::new();
        sandbox.config(&(model.config("openai") + "[breaker]\ncooldown = \"50ms\"\n"));
        Self { sandbox, model }
    }

    fn plain() -> Self {
        Self::new(|_, _| None)
    }

    #[track_caller]
    fn exits(&self, code: i32, args: &[&str]) -> Ran {
        self.sandbox.exits(code, args)
    }

    #[track_caller]
    fn run(&self, code: i32, team: &str) -> Ran {
        self.exits(code, &["run", TASK, "--team", team])
    }

    /// The latest run's steps in order, with a `+` between those that waited for the same steps.
    fn order(&self) -> String {
        let run = self.exits(0, &["show", "--json"]).json();
        let steps = run["steps"].as_array().unwrap();
        let groups = steps.chunk_by(|a, b| a["depends_on"] == b["depends_on"]);
        let names = |group: &[Value]| {
            group.iter().map(|step| step["agent"].as_str().unwrap()).collect::<Vec<_>>().join("+")
        };
        groups.map(names).collect::<Vec<_>>().join(" ")
    }

    /// The requests that began an agent's turns.
    fn turns(&self, name: &str) -> Vec<Request> {
        let requests = self.model.requests().into_iter();
        requests
            .filter(|request| agent(request) == name && request.tool_results().is_empty())
            .collect()
    }

    #[track_caller]
    fn prompt(&self, name: &str, turn: usize) -> String {
        self.turns(name)[turn].last_user_text().to_owned()
    }

    fn board(&self) -> PathBuf {
        fs::read_dir(self.sandbox.project().join(".harness/blackboard"))
            .unwrap()
            .next()
            .unwrap()
            .unwrap()
            .path()
    }

    fn git(&self, args: &str) {
        let mut git = std::process::Command::new("git");
        git.env_clear().env("PATH", "/usr/bin:/bin").current_dir(self.sandbox.project());
        git.args(["-c", "user.name=Test", "-c", "user.email=test@example.com"])
            .args(args.split(' '));
        let ran = Ran::from(git.output().unwrap());
        assert_eq!(ran.code, 0, "{ran:?}");
    }
}

/// The built-in agent whose prompt opens the request.
fn agent(request: &Request) -> &'static str {
    static FILES: LazyLock<Vec<(String, String)>> = LazyLock::new(|| {
        let walk =
            ignore::Walk::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("teams/agents")).flatten();
        let read = |path: &Path| {
            Some((path.file_stem()?.to_str()?.to_owned(), fs::read_to_string(path).ok()?))
        };
        walk.filter_map(|entry| read(entry.path())).collect()
    });
    // In a review, the role follows the diff.
    let mut first_parts = request.messages.iter().take(2);
    let role = first_parts.find_map(|part| Some(part.text.split_once("# Your role\n\n")?.1));
    let opening = role.unwrap_or(&request.system).lines().next().unwrap();
    FILES.iter().find(|(_, text)| text.contains(opening)).map_or("other", |(name, _)| name)
}

fn says_json(value: Value) -> Option<Answer> {
    Some(Answer::text(format!("I have looked.\n\n```json\n{value}\n```")))
}

fn finds(severity: &str, issue: &str) -> Option<Answer> {
    says_json(
        json!({"findings": [{"severity": severity, "issue": issue, "file": "src/a b.js", "line": 3, "fix": "Mend it"}]}),
    )
}

/// Asks for these agents, unless the request brings their results.
fn picks(request: &Request, kind: &str, agents: &[&str]) -> Option<Answer> {
    let entries: Vec<_> = agents
        .iter()
        .map(|agent| json!({"agent": agent, "prompt": format!("Do the {agent} part")}))
        .collect();
    says_json(json!({"delegation_request": {"type": kind, "agents": entries}}))
        .filter(|_| !has(request, "\"hub_results\""))
}

fn has(request: &Request, text: &str) -> bool {
    request.last_user_text().contains(text)
}

fn writes(request: &Request, path: &str, content: &str) -> Option<Answer> {
    request
        .tool_results()
        .is_empty()
        .then(|| Answer::tool("Write", json!({"file_path": path, "content": content})))
}

#[track_caller]
fn says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}
