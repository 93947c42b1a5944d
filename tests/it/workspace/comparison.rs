//! Files are compared as the user's git compares them.

use super::*;

/// The diff that a review team gets for the uncommitted changes.
fn review(project: &Project) -> String {
    let (repo, tip) = project.start();
    patch(&repo, &repo.snapshot_head("run/since").unwrap(), &tip)
}

fn patch(repo: &Repo, from: &Commit, to: &Commit) -> String {
    String::from_utf8(repo.readable_patch(from, to, None).unwrap()).unwrap()
}

/// The lines of a patch that say what changed.
fn changed_lines(patch: &str) -> Vec<&str> {
    let is_context = |line: &&str| {
        [" ", "@@", "diff ", "index ", "--- ", "+++ "].iter().any(|start| line.starts_with(start))
    };
    patch.split_terminator('\n').filter(|line| !is_context(line)).collect()
}

fn crlf(text: &str) -> String {
    text.replace('\n', "\r\n")
}

/// Makes git write every file again, with the line endings that it is now set up for.
fn check_out_again(project: &Project) {
    sh(&project.dir, "rm ./*");
    project.git("checkout .");
}

#[test]
fn line_endings_that_git_converts_cause_no_conflict() {
    for attributes in ["", "* text eol=crlf\n", "* eol=crlf\n"] {
        let long = LINES.replace('\n', " is a line\n");
        let project = Project::committed(&[("a", LINES), ("gone", "g\n"), ("old", &long)]);
        if attributes.is_empty() {
            project.git("config core.autocrlf true");
        } else {
            write(&project.dir, &[(".git/info/attributes", attributes)]);
        }
        let (repo, base) = project.start();
        let script = format!("{}; rm gone; mv old new; echo 10 >> new", edit("a", 1, "run"));
        let result = step(&repo, &base, &format!("{script}; echo added > added"));
        check_out_again(&project);
        let before = contents(&project.dir);
        assert_eq!(before["a"], crlf(LINES));

        repo.apply("run", &base, &result).unwrap();
        let (a, new) = (crlf(&LINES.replace('1', "run")), crlf(&format!("{long}10\n")));
        assert_eq!(
            contents(&project.dir),
            files(&[("a", &a), ("added", "added\n"), ("new", &new)])
        );

        project.commit_all();
        check_out_again(&project);
        assert_eq!(repo.unapplied("run", &base, &result).unwrap(), []);
        repo.undo_apply("run").unwrap();
        assert_eq!(contents(&project.dir), before);
    }
}

#[test]
fn line_endings_that_git_leaves_alone_are_a_real_change() {
    let project = Project::committed(&[("a", LINES), (".gitattributes", "a -text\n")]);
    project.git("config core.autocrlf true");
    let (repo, base) = project.start();
    let result = step(&repo, &base, &edit("a", 1, "run"));
    write(&project.dir, &[("a", &crlf(LINES))]);
    assert_eq!(repo.apply("run", &base, &result).unwrap().applied, conflict(&["a"]));
    assert!(review(&project).contains("+5\r\n"));
}

#[test]
fn a_review_shows_no_line_ending_or_mode_that_git_ignores() {
    let project = Project::committed(&[("a", LINES), ("b", LINES)]);
    project.git("config core.autocrlf true");
    project.git("config core.fileMode false");
    sh(&project.dir, &format!("{}; chmod +x a b", edit("a", 1, "mine")));
    assert_eq!(changed_lines(&review(&project)), ["-1", "+mine"]);
}

#[test]
fn modes_that_git_ignores_cause_no_conflict() {
    let project = Project::committed(&[("a", LINES), ("gone", "g")]);
    project.git("config core.fileMode false");
    sh(&project.dir, "chmod +x a gone");
    let repo = project.open();
    let base = repo.snapshot_ref("HEAD", "run/base").unwrap();
    let result = step(&repo, &base, "echo run > a; rm gone; echo n > new");
    assert_eq!(repo.apply("run", &base, &result).unwrap().applied, done(&["a", "gone", "new"]));
    sh(&project.dir, "chmod +x new");
    assert_eq!(repo.unapplied("run", &base, &result).unwrap(), []);
    assert_eq!(repo.undo_apply("run").unwrap().applied, done(&["a", "gone", "new"]));
}

#[test]
fn a_local_edit_that_git_is_told_to_overlook_is_kept_but_not_reviewed() {
    for flag in ["--skip-worktree", "--assume-unchanged"] {
        let project = Project::committed(&[("a", "1\n"), ("local", LINES), ("removed", "r\n")]);
        project.git(&format!("update-index {flag} local removed"));
        sh(&project.dir, &format!("{}; rm removed; echo 2 > a", edit("local", 9, "mine")));
        assert_eq!(changed_lines(&review(&project)), ["-1", "+2"], "{flag}");

        let repo = project.open();
        let base = repo.snapshot_ref("HEAD", "run/base").unwrap();
        repo.apply("run", &base, &step(&repo, &base, &edit("local", 1, "run"))).unwrap();
        assert_eq!(read(&project.dir, "local"), LINES.replace('1', "run").replace('9', "mine"));
    }
}

