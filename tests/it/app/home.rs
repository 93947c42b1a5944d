//! From the home screen to a finished run, first use included.

use std::sync::Barrier;

use serde_json::json;

use super::{Rig, SIZE, START_AND_OPEN, TASK, plan, writing};
use crate::support::model::{Answer, Model, Request};
use crate::support::sandbox::Sandbox;
use crate::support::terminal::{DOWN, ENTER, ESC, TAB, Terminal, UP};

#[test]
fn the_operator_steps_through_the_architects_delegations() {
    fn who(request: &Request) -> &'static str {
        let agents = ["database", "backend", "frontend", "ios"];
        let is_its =
            |agent: &&str| request.messages[0].text.contains(&format!("Do the {agent} part"));
        agents.into_iter().find(is_its).unwrap_or("architect")
    }
    let entry = |agent: &str| json!({"agent": agent, "prompt": format!("Do the {agent} part")});
    let request = json!({"delegation_request": {
        "type": "sequential",
        "agents": (["database", "backend", "frontend", "ios"].map(entry)),
        "parallel_groups": [["frontend", "ios"]],
    }});
    let together = Barrier::new(2);
    let model = Model::start(move |asked| match who(asked) {
        "architect" if asked.messages.len() == 1 => Answer::text(request.to_string()),
        "architect" => Answer::text("Authentication is in."),
        agent => {
            if matches!(agent, "frontend" | "ios") && asked.tool_results().is_empty() {
                together.wait();
            }
            writing(asked, &format!("{agent}.txt"), agent)
        }
    });
    let sandbox = Sandbox::new();
    sandbox.config(&model.config("anthropic"));
    let started = || {
        let firsts = model.requests().into_iter().filter(|r| r.tool_results().is_empty());
        firsts.map(|request| who(&request)).collect::<Vec<_>>()
    };

    let mut app = Terminal::start(&sandbox.command([""; 0]), SIZE);
    app.see("What should the team do?").press("Add user authentication").press(START_AND_OPEN);
    app.see("Next: 2 database");
    assert_eq!(started(), ["architect"]);
    assert!(model.requests()[0].last_user_text().contains("Add user authentication"));
    app.press(" ").see("Next: 3 backend");
    assert_eq!(started(), ["architect", "database"]);
    app.press(" ").see("Next: 4 frontend");
    assert_eq!(started(), ["architect", "database", "backend"]);
    app.press(" ").see("Next: 5 ios");
    model.wait_for(|request| who(request) == "frontend");
    assert_eq!(started()[3..], ["frontend"]);
    app.press(" ").see("Next: 6 architect");
    assert_eq!(started()[3..], ["frontend", "ios"]);
    app.press(" ")
        .see("Authentication is in.")
        .see("4 files changed, not applied yet: press a to apply");
    assert_eq!(started()[5..], ["architect"]);

    assert!(!sandbox.project().join("ios.txt").exists());
    app.press("a").confirm("Apply the changes to 4 files?", "y").see("Applied");
    assert_eq!(sandbox.read("ios.txt"), "ios");
    assert_eq!(
        app.output().matches("\x1b[2J").count(),
        1,
        "only the first frame clears the screen"
    );
    assert_eq!(app.press("q").exit(), 0);
}

#[test]
fn the_demo_runs_to_its_follow_ups_and_its_diff_and_says_that_it_is_a_script() {
    let mut sandbox = Sandbox::new();
    let temp = sandbox.home();
    sandbox.env("TMPDIR", temp.to_str().unwrap());
    let mut app = Terminal::start(&sandbox.command(["demo"]), SIZE);
    app.see("Next: 2 database").see("script, no model").press("c");
    let is_armed = |screen: &str| screen.lines().any(|line| line.starts_with(" ▲ "));
    while !app
        .until("an ask or the end", |s| is_armed(s) || s.contains("not applied"))
        .contains("not applied")
    {
        app.press("y").until("the ask answered", |screen| !is_armed(screen));
    }
    app.resize((80, 24)).see("Try a follow-up").see("Message to architect");
    app.press("mWhy not JWTs?\r").see("Select its step").see("not applied");
    app.press("gjj").see("Message to backend").press("mAdd the rate limit\r");
    app.see("five attempts a minute").see("not applied");
    app.resize(SIZE).press("D").see("Changes of step").see("countAttempt(email.toLowerCase())");
    app.press(ESC).press("d").see("Changes of the whole run").see("auth");
    assert_eq!(app.press("q").exit(), 0);
}

