//! A run passes only if its check passed on the files that `apply` would bring.

use super::*;

fn verdict(stage: &Stage) -> (String, String) {
    let shown = stage.show();
    let details = shown["verdict_details"].as_array().unwrap().iter();
    let details: Vec<_> = details.map(|detail| detail.as_str().unwrap()).collect();
    (shown["verdict"].as_str().unwrap().to_owned(), details.join("\n"))
}

#[test]
fn every_command_and_the_hook_report_the_same_verdict() {
    for (check, code, name) in
        [("true", 0, "passed"), ("", 0, "untested"), ("! test -e made", 4, "blocked")]
    {
        let stage = Stage::scripted(&["touch made"], "[hooks]\non_end = 'cat > ~/end.json'");
        let line = format!("\n{name}: ");
        says(&stage.solo(code, &["--check", check]).stderr, &[&line]);
        says(&stage.exits(code, &["resume"]).stderr, &[&line]);
        says(&stage.exits(0, &["show"]).stdout, &[&line]);
        says(&stage.exits(0, &["runs"]).stdout, &[name]);
        assert_eq!(stage.exits(0, &["runs", "--json"]).json()[0]["verdict"], name);
        assert_eq!(verdict(&stage).0, name);
        assert_eq!(stage.read_json("../home/end.json")["verdict"], name);
        says(&stage.exits(0, &["apply", "--force"]).stderr, &[&line[1..]]);
    }
}

#[test]
fn a_blocked_run_is_applied_only_by_force() {
    let stage = Stage::scripted(&["touch made"], "");
    stage.solo(4, &["--check", "! test -e made"]);
    for apply in [&["apply"][..], &["apply", "--branch", "result"]] {
        says(&stage.exits(4, apply).stderr, &["the check fails", "--force"]);
    }
    assert!(!stage.sandbox.project().join("made").exists());
    stage.exits(0, &["apply", "--force"]);
    assert!(stage.sandbox.project().join("made").exists());
}

#[test]
fn changing_nothing_on_a_failing_tree_is_no_pass() {
    let stage = Stage::scripted(&["true"], "");
    says(&stage.solo(4, &["--check", "false"]).stderr, &["It failed before the run, too"]);
}

#[test]
fn a_follow_up_that_leaves_the_check_failing_is_blocked() {
    let stage =
        Stage::scripted(&["touch broken", "true"], "[workspace]\ncheck = '! test -e broken'");
    stage.solo(4, &[]);
    let first = stage.show()["run"].as_str().unwrap().to_owned();
    stage.solo(4, &["--from", &first]);
}

#[test]
fn the_test_runners_summary_is_shown_from_before_and_after() {
    let stage = Stage::scripted(&["echo 59 > skipped"], "");
    stage.sandbox.write("skipped", "53");
    let ran =
        stage.solo(0, &["--check", "echo \"== 684 passed, $(cat skipped) skipped in 2.10s ==\""]);
    let lines = [
        "Before the change: the check passes (684 passed, 53 skipped",
        "After the change: the check passes (684 passed, 59 skipped",
    ];
    says(&ran.stderr, &lines);
    says(&verdict(&stage).1, &lines);
}

#[test]
fn a_pass_after_changes_to_tests_or_their_settings_says_so() {
    let changes = [
        ("echo pass > tests/test_old.py", Some("tests/test_old.py")),
        ("rm tests/test_old.py", Some("tests/test_old.py")),
        ("echo 'collect_ignore = [\"tests\"]' > conftest.py", Some("conftest.py")),
        ("echo true > check.sh", Some("check.sh")),
        ("sed -i.old s/1/2/ lib.rs && rm lib.rs.old", Some("lib.rs")),
        ("echo pass > tests/test_new.py", None),
        ("sed -i.old s/one/uno/ lib.rs && rm lib.rs.old", None),
    ];
    for (change, named) in changes {
        let stage = Stage::scripted(&[change], "");
        stage.sandbox.write("tests/test_old.py", "assert False");
        stage.sandbox.write("check.sh", "exit 0");
        stage.sandbox.write("lib.rs", "fn one() {}\n#[cfg(test)]\nconst EXPECTED: u8 = 1;\n");
        stage.solo(0, &["--check", "sh check.sh"]);
        let details = verdict(&stage).1;
        let changed = details.split_once("Existing tests or their settings were changed: ");
        assert_eq!(changed.map(|(_, files)| files.trim_end_matches('.')), named, "{change}");
    }
}

/// Turns `messy` into `tidy` in one file, and passes only if it found nothing to change.
const FORMATTER: &str = "! grep -q messy code || { echo tidy > code; false; }";

#[test]
fn a_checks_rewrites_of_the_runs_files_are_kept_and_checked_again() {
    for check in [FORMATTER, "! grep -q messy code || echo tidy > code"] {
        let stage = Stage::scripted(&["echo messy > code"], "");
        stage.sandbox.write("code", "old\n");
        says(&stage.solo(0, &["--check", check]).stderr, &["the check rewrote code"]);
        stage.exits(0, &["apply"]);
        assert_eq!(stage.sandbox.read("code"), "tidy\n");
        assert_eq!(stage.model.requests().len(), 2);
    }
}

