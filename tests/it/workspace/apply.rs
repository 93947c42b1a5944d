//! Applying a result to the user's files, and undoing that.

use super::*;

#[test]
fn apply_and_undo_keep_the_users_edits_and_repository() {
    let project = Project::committed(&[("a", LINES), ("moved", "m\n"), ("dir/gone", "g")]);
    let (repo, base) = project.start();
    let result = step(
        &repo,
        &base,
        &format!("{}; rm -r dir; echo n > new; echo more >> moved", edit("a", 1, "run")),
    );
    sh(&project.dir, &format!("{}; chmod 600 a; mv moved there", edit("a", 9, "user")));
    let dot_git = contents(&project.dir.join(".git"));

    assert_eq!(
        repo.apply("run", &base, &result).unwrap().applied,
        done(&["a", "dir/gone", "new", "there"])
    );
    let both = LINES.replace('1', "run").replace('9', "user");
    assert_eq!(
        contents(&project.dir),
        files(&[("a", &both), ("new", "n\n"), ("there", "m\nmore\n")])
    );
    assert_eq!(project.dir.join("a").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(!project.dir.join("dir").exists());
    assert_eq!(repo.unapplied("run", &base, &result).unwrap(), []);

    sh(&project.dir, &edit("a", 5, "later"));
    repo.gc(None).unwrap();
    assert_eq!(
        project.open().undo_apply("run").unwrap().applied,
        done(&["a", "dir/gone", "new", "there"])
    );
    let users = LINES.replace('5', "later").replace('9', "user");
    assert_eq!(
        contents(&project.dir),
        files(&[("a", &users), ("dir/gone", "g"), ("there", "m\n")])
    );
    assert_eq!(repo.undo_apply("run").unwrap().applied, ApplyOutcome::Nothing);
    assert_eq!(repo.unapplied("run", &base, &result).unwrap().len(), 4);
    assert_eq!(contents(&project.dir.join(".git")), dot_git);
}

#[test]
fn whatever_is_in_the_way_is_a_conflict_and_nothing_changes() {
    for (run, user, conflicting) in [
        ("echo run > a", "echo user > a", "a"),
        ("rm a", "echo user > a", "a"),
        ("echo run > x", "echo user > x", "x"),
        ("echo run > x", "mkdir x; echo user > x/y", "x"),
        ("echo run > x", "echo user > x; echo x > .gitignore", "x"),
        ("mkdir x; echo run > x/y", "echo user > x; echo x > .gitignore", "x"),
        ("mkdir x; echo run > x/y", "mkdir ../out; ln -s ../out x; echo x > .gitignore", "x"),
        ("rm -r dir; echo run > dir", "echo user > dir/y; echo y > .gitignore", "dir/y"),
    ] {
        let project = Project::committed(&[("a", LINES), ("dir/b", "b")]);
        let (repo, base) = project.start();
        let result = step(&repo, &base, &format!("{run}; touch harmless"));
        sh(&project.dir, user);
        let before = contents(&project.dir);
        assert_eq!(
            repo.apply("run", &base, &result).unwrap().applied,
            conflict(&[conflicting]),
            "{run} | {user}"
        );
        assert_eq!(contents(&project.dir), before);
        assert_ne!(repo.unapplied("run", &base, &result).unwrap(), []);
    }
}

#[test]
fn a_second_apply_brings_only_what_is_new() {
    let project = Project::committed(&[]);
    let (repo, base) = project.start();
    let first = step(&repo, &base, "echo 1 > one");
    repo.apply("run", &base, &first).unwrap();
    assert_eq!(repo.apply("run", &base, &first).unwrap().applied, ApplyOutcome::Nothing);
    assert_eq!(
        repo.apply("run", &base, &step(&repo, &first, "echo 2 > two")).unwrap().applied,
        done(&["two"])
    );

    let rewound = step(&repo, &first, "echo 3 > three");
    assert_eq!(repo.apply("run", &base, &rewound).unwrap().applied, done(&["three", "two"]));
    assert_eq!(contents(&project.dir), files(&[("one", "1\n"), ("three", "3\n")]));

    sh(&project.dir, "echo mine > three");
    assert!(matches!(repo.undo_apply("run").unwrap().applied, ApplyOutcome::Conflict { .. }));
    sh(&project.dir, "echo 3 > three");
    for _ in 0..3 {
        assert!(matches!(repo.undo_apply("run").unwrap().applied, ApplyOutcome::Done { .. }));
    }
    assert_eq!(contents(&project.dir), files(&[]));
}

#[test]
fn undo_leaves_a_change_that_the_user_had_made_too() {
    let project = Project::committed(&[]);
    let (repo, base) = project.start();
    let result = step(&repo, &base, "echo same > both; touch run");
    sh(&project.dir, "echo same > both");
    assert_eq!(repo.apply("run", &base, &result).unwrap().applied, done(&["run"]));
    assert_eq!(repo.undo_apply("run").unwrap().applied, done(&["run"]));
    assert_eq!(contents(&project.dir), files(&[("both", "same\n")]));
}
