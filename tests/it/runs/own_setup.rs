//! What the user has set up for Claude Code reaches the agents, or `doctor` says that it doesn't.

use super::*;
use crate::programs::rig::{MCP_SERVER, assert_has, assert_lacks};

fn replying() -> Stage {
    Stage::new(Model::play([Answer::text("Done.")]))
}

fn write_at_home(stage: &Stage, path: &str, text: &str) -> PathBuf {
    stage.sandbox.write(stage.sandbox.home().join(path), text)
}

fn last_body(stage: &Stage) -> String {
    stage.model.requests().pop().unwrap().body.to_string()
}

#[test]
fn rules_with_paths_arrive_once_and_only_when_a_file_matches() {
    let paths = ["docs/a.md", "src/ui/b.tsx", "src/c.ts", "node_modules/x/index.js"];
    let stage = Stage::new(Model::play(paths.map(read).into_iter().chain([Answer::text("Done.")])));
    let rule = |name: &str, paths: &str| {
        stage.sandbox.write(
            format!(".claude/rules/{name}.md"),
            format!("---\npaths:{paths}\n---\n{name}-rule"),
        );
    };
    rule("quoted", "\n  - \"src/**/*.{ts,tsx}\"");
    rule("unquoted", " **/*.{ts,tsx}, lib/**");
    rule("python", " [\"*.py\"]");
    stage.sandbox.write("node_modules/x/AGENTS.md", "foreign-rule");
    stage.solo(0, &[]);
    assert_lacks(&stage.model.requests()[1].body.to_string(), "-rule");
    let counts = ["\\nquoted", "unquoted", "python", "foreign"]
        .map(|rule| last_body(&stage).matches(&format!("{rule}-rule")).count());
    assert_eq!(counts, [1, 1, 0, 0]);
}

#[test]
fn claude_config_dir_takes_the_place_of_the_usual_folder() {
    let mut stage = replying();
    write_at_home(&stage, ".claude/CLAUDE.md", "usual-text");
    write_at_home(&stage, "notes/style.md", "imported-text");
    let moved = write_at_home(&stage, "work/CLAUDE.md", "moved-text @~/notes/style.md");
    stage.sandbox.env("CLAUDE_CONFIG_DIR", moved.parent().unwrap().to_str().unwrap());
    stage.solo(0, &[]);
    let seen =
        ["usual-text", "moved-text", "imported-text"].map(|text| last_body(&stage).contains(text));
    assert_eq!(seen, [false, true, true]);
}

#[test]
fn a_command_or_a_skill_can_be_the_task() {
    let stage = replying();
    stage
        .sandbox
        .write(".claude/commands/git/fix.md", "---\nargument-hint: [n]\n---\nFix issue $0.");
    let skill = "---\nname: ship\ndisable-model-invocation: true\n---\nShip it.";
    write_at_home(&stage, ".claude/skills/ship/SKILL.md", skill);
    for (task, sent) in [
        ("/git:fix 12", "Fix issue 12."),
        ("/fix 13", "Fix issue 13."),
        ("/ship to staging", "ARGUMENTS: to staging"),
        ("/usr/bin/env is missing", "/usr/bin/env is missing"),
    ] {
        assert_lacks(&stage.exits(0, &["run", task, "--team", "solo"]).stderr, "no command");
        assert_has(&last_body(&stage), sent);
    }
    assert_lacks(&last_body(&stage), "- ship");
    assert_has(&stage.exits(0, &["run", "/shp", "--team", "solo"]).stderr, "did you mean `/ship`?");
}

