//! Which hosts count as the project's package registries.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, SystemTime};

use harness_tui::permissions::Effect;
use harness_tui::sandbox::Privilege::{Granted, Logins, Minimal};

use super::fixture::*;
use crate::support::until;

/// Project files that name `yes.test` as a registry. Some also mention `no.test`, in a field that
/// is not a registry.
const PROJECT_FILES: [(&str, &str); 17] = [
    (
        "package-lock.json",
        r#"{"packages": {"node_modules/a": {"resolved": "https://yes.test/a.tgz",
            "funding": {"url": "https://no.test", "resolved": "https://no.test"}}}}"#,
    ),
    (
        "apps/web/package-lock.json",
        r#"{"dependencies": {"a": {"resolved": "git+https://yes.test/a.git"}}}"#,
    ),
    (
        "pnpm-lock.yaml",
        "packages:\n  a@1:\n    resolution: {integrity: x, tarball: https://yes.test/a.tgz}\n    \
         deprecated: see https://no.test\n",
    ),
    ("yarn.lock", "# https://no.test\na@1:\n  resolved \"https://yes.test/a.tgz#1\"\n"),
    ("yarn.lock", "\"a@1\":\n  resolution: \"a@https://yes.test/a.tgz\"\n"),
    (
        "bun.lock",
        "    \"a\": [\"a@1\", \"https://yes.test/a.tgz\", { \"x\": \"https://no.test\" }],",
    ),
    (".npmrc", "@a:registry=https://yes.test/\n# registry=https://no.test\nproxy=http://no.test"),
    (".yarnrc.yml", "npmScopes:\n  a:\n    npmRegistryServer: \"https://yes.test\"\n"),
    ("uv.lock", "[[package]]\nwheels = [{ url = 'https://yes.test/a.whl' }]\n"),
    (
        "poetry.lock",
        "[[package]]\ndescription = 'https://no.test'\nsource.url = 'https://yes.test'",
    ),
    ("Pipfile.lock", r#"{"_meta": {"sources": [{"url": "https://yes.test/simple"}]}}"#),
    ("requirements-dev.txt", "--extra-index-url https://yes.test/simple\na # https://no.test\n"),
    (
        "pyproject.toml",
        "project.urls.home = 'https://no.test'\n[[tool.uv.index]]\nurl = 'https://yes.test'",
    ),
    (
        "Cargo.lock",
        "source = \"registry+https://no.test/index\"\nsource = \"sparse+https://yes.test/\"\n",
    ),
    (".cargo/config.toml", "[registries.a]\nindex = 'sparse+https://yes.test/'"),
    ("Gemfile.lock", "GEM\n  remote: https://yes.test/\n"),
    (
        "composer.lock",
        r#"{"packages": [{"dist": {"url": "https://yes.test/a"}, "homepage": "https://no.test"}]}"#,
    ),
];

/// For each case: a marker file for the project, and the path and text of a user's settings file
/// that names `yes.test` for that ecosystem.
const USER_FILES: [(&str, &str, &str); 7] = [
    ("package.json", ".npmrc", "registry = https://me:secret@yes.test/npm/"),
    ("package.json", ".bunfig.toml", "install.scopes.a = { url = 'https://yes.test' }"),
    ("setup.py", ".config/pip/pip.conf", "[global]\nextra-index-url =\n  https://yes.test\n"),
    ("pyproject.toml", ".config/uv/uv.toml", "[[index]]\nurl = 'https://yes.test'"),
    ("Cargo.toml", ".cargo/config.toml", "[source.a]\nregistry = 'sparse+https://yes.test/'"),
    ("go.mod", ".config/go/env", "GOPROXY=https://a.test|https://yes.test,direct"),
    ("pom.xml", ".m2/settings.xml", "<mirror>\n <id>a</id>\n <url>https://yes.test</url></mirror>"),
];

/// Installs a shell script as a program, ahead of the others on the `PATH`.
fn install(fixture: &mut Fixture, path: &str, script: &str) {
    // A file that this process has had open for writing may be too busy to run, so a child copies
    // it.
    fixture.write(&format!("{path}.text"), &format!("#!/bin/sh\n{script}\n"));
    let (text, program) = (fixture.path(&format!("{path}.text")), fixture.path(path));
    assert!(std::process::Command::new("cp").args([&text, &program]).status().unwrap().success());
    fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
    let others = fixture.variables.get("PATH").cloned().unwrap_or_default();
    fixture.set("PATH", &format!("{}:{others}", program.parent().unwrap().display()));
}

#[tokio::test]
async fn only_the_download_addresses_in_the_projects_files_count() {
    for (path, text) in PROJECT_FILES {
        let fixture = Fixture::new();
        fixture.write("project/.gitignore", "*.lock\n");
        fixture.write(&format!("project/{path}"), text);
        fixture.write("project/node_modules/a/.npmrc", "registry=https://no.test");
        let command = fixture.command(Minimal);
        assert!(command.reaches("yes.test").await, "{path}");
        assert!(
            !command.reaches("no.test").await && !command.reaches("yes.test:22").await,
            "{path}"
        );
    }
}

