//! Merging the commits of parallel steps.

use harness_tui::turn::MergeSide;
use harness_tui::workspace::MergeOutcome;

use super::*;

fn clean(repo: &Repo, commits: &[&Commit], side: Option<MergeSide>) -> Commit {
    let commits: Vec<_> = commits.iter().copied().cloned().collect();
    match repo.merge(&commits, side, "run/merge").unwrap() {
        MergeOutcome::Clean(commit) => commit,
        conflict @ MergeOutcome::Conflict { .. } => panic!("{conflict:?}"),
    }
}

#[test]
fn parallel_work_merges_and_ancestors_drop_out() {
    let project = Project::committed(&[("a", LINES), ("dir/x", "x")]);
    let (repo, base) = project.start();
    let one = step(&repo, &base, &format!("{}; touch dir/new", edit("a", 1, "one")));
    let two = step(&repo, &base, &edit("a", 9, "two"));
    let three = step(&repo, &base, "mv a b; mv dir moved");
    let merged = clean(&repo, &[&base, &one, &two, &one, &three], None);
    let both = LINES.replace('1', "one").replace('9', "two");
    assert_eq!(
        checked_out(&repo, &merged),
        files(&[("b", &both), ("dir/new", ""), ("moved/x", "x")])
    );
    assert_eq!(clean(&repo, &[&one, &merged, &base], None), merged);

    fs::remove_dir_all(project.state()).unwrap();
    assert_eq!(clean(&repo, &[&one], None), one, "one commit needs no repository");
}

#[test]
fn a_conflict_has_markers_until_it_is_mended() {
    let project =
        Project::committed(&[("[a]", LINES), ("b", LINES), ("title.rst", "Heading\n=======\n")]);
    let (repo, base) = project.start();
    let sides =
        ["one", "two"].map(|text| step(&repo, &base, &format!("echo {text} | tee '[a]' > b")));
    let third = step(&repo, &base, "touch c");
    let MergeOutcome::Conflict { commit, mut files } =
        repo.merge(&[&sides[..], &[third]].concat(), None, "run/m").unwrap()
    else {
        panic!("no conflict");
    };
    assert_eq!(files, ["[a]", "b"]);
    files.extend(["title.rst", "absent"].map(str::to_owned));
    assert_eq!(repo.files_with_markers(&commit, &files).unwrap(), ["[a]", "b"]);
    assert_eq!(
        repo.files_with_markers(&step(&repo, &commit, "test -f c; echo both > b"), &files).unwrap(),
        ["[a]"]
    );
    assert_eq!(repo.files_with_markers(&commit, &[]).unwrap(), [""; 0]);
}

#[test]
fn a_side_settles_every_kind_of_conflict() {
    let project = Project::committed(&[("a", LINES), ("bin", "\0")]);
    let (repo, base) = project.start();
    let (one, two) = (edit("a", 1, "one"), edit("a", 1, "two"));
    for (ours, theirs) in [
        (&*one, &*two),
        (&one, "rm a"),
        ("echo one > new", "echo two > new"),
        ("printf '\\0one' > bin", "printf '\\0two' > bin"),
        ("mv a one", "mv a two"),
        ("mv a one", "rm a"),
        (&format!("{one}; mv a one"), &format!("{two}; mv a two")),
        ("echo one > new", "mkdir new; echo two > new/x"),
        (&one, "rm a; mkdir a; echo two > a/x"),
        (&one, "rm a; ln -s bin a"),
        ("ln -s one link", "ln -s two link"),
    ] {
        let ends = [ours, theirs].map(|script| step(&repo, &base, script));
        let unsettled = repo.merge(&ends, None, "run/merge").unwrap();
        assert!(matches!(unsettled, MergeOutcome::Conflict { .. }), "{ours} | {theirs}");
        for (side, winner) in [MergeSide::Ours, MergeSide::Theirs].into_iter().zip(&ends) {
            let merged = clean(&repo, &[&ends[0], &ends[1]], Some(side));
            assert_eq!(
                repo.changes(winner, &merged).unwrap(),
                [],
                "{ours} | {theirs} for {side:?}"
            );
        }
    }
}

#[test]
fn the_losing_side_keeps_what_does_not_clash() {
    let project = Project::committed(&[("a", LINES)]);
    let (repo, base) = project.start();
    let ours = step(
        &repo,
        &base,
        &format!("{}; {}; chmod +x a; touch o", edit("a", 1, "first"), edit("a", 5, "ours")),
    );
    let theirs = step(
        &repo,
        &base,
        &format!("{}; {}; mv a b", edit("a", 9, "last"), edit("a", 5, "theirs")),
    );
    for (side, middle) in [(MergeSide::Ours, "ours"), (MergeSide::Theirs, "theirs")] {
        let text =
            format!("*{}", LINES.replace('1', "first").replace('5', middle).replace('9', "last"));
        assert_eq!(
            checked_out(&repo, &clean(&repo, &[&ours, &theirs], Some(side))),
            files(&[("b", &text), ("o", "")])
        );
    }
}
