//! From the board to a commit and a pull request.

use serde_json::json;

use super::*;
use crate::support::github::{self, GitHubMock, Job, MAINTAINER};

/// A git project whose default team is `ann` alone. She runs the command after the last `Do: ` in
/// her prompt, which needs permission, and resolves a conflict by keeping both sides.
fn project(config: &str) -> Rig {
    let rig = Rig::new(|agent, request| {
        let prompt = request.last_user_text();
        let has_acted = request.messages.last().is_some_and(|last| last.text != prompt);
        let command = prompt.rsplit_once("Do: ").and_then(|(_, rest)| rest.lines().next());
        match command {
            _ if agent != "ann" => {
                let added = prompt.lines().rfind(|line| line.starts_with('+')).unwrap_or_default();
                let commits =
                    [json!({"subject": format!("Add {}", added.trim_start_matches('+'))})];
                Answer::text(
                    json!({"commits": commits, "title": "A drafted title", "description": "Why."})
                        .to_string(),
                )
            }
            _ if has_acted => Answer::text("Done."),
            _ if prompt.contains("the project has changed meanwhile") => {
                Answer::tool("Write", json!({"file_path": "menu.txt", "content": "tea\nsoup\n"}))
            }
            Some(command) => Answer::tool("Bash", json!({"command": format!("sh -c '{command}'")})),
            None => Answer::text("Nothing to do."),
        }
    });
    rig.configure(&format!("[workspace]\ncheck = 'true'\n{config}"));
    let team = rig.sandbox.places().config.join("teams/hub.toml");
    rig.sandbox.write(team, "[[stage]]\nagent = \"ann\"");
    rig.sandbox.write(
        rig.sandbox.home().join(".gitconfig"),
        "[user]\nname = Test\nemail = test@example.com\n",
    );
    rig.sandbox.write("menu.txt", "");
    for args in [&["init", "-q", "-b", "main"][..], &["add", "-A"], &["commit", "-qm", "Begin"]] {
        git(&rig, args);
    }
    rig
}

fn git(rig: &Rig, args: &[&str]) -> String {
    github::git(&rig.sandbox.project(), args)
}

/// Opens the board, at the Auto pace.
fn open_board(rig: &Rig) -> Terminal {
    let mut app = rig.open(&[]);
    app.see("What should the team do?")
        .command("pace")
        .see("stops only to ask")
        .press("auto\r")
        .see("AUTO");
    app
}

impl Terminal {
    /// Selects the run whose title has these words, by filtering the list.
    #[track_caller]
    fn select(&mut self, words: &str) -> &mut Self {
        self.press("/")
            .see("keep the filter")
            .press("\x15")
            .press(words)
            .press(ENTER)
            .selected(words);
        self.see_no("keep the filter")
    }

    /// Presses the key of an action on the selected run, until the selection has settled enough to take it.
    #[track_caller]
    fn act(&mut self, key: &str, result: &str) -> &mut Self {
        loop {
            // The footer has this hint only while no dialog is open and the app isn't busy.
            self.see("enter open").press(key);
            let is_refused = |screen: &str| screen.contains("the selection has just moved");
            if self
                .until(result, |screen| screen.contains(result) || is_refused(screen))
                .contains(result)
            {
                return self;
            }
            self.see_no("the selection has just moved");
        }
    }
}

#[test]
fn three_tasks_are_answered_from_the_board_and_two_that_conflict_are_committed() {
    let rig = project("");
    let mut app = open_board(&rig);
    app.start_task("Do: echo tea >menu.txt").start_task("Do: echo soup >menu.txt");
    app.start_task("Do: echo hours >door.txt").see("3 need you").focus_list().press("i");
    for command in ["hours", "tea", "soup"] {
        app.armed(&format!("echo {command}")).press("y");
    }
    app.see("3 to review")
        .row("READY TO REVIEW", &["tea", "overlaps"])
        .row("READY TO REVIEW", &["soup", "overlaps"]);

    app.select("tea").act("=", "Commit on which branch?").press(ENTER);
    app.see("Commit on main")
        .see("Add tea")
        .press(", hot")
        .press(ENTER)
        .see("Made 1 commit on main");

    app.select("soup").act("=", "Commit on which branch?").press(ENTER);
    app.see("conflicts with newer commits").confirm("Rebase the run?", "y");
    app.armed("conflict in menu.txt").press("y").see("Who resolves it?").press(ENTER);
    app.row("READY TO REVIEW", &["soup", "+1 -0", "check passed"]).see("Completed. 1 file changed");
    app.act("=", "Commit on which branch?").press(ENTER).see("Add soup").press(ENTER);
    app.row("DONE", &["soup", "committed"]);

    assert_eq!(git(&rig, &["log", "--format=%s"]), "Add soup\nAdd tea, hot\nBegin");
    assert_eq!(git(&rig, &["status", "--short"]), "");
    assert_eq!(rig.sandbox.read("menu.txt"), "tea\nsoup\n");
}

