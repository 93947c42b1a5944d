//! The terminal is given back on every way out.

use std::process::Command;

use rustix::process::Signal;

use super::{Rig, SIZE, TASK};
use crate::support::model::Answer;
use crate::support::terminal::{ESC, Terminal};
use crate::support::until;

fn hanging() -> Rig {
    Rig::new(|_, _| Answer::text("Half a thought\n").hang())
}

/// A shell that runs `script`, in which `"$@"` is the binary.
fn in_shell(rig: &Rig, script: &str) -> Terminal {
    let app = rig.sandbox.command([""; 0]);
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", script, "sh"]).arg(app.get_program()).args(app.get_args());
    shell.envs(app.get_envs().map(|(key, value)| (key, value.unwrap())));
    Terminal::start(shell.current_dir(rig.sandbox.project()), SIZE)
}

#[test]
fn quitting_with_live_agents_asks_first() {
    let rig = hanging();
    let mut app = rig.auto();
    app.see("Half a thought")
        .press("q")
        .see("Stopping interrupts 1 running step")
        .press("n")
        .see_no("Quit?");
    app.press("\x03").see("Quit?").press("y");
    assert_eq!(app.exit(), 130);
    app.see("harness-tui resume").assert_restored();
}

#[test]
fn sigterm_interrupts_the_run_and_restores_the_terminal() {
    let rig = hanging();
    let mut app = rig.auto();
    app.see("Half a thought").signal(Signal::TERM);
    assert_eq!(app.exit(), 130);
    app.assert_restored();
    assert_eq!(rig.sandbox.run(["show", "--json"]).json()["status"], "interrupted");
}

#[test]
fn ctrl_z_gives_the_shell_its_terminal_until_fg() {
    let rig = hanging();
    let mut app = in_shell(&rig, "set -m; \"$@\"; echo suspended; read line; fg");
    app.see("New task").press("a draft\x1a").see("suspended").assert_restored();
    app.press("\r").see("New task").see("a draft").press(" goes on").see("a draft goes on");
    assert_eq!(app.press("\x03").exit(), 0);
    app.assert_restored();
}

#[test]
fn the_editor_gets_the_terminal_and_all_its_keys_while_the_run_goes_on() {
    let mut rig = Rig::planning("sequential", &["ann", "bob"]);
    let editor = rig.sandbox.home().join("editor.sh");
    rig.sandbox.write(&editor, "echo editing; read line; echo \"$line\" > \"$1\"");
    rig.sandbox.env("EDITOR", &format!("sh {}", editor.display()));
    let mut app = rig.paused();
    app.press("sje\x07").see("editing").assert_restored();
    rig.model.wait_for(|request| request.number == 1);
    app.press("every key arrives\r").see("Prompt of step 3").see("every key arrives");
    app.press("\r").see("Next: 3 bob  every key arrives");
}

#[test]
fn a_task_from_stdin_leaves_the_keys_to_the_terminal() {
    let rig = Rig::planning("sequential", &["ann"]);
    let mut app = in_shell(&rig, &format!("echo {TASK} | \"$@\" run - --team crew"));
    app.see("Next: 2 ann").press("c").see("Completed.");
    assert_eq!(app.press("q").exit(), 0);
    assert!(rig.model.requests()[0].last_user_text().contains(TASK));
}

#[test]
fn a_panic_restores_the_terminal_before_it_is_reported() {
    const CHILD: &str = "HARNESS_TUI_TEST_PANICS";
    if std::env::var_os(CHILD).is_some() {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let _context = runtime.enter();
        // Forgotten, so that only the hook can restore the terminal.
        std::mem::forget(harness_tui::tui::Screen::open(true).unwrap());
        panic!("on purpose");
    }
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args(["a_panic_restores_the_terminal", "--nocapture"]).env(CHILD, "1").current_dir("/");
    let mut terminal = Terminal::start(&child, SIZE);
    assert_ne!(terminal.exit(), 0);
    assert!(terminal.output().contains("\x1b[?1049h"));
    terminal.see("on purpose").assert_restored();
}

#[test]
fn a_key_that_comes_with_a_resize_is_not_held_back() {
    let rig = hanging();
    let mut app = rig.open(&[]);
    app.see("New task");
    for count in 1..=40 {
        app.resize((100 + count, 30)).press("x").see(&"x".repeat(count.into()));
    }
}

#[test]
fn sigquit_and_sigabrt_restore_the_terminal_and_leave_the_run_going() {
    for signal in [Signal::QUIT, Signal::ABORT] {
        let rig = hanging();
        let mut app = rig.auto();
        app.see("Half a thought").signal(signal);
        assert_ne!(app.exit(), 0);
        app.assert_restored();
        assert_eq!(rig.sandbox.hubs().len(), 1);
    }
}

#[test]
fn a_notification_is_wrapped_for_tmux() {
    let mut rig = Rig::new(|_, _| Answer::text("Done."));
    rig.sandbox.env("TMUX", "/nonexistent/socket,1,0");
    let mut app = rig.auto();
    let wrapped = "\x1bPtmux;\x1b\x1b]9;harness-tui: untested: Ship it\x1b\x1b\\\x1b\\\x07";
    assert!(app.see("Completed.").output().contains(wrapped));
}

#[test]
fn the_terminals_cursor_is_at_the_caret() {
    /// The text of the cursor's row, up to the cursor.
    fn before_cursor(app: &Terminal) -> String {
        let screen = app.screen();
        let (row, column) = screen.cursor_position();
        screen.contents_between(row, 0, row, column)
    }
    let rig = Rig::planning("sequential", &["ann"]);
    let mut app = rig.open(&[]);
    app.see("No runs").press("first\n登录 page").see("登录 page");
    until(|| before_cursor(&app) == "│ 登录 page");
    app.press(&"\x1b[D".repeat(6));
    until(|| before_cursor(&app) == "│ 登");

    let mut app = rig.paused();
    app.press("e").see("Prompt of step 2");
    until(|| before_cursor(&app).ends_with("│ part 1"));
    app.press(ESC).press(":the");
    until(|| before_cursor(&app).ends_with("› the"));
}
