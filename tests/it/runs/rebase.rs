//! `rebase`: bringing a run onto a project that has moved on.

use super::*;

const LINES: &str = "one\ntwo\nthree\nfour\nfive\nsix\nseven\n";
const FIRST_LINE: &str = "sed -i 1s/.*/agent/ lines.txt";
const RESOLVE: &str = "sed -i '/^[<=>]/d' lines.txt";

/// A committed `lines.txt`, and a completed run whose agent goes through `turns`.
fn after_run(turns: &[&str], check: &str) -> Stage {
    let stage = Stage::scripted(turns, "");
    stage.sandbox.write("lines.txt", LINES);
    stage.shell("git init -q -b main && git add -A && git commit -qm Start");
    stage.solo(0, &["--check", check]);
    stage
}

fn changed_lines(stage: &Stage) -> Vec<String> {
    let patch = stage.exits(0, &["diff"]).stdout;
    let is_change =
        |line: &&str| line.starts_with(['+', '-']) && !line[1..].starts_with(['+', '-']);
    patch.lines().filter(is_change).map(str::to_owned).collect()
}

#[test]
fn the_agent_resolves_a_conflict_with_new_commits() {
    let stage = after_run(&[FIRST_LINE, RESOLVE], "! grep -q '<<<' lines.txt");
    stage.shell(
        "sed -i 1s/.*/user/ lines.txt && touch new.txt && git add -A && git commit -qm Mine",
    );
    says(&stage.exits(1, &["apply"]).stderr, &["lines.txt", "harness-tui rebase"]);

    says(&stage.exits(0, &["rebase"]).stderr, &["passed", "1 file"]);
    let prompt = stage.last_of("developer");
    says(prompt.last_user_text(), &[TASK, "the project has changed meanwhile", "- lines.txt"]);
    assert_eq!(changed_lines(&stage), ["+agent"]);
    assert_eq!(
        column(&stage.show()["steps"], "agent"),
        json!(["check", "developer", "check", "rebase", "check"])
    );
    says(&stage.exits(0, &["rebase"]).stderr, &["up to date"]);

    stage.exits(0, &["apply"]);
    assert_eq!(stage.sandbox.read("lines.txt"), LINES.replace("one", "user\nagent"));
    stage.exits(0, &["apply", "--branch", "work"]);
    assert_eq!(stage.git(&["diff", "--numstat", "main", "work"]), "1\t0\tlines.txt\n");
    stage.exits(0, &["verify"]);
}

#[test]
fn a_clean_rebase_calls_no_model_and_a_check_that_then_fails_goes_back() {
    let check = "! test -e old.txt || ! grep -q agent lines.txt";
    let stage = after_run(&[FIRST_LINE, "git log --format=%s >~/signs/log; rm old.txt"], check);
    let calls = stage.model.requests().len();
    stage.shell("touch harmless.txt && git add -A && git commit -qm Harmless");
    stage.exits(0, &["rebase"]);
    assert_eq!(stage.model.requests().len(), calls);

    stage.shell("echo old >old.txt && git add -A && git commit -qm Breaking");
    stage.exits(0, &["rebase"]);
    assert_eq!(changed_lines(&stage), ["-one", "+agent", "-old"]);
    says(&fs::read_to_string(stage.sign("log")).unwrap(), &["Breaking"]);
}

#[test]
fn an_agent_that_cannot_resolve_the_conflict_leaves_it_to_the_operator() {
    let stage = after_run(&[FIRST_LINE, "true"], "true");
    stage.shell("sed -i 1s/.*/user/ lines.txt");
    says(&stage.exits(3, &["rebase"]).stderr, &["rebase has a conflict in lines.txt"]);
    assert_eq!(changed_lines(&stage), ["-one", "+agent"]);
    says(&stage.exits(2, &["rebase"]).stderr, &["hasn't completed"]);

    stage.exits(0, &["answer", &stage.ask(), "theirs"]);
    stage.exits(0, &["resume"]);
    assert_eq!(changed_lines(&stage), ["-user", "+agent"]);
}

#[test]
fn applied_work_stays_the_runs_until_it_is_committed() {
    let follow_up = "grep -q user lines.txt && sed -i 1s/.*/again/ lines.txt";
    let stage = after_run(&[FIRST_LINE, follow_up], "true");
    stage.exits(0, &["apply"]);
    says(&stage.exits(0, &["rebase"]).stderr, &["up to date"]);

    stage.shell("sed -i 7s/.*/user/ lines.txt");
    stage.exits(0, &["rebase"]);
    assert_eq!(changed_lines(&stage), ["-one", "+agent"]);
    stage.exits(0, &["message", "Once more"]);
    stage.exits(0, &["apply"]);
    let both = LINES.replace("one", "again").replace("seven", "user");
    assert_eq!(stage.sandbox.read("lines.txt"), both);

    stage.shell("git commit -qam Both");
    stage.exits(0, &["rebase"]);
    assert_eq!(changed_lines(&stage), [""; 0]);
    stage.exits(0, &["apply"]);
    assert_eq!(stage.sandbox.read("lines.txt"), both);
}

#[test]
fn a_rewind_past_an_applied_rebase_keeps_the_users_commits() {
    let stage = after_run(&[FIRST_LINE, "echo other >other.txt"], "true");
    stage.shell("sed -i 7s/.*/user/ lines.txt && git commit -qam Mine");
    stage.exits(0, &["rebase"]);
    stage.exits(0, &["apply"]);
    stage.exits(0, &["rewind", "2"]);
    stage.exits(0, &["resume"]);
    assert_eq!(changed_lines(&stage), ["+other"]);
    stage.exits(0, &["apply"]);
    says(&stage.sandbox.read("lines.txt"), &["user"]);
    assert_eq!(stage.sandbox.read("other.txt"), "other\n");
}

#[test]
fn a_run_moves_onto_a_ref_and_a_later_run_goes_on_from_there() {
    let stage = after_run(&[FIRST_LINE, "cp theirs.txt copy.txt"], "true");
    stage.shell("git switch -qc other && echo theirs >theirs.txt && git add -A && git commit -qm Theirs && git switch -q main");
    stage.exits(0, &["rebase", "--onto", "other"]);
    let first = stage.show()["run"].as_str().unwrap().to_owned();
    stage.solo(0, &["--from", &first]);
    assert_eq!(changed_lines(&stage), ["+theirs", "-one", "+agent"]);
    stage.exits(0, &["apply", "--branch", "work"]);
    assert_eq!(stage.git(&["merge-base", "other", "work"]), stage.git(&["rev-parse", "other"]));
}

#[test]
fn a_run_in_place_has_nothing_to_rebase() {
    let stage = Stage::scripted(&["touch a.txt"], "");
    stage.solo(0, &["--in-place"]);
    says(&stage.exits(2, &["rebase"]).stderr, &["no worktrees"]);
}
