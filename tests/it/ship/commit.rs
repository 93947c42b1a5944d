//! Commits on the branch that is checked out.

use harness_tui::ship::commit::{self, PlannedCommit, Target};
use tokio_util::sync::CancellationToken;

use super::{NOTES, Repository, attended, replace};
use crate::support::terminal::Terminal;

#[test]
fn the_users_work_stays_out_and_stays_as_staged_as_it_was() {
    for is_applied in [false, true] {
        let repo = Repository::new();
        repo.sh(&format!(
            "{}; git add -A; {}",
            replace("five", "staged"),
            replace("nine", "unstaged")
        ));
        repo.sh("echo mine > untracked; echo later > intended; git add -N intended");
        repo.run(&format!("{}; echo new > added", replace("two", "TWO")));
        if is_applied {
            repo.cli(0, &["apply"]);
        }
        let ran = repo.cli(0, &["commit", "-m", "Shout two\n\nIt matters."]);
        assert!(ran.stdout.contains("Committed on main"), "{ran:?}");
        assert_eq!(repo.changed_lines("git show"), "+new -two +TWO");
        assert_eq!(repo.changed_lines("git diff --cached"), "-five +staged");
        assert_eq!(repo.changed_lines("git diff notes.txt"), "-nine +unstaged");
        assert_eq!(repo.sh("git status --short"), " A intended\nMM notes.txt\n?? untracked\n");
        assert_eq!(
            repo.sh("git log -1 --format='%an %cn %B'"),
            "Test Test Shout two\n\nIt matters.\n\n"
        );
        repo.sh("git fsck --strict");

        assert!(repo.cli(0, &["commit"]).stdout.contains("main already has"));
        assert_eq!(repo.sh("git rev-list --count HEAD"), "2\n");
        repo.cli(0, &["discard"]);
    }
}

#[test]
fn a_commit_that_was_reset_or_reverted_can_be_made_again() {
    let repo = Repository::new();
    repo.run(&replace("two", "TWO"));
    repo.cli(0, &["commit"]);
    for undo in
        ["git reset -q --hard HEAD~", "git reset -q --soft HEAD~", "git revert --no-edit HEAD"]
    {
        repo.sh(undo);
        repo.cli(0, &["commit"]);
        assert_eq!(repo.changed_lines("git show; git diff HEAD; git diff"), "-two +TWO", "{undo}");
    }
}

#[test]
fn undoing_the_apply_of_committed_changes_says_that_the_commit_stays() {
    let repo = Repository::new();
    repo.run(&replace("two", "TWO"));
    repo.cli(0, &["apply"]);
    assert!(!repo.cli(0, &["apply", "--undo"]).stderr.contains("commit"));
    repo.cli(0, &["apply"]);
    repo.cli(0, &["commit"]);
    let ran = repo.cli(0, &["apply", "--undo"]);
    assert!(ran.stderr.contains("the commit stays"), "{ran:?}");
    assert_eq!(repo.changed_lines("git show"), "-two +TWO");
}

#[test]
fn the_commit_goes_on_head_as_it_is_now_and_a_conflict_changes_nothing() {
    let repo = Repository::new();
    repo.run(&replace("two", "TWO"));
    repo.sh(&replace("two", "mine"));
    repo.refuses(1, &["commit"], "your uncommitted changes in notes.txt");
    repo.commit_all("Take two");
    repo.refuses(1, &["commit"], "harness-tui rebase");
    repo.sh(&format!("git reset -q --hard HEAD~; {}", replace("eight", "EIGHT")));
    repo.commit_all("Shout eight");
    repo.cli(0, &["commit"]);
    assert_eq!(
        repo.sh("git log --format=%s; git status -s"),
        "Change the notes\nShout eight\nBegin\n"
    );
}

#[test]
fn a_run_that_needs_uncommitted_work_waits_until_that_is_committed() {
    let repo = Repository::new();
    repo.sh(&replace("two", "draft"));
    repo.run(&replace("draft", "final"));
    repo.refuses(1, &["commit"], "builds on your uncommitted work in notes.txt");
    repo.commit_all("Draft");
    repo.cli(0, &["commit"]);
    assert_eq!(repo.changed_lines("git show"), "-draft +final");
}

#[test]
fn a_follow_up_adds_only_what_is_new_also_after_a_commit_by_hand() {
    let repo = Repository::new();
    repo.run(&format!("{}; echo draft > draft", replace("two", "2")));
    repo.cli(0, &["apply"]);
    repo.commit_all("By hand");
    repo.follow_up(&format!("{}; rm draft", replace("2", "II")));
    repo.cli(0, &["commit"]);
    assert_eq!(repo.changed_lines("git show"), "-draft -2 +II");
    repo.sh("git commit -q --amend -m Reworded");
    repo.follow_up(&replace("II", "deux"));
    repo.cli(0, &["apply"]);
    repo.sh("git add -A");
    repo.cli(0, &["commit"]);
    assert_eq!(repo.changed_lines("git show"), "-II +deux");
    assert_eq!(repo.sh("git status -s"), "");
}

