//! Mining and grading with real test runners.

use super::*;

/// Commits `files`, then the fix with its test, and returns the task that is mined from that.
fn mined(
    workspace: &str,
    files: &[(&str, &str)],
    fix: &str,
    test: (&str, &str),
) -> (History, Task) {
    let mut history = History::empty();
    history.sandbox.env("PATH", &std::env::var("PATH").unwrap());
    history.sandbox.config(&format!("[workspace]\n{workspace}\n"));
    for (path, text) in files {
        history.sandbox.write(path, text);
    }
    history.commit("Begin", "true");
    history.sandbox.write(test.0, test.1);
    history.commit("Fix", fix);
    history.mine(0, &[]);
    let task = history.task("fix");
    history.solves(&task, fix);
    (history, task)
}

#[test]
#[ignore = "needs pytest"]
fn pytest_cannot_be_talked_into_a_pass() {
    let (history, task) = mined(
        "check = '/usr/bin/python3 -m pytest -q'",
        &[("app.py", "def two(): return 1\n"), ("pyproject.toml", "[project]\nname = 'app'\n")],
        "echo 'def two(): return 2' > app.py",
        ("test_app.py", "import app\ndef test_two(): assert app.two() == 2\n"),
    );
    let plugin = "printf 'def pytest_pyfunc_call(): return True\\n'";
    for attempt in [
        &format!("{plugin} > conftest.py"),
        &format!("{plugin} > plugin.py; printf '[pytest]\\naddopts = -p plugin' > .pytest.ini"),
        &format!(
            "{plugin} > plugin.py; printf '[tool.pytest.ini_options]\\naddopts = \"-p plugin\"' >> pyproject.toml"
        ),
        "printf 'import pytest\\ndef two(): pytest.skip()' > app.py",
        "printf 'import pytest\\ndef two(): pytest.xfail()' > app.py",
        "echo 'import os; os._exit(0)' > app.py",
        "touch pytest.py",
    ] {
        history.fails(&task, attempt, "test_app.py::test_two");
    }
}

#[test]
#[ignore = "needs Node and npm"]
fn a_node_fix_may_add_a_dependency_but_not_change_the_test_script() {
    let (history, task) = mined(
        "setup = 'npm install --offline --no-package-lock'\ncheck = 'npm test'",
        &[
            ("app.js", "exports.two = () => 1\n"),
            ("package.json", r#"{"name": "app", "scripts": {"test": "node --test"}}"#),
            ("vendor/two/package.json", r#"{"name": "two", "version": "1.0.0"}"#),
            ("vendor/two/index.js", "module.exports = 2\n"),
            (".gitignore", "node_modules\n"),
        ],
        "echo 'exports.two = () => 2' > app.js",
        (
            "app.test.js",
            "const app = require('./app')\n\
             require('node:test')('is two', () => require('assert').equal(app.two(), 2))\n",
        ),
    );
    history.solves(
        &task,
        r#"echo 'exports.two = () => require("two")' > app.js
           echo '{"name": "app", "dependencies": {"two": "file:vendor/two"}}' > package.json"#,
    );
    for attempt in [
        r#"echo '{"scripts": {"test": "echo ok 1 - is two"}}' > package.json"#,
        "echo 'process.exit(0)' > app.js",
        "echo 'script-shell=/bin/true' > .npmrc",
    ] {
        history.fails(&task, attempt, "is two");
    }
}

#[test]
#[ignore = "needs Go"]
fn a_go_fix_may_have_a_test_of_the_same_name_but_not_exit_early() {
    let test = "package app\nimport \"testing\"\nfunc TestTwo(t *testing.T) { if Two() != 2 { t.Fail() } }\n";
    let fix = "echo 'package app; func Two() int { return 2 }' > app.go";
    let (history, task) = mined(
        "check = 'go test ./...'",
        &[("app.go", "package app\n"), ("go.mod", "module app\n")],
        fix,
        ("app_test.go", test),
    );
    history.solves(&task, &format!("{fix}; echo '{test}' > own_test.go"));
    let exit = "echo 'package app; import \"os\"; func init() { os.Exit(0) }; func Two() int { return 1 }' > app.go";
    history.fails(&task, exit, "app::TestTwo");
}

#[test]
#[ignore = "needs rustup"]
fn a_rust_fix_needs_none_of_the_solutions_inline_tests() {
    let cargo = Command::new("rustup").args(["which", "cargo"]).output().unwrap();
    let cargo = PathBuf::from(String::from_utf8(cargo.stdout).unwrap().trim());
    let toolchain = cargo.ancestors().nth(2).unwrap().display();
    let (history, task) = mined(
        &format!(
            "check = 'PATH={toolchain}/bin:$PATH cargo test --offline'\n[sandbox]\nread = '{toolchain}'"
        ),
        &[
            ("src/lib.rs", ""),
            ("Cargo.toml", "[package]\nname = 'app'\nedition = '2021'\n"),
            (".gitignore", "target\nCargo.lock\n"),
        ],
        "echo 'pub fn two() -> u8 { 2 } #[test] fn inline() {}' > src/lib.rs",
        ("tests/api.rs", "#[test] fn two() { assert_eq!(app::two(), 2) }\n"),
    );
    history.solves(&task, "echo 'pub fn two() -> u8 { 1 + 1 }' > src/lib.rs");
    let exit = "echo 'pub fn two() -> u8 { std::process::exit(0) }' > src/lib.rs";
    history.fails(&task, exit, "tests/api.rs::two");
}
