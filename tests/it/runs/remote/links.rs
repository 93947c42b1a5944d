//! A remote run outlasts its link and the user's machine.

use super::sshd::Remote;
use super::*;

#[test]
#[ignore = "needs sshd; .ci/run runs it"]
fn over_a_link_that_is_cut_at_random_points_each_command_is_applied_once() {
    const MESSAGES: usize = 8;
    let remote = Remote::new("");
    let user = &remote.user;
    make_repository(user);
    // Logging in takes about 4,000 bytes, and a whole message about 12,000.
    let mut seed = 22_u64;
    let allowances = std::iter::repeat_with(|| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        3_500 + (seed >> 33) as i64 % 9_000
    });
    // Every third link lasts, so that the run gets on.
    let allowances = allowances
        .zip(1..=200)
        .map(|(bytes, number)| if number % 3 == 0 { i64::MAX } else { bytes });
    remote.network.allowances.lock().unwrap().extend(allowances);
    // A start or a command may be refused before anything of it has been sent.
    let insist = |args: &[&str]| {
        until(|| {
            let ran = user.sandbox.run(args);
            assert!(ran.code == 0 || ran.stderr.contains("can't reach box"), "{ran:#?}");
            assert!(!ran.stderr.contains("may have started"), "{ran:#?}");
            ran.code == 0
        });
    };

    insist(&["run", "DO[write 0.txt]", "--team", "solo", "--on", "box"]);
    for number in 1..=MESSAGES {
        insist(&["message", &format!("DO[write {number}.txt]")]);
    }
    let cuts = (200 - remote.network.allowances.lock().unwrap().len()) * 2 / 3;
    assert!(cuts >= MESSAGES, "{cuts}");

    let shown = user.at_rest();
    assert_eq!(shown["steps"].as_array().unwrap().len(), MESSAGES + 1, "{shown:#}");
    assert_eq!(user.model.requests().len(), 2 * (MESSAGES + 1));
    assert_eq!(user.exits(0, &["runs", "--json"]).json().as_array().unwrap().len(), 1);
    says(&user.exits(0, &["diff", "--stat"]).stdout, &["9 files"]);
    user.exits(0, &["verify"]);
}

#[test]
#[ignore = "needs sshd; .ci/run runs it"]
fn a_command_whose_answer_was_lost_is_not_applied_again_after_a_restart() {
    let remote = Remote::new("");
    let user = &remote.user;
    make_repository(user);
    user.run_on_box(0, "DO[write first.txt]", &[]);
    user.exits(0, &["message", "DO[write second.txt]"]);
    let id = user.at_rest()["run"].as_str().unwrap().to_owned();

    // The outbox is as it was before the host confirmed the message, and has a second one too.
    let layout = user.sandbox.layout();
    let run_id = id.clone().try_into().unwrap();
    let run = harness_tui::store::Journal::open(&layout).unwrap().replay(&run_id).unwrap();
    let sent = |id: &str, text: &str| {
        let command =
            json!({"command": "message", "step": "1", "content": {"text": text, "images": []}});
        serde_json::from_value(json!({"id": id, "command": command})).unwrap()
    };
    let commands = [
        sent(run.accepted_commands.first().unwrap(), "DO[write again.txt]"),
        sent("new", "DO[write third.txt]"),
    ];
    layout.save_unconfirmed_commands(&run_id, &commands.each_ref()).unwrap();

    user.exits(0, &["runs"]);
    user.at_rest();
    user.exits(0, &["resume"]);
    let changed = user.exits(0, &["diff", "--stat"]).stdout;
    assert!(changed.contains("third.txt") && !changed.contains("again.txt"), "{changed}");
}

#[test]
#[ignore = "needs sshd; .ci/run runs it"]
fn a_run_goes_on_while_this_machine_is_off_and_an_ask_waits_for_it() {
    let remote = Remote::new("[permissions]\nask = ['Bash']\n[limits]\npermission_wait = '1s'\n");
    let user = &remote.user;
    make_repository(user);
    let start = |task| user.run_on_box(0, task, &["--detach"]).stdout.trim().to_owned();
    let (working, asking) = (start("DO[wait slow.txt]"), start("DO[bash touch asked.txt]"));
    user.kill_mirrors();
    remote.network.go_down();

    let listed = user.exits(0, &["runs"]);
    says(&listed.stdout, &["running on box"]);
    says(&listed.stderr, &[&format!("run {working} may be out of date: can't reach box")]);
    says(&user.exits(2, &["stop", &working]).stderr, &["can't reach box", "Nothing was sent"]);
    user.kill_mirrors();
    remote.gate.open();
    until(|| remote.host.hubs().is_empty());

    remote.network.come_back();
    assert_eq!(user.exits(0, &["show", &working, "--json"]).json()["status"], "completed");
    says(&user.exits(0, &["diff", &working]).stdout, &["slow.txt"]);
    user.wait_for_status(&asking, "waiting");
    user.exits(0, &["answer", &user.ask(), "allow"]);
    user.exits(0, &["resume", "--detach"]);
    user.wait_for_status(&asking, "completed");
    says(&user.exits(0, &["diff"]).stdout, &["asked.txt"]);
}

#[test]
#[ignore = "needs sshd; .ci/run runs it"]
fn a_hub_that_dies_on_the_host_leaves_its_work_and_a_lost_host_can_be_given_up() {
    let remote = Remote::new("");
    let user = &remote.user;
    make_repository(user);
    let id = user.run_on_box(0, "DO[wait kept.txt]", &["--detach"]).stdout.trim().to_owned();
    user.model.wait_for(|request| !request.tool_results().is_empty());
    rustix::process::kill_process(remote.host.hubs()[0], rustix::process::Signal::KILL).unwrap();
    user.wait_for_status(&id, "interrupted");
    says(&user.exits(0, &["diff", "--step", "1"]).stdout, &["kept.txt"]);

    user.at_rest();
    user.exits(0, &["resume", "--detach"]);
    remote.network.go_down();
    until(|| user.exits(0, &["runs"]).stderr.contains("can't reach box"));
    user.exits(0, &["discard", "--yes"]);
    user.at_rest();
    remote.gate.open();
}

#[test]
#[ignore = "needs sshd; .ci/run runs it"]
fn a_mirror_that_cannot_log_in_is_replaced_by_a_command_that_can() {
    let remote = Remote::new("");
    let user = &remote.user;
    make_repository(user);
    let id = user.run_on_box(0, "DO[wait a.txt]", &["--detach"]).stdout.trim().to_owned();
    user.kill_mirrors();
    remote.gate.open();

    let without_ssh = user.sandbox.command(["runs"]).env("PATH", git_alone(user)).output();
    says(&Ran::from(without_ssh.unwrap()).stderr, &["may be out of date", "can't start `ssh`"]);
    user.wait_for_status(&id, "completed");
}

/// Makes a folder for the PATH that has git and no other program.
fn git_alone(stage: &Stage) -> std::path::PathBuf {
    let folder = stage.sandbox.home().join("git-alone");
    fs::create_dir(&folder).unwrap();
    std::os::unix::fs::symlink("/usr/bin/git", folder.join("git")).unwrap();
    folder
}
