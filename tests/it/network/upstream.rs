//! The user's own proxy, and the variables that lead programs to ours.

use harness_tui::sandbox::Privilege::Minimal;
use harness_tui::sandbox::network::proxy_variables;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::fixture::*;

/// `me:secret`, in lower case like the heads that a [`Server`] gives.
const CREDENTIALS: &str = "proxy-authorization: basic bwu6c2vjcmv0";

#[tokio::test]
async fn the_users_proxy_gets_its_credentials_and_not_the_commands() {
    let fixture = Fixture::allowing(&["a.test"]);
    let command = fixture.command(Minimal);
    assert!(command.reaches("a.test").await);
    let request = "GET http://a.test/ HTTP/1.1\r\nProxy-Authorization: mine\r\n\r\n";
    assert_eq!(read_response(&mut command.send(request).await).await.0, 200);
    let trace = "TRACE http://a.test/ HTTP/1.1\r\n\r\n";
    assert_eq!(read_response(&mut command.send(trace).await).await.0, 502);
    let heads = fixture.user_proxy.heads();
    assert!(heads[0].starts_with("connect a.test:443 "));
    assert!(heads[..2].iter().all(|head| head.contains(CREDENTIALS) && !head.contains("mine")));
}

#[tokio::test]
async fn no_proxy_bypasses_the_users_proxy() {
    let mut fixture = Fixture::allowing(&["*"]);
    fixture.set("no_proxy", ".a.test");
    let (status, text) = fixture.command(Minimal).get("http://x.a.test/").await;
    assert!(status == 502 && text.contains("x.a.test") && fixture.user_proxy.heads().is_empty());
}

#[tokio::test]
async fn a_failure_of_the_users_proxy_shows_no_credentials() {
    let mut fixture = Fixture::allowing(&["*"]);
    let (proxy, port) = listener();
    fixture.set("HTTPS_PROXY", &format!("http://me:secret@127.0.0.1:{port}"));
    let command = fixture.command(Minimal);
    let mut stream = command.open_tunnel("a.test:443").await;
    proxy.set_nonblocking(true).unwrap();
    let (mut peer, _) = tokio::net::TcpListener::from_std(proxy).unwrap().accept().await.unwrap();
    read_head(&mut peer).await;
    peer.write_all(b"HTTP/1.1 407 No\r\nContent-Length: 0\r\n\r\n").await.unwrap();
    let (status, text) = read_response(&mut stream).await;
    assert!(status == 502 && text.contains("407") && !text.contains("secret"), "{text}");
}

#[tokio::test]
async fn a_socks_proxy_is_given_the_name() {
    let mut fixture = Fixture::allowing(&["*"]);
    let (proxy, port) = listener();
    fixture.set("ALL_PROXY", &format!("socks5h://127.0.0.1:{port}"));
    let command = fixture.command(Minimal);
    let mut stream = command.open_tunnel("a.test:443").await;
    proxy.set_nonblocking(true).unwrap();
    let (mut peer, _) = tokio::net::TcpListener::from_std(proxy).unwrap().accept().await.unwrap();
    let exchange: [(&[u8], &[u8]); 2] = [
        (&[5, 1, 0], &[5, 0]),
        (b"\x05\x01\x00\x03\x06a.test\x01\xbb", &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]),
    ];
    for (expected, reply) in exchange {
        let mut request = vec![0; expected.len()];
        peer.read_exact(&mut request).await.unwrap();
        assert_eq!(request, expected);
        peer.write_all(reply).await.unwrap();
    }
    assert_eq!(read_response(&mut stream).await.0, 200);
}

#[tokio::test]
async fn a_proxy_in_the_settings_of_the_projects_package_manager_is_used() {
    let mut fixture = Fixture::allowing(&["*"]);
    let url = fixture.variables.remove("ALL_PROXY").unwrap();
    fixture.write("home/.npmrc", &format!("https-proxy={url}\n"));
    assert_eq!(fixture.command(Minimal).get("http://a.test/").await.0, 502);
    fixture.write("project/package.json", "{}");
    assert!(fixture.command(Minimal).reaches("a.test").await);
    assert!(fixture.user_proxy.heads()[0].contains(CREDENTIALS));
    assert!(fixture.network().for_attempt(None).local_ports(Minimal).is_empty());
}

#[test]
fn the_variables_name_our_proxy_and_spare_the_commands_own_loopback() {
    let variables = proxy_variables(3128, &[]);
    let value = |name| {
        let (_, value) = variables.iter().rfind(|(known, _)| known == name)?;
        value.as_deref()
    };
    for name in ["https_proxy", "HTTP_PROXY", "npm_config_https_proxy", "CARGO_HTTP_PROXY"] {
        assert_eq!(value(name), Some("http://127.0.0.1:3128"));
    }
    assert_eq!(
        value("no_proxy"),
        Some("localhost,.localhost,127.0.0.1,127.0.0.0/8,0.0.0.0,::1,::")
    );
    assert!(value("MAVEN_OPTS").unwrap().contains("-Dhttps.proxyPort=3128"));
}
