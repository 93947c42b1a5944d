//! Each of the app's own screens at three sizes.

mod layout;

use super::{Rig, SIZE, running, writing};
use crate::support::model::Answer;
use crate::support::terminal::{ESC, Terminal};

const SIZES: [(u16, u16); 3] = [(80, 24), (120, 36), (200, 60)];

/// Times and ids differ from run to run.
#[track_caller]
fn snapshot(app: &mut Terminal, name: &str, landmark: &str) {
    let screens = SIZES.map(|size| {
        app.resize((20, 4)).see("Too small").resize(size);
        let is_whole = |screen: &str| {
            screen.lines().count() == usize::from(size.1) && !screen.contains("Too small")
        };
        without_timeline(
            &app.until(landmark, |screen| is_whole(screen) && screen.contains(landmark)),
        )
    });
    app.resize(SIZE);
    let filters = vec![
        (r"\d\d:\d\d", "hh:mm"),
        (r"\d:\d\d", "m:ss"),
        (r"─ \w{7} · crew", "─ run-id. · crew"),
    ];
    insta::with_settings!({filters => filters, omit_expression => true}, {
        insta::assert_snapshot!(name, screens.join("\n\n"));
    });
}

/// Blanks the timeline's pane, whose bars are as long as the steps happened to take.
fn without_timeline(screen: &str) -> String {
    let mut width = None;
    let lines = screen.lines().map(|line| match width {
        _ if line.starts_with("╭─ Timeline") => {
            width = line.chars().position(|c| c == '╮');
            line.to_owned()
        }
        Some(inside) if line.starts_with('│') => {
            format!("{:inside$}{}", "│", line.chars().skip(inside).collect::<String>())
        }
        _ => {
            width = None;
            line.to_owned()
        }
    });
    lines.collect::<Vec<_>>().join("\n")
}

#[test]
fn home_and_its_dialogs() {
    let mut rig = Rig::planning("sequential", &[]);
    // The picker says which agent programs are installed.
    rig.sandbox.env("PATH", "/nonexistent");
    let mut app = rig.open(&[]);
    snapshot(app.see("No runs"), "home", "New task");
    snapshot(app.press("\x0f"), "backends", "Choose a backend");
}

#[test]
fn the_board() {
    let rig = Rig::new(|_, request| match request.messages[0].text.lines().nth(2) {
        Some("Rate-limit the login route") => running(request, "sh -c 'npm run record'"),
        Some("Explain the session cookie") => Answer::text("It holds a random id."),
        task => writing(request, "banner.js", &format!("// {}\n", task.unwrap_or_default())),
    });
    for task in ["Explain the session cookie", "Remove the old banner", "Translate the banner"] {
        rig.sandbox.exits(0, &["run", task, "--team", "crew"]);
    }
    rig.sandbox.exits(0, &["run", "Rate-limit the login route", "--team", "crew", "--detach"]);
    let mut app = rig.open(&[]);
    app.see("1 needs you").see("overlaps").press(ESC).press("g").armed("wants to run");
    snapshot(&mut app, "board", "▲ 1 of 1");
}

#[test]
#[ignore = "needs a sandbox, or the run has one more notice; .ci/run runs it"]
fn a_run_and_its_dialogs() {
    let rig = Rig::with_plan("sequential", &["ann", "bob"], |agent, request| match agent {
        "ann" => writing(request, "src/greet.rs", "fn greet() {}\n"),
        _ => running(request, "sh -c 'make test'"),
    });
    let mut app = rig.paused();
    // Zoomed panes leave out the files, whose marks depend on timing.
    snapshot(app.press("z"), "steps", "Next: 2");
    snapshot(app.press("E"), "plan", "=== step 3");
    snapshot(app.press(ESC).press("?"), "help", "Start the next step");
    snapshot(app.press(ESC).press(":"), "palette", "type to filter");
    snapshot(app.press(ESC).press("c").see("wants to run").press("i"), "inbox", "▲ 1 of 1");
    app.armed("wants to run").press("n").see("not applied");
    snapshot(app.press("\t"), "result", "All is shipped.");
    snapshot(app.press("d"), "diff", "fn greet");
    drop(app);

    // A reopened run has no marks, and previews its first changed file.
    rig.sandbox.write(".agents/ann/notes.md", "# Greeting\n\n- It is **short**\n");
    let mut app = rig.open(&[]);
    app.see("untested").open_selected_run().see("not applied").press("gj");
    app.until("the diff in both panes", |screen| screen.matches("fn greet").count() == 2);
    snapshot(&mut app, "overview", "greet.rs");
    snapshot(app.press("fjj"), "files", "It is short");
}
