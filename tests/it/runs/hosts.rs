//! A command that contacts a host, from the ask to the saved setting.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::thread;

use super::*;

/// An address that is reserved for examples, so that no name is looked up.
const HOST: &str = "198.51.100.7";

/// The agent runs `command` and repeats its output. The user's proxy answers for every host.
fn running(command: String, config: &str) -> Stage {
    let model = Model::start(move |request| match request.tool_results().last() {
        None => bash(&command),
        Some(result) => Answer::text(format!("It said: {result}")),
    });
    let mut stage = Stage::with(model, &format!("[permissions]\nallow = ['Bash']\n{config}"));
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", proxy.local_addr().unwrap());
    stage.sandbox.env("ALL_PROXY", &url).env("NO_PROXY", "127.0.0.1");
    thread::spawn(move || {
        for mut stream in proxy.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            let _ = stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello");
        }
    });
    stage
}

fn fetching() -> Stage {
    running(format!("curl -s http://{HOST}/"), "")
}

#[test]
#[ignore = "needs a sandbox and curl; .ci/run runs it"]
fn a_host_that_is_always_allowed_is_saved_and_not_asked_about_again() {
    for (choice, table) in
        [("always", "\".sandbox]"), ("everywhere", "[sandbox]\nauto_allow = false")]
    {
        let stage = fetching();
        stage.detach();
        let ask = stage.ask();
        says(&stage.show()["asks"][0].to_string(), &[&format!("wants to reach {HOST}")]);
        stage.exits(0, &["answer", &ask, choice]);
        says(stage.at_rest()["result"].as_str().unwrap(), &["hello"]);
        let config = stage.sandbox.read(stage.sandbox.places().user_config());
        says(&config, &[&format!("{table}\nhosts = [\"{HOST}\"]")]);
        says(&stage.solo(0, &[]).stdout, &["hello"]);
    }
}

#[test]
#[ignore = "needs a sandbox and curl; .ci/run runs it"]
fn a_headless_result_names_the_denied_host_and_the_setting() {
    let caveat =
        format!("wanted to reach {HOST}, and was denied. To allow it, add it to `sandbox.hosts`");
    says(&fetching().solo(0, &[]).stdout, &[&caveat]);
}

#[test]
#[ignore = "needs a sandbox and curl; .ci/run runs it"]
fn a_secret_that_is_passed_through_is_redacted() {
    let mut stage = running("echo \"<$DB_PASSWORD>\"".into(), "[sandbox]\nenv = 'DB_PASSWORD'\n");
    stage.sandbox.env("DB_PASSWORD", "x7Kq92mZp41LsT");
    stage.solo(0, &[]);
    let output = stage.last_of("developer").tool_results()[0].to_owned();
    assert!(output.contains('<') && !output.contains("<>") && !output.contains("x7Kq"), "{output}");
}
