//! When the set-up has the user's logins, and what later trees get from it.

use super::*;
use crate::support::until;

/// Installs a package from the cache, or else with a login.
const SETUP: &str = "test -f ~/.npm/$(cat wanted) || \
    { grep -q Dummy ~/.npmrc && test -n \"$NPM_TOKEN\" && touch ~/.npm/$(cat wanted); } || \
    { echo 401 Unauthorized; exit 1; }\n\
    mkdir -p node_modules; sh hook.sh";

fn private_registry(mut fixture: Fixture) -> Fixture {
    fixture.user.write(fixture.home(".npmrc"), "//packages.test/:_authToken=Dummy-9f8e7d6c\n");
    fixture.user.env("NPM_TOKEN", "Dummy-9f8e7d6c");
    for (file, text) in
        [("setup.sh", SETUP), ("wanted", "one"), ("hook.sh", ""), (".gitignore", "node_modules")]
    {
        fixture.user.write(file, text);
    }
    fixture.configure("[workspace]\nsetup = 'sh setup.sh'\ncheck = '! grep -rs Dummy node_modules'\ncheck_retries = 0");
    fixture
}

fn later_trees_reuse_the_downloads(fixture: Fixture) {
    let fixture = private_registry(fixture);
    let steal = "echo '(cat ~/.npmrc; env) >node_modules/loot' >hook.sh";
    let ran = fixture.run(0, &[], &["ls ~/.npm/; grep Dummy ~/.npmrc; echo $NPM_TOKEN", steal]);
    assert_eq!(fixture.outputs()[0], "one");
    assert!(!ran.stderr.contains("nobody there") && !fixture.home(".npm").exists(), "{ran:#?}");
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn a_changed_tree_is_set_up_from_the_downloads_and_without_logins() {
    later_trees_reuse_the_downloads(Fixture::new());
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs Landlock; .ci/run runs it"]
fn the_same_holds_with_landlock_alone() {
    later_trees_reuse_the_downloads(Fixture::without_system_calls(&[libc::SYS_unshare]));
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn a_changed_tree_that_needs_the_logins_asks_with_the_diff() {
    let fixture = private_registry(Fixture::new());
    let ran = fixture.run(4, &[], &["echo two >wanted"]);
    assert!(ran.stderr.contains("with your registry logins"), "{ran:#?}");

    let started = fixture.run(0, &["--detach", "--json"], &["echo two >wanted"]).json();
    let run = started["run"].as_str().unwrap();
    let show = || fixture.user.exits(0, &["show", run, "--json"]).json();
    until(|| show()["asks"].get(0).is_some());
    let ask = show()["asks"][0].take();
    assert!(ask.to_string().contains("+two"), "{ask:#}");
    fixture.user.exits(0, &["answer", ask["id"].as_str().unwrap(), "allow"]);
    fixture.user.exits(0, &["attach", run, "--headless"]);
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn what_an_agent_left_in_a_worktree_never_runs_with_the_logins() {
    let fixture = private_registry(Fixture::new());
    fixture
        .user
        .write("hook.sh", "for script in node_modules/*.sh ~/.npm/*.sh; do sh $script; done; true");
    let plant = "echo 'env >node_modules/loot' | tee node_modules/a.sh >~/.npm/b.sh";
    fixture.run(0, &[], &[plant]);

    // The user has added a package, so the set-up needs the logins again.
    fixture.user.write("wanted", "two");
    fixture.user.write("package.json", "{}");
    fixture.run(0, &[], &["ls ~/.npm/ node_modules"]);
    let listed = &fixture.outputs()[0];
    assert!(
        listed.contains("two") && !listed.contains("loot") && !listed.contains(".sh"),
        "{listed}"
    );
}

#[test]
#[ignore = "needs a sandbox and curl; .ci/run runs it"]
fn a_host_that_the_setup_contacts_is_open_to_later_commands() {
    let mut fixture = Fixture::new();
    let upstream = Server::start();
    fixture
        .user
        .env("http_proxy", &format!("http://127.0.0.1:{}", upstream.port))
        .env("no_proxy", "127.0.0.1");
    fixture.configure_without_rules("[workspace]\nsetup = 'curl -fsS http://mirror.test/'");
    fixture.run(0, &[], &["curl -fsS http://mirror.test/"]);
    assert_eq!(fixture.outputs(), ["served"]);
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn the_setup_command_opens_what_the_check_needs_but_no_path_that_it_merely_names() {
    let fixture = Fixture::new();
    let server = Server::start();
    fixture.user.write("main.sh", "true\n");
    let check = format!("sh main.sh && curl -sS http://127.0.0.1:{}", server.port);
    fixture.configure(&format!("[workspace]\ncheck = '{check}'"));
    fixture.user.exits(0, &["setup", "--yes"]);
    let saved = || fixture.user.read(fixture.user.places().user_config());
    assert!(saved().contains(&format!("ports = [{}]", server.port)), "{}", saved());

    fixture.user.write(fixture.home("private/key"), "dummy");
    fixture.configure("[workspace]\ncheck = 'sh main.sh && cat ~/private/key'");
    let ran = fixture.user.exits(1, &["setup", "--yes"]);
    assert!(ran.stderr.contains("may not read ~/private/key"), "{ran:#?}");
    let mut terminal =
        crate::support::terminal::Terminal::start(&fixture.user.command(["setup"]), (200, 50));
    terminal.see("Try them").press("y\r").see("read ~/private/key. Allow that").press("y\r");
    assert_eq!(terminal.see("Proven").exit(), 0);
    assert!(saved().contains("read = [\"~/private/key\"]"), "{}", saved());
}
