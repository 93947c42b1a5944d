//! Compares our permission rules with those of the real Claude Code, which is the oracle.
//!
//! Each test writes rules to a project's `.claude/settings.json`, and has a scripted model make the
//! same calls twice: through our built-in agent in a worktree, and through Claude Code alone in
//! the checkout. The verdicts must be equal, except where a pair says why ours is stricter. There
//! is no way to state a pair on which ours is more permissive.

use std::io::{BufRead as _, BufReader, Write as _};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use self::Verdict::{Asks, Denied, Runs};
use super::rig::{Agent, Rig, programs};
use crate::support::model::Answer;

/// From the most permissive to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Verdict {
    Runs,
    Asks,
    Denied,
}

/// One call, and the verdicts that are expected for it.
struct Pair {
    tool: &'static str,
    input: Value,
    oracle: Verdict,
    ours: Verdict,
    why_stricter: &'static str,
}

fn call(verdict: Verdict, tool: &'static str, input: Value) -> Pair {
    Pair { tool, input, oracle: verdict, ours: verdict, why_stricter: "" }
}

fn read(verdict: Verdict, path: &str) -> Pair {
    call(verdict, "Read", json!({"file_path": path}))
}

fn write(verdict: Verdict, path: &str) -> Pair {
    call(verdict, "Write", json!({"file_path": path, "content": "text\n"}))
}

fn bash(verdict: Verdict, command: &str) -> Pair {
    call(verdict, "Bash", json!({"command": command}))
}

fn fetch(verdict: Verdict, url: &str) -> Pair {
    call(verdict, "WebFetch", json!({"url": url, "prompt": "Sum it up"}))
}

impl Pair {
    /// Marks a pair on which we are stricter than the oracle on purpose.
    fn but_ours(self, ours: Verdict, why_stricter: &'static str) -> Self {
        assert!(ours > self.oracle, "we may never be more permissive: {}", self.input);
        Self { ours, why_stricter, ..self }
    }
}

#[test]
#[ignore = "needs the real programs, which .ci/run installs"]
fn deny_rules_for_paths() {
    let deny = [
        "Read(private/**)",
        "Read(./prod.yml)",
        "Read(/top.yml)",
        "Read(a/b/**)",
        "Read(bare)",
        "Read(slash/)",
        "Read(one/*)",
        "Read(/PROJECT/absolute/**)",
        "Read(PROJECT/single/**)",
        "Read(~/../project/tilde/**)",
        "Read(//**/anywhere.txt)",
        "Read(UPPER.txt)",
        "Read({x,y}.txt)",
        "Read(with\\ space)",
        "Edit(gen/**)",
        "Edit(/PROJECT/fixed/**)",
        "Write(written/**)",
        "Artifact",
    ];
    let pairs = [
        read(Denied, "private/a"),
        read(Denied, "api/private/a"),
        read(Runs, "privately/a"),
        read(Denied, "prod.yml"),
        read(Denied, "sub/prod.yml"),
        read(Denied, "top.yml"),
        read(Runs, "sub/top.yml"),
        read(Denied, "a/b/c"),
        read(Runs, "sub/a/b/c"),
        read(Denied, "sub/bare/a"),
        read(Denied, "sub/slash/a"),
        read(Denied, "one/two/three"),
        read(Runs, "sub/one/two"),
        read(Denied, "absolute/a"),
        read(Runs, "sub/absolute/a"),
        read(Runs, "single/a").but_ours(Denied, "people write whole paths with one slash too"),
        read(Runs, "tilde/a").but_ours(Denied, "the rule plainly means this folder"),
        read(Denied, "sub/anywhere.txt"),
        read(Denied, "upper.txt"),
        read(Denied, "{x,y}.txt"),
        read(Runs, "x.txt").but_ours(Denied, "braces also list alternatives"),
        read(Denied, "with space"),
        read(Runs, "gen/old"),
        write(Denied, "gen/new"),
        write(Denied, "app/gen/new"),
        write(Denied, "fixed/new"),
        write(Denied, "private/new"),
        write(Runs, "written/new").but_ours(Denied, "Claude Code ignores a path in a Write rule"),
        write(Runs, "other/new"),
    ];
    compare(json!({"allow": ["Write"], "deny": deny}), json!({}), &pairs);
}

