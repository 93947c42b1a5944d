//! Approvals, votes and the blackboard, where they go wrong.

use harness_tui::engine::patterns::PatternConfig;
use harness_tui::engine::patterns::blackboard::Blackboard;
use harness_tui::engine::patterns::blackboard::Member;
use harness_tui::engine::patterns::debate::Debate;
use harness_tui::engine::patterns::expert_pool::ExpertPool;
use harness_tui::engine::patterns::vote::Vote;
use harness_tui::engine::*;
use harness_tui::engine::{RequiredOutput, Stage};
use serde_json::json;

use super::bench::*;

pub fn ballot() -> String {
    json!({"ballot": {"options": ["Pass: A", "Fail: B"]}}).to_string()
}

pub fn vote(option: usize) -> String {
    json!({"vote": {"option": option, "uncertainty": "low"}}).to_string()
}

pub fn board(members: &[(&str, &[&str], &[&str])], headings: &[&str]) -> Stage {
    let names = |names: &[&str]| names.iter().map(|name| (*name).to_owned()).collect();
    let members = members.iter().map(|(agent, reads, writes)| Member {
        agent: (*agent).into(),
        reads: names(reads),
        writes: names(writes),
    });
    stage(PatternConfig::Blackboard(Blackboard {
        members: members.collect(),
        headings: [("a".into(), names(headings))].into(),
    }))
}

pub fn pages(a: &str, b: &str) -> Input {
    Input::BlackboardRead([("a".into(), a.into()), ("b".into(), b.into())].into())
}

#[test]
fn a_result_waits_for_approval_again_after_a_refusal_or_a_rewind() {
    let mut bench = Bench::new(|launch| {
        launch.team.stages = vec![Stage { approve: true, ..single("lead") }, single("api")]
    });
    bench.reply(1, "Plan");
    bench.answer(Choice::Answer, Some("Smaller"));
    assert_eq!((bench.step(2).name(), bench.running()), ("lead", vec![2]));
    bench.reply(2, "Smaller plan");
    bench.answer(Choice::Approve, None);
    bench.write(3, "api.rs");
    bench.command(OperatorCommand::Rewind { step: id(2), prompt: None, to: Reroute::default() });
    bench.feed(Input::Restored(RestoreResult::Done { tip: None })).unwrap();
    bench.command(OperatorCommand::Resume);
    bench.reply(2, "Another plan");
    assert_eq!((bench.asks().as_str(), bench.is_idle()), ("approval", true));
}

#[test]
fn missing_and_unreadable_votes_help_no_side_and_five_rounds_end_it() {
    let mut bench = Bench::new(|launch| {
        headless(launch);
        launch.team.stages = vec![stage(PatternConfig::Vote(Vote {
            mediator: "lead".into(),
            voters: vec!["lead".into(); 3],
        }))];
    });
    bench.reply(1, &ballot());
    for first in [2, 5, 8, 11, 14] {
        bench.reply(first, &vote(1));
        bench.keep_failing(first + 1);
        ["A, of course", &vote(3), &(vote(1) + &vote(2))]
            .iter()
            .for_each(|reply| bench.reply(first + 2, reply));
    }
    assert_eq!(
        (bench.run().status().name(), bench.run().latest_stage_run().unwrap().winner()),
        ("completed", None)
    );
    assert_eq!(bench.run().notices, ["no option has a majority after 5 rounds"]);
}

#[test]
fn a_member_owes_its_headings_and_members_that_never_rest_meet_the_limit() {
    let stage = Stage {
        max_rounds: 3,
        ..board(&[("db", &["b"], &["a"]), ("api", &["a"], &["b"])], &["Plan"])
    };
    let mut bench = Bench::new(|launch| launch.team.stages = vec![stage]);
    bench.feed(pages("```\n# Plan\n```", "")).unwrap();
    bench.reply(1, "Done");
    assert_eq!(bench.step(1).history.failures, ["a on the blackboard lacks these headings: Plan"]);
    for (step, a, b) in [(1, "## plan", ""), (2, "## plan", "new"), (3, "## plan\nnew", "new")] {
        bench.feed(pages(a, b)).unwrap();
        bench.reply(step, "Done");
    }
    assert_eq!(bench.run().notices, ["the blackboard still isn't quiet after 3 rounds"]);
}

#[test]
fn a_file_has_one_writer_at_a_time() {
    let stage = board(&[("db", &[], &["a"]), ("api", &[], &["a"]), ("web", &[], &["b"])], &[]);
    let mut bench = Bench::new(|launch| launch.team.stages = vec![stage]);
    assert_eq!(bench.run().steps.iter().map(Step::name).collect::<Vec<_>>(), ["db", "web"]);
    bench.reply(1, "Done");
    bench.reply(2, "Done");
    assert_eq!(bench.step(3).name(), "api");
}

#[test]
fn an_aborted_approval_ends_the_run_before_the_next_stage() {
    let mut bench = Bench::new(|launch| {
        launch.team.stages = vec![Stage { approve: true, ..single("lead") }, single("api")]
    });
    bench.reply(1, "Plan");
    bench.answer(Choice::Abort, None);
    assert_eq!(
        (bench.run().status().name(), bench.statuses().as_str()),
        ("cancelled", "completed")
    );
}