#[test]
fn deleting_a_file_that_git_overlooks_counts_as_applied_and_can_be_undone() {
    let project = Project::committed(&[("local", "shared\n")]);
    project.git("update-index --skip-worktree local");
    write(&project.dir, &[("local", "mine\n")]);
    let (repo, base) = project.start();
    let result = step(&repo, &base, "rm local");
    assert_eq!(repo.apply("run", &base, &result).unwrap().applied, done(&["local"]));
    assert_eq!(repo.unapplied("run", &base, &result).unwrap(), []);
    repo.undo_apply("run").unwrap();
    assert_eq!(read(&project.dir, "local"), "mine\n");
}

fn sparse(options: &str) -> Project {
    let project = Project::committed(&[("app/a", "1\n"), ("lib/b", LINES), ("lib/c", "c\n")]);
    project.git("switch -c change");
    write(&project.dir, &[("lib/c", "committed\n")]);
    project.commit_all();
    project.git(&format!("sparse-checkout set {options} app"));
    project
}

#[test]
fn a_review_of_a_sparse_checkout_has_the_committed_changes_and_no_deletions() {
    for options in ["--no-sparse-index", "--sparse-index"] {
        let project = sparse(options);
        write(&project.dir, &[("app/a", "2\n")]);
        assert_eq!(changed_lines(&review(&project)), ["-1", "+2"]);
        let (repo, tip) = project.start();
        let since = patch(&repo, &repo.snapshot_fork_point("main", "run/since").unwrap(), &tip);
        assert_eq!(changed_lines(&since), ["-1", "+2", "-c", "+committed"]);

        write(&project.dir, &[("lib/c", "edited\n")]);
        assert_eq!(changed_lines(&review(&project)), ["-1", "+2", "-committed", "+edited"]);
    }
}

#[test]
fn a_change_outside_a_sparse_checkout_is_written_and_git_sees_it() {
    let project = sparse("--sparse-index");
    let repo = project.open();
    let base = repo.snapshot_ref("HEAD", "run/base").unwrap();
    let result = step(&repo, &base, &edit("lib/b", 1, "run"));
    assert_eq!(repo.apply("run", &base, &result).unwrap().applied, done(&["lib/b"]));
    assert_eq!(project.git("status --porcelain"), " M lib/b");
    assert!(!project.dir.join("lib/c").exists());
    repo.undo_apply("run").unwrap();
    assert_eq!(project.git("status --porcelain"), "");

    let deletion = step(&repo, &base, "rm lib/c");
    assert_eq!(repo.unapplied("run", &base, &deletion).unwrap().len(), 1);
    let error = repo.apply("run", &base, &deletion).unwrap_err().to_string();
    assert!(error.contains("can't delete lib/c"), "{error}");
}

/// A sparse clone without the blobs of `lib/`, which counts its requests in `../fetches`.
fn partial_clone() -> (Project, Project) {
    let (origin, project) = (Project::committed(&[("top", "t\n")]), Project::plain(&[]));
    for n in 0..20 {
        write(&origin.dir, &[(&format!("lib/{n}"), &format!("file {n}\n"))]);
    }
    origin.commit_all();
    origin.git("config uploadpack.allowFilter true");
    project.git(&format!("clone --filter=blob:none --sparse 'file://{}' .", origin.dir.display()));
    let counter = project.temp.path().join("fetches");
    project.git(&format!(
        "config remote.origin.uploadpack 'echo >> {}; git upload-pack'",
        counter.display()
    ));
    (origin, project)
}

fn fetches(project: &Project) -> usize {
    fs::read(project.temp.path().join("fetches")).map_or(0, |lines| lines.len())
}

#[test]
fn a_partial_clone_fetches_the_blobs_of_a_ref_in_one_request() {
    let (_origin, project) = partial_clone();
    let repo = project.open();
    for _ in 0..2 {
        assert_eq!(names(&repo, &repo.snapshot_ref("HEAD", "run/base").unwrap()).len(), 21);
        assert_eq!(fetches(&project), 1);
    }
}

#[test]
fn a_partial_clone_fetches_only_for_the_files_that_a_run_needs() {
    let (_origin, project) = partial_clone();
    let (repo, base) = project.start();
    let result = step(&repo, &base, "echo run > top");
    repo.create_branch("work", &base, &[], &result).unwrap();
    repo.apply("run", &base, &result).unwrap();
    assert_eq!(fetches(&project), 0);

    let clashing = step(&repo, &result, "mkdir lib; for n in 1 2 3; do echo run > lib/$n; done");
    let applied = repo.apply("run", &base, &clashing).unwrap().applied;
    assert_eq!((applied, fetches(&project)), (conflict(&["lib/1", "lib/2", "lib/3"]), 1));
}

#[test]
fn a_partial_clone_without_its_remote_says_what_to_try() {
    let (origin, project) = partial_clone();
    drop(origin);
    let error = project.open().snapshot_ref("HEAD", "run/base").unwrap_err().to_string();
    assert!(error.contains("`git fetch origin`"), "{error}");
}
