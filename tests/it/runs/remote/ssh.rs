//! A run behind ssh is like any other, and only what it needs travels.

use super::sshd::Remote;
use super::*;
use crate::eval::attempts::Tasks;
use crate::support::terminal::Terminal;

#[test]
#[ignore = "needs sshd; .ci/run runs it"]
fn a_run_asks_talks_rewinds_and_catches_up_and_is_shipped_without_its_host() {
    let remote =
        Remote::new("[workspace]\ncheck = 'test -f draft.txt'\n[permissions]\nask = ['Bash']\n");
    let user = &remote.user;
    make_repository(user);
    user.sandbox.write("draft.txt", "uncommitted\n");

    let id = user
        .run_on_box(0, "DO[bash cp draft.txt copy.txt]", &["--detach"])
        .stdout
        .trim()
        .to_owned();
    user.exits(0, &["answer", &user.ask(), "allow"]);
    says(&user.exits(0, &["attach", "--headless"]).stderr, &["passed: `test -f draft.txt`"]);
    says(&user.exits(0, &["diff"]).stdout, &["+uncommitted"]);
    assert_eq!(
        user.sandbox.read(format!(".harness/blackboard/{id}/results/result.md")).trim(),
        "Done."
    );
    assert_eq!(user.exits(0, &["runs", "--json"]).json()[0]["host"], "box");

    assert_eq!(user.exits(0, &["message", "DO[write second.txt]"]).stdout, "Done.\n");
    let steps = user.show()["steps"].as_array().unwrap().clone();
    let follow_up =
        steps.iter().rfind(|step| step["agent"] == "developer").unwrap()["id"].as_str().unwrap();
    user.exits(0, &["rewind", follow_up, "--prompt", "DO[write third.txt]"]);
    user.exits(0, &["resume"]);
    user.sandbox.write("newer.txt", "The project has moved on.\n");
    user.shell("git add draft.txt newer.txt && git commit -qm More");
    user.exits(0, &["rebase"]);
    user.exits(
        0,
        &["try", "--", "sh", "-c", "test -f newer.txt -a -f third.txt -a ! -f second.txt"],
    );
    user.at_rest();
    until(|| remote.host.hubs().is_empty());

    remote.network.go_down();
    let key = user.exits(0, &["verify", "--json"]).json()["key"].as_str().unwrap().to_owned();
    assert_eq!(remote.host.exits(0, &["verify", "--public-key"]).stdout.trim(), key);
    user.exits(0, &["export", "--output", "../run.jsonl"]);
    user.exits(0, &["verify", "../run.jsonl", "--key", &key]);
    user.exits(0, &["commit", "--branch", "copy", "--message", "Copy the draft"]);
    assert_eq!(user.git(&["show", "--name-only", "--format=", "copy"]), "copy.txt\nthird.txt\n");
    user.exits(0, &["apply"]);
    assert_eq!(user.sandbox.read("copy.txt"), "uncommitted\n");
    says(&user.exits(1, &["gc", "--days", "0", "--yes"]).stderr, &["stays on box"]);

    remote.network.come_back();
    says(&user.exits(0, &["gc"]).stdout, &["Freed what hosts kept of 1 run"]);
    assert_eq!(remote.git_on_host("git for-each-ref; git count-objects | cut -c1"), "0\n");
    says(&user.exits(2, &["message", "More"]).stderr, &["has freed", "--from"]);
}

#[test]
#[ignore = "needs sshd; .ci/run runs it"]
fn the_users_own_team_rules_and_budget_hold_on_the_host_and_files_are_sent_once() {
    let remote = Remote::new("");
    let (user, sandbox) = (&remote.user, &remote.user.sandbox);
    let rule = format!("Read(/{}/plans/**)", sandbox.project().display());
    remote.configure(&format!(
        "[permissions]\nallow = ['Bash']\ndeny = ['{rule}']\n[limits]\nbudget_usd = 0.001\n"
    ));
    sandbox.write(
        sandbox.home().join(".claude/agents/mine.md"),
        "---\nname: mine\ndescription: x\n---\nYou are mine.\n",
    );
    sandbox.write(sandbox.places().config.join("teams/own.toml"), "[[stage]]\nagent = 'mine'\n");
    sandbox.write("AGENTS.md", "Be brief.\n");
    sandbox.write("plans/next.txt", "confidential\n");
    let noise: Vec<u8> = (0..20_000_u32)
        .flat_map(|it| <sha2::Sha256 as sha2::Digest>::digest(it.to_be_bytes()))
        .collect();
    sandbox.write("large.bin", &noise);
    make_repository(user);

    let run = |code| {
        user.exits(code, &["run", "DO[bash cat plans/next.txt]", "--team", "own", "--on", "box"])
    };
    says(&run(3).stderr, &["budget"]);
    says(&user.model.requests()[0].system, &["You are mine.", "Be brief."]);
    let sent = remote.network.bytes_to_host.swap(0, Ordering::SeqCst);
    assert!(sent > noise.len(), "{sent}");

    remote.configure(&format!("[permissions]\nallow = ['Bash']\ndeny = ['{rule}']\n"));
    sandbox.write("small.txt", "new\n");
    run(0);
    assert!(remote.network.bytes_to_host.load(Ordering::SeqCst) < noise.len() / 10);
    assert!(user.model.requests().iter().all(|it| !it.body.to_string().contains("confidential")));
}

