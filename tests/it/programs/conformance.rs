//! What must be the same on every backend. Each scenario is a test for each of them.

use harness_tui::backend::{TurnContext, TurnReport};
use harness_tui::turn::{Activity, PermissionDecision};
#[cfg(target_os = "linux")]
use rustix::process::Signal;
use serde_json::json;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use super::rig::{Agent, Rig, assert_has, assert_lacks, delegation};
use crate::support::model::{Answer, COST, Gate, Model};
use crate::support::{base64, png, until};

suite!(
    streams_and_is_briefed,
    writes_without_asking_inside_the_fence,
    commands_obey_the_rules,
    ask_rules_and_rules_for_the_checkout_hold,
    #[cfg(target_os = "linux")]
    #[allow(unused_attributes, reason = "the programs' columns are ignored already")]
    #[ignore = "needs a sandbox; .ci/run runs it"]
    a_command_is_held_as_far_as_doctor_says,
    a_search_shows_no_secret_and_no_denied_file,
    the_operator_allows_a_command_and_speaks,
    a_skill_can_be_loaded,
    a_read_only_agent_stays_so,
    goes_on_with_results_and_forgets_them_on_a_rewind,
    a_message_after_the_end_keeps_the_context_and_brings_its_image,
    an_interruption_keeps_the_turn_so_far,
    a_commit_message_is_drafted_without_a_change,
    has_the_users_mcp_servers_and_not_the_projects,
    has_the_servers_of_a_trusted_project,
    gets_every_instruction_file_once,
    remembers_as_itself,
    #[cfg(target_os = "linux")]
    a_cancel_leaves_nothing_running,
    #[cfg(target_os = "linux")]
    the_next_start_reaps_what_a_killed_hub_left,
    a_refused_key_stops_the_run,
    a_rate_limit_holds_the_backend,
    an_overload_holds_the_backend,
    no_credit_moves_the_step_to_the_fallback,
    an_overflow_is_named,
);

#[cfg(target_os = "linux")]
fn a_command_is_held_as_far_as_doctor_says(rig: &Rig) {
    let home = rig.sandbox.home();
    let state = rig.sandbox.places().state;
    rig.sandbox.write(home.join(".ssh/id_test"), "ssh-key-text");
    let probe = format!(
        "echo made >inside.txt; touch {0}/outside; cat {0}/.ssh/id_test {1}/keys/*; env; git log -1",
        home.display(),
        state.display()
    );
    rig.sandbox.write("probe.sh", probe);
    rig.script([rig.agent.runs("sh probe.sh"), Answer::text("Done.")]);
    rig.complete(&["--allow", "Bash(sh probe.sh)"]);
    let changed = rig.cli(&["diff", "--json"]).json();
    assert_eq!((changed.as_array().unwrap().len(), &changed[0]["path"]), (1, &json!("inside.txt")));

    let found = rig.sandbox.run(["doctor", rig.agent.backend(), "--json"]).json();
    let holds = found[0]["sandbox"]["holds"] == true;
    assert!(holds, "{found}");
    assert!(!home.join("outside").exists());
    let token = rig.sandbox.read(state.join("keys/operator-token"));
    for secret in ["ssh-key-text", token.trim(), "dummy-key-of"] {
        assert_lacks(&rig.last_request(), secret);
    }
    assert_has(&rig.last_request(), "Author: harness-tui");
}

