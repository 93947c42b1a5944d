//! What a command can reach, through the real binary and the real kernel.

mod checkout;
mod connections;
mod file_access;
mod home;
mod later_calls;
mod setup;
mod toolchains;
mod unasked;

use std::io::{BufRead as _, BufReader, Write as _};
use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::support::model::{Answer, Model};
use crate::support::sandbox::{Ran, Sandbox};

const KEY: &str = "dummy-0123456789abcdef";
const HINT: &str = "The sandbox may have denied this";
const BEGIN: &str =
    "git init -q && git add -A && git -c user.name=T -c user.email=t@example.com commit -qm Begin";

/// A server on this machine's loopback, which answers every HTTP request with "served".
struct Server {
    port: u16,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), requests: Arc::default() };
        let requests = server.requests.clone();
        std::thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let lines = BufReader::new(&client).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                requests.lock().unwrap().push(head.join("\n"));
                let _ = write!(
                    client,
                    "HTTP/1.1 200 OK\r\nContent-Length: 6\r\nConnection: close\r\n\r\nserved"
                );
            }
        });
        server
    }

    fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

/// A project with a mock model, whose agent runs the commands that a test gives it. By default, a
/// rule allows every command.
struct Fixture {
    user: Sandbox,
    model: Model,
    commands: Arc<Mutex<Vec<String>>>,
}

impl Fixture {
    fn new() -> Self {
        let commands = Arc::<Mutex<Vec<String>>>::default();
        let due = commands.clone();
        let model = Model::start(move |request| {
            match due.lock().unwrap().get(request.tool_results().len()) {
                Some(command) => Answer::tool("Bash", json!({"command": command})),
                None => Answer::text("Done."),
            }
        });
        let mut fixture = Self { user: Sandbox::new(), model, commands };
        fixture.user.env("MOCK_KEY", KEY).write("notes.txt", "one\n");
        fixture.configure("");
        fixture
    }

    /// Returns a fixture on a system that refuses these system calls.
    #[cfg(target_os = "linux")]
    fn without_system_calls(calls: &[libc::c_long]) -> Self {
        let mut fixture = Self::new();
        fixture.user.refuse_system_calls(calls);
        fixture
    }

    fn configure(&self, more: &str) {
        self.configure_without_rules(&format!("[permissions]\nallow = [\"Bash\"]\n{more}"));
    }

    fn configure_without_rules(&self, more: &str) {
        let model = self.model.config("openai");
        self.user.config(&format!("{model}api_key_env = \"MOCK_KEY\"\n{more}"));
    }

    fn home(&self, path: &str) -> PathBuf {
        self.user.home().join(path)
    }

    /// Runs a script as the user would, with no sandbox.
    #[track_caller]
    fn run_unsandboxed(&self, script: &str) {
        let mut shell = std::process::Command::new("sh");
        shell.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", self.user.home());
        assert!(
            shell.args(["-c", script]).current_dir(self.user.project()).status().unwrap().success()
        );
    }

    /// Starts a run in which the agent runs `commands`, and asserts that it exits with `code`.
    #[track_caller]
    fn run(&self, code: i32, flags: &[&str], commands: &[&str]) -> Ran {
        *self.commands.lock().unwrap() = commands.iter().map(|&line| line.to_owned()).collect();
        self.user.exits(code, &[&["run", "Do it", "--team", "solo"], flags].concat())
    }

    /// What the agent was told of each command of the latest run.
    fn outputs(&self) -> Vec<String> {
        let last = self.model.requests().pop().unwrap();
        last.tool_results().into_iter().map(str::to_owned).collect()
    }

    /// Asserts that, in one run, each of `allowed` succeeds and the sandbox denies each of
    /// `denied`.
    #[track_caller]
    fn assert_access(&self, flags: &[&str], allowed: &[&str], denied: &[&str]) {
        let commands = [allowed, denied].concat();
        self.run(0, flags, &commands);
        let outputs = self.outputs();
        assert_eq!(outputs.len(), commands.len());
        for (command, output) in commands.iter().zip(outputs) {
            let is_denied = denied.contains(command);
            let seen = (output.contains("[exit code"), output.contains(HINT));
            assert_eq!(seen, (is_denied, is_denied), "{command}\n{output}");
        }
    }
}
