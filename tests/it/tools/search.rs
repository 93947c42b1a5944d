//! Glob and Grep.

use super::*;

#[tokio::test]
async fn glob_lists_what_matches_in_order() {
    let fixture = Fixture::new();
    fixture.put("b.txt", "").put("src/deep/c.txt", "").put(".git/x.txt", "");
    let absolute = format!("{}/*.txt", fixture.path("src").display());
    for (pattern, found) in [
        ("**/*.txt", "b.txt\nsrc/a.txt\nsrc/deep/c.txt\n"),
        ("*.{txt,md}", "b.txt\n"),
        ("src/*", "src/a.txt\nsrc/deep/\n"),
        ("./src/a.txt", "src/a.txt\n"),
        (&absolute, "src/a.txt\n"),
        ("*.rs", "No files match."),
    ] {
        assert_eq!(fixture.text("Glob", json!({"pattern": pattern})).await, found);
    }
    fixture.fails("Glob", json!({"pattern": "[a"}), "no glob").await;
}

#[tokio::test]
async fn grep_has_three_modes_and_filters() {
    let fixture = Fixture::new();
    fixture.put("dos.rs", "one\r\nBeta\r\n").put("blob", b"\0beta");
    for (input, found) in [
        (json!({"pattern": "beta"}), "src/a.txt\n"),
        (json!({"pattern": "^beta$", "-i": true}), "dos.rs\nsrc/a.txt\n"),
        (json!({"pattern": "eta", "glob": "*.rs", "output_mode": "content"}), "dos.rs:2:Beta\n"),
        (json!({"pattern": "eta", "type": "rust"}), "dos.rs\n"),
        (json!({"pattern": "a", "path": "src/a.txt", "output_mode": "count"}), "src/a.txt:2\n"),
        (json!({"pattern": "alpha.beta", "multiline": true}), "src/a.txt\n"),
        (
            json!({"pattern": "beta", "output_mode": "content", "-C": 1}),
            "src/a.txt-1-alpha\nsrc/a.txt:2:beta\n",
        ),
    ] {
        assert_eq!(fixture.text("Grep", input).await, found);
    }
    fixture.fails("Grep", json!({"pattern": "main("}), "backslash").await;
}

#[tokio::test]
async fn only_the_workspaces_own_ignore_files_count() {
    let fixture = Fixture::new();
    fixture.put(".gitignore", "build/\r\n*.log\r\n").put("../.gitignore", "*\n");
    fixture.put("build/out.txt", "alpha").put("src/x.log", "alpha").put("src/kept.log", "alpha");
    fixture.put("src/.gitignore", "!kept.log");
    for input in [
        json!({"pattern": "alpha"}),
        json!({"pattern": "alpha", "glob": "*"}),
        json!({"pattern": "alpha", "path": "src"}),
    ] {
        assert_eq!(fixture.text("Grep", input).await, "src/a.txt\nsrc/kept.log\n");
    }
    assert_eq!(fixture.text("Glob", json!({"pattern": "build/*"})).await, "build/out.txt\n");
    fixture.put("../.agents/.gitignore", "*").put("../.agents/notes.md", "");
    assert!(fixture.text("Glob", json!({"pattern": "../.agents/*.md"})).await.contains("notes.md"));
}

#[tokio::test]
async fn grep_skips_secrets_and_pipes() {
    let fixture = Fixture::new();
    fixture.put(".env", "alpha=hunter2").set_up("mkfifo", &["pipe", "src/.gitignore"]);
    for path in [".", ".env", "pipe"] {
        let input = json!({"pattern": "alpha", "path": path, "output_mode": "content"});
        let found = fixture.text("Grep", input).await;
        assert!(!found.contains("hunter2"));
        assert_eq!(found.contains("Skipped `.env`"), path != "pipe");
    }
}

#[tokio::test]
async fn long_results_are_cut_and_can_be_paged() {
    let fixture = Fixture::new();
    for number in 0..600 {
        fixture.put(&format!("many/{number:03}"), "hit");
    }
    assert!(fixture.text("Glob", json!({"pattern": "many/*"})).await.ends_with("the path.]"));
    assert!(fixture.text("Grep", json!({"pattern": "hit"})).await.ends_with("offset 500.]"));
    let rest = fixture.text("Grep", json!({"pattern": "hit", "offset": 500})).await;
    assert!(rest.starts_with("many/500\n") && rest.ends_with("many/599\n"));
}