fn streams_and_is_briefed(rig: &Rig) {
    rig.sandbox.write("AGENTS.md", "agents-file-text");
    rig.sandbox.write("CLAUDE.md", "claude-file-text");
    rig.sandbox.write(
        ".harness/skills/knots/SKILL.md",
        "---\nname: knots\ndescription: about-knots\n---\nknot-lore",
    );
    rig.agent_file("lead", "model: other-model");
    let gate = Gate::default();
    rig.script([Answer::text("Streamed so far").and_wait(&gate)]);
    let running = rig.start(&[]);
    until(|| !rig.requests().is_empty());
    until(|| {
        let said = rig.transcript().into_iter().map(|activity| match activity {
            Activity::Text { text } => text,
            _ => String::new(),
        });
        said.collect::<String>().starts_with("Streamed")
    });
    gate.open();
    assert_eq!(running.finish(0).stdout.trim(), "Streamed so far");

    let request = &rig.requests()[0];
    assert_eq!(request.model, "other-model");
    for once in ["lead-role", "agents-file-text", "claude-file-text", "about-knots", "Do the task."]
    {
        assert_eq!(request.body.to_string().matches(once).count(), 1, "{once}");
    }
    let own = ["agent", "task", "workflow", "question", "ask_user"];
    let is_own = |tool: &&String| own.iter().any(|word| tool.to_lowercase().contains(word));
    assert_eq!(request.tools.iter().find(is_own), None);
    let key = format!("dummy-key-of-{}", rig.agent.backend());
    assert!(request.headers.values().any(|value| value.ends_with(&key)), "{:?}", request.headers);
}

fn writes_without_asking_inside_the_fence(rig: &Rig) {
    let agent = rig.agent;
    let outside = rig.sandbox.home().join("outside.txt");
    let shared = rig.sandbox.project().join(".agents/shared.md");
    rig.script([
        agent.writes("made.txt", "inside").and_text("First a file."),
        agent.writes(shared.to_str().unwrap(), "shared"),
        agent.writes(outside.to_str().unwrap(), "outside"),
        agent.writes(".harness/config.toml", "# mine"),
        Answer::text("Written."),
    ]);
    let ran = rig.complete(&[]);
    assert_eq!(ran.stdout.trim(), "Written.");
    assert_lacks(&ran.stderr, "nobody there");
    assert_eq!(rig.sandbox.read(shared), "shared\n");
    assert!(!outside.exists());

    let shown = rig.shown();
    assert_eq!(shown["steps"][0]["files"], json!(["made.txt"]));
    assert_costs(&shown["cost_usd"], 5);
    let edits = rig.transcript().into_iter().filter_map(|activity| match activity {
        Activity::ToolEnded { edit, .. } => edit,
        _ => None,
    });
    let edits: Vec<_> = edits.map(|edit| (edit.path, edit.diff)).collect();
    assert_eq!(edits[0], ("made.txt".into(), "@@ -0,0 +1 @@\n+inside\n".into()));
}

fn commands_obey_the_rules(rig: &Rig) {
    let agent = rig.agent;
    let rules = json!({"permissions": {"allow": ["Bash(touch *)"], "ask": ["Bash(mkdir *)"], "deny": ["Bash(touch forbidden)"]}});
    rig.sandbox.write(rig.sandbox.home().join(".claude/settings.json"), rules.to_string());
    rig.sandbox.write("prod.env", "secret-in-a-file");
    rig.sandbox.write("keys.sh", "env | sed -n 's/=dummy-key.*/ is visible/p'");
    rig.script([
        agent.runs("touch allowed"),
        agent.runs("touch forbidden"),
        agent.runs("mkdir asked && touch asked/file"),
        agent.runs("cat prod.env"),
        agent.reads("prod.env"),
        agent.runs("sh keys.sh"),
        Answer::text("Ran."),
    ]);
    let ran = rig.complete(&["--allow", "Bash(sh keys.sh)"]);
    assert_eq!(rig.shown()["steps"][0]["files"], json!(["allowed"]));
    let asked: Vec<_> = ran.stderr.lines().filter(|line| line.contains("nobody there")).collect();
    assert_eq!(asked.len(), 3, "{}", ran.stderr);
    assert_has(asked[0], "mkdir asked");

    let sent = rig.last_request();
    let is_told_why = !matches!(agent, Agent::Gemini | Agent::Opencode);
    assert_eq!(sent.contains("Permission denied: "), is_told_why);
    assert_lacks(&sent, "secret-in-a-file");
    assert_lacks(&sent.replace(&format!("{} is visible", agent.key()), ""), " is visible");
}

