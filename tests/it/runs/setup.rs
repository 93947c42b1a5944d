//! `harness-tui setup`: what it proves, what it saves, and when it runs nothing.

use rustix::process::Signal;

use super::*;
use crate::support::terminal::Terminal;

const BEGIN: &str = "git init -qb main && git add -A && git commit -qm Begin";

/// A project of one shell script, with these commands for Conductor and this `test` target.
fn project(model: Model, setup: &str, test: &str) -> Stage {
    let stage = Stage::new(model);
    stage.sandbox.write("src/greet.sh", "echo hello\n");
    stage.sandbox.write("conductor.json", json!({"scripts": {"setup": setup}}).to_string());
    stage.sandbox.write("Makefile", format!("test:\n\t{test}\n"));
    // The tests need no make of the machine's.
    let make = stage.sandbox.home().join("bin/make");
    stage.sandbox.write(&make, "#!/bin/sh\nsed -n 2p Makefile | sh\n");
    fs::set_permissions(make, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let Stage { mut sandbox, model } = stage;
    let path = format!("{}/bin:{}", sandbox.home().display(), std::env::var("PATH").unwrap());
    sandbox.env("PATH", &path);
    Stage { sandbox, model }
}

fn saved(stage: &Stage) -> String {
    fs::read_to_string(stage.sandbox.places().user_config()).unwrap_or_default()
}

#[test]
fn proven_settings_are_saved_and_keep_the_checks_litter_out_of_a_diff() {
    let model = Model::play([bash("make test; echo more >>src/greet.sh"), Answer::text("Done.")]);
    let setup = "cp $CONDUCTOR_ROOT_PATH/local.txt installed.txt";
    let test = "test -f installed.txt -a -f key.pem && sh src/greet.sh && mkdir -p coverage docs && touch coverage/a docs/api.json 1.o";
    let stage = project(model, setup, test);
    stage.sandbox.write(".gitignore", "local.txt\n*.pem\n");
    stage.sandbox.write(".worktreeinclude", "\u{feff}*.pem\r\n!other.pem\r\nMakefile\r\n");
    for file in ["local.txt", "key.pem", "other.pem"] {
        stage.sandbox.write(file, "");
    }
    stage.shell(BEGIN);

    let ran = stage.exits(0, &["setup", "--yes"]);
    let findings = [
        "set-up succeeds in",
        "check passes in",
        "catches a deliberate syntax error in src/greet.sh",
    ];
    says(&ran.stderr, &findings);
    says(
        &ran.stdout,
        &[
            "check = \"make test\"",
            "copy = [\"key.pem\"]",
            r#"ignore = ["*.o", "/coverage/", "/docs/api.json"]"#,
        ],
    );
    assert_eq!(stage.git(&["status", "--short"]), "");
    assert_eq!(stage.exits(0, &["runs", "--json"]).json(), json!([]));

    stage.solo(0, &["--allow", "Bash"]);
    let changed = column(&stage.exits(0, &["diff", "--json"]).json(), "path");
    assert_eq!((changed, &stage.show()["verdict"]), (json!(["src/greet.sh"]), &json!("passed")));
}

#[test]
fn another_tools_script_runs_only_once_the_operator_has_agreed() {
    let stage = project(
        Model::play([bash("ls"), Answer::text("Done.")]),
        "touch was-set-up",
        "sh src/greet.sh",
    );
    let before = saved(&stage);
    says(&stage.exits(2, &["setup"]).stderr, &["touch was-set-up", "setup --yes"]);
    says(&stage.solo(0, &[]).stderr, &["harness-tui setup"]);
    assert!(!stage.model.requests()[1].tool_results()[0].contains("was-set-up"));
    assert_eq!(saved(&stage), before);

    let mut terminal = Terminal::start(&stage.sandbox.command(["setup"]), (120, 40));
    assert_eq!(terminal.see("Try them in a worktree?").press("y\r").see("Proven").exit(), 0);
    says(&saved(&stage), &["touch was-set-up"]);
}

#[test]
fn settings_that_fail_the_proof_are_not_saved() {
    let cases = [
        ("echo no-compiler; false", "sh src/greet.sh", "no-compiler"),
        ("true", "echo one-failure; false", "one-failure"),
        ("true", "true", "passes even with a syntax error in src/greet.sh"),
    ];
    for (setup, test, problem) in cases {
        let stage = project(Model::play([]), setup, test);
        stage.sandbox.config(&format!("[workspace]\nsetup = {setup:?}"));
        says(
            &stage.exits(1, &["setup", "--yes"]).stderr,
            &[problem, "nothing was saved", "--backend"],
        );
        assert!(!saved(&stage).contains("check"), "{setup}");
    }
}

#[test]
fn an_agents_proposal_goes_through_the_same_proof() {
    for (check, code) in [("sh src/greet.sh", 0), ("true", 1)] {
        let answer = format!("The README says so.\n\n```toml\ncheck = \"{check}\"\n```");
        let stage = project(
            Model::play([read("Makefile"), Answer::text(answer)]),
            "true",
            "echo wrong-target; false",
        );
        says(&stage.exits(code, &["setup", "--yes"]).stderr, &["The README says so."]);
        let requests = stage.model.requests();
        says(requests[0].last_user_text(), &["check = \"make test\"", "wrong-target"]);
        assert_eq!(requests.len(), 2);
        assert_eq!(saved(&stage).contains("check = "), code == 0);
    }
}

#[test]
fn a_check_that_the_user_wrote_is_proved_and_never_replaced() {
    for (check, code) in [("sh src/greet.sh", 0), ("false", 1)] {
        let stage = project(Model::play([]), "false", "sh src/greet.sh");
        stage.sandbox.write(".harness/config.toml", format!("[workspace]\ncheck = '{check}'"));
        says(&stage.exits(2, &["setup", "--yes"]).stderr, &["isn't trusted yet"]);
        stage.exits(0, &["trust", "--yes"]);
        stage.exits(code, &["setup", "--yes"]);
        assert!(!saved(&stage).contains("check") && stage.model.requests().is_empty());
    }
}

#[test]
fn ctrl_c_ends_the_proof_at_once() {
    let stage = project(Model::play([]), "sleep 1000", "true");
    let mut terminal = Terminal::start(&stage.sandbox.command(["setup", "--yes"]), (120, 40));
    terminal.see("Running the set-up (").signal(Signal::INT);
    assert_eq!(terminal.see("nothing was saved").exit(), 130);
}

#[test]
fn a_script_may_link_to_the_checkouts_env_file() {
    let stage = project(
        Model::play([]),
        "ln -s $CONDUCTOR_ROOT_PATH/.env .env",
        "grep -q dummy .env && sh src/greet.sh",
    );
    stage.sandbox.write(".env", "KEY=dummy");
    stage.sandbox.write(".gitignore", ".env");
    stage.exits(0, &["setup", "--yes"]);
}

#[test]
fn a_language_that_the_check_misses_is_named() {
    let stage = project(Model::play([]), "true", "sh src/greet.sh");
    stage.sandbox.write("src/app.py", "");
    let findings = [
        "the check catches a deliberate syntax error in src/greet.sh\n",
        "warning: the check passes even with a syntax error in src/app.py\n",
    ];
    says(&stage.exits(0, &["setup", "--yes"]).stderr, &findings);
}
