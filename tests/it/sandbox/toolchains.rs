//! Real package managers, which install from their real registries and then run a test.
//!
//! These tests need the network, and `HARNESS_TEST_PACKAGE_MANAGERS` as tests/package-managers.sh prints it.

use std::path::Path;
use std::process::Command;

use super::*;

/// What this machine may need in order to reach a registry.
const NETWORK_VARIABLES: &[&str] = &[
    "HTTPS_PROXY",
    "https_proxy",
    "NO_PROXY",
    "no_proxy",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "SSL_CERT_FILE",
];

/// A project with no rules, whose user has the real tools.
fn yard_with_tools() -> Yard {
    let folder_of = |program: &str, args: &[&str]| {
        let path = String::from_utf8(Command::new(program).args(args).output().unwrap().stdout);
        Path::new(path.unwrap().trim()).parent().unwrap().display().to_string()
    };
    let installed =
        std::env::var("HARNESS_TEST_PACKAGE_MANAGERS").expect("see tests/package-managers.sh");
    let (cargo, node) =
        (folder_of("rustup", &["which", "cargo"]), folder_of("node", &["-p", "process.execPath"]));
    let mut yard = Yard::new();
    yard.user.env("PATH", &format!("{installed}:{cargo}:{node}:/usr/bin:/bin"));
    for name in NETWORK_VARIABLES {
        std::env::var(name).map(|value| yard.user.env(name, &value)).ok();
    }
    yard.user.write(".gitignore", "node_modules\n.venv\ntarget\n__pycache__\n.pytest_cache\n");
    yard
}

/// The agent adds a package and runs the check. Nothing may ask, warn or reach the user's own caches.
#[track_caller]
fn installs_and_tests(yard: &Yard, setup: &str, add: &str, check: &str, says: &str) {
    yard.configure_without_rules(&format!("[workspace]\nsetup = '{setup}'\ncheck = '{check}'"));
    let ran = yard.start(0, &[], &[add, &format!("echo two >>notes.txt && {check}")]);
    let outputs = yard.outputs().join("\n");
    assert!(outputs.contains(says) && !outputs.contains("[exit code"), "{outputs}");
    assert!(!outputs.to_lowercase().contains("warn"), "{outputs}");
    assert!(!ran.stderr.contains("andbox") && !ran.stderr.contains("nobody there"), "{ran:#?}");
    let changed = yard.user.exits(0, &["diff", "--json"]).json();
    assert!(changed.as_array().unwrap().len() <= 3, "{changed:#}");
    for cache in
        [".npm/_cacache", ".cargo/registry", ".cache/pip", ".cache/uv", ".local/share/pnpm"]
    {
        assert!(!yard.home(cache).exists(), "{cache}");
    }
}

fn javascript_project() -> Yard {
    let yard = yard_with_tools();
    let manifest = r#"{"name": "app", "scripts": {"test": "node --test"}, "dependencies": {"is-number": "7.0.0"}}"#;
    yard.user.write("package.json", manifest);
    yard.user.write(
        "one.test.js",
        "require('node:test')('one', () => require('assert')(require('is-number')(1)))",
    );
    yard
}

fn python_project() -> Yard {
    let yard = yard_with_tools();
    let test = "import multiprocessing, os, six\n\ndef test_one(tmp_path):\n    \
        (tmp_path / 'a').write_text('a')\n    multiprocessing.Lock()\n    os.openpty()\n";
    yard.user.write("test_one.py", test);
    yard
}

#[test]
#[ignore = "needs the network; .ci/run runs it"]
fn npm() {
    installs_and_tests(
        &javascript_project(),
        "npm install",
        "npm install ms",
        "npm test",
        "pass 1",
    );
}

#[test]
#[ignore = "needs the network; .ci/run runs it"]
fn pnpm() {
    let yard = javascript_project();
    installs_and_tests(&yard, "pnpm install", "pnpm add ms", "pnpm test", "pass 1");
}

#[test]
#[ignore = "needs the network; .ci/run runs it"]
fn pip() {
    let yard = python_project();
    yard.user.write("requirements.txt", "pytest\nsix\n");
    let setup = "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt";
    installs_and_tests(&yard, setup, ".venv/bin/pip install idna", ".venv/bin/pytest", "1 passed");
}

#[test]
#[ignore = "needs the network; .ci/run runs it"]
fn uv() {
    let yard = python_project();
    let manifest = "[project]\nname = 'app'\nversion = '1'\nrequires-python = '>=3.10'\ndependencies = ['pytest', 'six']\n";
    yard.user.write("pyproject.toml", manifest);
    installs_and_tests(&yard, "uv sync", "uv add idna", "uv run pytest", "1 passed");
}

#[test]
#[ignore = "needs the network; .ci/run runs it"]
fn cargo() {
    let yard = yard_with_tools();
    yard.user.write(
        "Cargo.toml",
        "[package]\nname = 'app'\nedition = '2024'\n[dependencies]\nitoa = '1'\n",
    );
    let code = "//! ```\n//! assert!(true);\n//! ```\n#[test]\nfn one() { assert_eq!(itoa::Buffer::new().format(1), \"1\") }";
    yard.user.write("src/lib.rs", code);
    installs_and_tests(&yard, "cargo fetch", "cargo add either", "cargo test", "test one ... ok");
}
