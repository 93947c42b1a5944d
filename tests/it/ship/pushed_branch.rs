//! What a later `pr` pushes, after the run, the project or the branch has been changed.

use super::*;

/// A run that shouts the second note and adds `junk.txt`, pushed as the branch `fix`.
fn pushed() -> Repository {
    let repo = Repository::new();
    repo.sh("git init -q --bare -b main ~/remote.git; git remote add origin ~/remote.git; git push -q origin main");
    repo.run(&(replace("two", "TWO") + "; echo junk > junk.txt"));
    repo.cli(0, &["pr", "--branch", "fix"]);
    repo
}

/// The lines that the request removes and adds.
fn request(repo: &Repository) -> String {
    repo.changed_lines("git -C ~/remote.git diff main...fix")
}

const KEEP_BOTH: &str =
    "printf 'one\\nTWO\\nTHREE\\nfour\\nfive\\nsix\\nseven\\neight\\nnine\\n' > notes.txt";

#[test]
fn uncommitted_work_that_a_rebase_has_merged_is_not_pushed() {
    let repo = pushed();
    repo.sh(&replace("three", "THREE"));
    repo.script(KEEP_BOTH);
    repo.cli(0, &["rebase"]);
    repo.refuses(1, &["pr"], "builds on your uncommitted work in notes.txt");
    assert_eq!(request(&repo), "+junk -two +TWO");
}

#[test]
fn edits_next_to_applied_lines_stay_out_of_a_rebased_run() {
    let repo = pushed();
    repo.cli(0, &["apply"]);
    repo.sh(&format!("echo TOKEN=mine >> junk.txt; {}; touch new.txt", replace("three", "MINE")));
    let files = repo.sh("cat notes.txt junk.txt");
    repo.cli(0, &["rebase"]);
    repo.cli(0, &["pr", "--branch", "again"]);
    assert_eq!(repo.changed_lines("git diff main again"), "+junk -two +TWO");
    repo.cli(0, &["apply"]);
    assert_eq!(repo.sh("cat notes.txt junk.txt"), files);
}

#[test]
fn a_rewind_past_a_pushed_rebase_takes_nothing_out_of_the_project() {
    let repo = pushed();
    repo.sh(&(replace("three", "THREE") + "; git commit -qam Theirs; git push -q origin main"));
    says(&repo.cli(0, &["pr", "--yes"]).stderr, &["is on origin"]);
    repo.script(KEEP_BOTH);
    repo.cli(0, &["rebase"]);
    repo.cli(0, &["pr"]);
    repo.script(&replace("nine", "NINE"));
    repo.cli(0, &["rewind", "1"]);
    repo.cli(0, &["resume"]);
    repo.refuses(1, &["pr"], "Rebase the run again");
    repo.cli(0, &["rebase"]);
    repo.cli(0, &["pr"]);
    assert_eq!(request(&repo), "-nine +NINE");
}

#[test]
fn what_the_remote_has_dropped_is_not_pushed_again() {
    let repo = pushed();
    repo.follow_up("echo secret > creds.txt");
    repo.cli(0, &["pr"]);
    repo.sh("git -C ~/remote.git branch -f fix fix~");
    repo.refuses(2, &["pr"], "git branch --force fix");
    repo.sh("git branch -f fix fix~");
    repo.follow_up("echo more > more.txt");
    repo.cli(0, &["pr"]);
    assert_eq!(request(&repo), "+junk +more -two +TWO");
}

#[test]
fn an_amended_branch_keeps_its_amendment() {
    let repo = pushed();
    repo.sh("git switch -q fix; git rm -q junk.txt; git commit -q --amend -m Amended; git switch -q main");
    repo.refuses(2, &["pr"], "--force-with-lease");
    repo.sh("git push -q --force-with-lease origin fix");
    repo.follow_up("echo more > more.txt");
    repo.cli(0, &["pr"]);
    assert_eq!(request(&repo), "+more -two +TWO");
}

#[test]
fn a_conflict_with_a_commit_on_the_branch_names_the_rebase_that_resolves_it() {
    let repo = pushed();
    repo.sh(&format!(
        "git clone -q -b fix ~/remote.git ~/other; cd ~/other; {}",
        replace("TWO", "2")
    ));
    repo.sh("cd ~/other; git -c user.name=Other -c user.email=other@example.com commit -qam Theirs; git push -q");
    repo.follow_up(&replace("three", "THREE"));
    let tip = repo.sh("git -C ~/remote.git rev-parse fix");
    says(&repo.cli(1, &["pr"]).stderr, &[&format!("--onto {}", tip.trim())]);
    repo.script(KEEP_BOTH);
    repo.cli(0, &["rebase", "--onto", tip.trim()]);
    repo.cli(0, &["pr"]);
    assert_eq!(request(&repo), "+junk -two -three +TWO +THREE");
}

#[test]
fn a_signal_after_the_commit_stops_the_push() {
    let repo = pushed();
    repo.follow_up("touch more.txt");
    repo.hook("post-commit", "touch ~/started; sleep 600");
    let mut terminal = crate::support::terminal::Terminal::start(
        &repo.sandbox.command(["pr", "--yes"]),
        (100, 30),
    );
    crate::support::until(|| repo.sandbox.home().join("started").exists());
    assert_eq!(terminal.allow_other_programs().press("\x03").exit(), 130);
    assert_ne!(repo.sh("git rev-parse fix"), repo.sh("git -C ~/remote.git rev-parse fix"));
}
