//! architect → database → backend → [frontend + ios] → architect.

use super::*;
use crate::support::model::{COST, Gate, PROTOCOLS, Role};

const BUILDERS: [&str; 4] = ["database", "backend", "frontend", "ios"];

/// With `overlap`, neither frontend nor ios is answered before the other has called.
fn stage(kind: &str, overlap: bool) -> Stage {
    let (frontend, ios) = (Gate::default(), Gate::default());
    let plan = json!({
        "plan": "Schema, API, then both clients",
        "notes": "Sessions are cookies",
        "decisions": ["Use argon2id"],
        "delegation_request": {
            "type": "sequential",
            "task_id": "auth-1",
            "agents": BUILDERS.map(entry),
            "parallel_groups": [["frontend", "ios"]],
            "context_file": "docs/auth.md",
            "return_to": "architect",
        },
    });
    let model = Model::start(move |request| {
        let (name, begins) = (agent(request), request.tool_results().is_empty());
        match name {
            "architect" if !has_results(request) => Answer::text(format!("```json\n{plan}\n```")),
            "architect" if begins => BUILDERS.iter().fold(Answer::default(), |answer, name| {
                answer.and_tool("Read", json!({"file_path": format!("{name}.txt")}))
            }),
            "architect" => Answer::text("Authentication is in."),
            _ if !begins => Answer::text(format!("Result of {name}.")),
            _ => {
                let meeting = [("frontend", &frontend, &ios), ("ios", &ios, &frontend)];
                for (_, own, other) in meeting.iter().filter(|(who, ..)| overlap && *who == name) {
                    own.open();
                    other.wait();
                }
                write(&format!("{name}.txt"), &format!("made by {name}"))
            }
        }
    });
    let sandbox = Sandbox::new();
    sandbox.config(&(model.config(kind) + "parallel = 4\n"));
    sandbox.write("docs/auth.md", "Tokens last an hour.\n");
    sandbox.write("AGENTS.md", "Indent with tabs.\n");
    Stage { sandbox, model }
}

fn tell(kind: &str) -> Stage {
    let stage = stage(kind, true);
    stage.git(&["init", "-q"]);
    let untouched = stage.git(&["status", "--porcelain", "-uall"]);
    let ran = stage.exits(0, &["run", TASK]);
    assert_eq!(ran.stdout, "Authentication is in.\n");
    assert_eq!(stage.git(&["status", "--porcelain", "-uall"]), untouched);

    let turns = stage.model.requests().into_iter().filter(|r| r.tool_results().is_empty());
    let mut order: Vec<_> = turns.map(|request| agent(&request)).collect();
    order[3..5].sort_unstable();
    assert_eq!(order, ["architect", "database", "backend", "frontend", "ios", "architect"]);

    for (name, given) in
        [("database", ""), ("backend", "database"), ("frontend", "backend"), ("ios", "backend")]
    {
        let request = stage.last_of(name);
        let prompt = request.last_user_text();
        says(prompt, &[TASK, "Tokens last an hour."]);
        says(&request.system, &["Indent with tabs."]);
        for other in BUILDERS {
            assert_eq!(prompt.contains(&format!("Do the {other} part")), other == name, "{prompt}");
            assert_eq!(prompt.contains(&format!("Result of {other}.")), other == given, "{prompt}");
        }
    }

    let summing_up = stage.last_of("architect");
    says(&summing_up.system, &["delegation_request", "- database: ", "- devops: "]);
    says(&summing_up.messages[0].text, &[TASK]);
    assert_eq!(summing_up.messages[1].role, Role::Assistant);
    says(&summing_up.messages[1].text, &["parallel_groups"]);
    let completed = BUILDERS.map(|name| {
        json!({"agent": name, "summary": format!("Result of {name}."), "files_modified": [format!("{name}.txt")]})
    });
    assert_eq!(
        hub_results(&summing_up),
        json!({"completed_agents": completed, "failed_agents": [], "blocked_agents": []})
    );
    says(
        &summing_up.tool_results().concat(),
        &BUILDERS.map(|name| format!("made by {name}")).each_ref().map(String::as_str),
    );
    stage
}

#[test]
fn on_openai_with_all_that_it_leaves_behind() {
    let stage = tell(PROTOCOLS[1]);
    let run = stage.show();
    assert_eq!([&run["status"], &run["team"], &run["task"]], ["completed", "hub", TASK]);
    assert_eq!((&run["result"], &run["asks"]), (&json!("Authentication is in."), &json!([])));
    assert!((run["cost_usd"].as_f64().unwrap() - 11.0 * COST).abs() < 1e-9, "{run:#}");
    let steps = &run["steps"];
    assert_eq!(column(steps, "depth"), json!([0, 1, 1, 1, 1, 0]));
    assert_eq!(
        column(steps, "depends_on"),
        json!([[], ["1"], ["1", "2"], ["1", "3"], ["1", "3"], ["1", "2", "3", "4", "5"]])
    );
    assert_eq!(
        column(steps, "files"),
        json!([[], ["database.txt"], ["backend.txt"], ["frontend.txt"], ["ios.txt"], []])
    );
    assert_eq!(
        [&steps[2]["prompt"], &steps[2]["output"]],
        ["Do the backend part", "Result of backend."]
    );
    says(&stage.exits(0, &["show"]).stdout, &["completed", "Do the ios part", "$0.11"]);

    assert_eq!(
        stage.read_json(".agents/state.json"),
        json!({
            "current_task": {"id": run["run"], "description": TASK, "status": "completed"},
            "active_agent": null,
            "phase": "completed",
        })
    );
    assert_eq!(
        stage.read_json(".agents/backend/status.json"),
        json!({
            "agent": "backend",
            "status": "completed",
            "current_task": "Do the backend part",
            "last_run": steps[2]["ended"],
            "files_modified": ["backend.txt"],
        })
    );
    let plan = stage.read_json(".agents/architect/current-plan.json");
    assert_eq!([&plan["plan"], &plan["task_id"]], ["Schema, API, then both clients", "auth-1"]);
    assert_eq!(column(&plan["steps"], "depends_on"), json!([[], ["2"], ["3"], ["3"]]));
    says(&stage.sandbox.read(".agents/architect/notes.md"), &["Sessions are cookies"]);
    says(&stage.sandbox.read(".agents/architect/decisions.md"), &["- Use argon2id"]);
}

#[test]
fn on_anthropic() {
    tell(PROTOCOLS[0]);
}

#[test]
fn on_gemini() {
    tell(PROTOCOLS[2]);
}

#[test]
fn on_ollama() {
    tell(PROTOCOLS[3]);
}

#[test]
fn in_place_the_files_land_in_the_project_one_writer_at_a_time() {
    let stage = stage("openai", false);
    stage.exits(0, &["run", TASK, "--in-place"]);
    for name in BUILDERS {
        assert_eq!(stage.sandbox.read(format!("{name}.txt")), format!("made by {name}"));
    }
    let order: Vec<_> = stage.model.requests().iter().map(agent).collect();
    assert_eq!(order[5..9], ["frontend", "frontend", "ios", "ios"]);
}

#[test]
fn the_demo_needs_no_account() {
    let mut sandbox = Sandbox::new();
    let temp = sandbox.home();
    let ran = sandbox.env("TMPDIR", temp.to_str().unwrap()).run(["demo", "--headless"]);
    assert_eq!(ran.code, 0, "{ran:#?}");
    says(&ran.stderr, &["the model is a script", "ios keeps failing", "ios] completed"]);
    says(&ran.stderr, &["A +", "src/auth.js", "ios/SignInView.swift", "11 files changed"]);
}