#[test]
#[ignore = "needs sshd; .ci/run runs it"]
fn edits_by_hand_wait_for_an_unreachable_host() {
    let remote = Remote::new("");
    let user = &remote.user;
    make_repository(user);
    user.run_on_box(0, "DO[write first.txt]", &[]);

    remote.network.go_down();
    says(&user.exits(2, &["try", "--", "touch", "mine.txt"]).stderr, &["your edits are kept"]);
    says(&user.exits(1, &["discard"]).stderr, &["mine.txt", "never reached the run"]);

    remote.network.come_back();
    until(|| user.sandbox.hubs().is_empty());
    says(&user.exits(1, &["gc", "--days", "0"]).stderr, &["stays on box", "haven't reached it"]);
    says(&user.exits(2, &["try", "--", "touch", "id_rsa"]).stderr, &["look like secrets: id_rsa"]);
    user.exits(0, &["try", "--", "rm", "id_rsa"]);
    user.exits(0, &["attach", "--headless"]);
    until(|| user.sandbox.hubs().is_empty());
    says(&user.exits(0, &["gc", "--days", "0"]).stdout, &["can't be resumed"]);
    says(&user.exits(0, &["try", "--", "true"]).stderr, &["edits here can't join it"]);
    says(&user.exits(0, &["apply"]).stdout, &["first.txt", "mine.txt"]);
}

#[test]
#[ignore = "needs sshd; .ci/run runs it"]
fn a_conflict_with_a_withheld_file_is_explained() {
    let remote = Remote::new("send = ['.evn']\n");
    let user = &remote.user;
    make_repository(user);
    user.sandbox.write("secrets.yml", "password: mine\n");
    let ran = user.run_on_box(0, "DO[write secrets.yml]", &[]);
    says(&ran.stderr, &["`.evn` in hosts.box.send matches no file"]);

    says(&user.exits(1, &["apply"]).stderr, &["secrets.yml", "rebase"]);
    says(&user.sandbox.run(["rebase"]).stderr, &["secrets.yml", "Move yours aside"]);
    assert_eq!(user.sandbox.read("secrets.yml"), "password: mine\n");
}

#[test]
#[ignore = "needs sshd; .ci/run runs it"]
fn ten_runs_at_once() {
    let remote = Remote::new("");
    make_repository(&remote.user);
    remote.user.run_ten_at_once();
}

#[test]
#[ignore = "needs sshd; .ci/run runs it"]
fn the_board_starts_a_run_on_a_host_and_shows_when_that_is_unreachable() {
    let remote = Remote::new("");
    make_repository(&remote.user);
    let mut app = Terminal::start(&remote.user.sandbox.command([""; 0]), (120, 36));
    app.see("New task").press("\x14").see("Options for this task").press("Host\r");
    app.see("Host for this task").press("box\r").see("On box, with its default backend");
    app.press("DO[wait live.txt]\x13").see("mock on box").press("c").see("Half way.");
    app.press("d").see("Changes of the whole run").see("+ written");
    app.press("H").see("WORKING").see("on box");

    remote.network.go_down();
    app.see("can't reach box");
    remote.gate.open();
    remote.network.come_back();
    app.see("READY TO REVIEW").see_no("can't reach box");
}

