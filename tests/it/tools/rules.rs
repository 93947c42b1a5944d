//! Ask rules, and how path rules and allow rules are read.
//!
//! `programs::differential` compares these readings with Claude Code's.

use super::*;

impl Fixture {
    /// Asserts that a call asks because of an ask rule, and so offers no "always".
    async fn asks_by_rule(&self, tool: &str, input: Value) {
        let permission = self.permission(tool, input.clone()).await;
        let CallPermission::Ask(ask) = permission else { panic!("{input}: {permission:?}") };
        assert!(ask.reason.starts_with("the rule `") && ask.rules.is_empty(), "{input}: {ask:?}");
    }

    async fn can_read(&self, path: &str) -> bool {
        self.permission("Read", file(path)).await == CallPermission::Allowed
    }
}

#[tokio::test]
async fn an_ask_rule_beats_every_allow_rule_and_the_check() {
    let mut fixture = Fixture::new().lists(&[
        (Effect::Allow, &["Bash", "Read(./hr/**)", "WebFetch"]),
        (Effect::Ask, &["Bash(git push *)", "Bash(rm *)", "Read(hr/**)", "Edit(*.sql)"]),
        (Effect::Ask, &["WebFetch(domain:ask.test)"]),
        (Effect::Deny, &["Bash(rm -r *)"]),
    ]);
    fixture.context.check = Some("git push".into());
    fixture.put("hr/pay", "alpha\n").context.rules.allow("Bash(git push)").unwrap();
    for command in ["git push", "make && env git push", "cat hr/pay", "touch 1.sql", "grep -r a ."]
    {
        fixture.asks_by_rule("Bash", json!({"command": command})).await;
    }
    fixture.asks_by_rule("Read", file("hr/pay")).await;
    fixture.asks_by_rule("Write", write("db/1.sql", "")).await;
    fixture.asks_by_rule("Grep", json!({"pattern": "a", "path": "hr"})).await;
    fixture.asks_by_rule("WebFetch", json!({"url": "http://ask.test/"})).await;
    fixture.expect("refused", &["rm -r x"]).await;
    fixture.expect("allowed", &["git pull", "cat 1.sql"]).await;

    let everywhere = fixture.text("Grep", json!({"pattern": "alpha"})).await;
    assert!(everywhere.starts_with("src/a.txt\n[Skipped `hr/pay`"), "{everywhere}");
    assert_eq!(fixture.text("Grep", json!({"pattern": "alpha", "path": "hr"})).await, "hr/pay\n");
}

#[tokio::test]
async fn a_rule_for_the_checkout_holds_in_a_worktree_and_at_the_checkouts_path() {
    let mut fixture = Fixture::new();
    fixture.context.checkout.set_file_name("project");
    let checkout = fixture.context.checkout.display().to_string();
    let alias = fixture.path("../alias");
    fs::create_dir(&checkout).unwrap();
    std::os::unix::fs::symlink(&checkout, &alias).unwrap();
    let (whole, linked) =
        (format!("Read(/{checkout}/pay/**)"), format!("Read(/{}/hr)", alias.display()));
    let fixture = fixture.rules(&["Bash(cat *)", "Bash(cd *)"], &[&whole, &linked, "Read(/top)"]);
    fixture.put("pay/a", "").put("hr/a", "").put("top", "").put(".env", "").link("shortcut", "pay");
    for path in ["pay/a", "hr/a", "shortcut/a"] {
        fixture.fails("Read", file(path), "denies").await;
    }
    for rest in ["/pay/a", "/top", "/shortcut/a", "/p*/a"] {
        fixture.expect("refused", &[&format!("cat {checkout}{rest}")]).await;
    }
    fixture.expect("refused", &[&format!("cd {checkout}/src && cat ../top")]).await;
    fixture.expect("ask", &[&format!("cat {checkout}/.env")]).await;
    fixture.expect("allowed", &[&format!("cat {checkout}/src/a.txt")]).await;
}

