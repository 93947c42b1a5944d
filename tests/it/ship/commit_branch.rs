//! Commits on a branch of the run's own.

use harness_tui::ship::commit::{self, PlannedCommit, Push, Target};
use harness_tui::turn::Commit;
use harness_tui::workspace::{CommitWriter, Repo, RunChange};
use tokio_util::sync::CancellationToken;

use super::{NOTES, Repository, attended, replace};

const ON_BRANCH: &[&str] = &["commit", "--branch", "fix"];

/// Commits the effect of `commands` on top of `start` in another worktree, and returns the id.
fn commit_elsewhere(repo: &Repository, start: &str, commands: &str) -> String {
    let id = repo.sh(&format!(
        "git worktree add -q --detach ../other {start}; cd ../other; {commands}
         git add -A; git commit -q --no-verify -m Other; git rev-parse HEAD
         cd ../project; git worktree remove ../other"
    ));
    id.trim().to_owned()
}

fn on_branch(remote_tip: Option<String>) -> Target {
    Target::Branch { name: "fix".to_owned(), remote_tip }
}

#[test]
fn a_new_branch_starts_where_the_run_did_and_the_checkout_is_untouched() {
    let repo = Repository::new();
    repo.sh(&replace("nine", "mine"));
    repo.run(&replace("two", "TWO"));
    repo.sh("git commit -q --allow-empty -m Later; git branch taken");
    repo.refuses(1, &["commit", "--branch", "taken"], "which this run didn't make");
    repo.refuses(1, &["commit", "--branch", "main"], "is checked out");
    repo.refuses(1, &["commit", "--branch", "a..b"], "doesn't allow");
    repo.cli(1, &["discard"]);

    repo.cli(0, ON_BRANCH);
    assert_eq!(repo.sh("git log --format=%s fix"), "Change the notes\nBegin\n");
    assert_eq!(repo.changed_lines("git show fix"), "-two +TWO");
    assert_eq!(repo.changed_lines("git diff HEAD"), "-nine +mine");
    assert!(repo.cli(0, ON_BRANCH).stdout.contains("fix already has"));
    repo.sh("git worktree add -q ../linked fix");
    repo.refuses(1, ON_BRANCH, "is checked out");
    repo.cli(0, &["discard"]);
}

#[test]
fn a_follow_up_goes_on_top_of_other_peoples_commits() {
    let repo = Repository::new();
    repo.run(&replace("two", "2"));
    repo.cli(0, ON_BRANCH);
    repo.sh(&format!("git branch -f fix {}", commit_elsewhere(&repo, "fix", &replace("six", "6"))));
    repo.follow_up(&replace("2", "II"));
    let (project, id, run) = repo.open();
    assert!(!commit::run_branch(&project, &id, &run).unwrap().unwrap().is_up_to_date);
    repo.cli(0, ON_BRANCH);
    assert_eq!(repo.changed_lines("git show fix"), "-2 +II");
    assert_eq!(repo.changed_lines("git diff main fix"), "-two +II -six +6");
    let last = commit::run_branch(&project, &id, &run).unwrap().unwrap();
    assert_eq!((last.id + "\n", last.is_up_to_date), (repo.sh("git rev-parse fix"), true));

    repo.follow_up(&replace("six", "VI"));
    repo.refuses(1, ON_BRANCH, "newer commits on the branch in notes.txt");
    repo.sh("git branch -f fix main");
    repo.refuses(1, ON_BRANCH, "which this run didn't make");
}

#[test]
fn another_commits_change_to_a_hook_needs_confirmation_too() {
    let repo = Repository::new();
    repo.write_script("hooks/pre-commit", "true");
    repo.commit_all("Add a hook");
    repo.sh("git config core.hooksPath hooks");
    repo.run(&replace("two", "2"));
    repo.cli(0, ON_BRANCH);
    let other = commit_elsewhere(&repo, "fix", "echo 'echo theirs' >> hooks/pre-commit");
    repo.sh(&format!("git branch -f fix {other}"));
    repo.follow_up(&replace("four", "4"));
    repo.refuses(1, ON_BRANCH, "+echo theirs");
}