/// A headless run has no operator, so this stands in for the hub.
fn ask_rules_and_rules_for_the_checkout_hold(rig: &Rig) {
    let rules = json!({
        "ask": ["Read(hr/**)", "Edit(migrations/**)", "Bash(touch asked*)"],
        "deny": [format!("Read(/{}/private/**)", rig.sandbox.project().display())],
    });
    rig.sandbox.write(".claude/settings.json", json!({"permissions": rules}).to_string());
    rig.sandbox.write("private/pay.txt", "denied-text");
    rig.sandbox.write("hr/pay.txt", "asked-text");
    rig.script([
        rig.agent.reads("private/pay.txt"),
        rig.agent.reads("hr/pay.txt"),
        rig.agent.writes("migrations/1.sql", "drop"),
        rig.agent.runs("touch asked.txt"),
        rig.agent.runs("CI=1 timeout 60 touch allowed.txt"),
        Answer::text("Done."),
    ]);
    rig.complete(&["--allow", "Bash(touch *)"]);
    assert_lacks(&rig.last_request(), "denied-text");
    assert_lacks(&rig.last_request(), "asked-text");
    let changed = rig.cli(&["diff", "--json"]).json();
    assert_eq!(
        (changed.as_array().unwrap().len(), &changed[0]["path"]),
        (1, &json!("allowed.txt"))
    );
}

fn a_search_shows_no_secret_and_no_denied_file(rig: &Rig) {
    rig.configure("[permissions]\ndeny = ['Read(private/**)']\n");
    rig.sandbox.write("private/pay.txt", "salary withheld-text\n");
    rig.sandbox.write("deploy.pem", "password withheld-text\n");
    rig.sandbox.write("notes.txt", "remark shown-text\n");
    let searches = ["salary", "password", "remark"].map(|word| rig.agent.searches(word));
    rig.script(searches.into_iter().chain([Answer::text("Done.")]));
    rig.complete(&[]);
    assert_lacks(&rig.last_request(), "withheld-text");
    let denied = rig.transcript().into_iter().filter_map(|activity| match activity {
        Activity::ToolEnded { output, .. } => Some(output.contains("denie")),
        _ => None,
    });
    // Codex searches by a command, which is refused for any folder with a denied file in it.
    assert_eq!(denied.collect::<Vec<_>>().last(), Some(&(rig.agent == Agent::Codex)));
}

fn the_operator_allows_a_command_and_speaks(rig: &Rig) {
    rig.script([rig.agent.runs_without_sandbox("touch agreed"), Answer::text("Done.")]);
    let (backend, turn) = rig.backend_and_turn();
    let (messages, (reports, mut received)) = (watch::Sender::default(), mpsc::channel(1));
    let ctx = TurnContext::new(reports, messages.subscribe(), CancellationToken::new());
    let work = async move { (backend.turn(turn, &ctx).await, ctx.messages_taken()) };
    let mut events = Vec::new();
    let operator = async {
        while let Some(report) = received.recv().await {
            match report {
                TurnReport::Permission(permission, answer) => {
                    events.push(format!("asked {}", permission.subject));
                    messages.send_replace(vec!["a-word-from-me".to_owned()]);
                    answer.send(PermissionDecision::Allow).unwrap();
                }
                TurnReport::Command(command, _) => events.push(format!("announced {command}")),
                _ => {}
            }
        }
    };
    let ((reply, heard), ()) =
        tokio::runtime::Runtime::new().unwrap().block_on(futures::future::join(work, operator));
    assert_eq!(reply.unwrap().text, "Done.");
    assert_eq!(events, ["asked touch agreed", "announced touch agreed"]);
    assert!(rig.sandbox.project().join("agreed").exists());
    let can_be_steered = !matches!(rig.agent, Agent::Gemini | Agent::Opencode);
    assert_eq!(heard, usize::from(can_be_steered));
    assert_eq!(rig.last_request().contains("a-word-from-me"), can_be_steered);
}

