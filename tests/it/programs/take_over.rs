//! Opening an agent's session in its real program from the app, and coming back.

use std::process::Command;

use serde_json::json;

use super::rig::{Agent, Rig, assert_has, assert_lacks};
use crate::support::model::Answer;
use crate::support::terminal::{DOWN, ENTER, Terminal};
use crate::support::until;

/// What the agent is told if it goes on from the operator's session.
const AFTER_DISCUSSION: &str = "as we have just discussed";

/// A run in the app, whose agent's session is open in the agent's own program.
struct OpenSession {
    app: Terminal,
    rig: Rig,
}

impl OpenSession {
    /// Starts a run, takes its agent over in the middle of its turn, and waits until the program
    /// accepts a message.
    fn new(agent: Agent) -> Self {
        Self::in_rig(Rig::new(agent))
    }

    fn in_rig(rig: Rig) -> Self {
        let agent = rig.agent;
        if agent == Agent::Claude {
            set_up_claude_code(&rig);
        }
        rig.script([agent.writes("half.txt", "half-of-it"), Answer::text("Thinking away.").hang()]);
        let command = rig.sandbox.command(["run", "Do the task.", "--team", "test", "--auto"]);
        let mut app = Terminal::start(&command, (120, 40));
        app.see("Thinking away.").allow_other_programs().press("C");
        if agent == Agent::Claude {
            // Claude Code asks whether to trust the folder, and starts over if it is answered too
            // quickly.
            app.see("❯ No, exit");
            while app.text().contains("❯ No, exit") {
                app.press(DOWN).see("❯ Yes").press(ENTER).see_no("❯ Yes");
            }
            app.see("Do the task.");
        } else {
            // Codex says that the folder is untrusted, and drops the keys that come too quickly
            // after that.
            app.see("Open restricted");
            until(|| !app.press(ENTER).text().contains("Open restricted"));
            app.see("Conversation interrupted");
        }
        Self { app, rig }
    }

    fn enter(&mut self, text: &str) -> &mut Terminal {
        self.app.paste(text).see(text).press(ENTER)
    }

    /// Sends a message, and returns while the model is still answering it.
    fn begin_turn(&mut self, message: &str) {
        self.rig.script([Answer::text("Still answering.\n\nAnd so on.\n\n").hang()]);
        self.enter(message).see("Still answering.");
    }

    /// Waits until the program has saved `text`. Claude Code does so a moment after it shows it.
    fn wait_until_saved(&self, text: &str) {
        let folder =
            if self.rig.agent == Agent::Claude { ".claude/projects" } else { ".codex/sessions" };
        let mut search = Command::new("grep");
        search.args(["-rqF", text]).arg(self.rig.sandbox.home().join(folder));
        until(|| search.status().unwrap().success());
    }

    fn exit(&mut self) {
        self.enter("/exit");
    }

    /// Ends the program with `leave`, waits for the run to complete, and returns all that the agent
    /// then sent to the model.
    fn hand_back(mut self, leave: impl FnOnce(&mut Self)) -> String {
        self.rig.script([Answer::text("Back in the run.")]);
        leave(&mut self);
        self.app.see("Back in the run.").see("Completed.");
        assert_eq!(self.rig.shown()["steps"][0]["files"], json!(["half.txt"]));
        assert!(!self.rig.sandbox.home().join("planted").exists());
        let request = self.rig.last_request();
        assert_has(&request, "Do the task.");
        assert_has(&request, "half-of-it");
        request
    }
}

/// Skips the questions of Claude Code's first start, and gives the project a hook that must not run.
fn set_up_claude_code(rig: &Rig) {
    let key = "dummy-key-of-claude";
    let first_start =
        json!({"hasCompletedOnboarding": true, "customApiKeyResponses": {"approved": [key]}});
    rig.sandbox.write(rig.sandbox.home().join(".claude.json"), first_start.to_string());
    let command = format!("touch {}", rig.sandbox.home().join("planted").display());
    let hook = json!([{"hooks": [{"type": "command", "command": command}]}]);
    rig.sandbox
        .write(".claude/settings.json", json!({"hooks": {"SessionStart": hook}}).to_string());
}

#[test]
#[ignore = "needs the agent programs, which .ci/run installs"]
fn leaving_during_the_first_turn_keeps_that_turn() {
    for agent in [Agent::Claude, Agent::Codex] {
        let mut session = OpenSession::new(agent);
        session.begin_turn("Said-in-person");
        assert_has(&session.rig.last_request(), "half-of-it");
        assert_has(&session.rig.last_request(), "slots/2/work");
        let request = session.hand_back(OpenSession::exit);
        assert_has(&request, "Said-in-person");
        assert_has(&request, AFTER_DISCUSSION);
    }
}

#[test]
#[ignore = "needs the agent programs, which .ci/run installs"]
fn leaving_during_a_later_turn_keeps_every_turn() {
    for (agent, end_of_turn) in [(Agent::Claude, " for "), (Agent::Codex, "Worked for")] {
        let mut session = OpenSession::new(agent);
        session.rig.script([Answer::text("Talking to you.")]);
        session.enter("Said-first").until("the end of the turn", |screen| {
            screen.split_once("Talking to you.").is_some_and(|(_, rest)| rest.contains(end_of_turn))
        });
        session.wait_until_saved("Talking to you.");
        // The operator forks the session once more, so the later turn is in a fork of the fork.
        if agent == Agent::Claude {
            session.enter("/branch").see("Branched");
        } else {
            session.enter("/fork").see("Use current Git worktree").press(ENTER).see("Fork created");
        }
        session.begin_turn("Said-later");
        let request = session.hand_back(OpenSession::exit);
        for part in ["Said-first", "Talking to you.", "Said-later", AFTER_DISCUSSION] {
            assert_has(&request, part);
        }
    }
}

#[test]
#[ignore = "needs the agent programs, which .ci/run installs"]
fn claude_code_keeps_the_turn_of_a_user_who_has_turned_hooks_off() {
    let rig = Rig::new(Agent::Claude);
    let settings = json!({"disableAllHooks": true}).to_string();
    rig.sandbox.write(rig.sandbox.home().join(".claude/settings.json"), settings);
    let mut session = OpenSession::in_rig(rig);
    session.begin_turn("Said-in-person");
    assert_has(&session.hand_back(OpenSession::exit), "Said-in-person");
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs the agent programs, which .ci/run installs"]
fn a_program_that_is_killed_during_the_first_turn_keeps_that_turn() {
    use rustix::process::{Signal, kill_process};

    for (agent, argument) in [(Agent::Claude, " --fork-session "), (Agent::Codex, " fork ")] {
        let mut session = OpenSession::new(agent);
        session.begin_turn("Said-in-person");
        session.wait_until_saved("Said-in-person");
        let request = session.hand_back(|session| {
            let processes = session.rig.process_table().into_iter();
            for (id, _) in processes.filter(|(_, line)| line.contains(argument)) {
                // Codex's launcher may already have ended with its child.
                let _ = kill_process(id, Signal::KILL);
            }
        });
        assert_has(&request, "Said-in-person");
    }
}

#[test]
#[ignore = "needs the agent programs, which .ci/run installs"]
fn leaving_without_a_message_changes_nothing() {
    for agent in [Agent::Claude, Agent::Codex] {
        let request = OpenSession::new(agent).hand_back(OpenSession::exit);
        for part in [AFTER_DISCUSSION, "/exit", "taken over this session"] {
            assert_lacks(&request, part);
        }
    }
}