#[test]
fn the_new_commits_descend_from_the_local_and_the_remote_tip() {
    let repo = Repository::new();
    repo.run(&replace("two", "2"));
    repo.cli(0, ON_BRANCH);
    let commit_onto = |remote_tip: &str| {
        let (project, id, run) = repo.open();
        let target = on_branch(Some(remote_tip.to_owned()));
        let prepared = commit::prepare(&project, &id, &run, target, false).unwrap();
        let cancel = CancellationToken::new();
        prepared.commit(&PlannedCommit::single("More"), attended(&cancel)).unwrap().commits
    };
    let remote = commit_elsewhere(&repo, "fix", "echo theirs > remote");
    repo.follow_up(&replace("four", "4"));
    assert_eq!(commit_onto(&remote).len(), 1);
    assert_eq!(repo.sh("git rev-parse fix~").trim(), remote);

    let local = repo.sh("git rev-parse fix");
    let diverged = commit_elsewhere(&repo, &remote, &replace("eight", "8"));
    repo.follow_up(&replace("4", "IV"));
    repo.hook("pre-merge-commit", "git rev-parse -q --verify MERGE_HEAD");
    assert_eq!(commit_onto(&diverged).len(), 2);
    assert_eq!(repo.sh("git rev-parse fix~^1 fix~^2"), format!("{local}{diverged}\n"));
    assert_eq!(repo.changed_lines("git diff main fix"), "-two +2 -four +IV -eight +8 +theirs");
    repo.sh("git fsck --strict");
}

#[test]
fn a_rebased_run_merges_its_new_base_with_the_conflict_resolved() {
    let user = Repository::new();
    let repo = Repo::open(&user.sandbox.project(), &user.sandbox.home(), "project", &[]).unwrap();
    let work_on = |base: &Commit, files: &[(&str, &str)]| {
        let worktree = repo.lease_worktree(base, "run/1", None).unwrap();
        for (path, text) in files {
            std::fs::write(worktree.root().join(path), text).unwrap();
        }
        worktree.commit("Work", "run/1").unwrap().commit
    };
    let commit = |base: Commit, result: Commit| {
        let change = RunChange { run: "run".to_owned(), base, result, is_in_place: false };
        let plan = repo.plan_commit(&change, &on_branch(None)).unwrap();
        let mut writer = CommitWriter::new(&repo, &plan).unwrap();
        for merge in &plan.merges {
            writer.add(writer.stage_merge(merge).unwrap()).unwrap();
        }
        let files = repo.changes(&plan.before, &plan.after).unwrap();
        let staged = writer.stage(&files.iter().collect::<Vec<_>>(), "Work").unwrap();
        writer.add(staged).unwrap();
        writer.finish().unwrap();
    };
    let base = repo.snapshot("run/base").unwrap();
    commit(base.clone(), work_on(&base, &[("notes.txt", &NOTES.replace("two", "run"))]));
    let reviewed = commit_elsewhere(&user, "fix", &replace("six", "reviewer"));
    user.sh(&format!(
        "git branch -f fix {reviewed}; {}; echo up > upstream",
        replace("two", "main")
    ));
    user.sh(&format!("git add -A; git update-index --add --cacheinfo 160000,{reviewed},module"));
    user.sh("git commit -q -m Upstream; echo mine > untracked");

    let base = repo.snapshot("run/base").unwrap();
    let resolved = NOTES.replace("two", "both");
    commit(base.clone(), work_on(&base, &[("notes.txt", &resolved), ("newer", "work\n")]));
    assert_eq!(
        user.sh("git rev-parse fix~^1 fix~^2"),
        user.sh(&format!("git rev-parse {reviewed} main"))
    );
    assert_eq!(user.changed_lines("git diff main fix~"), "-main +both -six +reviewer");
    assert_eq!(user.changed_lines("git show fix"), "+work");
}

#[test]
fn the_pre_push_hook_gets_the_branchs_files_and_gits_input() {
    let repo = Repository::new();
    repo.run(&replace("two", "TWO"));
    repo.cli(0, ON_BRANCH);
    repo.hook("pre-push", "echo $1 $2; cat; grep TWO notes.txt; git log -1 --format=%s; exit 1");
    let (project, id, _) = repo.open();
    let push = Push { remote: "origin", url: "../remote", branch: "fix", remote_tip: None };
    let failed =
        commit::run_pre_push_hook(&project, &id, push, attended(&CancellationToken::new()));
    let Err(commit::Error::HookFailed(failure)) = failed else { panic!("{failed:?}") };
    let tip = repo.sh("git rev-parse fix");
    let refs = format!("refs/heads/fix {} refs/heads/fix {}", tip.trim(), "0".repeat(40));
    assert_eq!(failure.output, format!("origin ../remote\n{refs}\nTWO\nChange the notes"));
}