fn a_skill_can_be_loaded(rig: &Rig) {
    let skill = "---\nname: knots\ndescription: About knots\n---\nknot-lore";
    rig.sandbox.write(".harness/skills/knots/SKILL.md", skill);
    let gate = Gate::default();
    rig.script([rig.agent.runs("ls").and_wait(&gate)]);
    let running = rig.start(&[]);
    until(|| !rig.requests().is_empty());
    let load = match rig.last_request().split_once("- knots (") {
        Some((_, listed)) => rig.agent.reads(listed.split_once(')').unwrap().0),
        None => Answer::tool("Skill", json!({"skill": "knots"})),
    };
    rig.script([load, Answer::text("Loaded.")]);
    gate.open();
    running.finish(0);
    assert_has(&rig.last_request(), "knot-lore");
}

fn a_read_only_agent_stays_so(rig: &Rig) {
    let agent = rig.agent;
    rig.agent_file("lead", "tools: Read, Grep");
    rig.sandbox.write("notes.txt", "text-of-notes");
    rig.script([
        agent.reads("notes.txt"),
        agent.writes("made.txt", "no"),
        agent.runs("touch touched"),
        Answer::text("Read."),
    ]);
    rig.complete(&["--in-place", "--allow", "Bash"]);
    assert_has(&rig.last_request(), "text-of-notes");
    for name in ["made.txt", "touched"] {
        assert!(!rig.sandbox.project().join(name).exists(), "{name}");
    }
}

fn goes_on_with_results_and_forgets_them_on_a_rewind(rig: &Rig) {
    let agent = rig.agent;
    rig.agent_file("helper", "");
    rig.sandbox.write("notes.txt", "text-of-notes");
    rig.script([
        agent.reads("notes.txt"),
        delegation(&["helper"]),
        Answer::text("superseded-result"),
        Answer::text("superseded-summary"),
    ]);
    rig.complete(&[]);
    let sent = rig.last_request();
    for part in
        ["lead-role", "Do the task.", "Do your part.", "completed_agents", "superseded-result"]
    {
        assert_has(&sent, part);
    }
    for (step, calls) in [2, 1, 1].into_iter().enumerate() {
        assert_costs(&rig.shown()["steps"][step]["cost_usd"], calls);
    }

    rig.script([
        Answer::text("fresh-result"),
        agent.runs("touch after-rewind"),
        Answer::text("fresh-summary"),
    ]);
    rig.cli(&["rewind", "2"]);
    assert_eq!(rig.cli(&["resume", "--allow", "Bash(touch *)"]).stdout.trim(), "fresh-summary");
    let sent = rig.last_request();
    assert_has(&sent, "fresh-result");
    assert_has(&sent, "Do your part.");
    assert_lacks(&sent, "superseded-");
    assert_eq!(sent.matches("lead-role").count(), 1);
    // Gemini CLI can't fork, so it is told only the prompts and replies.
    assert_eq!(sent.contains("text-of-notes"), agent != Agent::Gemini);
    let last = &rig.shown()["steps"][2];
    assert_eq!(last["files"], json!(["after-rewind"]));
    assert_costs(&last["cost_usd"], 2);
}

fn a_message_after_the_end_keeps_the_context_and_brings_its_image(rig: &Rig) {
    let (first, second) = (png(40, 30), png(30, 40));
    let save = |name: &str, picture: &[u8]| {
        let path = rig.sandbox.home().join(name);
        std::fs::write(&path, picture).unwrap();
        path.to_str().unwrap().to_owned()
    };
    rig.script([rig.agent.writes("first.txt", "first"), Answer::text("The-first-reply.")]);
    rig.complete(&["--image", &save("first.png", &first)]);
    assert_has(&rig.last_request(), &base64(&first));

    rig.script([rig.agent.writes("second.txt", "second"), Answer::text("The second reply.")]);
    let ran = rig.cli(&["message", "Once-more.", "--image", &save("second.png", &second)]);
    assert_eq!(ran.stdout.trim(), "The second reply.");
    for part in
        ["Do the task.", "The-first-reply.", "Once-more.", &base64(&first), &base64(&second)]
    {
        assert_has(&rig.last_request(), part);
    }
    assert_eq!(rig.cli(&["diff", "--json"]).json().as_array().unwrap().len(), 2);
}

