//! Real package managers, which install from their real registries and then run a test.
//!
//! These tests need the network, and `HARNESS_TEST_PACKAGE_MANAGERS` as tests/package-managers.sh
//! prints it.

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
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_FILE",
];

/// A project with no rules, whose user has the real tools.
fn fixture_with_tools() -> Fixture {
    let folder_of = |program: &str, args: &[&str]| {
        let path = String::from_utf8(Command::new(program).args(args).output().unwrap().stdout);
        Path::new(path.unwrap().trim()).parent().unwrap().display().to_string()
    };
    let installed =
        std::env::var("HARNESS_TEST_PACKAGE_MANAGERS").expect("see tests/package-managers.sh");
    let (cargo, node) =
        (folder_of("rustup", &["which", "cargo"]), folder_of("node", &["-p", "process.execPath"]));
    let mut fixture = Fixture::new();
    fixture.user.env("PATH", &format!("{installed}:{cargo}:{node}:/usr/bin:/bin"));
    for name in NETWORK_VARIABLES {
        if let Ok(value) = std::env::var(name) {
            fixture.user.env(name, &value);
        }
    }
    fixture.user.write(".gitignore", "node_modules\n.venv\ntarget\n__pycache__\n.pytest_cache\n");
    fixture
}

/// The agent adds a package and runs the check. Nothing may ask, warn or reach the user's own
/// caches.
#[track_caller]
fn installs_and_tests(fixture: &Fixture, setup: &str, add: &str, check: &str, says: &str) {
    fixture.configure_without_rules(&format!("[workspace]\nsetup = '{setup}'\ncheck = '{check}'"));
    let ran = fixture.run(0, &[], &[add, &format!("echo two >>notes.txt && {check}")]);
    let outputs = fixture.outputs().join("\n");
    assert!(outputs.contains(says) && !outputs.contains("[exit code"), "{outputs}");
    assert!(!outputs.to_lowercase().contains("warn"), "{outputs}");
    assert!(!ran.stderr.contains("andbox") && !ran.stderr.contains("nobody there"), "{ran:#?}");
    let changed = fixture.user.exits(0, &["diff", "--json"]).json();
    assert!(changed.as_array().unwrap().len() <= 3, "{changed:#}");
    for cache in
        [".npm/_cacache", ".cargo/registry", ".cache/pip", ".cache/uv", ".local/share/pnpm"]
    {
        assert!(!fixture.home(cache).exists(), "{cache}");
    }
}

fn javascript_project() -> Fixture {
    let fixture = fixture_with_tools();
    let manifest = r#"{"name": "app", "scripts": {"test": "node --test"}, "dependencies": {"is-number": "7.0.0"}}"#;
    fixture.user.write("package.json", manifest);
    fixture.user.write(
        "one.test.js",
        "require('node:test')('one', () => require('assert')(require('is-number')(1)))",
    );
    fixture
}

fn python_project() -> Fixture {
    let fixture = fixture_with_tools();
    let test = "import multiprocessing, os, six\n\ndef test_one(tmp_path):\n    \
        (tmp_path / 'a').write_text('a')\n    multiprocessing.Lock()\n    os.openpty()\n";
    fixture.user.write("test_one.py", test);
    fixture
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
    let fixture = javascript_project();
    installs_and_tests(&fixture, "pnpm install", "pnpm add ms", "pnpm test", "pass 1");
}

#[test]
#[ignore = "needs the network; .ci/run runs it"]
fn pip() {
    let fixture = python_project();
    fixture.user.write("requirements.txt", "pytest\nsix\n");
    let setup = "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt";
    installs_and_tests(
        &fixture,
        setup,
        ".venv/bin/pip install idna",
        ".venv/bin/pytest",
        "1 passed",
    );
}