#[test]
fn a_vote_that_can_send_work_back_must_be_held_and_blocks_at_last() {
    let voting = stage(PatternConfig::Vote(Vote {
        mediator: "lead".into(),
        voters: vec!["lead".into(); 3],
    }));
    let voting = Stage { on_fail: Some(0), max_send_backs: Some(1), ..voting };
    let mut bench = Bench::new(|launch| launch.team.stages = vec![single("api"), voting]);
    for first in [1, 6] {
        bench.reply(first, "Built");
        bench.reply(first + 1, r#"{"ballot": {"options": []}}"#);
        assert_eq!(bench.step(first + 1).history.failures.len(), 1);
        bench.reply(first + 1, &ballot());
        (2..).zip([2, 1, 2]).for_each(|(seat, option)| bench.reply(first + seat, &vote(option)));
    }
    let blocking = Some("the vote fails the work, by 2 of 3".into());
    assert_eq!(bench.run().stop().cloned(), Some(StopReason::Completed { blocking }));
}

#[test]
fn a_debate_sends_the_work_back_if_the_case_against_it_wins() {
    let lead = || "lead".to_owned();
    let debate = PatternConfig::Debate(Debate {
        advocates: [lead(), lead()],
        challenger: lead(),
        judges: vec![lead()],
    });
    let debate = Stage { on_fail: Some(0), ..stage(debate) };
    let mut bench = Bench::new(|launch| launch.team.stages = vec![single("api"), debate]);
    for (first, side) in [(1, 2), (9, 1)] {
        bench.reply(first, "Built");
        bench.reply(first + 1, &ballot());
        (2..7).for_each(|turn| bench.reply(first + turn, "Said"));
        bench.reply(first + 7, &vote(side));
    }
    assert_eq!(bench.step(9).name(), "api");
    assert_eq!(bench.run().stop().cloned(), Some(StopReason::Completed { blocking: None }));
}

#[test]
fn voters_who_differ_on_why_the_work_fails_still_fail_it() {
    let review = Stage { required_output: Some(RequiredOutput::Findings), ..single("lead") };
    let voting = stage(PatternConfig::Vote(Vote {
        mediator: "lead".into(),
        voters: vec!["lead".into(); 3],
    }));
    let stages = vec![review, Stage { max_rounds: 1, ..voting }];
    let mut bench = Bench::new(|launch| launch.team.stages = stages);
    bench.reply(1, r#"{"findings": []}"#);
    // Without labels, nobody can tell which option accepts the work.
    bench.reply(2, r#"{"ballot": {"options": ["Too slow", "Fine", "Unsafe"]}}"#);
    assert_eq!(bench.step(2).result(), None);
    bench.reply(2, r#"{"ballot": {"options": ["Fail: Too slow", "Pass: Fine", "Fail: Unsafe"]}}"#);
    (1..=3).for_each(|option| bench.reply(2 + option, &vote(option)));
    assert_eq!(bench.run().objection().unwrap(), "the vote fails the work, by 2 of 3");
}

#[test]
fn an_edit_while_paused_or_in_mid_round_wakes_only_the_files_reader() {
    let stage = board(&[("db", &[], &["a"]), ("api", &["a"], &["b"]), ("web", &["b"], &[])], &[]);
    for paused in [true, false] {
        let mut bench = Bench::new(|launch| launch.team.stages = vec![stage.clone()]);
        bench.feed(pages("plan", "")).unwrap();
        bench.reply(1, "Done");
        if paused {
            bench.command(OperatorCommand::SetPace { pace: Pace::Step });
        }
        bench.feed(pages("plan", "work")).unwrap();
        bench.reply(2, "Done");
        assert_eq!(bench.is_idle(), paused);
        bench.feed(pages("edited plan", "work")).unwrap();
        bench.command(OperatorCommand::SetPace { pace: Pace::Auto });
        bench.reply(3, "Done");
        bench.reply(4, "Done");
        let names: Vec<_> = bench.run().steps.iter().map(Step::name).collect();
        assert_eq!(
            (names, bench.run().status().name()),
            (vec!["db", "api", "web", "api"], "completed")
        );
    }
}

#[test]
fn an_edit_during_a_failed_attempt_still_wakes_its_reader() {
    let stage = board(&[("db", &["b"], &["a"])], &["Plan"]);
    let mut bench = Bench::new(|launch| launch.team.stages = vec![stage]);
    bench.feed(pages("no heading", "edited")).unwrap();
    bench.reply(1, "Done");
    bench.feed(pages("# Plan", "edited")).unwrap();
    bench.reply(1, "Mended");
    assert_eq!(bench.running(), [2]);
}

#[test]
fn a_vote_that_can_send_work_back_is_held_without_its_mediator() {
    let vote_stage =
        stage(PatternConfig::Vote(Vote { mediator: "lead".into(), voters: vec!["db".into()] }));
    let mut bench = Bench::new(|launch| {
        launch.team.stages = vec![single("api"), Stage { on_fail: Some(0), ..vote_stage }];
    });
    bench.reply(1, "Built");
    bench.keep_failing(2);
    bench.answer(Choice::Skip, None);
    bench.reply(3, &vote(2));
    assert_eq!(bench.run().send_backs(1), 1);
}

#[test]
fn a_blackboard_that_can_send_work_back_owes_its_last_members_verdict() {
    let members = board(&[("db", &[], &["a"]), ("web", &["a"], &["b"])], &[]);
    let judging =
        Stage { on_fail: Some(0), required_output: Some(RequiredOutput::Verdict), ..members };
    let mut bench = Bench::new(|launch| launch.team.stages = vec![single("api"), judging]);
    bench.reply(1, "Built");
    bench.feed(pages("Notes", "")).unwrap();
    bench.reply(2, "Written");
    bench.reply(3, "Looks fine");
    bench.reply(3, r#"{"verdict": "fail"}"#);
    assert_eq!(bench.run().send_backs(1), 1);
}

const PASS: &str = r#"{"verdict": "pass"}"#;

fn judging(stage: Stage) -> Stage {
    Stage { required_output: Some(RequiredOutput::Verdict), on_fail: Some(0), ..stage }
}

fn blocked(why: &str) -> Option<StopReason> {
    Some(StopReason::Completed { blocking: Some(why.into()) })
}

#[test]
fn a_run_goes_on_past_a_skipped_reviewer_and_back_from_a_failed_one() {
    for choice in [Choice::Skip, Choice::Report] {
        let stages = vec![single("api"), judging(fan_out(&["lead", "lead"], None)), single("web")];
        let mut bench = Bench::new(|launch| launch.team.stages = stages);
        bench.reply(1, "Built");
        bench.reply(2, PASS);
        bench.keep_failing(3);
        bench.answer(choice, None);
        if choice == Choice::Report {
            assert_eq!((bench.step(4).name(), bench.run().send_backs(1)), ("api", 1));
        } else {
            bench.reply(4, "Shipped");
            let why = "the review is incomplete: lead (step 3) was skipped";
            assert_eq!(
                (bench.step(4).name(), &bench.run().stop().cloned()),
                ("web", &blocked(why))
            );
        }
    }
}

#[test]
fn a_skipped_expert_leaves_a_review_incomplete_unless_the_router_picks_anew() {
    for picks_anew in [false, true] {
        let experts = vec!["db".into(), "api".into()];
        let pool = stage(PatternConfig::ExpertPool(ExpertPool {
            router: "lead".into(),
            experts,
            optional: false,
        }));
        let mut bench =
            Bench::planned("parallel", &["db"], |launch| launch.team.stages = vec![judging(pool)]);
        bench.keep_failing(2);
        bench.answer(Choice::Skip, None);
        if picks_anew {
            bench.reply(3, &delegation(request("parallel", &["api"])));
            bench.reply(4, "Fine");
        }
        bench.reply(bench.running()[0], PASS);
        let why = "the review is incomplete: db (step 2) was skipped";
        let blocking = (!picks_anew).then(|| why.to_owned());
        assert_eq!(bench.run().stop().cloned(), Some(StopReason::Completed { blocking }));
    }
}

#[test]
fn a_last_vote_on_the_work_is_held_without_its_mediator_and_a_tie_is_no_pass() {
    let review = Stage { required_output: Some(RequiredOutput::Findings), ..single("lead") };
    let voting = stage(PatternConfig::Vote(Vote {
        mediator: "lead".into(),
        voters: vec!["lead".into(); 2],
    }));
    let stages = vec![review, Stage { max_rounds: 1, ..voting }];
    let mut bench = Bench::new(|launch| launch.team.stages = stages);
    bench.reply(1, r#"{"findings": []}"#);
    bench.keep_failing(2);
    bench.answer(Choice::Skip, None);
    (1..=2).for_each(|option| bench.reply(2 + option, &vote(option)));
    assert_eq!(bench.run().stop().cloned(), blocked("the vote on the work has no majority"));
}

#[test]
fn a_debate_whose_judge_is_skipped_says_what_it_lacks() {
    let lead = || "lead".to_owned();
    for (judge, lack) in [(1, "has no sides"), (8, "ends in a tie")] {
        let debate = PatternConfig::Debate(Debate {
            advocates: [lead(), lead()],
            challenger: lead(),
            judges: vec![lead()],
        });
        let debate = Stage { max_rounds: 1, ..stage(debate) };
        let mut bench = Bench::new(|launch| launch.team.stages = vec![debate]);
        let replies =
            [&ballot(), "For", "Against", "Why?", "So", "So", r#"{"vote": {"option": "tie"}}"#];
        (1..judge).zip(replies).for_each(|(step, reply)| bench.reply(step, reply));
        bench.keep_failing(judge);
        bench.answer(Choice::Skip, None);
        let reason = format!("lead (step {judge}) was skipped, so the debate {lack}");
        assert_eq!(bench.run().stop().cloned(), Some(StopReason::Failed { reason }));
    }
}