#[test]
fn a_check_that_keeps_rewriting_ends_on_the_files_that_it_last_began_with() {
    let stage = Stage::scripted(&["echo new > code"], "");
    stage.solo(0, &["--check", "! test -e code || echo more >> code"]);
    says(&verdict(&stage).1, &["The check rewrote code as it passed"]);
    stage.exits(0, &["apply"]);
    assert_eq!(stage.sandbox.read("code"), "new\nmore\nmore\n");
}

#[test]
fn a_pass_that_rewrote_other_files_says_so() {
    let stage = Stage::scripted(&["touch made"], "");
    stage.sandbox.write("code", "messy\n");
    stage.solo(0, &["--check", "echo tidy > code"]);
    says(&verdict(&stage).1, &["The check rewrote code as it passed"]);
    assert_eq!(column(&stage.exits(0, &["diff", "--json"]).json(), "path"), json!(["made"]));
}

#[test]
fn a_pass_is_reused_for_the_same_files_and_a_failure_is_not() {
    let stage = Stage::scripted(&["true"], "");
    let log = stage.sign("log");
    let check = "echo ran >> ~/signs/log; test -e ~/signs/service-is-up";
    stage.solo(4, &["--check", check]);
    let runs = || fs::read_to_string(&log).unwrap().lines().count();
    let failures = runs();
    fs::write(stage.sign("service-is-up"), "").unwrap();
    says(&stage.exits(0, &["resume"]).stderr, &["\npassed: "]);
    stage.exits(0, &["resume"]);
    assert_eq!(runs(), failures + 1);

    stage.solo(0, &["--check", check]);
    assert_eq!(runs(), failures + 2);
}

#[test]
fn the_first_step_does_not_wait_for_the_check_of_the_untouched_tree() {
    let stage = Stage::scripted(&["touch ~/signs/agent-began made"], "");
    stage.solo(0, &["--check", "until test -e ~/signs/agent-began; do sleep 0.02; done"]);
}

#[test]
fn a_pass_with_fewer_tests_or_no_count_says_so() {
    let cases = [
        ("52 passing", "1 passing", "Fewer tests pass"),
        ("# pass 5", "# pass 4", "Fewer tests pass"),
        ("9 passed in 1s", "8 passed, 1 skipped in 1s", "Fewer tests pass"),
        ("52 passing", "", "no longer says how many"),
    ];
    for (before, after, caveat) in cases {
        let stage = Stage::scripted(&[&format!("echo '{after}' > output")], "");
        stage.sandbox.write("output", before);
        says(&stage.solo(0, &["--check", "cat outpu?"]).stderr, &[caveat]);
        says(&stage.exits(0, &["runs"]).stdout, &["passed, with caveats"]);
    }
}

#[test]
fn a_new_version_or_dependency_is_no_change_to_the_tests() {
    let manifests = [
        ("package.json", r#"{"version": "1", "scripts": {"test": "a"}}"#),
        ("Cargo.toml", "[package]\nversion = '1'\n[features]\ndefault = [\"a\"]"),
        ("pyproject.toml", "[project]\nversion = '1'\n[tool.pytest]\naddopts = \"a\""),
    ];
    for (file, text) in manifests {
        let edit = |script| format!("sed '{script}' {file} > new && mv new {file}");
        let stage = Stage::scripted(&[&edit("s/1/2/"), &edit("s/\"a\"/\"b\"/")], "");
        stage.sandbox.write(file, text);
        for is_reported in [false, true] {
            let ran = stage.solo(0, &["--check", "true"]);
            assert_eq!(ran.stderr.contains("settings were changed"), is_reported, "{file}");
        }
    }
}

#[test]
fn a_run_that_stops_during_a_repair_is_applied_only_by_force() {
    let stage = Stage::new(Model::play([
        write("broken", ""),
        Answer::text("Done."),
        Answer::status(401, &[]),
    ]));
    stage.solo(1, &["--check", "! test -e broken"]);
    says(&stage.exits(4, &["apply"]).stderr, &["the check fails", "--force"]);
    stage.exits(0, &["apply", "--force"]);
}

#[test]
fn apply_says_if_the_check_has_not_seen_the_users_later_edits() {
    let stage = Stage::scripted(&["touch made"], "");
    stage.solo(0, &["--check", "true"]);
    assert!(!stage.exits(0, &["apply"]).stderr.contains("hasn't run"));
    stage.exits(0, &["apply", "--undo"]);
    stage.sandbox.write("mine", "");
    says(
        &stage.exits(0, &["apply"]).stderr,
        &["hasn't run on these changes together with yours in mine"],
    );
}

#[test]
fn a_later_plan_makes_up_for_a_failed_writer_only_if_it_does_something() {
    for (code, later) in [(4, Answer::text("Hello.")), (0, write("feature", ""))] {
        let stage = Stage::new(Model::start(move |request| match agent(request) {
            "architect" if !has_results(request) => Answer::text(delegation(entry("backend"))),
            "architect" if request.last_user_text().contains("mock 400") => {
                Answer::text(delegation(entry("ios")))
            }
            "backend" => Answer::status(400, &[]),
            "ios" if request.tool_results().is_empty() => later.clone(),
            _ => Answer::text("Done."),
        }));
        stage.exits(code, &["run", TASK]);
    }
}

#[test]
fn a_reply_that_breaks_off_is_asked_about() {
    let stage = Stage::new(Model::play([
        Answer::text("I will now edit the file:"),
        write("made", ""),
        Answer::text("Done."),
    ]));
    assert_eq!(stage.solo(0, &[]).stdout, "Done.\n");
}