#[test]
#[ignore = "needs the network; .ci/run runs it"]
fn uv() {
    let fixture = python_project();
    let manifest = "[project]\nname = 'app'\nversion = '1'\nrequires-python = '>=3.10'\ndependencies = ['pytest', 'six']\n";
    fixture.user.write("pyproject.toml", manifest);
    installs_and_tests(&fixture, "uv sync", "uv add idna", "uv run pytest", "1 passed");
}

#[test]
#[ignore = "needs the network; .ci/run runs it"]
fn cargo() {
    let fixture = fixture_with_tools();
    fixture.user.write(
        "Cargo.toml",
        "[package]\nname = 'app'\nedition = '2024'\n[dependencies]\nitoa = '1'\n",
    );
    let code = "//! ```\n//! assert!(true);\n//! ```\n#[test]\nfn one() { assert_eq!(itoa::Buffer::new().format(1), \"1\") }";
    fixture.user.write("src/lib.rs", code);
    installs_and_tests(
        &fixture,
        "cargo fetch",
        "cargo add either",
        "cargo test",
        "test one ... ok",
    );
}

/// `setup --yes` alone makes a harmless edit pass with a diff of one file, and a breaking one fail.
#[track_caller]
fn works_after_setup(fixture: &Fixture, tool: &str, source: &str) {
    fixture.configure_without_rules("[workspace]\ncheck_retries = 0");
    let ran = fixture.user.exits(0, &["setup", "--yes"]);
    assert!(ran.stderr.contains(&format!("From {tool}:")), "{ran:#?}");
    assert_eq!(ran.stderr.matches("From ").count(), 1, "{ran:#?}");
    fixture.run(0, &[], &["echo two >>notes.txt"]);
    let changed = fixture.user.exits(0, &["diff", "--json"]).json();
    assert_eq!(changed.as_array().unwrap().len(), 1, "{changed:#}");
    fixture.run(4, &[], &[&format!("echo '(((' >>{source}")]);
}

/// A project that ignores nothing.
fn project_of(files: &[(&str, &str)]) -> Fixture {
    let fixture = fixture_with_tools();
    fixture.user.write(".gitignore", "");
    for (path, text) in files {
        fixture.user.write(path, text);
    }
    fixture
}