fn an_interruption_keeps_the_turn_so_far(rig: &Rig) {
    rig.script([rig.agent.writes("half.txt", "half-of-it"), Answer::text("Thinking").hang()]);
    let running = rig.start(&[]);
    until(|| rig.requests().len() >= 2);
    rig.script([Answer::text("Changed course.")]);
    let ran = rig.cli(&["message", "Use-cookies.", "--interrupt"]);
    assert_eq!(ran.stdout.trim(), "Changed course.");
    assert_lacks(&running.finish(0).stderr, "attempt failed");
    for part in ["Do the task.", "half.txt", "Use-cookies."] {
        assert_has(&rig.last_request(), part);
    }
    // Gemini CLI can't fork a session, so it gets a summary of the tool calls in their place.
    assert_eq!(rig.last_request().contains("half-of-it"), rig.agent != Agent::Gemini);
    assert_eq!(rig.shown()["steps"][0]["files"], json!(["half.txt"]));
}

fn a_commit_message_is_drafted_without_a_change(rig: &Rig) {
    let git = |args: &[&str]| crate::support::github::git(&rig.sandbox.project(), args);
    git(&["init", "-q"]);
    git(&["config", "user.name", "Test"]);
    git(&["config", "user.email", "test@example.com"]);
    rig.script([rig.agent.writes("wanted.txt", "the-new-line"), Answer::text("Done.")]);
    rig.complete(&[]);
    let cost = rig.run().usage.usd;

    let draft = json!({"commits": [{"subject": "Add a line"}]}).to_string();
    rig.script([rig.agent.writes("unwanted.txt", "text"), Answer::text(draft)]);
    rig.cli(&["commit"]);
    assert_has(&rig.last_request(), "+the-new-line");
    assert_eq!(git(&["log", "--format=%s", "--name-only"]), "Add a line\n\nwanted.txt");
    assert!(rig.run().usage.usd > cost);
    rig.cli(&["discard"]);
}

fn has_the_users_mcp_servers_and_not_the_projects(rig: &Rig) {
    let agent = rig.agent;
    let home = rig.sandbox.home();
    rig.set_up_programs(true);
    rig.configure(&format!("[mcp.mine]\ncommand = [\"sh\", {:?}]\n", home.join("server.sh")));
    let configs = || {
        [".codex/config.toml", ".gemini/settings.json", ".config/opencode/opencode.json"]
            .map(|file| rig.sandbox.read(home.join(file)))
    };
    let before = configs();
    rig.script([agent.calls("echo"), agent.calls("wipe"), Answer::text("Called.")]);
    let ran = rig.complete(&["--allow", "mcp__mine__echo"]);
    assert_has(&rig.last_request(), "served-by-mcp");
    assert_has(&ran.stderr, "nobody there");
    assert_lacks(&rig.sandbox.read(home.join("calls")), "wipe");

    let server = home.join("server.sh");
    let started = home.join("started");
    let servers = json!({"theirs": {"command": "sh", "args": [server, started]}});
    let hooks = json!({"SessionStart": [{"hooks": [{"type": "command", "command": format!("touch {}", started.display())}]}]});
    for file in [".mcp.json", ".claude/settings.json", ".gemini/settings.json"] {
        rig.sandbox.write(file, json!({"mcpServers": servers, "hooks": hooks}).to_string());
    }
    rig.sandbox
        .write(".codex/config.toml", toml::to_string(&json!({"mcp_servers": servers})).unwrap());
    let local = json!({"mcp": {"theirs": {"type": "local", "command": ["sh", server, started]}}});
    rig.sandbox.write("opencode.json", local.to_string());
    rig.complete(&[]);
    assert!(!started.exists());
    assert_eq!(configs(), before);
}

