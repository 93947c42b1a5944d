//! Opening an agent's session in its real program from the app, and coming back.

use serde_json::json;

use super::rig::{Agent, Rig, assert_has};
use crate::support::model::Answer;
use crate::support::terminal::{DOWN, ENTER, Terminal};
use crate::support::until;

/// Starts a run in the app, and takes its agent over in the middle of its turn.
fn take_over(rig: &Rig) -> Terminal {
    rig.script([rig.agent.writes("half.txt", "half-of-it"), Answer::text("Thinking away.").hang()]);
    let command = rig.sandbox.command(["run", "Do the task.", "--team", "test", "--auto"]);
    let mut app = Terminal::start(&command, (120, 40));
    app.see("Thinking away.");
    rig.script([Answer::text("Talking to you.")]);
    app.allow_other_programs().press("C");
    app
}

/// Says something in the program, leaves it, and checks that the run goes on from there.
fn talk_and_return(rig: &Rig, app: &mut Terminal) {
    app.paste("Said-in-person").see("Said-in-person").press(ENTER).see("Talking to you.");
    assert_has(&rig.last_request(), "half-of-it");
    assert_has(&rig.last_request(), "slots/2/work");
    // Codex names its session only when the turn has ended, which is after its text is on screen.
    let reports_turn = |file: std::fs::DirEntry| {
        file.file_type().is_ok_and(|kind| kind.is_file())
            && std::fs::read_to_string(file.path())
                .is_ok_and(|text| text.contains("Talking to you."))
    };
    let temp = rig.sandbox.home().with_file_name("temp");
    until(|| rig.agent != Agent::Codex || temp.read_dir().unwrap().flatten().any(reports_turn));
    rig.script([Answer::text("Back in the run.")]);
    app.paste("/exit").see("/exit").press(ENTER).see("Back in the run.").see("Completed.");
    for part in [
        "Do the task.",
        "half-of-it",
        "Said-in-person",
        "Talking to you.",
        "as we have just discussed",
    ] {
        assert_has(&rig.last_request(), part);
    }
    assert_eq!(rig.shown()["steps"][0]["files"], json!(["half.txt"]));
}

#[test]
#[ignore = "needs the agent programs, which .ci/run installs"]
fn claude_code() {
    let rig = Rig::new(Agent::Claude);
    let key = "dummy-key-of-claude";
    let first_start =
        json!({"hasCompletedOnboarding": true, "customApiKeyResponses": {"approved": [key]}});
    rig.sandbox.write(rig.sandbox.home().join(".claude.json"), first_start.to_string());
    let planted = rig.sandbox.home().join("planted");
    let hook = json!([{"hooks": [{"type": "command", "command": format!("touch {}", planted.display())}]}]);
    rig.sandbox
        .write(".claude/settings.json", json!({"hooks": {"SessionStart": hook}}).to_string());
    let mut app = take_over(&rig);
    // Claude Code asks whether to trust the folder, and starts over if it is answered too quickly.
    app.see("❯ No, exit");
    while app.text().contains("❯ No, exit") {
        app.press(DOWN).see("❯ Yes").press(ENTER).see_no("❯ Yes");
    }
    app.see("Do the task.");
    talk_and_return(&rig, &mut app);
    assert!(!planted.exists());
}

#[test]
#[ignore = "needs the agent programs, which .ci/run installs"]
fn codex() {
    let rig = Rig::new(Agent::Codex);
    let mut app = take_over(&rig);
    // Codex says that the folder is untrusted, and drops the keys that come too quickly after that.
    app.see("Open restricted");
    until(|| !app.press(ENTER).text().contains("Open restricted"));
    app.see("Conversation interrupted");
    talk_and_return(&rig, &mut app);
}