#[test]
fn edits_to_applied_lines_stay_uncommitted() {
    let repo = Repository::new();
    repo.run(&replace("two", "TWO"));
    repo.cli(0, &["apply"]);
    repo.sh(&replace("TWO", "TWO!"));
    repo.cli(0, &["commit"]);
    assert_eq!(repo.changed_lines("git show"), "-two +TWO");
    assert_eq!(repo.changed_lines("git diff"), "-TWO +TWO!");
}

#[test]
fn a_repository_that_cant_take_a_commit_is_left_alone() {
    let repo = Repository::new();
    repo.run(&replace("two", "TWO"));
    repo.refuses(2, &["commit", "-m", " "], "message is empty");
    repo.sh("git switch -q --detach");
    repo.refuses(1, &["commit"], "HEAD is detached");
    repo.sh("git commit -q --allow-empty -m Side; git branch side; git switch -q main");
    repo.sh("git merge -q --no-ff --no-commit side");
    repo.refuses(1, &["commit"], "in the middle of a merge");
    repo.sh("git merge --abort; touch .git/index.lock");
    repo.refuses(1, &["commit"], "another git command");
    repo.sh("rm .git/index.lock; git config --unset user.email");
    repo.refuses(1, &["commit"], "user.email");
    repo.sh("rm -rf .git");
    assert!(repo.cli(1, &["commit"]).stderr.contains("not a git repository"));
}

#[test]
fn a_branch_that_moves_meanwhile_is_not_overwritten() {
    let repo = Repository::new();
    repo.run(&replace("two", "TWO"));
    let (project, id, run) = repo.open();
    let prepared = commit::prepare(&project, &id, &run, Target::CurrentBranch, false).unwrap();
    repo.sh("git commit -q --allow-empty -m Meanwhile");
    let before = repo.state();
    let cancel = CancellationToken::new();
    let error = prepared.commit(&PlannedCommit::single("Late"), attended(&cancel)).unwrap_err();
    assert!(error.to_string().contains("moved"), "{error}");
    assert_eq!(repo.state(), before);
    assert_eq!(commit::last_commit(&project, &id, &run).unwrap(), None);
}

#[test]
fn the_files_are_put_back_if_the_branch_cant_be_written() {
    let repo = Repository::new();
    repo.run(&replace("two", "TWO"));
    repo.sh("rm .git/logs/refs/heads/main; mkdir -p .git/logs/refs/heads/main; touch .git/logs/refs/heads/main/file");
    repo.refuses(1, &["commit"], "put back");
}

#[test]
fn the_first_commit_has_only_the_runs_files() {
    let repo = Repository::without_commits();
    repo.sandbox.write("mine", "text");
    repo.run("echo new > added");
    repo.cli(0, &["commit"]);
    assert_eq!(repo.sh("git ls-tree --name-only HEAD; git status -s"), "added\n?? mine\n");
}

#[test]
fn a_run_in_place_is_committed_without_ignored_files() {
    let repo = Repository::new();
    repo.sandbox.write(".gitignore", "local.db\n");
    repo.commit_all("Ignore");
    repo.sh(&format!("echo old > local.db; {}", replace("nine", "mine")));
    repo.run_with(0, &["--in-place"], &format!("{}; echo new > local.db", replace("two", "TWO")));
    assert!(repo.cli(0, &["commit"]).stderr.contains("git ignores: local.db"));
    assert_eq!(repo.changed_lines("git show"), "-two +TWO");
    assert_eq!(repo.changed_lines("git diff HEAD"), "-nine +mine");
    assert_eq!(repo.sandbox.read("local.db"), "new\n");
}

#[test]
fn a_subfolder_of_a_linked_worktree_commits_on_that_worktrees_branch() {
    let repo = Repository::new();
    repo.sandbox.write("app/.harness/rules.md", "Be brief.\n");
    repo.commit_all("Add the app");
    repo.sh("git worktree add -q ../linked -b feature");
    repo.hook("pre-commit", "test -f notes.txt; test $(git branch --show-current) = feature");
    repo.run_with(0, &["-C", "../linked/app"], "echo new > added");
    assert!(repo.cli(0, &["commit", "-C", "../linked/app"]).stderr.contains("pre-commit"));
    assert_eq!(repo.sh("git diff --name-only main feature"), "app/added\n");
    assert_eq!(
        repo.sh("git status -s; git -C ../linked status -s; cat ../linked/app/added"),
        "new\n"
    );
}

