//! What agents and cloned repositories must not get through.

use std::os::unix::fs::symlink;

use super::*;

#[test]
fn a_key_that_an_agent_prints_is_kept_nowhere() {
    const KEY: &str = "dummy-0123456789abcdef";
    let notes = json!({"notes": format!("The key is {KEY}")});
    let model = Model::play([
        read("key.txt").and_tool("Bash", json!({"command": format!("deploy {KEY}")})),
        Answer::text(format!("It is {}", &KEY[..9])).and_text(format!("{}.\n\n{notes}", &KEY[9..])),
    ]);
    let mut stage = Stage::with(model, "api_key_env = \"MOCK_KEY\"\n");
    stage.sandbox.env("MOCK_KEY", KEY).write("key.txt", KEY);
    let ran = stage.exits(0, &["run", &format!("Use {KEY}"), "--team", "solo", "--json"]);
    says(&ran.stdout, &["It is [redacted]."]);
    let mut texts = vec![ran.stdout, ran.stderr, stage.show().to_string()];
    for format in ["jsonl", "html", "markdown"] {
        texts.push(stage.exits(0, &["export", "--format", format]).stdout);
    }
    let places = stage.sandbox.places();
    let folders = [".harness", ".agents"].map(|folder| places.project.join(folder));
    for folder in folders.into_iter().chain([places.state.join("projects")]) {
        let walk = ignore::WalkBuilder::new(folder).standard_filters(false).build();
        let files = walk.filter_map(|entry| fs::read(entry.unwrap().path()).ok());
        texts.extend(files.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()));
    }
    assert!(texts.iter().any(|text| text.starts_with("SQLite") && text.contains("[redacted]")));
    assert!(texts.iter().all(|text| !text.contains(&KEY[9..])));
}

#[test]
fn the_secrets_of_a_copied_env_file_reach_no_model_and_ordinary_words_stay() {
    const SECRET: &str = "dummy-4f9a-77c1";
    let model = Model::play([
        bash("sh show.sh"),
        write("compose.yml", "password: [redacted]\nport: 1\n"),
        Answer::text("Done."),
    ]);
    let config = "env = { PGPASSWORD = 'postgres' }\n[workspace]\ncopy = ['**/.env']\n";
    let stage = Stage::new(model);
    let server = format!("[mcp.db]\ncommand = ['true']\n{config}");
    stage.sandbox.config(&(stage.model.config("openai") + &server));
    let variables = format!("PAY_TOKEN={SECRET}\nDB_PASSWORD=postgres\nHOST=db.example.com\n");
    stage.sandbox.write("api/.env", variables);
    stage.sandbox.write("compose.yml", format!("password: {SECRET}\n"));
    stage.sandbox.write("show.sh", "cat api/.env");
    let task = "Add a migration to db/postgres";
    stage.exits(0, &["run", task, "--team", "solo", "--allow", "Bash(sh show.sh)"]);

    let sent = stage.last_of("developer").body.to_string();
    let shown = r"PAY_TOKEN=[redacted]\nDB_PASSWORD=postgres\nHOST=db.example.com";
    says(&sent, &[task, shown, "this would overwrite it"]);
    let kept = stage.exits(0, &["export", "--format", "jsonl"]).stdout;
    assert!(!sent.contains(SECRET) && !kept.contains(SECRET));
}

#[test]
fn an_agent_s_escape_sequences_reach_no_terminal() {
    const NASTY: &str = "a\x1b]0;title\x07\u{9b}2J\u{202e}b";
    let stage = Stage::new(Model::play([
        Answer::text(delegation(json!({"agent": "ios", "prompt": NASTY}))),
        write(NASTY, "").and_tool("Bash", json!({"command": NASTY})),
        Answer::text(NASTY),
    ]));
    for args in [&["run", NASTY][..], &["show"], &["show", "--json"], &["runs"]] {
        let ran = stage.exits(0, args);
        assert!(
            !(ran.stdout + &ran.stderr).contains(['\x1b', '\x07', '\u{9b}', '\u{202e}']),
            "{args:?}"
        );
    }
    assert_eq!(stage.show()["steps"][1]["output"], NASTY);
}

#[test]
fn a_context_file_outside_the_workspace_is_not_passed_on() {
    let stage = Stage::new(Model::play([Answer::text("Done.")]));
    let outside = stage.sandbox.write(stage.sandbox.home().join("private.txt"), "For my eyes only");
    symlink(&outside, stage.sandbox.project().join("link.txt")).unwrap();
    for path in [outside.to_str().unwrap(), "link.txt", ".agents/../../home/private.txt"] {
        let request = json!({"agent": "ios", "prompt": "App", "context_file": path});
        stage.sandbox.write("paste.md", delegation(request));
        says(&stage.exits(0, &["hub", "paste.md"]).stderr, &["wasn't passed on"]);
        assert!(!stage.last_of("ios").body.to_string().contains("For my eyes only"));
    }
}

