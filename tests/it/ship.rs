//! Committing a run in the user's repository, and taking it to a pull request.

mod commit;
mod commit_branch;
mod commit_hooks;
mod drafts;
mod pull_request;
mod pushed_branch;
mod watch;

use std::fs;
use std::os::unix::fs::PermissionsExt as _;
use std::path::Path;
use std::process::Command;

use harness_tui::config::Catalog;
use harness_tui::engine::Run;
use harness_tui::project::Project;
use harness_tui::ship::commit::{Mode, Options};
use harness_tui::store::RunId;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::support::model::{Answer, Model, Request};
use crate::support::sandbox::{Ran, Sandbox};

const CHECK: &str = "test ! -e broken";

const NOTES: &str = "one\ntwo\nthree\nfour\nfive\nsix\nseven\neight\nnine\n";

/// A repository with one commit, and a scripted agent that runs the command that a test gives it.
struct Repository {
    sandbox: Sandbox,
}

impl Repository {
    fn new() -> Self {
        let repo = Self::without_commits();
        repo.sandbox.write("notes.txt", NOTES);
        repo.commit_all("Begin");
        repo
    }

    fn without_commits() -> Self {
        let repo = Self { sandbox: Sandbox::new() };
        repo.sh("git init -q -b main; git config user.name Test; git config user.email test@example.com");
        repo.configure("");
        repo
    }

    fn configure(&self, more: &str) {
        let script = json!(self.sandbox.home().join("script.toml"));
        self.sandbox.config(&format!(
            "backend = 'scripted'\n[backends.scripted]\nkind = 'script'\nscript = {script}\n\
             [permissions]\nallow = ['Bash']\n{more}"
        ));
    }

    /// Has the agent run this command in its next turns.
    fn script(&self, command: &str) {
        let turn = format!(
            "[[turn]]\nagent = 'developer'\n[[turn.act]]\ntool = 'Bash'\n\
             input = {{ command = {} }}\n[[turn.act]]\nsay = 'Done.'\n",
            json!(command)
        );
        self.sandbox.write(self.sandbox.home().join("script.toml"), turn);
    }

    #[track_caller]
    fn run(&self, command: &str) {
        self.run_with(0, &[], command);
    }

    #[track_caller]
    fn run_with(&self, code: i32, flags: &[&str], command: &str) {
        self.script(command);
        self.cli(code, &[&["run", "Change the notes", "--team", "solo"], flags].concat());
    }

    #[track_caller]
    fn follow_up(&self, command: &str) {
        self.script(command);
        self.cli(0, &["message", "Go on"]);
    }

    #[track_caller]
    fn cli(&self, code: i32, args: &[&str]) -> Ran {
        self.sandbox.exits(code, args)
    }

    /// Runs a command that must fail with this text, and must leave the repository as it was.
    #[track_caller]
    fn refuses(&self, code: i32, args: &[&str], text: &str) -> Ran {
        let before = self.state();
        let ran = self.cli(code, args);
        assert!(ran.stderr.contains(text), "{ran:#?}");
        assert_eq!(self.state(), before);
        ran
    }

    /// The refs, the index and the files, as text.
    fn state(&self) -> String {
        self.sh("git for-each-ref; git ls-files --stage; git status --short; git diff; ls .git")
    }

    /// Runs shell commands in the project as its user, and returns what they print.
    #[track_caller]
    fn sh(&self, commands: &str) -> String {
        let mut shell = Command::new("bash");
        shell.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", self.sandbox.home());
        let output = shell.args(["-ec", commands]).current_dir(self.sandbox.project()).output();
        let output = output.unwrap();
        assert!(output.status.success(), "{commands}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    fn commit_all(&self, message: &str) {
        self.sh(&format!("git add -A; git commit -q --no-verify -m '{message}'"));
    }

    /// The removed and added lines that a git command prints, such as `-two +TWO`.
    #[track_caller]
    fn changed_lines(&self, command: &str) -> String {
        let patch = self.sh(command);
        let is_header = |line: &str| line.starts_with("+++") || line.starts_with("---");
        let lines = patch.lines().filter(|line| line.starts_with(['+', '-']) && !is_header(line));
        lines.collect::<Vec<_>>().join(" ")
    }

    fn write_script(&self, path: impl AsRef<Path>, commands: &str) {
        let file = self.sandbox.write(path, format!("#!/bin/sh\nset -e\n{commands}\n"));
        fs::set_permissions(file, fs::Permissions::from_mode(0o755)).unwrap();
    }

    fn hook(&self, name: &str, commands: &str) {
        self.write_script(format!(".git/hooks/{name}"), commands);
    }

    /// Replaces the scripted backend by a mock model. Its agent runs the command that follows the last
    /// `Run:` in a prompt, and its drafts say `subject`.
    fn use_model(&self, subject: &'static str) -> Model {
        let model = Model::start(move |request| {
            let prompt = request.last_user_text();
            let has_run = request.messages.last().is_some_and(|last| last.text != prompt);
            match prompt.rsplit_once("Run: ").and_then(|(_, rest)| rest.lines().next()) {
                _ if is_draft(request) => {
                    let commits = [json!({"subject": subject, "body": "It was needed."})];
                    let draft = json!({"commits": commits, "title": "A title", "description": "What it does."});
                    Answer::text(format!("```json\n{draft}\n```"))
                }
                Some(command) if !has_run => Answer::tool("Bash", json!({"command": command})),
                Some(_) | None => Answer::text("Done."),
            }
        });
        self.sandbox.config(&(model.config("openai") + "[permissions]\nallow = ['Bash']\n"));
        model
    }

    /// Has the agent of [`Self::use_model`] run a command, in a new run whose check passes.
    #[track_caller]
    fn task(&self, command: &str) {
        self.cli(
            0,
            &[
                "run",
                &format!("Change the notes\nRun: {command}"),
                "--team",
                "solo",
                "--check",
                CHECK,
            ],
        );
    }

    /// Opens the project and its latest run, for a test of the library.
    fn open(&self) -> (Project, RunId, Run) {
        let catalog = Catalog::load(self.sandbox.places(), Some(&self.sandbox.config_file()));
        let project = Project::open(catalog.unwrap()).unwrap();
        let journal = project.journal().unwrap();
        let id = journal.find(None).unwrap();
        let run = journal.replay(&id).unwrap();
        (project, id, run)
    }
}

fn is_draft(request: &Request) -> bool {
    request.system.starts_with("You write the commit messages")
}

#[track_caller]
fn says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

/// The command that replaces a word in the notes. It works with any `sed`.
fn replace(old: &str, new: &str) -> String {
    format!("sed 's/{old}/{new}/' notes.txt > notes.new && mv notes.new notes.txt")
}

fn attended(cancel: &CancellationToken) -> Options<'_> {
    Options { mode: Mode::Attended, hook_changes_confirmed: false, cancel, on_progress: &drop }
}
