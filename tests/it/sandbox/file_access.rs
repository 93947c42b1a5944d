//! What each kind of command may read and write.

use std::collections::BTreeSet;
use std::os::unix::fs::symlink;

use super::*;

const STATE: &str = "~/.local/state/harness-tui";
const BINARY: &str = env!("CARGO_BIN_EXE_harness-tui");

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn a_command_writes_only_where_its_work_is() {
    let fixture = Fixture::new();
    fixture.user.write(fixture.home(".cargo/bin/tool"), "");
    fixture.user.write(fixture.home(".cargo/registry/index"), "");
    fixture.user.write(".agents/skills/knots/SKILL.md", "Tie.");
    fixture.user.write(".agents/developer/old.md", "");
    let project = fixture.user.project().display().to_string();
    fixture.assert_access(
        &[],
        &[
            "mkdir -p a/b && echo 1 >a/b/c && mv a/b/c a && sed -i s/one/two/ notes.txt",
            "echo kept >$TMPDIR/note && echo 1 >/dev/null && echo 1 >/dev/stderr",
            "grep kept $TMPDIR/note",
            "touch ~/.cargo/registry/new",
            &format!("cd {project}/.harness/blackboard/* && echo 1 >plan.md"),
            &format!("echo 1 >{project}/.agents/developer/new.md"),
            // At the checkout's path, a command finds its worktree.
            &format!("echo mine >{project}/notes.txt && grep mine notes.txt"),
            &format!("echo 1 >{project}/.harness/config.toml"),
        ],
        &[
            "echo 1 >~/outside",
            "ln -s ~ way && echo 1 >way/outside",
            "echo 1 >$TMPDIR/../outside",
            &format!("echo 1 >{project}/.agents/rules.md"),
            "echo 1 >~/.cargo/bin/tool",
            &format!("echo 1 >{project}/.agents/skills/knots/SKILL.md"),
            &format!("rm -r {STATE}/anchors"),
            &format!("mkdir {STATE}/trust"),
            &format!("cd {STATE}/workspaces/*/git && echo 1 >>config"),
        ],
    );
    fixture.user.exits(0, &["verify"]);
    assert_eq!(fixture.user.read("notes.txt"), "one\n");
    assert_eq!(fixture.user.read(".agents/developer/new.md"), "1\n");
    assert!(!fixture.user.project().join(".harness/config.toml").exists());
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn a_command_reads_no_key() {
    let fixture = Fixture::new();
    for file in [".ssh/config", "dotfiles/key", "dotfiles/plain", ".bashrc", ".codex/auth.json"] {
        fixture.user.write(fixture.home(file), "text");
    }
    symlink(fixture.home("dotfiles/key"), fixture.home(".ssh/linked")).unwrap();
    symlink(fixture.user.home(), fixture.home("again")).unwrap();
    fixture.user.write(fixture.user.places().state.join("memory/other.db"), "text");
    for flags in [&[][..], &["--in-place"]] {
        fixture.assert_access(
            flags,
            &["cat /etc/passwd", "! grep -as MOCK_KEY= /proc/*/environ | grep -a dummy"],
            &[
                &format!("cat {STATE}/keys/signing-key"),
                &format!("cat {STATE}/keys/operator-token"),
                &format!("cat {STATE}/memory/other.db"),
                "cat ~/.ssh/config",
                "cat ~/again/.ssh/config",
                "cat ~/dotfiles/key",
                "cat ~/.bashrc",
                "cat ~/.codex/auth.json",
                "cat ~/../config.toml",
                "cat ~/dotfiles/plain",
                "echo 1 >~/outside",
            ],
        );
    }
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn in_place_a_link_in_the_blackboards_place_opens_nothing() {
    let fixture = Fixture::new();
    fixture.user.write(fixture.home("papers/will"), "");
    let swap = "for b in .harness/blackboard/*; do mv $b aside; ln -s ~/papers $b; done";
    let back = "for b in .harness/blackboard/*; do rm $b; mv aside $b; done; echo 1 >~/outside";
    fixture.assert_access(&["--in-place"], &[swap], &["echo 1 >~/papers/will", back]);
}

#[test]
fn git_works_in_a_worktree() {
    let fixture = Fixture::new();
    fixture.run_unsandboxed(BEGIN);
    let commands = [
        "echo two >>notes.txt && git status --short | grep 'M notes.txt'",
        "git diff | grep +two",
        "git log -p | grep Begin",
        "git commit -am More",
    ];
    fixture.assert_access(&[], &commands, &[]);
}

#[test]
#[ignore = "needs a sandbox and ssh-keygen; .ci/run runs it"]
fn a_commit_that_can_not_be_signed_is_explained() {
    let fixture = Fixture::new();
    let key = fixture.home(".ssh/id");
    fixture.run_unsandboxed(BEGIN);
    fixture.run_unsandboxed("mkdir ~/.ssh && ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id");
    let signing = format!(
        "[user]\nname = T\nemail = t@example.com\nsigningKey = {}\n\
         [commit]\ngpgSign = true\n[gpg]\nformat = ssh\n",
        key.display()
    );
    fixture.user.write(fixture.home(".gitconfig"), signing);
    let commit = ["git commit --allow-empty -m More"];
    fixture.assert_access(&[], &commit, &[]);
    fixture.assert_access(&["--in-place"], &[], &commit);
    fixture.configure("[sandbox]\nread = '~/.ssh'");
    fixture.assert_access(&["--in-place"], &commit, &[]);
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn a_command_can_answer_no_ask_and_trust_nothing() {
    let fixture = Fixture::new();
    fixture.run(3, &["--budget", "0.001"], &["true"]);
    let asks = |run: &str| fixture.user.exits(0, &["show", run, "--json"]).json()["asks"].take();
    let run = fixture.user.exits(0, &["show", "--json"]).json()["run"].as_str().unwrap().to_owned();
    let before = asks(&run);
    let ask = before[0]["id"].as_str().unwrap();
    fixture.user.write(".harness/teams/other.toml", "[[stage]]\nrun = \"true\"");

    let commands = [&format!("answer {ask} stop"), "trust --yes", &format!("reclaim {run} --yes")];
    let commands = commands.map(|args| format!("{BINARY} {args}"));
    fixture.run(0, &["--in-place"], &commands.each_ref().map(String::as_str));
    assert!(
        fixture.outputs().iter().all(|output| output.contains("[exit code")),
        "{:?}",
        fixture.outputs()
    );
    assert_eq!(asks(&run), before);
    fixture.user.exits(0, &["answer", ask, "stop"]);
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn the_check_of_a_live_run_can_not_stop_it() {
    let fixture = Fixture::new();
    let stop = format!("{BINARY} -C {} stop", fixture.user.project().display());
    fixture.configure(&format!("[workspace]\ncheck = '! {stop}'"));
    let ran = fixture.run(0, &[], &["touch made"]);
    assert!(ran.stderr.contains("passed"), "{ran:#?}");
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn the_commands_of_the_config_and_of_teams_are_held_too() {
    let fixture = Fixture::new();
    let probe =
        "echo 1 >~/outside || echo held >>~/open/log; echo ${MOCK_KEY:-keyless} >>~/open/log";
    fixture.user.write(fixture.home("open/log"), "");
    let ran = |what: &str, args: &[&str]| {
        fixture.user.exits(0, args);
        let log = fixture.user.read(fixture.home("open/log"));
        assert!(
            log.starts_with("held\nkeyless\n") && !fixture.home("outside").exists(),
            "{what}: {log}"
        );
        fixture.user.write(fixture.home("open/log"), "");
    };
    fixture.user.write("team.toml", format!("[[stage]]\nrun = '{probe}'"));
    fixture.configure("[sandbox]\nwrite = '~/open'");
    ran("run", &["run", "Do it", "--team", "team.toml"]);
    let solo = ["run", "Do it", "--team", "solo"];
    for (key, args) in [
        ("check", &solo[..]),
        ("setup", &solo),
        ("teardown", &["gc"]),
        ("setup", &["try", "--", "true"]),
    ] {
        fixture.configure(&format!("[sandbox]\nwrite = '~/open'\n[workspace]\n{key} = '{probe}'"));
        ran(key, args);
    }
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn the_commands_of_a_consensus_loop_are_held_too() {
    let fixture = Fixture::new();
    let log = fixture.user.write(fixture.home("open/log"), "");
    let probe = |who: &str| {
        format!("(echo 1 >~/outside) 2>/dev/null || echo {who} ${{MOCK_KEY:-held}} >>~/open/log")
    };
    let [rater, weigher, gate, validator] = ["rater", "weigher", "gate", "validator"].map(probe);
    fixture.configure(&format!(
        "[sandbox]\nwrite = '~/open'\n[workspace]\ncheck = '! test -e made || {gate}'\n[modes]\nmvp.validators = 1\n\
         standard.validators = 1\nenterprise.validators = 1\n\
         [consensus]\nrater = '{rater}'\nweigher = '{weigher}'"
    ));
    let team = format!(
        "[[stage]]\npattern = 'consensus-loop'\nworkers = 'developer'\nowner = 'cfn-owner'\n\
         validators = [{{ name = 'probe', run = '{validator}' }}]"
    );
    fixture.user.write("loop.toml", team);
    *fixture.commands.lock().unwrap() = vec!["touch made".into()];
    // The validator gives no vote, so the loop escalates.
    fixture.user.exits(3, &["run", "Do it", "--team", "loop.toml"]);

    let log = fixture.user.read(log);
    let held = BTreeSet::from(["gate held", "rater held", "validator held", "weigher held"]);
    assert_eq!(log.lines().collect::<BTreeSet<_>>(), held);
    assert!(!fixture.home("outside").exists());
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn a_denial_is_explained_to_the_agent_and_the_operator() {
    let fixture = Fixture::new();
    let ran = fixture.run(0, &[], &["touch ~/outside; echo done", "echo 'Permission denied.'"]);
    let remark = ran.stderr.lines().find(|line| line.contains(HINT));
    assert!(
        remark.is_some_and(|line| line.contains("[sandbox]") && line.contains("outside")),
        "{ran:?}"
    );
    let hinted: Vec<_> = fixture.outputs().iter().map(|output| output.contains(HINT)).collect();
    assert_eq!(hinted, [true, false]);

    fixture.configure("[workspace]\nsetup = 'touch ~/outside'");
    assert!(fixture.run(1, &[], &[]).stderr.contains("[sandbox]"));
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn the_config_opens_and_hides_paths() {
    let fixture = Fixture::new();
    for file in ["data/old", ".ssh/known_hosts", ".ssh/id", "diary"] {
        fixture.user.write(fixture.home(file), "text");
    }
    fixture.configure(
        "[sandbox]\nwrite = '~/data'\nread = ['~/.ssh/known_hosts']\nhide = ['~/diary']",
    );
    fixture.assert_access(
        &[],
        &["mv ~/data/old ~/data/new", "cat ~/.ssh/known_hosts"],
        &["cat ~/.ssh/id", "echo 1 >~/.ssh/known_hosts", "cat ~/diary"],
    );

    fixture.configure("[sandbox]\nwrite = '~/'");
    let (read, write) = (format!("cat {STATE}/keys/signing-key"), format!("rm -r {STATE}/anchors"));
    fixture.assert_access(&[], &["echo 1 >~/diary"], &["cat ~/.ssh/id", &read, &write]);

    fixture.configure("[sandbox]\nwrite = 'data'");
    assert!(fixture.run(2, &[], &[]).stderr.contains("starts with / or ~/"));
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn what_does_not_hold_is_said() {
    let fixture = Fixture::new();
    assert!(!fixture.run(0, &[], &[]).stderr.contains("a command"));
    assert!(fixture.run(0, &["--in-place"], &[]).stderr.contains("can write all of the project"));
    assert!(fixture.user.exits(0, &["doctor", "mock"]).stdout.contains("Sandbox: sealed by"));

    fixture.configure("[sandbox]\nenabled = false");
    let ran = fixture.run(0, &[], &["touch ~/outside"]);
    assert!(fixture.home("outside").exists() && ran.stderr.contains("the sandbox is turned off"));
    assert!(
        fixture.user.exits(0, &["doctor", "mock"]).stdout.contains("the sandbox is turned off")
    );
}

#[test]
fn a_script_that_is_not_executable_is_not_blamed_on_the_sandbox() {
    assert!(!Fixture::new().run(0, &[], &["./notes.txt"]).stderr.contains(HINT));
}

#[test]
fn validate_names_a_path_that_would_stay_closed() {
    let fixture = Fixture::new();
    std::fs::create_dir_all(fixture.home("open")).unwrap();
    fixture.configure("[sandbox]\nwrite = ['~/open', '~/.gradle']");
    let notes = fixture.user.exits(0, &["validate"]).stderr;
    let notes: Vec<_> = notes.lines().collect();
    let [missing] = notes[..] else { panic!("{notes:?}") };
    assert!(missing.contains(".gradle doesn't exist"));
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn a_temp_folder_that_a_killed_hub_left_goes_with_the_next_run() {
    let mut fixture = Fixture::new();
    let temp = fixture.home("temp");
    let (left, users) = (temp.join("harness-tui-step-left/t"), temp.join("harness-notes/t"));
    let held = temp.join("harness-tui-step-held");
    for folder in [&left, &users, &held.join("t")] {
        std::fs::create_dir_all(folder).unwrap();
    }
    let lock = std::fs::File::open(&held).unwrap();
    lock.lock().unwrap();
    fixture.user.env("TMPDIR", temp.to_str().unwrap());
    fixture.run(0, &[], &["touch $TMPDIR/mine"]);
    assert!(!left.exists() && users.exists() && held.exists());
    assert_eq!(temp.read_dir().unwrap().count(), 2);
}

#[test]
fn a_key_in_the_name_of_a_file_is_shown_nowhere() {
    let fixture = Fixture::new();
    let ran = fixture.run(0, &["--json"], &[&format!("echo x > out-{KEY}")]);
    assert!(ran.stdout.contains("out-[redacted]") && !ran.stdout.contains(KEY), "{ran:?}");
    for args in [&["show", "--json"][..], &["diff", "--stat"], &["diff", "--json"], &["apply"]] {
        let shown = fixture.user.exits(0, args).stdout;
        assert!(shown.contains("out-[redacted]") && !shown.contains(KEY), "{shown}");
    }
}
