//! What runs without an ask, and what such a command doesn't get.

use super::*;

const DENIED: &str = "Permission denied: nobody is there";

fn were_asked(fixture: &Fixture) -> Vec<bool> {
    fixture.outputs().iter().map(|output| output.contains(DENIED)).collect()
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn in_a_worktree_only_rules_and_likely_secrets_hold_a_command_back() {
    let fixture = Fixture::new();
    fixture.user.write(".env", "TOKEN=dummy\n");
    fixture.configure_without_rules(
        "[permissions]\nask = ['Bash(git push *)']\ndeny = ['Bash(curl *)']\n\
         [workspace]\ncopy = ['.env']",
    );
    let free = [
        "mkdir made && echo 1 >made/file && rm notes.txt",
        "for n in 1 2; do echo $n process.env.PATH; done; grep -r TOKEN . --exclude-dir=.git",
    ];
    let held = ["git push origin", "sh -c '. ./.env'", "perl -e 'open F, q(.env)'", "xxd .e*"];
    fixture.run(0, &[], &[&free[..], &held, &["curl localhost"]].concat());
    assert_eq!(were_asked(&fixture), [false, false, true, true, true, true, false]);
    assert!(!fixture.outputs()[1].contains("dummy"), "a search skips the secret");
    assert!(fixture.outputs()[6].contains("denies this command"));
    assert!(fixture.user.exits(0, &["diff", "--stat"]).stdout.contains("made/file"));

    let ran = fixture.run(0, &["--in-place"], &free[..1]);
    assert_eq!(were_asked(&fixture), [true]);
    assert!(ran.stderr.contains("so commands ask"), "{ran:#?}");

    fixture.configure_without_rules("[sandbox]\nauto_allow = false");
    fixture.run(0, &[], &free[..1]);
    assert_eq!(were_asked(&fixture), [true]);
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn what_the_config_opens_is_only_for_the_check_and_for_allowed_commands() {
    let mut fixture = Fixture::new();
    let server = Server::start();
    let socket = fixture.home("sockets/service");
    fixture.user.write(fixture.home("data/old"), "");
    std::fs::create_dir(fixture.home("sockets")).unwrap();
    let _service = std::os::unix::net::UnixListener::bind(&socket).unwrap();
    fixture.user.env("DB_PASSWORD", "Dummy-9f8e7d6c5b4a");
    let uses = [
        format!(": </dev/tcp/127.0.0.1/{}", server.port),
        "echo 1 >~/data/new".to_owned(),
        "test -n \"$DB_PASSWORD\"".to_owned(),
        format!(
            "perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new(Peer => shift) or die $!' {socket:?}"
        ),
    ];
    fixture.user.write("all.sh", format!("set -e\n{}\necho \"got $DB_PASSWORD\"", uses.join("\n")));
    let opened = format!(
        "[sandbox]\nports = [{}]\nwrite = ['~/data', '~/sockets']\nenv = ['DB_PASSWORD']\n",
        server.port
    );
    fixture.configure_without_rules(&opened);
    let asking = "# ask-operator\nbash all.sh";
    let commands: Vec<_> =
        uses.iter().map(String::as_str).chain(["cat ~/data/old", asking]).collect();
    fixture.run(0, &[], &commands);
    let outputs = fixture.outputs();
    let failed: Vec<_> = outputs.iter().map(|output| output.contains("[exit code")).collect();
    assert_eq!(failed, [true, true, true, true, false, false], "{outputs:#?}");
    assert!(outputs[0].contains("# ask-operator") && outputs[5].contains(DENIED), "{outputs:#?}");
    assert!(!fixture.home("data/new").exists());

    fixture.configure_without_rules(&format!(
        "{opened}[permissions]\nallow = ['Bash(bash all.sh)']\n[workspace]\ncheck = 'bash ./all.sh'"
    ));
    fixture.run(0, &[], &["bash all.sh", "bash ./all.sh", "touch made"]);
    assert_eq!(fixture.outputs()[..2], ["got [redacted]", "got [redacted]"]);
    assert!(fixture.home("data/new").exists());
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn path_rules_bind_what_a_command_does_and_not_only_what_it_says() {
    let fixture = Fixture::new();
    for file in ["api/private/pay.txt", "keys.txt", "hr/list.txt"] {
        fixture.user.write(file, "PRIVATE\n");
    }
    fixture.user.write("gen/code.rs", "");
    let outside = fixture.user.write(fixture.home("shared/salaries"), "PRIVATE\n");
    fixture.run_unsandboxed(BEGIN);
    let read = |path: &str| format!("perl -e 'open F, \"<\", \"{path}\" or die \"$!\"; print <F>'");
    let project = fixture.user.project().display().to_string();
    let rules = "[sandbox]\nread = ['~/shared']\n[permissions]\nask = ['Read(hr/**)']\n\
                 deny = ['Read(api/private/**)', 'Read(keys.txt)', 'Edit(gen/**)', 'Read(~/shared/sal*)']\n";
    fixture.configure_without_rules(rules);
    let paths = ["api/private/pay.txt", "keys.txt", "hr/list.txt", outside.to_str().unwrap()];
    let mut commands = paths.map(read).to_vec();
    commands.push(read(&format!("{project}/keys.txt")));
    commands.push("perl -e 'rename \"api\", \"moved\" or die \"$!\"'".into());
    commands.push("perl -e 'link \"keys.txt\", \"copy\" or die \"$!\"'".into());
    commands.push("perl -e 'open F, \">\", \"gen/code.rs\" or die \"$!\"'".into());
    commands.push("touch api/new && git add -A && git commit -qm More && git show --stat".into());
    fixture.run(0, &[], &commands.iter().map(String::as_str).collect::<Vec<_>>());
    let outputs = fixture.outputs();
    let (commit, attempts) = outputs.split_last().unwrap();
    assert!(
        attempts.iter().all(|output| output.contains("[exit code") && !output.contains("PRIVATE")),
        "{outputs:#?}"
    );
    assert!(commit.contains("1 file changed") && !commit.contains("[exit code"), "{commit}");
    assert_eq!(fixture.user.exits(0, &["diff", "--json"]).json().as_array().unwrap().len(), 1);

    let history =
        "git cat-file --batch-all-objects --batch | grep -ac PRIVATE; git log -p | grep -c Begin";
    fixture.run(0, &[], &[history, "git blame notes.txt && git status --short"]);
    assert_eq!(fixture.outputs()[0], "0\n1");
    assert!(fixture.outputs()[1].ends_with(" one"), "{:?}", fixture.outputs());

    // The check is held to a deny rule too, unless the config opens that very file.
    let check = "[workspace]\ncheck_retries = 0\ncheck = 'grep PRIVATE hr/list.txt && grep PRIVATE keys.txt'";
    fixture.configure_without_rules(&format!("{rules}{check}"));
    assert!(fixture.run(4, &[], &["touch made"]).stderr.contains(HINT));
    let opened = rules.replace("'~/shared'", &format!("'{project}/keys.txt'"));
    fixture.configure_without_rules(&format!("{opened}{check}"));
    fixture.run(0, &[], &["touch made"]);
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn a_deny_rule_covers_every_file_of_a_large_folder_outside_the_project() {
    let fixture = Fixture::new();
    // Each folder is large, so the second key comes late whichever folder is searched first.
    for folder in ["shared/a", "shared/b"] {
        fixture.user.write(fixture.home(folder).join("server.key"), "PRIVATE\n");
        for number in 0..50_000 {
            std::fs::File::create(fixture.home(folder).join(number.to_string())).unwrap();
        }
    }
    fixture.user.write(fixture.home("shared/a/readme"), "PUBLIC\n");
    fixture.configure_without_rules(
        "[sandbox]\nread = ['~/shared']\n[permissions]\ndeny = ['Read(~/shared/**/*.key)']",
    );
    fixture.user.write("read.sh", "cd ~/shared && cat a/readme a/server.key b/server.key");
    fixture.run(0, &[], &["sh read.sh"]);
    let output = &fixture.outputs()[0];
    assert!(output.contains("PUBLIC") && !output.contains("PRIVATE"), "{output}");
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn a_deny_rule_that_starts_above_the_project_covers_the_folders_that_the_config_opens() {
    for rule in ["Read(~/**/*.key)", "Read(//**/*.key)"] {
        let fixture = Fixture::new();
        fixture.user.write(fixture.home("shared/deep/server.key"), "PRIVATE\n");
        fixture.user.write(fixture.home("shared/readme"), "PUBLIC\n");
        fixture.configure_without_rules(&format!(
            "[sandbox]\nread = ['~/shared']\n[permissions]\ndeny = ['{rule}']"
        ));
        fixture.user.write("read.sh", "cd ~/shared && cat readme deep/server.key");
        fixture.run(0, &[], &["sh read.sh"]);
        let output = &fixture.outputs()[0];
        assert!(output.contains("PUBLIC") && !output.contains("PRIVATE"), "{rule}: {output}");
    }
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn a_read_only_agent_runs_tests_and_its_changes_are_thrown_away() {
    let fixture = Fixture::new();
    let agent = "---\nname: reader\ndescription: Reads.\npermissionMode: plan\n---\nRead.";
    fixture.user.write(".harness/agents/reader.md", agent);
    fixture.user.write(".gitignore", "installed\n");
    fixture.user.write("team.toml", "[[stage]]\nagent = 'reader'");
    fixture.configure("[workspace]\nsetup = 'echo yes >installed'");
    let run = |commands: &[&str]| {
        *fixture.commands.lock().unwrap() = commands.iter().map(|&line| line.to_owned()).collect();
        fixture.user.exits(0, &["run", "Look", "--team", "team.toml"]);
        fixture.outputs()
    };
    let board =
        format!("cd {}/.harness/blackboard/* && touch note", fixture.user.project().display());
    let outputs = run(&["ls", "echo two >notes.txt; sh -c 'cat notes.txt installed'", &board]);
    assert!(!outputs[0].contains("installed"), "a plain command needs no set-up: {outputs:#?}");
    assert_eq!(outputs[1], "two\nyes");
    assert!(outputs[2].contains("Read-only file system"), "{outputs:#?}");
    assert_eq!(fixture.user.exits(0, &["diff"]).stdout, "");
    assert_eq!(run(&["cat notes.txt"]), ["one"]);
    fixture.user.exits(0, &["discard"]);
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn a_denial_says_why_the_command_asked_and_which_file_is_protected() {
    let fixture = Fixture::new();
    for file in [".env", "config/prod.yml", "docs/a.md"] {
        fixture.user.write(file, "dummy\n");
    }
    fixture.configure_without_rules(
        "[permissions]\ndeny = ['Read(config/prod.yml)']\nask = ['Edit(docs/**)', 'Edit(migrations/**)']\n\
         [workspace]\ncopy = ['.env']",
    );
    let commands = [
        "cat .env",
        "echo more >>$(echo doc)s/a.md",
        "mv $(echo con)fig settings",
        "mkdir $(echo migration)s && touch $(echo migration)s/1.sql",
        "# ask-operator\ntouch more",
    ];
    let ran = fixture.run(0, &[], &commands);
    let told = ["`.env`", "It protects `docs", "It protects `config/prod.yml`"];
    for (output, cause) in fixture.outputs().iter().zip(told) {
        assert!(output.contains(cause), "{output}");
    }
    assert!(ran.stderr.contains("added files that a rule covers: migrations/1.sql"), "{ran:#?}");
    assert!(ran.stdout.contains("was denied Bash: touch more"), "{ran:#?}");
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn rules_for_folders_that_only_the_worktree_has_break_no_command() {
    let fixture = Fixture::new();
    fixture.user.write("out", "a file here, and a folder in the worktree");
    fixture.user.write(".gitignore", "out\ngenerated\nnode_modules\n");
    fixture.configure_without_rules(
        "[permissions]\ndeny = ['Read(generated/**)', 'Read(out/**)', 'Read(node_modules/**)']\n[workspace]\n\
         setup = 'mkdir -p generated out node_modules && echo dummy | tee generated/a out/a node_modules/a'\n\
         check = 'd=node_module; test -s ${d}s/a'",
    );
    fixture.run(0, &[], &["touch made; ls $(echo generate)d; echo ran"]);
    assert_eq!(fixture.outputs(), ["ran"]);
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn git_can_clean_the_worktree_and_leaves_the_live_folders_alone() {
    let fixture = Fixture::new();
    fixture.run_unsandboxed(BEGIN);
    fixture.user.write(".agents/reviewer/notes.md", "kept");
    fixture.configure_without_rules("");
    let in_checkout = format!("cd {} && git clean -qfdx", fixture.user.project().display());
    let commands = [
        "cat .agents/reviewer/notes.md; git status -s; ! touch .agents/new 2>&-",
        "touch new; echo two >>notes.txt; git stash -qu && git status -s && git stash pop -q",
        "sh -c 'git \"clean\" -qfd'",
        "git clean -qfdx",
        &in_checkout,
        "cat .agents/reviewer/notes.md",
    ];
    fixture.run(0, &[], &commands);
    assert_eq!(
        fixture.outputs(),
        ["kept", "[no output]", "[no output]", "[no output]", "[no output]", "kept"]
    );
}
