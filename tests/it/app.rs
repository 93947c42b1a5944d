//! The app, driven by keys in a pseudo-terminal. Only the model is a mock.

mod asks;
mod attachments;
mod backends;
mod board;
mod debugger;
mod detach;
mod files;
mod habits;
mod home;
mod line_review;
mod messages;
mod race;
mod review;
mod screens;
mod take_over;
mod teams;
mod terminal;

use serde_json::{Value, json};

use crate::support::model::{Answer, Model, Request};
use crate::support::sandbox::Sandbox;
use crate::support::terminal::Terminal;

const SIZE: (u16, u16) = (120, 36);
const TASK: &str = "Ship it";
/// The key that starts the task in the task box and opens its run.
const START_AND_OPEN: &str = "\x13";

/// A project with a small team, `crew`: `lead` may ask for `ann`, `bob` and `cy`.
struct Rig {
    sandbox: Sandbox,
    model: Model,
}

impl Rig {
    /// `answer` is given the name of the agent that calls.
    fn new(answer: impl Fn(&str, &Request) -> Answer + Send + Sync + 'static) -> Self {
        let (sandbox, model) = (Sandbox::new(), Model::start(move |r| answer(agent_of(r), r)));
        let agents = sandbox.places().config.join("agents");
        for (name, color) in [("lead", "blue"), ("ann", "green"), ("bob", "red"), ("cy", "cyan")] {
            let header = format!("name: {name}\ndescription: Does {name}'s part\ncolor: {color}");
            sandbox.write(
                agents.join(format!("{name}.md")),
                format!("---\n{header}\n---\nYou are {name}.\n"),
            );
        }
        let team = "description = \"A small crew\"\n[[stage]]\nagent = \"lead\"\ndelegates = [\"ann\", \"bob\", \"cy\"]";
        sandbox.write(sandbox.places().config.join("teams/crew.toml"), team);
        sandbox.write("README.md", "# Shop\n");
        let rig = Self { sandbox, model };
        rig.configure("");
        rig
    }

    /// `lead` asks for these agents, who each just say that they are done.
    fn planning(kind: &'static str, agents: &'static [&'static str]) -> Self {
        Self::with_plan(kind, agents, |agent, _| Answer::text(format!("{agent} is done")))
    }

    fn with_plan(
        kind: &'static str,
        agents: &'static [&'static str],
        delegate: impl Fn(&str, &Request) -> Answer + Send + Sync + 'static,
    ) -> Self {
        Self::new(move |agent, request| match agent {
            "lead" if request.last_user_text().contains("hub_results") => {
                Answer::text("All is shipped.")
            }
            "lead" => Answer::text(plan(kind, agents).to_string()),
            _ => delegate(agent, request),
        })
    }

    fn configure(&self, more: &str) {
        self.sandbox.config(&format!(
            "{}\n{more}\n[sandbox]\nauto_allow = false",
            self.model.config("openai")
        ));
    }

    fn open(&self, args: &[&str]) -> Terminal {
        Terminal::start(&self.sandbox.command(args), SIZE)
    }

    /// Until the plan waits for its first key.
    #[track_caller]
    fn paused(&self) -> Terminal {
        let mut app = self.open(&["run", TASK, "--team", "crew"]);
        app.see("Next: 2");
        app
    }

    fn auto(&self) -> Terminal {
        self.open(&["run", TASK, "--team", "crew", "--auto"])
    }

    /// The agents that have called the model, in order.
    fn callers(&self) -> Vec<String> {
        self.model.requests().iter().map(|request| agent_of(request).to_owned()).collect()
    }

    /// The latest request of that agent.
    #[track_caller]
    fn sent(&self, agent: &str) -> Request {
        let mut requests = self.model.requests().into_iter();
        requests.rfind(|request| agent_of(request) == agent).unwrap()
    }
}

fn agent_of(request: &Request) -> &str {
    let rest = request.system.strip_prefix("You are ").unwrap_or_default();
    rest.split('.').next().unwrap_or_default()
}

/// The nth entry's prompt is `part n`, from 1.
fn plan(kind: &str, agents: &[&str]) -> Value {
    let entry = |(agent, n): (&&str, usize)| json!({"agent": agent, "prompt": format!("part {n}")});
    let agents: Vec<_> = agents.iter().zip(1..).map(entry).collect();
    json!({"plan": "Split the work", "delegation_request": {"type": kind, "agents": agents}})
}

/// Calls the tool once, and then reports its result.
fn using(request: &Request, tool: &str, input: Value) -> Answer {
    match request.tool_results().last() {
        None => Answer::tool(tool, input),
        Some(result) => Answer::text(format!("The tool said: {result}")),
    }
}

fn running(request: &Request, command: &str) -> Answer {
    using(request, "Bash", json!({"command": command}))
}

fn writing(request: &Request, path: &str, content: &str) -> Answer {
    using(request, "Write", json!({"file_path": path, "content": content}))
}

impl Terminal {
    /// Until the ask that the status line words like this takes keys.
    #[track_caller]
    fn armed(&mut self, ask: &str) -> &mut Self {
        // A row of the board has the same mark, but no place in the queue after it.
        let has_place = |rest: &str| rest.starts_with(|c: char| c.is_ascii_digit());
        let is_armed =
            |line: &str| line.strip_prefix(" ▲ ").is_some_and(has_place) && line.contains(ask);
        self.until(&format!("{ask:?}, armed"), |screen| screen.lines().any(is_armed));
        self
    }

    /// Goes from the task box to the board's list, and opens the selected run.
    #[track_caller]
    fn open_selected_run(&mut self) -> &mut Self {
        self.press("\t\t\r").see("H board")
    }

    /// Answers a question that takes no key until it has been seen.
    #[track_caller]
    pub fn confirm(&mut self, title: &str, key: &str) -> &mut Self {
        self.see(&format!("▲ {title}")).press(key)
    }

    /// Opens the palette and runs the action of that name.
    fn command(&mut self, name: &str) -> &mut Self {
        self.press(&format!(":{name}\r"))
    }
}
