//! The files pane keeps up with the disk.

use std::fs;

use serde_json::json;

use super::Rig;
use crate::support::model::Answer;

#[test]
fn files_follow_renames_and_folders_that_come_and_go() {
    let mut rig = Rig::with_plan("sequential", &["ann"], |_, _| {
        Answer::text(json!({"notes": "Emails are **unique**"}).to_string())
    });
    rig.sandbox.env("VISUAL", "sed -i.tmp s/third/fourth/");
    let mut app = rig.paused();
    app.press(" ").see("● ann").see("ann/notes.md");

    let agents = rig.sandbox.project().join(".agents");
    let saved = rig.sandbox.write("swap", "saved by rename");
    fs::rename(saved, agents.join("ann/notes.md")).unwrap();
    app.see("saved by rename");

    rig.sandbox.write(".agents/late/deep/\x1b[31mplan.md", "in a new folder \x1b]0;title\x07");
    app.see("in a new folder").see("● outside");
    assert!(!app.output().contains("\x1b]0;") && !app.output().contains("\x1b[31mplan"));

    fs::rename(&agents, rig.sandbox.home().join("away")).unwrap();
    app.see_no("late/");
    rig.sandbox.write(".agents/again.md", "the second");
    app.see("the second");
    fs::remove_dir_all(&agents).unwrap();
    rig.sandbox.write(".agents/again.md", "the third");
    app.see("the third").press("fe").see("the fourth").see("● you");
}

#[test]
fn the_pane_leads_with_this_runs_changed_files_and_its_blackboard() {
    let rig = Rig::with_plan("sequential", &["ann"], |_, request| {
        super::writing(request, "src/greet.rs", "fn greet() {}\n")
    });
    rig.sandbox.write(".agents/ann/errors.md", "An error of an earlier run");
    let mut app = rig.paused();
    let screen = app.see("No changed files yet.").text();
    assert!(!screen.contains("An error of an earlier run"), "{screen}");

    app.press("c").see("Completed.").see("src/greet.rs · step 2").see("+ fn greet");
    let blackboards = fs::read_dir(rig.sandbox.project().join(".harness/blackboard")).unwrap();
    let blackboard = blackboards.flatten().map(|entry| entry.path()).find(|path| path.is_dir());
    fs::write(blackboard.unwrap().join("design.md"), "The design so far").unwrap();
    app.see("The design so far").press("f");
    let screen = app.until("all sections", |screen| {
        screen.contains(".agents/") && screen.contains("Changed by this run")
    });
    let rows = ["Changed by this run", "  src/greet.rs", "Blackboard", "  design.md", ".agents/"];
    let places = rows.map(|row| screen.find(row).expect(&screen));
    assert!(places.is_sorted(), "{screen}");
    app.press("k").see("+ fn greet").press("e").see("Only a shared file");
}