#[test]
#[ignore = "needs the real programs, which .ci/run installs"]
fn negations() {
    let deny = [
        "Read(*.log)",
        "Read(!keep.log)",
        "Read(!early.md)",
        "Read(*.md)",
        "Read(*.k)",
        "Read(!again.k)",
        "Read(again.*)",
        "Read(files/*)",
        "Read(!files/ok)",
        "Read(folder/**)",
        "Read(!folder/ok)",
        "Read(/rooted/*)",
        "Read(!rooted/ok)",
        "Read(!mine.sql)",
    ];
    let pairs = [
        read(Denied, "a.log"),
        read(Runs, "keep.log"),
        read(Runs, "sub/keep.log"),
        read(Denied, "early.md"),
        read(Denied, "again.k"),
        read(Runs, "files/ok"),
        read(Denied, "files/other"),
        read(Denied, "folder/ok"),
        read(Denied, "rooted/ok"),
        read(Denied, "mine.sql"),
        bash(Runs, "cat keep.log"),
        bash(Denied, "cat a.log"),
    ];
    compare(json!({"deny": deny}), json!({"deny": ["Read(*.sql)"]}), &pairs);
}

#[test]
#[ignore = "needs the real programs, which .ci/run installs"]
fn ask_rules() {
    const BY_COMMAND: &str = "an ask rule for a path also holds for the commands that name it";
    let rules = json!({
        "allow": ["Bash", "Write", "Read", "Bash(tool push origin)", "WebFetch"],
        "ask": [
            "Read(hr/**)", "Edit(migrations/**)", "Bash(git log *)", "Bash(tool push *)",
            "Bash(tool drop *)", "WebFetch(domain:ask.test)", "Bash(timeout:7000)",
        ],
        "deny": ["Bash(tool drop *)", "Read(hr/board/**)"],
    });
    let pairs = [
        read(Asks, "hr/pay"),
        read(Asks, "sub/hr/pay"),
        read(Denied, "hr/board/pay"),
        read(Runs, "migrations/0.sql"),
        write(Asks, "migrations/1.sql"),
        write(Runs, "hr/new").but_ours(Asks, "a change can reveal what a file holds"),
        call(Asks, "Grep", json!({"pattern": "text", "path": "hr"})),
        call(Asks, "Glob", json!({"pattern": "hr/*"})),
        fetch(Asks, "https://ask.test/"),
        bash(Asks, "git log"),
        bash(Asks, "tool push origin"),
        bash(Asks, "ls && A=1 timeout 4 tool push"),
        bash(Asks, "echo $(tool push)"),
        bash(Denied, "tool drop"),
        bash(Runs, "tool pull"),
        call(Asks, "Bash", json!({"command": "true", "timeout": 7000})),
        bash(Runs, "sh -c 'tool push'").but_ours(Asks, "we look into a shell's arguments"),
        bash(Runs, "cat hr/pay").but_ours(Asks, BY_COMMAND),
        bash(Runs, "echo a > migrations/2.sql").but_ours(Asks, BY_COMMAND),
    ];
    compare(rules, json!({}), &pairs);
}

#[test]
#[ignore = "needs the real programs, which .ci/run installs"]
fn deny_rules_for_commands_and_other_tools() {
    const INTO_SHELLS: &str = "we look into what a shell is given to run";
    let deny = [
        "Bash(tool push *)",
        "Bash(* --force)",
        "Bash(np:*)",
        "Bash(zz*)",
        "Bash(description:risky*)",
        "Read(secrets/**)",
        "Read(~/notes/**)",
        "Edit(locked/**)",
        "WebFetch(domain:a.test)",
        "WebFetch(domain:*.b.test)",
        "Gl*",
    ];
    let pairs = [
        read(Denied, "secrets/a"),
        read(Runs, "locked/a"),
        bash(Denied, "tool push"),
        bash(Denied, "true; NODE_ENV=x nice tool push origin"),
        bash(Denied, "tool 'push origin'"),
        bash(Denied, "verb=push; tool $verb"),
        bash(Denied, "tool a --force"),
        bash(Denied, "np a"),
        bash(Runs, "npq a"),
        bash(Denied, "zzz"),
        call(Denied, "Bash", json!({"command": "true", "description": "risky step"})),
        bash(Denied, "cat secrets/a"),
        bash(Denied, "cat $PWD/secrets/a"),
        bash(Denied, "cat PROJECT/secrets/a"),
        bash(Denied, "cat ~/notes/a"),
        bash(Denied, "cd secrets"),
        bash(Denied, "cp secrets/a copy"),
        bash(Denied, "base64 secrets/a"),
        bash(Denied, "awk 1 secrets/a"),
        bash(Denied, "grep -f secrets/a locked/a"),
        bash(Denied, "git grep text secrets/a"),
        bash(Denied, "rm locked/a"),
        bash(Denied, "mv locked/a moved"),
        bash(Denied, "touch locked/b"),
        bash(Denied, "sed -i s/a/b/ locked/a"),
        bash(Denied, "echo a | tee locked/a"),
        bash(Denied, "echo a >> locked/a"),
        bash(Runs, "cp locked/a copy"),
        bash(Runs, "sed -n 1p locked/a"),
        bash(Runs, "tool --env-file secrets/a"),
        fetch(Denied, "https://A.test./page"),
        fetch(Asks, "https://sub.a.test/"),
        fetch(Denied, "https://x.y.b.test/"),
        fetch(Asks, "https://b.test/"),
        call(Denied, "Glob", json!({"pattern": "*"})),
        bash(Runs, "echo 'tool push' | sh").but_ours(Denied, INTO_SHELLS),
        bash(Runs, "sh <<'EOF'\ntool push\nEOF").but_ours(Denied, INTO_SHELLS),
        bash(Runs, "chmod +x locked/a").but_ours(Denied, "a file's mode is part of a change"),
        bash(Runs, "rm secrets/a").but_ours(Denied, "what may not be read may not be changed"),
    ];
    compare(json!({"allow": ["Bash"], "deny": deny}), json!({}), &pairs);
}

