//! Outages, to-do lists and slash commands, as the operator sees them.

use serde_json::json;

use super::*;
use crate::support::model::Gate;

#[test]
fn one_key_moves_the_steps_that_wait_for_an_outage() {
    let mut rig = Rig::new(|_, _| Answer::status(429, &[("retry-after", "3600")]));
    let spare = Model::play([Answer::text("Done on the spare.")]);
    let empty = rig.sandbox.home().join("bin");
    std::fs::create_dir(&empty).unwrap();
    std::os::unix::fs::symlink("/usr/bin/git", empty.join("git")).unwrap();
    rig.sandbox.env("PATH", empty.to_str().unwrap());
    rig.configure(&format!(
        "[backends.spare]\nkind = 'openai'\nbase_url = '{}'\nmodel = 'mock-model'",
        spare.url()
    ));
    let mut app = rig.auto();
    app.see("Waiting: mock is rate-limited. M moves its steps to another backend.");
    app.press("M")
        .see("Move the waiting steps to")
        .see("spare")
        .press("\r")
        .see("Done on the spare.");
}

#[test]
fn a_command_is_completed_as_a_task_and_as_a_message_and_the_pane_shows_the_to_do_list() {
    let gate = Gate::default();
    let held = gate.clone();
    let rig = Rig::new(move |_, request| match request.number {
        0 => Answer::tool(
            "TodoWrite",
            json!({"todos": [{"content": "Find the bug", "status": "in_progress"}]}),
        ),
        1 => Answer::default().and_wait(&held).and_tool("Glob", json!({"pattern": "*"})),
        _ => Answer::text("Fixed."),
    });
    rig.sandbox
        .write(".claude/commands/fix.md", "---\ndescription: Fixes an issue\n---\nFix issue $0.");
    rig.sandbox.write(
        ".harness/agents/architect.md",
        "---\nname: architect\ndescription: Leads\n---\nLead.",
    );
    let mut app = rig.open(&[]);
    app.see("New task").press("/f").see("/fix  Fixes an issue").press("\t12").see("/fix 12");
    app.press(START_AND_OPEN).see("To do").see("Find the bug");
    assert!(rig.model.requests()[0].last_user_text().contains("Fix issue 12."));

    app.press("m/f").see("/fix  Fixes an issue").press("\t13\r");
    app.see("Yet to read: /fix 13");
    gate.open();
    rig.model.wait_for(|request| request.last_user_text().contains("Fix issue 13."));
}

#[test]
fn backend_model_and_effort_are_chosen_for_one_task_only() {
    let rig = Rig::new(|_, _| Answer::text("Done on the default."));
    let spare = Model::play([Answer::text("Done on the spare.")]);
    let url = spare.url();
    rig.configure(&format!(
        "[backends.spare]\nkind = 'openai'\nbase_url = '{url}'\nmodel = 'small'"
    ));

    let mut app = rig.open(&[]);
    app.see("New task").press("\x14backend\rspare\r").see("Backend: spare/small (this task only)");
    app.press("\x14model\rlarge\r\x14effort\rlow\r").see("spare/large, low effort");
    app.press("First").press(START_AND_OPEN).see("Done on the spare.").see("Completed.");
    assert_eq!(spare.requests()[0].model, "large");
    assert_eq!(spare.requests()[0].body["reasoning_effort"], "low");

    app.press("H").see("Backend: mock/mock-model ·").press("Second\r").see("Done on the default.");
    let request = &rig.model.requests()[0];
    assert_eq!(request.model, "mock-model");
    assert!(request.body["reasoning_effort"].is_null());
    assert!(!rig.sandbox.places().user_config().exists(), "a default was saved");
}
