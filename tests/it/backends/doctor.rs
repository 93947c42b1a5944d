//! `doctor`, with no program to find and every address on loopback.

use super::assert_says;
use crate::support::model::{Answer, Model};
use crate::support::sandbox::Sandbox;

#[test]
fn doctor_says_what_to_do_about_each_backend() {
    let model = Model::start(|request| match request.headers.get("x-api-key") {
        Some(_) => Answer::status(401, &[]),
        None => Answer::raw(200, "{}"),
    });
    let mut sandbox = Sandbox::new();
    let empty = sandbox.home().display().to_string();
    sandbox.env("PATH", &empty).env("ANTHROPIC_API_KEY", "dummy-stale-key");
    let mut config = model.config("openai");
    for name in ["anthropic", "openai", "gemini", "ollama"] {
        config += &format!("[backends.{name}]\nbase_url = \"{}\"\n", model.url());
    }
    sandbox.config(&config);

    let ran = sandbox.run(["doctor"]);
    assert_eq!(ran.code, 0, "{ran:#?}");
    assert!(ran.stdout.lines().all(|line| line.chars().count() <= 80), "{}", ran.stdout);
    let entries = ran.stdout.replace("\n  ", " ");
    let row =
        |name: &str| entries.lines().find(|line| line.starts_with(&format!("{name}: "))).unwrap();
    assert_says(row("mock"), "answers");
    assert_says(row("openai"), "no key");
    assert_says(row("anthropic"), "refused the key in ANTHROPIC_API_KEY");
    assert_says(row("ollama"), "has no model; set `model");
    for program in ["claude", "codex", "gemini-cli", "opencode"] {
        assert_says(row(program), "is not installed");
    }
    assert!(model.requests().iter().all(|request| request.path.ends_with("/models")));
    assert_eq!(sandbox.run(["doctor", "codex"]).code, 1);
    assert_eq!(sandbox.run(["doctor", "nobody"]).code, 2);
}
