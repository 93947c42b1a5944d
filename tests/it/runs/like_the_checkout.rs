//! What works in the user's checkout works in a worktree, and the set-up stays out of the diff.

use super::*;

const COMMIT: &str = "git init -qb main && git add -A && git commit -qm Begin";

/// What the agent's first command printed.
fn printed(stage: &Stage) -> String {
    stage
        .model
        .requests()
        .iter()
        .find_map(|it| Some(it.tool_results().first()?.to_string()))
        .unwrap()
}

fn changed(stage: &Stage) -> Value {
    column(&stage.exits(0, &["diff", "--json"]).json(), "path")
}

#[test]
fn git_has_the_users_refs_and_a_clean_tree_gets_no_commit() {
    let look =
        "git describe; git log --format=%s; git diff --name-only origin/main...HEAD; git status -s";
    let stage = Stage::scripted(&[look], "");
    stage.sandbox.write("a", "");
    stage.shell(&format!(
        "{COMMIT} && git tag -am v1 v1 && git update-ref refs/remotes/origin/main HEAD && \
         git checkout -qb feature && touch b && git add b && git commit -qm More && git tag -am v2 v2"
    ));
    stage.solo(0, &[]);
    assert_eq!(printed(&stage), "v2\nMore\nBegin\nb");
}

#[test]
fn a_later_step_sees_earlier_ones_on_top_of_the_users_commit() {
    let check =
        "[workspace]\ncheck = 'test ! -e b || test \"$(git log --format=%s HEAD~)\" = Begin'";
    let stage = Stage::scripted(&["touch b"], check);
    stage.sandbox.write("a", "");
    stage.shell(COMMIT);
    stage.solo(0, &[]);
}

#[test]
fn the_users_branches_are_not_taken_for_an_agents_lost_work() {
    let stage = Stage::scripted(&["git checkout -q other && git checkout -q -"], "");
    stage.sandbox.write("a", "");
    stage.shell(&format!(
        "{COMMIT} && git checkout -qb other && touch b && git add b && git commit -qm B && git checkout -q main"
    ));
    stage.solo(0, &[]);
    stage.exits(0, &["discard"]);
}

#[test]
fn hooks_can_be_installed_and_compose_gets_a_name_of_its_own() {
    let setup = "! git config core.hooksPath && touch .git/hooks/pre-commit";
    let mut stage = Stage::scripted(
        &["echo $COMPOSE_PROJECT_NAME"],
        &format!("[workspace]\nsetup = '{setup}'"),
    );
    stage.sandbox.env("COMPOSE_PROJECT_NAME", "mine").write("a", "");
    stage.shell(COMMIT);
    stage.solo(0, &[]);
    assert!(printed(&stage).starts_with("harness-"));
    assert!(!stage.sandbox.project().join(".git/hooks/pre-commit").exists());
}

#[test]
fn the_check_has_siblings_and_the_projects_programs_but_no_forced_port() {
    let setup = "mkdir -p node_modules/.bin && cp tool node_modules/.bin/ && chmod +x node_modules/.bin/tool";
    let check = ". ../library/lib.sh && tool && test -z \"$PORT\" && test -n \"$HARNESS_PORT\"";
    let stage = Stage::scripted(
        &["tool; touch b"],
        &format!("[workspace]\nsetup = '{setup}'\ncheck = '{check}'"),
    );
    stage.sandbox.write("tool", "#!/bin/sh\necho ran\n");
    stage.sandbox.write("../library/lib.sh", "true\n");
    stage.solo(0, &[]);
    assert_eq!(printed(&stage), "ran");
    assert_eq!(stage.exits(0, &["try", "--", "tool"]).stdout, "ran\n");
    assert_eq!(changed(&stage), json!(["b"]));
}

#[test]
fn tests_of_coloured_output_are_not_told_to_leave_the_colours_out() {
    let stage = Stage::scripted(&["touch b"], "[workspace]\ncheck = 'test -z \"$NO_COLOR\"'");
    stage.solo(0, &[]);
}

#[test]
fn file_tools_reach_the_live_agents_folder_by_its_relative_path() {
    let read = Answer::tool("Read", json!({"file_path": ".agents/developer/todo.md"}));
    let stage = Stage::new(Model::play([
        read,
        write(".agents/developer/done.md", "Done"),
        Answer::text("Done."),
    ]));
    stage.sandbox.write(".agents/developer/todo.md", "Shared");
    stage.solo(0, &[]);
    assert!(printed(&stage).contains("Shared"));
    assert_eq!(stage.sandbox.read(".agents/developer/done.md"), "Done");
}

/// Its set-up leaves files that git doesn't ignore, and derives the lockfile from the manifest.
fn installing(command: &str) -> Stage {
    let setup = "mkdir -p node_modules/a gen; touch node_modules/a/index.js; echo 1 | tee gen/a >gen/b; \
                 rm -f placeholder; (cat package.json; echo locked) >package-lock.json";
    let stage = Stage::scripted(
        &[command],
        &format!("[workspace]\nsetup = '{setup}'\ncheck = 'test -f gen/a'"),
    );
    for file in ["package.json", "package-lock.json", "placeholder"] {
        stage.sandbox.write(file, "old\n");
    }
    stage
}

#[test]
fn what_the_setup_makes_is_no_change_unless_an_agent_edits_it() {
    let stage =
        installing("touch b gen/new node_modules/a/cache; echo 2 >gen/b; git status -s gen/a");
    for _ in 0..2 {
        stage.solo(0, &[]);
        assert_eq!(changed(&stage), json!(["b", "gen/b", "gen/new"]));
    }
    assert_eq!(printed(&stage), "[no output]");
}

#[test]
fn a_lockfile_follows_an_agents_change_to_the_manifest() {
    let stage = installing("echo new >package.json");
    stage.solo(0, &[]);
    stage.exits(0, &["apply"]);
    assert_eq!(stage.sandbox.read("package-lock.json"), "new\nlocked\n");
    assert_eq!(changed(&stage), json!(["package-lock.json", "package.json"]));
}

fn write_then_finish(request: &Request) -> Answer {
    if request.tool_results().is_empty() { write("b", "") } else { Answer::text("Done.") }
}

#[test]
fn a_check_that_cannot_start_stops_the_run_and_a_resume_takes_the_mended_one() {
    let stage =
        Stage::with(Model::start(write_then_finish), "[workspace]\ncheck = 'no-such-program'");
    says(&stage.solo(1, &[]).stderr, &["can't start", "no-such-program", "workspace.check"]);
    let config = stage.sandbox.read("../config.toml");
    stage.sandbox.config(&config.replace("no-such-program", "test -f b"));
    stage.exits(0, &["resume"]);
    assert_eq!(stage.show()["verdict"], "passed");
}

#[test]
fn a_check_that_cannot_start_stops_an_agent_that_is_at_work() {
    let stage = Stage::new(Model::play([bash("sleep 1000"), Answer::text("Done.")]));
    says(&stage.solo(1, &["--check", "no-such-program"]).stderr, &["can't start"]);
    assert!(stage.model.requests().len() <= 1);
}
