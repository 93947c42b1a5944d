//! Read, Write and Edit, and the path policy that confines them.

use std::os::unix::fs::PermissionsExt as _;

use super::*;

#[tokio::test]
async fn read_numbers_lines_and_says_how_to_go_on() {
    let fixture = Fixture::new();
    fixture.put("dos.txt", "\u{feff}one\r\ntwo\r\nthree\r\n");
    let page =
        fixture.text("Read", json!({"file_path": "dos.txt", "offset": "2", "limit": 1})).await;
    assert_eq!(page, "     2\ttwo\n[Lines 2 to 2 of 3. Go on with offset 3.]");
    assert!(fixture.text("Read", file("dos.txt")).await.starts_with("     1\tone\n"));
    fixture.fails("Read", json!({"file_path": "dos.txt", "offset": 9}), "only 3 lines").await;

    fixture.put("wide.txt", format!("{}\n", "é".repeat(5000)).repeat(100));
    let wide = fixture.text("Read", file("wide.txt")).await;
    assert!(wide.len() < 55_000 && wide.contains("8000 more bytes") && wide.contains("Go on with"));
}

#[tokio::test]
async fn what_is_not_a_text_file_gets_a_clear_message() {
    let fixture = Fixture::new();
    fixture.put("logo.png", b"\x89PNG\0\0").set_up("mkfifo", &["pipe"]);
    fs::File::create(fixture.path("huge.log")).unwrap().set_len(1 << 30).unwrap();
    for (path, cause) in [
        ("logo.png", "binary"),
        ("pipe", "not a regular file"),
        ("src", "is a folder"),
        ("huge.log", "larger than 16 MiB"),
        ("nothing", "does not exist"),
    ] {
        fixture.fails("Read", file(path), cause).await;
    }
    fixture.fails("Write", write("pipe", "x"), "not a regular file").await;
    fixture.fails("Edit", edit("pipe", "x", "y"), "not a regular file").await;
}

#[tokio::test]
async fn write_makes_folders_and_reports_the_change() {
    let fixture = Fixture::new();
    let output = fixture.run("Write", write("new/deep/b.txt", "x\ny\n")).await;
    let change = output.edit.unwrap();
    assert_eq!((&*change.path, &*change.diff), ("new/deep/b.txt", "@@ -0,0 +1,2 @@\n+x\n+y\n"));
    assert_eq!((change.added, change.removed), (2, 0));
    assert_eq!(fixture.get("new/deep/b.txt"), "x\ny\n");
    assert_eq!(fs::read_dir(fixture.path("new/deep")).unwrap().count(), 1);
}

#[tokio::test]
async fn a_file_keeps_its_line_ends_mark_and_mode() {
    let fixture = Fixture::new();
    fixture.put("run.sh", "\u{feff}a\r\nb\r\nc\r\n");
    fs::set_permissions(fixture.path("run.sh"), fs::Permissions::from_mode(0o750)).unwrap();
    fixture.text("Edit", edit("run.sh", "a\nb", "a\nnew\nb")).await;
    fixture.text("Edit", edit("run.sh", "c", "c\nd")).await;
    assert_eq!(fixture.get("run.sh"), "\u{feff}a\r\nnew\r\nb\r\nc\r\nd\r\n");
    fixture.text("Write", write("run.sh", "z\n")).await;
    assert_eq!(fixture.get("run.sh"), "\u{feff}z\r\n");
    assert_eq!(fixture.path("run.sh").metadata().unwrap().permissions().mode() & 0o777, 0o750);

    fixture.put("mixed", "a\r\nb\nc\r\nd\n");
    fixture.text("Edit", edit("mixed", "\nd", "\nD")).await;
    assert_eq!(fixture.get("mixed"), "a\r\nb\nc\r\nD\n");
}

#[tokio::test]
async fn an_edit_needs_exactly_one_match() {
    let fixture = Fixture::new();
    fixture.put("f", "x = 1\n\tx = 1\naaa\n");
    fixture.fails("Edit", edit("f", "x = 1", "y"), "occurs 2 times").await;
    fixture.fails("Edit", edit("f", "aa", "y"), "occurs 2 times").await;
    fixture.fails("Edit", edit("f", "    x = 1", "y"), "different spaces").await;
    fixture.fails("Edit", edit("f", "", "y"), "is empty").await;
    let mut all = edit("f", "x = 1", "y");
    all["replace_all"] = true.into();
    fixture.text("Edit", all).await;
    assert_eq!(fixture.get("f"), "y\n\ty\naaa\n");
}