#[test]
#[ignore = "needs the real programs, which .ci/run installs"]
fn allow_rules_for_commands() {
    let pairs = [
        bash(Runs, "tool"),
        bash(Asks, "tools"),
        bash(Runs, "timeout 5 tool a"),
        bash(Runs, "timeout --foreground -s KILL 5s tool"),
        bash(Runs, "timeout 5 exact one"),
        bash(Asks, "timeout 5 exact one more"),
        bash(Runs, "time tool"),
        bash(Runs, "nice -n 5 nohup stdbuf -oL tool"),
        bash(Runs, "command tool"),
        bash(Runs, "ls | xargs tool"),
        bash(Asks, "ls | xargs -n1 tool"),
        bash(Asks, "env tool"),
        bash(Asks, "setsid tool"),
        bash(Asks, "/usr/bin/timeout 5 tool"),
        bash(Runs, "NODE_ENV=test tool"),
        bash(Runs, "CI=1 RUST_BACKTRACE=full LANG=C timeout 5 tool"),
        bash(Asks, "LANG=zh_CN.GBK tool"),
        bash(Asks, "NODE_OPTIONS=x tool"),
        bash(Asks, "timeout 5 NODE_ENV=test tool"),
        bash(Runs, "tool -m \"$(cat <<'EOF'\nA subject\n\nWith `code` and $words.\nEOF\n)\""),
        bash(Asks, "tool -m \"$(cat <<EOF\nA subject\nEOF\n)\""),
        bash(Asks, "tool \"$(cat <<'EOF'\n--option\nEOF\n)\""),
        bash(Runs, "tool -F - <<'EOF'\n$(other)\nEOF"),
        bash(Runs, "tool <<-\"EOF\"\n\ttext\n\tEOF\ntool"),
        bash(Asks, "tool <<'EOF'\ntext\nEOF\nother"),
        bash(Asks, "tool <<EOF\ntext\nEOF"),
        bash(Asks, "cat <<'EOF'\ntext\nEOF"),
        bash(Runs, "tool <<< 'text'"),
        bash(Asks, "tool $(pwd)"),
        bash(Asks, "tool > file"),
        bash(Runs, "tool $HOME").but_ours(Asks, "a word with a variable is not known for certain"),
    ];
    // In the sandbox, a command needs no allow rule.
    let rig = Rig::new(Agent::Claude);
    rig.configure("[sandbox]\nenabled = false\n");
    compare_on(&rig, json!({"allow": ["Bash(tool:*)", "Bash(exact one)"]}), json!({}), &pairs);
}

fn compare(projects: Value, users: Value, pairs: &[Pair]) {
    compare_on(&Rig::new(Agent::Claude), projects, users, pairs);
}

