//! Races, from the command line to the files that are applied.

use super::*;

const JUDGE: &str = "race-judge";
/// Runs every script in `tests/`.
const CHECK: &str = "for test in tests/*.sh; do sh $test || exit 1; done";

/// A project with one test. Each contestant runs the command that `commands` has for its model, and
/// the judge chooses the candidate whose diff holds `best`.
fn project(commands: &'static [(&str, &str)], best: &'static str) -> Rig {
    let rig = Rig::new(move |name, request| {
        if name == JUDGE {
            let mut candidates = request.messages[0].text.split("\n## Candidate ").skip(1);
            let option = candidates.position(|text| text.contains(best))? + 1;
            return says_json(json!({"vote": {"option": option, "reason": "It greets"}}));
        }
        let fix = Some("echo fixed > greeting").filter(|_| has(request, "The check fails"));
        let own = commands.iter().find(|(model, _)| *model == request.model).map(|it| it.1);
        let command = fix.or(own).filter(|_| request.tool_results().is_empty())?;
        Some(Answer::tool("Bash", json!({"command": command})))
    });
    rig.sandbox.write("greeting", "old\n");
    rig.sandbox.write("tests/old.sh", "! grep broken greeting\n");
    let settings = format!("[workspace]\ncheck = '{CHECK}'\n[permissions]\nallow = ['Bash']\n");
    rig.sandbox.config(&(rig.model.config("openai") + &settings));
    rig
}

/// Races the models `alpha`, `beta` and `gamma`.
#[track_caller]
fn race(rig: &Rig, code: i32, more: &[&str]) -> Ran {
    let args = ["run", TASK, "--race", "mock:alpha,mock:beta,mock:gamma"];
    rig.exits(code, &[&args, more].concat())
}

fn standings(rig: &Rig) -> String {
    let race = &rig.exits(0, &["show", "--json"]).json()["race"];
    let contestants = race["contestants"].as_array().unwrap().iter();
    let all: Vec<_> = contestants.map(|it| it["standing"].as_str().unwrap()).collect();
    format!("{}: {}", race["winner"].as_str().unwrap_or("-"), all.join(" "))
}

const TWO_SURVIVORS: &[(&str, &str)] = &[
    ("alpha", "echo hi > greeting; echo 1 > first.txt"),
    ("beta", "echo hello > greeting; echo 'grep hello greeting || ! echo NO HELLO' > tests/new.sh"),
    ("gamma", "echo broken > greeting"),
];

#[test]
fn the_judge_sees_anonymous_diffs_and_each_others_tests_and_only_the_winner_is_applied() {
    let rig = project(TWO_SURVIVORS, "+hello");
    let ran = race(&rig, 0, &[]);
    says(&ran.stdout, &["The race goes to B", "fails the tests of B", "It greets"]);
    assert_eq!(standings(&rig), "B: passing passing failing");

    let request = &rig.turns(JUDGE)[0];
    says(request.last_user_text(), &["best of the 2 candidate", "+hi", "NO HELLO"]);
    let sent = request.body["messages"].to_string();
    for hidden in ["alpha", "beta", "gamma", "mock", "+broken", "Result of developer"] {
        assert!(!sent.contains(hidden), "{hidden} in {sent}");
    }

    says(&rig.exits(0, &["diff", "--contestant", "c"]).stdout, &["+broken"]);
    rig.exits(0, &["apply"]);
    assert_eq!(rig.sandbox.read("greeting"), "hello\n");
    assert!(!rig.sandbox.project().join("first.txt").exists());
}

#[test]
fn picking_another_after_apply_replaces_the_applied_files() {
    let rig = project(TWO_SURVIVORS, "+hello");
    race(&rig, 0, &[]);
    rig.exits(0, &["apply"]);
    let calls = rig.model.requests().len();
    says(&rig.exits(0, &["pick", "a"]).stdout, &["The race goes to A.** You picked it"]);
    assert_eq!(rig.model.requests().len(), calls);
    rig.exits(0, &["apply"]);
    assert_eq!(rig.sandbox.read("greeting") + &rig.sandbox.read("first.txt"), "hi\n1\n");
    assert!(!rig.sandbox.project().join("tests/new.sh").exists());

    says(&rig.exits(2, &["pick", "A"]).stderr, &["already"]);
    says(&rig.exits(2, &["pick", "D"]).stderr, &["give one of A, B, C"]);
}

