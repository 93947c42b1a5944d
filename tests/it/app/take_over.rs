//! Working in an agent's place, and edits by hand while a run is open.

use super::*;

fn changed_files(rig: &Rig) -> Vec<String> {
    let files = rig.sandbox.exits(0, &["diff", "--json"]).json();
    files.as_array().unwrap().iter().map(|file| file["path"].as_str().unwrap().to_owned()).collect()
}

/// `ann` writes a file and then thinks for ever, until she is told that the operator stepped in.
fn slow_ann() -> Rig {
    let mut rig = Rig::with_plan("sequential", &["ann"], |_, request| {
        if request.last_user_text().contains("The operator") && request.messages.len() > 3 {
            Answer::text("Finished after you.")
        } else if request.tool_results().is_empty() {
            Answer::tool("Write", json!({"file_path": "half.txt", "content": "half\n"}))
        } else {
            Answer::text("Thinking hard").hang()
        }
    });
    rig.sandbox.env("SHELL", "/bin/sh").env("PS1", "yours> ");
    rig
}

#[test]
fn a_shell_has_the_agents_files_and_the_agent_goes_on_from_the_edits() {
    let rig = slow_ann();
    let mut app = rig.auto();
    app.see("Thinking hard").press("!").see("When you exit").see("yours>");
    app.press("cp half.txt mine.txt; exit\r").see("All is shipped.");
    let request = rig.sent("ann");
    assert!(request.last_user_text().contains("changed meanwhile: mine.txt"), "{request:#?}");
    assert!(request.body.to_string().contains("half.txt"));
    assert_eq!(changed_files(&rig), ["half.txt", "mine.txt"]);
}

#[test]
fn leaving_without_an_edit_lets_the_agent_go_on() {
    let mut rig = slow_ann();
    rig.sandbox.env("EDITOR", "test -d");
    let mut app = rig.auto();
    app.see("Thinking hard").press("I").see("All is shipped.");
    assert!(rig.sent("ann").last_user_text().contains("lets you go on"));
    assert_eq!(changed_files(&rig), ["half.txt"]);
}

#[test]
fn an_agent_without_a_session_is_not_interrupted_for_one() {
    let rig = slow_ann();
    let mut app = rig.auto();
    app.see("Thinking hard").press("C").see("only sessions of Claude Code and Codex");
    assert_eq!(rig.sandbox.exits(0, &["show", "--json"]).json()["steps"][1]["status"], "running");
}

#[test]
fn edits_made_beside_the_app_reach_the_steps_that_have_not_started() {
    let rig = Rig::with_plan("sequential", &["ann", "bob"], |agent, request| match agent {
        "ann" => writing(request, "a.txt", "from ann\n"),
        _ => using(request, "Read", json!({"file_path": "a.txt"})),
    });
    let mut app = rig.paused();
    app.press(" ").see("Next: 3");
    rig.sandbox.exits(0, &["try", "--", "sh", "-c", "echo from me >> a.txt"]);
    app.see("operator").press("c").see("All is shipped.");
    assert!(rig.sent("bob").tool_results()[0].contains("from me"));

    // A completed run takes edits too, and completes again.
    app.see("Completed.");
    rig.sandbox.exits(0, &["try", "--", "touch", "late.txt"]);
    crate::support::until(|| {
        rig.sandbox.exits(0, &["show", "--json"]).json()["status"] == "completed"
    });
    assert_eq!(changed_files(&rig), ["a.txt", "late.txt"]);
}

#[test]
fn the_dev_server_serves_the_result_on_a_free_port_and_changes_nothing() {
    let rig = Rig::with_plan("sequential", &["ann"], |_, request| {
        writing(request, "page.txt", "the page\n")
    });
    let mut app = rig.auto();
    app.see("Completed.").press("L").see("no dev server is set").press("q").exit();

    rig.configure("[workspace]\nrun = 'touch cache.txt; echo \"$(cat page.txt) on port $PORT.\"; exec sleep 600'");
    let announced_port = |terminal: &mut Terminal| {
        let screen = terminal.see("the page on port").text();
        let port = screen.split_once("http://localhost:").unwrap().1.split(' ').next().unwrap();
        assert!(screen.contains(&format!("the page on port {port}.")), "{screen}");
    };
    let mut app = rig.open(&["attach"]);
    announced_port(app.see("Completed.").press("L"));
    app.press("\x03").see("The dev server has ended");

    let mut command = rig.open(&["try", "--serve"]);
    announced_port(&mut command);
    assert_eq!(command.press("\x03").exit(), 0);
    rig.sandbox.exits(0, &["try", "--", "true"]);
    assert_eq!(changed_files(&rig), ["page.txt"]);
}
