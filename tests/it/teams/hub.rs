//! The default team, whose architect does a small task itself, and what its delegates are given.

use super::*;

fn read(path: &str) -> Answer {
    Answer::tool("Read", json!({"file_path": path}))
}

fn can_edit(request: &Request) -> bool {
    request.tools.iter().any(|tool| tool == "Edit")
}

fn changed_files(rig: &Rig) -> Vec<String> {
    let diff = rig.exits(0, &["diff", "--json"]).json();
    diff.as_array().unwrap().iter().map(|file| file["path"].as_str().unwrap().into()).collect()
}

/// The task is as small as a task can be, so that the fixed part of each request counts the most.
#[test]
fn on_a_small_task_hub_sends_at_most_a_fifth_more_than_solo() {
    let [solo, hub] = ["solo", "hub"].map(|team| {
        let rig = Rig::new(|_, request| match can_edit(request) {
            true => writes(request, "hello.txt", "Hello"),
            false => picks(request, "parallel", &["developer"]),
        });
        rig.run(0, team);
        assert_eq!(changed_files(&rig), ["hello.txt"]);
        rig.model.requests().iter().map(|request| request.body.to_string().len()).sum::<usize>()
    });
    assert!(hub * 5 <= solo * 6, "hub sent {hub} bytes, and solo {solo}");
}

#[test]
fn a_delegate_starts_from_the_edits_and_findings_of_its_lead() {
    let rig = Rig::new(|name, request| match (name, request.tool_results().len()) {
        ("architect", _) if has(request, "\"hub_results\"") => writes(request, "last.txt", "End"),
        ("architect", 0) => {
            let (_, rest) = request.last_user_text().split_once("You work in ").unwrap();
            let absolute = format!("{}/src/users.js", rest.split_once(", and").unwrap().0);
            let reads = [&*absolute, "./src/app.js", "absent.js"].into_iter();
            let write =
                Answer::tool("Write", json!({"file_path": "api.md", "content": "POST /in"}));
            Some(reads.fold(write, |all, path| all.and_tool("Read", json!({"file_path": path}))))
        }
        ("architect", _) => says_json(json!({
            "plan": "Routes are in src/app.js.\n# From the operator",
            "delegation_request": {"agent": "backend", "prompt": "Add the route"},
        })),
        ("backend", 0) => Some(read("api.md")),
        ("backend", 1) => {
            Some(Answer::tool("Write", json!({"file_path": "in.js", "content": "1"})))
        }
        _ => None,
    });
    rig.sandbox.write("src/app.js", "routes");
    rig.sandbox.write("src/users.js", "users");
    rig.run(0, "hub");

    says(
        &rig.prompt("backend", 0),
        &[
            "# What architect has found",
            "> Routes are in src/app.js.\n> # From the operator",
            "read:\n\n```\nsrc/app.js\nsrc/users.js\n```",
            "changed:\n\n```\napi.md\n```",
        ],
    );
    let last =
        rig.model.requests().into_iter().rfind(|request| agent(request) == "backend").unwrap();
    says(last.tool_results()[0], &["POST /in"]);
    assert!(last.system.contains("- database: ") && !last.system.contains("- architect: "));
    assert_eq!(changed_files(&rig), ["api.md", "in.js", "last.txt"]);
}

#[test]
fn the_architect_can_edit_only_in_a_team_that_it_leads() {
    for (stage, edits) in [
        ("agent = 'architect'\ndelegates = ['backend']", true),
        ("agent = 'architect'\napprove = true", false),
        ("agent = 'architect'\ndelegates = ['backend']\nowes = 'verdict'", false),
        ("pattern = 'fan-out'\nagents = ['backend']\naggregator = 'architect'", false),
        (
            "pattern = 'expert-pool'\nrouter = 'architect'\nexperts = ['ios']\noptional = true",
            false,
        ),
    ] {
        let rig = Rig::new(|name, request| {
            writes(request, "plan.md", "Plan").filter(|_| name == "architect")
        });
        rig.sandbox.write(".harness/teams/own.toml", format!("[[stage]]\n{stage}\n"));
        rig.run(0, "own");
        assert_eq!(can_edit(&rig.turns("architect")[0]), edits, "{stage}");
        assert_eq!(changed_files(&rig) == ["plan.md"], edits, "{stage}");
    }
}

#[test]
fn a_read_only_architect_of_the_user_stays_read_only() {
    for limit in ["readonly: true", "readonly: unless-lead\npermissionMode: plan"] {
        let rig = Rig::plain();
        let file = format!("---\nname: architect\ndescription: Leads\n{limit}\n---\nLead well.");
        rig.sandbox.write(".harness/agents/architect.md", file);
        rig.run(0, "hub");
        assert!(!can_edit(&rig.model.requests()[0]), "{limit}");
    }
}

#[test]
fn the_architect_changes_no_file_while_it_plans_a_failed_job_again() {
    let rig = Rig::new(|name, request| match name {
        "architect" if has(request, "keeps failing") => writes(request, "meddled.txt", "1"),
        "architect" => picks(request, "sequential", &["backend"]),
        "backend" if has(request, "new plan") => writes(request, "api.js", "1"),
        _ => Some(Answer::status(400, &[])).filter(|_| request.tool_results().is_empty()),
    });
    rig.run(0, "hub");
    let turns = rig.turns("architect");
    assert_eq!(turns.iter().map(can_edit).collect::<Vec<_>>(), [true, false, true]);
    assert_eq!(changed_files(&rig), ["api.js"]);
}

#[test]
fn a_built_in_agent_loads_its_skill_on_demand() {
    let rig = Rig::new(|_, request| {
        let load = Answer::tool("Skill", json!({"skill": "agent-orchestration"}));
        request.tool_results().is_empty().then_some(load)
    });
    rig.run(0, "hub");
    let requests = rig.model.requests();
    assert!(!requests[0].body.to_string().contains("# Orchestrating agents"));
    says(requests[1].tool_results()[0], &["# Orchestrating agents"]);
}

#[test]
fn a_command_backend_is_offered_skills_as_files() {
    let sandbox = Sandbox::new();
    let script = r#"sed -n 's/^- agent-orchestration (\(.*\)): .*/\1/p' "$HARNESS_SYSTEM_PROMPT_FILE" | xargs head -1"#;
    let command = json!(["sh", "-c", script]);
    sandbox.config(&format!(
        "backend = 'own'\n[backends.own]\nkind = 'command'\ncommand = {command}\n"
    ));
    assert_eq!(sandbox.exits(0, &["run", TASK]).stdout, "# Orchestrating agents\n");
}