#[tokio::test]
async fn edits_at_the_same_time_all_land() {
    let fixture = Fixture::new();
    fixture.put("f", (0..20).map(|n| format!("<{n}>")).collect::<String>());
    let edits = (0..20).map(|n| fixture.text("Edit", edit("f", &format!("<{n}>"), ".")));
    futures::future::join_all(edits).await;
    assert_eq!(fixture.get("f"), ".".repeat(20));
}

#[tokio::test]
async fn a_file_in_another_encoding_is_left_alone() {
    let fixture = Fixture::new();
    for bytes in [&b"caf\xe9 a\n"[..], b"\xff\xfea\0\n\0"] {
        fixture.put("old", bytes);
        fixture.fails("Edit", edit("old", "a", "b"), "not UTF-8").await;
        fixture.fails("Write", write("old", "b"), "not UTF-8").await;
        assert_eq!(fs::read(fixture.path("old")).unwrap(), bytes);
    }
}

#[tokio::test]
async fn no_path_leads_outside() {
    let fixture = Fixture::new();
    fixture.link("out", "../outside").link("leak", fixture.path("../outside/private.txt"));
    fixture.link("dangling", "../outside/new.txt").link("loop", "loop");
    let absolute = fixture.path("../outside/private.txt").display().to_string();
    for path in [
        "../outside/private.txt",
        &absolute,
        "out/private.txt",
        "out/new/file",
        "out/../outside/private.txt",
        "missing/../out/private.txt",
        "../work2/file",
        "leak",
        "dangling",
        "~/private.txt",
    ] {
        fixture.fails("Read", file(path), "outside the workspace").await;
        fixture.fails("Write", write(path, "x"), "outside the workspace").await;
        fixture.fails("Grep", json!({"pattern": "p", "path": path}), "outside the workspace").await;
    }
    fixture.fails("Glob", json!({"pattern": "../outside/*"}), "outside the workspace").await;
    fixture.fails("Read", file("loop"), "circle").await;
    assert_eq!(fixture.text("Grep", json!({"pattern": "private"})).await, "No matches.\n");
    assert_eq!(fs::read_dir(fixture.path("../outside")).unwrap().count(), 1);
}

#[tokio::test]
async fn a_link_made_after_the_judgement_leads_nowhere() {
    let fixture = Fixture::new();
    let call = Toolbox::new(fixture.context.clone()).prepare("Write", &write("late/f", "x")).await;
    fixture.link("late", "../outside");
    assert!(call.run(&CancellationToken::new()).await.failed);
    assert!(!fixture.path("../outside/f").exists());
}

#[tokio::test]
async fn absolute_paths_links_and_shared_folders_work_inside() {
    let fixture = Fixture::new();
    fixture.link("alias", fixture.path("src/a.txt"));
    fixture.text("Edit", edit("alias", "alpha", "first")).await;
    assert!(fixture.path("alias").is_symlink());
    let absolute = fixture.path("src/a.txt").display().to_string();
    assert!(fixture.text("Read", file(&absolute)).await.contains("first"));
    for folder in &fixture.context.shared_folders {
        let path = folder.join("notes.md").display().to_string();
        assert!(!fixture.run("Write", write(&path, "note")).await.failed);
        assert_eq!(fixture.get(&path), "note");
    }
}

#[tokio::test]
async fn settings_and_git_are_protected() {
    let fixture = Fixture::new();
    fixture.put(".git/config", "").link("g", ".git").put("dotfiles/claude/notes.md", "");
    fixture.link(".claude", "dotfiles/claude");
    for path in [
        ".git/hooks/pre-commit",
        ".GIT/config",
        "src/.git",
        "g/config",
        ".harness/config.toml",
        ".harness/blackboard/other/plan.md",
        ".harness/blackboard/run/../../journal.db",
        ".claude/settings.json",
        "src/.claude/Settings.local.json",
        ".claude/agents/a.md",
        "dotfiles/claude/settings.json",
        ".codex/config.toml",
    ] {
        fixture.fails("Write", write(path, "x"), "is protected").await;
    }
    for path in [".gitignore", ".github/ci.yml", ".claude/notes.md"] {
        fixture.text("Write", write(path, "x")).await;
    }
}

