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
        assert!(f.cli(0, &["diff", "--step", "7"]).stdout.contains(" ann\n+=======\n+bob\n"));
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

#[test]
fn a_conflict_is_mended_by_hand_and_its_markers_never_get_out() {
    let f = conflicted();
    f.answer("conflict", "edit");
    let parked = f.cli(3, &["resume"]).stderr;
    let folder = parked.split("edit in ").nth(1).unwrap().lines().next().unwrap();
    let file = format!("{folder}/notes.txt");
    assert!(f.sandbox.read(&file).contains("<<<<<<<"));

    f.answer("conflict", "done");
    f.cli(3, &["resume"]);
    assert!(f.cli(1, &["apply"]).stderr.contains("conflict in notes.txt"));
    assert_eq!(f.git(&["status", "--porcelain"]), "");

    f.sandbox.write(&file, "mine\n");
    f.answer("conflict", "abort");
    ends_with(&f, "mine\n");
}

#[test]
fn a_binary_conflict_that_the_agent_leaves_untouched_is_still_unresolved() {
    let f = Fixture::new();
    let [ann, bob] = ["ann", "bob"].map(|name| format!("sh: printf '\\0{name}' > image.bin"));
    f.run(3, &[], &[("ann", &ann, &[]), ("bob", &bob, &[])]);
    f.answer("conflict", "agent");
    f.cli(3, &["resume"]);
    assert!(f.turns("bob").last().unwrap().last_user_text().contains("image.bin"));
    assert!(f.cli(1, &["apply"]).stderr.contains("conflict in image.bin"));
}
