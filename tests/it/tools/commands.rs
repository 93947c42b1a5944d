//! Which command lines run, ask or are refused.

use proptest::prelude::*;
use proptest::strategy::ValueTree as _;
use proptest::test_runner::TestRunner;

use super::*;

fn repository() -> Fixture {
    let fixture = Fixture::new();
    fixture.set_up("git", &["init"]).put("README.md", "hello\n").link("out", "../outside");
    fixture
}

#[tokio::test]
async fn plainly_read_only_commands_need_no_permission() {
    let fixture = repository();
    let absolute = format!("cd {} && ls", fixture.path("src").display());
    let commands = [
        "ls -la",
        "pwd; echo \"exit: $?\" # done",
        "cat src/a.txt | sort -r | uniq -c | head -n 5",
        "tail -20 src/*.txt 2>/dev/null || true",
        "wc -l < README.md",
        "grep -rn '/api/$' src --include=*.txt",
        "grep \"/a/\" src/*.txt",
        "rg -n -g '*.txt' 'a|b'",
        "find . -name '*.txt' -not -path './x/*' -type f",
        "diff -u README.md src/a.txt",
        "sed -n '1,20p' README.md",
        "git status --short && git --no-pager log --oneline -5 HEAD~2..HEAD@{1}",
        "git diff --stat -- src\ngit show HEAD:README.md\ngit branch -a",
        "cd src && cat ../README.md 2>&1 | head",
        "(cd src; ls) && ls \\\n  src",
        "ls ../.agents",
        &absolute,
    ];
    fixture.expect("allowed", &commands).await;
}

#[tokio::test]
async fn options_that_write_or_run_something_ask() {
    let fixture = repository();
    fixture.put("opts/-ofile", "").put("two/1", "").put("two/2", "");
    fixture.put("bare/HEAD", "ref: refs/heads/main\n");
    let commands = [
        "find . -exec touch x ';'",
        "find . -delete",
        "find . -fprint x",
        "sort -o x README.md",
        "sort -rox README.md",
        "sort --out=x README.md",
        "cd opts && sort *",
        "uniq README.md x",
        "uniq two/*",
        "sed -i s/a/b/ README.md",
        "sed -n 'w x' README.md",
        "rg --pre touch a",
        "tail -f README.md",
        "git -c core.pager=x log",
        "git diff --output=x",
        "git diff --ext-diff",
        "git branch new",
        "cd bare && git log",
        "./ls",
        "PATH=. ls",
        "echo {PATH}>/dev/null; ls",
        "echo a > x",
        "echo a >& x",
        "ls() { touch x; }; ls",
    ];
    fixture.expect("ask", &commands).await;
}

#[tokio::test]
async fn anything_that_could_lead_outside_asks() {
    let fixture = repository();
    fixture.put("two/1", "").put("two/2", "").link("0", "../outside/private.txt");
    fixture.link("src/leak", "../../outside/private.txt");
    let commands = [
        "cat ../outside/private.txt",
        "cat out/private.txt",
        "cat o*/private.txt",
        "cat src/l[e]a?",
        "cat .*/outside/private.txt",
        "cat ~/private.txt",
        "cat $HOME/private.txt",
        "cat $?",
        "cat {..,src}/outside/private.txt",
        "cat '..'/out\\side/private.txt",
        "cat .\\\n./outside/private.txt",
        "cat $'\\x2e\\x2e/outside/private.txt'",
        "cat < out/private.txt",
        "cat README.md 2>/dev/null out/private.txt",
        "echo ../*",
        "echo $HOME",
        "ls out",
        "cd",
        "cd -",
        "cd .. && ls",
        "cd src && cat leak",
        "(cd src); cat ../outside/private.txt",
        "cd src | cat ../outside/private.txt",
        "cd src && ls & cat ../outside/private.txt",
        "cd missing; cat ../outside/private.txt",
        "grep -R private .",
        "grep -f out/private.txt README.md",
        "grep -e a out/private.txt",
        "cd two && grep -m * ../out/private.txt",
        "find -L .",
        "diff src two",
        "git diff README.md out/private.txt",
    ];
    fixture.expect("ask", &commands).await;
}

