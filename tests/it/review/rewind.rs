use std::process::Stdio;

use super::{AGENTS, Fixture};

#[test]
fn rewinding_a_sibling_redoes_only_it_and_what_follows() {
    let f = Fixture::new();
    f.run(
        0,
        &[],
        &[
            ("ann", "sh: echo WRONG | tee wrong.txt", &[]),
            ("bob", "write: bob.txt B", &[]),
            ("cat", "sh: ls", &["ann"]),
        ],
    );
    let preview = f.cli(0, &["rewind", "2", "--dry-run"]).stdout;
    assert!(preview.contains("4 cat") && !preview.contains("bob"), "{preview}");
    assert!(preview.contains("can't be undone:\n  2: echo WRONG | tee wrong.txt"), "{preview}");

    f.cli(
        0,
        &["rewind", "2", "--prompt", "write: right.txt R", "--agent", "dan", "--model", "other"],
    );
    f.cli(0, &["resume"]);

    assert_eq!(AGENTS.map(|agent| f.turns(agent).len()), [3, 1, 1, 2, 1]);
    assert_eq!(f.turns("dan")[0].model, "other");
    assert!(!f.turns("lead")[2].body.to_string().contains("Saw WRONG"));
    assert_eq!(f.changed(&[]), ["bob.txt", "right.txt"]);
    assert_eq!(f.show()["steps"][1]["earlier_takes"][0]["output"], "Saw WRONG");

    f.cli(0, &["rewind", "--undo"]);
    f.cli(0, &["resume"]);
    assert_eq!(f.changed(&[]), ["bob.txt", "wrong.txt"]);
    assert_eq!(AGENTS.map(|agent| f.turns(agent).len()), [3, 1, 1, 2, 1]);
}

#[test]
fn edits_from_a_trial_outlive_a_rewind_without_bringing_back_what_it_superseded() {
    let f = Fixture::new();
    f.run(0, &["--check", "true"], &[("ann", "write: wrong.txt W", &[])]);
    f.cli(0, &["try", "--", "sh", "-c", "echo mine > mine.txt"]);
    f.cli(0, &["rewind", "3", "--prompt", "write: right.txt R"]);
    f.cli(0, &["resume"]);
    assert_eq!(f.changed(&[]), ["mine.txt", "right.txt"]);
}

#[test]
fn in_place_steps_write_one_at_a_time_and_are_rewound_in_the_project() {
    let f = Fixture::new();
    let alone = "sh: mkdir busy && sleep 0.1 && rmdir busy";
    f.run(
        0,
        &["--in-place"],
        &[
            ("ann", &format!("{alone}\nwrite: notes.txt ONE\\ntwo\\nthree\\nfour\\nfive\\n"), &[]),
            ("bob", &format!("{alone}\nwrite: bob.txt B"), &[]),
        ],
    );
    assert!(!f.show().to_string().contains("File exists"));
    assert_eq!(f.changed(&[]), ["bob.txt", "notes.txt"]);
    assert!(f.cli(2, &["apply"]).stderr.contains("worked in place"));

    f.sandbox.write("notes.txt", "ONE\ntwo\nthree\nfour\nmine\n");
    f.cli(0, &["rewind", "2"]);
    assert_eq!(
        (f.sandbox.read("notes.txt").as_str(), f.exists("bob.txt")),
        ("one\ntwo\nthree\nfour\nmine\n", true)
    );
}

#[test]
fn a_rewind_that_clashes_with_the_operators_edit_asks() {
    for (choice, first_line) in [("keep", "mine"), ("revert", "one")] {
        let f = Fixture::new();
        f.run(
            0,
            &["--in-place"],
            &[("ann", "write: notes.txt ONE\\ntwo\\nthree\\nfour\\nfive\\n\nwrite: a.txt A", &[])],
        );
        f.sandbox.write("notes.txt", "mine\ntwo\nthree\nfour\nfive\n");
        f.cli(3, &["rewind", "2"]);
        assert!(f.exists("a.txt"));

        f.answer("clash", choice);
        assert_eq!(
            (f.sandbox.read("notes.txt").lines().next(), f.exists("a.txt")),
            (Some(first_line), false)
        );
        assert_eq!(f.show()["steps"][1]["status"], "pending");
    }
}

#[test]
fn the_blackboard_goes_back_but_siblings_and_the_operator_keep_their_edits() {
    let f = Fixture::new();
    let (waiting, edited) =
        (f.sandbox.home().join("signs/waiting"), f.sandbox.home().join("signs/edited"));
    let ann = "sh: touch ~/signs/waiting; until [ -e ~/signs/edited ]; do sleep 0.05; done\n\
        write: BOARD/plan.md mine\\n\\n\\nann\\n\nsh: echo S > BOARD/shell.md";
    f.set_plan(&[
        ("ann", ann, &[]),
        ("bob", "write: BOARD/bob.md B", &["cat"]),
        ("cat", "Rest.", &[]),
    ]);
    f.configure(&format!("{}[limits]\nparallel = 1", f.signs()));
    let mut run = f.sandbox.command(["run", "Do it", "--team", "crew"]);
    let mut hub = run.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    crate::support::until(|| waiting.exists());
    let board =
        f.sandbox.project().join(".harness/blackboard").join(f.show()["run"].as_str().unwrap());
    f.sandbox.write(board.join("plan.md"), "mine\n\n\n");
    f.sandbox.write(board.join("meanwhile.md"), "mine\n");
    f.sandbox.write(edited, "");
    assert!(hub.wait().unwrap().success());

    f.cli(0, &["rewind", "2"]);
    let there = |name: &str| board.join(name).exists();
    assert_eq!(["shell.md", "bob.md", "meanwhile.md"].map(there), [false, true, true]);
    assert_eq!(f.sandbox.read(board.join("plan.md")), "mine\n\n\n");

    f.cli(0, &["rewind", "--undo"]);
    assert_eq!(
        (there("shell.md"), f.sandbox.read(board.join("plan.md")).as_str()),
        (true, "mine\n\n\nann\n")
    );
}

#[test]
fn a_sibling_that_wrote_to_the_blackboard_at_the_same_time_keeps_its_file() {
    let f = Fixture::new();
    f.configure(f.signs());
    let write = |own: &str, other: &str| {
        format!(
            "sh: echo x > BOARD/{own}.md; touch ~/signs/{own}; until [ -e ~/signs/{other} ]; do sleep 0.05; done"
        )
    };
    f.run(0, &[], &[("ann", &write("ann", "bob"), &[]), ("bob", &write("bob", "ann"), &[])]);
    f.cli(0, &["rewind", "2"]);
    let board = format!(".harness/blackboard/{}", f.show()["run"].as_str().unwrap());
    assert_eq!(["ann", "bob"].map(|name| f.exists(&format!("{board}/{name}.md"))), [false, true]);
}

#[test]
fn rewound_work_is_not_discarded_unasked() {
    let f = Fixture::new();
    f.run(0, &[], &[("ann", "write: a.txt A", &[])]);
    f.cli(0, &["rewind", "1"]);
    assert!(f.cli(1, &["discard"]).stderr.contains("a.txt"));
}