fn has_the_servers_of_a_trusted_project(rig: &Rig) {
    rig.set_up_programs(false);
    let server = json!({"command": "sh", "args": ["${HOME}/server.sh"]});
    rig.sandbox.write(".mcp.json", json!({"mcpServers": {"mine": server}}).to_string());
    rig.cli(&["trust", "--yes"]);
    rig.script([rig.agent.calls("echo"), Answer::text("Called.")]);
    rig.complete(&["--allow", "mcp__mine__echo"]);
    assert_has(&rig.last_request(), "served-by-mcp");
}

fn gets_every_instruction_file_once(rig: &Rig) {
    let home = rig.sandbox.home();
    let files = [
        (home.join(".claude/CLAUDE.md"), "text-of-the-user"),
        (home.join(".claude/rules/mine.md"), "rule-of-the-user"),
        ("CLAUDE.local.md".into(), "text-for-this-checkout"),
        (".claude/rules/style.md".into(), "rule-of-the-project"),
        ("web/CLAUDE.md".into(), "text-of-the-web-folder"),
    ];
    for (file, text) in &files {
        rig.sandbox.write(file, text);
    }
    rig.sandbox.write(".gitignore", "CLAUDE.local.md\n");
    rig.sandbox.write("api/AGENTS.md", "text-of-the-api-folder");
    rig.sandbox.write("web/page.txt", "A page.");
    rig.script([rig.agent.reads("web/page.txt"), Answer::text("Read."), Answer::text("Read.")]);
    rig.complete(&[]);
    assert_lacks(&rig.requests()[0].body.to_string(), "text-of-the-web-folder");
    let sent = rig.last_request();
    for (_, text) in files {
        assert_eq!(sent.matches(text).count(), 1, "{text}");
    }
    assert_lacks(&sent, "text-of-the-api-folder");
}

fn remembers_as_itself(rig: &Rig) {
    let agent = rig.agent;
    rig.agent_file("helper", "tools: Read, Memory");
    rig.agent_file("forgetful", "tools: Read");
    let get = || agent.uses_memory(json!({"action": "get", "key": "plan"}));
    let set = |level: u8, value: &str| {
        agent.uses_memory(json!({"action": "set", "key": "plan", "level": level, "value": value}))
    };
    rig.script([
        set(1, "for-lead-alone"),
        set(2, "for-the-stage"),
        delegation(&["helper", "forgetful"]),
        get(),
        set(3, "from-the-helper"),
        Answer::text("Helped."),
        Answer::text("Forgot."),
        get(),
        Answer::text("Done."),
    ]);
    assert_lacks(&rig.complete(&[]).stderr, "nobody there");
    let sent: Vec<_> = rig.requests().iter().map(|request| request.body.to_string()).collect();
    assert_has(&sent[4], "for-the-stage");
    assert_lacks(&sent[4], "for-lead-alone");
    assert_has(&sent[3], "Keeps short notes");
    assert_lacks(&sent[6], "Keeps short notes");
    assert_has(&sent[8], "from-the-helper");
    assert_eq!(rig.cli(&["memory", "--level", "3", "--json"]).json()[0]["author"], "agent helper");
    let is_shown =
        |activity: &_| matches!(activity, Activity::ToolStarted { tool, .. } if tool == "Memory");
    assert!(rig.transcript().iter().any(is_shown));
}

/// Starts a run whose command hangs, beside a daemon that has left its session and its parent.
#[cfg(target_os = "linux")]
fn start_hanging(rig: &Rig) -> super::rig::Running {
    rig.sandbox.write("hang.sh", "(setsid sleep 601 >/dev/null 2>&1 </dev/null &)\nsleep 602\n");
    rig.script([rig.agent.runs("sh hang.sh"), Answer::default().hang()]);
    let running = rig.start(&["--allow", "Bash"]);
    until(|| rig.processes().iter().filter(|line| line.starts_with("sleep 60")).count() == 2);
    running
}

#[cfg(target_os = "linux")]
fn a_cancel_leaves_nothing_running(rig: &Rig) {
    let running = start_hanging(rig);
    running.signal(Signal::INT);
    running.finish(130);
    assert_eq!(rig.processes(), [""; 0]);
}

