//! Snapshots of the user's files, and the recording and rewinding of work in place.

use super::*;

#[test]
fn a_snapshot_is_the_project_as_it_stands() {
    let project = Project::committed(&[
        (".gitignore", "*.log\n"),
        ("a", "1"),
        ("gone", "1"),
        ("tracked.log", "1"),
    ]);
    write(&project.dir, &[("a", "stashed")]);
    project.git("stash");
    write(
        &project.dir,
        &[
            ("a", "staged"),
            (".git/info/exclude", "mine\n"),
            ("mine", ""),
            ("new.log", ""),
            ("new", "2"),
        ],
    );
    project.git("add a");
    sh(&project.dir, "printf edited > a; rm gone");
    let before = (contents(&project.dir), contents(&project.dir.join(".git")));

    let (repo, base) = project.start();
    let expected =
        files(&[(".gitignore", "*.log\n"), ("a", "edited"), ("new", "2"), ("tracked.log", "1")]);
    assert_eq!(checked_out(&repo, &base), expected);
    assert_eq!((contents(&project.dir), contents(&project.dir.join(".git"))), before);
}

#[test]
fn a_later_snapshot_follows_every_kind_of_change() {
    let project =
        Project::committed(&[("file", "1"), ("dir/a", "1"), ("linked/a", "1"), ("same", "1")]);
    write(&project.dir, &[("soon-ignored", "1")]);
    let (repo, _) = project.start();
    sh(
        &project.dir,
        "rm -r file dir linked; mkdir file; echo 2 > file/a; echo 2 > dir; ln -s file linked; printf 2 > same",
    );
    write(&project.dir, &[(".gitignore", "soon-ignored")]);
    let mut expected = contents(&project.dir);
    expected.remove("soon-ignored");
    assert_eq!(checked_out(&repo, &repo.snapshot("two/base").unwrap()), expected);
}

#[test]
fn run_time_files_and_copies_enter_no_commit() {
    let kept = [
        ".agents/skills/s/SKILL.md",
        ".env.example",
        ".harness/agents/a.md",
        ".harness/config.toml",
    ];
    let project = Project::committed(&kept.map(|name| (name, "")));
    write(
        &project.dir,
        &[
            (".agents/state.json", ""),
            (".harness/journal.db", ""),
            (".env", "secret"),
            ("x/.env", ""),
        ],
    );
    let repo =
        Repo::open(&project.dir, &project.state(), "project", &["**/.env*".to_owned()]).unwrap();
    let base = repo.snapshot("run/base").unwrap();
    let end = step(
        &repo,
        &base,
        "grep -q secret .env; mkdir y .agents/a; touch .env y/.env .agents/a/notes.md .harness/x",
    );
    assert_eq!(end, base);
    assert_eq!(
        git(&project.private().join("git"), &format!("ls-tree -r --name-only {base}")),
        kept.join("\n")
    );
}

#[test]
fn a_plain_folder_leaves_out_what_tools_generate() {
    let all = [
        ".env",
        ".env.example",
        ".gitignore",
        "a.tmp",
        "main.py",
        "node_modules/x/i.js",
        "x/.venv/bin/python",
    ];
    let project = Project::plain(&all.map(|name| (name, "*.tmp")));
    let (repo, base) = project.start();
    assert_eq!(names(&repo, &base), [".env.example", ".gitignore", "main.py"]);
    assert_eq!(step(&repo, &base, "mkdir target; touch target/out"), base);
    assert!(!project.dir.join(".git").exists());
}

#[test]
fn an_absurd_folder_is_refused() {
    let project = Project::plain(&[]);
    let error = Repo::open(Path::new("/"), &project.state(), "project", &[]).unwrap_err();
    assert!(error.to_string().contains("far more than one project"), "{error}");
    fs::File::create(project.dir.join("disk.img")).unwrap().set_len(3 << 30).unwrap();
    let error = project.open().snapshot("run/base").unwrap_err();
    assert!(error.to_string().contains("2 GiB"), "{error}");
}

#[test]
fn a_folder_that_the_repository_around_it_ignores_stands_alone() {
    let project = Project::committed(&[(".gitignore", "scratch/\n")]);
    write(&project.dir, &[("scratch/app/a", "1")]);
    let repo =
        Repo::open(&project.dir.join("scratch/app"), &project.state(), "project", &[]).unwrap();
    assert_eq!(names(&repo, &repo.snapshot("run/base").unwrap()), ["a"]);
}

#[test]
fn a_state_folder_inside_the_project_is_not_its_contents() {
    let project = Project::committed(&[("a", "1")]);
    let repo = Repo::open(&project.dir, &project.dir.join("state"), "project", &[]).unwrap();
    step(&repo, &repo.snapshot("run/base").unwrap(), "touch b");
    assert_eq!(names(&repo, &repo.snapshot("two/base").unwrap()), ["a"]);
}

