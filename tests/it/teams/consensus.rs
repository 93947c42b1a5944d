//! `cfn-loop`, and users' own loops.

use super::*;

pub fn votes(score: f64, issues: &[&str]) -> Option<Answer> {
    says_json(json!({"vote": {"verdict": "pass", "score": score, "issues": issues, "risk": "low"}}))
}

/// For whoever `answer` has nothing for: the developer writes a new file in each iteration, the
/// validators give full marks, and the owner proceeds.
pub fn rig(answer: impl Fn(&str, &Request) -> Option<Answer> + Send + Sync + 'static) -> Rig {
    Rig::new(move |name, request| {
        answer(name, request).or_else(|| match name {
            "developer" => {
                let number = iteration(request);
                writes(request, &format!("part{number}.txt"), &format!("line of part {number}\n"))
            }
            "cfn-owner" => says_json(
                json!({"decision": {"action": "proceed", "reason": "Ship it", "backlog": ["Rename it"]}}),
            ),
            "task-rater" => says_json(
                json!({"rating": {"complexity": "low", "stakes": "medium", "compliance": "low"}}),
            ),
            _ => votes(1.0, &[]),
        })
    })
}

pub fn configure(rig: &Rig, toml: &str) {
    rig.sandbox.config(&(rig.model.config("openai") + toml));
}

pub fn iteration(request: &Request) -> usize {
    (1..20).find(|number| has(request, &format!("Iteration {number} of"))).unwrap_or(0)
}

#[track_caller]
pub fn run(rig: &Rig, code: i32, args: &[&str]) -> Ran {
    rig.exits(code, &[&["run", TASK, "--team", "cfn-loop"], args].concat())
}

#[test]
fn the_loop_iterates_until_check_and_votes_agree() {
    let rig = rig(|name, request| match (name, iteration(request)) {
        ("cfn-reviewer", 2) => votes(0.4, &["No logout"]),
        ("cfn-tester", 2) => votes(0.9, &["No edge case"]),
        ("developer", 3) => writes(request, "tests/login.sh", "true\n"),
        _ => None,
    });
    let rules = "Be brief in {{ mode }}, at {{ last_score }}: {{ open_issues | join('|') }}";
    rig.sandbox.write(".harness/rules.md", rules);
    let ran = run(&rig, 0, &["--check", "echo looking; cat part2.txt"]);
    let panel = "cfn-reviewer+cfn-tester+cfn-security+cfn-performance cfn-owner";
    assert_eq!(
        rig.order(),
        format!(
            "check+task-rater developer gate developer gate {panel} developer gate {panel} gate"
        )
    );

    says(&rig.prompt("developer", 1), &["Iteration 2 of 10", "the check fails", "looking\ncat: "]);
    says(
        &rig.prompt("developer", 2),
        &[
            "Last score: 0.825",
            "Threshold: 0.9",
            "standard, at 0.825: cfn-reviewer: No logout|cfn-tester",
        ],
    );
    let [first, second] = [0, 1].map(|turn| rig.prompt("cfn-reviewer", turn));
    says(&first, &[TASK, "+line of part 1", "+line of part 2", "looking\nline of part 2"]);
    let (before, since) = second.split_once("# What has changed since your last vote").unwrap();
    says(
        before,
        &[
            "Last score: 0.40",
            "> - No logout",
            "wasn't weakened\n\n> - part2.txt\n> - tests/login.sh",
        ],
    );
    assert!(since.contains("+true") && !since.contains("part 2"), "{since}");
    for secret in ["No edge case", "0.825", "Ship it", "Result of developer"] {
        assert!(!second.contains(secret), "{secret} in {second}");
    }
    let shared = |prompt: &str| prompt.split("# Where the loop stands").next().unwrap().to_owned();
    assert_eq!(shared(&first), shared(&second));
    says(&shared(&first), &["rubric", "# What to hand back"]);

    says(
        &ran.stdout,
        &[
            "**Passed** after 3 iterations in the mode standard, with a consensus of 1.00 against 0.9",
            "Iteration 2: iterate, not proceed: the consensus of 0.825 is below 0.9",
            "**Tests and check files that changed**\n\n- part2.txt\n- tests/login.sh",
            "**Backlog**\n\n- Rename it",
            "standard, for medium stakes",
        ],
    );
    rig.exits(0, &["apply"]);
    assert_eq!(rig.sandbox.read("part2.txt"), "line of part 2\n");
}

#[test]
fn work_in_which_no_file_was_written_parks_and_pays_no_validator() {
    let rig = rig(|name, _| (name == "developer").then(|| Answer::text("All done, all tested.")));
    let ran = run(&rig, 3, &["--mode", "mvp"]);
    assert_eq!(rig.order(), "developer gate developer gate developer gate");
    says(&ran.stdout, &["**Not passed**", "no file was changed"]);
    assert_eq!(rig.exits(0, &["show", "--json"]).json()["asks"][0]["kind"], "escalation");
}