#[test]
fn first_use_asks_for_trust_a_backend_its_model_and_the_workspace() {
    let mut rig = Rig::new(|_, _| Answer::text("Nothing to do."));
    let url = rig.model.url();
    rig.sandbox.env("GEMINI_API_KEY", "dummy").config("");
    let user = rig.sandbox.places().user_config();
    rig.sandbox
        .write(&user, format!("[backends.local]\nkind = \"openai\"\nbase_url = \"{url}\"\n"));
    rig.sandbox.write(".harness/config.toml", "[permissions]\nallow = [\"Bash(make *)\"]\n");
    rig.sandbox.write("go.mod", "module shop\n");
    rig.sandbox.write("go.sum", "");

    let mut app = rig.open(&["run", TASK, "--team", "crew", "--check", "true"]);
    app.see("Bash(make *)").confirm("Trust this project's settings?", "y");
    let picker = app.see("Choose a backend").text();
    let row = |name| picker.lines().find(|line| line.contains(name)).unwrap();
    assert!(row("gemini ").contains("key is set") && row("openai").contains("key is not set"));
    assert!(row("claude").contains("its own login") && row("gemini-cli").contains("API key"));
    app.press("openai\r").see("export OPENAI_API_KEY").see("Choose a backend");
    app.press("local\r").see("Model for local").press("tiny\r");
    app.see("go mod download").confirm("Use these workspace settings?", "n").see("Completed.");
    assert_eq!(rig.sent("lead").model, "tiny");
    let saved = rig.sandbox.read(user);
    assert!(saved.contains("backend = \"local\"") && !saved.contains("go mod download"), "{saved}");
    assert!(rig.sandbox.run(["trust"]).stdout.contains("Nothing in this project waits"));
}

#[test]
fn the_task_box_completes_paths_and_remembers_tasks_and_the_pace() {
    let rig = Rig::planning("sequential", &["ann"]);
    rig.sandbox.write("src/登录.rs", "");
    let mut app = rig.open(&[]);
    app.see("No runs in this project yet.").press("\x10").see("PLAN");
    app.press("quit? fix @srs").see("src/登录.rs").press(TAB).press("\nplease");
    app.press(TAB).press(UP).see("A small crew").press(ENTER).press(START_AND_OPEN);
    app.armed("lead has a plan to approve");
    assert!(rig.sent("lead").last_user_text().contains("quit? fix @src/登录.rs \nplease"));
    app.press("c").see("Completed.").press("H").see("New task").see("untested");
    assert_eq!(app.press("\x03").exit(), 0);

    let mut app = rig.open(&[]);
    app.see("PLAN").press("draft").press(UP).see("│ please").press(DOWN).see("│ draft");
}

#[test]
fn a_pasted_request_becomes_a_run_whose_results_can_be_copied() {
    let rig = Rig::planning("sequential", &[]);
    let mut app = rig.open(&[]);
    app.see("New task").press("\t").press(UP).command("hub").see("Paste any text");
    app.paste(&format!("Sure!\r{}", plan("sequential", &["bob"]))).press(ENTER);
    app.see("Next: 1 bob").press("c").see("completed_agents").press("Y").see("Copied");
    assert_eq!(rig.callers(), ["bob"]);
    assert!(app.output().contains("\x1b]52;c;ewogICJodWJfcmVzdWx0cyI6"));
}

#[test]
fn a_broken_agent_file_is_a_warning_on_screen() {
    let rig = Rig::planning("sequential", &[]);
    rig.sandbox.write(
        ".harness/agents/odd.md",
        "---\nname: odd\ndescription: x\nskills: nowhere\n---\nHi",
    );
    rig.open(&[]).see("1 warning").command("warnings").see("odd.md:4");
}

#[test]
fn bad_input_is_a_plain_error() {
    let rig = Rig::planning("sequential", &[]);
    let cases: [(&[&str], &str); 3] = [
        (&["run", TASK, "--team", "crow"], "did you mean `crew`?"),
        (&["run", " "], "the task is empty"),
        (&["run", TASK, "--backend", "mok"], "did you mean `mock`?"),
    ];
    for (args, message) in cases {
        let mut app = rig.open(args);
        assert_eq!(app.exit(), 2);
        app.see(message).assert_restored();
    }
    let piped = rig.sandbox.run([""; 0]);
    assert!(piped.code == 2 && piped.stderr.contains("try `harness-tui run TASK`"), "{piped:?}");
}

