//! Leasing, reusing, recovering and removing worktrees.

use std::collections::BTreeSet;
use std::sync::Barrier;
use std::thread;

use super::*;

#[test]
fn a_reused_slot_holds_the_new_commit_and_the_old_caches() {
    let project = Project::committed(&[(".gitignore", "cache\n"), ("a", "1")]);
    let (repo, base) = project.start();
    let first = step(
        &repo,
        &base,
        "printf warm > cache; printf 2 > a; echo hidden >> .gitignore; touch hidden new",
    );
    let worktree = repo.lease_worktree(&base, "run/2", None).unwrap();
    assert_eq!(worktree.slot(), 1);
    assert_eq!(
        contents(worktree.root()),
        files(&[(".gitignore", "cache\n"), ("a", "1"), ("cache", "warm")])
    );
    assert_eq!(names(&repo, &first), [".gitignore", "a", "new"]);
    drop(worktree);
    assert_eq!(repo.lease_worktree(&base, "run/3", Some(2)).unwrap().slot(), 2);
}

#[test]
fn a_slot_switches_exactly_between_any_two_commits() {
    let project = Project::committed(&[("x", "file"), ("keep/a", "1")]);
    let (repo, base) = project.start();
    let shapes = [
        "true",
        "rm x",
        "chmod +x x",
        "rm x; mkdir -p x/y; touch x/y/a x/a",
        "rm x; ln -s keep x",
        "rm -r keep",
        "rm x; git init -q x; touch x/a",
    ];
    let ends = shapes.map(|script| {
        let worktree = repo.lease_worktree(&base, "run/1", None).unwrap();
        sh(worktree.root(), script);
        (worktree.commit(script, "run/1").unwrap().commit, contents(worktree.root()))
    });
    for (n, first) in ends.iter().enumerate() {
        for (commit, expected) in
            ends[n + 1..].iter().flat_map(|second| [first, second]).chain([first])
        {
            let worktree = repo.lease_worktree(commit, "run/2", None).unwrap();
            assert_eq!((worktree.slot(), &contents(worktree.root())), (1, expected));
            assert_eq!(worktree.commit("idle", "run/2").unwrap().commit, *commit);
        }
    }
}

#[test]
fn one_lease_commits_again_and_again() {
    let project = Project::committed(&[("a", "1")]);
    let (repo, base) = project.start();
    let worktree = repo.lease_worktree(&base, "run/1", None).unwrap();
    let mut previous = base;
    // Each write keeps the file's size, and is likely to fall in the same second as the last.
    for text in ["2", "3", "4"] {
        write(worktree.root(), &[("a", text)]);
        let saved = worktree.commit("", "run/1").unwrap();
        assert_eq!(saved.files, ["a"]);
        assert_ne!(saved.commit, previous);
        previous = saved.commit;
    }
    let idle = worktree.commit("idle", "run/1").unwrap();
    assert_eq!((idle.commit, idle.files), (previous, vec![]));
}

#[test]
fn many_writers_start_at_once_beside_a_gc() {
    let project = Project::committed(&[("a", "1")]);
    let (start, all_leased) = (Barrier::new(9), Barrier::new(8));
    let writer = |n: usize| {
        start.wait();
        let (repo, base) = project.start();
        let worktree = repo.lease_worktree(&base, &format!("run/{n}"), Some(1)).unwrap();
        all_leased.wait();
        write(worktree.root(), &[(&format!("file{n}"), "")]);
        (worktree.slot(), worktree.commit("step", &format!("run/{n}")).unwrap().commit)
    };
    let ends: Vec<_> = thread::scope(|scope| {
        let writers: Vec<_> = (0..8).map(|n| scope.spawn(move || writer(n))).collect();
        start.wait();
        for _ in 0..3 {
            assert_eq!(project.open().gc(None).unwrap().problems, [""; 0]);
        }
        writers.into_iter().map(|writer| writer.join().unwrap()).collect()
    });
    assert_eq!(ends.iter().map(|(slot, _)| slot).collect::<BTreeSet<_>>().len(), 8);
    for (n, (_, end)) in ends.iter().enumerate() {
        assert_eq!(names(&project.open(), end), ["a".to_owned(), format!("file{n}")]);
    }
    git(&project.private().join("git"), "fsck --strict");
}

