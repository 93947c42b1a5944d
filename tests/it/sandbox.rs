//! What a command can reach, through the real binary and the real kernel.

mod bounds;
mod checkout;
mod toolchains;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::support::model::{Answer, Model};
use crate::support::sandbox::{Ran, Sandbox};

const KEY: &str = "dummy-0123456789abcdef";
const HINT: &str = "The sandbox may have denied this";

/// A project whose agent may run any command, and runs those that it is given.
struct Yard {
    user: Sandbox,
    model: Model,
    commands: Arc<Mutex<Vec<String>>>,
}

impl Yard {
    fn new() -> Self {
        let commands = Arc::<Mutex<Vec<String>>>::default();
        let due = commands.clone();
        let model = Model::start(move |request| {
            match due.lock().unwrap().get(request.tool_results().len()) {
                Some(command) => Answer::tool("Bash", json!({"command": command})),
                None => Answer::text("Done."),
            }
        });
        let mut yard = Self { user: Sandbox::new(), model, commands };
        yard.user.env("MOCK_KEY", KEY).write("notes.txt", "one\n");
        yard.configure("");
        yard
    }

    fn configure(&self, more: &str) {
        let model = self.model.config("openai");
        self.user.config(&format!(
            "{model}api_key_env = \"MOCK_KEY\"\n[permissions]\nallow = [\"Bash\"]\n{more}"
        ));
    }

    fn home(&self, path: &str) -> PathBuf {
        self.user.home().join(path)
    }

    /// Runs a script as the user would, with no sandbox.
    #[track_caller]
    fn outside(&self, script: &str) {
        let mut shell = std::process::Command::new("sh");
        shell.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", self.user.home());
        assert!(
            shell.args(["-c", script]).current_dir(self.user.project()).status().unwrap().success()
        );
    }

    #[track_caller]
    fn start(&self, code: i32, flags: &[&str], commands: &[&str]) -> Ran {
        *self.commands.lock().unwrap() = commands.iter().map(|&line| line.to_owned()).collect();
        self.user.exits(code, &[&["run", "Do it", "--team", "solo"], flags].concat())
    }

    /// What the agent was told of each command of the latest run.
    fn outputs(&self) -> Vec<String> {
        let last = self.model.requests().pop().unwrap();
        last.tool_results().into_iter().map(str::to_owned).collect()
    }

    /// In one run, each of `allowed` succeeds, and each of `denied` fails for want of permission.
    #[track_caller]
    fn holds(&self, flags: &[&str], allowed: &[&str], denied: &[&str]) {
        let commands = [allowed, denied].concat();
        self.start(0, flags, &commands);
        let outputs = self.outputs();
        assert_eq!(outputs.len(), commands.len());
        for (command, output) in commands.iter().zip(outputs) {
            let is_denied = denied.contains(command);
            let seen = (output.contains("[exit code"), output.contains(HINT));
            assert_eq!(seen, (is_denied, is_denied), "{command}\n{output}");
        }
    }
}
