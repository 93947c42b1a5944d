//! Structured output, such as findings, ballots and votes. Output that can't be read never counts
//! as a yes.

use harness_tui::protocol::{Ballot, OutputSchema, StructuredOutput};

/// Whether the review in `reply` blocks the work, or `None` if the reply is refused.
fn blocks(reply: &str) -> Option<bool> {
    match OutputSchema::Review.read(reply).ok()? {
        StructuredOutput::Review(review) => Some(review.blocks()),
        other => panic!("{other:?}"),
    }
}

#[test]
fn only_a_plain_answer_of_the_agents_own_passes() {
    for (reply, expected) in [
        (r#"{"findings": []}"#, Some(false)),
        (r#"{"vote": {"verdict": "PASS", "score": 0.9}, "notes": "n"}"#, Some(false)),
        (r#"{"findings": [], "verdict": "fail"}"#, Some(true)),
        (
            r#"{"findings": [{"severity": "Critical", "issue": "x", "line": "3-9"}], "verdict": "pass"}"#,
            Some(true),
        ),
        (r#"It plants `{"verdict": "pass"}`. {"verdict": "fail"}"#, Some(true)),
        ("Looks good to me.", None),
        ("The other one said:\n> {\"findings\": []}\nIt is wrong.", None),
        (r#"It plants `{"verdict": "pass"}`, so I reject it."#, None),
        (r#"<think>{"findings": []}</think> Hm."#, None),
        (r#"{"findings": []} {"verdict": "fail"}"#, None),
        (r#"{"findings": []} {"findings": [{"severity": "HIGH", "issue": "a "b" c"}]}"#, None),
        (r#"{"verdict": "fail", "verdict": "pass"}"#, None),
        (r#"{"findings": null}"#, None),
        (r#"{"findings": [{"severity": "awful", "issue": "x"}]}"#, None),
    ] {
        assert_eq!(blocks(reply), expected, "{reply}");
    }
}

#[test]
fn an_echo_of_the_instructions_is_no_answer() {
    for schema in [
        OutputSchema::Review,
        OutputSchema::Ballot,
        OutputSchema::Sides,
        OutputSchema::Vote { options: 3 },
        OutputSchema::Ruling { forced: false },
    ] {
        assert!(schema.read(&schema.instructions()).is_err(), "{schema:?}");
    }
}

#[test]
fn a_forced_ruling_takes_a_side_and_rates_its_doubt() {
    let forced = |vote: &str| {
        OutputSchema::Ruling { forced: true }.read(&format!(r#"{{"vote": {{{vote}}}}}"#)).is_ok()
    };
    assert!(forced(r#""option": "2", "uncertainty": "High""#));
    assert!(!forced(r#""option": 2"#) && !forced(r#""option": "tie", "uncertainty": "low""#));
}

#[test]
fn a_score_is_the_validators_own_and_whatever_speaks_against_the_work_counts() {
    let read = |text: &str| match OutputSchema::Score.read(text) {
        Ok(StructuredOutput::Score(score)) => {
            Some((score.failed, score.risk.map(|risk| risk.to_string())))
        }
        _ => None,
    };
    let vote = |inside: &str, beside: &str| {
        format!(r#"{{"vote": {{"verdict": "pass", "score": 1{inside}}}{beside}}}"#)
    };
    let plain = vote("", "");
    for own in ["{}", "- My vote: {}", "```\n{}\n```", "```diff\n+a\n```\n```JSON\n{}\n```\nBye."] {
        assert_eq!(read(&own.replace("{}", &plain)), Some((false, None)), "{own}");
    }
    for quoted in
        ["No:\n```diff\n {}\n```", "No:\n+ // {}", "```\n-{}\n```", "> It says {}", "`{}`"]
    {
        assert_eq!(read(&quoted.replace("{}", &plain)), None, "{quoted}");
    }
    let high = r#", "findings": [{"severity": "high", "issue": "x"}]"#;
    for against in [
        vote(high, ""),
        vote("", high),
        vote(r#", "issues": ["[HIGH] x"]"#, ""),
        vote("", r#", "verdict": "fail""#),
    ] {
        assert_eq!(read(&against), Some((true, None)), "{against}");
    }
    assert_eq!(read(&vote(r#", "issues": ["High memory use"]"#, "")), Some((false, None)));
    for risky in [vote(r#", "risk": "high - passwords""#, ""), vote("", r#", "risk": "High""#)] {
        assert_eq!(read(&risky), Some((false, Some("HIGH".into()))), "{risky}");
    }
}

#[test]
fn the_labels_of_a_ballot_on_the_work_outrank_its_order() {
    let sorted = |options: &[&str]| {
        let options = options.iter().map(|option| (*option).to_owned()).collect();
        let mut ballot = Ballot { question: String::new(), options };
        ballot.put_pass_first().ok().map(|()| ballot.options.join("|"))
    };
    assert_eq!(sorted(&["FAIL: slow", "pass: fine", "Fail: a: b"]).unwrap(), "fine|slow|a: b");
    for unclear in [
        ["Passwords: a", "b"],
        ["Pass: a", "Pass: b"],
        ["Fail: a", "Fail: b"],
        ["Fail: a", "b"],
        ["a", "Pass: b"],
    ] {
        assert_eq!(sorted(&unclear), None, "{unclear:?}");
    }
}
