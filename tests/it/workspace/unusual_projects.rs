//! Everything from snapshot to apply, in each unusual kind of project.

use std::env;
use std::io::{BufRead as _, BufReader};
use std::process::Stdio;

use super::*;

const FILES: [(&str, &str); 4] =
    [("app/old", LINES), ("app/run", ""), ("app/crlf", "a\r\n"), ("app/dir/x", "")];
const WORK: &str = "git status >/dev/null; git log >/dev/null; mv old 'nëw \"name\"'; chmod +x run; ln -s run link; \
                    printf '\\0\\377' > ./-bin; printf 'b\\r\\n' >> crlf; rm -r dir; touch dir 'line\nbreak'";

/// Does a step in the `app` folder of `top`, applies it and takes it back.
fn round_trip(project: &Project, top: &Path) -> (Repo, Commit, Commit) {
    let dot_git = || project.dir.join(".git").exists().then(|| contents(&project.dir.join(".git")));
    let before = (contents(top), dot_git());
    let repo = Repo::open(top, &project.state(), "project", &[]).unwrap();
    let base = repo.snapshot("run/base").unwrap();
    assert_eq!(checked_out(&repo, &base), before.0);
    let result = step(&repo, &base, &format!("cd app; {WORK}"));
    assert!(matches!(
        repo.apply("run", &base, &result).unwrap().applied,
        ApplyOutcome::Done { .. }
    ));
    let applied = contents(top);
    assert_eq!(
        [&applied["app/run"], &applied["app/link"], &applied["app/crlf"]],
        ["*", "-> run", "a\r\nb\r\n"]
    );
    assert_eq!(applied, checked_out(&repo, &result));
    repo.undo_apply("run").unwrap();
    assert_eq!((contents(top), dot_git()), before);
    (repo, base, result)
}

fn round_trip_and_branch(project: &Project, top: &Path) {
    let (repo, base, result) = round_trip(project, top);
    assert_eq!(
        repo.create_branch(
            "result",
            &base,
            &[(base.clone(), result.clone(), "Work".into())],
            &result
        )
        .unwrap(),
        1
    );
    assert_eq!(git(top, "rev-parse result^"), git(top, "rev-parse HEAD"));
    git(top, "-c core.hooksPath=/dev/null checkout result");
    assert_eq!(contents(top), checked_out(&repo, &result));
    git(top, "fsck");
}

#[test]
fn no_repository() {
    let project = Project::plain(&FILES);
    let (repo, base, result) = round_trip(&project, &project.dir);
    assert!(
        repo.create_branch("x", &base, &[], &result)
            .unwrap_err()
            .to_string()
            .contains("not a git repository")
    );
}

#[test]
fn no_commits() {
    let project = Project::plain(&FILES);
    project.git("init -b main");
    let (repo, base, _) = round_trip(&project, &project.dir);
    repo.create_branch("x", &base, &[], &step(&repo, &base, "touch new")).unwrap();
    assert_eq!(project.git("ls-tree --name-only x"), "new");
}

#[test]
fn detached_head_signing_and_failing_hooks() {
    let project = Project::committed(&FILES);
    for setting in ["checkout --detach", "config commit.gpgSign true", "config gpg.program false"] {
        project.git(setting);
    }
    sh(
        &project.dir,
        "mkdir -p .git/hooks; cd .git/hooks; for hook in pre-commit post-checkout post-index-change reference-transaction; do \
                      printf '#!/bin/sh\\ntouch .git/hooked; exit 1' > $hook; chmod +x $hook; done",
    );
    round_trip_and_branch(&project, &project.dir);
    assert!(!project.dir.join(".git/hooked").exists());
}

#[test]
fn a_subfolder() {
    let project = Project::committed(&FILES);
    write(&project.dir, &[("app/.harness/journal.db", "")]);
    let repo = Repo::open(&project.dir.join("app"), &project.state(), "project", &[]).unwrap();
    let base = repo.snapshot("run/base").unwrap();
    let result = step(&repo, &base, "test ! -e .harness; rm old; touch ../top");
    assert_eq!(repo.apply("run", &base, &result).unwrap().applied, done(&["app/old", "top"]));
}

#[test]
fn a_linked_worktree() {
    let project = Project::committed(&FILES);
    project.git("worktree add ../linked");
    round_trip_and_branch(&project, &project.temp.path().join("linked"));
}

#[test]
fn a_linked_worktree_inside_the_project_is_left_out() {
    let project = Project::committed(&[("a", "")]);
    project.git("worktree add trees/other");
    let (repo, base) = project.start();
    assert_eq!(names(&repo, &base), ["a"]);
}

#[test]
fn a_shallow_clone() {
    let (origin, project) = (Project::committed(&FILES), Project::plain(&[]));
    origin.commit_all();
    project.git(&format!("clone --depth 1 'file://{}' .", origin.dir.display()));
    round_trip_and_branch(&project, &project.dir);
}

#[test]
fn sha_256() {
    let project = Project::plain(&FILES);
    project.git("init --object-format=sha256");
    project.commit_all();
    round_trip_and_branch(&project, &project.dir);
}

