//! An agent's draft of the commit messages.

use super::*;
use crate::support::terminal::Terminal;

#[test]
fn the_draft_follows_the_history_sees_no_secret_and_is_paid_by_the_run() {
    let repo = Repository::new();
    repo.sh("echo old > key.pem; git add -A; git commit -qm 'chore(keys): add a key'");
    let model = repo.use_model("feat(notes): shout");
    repo.task(&replace("two", "TWO"));
    repo.cli(0, &["try", "--", "sh", "-c", "echo private-material > key.pem"]);
    repo.cli(0, &["resume"]);
    let tokens = || repo.open().2.usage.tokens();
    let before = tokens();

    says(&repo.cli(0, &["commit"]).stdout, &["feat(notes): shout"]);
    assert_eq!(repo.sh("git log -1 --format=%B"), "feat(notes): shout\n\nIt was needed.\n\n");
    let request = model.requests().into_iter().rfind(is_draft).unwrap();
    says(
        request.last_user_text(),
        &["Change the notes", "chore(keys): add a key", "+TWO", "key.pem"],
    );
    assert!(!request.last_user_text().contains("private-material"));
    assert!(request.body["tools"].as_array().is_none_or(Vec::is_empty), "{}", request.body);
    assert!(tokens() > before);
    assert_eq!(repo.cli(0, &["show", "--json"]).json()["status"], "completed");
    repo.cli(0, &["verify"]);
}

#[test]
fn a_split_makes_a_commit_for_each_part_after_a_second_try() {
    let repo = Repository::new();
    repo.run("touch a.txt b.txt c.txt");
    let model = Model::start(|request| {
        if !request.last_user_text().contains("An earlier reply failed") {
            return Answer::text("Sure! I suggest two commits.");
        }
        let parts = [("Add b", "b.txt"), ("Add the rest", "a.txt")];
        let commits = parts.map(|(subject, file)| json!({"subject": subject, "files": [file]}));
        Answer::text(json!({"commits": commits}).to_string())
    });
    let backend = model.config("openai").replace("backends.mock", "backends.scripted");
    repo.sandbox.config(&backend.replace("\"mock\"", "\"scripted\""));
    repo.cli(0, &["commit", "--split"]);
    assert_eq!(
        repo.sh("git log -2 --format=%s --name-only"),
        "Add the rest\n\na.txt\nc.txt\nAdd b\n\nb.txt\n"
    );
}

#[test]
fn without_a_model_the_task_is_the_message() {
    let repo = Repository::new();
    repo.run("touch a.txt");
    repo.sandbox.config("");
    says(&repo.cli(0, &["commit"]).stderr, &["no message could be drafted"]);
    assert_eq!(repo.sh("git log -1 --format=%s"), "Change the notes\n");
}

#[test]
fn the_operator_edits_the_draft_or_declines_it() {
    let mut repo = Repository::new();
    let _model = repo.use_model("A draft");
    repo.task("touch a.txt");
    repo.write_script(repo.sandbox.home().join("editor"), "echo 'My words' > \"$1\"");
    repo.sandbox.env("EDITOR", repo.sandbox.home().join("editor").to_str().unwrap());

    let mut terminal = Terminal::start(&repo.sandbox.command(["commit"]), (80, 24));
    terminal.see("[e]dit");
    terminal.press("\x03");
    assert_eq!(terminal.exit(), 130);
    assert_eq!(repo.sh("git log --format=%s"), "Begin\n");

    let mut terminal = Terminal::start(&repo.sandbox.command(["commit"]), (80, 24));
    terminal.see("[e]dit");
    terminal.press("e\r");
    terminal.see("My words");
    terminal.press("y\r");
    assert_eq!(terminal.exit(), 0);
    assert_eq!(repo.sh("git log --format=%s"), "My words\nBegin\n");
}
