//! The teams that change code.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::*;

#[test]
fn each_sequence_calls_its_agents_in_order() {
    for (team, order) in [
        ("web-app", "designer database backend frontend devops"),
        ("ios-app", "designer database backend ios devops"),
        ("cross-platform", "designer database backend frontend+ios devops"),
        ("api-only", "database backend devops"),
        ("ui-refresh", "designer frontend+ios"),
    ] {
        let rig = Rig::plain();
        rig.run(0, team);
        assert_eq!(rig.order(), order);
        let stages: Vec<Vec<_>> =
            order.split(' ').map(|stage| stage.split('+').collect()).collect();
        for pair in stages.windows(2) {
            for (before, after) in
                pair[0].iter().flat_map(|before| pair[1].iter().map(move |after| (before, after)))
            {
                says(&rig.prompt(after, 0), &[TASK, &format!("Result of {before}.")]);
                if matches!(*after, "frontend" | "ios") {
                    says(&rig.prompt(after, 0), &["Result of designer."]);
                }
            }
        }
    }
}

#[test]
fn dev_team_builds_the_plan_and_its_reviewer_sends_work_back() {
    let reviewed = AtomicBool::new(false);
    let rig = Rig::new(move |name, request| match name {
        "backend" if !has(request, "sent back") => writes(request, "api.js", "login"),
        "dev-reviewer" if !reviewed.swap(true, SeqCst) => finds("HIGH", "No logout"),
        _ => None,
    });
    let ran = rig.run(0, "dev-team");
    assert_eq!(
        rig.order(),
        "dev-planner frontend+backend dev-reviewer frontend+backend dev-reviewer dev-qa"
    );
    says(&ran.stderr, &["dev-planner has a result to approve", "stage 3 sends the work back"]);
    says(&rig.prompt("dev-reviewer", 0), &["Result of dev-planner.", "Files changed: api.js"]);
    // The second prompt continues the conversation in which it was given the plan.
    says(&rig.prompt("backend", 0), &["Result of dev-planner."]);
    says(&rig.prompt("backend", 1), &["sent back", "No logout", "since your last turn"]);
    says(&rig.prompt("dev-qa", 0), &["Result of dev-planner.", "Result of frontend."]);
    assert_eq!(ran.stdout, "Result of dev-qa.\n\n## Findings\n\nNone.\n\n## Verdict\n\nPass.\n");
    assert_eq!(fs::read_to_string(rig.board().join("results/result.md")).unwrap(), ran.stdout);
}

#[test]
fn a_reviewer_that_is_never_content_blocks_the_run() {
    let rig = Rig::new(|name, _| finds("HIGH", "No logout").filter(|_| name == "dev-reviewer"));
    says(&rig.run(4, "dev-team").stdout, &["- HIGH src/a b.js:3: No logout", "Fail: dev-reviewer"]);
    assert_eq!((rig.turns("dev-reviewer").len(), rig.turns("dev-qa").len()), (3, 0));
}

#[test]
fn fe_teams_router_must_pick_and_only_from_its_pool() {
    let rig = Rig::new(|name, request| match name {
        "fe-architect" if has(request, "picks no expert") => {
            picks(request, "sequential", &["backend"])
        }
        "fe-architect" if has(request, "attempt failed") => {
            picks(request, "sequential", &["fe-implementer", "fe-styler", "fe-tester"])
        }
        _ => None,
    });
    rig.run(0, "fe-team");
    assert_eq!(rig.order(), "fe-architect fe-implementer fe-styler fe-tester fe-architect");
    says(&rig.prompt("fe-architect", 2), &["backend", "fe-performance"]);
    says(&rig.prompt("fe-styler", 0), &["Do the fe-styler part", "Result of fe-implementer."]);
    assert!(!rig.turns("fe-styler")[0].system.contains("delegation_request"));
}

#[test]
fn be_team_has_experts_inside_its_stages_and_reflects_on_request() {
    let rig = Rig::new(|name, request| match name {
        "be-architect" if has(request, "Split the work") => {
            picks(request, "parallel", &["be-resilience", "be-security"])
        }
        _ => None,
    });
    rig.exits(0, &["run", TASK, "--team", "be-team", "--reflect"]);
    let order = "be-architect be-implementer+be-validator be-reflector be-architect be-resilience+be-security be-architect be-tester";
    assert_eq!(rig.order(), order);
    says(&rig.prompt("be-validator", 0), &["Result of be-architect."]);
    says(&rig.prompt("be-reflector", 0), &[TASK, "Result of be-implementer."]);
    says(&rig.prompt("be-architect", 1), &["Result of be-implementer.", "Result of be-validator."]);

    let rig = Rig::plain();
    rig.run(0, "be-team");
    assert_eq!(rig.order(), "be-architect be-implementer+be-validator be-architect be-tester");
}