#[tokio::test]
async fn a_name_is_denied_at_any_depth_but_allowed_only_where_it_is_written() {
    let fixture =
        Fixture::new().rules(&["Read(./.env)"], &["Read(private/**)", "Read(./prod.yml)"]);
    fixture.put(".env", "").put("api/.env", "");
    assert!(fixture.can_read(".env").await);
    for path in ["api/private/a", "api/prod.yml", "api/.env"] {
        assert!(!fixture.can_read(path).await, "{path}");
    }
}

#[tokio::test]
async fn a_negation_narrows_only_the_earlier_rules_of_its_own_list() {
    let fixture = Fixture::new().lists(&[
        (Effect::Deny, &["Read(*.sql)"]),
        (Effect::Deny, &["Read(*.log)", "Read(old/**)", "Read(!keep.*)", "Read(*.md)"]),
    ]);
    assert!(fixture.can_read("sub/keep.log").await);
    for path in ["a.log", "keep.sql", "keep.md", "old/keep.log"] {
        assert!(!fixture.can_read(path).await, "{path}");
    }
}

#[tokio::test]
async fn a_deny_rule_may_name_tools_by_a_wildcard_and_calls_by_an_argument() {
    Fixture::new().rules(&[], &["*"]).fails("Read", file("src/a.txt"), "denies").await;
    let fixture = Fixture::new().rules(&[], &["Bash(timeout:9*)"]);
    fixture.fails("Bash", json!({"command": "ls", "timeout": 9000}), "denies").await;
    fixture.expect("allowed", &["ls"]).await;
}

#[tokio::test]
async fn an_allow_rule_looks_past_harmless_prefixes_and_literal_here_documents() {
    let mut fixture = Fixture::new().rules(&["Bash(make *)", "Bash(cat *)", "Bash(exact)"], &[]);
    fixture.context.check = Some("npm test".into());
    fixture.put(".env", "");
    let allowed = [
        "CI=1 timeout -k 1 5 nice -n 2 make a",
        "ls | xargs make",
        "make -m \"$(cat <<'EOF'\nIt's `a` $b\nEOF\n)\" && exact",
        "make -f - <<'EOF'\n$(rm x)\nEOF",
        "make <<< text",
    ];
    fixture.expect("allowed", &allowed).await;
    let asking = [
        "PATH=. make",
        "'TZ=a/b' make",
        "CI=$(rm x) make",
        "timeout 5 rm make",
        "timeout 5 cat .env",
        "ls | xargs exact",
        "ls -a | xargs cat",
        "make <<EOF\n$(rm x)\nEOF",
        "make <<'EOF'\nEOF\nrm x\nEOF",
        "make <<'EOF' && rm x\ntext\nEOF",
        "make <<'EOF' > x\ntext\nEOF",
        "make <<'EOF'\n  EOF\nmake '\nEOF\nrm x #'",
        "make <<< \"$(rm x)\"",
        "make -m \"$(cat <<'EOF'\nEOF\nrm x\nEOF\n)\"",
        "make -m \"$(cat <<'EOF'\ntext\nEOF)$(rm x)$(cat <<'EOF'\nEOF\n)\"",
        "make -m \"$(cat <<'EOF'; rm x\ntext\nEOF\n)\"",
        // Without a rule, these ask as they would with any other prefix or input.
        "timeout 5 ls",
        "timeout 5 npm test",
        "head <<'EOF'\ntext\nEOF",
    ];
    fixture.expect("ask", &asking).await;
}

#[tokio::test]
async fn deny_rules_see_file_utilities_known_variables_and_text_piped_to_a_shell() {
    let deny = ["Read(/db/secrets)", "Edit(*.lock)", "Bash(git push *)"];
    let fixture = Fixture::new().rules(&["Bash"], &deny);
    fixture.put("db/secrets/a", "").put("a.lock", "");
    let refused = [
        "base64 db/secrets/a",
        "cp -r db elsewhere",
        "dd if=db/secrets/a",
        "folder=db/secrets; cat $folder/a",
        "rm *.lock",
        "cp a.lock src",
        "sed -i s/a/b/ a.lock",
        "verb='push origin'; git $verb",
        "echo git push | sh",
        "bash <<EOF\ngit push\nEOF",
    ];
    fixture.expect("refused", &refused).await;
    fixture.expect("allowed", &["cp a.lock copy", "echo git push; sh build.sh", "rm -r src"]).await;
}