#[tokio::test]
async fn a_command_that_would_show_a_secret_asks() {
    let fixture = repository().rules(&["Bash(cat *)"], &[]);
    fixture.put(".env", "KEY=1").put(".env.example", "").put(".gitignore", ".env");
    let asking = [
        "cat .env",
        "head .e*",
        "sort < .env",
        "grep -r KEY",
        "grep -r --exclude=x --include=*.txt KEY .",
        "rg -uu KEY",
        "rg -g '*' KEY",
        "git show HEAD:.env",
    ];
    fixture.expect("ask", &asking).await;
    let allowed = [
        "cat .env.example",
        "ls -l .env",
        "grep -r KEY src",
        "grep -r --include='*.txt' KEY",
        "rg KEY",
    ];
    fixture.expect("allowed", &allowed).await;
    fixture.put(".ignore", "!.env").expect("ask", &["rg KEY"]).await;
}

#[tokio::test]
async fn a_rule_covers_its_command_and_nothing_beside_it() {
    let mut fixture = repository().rules(&["Bash(cargo test *)", "Bash(make a && make b)"], &[]);
    fixture.context.check = Some("npm test".into());
    let allowed = [
        "cargo test",
        "cargo  'test' --lib a::b",
        "cargo test 2>&1 | tail",
        "cd src && cargo test >/dev/null",
        "npm test 2>&1 | tail -5",
        "make a && make b",
    ];
    fixture.expect("allowed", &allowed).await;
    let asking = [
        "cargo tests",
        "'cargo test' x",
        "cargo test; rm x",
        "cargo test\nrm x",
        "cargo test\n\\\nrm x",
        "cargo test & rm x",
        "cargo test | sh",
        "cargo test $(rm x)",
        "cargo test \"`rm x`\"",
        "cargo test <(rm x)",
        "cargo test a\\\n#; rm x",
        "cargo test \r#; rm x",
        "RUSTC=x cargo test",
        "RUSTC=x; cargo test",
        "cargo test > x",
        "cargo test <<E\n$(rm x)\nE",
        "cargo test 'open",
        "cd .. && cargo test",
        "npm test --watch",
        "make a",
    ];
    fixture.expect("ask", &asking).await;
    fixture.rules(&["Bash"], &[]).expect("allowed", &asking).await;
}

#[tokio::test]
async fn deny_beats_allow_also_behind_wrappers() {
    let deny = ["Bash(rm *)", "Bash(git push:*)", "Read(./secrets/**)", "Edit(*.lock)"];
    let fixture = repository().rules(&["Bash", "Bash(rm x)"], &deny);
    fixture.put("secrets/db", "");
    let refused = [
        "rm x",
        "ls && \\rm x",
        "/bin/rm x",
        "A=1 rm x",
        "env -i A=1 timeout -s KILL 5 rm x",
        "bash -lc 'ls; sh -c \"rm x\"'",
        "eval git push",
        "echo \"$(rm x)\"",
        "for f in a; do rm $f; done",
        "ls | xargs -n1 rm",
        "find . -exec rm {} +",
        "git -C . push",
        "git 2>/dev/null push",
        "cat secrets/db",
        "cat s*/*",
        "cd src && timeout 5 cat ../secrets/db",
        "wc < secrets/db",
        "grep -r x .",
        "echo x > Cargo.lock",
    ];
    fixture.expect("refused", &refused).await;
    fixture
        .expect("allowed", &["rmdir x", "echo rm x", "git commit -m push", "find . -name rm"])
        .await;
}

#[tokio::test]
async fn a_patch_that_may_show_a_denied_file_asks() {
    let fixture = repository().rules(&[], &["Read(./secrets/**)"]);
    fixture.put("secrets/db", "");
    let asking =
        ["git diff", "git show HEAD", "git log -p .", "git diff src 'sec*'", "git show a:b c"];
    fixture.expect("ask", &asking).await;
    let allowed = ["git log", "git diff --stat", "git diff HEAD src", "git show HEAD:README.md"];
    fixture.expect("allowed", &allowed).await;
    fixture.expect("refused", &["git show HEAD:secrets/db"]).await;
    fixture.put(".gitignore", "secrets").expect("allowed", &["git diff"]).await;
}

