//! What commands get of the home folder, with and without namespaces.

use std::os::unix::fs::{PermissionsExt as _, symlink};

use super::*;

/// Fills the home folder with a user's tools, settings and secrets.
fn populate_home(fixture: &mut Fixture) {
    let program = |path: &str, text: &str| {
        let path = fixture.user.write(fixture.home(path), format!("#!/bin/sh\n{text}\n"));
        std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755)).unwrap();
    };
    program(".deploy/bin/deploy", "cat $(dirname $0)/../lib/data");
    program(".local/share/pipx/venvs/lint/bin/lint", "cat $(dirname $(realpath $0))/../pyvenv.cfg");
    program("scripts/check.sh", "true");
    let files = [
        (".deploy/lib/data", "library"),
        (".deploy/login.yml", "PRIVATE"),
        (".local/share/pipx/venvs/lint/pyvenv.cfg", "virtualenv"),
        (".local/bin/.keep", ""),
        (".netrc", "PRIVATE"),
        (".cargo/credentials.toml", "PRIVATE"),
        (".cache/browser/cookies", "PRIVATE"),
        ("other-project/.env", "PRIVATE"),
        ("dotfiles/npmrc", "registry=https://packages.test/\n//packages.test/:_authToken=PRIVATE"),
        ("dotfiles/secrets.sh", "PRIVATE"),
        (".npm/package", "users"),
    ];
    for (path, text) in files {
        fixture.user.write(fixture.home(path), text);
    }
    symlink("dotfiles/npmrc", fixture.home(".npmrc")).unwrap();
    symlink("../share/pipx/venvs/lint/bin/lint", fixture.home(".local/bin/lint")).unwrap();
    let home = fixture.user.home().display().to_string();
    fixture.user.env("PATH", &format!("{home}/.deploy/bin:{home}/.local/bin:/usr/bin:/bin"));
    fixture
        .user
        .env("GITHUB_TOKEN", "PRIVATE")
        .env("PIP_INDEX_URL", "https://me:PRIVATE@packages.test/");
    fixture.configure("[workspace]\ncheck = '~/scripts/check.sh'");
}

fn tools_work_and_secrets_stay_hidden(mut fixture: Fixture) {
    populate_home(&mut fixture);
    let home = fixture.user.home().display().to_string();
    let search =
        format!("env; grep -rs PRIVATE ~/ {home}/; cat ~/.npmrc ~/.netrc ~/.cache/*/*; true");
    let commands = [
        "deploy && lint",
        "echo $PIP_INDEX_URL; head -1 ~/.npmrc",
        &search,
        "echo agents >~/.npm/package && mkdir -p ~/.cache/tool && touch made",
        "cat ~/.npm/package",
        &format!("touch {home}/outside"),
    ];
    fixture.run(0, &[], &commands);
    let outputs = fixture.outputs();
    assert_eq!(outputs[0], "libraryvirtualenv");
    assert_eq!(outputs[1], "https://packages.test/\nregistry=https://packages.test/");
    assert!(!outputs[2].contains("PRIVATE"), "{}", outputs[2]);
    assert_eq!(outputs[3..5], ["[no output]", "agents"]);
    assert!(outputs[5].contains(HINT), "{}", outputs[5]);
    assert_eq!(fixture.user.read(fixture.home(".npm/package")), "users");
    assert!(!fixture.home(".cache/tool").exists() && !fixture.home("outside").exists());
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn toolchains_are_visible_and_logins_are_not() {
    tools_work_and_secrets_stay_hidden(Fixture::new());
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs Landlock; .ci/run runs it"]
fn the_same_holds_with_landlock_alone() {
    tools_work_and_secrets_stay_hidden(Fixture::without_system_calls(&[libc::SYS_unshare]));
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn the_check_reads_the_users_cache_and_not_what_an_agent_wrote_there() {
    let fixture = Fixture::new();
    fixture.user.write(fixture.home(".npm/package"), "users");
    fixture.configure("[workspace]\ncheck = 'grep users ~/.npm/package'");
    fixture.run(0, &[], &["cat ~/.npm/package && echo agents >~/.npm/package && touch made"]);
    assert_eq!(fixture.outputs(), ["users"]);
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs Landlock; .ci/run runs it"]
fn a_weaker_sandbox_asks_and_says_why() {
    let cases = [
        (&[libc::SYS_unshare][..], "Landlock guards your files"),
        (&[libc::SYS_mount_setattr], "Landlock guards your files"),
        (&[libc::SYS_unshare, libc::SYS_landlock_create_ruleset], "there is no sandbox"),
    ];
    for (missing_calls, says) in cases {
        let mut fixture = Fixture::without_system_calls(missing_calls);
        fixture.user.env("GITHUB_TOKEN", "PRIVATE");
        fixture.configure_without_rules("[permissions]\nallow = ['Bash(env)']");
        let ran = fixture.run(0, &[], &["touch made", "env"]);
        let outputs = fixture.outputs();
        assert!(outputs[0].contains("nobody is there"), "{outputs:#?}");
        assert!(outputs[1].contains("PATH=") && !outputs[1].contains("PRIVATE"), "{outputs:#?}");
        let doctor = fixture.user.exits(0, &["doctor", "mock"]).stdout;
        for told in [&ran.stderr, &doctor] {
            assert!(told.contains(says) && told.contains("allow user namespaces"), "{told}");
        }
    }
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs user namespaces; .ci/run runs it"]
fn namespaces_alone_seal_the_sandbox() {
    let fixture = Fixture::without_system_calls(&[libc::SYS_landlock_create_ruleset]);
    let _service = std::os::unix::net::UnixListener::bind(
        fixture.user.write(fixture.home("shown/file"), "").with_file_name("socket"),
    )
    .unwrap();
    fixture.configure_without_rules("[sandbox]\nread = ['~/shown']");
    let connect = "perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new(Peer => shift) or die $!' ~/shown/socket";
    let signal = format!("kill -0 {}", std::process::id());
    fixture.run(
        0,
        &[],
        &["touch made && cat ~/shown/file", connect, &signal, "touch ~/shown/file"],
    );
    let failed: Vec<_> =
        fixture.outputs().iter().map(|output| output.contains("[exit code")).collect();
    assert_eq!(failed, [false, true, true, true], "{:#?}", fixture.outputs());
}