#[test]
fn line_endings_and_filters_apply_also_to_what_hooks_stage() {
    let repo = Repository::new();
    repo.sh(
        "git config filter.rot.clean 'tr a-z n-za-m'; git config filter.rot.smudge 'tr a-z n-za-m'",
    );
    repo.sandbox.write(".gitattributes", "*.txt text eol=crlf\n*.rot filter=rot\n");
    repo.commit_all("Convert");
    repo.sh("rm notes.txt; git checkout -q notes.txt");
    repo.hook(
        "pre-commit",
        "git diff --cached --check; git diff --quiet; echo def >> a.rot; git add a.rot",
    );
    repo.run(&format!("{}; echo abc > a.rot", replace("two", "TWO")));
    repo.cli(0, &["commit"]);
    let notes = NOTES.replace("two", "TWO");
    assert_eq!(
        repo.sh("git cat-file -p HEAD:notes.txt; git cat-file -p HEAD:a.rot"),
        format!("{notes}nop\nqrs\n")
    );
    assert_eq!(
        repo.sh("cat notes.txt a.rot; git status -s"),
        notes.replace('\n', "\r\n") + "abc\ndef\n"
    );
}

#[test]
fn local_edits_to_a_skip_worktree_file_stay_hidden() {
    let repo = Repository::new();
    repo.sh(&format!("git update-index --skip-worktree notes.txt; {}", replace("nine", "local")));
    repo.run(&replace("two", "TWO"));
    repo.cli(0, &["commit"]);
    assert_eq!(repo.changed_lines("git show"), "-two +TWO");
    assert_eq!(repo.sh("git ls-files -v; tail -1 notes.txt"), "S notes.txt\nlocal\n");
}

#[test]
fn the_check_runs_again_only_on_other_files() {
    let repo = Repository::new();
    repo.run_with(0, &["--check", "test -f notes.txt"], &replace("two", "TWO"));
    let ran = repo.cli(0, &["commit"]);
    assert!(
        ran.stderr.contains("passes on the committed") && !ran.stderr.contains("running"),
        "{ran:?}"
    );

    repo.sandbox.write("helper", "uncommitted");
    repo.run_with(0, &["--check", "cat helper"], &replace("four", "FOUR"));
    repo.refuses(4, &["commit"], "helper: No such file");
    assert!(
        repo.cli(0, &["commit", "--force"]).stderr.contains("the check fails on the committed")
    );

    repo.run_with(4, &["--check", "! test -e bad"], "touch bad");
    repo.refuses(4, &["commit"], "was not committed, because the check fails");
}

/// Has the repository sign with a new SSH key.
fn sign_with_new_key(repo: &Repository, passphrase: &str) {
    repo.sh(&format!(
        "ssh-keygen -q -t ed25519 -N '{passphrase}' -f ~/key; echo \"test@example.com $(cat ~/key.pub)\" > ~/signers
         git config gpg.format ssh; git config gpg.ssh.allowedSignersFile ~/signers
         git config user.signingKey ~/key; git config commit.gpgSign true"
    ));
}

#[test]
fn a_signature_that_fails_changes_nothing_and_a_passphrase_is_read_from_the_terminal() {
    let repo = Repository::new();
    sign_with_new_key(&repo, "throwaway");
    repo.run(&replace("two", "TWO"));
    repo.refuses(1, &["commit", "--sandbox-hooks"], "couldn't be signed");
    let mut terminal = Terminal::start(&repo.sandbox.command(["commit", "--yes"]), (100, 30));
    terminal.allow_other_programs().see("passphrase").press("throwaway\r").see("Committed on main");
    assert_eq!(terminal.exit(), 0);
    assert_eq!(repo.sh("git log -1 --format=%G?"), "G\n");
}

#[test]
fn planned_commits_take_their_files_and_the_last_takes_the_rest() {
    let repo = Repository::new();
    sign_with_new_key(&repo, "");
    repo.hook("pre-commit", "for f in $(git diff --cached --name-only --diff-filter=A); do echo checked >> $f; git add $f; done");
    repo.run("mv notes.txt list.txt; echo a > a; echo b > b; echo c > c");
    let (project, id, run) = repo.open();
    let prepared = commit::prepare(&project, &id, &run, Target::CurrentBranch, false).unwrap();
    assert!(prepared.signs() && prepared.files().len() == 4);
    assert!(prepared.patch().unwrap().contains("rename to list.txt"));
    let plan = [
        ("Rename", vec!["notes.txt", "a"]),
        ("Nothing", vec!["unknown", "a"]),
        ("Rest", vec!["b"]),
    ];
    let plan = plan.map(|(message, files)| PlannedCommit {
        message: message.to_owned(),
        files: files.into_iter().map(str::to_owned).collect(),
    });
    let committed = prepared.commit(&plan, attended(&CancellationToken::new())).unwrap();
    assert_eq!(committed.changed_by_hooks, ["a", "b", "c"]);
    assert_eq!(
        repo.sh("git log -2 --format='%G? %s' --name-only; cat a; git status -s"),
        "G Rest\n\nb\nc\nG Rename\n\na\nlist.txt\na\nchecked\n"
    );
    assert_eq!(commit::recent_messages(&project).unwrap(), ["Rest", "Rename", "Begin"]);
    assert_eq!(commit::run_branch(&project, &id, &run).unwrap(), None);
}