#[test]
fn a_failing_hook_goes_back_to_the_agent_and_the_message_is_kept() {
    let rig = project("[permissions]\nallow = ['Bash']");
    let hook = "#!/bin/sh\ntest -e fixed.txt || { echo 'Do: touch fixed.txt'; exit 1; }\n";
    let hook = rig.sandbox.write(".git/hooks/pre-commit", hook);
    std::fs::set_permissions(hook, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let mut app = rig.open(&["run", "Do: echo tea >menu.txt", "--auto"]);
    app.see("not applied yet")
        .press("=")
        .see("Commit on which branch?")
        .press("branch")
        .press(ENTER);
    app.see("Add tea").press(", hot").press(ENTER).see("The pre-commit hook failed");
    app.confirm("Send the hook's output to the agent?", "y").see("2 files changed");
    app.press("=").see("Commit on which branch?").press("branch").press(ENTER);
    app.see("Add tea, hot").press(ENTER).see("Made 1 commit on branch");
    assert_eq!(git(&rig, &["diff", "--name-only", "main", "branch"]), "fixed.txt\nmenu.txt");
    assert_eq!(rig.sandbox.read("menu.txt"), "");
}

#[test]
#[ignore = "needs gh"]
fn issues_become_runs_and_a_request_is_fixed_from_the_board() {
    let mut rig = project("[permissions]\nallow = ['Bash']");
    let github = GitHubMock::start(&mut rig.sandbox);
    github.add_issue("No tea", "Do: echo tea >menu.txt");
    github.add_issue("Left alone", "");
    github.add_issue("No hours", "Do: echo hours >door.txt");
    github.run_ci(|bare, commit| {
        let is_fixed = github::git(bare, &["ls-tree", "--name-only", commit]).contains("fixed");
        vec![if is_fixed {
            Job::passed("lint")
        } else {
            Job::failed("lint", "Do: echo fix >fixed.txt")
        }]
    });
    let mut app = open_board(&rig);
    app.command("issues").see("Left alone").press("No tea").press(ENTER).see("1 run: #1");
    app.press("No hours").press(ENTER).see("2 runs: #1, #3").press(ENTER);
    app.row("READY TO REVIEW", &["#1 No tea"])
        .row("READY TO REVIEW", &["#3 No hours"])
        .focus_list();

    app.select("No tea")
        .act("#", "Add tea")
        .press(ENTER)
        .see("A drafted title")
        .see("Closes #1")
        .press(" Served hot.")
        .see("Served hot.")
        .press(ESC)
        .see_no("Served hot.");
    app.act("#", "Served hot.").press(ENTER);
    app.see("to be merged into main").confirm("Push, and open the pull request?", "n");
    app.see_no("Push, and open").row("READY TO REVIEW", &["No tea", "not pushed"]);
    assert!(github.pull_requests().is_empty());
    app.act("#", "A drafted title").press(ENTER).confirm("Push, and open the pull request?", "y");
    app.see("Opened pull request #4").row("NEEDS YOU", &["No tea", "CI failed"]);

    github.add_thread(4, MAINTAINER, ("menu.txt", 1), "Please keep it short.");
    app.act("&", "Please keep it short.")
        .confirm("Send the agent 1 failing check and 1 comment?", "y");
    app.see("Sent.").row("READY TO REVIEW", &["No tea", "not pushed"]);
    let first = github.pull_requests()[0].head_commit.clone();
    app.act("#", "Add fix").press(ENTER).see("+fix").confirm("Push?", "y");
    app.see("#4 was updated").row("DONE", &["No tea", "#4 CI ✓"]);
    let [request] = &github.pull_requests()[..] else { panic!("not exactly one request") };
    assert_eq!(git(&rig, &["rev-parse", &format!("{}^", request.head_commit)]), first);
}
