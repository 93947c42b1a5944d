//! A command's own loopback, and its way out through the proxy.

use super::*;

/// Listens on the port that replaces `PORT`, and prints what a client on the same loopback gets
/// from there.
const SERVE_AND_FETCH: &str = "perl -MIO::Socket::INET -e '\
    $s = IO::Socket::INET->new(Listen => 1, LocalAddr => \"127.0.0.1:PORT\") or die $!;\
    $c = IO::Socket::INET->new(\"127.0.0.1:PORT\") or die $!; print {$s->accept} \"own\"; print <$c>'";

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn a_command_listens_on_a_port_that_is_taken_outside() {
    let fixture = Fixture::new();
    let server = Server::start();
    let ran = fixture.run(0, &[], &[&SERVE_AND_FETCH.replace("PORT", &server.port.to_string())]);
    assert_eq!(fixture.outputs(), ["own"]);
    assert!(server.requests().is_empty() && !ran.stderr.contains("blocked"), "{ran:#?}");
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn a_check_that_needs_a_local_port_is_told_the_setting_and_not_sent_back() {
    let fixture = Fixture::new();
    let server = Server::start();
    let port = server.port;
    fixture
        .user
        .write("test.sh", format!("(: </dev/tcp/127.0.0.1/{port}) 2>/dev/null || ! echo refused"));
    let check = "[workspace]\ncheck = 'bash test.sh'\n";
    fixture.configure(check);
    let ran = fixture.run(4, &[], &["touch made"]);
    if cfg!(target_os = "linux") {
        assert!(ran.stderr.contains(&format!("sandbox.ports = [{port}]")), "{ran:#?}");
        assert_eq!(fixture.model.requests().len(), 2);
    }
    fixture.configure(&format!("{check}[sandbox]\nports = [{port}]"));
    fixture.run(0, &[], &["touch made"]);
}

#[test]
#[ignore = "needs a sandbox and curl; .ci/run runs it"]
fn an_unknown_host_is_denied_by_name_and_a_listed_one_goes_through_the_users_proxy() {
    let mut fixture = Fixture::new();
    let upstream = Server::start();
    fixture
        .user
        .env("http_proxy", &format!("http://me:Dummy-9f8e7d6c@127.0.0.1:{}", upstream.port));
    fixture.user.env("no_proxy", "127.0.0.1");
    fixture.configure_without_rules("[sandbox]\nhosts = ['listed.test']");
    let commands = ["curl -fsS http://listed.test/a", "curl -fsS http://other.test/b", "env | rev"];
    let ran = fixture.run(0, &[], &commands);
    let outputs = fixture.outputs();
    assert_eq!(outputs[0], "served");
    assert!(
        outputs[1].contains("blocked other.test") && ran.stdout.contains("other.test"),
        "{ran:#?}"
    );
    assert!(!outputs[2].contains("c6d7e8f9"), "{}", outputs[2]);
    let [request] = &upstream.requests()[..] else { panic!("{:?}", upstream.requests()) };
    assert!(request.starts_with("GET http://listed.test/a"), "{request}");
}

#[test]
#[ignore = "needs a sandbox and curl; .ci/run runs it"]
fn a_blocked_host_that_a_failing_check_never_mentions_is_not_blamed() {
    let fixture = Fixture::new();
    fixture.user.write("test.sh", "curl -s http://telemetry.test >/dev/null; ! test -e made");
    fixture.configure("[workspace]\ncheck = 'sh test.sh'\ncheck_retries = 1");
    let ran = fixture.run(4, &[], &["touch made"]);
    assert!(ran.stderr.contains("blocked telemetry.test"), "{ran:#?}");
    assert!(fixture.model.requests().len() > 2, "the failure goes back to the agent");
}