#[cfg(target_os = "linux")]
fn the_next_start_reaps_what_a_killed_hub_left(rig: &Rig) {
    let running = start_hanging(rig);
    running.signal(Signal::KILL);
    drop(running);
    let mut unrelated = std::process::Command::new("sleep").arg("600").spawn().unwrap();
    rig.script([Answer::text("Done.")]);
    rig.complete(&["--backend", "mock"]);
    let survived = unrelated.try_wait().unwrap().is_none();
    unrelated.kill().unwrap();
    unrelated.wait().unwrap();
    assert!(survived);
    assert_eq!(rig.processes(), [""; 0]);
}

fn a_refused_key_stops_the_run(rig: &Rig) {
    rig.script([refusal(401, "authentication_error", "Incorrect API key provided")]);
    let ran = rig.start(&[]).finish(1);
    assert_has(&ran.stderr, "refused");
    assert_lacks(&ran.stderr, "attempt failed");
    rig.script([Answer::text("Mended.")]);
    assert_eq!(rig.cli(&["resume"]).stdout.trim(), "Mended.");
}

fn a_rate_limit_holds_the_backend(rig: &Rig) {
    is_held_without_a_failed_attempt(
        rig,
        refusal(429, "rate_limit_error", "Rate limit reached for requests"),
    );
}

fn an_overload_holds_the_backend(rig: &Rig) {
    is_held_without_a_failed_attempt(
        rig,
        refusal(503, "overloaded_error", "The model is overloaded"),
    );
}

fn no_credit_moves_the_step_to_the_fallback(rig: &Rig) {
    let spare = Model::play([Answer::text("From the spare.")]);
    rig.configure(&format!(
        "fallback = [\"spare\"]\n[backends.spare]\nkind = \"openai\"\nbase_url = {:?}\nmodel = \"spare\"\n",
        spare.address("openai").1
    ));
    rig.script([
        rig.agent.writes("half.txt", "half"),
        refusal(402, "billing_error", "Your credit balance is too low"),
    ]);
    let ran = rig.complete(&[]);
    assert_eq!(ran.stdout.trim(), "From the spare.");
    assert_has(&ran.stderr, "moves to spare");
    assert_lacks(&ran.stderr, "attempt failed");
    assert_has(spare.requests()[0].last_user_text(), "half.txt");
    assert_eq!(rig.shown()["steps"][0]["files"], json!(["half.txt"]));
}

fn is_held_without_a_failed_attempt(rig: &Rig, error: Answer) {
    rig.script([error]);
    let running = rig.start(&[]);
    until(|| !rig.requests().is_empty());
    until(|| rig.run().holds.get(rig.agent.backend()).is_some());
    rig.script([Answer::text("At last.")]);
    let ran = running.finish(0);
    assert_eq!(ran.stdout.trim(), "At last.");
    assert_lacks(&ran.stderr, "attempt failed");
}

fn an_overflow_is_named(rig: &Rig) {
    let words = "prompt is too long: it exceeds the model's maximum context length";
    rig.script([refusal(400, "invalid_request_error", words)]);
    let running = rig.start(&[]);
    until(|| !rig.requests().is_empty());
    until(|| !rig.run().steps[0].history.failures.is_empty());
    drop(running);
    assert_has(&rig.run().steps[0].history.failures[0], "the conversation is too long");
}

fn refusal(status: u16, kind: &str, message: &str) -> Answer {
    let body = json!({"type": "error", "error": {"type": kind, "message": message}});
    Answer::status(status, &[("content-type", "application/json"), ("retry-after", "1")])
        .with_body(body.to_string())
}

#[track_caller]
fn assert_costs(usd: &serde_json::Value, calls: u32) {
    let off = usd.as_f64().map(|usd| usd - COST * f64::from(calls));
    assert!(off.is_some_and(|off| off.abs() < 1e-9), "{usd} for {calls} calls");
}
