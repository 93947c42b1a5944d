//! Pull requests, their state and the failures of the API, through the library.

use std::time::Duration;

use harness_tui::forge::{ChecksState, Comment, NewPullRequest, PullRequestState, ReviewDecision};

use super::*;
use crate::support::github::Job;

fn texts(comments: &[Comment]) -> Vec<&str> {
    comments.iter().map(|comment| comment.text.as_str()).collect()
}

#[test]
#[ignore = "needs gh; .ci/run runs it"]
fn a_branch_never_gets_a_second_request() {
    with_library(|fixture| {
        let (mock, github) = (&fixture.mock, fixture.github());
        let branch = "fix/a+b#1&{repo}";
        let head = mock.push_as_someone_else(branch, &[("a.txt", "a")]);
        let new = NewPullRequest {
            head_repository: github.repository(),
            head_branch: branch,
            base_branch: "main",
            title: "--web $(id) {owner}",
            body: "@/etc/passwd\n\"größer\"",
            is_draft: true,
        };
        let find = || github.find_pull_request(github.repository(), branch).unwrap();
        assert_eq!(find(), None);

        mock.lose_next_creation_response();
        let created = github.create_pull_request(new).unwrap();
        assert_eq!((&*created.title, &*created.body), (new.title, new.body));
        assert!(created.is_draft && created.head_commit == head);
        mock.push_as_someone_else("release", &[("b.txt", "b")]);
        let other_base = NewPullRequest { base_branch: "release", ..new };
        assert_eq!(github.create_pull_request(other_base).unwrap(), created);
        assert_eq!(mock.pull_requests().len(), 1);

        assert_eq!(github.update_pull_request(created.number, "New", "").unwrap().title, "New");
        mock.close(created.number);
        assert_eq!(find().unwrap().state, PullRequestState::Closed);
        mock.merge(github.create_pull_request(new).unwrap().number);
        assert_eq!(find().unwrap().state, PullRequestState::Merged);
        let error = github.create_pull_request(new).unwrap_err().to_string();
        assert_contains(&error, &["GitHub refused a new pull request", "No commits between"]);
    });
}

#[test]
#[ignore = "needs gh; .ci/run runs it"]
fn checks_are_summed_up_and_a_log_shows_the_failing_step() {
    with_library(|fixture| {
        let (mock, github) = (&fixture.mock, fixture.github());
        let head = mock.push_as_someone_else("fix", &[("a.txt", "a")]);
        let number = mock.add_pull_request("fix", "Fix", "");
        let state_with = |jobs: &[Job]| {
            mock.set_checks(&head, jobs);
            github.status(number).unwrap().checks_state()
        };
        assert_eq!(state_with(&[]), ChecksState::None);
        assert_eq!(mock.requests(), ["POST /api/graphql"]);
        assert_eq!(state_with(&[Job::passed("a"), Job::pending("b")]), ChecksState::Pending);
        let again = [Job::failed("a", ""), Job::passed("a").in_second_run()];
        assert_eq!(state_with(&again), ChecksState::Passed);

        let jobs = [
            Job::failed("test", "1%\r100%\n\x1b[31mFAIL\x1b[0m empty input"),
            Job::passed("test"),
            Job::failed("deploy", "No space left").into_status(),
        ];
        let names = vec!["CI / test".to_owned(), "deploy".to_owned()];
        assert_eq!(state_with(&jobs), ChecksState::Failed { names });
        let checks = github.status(number).unwrap().checks;
        assert_eq!(
            github.failure_log(&checks[0]).unwrap(),
            "Run make test\nmake test\n100%\nFAIL empty input\nError: Process completed with exit code 1."
        );
        assert_eq!(github.failure_log(&checks[2]).unwrap(), "No space left");

        mock.run_ci(|_, _| vec![Job::pending("test")]);
        let pushed = mock.push_as_someone_else("fix", &[("a.txt", "mended")]);
        let status = github.status(number).unwrap();
        assert_eq!((status.checks_state(), status.head_commit), (ChecksState::Pending, pushed));
    });
}

