//! From a finished run to the operator's files.

use super::{Rig, writing};

fn rig() -> Rig {
    Rig::with_plan("sequential", &["ann"], |_, request| writing(request, "greet.txt", "hello\n"))
}

#[test]
fn the_result_is_applied_and_taken_back() {
    let rig = rig();
    let mut app = rig.auto();
    app.see("1 file changed, not applied");
    app.press("a").see("greet.txt").confirm("Apply the changes", "y").see("Z undo apply");
    assert_eq!(rig.sandbox.read("greet.txt"), "hello\n");
    app.press("Zy").see("Took back");
    assert!(!rig.sandbox.project().join("greet.txt").exists());
}

#[test]
fn the_app_says_that_a_run_is_blocked_and_asks_before_it_applies_it() {
    let rig = rig();
    rig.sandbox.config(
        &(rig.model.config("openai")
            + "[workspace]\ncheck = '! test -e greet.txt'\ncheck_retries = 0"),
    );
    let mut app = rig.auto();
    app.see("BLOCKED").press("a").see("The run is blocked: the check fails");
    assert!(!rig.sandbox.project().join("greet.txt").exists());
    app.see("although the run is blocked?").confirm("Apply the changes", "y").see("Z undo apply");
    assert_eq!(rig.sandbox.read("greet.txt"), "hello\n");
}

#[test]
fn an_apply_that_conflicts_changes_nothing_and_names_the_file() {
    let rig = rig();
    let mut app = rig.auto();
    app.see("not applied");
    rig.sandbox.write("greet.txt", "mine\n");
    app.press("a").confirm("Apply the changes", "y").see("your files conflict in");
    app.see("greet.txt.").confirm("Rebase the run?", "y").see("has a conflict in greet.txt");
    assert_eq!(rig.sandbox.read("greet.txt"), "mine\n");
}

#[test]
fn a_sentence_that_is_typed_by_mistake_opens_no_shell() {
    let mut rig = rig();
    rig.sandbox.env("SHELL", "/bin/sh").env("PS1", "trial> ");
    let mut app = rig.auto();
    app.see("not applied").press("the docs").see("No text box is open");
    assert!(!app.output().contains("trial>"));
}

#[test]
fn the_pane_of_a_check_shows_its_exact_command() {
    let rig = rig();
    rig.configure("[workspace]\ncheck = 'true \"*one*\" _two_'");
    let mut app = rig.auto();
    app.see("PASSED").press("G").see("To do").press("z");
    app.until("the command below its heading", |screen| {
        screen.split_once("To do").is_some_and(|(_, pane)| pane.contains("true \"*one*\" _two_"))
    });
}

#[test]
fn edits_in_the_trial_shell_become_a_step_and_a_follow_up_starts_from_the_result() {
    let mut rig = rig();
    rig.sandbox.env("SHELL", "/bin/sh").env("PS1", "trial> ");
    let mut app = rig.auto();
    app.see("not applied").press("t").see("trial>").assert_restored();
    app.press("cp greet.txt copy.txt; exit\r")
        .see("your changes")
        .see("2 files changed, not applied");
    app.press("FOnce more\r")
        .see("crew › Once more")
        .see("Completed.")
        .press("d")
        .see("Changes of the whole run")
        .see("copy.txt");
    assert!(rig.sent("lead").messages[0].text.contains("Once more"));
}

#[test]
fn no_key_is_shown_and_a_change_to_instructions_is_pointed_out() {
    const KEY: &str = "dummy-0123456789abcdef";
    let mut rig = Rig::with_plan("sequential", &["ann"], |_, request| {
        writing(request, "AGENTS.md", &format!("use {KEY}\n"))
    });
    rig.sandbox.env("OPENAI_API_KEY", KEY);
    let mut app = rig.auto();
    app.see("not applied");
    rig.sandbox.write(".agents/found.md", format!("found {KEY}"));
    app.press("fz").see_no("Steps").see("found.md").click("found.md");
    app.see("found [redacted]").press("d").see("Changes of the whole run").see("use [redacted]");
    assert!(!app.output().contains(KEY));
    app.press("a").see("Careful: this changes what agents may do");
}

#[test]
fn the_app_says_what_holds_commands() {
    let rig = rig();
    rig.auto().see("not applied").command("sandbox").see("For the built-in agent").see("On codex");
}

#[test]
fn diff_hides_a_key_on_a_terminal_and_gives_a_pipe_the_exact_patch() {
    const KEY: &str = "dummy-0123456789abcdef";
    let mut rig = Rig::new(|_, request| writing(request, "greet.txt", "hello\n"));
    rig.configure("api_key_env = \"MOCK_KEY\"");
    rig.sandbox.env("MOCK_KEY", KEY);
    rig.sandbox.exits(0, &["run", "Greet", "--team", "crew"]);
    rig.sandbox
        .exits(0, &["try", "--", "sh", "-c", &format!(r"printf '{KEY}\033[2J' >> greet.txt")]);

    let mut terminal = rig.open(&["diff"]);
    assert_eq!(terminal.exit(), 0);
    terminal.see("+hello").see("+[redacted]<U+001B>[2J");
    assert!(!terminal.output().contains(KEY));
    assert!(rig.sandbox.exits(0, &["diff"]).stdout.contains(&format!("+{KEY}\x1b[2J")));
}

#[test]
fn continuing_runs_the_setup_as_it_has_been_mended() {
    let rig = Rig::planning("sequential", &["ann"]);
    rig.configure("[workspace]\nsetup = 'exit 7'");
    let mut app = rig.auto();
    app.see("exit code 7");
    rig.configure("[workspace]\nsetup = 'true'");
    app.press("c").see("Completed.");
}
