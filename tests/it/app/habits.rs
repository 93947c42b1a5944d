//! Keys, mouse, colours and themes as the user sets them.

use super::{Rig, SIZE};
use crate::support::model::Answer;
use crate::support::terminal::{ESC, Terminal};

#[test]
fn a_rebound_key_works_and_the_footer_and_help_say_so() {
    let rig = Rig::planning("sequential", &["ann", "bob"]);
    rig.configure("[ui.keys]\nstep = [\"space\", \"s\"]\nskip = \"ctrl-x\"");
    let mut app = rig.paused();
    app.see("ctrl-x skip").press("?").see("space s").press(ESC);
    app.press("s").see("Next: 3 bob").press("\x18").see("Next: 4 lead");
    assert_eq!(rig.callers(), ["lead", "ann"]);
}

#[test]
fn bad_keys_and_themes_are_problems_with_their_lines() {
    let rig = Rig::planning("sequential", &[]);
    rig.sandbox.config(
        "[ui]\ntheme = \"drak\"\n[ui.keys]\nstpe = \"s\"\nskip = \"y\"\nzoom = \"ctl-z\"\n",
    );
    let said = rig.sandbox.run(["validate"]);
    assert_eq!(said.code, 2);
    for problem in [
        "config.toml:2: there is no theme called `drak`",
        "config.toml:4: there is no action called `stpe`",
        "config.toml:5: `y` is the key of `yes`",
        "config.toml:6: `ctl-z` is not a key",
    ] {
        assert!(said.stderr.contains(problem), "{}", said.stderr);
    }
    assert_eq!(rig.open(&[]).exit(), 2);
}

#[test]
fn the_mouse_selects_and_can_be_switched_off() {
    let rig = Rig::planning("sequential", &["ann", "bob"]);
    let mut app = rig.paused();
    app.click("3 bob").press("e").see("Prompt of step 3").press(ESC);
    app.command("mouse").see("The mouse is off");
    assert_eq!(app.screen().mouse_protocol_mode(), vt100::MouseProtocolMode::None);
}

#[test]
fn no_color_and_a_plain_locale_get_neither_colours_nor_symbols() {
    let mut rig = Rig::planning("sequential", &["ann"]);
    rig.sandbox.env("NO_COLOR", "1").env("LANG", "C");
    let mut app = rig.paused();
    app.press("?").see("Start the next step");
    let output = app.output();
    assert!(output.is_ascii() && !output.contains("38;5;") && !output.contains("48;5;"));
}

#[test]
fn a_theme_is_chosen_and_then_reloads_as_it_is_saved() {
    let rig = Rig::planning("sequential", &[]);
    let mut app = rig.open(&[]);
    app.see("New task");
    let themes = rig.sandbox.places().config.join("themes");
    let save = |color: &str| {
        let draft =
            rig.sandbox.write(themes.join("draft"), format!("[roles]\nbase = \"on {color}\"\n"));
        std::fs::rename(draft, themes.join("mine.toml")).unwrap();
    };
    let background = |app: &Terminal| app.screen().cell(0, 0).unwrap().bgcolor();
    save("17");
    app.command("theme").see("high-contrast").press("mine\r").see_no("╭─ Theme");
    save("nothing");
    assert_eq!(background(app.see("`nothing`")), vt100::Color::Idx(17));
    save("52");
    assert_eq!(background(app.see_no("`nothing`")), vt100::Color::Idx(52));
}

#[test]
fn no_size_is_too_small_to_survive() {
    let rig =
        Rig::with_plan("sequential", &["ann"], |_, request| super::running(request, "sh -c true"));
    let mut app = rig.auto();
    app.see("wants to run");
    for keys in ["", "f", "i", "?", ":", "m", "B", "q", "H"] {
        app.press(keys);
        if keys == "H" {
            // The board shows the ask's status line while its list has the focus.
            app.see("New task").press(ESC);
        }
        for size in [(30, 8), (31, 9), (300, 8), (30, 70), (71, 12)] {
            app.resize((20, 4)).see("Too small").resize(size).see_no("Too small");
            app.until("the status line", |s| {
                s.lines().nth(usize::from(size.1) - 2).is_some_and(|l| l.contains("1 of 1"))
            });
        }
        app.resize(SIZE).press(ESC);
    }
}

#[test]
fn a_transcript_that_is_not_held_any_more_is_read_from_the_journal() {
    let rig = Rig::with_plan("sequential", &["ann"; 12], |_, request| {
        Answer::text(format!("Reply number {}.", request.number))
    });
    let mut app = rig.auto();
    app.see("Completed.").press("g");
    for number in 1..=12 {
        app.press("j").see(&format!("Reply number {number}."));
    }
}