#[test]
fn a_task_that_was_never_sent_is_in_the_history_after_quitting() {
    let rig = Rig::planning("sequential", &[]);
    assert_eq!(
        rig.open(&[]).see("New task").press("Half a thought").see("thought").press("\x03").exit(),
        0
    );
    rig.open(&[]).see("New task").press(UP).see("Half a thought");
}

#[test]
fn with_no_backend_ready_the_picker_and_doctor_agree_and_say_what_to_do() {
    let mut rig = Rig::planning("sequential", &[]);
    let url = rig.model.url();
    let moved = |name| format!("[backends.{name}]\nbase_url = \"{url}\"\n");
    let config = moved("ollama") + "[backends.codex]\ncommand = [\"/nonexistent/codex\"]\n";
    rig.sandbox.env("PATH", "/nonexistent").config(&config);
    assert!(rig.sandbox.exits(0, &["doctor"]).stdout.contains("No backend is ready"));

    let mut app = rig.open(&[]);
    let picker = app.see("New task").press("\x0f").see("none is ready").text();
    let row = |name| picker.lines().find(|line| line.contains(name)).unwrap();
    assert!(row("ollama ").contains("no model yet") && row("codex ").contains("not installed"));
    app.press(ENTER).see("export ANTHROPIC_API_KEY");

    // At another address than the vendor's, it needs no key.
    rig.sandbox.config(&moved("openai"));
    rig.open(&[]).see("New task").press("\x0f\r").see("Backend: openai");
    rig.sandbox.exits(0, &["doctor", "openai"]);
}

#[test]
fn only_a_team_that_reviews_starts_without_a_task() {
    let rig = Rig::new(|_, _| Answer::text("Looks fine."));
    let team = "input = \"diff\"\n[[stage]]\nagent = \"lead\"";
    rig.sandbox.write(rig.sandbox.places().config.join("teams/critics.toml"), team);
    for args in ["init -q", "-c user.name=a -c user.email=a@b commit -q --allow-empty -m first"] {
        let mut git = std::process::Command::new("git");
        git.env_clear().env("PATH", "/usr/bin:/bin").current_dir(rig.sandbox.project());
        assert!(git.args(args.split(' ')).status().unwrap().success());
    }
    let mut app = rig.open(&[]);
    app.see("New task").press(ENTER).see("Type what the team should do");
    app.press(TAB).press(UP).see("for critics").press(ENTER).press(ENTER).see("Looks fine.");
    assert!(rig.sent("lead").last_user_text().contains("+# Shop"));
}

#[test]
fn proposed_settings_can_be_edited_and_are_proved_before_the_run_starts() {
    let rig = Rig::new(|_, _| Answer::text("Nothing to do."));
    rig.sandbox.write("greet.sh", "echo hello\n");
    rig.sandbox.write("conductor.json", r#"{"scripts": {"setup": "sleep 1000"}}"#);
    let mut app = rig.open(&[]);
    app.see("New task").press("Ship it\r").see("sleep 1000").see("e edit").press("e");
    app.see("try them").press("check\r").see("runs the tests").press("sh greet.sh\r");
    app.see_no("runs the tests").press("try them\r").see("Running the set-up").press(ESC);
    app.see("Nothing was saved.").press(ENTER).see("e edit").press("e");

    app.see("try them").press("setup\r").see("installs the").press(&"\x7f".repeat(10)).press(ENTER);
    app.see_no("installs the").press("check\r").see("runs the tests").press("true\r");
    app.see_no("runs the tests").press("try them\r").see("passes even with a syntax error");
    assert!(rig.callers().is_empty());
    app.press("check\r").see("runs the tests").press(" && sh greet.sh\r");
    app.see_no("runs the tests").press("try them\r").see("passed").see("DONE");
    let saved = rig.sandbox.read(rig.sandbox.places().user_config());
    assert!(
        saved.contains("check = \"true && sh greet.sh\"") && !saved.contains("sleep"),
        "{saved}"
    );
}

#[test]
fn a_team_that_is_written_while_the_app_is_open_joins_the_list() {
    let rig = Rig::planning("sequential", &[]);
    let mut app = rig.open(&[]);
    app.see("No runs in this project yet.");
    let team = "[[stage]]\nagent = 'developer'";
    rig.sandbox.write(".harness/teams/a-project.toml", team);
    app.see("a-project");
    rig.sandbox.write(rig.sandbox.places().config.join("teams/a-user.toml"), team);
    app.see("a-user");
}
