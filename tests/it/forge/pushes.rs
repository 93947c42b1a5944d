//! Remotes, fetches, pushes and templates, through the library.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use harness_tui::forge::{NewPullRequest, PrePushHook, PushRejection};

use super::*;

fn write_hook(path: &Path, script: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, format!("#!/bin/sh\n{script}\n")).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
#[ignore = "needs gh; .ci/run runs it"]
fn the_destination_follows_the_users_settings() {
    with_library(|Fixture { mock, local, .. }| {
        let destination = |based_on| {
            let found = local.destination(Some(based_on)).unwrap();
            let name = |remote: Remote| remote.repository.map_or(remote.name, |it| it.to_string());
            format!("{} -> {} {}", name(found.push), name(found.base), found.base_branch)
        };
        mock.push_as_someone_else("release", &[("a.txt", "a")]);
        mock.push_as_someone_else("old/refs/heads/local", &[("a.txt", "a")]);
        assert_eq!(destination("release"), "acme/widgets -> acme/widgets release");
        assert_eq!(destination("local"), "acme/widgets -> acme/widgets main");

        mock.add_remote("mine", "me/widgets");
        mock.git(&["config", "remote.pushDefault", "mine"]);
        assert_eq!(destination("main"), "me/widgets -> acme/widgets main");
        mock.git(&["config", "--unset", "remote.pushDefault"]);
        mock.git(&["remote", "rename", "origin", "upstream"]);
        mock.git(&["remote", "rename", "mine", "origin"]);
        assert_eq!(destination("release"), "me/widgets -> acme/widgets release");
        mock.git(&["config", "remote.origin.gh-resolved", "base"]);
        assert_eq!(destination("release"), "me/widgets -> me/widgets main");
        mock.git(&["remote", "remove", "upstream"]);
        mock.git(&["config", "remote.origin.gh-resolved", "acme/widgets"]);
        assert_eq!(destination("release"), "me/widgets -> acme/widgets release");
        mock.git(&["config", "--unset", "remote.origin.gh-resolved"]);

        mock.git(&["config", &format!("url.git@{HOST}:.insteadOf"), "short:"]);
        mock.git(&["remote", "set-url", "origin", "short:me/gadgets"]);
        assert_eq!(local.base_remote().unwrap().repository.unwrap().to_string(), "me/gadgets");
        let elsewhere = mock.bare_repository("me/widgets");
        mock.git(&["remote", "set-url", "origin", elsewhere.to_str().unwrap()]);
        assert_eq!(destination("main"), "origin -> origin main");
        mock.git(&["remote", "remove", "origin"]);
        assert!(matches!(local.destination(None), Err(Error::NoRemote { .. })));
    });
}

#[test]
#[ignore = "needs gh; .ci/run runs it"]
fn an_ssh_alias_stands_for_its_host() {
    with_library(|Fixture { mock, local, home, .. }| {
        // ssh finds its config through the user database, and not through `$HOME`.
        let config = home.join("ssh_config");
        fs::write(&config, format!("Host work\n  HostName {HOST}\n")).unwrap();
        let script = format!("exec /usr/bin/ssh -F {} \"$@\"", config.display());
        write_hook(&home.join("gh-bin/ssh"), &script);
        mock.git(&["remote", "set-url", "origin", "work:acme/widgets.git"]);
        assert_eq!(local.base_remote().unwrap().repository.unwrap().host, HOST);
    });
}

#[test]
#[ignore = "needs gh; .ci/run runs it"]
fn a_fork_gets_the_branch_and_its_upstream_the_request() {
    with_library(|fixture| {
        let Fixture { mock, local, .. } = &fixture;
        mock.git(&["remote", "rename", "origin", "upstream"]);
        mock.add_remote("origin", "me/widgets");
        mock.push_as_someone_else("fix", &[("theirs.txt", "")]);
        mock.add_pull_request("fix", "Another branch of the same name", "");
        let commits = [fixture.commit("unpushed.txt", ""), fixture.commit("fix.txt", "")];

        let to = local.destination(local.current_branch().as_deref()).unwrap();
        let base = local.fetch_branch(&to.base, &to.base_branch).unwrap().unwrap();
        let listed = local.commits_to_push(&commits[1], &[&base]).unwrap();
        let listed: Vec<_> = listed.iter().map(|it| (&it.id, &*it.author, &*it.subject)).collect();
        let author = "Test <test@example.com>";
        assert_eq!(
            listed,
            [(&commits[0], author, "Write unpushed.txt"), (&commits[1], author, "Write fix.txt")]
        );
        local.push(&to.push, &commits[1], "fix", PrePushHook::Run).unwrap();
        let (github, fork) = (to.base.github().unwrap(), to.push.repository.unwrap());
        assert_eq!(github.find_pull_request(&fork, "fix").unwrap(), None);
        let new = NewPullRequest {
            head_repository: &fork,
            head_branch: "fix",
            base_branch: &to.base_branch,
            title: "Fix",
            body: "",
            is_draft: false,
        };
        assert_eq!(github.create_pull_request(new).unwrap().head_commit, commits[1]);
    });
}

