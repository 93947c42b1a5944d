//! `pr`: pushing a run, and opening or updating its request.

use super::*;
use crate::support::github::{GitHubMock, Response};

/// A repository on the mock of GitHub, with a mock model.
pub fn on_github(prepare: impl FnOnce(&Repository)) -> (Repository, GitHubMock, Model) {
    let mut repo = Repository::new();
    prepare(&repo);
    let github = GitHubMock::start(&mut repo.sandbox);
    let model = repo.use_model("Change a note");
    (repo, github, model)
}

/// The subjects of the commits that the only request adds, oldest first.
pub fn subjects(repo: &Repository, github: &GitHubMock) -> String {
    let [request] = &github.pull_requests()[..] else { panic!("not exactly one request") };
    let tip = github.tip(&request.head_branch).unwrap();
    repo.sh(&format!(
        "git fetch -q; git log --reverse --first-parent --format=%s origin/main..{tip}"
    ))
}

#[test]
#[ignore = "needs gh"]
fn a_request_is_opened_once_from_the_template_and_then_updated() {
    let (repo, github, model) = on_github(|repo| {
        repo.sandbox.write(".github/pull_request_template.md", "## Why\n\n## Checklist\n");
        repo.commit_all("Add a template");
    });
    repo.sandbox.write("mine.txt", "not for the request\n");
    repo.task(&replace("two", "TWO"));
    let checkout = repo.sh("git status --short --branch; cat notes.txt");

    let ran = repo.cli(0, &["pr"]);
    says(
        &ran.stderr,
        &["A title", "to be merged into main of acme/widgets", "Change a note  (Test", "Opened"],
    );
    assert_eq!(ran.stdout, "https://github.test/acme/widgets/pull/1\n");
    let drafts: Vec<_> = model.requests().into_iter().filter(is_draft).collect();
    assert_eq!(drafts.len(), 1);
    says(drafts[0].last_user_text(), &["## Checklist"]);
    let request = &github.pull_requests()[0];
    let first = github.tip(&request.head_branch).unwrap();
    assert!(request.head_branch.starts_with("change-the-notes-"), "{}", request.head_branch);
    says(
        &request.body,
        &["What it does.", &first[..10], &format!("`{CHECK}` passes"), "Not verified"],
    );
    assert_eq!(repo.sh(&format!("git diff --name-only main {first}")), "notes.txt\n");
    assert_eq!(repo.sh("git status --short --branch; cat notes.txt"), checkout);
    assert_eq!(repo.cli(0, &["runs", "--json"]).json()[0]["pull_request"]["number"], 1);

    says(&repo.cli(0, &["pr"]).stderr, &["#1 is up to date"]);
    let theirs = github.push_as_someone_else(&request.head_branch, &[("theirs.txt", "kept\n")]);
    repo.cli(0, &["message", "Run: touch more.txt"]);
    says(&repo.cli(0, &["pr"]).stderr, &["#1 was updated"]);
    assert_eq!(subjects(&repo, &github), "Change a note\nChange\nChange a note\n");
    let second = github.tip(&request.head_branch).unwrap();
    repo.sh(&format!("git merge-base --is-ancestor {theirs} {second}"));
    let body = &github.pull_requests()[0].body;
    assert!(body.contains(&second[..10]) && !body.contains(&first[..10]), "{body}");

    github.merge(1);
    says(&repo.cli(2, &["pr"]).stderr, &["#1 is merged", "--branch"]);
}

#[test]
#[ignore = "needs gh"]
fn the_users_unpushed_commits_go_out_only_when_they_say_so() {
    let (repo, github, _model) = on_github(|_| {});
    repo.sh("touch private.txt; git add -A; git commit -qm 'Not ready'");
    repo.task("touch a.txt");
    says(
        &repo.cli(2, &["pr"]).stderr,
        &["Not ready", "1 commit that the run didn't make", "--yes"],
    );
    assert_eq!(repo.sh("git ls-remote --heads origin | wc -l").trim(), "1");

    repo.cli(0, &["rebase", "--onto", "origin/main"]);
    repo.cli(0, &["pr", "--branch", "clean"]);
    assert_eq!(subjects(&repo, &github), "Change a note\n");
}

#[test]
#[ignore = "needs gh"]
fn a_commit_on_a_new_local_branch_is_pushed_as_it_is() {
    let (repo, github, _model) = on_github(|_| {});
    repo.sh("git switch -qc feature");
    repo.task("touch a.txt");
    repo.cli(0, &["commit", "-m", "My words"]);
    repo.cli(0, &["pr"]);
    assert_eq!(github.pull_requests()[0].head_branch, "feature");
    assert_eq!(subjects(&repo, &github), "My words\n");

    repo.sh("touch broken; git add -A; git commit -qm 'Not ready'");
    says(&repo.cli(2, &["pr"]).stderr, &["Not ready", "--yes"]);
    repo.cli(0, &["pr", "--yes"]);
    says(&github.pull_requests()[0].body, &["What has changed since"]);
}

#[test]
#[ignore = "needs gh"]
fn each_failure_is_named_and_loses_nothing() {
    let (repo, github, model) = on_github(|_| {});
    repo.task("touch a.txt");
    let drafts = || model.requests().into_iter().filter(is_draft).count();
    github.answer_next_with(Response::error(401, "Bad credentials"));
    says(&repo.cli(1, &["pr"]).stderr, &["gh auth login"]);
    github.answer_next_with(Response::rate_limit(90));
    says(&repo.cli(1, &["pr"]).stderr, &["limiting the rate"]);
    assert_eq!(drafts(), 0);

    let hook = github.bare_repository("acme/widgets").join("hooks/pre-receive");
    repo.write_script(&hook, "echo 'Not on a Friday'; exit 1");
    says(&repo.cli(1, &["pr"]).stderr, &["rejected", "Not on a Friday", "nothing is lost"]);
    fs::remove_file(hook).unwrap();
    repo.hook("pre-push", "test -e a.txt; echo 'Too early'; exit 1");
    says(&repo.cli(1, &["pr"]).stderr, &["pre-push", "Too early"]);
    repo.sh("rm .git/hooks/pre-push");

    github.lose_next_creation_response();
    repo.cli(0, &["pr"]);
    repo.cli(0, &["pr"]);
    assert_eq!((subjects(&repo, &github).as_str(), drafts()), ("Change a note\n", 1));
}

#[test]
fn another_code_host_gets_the_branch_and_its_address_is_printed() {
    let repo = Repository::new();
    let _model = repo.use_model("Change a note");
    repo.task("touch a.txt");
    says(&repo.cli(1, &["pr"]).stderr, &["no git remote"]);

    repo.sh("git init -q --bare -b main ~/remote.git; git remote add origin ~/remote.git; git push -q origin main");
    let address = "https://git.example/merge_requests/new";
    repo.write_script(
        repo.sandbox.home().join("remote.git/hooks/post-receive"),
        &format!("echo 'Visit {address}'"),
    );
    says(&repo.cli(2, &["pr", "--branch", "main"]).stderr, &["Choose another name"]);
    assert_eq!(repo.cli(0, &["pr", "--branch", "fix"]).stdout.trim(), address);
    assert_eq!(repo.sh("git -C ~/remote.git log --format=%s fix"), "Change a note\nBegin\n");
    assert_eq!(repo.cli(0, &["pr"]).stdout.trim(), address);
}
