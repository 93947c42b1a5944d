//! Nothing that a host sends is stored unless it is what the host signed, and harmless.

use super::sshd::Remote;
use super::*;

/// Lets a run end while this machine is off, changes the host with `tamper`, and checks that the
/// result is refused for this cause.
fn assert_refused(cause: &str, tamper: impl FnOnce(&Remote, &str)) {
    let remote = Remote::new("");
    let user = &remote.user;
    make_repository(user);
    let id = user.run_on_box(0, "DO[wait result.txt]", &["--detach"]).stdout.trim().to_owned();
    user.kill_mirrors();
    remote.gate.open();
    until(|| remote.host.hubs().is_empty());
    tamper(&remote, &id);

    let shown = user.exits(0, &["show", "--json"]);
    says(&shown.stderr, &[cause]);
    assert_eq!(shown.json()["status"], "running");
    assert!(!user.event_kinds(&id).contains(&"run_stopped".to_owned()));
    user.exits(0, &["verify"]);
}

#[test]
#[ignore = "needs sshd; .ci/run runs it"]
fn a_changed_event_is_not_stored() {
    assert_refused("was changed", |remote, _| {
        let journal = rusqlite::Connection::open(remote.on_host("journal.db")).unwrap();
        let forge = "UPDATE events SET body = replace(body, 'Half way', 'All fine')";
        journal.execute(forge, []).unwrap();
    });
}

#[test]
#[ignore = "needs sshd; .ci/run runs it"]
fn a_host_with_another_key_is_not_followed() {
    assert_refused("signs with another key", |remote, _| {
        fs::remove_file(remote.on_host("signing-key")).unwrap();
    });
}

#[test]
#[ignore = "needs sshd; .ci/run runs it"]
fn a_commit_that_would_write_into_dot_git_is_not_stored() {
    assert_refused(".git", |remote, id| {
        remote.git_on_host(&format!(
            "inner=$(printf '100644 blob %s\\tconfig\\n' $(echo x | git hash-object -w --stdin) | git mktree)
             tree=$(printf '40000 tree %s\\t.git\\n' $inner | git mktree)
             commit=$(git -c user.name=t -c user.email=t@example.com commit-tree -m x $tree)
             git update-ref refs/runs/{id}/x/$commit $commit"
        ));
    });
}