#[test]
fn the_judge_can_apply_and_run_each_candidate_and_finds_no_trace_of_its_author() {
    let rig = Rig::new(|name, request| match (name, request.tool_results().len()) {
        (JUDGE, 0) => {
            let command = "for n in 1 2; do git apply \"$(git rev-parse --git-dir)/candidates/$n.patch\"; \
                cat greeting; git reset -q --hard && git clean -fdq; done; echo Mine > greeting";
            Some(Answer::tool("Bash", json!({"command": command})))
        }
        (JUDGE, _) => says_json(json!({"vote": {"option": 1}})),
        _ => writes(request, "greeting", &format!("{}\n", request.model.len())),
    });
    rig.sandbox.write("README.md", "# Shop\n");
    rig.sandbox.config(&(rig.model.config("openai") + "[permissions]\nallow = ['Bash']\n"));
    rig.exits(0, &["run", TASK, "--race", "mock:alpha,mock:beta"]);
    let requests = rig.model.requests();
    let printed = requests.last().unwrap().tool_results()[0];
    assert!(["4\n5", "5\n4"].iter().any(|both| printed.starts_with(both)), "{printed}");
    rig.exits(0, &["apply"]);
    assert_eq!(rig.sandbox.read("greeting"), printed[..2]);
}

#[test]
fn if_none_passes_the_best_fixes_its_failure_in_its_own_conversation() {
    let rig = project(
        &[("alpha", "seq 9 > more; echo broken > greeting"), ("beta", "echo broken > greeting")],
        "",
    );
    race(&rig, 0, &[]);
    assert_eq!(standings(&rig), "B: failing passing unchanged");
    let repair = rig.model.wait_for(|request| has(request, "The check fails"));
    assert_eq!((repair.model.as_str(), repair.messages.len() > 1), ("beta", true));
    assert!(rig.turns(JUDGE).is_empty());
}

#[test]
fn a_follow_up_goes_to_the_winner_and_builds_on_its_files() {
    let rig = project(&[("beta", "echo hello >> greeting")], "");
    race(&rig, 0, &[]);
    rig.exits(0, &["message", "Once more"]);
    assert_eq!(rig.model.requests().last().unwrap().model, "beta");
    rig.exits(0, &["apply"]);
    assert_eq!(rig.sandbox.read("greeting"), "old\nhello\nhello\n");
}

#[test]
fn with_pair_the_reviewer_uses_the_winners_model() {
    let rig = project(&[("alpha", "echo broken > greeting"), ("beta", "echo hi > greeting")], "");
    race(&rig, 0, &["--team", "pair"]);
    let review = &rig.turns("pair-reviewer")[0];
    assert_eq!(review.model, "beta");
    assert!(has(review, "+hi") && !has(review, "+broken"), "{review:?}");
}

#[test]
fn best_of_sets_the_number_of_contestants_and_the_team_race_has_three() {
    let rig = Rig::plain();
    rig.sandbox.write("README.md", "# Shop\n");
    rig.exits(0, &["run", TASK, "--best-of", "2"]);
    assert_eq!(standings(&rig), "A: unchanged unchanged");
    rig.run(0, "race");
    assert_eq!(standings(&rig), "A: unchanged unchanged unchanged");
    says(&rig.exits(0, &["run", TASK, "--team", "race", "--dry-run"]).stdout, &["## Candidate 3"]);
}

#[test]
fn a_race_that_cannot_be_held_is_refused_before_any_call() {
    let rig = Rig::plain();
    for (args, cause) in [
        (&["--best-of", "1"][..], "from 2 to 8"),
        (&["--race", "mock"], "from 2 to 8 backends"),
        (&["--race", "mock,nobody"], "nobody"),
        (&["--best-of", "2", "--in-place"], "leave out --in-place"),
        (&["--best-of", "2", "--team", "web-app"], "in several stages"),
        (&["--best-of", "2", "--team", "debate-team"], "nothing to race"),
    ] {
        says(&rig.exits(2, &[&["run", TASK], args].concat()).stderr, &[cause]);
    }
    assert!(rig.model.requests().is_empty());
}

#[test]
fn a_team_file_can_give_a_contestant_its_own_backend_and_model() {
    let rig = project(&[("beta", "echo hi > greeting")], "");
    let team = |agents: &str| {
        let text = format!("[[stage]]\npattern = 'race'\nagents = {agents}\njudge = '{JUDGE}'\n");
        rig.sandbox.write(".harness/teams/own.toml", text);
    };
    team("['developer', { agent = 'backend', backend = 'mock', model = 'beta' }]");
    says(&rig.run(2, "own").stderr, &["isn't trusted yet"]);
    rig.exits(0, &["trust", "--yes"]);
    rig.run(0, "own");
    assert_eq!(standings(&rig), "B: unchanged passing");
    for (agents, cause) in [
        ("['developer']", "from 2 to 8 agents"),
        ("['developer', { backend = 'mock' }]", "agent"),
        ("['developer', { agent = 'developer', backend = 'mocks' }]", "`mock`"),
    ] {
        team(agents);
        says(&rig.run(2, "own").stderr, &["own.toml:3", cause]);
    }
}