/// Makes the lockfile as the user would have, and leaves nothing else.
#[track_caller]
fn lock(fixture: &Fixture, command: &str) {
    let product = fixture.user.command([""; 0]);
    let mut shell = Command::new("sh");
    shell.env_clear().envs(product.get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell.args([
        "-c",
        &format!("{command} && rm -rf node_modules lib/node_modules .venv .pdm-python"),
    ]);
    let output = shell.current_dir(fixture.user.project()).output().unwrap();
    assert!(output.status.success(), "{output:#?}");
}

#[test]
#[ignore = "needs the network and package managers; .ci/run runs it"]
fn setup_handles_workspaces_of_each_javascript_package_manager() {
    let member = r#"{"name": "lib", "version": "1.0.0", "scripts": {"test": "node test.js"}, "dependencies": {"is-number": "7.0.0"}}"#;
    for (tool, install) in
        [("npm", "npm install"), ("pnpm", "pnpm install"), ("Yarn", "yarn"), ("Bun", "bun install")]
    {
        let fixture = project_of(&[
            ("package.json", r#"{"private": true, "workspaces": ["lib"]}"#),
            ("pnpm-workspace.yaml", "packages: [lib]"),
            ("lib/package.json", member),
            ("lib/index.js", "module.exports = require('is-number')\n"),
            ("lib/test.js", "require('assert')(require('./index.js')(1))\n"),
        ]);
        lock(&fixture, install);
        works_after_setup(&fixture, tool, "lib/index.js");
    }
}

#[test]
#[ignore = "needs the network and package managers; .ci/run runs it"]
fn setup_handles_each_python_tool() {
    let project = "[project]\nname = 'app'\nversion = '1'\nrequires-python = '>=3.10'\n";
    let build = "[build-system]\nrequires = ['flit_core']\nbuild-backend = 'flit_core.buildapi'\n";
    let extras = format!(
        "{project}description = ''\noptional-dependencies.test = ['pytest', 'six']\n{build}"
    );
    let groups = format!(
        "{project}description = ''\n[dependency-groups]\ntest = ['pytest', 'six']\n{build}"
    );
    let cases = [
        ("pip", ("pyproject.toml", &*groups), "true"),
        ("pip", ("requirements.txt", "six"), "true"),
        ("uv", ("pyproject.toml", &extras), "uv lock"),
        ("Poetry", ("pyproject.toml", &extras), "poetry lock"),
        ("PDM", ("pyproject.toml", &extras), "pdm lock --group test"),
    ];
    for (tool, manifest, locking) in cases {
        let test = ("tests/test_app.py", "import app, six\ndef test_one(): assert app.ONE == 1\n");
        let fixture = project_of(&[manifest, ("app/__init__.py", "ONE = 1\n"), test]);
        lock(&fixture, locking);
        works_after_setup(&fixture, tool, "app/__init__.py");
    }
}

#[test]
#[ignore = "needs the network and package managers; .ci/run runs it"]
fn setup_handles_compiled_languages_and_ruby() {
    let c = ("main.c", "int main(void) { return 0; }\n");
    let cmake =
        "cmake_minimum_required(VERSION 3.20)\nproject(app C)\nadd_executable(app main.c)\n";
    let rake =
        "require 'rake/testtask'\nRake::TestTask.new { |task| task.pattern = 'test/*.rb' }\n";
    let cases: [(&str, &[(&str, &str)]); 4] = [
        ("Make", &[c, ("Makefile", "app: main.c\n\tcc -o app main.c\n")]),
        ("CMake", &[c, ("CMakeLists.txt", cmake)]),
        ("Go", &[("app.go", "package app\n"), ("go.mod", "module app\n\ngo 1.19\n")]),
        (
            "Bundler",
            &[
                ("lib/app.rb", "ONE = 1\n"),
                ("Gemfile", "gem 'rake'\n"),
                ("Rakefile", rake),
                ("test/one.rb", "require 'app'\nraise unless ONE == 1\n"),
            ],
        ),
    ];
    for (tool, files) in cases {
        works_after_setup(&project_of(files), tool, files[0].0);
    }
}

#[test]
#[ignore = "needs the network and package managers; .ci/run runs it"]
fn setup_opens_the_sibling_that_a_cargo_project_depends_on() {
    let package = |name| format!("[package]\nname = '{name}'\nedition = '2021'\n");
    let manifest = package("app") + "[dependencies]\ncommon = { path = '../common' }\n";
    let fixture = project_of(&[
        ("Cargo.toml", &manifest),
        ("src/lib.rs", "pub use common::ONE;\n"),
        ("../common/Cargo.toml", &package("common")),
        ("../common/src/lib.rs", "pub const ONE: u8 = 1;\n"),
    ]);
    works_after_setup(&fixture, "Cargo", "src/lib.rs");
    assert!(fixture.user.read(fixture.user.places().user_config()).contains("/common\"]"));
}

#[test]
#[ignore = "needs the network and package managers; .ci/run runs it"]
fn an_agents_first_cargo_build_reuses_the_dependencies_that_the_proof_built() {
    let manifest = "[package]\nname = 'app'\nedition = '2021'\n[dependencies]\nitoa = '1'\n";
    let fixture =
        project_of(&[("Cargo.toml", manifest), ("src/lib.rs", "pub use itoa::Buffer;\n")]);
    fixture.user.write(".gitignore", "target\n");
    fixture.user.exits(0, &["setup", "--yes"]);
    fixture.run(0, &[], &["cargo test"]);
    let output = &fixture.outputs()[0];
    assert!(output.contains("Compiling app") && !output.contains("Compiling itoa"), "{output}");
}