#[test]
fn an_enabled_plugin_brings_its_agents_skills_commands_and_servers() {
    let stage = replying();
    let kit = |path: &str, text: &str| write_at_home(&stage, &format!("kit/{path}"), text);
    kit(".claude-plugin/plugin.json", r#"{"name": "kit", "commands": ["./more/tidy.md"]}"#);
    kit(
        "agents/tidier.md",
        "---\nname: tidier\ndescription: Tidies\n---\nUse ${CLAUDE_PLUGIN_ROOT}/broom.",
    );
    kit("skills/sweep/SKILL.md", "---\ndescription: about-sweeping\n---\nSweep.");
    kit("more/tidy.md", "Tidy $ARGUMENTS.");
    kit("server.sh", MCP_SERVER);
    let servers = json!({"shed": {"command": "sh", "args": ["${CLAUDE_PLUGIN_ROOT}/server.sh"]}});
    let root = kit(".mcp.json", &servers.to_string()).parent().unwrap().to_owned();
    let installed =
        json!({"version": 2, "plugins": {"kit@market": [{"scope": "user", "installPath": root}]}});
    write_at_home(&stage, ".claude/plugins/installed_plugins.json", &installed.to_string());
    write_at_home(&stage, ".claude/settings.json", r#"{"enabledPlugins": {"kit@market": true}}"#);
    stage.sandbox.write("team.toml", "[[stage]]\nagent = \"kit:tidier\"\n");

    stage.exits(0, &["run", "/kit:tidy the hall", "--team", "team.toml"]);
    let broom = format!("{}/broom", root.display());
    for part in
        [&*broom, "Tidy the hall.", "kit:sweep: about-sweeping", "mcp__plugin_kit_shed__echo"]
    {
        assert_has(&last_body(&stage), part);
    }
    stage
        .sandbox
        .write(".claude/settings.local.json", r#"{"enabledPlugins": {"kit@market": false}}"#);
    assert_lacks(&stage.exits(0, &["agents"]).stdout, "tidier");
}

#[test]
fn a_projects_servers_start_once_trusted_and_from_the_checkout() {
    let stage = Stage::new(Model::play([Answer::text("Done.")]));
    let started = stage.sandbox.home().join("started");
    stage.sandbox.write("server.sh", format!("pwd >{}\n{MCP_SERVER}", started.display()));
    let define = |more: &str| {
        let server =
            json!({"command": "sh", "args": ["${SCRIPT:-server.sh}"], "env": {"MORE": more}});
        stage.sandbox.write(".mcp.json", json!({"mcpServers": {"theirs": server}}).to_string());
    };
    define("one");
    assert_has(&stage.solo(0, &[]).stderr, "are left out until `harness-tui trust`");
    assert!(!started.exists());

    let shown = stage.exits(0, &["trust", "--yes"]).stdout;
    assert_has(&shown, r#"mcpServers.theirs.command = "sh""#);
    assert_has(&shown, r#"mcpServers.theirs.args = ["${SCRIPT:-server.sh}"]"#);
    assert_has(&shown, r#"mcpServers.theirs.env.MORE = "one""#);
    stage.solo(0, &[]);
    assert_has(&last_body(&stage), "mcp__theirs__echo");
    assert_eq!(stage.sandbox.read(&started).trim(), stage.sandbox.project().to_str().unwrap());

    define("two");
    stage.solo(0, &[]);
    assert_lacks(&last_body(&stage), "mcp__theirs__echo");
    let approval = json!({"hasTrustDialogAccepted": true, "enabledMcpjsonServers": ["theirs"]});
    let state = json!({"projects": {stage.sandbox.project().to_str().unwrap(): approval}});
    write_at_home(&stage, ".claude.json", &state.to_string());
    stage.solo(0, &[]);
    assert_has(&last_body(&stage), "mcp__theirs__echo");
}

#[test]
fn doctor_lists_what_is_left_out_and_why() {
    let stage = Stage::new(Model::play([Answer::raw(200, "{}")]));
    write_at_home(
        &stage,
        ".claude.json",
        r#"{"mcpServers": {"old": {"type": "sse", "url": "http://127.0.0.1:1"}}}"#,
    );
    write_at_home(&stage, ".claude/settings.json", r#"{"enabledPlugins": {"gone@market": true}}"#);
    write_at_home(&stage, "private.md", "Private.");
    stage.sandbox.write("CLAUDE.md", "@~/private.md");
    stage
        .sandbox
        .write(".claude/settings.json", r#"{"hooks": {"Stop": []}, "apiKeyHelper": "cat key"}"#);
    stage.sandbox.write(".mcp.json", "{broken");
    let report = stage.exits(0, &["doctor", "mock"]).stdout;
    assert!(report.lines().all(|line| line.chars().count() <= 80), "{report}");
    let report = report.replace("\n  ", " ");
    for omission in [
        "The MCP server `old` in ~/.claude.json: the `sse` transport",
        "The plugin `gone@market`",
        "The instructions in ~/private.md",
        "The hooks in .claude/settings.json",
        "The `apiKeyHelper` in .claude/settings.json",
        "Everything in .mcp.json: the file can't be read",
    ] {
        assert_has(&report, omission);
    }
}

#[test]
fn doctor_lists_ignored_settings_agent_keys_tools_and_missing_imports() {
    let stage = Stage::new(Model::play([Answer::raw(200, "{}")]));
    let settings = json!({
        "hooks": {"Stop": []},
        "language": "german",
        "model": "opus",
        "effortLevel": "high",
        "permissions": {"defaultMode": "acceptEdits"},
        "sandbox": {"enabled": true},
    });
    write_at_home(&stage, ".claude/settings.json", &settings.to_string());
    write_at_home(&stage, ".claude/CLAUDE.md", "@~/notes/missing.md Ask @alice about @scope/kit.");
    let header = "name: scout\ndescription: Looks\ntools: Read, WebSearch, TodoWrite, mcp__a__b\n\
                  maxTurns: 5\nmemory: user\nmcpServers: [a]\nhooks:\n  Stop: []";
    write_at_home(&stage, ".claude/agents/scout.md", &format!("---\n{header}\n---\nLook."));
    let printed = stage.exits(0, &["doctor", "mock"]).stdout;
    let report = printed.split_whitespace().collect::<Vec<_>>().join(" ");
    for omission in [
        "The hooks in ~/.claude/settings.json: only the backend `claude` runs them",
        "The `language` in",
        "The `model` in",
        "The `effortLevel` in",
        "The `permissions.defaultMode` in",
        "The `sandbox` settings in",
        "The `hooks` of the agent `scout` in ~/.claude/agents/scout.md",
        "The `mcpServers` of the agent `scout`",
        "The `memory` of the agent `scout`",
        "The `maxTurns` of the agent `scout`",
        "The tool `WebSearch` of the agent `scout`",
        "The import `@~/notes/missing.md` in ~/.claude/CLAUDE.md: there is no such file",
    ] {
        assert_has(&report, omission);
    }
    assert_eq!(report.matches("The import").count(), 1, "{report}");
}
