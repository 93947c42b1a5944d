//! `apply` judges from the user's files what they already have.

use harness_tui::workspace::ApplyNote;

use super::*;

fn apply(repo: &Repo, run: &str, base: &Commit, result: &Commit) -> ApplyOutcome {
    repo.apply(run, base, result).unwrap().applied
}

fn unapplied(repo: &Repo, run: &str, base: &Commit, result: &Commit) -> Vec<String> {
    repo.unapplied(run, base, result).unwrap().into_iter().map(|file| file.path).collect()
}

#[test]
fn apply_brings_back_whatever_has_gone_missing() {
    for (commands, missing) in [
        (&["stash --include-untracked"][..], &["a", "gone", "new"][..]),
        (&["checkout a"], &["a"]),
        (&["checkout gone", "clean -f"], &["gone", "new"]),
        (&["switch -c work", "add -A", "commit -m work", "switch main"], &["a", "gone", "new"]),
        (&["add -A", "commit -m work", "revert --no-edit HEAD"], &["a", "gone", "new"]),
    ] {
        let project = Project::committed(&[("a", LINES), ("gone", "g")]);
        let (repo, base) = project.start();
        let result = step(&repo, &base, &format!("{}; rm gone; echo n > new", edit("a", 1, "run")));
        apply(&repo, "run", &base, &result);
        let applied = contents(&project.dir);
        for command in commands {
            project.git(command);
        }
        assert_eq!(unapplied(&repo, "run", &base, &result), missing, "{commands:?}");
        assert_eq!(apply(&repo, "run", &base, &result), done(missing), "{commands:?}");
        assert_eq!(contents(&project.dir), applied);
    }
}

#[test]
fn a_change_to_a_file_that_the_user_renamed_is_followed() {
    let project = Project::committed(&[("a", LINES)]);
    let (repo, base) = project.start();
    let result = step(&repo, &base, &edit("a", 1, "run"));
    sh(&project.dir, "mv a b");
    assert_eq!(apply(&repo, "run", &base, &result), done(&["b"]));
    write(&project.dir, &[("b", LINES)]);
    assert_eq!(apply(&repo, "run", &base, &result), done(&["b"]));
}

#[test]
fn a_newer_result_rewrites_and_reverts_what_the_first_brought() {
    let project = Project::committed(&[("a", LINES), ("b", LINES)]);
    let (repo, base) = project.start();
    let first = step(&repo, &base, "echo first > a; echo first > b; echo first > new");
    apply(&repo, "run", &base, &first);
    let second = step(&repo, &base, "echo second > a");
    assert_eq!(apply(&repo, "run", &base, &second), done(&["a", "b", "new"]));
    assert_eq!(contents(&project.dir), files(&[("a", "second\n"), ("b", LINES)]));
    let again = repo.apply("run", &base, &second).unwrap();
    assert_eq!((again.applied, again.notes), (ApplyOutcome::Nothing, vec![]));
}

#[test]
fn later_edits_to_applied_lines_are_kept_and_named() {
    for is_committed in [false, true] {
        let project = Project::committed(&[("a", LINES)]);
        let (repo, base) = project.start();
        let first = step(&repo, &base, &edit("a", 1, "run"));
        apply(&repo, "run", &base, &first);
        write(&project.dir, &[("a", &LINES.replace('1', "mine"))]);
        if is_committed {
            project.commit_all();
        }
        assert_eq!(unapplied(&repo, "run", &base, &first), [""; 0]);

        let report = repo.apply("run", &base, &step(&repo, &first, &edit("a", 9, "more"))).unwrap();
        assert_eq!(report.notes, [ApplyNote::EditedSince { files: vec!["a".into()] }]);
        assert_eq!(read(&project.dir, "a"), LINES.replace('1', "mine").replace('9', "more"));
    }
}

#[test]
fn an_older_branch_that_clashes_is_a_conflict() {
    let project = Project::committed(&[("a", LINES)]);
    project.git("switch --orphan older");
    write(&project.dir, &[("a", &LINES.replace('1', "older"))]);
    sh(
        &project.dir,
        "git add a; GIT_COMMITTER_DATE='2020-01-01T00:00:00Z' \
         git -c user.name=T -c user.email=t@example.com -c commit.gpgSign=false commit -qm older",
    );
    project.git("switch main");
    let (repo, base) = project.start();
    let result = step(&repo, &base, &edit("a", 1, "run"));
    apply(&repo, "run", &base, &result);
    project.git("switch --discard-changes older");
    assert_eq!(unapplied(&repo, "run", &base, &result), ["a"]);
    assert_eq!(apply(&repo, "run", &base, &result), conflict(&["a"]));
}

#[test]
fn work_that_siblings_share_comes_back_after_one_is_undone() {
    let project = Project::committed(&[]);
    let (repo, base) = project.start();
    let parent = step(&repo, &base, "echo a > a");
    let (b, c) = (step(&repo, &parent, "echo b > b"), step(&repo, &parent, "echo c > c"));
    assert_eq!(apply(&repo, "b", &base, &b), done(&["a", "b"]));
    assert_eq!(apply(&repo, "c", &base, &c), done(&["c"]));
    assert_eq!(repo.undo_apply("b").unwrap().applied, done(&["a", "b"]));
    assert_eq!(apply(&repo, "c", &base, &c), done(&["a"]));
}

#[test]
fn what_an_applied_child_rewrote_or_removed_stays_that_way() {
    let project = Project::committed(&[]);
    let (repo, base) = project.start();
    let parent = step(&repo, &base, "echo parent > a; echo draft > draft");
    let child = step(&repo, &parent, "echo child > a; rm draft");
    apply(&repo, "child", &base, &child);
    assert_eq!(unapplied(&repo, "parent", &base, &parent), [""; 0]);
    let sibling = step(&repo, &parent, "echo s > sibling");
    assert_eq!(apply(&repo, "sibling", &base, &sibling), done(&["sibling"]));
    assert_eq!(contents(&project.dir), files(&[("a", "child\n"), ("sibling", "s\n")]));
}

#[test]
fn an_undo_that_finds_nothing_still_works_once_the_changes_are_back() {
    let project = Project::committed(&[("a", LINES)]);
    let (repo, base) = project.start();
    apply(&repo, "run", &base, &step(&repo, &base, "echo run > a"));
    project.git("stash");
    assert_eq!(repo.undo_apply("run").unwrap().applied, ApplyOutcome::Nothing);
    project.git("stash pop");
    assert_eq!(repo.undo_apply("run").unwrap().applied, done(&["a"]));
}

#[test]
fn a_record_without_times_is_still_read() {
    let project = Project::committed(&[("a", LINES)]);
    let (repo, base) = project.start();
    let result = step(&repo, &base, "echo run > a");
    apply(&repo, "run", &base, &result);
    let record = project.private().join("runs/run/applied.json");
    let mut history: serde_json::Value =
        serde_json::from_slice(&fs::read(&record).unwrap()).unwrap();
    history[0].as_object_mut().unwrap().remove("at").unwrap();
    fs::write(&record, history.to_string()).unwrap();
    assert_eq!(apply(&repo, "run", &base, &result), ApplyOutcome::Nothing);
    assert_eq!(repo.undo_apply("run").unwrap().applied, done(&["a"]));
}