#[tokio::test]
async fn reading_a_likely_secret_asks_until_its_rule_is_added() {
    let fixture = Fixture::new().rules(&["Read"], &[]);
    fixture
        .put(".env", "A=1\nB=2\n")
        .put(".env.local", "")
        .put("id_rsa", "")
        .link("plain.txt", ".env");
    fixture.put("deploy [1]", "-----BEGIN OPENSSH PRIVATE KEY-----\n");
    for path in ["plain.txt", ".env.local", "id_rsa", "deploy [1]"] {
        for (tool, input) in
            [("Edit", edit(path, "-", "x")), ("Write", json!({"file_path": path, "content": ""}))]
        {
            assert!(
                matches!(fixture.permission(tool, input).await, CallPermission::Ask(_)),
                "{path}"
            );
        }
        let CallPermission::Ask(ask) = fixture.permission("Read", file(path)).await else {
            panic!("{path}")
        };
        fixture.context.rules.allow(&ask.rules[0]).unwrap();
        assert_eq!(fixture.permission("Read", file(path)).await, CallPermission::Allowed);
    }
    for path in [".env.example", "id_rsa.pub"] {
        assert_eq!(
            fixture.put(path, "").permission("Read", file(path)).await,
            CallPermission::Allowed
        );
    }
    let output = fixture.run("Edit", edit(".env", "B=2", "B=3")).await;
    assert!(!output.failed && !format!("{output:?}").contains("A=1"));
}

#[tokio::test]
async fn deny_rules_hold_for_every_file_tool() {
    let deny = ["Read(./secrets/**)", "Edit(*.lock)", "Edit(.agents/architect)"];
    let fixture = Fixture::new().rules(&["Read(./secrets/**)"], &deny);
    fixture.put("secrets/db.txt", "alpha").put("src/Cargo.lock", "v1").link("s", "secrets");
    for path in ["secrets/db.txt", "src/../secrets/db.txt", "s/db.txt", "SECRETS/db.txt"] {
        fixture.fails("Read", file(path), "Read(./secrets/**)").await;
        fixture.fails("Edit", edit(path, "a", "b"), "Read(./secrets/**)").await;
    }
    fixture.fails("Write", write("src/Cargo.lock", ""), "Edit(*.lock)").await;
    fixture.fails("Write", write("../.agents/architect/notes.md", ""), "denies").await;
    fixture.text("Read", file("src/Cargo.lock")).await;
    assert_eq!(fixture.text("Grep", json!({"pattern": "alpha"})).await, "src/a.txt\n");
    assert_eq!(fixture.text("Glob", json!({"pattern": "**/*.txt"})).await, "src/a.txt\n");
}

#[tokio::test]
async fn a_path_rule_holds_however_it_is_anchored() {
    let mut fixture = Fixture::new();
    let whole = fixture.path("src").display().to_string();
    for path in ["src", "src/", "./src/*", "/src/**", "**/a.txt", &whole, &format!("/{whole}")] {
        fixture = fixture.rules(&[], &[&format!("Read({path})")]);
        fixture.fails("Read", file("src/a.txt"), "denies").await;
        fixture.put("other.txt", "x").text("Read", file("other.txt")).await;
    }
}

#[tokio::test]
async fn a_readable_folder_can_be_read_and_searched_but_not_changed_or_left() {
    let mut fixture = Fixture::new().rules(&[], &["Read(//**/denied.md)"]);
    fixture.put("../manual/guide.md", "details\n").put("../manual/denied.md", "details\n");
    fixture.link("../manual/leak", "../outside/private.txt");
    fixture.fails("Read", file("../manual/guide.md"), "outside the workspace").await;

    fixture.context.readable_folders = vec![fixture.path("../manual")];
    assert!(fixture.text("Read", file("../manual/guide.md")).await.contains("details"));
    for (tool, pattern) in [("Glob", "*.md"), ("Grep", "details")] {
        let found = fixture.text(tool, json!({"pattern": pattern, "path": "../manual"})).await;
        assert!(found.ends_with("/manual/guide.md\n") && !found.contains("denied"), "{found}");
    }
    fixture.fails("Write", write("../manual/new.md", ""), "is protected").await;
    fixture.fails("Edit", edit("../manual/guide.md", "details", ""), "is protected").await;
    fixture.fails("Read", file("../manual/denied.md"), "denies").await;
    fixture.fails("Read", file("../manual/leak"), "outside the workspace").await;
}

#[tokio::test]
async fn only_a_number_may_end_in_point_zero_and_only_once() {
    let fixture = Fixture::new();
    let read_from = |offset: Value| json!({"file_path": "src/a.txt", "offset": offset});
    for offset in [json!(2.0), json!("2.0")] {
        assert!(fixture.text("Read", read_from(offset)).await.starts_with("     2\tbeta"));
    }
    fixture.fails("Read", read_from(json!("1.0.0")), "must be a whole number").await;

    let mut input = edit("src/a.txt", "alpha", "gamma");
    input["replace_all"] = json!("true.0");
    fixture.fails("Edit", input, "must be true or false").await;
}