#[test]
fn git_is_useful_in_a_worktree() {
    let project = Project::committed(&[("a", "1\n")]);
    let (repo, base) = project.start();
    let worktree = repo.lease_worktree(&step(&repo, &base, "touch b"), "run/2", None).unwrap();
    assert_eq!(git(worktree.root(), "log --format=%s"), "touch b\nusers-commit");
    assert_eq!(git(worktree.root(), "status --short"), "");
    write(worktree.root(), &[("a", "2\n"), ("c", "")]);
    assert_eq!(git(worktree.root(), "status --short"), " M a\n?? c");
    assert!(git(worktree.root(), "diff").ends_with("-1\n+2"));
}

#[test]
fn nothing_that_an_agent_does_with_git_reaches_the_user_or_breaks_a_step() {
    let project = Project::committed(&[("a", "1"), (".gitignore", "*.o\n")]);
    let before = contents(&project.dir.join(".git"));
    let (repo, base) = project.start();
    for script in [
        "git add -A; git commit -qm mine; git checkout -qb other; git branch -qD harness-work; git gc -q --prune=now",
        "git stash -q; git stash pop -q; git config core.bare true",
        "git update-index --assume-unchanged a; echo '*' > .git/info/exclude; touch .git/index.lock",
        "rm -rf .git",
        "rm -rf .git; git init -q",
        "rm -rf .git; echo rubbish > .git",
        "git -C sub init -q; git init -q sub/deep; touch sub/x.o sub/deep/x.o",
    ] {
        let worktree = repo.lease_worktree(&base, "run/1", None).unwrap();
        assert_eq!(
            (worktree.slot(), git(worktree.root(), "status --short")),
            (1, String::new()),
            "{script}"
        );
        write(worktree.root(), &[("a", "2"), ("sub/deep/new", "")]);
        sh(worktree.root(), script);
        assert_eq!(
            worktree.commit("step", "run/1").unwrap().files,
            ["a", "sub/deep/new"],
            "{script}"
        );
    }
    let worktree = repo.lease_worktree(&base, "run/1", None).unwrap();
    assert_eq!(git(worktree.root(), "status --short"), "");
    assert_eq!(contents(&project.dir.join(".git")), before);
}

#[test]
fn what_an_agent_stashed_is_kept() {
    let project = Project::committed(&[("a", "1")]);
    let (repo, base) = project.start();
    assert_eq!(step(&repo, &base, "printf forgotten > a; git stash -q"), base);
    repo.gc(None).unwrap();
    let private = project.private().join("git");
    let aside = git(&private, "for-each-ref --format=%(objectname) refs/runs/run/step/aside");
    assert!(aside.lines().any(|commit| git(&private, &format!("show {commit}:a")) == "forgotten"));
}

#[test]
fn an_abandoned_lease_is_recovered_even_after_its_slot_was_reused() {
    let project = Project::committed(&[("a", "1")]);
    let (repo, base) = project.start();
    write(repo.lease_worktree(&base, "run/1", None).unwrap().root(), &[("first", "")]);
    // A crash can leave the index locked and half written.
    write(&project.private(), &[("slots/1/index.lock", ""), ("slots/1/index", "torn")]);
    assert_eq!(names(&project.open(), &base), ["a"]);
    let saved = repo.recover("run/1").unwrap().unwrap();
    assert_eq!(saved.files, ["first"]);

    let worktree = repo.lease_worktree(&saved.commit, "run/1", None).unwrap();
    assert_eq!(worktree.slot(), 1);
    write(worktree.root(), &[("second", "")]);
    worktree.commit("committed, but never journalled", "run/1").unwrap();
    write(worktree.root(), &[("third", "")]);
    drop(worktree);
    assert_eq!(repo.recover("run/1").unwrap().unwrap().files, ["first", "second", "third"]);

    drop(repo.lease_worktree(&base, "run/1", None).unwrap());
    assert_eq!(repo.recover("run/1").unwrap(), None, "a fresh attempt supersedes the old one");
    assert_eq!(repo.recover("run/never").unwrap(), None);
}