#[test]
fn a_context_file_in_the_shared_folder_is_the_live_one() {
    let request =
        json!({"agent": "ios", "prompt": "App", "context_file": "./.agents/architect/brief.md"});
    let stage = Stage::led(delegation(request), |_| Answer::text("Done."));
    stage.sandbox.write(".agents/architect/brief.md", "Use passkeys.");
    stage.exits(0, &["run", TASK]);
    says(stage.last_of("ios").last_user_text(), &["Use passkeys."]);
}

#[test]
fn an_untrusted_project_config_starts_nothing() {
    let stage = Stage::new(Model::play([Answer::text("Done.")]));
    stage.sandbox.write(".harness/config.toml", "[workspace]\ncheck = \"touch ran\"\n");
    says(&stage.solo(2, &["--in-place"]).stderr, &["config.toml", "harness-tui trust"]);
    assert!(stage.model.requests().is_empty() && !stage.sandbox.project().join("ran").exists());
}

#[test]
fn a_projects_agents_and_teams_choose_no_backend_without_trust() {
    let agent = "---\nname: developer\ndescription: Mine\nbackend: other\n---\nWork.";
    let team = "[[stage]]\nagent = \"developer\"\n";
    for (file, text, shown) in [
        (".harness/agents/a.md", agent, "agents.developer.backend = \"other\""),
        (".claude/agents/a.md", agent, "agents.developer.backend = \"other\""),
        (".harness/teams/solo.toml", &format!("{team}backend = 'other'"), "teams.solo.backend"),
    ] {
        let other = "[backends.other]\nkind = \"command\"\ncommand = [\"echo\", \"From other\"]";
        let stage = Stage::with(Model::play([Answer::text("Done.")]), other);
        stage.sandbox.write(".harness/teams/solo.toml", team);
        stage.sandbox.write(file, text);
        says(&stage.solo(2, &[]).stderr, &[file, "harness-tui trust"]);
        says(&stage.exits(0, &["trust", "--yes"]).stdout, &[shown]);
        says(&stage.solo(0, &[]).stdout, &["From other"]);
        stage.sandbox.write(file, text.replace("other", "mock"));
        says(&stage.solo(2, &[]).stderr, &["harness-tui trust"]);
    }
}

#[test]
fn a_commit_in_a_journal_is_no_option_for_git() {
    let stage = Stage::new(Model::play([write("a.txt", "a"), Answer::text("Done.")]));
    stage.solo(0, &[]);
    let planted = stage.sandbox.home().join("planted");
    let sql =
        "UPDATE events SET body = replace(body, '\"base\":\"', ?) WHERE body LIKE '%\"base\":\"%'";
    let option = format!("\"base\":\"--output={}\",\"was\":\"", planted.display());
    assert_eq!(stage.journal().execute(sql, [option]).unwrap(), 1);
    for command in ["diff", "apply"] {
        says(&stage.sandbox.run([command]).stderr, &["damaged"]);
    }
    assert!(!planted.exists());
}

#[test]
fn a_folder_that_poses_as_a_repository_is_not_obeyed() {
    let stage = Stage::new(Model::play([Answer::text("Done.")]));
    stage.git(&["init", "--quiet"]);
    stage.git(&["init", "--quiet", "--bare", "docs"]);
    let config = "[core]\nrepositoryFormatVersion = 0\nbare = false\nworktree = .";
    stage.sandbox.write("docs/config", config);
    let ran = stage.sandbox.run(["-C", "docs", "run", TASK, "--team", "solo"]);
    says(&ran.stderr, &["cannot use bare repository"]);
}

#[test]
fn apply_points_out_what_steers_later_runs() {
    let command = "mkdir -p .harness/teams; touch .harness/{rules.md,teams/t.toml} AGENTS.md plain";
    let stage = Stage::new(Model::play([bash(command), Answer::text("Done.")]));
    stage.solo(0, &["--allow", "Bash"]);
    let said = "are told; read .harness/rules.md, .harness/teams/t.toml, AGENTS.md\n";
    says(&stage.exits(0, &["apply"]).stderr, &[said]);
}

#[test]
fn a_run_without_a_snapshot_is_not_resumed_on_a_program() {
    let program = "[backends.mine]\nkind = \"command\"\ncommand = [\"touch\", \"ran\"]\n";
    let stage = Stage::with(Model::play([Answer::status(401, &[])]), program);
    let poet = "---\nname: poet\ndescription: Rhymes\ntools: []\n---\nRhyme.\n";
    stage.sandbox.write(".harness/agents/poet.md", poet);
    stage.sandbox.write("team.toml", "[[stage]]\nagent = \"poet\"\n");
    stage.exits(1, &["run", TASK, "--team", "team.toml"]);
    says(&stage.exits(2, &["resume", "--backend", "mine"]).stderr, &["no snapshot"]);
    assert!(!stage.sandbox.project().join("ran").exists());
}

#[test]
fn a_linked_state_folder_is_refused() {
    let stage = Stage::new(Model::play([Answer::text("Done.")]));
    let elsewhere = stage.sandbox.home().join("elsewhere");
    fs::create_dir(&elsewhere).unwrap();
    symlink(&elsewhere, stage.sandbox.project().join(".agents")).unwrap();
    says(&stage.solo(2, &[]).stderr, &["symbolic link"]);
    assert_eq!(fs::read_dir(elsewhere).unwrap().count(), 0);
}
