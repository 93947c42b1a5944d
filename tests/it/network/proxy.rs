//! What the proxy lets through without an ask, and how it speaks HTTP.

use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;

use harness_tui::permissions::{Effect, Rule};
use harness_tui::sandbox::Privilege::{Granted, Logins, Minimal};
use harness_tui::sandbox::network::{BlockedConnection, RunNetwork};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::fixture::*;

#[tokio::test]
async fn hosts_match_by_name_wildcard_and_port() {
    let command = Fixture::allowing(&["Api.a.test", "*.b.test", "c.test:8443"]).command(Minimal);
    for host in ["api.a.test", "API.A.TEST.", "api.a.test:22", "x.y.b.test", "c.test:8443"] {
        assert!(command.reaches(host).await, "{host}");
    }
    for host in ["a.test", "api.a.test.d.test", "b.test", "xb.test", "c.test"] {
        assert!(!command.reaches(host).await, "{host}");
    }
}

#[tokio::test]
async fn a_refused_host_is_named_with_the_setting_and_never_looked_up() {
    let fixture = Fixture::new();
    let command = fixture.command(Granted);
    let (status, text) = command.get("http://data.a.test:8080/").await;
    assert_eq!(status, 403);
    assert!(text.contains("data.a.test:8080") && text.contains("sandbox.hosts"), "{text}");
    assert!(fixture.lookups.lock().unwrap().is_empty() && fixture.user_proxy.heads().is_empty());
    let blocked = command.proxy.finish().await;
    assert!(
        matches!(&blocked[..], [BlockedConnection::Host { host, .. }] if host == "data.a.test:8080")
    );
}

#[tokio::test]
async fn a_tunnel_carries_early_bytes_and_a_half_close() {
    let command = Fixture::allowing(&["a.test"]).command(Minimal);
    let mut stream = command.send("CONNECT a.test:443 HTTP/1.1\r\n\r\nearly ").await;
    assert_eq!(read_response(&mut stream).await.0, 200);
    stream.write_all(b"late").await.unwrap();
    stream.shutdown().await.unwrap();
    let mut echo = String::new();
    stream.read_to_string(&mut echo).await.unwrap();
    assert_eq!(echo, "early late");
}

#[tokio::test]
async fn each_request_on_a_kept_alive_connection_is_checked() {
    let fixture = Fixture::allowing(&["a.test"]);
    let command = fixture.command(Minimal);
    let request = |host| format!("GET http://{host}/?q HTTP/1.1\r\nHost: b.test\r\n\r\n");
    let mut stream = command.send(["a.test", "a.test", "b.test"].map(request).concat()).await;
    for status in [200, 200, 403] {
        assert_eq!(read_response(&mut stream).await.0, status);
    }
    let heads = fixture.user_proxy.heads();
    assert_eq!(heads.len(), 2);
    assert!(heads[1].starts_with("get http://a.test/?q ") && !heads[1].contains("b.test"));
}

#[tokio::test]
async fn a_malformed_request_reaches_nothing() {
    let fixture = Fixture::allowing(&["*"]);
    let command = fixture.command(Minimal);
    let requests = [
        "GET / HTTP/1.1\r\nHost: a.test\r\n\r\n".into(),
        "GET https://a.test/ HTTP/1.1\r\n\r\n".into(),
        "GET http://a.test:70000/ HTTP/1.1\r\n\r\n".into(),
        "CONNECT a.test HTTP/1.1\r\n\r\n".into(),
        "CONNECT a.test:0 HTTP/1.1\r\n\r\n".into(),
        "CONNECT a..test:443 HTTP/1.1\r\n\r\n".into(),
        "\u{5}\u{1}\0".into(),
        format!("GET http://a.test/ HTTP/1.1\r\nX: {}\r\n\r\n", "x".repeat(200_000)),
    ];
    for request in requests {
        let head = read_head(&mut command.send(&request).await).await;
        assert!(head.is_empty() || head.starts_with("HTTP/1.1 4"), "{request:.40}: {head}");
    }
    assert!(fixture.user_proxy.heads().is_empty());
}

#[tokio::test]
async fn deny_rules_beat_everything_but_a_rule_for_all_of_web_fetch_is_not_about_commands() {
    let mut fixture = Fixture::allowing(&["*"]);
    let rules = ["Network(*.A.test)", "WebFetch(domain:b.test)", "WebFetch"];
    fixture.config.permissions.add(Effect::Deny, rules);
    for command in [Minimal, Logins].map(|privilege| fixture.command(privilege)) {
        assert!(!command.reaches("x.a.test").await && !command.reaches("b.test:8443").await);
        assert!(command.reaches("c.test").await);
    }
    assert!(Rule::parse("Network(https://a.test)", Effect::Deny).is_err());
}

#[tokio::test]
async fn a_rule_that_allows_web_fetch_allows_no_command() {
    let mut fixture = Fixture::new();
    fixture.config.permissions.add(Effect::Allow, ["WebFetch(domain:a.test)", "WebFetch"]);
    assert!(!fixture.command(Granted).reaches("a.test").await);
}

#[tokio::test]
async fn this_machine_is_governed_by_ports_and_not_by_hosts() {
    let mut fixture = Fixture::allowing(&["*", "localhost"]);
    let server = Server::start();
    let port = server.port;
    let hosts = ["localhost", "127.0.0.1", "2130706433", "0.0.0.0", "[::ffff:7f00:1]", LOCAL_NAME];
    let closed = fixture.command(Granted);
    fixture.config.sandbox.ports = vec![port];
    for command in [closed, fixture.command(Minimal)] {
        for host in hosts {
            let (status, text) = command.get(&format!("http://{host}:{port}/")).await;
            assert!(status == 403 && text.contains("sandbox.ports"), "{host}: {text}");
        }
        assert_eq!(command.proxy.finish().await, [BlockedConnection::Port(port)]);
    }
    assert!(server.heads().is_empty());

    let url = format!("http://{LOCAL_NAME}:{port}/path");
    assert_eq!(fixture.command(Granted).get(&url).await, (200, "hello".into()));
    assert!(server.heads()[0].starts_with("get /path ") && fixture.user_proxy.heads().is_empty());
    assert!(!server.heads()[0].contains("authorization"));
}

#[tokio::test]
async fn a_closed_network_allows_nothing() {
    let command = Command::start(&Arc::new(RunNetwork::closed()).for_attempt(None), Granted);
    assert!(!command.reaches(&format!("127.0.0.1:{}", Server::start().port)).await);
    assert!(!command.reaches("a.test").await);
}

#[tokio::test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux has a second loopback address")]
async fn a_forwarded_listener_leads_to_the_same_port_of_this_machine() {
    let server = Server::start();
    // This stands in for the command's own loopback.
    let inside = (Ipv4Addr::new(127, 0, 0, 2), server.port);
    let forwarded = vec![TcpListener::bind(inside).unwrap()];
    let attempt = Fixture::new().network().for_attempt(None);
    let _traffic = attempt.serve(Granted, listener().0, forwarded).unwrap();
    let mut stream = TcpStream::connect(inside).await.unwrap();
    stream.write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
    assert_eq!(read_response(&mut stream).await, (200, "hello".into()));
}

#[tokio::test]
async fn dropping_the_proxy_closes_its_tunnels() {
    let command = Fixture::allowing(&["a.test"]).command(Minimal);
    let mut stream = command.open_tunnel("a.test:443").await;
    assert_eq!(read_response(&mut stream).await.0, 200);
    drop(command);
    assert!(stream.read_u8().await.is_err());
}
