//! The asks and the keys that patterns and safeguards bring.

use super::*;

fn team(rig: &Rig, toml: &str) {
    rig.sandbox.write(rig.sandbox.places().config.join("teams/crew.toml"), toml);
}

#[test]
fn a_stages_result_is_read_sent_back_and_approved() {
    let rig =
        Rig::new(|agent, request| match request.last_user_text().contains("Make it smaller") {
            true => Answer::text("The small plan"),
            false => Answer::text(format!("All that {agent} says")),
        });
    team(&rig, "[[stage]]\nagent = \"lead\"\napprove = true\n[[stage]]\nagent = \"ann\"");
    let mut app = rig.auto();
    app.armed("lead has a result to approve")
        .press("i")
        .see("esc back")
        .see("All that lead says")
        .see("ask for changes");
    app.armed("lead has a result to approve").press("nMake it smaller\r").see("The small plan");
    app.armed("lead has a result to approve").press("nAdd logs\r").see("3 lead");
    app.armed("lead has a result to approve").press("y").see("Completed.");
    assert_eq!(rig.callers(), ["lead", "lead", "lead", "ann"]);
    assert!(rig.sent("ann").last_user_text().contains("The small plan"));
}

#[test]
fn one_key_has_the_senior_plan_anew_and_the_breaker_can_be_reset() {
    let rig = Rig::new(|agent, request| match agent {
        "ann" if !request.last_user_text().contains("Go slowly") => Answer::status(400, &[]),
        _ => Answer::text("Go slowly"),
    });
    rig.configure("[breaker]\ncooldown = \"1h\"");
    team(&rig, "[[stage]]\nagent = \"ann\"\nescalate_to = \"lead\"");
    let mut app = rig.auto();
    app.resize((80, 24))
        .armed("ann keeps failing")
        .press("i")
        .see("esc back")
        .see("let lead re-plan")
        .see("1 retry  2 guide");
    app.armed("ann keeps failing").press("y").see("breaker open 59:");
    app.see("─ ◔ 3 ann").see(":reset_breaker ends the wait");
    app.command("reset_breaker").see("3 failures").press("\r").see("Completed.");
    assert_eq!(rig.callers(), ["ann", "ann", "ann", "lead", "ann"]);
}

#[test]
fn auto_picks_a_team_and_shows_why_and_another_teams_command_needs_no_trust() {
    let rig = Rig::new(|_, request| {
        let crew = request
            .last_user_text()
            .lines()
            .find_map(|line| line.strip_suffix(". crew: A small crew"));
        Answer::text(crew.map_or("Done".into(), |option| {
            json!({"vote": {"option": option, "reason": "It is small"}}).to_string()
        }))
    });
    rig.sandbox.write(".harness/teams/lint.toml", "[[stage]]\nrun = \"make lint\"");
    rig.open(&["run", TASK, "--team", "auto", "--auto"])
        .see("picked the team crew: It is small")
        .see("✓ 1 lead");
    rig.open(&["run", TASK, "--team", "lint"])
        .see(".harness/teams/lint.toml asks for")
        .see("make lint");
}

#[test]
fn a_loop_shows_its_scores_and_its_escalation_takes_a_key_or_another_mode() {
    let rig = Rig::new(|agent, request| {
        let text = request.last_user_text();
        let number = text.split("- Iteration ").nth(1).unwrap_or("0").chars().next().unwrap();
        let vote = |score: f64, issues: &[&str]| {
            Answer::text(
                json!({"vote": {"verdict": "pass", "score": score, "issues": issues}}).to_string(),
            )
        };
        match (agent, number) {
            ("ann", _) if request.tool_results().is_empty() => {
                Answer::tool("Write", json!({"file_path": "a.txt", "content": number.to_string()}))
            }
            ("ann", _) => Answer::text("Written"),
            ("bob", _) => vote(0.96, &[]),
            ("cy", '1') => vote(0.4, &["Nothing is logged"]),
            ("cy", _) => vote(0.8, &["The log is too long"]),
            _ => Answer::text(r#"{"decision": {"action": "proceed"}}"#),
        }
    });
    rig.configure("[modes.own]\nvalidators = 2\niterations = 1\n[consensus]\nmode = \"own\"");
    let stage = "workers = \"ann\"\nvalidators = [\"bob\", \"cy\"]\nowner = \"lead\"";
    team(&rig, &format!("[[stage]]\npattern = \"consensus-loop\"\n{stage}"));
    let mut app = rig.auto();
    app.see("0.40 dissents").see("own 1 of 1");
    app.armed("no iterations are left").press("i").see("Nothing is logged").see("override");
    app.armed("no iterations are left").press("y").see("own 2 of 2").see("0.68  0.88").see("0.90┼");
    app.command("mode").see("0.85 from 2 validators").press("mvp\r").see("Completed.");
    app.command("stats").see("own to mvp (operator)").see("Cost by agent");
}

#[test]
fn a_validator_that_voted_fail_has_no_tick() {
    let rig = Rig::new(|agent, request| {
        let vote = |verdict: &str, score: f64, issues: &[&str]| {
            Answer::text(
                json!({"vote": {"verdict": verdict, "score": score, "issues": issues}}).to_string(),
            )
        };
        match agent {
            "ann" => writing(request, "a.txt", "a"),
            "bob" => vote("pass", 0.96, &[]),
            "cy" => vote("fail", 0.3, &["Nothing is logged"]),
            _ => Answer::text(r#"{"decision": {"action": "proceed"}}"#),
        }
    });
    rig.configure("[modes.own]\nvalidators = 2\niterations = 1\n[consensus]\nmode = \"own\"");
    let stage = "workers = \"ann\"\nvalidators = [\"bob\", \"cy\"]\nowner = \"lead\"";
    team(&rig, &format!("[[stage]]\npattern = \"consensus-loop\"\n{stage}"));
    let mut app = rig.auto();
    let screen = app.see("no iterations are left").text();
    assert!(screen.contains("✓ bob") && screen.contains("✗ cy"), "{screen}");
    let step = screen.lines().find(|line| line.contains("voted fail")).expect(&screen);
    assert!(step.starts_with("│ ✗") && step.contains(" cy "), "{screen}");
}
