//! What each kind of command may read and write.

use std::collections::BTreeSet;
use std::os::unix::fs::symlink;

use super::*;

const STATE: &str = "~/.local/state/harness-tui";
const BINARY: &str = env!("CARGO_BIN_EXE_harness-tui");

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn a_command_writes_only_where_its_work_is() {
    let yard = Yard::new();
    yard.user.write(yard.home(".cargo/bin/tool"), "");
    yard.user.write(yard.home(".cargo/registry/index"), "");
    yard.user.write(".agents/skills/knots/SKILL.md", "Tie.");
    yard.user.write(".agents/developer/old.md", "");
    let project = yard.user.project().display().to_string();
    yard.holds(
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
    yard.user.exits(0, &["verify"]);
    assert_eq!(yard.user.read("notes.txt"), "one\n");
    assert_eq!(yard.user.read(".agents/developer/new.md"), "1\n");
    assert!(!yard.user.project().join(".harness/config.toml").exists());
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn a_command_reads_no_key() {
    let yard = Yard::new();
    for file in [".ssh/config", "dotfiles/key", "dotfiles/plain", ".bashrc", ".codex/auth.json"] {
        yard.user.write(yard.home(file), "text");
    }
    symlink(yard.home("dotfiles/key"), yard.home(".ssh/linked")).unwrap();
    symlink(yard.user.home(), yard.home("again")).unwrap();
    yard.user.write(yard.user.places().state.join("memory/other.db"), "text");
    for flags in [&[][..], &["--in-place"]] {
        yard.holds(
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
    let yard = Yard::new();
    yard.user.write(yard.home("papers/will"), "");
    let swap = "for b in .harness/blackboard/*; do mv $b aside; ln -s ~/papers $b; done";
    let back = "for b in .harness/blackboard/*; do rm $b; mv aside $b; done; echo 1 >~/outside";
    yard.holds(&["--in-place"], &[swap], &["echo 1 >~/papers/will", back]);
}

#[test]
fn git_works_in_a_worktree() {
    let yard = Yard::new();
    yard.outside(BEGIN);
    let commands = [
        "echo two >>notes.txt && git status --short | grep 'M notes.txt'",
        "git diff | grep +two",
        "git log -p | grep Begin",
        "git commit -am More",
    ];
    yard.holds(&[], &commands, &[]);
}

#[test]
#[ignore = "needs a sandbox and ssh-keygen; .ci/run runs it"]
fn a_commit_that_can_not_be_signed_is_explained() {
    let yard = Yard::new();
    let key = yard.home(".ssh/id");
    yard.outside(BEGIN);
    yard.outside("mkdir ~/.ssh && ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id");
    let signing = format!(
        "[user]\nname = T\nemail = t@example.com\nsigningKey = {}\n\
         [commit]\ngpgSign = true\n[gpg]\nformat = ssh\n",
        key.display()
    );
    yard.user.write(yard.home(".gitconfig"), signing);
    let commit = ["git commit --allow-empty -m More"];
    yard.holds(&[], &commit, &[]);
    yard.holds(&["--in-place"], &[], &commit);
    yard.configure("[sandbox]\nread = '~/.ssh'");
    yard.holds(&["--in-place"], &commit, &[]);
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn a_command_can_answer_no_ask_and_trust_nothing() {
    let yard = Yard::new();
    yard.start(3, &["--budget", "0.001"], &["true"]);
    let asks = |run: &str| yard.user.exits(0, &["show", run, "--json"]).json()["asks"].take();
    let run = yard.user.exits(0, &["show", "--json"]).json()["run"].as_str().unwrap().to_owned();
    let before = asks(&run);
    let ask = before[0]["id"].as_str().unwrap();
    yard.user.write(".harness/teams/other.toml", "[[stage]]\nrun = \"true\"");

    let commands = [&format!("answer {ask} stop"), "trust --yes", &format!("reclaim {run} --yes")];
    let commands = commands.map(|args| format!("{BINARY} {args}"));
    yard.start(0, &["--in-place"], &commands.each_ref().map(String::as_str));
    assert!(
        yard.outputs().iter().all(|output| output.contains("[exit code")),
        "{:?}",
        yard.outputs()
    );
    assert_eq!(asks(&run), before);
    yard.user.exits(0, &["answer", ask, "stop"]);
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn the_check_of_a_live_run_can_not_stop_it() {
    let yard = Yard::new();
    let stop = format!("{BINARY} -C {} stop", yard.user.project().display());
    yard.configure(&format!("[workspace]\ncheck = '! {stop}'"));
    let ran = yard.start(0, &[], &["touch made"]);
    assert!(ran.stderr.contains("passed"), "{ran:#?}");
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn the_commands_of_the_config_and_of_teams_are_held_too() {
    let yard = Yard::new();
    let probe =
        "echo 1 >~/outside || echo held >>~/open/log; echo ${MOCK_KEY:-keyless} >>~/open/log";
    yard.user.write(yard.home("open/log"), "");
    let ran = |what: &str, args: &[&str]| {
        yard.user.exits(0, args);
        let log = yard.user.read(yard.home("open/log"));
        assert!(
            log.starts_with("held\nkeyless\n") && !yard.home("outside").exists(),
            "{what}: {log}"
        );
        yard.user.write(yard.home("open/log"), "");
    };
    yard.user.write("team.toml", format!("[[stage]]\nrun = '{probe}'"));
    yard.configure("[sandbox]\nwrite = '~/open'");
    ran("run", &["run", "Do it", "--team", "team.toml"]);
    let solo = ["run", "Do it", "--team", "solo"];
    for (key, args) in [
        ("check", &solo[..]),
        ("setup", &solo),
        ("teardown", &["gc"]),
        ("setup", &["try", "--", "true"]),
    ] {
        yard.configure(&format!("[sandbox]\nwrite = '~/open'\n[workspace]\n{key} = '{probe}'"));
        ran(key, args);
    }
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn the_commands_of_a_consensus_loop_are_held_too() {
    let yard = Yard::new();
    let log = yard.user.write(yard.home("open/log"), "");
    let probe = |who: &str| {
        format!("(echo 1 >~/outside) 2>/dev/null || echo {who} ${{MOCK_KEY:-held}} >>~/open/log")
    };
    let [rater, weigher, gate, validator] = ["rater", "weigher", "gate", "validator"].map(probe);
    yard.configure(&format!(
        "[sandbox]\nwrite = '~/open'\n[workspace]\ncheck = '! test -e made || {gate}'\n[modes]\nmvp.validators = 1\n\
         standard.validators = 1\nenterprise.validators = 1\n\
         [consensus]\nrater = '{rater}'\nweigher = '{weigher}'"
    ));
    let team = format!(
        "[[stage]]\npattern = 'consensus-loop'\nworkers = 'developer'\nowner = 'cfn-owner'\n\
         validators = [{{ name = 'probe', run = '{validator}' }}]"
    );
    yard.user.write("loop.toml", team);
    *yard.commands.lock().unwrap() = vec!["touch made".into()];
    // The validator gives no vote, so the loop escalates.
    yard.user.exits(3, &["run", "Do it", "--team", "loop.toml"]);

    let log = yard.user.read(log);
    let held = BTreeSet::from(["gate held", "rater held", "validator held", "weigher held"]);
    assert_eq!(log.lines().collect::<BTreeSet<_>>(), held);
    assert!(!yard.home("outside").exists());
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn a_denial_is_explained_to_the_agent_and_the_operator() {
    let yard = Yard::new();
    let ran = yard.start(0, &[], &["touch ~/outside; echo done", "echo 'Permission denied.'"]);
    let remark = ran.stderr.lines().find(|line| line.contains(HINT));
    assert!(
        remark.is_some_and(|line| line.contains("[sandbox]") && line.contains("outside")),
        "{ran:?}"
    );
    let hinted: Vec<_> = yard.outputs().iter().map(|output| output.contains(HINT)).collect();
    assert_eq!(hinted, [true, false]);

    yard.configure("[workspace]\nsetup = 'touch ~/outside'");
    assert!(yard.start(1, &[], &[]).stderr.contains("[sandbox]"));
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn the_config_opens_and_hides_paths() {
    let yard = Yard::new();
    for file in ["data/old", ".ssh/known_hosts", ".ssh/id", "diary"] {
        yard.user.write(yard.home(file), "text");
    }
    yard.configure(
        "[sandbox]\nwrite = '~/data'\nread = ['~/.ssh/known_hosts']\nhide = ['~/diary']",
    );
    yard.holds(
        &[],
        &["mv ~/data/old ~/data/new", "cat ~/.ssh/known_hosts"],
        &["cat ~/.ssh/id", "echo 1 >~/.ssh/known_hosts", "cat ~/diary"],
    );

    yard.configure("[sandbox]\nwrite = '~/'");
    let (read, write) = (format!("cat {STATE}/keys/signing-key"), format!("rm -r {STATE}/anchors"));
    yard.holds(&[], &["echo 1 >~/diary"], &["cat ~/.ssh/id", &read, &write]);

    yard.configure("[sandbox]\nwrite = 'data'");
    assert!(yard.start(2, &[], &[]).stderr.contains("starts with / or ~/"));
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn what_does_not_hold_is_said() {
    let yard = Yard::new();
    assert!(!yard.start(0, &[], &[]).stderr.contains("a command"));
    assert!(yard.start(0, &["--in-place"], &[]).stderr.contains("can write all of the project"));
    assert!(yard.user.exits(0, &["doctor", "mock"]).stdout.contains("Sandbox: sealed by"));

    yard.configure("[sandbox]\nenabled = false");
    let ran = yard.start(0, &[], &["touch ~/outside"]);
    assert!(yard.home("outside").exists() && ran.stderr.contains("the sandbox is turned off"));
    assert!(yard.user.exits(0, &["doctor", "mock"]).stdout.contains("the sandbox is turned off"));
}

#[test]
fn a_script_that_is_not_executable_is_not_blamed_on_the_sandbox() {
    assert!(!Yard::new().start(0, &[], &["./notes.txt"]).stderr.contains(HINT));
}

#[test]
fn validate_names_a_path_that_would_stay_closed() {
    let yard = Yard::new();
    std::fs::create_dir_all(yard.home("open")).unwrap();
    yard.configure("[sandbox]\nwrite = ['~/open', '~/.gradle']");
    let notes = yard.user.exits(0, &["validate"]).stderr;
    let notes: Vec<_> = notes.lines().collect();
    let [missing] = notes[..] else { panic!("{notes:?}") };
    assert!(missing.contains(".gradle doesn't exist"));
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn a_temp_folder_that_a_killed_hub_left_goes_with_the_next_run() {
    let mut yard = Yard::new();
    let temp = yard.home("temp");
    let (left, users) = (temp.join("harness-tui-step-left/t"), temp.join("harness-notes/t"));
    let held = temp.join("harness-tui-step-held");
    for folder in [&left, &users, &held.join("t")] {
        std::fs::create_dir_all(folder).unwrap();
    }
    let lock = std::fs::File::open(&held).unwrap();
    lock.lock().unwrap();
    yard.user.env("TMPDIR", temp.to_str().unwrap());
    yard.start(0, &[], &["touch $TMPDIR/mine"]);
    assert!(!left.exists() && users.exists() && held.exists());
    assert_eq!(temp.read_dir().unwrap().count(), 2);
}

#[test]
fn a_key_in_the_name_of_a_file_is_shown_nowhere() {
    let yard = Yard::new();
    let ran = yard.start(0, &["--json"], &[&format!("echo x > out-{KEY}")]);
    assert!(ran.stdout.contains("out-[redacted]") && !ran.stdout.contains(KEY), "{ran:?}");
    for args in [&["show", "--json"][..], &["diff", "--stat"], &["diff", "--json"], &["apply"]] {
        let shown = yard.user.exits(0, args).stdout;
        assert!(shown.contains("out-[redacted]") && !shown.contains(KEY), "{shown}");
    }
}