#[test]
#[ignore = "needs gh; .ci/run runs it"]
fn a_push_overwrites_nothing_and_says_why_it_was_rejected() {
    with_library(|fixture| {
        let (Fixture { mock, local, project, .. }, origin) = (&fixture, fixture.origin());
        let ours = fixture.commit("ours.txt", "");
        let rejection = |branch| match local.push(&origin, &ours, branch, PrePushHook::Run) {
            Err(Error::PushRejected { reason, .. }) => reason,
            other => panic!("{other:?}"),
        };
        let theirs = mock.push_as_someone_else("taken", &[("theirs.txt", "")]);
        mock.git(&["config", "remote.origin.push", "+refs/heads/*:refs/heads/*"]);
        assert_eq!(rejection("taken"), PushRejection::NotFastForward);

        let refs = mock.git(&["for-each-ref"]);
        assert_eq!(local.fetch_branch(&origin, "taken").unwrap(), Some(theirs.clone()));
        assert_eq!(local.fetch_branch(&origin, "absent").unwrap(), None);
        assert_eq!(mock.git(&["cat-file", "-t", &theirs]), "commit");
        assert!(mock.git(&["for-each-ref"]) == refs && !project.join(".git/FETCH_HEAD").exists());
        assert_eq!(rejection("taken"), PushRejection::NotFastForward);
        for (commit, branch) in [(&*format!("+{ours}"), "taken"), ("", "taken"), (&ours, "a:b")] {
            let pushed = local.push(&origin, commit, branch, PrePushHook::Run);
            assert!(matches!(pushed, Err(Error::InvalidName { .. })), "{pushed:?}");
        }
        assert_eq!(mock.tip("taken"), Some(theirs));

        let on_server = mock.bare_repository(github::REPOSITORY).join("hooks/pre-receive");
        write_hook(&on_server, "echo 'GH006: Protected branch update failed'; exit 1");
        assert!(matches!(rejection("main"), PushRejection::ProtectedBranch { .. }));
        write_hook(&on_server, "echo 'Files are too large'; exit 1");
        assert_contains(&rejection("new").to_string(), &["declined", "Files are too large"]);
        write_hook(&on_server, "echo 'To create a merge request:\n  https://forge.test/new?a=b'");
        write_hook(&project.join(".git/hooks/pre-push"), "echo lint; echo 'timed out' >&2; false");
        let output = "lint\ntimed out".to_owned();
        assert_eq!(rejection("new"), PushRejection::PrePushHook { output });

        let push = || local.push(&origin, &ours, "new", PrePushHook::Skip).unwrap();
        let pushed = push();
        assert_eq!(pushed.address.as_deref(), Some("https://forge.test/new?a=b"));
        assert!(!pushed.was_up_to_date && push().was_up_to_date);
        assert_eq!(mock.tip("new"), Some(ours));
    });
}

#[test]
#[ignore = "needs gh; .ci/run runs it"]
fn git_fails_instead_of_asking_for_a_password() {
    with_library(|fixture| {
        let commit = fixture.commit("ours.txt", "");
        let push_to = |url: String| {
            fixture.mock.git(&["remote", "set-url", "origin", &format!("{url}/widgets.git")]);
            fixture.local.push(&fixture.origin(), &commit, "new", PrePushHook::Run).unwrap_err()
        };
        let server =
            |status| Model::play([Answer::status(status, &[("WWW-Authenticate", "Basic")])]);
        let error = push_to(server(401).url());
        assert!(matches!(error, Error::GitLogin { .. }), "{error:?}");
        assert_contains(&push_to(server(403).url()).to_string(), &["you may not write"]);
        let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let error = push_to(format!("http://{closed}"));
        assert!(matches!(error, Error::Network { .. }), "{error:?}");
    });
}

#[test]
#[ignore = "needs gh; .ci/run runs it"]
fn the_template_is_found_wherever_github_looks() {
    with_library(|fixture| {
        let template = |commit: &str| fixture.local.pull_request_template(commit).unwrap();
        assert_eq!(template(&fixture.commit("src/pull_request_template.md", "")), None);
        for path in [
            ".github/PULL_REQUEST_TEMPLATE/feature.md",
            ".github/PULL_REQUEST_TEMPLATE/default.md",
            "docs/pull_request_template.txt",
            "PULL_REQUEST_TEMPLATE",
            ".github/Pull_Request_Template.md",
        ] {
            assert_eq!(template(&fixture.commit(path, path)).as_deref(), Some(path));
        }
    });
}