#[test]
fn a_run_outlives_the_users_repository() {
    let project = Project::committed(&[("app/a", "1"), ("top", "1")]);
    let open = || Repo::open(&project.dir.join("app"), &project.state(), "project", &[]).unwrap();
    let repo = open();
    let base = repo.snapshot("run/base").unwrap();
    for wreck in ["commit --amend -m other", "reflog expire --expire=now --all", "gc --prune=now"] {
        project.git(wreck);
    }
    let first = step(&repo, &base, "git log >/dev/null; printf 2 > a");
    let error = repo.create_branch("b", &base, &[], &first).unwrap_err();
    assert!(error.to_string().contains("no longer in the repository"), "{error}");

    fs::remove_dir_all(project.dir.join(".git")).unwrap();
    let repo = open();
    repo.gc(None).unwrap();
    let second = step(&repo, &first, "git status >/dev/null; printf 3 > b");
    assert_eq!(repo.apply("run", &base, &second).unwrap().applied, done(&["app/a", "app/b"]));
    assert_eq!(contents(&project.dir), files(&[("app/a", "2"), ("app/b", "3"), ("top", "1")]));
}

#[test]
fn a_ref_is_resolved_as_the_users_git_would_check_it_out() {
    let project =
        Project::committed(&[(".gitattributes", "*.bat eol=crlf\n"), ("a.bat", "old\r\n")]);
    project.git("tag -a v1 -m v1");
    write(&project.dir, &[("a.bat", "new\r\n"), ("b", "")]);
    project.commit_all();
    let before = contents(&project.dir.join(".git"));
    let repo = project.open();
    let base = repo.snapshot_ref("v1", "run/base").unwrap();
    assert_eq!(
        checked_out(&repo, &base),
        files(&[(".gitattributes", "*.bat eol=crlf\n"), ("a.bat", "old\r\n")])
    );
    assert_eq!(contents(&project.dir.join(".git")), before);
    for bad in ["nope", "--all", "HEAD:b", "^HEAD", ""] {
        assert!(
            repo.snapshot_ref(bad, "run/base").unwrap_err().to_string().contains("is no commit"),
            "{bad}"
        );
    }
}

#[test]
fn work_in_place_is_recorded_and_rewound_around_the_users_edits() {
    let project = Project::committed(&[("a", LINES)]);
    let (repo, base) = project.start();
    assert_eq!(repo.record_in_place(&base, "idle", "run/1").unwrap().1.commit, base);
    sh(&project.dir, &format!("{}; touch new", edit("a", 1, "agent")));
    let saved = repo.record_in_place(&base, "step", "run/1").unwrap().1;
    assert_eq!(saved.files, ["a", "new"]);
    sh(&project.dir, &edit("a", 9, "user"));
    assert_eq!(
        repo.restore_in_place("run", &[(&base, &saved.commit)], None).unwrap(),
        done(&["a", "new"])
    );
    assert_eq!(contents(&project.dir), files(&[("a", &LINES.replace('9', "user"))]));
}

#[test]
fn rewinding_a_change_of_ignore_rules_keeps_the_files_that_they_hid() {
    let project = Project::committed(&[(".gitignore", "*.db\n")]);
    write(&project.dir, &[("users.db", "precious"), ("notes", "mine")]);
    let before = contents(&project.dir);
    let (repo, base) = project.start();
    write(&project.dir, &[(".gitignore", "notes\n"), ("new", "")]);
    let saved = repo.record_in_place(&base, "step", "run/1").unwrap().1;
    assert_eq!(
        repo.restore_in_place("run", &[(&base, &saved.commit)], None).unwrap(),
        done(&[".gitignore", "new"])
    );
    assert_eq!(contents(&project.dir), before);
}

#[test]
fn one_change_to_a_folder_is_taken_back() {
    use harness_tui::turn::MergeSide;
    let project = Project::committed(&[(".gitignore", ".harness\n*.md\n")]);
    let (repo, board) = (project.open(), project.dir.join(".harness/blackboard/run"));
    let empty = repo.snapshot_folder(&board, None, "run/board").unwrap().commit;
    write(&board, &[("plan.md", LINES)]);
    let before = repo.snapshot_folder(&board, Some(&empty), "run/board").unwrap().commit;
    sh(&board, &format!("{}; touch found.md", edit("plan.md", 1, "agent")));
    let after = repo.snapshot_folder(&board, Some(&before), "run/board").unwrap();
    assert_eq!(after.files, ["found.md", "plan.md"]);

    let edited = LINES.replace('9', "user");
    write(&board, &[("plan.md", &edited.replace('1', "clash")), ("mine.md", "")]);
    assert_eq!(
        repo.revert_folder("run", &board, &[(&before, &after.commit)], None).unwrap(),
        conflict(&["plan.md"])
    );
    assert_eq!(
        repo.revert_folder("run", &board, &[(&before, &after.commit)], Some(MergeSide::Ours))
            .unwrap(),
        done(&["found.md"])
    );
    assert_eq!(
        repo.revert_folder("run", &board, &[(&before, &after.commit)], Some(MergeSide::Theirs))
            .unwrap(),
        done(&["plan.md"])
    );
    assert_eq!(contents(&board), files(&[("mine.md", ""), ("plan.md", &edited)]));
}