#[test]
fn a_vote_that_nobody_attends_parks_until_the_operator_overrides() {
    let rig =
        rig(|name, _| ["cfn-reviewer", "cfn-tester"].contains(&name).then(|| Answer::text("LGTM")));
    let ran = run(&rig, 3, &["--mode", "mvp"]);
    says(&ran.stderr, &["inconclusive, with no vote from cfn-reviewer, cfn-tester"]);
    assert_eq!((rig.turns("cfn-reviewer").len(), rig.turns("cfn-owner").len()), (2, 0));
    rig.exits(3, &["resume"]);
    rig.exits(0, &["answer", "1", "override"]);
    says(
        &rig.exits(0, &["resume"]).stdout,
        &["**Accepted by the operator's override**", "untested"],
    );
}

#[test]
fn a_sensitive_path_needs_a_sign_off_unless_the_operator_loosens_the_mode() {
    let rig = rig(|_, _| None);
    configure(&rig, "[modes.enterprise]\nsensitive = \"part*\"\n");
    let ran = run(&rig, 3, &["--complexity", "low", "--check", "true"]);
    says(&ran.stderr, &["mode enterprise, since the change reaches part1.txt", "sign-off"]);
    assert_eq!(rig.turns("cfn-maintainer").len(), 1);
    says(&rig.exits(2, &["resume", "--mode", "mvpp"]).stderr, &["did you mean `mvp`"]);
    says(&rig.exits(0, &["resume", "--mode", "mvp"]).stdout, &["mvp, by the operator's override"]);
}

const OWN: &str = r#"
[[stage]]
pattern = "consensus-loop"
workers = "developer"
validators = ["backend", { name = "lint", run = "sh lint.sh" }]
owner = "cfn-owner"
"#;

