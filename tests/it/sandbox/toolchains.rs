//! Real builds and tests, as the set-up, the check and a command of the agent's.

use std::path::Path;
use std::process::Command;

use super::*;

/// The check must pass before and after the agent has run it too.
#[track_caller]
fn passes(yard: &Yard, setup: &str, check: &str, says: &str) {
    yard.configure(&format!("[workspace]\nsetup = '{setup}'\ncheck = '{check}'"));
    let ran = yard.start(0, &[], &[&format!("echo two >>notes.txt && {check}")]);
    let output = &yard.outputs()[0];
    assert!(output.contains(says) && !output.contains("[exit code"), "{output}");
    assert!(!output.contains("warn") && !ran.stderr.contains(HINT), "{output}\n{ran:#?}");
}

/// Puts the folder of a real program on the PATH.
fn offer(yard: &mut Yard, program: &str, args: &[&str]) {
    let printed = Command::new(program).args(args).output().unwrap().stdout;
    let path = String::from_utf8(printed).unwrap();
    let folder = Path::new(path.trim()).parent().unwrap().display();
    yard.user.env("PATH", &format!("{folder}:/usr/bin:/bin"));
}

#[test]
#[ignore = "needs rustup; .ci/run runs it"]
fn cargo_fetches_builds_and_tests() {
    let mut yard = Yard::new();
    offer(&mut yard, "rustup", &["which", "cargo"]);
    let manifest = |name| format!("[package]\nname = \"{name}\"\nedition = \"2024\"\n");
    yard.user.write(yard.home("dep/Cargo.toml"), manifest("dep"));
    yard.user.write(yard.home("dep/src/lib.rs"), "pub const ONE: u8 = 1;");
    let begin = "git init -q && git add -A && git -c user.name=T -c user.email=t@example.com commit -qm Begin";
    let mut git = Command::new("sh");
    git.env_clear().env("PATH", "/usr/bin:/bin").current_dir(yard.home("dep"));
    assert!(git.args(["-c", begin]).status().unwrap().success());

    let dep = format!("[dependencies]\ndep.git = \"file://{}\"", yard.home("dep").display());
    yard.user.write("Cargo.toml", manifest("app") + &dep);
    let code =
        "//! ```\n//! assert!(true);\n//! ```\n#[test]\nfn one() { assert_eq!(dep::ONE, 1) }";
    yard.user.write("src/lib.rs", code);
    passes(&yard, "cargo fetch", "cargo test", "test one ... ok");
    assert!(yard.home(".cargo/git/db").exists());
}

#[test]
#[ignore = "needs npm, which .ci/run installs"]
fn npm_installs_and_tests() {
    let mut yard = Yard::new();
    offer(&mut yard, "node", &["-p", "process.execPath"]);
    yard.user.env("npm_config_offline", "true").env("npm_config_update_notifier", "false");
    yard.user.write("dep/package.json", r#"{"name": "dep", "version": "1.0.0"}"#);
    yard.user.write("dep/index.js", "exports.one = 1");
    yard.user.write("package.json", r#"{"name": "app", "scripts": {"test": "node --test"}}"#);
    let test = "require('node:test')('one', () => require('assert').equal(require('dep').one, 1))";
    yard.user.write("one.test.js", test);
    passes(&yard, "npm pack ./dep && npm install --no-audit ./dep-1.0.0.tgz", "npm test", "pass 1");
    assert!(yard.home(".npm/_cacache").exists());
}

#[test]
#[ignore = "needs pytest, which .ci/run installs"]
fn pytest_has_temp_files_shared_memory_and_terminals() {
    let yard = Yard::new();
    let test = "import multiprocessing, os\n\ndef test_one(tmp_path):\n    \
        (tmp_path / 'a').write_text('a')\n    multiprocessing.Lock()\n    os.openpty()\n";
    yard.user.write("test_one.py", test);
    passes(&yard, "true", "python3 -m pytest", "1 passed");
}
