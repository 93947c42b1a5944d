//! Writing a team of one's own, and the tools for that.

use super::*;

const LOOP: &str = r#"
[[stage]]
id = "build"
agent = "developer"
prompt = "Pass {{ round }} at: {{ task }}"

[[stage]]
run = "test -f done || { echo lint says no; exit 1; }"
on_fail = "build"
max_rounds = 1

[[stage]]
agent = "reflector"
owes = "verdict"
"#;

#[test]
fn a_failing_command_sends_work_back_and_the_task_stays_data() {
    let rig = Rig::new(|_, request| writes(request, "done", "").filter(|_| has(request, "Pass 2")));
    rig.sandbox.write("loop.toml", LOOP);
    rig.exits(0, &["run", "Say {{ 6 * 7 }}", "--team", "loop.toml"]);
    assert_eq!(rig.order(), "developer check developer check reflector");
    says(&rig.prompt("developer", 1), &["Pass 2 at: Say {{ 6 * 7 }}", "lint says no"]);
    says(&rig.prompt("reflector", 0), &["Result of developer.", "passes."]);
}

#[test]
fn a_projects_own_command_needs_trust_and_stops_no_other_team() {
    let rig = Rig::plain();
    rig.sandbox.write(".harness/teams/loop.toml", LOOP);
    says(&rig.run(2, "loop").stderr, &["loop.toml", "harness-tui trust"]);
    rig.run(0, "solo");
    says(&rig.exits(0, &["trust", "--yes"]).stdout, &["teams.loop.run = \"test -f done"]);
    says(&rig.run(1, "loop").stdout, &["lint says no"]);
    assert_eq!(rig.order(), "developer check developer check");
    rig.sandbox.write(".harness/teams/loop.toml", LOOP.replace("test -f", "rm"));
    rig.run(2, "loop");
}

#[test]
fn a_fan_out_covers_a_list_or_shards_and_reports_what_is_missing() {
    let rig = Rig::new(|name, request| {
        (name == "reflector" && has(request, "pears")).then(|| Answer::status(400, &[]))
    });
    let team = |over: &str| {
        let stage = "[[stage]]\npattern = \"fan-out\"\nagents = [\"reflector\"]\naggregator = \"architect\"\n";
        rig.sandbox.write("each.toml", format!("{stage}{over}"));
    };
    team("over = [\"apples\", \"pears\"]");
    says(
        &rig.run(4, "each.toml").stdout,
        &["Result of architect.", "## Missing", "for \"pears\", failed"],
    );
    says(&rig.prompt("architect", 0), &["Result of reflector.", "It failed"]);

    team("files = \"src/*.js\"\nshards = 2");
    says(&rig.run(2, "each.toml").stderr, &["0 files match"]);
    ["src/a.js", "src/b.js", "src/c.js", "src/deep/d.js"]
        .iter()
        .for_each(|file| drop(rig.sandbox.write(file, "")));
    rig.run(0, "each.toml");
    let steps = &rig.exits(0, &["show", "--json"]).json()["steps"];
    assert_eq!([&steps[0]["prompt"], &steps[1]["prompt"]], ["src/a.js", "src/b.js\nsrc/c.js"]);
}

#[test]
fn validate_reports_every_problem_with_its_line() {
    let rig = Rig::plain();
    let team = "[[stage]]\nagent = \"nobody\"\non_fail = \"biuld\"\nprompt = \"{{ tsak }}\"\n\
        [[stage]]\nid = \"build\"\npattern = \"blackboard\"\naprove = true\n\
        [[stage.member]]\nagent = \"developer\"\nreads = \"plan.md\"\nwrites = [\"plans.md\", \"../out\"]\n";
    rig.sandbox.write("team.toml", team);
    says(
        &rig.exits(2, &["validate", "team.toml"]).stderr,
        &[
            ":2: unknown agent",
            ":3: no stage has the id",
            ":4: this prompt",
            ":8: unknown key",
            ":11: nobody writes `plan.md`",
            ":12: bad value",
        ],
    );
}

#[test]
fn a_dry_run_prints_the_prompts_and_starts_nothing() {
    let rig = Rig::plain();
    rig.sandbox.write("loop.toml", LOOP);
    rig.sandbox.config("");
    for (team, last) in [
        ("loop.toml", "3: reflector"),
        ("be-team", "9: be-tester"),
        ("debate-team", "7: debate-judge"),
        ("research-team", "4: research-synthesizer"),
    ] {
        says(
            &rig.exits(0, &["run", TASK, "--team", team, "--dry-run"]).stdout,
            &[TASK, "--- System prompt", &format!("=== Step {last}")],
        );
    }
    assert!(rig.model.requests().is_empty() && !rig.sandbox.project().join(".harness").exists());
}

#[test]
fn auto_has_a_model_pick_the_team_and_says_why() {
    let rig = Rig::new(|name, request| {
        let line = request
            .last_user_text()
            .lines()
            .find(|line| name == "team-picker" && line.contains(". api-only:"))?;
        says_json(
            json!({"vote": {"option": line.split('.').next(), "reason": "No client is needed"}}),
        )
    });
    says(&rig.run(0, "auto").stderr, &["api-only", "No client is needed"]);
    assert_eq!(rig.order(), "database backend devops");
}

#[test]
fn a_copy_stands_in_for_the_built_in_and_is_never_overwritten() {
    let rig = Rig::plain();
    rig.exits(0, &["copy", "dev-team"]);
    rig.exits(0, &["copy", "dev-qa"]);
    assert!(rig.sandbox.read(".harness/agents/dev-qa.md").contains("name: dev-qa"));
    says(
        &rig.exits(0, &["teams", "dev-team"]).stdout,
        &[".harness/teams/dev-team.toml", "[frontend + backend]", "back to 2, up to 2 times"],
    );
    says(&rig.exits(2, &["copy", "dev-team"]).stderr, &["there already"]);
    says(&rig.exits(2, &["copy", "dev-taem"]).stderr, &["did you mean `dev-team`"]);
}

#[test]
fn a_template_reads_only_the_results_that_it_may_use() {
    for (template, reads) in [
        ("{{ stages.short }}", false),
        ("{{ stages.long }}", true),
        ("{% for id in stages %}{{ stages[id] }}{% endfor %}", true),
    ] {
        // Whenever a long result is read for an agent, its whole text is saved anew.
        let rig = Rig::new(|name, request| match name {
            "architect" => Some(Answer::text("A long result. ".repeat(1_000))),
            "dev-planner" => {
                let (_, path) = request.last_user_text().split_once("The whole text is in ")?;
                fs::remove_file(path.split_once(" ]")?.0).unwrap();
                None
            }
            _ => None,
        });
        let team = "[[stage]]\nid = \"long\"\nagent = \"architect\"\n\
            [[stage]]\nid = \"short\"\nagent = \"dev-planner\"\n[[stage]]\nagent = \"developer\"";
        rig.sandbox.write("chain.toml", format!("{team}\nprompt = \"{template}\""));
        rig.run(0, "chain.toml");
        assert_eq!(rig.prompt("developer", 0).contains("A long result."), reads, "{template}");
        assert_eq!(rig.board().join("results/1.0-architect.md").exists(), reads, "{template}");
    }
}

#[test]
fn a_fence_in_a_commands_output_does_not_end_its_block() {
    let rig = Rig::plain();
    let team = "[[stage]]\nagent = \"developer\"\n[[stage]]\nrun = \"echo '```'; exit 1\"";
    rig.sandbox.write("lint.toml", team);
    says(&rig.run(1, "lint.toml").stdout, &["printed:\n\n````\n```\n````"]);
}