#[test]
fn submodules_and_nested_repositories_are_plain_folders() {
    let (library, project) = (Project::committed(&[("lib.c", "1")]), Project::committed(&FILES));
    project.git(&format!("submodule add '{}' lib", library.dir.display()));
    project.commit_all();
    sh(&project.dir, "git init -q nested; touch nested/file lib/untracked");
    let (repo, base, _) = round_trip(&project, &project.dir);
    assert_eq!(
        checked_out(&repo, &repo.snapshot_ref("HEAD", "run/head").unwrap())["lib/lib.c"],
        "1"
    );

    let result = step(&repo, &base, "printf 2 > lib/lib.c");
    assert!(
        repo.create_branch("x", &base, &[], &result)
            .unwrap_err()
            .to_string()
            .contains("lib, a repository of its own")
    );
    assert_eq!(repo.apply("run", &base, &result).unwrap().applied, done(&["lib/lib.c"]));
    repo.create_branch("x", &base, &[], &step(&repo, &base, "touch outside")).unwrap();
    assert_eq!(project.git("diff --name-only HEAD x"), "outside");
}

/// Runs `child` in a process of its own, with nothing in its environment but `PATH` and the
/// project.
fn child_process(project: &Project) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command
        .args(["--exact", "workspace::unusual_projects::child", "--ignored", "--nocapture"])
        .env_clear();
    command
        .env("PATH", env::var_os("PATH").unwrap())
        .env("HOME", project.temp.path())
        .env("PROJECT", &project.dir);
    command.stdin(Stdio::null()).stdout(Stdio::piped());
    command
}

#[test]
#[ignore = "a process that other tests start"]
fn child() {
    let Some(dir) = env::var_os("PROJECT").map(PathBuf::from) else { return };
    let repo = Repo::open(&dir, &dir.with_file_name("state"), "project", &[])
        .unwrap_or_else(|error| panic!("{error}"));
    let base = repo.snapshot("run/base").unwrap();
    let worktree = repo.lease_worktree(&base, "run/1", None).unwrap();
    write(worktree.root(), &[("written", "a\r\n"), ("new.swp", "")]);
    println!("\nready {base}");
    std::io::stdin().read_line(&mut String::new()).unwrap();
    repo.create_branch("x", &base, &[], &worktree.commit("step", "run/1").unwrap().commit).unwrap();
}

#[test]
fn a_killed_process_loses_nothing_and_frees_its_slot() {
    let project = Project::committed(&[(".gitignore", "*.swp")]);
    let mut child = child_process(&project).stdin(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let base = Commit(
        lines.find_map(|line| Some(line.unwrap().strip_prefix("ready ")?.to_owned())).unwrap(),
    );
    let repo = project.open();
    assert_eq!(repo.lease_worktree(&base, "run/2", Some(1)).unwrap().slot(), 2);
    assert_eq!(repo.recover("run/1").unwrap(), None, "the lease is live");
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(repo.lease_worktree(&base, "run/2", Some(1)).unwrap().slot(), 1);
    assert_eq!(repo.recover("run/1").unwrap().unwrap().files, ["written"]);
}

#[test]
fn global_settings_and_variables_change_nothing_but_what_is_ignored() {
    let project = Project::committed(&[("crlf", "a\r\n")]);
    write(&project.dir, &[("old.swp", "")]);
    let home = project.temp.path();
    let spy = home.join("spy").display().to_string();
    let config = format!(
        "[core]\nautocrlf = true\nfsmonitor = {spy}\nexcludesFile = ~/ignored\n[diff]\nexternal = {spy}\n\
         [commit]\ngpgSign = true\n[gpg]\nprogram = {spy}\n[filter \"spy\"]\nclean = {spy}\nsmudge = {spy}\n"
    );
    write(
        home,
        &[
            (".gitconfig", &config),
            ("ignored", "*.swp"),
            (".config/git/attributes", "crlf filter=spy"),
        ],
    );
    sh(home, "printf '#!/bin/sh\\ntouch ~/spied' > spy; chmod +x spy");
    let variables = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"]
        .map(|name| (name, home.join("wrong")));
    let output = child_process(&project).envs(variables).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    assert!(!home.join("spied").exists() && !home.join("wrong").exists());
    assert_eq!(project.git("show --format=%an --name-only x"), "harness-tui\n\nwritten");
    let worktree = project.private().join("slots/1/work/my prøject");
    assert_eq!(
        contents(&worktree),
        files(&[("crlf", "a\r\n"), ("new.swp", ""), ("written", "a\r\n")])
    );
}

#[test]
fn a_missing_or_old_git_and_the_home_folder_are_named() {
    let project = Project::plain(&[("git", "#!/bin/sh\necho git version 2.34.1")]);
    let complaint = |name, value: &Path| {
        String::from_utf8(child_process(&project).env(name, value).output().unwrap().stderr)
            .unwrap()
    };
    assert!(complaint("HOME", &project.dir).contains("far more than one project"));
    assert!(complaint("PATH", project.temp.path()).contains("git is not on the PATH"));
    sh(&project.dir, "cp git script; mv script git; chmod +x git");
    assert!(complaint("PATH", &project.dir).contains("git version 2.34.1 is too old"));
}
