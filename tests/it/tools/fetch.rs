//! WebFetch, against a server on loopback that answers to two host names.

use harness_tui::tools::{CallPermission, Toolbox};
use serde_json::{Value, json};

use super::Fixture;
use crate::support::model::{Answer, Model};

fn site() -> Model {
    Model::start(|request| match request.path.as_str() {
        "/page" => Answer::status(200, &[("content-type", "text/html")])
            .with_body("<style>p{}</style><h1>Title</h1><script>run()</script><p>A &amp; B".into()),
        "/near" => Answer::status(302, &[("location", "/page")]),
        "/far" => {
            let elsewhere = request.headers["host"].replace("127.0.0.1", "http://localhost");
            Answer::status(302, &[("location", &format!("{elsewhere}/page"))])
        }
        "/loop" => Answer::status(302, &[("location", "/loop")]),
        "/huge" => Answer::raw(200, "word ".repeat(1 << 20)),
        "/binary" => Answer::raw(200, "\0\0"),
        _ => Answer::raw(404, "gone"),
    })
}

fn at(site: &Model, path: &str) -> Value {
    json!({"url": site.url() + path})
}

#[tokio::test]
async fn each_host_asks_and_a_page_comes_as_text() {
    let site = site();
    let fixture = Fixture::new();
    let CallPermission::Ask(permission) = fixture.permission("WebFetch", at(&site, "/page")).await
    else {
        panic!("it didn't ask");
    };
    assert_eq!(permission.rules, ["WebFetch(domain:127.0.0.1)"]);
    assert!(site.requests().is_empty());

    let fixture = fixture.rules(&["WebFetch(domain:127.0.0.1)"], &[]);
    assert_eq!(fixture.permission("WebFetch", at(&site, "/near")).await, CallPermission::Allowed);
    assert_eq!(fixture.text("WebFetch", at(&site, "/near")).await, "# Title\nA & B");
    assert!(fixture.text("WebFetch", at(&site, "/huge")).await.len() < 51_000);
    fixture.fails("WebFetch", at(&site, "/missing"), "404").await;
    fixture.fails("WebFetch", at(&site, "/loop"), "redirects more than").await;
    fixture.fails("WebFetch", at(&site, "/binary"), "not text").await;
    fixture.fails("WebFetch", json!({"url": "file:///notes.txt"}), "http or https").await;
}

#[tokio::test]
async fn a_redirect_to_another_host_is_judged_again() {
    let site = site();
    let far = || at(&site, "/far");
    assert!(Fixture::new().text("WebFetch", far()).await.contains("fetch http://localhost:"));
    Fixture::new()
        .rules(&["WebFetch"], &["WebFetch(domain:LocalHost)"])
        .fails("WebFetch", far(), "denies localhost")
        .await;
    assert!(site.requests().iter().all(|request| request.path == "/far"));
    let allowed = Fixture::new().rules(&["WebFetch(domain:localhost)"], &[]);
    assert!(allowed.text("WebFetch", far()).await.contains("Title"));
}

#[tokio::test]
async fn a_model_is_told_to_reach_its_own_server_with_curl() {
    // A port that is bound but not listening refuses connections, and no other test can take it.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}/", socket.local_addr().unwrap());
    let fixture = Fixture::new();
    fixture.fails("WebFetch", json!({"url": url}), "use curl in Bash").await;

    let specs = Toolbox::new(fixture.context.clone()).specs();
    let bash = specs.iter().find(|spec| spec.name == "Bash").unwrap();
    assert!(bash.schema["properties"]["run_in_background"].to_string().contains("curl in Bash"));
}