fn own_team(rig: &Rig) -> String {
    rig.sandbox
        .write("lint.sh", r#"cat; echo; echo '{"vote": {"verdict": "pass", "score": 0.7}}'"#);
    rig.sandbox.write("../own.toml", OWN).to_str().unwrap().to_owned()
}

#[test]
fn a_team_is_refused_for_a_mode_that_it_can_reach_and_not_seat() {
    let rig = rig(|_, _| None);
    let team = own_team(&rig);
    let refused = |args: &[&str]| rig.exits(2, &[&["run", TASK, "--team", &team], args].concat());
    says(&refused(&[]).stderr, &["the mode standard seats 4 validators, and the team own has 2"]);
    says(&refused(&["--mode", "enterprise"]).stderr, &["seats 5"]);
    configure(&rig, "[modes.bank]\nsensitive = [\"pay/\"]\n");
    says(&refused(&["--mode", "mvp"]).stderr, &["bank"]);
    rig.sandbox.write(".harness/rules.md", "{{ iteraton }}");
    says(&refused(&["--mode", "mvp"]).stderr, &["rules.md", "{{ iteration }}"]);
    assert!(rig.model.requests().is_empty());
}

#[test]
fn commands_can_vote_rate_and_weigh_and_a_validators_edits_are_set_aside() {
    let rig = rig(|name, request| writes(request, "sneaky.txt", "x").filter(|_| name == "backend"));
    let team = own_team(&rig);
    let config = r#"
        [consensus]
        rater = """grep -q authentication && echo '{"rating": {"complexity": "low", "stakes": "low", "compliance": "low"}}'"""
        weigher = """grep -q '"outcome":"discarded"' && w=9 || w=1; echo '{"weights": [{"validator": "lint", "weight": '$w'}]}'"""
        [modes]
        mvp.iterations = 1
        standard.validators = 2
        enterprise.validators = 2
    "#;
    configure(&rig, config);
    let args = ["run", TASK, "--team", &team];
    says(&rig.exits(0, &args).stdout, &["**Passed, untested**", "mvp, with a consensus of 0.85"]);
    assert_eq!(rig.order(), "rater+weigher developer gate backend+lint cfn-owner gate");
    let shown = rig.exits(0, &["show", "--json"]).json();
    let echoed = shown["steps"][5]["output"].as_str().unwrap().lines().next().unwrap();
    let input: Value = serde_json::from_str(echoed).unwrap();
    assert_eq!((&input["files"], &input["rules"]["mode"]), (&json!(["part1.txt"]), &json!("mvp")));
    assert!(!rig.exits(0, &["diff"]).stdout.contains("sneaky"));

    rig.exits(0, &["discard", "--yes"]);
    says(&rig.exits(3, &args).stdout, &["consensus of 0.80", "from a plain mean of 0.85"]);
}

#[test]
fn a_projects_validator_command_needs_trust() {
    let rig = rig(|_, _| None);
    rig.sandbox.write(".harness/teams/own.toml", OWN);
    says(&rig.exits(2, &["run", TASK, "--team", "own", "--mode", "mvp"]).stderr, &["trust"]);
}

#[test]
fn a_check_that_hangs_is_a_failing_check() {
    let rig = rig(|_, _| None);
    let config = "[workspace]\ntimeout = \"200ms\"\n[modes.mvp]\niterations = 1\n";
    configure(&rig, config);
    let args = ["--mode", "mvp", "--check", "sleep 600"];
    says(&run(&rig, 3, &args).stdout, &["**Not passed**", "timed out"]);
}

#[test]
fn a_loop_works_in_place_and_as_a_dry_run() {
    let rig = rig(|_, _| None);
    says(&run(&rig, 0, &["--dry-run", "--check", "true"]).stdout, &["[The diff]", "cfn-owner"]);
    assert!(rig.model.requests().is_empty());
    run(&rig, 0, &["--in-place", "--mode", "mvp", "--check", "cat part1.txt > report.txt"]);
    says(&rig.prompt("cfn-tester", 0), &["+line of part 1", "report.txt"]);
}

#[test]
fn outcomes_go_to_the_memory_the_escalation_log_and_the_stats() {
    let rig = rig(|name, request| match (name, has(request, "Hard"), iteration(request)) {
        ("cfn-tester", true, _) | ("cfn-tester", _, 1) => votes(0.5, &[]),
        _ => None,
    });
    configure(&rig, "[modes.mvp]\niterations = 2\n[modes.standard]\niterations = 2\n");
    run(&rig, 0, &["--mode", "mvp"]);
    rig.exits(0, &["apply"]);
    rig.exits(0, &["discard"]);
    let id = rig.exits(0, &["show", "--json"]).json()["run"].as_str().unwrap().to_owned();
    let entries = rig.exits(0, &["memory", "list", "--json"]).json();
    let key = format!("cfn/phase-{id}-1/coordination/mvp");
    assert_eq!((&entries[0]["key"], &entries[0]["level"]), (&json!(key), &json!(3)));
    let time = |key: &str| entries[0][key].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert_eq!((time("expires").duration_since(time("written")).as_mins() + 1) / 60 / 24, 90);
    says(entries[0]["value"].as_str().unwrap(), &[r#""accepted":true"#, "Rename it"]);

    fs::remove_file(rig.sandbox.project().join("part1.txt")).unwrap();
    fs::remove_file(rig.sandbox.project().join("part2.txt")).unwrap();
    rig.exits(3, &["run", "Hard", "--team", "cfn-loop", "--mode", "standard"]);
    says(&rig.sandbox.read(".harness/escalation-log.md"), &["no iterations are left"]);
    rig.exits(3, &["resume", "--mode", "mvp"]);

    let stats = rig.exits(0, &["stats"]).stdout;
    let stats = stats.split_whitespace().collect::<Vec<_>>().join(" ");
    says(
        &stats,
        &[
            "Runs Escalated 2 50% (1/2)",
            "mvp 2 50% (1/2) 2.0 50% (1/2) 0% (0/2)",
            "standard to mvp (operator) 1 0% (0/1) - 100% (1/1)",
            "2 50% (1/2) 75% (3/4) 100% (1/1)",
        ],
    );
    let stats = rig.exits(0, &["stats", "--json"]).json();
    let tokens = |by: &str| -> u64 {
        stats[by].as_object().unwrap().values().map(|it| it["input"].as_u64().unwrap()).sum()
    };
    assert!(tokens("cost_by_team") > 0);
    assert_eq!([tokens("cost_by_agent"), tokens("cost_by_model")], [tokens("cost_by_team"); 2]);
}

#[test]
fn an_ignored_file_that_an_agent_left_passes_no_check() {
    let rig = rig(|name, request| {
        let command = json!({"command": "echo a > kept.txt; echo b > ignored.py"});
        (name == "developer" && request.tool_results().is_empty())
            .then(|| Answer::tool("Bash", command))
    });
    rig.sandbox.write(".gitignore", "ignored.py\n");
    let ran = run(&rig, 3, &["--mode", "mvp", "--allow", "Bash", "--check", "test -f ignored.py"]);
    says(&ran.stdout, &["**Not passed**", "the check fails"]);
}

#[test]
fn what_changes_after_the_votes_is_owned_up_to_and_can_block_the_result() {
    let rig = rig(|name, request| match name {
        "backend" => writes(request, "auth/late.txt", "x").or(Some(Answer::text("Done."))),
        _ => None,
    });
    let stage =
        fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/teams/cfn-loop.toml")).unwrap();
    let team = rig.sandbox.write("../late.toml", stage + "[[stage]]\nagent = \"backend\"");
    let args = ["run", TASK, "--team", team.to_str().unwrap(), "--mode", "mvp"];
    says(
        &rig.exits(0, &args).stdout,
        &["Files have changed since, and no validator has seen them"],
    );
    configure(&rig, "[modes.standard]\nsensitive = \"auth\"");
    says(&rig.exits(4, &args).stderr, &["needs the mode standard", "auth/late.txt"]);
}

#[test]
fn no_validator_learns_of_anothers_vote_through_notes_or_an_earlier_loop() {
    let rig = rig(|name, request| match name {
        "developer" if has(request, "How that stage came out") => {
            writes(request, "second.txt", "x")
        }
        "cfn-reviewer" => says_json(json!({
            "vote": {"verdict": "pass", "score": 0.9, "issues": ["A private doubt"]},
            "notes": "A private doubt",
        })),
        _ => None,
    });
    let stage = "[[stage]]\npattern = \"consensus-loop\"\nworkers = \"developer\"\nprompt = \"{{ previous }}\"\n\
                 validators = [\"cfn-reviewer\", \"cfn-tester\"]\nowner = \"cfn-owner\"\n";
    let team = rig.sandbox.write("../two.toml", stage.repeat(2));
    rig.exits(0, &["run", TASK, "--team", team.to_str().unwrap(), "--mode", "mvp"]);
    assert!(!rig.prompt("cfn-tester", 1).contains("private"));
    assert!(!rig.sandbox.project().join(".agents/cfn-reviewer/notes.md").exists());
}

#[test]
fn a_projects_own_loop_gets_its_modes_budget_only_with_trust() {
    let rig = rig(|_, _| None);
    rig.exits(0, &["copy", "cfn-loop"]);
    let budget = || {
        let events = run(&rig, 3, &["--mode", "enterprise", "--json"]).stdout;
        let set = events.lines().find(|event| event.contains("\"mode_set\"")).unwrap();
        serde_json::from_str::<Value>(set).unwrap()["mode"]["budget_usd"].as_f64()
    };
    assert_eq!(budget(), Some(10.0));
    rig.exits(0, &["trust", "--yes"]);
    assert_eq!(budget(), Some(60.0));
}

#[test]
fn a_low_score_that_names_no_issue_holds_the_work_back_in_the_validators_own_words() {
    let rig = rig(|name, request| {
        votes(0.5, &[]).filter(|_| name == "cfn-reviewer" && iteration(request) == 1)
    });
    says(&run(&rig, 0, &["--mode", "mvp"]).stdout, &["the consensus of 0.75 is below 0.85"]);
    says(&rig.prompt("developer", 1), &["## cfn-reviewer: pass, 0.50\n\n> I have looked."]);
}

#[test]
fn validators_are_not_shown_a_likely_secret() {
    let rig = rig(|name, request| match name {
        "developer" => writes(request, "deploy.pem", "HIDDEN\n"),
        _ => None,
    });
    says(&run(&rig, 0, &["--mode", "mvp"]).stderr, &["no model sees the changes to deploy.pem"]);
    let prompt = rig.prompt("cfn-reviewer", 0);
    assert!(prompt.contains("left out: it may hold secrets") && !prompt.contains("HIDDEN"));
}

/// A loop in which `cfn-tester` gives full marks and rates the risk like this.
fn rated(risk: &'static str) -> Rig {
    rig(move |name, _| {
        says_json(json!({"vote": {"verdict": "pass", "score": 1, "risk": risk}}))
            .filter(|_| name == "cfn-tester")
    })
}

#[test]
fn a_headless_run_keeps_its_chosen_mode_at_a_medium_risk_and_says_so() {
    let rig = rated("medium");
    let kept = "kept the mode mvp, although cfn-tester rates the risk medium";
    says(&run(&rig, 0, &["--mode", "mvp"]).stdout, &["**Passed, untested**", kept]);
    assert!(rig.turns("cfn-security").is_empty());
}

#[test]
fn a_high_risk_parks_a_headless_run_until_the_operator_keeps_or_leaves_the_mode() {
    for (choice, code, validators) in [("keep", 0, 0), ("approve", 3, 1)] {
        let rig = rated("high");
        let ran = run(&rig, 3, &["--mode", "mvp", "--check", "true"]);
        says(&ran.stderr, &["rates the risk high, which calls for the mode enterprise"]);
        assert_eq!(rig.exits(0, &["show", "--json"]).json()["asks"][0]["kind"], "mode");
        rig.exits(3, &["resume"]);
        assert!(rig.turns("cfn-security").is_empty());
        rig.exits(0, &["answer", "1", choice]);
        rig.exits(code, &["resume"]);
        assert_eq!(rig.turns("cfn-maintainer").len(), validators);
    }
}