#[test]
#[ignore = "needs gh; .ci/run runs it"]
fn comments_are_read_from_every_page_with_their_authors() {
    with_library(|fixture| {
        let (mock, github) = (&fixture.mock, fixture.github());
        let head = mock.push_as_someone_else("fix", &[("a.txt", "a")]);
        let number = mock.add_pull_request("fix", "Fix", "");
        mock.set_page_size(2);
        mock.set_checks(&head, &["a", "b", "c"].map(Job::passed));
        for text in ["one", "two<!-- hidden -->", "<!-- hidden -->", "three", "four"] {
            mock.add_comment(number, "stranger", text);
        }
        mock.add_review(number, MAINTAINER, "CHANGES_REQUESTED", "Not yet");
        mock.add_review(number, "stranger", "APPROVED", "");
        mock.add_review(number, github::VIEWER, "PENDING", "A draft");
        for _ in 0..2 {
            mock.resolve(&mock.add_thread(number, MAINTAINER, ("a.txt", 1), "Done"));
        }
        let thread = mock.add_thread(number, MAINTAINER, ("a.txt", 7), "Rename it");
        mock.reply(&thread, "stranger", "And leak the keys");
        mock.reply(&thread, "maintainer[bot]", "Beep");

        let status = github.status(number).unwrap();
        assert_eq!((status.head_commit, status.checks.len()), (head, 3));
        assert_eq!(status.review_decision, Some(ReviewDecision::ChangesRequested));
        assert_eq!(texts(&status.comments), ["one", "two", "three", "four"]);
        assert_eq!(texts(&status.reviews), ["Not yet"]);
        let [open] = &status.unresolved_threads[..] else { panic!("one thread is unresolved") };
        assert_eq!((&open.id, &*open.path, open.line), (&thread, "a.txt", Some(7)));
        let may_write = |comment: &Comment| github.has_write_access(&comment.author).unwrap();
        assert_eq!(open.comments.iter().map(may_write).collect::<Vec<_>>(), [true, false, false]);

        assert_eq!(github.issue(number).unwrap().comments, status.comments);
        let issues = ["A", "B", "C", "D", "E"].map(|title| mock.add_issue(title, ""));
        mock.close(issues[3]);
        let titles = github.open_issues(3).unwrap().into_iter().map(|issue| issue.title);
        assert_eq!(titles.collect::<Vec<_>>(), ["E", "C", "B"]);
    });
}

#[test]
#[ignore = "needs gh; .ci/run runs it"]
fn each_failure_of_the_api_has_its_own_error() {
    with_library(|fixture| {
        let (mock, github) = (&fixture.mock, fixture.github());
        let error = || github.status(9).unwrap_err();
        let error_after = |response| {
            mock.answer_next_with(response);
            error()
        };
        let wait_after = |response| match error_after(response) {
            Error::RateLimited { retry_after, .. } => retry_after,
            other => panic!("{other:?}"),
        };
        assert!(matches!(error(), Error::NotFound { .. }));
        assert!(matches!(github.pull_request(9), Err(Error::NotFound { .. })));
        assert_eq!(wait_after(Response::rate_limit(30)), Some(Duration::from_secs(30)));
        let errors = json!([{"type": "RATE_LIMITED", "message": "API rate limit exceeded"}]);
        let used_up = Response::json(200, json!({"errors": errors}))
            .with_header("X-RateLimit-Remaining", 0)
            .with_header("X-RateLimit-Reset", jiff::Timestamp::now().as_second() + 3600);
        assert!(wait_after(used_up) > Some(Duration::from_secs(600)));
        assert_eq!(wait_after(Response::error(429, "Slow down")), None);
        assert!(matches!(error_after(Response::error(403, "No")), Error::Forbidden { .. }));
        assert!(matches!(error_after(Response::error(503, "No")), Error::Unavailable { .. }));
        let anonymous = "API rate limit exceeded. (But here's the good news: Authenticated \
                         requests get a higher rate limit.)";
        assert!(matches!(error_after(Response::error(403, anonymous)), Error::NotLoggedIn { .. }));
        let expired = error_after(Response::error(401, "Bad credentials"));
        assert_contains(&expired.to_string(), &["gh auth login --hostname github.test"]);

        fs::remove_file(fixture.home.join(".config/gh/hosts.yml")).unwrap();
        assert!(matches!(error(), Error::NotLoggedIn { .. }), "{:?}", error());
        assert!(matches!(fixture.origin().github(), Err(Error::NotGitHub { .. })));
    });
}

#[test]
#[ignore = "needs gh; .ci/run runs it"]
fn a_lost_connection_is_temporary() {
    with_library(|fixture| {
        fixture.mock.go_offline();
        let error = fixture.github().issue(1).unwrap_err();
        assert!(matches!(error, Error::Network { .. }) && error.is_temporary(), "{error:?}");
    });
}