#[test]
fn a_worktree_that_was_deleted_is_no_change() {
    let project = Project::committed(&[("a", "1")]);
    let (repo, base) = project.start();
    fs::remove_dir_all(repo.lease_worktree(&base, "run/1", None).unwrap().root()).unwrap();
    assert_eq!(names(&repo, &base), ["a"]);
    assert_eq!(repo.recover("run/1").unwrap(), None);
}

#[test]
fn a_parked_slot_waits_for_its_owner() {
    let project = Project::committed(&[("a", "1")]);
    let (repo, base) = project.start();
    let worktree = repo.lease_worktree(&base, "run/1", None).unwrap();
    let root = worktree.root().to_owned();
    worktree.reserve().unwrap();
    write(&root, &[("a", "mended")]);

    let repo = project.open();
    assert_eq!(repo.lease_worktree(&base, "run/2", Some(1)).unwrap().slot(), 2);
    assert_eq!(repo.gc(None).unwrap().worktrees, 1);
    assert!(repo.reclaim("run/2").unwrap().is_none());
    let worktree = repo.reclaim("run/1").unwrap().unwrap();
    assert_eq!(
        (worktree.root(), worktree.commit("mend", "run/1").unwrap().files),
        (&*root, vec!["a".to_owned()])
    );
}

#[test]
fn copies_are_kept_fresh_and_withdrawn() {
    let project = Project::committed(&[("app/.gitignore", ".env\nnode_modules\ncerts\n")]);
    let app = project.dir.join("app");
    write(
        &app,
        &[
            ("x/.env", "1"),
            ("node_modules/x/.env", ""),
            ("certs/dev/key", "k"),
            ("local", "l"),
            ("../.env", "top"),
        ],
    );
    let copy = ["**/.env", "./certs/", "local", "../.env", "absent/*"].map(str::to_owned);
    let repo = Repo::open(&app, &project.state(), "project", &copy).unwrap();
    let base = repo.snapshot("run/base").unwrap();
    assert_eq!(
        names(&repo, &base),
        [".env", "app/.gitignore", "app/certs/dev/key", "app/local", "app/x/.env"]
    );

    write(&app, &[("x/.env", "22"), (".env", "new")]);
    assert_eq!(
        step(
            &repo,
            &base,
            "grep -q 22 x/.env; grep -q new .env; test -z \"$(git status -s)\"; echo x > local"
        ),
        base
    );
    assert_eq!(checked_out(&repo, &base)["app/local"], "l");
    assert_eq!(
        names(&Repo::open(&app, &project.state(), "project", &[]).unwrap(), &base),
        ["app/.gitignore"]
    );

    for bad in ["/etc/passwd", "../../x", "a/[", "", ".."] {
        let error = Repo::open(&app, &project.state(), "project", &[bad.to_owned()]).unwrap_err();
        assert!(error.to_string().contains("workspace.copy"), "{error}");
    }
}

#[test]
fn setup_is_needed_for_a_new_slot_lockfile_or_command() {
    let project = Project::committed(&[("web/package-lock.json", "1")]);
    let (repo, base) = project.start();
    let (edited, relocked) =
        (step(&repo, &base, "touch a"), step(&repo, &base, "echo 2 > web/package-lock.json"));
    let needs =
        |commit, command| repo.lease_worktree(commit, "run/1", None).unwrap().needs_setup(command);
    assert!(needs(&base, "npm ci"));
    repo.lease_worktree(&base, "run/1", None).unwrap().record_setup_success("npm ci").unwrap();
    assert_eq!(
        [needs(&edited, "npm ci"), needs(&relocked, "npm ci"), needs(&base, "yarn")],
        [false, true, true]
    );

    let worktree = repo.lease_worktree(&base, "run/1", None).unwrap();
    write(worktree.root(), &[("generated", "")]);
    worktree.record_setup_output(harness_tui::workspace::LockfileChanges::Ignore).unwrap();
    worktree.record_setup_success("npm ci").unwrap();
    let generated = worktree.root().join("generated");
    drop(worktree);
    assert!(!needs(&edited, "npm ci"));
    std::fs::remove_file(generated).unwrap();
    assert!(needs(&base, "npm ci"), "what the set-up made is gone");
}