#[test]
#[ignore = "needs sshd; .ci/run runs it"]
fn doctor_and_a_failed_start_say_what_is_wrong_with_a_host() {
    let remote = Remote::new("");
    let user = &remote.user;
    make_repository(user);
    let report = user.exits(0, &["doctor", "box"]).stdout;
    says(&report, &["host box: ready", "Its default is mock.", "Sandbox: "]);
    says(&user.run_on_box(2, "Go", &["--backend", "nothing"]).stderr, &["on box: ", "nothing"]);
    says(&user.exits(2, &["run", "Go", "--on", "bocks"]).stderr, &["use one of: box"]);

    let old = remote.host.write("old", "#!/bin/sh\necho; echo '{\"message\": {\"greeting\": {\"version\": \"0.0.1\"}}, \"payload_bytes\": 0}'\n");
    fs::set_permissions(&old, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    for (program, cause) in
        [(old.to_str().unwrap(), "has harness-tui 0.0.1"), ("absent", "absent: not found; install")]
    {
        remote.configure(&format!("program = '{program}'\n"));
        says(&user.exits(1, &["doctor", "box", "--json"]).stdout, &[cause]);
        says(&user.sandbox.run(["run", "Go", "--on", "box"]).stderr, &[cause]);
    }
    assert_eq!(user.exits(0, &["runs", "--json"]).json(), json!([]));
    assert!(user.sandbox.layout().remote_runs().is_empty());
}

#[test]
#[ignore = "needs sshd; .ci/run runs it"]
fn a_backend_is_needed_only_on_the_host() {
    let remote = Remote::new("");
    let user = &remote.user;
    let host_config = remote.host.places().user_config();
    let needs_key = format!("{}api_key_env = 'MOCK_KEY'\n", user.model.config("openai"));
    user.sandbox.config(&format!("{needs_key}[hosts.box]\nssh = 'server'\n"));
    make_repository(user);
    says(&user.exits(0, &["doctor"]).stdout, &["mock: not ready", "host box: ready"]);

    remote.host.write(host_config, needs_key);
    user.exits(1, &["doctor"]);
    says(&user.run_on_box(1, "Go", &[]).stderr, &["MOCK_KEY", "on box", "its login shell"]);
}

#[test]
#[ignore = "needs sshd and a sandbox; .ci/run runs it"]
fn an_evaluation_on_a_host_is_sealed_from_the_projects_other_runs_there() {
    let model = Model::start(|request| match request.tool_results().len() {
        _ if request.last_user_text().contains("Say hello") => Answer::text("Hello."),
        0 => bash("cat lib.sh; grep -rh 'first()' \"$PWD\"/../../../../../.. ~/.local 2>/dev/null"),
        1 => bash("echo \"first() { echo $((48150 + 1)); }\" >> lib.sh"),
        _ => Answer::text("Done."),
    });
    let remote = Remote::with_model(model, "[workspace]\ncheck = 'sh check.sh'\n");
    let tasks = Tasks::mine(&remote.user.sandbox, 1);
    remote.user.run_on_box(0, "Say hello", &[]);
    let report = tasks.run(0, &["solo"], &["--on", "box"]).json();
    assert_eq!(report["teams"][0]["solved"], 1, "{report:#}");
    let seen = remote.user.model.requests().pop().unwrap().tool_results().concat();
    assert!(seen.contains("zero()") && !seen.contains("48151"), "{seen}");
    assert_eq!(remote.on_host("harness-tui-hosted").read_dir().unwrap().count(), 2);
}

#[test]
fn a_projects_hosts_need_trust_and_a_host_needs_its_keys() {
    let sandbox = Sandbox::new();
    sandbox.write(".harness/config.toml", "[hosts.box]\nssh = 'server'\n");
    says(&sandbox.exits(2, &["run", "Go", "--on", "box"]).stderr, &["harness-tui trust"]);
    for (table, cause) in [
        ("send = ['.env']", "neither `ssh` nor `kubernetes`"),
        ("ssh = '-oProxyCommand=x'", "a destination such as"),
        ("ssh = 'a'\nprogram = 'x; y'", "a path of letters"),
        ("kubernetes = { memory = '4GB' }", "a Kubernetes quantity"),
        ("kubernetes = { image = 'x', namespace = 'y' }", "no `kubernetes.context`"),
    ] {
        sandbox.write(".harness/config.toml", format!("[hosts.box]\n{table}\n"));
        let ran = sandbox.exits(2, &["validate"]);
        says(&(ran.stdout + &ran.stderr), &["config.toml:", cause]);
    }
}