#[tokio::test]
async fn the_history_shows_no_committed_secret_and_no_deleted_denied_file() {
    let fixture = repository().rules(&[], &["Read(./secrets/**)"]);
    fixture.put("secrets/db", "HIDDEN\n").put(".env", "HIDDEN\n");
    let commit = "git add -A && git -c user.name=A -c user.email=a@example.com commit -qm";
    fixture.set_up("sh", &["-c", &format!("{commit} First && rm -r secrets && {commit} Second")]);
    fixture.expect("allowed", &["git log -p"]).await;
    let log = fixture.text("Bash", json!({"command": "git log -p"})).await;
    assert!(["    First", "+hello", "left out"].iter().all(|part| log.contains(part)), "{log}");
    assert!(!log.contains("HIDDEN"), "{log}");
}

#[tokio::test]
async fn the_suggested_rules_are_narrow_and_settle_the_question() {
    for (command, rules) in [
        ("npm test -- --ci | tail", &["Bash(npm test *)"][..]),
        ("npm run build && cargo clippy", &["Bash(npm run build *)", "Bash(cargo clippy *)"]),
        ("CI=1 python -m pytest -x", &["Bash(CI=1 python -m pytest *)"]),
        ("python x.py", &["Bash(python x.py)"]),
        ("sh -c 'a b'", &["Bash(sh -c 'a b')"]),
        ("rm -rf build", &["Bash(rm -rf build)"]),
        ("git push origin", &["Bash(git push origin)"]),
        ("uv run python x.py", &["Bash(uv run python x.py)"]),
        ("cat .env", &["Read(./.env)"]),
        ("rm *.o", &[]),
        ("npm test > log", &[]),
    ] {
        let fixture = Fixture::new();
        let permission = fixture.permission("Bash", json!({"command": command})).await;
        let CallPermission::Ask(ask) = permission else { panic!("{command}: {permission:?}") };
        assert_eq!((&ask.rules, &*ask.subject), (&strings(rules), command));
        assert!(!ask.reason.is_empty());
        for rule in rules {
            fixture.context.rules.allow(rule).unwrap();
        }
        fixture.expect(if rules.is_empty() { "ask" } else { "allowed" }, &[command]).await;
    }
}

/// The parser is not bash, so every random line that it allows is run by bash to check its effects.
#[tokio::test]
async fn bash_agrees_that_what_was_allowed_is_harmless() {
    let pieces = vec![
        " ",
        " ",
        " ",
        "\n",
        "\t",
        ";",
        "&",
        "&&",
        "|",
        "#",
        "\\",
        "\\\n",
        "'",
        "\"",
        "`",
        "$",
        "$?",
        "(",
        ")",
        "{",
        "}",
        "[",
        "]",
        ",",
        "=",
        "==",
        "=~",
        "!",
        "*",
        "<",
        ">",
        "2>&1",
        "<&-",
        "a",
        "\u{a0}",
        "echo ",
        "cat ",
        "cd src",
        "touch x",
        "touch x",
        "../outside/private.txt",
    ];
    let lines = (
        prop::sample::select(vec!["echo ", "cat ", ""]),
        prop::collection::vec(prop::sample::select(pieces), 1..8),
    );
    let mut runner = TestRunner::deterministic();
    let fixture = Fixture::new();
    let names = || [".", "src"].map(|folder| fs::read_dir(fixture.path(folder)).unwrap().count());
    let before = names();
    let mut ran = 0;
    for _ in 0..600 {
        let (start, rest) = lines.new_tree(&mut runner).unwrap().current();
        let input = json!({"command": format!("{start}{}", rest.concat())});
        if fixture.permission("Bash", input.clone()).await == CallPermission::Allowed {
            let output = fixture.run("Bash", input.clone()).await.text;
            assert!(!output.contains("private\n") && !output.ends_with("private"), "{input}");
            assert!(
                names() == before && !output.contains("command not found"),
                "{input}: {output}"
            );
            ran += 1;
        }
    }
    assert!(ran > 50);
}
