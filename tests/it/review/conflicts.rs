use super::Fixture;

/// Parks on a conflict in the first line, which two later steps both start from.
fn conflicted() -> Fixture {
    let f = Fixture::new();
    f.run(
        3,
        &[],
        &[
            ("ann", "write: notes.txt ann\\ntwo\\nthree\\nfour\\nfive\\n", &[]),
            ("bob", "write: notes.txt bob\\ntwo\\nthree\\nfour\\nFIVE\\n", &[]),
            ("cat", "sh: head -1 notes.txt", &["ann", "bob"]),
            ("dan", "sh: head -1 notes.txt", &["ann", "bob"]),
        ],
    );
    assert_eq!(f.turns("cat").len(), 0);
    f
}

#[track_caller]
fn ends_with(f: &Fixture, notes: &str) {
    f.cli(0, &["resume"]);
    let seen = format!("Saw {}", notes.lines().next().unwrap());
    let steps = f.show()["steps"].take();
    assert_eq!([&steps[3]["output"], &steps[4]["output"]], [&seen, &seen]);
    f.cli(0, &["apply"]);
    assert_eq!(f.sandbox.read("notes.txt"), notes);
}

#[test]
fn a_side_wins_only_the_lines_that_clash() {
    for (side, winner) in [("ours", "ann"), ("theirs", "bob")] {
        let f = conflicted();
        f.answer("conflict", side);
        ends_with(&f, &format!("{winner}\ntwo\nthree\nfour\nFIVE\n"));
    }
}

#[test]
fn an_agent_that_leaves_markers_is_sent_back() {
    let f = conflicted();
    f.answer("conflict", "agent");
    ends_with(&f, "both\n");
    assert_eq!(f.turns("bob").len(), 3);
    f.cli(0, &["apply", "--branch", "merged"]);
    assert!(!f.git(&["log", "--patch", "merged"]).contains("<<<<<<<"));
}
