//! Hosts that the operator is asked about.

use std::sync::Arc;

use harness_tui::permissions::{Effect, Rules};
use harness_tui::sandbox::Privilege::Minimal;
use harness_tui::sandbox::network::BlockedConnection;
use harness_tui::turn::PermissionDecision;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::fixture::*;

fn no() -> PermissionDecision {
    PermissionDecision::Deny { reason: "not today".into() }
}

#[tokio::test]
async fn parallel_connections_share_one_ask_whose_yes_lasts_for_the_attempt() {
    let network = Fixture::new().network();
    let (ask_operator, mut asks) = operator();
    let attempt = network.for_attempt(ask_operator);
    let commands = [Command::start(&attempt, Minimal), Command::start(&attempt, Minimal)];
    let mut streams = Vec::new();
    for command in [&commands[0], &commands[0], &commands[1]] {
        streams.push(command.open_tunnel("a.test:443").await);
        command.proxy.asking().wait_for(|asking| *asking).await.unwrap();
    }
    let (permission, answer) = asks.recv().await.unwrap();
    assert_eq!((&*permission.tool, &*permission.subject), ("Network", "a.test"));
    assert_eq!(permission.rules, ["Network(a.test)"]);
    answer.send(PermissionDecision::Allow).unwrap();
    for stream in &mut streams {
        assert_eq!(read_response(stream).await.0, 200);
    }
    for command in commands {
        command.proxy.asking().wait_for(|asking| !asking).await.unwrap();
        assert_eq!(command.proxy.finish().await, []);
    }
    assert!(Command::start(&attempt, Minimal).reaches("a.test").await);
    assert!(asks.is_empty());
    assert!(!Command::start(&network.for_attempt(None), Minimal).reaches("a.test").await);
}

#[tokio::test]
async fn a_denial_lasts_for_the_command() {
    let (ask_operator, mut asks) = operator();
    let attempt = Fixture::new().network().for_attempt(ask_operator);
    let mut calls = Vec::new();
    for _ in 0..2 {
        let command = Command::start(&attempt, Minimal);
        let mut stream = command.open_tunnel("a.test:8443").await;
        let (permission, answer) = asks.recv().await.unwrap();
        calls.push(permission.call);
        answer.send(no()).unwrap();
        assert!(read_response(&mut stream).await.1.contains("not today"));
        assert!(!command.reaches("a.test:8443").await && asks.is_empty());
        let blocked =
            BlockedConnection::Host { host: "a.test:8443".into(), reason: "not today".into() };
        assert_eq!(command.proxy.finish().await, [blocked]);
    }
    assert_ne!(calls[0], calls[1]);
}

#[tokio::test]
async fn finishing_waits_for_an_open_ask() {
    let (ask_operator, mut asks) = operator();
    let command = Command::start(&Fixture::new().network().for_attempt(ask_operator), Minimal);
    let mut stream = command.open_tunnel("a.test:443").await;
    let (_, answer) = asks.recv().await.unwrap();
    let finished = tokio::spawn(command.proxy.finish());
    assert!(stream.read_u8().await.is_err() && !finished.is_finished());
    answer.send(PermissionDecision::Allow).unwrap();
    assert_eq!(finished.await.unwrap(), [BlockedConnection::HostAllowedLate("a.test".into())]);
}

#[tokio::test]
async fn a_yes_is_late_if_the_client_has_given_up() {
    let (ask_operator, mut asks) = operator();
    let command = Command::start(&Fixture::new().network().for_attempt(ask_operator), Minimal);
    let mut stream = command.open_tunnel("a.test:443").await;
    let (_, answer) = asks.recv().await.unwrap();
    stream.shutdown().await.unwrap();
    assert!(stream.read_u8().await.is_err());
    answer.send(PermissionDecision::Allow).unwrap();
    command.proxy.asking().wait_for(|asking| !asking).await.unwrap();
    assert_eq!(command.proxy.finish().await, [BlockedConnection::HostAllowedLate("a.test".into())]);
}

#[tokio::test]
async fn an_ask_rule_beats_the_hosts_and_offers_no_always() {
    let mut fixture = Fixture::allowing(&["*"]);
    let (ask_operator, mut asks) = operator();
    fixture.config.permissions.add(Effect::Ask, ["WebFetch(domain:a.test)"]);
    let command = Command::start(&fixture.network().for_attempt(ask_operator), Minimal);
    let _stream = command.open_tunnel("a.test:443").await;
    let (permission, _answer) = asks.recv().await.unwrap();
    assert!(permission.reason.contains("WebFetch(domain:a.test)") && permission.rules.is_empty());
}

#[tokio::test]
async fn a_rule_that_is_added_during_the_run_holds_at_once() {
    let rules = Arc::new(Rules::default());
    let command = Command::start(
        &Fixture::new().network_of("project", rules.clone()).for_attempt(None),
        Minimal,
    );
    assert!(!command.reaches("a.test").await);
    rules.allow("Network(a.test)").unwrap();
    assert!(command.reaches("a.test").await);
}

#[tokio::test]
async fn one_command_can_not_flood_the_inbox() {
    let (ask_operator, mut asks) = operator();
    let command = Command::start(&Fixture::new().network().for_attempt(ask_operator), Minimal);
    let mut open = Vec::new();
    for number in 0..16 {
        let stream = command.open_tunnel(&format!("h{number}.test:443")).await;
        open.push((stream, asks.recv().await.unwrap()));
    }
    assert!(!command.reaches("more.test").await && asks.is_empty());
}
