//! Runs on other machines: behind a real sshd, and on a real Kubernetes cluster.

mod cluster;
mod distrust;
mod links;
mod secrets;
mod ssh;
mod sshd;

use super::*;
use crate::support::model::{Gate, Role};

/// A model that follows the last `DO[…]` of its prompt: `write FILE`, `bash COMMAND`, or `wait FILE`,
/// which writes the file and then waits for the gate.
fn obedient_model(gate: &Gate) -> Model {
    let gate = gate.clone();
    Model::start(move |request| {
        let mut prompts = request.messages.iter().filter(|message| message.role == Role::User);
        let order =
            prompts.rfind(|message| message.text.contains("DO[")).map(|it| it.text.as_str());
        let order = order.and_then(|text| text.rsplit("DO[").next()?.split_once(']'));
        let (verb, object) = order.and_then(|(order, _)| order.split_once(' ')).unwrap_or_default();
        let has_acted = request.messages.last().is_some_and(|message| message.role == Role::Tool);
        match (verb, has_acted) {
            ("wait", true) => Answer::text("Half way. ").and_wait(&gate).and_text("Done."),
            ("write" | "wait", false) => write(object, "written\n"),
            ("bash", false) => bash(object),
            _ => Answer::text("Done."),
        }
    })
}

/// Makes the project a repository with one commit.
fn make_repository(stage: &Stage) {
    stage.sandbox.write("README.md", "A sample.\n");
    stage.shell("git init -q -b main && git add -A && git commit -qm First");
}

impl Stage {
    /// Gives a task to `solo` on the host `box`.
    #[track_caller]
    fn run_on_box(&self, code: i32, task: &str, more: &[&str]) -> Ran {
        self.exits(code, &[&["run", task, "--team", "solo", "--on", "box"], more].concat())
    }

    #[track_caller]
    fn wait_for_status(&self, run: &str, status: &str) {
        until(|| self.exits(0, &["show", run, "--json"]).json()["status"] == status);
    }

    /// The kinds of a run's events, in order.
    fn event_kinds(&self, run: &str) -> Vec<String> {
        let journal = harness_tui::store::Journal::open(&self.sandbox.layout()).unwrap();
        let events = journal.events(&journal.find(Some(run)).unwrap()).unwrap();
        events.iter().map(|it| json!(it)["event"].as_str().unwrap().to_owned()).collect()
    }

    /// Ends this machine's processes at once, as a laptop does when its battery runs out.
    fn kill_mirrors(&self) {
        for mirror in self.sandbox.hubs() {
            let _ = rustix::process::kill_process(mirror, rustix::process::Signal::KILL);
        }
        until(|| self.sandbox.hubs().is_empty());
    }

    /// Starts ten runs at once, and checks that each brings back its own file.
    fn run_ten_at_once(&self) {
        let start = |number| {
            self.spawn(&[
                "run",
                &format!("DO[write {number}.txt]"),
                "--team",
                "solo",
                "--on",
                "box",
            ])
        };
        for child in Vec::from_iter((0..10).map(start)) {
            let ran = ended(child);
            assert_eq!(ran.code, 0, "{ran:#?}");
        }
        let runs = self.exits(0, &["runs", "--json"]).json();
        for run in runs.as_array().unwrap().iter().map(|run| run["run"].as_str().unwrap()) {
            self.exits(0, &["verify", run]);
            says(&self.exits(0, &["diff", run, "--stat"]).stdout, &["1 file"]);
            self.exits(0, &["apply", run]);
        }
        assert!((0..10).all(|number| self.sandbox.read(format!("{number}.txt")) == "written\n"));
    }
}