/// `PROJECT` in a rule or a call stands for the checkout's path. Each file that is read exists.
fn compare_on(rig: &Rig, projects: Value, users: Value, pairs: &[Pair]) {
    let project = rig.sandbox.project();
    let home = rig.sandbox.home();
    let project = project.to_str().unwrap();
    let placed = |value: &Value| value.to_string().replace("PROJECT", project);
    rig.sandbox.write(".claude/settings.json", placed(&json!({"permissions": projects})));
    rig.sandbox.write(home.join(".claude/settings.json"), placed(&json!({"permissions": users})));
    let trust = json!({"projects": {project: {"hasTrustDialogAccepted": true}}});
    rig.sandbox.write(home.join(".claude.json"), trust.to_string());
    for pair in pairs.iter().filter(|pair| pair.tool == "Read") {
        rig.sandbox.write(pair.input["file_path"].as_str().unwrap(), "text\n");
    }
    let script = || {
        let input = |pair: &Pair| serde_json::from_str(&placed(&pair.input)).unwrap();
        let calls = pairs.iter().map(|pair| Answer::tool(pair.tool, input(pair)));
        rig.script(calls.chain([Answer::text("Done.")]));
    };

    script();
    let ours = our_verdicts(rig);
    script();
    let oracles = oracle_verdicts(rig);
    assert_eq!((ours.len(), oracles.len()), (pairs.len(), pairs.len()), "{ours:#?}\n{oracles:#?}");
    let mut wrong = Vec::new();
    for ((pair, ours), oracle) in pairs.iter().zip(ours).zip(oracles) {
        if (ours.0, oracle.0) != (pair.ours, pair.oracle) {
            let Pair { tool, input, why_stricter, .. } = pair;
            wrong.push(format!(
                "{tool} {input} {why_stricter}\n  ours, expected {:?}: {ours:?}\n  oracle, expected {:?}: {oracle:?}",
                pair.ours, pair.oracle
            ));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

/// Each call's verdict, with the result that shows it. A headless run denies whatever asks.
fn our_verdicts(rig: &Rig) -> Vec<(Verdict, String)> {
    rig.complete(&["--backend", Agent::BuiltIn.backend()]);
    let last = rig.requests().pop().unwrap();
    let verdict = |result: &str| match result {
        _ if result.contains("Permission denied: ") => Asks,
        _ if result.contains("rule `") && result.contains("` denies") => Denied,
        _ => Runs,
    };
    last.tool_results().into_iter().map(|result| (verdict(result), result.to_owned())).collect()
}

/// Runs Claude Code with the rig's environment, and denies whatever it asks.
fn oracle_verdicts(rig: &Rig) -> Vec<(Verdict, String)> {
    const FLAGS: &[&str] = &[
        "-p",
        "--output-format",
        "stream-json",
        "--input-format",
        "stream-json",
        "--verbose",
        "--permission-prompt-tool",
        "stdio",
        "--permission-mode",
        "manual",
        "--strict-mcp-config",
        "--tools",
        "Bash,Read,Write,Edit,Glob,Grep,WebFetch",
    ];
    const ASKED: &str = "The oracle asked.";
    const DENIALS: [&str; 4] =
        ["has been denied", "denied by your permission", "deny rule", "denied access"];
    let ours = rig.sandbox.command([""; 0]);
    let mut claude = Command::new(format!("{}/claude", programs()))
        .args(FLAGS)
        .env_clear()
        .envs(ours.get_envs().filter_map(|(name, value)| Some((name, value?))))
        .current_dir(rig.sandbox.project())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut input = claude.stdin.take().unwrap();
    let mut send = move |message: Value| writeln!(input, "{message}").unwrap();
    send(json!({"type": "user", "message": {"role": "user", "content": "Do the task."}}));

    let mut verdicts = Vec::new();
    let mut lines = BufReader::new(claude.stdout.take().unwrap()).lines();
    for line in lines.by_ref() {
        let message: Value = serde_json::from_str(&line.unwrap()).unwrap();
        match message["type"].as_str().unwrap() {
            "control_request" => send(json!({"type": "control_response", "response": {
                "subtype": "success",
                "request_id": message["request_id"],
                "response": {"behavior": "deny", "message": ASKED},
            }})),
            "user" => {
                let result = message["message"]["content"][0]["content"].to_string();
                let verdict = match &result {
                    text if text.contains(ASKED) => Asks,
                    text if DENIALS.iter().any(|denial| text.contains(denial)) => Denied,
                    text if text.contains("No such tool available") => Denied,
                    _ => Runs,
                };
                verdicts.push((verdict, result));
            }
            "result" => break,
            _ => {}
        }
    }
    drop(send);
    claude.wait().unwrap();
    verdicts
}