#[tokio::test]
async fn the_top_of_the_repository_counts() {
    let fixture = Fixture::new();
    fixture.write(".npmrc", "registry=https://yes.test");
    assert!(!fixture.command(Minimal).reaches("yes.test").await);
    fixture.write(".git/HEAD", "");
    // The home folder is inside this repository, so it counts as a repository of dotfiles.
    assert!(!fixture.command(Minimal).reaches("yes.test").await);
    fixture.write("project/.git/HEAD", "");
    fixture.write("project/.npmrc", "registry=https://yes.test");
    fixture.write("project/app/package.json", "{}");
    let network = fixture.network_of("project/app", Default::default());
    assert!(Command::start(&network.for_attempt(None), Minimal).reaches("yes.test").await);
}

#[tokio::test]
async fn a_file_that_changes_during_the_run_names_no_registry() {
    let fixture = Fixture::new();
    let command = fixture.command(Minimal);
    // The clock of a file system is coarser than the system's.
    let later = SystemTime::now() + Duration::from_millis(1);
    until(|| {
        fixture.write("project/.npmrc", "registry=https://late.test");
        fixture.path("project/.npmrc").metadata().unwrap().modified().unwrap() > later
    });
    assert!(!command.reaches("late.test").await);
}

#[tokio::test]
async fn the_users_settings_count_for_the_ecosystems_that_the_project_uses() {
    for (marker, path, text) in USER_FILES {
        let fixture = Fixture::new();
        fixture.write(&format!("home/{path}"), text);
        assert!(!fixture.command(Minimal).reaches("yes.test").await, "{path}");
        fixture.write(&format!("project/{marker}"), "");
        assert!(fixture.command(Minimal).reaches("yes.test").await, "{path}");
    }
}

#[tokio::test]
async fn only_the_users_settings_open_a_local_registry() {
    let mut fixture = Fixture::new();
    let theirs = Server::start();
    let users = Server::start();
    fixture.config.sandbox.ports = vec![1];
    fixture.write("project/package.json", "{}");
    let port = theirs.port;
    let npmrc = format!("registry=http://localhost:{port}\n@a:registry=http://{LOCAL_NAME}:{port}");
    fixture.write("project/.npmrc", &npmrc);
    fixture.set("NPM_CONFIG_REGISTRY", &format!("http://localhost:{}/", users.port));
    let attempt = fixture.network().for_attempt(None);
    assert_eq!(attempt.local_ports(Minimal), [users.port]);
    assert_eq!(attempt.local_ports(Granted), [1, users.port]);
    let command = Command::start(&attempt, Minimal);
    assert!(command.reaches(&format!("localhost:{}", users.port)).await);
    for host in ["localhost", LOCAL_NAME] {
        assert!(!command.reaches(&format!("{host}:{port}")).await);
    }
}

#[tokio::test]
async fn a_program_is_asked_once_when_needed_and_outside_the_project() {
    let mut fixture = Fixture::allowing(&["listed.test"]);
    let log = fixture.path("log");
    fixture.write("project/go.mod", "");
    let script = format!(
        "echo \"$PWD $GOFLAGS\" >> {}; echo https://proxy.test,direct; echo sum.test+key",
        log.display()
    );
    install(&mut fixture, "bin/go", &script);
    install(&mut fixture, "project/bin/go", "echo https://no.test");
    fixture.set("GOFLAGS", &format!("-toolexec={}", fixture.path("project/tool").display()));
    let command = fixture.command(Minimal);
    assert!(command.reaches("listed.test").await && !log.exists());
    assert!(command.reaches("proxy.test").await && command.reaches("sum.test").await);
    assert!(!command.reaches("no.test").await && !command.reaches("direct").await);
    let log = fs::read_to_string(log).unwrap();
    assert!(log.lines().count() == 1 && !log.contains("/project"), "{log}");
}

#[tokio::test]
#[ignore = "needs curl; .ci/run runs it"]
async fn the_hosts_that_a_program_downloads_from_count() {
    let mut fixture = Fixture::new();
    fixture.config.permissions.add(Effect::Deny, ["Network(denied.test)"]);
    fixture.write("project/Cargo.toml", "");
    let script = r#"PATH=/usr/bin:/bin
        curl -q -s http://index.test/ http://denied.test/ http://files.test/
        curl -q -s --proxy "http://${http_proxy#*@}" http://stranger.test/"#;
    install(&mut fixture, "bin/cargo", script);
    let command = fixture.command(Minimal);
    assert!(command.reaches("files.test").await && command.reaches("index.test").await);
    assert!(!command.reaches("stranger.test").await);
    assert!(!fixture.user_proxy.heads().concat().contains("denied.test"));
}

#[tokio::test]
async fn what_the_set_up_contacts_counts_in_this_run_and_in_later_ones() {
    let fixture = Fixture::new();
    let server = Server::start();
    let attempt = fixture.network().for_attempt(None);
    let (set_up, command) = (Command::start(&attempt, Logins), Command::start(&attempt, Minimal));
    assert!(!command.reaches("a.test").await);
    for host in ["a.test", "b.test:8443", &format!("{LOCAL_NAME}:{}", server.port)] {
        assert!(set_up.reaches(host).await);
    }
    assert_eq!(fs::read_to_string(fixture.path("state/hosts")).unwrap(), "a.test\nb.test:8443\n");
    assert!(
        command.reaches("a.test").await && fixture.command(Minimal).reaches("b.test:8443").await
    );
}
