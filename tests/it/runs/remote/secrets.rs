//! Likely secrets reach a host only if its `send` list names them, whichever way they would travel.

use super::sshd::Remote;
use super::*;

const PRIVATE_KEY: &str = "-----BEGIN OPENSSH PRIVATE KEY-----\nPRIVATE\n";

impl Remote {
    /// Checks that the host's git objects hold `harmless`, and that nothing there holds `PRIVATE`.
    #[track_caller]
    fn assert_host_has_only(&self, harmless: &str) {
        let objects = self.git_on_host("git cat-file --batch-all-objects --batch");
        assert!(objects.contains(harmless) && !objects.contains("PRIVATE"), "{objects}");
        let mut grep = std::process::Command::new("grep");
        let found = grep.args(["-rl", "PRIVATE"]).arg(self.host.home()).output().unwrap();
        assert_eq!(Ran::from(found).stdout, "");
    }
}

#[test]
#[ignore = "needs sshd; .ci/run runs it"]
fn secrets_and_ignored_files_stay_here_unless_they_are_named() {
    let mut remote =
        Remote::new("send = ['local.cfg', 'certs/test.pem']\n[workspace]\ncopy = ['.env.local']\n");
    remote.user.sandbox.env("ANTHROPIC_API_KEY", "dummy-PRIVATE-key-of-the-user");
    let user = &remote.user;
    user.sandbox.write(".gitignore", "local.cfg\n.env.local\nignored.txt\n");
    user.sandbox.write("certs/test.pem", "sent pem\n");
    user.sandbox.write("certs/real.pem", "PRIVATE tracked\n");
    user.sandbox.write("deploy", "-----BEGIN OPENSSH PRIVATE KEY-----\nPRIVATE\n");
    make_repository(user);
    user.sandbox.write("local.cfg", "sent config\n");
    user.sandbox.write(".aws/credentials", "PRIVATE\n");
    user.sandbox.write(".npmrc", "//example.com/:_authToken=PRIVATE\n");
    user.sandbox.write("notes.txt", "key = dummy-PRIVATE-key-of-the-user\n");
    for secret in [".env", ".env.local", "ignored.txt"] {
        user.sandbox.write(secret, "A=PRIVATE\n");
    }

    let task = "With dummy-PRIVATE-key-of-the-user, DO[bash cat local.cfg certs/* > seen.txt]";
    let ran = user.run_on_box(0, task, &["--allow", "Bash"]);
    says(
        &ran.stderr,
        &[".aws/credentials, .env, .npmrc, certs/real.pem, deploy", "workspace.copy: .env.local"],
    );
    user.exits(0, &["message", "Use dummy-PRIVATE-key-of-the-user, and DO[write more.txt]"]);
    user.sandbox.write("later.key", "PRIVATE\n");
    user.sandbox.write("later.txt", "harmless\n");
    user.exits(0, &["rebase"]);
    says(&user.exits(0, &["rebase"]).stderr, &["up to date"]);

    remote.assert_host_has_only("harmless");

    // What was left out doesn't count as deleted.
    user.exits(0, &["apply"]);
    assert_eq!(user.sandbox.read("seen.txt"), "sent config\nsent pem\n");
    assert_eq!(user.git(&["status", "--short", "--untracked-files=no"]), "");
    assert_eq!(user.sandbox.read(".env"), "A=PRIVATE\n");
}

#[test]
#[ignore = "needs sshd; .ci/run runs it"]
fn an_attached_secret_is_refused_unless_it_is_a_file_that_is_sent_anyway() {
    let remote = Remote::new("send = ['.env']\n");
    let user = &remote.user;
    user.sandbox.write(".gitignore", "kept/\n.env\n");
    make_repository(user);
    user.sandbox.write(".env", "\u{feff}MODE=for the host\r\n\n");
    user.run_on_box(0, "Go", &["--attach", ".env"]);
    says(user.model.requests()[0].last_user_text(), &["MODE=for the host"]);

    for (name, text) in [
        (".env", "A=PRIVATE\n"),
        ("key.bak", PRIVATE_KEY),
        ("fenced.md", &format!("{PRIVATE_KEY}```\n")),
        (".npmrc", "//example.com/:_authToken=PRIVATE\n"),
        (".npmrc.old", "//example.com/:_authToken=PRIVATE\n"),
        ("credentials.json~", "PRIVATE\n"),
    ] {
        let path = format!("kept/{name}");
        user.sandbox.write(&path, text);
        let attach = ["--attach", "README.md", "--attach", &path];
        let refusal = format!("attached file {name} looks like a secret");
        says(&user.run_on_box(2, "An open fence:\n```", &attach).stderr, &[&refusal]);
        says(&user.exits(2, &[&["message", "Go"], &attach[..]].concat()).stderr, &[&refusal]);
    }
    user.shell("ln -s kept/.env link.txt");
    says(&user.exits(2, &["message", "Go", "--attach", "link.txt"]).stderr, &["file .env looks"]);
    remote.assert_host_has_only("A sample.");
}

#[test]
#[ignore = "needs sshd; .ci/run runs it"]
fn a_secret_that_was_attached_to_an_earlier_run_is_not_handed_on() {
    let remote = Remote::new("");
    let user = &remote.user;
    user.sandbox.config(&format!("{}[hosts.box]\nssh = 'server'\n", user.model.config("openai")));
    user.sandbox.write(".gitignore", "kept/\n");
    make_repository(user);
    user.sandbox.write("kept/.env", format!("{}A=PRIVATE\n", "# A comment.\n".repeat(2_000)));
    user.sandbox.write("kept/deploy", PRIVATE_KEY);
    user.sandbox.write("kept/crash.log", "a stack trace\n");
    let attach = ["--attach", "kept/.env", "--attach", "kept/crash.log"];
    user.exits(0, &[&["run", "DO[write a.txt]", "--team", "solo"], &attach[..]].concat());
    user.exits(0, &["message", "And this", "--attach", "kept/deploy"]);

    let earlier = user.exits(0, &["show", "--json"]).json();
    user.run_on_box(0, "Go on", &["--from", earlier["run"].as_str().unwrap()]);
    let handed_on = user.model.requests().last().unwrap().body.to_string();
    says(&handed_on, &["[Attached file: .env]", "looks like a secret", "a stack trace"]);
    remote.assert_host_has_only("written");
}

#[test]
#[ignore = "needs sshd; .ci/run runs it"]
fn the_diff_for_a_review_leaves_out_tracked_secrets() {
    let remote = Remote::new("");
    let user = &remote.user;
    user.sandbox.write("secrets.yml", "a: PRIVATE before\n");
    user.sandbox.write("old.tfvars", "PRIVATE deleted\n");
    make_repository(user);
    user.sandbox.write("secrets.yml", "a: PRIVATE after\n");
    user.sandbox.write("README.md", "Changed.\n");
    user.shell("rm old.tfvars");

    let of_secret = ["run", "secrets.yml", "--team", "review-team", "--on", "box"];
    says(
        &user.exits(2, &of_secret).stderr,
        &["nothing to review at secrets.yml", "likely secrets"],
    );

    let id = user.exits(0, &["run", "--team", "review-team", "--on", "box", "--detach"]).stdout;
    until(|| !user.model.requests().is_empty());
    user.exits(0, &["stop", id.trim()]);
    says(&user.model.requests()[0].body.to_string(), &["+Changed."]);
    remote.assert_host_has_only("Changed.");
}