#[test]
fn each_worktree_has_its_number_and_a_port() {
    let project = Project::committed(&[]);
    let (repo, base) = project.start();
    let _first = repo.lease_worktree(&base, "run/1", None).unwrap();
    let env: BTreeMap<_, _> =
        repo.lease_worktree(&base, "run/2", None).unwrap().env().into_iter().collect();
    assert_eq!(env["HARNESS_SLOT"].as_deref(), Some("2"));
    assert!(env["COMPOSE_PROJECT_NAME"].as_ref().unwrap().ends_with("-2"));
    assert!(env["HARNESS_PORT"].as_ref().unwrap().parse::<u16>().unwrap() >= 1024);
}

#[test]
fn gc_rescues_tears_down_and_drops_only_what_was_forgotten() {
    let project = Project::committed(&[("a", "1")]);
    let (repo, base) = project.start();
    let live = repo.lease_worktree(&base, "run/1", None).unwrap();
    let parked = repo.lease_worktree(&base, "run1/1", None).unwrap();
    write(parked.root(), &[("unwanted", "")]);
    let unwanted = parked.commit("step", "run1/1").unwrap().commit;
    write(repo.lease_worktree(&base, "run10/1", None).unwrap().root(), &[("unsaved", "")]);
    parked.reserve().unwrap();
    repo.forget("run1").unwrap();

    let failed = repo.gc(Some(&|_| Err("busy".into()))).unwrap();
    assert_eq!((failed.worktrees, failed.problems.len()), (0, 2));
    assert!(failed.problems[0].contains("busy"), "{failed:?}");
    let slots = std::cell::RefCell::new(Vec::new());
    let note = |idle: harness_tui::workspace::IdleWorktree| {
        assert!(idle.folders.cwd.join("a").exists());
        let slot = idle.env.into_iter().find(|(name, _)| name == "HARNESS_SLOT");
        slots.borrow_mut().extend(slot.unwrap().1);
        Ok(())
    };
    assert_eq!(repo.gc(Some(&note)).unwrap().worktrees, 2);
    assert_eq!(slots.into_inner(), ["2", "3"]);

    assert!(repo.changes(&base, &unwanted).is_err());
    assert_eq!(names(&repo, &repo.recover("run10/1").unwrap().unwrap().commit), ["a", "unsaved"]);
    write(live.root(), &[("b", "")]);
    assert_eq!(live.commit("step", "run/1").unwrap().files, ["b"]);
    assert_eq!(names(&repo, &repo.snapshot("odd name..lock/~/").unwrap()), ["a"]);
}

#[test]
fn a_new_worktree_starts_from_a_checks_build_output_but_never_from_an_agents() {
    let project = Project::committed(&[("lib.rs", ""), (".gitignore", "target\n")]);
    let (repo, base) = project.start();
    let build = |name| {
        [("target/CACHEDIR.TAG", ""), ("target/.rustc_info.json", ""), ("target/debug/app", name)]
    };
    write(repo.lease_worktree(&base, "run/1", None).unwrap().root(), &build("agent's"));
    let check = repo.lease_check_worktree(&base, "run/2").unwrap();
    assert!(!check.root().join("target").exists());
    write(check.root(), &build("check's"));
    sh(check.root(), "touch -t 202001010000 target/debug/app");
    drop(check);

    let _first = repo.lease_worktree(&base, "run/3", None).unwrap();
    let second = repo.lease_worktree(&base, "run/4", None).unwrap();
    assert_eq!(read(second.root(), "target/debug/app"), "check's");
    sh(
        second.root(),
        "test lib.rs -nt target/debug/app -a target/CACHEDIR.TAG -nt target/debug/app",
    );
    assert_eq!(second.commit("step", "run/4").unwrap().files, [""; 0]);
}

#[test]
fn a_large_project_gets_one_spare_worktree() {
    let project = Project::plain(&[]);
    let name = "long-name-".repeat(20);
    for n in 0..1_000 {
        write(&project.dir, &[(&format!("{name}{n}"), "")]);
    }
    let (repo, base) = project.start();
    let _lead = repo.lease_worktree(&base, "run/1", None).unwrap();
    for _ in 0..2 {
        repo.prepare_spare_worktree(&base).unwrap();
    }
    let slots = project.private().join("slots");
    assert_eq!(contents(&slots.join("2/work")).len(), 1_000);
    assert!(!slots.join("3").exists());
    assert_eq!(repo.lease_worktree(&base, "run/2", None).unwrap().slot(), 2);
}
