//! Turning a run into a branch of the user's repository.

use harness_tui::turn::MergeSide;
use harness_tui::workspace::MergeOutcome;

use super::*;

#[test]
fn a_branch_has_a_commit_a_step_and_none_of_the_uncommitted_work() {
    let project = Project::committed(&[("a", LINES)]);
    project.git("config user.name Owner");
    project.git("config user.email owner@example.com");
    sh(&project.dir, &format!("{}; echo private > notes", edit("a", 9, "uncommitted")));
    let (repo, base) = project.start();
    let one = step(&repo, &base, &edit("a", 1, "one"));
    let two = step(&repo, &base, &format!("{}; echo b > b", edit("a", 1, "two")));
    let MergeOutcome::Clean(result) =
        repo.merge(&[one.clone(), two.clone()], Some(MergeSide::Ours), "run/m").unwrap()
    else {
        panic!()
    };
    project.git("commit --allow-empty -m later");
    let status = project.git("status --short --branch");

    let steps = [(&one, "First"), (&base, "Idle"), (&two, "Second")]
        .map(|(end, message)| (base.clone(), end.clone(), message.to_owned()));
    assert_eq!(repo.create_branch("feat/x", &base, &steps, &result).unwrap(), 3);
    let log = "Owner Combine the steps\nOwner Second\nOwner First\nTest users-commit";
    assert_eq!(project.git("log '--format=%an %s' feat/x"), log);
    assert_eq!(project.git("ls-tree --name-only feat/x"), "a\nb");
    assert_eq!(project.git("show feat/x:a"), LINES.replace('1', "one").trim_end());
    assert_eq!(project.git("status --short --branch"), status);
    assert_eq!(project.git("fsck --unreachable"), "", "nothing else entered the repository");
}

#[test]
fn a_branch_that_cannot_be_made_says_why_and_leaves_no_trace() {
    let project = Project::committed(&[("a", "1")]);
    write(&project.dir, &[("a", "uncommitted\n")]);
    let (repo, base) = project.start();
    let (overlapping, fine) = (step(&repo, &base, "echo more >> a"), step(&repo, &base, "touch b"));
    let before = contents(&project.dir.join(".git"));
    for (name, result, why) in [
        ("x", &overlapping, "uncommitted work in a,"),
        ("x", &base, "changed nothing"),
        ("main", &fine, "already"),
        ("a b", &fine, "branch name"),
        ("-f", &fine, "branch name"),
    ] {
        let error = repo.create_branch(name, &base, &[], result).unwrap_err().to_string();
        assert!(error.contains(why), "{error}");
    }
    assert_eq!(contents(&project.dir.join(".git")), before);
}

#[test]
fn line_endings_and_filters_apply_only_on_the_way_into_the_users_repository() {
    let project = Project::committed(&[]);
    project.git("config filter.vault.clean 'tr a-z A-Z'");
    project.git("config filter.vault.smudge 'tr A-Z a-z'");
    write(
        &project.dir,
        &[
            (".gitattributes", "*.bat eol=crlf\n*.key filter=vault\n"),
            ("a.bat", "a\r\n"),
            ("a.key", "a\n"),
        ],
    );
    project.commit_all();
    let (repo, base) = project.start();
    assert_eq!(checked_out(&repo, &base), contents(&project.dir));
    assert_eq!(repo.changes(&base, &repo.snapshot_ref("HEAD", "run/head").unwrap()).unwrap(), []);

    let result = step(
        &repo,
        &base,
        "test -z \"$(git status -s)\"; printf 'b\\r\\n' >> a.bat; echo b >> a.key",
    );
    repo.create_branch("x", &base, &[], &result).unwrap();
    assert_eq!([project.git("show x:a.bat"), project.git("show x:a.key")], ["a\nb", "A\nB"]);
    repo.apply("run", &base, &result).unwrap();
    assert_eq!(
        [read(&project.dir, "a.bat"), read(&project.dir, "a.key")],
        ["a\r\nb\r\n", "a\nb\n"]
    );
}

#[test]
#[ignore = "needs git-lfs"]
fn lfs_files_are_contents_in_a_run_and_pointers_on_a_branch() {
    let project = Project::committed(&[]);
    project.git("lfs install --local");
    project.git("lfs track *.bin");
    write(&project.dir, &[("a.bin", "large")]);
    project.commit_all();
    let (repo, base) = project.start();
    assert_eq!(checked_out(&repo, &base)["a.bin"], "large");
    assert_eq!(repo.changes(&base, &repo.snapshot_ref("HEAD", "run/head").unwrap()).unwrap(), []);

    repo.create_branch("x", &base, &[], &step(&repo, &base, "printf r >> a.bin")).unwrap();
    assert!(project.git("show x:a.bin").ends_with("size 6"));
    project.git("checkout x");
    assert_eq!(read(&project.dir, "a.bin"), "larger");
}
